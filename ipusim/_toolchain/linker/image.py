"""Linked code and data at their addresses, and the way back from an address to the source."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from ipusim._toolchain.objects.demangling import is_of_library
from ipusim._toolchain.objects.units import Origin, Section, Symbol, Unit
from ipusim._toolchain.source.diagnostics import SourceLocation


class PlacedSection(NamedTuple):
    """A PlacedSection is a section with its address in tile memory."""

    address: int
    unit: Unit
    section: Section
    is_runtime: bool  # one of our runtime routines
    labels: tuple[Symbol, ...]  # those in this section, by rising offset


class AddressInfo(NamedTuple):
    """An AddressInfo gives the source line, function and label of an address."""

    file: str
    line: int | None  # None in an object without source lines
    text: str  # the source line, stripped
    function: str  # the nearest function or global label at or before it, or its C++ vertex
    label: str  # the nearest named label at or before it
    is_runtime: bool
    origin: Origin  # the column, the macro chain, the context and the C++ line

    @property
    def routine(self) -> str:
        """Names what was called: the function, or a local label that has a C++ name."""
        is_own = self.label.startswith("_Z") and not self.origin.is_cpp
        return self.label if is_own else self.function


def _label(named: list[Symbol]) -> str:
    """Returns the last of some labels. At one address, a compiler's own yields to the author's."""
    together = [symbol.name for symbol in named if symbol.value == named[-1].value]
    return next((name for name in reversed(together) if not name.startswith(".L")), together[-1])


def _is_library(placed: PlacedSection) -> bool:
    return any(is_of_library(symbol.name) for symbol in placed.labels)


class Image:
    """An Image is a linked program.

    Code starts at `base`, and data lies in later banks, up to `end`.
    """

    def __init__(
        self,
        *,
        base: int,
        code_end: int,
        end: int,
        segments: list[tuple[int, bytes]],
        symbols: dict[str, int],
        sections: list[PlacedSection],
    ) -> None:
        self.base = base
        self.code_end = code_end  # just past the last instruction
        self.end = end  # the first free address: 8-byte aligned, and never in a bank with code
        self.segments = segments  # (address, bytes): the code, then the data if there is any
        self.symbols = symbols  # globals, entries, absolutes, and locals where no name clashes
        self.sections = sections  # by rising address
        self._starts = [placed.address for placed in sections]

    def section_at(self, address: int) -> PlacedSection | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self._starts[index] + len(self.sections[index].section.data):
            return None
        return self.sections[index]

    def word(self, address: int) -> int | None:
        """Returns the linked word at an address, or None outside the image."""
        for start, data in self.segments:
            if start <= address <= start + len(data) - 4:
                return int.from_bytes(data[address - start : address - start + 4], "little")
        return None

    def locate(self, address: int) -> AddressInfo | None:
        """Returns the source of the code or data at an address, or None outside the image."""
        placed = self.section_at(address)
        if placed is None:
            return None
        offset = address - placed.address
        before = placed.labels[: bisect_right(placed.labels, offset, key=lambda s: s.value)]
        named = [symbol for symbol in before if not symbol.name.startswith(".L.")]
        functions = [s for s in named if s.kind == "function" or s.binding != "local"]
        functions = functions or [s for s in named if not s.name.startswith(".L")]
        origin = placed.section.code.get(offset & ~3)
        if origin is None:
            label_location = before[-1].location if before else None
            origin = Origin(label_location or SourceLocation(placed.unit.name), "")
        function = functions[-1].name if functions else placed.section.name
        if origin.is_cpp:
            function = placed.unit.cpp_name(function)
        return AddressInfo(
            file=origin.location.file,
            line=origin.location.line or None,
            text=origin.location.text.strip(),
            function=function,
            label=_label(named) if named else placed.section.name,
            is_runtime=placed.is_runtime,
            origin=origin,
        )

    def library_entry(self, address: int) -> AddressInfo | None:
        """Returns the user's line that leads to an address in the C++ library, if only one does."""
        start = self.section_at(address)
        reached = [start] if start and _is_library(start) else []
        sites: dict[tuple[str, int | None], AddressInfo] = {}
        for callee in reached:
            names = {symbol.name for symbol in callee.labels}
            for placed in self.sections:
                offsets = [r.offset for r in placed.section.relocations if r.symbol in names]
                if not _is_library(placed):
                    found = (self.locate(placed.address + offset) for offset in offsets)
                    sites |= {(info.file, info.line): info for info in found if info}
                elif offsets and placed not in reached:
                    reached.append(placed)
        return next(iter(sites.values())) if len(sites) == 1 else None

    def context_at(self, address: int) -> str:
        """Returns "worker" or "supervisor" for the code at an address, or "" if that is unknown."""
        info = self.locate(address)
        return info.origin.context if info else ""

    @property
    def files(self) -> set[str]:
        """Gives the files from which the linked code and data were read."""
        return {file for placed in self.sections for file in placed.unit.files}

    @property
    def runtime_symbols(self) -> list[str]:
        """Lists the global symbols of the runtime routines that were linked in."""
        return [
            symbol.name
            for placed in self.sections
            if placed.is_runtime
            for symbol in placed.labels
            if symbol.binding != "local"
        ]
