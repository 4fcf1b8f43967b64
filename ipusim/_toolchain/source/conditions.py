"""The stack of open conditionals, for #if and for .if alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, Diagnostic, SourceLocation


class _OpenConditional(NamedTuple):
    location: SourceLocation
    outer_active: bool
    decided: bool  # no later arm may be taken
    after_else: bool


class Conditions:
    """Tracks nested conditionals, and says in `active` whether statements are read or skipped.

    `mark` starts the directives: "#" for the preprocessor's and "." for the assembler's.
    """

    def __init__(self, mark: str) -> None:
        self.active = True
        self.floor = 0  # those below it were opened by an outer file or macro
        self._mark = mark
        self._rule = "preprocessor" if mark == "#" else "conditional"
        self._open: list[_OpenConditional] = []

    @property
    def depth(self) -> int:
        return len(self._open)

    def begin(self, location: SourceLocation, test: Callable[[], bool]) -> None:
        """Opens a conditional. `test` is called only if the enclosing code is active."""
        if len(self._open) >= limits.CONDITIONAL_DEPTH:
            raise limits.exceeded("conditionals nest too deeply", limits.CONDITIONAL_DEPTH)
        self._open.append(_OpenConditional(location, self.active, not self.active, False))
        self._try(test)

    def alternative(self, word: str, test: Callable[[], bool] | None) -> None:
        """Starts an else-if arm, or an else arm if there is no test."""
        top = self._top(word)
        if top.after_else:
            raise AsmError(f"{word} comes after {self._mark}else", self._rule)
        self._open[-1] = top._replace(after_else=test is None)
        self._try(test or (lambda: True))

    def end(self) -> None:
        self.active = self._top(f"{self._mark}endif").outer_active
        self._open.pop()

    def unwind(self) -> list[Diagnostic]:
        """Closes what the current file or macro left open, and returns an error for each."""
        left_open = self._open[self.floor :]
        del self._open[self.floor :]
        if left_open:
            self.active = left_open[0].outer_active
        message = f"this conditional has no {self._mark}endif"
        return [Diagnostic(entry.location, "error", self._rule, message) for entry in left_open]

    def _top(self, word: str) -> _OpenConditional:
        if len(self._open) <= self.floor:
            raise AsmError(f"{word} has no {self._mark}if before it", self._rule)
        return self._open[-1]

    def _try(self, test: Callable[[], bool]) -> None:
        self.active = False
        undecided = self._open[-1]
        if not undecided.decided:
            # If the test raises an error, every arm is skipped.
            self._open[-1] = _OpenConditional(undecided.location, True, True, undecided.after_else)
            self.active = test()
            if not self.active:
                self._open[-1] = undecided
