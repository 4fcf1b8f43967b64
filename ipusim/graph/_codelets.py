"""The codelets of a graph: the user's, and our own, which are assembled when first used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ipusim import _asm, _kernels
from ipusim._errors import UsageError
from ipusim._target import Target
from ipusim.graph._contents import Contents


def library(path: str, target: Target, defines: Mapping[str, Any] | None = None) -> _asm.Program:
    """One of our own kernels, by its path under `_kernels`."""
    return _assemble_once(path, target, tuple(sorted((defines or {}).items())))


@cache
def _assemble_once(path: str, target: Target, defines: tuple[tuple[str, Any], ...]) -> _asm.Program:
    source = Path(_kernels.__file__).parent / path
    return _asm.assemble(source, defines=dict(defines), target=target.name)


def load(contents: Contents, paths: Sequence[Any], **options: Any) -> None:
    """Adds the user's codelets to a graph. Adding the same code twice changes nothing."""
    if not paths and options["text"] is None:
        raise UsageError("add_codelets needs a path, an assembled program or text=")
    program = _asm.assemble(*paths, target=contents.target.name, **options)
    if _fingerprint(program) not in map(_fingerprint, contents.codelets):
        contents.codelets.append(program)


def _fingerprint(program: _asm.Program) -> Any:
    return program.functions, [
        (unit.name, [bytes(section.data) for section in unit.sections]) for unit in program._units
    ]
