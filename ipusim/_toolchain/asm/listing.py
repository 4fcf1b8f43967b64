"""A listing: each word of a unit beside the source line that made it."""

from __future__ import annotations

from collections.abc import Iterator

from ipusim._base.text import printable
from ipusim._encoding import decode
from ipusim._toolchain.asm.scope import written_name, written_reference
from ipusim._toolchain.objects.units import Section, Symbol, Unit
from ipusim._toolchain.source.diagnostics import SourceLocation

_SHOWN_DATA = 64


def listing(unit: Unit) -> str:
    """Lists a unit's words, each with its offset, its disassembly and its source line."""
    labels: list[dict[int, list[Symbol]]] = [{} for _ in unit.sections]
    for symbol in unit.symbols.values():
        if symbol.section >= 0 and symbol.kind != "section":
            labels[symbol.section].setdefault(symbol.value, []).append(symbol)
    blocks = [
        "".join(f"{printable(line)}\n" for line in _section(section, its_labels))
        for section, its_labels in zip(unit.sections, labels, strict=True)
        if section.data
    ]
    return "\n".join(blocks)


def _section(section: Section, labels: dict[int, list[Symbol]]) -> Iterator[str]:
    yield f"{section.name}: {len(section.data)} bytes, aligned to {section.alignment}"
    references = {
        offset: f"{written_reference(name)}{addend:+}".removesuffix("+0")
        for offset, _, name, addend, _ in section.relocations
    }
    size = len(section.data)
    ends = (offset + 4 for offset in section.code)
    stops = sorted(
        at for at in {0, size, *labels, *references, *section.code, *ends} if 0 <= at <= size
    )
    shown: SourceLocation | None = None
    for offset, end in zip(stops, [*stops[1:], size], strict=True):
        for symbol in labels.get(offset, ()):
            yield f"{written_name(symbol.name)}:"
        if offset in section.code:
            word, location = section.word(offset), section.code[offset].location
            instruction = decode(word)
            text = instruction.text(references.get(offset, "")) if instruction else "?"
            mark = "|" if instruction and instruction.bundled else " "
            source = "" if shown and location[:2] == shown[:2] else _source(location)
            shown = location
            yield f"{offset:6x}  {word:08x} {mark} {text:44} {source}".rstrip()
        elif offset & ~3 not in section.code:
            yield from _data(section, offset, end, references.get(offset, ""))


def _source(location: SourceLocation) -> str:
    return (
        f"{location.file}:{location.line}: {' '.join(location.text.split())}"
        if location.line
        else ""
    )


def _data(section: Section, start: int, end: int, reference: str) -> Iterator[str]:
    for offset in range(start, min(end, start + _SHOWN_DATA), 16):
        row = section.data[offset : min(end, offset + 16)].hex(" ")
        yield f"{offset:6x}  {row}  {reference if offset == start else ''}".rstrip()
    if end > start + _SHOWN_DATA:
        yield f"{start + _SHOWN_DATA:6x}  ... {end - start - _SHOWN_DATA} more bytes"
