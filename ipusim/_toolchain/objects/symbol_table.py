"""Resolves each global name to the definition of one unit."""

from __future__ import annotations

from collections.abc import Iterable

from ipusim._toolchain.objects.units import ABSOLUTE, UNDEFINED, Symbol, Unit
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation, quoted

Definition = tuple[Unit, Symbol]


class SymbolTable:
    """Resolves global symbols across units, and reports those that are defined twice.

    A global beats a common symbol, and that beats a weak one. Of two weak symbols or comdat groups
    the first wins. Common symbols take their largest size, and their largest of `alignments`.
    """

    def __init__(self, units: Iterable[Unit]) -> None:
        self.definitions: dict[str, Definition] = {}
        self.duplicates: list[Diagnostic] = []
        self.alignments: dict[str, int] = {}
        groups: dict[str, Unit] = {}
        for unit in units:
            for symbol in unit.symbols.values():
                if symbol.binding == "local" or symbol.section == UNDEFINED:
                    continue
                group = unit.sections[symbol.section].group if symbol.section >= 0 else ""
                is_copy = bool(group) and groups.setdefault(group, unit) is not unit
                if symbol.is_common:
                    self._add_common(unit, symbol)
                elif symbol.name not in self.definitions:
                    self.definitions[symbol.name] = unit, symbol
                elif symbol.binding == "global" and not is_copy:
                    self._redefine(unit, symbol)

    def _add_common(self, unit: Unit, symbol: Symbol) -> None:
        name, alignment = symbol.name, unit.sections[symbol.section].alignment
        self.alignments[name] = max(alignment, self.alignments.get(name, 1))
        _, first = self.definitions.setdefault(name, (unit, symbol))
        if first.binding == "weak" and (not first.is_common or first.size < symbol.size):
            self.definitions[name] = unit, symbol

    def _redefine(self, unit: Unit, symbol: Symbol) -> None:
        first_unit, first = self.definitions[symbol.name]
        if first.binding == "weak":
            self.definitions[symbol.name] = unit, symbol
        elif not (first.section == symbol.section == ABSOLUTE and first.value == symbol.value):
            message = f"{quoted(symbol.name)} is already defined in {first_unit.name}"
            notes = (f"the first definition is at {first.location}",) if first.location else ()
            location = symbol.location or SourceLocation(unit.name)
            self.duplicates.append(
                Diagnostic(location, "error", "duplicate-symbol", message, notes)
            )
