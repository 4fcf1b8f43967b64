"""Source locations, and the diagnostics that point at them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ipusim._base.errors import AssemblyError
from ipusim._base.text import printable

# What `decode_text` leaves in place of a byte that is not Unicode. It is harmless in a comment.
UNDECODED = "\N{REPLACEMENT CHARACTER}"

_SHOWN_ERRORS = 20
_SHOWN_CALLERS = 6
_SHOWN_WIDTH = 160


class SourceLocation(NamedTuple):
    """A SourceLocation is a position in a file.

    Inside a macro, it is the line of the macro's body.
    """

    file: str
    line: int = 0  # 0 in an object that has no source lines
    column: int = 0
    text: str = ""  # the whole line as written, with its comment
    parent: SourceLocation | None = None  # the macro call or #include that led here
    via: str = ""  # the macro's name; empty for an #include

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column or 1}" if self.line else self.file

    def chain(self) -> list[SourceLocation]:
        """Returns this location and then each macro call or #include around it, outermost last."""
        locations = [self]
        while locations[-1].parent is not None:
            locations.append(locations[-1].parent)
        return locations


class Diagnostic(NamedTuple):
    """A Diagnostic is an error or a warning at a source location."""

    location: SourceLocation
    severity: str  # "error" or "warning"
    rule: str
    message: str  # one line
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        """Formats the message, the source line with a caret, the notes and the macro backtrace."""
        lines = [f"{self.location}: {self.severity}: {self.message} [{self.rule}]"]
        lines += _excerpt(self.location)
        lines += [f"  {note}" for note in self.notes]
        inner = self.location.chain()[:-1]
        steps = [
            f"  in macro {location.via}, called at {location.parent}"
            if location.via
            else f"  included from {location.parent}"
            for location in inner
        ]
        if len(steps) > _SHOWN_CALLERS:
            steps[3:-2] = [f"  ... {len(steps) - 5} more ..."]
        return "\n".join(printable(line) for line in lines + steps)


class AsmError(Exception):
    """One statement is wrong. The code that reads statements adds the location and carries on."""

    def __init__(
        self,
        message: str,
        rule: str = "syntax",
        *,
        near: str = "",
        operand: int = 0,
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(message)
        self.rule = rule
        self.near = near  # the text that the caret should point at, if the line holds it
        self.operand = operand  # and how many commas come before that text
        self.notes = tuple(notes)

    def at(self, location: SourceLocation, severity: str = "error") -> Diagnostic:
        """Makes a diagnostic of this error, with its column moved to the text in `near`."""
        start = max(location.column - 1, 0)
        for _ in range(self.operand):
            start = location.text.find(",", start) + 1 or start
        found = location.text.find(self.near, start) if self.near else -1
        if found < 0 and self.operand and location.text[start - 1 : start] == ",":
            # A macro made the operand, so the caret points at whatever stands in its place.
            found = len(location.text) - len(location.text[start:].lstrip())
        if found >= 0:
            location = location._replace(column=found + 1)
        notes = self.notes
        before_comment = re.split(r"//|/\*|#", location.text, maxsplit=1)[0]
        if UNDECODED in before_comment or UNDECODED in str(self):
            notes += ("the line has a byte of another encoding; save the file as UTF-8",)
        return Diagnostic(location, severity, self.rule, str(self), notes)


class FatalAsmError(AsmError):
    """The rest of the file cannot be read after this error."""


def raise_errors(diagnostics: Sequence[Diagnostic]) -> None:
    """Raises one AssemblyError for all the errors, if there is any."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    if not errors:
        return
    parts = [str(error) for error in errors[:_SHOWN_ERRORS]]
    if len(errors) > _SHOWN_ERRORS:
        parts.append(f"... and {len(errors) - _SHOWN_ERRORS} more errors")
    location = errors[0].location
    raise AssemblyError(
        "\n".join(parts),
        file=location.file,
        line=location.line or None,
        column=location.column or None,
        rule=errors[0].rule,
    )


def quoted(text: str) -> str:
    """Quotes a piece of the user's text for a message, cut short if it is long."""
    return f"'{text}'" if len(text) <= 200 else f"'{text[:60]}...'"


def _excerpt(location: SourceLocation) -> list[str]:
    if not location.text.strip():
        return []
    column = max(location.column - 1, 0)
    start = max(column - _SHOWN_WIDTH // 2, 0) if len(location.text) > _SHOWN_WIDTH else 0
    text = location.text[start : start + _SHOWN_WIDTH]
    indent = len(text[: column - start].expandtabs(4))
    return [f"    {text.expandtabs(4).rstrip()}", f"    {' ' * indent}^"]
