"""Runs a Python script for `ipusim debug`, and takes over when its graph reaches a vertex."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from ipusim._base.errors import UsageError
from ipusim._debug import Debugger
from ipusim._graph.runtime.debugging import Destination
from ipusim._graph.runtime.engine import Engine, debug_run, why_missing


class _Quit(BaseException):
    """Ends the script, whatever it catches, when the user leaves before its graph has ended."""


def debug_script(arguments: argparse.Namespace, converse: Callable[[Debugger], int]) -> int:
    """Has `converse` use the debugger, and returns its exit status."""
    if arguments.compute_set is None:
        raise UsageError("to debug a script's graph, say where to stop: --compute-set NAME")
    destination = Destination.checked(
        arguments.compute_set, arguments.tile, arguments.vertex, arguments.skip
    )
    plain_run, status, complaint = Engine.run, None, "the script ran no Engine"

    def run(engine: Engine, index: int = 0, **options: Any) -> None:
        nonlocal status, complaint
        missing = why_missing(engine, destination)
        if status is not None or missing:
            complaint = missing
            plain_run(engine, index, **options)
        elif debugger := debug_run(engine, destination, index, **options):
            status = converse(debugger)
            if debugger.result is None:
                raise _Quit
        else:
            complaint = f"the script ended before that launch of {destination.compute_set!r}"

    script, *_ = arguments.files
    with (
        patch.object(Engine, "run", run),
        patch.object(sys, "argv", arguments.files),
        patch.object(sys, "path", [os.path.dirname(os.path.abspath(script)), *sys.path]),
    ):
        try:
            runpy.run_path(script, run_name="__main__")
        except _Quit:
            pass
        except SystemExit as leaving:
            if leaving.code:
                raise
    if status is None:
        raise UsageError(complaint)
    return status
