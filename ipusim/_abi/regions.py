"""Names pieces of tile memory, for error messages and the sanitizer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Region(NamedTuple):
    """A region is a range of bytes with one purpose."""

    name: str  # "x", "rows[2]", "the stack of worker 3"
    address: int
    size: int
    kind: str  # "input", "output", "inout", "table", "state", "stack" or "scratch"
    field: str | None = None  # the field of the state that leads here
    element_size: int = 0  # where it is known

    @property
    def end(self) -> int:
        return self.address + self.size


def region_at(regions: Iterable[Region], address: int, slack: int = 0) -> Region | None:
    """Returns the region that holds an address, or else one that it overshoots by under `slack`."""
    near = [region for region in regions if region.address <= address < region.end + slack]
    # Of overlapping regions, the one that starts nearest.
    return max(near, key=lambda region: (address < region.end, region.address), default=None)
