"""The driver loads each input with the front end that suits it, and makes one Program of them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from ipusim._abi.classes import VertexClass
from ipusim._base.errors import UsageError
from ipusim._base.target import Target, find_target
from ipusim._base.text import decode_text
from ipusim._toolchain.asm.assembler import assemble_text
from ipusim._toolchain.objects.symbol_table import SymbolTable
from ipusim._toolchain.objects.units import (
    Program,
    Unit,
    diagnostics_of,
    parts_of,
    require_architecture,
    target_of,
)
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.c_macros import Macros
from ipusim._toolchain.source.diagnostics import (
    AsmError,
    Diagnostic,
    FatalAsmError,
    SourceLocation,
    raise_errors,
)
from ipusim._toolchain.source.text import read_bytes

Path = str | os.PathLike[str]
Input = Path | Program | Iterable[Path | Program]

_CXX_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".c")
_VERTEX_HEADER = r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"](poplar/)?Vertex\.hpp[>"]'


def assemble(
    *paths: Input,
    text: str | None = None,
    include: Path | Iterable[Path] = (),
    defines: Mapping[str, object] | None = None,
    target: str | Target | None = None,
) -> Program:
    """Makes one program of assembly files, C++ files, ELF objects, .gp files and `text`.

    `text` is assembly, or C++ if it includes <poplar/Vertex.hpp>.
    `include` names the folders to search for #include, and `defines` gives macros as -D does.
    The target is "ipu2", unless it is given or one of the inputs is a Program.
    Raises AssemblyError, with every error found, or UsageError if a file cannot be read.
    """
    program = diagnose(*paths, text=text, include=include, defines=defines, target=target)
    raise_errors(diagnostics_of(program))
    return program


def diagnose(
    *paths: Input,
    text: str | bytes | None = None,
    include: Path | Iterable[Path] = (),
    defines: Mapping[str, object] | None = None,
    target: str | Target | None = None,
    name: str = "<text>",
    cxx_flags: Sequence[str] = (),
) -> Program:
    """Assembles like `assemble`, but leaves the errors in the program's diagnostics.

    `name` stands for the file name of `text`. `cxx_flags` are clang's, such as -O2.
    """
    inputs = [item for path in paths for item in _as_list(path)]
    own = next((target_of(item) for item in inputs if isinstance(item, Program)), "ipu2")
    chip = find_target(own if target is None else target)
    folders = [_as_path(folder, "an include folder") for folder in _as_list(include or ())]
    macros = as_macros(defines)
    if not inputs and text is None:
        raise UsageError("there is nothing to assemble: give a path or text=")
    if text is not None and not isinstance(text, str | bytes):
        raise UsageError(f"text= takes a string, not {type(text).__name__}")
    parts: list[Program] = []
    seen = set()
    for item in inputs:
        if isinstance(item, Program):
            require_architecture(item, chip)
            parts.append(item)
        elif (real := os.path.realpath(path := _as_path(item, "a source"))) not in seen:
            seen.add(real)
            parts.append(_load(path, chip, folders, macros, cxx_flags))
    if text is not None:
        parts.append(_load(name, chip, folders, macros, cxx_flags, text))
    units = list(dict.fromkeys(unit for part in parts for unit in parts_of(part)))
    diagnostics = [diagnostic for part in parts for diagnostic in diagnostics_of(part)]
    return Program(units, chip, diagnostics + SymbolTable(units).duplicates + _redefined(units))


def as_program(
    source: Input,
    target: str | Target | None = None,
    *,
    include: Path | Iterable[Path] = (),
    defines: Mapping[str, object] | None = None,
) -> Program:
    """Returns a Program unchanged, or assembles the files that `source` names.

    A Program keeps its own target, which must have the architecture of `target` if that is given.
    """
    if isinstance(source, Program):
        if target is not None:
            require_architecture(source, find_target(target))
        return source
    return assemble(source, include=include, defines=defines, target=target)


def _redefined(units: Sequence[Unit]) -> list[Diagnostic]:
    """Reports each vertex that two files define at different places."""
    first: dict[str, VertexClass] = {}
    errors = []
    for vertex in (each for unit in units for each in unit.vertices.values()):
        if vertex.is_external:
            continue
        other = first.setdefault(vertex.symbol, vertex)
        if len({(os.path.realpath(each.file), each.line) for each in (vertex, other)}) > 1:
            message = f"the vertex {vertex.name} is already defined, at {other.file}:{other.line}"
            location = SourceLocation(vertex.file, vertex.line)
            errors.append(Diagnostic(location, "error", "duplicate-symbol", message))
    return errors


def _load(
    name: str,
    target: Target,
    include: list[str],
    defines: dict[str, str],
    cxx_flags: Sequence[str],
    text: str | bytes | None = None,
) -> Program:
    try:
        if text is not None and len(text) > limits.FILE_BYTES:
            raise limits.exceeded("the text has too many characters", limits.FILE_BYTES)
        content = _read(name) if text is None else text
        if is_cxx(name, text):
            from ipusim._toolchain.cxx.files import load_cxx

            flags = [f"-I{folder}" for folder in include if folder]
            flags += [f"-D{macro}={body}" for macro, body in defines.items()]
            return load_cxx(name, content, text is None, target, [*flags, *cxx_flags])
        if isinstance(content, bytes):
            if b"\x7fELF" in content or name.lower().endswith((".o", ".gp", ".elf")):
                from ipusim._toolchain.objects.object_files import read_objects

                return Program(read_objects(content, name, target), target)
            content = decode_text(content)
    except AsmError as error:
        return Program([], target, [error.at(SourceLocation(name))])
    return assemble_text(content, name, target, include, defines)


def _read(path: str) -> bytes:
    try:
        data = read_bytes(path)
    except OSError as error:
        if "\n" in path:
            raise UsageError("that is source, not a path; pass it as assemble(text=...)") from None
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if path.lower().endswith(".ll"):
        raise FatalAsmError("this is LLVM IR; give the C++ that it was made from", "not-assembly")
    return data


def is_cxx(name: str, text: str | bytes | None = None) -> bool:
    """A file is C++ by its name, and text if it includes the header that every vertex needs."""
    if text is None:
        return name.lower().endswith(_CXX_SUFFIXES)
    return bool(re.search(_VERTEX_HEADER, text if isinstance(text, str) else decode_text(text)))


def _as_list(given: Input) -> list[Path | Program]:
    is_single = isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable)
    return [given] if is_single else list(given)  # type: ignore[list-item, arg-type]


def _as_path(given: object, what: str) -> str:
    if not isinstance(given, str | bytes | os.PathLike):
        raise UsageError(f"{what} is given by its path, not by {type(given).__name__}")
    path = os.fsdecode(given)
    if "\0" in path:
        raise UsageError(f"{what} is given by its path, and a path cannot hold a zero byte")
    return path


def as_macros(defines: Mapping[str, object] | None) -> dict[str, str]:
    """Returns the body of each macro, or raises UsageError for one that cannot be defined."""
    if defines is not None and not isinstance(defines, Mapping):
        raise UsageError('defines= takes a dict, such as {"UNROLL": 2}')
    macros = {}
    for name, value in (defines or {}).items():
        body = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        try:
            if not isinstance(name, str) or not re.fullmatch(r"\w+(\(.*\))?", name) or "\n" in body:
                raise AsmError("a definition is a name and one line of text")
            Macros().define(name)
        except AsmError as error:
            raise UsageError(f"cannot define {name!r}: {error}") from None
        macros[name] = body
    return macros
