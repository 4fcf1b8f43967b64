"""Expands the assembler's macro calls, loops, conditionals and includes.

This runs in step with the layout, because `.if` may measure the code laid out so far.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

from ipusim._toolchain.asm.macros import AsmMacro, Statement, read_argument, statements
from ipusim._toolchain.asm.scope import Scope, symbol_name
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.conditions import Conditions
from ipusim._toolchain.source.diagnostics import AsmError, Diagnostic, SourceLocation, quoted
from ipusim._toolchain.source.log import Log
from ipusim._toolchain.source.preprocess import Preprocessor
from ipusim._toolchain.source.strings import split_commas, string_bytes, string_text
from ipusim._toolchain.source.text import STRING

# A first word, and the : of a label or the = of an assignment.
_HEAD = re.compile(rf"([\w.$]+|{STRING}|)\s*(:|=(?!=)|)\s*")
_SIGNS = {
    ".if": operator.ne,
    ".ifne": operator.ne,
    ".ifeq": operator.eq,
    ".ifge": operator.ge,
    ".ifgt": operator.gt,
    ".ifle": operator.le,
    ".iflt": operator.lt,
}
_TEXT_TESTS = (".ifc", ".ifnc", ".ifeqs", ".ifnes", ".ifb", ".ifnb")
_SYMBOL_TESTS = (".ifdef", ".ifndef", ".ifnotdef")
_CONDITIONALS = {*_SIGNS, *_TEXT_TESTS, *_SYMBOL_TESTS, ".elseif", ".else", ".endif"}
_LOOPS = (".rept", ".rep", ".irp", ".irpc")
_MACRO_ENDS = (".endm", ".endmacro")


class _ExpansionFrame(NamedTuple):
    statements: Iterator[Statement]
    location: SourceLocation
    kind: str  # "file", "macro" or "loop"
    outer_floor: int
    passes: int  # how often its statements are sure to be read


class _Budget:
    """Limits how many statements, and how much text, may still be read."""

    def __init__(self, statements: int, characters: int, subject: str) -> None:
        self._statements = self._most_statements = statements
        self._characters = self._most_characters = characters
        self._subject = subject

    def spend(self, text: str) -> None:
        self._statements -= 1
        self._characters -= len(text)
        if self._statements < 0:
            raise limits.exceeded(f"{self._subject} too many statements", self._most_statements)
        if self._characters < 0:
            raise limits.exceeded(f"{self._subject} too many characters", self._most_characters)


class Expander:
    """Yields the statements that remain after expansion, as (first word, the rest, location).

    A label comes as (":", its name, location), and `name = value` as a .set.
    """

    def __init__(self, preprocessor: Preprocessor, scope: Scope, log: Log) -> None:
        self.macros: dict[str, AsmMacro] = {}
        self._preprocessor, self._scope, self._log = preprocessor, scope, log
        self._conditions = Conditions(".")
        self._frames: list[_ExpansionFrame] = []
        self._calls = 0
        self._written = _Budget(limits.STATEMENTS, limits.TEXT_CHARACTERS, "the file has")
        self._expanded = _Budget(
            limits.EXPANDED_STATEMENTS, limits.EXPANDED_CHARACTERS, "macros and loops make"
        )
        self.directives: dict[str, Callable[[str, str, SourceLocation], None]] = {
            **dict.fromkeys(_CONDITIONALS, self._conditional),
            **dict.fromkeys(_LOOPS, self._loop),
            **dict.fromkeys((*_MACRO_ENDS, ".endr"), self._stray_end),
            ".macro": self._define,
            ".purgem": self._purge,
            ".exitm": self._exit,
            ".include": self._include,
            ".end": lambda *_: self._frames.clear(),
        }

    def read(self, source: str, file: str) -> Iterator[tuple[str, str, SourceLocation]]:
        self._enter(
            statements(self._preprocessor.lines(source, file)), SourceLocation(file), "file"
        )
        frames, conditions = self._frames, self._conditions
        while frames:
            frame = frames[-1]
            location = frame.location
            try:
                statement = next(frame.statements, None)
                if statement is None:
                    self._log.diagnostics += self._leave()
                    continue
                text, location = statement
                labels, word, mark, rest = self._take(text)
                for label, following in labels:
                    if conditions.active:
                        yield ":", label, location
                    location = _location_after_label(following, location, len(label))
                lower = word.lower()
                if not conditions.active:
                    if lower in _CONDITIONALS:
                        self._conditional(lower, rest, location)
                elif mark:
                    yield ".set", f"{word}, {rest}", location
                elif word in self.macros:
                    self._call(self.macros[word], rest, location)
                elif lower in self.directives:
                    self.directives[lower](lower, rest, location)
                elif word or rest:
                    yield word, rest, location
            except AsmError as error:
                self._log.error(error, location)

    def _take(self, text: str) -> tuple[list[tuple[str, str]], str, str, str]:
        """Charges a statement to its budget, and splits it into labels, first word, mark and rest.

        Each label comes with the start of the text that follows it.
        """
        budget = self._written if self._frames[-1].kind == "file" else self._expanded
        budget.spend(text)
        labels: list[tuple[str, str]] = []
        word, mark, rest = _split(text)
        while mark == ":":
            if len(labels) == limits.STATEMENT_LABELS:
                raise limits.exceeded("the statement has too many labels", limits.STATEMENT_LABELS)
            budget.spend(word)
            labels.append((word, rest[:2]))
            word, mark, rest = _split(rest)
        return labels, word, mark, rest

    def _enter(
        self, body: Iterator[Statement], location: SourceLocation, kind: str, passes: int = 1
    ) -> None:
        if len(self._frames) > limits.MACRO_DEPTH:
            hint = f"does {location.via} call itself for ever?" if location.via else ""
            raise limits.exceeded("macros and loops nest too deeply", limits.MACRO_DEPTH, hint)
        conditions = self._conditions
        self._frames.append(_ExpansionFrame(body, location, kind, conditions.floor, passes))
        conditions.floor = conditions.depth

    def _leave(self) -> list[Diagnostic]:
        left_open = self._conditions.unwind()
        self._conditions.floor = self._frames.pop().outer_floor
        return left_open

    def _body(
        self, opener: str, openers: tuple[str, ...], ends: tuple[str, ...]
    ) -> list[Statement]:
        """Reads the statements of a macro or a loop, up to the directive that ends it."""
        body: list[Statement] = []
        depth = 0
        for text, location in self._frames[-1].statements:
            labels, word, _, _ = self._take(text)
            depth += (word.lower() in openers) - (word.lower() in ends)
            if depth < 0:
                return body + [(f"{label}:", location) for label, _ in labels]
            if depth > limits.MACRO_DEPTH:
                raise limits.exceeded("macros and loops nest too deeply", limits.MACRO_DEPTH)
            body.append((text, location))
        raise AsmError(f"this {opener} has no {ends[0]}", "macro")

    def _define(self, word: str, rest: str, location: SourceLocation) -> None:
        body = self._body(word, (".macro",), _MACRO_ENDS)
        name, mark, parameters = _split(rest)
        if not name or mark:
            raise AsmError(".macro needs a name", "macro")
        if name in self.macros:
            raise AsmError(f"the macro {quoted(name)} is already defined", "macro", near=name)
        self.macros[name] = AsmMacro(name, parameters, body)

    def _purge(self, word: str, rest: str, location: SourceLocation) -> None:
        if self.macros.pop(rest, None) is None:
            raise AsmError(f"there is no macro {quoted(rest)}", "macro", near=rest)

    def _call(self, macro: AsmMacro, rest: str, location: SourceLocation) -> None:
        if self._calls >= limits.MACRO_CALLS:
            raise limits.exceeded("macros are called too often", limits.MACRO_CALLS)
        self._enter(macro.expand(macro.arguments(rest), self._calls, location), location, "macro")
        self._calls += 1

    def _exit(self, word: str, rest: str, location: SourceLocation) -> None:
        if self._frames[-1].kind == "file":
            raise AsmError(".exitm is outside any macro", "macro")
        self._leave()

    def _stray_end(self, word: str, rest: str, location: SourceLocation) -> None:
        raise AsmError(f"{word} has nothing to end", "macro")

    def _include(self, word: str, rest: str, location: SourceLocation) -> None:
        lines = self._preprocessor.include(string_text(rest), location)
        self._enter(statements(lines), location, "file")

    def _loop(self, word: str, rest: str, location: SourceLocation) -> None:
        body = self._body(word, _LOOPS, (".endr",))
        passes: Iterator[Iterator[Statement] | list[Statement]]
        if word in (".rept", ".rep"):
            count = self._scope.constant(rest, f"the count of {word}")
            if count < 0:
                raise AsmError(f"the count of {word} is negative: {count}", "range")
            passes = repeat(body, count)
        else:
            name, _, listed = _split(rest)
            if not name:
                raise AsmError(f"{word} needs a name and its values", "macro")
            values = _loop_values(listed.removeprefix(",").strip(), word == ".irpc")
            macro, count, serial = AsmMacro(word, name, body), len(values), self._calls
            passes = (macro.expand([value], serial, None) for value in values)
        # A loop that stands directly in another is refused without running either.
        is_certain = self._conditions.depth == self._conditions.floor
        total = count * (self._frames[-1].passes if is_certain else 1)
        if total * max(len(body), 1) > (most := limits.EXPANDED_STATEMENTS):
            raise limits.exceeded(f"this {word} makes too many statements", most)
        self._enter(chain.from_iterable(passes if body else ()), location, "loop", total)

    def _conditional(self, word: str, rest: str, location: SourceLocation) -> None:
        if word == ".endif":
            self._conditions.end()
        elif word == ".else":
            self._conditions.alternative(word, None)
            if rest:
                raise AsmError(".else takes no condition; .elseif does", "conditional", near=rest)
        elif word == ".elseif":
            self._conditions.alternative(word, lambda: self._test(".if", rest))
        else:
            self._conditions.begin(location, lambda: self._test(word, rest))

    def _test(self, word: str, rest: str) -> bool:
        if word in _SIGNS:
            return bool(_SIGNS[word](self._scope.constant(rest, "a condition"), 0))
        negated = word.startswith(".ifn")
        if word in (".ifb", ".ifnb"):
            return (not rest) != negated
        if word in _SYMBOL_TESTS:
            return self._scope.is_defined(symbol_name(rest)) != negated
        first, *others = split_commas(rest) or [""]
        if not others:
            raise AsmError(f"{word} needs two operands, with a comma between", "conditional")
        second = ",".join(others)
        if word in (".ifeqs", ".ifnes"):
            return (string_bytes(first) == string_bytes(second)) != negated
        return (first == second) != negated


@lru_cache(maxsize=1 << 10)
def _split(text: str) -> tuple[str, str, str]:
    found = _HEAD.match(text)
    assert found
    return (found[1], found[2], text[found.end() :]) if found[1] else ("", "", text)


def _location_after_label(following: str, location: SourceLocation, skipped: int) -> SourceLocation:
    """Moves a location's column past a label, to the statement that follows it."""
    found = location.text.find(following, location.column + skipped) if following else -1
    return location._replace(column=found + 1) if found >= 0 else location


def _loop_values(text: str, by_character: bool) -> list[str]:
    values: list[str] = []
    position = 0
    while position < len(text):
        value, position = read_argument(text, position)
        values.append(value or "")
    return (list("".join(values)) if by_character else values) or [""]
