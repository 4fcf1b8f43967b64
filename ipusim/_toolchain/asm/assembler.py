"""Turns one source text into a unit."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice

from ipusim._base.target import Target
from ipusim._base.text import suggestion
from ipusim._toolchain.asm.builder import Builder
from ipusim._toolchain.asm.data_directives import DATA_DIRECTIVES
from ipusim._toolchain.asm.emitter import Emitter
from ipusim._toolchain.asm.expander import Expander
from ipusim._toolchain.asm.instructions import known_mnemonics, usable_mnemonics
from ipusim._toolchain.asm.repeats import repeat_diagnostics
from ipusim._toolchain.asm.symbol_directives import SYMBOL_DIRECTIVES, choose_section
from ipusim._toolchain.objects.stack_sizes import declared_stack_sizes
from ipusim._toolchain.objects.units import Program, Unit
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.log import AssemblyAborted, Log
from ipusim._toolchain.source.preprocess import Preprocessor
from ipusim._toolchain.source.strings import split_commas, string_text
from ipusim._toolchain.source.text import STRING

_LAYOUT = DATA_DIRECTIVES | SYMBOL_DIRECTIVES
# These change nothing that a tile can see.
_IGNORED = frozenset(
    (".extern", ".hidden", ".protected", ".internal", ".addrsig_sym", ".cg_profile", ".line")
    + (".noaltmacro", ".print")
)
_CPP_WORDS = ("struct", "class", "using", "template", "namespace", "extern", "void", "int")


def assemble_text(
    source: str, file: str, target: Target, include: Sequence[str], defines: Mapping[str, str]
) -> Program:
    """Assembles one source to a program of one unit, with all its diagnostics.

    After a fatal error the unit is empty.
    """
    return assemble_pieces([(source, file)], file, target, include, defines)


def assemble_pieces(
    pieces: Iterable[tuple[str, str]],
    file: str,
    target: Target,
    include: Sequence[str],
    defines: Mapping[str, str],
) -> Program:
    """Assembles texts as one source. Each comes with a file's name, and keeps its line numbers."""
    log, unit = Log(), Unit(file, target.architecture)
    preprocessor = Preprocessor(target, include, defines, log)
    with contextlib.suppress(AssemblyAborted):
        unit = _Assembler(file, target, preprocessor, log).read(pieces)
    unit.annotated, unit.definitions = preprocessor.annotated, preprocessor.definitions
    return Program([unit], target, log.distinct())


class _Assembler:
    def __init__(self, file: str, target: Target, preprocessor: Preprocessor, log: Log) -> None:
        self._log, self._preprocessor = log, preprocessor
        self._builder = Builder(file, target, log)
        self._emitter = Emitter(self._builder)
        self._expander = Expander(preprocessor, self._builder.scope, log)
        self._pushed: list[tuple[int, int]] = []
        self._source_files: dict[str, str] = {}
        self._directives: dict[str, Callable[[str, str, SourceLocation], None]] = {
            **dict.fromkeys((".error", ".err", ".abort", ".warning"), self._user_diagnostic),
            **dict.fromkeys((".ident", ".addrsig"), self._note_compiler),
            **dict.fromkeys((".pushsection", ".popsection"), self._push_or_pop),
            ".file": self._name_source_file,
            ".loc": self._note_source_line,
            ".incbin": self._include_bytes,
        }
        scope, emitter, unit = self._builder.scope, self._emitter, self._builder.unit
        # Each of these directives sets one attribute: (object, attribute, value).
        self._switches: dict[str, tuple[object, str, object]] = {
            ".worker": (scope, "context", "worker"),
            ".supervisor": (scope, "context", "supervisor"),
            ".allow_optimizations": (emitter, "optimizes", True),
            ".allow_invalid_repeat": (unit, "checks_repeats", False),
            ".warn_on_invalid_bundles": (emitter, "checks_bundles", False),
            ".error_on_invalid_bundles": (emitter, "checks_bundles", True),
            ".allow_invalid_operands": (emitter.encoder, "checks_operands", False),
            ".error_on_invalid_operands": (emitter.encoder, "checks_operands", True),
            ".allow_invalid_execution_mode": (scope, "checks_context", False),
            ".error_on_invalid_execution_mode": (scope, "checks_context", True),
        }

    def read(self, pieces: Iterable[tuple[str, str]]) -> Unit:
        builder, emitter, mnemonics = self._builder, self._emitter, known_mnemonics()
        statements = chain.from_iterable(self._expander.read(*piece) for piece in pieces)
        for word, rest, location in statements:
            try:
                if word in mnemonics:
                    emitter.instruction(word, rest, location)
                elif word == ":":
                    builder.scope.define_label(rest, location)
                elif not word and rest == "{":
                    emitter.open_bundle(location)
                elif not word and rest == "}":
                    emitter.close_bundle()
                elif word.startswith("."):
                    self._directive(word.lower(), rest, location)
                elif word.lower() in mnemonics:
                    emitter.instruction(word.lower(), rest, location)
                elif word:
                    emitter.reject(self._unknown_instruction(word, location), location)
                else:
                    raise AsmError(f"a statement cannot start with {quoted(rest[0])}")
            except AsmError as error:
                self._log.error(error, location)
        return self._finish()

    def _finish(self) -> Unit:
        unit = self._builder.unit
        try:
            self._emitter.abandon_bundle("this bundle has no closing }")
        except AsmError as error:
            self._log.error(error, SourceLocation(unit.name))
        before = len(self._log.diagnostics)
        self._builder.finish()
        unresolved = {entry.location[:2] for entry in self._log.diagnostics[before:]}
        if unit.checks_repeats:
            for section in unit.sections:
                found = repeat_diagnostics(section, unresolved)
                self._log.diagnostics += islice(found, limits.ERRORS)
        unit.files = list(dict.fromkeys([unit.name, *self._preprocessor.included]))
        unit.stack_sizes = declared_stack_sizes(unit)
        return unit

    def _unknown_instruction(self, word: str, location: SourceLocation) -> AsmError:
        hint = ""
        if word.startswith("DEF_STACK_"):
            hint = '; #include "poplar/StackSizeDefs.hpp" defines it'
        elif word in _CPP_WORDS:
            hint = "; if this is C++, give the file a name that ends in .cpp"
        elif self._log.wants_suggestions:
            hint = suggestion(word.lower(), usable_mnemonics(self._builder.scope.architecture))
            hint = suggestion(word, self._expander.macros) or hint or "; `ipusim isa` lists them"
        notes = []
        if location.text[: location.column - 1].rstrip().endswith(";"):
            notes.append("a semicolon separates statements; a comment begins with // or #")
        return AsmError(
            f"unknown instruction {quoted(word)}{hint}", "unknown-mnemonic", notes=notes
        )

    def _directive(self, word: str, rest: str, location: SourceLocation) -> None:
        if word in _LAYOUT:
            _LAYOUT[word](self._builder, word, rest, location)
        elif word in self._switches:
            if rest:
                raise AsmError(f"{word} takes no operand", "directive", near=rest)
            setattr(*self._switches[word])
            self._builder.unit.names_contexts |= word in (".worker", ".supervisor")
        elif word in self._directives:
            self._directives[word](word, rest, location)
        elif word.startswith(".cfi_"):
            self._builder.unit.compiled = True
        elif word == ".altmacro":
            raise AsmError(".altmacro is not supported; use \\name for a parameter", "directive")
        elif word not in _IGNORED:
            known = [*_LAYOUT, *self._switches, *self._directives, *self._expander.directives]
            if location.text.lstrip().startswith(".L"):
                hint = "; a label ends with a colon"
            else:
                hint = suggestion(word, known)
            raise AsmError(f"unknown directive {quoted(word)}{hint}", "directive")

    def _user_diagnostic(self, word: str, rest: str, location: SourceLocation) -> None:
        message = " ".join(string_text(rest).split()) if rest.startswith('"') else f"{word} {rest}"
        if word != ".warning":
            raise AsmError(message.strip(), "user-error")
        self._log.warn(AsmError(message.strip(), "user-warning"), location)

    def _note_compiler(self, word: str, rest: str, location: SourceLocation) -> None:
        self._builder.unit.compiled |= word == ".addrsig" or "clang" in rest

    def _push_or_pop(self, word: str, rest: str, location: SourceLocation) -> None:
        builder = self._builder
        if word == ".pushsection":
            self._pushed.append((builder.previous, builder.index))
            choose_section(builder, word, rest, location)
        elif not self._pushed:
            raise AsmError(".popsection has no .pushsection before it", "section")
        else:
            for index in self._pushed.pop():
                builder.switch(index)

    def _name_source_file(self, word: str, rest: str, location: SourceLocation) -> None:
        """Handles `.file N "folder" "name"`. Without a number, the directive is ignored."""
        if found := re.match(rf"(\d+)\s*({STRING})\s*({STRING})?", rest):
            parts = [string_text(part) for part in found.groups()[1:] if part]
            self._source_files[found[1]] = os.path.join(*parts)

    def _note_source_line(self, word: str, rest: str, location: SourceLocation) -> None:
        found = re.match(r"(\d+)\s+(\d{1,9})\b", rest)
        if not found:
            raise AsmError(".loc takes a file's number and a line", "directive")
        file, line = self._source_files.get(found[1]), int(found[2])
        self._builder.compiled_from = (file, line) if file and line else None

    def _include_bytes(self, word: str, rest: str, location: SourceLocation) -> None:
        name, *window = split_commas(rest) or [""]
        data = self._preprocessor.read(self._preprocessor.find(string_text(name), location))
        numbers = [self._builder.scope.constant(text or "0", "an operand") for text in window]
        if len(numbers) > 2 or any(number < 0 for number in numbers):
            raise AsmError(".incbin takes a file, the bytes to skip and those to take", "directive")
        start = numbers[0] if numbers else 0
        end = start + numbers[1] if len(numbers) == 2 else max(start, len(data))
        if end > len(data):
            raise AsmError(
                f".incbin reads up to byte {end:,}, but {name} has {len(data):,}", "range"
            )
        self._builder.add_data(data[start:end])
