"""The C preprocessor: includes, conditionals and definitions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from ipusim._base.target import Target
from ipusim._base.text import decode_text
from ipusim._kernels import HEADERS
from ipusim._toolchain.source import limits, text
from ipusim._toolchain.source.c_conditions import condition
from ipusim._toolchain.source.c_macros import NAME, Macros
from ipusim._toolchain.source.conditions import Conditions
from ipusim._toolchain.source.diagnostics import AsmError, FatalAsmError, SourceLocation, quoted
from ipusim._toolchain.source.log import Log
from ipusim._toolchain.source.predefined import compiler_macros, header_macros

_DIRECTIVE = re.compile(r"\s*#(\s*)(\w+)\s*(.*)", re.DOTALL)


class Preprocessor:
    """Preprocesses one unit. A line that starts with # and is no directive is a comment."""

    def __init__(
        self, target: Target, include: Sequence[str], defines: Mapping[str, str], log: Log
    ) -> None:
        self._target, self._log = target, log
        self._folders = [*include, str(HEADERS)]
        self._macros = Macros()
        self._macros.table.update(compiler_macros(target))
        self.definitions: list[tuple[str, str, SourceLocation]] = []
        for name, value in defines.items():
            self._define(f"{name} {value}", SourceLocation("<command line>"))
        self._conditions = Conditions("#")
        self._once: set[str] = set()
        self.included: list[str] = []
        # A few files may each be read thousands of times, and many large ones must not be held.
        self._read_once = lru_cache(maxsize=8)(text.read_bytes)
        self.annotated: dict[str, str] = {}
        self._characters = 0

    def lines(
        self, source: str, file: str, parent: SourceLocation | None = None
    ) -> Iterator[tuple[str, SourceLocation]]:
        """Yields the lines of a file and of those that it includes, with macros expanded."""
        conditions, macros = self._conditions, self._macros
        outer_floor, conditions.floor = conditions.floor, conditions.depth
        if "ipusim:" in source:
            self.annotated[file] = source
        lines = text.Lines(source, file, parent, self._log.diagnostics)
        location = None
        try:
            for line in lines:
                location = macros.location = lines.location
                try:
                    if "#" in line and (found := _DIRECTIVE.match(line)):
                        location = location._replace(column=line.index("#") + 1)
                        yield from self._directive(*found.groups(), location=location)
                    elif conditions.active:
                        expanded = macros.expand(line, lambda: next(lines, None))
                        self._count(max(len(expanded) - len(line), 0))
                        yield expanded, location
                except AsmError as error:
                    self._log.error(error, location)
        except FatalAsmError as fatal:
            self._log.error(fatal, lines.location)
        self._log.diagnostics += conditions.unwind()
        conditions.floor = outer_floor

    def include(
        self, name: str, location: SourceLocation, beside: bool = True
    ) -> Iterator[tuple[str, SourceLocation]]:
        """Returns the preprocessed lines of the file that `#include` or `.include` names."""
        path = self.find(name, location, beside)
        if self._once and os.path.realpath(path) in self._once:
            return iter(())
        outer = [link.file for link in location.chain() if not link.via]
        if len(outer) > limits.INCLUDE_DEPTH:
            cycle = f"{name} includes itself" if len(set(outer)) < len(outer) else ""
            raise limits.exceeded("includes nest too deeply", limits.INCLUDE_DEPTH, cycle)
        source = decode_text(self.read(path))
        self._count(len(source) + 16 * source.count("\n"))
        return self.lines(source, path, location)

    def find(self, name: str, location: SourceLocation, beside: bool = True) -> str:
        """Returns the path of an included file. `beside` searches the includer's folder first."""
        here = [os.path.dirname(location.file)]
        folders = here + self._folders if beside else self._folders + here
        for spelling in (name, name.replace("\\", "/")):
            for folder in folders:
                if os.path.isfile(path := os.path.join(folder, spelling)):
                    return path
        raise FatalAsmError(
            f"cannot find {quoted(name)}; name its folder with -I or include=",
            "include",
            near=name,
            notes=[f"looked in {', '.join(f or '.' for f in folders if f != str(HEADERS))}"],
        )

    def read(self, path: str) -> bytes:
        self.included.append(path)
        if len(self.included) > limits.INCLUDES:
            raise limits.exceeded("too many files are included", limits.INCLUDES)
        try:
            return self._read_once(os.path.realpath(path))
        except OSError as error:
            raise FatalAsmError(f"cannot read {path}: {error.strerror}", "include") from None

    def _define(self, definition: str, location: SourceLocation) -> None:
        self._macros.define(definition)
        name = _name_after("define", definition)
        macro = self._macros.table[name]
        if macro.parameters is None:
            self.definitions.append((name, macro.body, location))

    def _count(self, characters: int) -> None:
        self._characters += characters
        if self._characters > limits.TEXT_CHARACTERS:
            raise limits.exceeded("the preprocessed text is too long", limits.TEXT_CHARACTERS)

    def _directive(
        self, gap: str, word: str, rest: str, *, location: SourceLocation
    ) -> Iterator[tuple[str, SourceLocation]]:
        conditions, rest = self._conditions, rest.strip()
        if gap and self._is_prose(word, rest):
            pass
        elif word in ("if", "ifdef", "ifndef"):
            conditions.begin(location, lambda: self._test(word, rest, location))
        elif word.startswith("elif"):
            conditions.alternative(f"#{word}", lambda: self._test(word[2:], rest, location))
        elif word == "else":
            conditions.alternative("#else", None)
        elif word == "endif":
            conditions.end()
        elif not conditions.active:
            pass
        elif word == "define":
            self._define(rest, location)
        elif word == "undef":
            self._macros.table.pop(_name_after(word, rest), None)
        elif word == "include":
            spelled = rest if rest[:1] in '"<' else self._macros.expand(rest)
            found = re.match(r'"([^"]+)"|<([^>]+)>', spelled)
            if not found:
                raise AsmError('#include needs "file" or <file>', "include")
            return self.include(found[1] or found[2], location, beside=bool(found[1]))
        elif word == "error":
            raise AsmError(f"#error {rest}", "user-error")
        elif word == "warning":
            self._log.warn(AsmError(f"#warning {rest}", "user-warning"), location)
        elif rest == "once":
            self._once.add(os.path.realpath(location.file))
        elif rest.split() == ["ipusim", "target_constants"]:
            self._macros.table.update(header_macros(self._target))
        return iter(())

    def _is_prose(self, word: str, rest: str) -> bool:
        """Tells a comment such as `# if it is zero` from an indented directive."""
        if word in ("if", "elif"):
            prose = re.search(r"(?<!\w)(?!defined\b)\w+\s+\w|[:,.;$]\s*$|\$|^$", rest)
            return bool(prose) or (word == "elif" and not self._conditions.depth)
        if word in ("else", "endif"):
            return not self._conditions.depth or (word == "else" and bool(rest))
        if word in ("error", "warning"):
            return not self._conditions.depth
        if word == "include":
            return rest[:1] not in ('"', "<") and rest not in self._macros.table
        return word != "pragma" and not (NAME.match if word == "define" else NAME.fullmatch)(rest)

    def _test(self, word: str, rest: str, location: SourceLocation) -> bool:
        table = self._macros.table
        if word != "if":
            return (_name_after(word, rest) in table) == (word == "ifdef")

        def answer(found: re.Match[str]) -> str:
            if not found[3]:
                return " 1 " if (found[1] or found[2]) in table else " 0 "
            try:
                self.find(found[3], location)
            except FatalAsmError:
                return " 0 "
            return " 1 "

        query = (
            r'\bdefined\b\s*(?:(\w+)|\(\s*(\w+)\s*\))|__has_include\s*\(\s*["<]([^">]+)[">]\s*\)'
        )
        return condition(self._macros.expand(re.sub(query, answer, rest)))


def _name_after(word: str, rest: str) -> str:
    found = NAME.match(rest)
    if not found:
        raise AsmError(f"#{word} needs a name", "preprocessor")
    return found.group()
