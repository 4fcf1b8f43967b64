"""Finds our runtime routines, assembling a file only when one of its symbols is wanted."""

from __future__ import annotations

import re
from functools import cache

from ipusim._base.once import made_once
from ipusim._base.target import Target
from ipusim._kernels import KERNELS
from ipusim._toolchain.asm.assembler import assemble_text
from ipusim._toolchain.objects.units import (
    UNDEFINED,
    Unit,
    diagnostics_of,
    units_of,
)
from ipusim._toolchain.source.diagnostics import raise_errors

# How a runtime file announces a symbol: one name to a line, never made by a macro.
_DECLARATION = r"(?m)^[ \t]*(?:ROUTINE|ESTIMATED|ALIAS|\.globl|\.weak)[ \t]+([\w.$]+)"


def runtime_unit(symbol: str, target: Target) -> Unit | None:
    """Assembles and returns the runtime file that defines a symbol, if there is one."""
    for path in runtime_index().get(symbol, ()):
        unit = _assembled(path, target)
        if symbol in unit.symbols and unit.symbols[symbol].section != UNDEFINED:
            return unit
    return None


@cache
def runtime_index() -> dict[str, list[str]]:
    """Maps each runtime symbol to the files that declare it."""
    index: dict[str, list[str]] = {}
    for path in sorted((KERNELS / "runtime").glob("*.S")):
        for symbol in re.findall(_DECLARATION, path.read_text(encoding="utf-8")):
            index.setdefault(symbol, []).append(str(path))
    return index


@made_once
def _assembled(path: str, target: Target) -> Unit:
    with open(path, encoding="utf-8") as file:
        program = assemble_text(file.read(), path, target, (), {})
    raise_errors(diagnostics_of(program))
    return units_of(program)[0]
