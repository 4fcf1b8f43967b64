"""Finds the function that a user names, by its symbol or by its C++ vertex class."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ipusim._abi.classes import VertexClass
from ipusim._base.errors import UsageError
from ipusim._base.text import suggestion
from ipusim._toolchain.objects.units import (
    PendingUnit,
    Program,
    parts_of,
)
from ipusim._toolchain.source.diagnostics import quoted

CODELET_PREFIX = "__runCodelet_"

_NO_VERTICES = "a template needs a line such as `template class Scale<float>;` for each use"


def mangle(class_name: str) -> str:
    """Returns the entry symbol of a vertex class such as `popops::Fill<float>`."""
    name = re.sub(r" ?(::|[<>,]) ?", r"\1", " ".join(class_name.split())).removeprefix("::")
    name = re.sub(r"\bunsigned\b(?! \w)", "unsigned int", name)
    for old, new in (("_", "___"), ("::", "__"), ("<", "___"), (",", "_"), (" ", "_"), (">", "")):
        name = name.replace(old, new)
    return CODELET_PREFIX + name


def find_entry(program: Program, name: str | None) -> str:
    """Returns the symbol that `name` means, or with no name the only vertex or function."""
    functions = program.functions
    if name is None:
        vertices = [function for function in functions if function.startswith(CODELET_PREFIX)]
        choices = vertices or list(functions)
        if len(choices) == 1:
            return choices[0]
        if not choices and any(isinstance(part, PendingUnit) for part in parts_of(program)):
            raise UsageError(f"the program has no vertex with code; {_NO_VERTICES}")
        if not choices:
            raise UsageError("the program has no global function; mark one with .globl, or name it")
        raise UsageError(f"name the entry to run: {_listed(_names_for_users(program, choices))}")
    if not isinstance(name, str):
        raise UsageError(f"an entry is a function's name, not {type(name).__name__}")
    for symbol in (name, mangle(name), CODELET_PREFIX + name):
        if symbol in functions:
            return symbol
    for unit in parts_of(program):
        label = unit.symbols.get(name)
        if label and label.section >= 0 and unit.sections[label.section].is_code:
            return name
    if vertex := find_class(program, name):
        raise UsageError(
            f"the C++ only declares the vertex {vertex.name}; also give the assembly that defines"
            f" {vertex.symbol}"
        )
    names = _names_for_users(program, functions)
    hint = suggestion(name, names) or suggestion(mangle(name), functions)
    others = f"; it has {_listed(names)}" if names else ""
    if not names and any(isinstance(part, PendingUnit) for part in parts_of(program)):
        others = f"; {_NO_VERTICES}"
    raise UsageError(f"the program has no function {quoted(name)}{hint or others}")


def find_class(program: Program, name: str) -> VertexClass | None:
    """Returns the C++ class that a vertex's name or its symbol means, if the program has it."""
    symbols = (name, mangle(name), CODELET_PREFIX + name)
    return next((v for v in program.vertices.values() if v.symbol in symbols), None)


def _names_for_users(program: Program, symbols: Sequence[str]) -> list[str]:
    """Spells each vertex as its class does, and leaves out the mangled names of C++ functions."""
    names = {vertex.symbol: name for name, vertex in program.vertices.items()}
    return [names.get(symbol, symbol) for symbol in symbols if not symbol.startswith("_Z")]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more
