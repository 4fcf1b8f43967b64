"""Named pieces of tile memory, and the banks that they lie in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ipusim._base.target import BANK_BYTES, Target


class Region(NamedTuple):
    """Bytes with one purpose."""

    name: str  # "x", "rows[2]", "the stack of worker 3"
    address: int
    size: int
    kind: str  # "input", "output", "inout", "table", "state", "stack" or "scratch"
    field: str | None = None  # the field of the state that leads here

    @property
    def end(self) -> int:
        return self.address + self.size


def region_at(regions: Iterable[Region], address: int, slack: int = 0) -> Region | None:
    """The region that holds an address, or else the one that it overshoots by under `slack`."""
    near = [region for region in regions if region.address <= address < region.end + slack]
    # Of overlapping regions, the one that starts nearest.
    return max(near, key=lambda region: (address < region.end, region.address), default=None)


def elements_around(target: Target, start: int, end: int) -> tuple[int, int]:
    """The range widened to whole memory elements: banks, or pairs of them where interleaved."""

    def element_bytes(address: int) -> int:
        return BANK_BYTES if address < target.interleaved_base else 2 * BANK_BYTES

    last = max(start, end - 1)
    return start - start % element_bytes(start), (last | (element_bytes(last) - 1)) + 1


def bank_of(target: Target, address: int) -> int:
    linear = (min(address, target.interleaved_base) - target.memory_base) // BANK_BYTES
    if address < target.interleaved_base:
        return linear
    return linear + 2 * ((address - target.interleaved_base) // (2 * BANK_BYTES)) + address // 8 % 2
