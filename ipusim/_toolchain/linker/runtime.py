"""Finds our runtime routines, and assembles or compiles each only when it is wanted."""

from __future__ import annotations

import re
from collections.abc import Collection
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

# Why a tile lacks some parts of the C and C++ libraries, by a pattern for their symbols.
_ABSENT = {
    r"_Z(nw|na|dl|da).*|(m|c|re|aligned_)alloc|free|strdup|_ZNK?St3__112basic_string.*": (
        "a tile has no heap, so use a std::array or a field of the vertex"
    ),
    r"std(in|out|err)|v?(f|s|sn)printf|[fs]?scanf|f(open|close|read|write|flush|put[cs]|get[cs])": (
        "a tile has no files or streams, and formats text only with printf"
    ),
    r"s?rand(om)?|[dls]rand48": "use __builtin_ipu_urand32(), or an engine of <random>",
    r"time|clock(_gettime)?|gettimeofday": "__builtin_ipu_get_scount_l() counts a tile's cycles",
    r"__errno_location": "a tile has no errno",
    r"ato(f|i|ll?)|strto(d|f|k|u?ll?)|strn?casecmp": "the tile's C library does not have it",
}


def runtime_unit(symbol: str, target: Target) -> Unit | None:
    """Returns the unit of the runtime that defines a symbol, if there is one."""
    for path in _files().get(symbol, ()):
        unit = _assembled(path, target)
        if symbol in unit.symbols and unit.symbols[symbol].section != UNDEFINED:
            return unit
    return _compiled(symbol, target) if symbol in _traced() else None


@cache
def runtime_index() -> frozenset[str]:
    """Returns the symbols of all the runtime routines."""
    return frozenset((*_files(), *_traced()))


def absence_hint(symbol: str) -> str:
    """Returns a hint on an undefined symbol, if it is one that a host's libraries would have."""
    return next((f"; {why}" for names, why in _ABSENT.items() if re.fullmatch(names, symbol)), "")


def _traced() -> Collection[str]:
    # Most programs need none of these, and so need not import the compiler.
    from ipusim._toolchain.libc.catalogue import routines

    return routines()


@cache
def _files() -> dict[str, list[str]]:
    """Maps each symbol that is written in assembly to the files that declare it."""
    index: dict[str, list[str]] = {}
    for path in sorted((KERNELS / "runtime").glob("*.S")):
        for symbol in re.findall(_DECLARATION, path.read_text(encoding="utf-8")):
            index.setdefault(symbol, []).append(str(path))
    return index


@made_once
def _assembled(path: str, target: Target) -> Unit:
    with open(path, encoding="utf-8") as file:
        return _unit_of(file.read(), path, target)


@made_once
def _compiled(symbol: str, target: Target) -> Unit:
    from ipusim._toolchain.libc.compile import routine_assembly

    text = routine_assembly(symbol, target, runtime_index())
    return _unit_of(text, f"<runtime routine {symbol}>", target)


def _unit_of(text: str, name: str, target: Target) -> Unit:
    program = assemble_text(text, name, target, (), {})
    raise_errors(diagnostics_of(program))
    return units_of(program)[0]
