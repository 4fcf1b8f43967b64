"""Expands #define macros.

Two rules differ from C's, because the assembler's own macros glue the text afterwards: `$` and `\\`
are tokens of their own, and no blank is ever put between two tokens.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.text import CHARACTER, STRING

NAME = re.compile(r"[A-Za-z_]\w*")
_TOKEN = re.compile(rf"[A-Za-z_]\w*|\s+|\.?\d(?:[eEpP][+-]|[\w.])*|{STRING}?|{CHARACTER}|##|.")


class Macro(NamedTuple):
    parameters: tuple[str, ...] | None  # None if it takes no parentheses
    body: str
    is_variadic: bool = False


# These two expand to the location where they are used.
_LINE, _FILE = Macro(None, "__LINE__"), Macro(None, "__FILE__")


class _Painted(str):
    """A macro's name inside its own expansion is "painted blue", and is never expanded."""


class _EndOfExpansion(str):
    """This token marks the end of the expansion of the macro that it names."""


class Macros:
    """Holds the #define macros that are in force, and expands lines with them."""

    def __init__(self) -> None:
        self.table = {_LINE.body: _LINE, _FILE.body: _FILE}
        self.location = SourceLocation("")  # of the line being read
        self._bodies: dict[str, list[str]] = {}
        self._active: set[str] = set()
        self._tokens = 0
        self._line_limit = 0

    def define(self, text: str) -> None:
        """Defines a macro from the text that follows #define."""
        found = NAME.match(text)
        if not found:
            raise AsmError("#define needs a name", "preprocessor")
        name, rest = found.group(), text[found.end() :]
        if not rest.startswith("("):
            self.table[name] = Macro(None, rest.strip())
            return
        listed, closed, body = rest[1:].partition(")")
        names = [part.strip() for part in listed.split(",")] if listed.strip() else []
        is_variadic = bool(names) and names[-1].endswith("...")
        if is_variadic:
            names[-1] = names[-1][:-3].strip() or "__VA_ARGS__"
        if not closed or not all(map(NAME.fullmatch, names)) or len(set(names)) < len(names):
            raise AsmError(
                f"cannot read the parameters of {quoted(name)}", "preprocessor", near="("
            )
        if len(names) > limits.MACRO_PARAMETERS:
            raise limits.exceeded("the macro has too many parameters", limits.MACRO_PARAMETERS)
        self.table[name] = Macro(tuple(names), body.strip(), is_variadic)

    def expand(self, line: str, more: Callable[[], str | None] | None = None) -> str:
        """Expands the macros in a line.

        `more` gives the next line, if a macro call runs on into it.
        """
        if self.table.keys().isdisjoint(NAME.findall(line)):
            return line
        self._active.clear()
        self._line_limit = min(self._tokens + limits.LINE_TOKENS, limits.UNIT_TOKENS)
        tokens = self._expand(_TOKEN.findall(line), more, 0)
        _check_length(tokens)
        return "".join(tokens)

    def _expand(
        self, tokens: list[str], more: Callable[[], str | None] | None, depth: int
    ) -> list[str]:
        if depth > limits.MACRO_DEPTH:
            raise limits.exceeded("macro arguments nest too deeply", limits.MACRO_DEPTH)
        table, active = self.table, self._active
        pending, output = tokens[::-1], []
        while pending:
            token = pending.pop()
            if type(token) is _EndOfExpansion:
                active.discard(token)
            elif token not in table or type(token) is _Painted:
                output.append(token)
            elif token in active:
                output.append(_Painted(token))
            elif (macro := table[token]).parameters is not None and not _opens_call(pending):
                output.append(token)
            else:
                given = {} if macro.parameters is None else self._arguments(token, pending, more)
                body = self._substitute(macro, given, depth)
                active.add(token)
                pending.append(_EndOfExpansion(token))
                pending += body[::-1]
        return output

    def _spend(self, tokens: int) -> None:
        self._tokens += tokens
        if self._tokens > limits.UNIT_TOKENS:
            raise limits.exceeded("#define macros make too many tokens", limits.UNIT_TOKENS)
        if self._tokens > self._line_limit:
            raise limits.exceeded("this line expands to too many tokens", limits.LINE_TOKENS)

    def _arguments(
        self, name: str, pending: list[str], more: Callable[[], str | None] | None
    ) -> dict[str, list[str]]:
        macro = self.table[name]
        parameters = macro.parameters or ()
        arguments: list[list[str]] = [[]]
        depth = 0
        while True:
            if not pending:
                line = more() if more else None
                if line is None:
                    raise AsmError(
                        f"the call of {name} has no closing )", "preprocessor", near=name
                    )
                pending += _TOKEN.findall(f" {line}")[::-1]
            token = pending.pop()
            self._spend(1)
            if type(token) is _EndOfExpansion:
                self._active.discard(token)
            elif depth == 0:
                depth = int(token == "(")
            elif token == ")" and depth == 1:
                break
            elif (
                token == ","
                and depth == 1
                and not (macro.is_variadic and len(arguments) == len(parameters))
            ):
                arguments.append([])
            else:
                depth += (token == "(") - (token == ")")
                arguments[-1].append(" " if token.isspace() else token)
        arguments = [_stripped(argument) for argument in arguments]
        if not parameters and arguments == [[]]:
            return {}
        if macro.is_variadic and len(arguments) == len(parameters) - 1:
            arguments.append([])
        if len(arguments) != len(parameters):
            message = f"{name} takes {len(parameters)} arguments, not {len(arguments)}"
            raise AsmError(message, "preprocessor", near=name)
        return dict(zip(parameters, arguments, strict=True))

    def _substitute(self, macro: Macro, given: dict[str, list[str]], depth: int) -> list[str]:
        if macro is _LINE or macro is _FILE:
            return [str(self.location.line) if macro is _LINE else _as_string(self.location.file)]
        body = self._bodies.get(macro.body)
        if body is None:
            body = self._bodies[macro.body] = _body_tokens(macro.body)
        self._spend(len(body) + 1)
        if not given and "##" not in body:
            return body
        output: list[str] = []
        expanded: dict[str, list[str]] = {}
        for index, token in enumerate(body):
            before = body[index - 1] if index else ""
            if token == "##":
                continue
            if token not in given:
                piece = [token]
            elif before == "#":
                output.pop()
                piece = [_as_string("".join(given[token]))]
                _check_length(piece)
                before = body[index - 2] if index > 1 else ""
            elif before == "##" or body[index + 1 : index + 2] == ["##"]:
                piece = given[token] or [""]
            else:
                if token not in expanded:
                    expanded[token] = self._expand(given[token], None, depth + 1)
                piece = expanded[token]
            self._spend(len(piece))
            if before == "##" and output:
                left = output.pop()
                drops_comma = left == "," and macro.is_variadic and piece == [""]
                _check_length([left, piece[0]])
                pasted = [] if drops_comma else _TOKEN.findall(left + piece[0])
                piece = [*(pasted or [""]), *piece[1:]]
            output += piece
        return output


def _body_tokens(text: str) -> list[str]:
    """Tokenises a macro's body, with one blank for each run and none around ## or after #."""
    tokens = [" " if token.isspace() else token for token in _TOKEN.findall(text)]
    return [
        token
        for index, token in enumerate(tokens)
        if token != " " or (tokens[index - 1] not in ("#", "##") and tokens[index + 1] != "##")
    ]


def _as_string(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _check_length(tokens: list[str]) -> None:
    if sum(map(len, tokens)) > limits.LINE_CHARACTERS:
        raise limits.exceeded("this line expands to too many characters", limits.LINE_CHARACTERS)


def _opens_call(pending: list[str]) -> bool:
    for token in reversed(pending):
        if type(token) is not _EndOfExpansion and token.strip():
            return token == "("
    return False


def _stripped(tokens: list[str]) -> list[str]:
    solid = [index for index, token in enumerate(tokens) if token.strip()]
    return tokens[solid[0] : solid[-1] + 1] if solid else []
