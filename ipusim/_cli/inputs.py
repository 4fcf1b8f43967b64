"""The inputs of the commands that report faults in the code rather than stop at them."""

from __future__ import annotations

import argparse
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ipusim._asm import Program, diagnose
from ipusim._asm.limits import FILE_BYTES
from ipusim._asm.text import decode
from ipusim._cli.sources import add_source_arguments, source_options
from ipusim._errors import UsageError

_STDIN_NAME = "<stdin>"


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a source, an object, a .gp file, or - for stdin"
    )
    add_source_arguments(parser)


def read_inputs(arguments: argparse.Namespace) -> tuple[Program, dict[str, str]]:
    """The program, and the text of any source that is in no file."""
    paths = [path for path in arguments.files if path != "-"]
    text = _read_stdin() if "-" in arguments.files else None
    program = diagnose(*paths, text=text, name=_STDIN_NAME, **source_options(arguments))
    return program, {_STDIN_NAME: text or ""}


@contextmanager
def without_collection() -> Iterator[None]:
    """Nearly all that these commands make stays alive, and searching it takes half their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_stdin() -> str:
    try:
        # Enough for the assembler to see that its limit is passed, in any encoding.
        return decode(sys.stdin.buffer.read(4 * (FILE_BYTES + 2)))
    except (OSError, AttributeError):
        raise UsageError("cannot read standard input") from None
