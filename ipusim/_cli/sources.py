"""The flags that every command which reads assembly shares."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._base.files import ASSEMBLY_SUFFIXES, write_atomically
from ipusim._base.target import TARGETS
from ipusim._toolchain import Program, Unit, units_of
from ipusim._toolchain.source.diagnostics import raise_errors


def add_source_arguments(parser: argparse.ArgumentParser, *target_aliases: str) -> None:
    """Adds -I, -D and --target, as popc has them."""
    parser.add_argument(
        "-I",
        dest="include",
        action="append",
        default=[],
        metavar="FOLDER",
        help="also look here for #include files",
    )
    parser.add_argument(
        "-D",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="define a preprocessor macro (as 1, if no value is given)",
    )
    parser.add_argument(
        "--target", *target_aliases, default="ipu2", help=f"{', '.join(TARGETS)} (default: ipu2)"
    )


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns -I, -D and --target as keywords of `assemble`."""
    defines = read_defines(arguments.defines)
    return {"include": arguments.include, "defines": defines, "target": arguments.target}


def read_defines(definitions: list[str]) -> dict[str, str]:
    """Returns the macros that words such as NAME and NAME=VALUE define."""
    parts = (definition.partition("=") for definition in definitions)
    return {name: value if equals else "1" for name, equals, value in parts}


def whole_units(program: Program) -> tuple[Unit, ...]:
    """Compiles all of a program. A written file must lack no vertex, so any refusal is an error."""
    units = units_of(program)
    raise_errors(list(dict.fromkeys(why for unit in units for why in unit.refusals.values())))
    return units


def only_unit(units: tuple[Unit, ...]) -> Unit:
    """Returns the one unit of an input that is to become one object or one text."""
    if len(units) > 1:
        raise UsageError("the input holds several objects, which only a .gp file can")
    return units[0]


def write_assembly(path: str, data: bytes, inputs: Iterable[str], mark: bytes) -> None:
    """Writes generated assembly, but never over a file that lacks the pattern of such output."""
    old = Path(path).read_bytes().strip() if Path(path).is_file() else b""
    is_generated = old in (b"", data.strip()) or re.search(mark, old)
    write_atomically(path, data, inputs=inputs, makes=ASSEMBLY_SUFFIXES if is_generated else ())
