"""Drives gangs from a numba loop, and lets numba call the core's functions.

Pointers and a chip's handle are passed as integers.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from enum import EnumMeta
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numpy.typing import NDArray

from ipusim._machine.core import ffi, lib

Function = TypeVar("Function", bound=Callable[..., Any])


def _external(name: str, arguments: int, returns: Any = numba.int64) -> Any:
    """Binds a core function by its symbol, because cached code cannot hold a cffi pointer."""
    llvmlite.binding.add_symbol(name, int(ffi.cast("uintptr_t", ffi.addressof(lib, name))))
    return numba.types.ExternalFunction(name, returns(*[numba.int64] * arguments))


core_start = _external("ipu_start", 5, numba.void)
core_run = _external("ipu_run", 3)
core_move = _external("ipu_move", 3)
core_write_spans = _external("ipu_write_spans", 4)
core_read_spans = _external("ipu_read_spans", 4)
_core_claim = _external("ipu_claim", 1)


def _digest_constants(namespace: dict[str, Any]) -> str:
    """Hashes those of a module's globals that numba would build into machine code."""
    constants: dict[str, object] = {}
    for name, value in namespace.items():
        if isinstance(value, int | float):
            constants[name] = value
        elif isinstance(value, EnumMeta):
            constants[name] = dict(value.__members__)
        elif isinstance(value, numba.types.ExternalFunction):
            constants[name] = value.symbol, value.sig
        elif isinstance(value, type) and hasattr(value, "_fields"):
            constants[name] = value._fields
    return hashlib.sha256(repr(constants).encode()).hexdigest()[:8]


def compiled(function: Function) -> Function:
    """Compiles a function without the GIL, and caches it on disk where any folder allows that.

    numba watches only the function's own file, and names its cache after the function. So the name
    gains a digest of the constants that the module has imported.
    """
    function.__qualname__ += f"_{_digest_constants(function.__globals__)}"
    try:
        return cast(Function, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True)(function))


@compiled
def drive_gangs(
    handle: int,
    gangs: NDArray[np.int64],
    claimed: NDArray[np.int64],
    index: int,
    spent: NDArray[np.int64],
    budget: int,
) -> int:
    """Runs gangs to their end, one after another, until about `budget` tile cycles are `spent`.

    Threads share `claimed`, which counts the gangs handed out. Returns the index in `gangs` to go
    on from, which is past the end once none is left; the first call passes -1.
    """
    if index < 0:
        index = _core_claim(claimed.ctypes.data)
    while budget > 0 and index < len(gangs):
        gang = gangs[index]
        before = spent[gang]
        if not core_run(handle, gang, budget):
            index = _core_claim(claimed.ctypes.data)
        budget -= spent[gang] - before
    return index
