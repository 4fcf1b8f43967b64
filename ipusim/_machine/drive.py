"""Hands a chip's gangs to the threads that run them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ipusim._machine.core import CoreFunction
from ipusim._machine.hot_loops import HotLoop

_core_run = CoreFunction("ipu_run")
_core_claim = CoreFunction("ipu_claim")


def _drive_gangs(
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
        if not _core_run(handle, gang, budget):
            index = _core_claim(claimed.ctypes.data)
        budget -= spent[gang] - before
    return index


# Nearly all of this loop's time is the core's, so numba waits until its loading hardly shows.
drive_gangs = HotLoop(_drive_gangs, patience=10.0)
