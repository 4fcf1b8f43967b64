"""Reads the sections in which code declares its stack use."""

from __future__ import annotations

from ipusim._toolchain.objects.units import StackSize, Unit

# What our DEF_STACK_USAGE writes. Its records are those of .stack_sizes, but count callees too.
_WITH_CALLEES = ".stack_usage"


def declared_stack_sizes(unit: Unit) -> list[StackSize]:
    """Reads a unit's stack declarations.

    Each record is a function's address and then its bytes of stack, as a LEB128 number.
    """
    sizes = []
    for section in unit.sections:
        if not section.name.startswith((".stack_sizes", _WITH_CALLEES)):
            continue
        for offset, _, name, addend, location in section.relocations:
            symbol = unit.symbols[name]
            if symbol.section < 0:
                continue
            size = 0
            for index, byte in enumerate(section.data[offset + 4 : offset + 14]):
                size |= (byte & 0x7F) << 7 * index
                if byte < 0x80:
                    break
            if location.parent and "DEF_STACK_" in location.via:
                location = location.parent  # the user's line, rather than the header's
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
