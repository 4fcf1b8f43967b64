"""Reads `isa/registers.txt`: the names, numbers and fields of the control registers."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ipusim._base.target import NEWEST, includes
from ipusim._encoding.table import read_isa


class BitField(NamedTuple):
    name: str
    shift: int
    mask: int  # not shifted into place


class ControlRegister(NamedTuple):
    name: str  # without the $
    number: int
    space: str  # "main" (get, put), "aux" (uget, uput) or "weights"
    context: str  # "worker", "supervisor" or "both"
    since: str
    fields: tuple[BitField, ...]
    meaning: str


@cache
def control_registers(architecture: str = NEWEST) -> dict[str, ControlRegister]:
    """Returns the control registers of an architecture, by name."""
    registers = {}
    for line in read_isa("registers.txt").splitlines():
        if not line or line.startswith("#"):
            continue
        head, layout, meaning = line.split("|")
        pattern, first, space, context, since = head.split()
        if includes(architecture, since):
            fields = tuple(_parse_field(text) for text in layout.split())
            for number, name in enumerate(_expand_ranges(pattern), int(first)):
                registers[name] = ControlRegister(
                    name, number, space, context, since, fields, meaning.strip()
                )
    return registers


def control_register_name(space: str, number: int, context: str = "worker") -> str | None:
    """Returns the name (with its $) that a context uses for a register number, if it has one."""
    for register in control_registers().values():
        if (register.space, register.number) == (space, number) and (
            register.context in (context, "both")
        ):
            return f"${register.name}"
    return None


def _parse_field(text: str) -> BitField:
    name, _, bits = text.partition("=")
    top, _, bottom = bits.partition(":")
    shift = int(bottom or top)
    return BitField(name, shift, (2 << (int(top) - shift)) - 1)


def _expand_ranges(pattern: str) -> list[str]:
    before, brace, rest = pattern.partition("{")
    if not brace:
        return [pattern]
    span, _, after = rest.partition("}")
    first, last = map(int, span.split(".."))
    tails = _expand_ranges(after)
    return [f"{before}{index}{tail}" for index in range(first, last + 1) for tail in tails]
