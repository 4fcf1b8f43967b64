"""Places in source files, and the messages that point at them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ipusim._base.errors import AssemblyError
from ipusim._base.text import printable

_SHOWN_ERRORS = 20
_SHOWN_CALLERS = 6
_SHOWN_WIDTH = 160


class SourceLocation(NamedTuple):
    """A position in a file. Inside a macro it is the line of the macro's body."""

    file: str
    line: int = 0  # 0 in an object that has no source lines
    column: int = 0
    text: str = ""  # the whole line as written, with its comment
    parent: SourceLocation | None = None  # the macro call or #include that led here
    via: str = ""  # the macro's name; empty for an #include

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column or 1}" if self.line else self.file

    def chain(self) -> list[SourceLocation]:
        """This place, then each macro call or #include around it, outermost last."""
        locations = [self]
        while locations[-1].parent is not None:
            locations.append(locations[-1].parent)
        return locations


class Diagnostic(NamedTuple):
    """An error or a warning."""

    location: SourceLocation
    severity: str  # "error" or "warning"
    rule: str
    message: str  # one line
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        """The message, the source line with a caret, the notes and the way there."""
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
    """A fault in one statement. Whoever reads the statements adds the place and carries on."""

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
        start = max(location.column - 1, 0)
        for _ in range(self.operand):
            start = location.text.find(",", start) + 1 or start
        found = location.text.find(self.near, start) if self.near else -1
        if found < 0 and self.operand and location.text[start - 1 : start] == ",":
            found = len(location.text) - len(
                location.text[start:].lstrip()
            )  # a macro made the operand
        if found >= 0:
            location = location._replace(column=found + 1)
        return Diagnostic(location, severity, self.rule, str(self), self.notes)


class FatalAsmError(AsmError):
    """A fault after which the rest of the file cannot be read."""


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


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that names the nearest known word, or nothing."""
    import difflib

    if len(word) > 200:
        return ""
    slack = 1 + len(word) // 4
    alike = [other for other in known if other != word and abs(len(other) - len(word)) <= slack]
    close = difflib.get_close_matches(word, alike[:2000], n=8, cutoff=0.5)
    # Of those equally near, a word of the same letters is the likeliest: `ad` is `add`, not `and`.
    nearest = min(close, key=lambda o: (_edits(word, o), set(o) != set(word)), default=None)
    return f"; did you mean {nearest}?" if nearest and _edits(word, nearest) <= slack else ""


def _edits(word: str, other: str) -> int:
    """How many characters must be added, dropped, changed or swapped with a neighbour."""
    rows = [list(range(len(other) + 1))]
    for i, mine in enumerate(word, 1):
        row = [i]
        for j, theirs in enumerate(other, 1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (mine != theirs)))
            if i > 1 and j > 1 and (word[i - 2], mine) == (theirs, other[j - 2]):
                row[j] = min(row[j], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]


def quoted(text: str) -> str:
    """A piece of the user's text for a message, cut short if it is long."""
    return f"'{text}'" if len(text) <= 200 else f"'{text[:60]}...'"


def _excerpt(location: SourceLocation) -> list[str]:
    if not location.text.strip():
        return []
    column = max(location.column - 1, 0)
    start = max(column - _SHOWN_WIDTH // 2, 0) if len(location.text) > _SHOWN_WIDTH else 0
    text = location.text[start : start + _SHOWN_WIDTH]
    indent = len(text[: column - start].expandtabs(4))
    return [f"    {text.expandtabs(4).rstrip()}", f"    {' ' * indent}^"]
