"""Collects a unit's errors, so that one run reports them all."""

from __future__ import annotations

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import Diagnostic, Fatal, Place, Refusal


class Abandoned(Exception):
    """The unit cannot be read any further. The reason is in the log."""


class Log:
    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.errors = 0

    @property
    def wants_suggestions(self) -> bool:
        """Looking for near names is slow, and nobody reads the hundredth error."""
        return self.errors < 50

    def refuse(self, refusal: Refusal, place: Place) -> None:
        """Records an error. Raises Abandoned if it is fatal or one too many."""
        self.errors += 1
        if self.errors > limits.ERRORS:
            refusal = limits.exceeded("there are too many errors to go on", limits.ERRORS)
        self.diagnostics.append(refusal.at(place))
        if isinstance(refusal, Fatal):
            raise Abandoned

    def warn(self, refusal: Refusal, place: Place) -> None:
        if len(self.diagnostics) < limits.ERRORS:
            self.diagnostics.append(refusal.at(place, "warning"))

    def distinct(self) -> list[Diagnostic]:
        """The diagnostics, less the repeats that macros and .rept make."""
        first: dict[tuple[str, int, str], Diagnostic] = {}
        for entry in self.diagnostics:
            first.setdefault((entry.place.file, entry.place.line, entry.message), entry)
        return list(first.values())
