"""The assembler's own macros: parameters, arguments and substitution, by LLVM's rules."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.text import CHARACTER, STRING

Statement = tuple[str, SourceLocation]

_BOUNDARY = re.compile(rf"{STRING}?|{CHARACTER}|;[;\s]*|[{{}}#]")
_ANY_BOUNDARY = re.compile("[;{}#]")
_TOKEN = re.compile(rf"[\w$.@\\]+|\s+|{STRING}?|{CHARACTER}|.")
_REFERENCE = re.compile(r"\\(\(\)|@|[\w$.]+)")
_OPERATORS = frozenset("+-~/*.=|^&!%<>")
_NOT_PLAIN = re.compile(r"""[-+~/*=|^&!%<>()"']|,\s*,|^,|\s\.|\.\s""")


def statements(lines: Iterable[Statement]) -> Iterator[Statement]:
    """Cuts lines at semicolons and braces. A brace is a statement of its own."""
    for line, (file, number, column, written, parent, via) in lines:
        if written.startswith(line) and not _ANY_BOUNDARY.search(line):
            text = line.lstrip()
            if text:
                column = len(line) - len(text) + 1
                yield text.rstrip(), SourceLocation(file, number, column, written, parent, via)
            continue
        start = 0
        cuts = [found for found in _BOUNDARY.finditer(line) if found.group()[0] in ";{}#"]
        for cut in [*cuts, None]:
            end, mark = (cut.start(), cut.group()[0]) if cut else (len(line), "#")
            for offset, piece in ((start, line[start:end]), (end, mark.strip(";#"))):
                if text := piece.strip():
                    offset += column + piece.index(text[0])
                    # After a #define has changed the line, its columns no longer match.
                    if not written.startswith(text[0], offset - 1):
                        found = written.find(text.split(None, 1)[0], column - 1)
                        offset = found + 1 or len(written) - len(written.lstrip()) + 1
                    yield text, SourceLocation(file, number, offset, written, parent, via)
            if not cut or mark == "#":
                break
            start = cut.end()


class AsmMacro:
    """An AsmMacro is a body of statements with parameters, from .macro, .irp or .irpc."""

    def __init__(self, name: str, parameters: str, body: Sequence[Statement]) -> None:
        self.name = name
        self.body = body
        self.parameters: list[str] = []
        self._defaults: list[str] = []
        self._required: list[int] = []
        self._has_rest = False
        self._templates: list[tuple[str, int, SourceLocation]] | None = None
        while parameters := parameters.lstrip(", \t"):
            parameters = self._read_parameter(parameters)

    def arguments(self, text: str) -> list[str]:
        """Returns the value of each parameter, given the text of a call's arguments."""
        values = self._defaults.copy()
        if not self._has_rest and not _NOT_PLAIN.search(text):
            words = text.replace(",", " ").split()
            values[: len(words)] = words
            given = len(words)
        else:
            given = self._read_arguments(text, values)
        if given > len(self.parameters):
            message = f"{self.name} takes {len(self.parameters)} arguments, and more are given"
            note = "blanks separate arguments, as commas do, except in parentheses or quotes"
            raise AsmError(message, "macro", notes=[note])
        for index in self._required:
            if not values[index]:
                raise AsmError(f"{self.name} needs a value for {self.parameters[index]}", "macro")
        return values

    def expand(
        self, values: list[str], serial: int, call: SourceLocation | None
    ) -> Iterator[Statement]:
        """Yields the body with the values substituted, and `serial` for `\\@`.

        A loop has no `call`.
        """
        if self._templates is None:
            self._templates = [self._template(*statement) for statement in self.body]
        longest = max(map(len, values), default=0)
        splits = _ANY_BOUNDARY.search("".join(values))
        for template, references, location in self._templates:
            if call is not None:
                location = SourceLocation(
                    location.file, location.line, location.column, location.text, call, self.name
                )
            if not references:
                yield template, location
                continue
            if references * longest > limits.LINE_CHARACTERS:
                raise limits.exceeded("a macro's line grows too long", limits.LINE_CHARACTERS)
            text = template.format(*values, serial).strip()
            if splits:
                yield from statements([(text, location)])
            elif text:
                yield text, location

    def _template(self, text: str, location: SourceLocation) -> tuple[str, int, SourceLocation]:
        if "\\" not in text:
            return text, 0, location
        names = [*self.parameters, "@"]

        def field(found: re.Match[str]) -> str:
            if found[1] == "()":
                return ""
            return f"{{{names.index(found[1])}}}" if found[1] in names else found[0]

        template, references = _REFERENCE.subn(field, text.replace("{", "{{").replace("}", "}}"))
        return template if references else text, references, location

    def _read_parameter(self, text: str) -> str:
        found = re.match(r"([A-Za-z_.$][\w.$]*)\s*(?::\s*(\w*))?\s*(=)?\s*", text)
        if not found or found[2] not in (None, "req", "vararg"):
            raise AsmError(f"cannot read the parameter {quoted(text)}", "macro", near=text)
        if found[1] in self.parameters:
            raise AsmError(f"{self.name} has two parameters named {found[1]}", "macro")
        if self._has_rest:
            raise AsmError("a :vararg parameter must be the last", "macro")
        if len(self.parameters) == limits.MACRO_PARAMETERS:
            raise limits.exceeded("the macro has too many parameters", limits.MACRO_PARAMETERS)
        default, end = read_argument(text, found.end()) if found[3] else (None, found.end())
        if found[2] == "req":
            self._required.append(len(self.parameters))
        self._has_rest = found[2] == "vararg"
        self.parameters.append(found[1])
        self._defaults.append(default or "")
        return text[end:]

    def _read_arguments(self, text: str, values: list[str]) -> int:
        position = index = 0
        while position < len(text):
            name, equals, after = text[position : position + 300].partition("=")
            if equals and name.strip() in self.parameters and not after.startswith("="):
                index = self.parameters.index(name.strip())
                position += len(name) + 1
            if index == len(values):
                return index + 1
            if self._has_rest and index == len(values) - 1:
                values[index] = text[position:].strip()
                break
            value, position = read_argument(text, position)
            if value is not None:
                values[index] = value
            index += 1
        return index


def read_argument(text: str, position: int) -> tuple[str | None, int]:
    """Reads one macro argument, and returns it unquoted with the position of the next.

    An argument that is left out is None.

    A blank ends it, except inside parentheses or next to an operator.
    """
    pieces: list[str] = []
    depth, after_blank, joins = 0, False, True
    for found in _TOKEN.finditer(text, position):
        token = found.group()
        if depth == 0:
            if token == ",":
                position = found.end()
                break
            if token.isspace():
                after_blank = True
                continue
            if after_blank and not joins and token not in _OPERATORS:
                position = found.start()
                break
            after_blank, joins = False, token in _OPERATORS
        depth = max(depth + (token == "(") - (token == ")"), 0)
        pieces.append(token[1:-1] if token[0] == token[-1] == '"' and len(token) > 1 else token)
    else:
        if depth:
            raise AsmError("a macro argument has an unclosed parenthesis", "macro")
        position = len(text)
    return "".join(pieces) if pieces else None, position
