"""Digests that change whenever a dispatch's result could."""

from __future__ import annotations

import hashlib
import os
import pickle
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import ipusim
from ipusim._abi.fields import Output, Sharded, shards_of, spec_of
from ipusim._machine import core
from ipusim._sweep.dispatch import Task

_PACKAGE = Path(ipusim.__file__).parent


@cache
def sources_digest() -> str:
    """Hashes the package and the core's sources, alike on every machine that has this ipusim."""
    digest = hashlib.sha256(core.SOURCE_DIGEST.encode())
    for path in sorted(_PACKAGE.rglob("*")):
        name = path.relative_to(_PACKAGE)
        if path.is_file() and _is_source(name):
            digest.update(os.fsencode(name.as_posix()) + hashlib.sha256(path.read_bytes()).digest())
    return f"{ipusim.__version__}+{digest.hexdigest()[:12]}"


def _is_source(name: Path) -> bool:
    """Returns whether a file is the same in every installation, unlike caches and built code."""
    # A checkout keeps the tables of `_isa` outside the package, and the core's digest covers them.
    if name.suffix == ".so" or name.parts[0] == "_isa":
        return False
    return not any(part == "__pycache__" or part.startswith(".") for part in name.parts)


def fingerprint(task: Task) -> str:
    """Hashes the simulator together with a task's code, data and settings."""
    digest = hashlib.sha256(sources_digest().encode())
    pickler = _Canonical(SimpleNamespace(write=digest.update), protocol=5)
    # With no memo, equal values give equal bytes whether or not they are one object.
    pickler.fast = True
    pickler.dump(task)
    return digest.hexdigest()


class _Canonical(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Output):  # its array gives just a shape, and may be np.empty
            spec = spec_of(value)
            return Output, (spec._replace(value=_outline(spec.value)),)
        return NotImplemented


def _outline(value: Any) -> Any:
    if isinstance(value, Sharded):
        return "sharded", _outline(shards_of(value))
    if isinstance(value, list | tuple):
        return list(map(_outline, value))
    return (value.dtype, value.shape) if isinstance(value, np.ndarray) else value
