"""Indexes a module's text, and reads each definition only when it is wanted."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from ipusim._toolchain.codegen.ir import Function, Unsupported, Variable
from ipusim._toolchain.codegen.llvm.functions import FunctionReader
from ipusim._toolchain.codegen.llvm.locations import Locations
from ipusim._toolchain.codegen.llvm.syntax import Line, Names, unquote_text
from ipusim._toolchain.objects.demangling import demangle

# The front end puts a function in this section to say that the supervisor runs it.
SUPERVISOR_SECTION = ".supervisor"

_GLOBAL = re.compile(r'@(?:[-\w.$]+|"[^"]*")')
_CASE_BREAK = re.compile(r"\n(?=    i\d+ -?\d+, label |  \])")
_LINKAGE = re.compile(r"(?:define|declare|=) (\w*)")
_WEAK = ("linkonce", "linkonce_odr", "weak", "weak_odr", "common")
_ELSEWHERE = ("external", "extern_weak", "available_externally")


class Definition(NamedTuple):
    """The text of a function or a variable."""

    header: str
    body: list[str]
    linkage: str

    @property
    def is_function(self) -> bool:
        return bool(self.body)

    @property
    def binding(self) -> str:
        if self.linkage in ("private", "internal"):
            return "local"
        return "weak" if self.linkage in _WEAK else "global"

    @property
    def is_discardable(self) -> bool:
        """Whether it may be left out when nothing in the module refers to it."""
        return self.binding == "local" or self.linkage.startswith("linkonce")


class Module:
    """An LLVM module. `is_system` tells the headers whose lines should not be reported."""

    def __init__(self, text: str, is_system: Callable[[str], bool] = lambda file: False) -> None:
        self.definitions: dict[str, Definition] = {}
        self.aliases: dict[str, tuple[str, str]] = {}  # Each has a target and a binding.
        self.supervisor_functions: set[str] = set()
        self.assembly: list[str] = []  # The lines of `asm` at file scope.
        self.kept: list[str] = []  # What the source marks as used.
        self.constructors: list[str] = []  # The functions that initialise global variables.
        self._symbols: dict[str, str] = {}
        self._pure: set[str] = set()
        type_texts: dict[str, str] = {}
        metadata: dict[str, str] = {}
        self._names = Names(type_texts, self._symbols)
        self._locations = Locations(metadata, is_system)
        body: list[str] | None = None
        for line in _CASE_BREAK.sub("", text).split("\n"):
            if body is not None:
                if line == "}":
                    body = None
                else:
                    body.append(line)
            elif line.startswith("!"):
                name, _, metadata[name] = line.partition(" = ")
            elif line.startswith("%"):
                name, _, type_texts[name] = line.partition(" = type ")
            elif line.startswith("define "):
                self._add_global(line, body := [])
            elif line.startswith(("@", "declare ")):
                self._add_global(line, [])
            elif line.startswith("attributes ") and " memory(none) " in line:
                self._pure.add(line.split()[1])
            elif line.startswith("module asm "):
                self.assembly.append(unquote_text(line))
        self._separate_special_globals()

    def function(self, name: str) -> Function:
        """Reads a function afresh."""
        header, body, _ = definition = self.definitions[name]
        debug = re.search(r"!dbg (!\d+)", header)
        location = self._locations.find(debug[1]) if debug else None
        function = Function(name, binding=definition.binding, location=location)
        FunctionReader(self._names, self._locations, self._pure).read(function, header, body)
        return function

    def variable(self, name: str) -> Variable:
        definition = self.definitions[name]
        line = Line(definition.header, self._names)
        words = line.keywords_before_type().words
        if "thread_local" in words:
            raise Unsupported(f"the variable {demangle(name)} cannot be thread_local on a tile")
        value = line.typed_constant()
        align = int(line.after("align") or value.type.align)
        section = unquote_text(line.after("section")) if line.after("section") else ""
        return Variable(name, value, align, definition.binding, "constant" in words, section)

    def references(self, name: str) -> list[str]:
        """Returns the symbols that a definition names."""
        header, body, _ = self.definitions[name]
        found = _GLOBAL.findall("\n".join(body) or header.partition(" = ")[2])
        return list(dict.fromkeys(self._symbols[each] for each in found if each in self._symbols))

    def _add_global(self, line: str, body: list[str]) -> None:
        token, linkage = _GLOBAL.findall(line)[0], _LINKAGE.findall(line)[0]
        # A leading byte 1 says that the name is to be used exactly, as every name here is.
        name = unquote_text(token).removeprefix("\1")
        name = self._symbols[token] = f".L{name}" if linkage == "private" else name
        if f'section "{SUPERVISOR_SECTION}"' in line:
            self.supervisor_functions.add(name)
        if not line.startswith("declare") and linkage not in _ELSEWHERE:
            self.definitions[name] = Definition(line, body, linkage)

    def _separate_special_globals(self) -> None:
        for name, definition in list(self.definitions.items()):
            if name == "llvm.global_ctors":
                self.constructors += self.references(name)
            elif name.startswith("llvm."):
                self.kept += self.references(name) if name.endswith(".used") else []
            elif re.match(r"\S+ = [\w ]*\balias ", definition.header):
                self.aliases[name] = (self.references(name)[0], definition.binding)
            else:
                continue
            del self.definitions[name]
