"""Collects a unit's errors, so that one run reports them all."""

from __future__ import annotations

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, Diagnostic, FatalAsmError, SourceLocation


class AssemblyAborted(Exception):
    """The unit cannot be read any further. The reason is in the log."""


class Log:
    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.errors = 0

    @property
    def wants_suggestions(self) -> bool:
        """Looking for near names is slow, and nobody reads the hundredth error."""
        return self.errors < 50

    def refuse(self, refusal: AsmError, location: SourceLocation) -> None:
        """Records an error. Raises AssemblyAborted if it is fatal or one too many."""
        self.errors += 1
        if self.errors > limits.ERRORS:
            refusal = limits.exceeded("there are too many errors to go on", limits.ERRORS)
        self.diagnostics.append(refusal.at(location))
        if isinstance(refusal, FatalAsmError):
            raise AssemblyAborted

    def warn(self, refusal: AsmError, location: SourceLocation) -> None:
        if len(self.diagnostics) < limits.ERRORS:
            self.diagnostics.append(refusal.at(location, "warning"))

    def distinct(self) -> list[Diagnostic]:
        """The diagnostics, less the repeats that macros and .rept make."""
        first: dict[tuple[str, int, str], Diagnostic] = {}
        for entry in self.diagnostics:
            first.setdefault((entry.location.file, entry.location.line, entry.message), entry)
        return list(first.values())
