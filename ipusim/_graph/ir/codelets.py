"""Adds the user's codelets to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ipusim._abi.classes import VertexClass
from ipusim._base.errors import UsageError
from ipusim._base.text import suggestion
from ipusim._graph.ir.contents import Contents
from ipusim._toolchain import PendingUnit, Program, assemble, find_class, parts_of


def add_codelets(contents: Contents, paths: Sequence[Any], **options: Any) -> None:
    """Adds the user's codelets to a graph. Adding the same code twice changes nothing."""
    if not paths and options["text"] is None:
        raise UsageError("add_codelets needs a path, an assembled program or text=")
    program = assemble(*paths, target=contents.target.name, **options)
    if _fingerprint(program) not in map(_fingerprint, contents.codelets):
        contents.codelets.append(program)
        contents.classes.clear()


def class_of(contents: Contents, codelet: str) -> VertexClass | None:
    """Returns the C++ class of a codelet, if any of the graph's code declares it."""
    if codelet not in contents.classes:
        found = (find_class(program, codelet) for program in contents.codelets)
        contents.classes[codelet] = next(filter(None, found), None)
    return contents.classes[codelet]


def misspelt_class(contents: Contents, codelet: str) -> str:
    """Returns a line for the error of a vertex whose name is near that of a class, or else ""."""
    names = [name for program in contents.codelets for name in program.vertices]
    hint = "" if class_of(contents, codelet) else suggestion(codelet, names)
    return hint and f"\n  the graph has no C++ class {codelet!r}{hint}"


def _fingerprint(program: Program) -> Any:
    return (
        program.functions,
        program.vertices,
        [
            (
                unit.name,
                unit.fingerprint
                if isinstance(unit, PendingUnit)
                else [bytes(section.data) for section in unit.sections],
            )
            for unit in parts_of(program)
        ],
    )
