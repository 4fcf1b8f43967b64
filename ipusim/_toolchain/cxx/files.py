"""Loads a C++ file as a unit whose code is compiled only when something is linked with it."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ipusim._base.cache import cached, code_stamp, digest
from ipusim._base.target import Target
from ipusim._base.text import decode_text, encoding_of
from ipusim._encoding.table import read_isa
from ipusim._toolchain.asm.assembler import assemble_text
from ipusim._toolchain.cxx import clang
from ipusim._toolchain.cxx.messages import has_error, read_messages, require_error, with_text
from ipusim._toolchain.cxx.outline import Outline, outline_of
from ipusim._toolchain.objects.cpp_lines import attribute_to_cpp, read_lines, split_lines
from ipusim._toolchain.objects.units import PendingUnit, Program, Unit, diagnostics_of, units_of
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation

_TOOLCHAIN = Path(__file__).parent.parent
_FUNCTION = r"\t\.type (\S+), @function"
# These are clang's words for a plain pointer that is given the address of something constant.
_DROPS_CONST = r"cannot initialize .* of type '[^']*\*'.* with .*'const |.* casts away qualifiers"


def load_cxx(
    name: str, content: str | bytes, is_file: bool, target: Target, flags: Sequence[str]
) -> Program:
    """Reads C or C++ to a program that knows its vertices, with all of clang's diagnostics."""
    text = content if isinstance(content, str) else decode_text(content)
    is_readable = is_file and isinstance(content, bytes) and "utf-8" in encoding_of(content)
    # clang would take a name that starts with one of these for a flag, or a file of flags.
    is_readable &= not name.startswith(("-", "@"))
    language = "c" if name.endswith(".c") else "c++"
    source = clang.Input(name, None if is_readable else text, language, target, tuple(flags))
    preprocessed, outline = _read(source)
    if any(re.match(_DROPS_CONST, each.message) for each in outline.diagnostics):
        preprocessed, outline = _read_as_for_old_sdks(source, preprocessed, outline)
    own_files = (file for file in clang.files_in(preprocessed) if not clang.is_system_header(file))
    lines = {name: split_lines(text)}
    lines |= {file: read_lines(file) for file in own_files if file != name}
    diagnostics = [with_text(each, lines) for each in outline.diagnostics]
    if has_error(diagnostics):
        return Program([Unit(name, target.architecture)], target, diagnostics)
    return Program([CxxFile(source, preprocessed, outline, lines)], target, diagnostics)


def _read(source: clang.Input) -> tuple[bytes, Outline]:
    product, messages = clang.run_on_source(source, "-E")
    diagnostics = read_messages(messages, source.name)
    if product is None:
        return b"", Outline(require_error(diagnostics, messages, source.name))
    outline = outline_of(source, product)
    diagnostics = list(dict.fromkeys(diagnostics + outline.diagnostics))
    return product, outline._replace(diagnostics=diagnostics)


def _read_as_for_old_sdks(
    source: clang.Input, preprocessed: bytes, strict: Outline
) -> tuple[bytes, Outline]:
    """The first SDKs let code take plain pointers to its inputs, so this allows that."""
    text, lenient = _read(source._replace(flags=(*source.flags, "-D__IPUSIM_WRITABLE_INPUTS")))
    if has_error(lenient.diagnostics):
        return preprocessed, strict
    first = next(each for each in strict.diagnostics if each.severity == "error")
    message = "this pointer to an Input is not const, which only the first SDKs allowed"
    warning = Diagnostic(first.location, "warning", "compile", message)
    return text, lenient._replace(diagnostics=[warning, *lenient.diagnostics])


class CxxFile(PendingUnit):
    """Holds a file's preprocessed text, so that later edits cannot change what is compiled."""

    def __init__(
        self,
        source: clang.Input,
        preprocessed: bytes,
        outline: Outline,
        lines: dict[str, list[str]],
    ) -> None:
        super().__init__(source.name, source.target.architecture)
        self.files = list(lines)
        self.vertices = {vertex.name: vertex for vertex in outline.vertices}
        self.entries = [vertex.symbol for vertex in outline.vertices if not vertex.is_external]
        self.functions, self.variables = outline.functions, outline.variables
        self.fingerprint = digest([preprocessed, *source.language_flags, repr(source.target)])
        self._source, self._preprocessed, self._outline = source, preprocessed, outline
        self._lines = lines

    def compile(self, entries: Collection[str], is_whole: bool) -> Unit:
        text, refusals = self.assembly(entries, is_whole) if entries or is_whole else ("", {})
        program = assemble_text(text, self.name, self._source.target, (), {})
        (unit,) = units_of(program)
        unit.files, unit.vertices, unit.refusals = self.files, self.vertices, refusals
        unit.compiled = True
        self._refuse_bad_inline_assembly(unit, text, diagnostics_of(program))
        attribute_to_cpp(unit, self._lines)
        return unit

    def assembly(
        self, entries: Collection[str], is_whole: bool
    ) -> tuple[str, dict[str, Diagnostic]]:
        """Returns the text that `compile` assembles, and the error for each symbol left out."""
        tables = [read_isa("instructions.txt"), read_isa("registers.txt")]
        key = [code_stamp(_TOOLCHAIN), *tables, clang.identity(), self.fingerprint, str(is_whole)]
        stored = cached([*key, *sorted(entries)], lambda: self._generate(entries, is_whole))
        text, refused = json.loads(stored)
        refusals = {
            symbol: with_text(Diagnostic(SourceLocation(*location), *rest), self._lines)
            for symbol, (location, *rest, _) in refused.items()
        }
        return text, refusals

    def ir(self, entries: Collection[str], is_whole: bool) -> str:
        """Returns clang's optimised IR for the file with those entries."""
        from ipusim._toolchain.cxx.compilation import optimised_ir

        outline = self._outline
        wanted = {*entries, *outline.named_entries}.intersection(self.entries)
        chosen = [
            (v, outline.source_names[v.symbol]) for v in outline.vertices if v.symbol in wanted
        ]
        return optimised_ir(self._source, self._preprocessed, chosen, is_whole)

    def _generate(self, entries: Collection[str], is_whole: bool) -> bytes:
        from ipusim._toolchain.cxx.compilation import generate

        roots = [entry for entry in self.entries if entry in entries]
        roots += [*self.functions, *self.variables] if is_whole else []
        return json.dumps(
            generate(self.ir(entries, is_whole), self.name, self._source.target, roots)
        ).encode()

    def _refuse_bad_inline_assembly(
        self, unit: Unit, text: str, diagnostics: Sequence[Diagnostic]
    ) -> None:
        """Charges each of the assembler's errors to its function, at the line of the C++."""
        errors = {d.location.chain()[-1].line: d for d in diagnostics if d.severity == "error"}
        files: dict[str, str] = {}
        function, place = "", SourceLocation(self.name)
        for number, line in enumerate(text.split("\n") if errors else (), 1):
            if found := re.match(_FUNCTION, line):
                function = found[1]
            elif found := re.match(r'\t\.file (\d+) (".*")', line):
                files[found[1]] = clang.unquote(found[2].encode())
            elif found := re.match(r"\t\.loc (\d+) ([1-9]\d*)", line):
                place = SourceLocation(files[found[1]], int(found[2]))
            if number in errors:
                notes = (f"in the assembly: {line.strip()}", *errors[number].notes)
                error = with_text(errors[number]._replace(location=place, notes=notes), self._lines)
                # An error outside any function, or one that ends the assembly, costs them all.
                for symbol in [function] if function in unit.symbols else self.symbols_offered():
                    unit.refusals.setdefault(symbol, error)
