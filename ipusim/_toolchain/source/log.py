"""Collects a unit's errors, so that one run reports them all."""

from __future__ import annotations

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, Diagnostic, FatalAsmError, SourceLocation


class AssemblyAborted(Exception):
    """The unit cannot be read any further. The reason is in the log."""


class Log:
    """Collects the diagnostics of one unit."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.error_count = 0

    @property
    def wants_suggestions(self) -> bool:
        """Says whether to look for near names, which is too slow to do for every error."""
        return self.error_count < 50

    def error(self, error: AsmError, location: SourceLocation) -> None:
        """Records an error. Raises AssemblyAborted if it is fatal or one too many."""
        self.error_count += 1
        if self.error_count > limits.ERRORS:
            error = limits.exceeded("there are too many errors to go on", limits.ERRORS)
        self.diagnostics.append(error.at(location))
        if isinstance(error, FatalAsmError):
            raise AssemblyAborted

    def warn(self, error: AsmError, location: SourceLocation) -> None:
        if len(self.diagnostics) < limits.ERRORS:
            self.diagnostics.append(error.at(location, "warning"))

    def distinct(self) -> list[Diagnostic]:
        """Returns the diagnostics without the repeats that macros and .rept make."""
        first: dict[tuple[str, int, str], Diagnostic] = {}
        for entry in self.diagnostics:
            first.setdefault((entry.location.file, entry.location.line, entry.message), entry)
        return list(first.values())
