"""Works out what a file offers, without compiling its functions."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ipusim._abi.classes import VertexClass
from ipusim._base.cache import cached, code_stamp
from ipusim._toolchain.cxx import clang
from ipusim._toolchain.cxx.dialect import rewrite
from ipusim._toolchain.cxx.messages import has_error, read_messages, require_error
from ipusim._toolchain.objects.vertex_classes import class_from_json, class_to_json
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation

_EXPORTED = r"\.(?:globl|global|weak)\s+([\w.]+)"
_ENTRY = r"__runCodelet_\w+"


class Outline(NamedTuple):
    """What a C++ file declares, and what clang has to say about it."""

    diagnostics: list[Diagnostic]
    vertices: list[VertexClass] = []
    source_names: dict[str, str] = {}  # clang's spelling of each vertex class, by its symbol
    functions: list[str] = []  # what other files can call, besides the vertices
    variables: list[str] = []
    named_entries: list[str] = []  # the entries that its inline assembly may refer to


def outline_of(source: clang.Input, preprocessed: bytes) -> Outline:
    """Returns the outline of a file's preprocessed text, from the cache if it is there."""
    stamp = code_stamp(Path(__file__).parent)
    key = ["outline", stamp, clang.identity(), source.language, *source.flags]
    stored = json.loads(
        cached([*key, preprocessed], lambda: json.dumps(_read(source, preprocessed)).encode())
    )
    stored["vertices"] = [class_from_json(each) for each in stored.get("vertices", ())]
    stored["diagnostics"] = [
        Diagnostic(SourceLocation(*location), severity, rule, message, tuple(notes))
        for location, severity, rule, message, notes in stored["diagnostics"]
    ]
    return Outline(**stored)


def _read(source: clang.Input, preprocessed: bytes) -> dict[str, Any]:
    # These are imported here because a run from the cache needs none of them.
    from ipusim._toolchain.codegen.llvm.module import Module
    from ipusim._toolchain.cxx.reflection import reflect

    rewritten = rewrite(preprocessed)
    flags = [*clang.DESCRIBE.split(), *source.language_flags]
    product, messages = clang.run_on_preprocessed(rewritten.text, source.language, flags)
    diagnostics = read_messages(messages, source.name)
    if diagnostics:
        # The file as written gives the true warnings and columns, and notes for the macros.
        written = clang.run_on_source(source, "-fsyntax-only", "-ferror-limit=0").messages
        worded = read_messages(written, source.name)
        if has_error(worded) or product is not None:
            diagnostics = worded
    if product is None or has_error(diagnostics):
        return {"diagnostics": require_error(diagnostics, messages, source.name)}
    ir = product.decode(errors="surrogateescape")
    module = Module(ir)
    reflection = reflect(ir, module.definitions, rewritten.constraints)
    exported = {
        name: each
        for name, each in module.definitions.items()
        if not each.is_discardable and name not in reflection.computes
    }
    # A constructor has two symbols, one of which is an alias.
    others = [name for name, (_, binding) in module.aliases.items() if binding != "local"]
    others += re.findall(_EXPORTED, "\n".join(module.assembly))
    return Outline(
        diagnostics + reflection.diagnostics,
        source_names=reflection.source_names,
        functions=[name for name in exported if exported[name].is_function] + others,
        variables=[name for name in exported if not exported[name].is_function],
        named_entries=sorted(set(re.findall(_ENTRY, preprocessed.decode("latin-1")))),
    )._asdict() | {"vertices": [class_to_json(vertex) for vertex in reflection.vertices]}
