"""The inputs of the commands that report faults in the code rather than stop at them."""

from __future__ import annotations

import argparse
import sys

from ipusim._base.errors import UsageError
from ipusim._cli.sources import add_source_arguments, source_options
from ipusim._toolchain import Program, diagnose
from ipusim._toolchain.source.limits import FILE_BYTES


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a source, an object, a .gp file, or - for stdin"
    )
    add_source_arguments(parser)


def read_inputs(arguments: argparse.Namespace) -> Program:
    paths = [path for path in arguments.files if path != "-"]
    content = read_stdin() if "-" in arguments.files else None
    return diagnose(*paths, text=content, name="<stdin>", **source_options(arguments))


def read_stdin() -> bytes:
    try:
        return sys.stdin.buffer.read(FILE_BYTES + 1)  # enough to see that the limit is passed
    except (OSError, AttributeError):
        raise UsageError("cannot read standard input") from None
