"""Adds the user's codelets to a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._graph.ir.contents import Contents
from ipusim._toolchain import Program, assemble, units_of


def add_codelets(contents: Contents, paths: Sequence[Any], **options: Any) -> None:
    """Adds the user's codelets to a graph. Adding the same code twice changes nothing."""
    if not paths and options["text"] is None:
        raise UsageError("add_codelets needs a path, an assembled program or text=")
    program = assemble(*paths, target=contents.target.name, **options)
    if _fingerprint(program) not in map(_fingerprint, contents.codelets):
        contents.codelets.append(program)


def _fingerprint(program: Program) -> Any:
    return program.functions, [
        (unit.name, [bytes(section.data) for section in unit.sections])
        for unit in units_of(program)
    ]
