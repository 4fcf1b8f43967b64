"""Reads a relocatable ELF object, ours or the SDK's, and trusts nothing in it."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ipusim._base.target import ARCHITECTURES
from ipusim._toolchain.objects import elf, notes
from ipusim._toolchain.objects.relocations import KINDS
from ipusim._toolchain.objects.stack_sizes import declared_stack_sizes
from ipusim._toolchain.objects.units import (
    ABSOLUTE,
    UNDEFINED,
    ZERO,
    Origin,
    Relocation,
    Section,
    Symbol,
    Unit,
)
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation

_SECTION_KINDS = {"SHT_PROGBITS": "progbits", "SHT_NOTE": "note", "SHT_NOBITS": "nobits"}
_RELOCATION_NAMES = {kind.number: name for name, kind in KINDS.items()}


def _damaged(why: str) -> AsmError:
    return AsmError(f"the object is damaged: {why}", "object")


def _alignment(name: str, alignment: int) -> int:
    if alignment & (alignment - 1) or alignment > limits.ALIGNMENT:
        raise _damaged(f"{name} asks for an alignment of {alignment:,}")
    return alignment or 1


def read_elf(data: bytes, name: str, architecture: str) -> Unit:
    """Reads the unit in an ELF object.

    `architecture` applies if the object does not name its own.
    """
    return _Reader(data, name, architecture).read()


def architecture_of(data: bytes) -> str:
    """Returns the architecture that an object's header names, or "" if it names none."""
    flags = data[36] if len(data) > 36 else 0
    return next((name for name, known in ARCHITECTURES.items() if known.elf_flags == flags), "")


def _headers(data: bytes) -> tuple[Any, list[Any]]:
    """Checks and returns the file header and the section headers."""
    if len(data) < elf.HEADER.size:
        raise _damaged("it ends inside its header")
    machine = int.from_bytes(data[18:20], "little")
    if machine != elf.MACHINE or data[4:6] != b"\1\1":
        message = f"this object is not for the IPU: its machine is {machine}, with class {data[4]}"
        raise AsmError(f"{message}, and the IPU's is {elf.MACHINE}, 32-bit little-endian", "object")
    start, count = elf.HEADER.unpack_from(data)[6::6]
    size = elf.SECTION_HEADER.size
    if start + count * size > len(data):
        raise _damaged(f"it has {len(data):,} bytes, and should have {start + count * size:,}")
    try:
        file = ELFFile(io.BytesIO(data))
    except (ELFError, OverflowError, ValueError, TypeError) as error:
        raise _damaged(str(error)) from None
    if file["e_type"] != "ET_REL":
        raise AsmError("this is a linked ELF file; give the objects that it was made of", "object")
    if file["e_shentsize"] != size or not 0 < file["e_shstrndx"] < count:
        raise _damaged("its table of sections cannot be read")
    offsets = range(start, start + count * size, size)
    return file.header, [file.structs.Elf_Shdr.parse(data[at : at + size]) for at in offsets]


class _Reader:
    def __init__(self, data: bytes, name: str, architecture: str) -> None:
        self._data = data
        header, self._headers = _headers(data)
        self._section_names = header["e_shstrndx"]
        self._unit = Unit(name, architecture_of(data) or architecture)
        self._location = SourceLocation(name)
        self._indices: dict[int, int] = {}  # from the file's section numbers to the unit's
        self._symbol_names: list[str] = []
        self._commons: list[Section] = []
        self._bytes = 0

    def read(self) -> Unit:
        unit, own_notes = self._unit, None
        for number, header in enumerate(self._headers):
            if header.sh_type in _SECTION_KINDS:
                name = self._string(self._section_names, header.sh_name)
                if name == notes.NAME:
                    own_notes = self._contents(header)
                else:
                    self._indices[number] = len(unit.sections)
                    unit.sections.append(self._section(name, header))
        tables = self._of_type("SHT_SYMTAB")
        if len(tables) > 1 or self._of_type("SHT_REL"):
            raise _damaged("it has two symbol tables, or relocations without addends")
        for header in tables:
            self._read_symbols(header)
        for header in self._of_type("SHT_RELA"):
            self._read_relocations(header)
        for header in self._of_type("SHT_GROUP"):
            self._read_group(header)
        for number, index in self._indices.items():
            section, link = unit.sections[index], self._headers[number].sh_link
            if "o" in section.flags and link in self._indices:
                section.linked = unit.sections[self._indices[link]].name
        unit.compiled = any(s.name == ".comment" and b"clang" in s.data for s in unit.sections)
        if own_notes is not None:
            notes.read_notes(unit, own_notes)
        unit.sections += self._commons
        unit.stack_sizes = declared_stack_sizes(unit)
        return unit

    def _of_type(self, kind: str) -> list[Any]:
        return [header for header in self._headers if header.sh_type == kind]

    def _spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > limits.OBJECT_BYTES:
            raise limits.exceeded("the object unpacks to too many bytes", limits.OBJECT_BYTES)

    def _contents(self, header: Any) -> bytes:
        if header.sh_offset + header.sh_size > len(self._data):
            raise _damaged("a section runs past the end of the file")
        self._spend(header.sh_size)
        return self._data[header.sh_offset : header.sh_offset + header.sh_size]

    def _records(self, header: Any, record: struct.Struct) -> Iterator[tuple[Any, ...]]:
        if header.sh_size % record.size:
            raise _damaged("a table ends in the middle of an entry")
        return record.iter_unpack(self._contents(header))

    def _string(self, table: int, offset: int) -> str:
        if table >= len(self._headers) or self._headers[table].sh_type != "SHT_STRTAB":
            raise _damaged("a table of names is missing")
        start, size = self._headers[table].sh_offset, self._headers[table].sh_size
        limit = start + min(size, offset + 4 * limits.SYMBOL_CHARACTERS)
        end = self._data.find(b"\0", start + offset, limit)
        if end < 0:
            raise _damaged("a name lies outside its table, or is too long")
        self._spend(end - start - offset)
        return self._data[start + offset : end].decode("utf-8", "replace")

    def _section(self, name: str, header: Any) -> Section:
        flags = "".join(c for c, bit in elf.SECTION_FLAGS.items() if header.sh_flags & bit)
        section = Section(name, flags, _SECTION_KINDS[header.sh_type])
        section.alignment = _alignment(name, header.sh_addralign)
        section.entry_size = header.sh_entsize & 0xFFFF
        if header.sh_size > limits.SECTION_BYTES:
            raise limits.exceeded(f"{name} has too many bytes", limits.SECTION_BYTES)
        if section.kind == "nobits":
            self._spend(header.sh_size)
            section.data = bytearray(header.sh_size)
        else:
            section.data = bytearray(self._contents(header))
            if "x" in flags:
                self._spend(3 * header.sh_size)  # each word gets a record
                words = range(0, len(section.data) - 3, 4)
                section.code = dict.fromkeys(words, Origin(self._location, ""))
        return section

    def _read_symbols(self, header: Any) -> None:
        symbols = [
            self._symbol(self._string(header.sh_link, name), value, size, info, number)
            for name, value, size, info, _, number in self._records(header, elf.SYMBOL)
        ]
        # ELF lets locals share a name, or have none; here each needs its own.
        taken = {symbol.name for symbol in symbols if symbol.binding != "local"}
        for index, symbol in enumerate(symbols):
            name = symbol.name if index else ZERO
            while symbol.binding == "local" and (not name or name in taken):
                name = f"{name or '.L'}.{index}"
            taken.add(name)
            self._symbol_names.append(name)
            if index and symbol.kind != "file":
                self._unit.symbols[name] = symbol._replace(name=name)

    def _symbol(self, name: str, value: int, size: int, info: int, number: int) -> Symbol:
        binding = elf.BINDINGS[min(info >> 4, 2)]
        kind = (*elf.SYMBOL_KINDS, "file", "")[min(info & 15, 5)]
        sections = self._unit.sections
        if number == elf.COMMON_INDEX:
            return self._common(name, size, alignment=value)
        if number == elf.ABSOLUTE_INDEX:
            return Symbol(name, ABSOLUTE, value, binding, kind)
        if number >= len(self._headers):
            raise _damaged(f"the symbol {name} is in a section that does not exist")
        if number not in self._indices:
            return Symbol(name, UNDEFINED, 0, binding, "" if kind == "section" else kind)
        section = sections[self._indices[number]]
        name = section.name if kind == "section" else name
        if value >= 1 << 31:  # a label may lie before the start of its section
            value -= 1 << 32
        return Symbol(name, self._indices[number], value, binding, kind, min(size, 1 << 21))

    def _common(self, name: str, size: int, alignment: int) -> Symbol:
        """Gives a common symbol a section, which will follow those of the file."""
        if size > limits.SECTION_BYTES:
            raise limits.exceeded(f"{name} has too many bytes", limits.SECTION_BYTES)
        self._spend(size + 256)
        section = Section(f".bss.{name}", "aw", "nobits")
        section.data, section.alignment = bytearray(size), _alignment(name, alignment)
        self._commons.append(section)
        index = len(self._unit.sections) + len(self._commons) - 1
        return Symbol(name, index, 0, "weak", "object", size, is_common=True)

    def _read_relocations(self, header: Any) -> None:
        if header.sh_info not in self._indices:
            return
        section, symbols = self._unit.sections[self._indices[header.sh_info]], self._unit.symbols
        for offset, info, addend in self._records(header, elf.RELOCATION):
            number, code = divmod(info, 256)
            if code == 0:
                continue
            if code not in _RELOCATION_NAMES:
                raise AsmError(f"{section.name} has a relocation of unknown kind {code}", "object")
            kind = _RELOCATION_NAMES[code]
            if number == 0:
                symbols[ZERO] = Symbol(ZERO, ABSOLUTE, 0)
            name = self._symbol_name(number) if number else ZERO
            is_inside = offset + KINDS[kind].size <= len(section.data) and section.kind != "nobits"
            if not is_inside or name not in symbols:
                raise _damaged(f"a relocation of {section.name} has no field or no symbol")
            section.relocations.append(Relocation(offset, kind, name, addend, self._location))

    def _read_group(self, header: Any) -> None:
        for (member,) in list(self._records(header, struct.Struct("<I")))[1:]:
            if member in self._indices:
                self._unit.sections[self._indices[member]].group = self._symbol_name(header.sh_info)

    def _symbol_name(self, number: int) -> str:
        if number >= len(self._symbol_names):
            raise _damaged(f"it refers to symbol {number}, and has no such symbol")
        return self._symbol_names[number]
