"""Writes a unit as a relocatable ELF object."""

from __future__ import annotations

import copy
from typing import NamedTuple

from ipusim._base.target import ARCHITECTURES
from ipusim._toolchain.objects import elf, notes
from ipusim._toolchain.objects.relocations import KINDS
from ipusim._toolchain.objects.units import ABSOLUTE, UNDEFINED, ZERO, Section, Symbol, Unit

_COMMON = -3
_SPECIAL_INDICES = {ABSOLUTE: elf.ABSOLUTE_INDEX, UNDEFINED: 0, _COMMON: elf.COMMON_INDEX}


class _ElfSection(NamedTuple):
    """An _ElfSection holds the header fields and the contents of one section of the file."""

    name: str
    type: int
    data: bytes
    flags: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


class _StringTable:
    def __init__(self) -> None:
        self.data = bytearray(1)
        self._offsets = {"": 0}

    def add(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.data)
            self.data += text.encode("utf-8", "replace") + b"\0"
        return self._offsets[text]


def elf_bytes(unit: Unit, *, with_source: bool = True) -> bytes:
    """Serialises a unit as an ELF object.

    The sections come in this order: groups, the unit's own, relocations, and then the tables.
    """
    unit = _without_common_sections(unit)
    groups: dict[str, list[int]] = {s.group: [] for s in unit.sections if s.group}
    first = 1 + len(groups)
    relocated = [i for i, section in enumerate(unit.sections, first) if section.relocations]
    symbol_table = first + len(unit.sections) + len(relocated)
    symbols = _ordered_symbols(unit, list(groups))
    numbers = {symbol.name: number for number, symbol in enumerate(symbols, 1)}
    numbers[ZERO] = 0
    section_of = {section.name: index for index, section in enumerate(unit.sections)}
    section_of |= {symbol.name: symbol.section for symbol in symbols if symbol.section >= 0}

    own: list[_ElfSection] = []
    tables: list[_ElfSection] = []
    for index, section in enumerate(unit.sections, first):
        own.append(_content_section(section, first + section_of.get(section.linked, -first)))
        members = groups.get(section.group, [])
        members.append(index)
        if section.relocations:
            members.append(first + len(unit.sections) + len(tables))
            tables.append(_relocation_section(section, numbers, symbol_table, index))
    parts = [
        _ElfSection(
            ".group", elf.GROUP, _words([elf.COMDAT, *m]), 0, symbol_table, numbers[name], 4, 4
        )
        for name, m in groups.items()
    ]
    strings = _StringTable()
    records = b"".join([bytes(16), *(_symbol_record(s, strings, first) for s in symbols)])
    local_count = 1 + sum(symbol.binding == "local" for symbol in symbols)
    parts += [
        *own,
        *tables,
        _ElfSection(".symtab", elf.SYMBOL_TABLE, records, 0, symbol_table + 2, local_count, 4, 16),
        _ElfSection(notes.NAME, 1, notes.write_notes(unit, with_source=with_source)),
    ]
    return _file(parts, strings, unit.architecture)


def _without_common_sections(unit: Unit) -> Unit:
    """Returns the unit as ELF has it, where a common symbol has an alignment for its value."""
    dropped = unit.common_sections()
    kept = [index for index in range(len(unit.sections)) if index not in dropped]
    numbers = {old: new for new, old in enumerate(kept)}
    result = copy.copy(unit)
    result.sections, result.symbols = [unit.sections[index] for index in kept], {}
    for name, symbol in unit.symbols.items():
        if symbol.section not in dropped:
            result.symbols[name] = symbol._replace(
                section=numbers.get(symbol.section, symbol.section)
            )
        elif symbol.is_common:
            alignment = unit.sections[symbol.section].alignment
            result.symbols[name] = symbol._replace(
                section=_COMMON, value=alignment, binding="global"
            )
    return result


def _ordered_symbols(unit: Unit, groups: list[str]) -> list[Symbol]:
    """Lists the symbols with locals first, as ELF requires, and adds one to name each group."""
    symbols = [symbol for name, symbol in unit.symbols.items() if name != ZERO]
    symbols += [Symbol(name, ABSOLUTE, 0) for name in groups if name not in unit.symbols]
    return sorted(symbols, key=lambda symbol: symbol.binding != "local")


def _content_section(section: Section, link: int) -> _ElfSection:
    flags = sum(bit for letter, bit in elf.SECTION_FLAGS.items() if letter in section.flags)
    kind = elf.SECTION_TYPES[section.kind]
    data = bytes(section.data)
    return _ElfSection(
        section.name, kind, data, flags, link, 0, section.alignment, section.entry_size
    )


def _relocation_section(
    section: Section, numbers: dict[str, int], link: int, target: int
) -> _ElfSection:
    records = b"".join(
        elf.RELOCATION.pack(offset, numbers[name] << 8 | KINDS[kind].number, addend)
        for offset, kind, name, addend, _ in section.relocations
    )
    flags = elf.INFO_IS_SECTION
    if section.group:
        flags |= elf.SECTION_FLAGS["G"]
    return _ElfSection(
        f".rela{section.name}", elf.RELOCATION_TABLE, records, flags, link, target, 4, 12
    )


def _symbol_record(symbol: Symbol, strings: _StringTable, first: int) -> bytes:
    index = _SPECIAL_INDICES.get(symbol.section, first + symbol.section)
    name = 0 if symbol.kind == "section" else strings.add(symbol.name)
    info = elf.BINDINGS.index(symbol.binding) << 4 | elf.SYMBOL_KINDS.index(symbol.kind)
    return elf.SYMBOL.pack(name, symbol.value & 0xFFFFFFFF, symbol.size, info, 0, index)


def _words(values: list[int]) -> bytes:
    return b"".join(value.to_bytes(4, "little") for value in values)


def _file(parts: list[_ElfSection], strings: _StringTable, architecture: str) -> bytes:
    for name in [*(part.name for part in parts), ".strtab"]:
        strings.add(name)
    parts = [*parts, _ElfSection(".strtab", elf.STRING_TABLE, bytes(strings.data))]
    body = bytearray(elf.HEADER.size)
    headers = [bytes(elf.SECTION_HEADER.size)]
    for name, kind, data, flags, *rest in parts:
        body += bytes(-len(body) % 8)
        location = (0, len(body), len(data))
        headers.append(elf.SECTION_HEADER.pack(strings.add(name), kind, flags, *location, *rest))
        if kind != elf.SECTION_TYPES["nobits"]:
            body += data
    body += bytes(-len(body) % 4)
    identity = elf.MAGIC + bytes([1, 1, 1, elf.OS_ABI])
    relocatable, version, flags = 1, 1, ARCHITECTURES[architecture].elf_flags
    sizes = (elf.HEADER.size, 0, 0, elf.SECTION_HEADER.size, len(headers), len(headers) - 1)
    body[: elf.HEADER.size] = elf.HEADER.pack(
        identity, relocatable, elf.MACHINE, version, 0, 0, len(body), flags, *sizes
    )
    return b"".join([body, *headers])
