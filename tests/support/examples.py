"""Running the scripts in examples/ as a user would, in this process."""

import contextlib
import io
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, *arguments):
    """What the tutorial prints."""
    return script(f"tutorial_{name}", *arguments)


def script(name, *arguments):
    """What the script prints."""
    with (
        patch.multiple(sys, argv=[name, *arguments], path=[str(EXAMPLES), *sys.path]),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    return printed.getvalue()
