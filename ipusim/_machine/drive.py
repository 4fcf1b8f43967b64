"""The numba loop that drives gangs, and the core's functions as numba can call them.

Pointers and a chip's handle are passed as integers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numpy.typing import NDArray

from ipusim._machine.core import ffi, lib

Function = TypeVar("Function", bound=Callable[..., Any])


def _external(name: str, arguments: int, returns: Any = numba.int64) -> Any:
    """A cached function cannot hold a cffi pointer, so it links to the core by symbol."""
    llvmlite.binding.add_symbol(name, int(ffi.cast("uintptr_t", ffi.addressof(lib, name))))
    return numba.types.ExternalFunction(name, returns(*[numba.int64] * arguments))


core_start = _external("ipu_start", 5, numba.void)
core_run = _external("ipu_run", 3)
core_move = _external("ipu_move", 3)
core_write_spans = _external("ipu_write_spans", 4)
core_read_spans = _external("ipu_read_spans", 4)
_core_claim = _external("ipu_claim", 1)


def compiled(function: Function) -> Function:
    """Compiles without the GIL, and keeps the result on disk where any folder allows it."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True)(function))


@compiled
def drive_gangs(
    handle: int,
    gangs: NDArray[np.int64],
    claimed: NDArray[np.int64],
    place: int,
    spent: NDArray[np.int64],
    budget: int,
) -> int:
    """Runs gangs to their end, one after another, until about `budget` tile cycles are `spent`.

    Threads share `claimed`, which counts the gangs handed out. Returns the place in `gangs` to go
    on from, which is past the end once none is left; the first call passes -1.
    """
    if place < 0:
        place = _core_claim(claimed.ctypes.data)
    while budget > 0 and place < len(gangs):
        gang = gangs[place]
        before = spent[gang]
        if not core_run(handle, gang, budget):
            place = _core_claim(claimed.ctypes.data)
        budget -= spent[gang] - before
    return place
