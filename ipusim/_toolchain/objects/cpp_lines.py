"""Makes code that we compiled name its C++ lines, since nobody has seen its assembly."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from ipusim._base.text import decode_text
from ipusim._toolchain.objects.units import Section, Unit
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation
from ipusim._toolchain.source.text import read_bytes


def attribute_to_cpp(unit: Unit, known: Mapping[str, list[str]] | None = None) -> None:
    """Gives each instruction, relocation and label of a unit the location that `.loc` named.

    `known` holds the lines of the files that need not be read again.
    """

    @cache
    def lines_of(file: str) -> list[str]:
        lines = known[file] if known and file in known else read_lines(file)
        if any("ipusim:" in line for line in lines):
            unit.annotated[file] = "\n".join(lines)
        return lines

    @cache
    def locate(file: str, line: int) -> SourceLocation:
        text = "".join(lines_of(file)[line - 1 : line])
        return SourceLocation(file, line, len(text) - len(text.lstrip()) + 1, text)

    for section in unit.sections:
        # An instruction with no line of its own counts as part of the statement before it.
        source = next((o.compiled_from for o in section.code.values() if o.compiled_from), None)
        if source is None:
            continue
        for offset, origin in section.code.items():
            source = origin.compiled_from or source
            section.code[offset] = origin._replace(location=locate(*source), compiled_from=source)
        section.relocations = [
            r._replace(location=_location_at(section, r.offset) or r.location)
            for r in section.relocations
        ]
    for name, symbol in unit.symbols.items():
        if symbol.section >= 0 and (
            at := _location_at(unit.sections[symbol.section], symbol.value)
        ):
            unit.symbols[name] = symbol._replace(location=at)


def _location_at(section: Section, offset: int) -> SourceLocation | None:
    origin = section.code.get(offset & ~3)
    return origin.location if origin else None


def read_lines(file: str) -> list[str]:
    try:
        return split_lines(decode_text(read_bytes(file)))
    except (OSError, AsmError):
        return []  # A #line directive may name a file that is not here.


def split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
