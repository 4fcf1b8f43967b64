"""The rules of tile memory that every allocator obeys: banks, memory elements and read-ahead."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from ipusim._base.target import BANK_BYTES, Target

# Pipelined loops load past the end of their data, so this much after a buffer must be readable.
READ_AHEAD_BYTES = 64


@overload
def element_bounds(target: Target, start: int, end: int) -> tuple[int, int]: ...
@overload
def element_bounds(target: Target, start: Any, end: Any) -> tuple[Any, Any]: ...
def element_bounds(target: Target, start: Any, end: Any) -> tuple[Any, Any]:
    """Widens a range of addresses, or an array of ranges, to whole memory elements.

    A memory element is one bank, or a pair of banks in interleaved memory. An empty range counts
    as lying in the element of its start.
    """
    last = np.maximum(start, end - 1) if isinstance(start, np.ndarray) else max(start, end - 1)
    return start & -_element_bytes(target, start), (last | (_element_bytes(target, last) - 1)) + 1


def bank_of(target: Target, address: int) -> int:
    """Returns the number of the bank that holds an address."""
    linear = (min(address, target.interleaved_base) - target.memory_base) // BANK_BYTES
    if address < target.interleaved_base:
        return linear
    return linear + 2 * ((address - target.interleaved_base) // (2 * BANK_BYTES)) + address // 8 % 2


def _element_bytes(target: Target, address: Any) -> Any:
    if isinstance(address, np.ndarray):
        return np.where(address < target.interleaved_base, BANK_BYTES, 2 * BANK_BYTES)
    return BANK_BYTES if address < target.interleaved_base else 2 * BANK_BYTES
