"""Reads the sections in which code declares its stack use."""

from __future__ import annotations

from collections.abc import Iterator

from ipusim._toolchain.objects.units import UNDEFINED, Relocation, Section, StackSize, Unit
from ipusim._toolchain.source.diagnostics import SourceLocation

# What our DEF_STACK_USAGE writes. Its records are those of .stack_sizes, but count callees too.
_WITH_CALLEES = ".stack_usage"


def declared_stack_sizes(unit: Unit) -> list[StackSize]:
    """Reads a unit's stack declarations.

    Each record is a function's address and then its bytes of stack, as a LEB128 number.
    """
    sizes = []
    for section, (offset, _, name, addend, location) in _records(unit):
        symbol = unit.symbols[name]
        if symbol.section < 0:
            continue
        size = 0
        for index, byte in enumerate(section.data[offset + 4 : offset + 14]):
            size |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                break
        sizes.append(
            StackSize(
                section=symbol.section,
                offset=symbol.value + addend,
                size=size,
                includes_callees=section.name == _WITH_CALLEES,
                whole_section=symbol.kind == "section" and not section.linked,
                location=location,
            )
        )
    return sizes


def names_declared_elsewhere(unit: Unit) -> Iterator[tuple[str, SourceLocation]]:
    """Yields each name whose stack a unit declares, but which it does not define."""
    for _, record in _records(unit):
        if unit.symbols[record.symbol].section == UNDEFINED:
            yield record.symbol, record.location


def _records(unit: Unit) -> Iterator[tuple[Section, Relocation]]:
    """Yields the relocation that begins each record, at the user's line and not the header's."""
    for section in unit.sections:
        if section.name.startswith((".stack_sizes", _WITH_CALLEES)):
            for record in section.relocations:
                caller = record.location.parent if "DEF_STACK_" in record.location.via else None
                yield section, record._replace(location=caller or record.location)
