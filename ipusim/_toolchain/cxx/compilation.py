"""Compiles chosen vertices of a file to assembly: through clang's optimiser, then our back end."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ipusim._abi.classes import VertexClass
from ipusim._base.cache import cached
from ipusim._base.target import Target
from ipusim._toolchain.codegen.llvm.module import Module
from ipusim._toolchain.codegen.modules import compile_module
from ipusim._toolchain.cxx import clang
from ipusim._toolchain.cxx.dialect import rewrite, without_instantiations
from ipusim._toolchain.cxx.messages import read_messages, require_error
from ipusim._toolchain.linker.runtime import runtime_index
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation, raise_errors
from ipusim._toolchain.source.text import STRING

# For each kind of vertex: the entry's attributes, its parameters, and its state and arguments.
_ENTRIES = {
    "worker": ("", "", "__builtin_ipu_get_vertex_base()"),
    "multi": ("", "", "__builtin_ipu_get_vertex_base(), __builtin_ipu_get_worker_id()"),
    "supervisor": ('__attribute__((section(".supervisor")))', "void *state", "state"),
}

# The first three branches pass over strings, comments and bundles.
_REPEAT = re.compile(
    rf"{STRING}|(?://|#)[^\n]*|\{{[^}}]*\}}"
    r"|(?<![\w.$])(?P<repeat>rpt[ \t]+[$\d](?:(?!//|/\*)[^\n;#])*)"
)


class Assembly(NamedTuple):
    """The assembly of what compiled, and the error for each symbol that did not."""

    text: str
    refusals: dict[str, Diagnostic]


def optimised_ir(
    source: clang.Input,
    preprocessed: bytes,
    vertices: Sequence[tuple[VertexClass, str]],
    is_whole: bool,
) -> str:
    """Returns the IR of a file, with an entry for each vertex. Each comes with clang's name."""
    entries = "".join(_entry(number, *vertex) for number, vertex in enumerate(vertices))
    if not is_whole:
        preprocessed = without_instantiations(preprocessed)
    text = rewrite(preprocessed).text + entries.encode(errors="surrogateescape")
    flags = [*clang.OPTIMISE.split(), *source.language_flags]

    def optimise() -> bytes:
        product, messages = clang.run_on_preprocessed(text, source.language, flags)
        if product is None:
            raise_errors(require_error(read_messages(messages, source.name), messages, source.name))
        elif b"@llvm.hexagon." in product or b"@.crctable" in product:
            plain = [*flags, *clang.KEEP_CRC_LOOPS.split()]
            product = clang.run_on_preprocessed(text, source.language, plain).product or product
        return product or b""

    key = ["ir", clang.identity(), source.language, *flags]
    return cached([*key, text], optimise).decode(errors="surrogateescape")


def generate(ir: str, file: str, target: Target, roots: Sequence[str] | None) -> Assembly:
    """Runs the back end on `roots`, or else on all that the module exports."""
    compiled = compile_module(Module(ir, clang.is_system_header), target, runtime_index(), roots)
    refusals = {
        symbol: Diagnostic(
            SourceLocation(*(why.location or [file])), "error", "unsupported", str(why)
        )
        for symbol, why in compiled.refusals.items()
    }
    return Assembly(_REPEAT.sub(_aligning_repeat, compiled.assembly), refusals)


def _aligning_repeat(found: re.Match[str]) -> str:
    """Bundles a lone rpt with an fnop, which the assembler drops if that aligns the body.

    Inline assembly may count on where popc happened to put it, and we put it elsewhere.
    """
    return f"{{ {found['repeat']}; fnop }}" if found["repeat"] else found[0]


def _entry(number: int, vertex: VertexClass, source_name: str) -> str:
    """Writes the function that a launcher calls. It constructs nothing: the state is the object."""
    attributes, parameters, arguments = _ENTRIES[vertex.kind]
    function = f"{attributes} bool __ipusim_entry_{number}({parameters})"
    return (
        f"\n# {vertex.line} {clang.quote(vertex.file)}\n"
        f'{function} __asm__("{vertex.symbol}");'
        f" {function} {{ return ::poplar::detail::compute(*({source_name} *){arguments}); }}\n"
    )
