"""The `.ipusim` section of our objects: what the source said and ELF has no room for.

It is compressed JSON. Other tools ignore it, and so do we if they have changed the sections.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

from ipusim._toolchain.objects.units import Origin, Unit
from ipusim._toolchain.objects.vertex_classes import class_from_json, class_to_json
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation

NAME = ".ipusim"
VERSION = 1

_SWITCHES = ("compiled", "names_contexts", "checks_repeats")
_DAMAGE = (
    zlib.error,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    OverflowError,
)


def write_notes(unit: Unit, *, with_source: bool) -> bytes:
    """Returns the contents of the `.ipusim` section: a four-byte version, then the JSON."""
    numbers: dict[SourceLocation, int] = {}

    def number(location: SourceLocation | None) -> int:
        if location is None or not with_source:
            return -1
        if location not in numbers:
            number(location.parent)
            numbers[location] = len(numbers)
        return numbers[location]

    notes = {
        "checksum": _checksum(unit),
        **{name: getattr(unit, name) for name in _SWITCHES},
        "code": [
            [
                [offset, number(o.location), o.context, with_source and o.compiled_from, o.padding]
                for offset, o in section.code.items()
            ]
            for section in unit.sections
        ],
        "annotated": unit.annotated if with_source else {},
        "vertices": [
            class_to_json(vertex if with_source else vertex._replace(file="", line=0))
            for vertex in unit.vertices.values()
        ],
        "relocations": [[number(r.location) for r in s.relocations] for s in unit.sections],
        "symbols": {name: number(symbol.location) for name, symbol in unit.symbols.items()},
    }
    strings: dict[str, int] = {}
    notes["places"] = [
        [line, column, number(parent), *(strings.setdefault(s, len(strings)) for s in texts)]
        for file, line, column, text, parent, via in numbers
        for texts in [(file, text, via)]
    ]
    notes["strings"] = list(strings)
    text = json.dumps(notes, separators=(",", ":"))
    return VERSION.to_bytes(4, "little") + zlib.compress(text.encode())


def read_notes(unit: Unit, data: bytes) -> None:
    """Puts the source locations back into a unit that was read from ELF."""
    version = int.from_bytes(data[:4], "little")
    if version != VERSION:
        message = f"the object has format version {version}, and this ipusim reads {VERSION}"
        raise AsmError(f"{message}; assemble it again, or upgrade ipusim", "object")
    try:
        text = zlib.decompressobj().decompress(data[4:], 2 * limits.TEXT_CHARACTERS)
        notes = json.loads(text)
        if notes["checksum"] == _checksum(unit):
            _restore(unit, notes)
    except _DAMAGE:
        raise AsmError(f"the object is damaged: cannot read its {NAME} section", "object") from None


def _checksum(unit: Unit) -> int:
    checksum = 0
    for section in unit.sections:
        shape = f"{len(section.data)} {len(section.relocations)}".encode()
        checksum = zlib.crc32(shape + section.data, checksum)
    return checksum


def _restore(unit: Unit, notes: dict[str, Any]) -> None:
    locations, depths = {-1: SourceLocation(unit.name)}, {-1: 0}
    for index, (line, column, parent, *texts) in enumerate(notes["places"]):
        file, text, via = (str(notes["strings"][text]) for text in texts)
        depths[index] = depths[parent] + 1
        if depths[index] > 2 * (limits.MACRO_DEPTH + limits.INCLUDE_DEPTH):
            raise ValueError
        outer = locations[parent] if parent >= 0 else None
        locations[index] = SourceLocation(file, _count(line), _count(column), text, outer, via)
    for section, code, numbers in zip(
        unit.sections, notes["code"], notes["relocations"], strict=True
    ):
        section.code = {}
        for offset, number, context, source, padding in sorted(code):
            if _count(offset) % 4 or offset + 4 > len(section.data):
                raise ValueError
            if context not in ("", "worker", "supervisor"):
                raise ValueError
            compiled_from = (str(source[0]), _count(source[1])) if source else None
            section.code[offset] = Origin(locations[number], context, compiled_from, bool(padding))
        section.relocations = [
            relocation._replace(location=locations[number])
            for relocation, number in zip(section.relocations, numbers, strict=True)
        ]
    for name, number in notes["symbols"].items():
        if name in unit.symbols and number >= 0:
            unit.symbols[name] = unit.symbols[name]._replace(location=locations[number])
    unit.annotated = {file: str(text) for file, text in notes["annotated"].items()}
    # The objects of the first release have no classes.
    unit.vertices = {each.name: each for each in map(class_from_json, notes.get("vertices", ()))}
    for name in _SWITCHES:
        setattr(unit, name, bool(notes[name]))


def _count(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 31:
        raise ValueError
    return value
