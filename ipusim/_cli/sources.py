"""The flags that every command which reads assembly shares."""

from __future__ import annotations

import argparse
from typing import Any

from ipusim._base.target import TARGETS


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument("--target", default="ipu2", help=f"{', '.join(TARGETS)} (default: ipu2)")


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns -I, -D and --target as keywords of `assemble`."""
    defines = read_defines(arguments.defines)
    return {"include": arguments.include, "defines": defines, "target": arguments.target}


def read_defines(definitions: list[str]) -> dict[str, str]:
    """Returns the macros that words such as NAME and NAME=VALUE define."""
    parts = (definition.partition("=") for definition in definitions)
    return {name: value if equals else "1" for name, equals, value in parts}
