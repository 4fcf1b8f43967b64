"""Digests that change whenever a dispatch's result could."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import ipusim
from ipusim._abi.fields import Output, Sharded, shards_of, spec_of
from ipusim._sweep.dispatch import Task

_PACKAGE = Path(ipusim.__file__).parent


@cache
def sources_digest() -> str:
    """Of the simulator's sources. It is the same on every machine that has this ipusim."""
    sources = [path for path in _PACKAGE.rglob("[!.]*") if path.suffix in (".py", ".S", ".h")]
    return f"{ipusim.__version__}+{_files_digest(sources)[:12]}"


def fingerprint(task: Task) -> str:
    """Of the simulator, and of the task's code, data and settings."""
    digest = hashlib.sha256(f"{sources_digest()} {_core_digest()}".encode())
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


@cache
def _core_digest() -> str:
    return _files_digest((_PACKAGE / "_machine").glob("_core.*"))


def _files_digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
