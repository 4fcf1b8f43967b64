"""The linker: keeps what the entries can reach, gives it addresses and fills in the references."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ipusim._base.arithmetic import round_up
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import BANK_BYTES, Target, find_target
from ipusim._base.text import suggestion
from ipusim._toolchain.linker.image import Image, PlacedSection
from ipusim._toolchain.linker.runtime import absence_hint, runtime_index, runtime_unit
from ipusim._toolchain.objects import relocations
from ipusim._toolchain.objects.demangling import cpp_names, is_of_library
from ipusim._toolchain.objects.symbol_table import Definition, SymbolTable
from ipusim._toolchain.objects.units import (
    ABSOLUTE,
    UNDEFINED,
    Program,
    Relocation,
    Section,
    Symbol,
    Unit,
    compiled_together,
    require_architecture,
    units_of,
)
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import (
    AsmError,
    Diagnostic,
    SourceLocation,
    quoted,
    raise_errors,
)
from ipusim._toolchain.source.predefined import header_hint

_Reference = tuple[Unit, int, Relocation]  # The number is that of the relocation's section.


def link(
    programs: Iterable[Program],
    entries: Iterable[str],
    target: str | Target,
    *,
    base: int | None = None,
    absolutes: Mapping[str, int] | None = None,
) -> Image:
    """Links the sections that the entries can reach into an image.

    Code goes at `base` (by default the start of memory), in the programs' order, and data goes in
    later banks.

    A name means the programs' own definition, else one of `absolutes`, else a runtime routine.
    """
    chip = find_target(target)
    programs, entries = list(programs), list(entries)
    for program in programs:
        require_architecture(program, chip)
    units = [unit for each in compiled_together(programs, entries) for unit in units_of(each)]
    linker = _Linker(list(dict.fromkeys(units)), chip, absolutes or {})
    for entry in entries:
        linker.keep_entry(entry)
    return linker.lay_out(chip.memory_base if base is None else base)


class _Linker:
    def __init__(self, units: list[Unit], target: Target, absolutes: Mapping[str, int]) -> None:
        table = SymbolTable(units)
        raise_errors(table.duplicates)
        self._units, self._target, self._absolutes = units, target, absolutes
        self._definitions = table.definitions
        self._alignments = {
            unit.sections[symbol.section]: table.alignments[name]
            for name, (unit, symbol) in table.definitions.items()
            if symbol.is_common
        }
        self._refusals = {name: why for unit in units for name, why in unit.refusals.items()}
        self._runtime: dict[str, Unit] = {}
        self._entries: dict[str, Definition] = {}
        self._kept: set[Section] = set()
        self._addresses: dict[Section, int] = {}
        self._missing: dict[str, Diagnostic] = {}

    def keep_entry(self, name: str) -> None:
        own = [(unit, unit.symbols[name]) for unit in self._units if name in unit.symbols]
        own = [(unit, symbol) for unit, symbol in own if symbol.section >= 0]
        found = self._definitions.get(name) or (own[0] if own else self._from_runtime(name))
        if found is None:
            raise_errors([self._refusals[name]] if name in self._refusals else [])
            hint = suggestion(name, self._definitions)
            raise UsageError(f"the program has no function {quoted(name)}{hint}")
        _require_code(found)
        self._entries[name] = found
        # Within the C++ library, each definition comes with the user's reference that led there.
        pending: list[tuple[Definition, _Reference | None]] = [(found, None)]
        while pending:
            (unit, symbol), origin = pending.pop()
            if symbol.name in unit.refusals:
                raise_errors([unit.refusals[symbol.name]])
            if symbol.section < 0 or (section := unit.sections[symbol.section]) in self._kept:
                continue
            self._kept.add(section)
            for relocation in section.relocations:
                definition = self._resolve(unit, relocation.symbol)
                blamed = origin or (unit, symbol.section, relocation)
                if isinstance(definition, tuple):
                    pending.append(
                        (definition, blamed if is_of_library(relocation.symbol) else None)
                    )
                elif definition is None and relocation.symbol not in self._missing:
                    self._missing[relocation.symbol] = self._undefined(relocation.symbol, *blamed)

    def lay_out(self, base: int) -> Image:
        raise_errors(list(self._missing.values()))
        runtime = list(self._runtime.values())
        kept = [
            (unit, section)
            for unit in self._units + runtime
            for section in unit.sections
            if section in self._kept
        ]
        code = [pair for pair in kept if pair[1].is_code]
        data = [pair for pair in kept if not pair[1].is_code]
        code_end = self._place(code, base)
        data_start = round_up(code_end, BANK_BYTES)
        data_end = self._place(data, data_start)
        self._check_fits(code, "code", code_end, self._target.interleaved_base, base)
        self._check_fits(data, "data", data_end, self._target.memory_end, data_start)
        segments = [(base, self._contents(code, base, code_end))]
        if data:
            segments.append((data_start, self._contents(data, data_start, data_end)))
        labels = self._labels(dict.fromkeys(unit for unit, _ in kept))
        return Image(
            base=base,
            code_end=code_end,
            end=round_up(data_end, 8),
            segments=segments,
            symbols=self._symbols(labels),
            sections=[
                PlacedSection(self._addresses[s], unit, s, unit in runtime, tuple(labels[s]))
                for unit, s in code + data
            ],
        )

    def _resolve(self, unit: Unit, name: str) -> Definition | int | None:
        symbol = unit.symbols[name]
        if symbol.binding == "local" and symbol.section != UNDEFINED:
            return unit, symbol
        if name in self._definitions:
            return self._definitions[name]
        if name in self._absolutes:
            return self._absolutes[name]
        if symbol.section != UNDEFINED:
            return unit, symbol
        return 0 if symbol.binding == "weak" else self._from_runtime(name)

    def _from_runtime(self, name: str) -> Definition | None:
        unit = runtime_unit(name, self._target)
        if unit is None:
            return None
        # Two threads may each have assembled the file; this image keeps to one copy.
        unit = self._runtime.setdefault(unit.name, unit)
        return unit, unit.symbols[name]

    def _undefined(self, name: str, unit: Unit, index: int, relocation: Relocation) -> Diagnostic:
        if name in self._refusals:
            return self._refusals[name]
        before = [
            symbol
            for symbol in unit.symbols.values()
            if symbol.section == index
            and symbol.value <= relocation.offset
            and not symbol.name.startswith(".L")
            and symbol.kind != "section"
        ]
        functions = [s for s in before if s.kind or s.binding != "local"] or before
        caller = max(functions, key=lambda s: s.value).name if functions else unit.name
        hidden = [u.name for u in self._units if name in u.symbols and u.symbols[name].section >= 0]
        if hidden:
            hint = f"; {hidden[0]} has it, but without .globl"
        elif not (hint := absence_hint(name)):
            own = [s.name for s in unit.symbols.values() if s.section != UNDEFINED]
            known = [*own, *self._definitions, *sorted(runtime_index())]
            hint = suggestion(name, known) if len(self._missing) < 20 else ""
        hint = hint or header_hint(name, self._target.architecture)
        origin = unit.sections[index].code.get(relocation.offset)
        if origin and origin.is_cpp:
            name, caller = unit.cpp_name(name), unit.cpp_name(caller)
        message = f"undefined symbol {quoted(name)}, needed by {caller}{hint}"
        return AsmError(message, "undefined-symbol", near=name, notes=cpp_names([message])).at(
            relocation.location
        )

    def _place(self, sections: list[tuple[Unit, Section]], address: int) -> int:
        for _, section in sections:
            # Every section starts on an 8-byte boundary, so that its neighbours cannot change
            # how its bundles and 64-bit data are aligned.
            alignment = self._alignments.get(section, section.alignment)
            address = self._addresses[section] = round_up(address, max(alignment, 8))
            address += len(section.data)
        return address

    def _check_fits(
        self, sections: list[tuple[Unit, Section]], what: str, end: int, limit: int, start: int
    ) -> None:
        if end > limit:
            largest = sorted(sections, key=lambda pair: -len(pair[1].data))[:3]
            listed = ", ".join(f"{s.name} of {u.name} ({len(s.data):,})" for u, s in largest)
            raise OutOfMemory(
                f"the program's {what} takes {end - start:,} bytes, and a tile has room for"
                f" {limit - start:,}; the largest sections are {listed}"
            )

    def _address(self, definition: Definition | int | None) -> int:
        if not isinstance(definition, tuple):
            return definition or 0
        unit, symbol = definition
        if symbol.section == ABSOLUTE:
            return symbol.value
        return self._addresses[unit.sections[symbol.section]] + symbol.value

    def _contents(self, sections: list[tuple[Unit, Section]], start: int, end: int) -> bytes:
        data = bytearray(round_up(end - start, 4))
        errors = []
        for unit, section in sections:
            at = self._addresses[section] - start
            data[at : at + len(section.data)] = section.data
            for offset, kind, name, addend, location in section.relocations:
                value = self._address(self._resolve(unit, name)) + addend
                is_data = offset not in section.code
                try:
                    memory_base = self._target.memory_base
                    relocations.apply(data, at + offset, kind, value, memory_base, signed=is_data)
                except AsmError as error:
                    named = AsmError(f"{quoted(name)}: {error}", error.rule, near=name)
                    errors.append(named.at(location))
        raise_errors(errors)
        return bytes(data)

    def _labels(self, units: Iterable[Unit]) -> dict[Section, list[Symbol]]:
        labels: dict[Section, list[Symbol]] = {section: [] for section in self._kept}
        for unit in units:
            for symbol in sorted(unit.symbols.values(), key=lambda symbol: symbol.value):
                if symbol.section >= 0 and symbol.kind != "section":
                    labels.get(unit.sections[symbol.section], []).append(symbol)
        return labels

    def _symbols(self, labels: dict[Section, list[Symbol]]) -> dict[str, int]:
        local: dict[str, list[int]] = {}
        exported = {}
        for section, address in self._addresses.items():
            for symbol in labels[section]:
                if symbol.binding == "local":
                    local.setdefault(symbol.name, []).append(address + symbol.value)
                elif symbol.name not in self._definitions:
                    exported[symbol.name] = address + symbol.value
        chosen = {
            name: self._address((unit, symbol))
            for name, (unit, symbol) in (self._definitions | self._entries).items()
            if symbol.section == ABSOLUTE or unit.sections[symbol.section] in self._kept
        }
        unique = {name: found[0] for name, found in local.items() if len(found) == 1}
        return {**unique, **exported, **self._absolutes, **chosen}


def _require_code(entry: Definition) -> None:
    unit, symbol = entry
    size = len(unit.sections[symbol.section].data) if symbol.section >= 0 else limits.SECTION_BYTES
    if not 0 <= symbol.value < size:
        error = AsmError(f"no instruction follows the entry {symbol.name}", "section")
        raise_errors([error.at(symbol.location or SourceLocation(unit.name))])
