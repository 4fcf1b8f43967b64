"""Lays a unit's bytes out in sections, and resolves what it can once the last line is read."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import Target
from ipusim._base.text import suggestion
from ipusim._encoding import NOP
from ipusim._toolchain.asm.scope import HERE, Scope, written_reference
from ipusim._toolchain.objects import relocations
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
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.expressions import Postfix, SymbolicValue
from ipusim._toolchain.source.log import Log

# The room left for a LEB128 number that is not known yet.
LEB_BYTES = 5

_DEFAULT_FLAGS = {".text": "ax", ".rodata": "a", ".data": "aw", ".bss": "aw"}


class _Fixup(NamedTuple):
    section: Section
    offset: int
    kind: str  # of relocation, or "leb"
    expression: Postfix
    location: SourceLocation


class Builder:
    """Builds a unit, by appending instructions and data to its current section."""

    def __init__(self, name: str, target: Target, log: Log) -> None:
        self.unit = Unit(name, target.architecture)
        self.scope = Scope(target.architecture, self._here)
        self.log = log
        self.bundled_bytes = 0  # of the open bundle, which are not in the section yet
        self.compiled_from: tuple[str, int] | None = None
        self.bindings: dict[str, str] = {}
        self.commons: set[str] = set()
        self.kinds: dict[str, str] = {}
        self.sizes: dict[str, int | Postfix] = {}
        self._memory_base = target.memory_base
        self._indices: dict[tuple[str, str, str, str], int] = {}
        self._fixups: list[_Fixup] = []
        self._data_bytes = 0
        self.index = self.previous = self.open_section(".text")
        self.section = self.unit.sections[0]

    def open_section(
        self, name: str, flags: str = "", kind: str = "", identity: tuple[str, str, str] = ("",) * 3
    ) -> int:
        """Returns a section's index, and makes the section if it is new.

        Sections of one name differ by `identity`: their group, linked section and unique number.
        """
        sections = self.unit.sections
        index = self._indices.setdefault((name, *identity), len(sections))
        if index == len(sections):
            if index == limits.SECTIONS:
                raise limits.exceeded("the file has too many sections", limits.SECTIONS)
            family = "." + name[1:].partition(".")[0] if name[0] == "." else ""
            flags += "".join(f for f in _DEFAULT_FLAGS.get(family, "") if f not in flags)
            default_kind = "nobits" if family == ".bss" else "progbits"
            sections.append(Section(name, flags, kind or default_kind, identity[0]))
            sections[index].linked = identity[1]
            sections[index].alignment = 4 if "x" in flags else 1
        return index

    def switch(self, index: int) -> None:
        self._refuse_inside_bundle()
        self.previous, self.index = self.index, index
        self.section = self.unit.sections[index]

    def add_instruction(self, word: int, location: SourceLocation, has_error: bool = False) -> None:
        section = self.section
        offset = len(section.data)
        if offset & 3 or offset >= limits.SECTION_BYTES or not section.code:
            self._prepare_for_code(location)
            offset = len(section.data)
        section.code[offset] = Origin(
            location, self.scope.context, self.compiled_from, False, has_error
        )
        section.data += word.to_bytes(4, "little")

    def add_data(self, data: bytes, times: int = 1) -> None:
        self._refuse_inside_bundle()
        self._reserve(len(data) * times)
        if self.section.kind == "nobits" and any(data):
            raise AsmError(f"{self.section.name} can hold only zeros; use .data", "section")
        self.section.data += data * times if data else b""

    def add_fixup(
        self, offset: int, kind: str, expression: Postfix, location: SourceLocation
    ) -> None:
        """Has a field of the current section filled in at the end, or by the linker."""
        if self.section.kind == "nobits":
            raise AsmError(f"{self.section.name} can hold only zeros; use .data", "section")
        self._fixups.append(_Fixup(self.section, offset, kind, expression, location))

    def align(
        self, boundary: int, fill: bytes | None, most: int | None, location: SourceLocation
    ) -> None:
        """Pads to a boundary. Code is padded with nops unless `fill` says otherwise."""
        self._refuse_inside_bundle()
        section = self.section
        section.alignment = max(section.alignment, boundary)
        gap = -len(section.data) % boundary
        if most is not None and gap > most:
            return
        if not section.is_code or section.kind == "nobits" or (fill and any(fill)):
            fill = fill or b"\0"
            self.add_data((fill * (gap // len(fill) + 1))[:gap])
            return
        self.add_data(b"\0", gap % 4)
        self._reserve(gap - gap % 4)
        offsets = range(len(section.data), len(section.data) + gap - gap % 4, 4)
        origin = Origin(location, self.scope.context, self.compiled_from, padding=True)
        section.code.update(dict.fromkeys(offsets, origin))
        section.data += NOP.to_bytes(4, "little") * len(offsets)

    def finish(self) -> None:
        """Makes the unit's symbols and relocations."""
        symbols = self.unit.symbols
        symbols.update(item for item in self.scope.labels.items() if not item[0].startswith(HERE))
        for name, (expression, location) in self.scope.variables.items():
            try:
                self._export_variable(name, expression, location)
            except AsmError as error:
                self.log.error(error, location)
        named = {section.name: i for i, section in reversed(list(enumerate(self.unit.sections)))}
        for fixup in self._fixups:
            try:
                self._resolve(fixup, named)
            except AsmError as error:
                if not fixup.section.name.startswith(".debug"):
                    self.log.error(error, fixup.location)
        self.bindings |= dict.fromkeys(self.commons, "weak")  # whatever .globl says later
        for name, binding in self.bindings.items():
            if name in symbols or binding != "local":
                symbols[name] = symbols.get(name, Symbol(name, UNDEFINED, 0))._replace(
                    binding=binding
                )
        for name in (self.kinds.keys() | self.sizes.keys()) & symbols.keys():
            symbols[name] = symbols[name]._replace(
                kind=self.kinds.get(name, ""), size=self._size(name), is_common=name in self.commons
            )

    def _here(self) -> tuple[int, int]:
        return self.index, len(self.section.data) + self.bundled_bytes

    def _refuse_inside_bundle(self) -> None:
        if self.bundled_bytes:
            raise AsmError("this directive cannot stand inside a bundle", "bundle")

    def _reserve(self, size: int) -> None:
        self._data_bytes += size
        if len(self.section.data) + size > limits.SECTION_BYTES:
            raise limits.exceeded("the section has too many bytes", limits.SECTION_BYTES)
        if self._data_bytes > limits.UNIT_BYTES:
            raise limits.exceeded("the file makes too many bytes", limits.UNIT_BYTES)

    def _prepare_for_code(self, location: SourceLocation) -> None:
        section = self.section
        self._reserve(4)
        section.alignment = max(section.alignment, 4)
        if section.kind == "nobits":
            section.kind = "progbits"
            self.log.error(
                AsmError(f"{section.name} cannot hold code; use .text", "section"), location
            )
        if len(section.data) & 3:
            section.data += bytes(-len(section.data) & 3)
            message = "this instruction is not on a 4-byte boundary; put .align 4 before it"
            self.log.error(AsmError(message, "alignment"), location)

    def _export_variable(self, name: str, expression: Postfix, location: SourceLocation) -> None:
        value = self.scope.value(expression)
        if isinstance(value, int):
            self.unit.symbols[name] = Symbol(name, ABSOLUTE, value, location=location)
        elif (base := _single_symbol(value)) in self.scope.labels and value is not None:
            label = self.scope.labels[base]
            offset = label.value + value.constant
            self.unit.symbols[name] = Symbol(name, label.section, offset, location=location)

    def _size(self, name: str) -> int:
        """Returns the size that .size gave a symbol, or 0 for the meaningless ones in real code."""
        size = self.sizes.get(name, 0)
        try:
            value = size if isinstance(size, int) else self.scope.value(size)
        except AsmError:
            return 0
        return value if isinstance(value, int) and 0 <= value <= limits.SECTION_BYTES else 0

    def _keep_for_linker(self, fixup: _Fixup, value: int) -> None:
        """Keeps a relocation for a known operand of `run`, as the SDK's objects do."""
        name = fixup.expression[0]
        symbol = self.unit.symbols.get(name) if isinstance(name, str) else None
        if symbol is None or symbol.section != ABSOLUTE or abs(symbol.value) >= 1 << 31:
            symbol = self.unit.symbols[ZERO] = Symbol(ZERO, ABSOLUTE, 0)
        addend = value - symbol.value
        fixup.section.relocations.append(
            Relocation(fixup.offset, fixup.kind, symbol.name, addend, fixup.location)
        )

    def _resolve(self, fixup: _Fixup, sections: dict[str, int]) -> None:
        section, offset, kind, expression, location = fixup
        value = self.scope.value(expression)
        is_code = offset in section.code
        if isinstance(value, int):
            if kind == "leb":
                section.data[offset : offset + LEB_BYTES] = leb128(value, padded=True)
            elif is_code and kind == "8" and not 0 <= value <= 255:
                message = f"a rpt body has 1 to 256 bundles, and this one would have {value + 1}"
                raise AsmError(message, "rpt-body")
            else:
                relocations.apply(
                    section.data, offset, kind, value, self._memory_base, signed=not is_code
                )
                if kind == "RUN":
                    self._keep_for_linker(fixup, value)
            return
        name = _single_symbol(value)
        if value is None or not name or kind == "leb" or not -(1 << 31) <= value.constant < 1 << 31:
            raise self._not_relocatable(expression)
        section.relocations.append(Relocation(offset, kind, name, value.constant, location))
        symbols = self.unit.symbols
        if name in self.scope.labels:
            symbols.setdefault(name, self.scope.labels[name])
        elif name in sections:
            symbols[name] = Symbol(name, sections[name], 0, kind="section")
        else:
            symbols.setdefault(name, Symbol(name, UNDEFINED, 0, "global", location=location))
            if name.startswith(".L") and not section.name.startswith(".stack_"):
                raise self._undefined(name)

    def _undefined(self, name: str) -> AsmError:
        written = written_reference(name)
        if written != name:
            message = f"no label {written[:-1]}: comes after this {written}"
        else:
            message = f"{quoted(name)} is not defined in this file"
            if self.log.wants_suggestions:
                message += suggestion(name, self.scope.labels)
        return AsmError(message, "undefined-symbol", near=written)

    def _not_relocatable(self, expression: Postfix) -> AsmError:
        for item in expression:
            if isinstance(item, str) and not self.scope.is_defined(item):
                return self._undefined(item)
        message = "this must be a number, a symbol plus a number, or a distance within one section"
        return AsmError(message, "relocation")


def _single_symbol(value: SymbolicValue | None) -> str:
    return next(iter(value.terms)) if value and list(value.terms.values()) == [1] else ""


def leb128(value: int, *, signed: bool = False, padded: bool = False) -> bytes:
    """Encodes a number as LEB128: seven bits to a byte, the lowest first."""
    if not signed and not padded:
        value &= (1 << 64) - 1
    bits = (~value if value < 0 else value).bit_length() + signed
    count = LEB_BYTES if padded else max(ceil_div(bits, 7), 1)
    *groups, last = (value >> 7 * index & 0x7F for index in range(count))
    return bytes([*(group | 0x80 for group in groups), last])
