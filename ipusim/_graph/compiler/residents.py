"""Pins resident buffers: variables that stay in tile memory from one graph to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ipusim._graph.compiler.storage import MIN_ALIGNMENT, Storage
from ipusim._graph.ir.runs import OFFSET_BITS, Integers, Runs
from ipusim._graph.ir.variables import Variable


class ResidentBuffer:
    """Keeps an allocated variable at its addresses for as long as this object lives."""

    def __init__(self, storage: Storage, variable: Variable) -> None:
        self.name, self.dtype, self.shape = variable.name, variable.dtype, variable.shape
        mapping = variable.mapping()
        self.mapping = mapping._replace(starts=mapping.starts - variable.base)
        places, sizes, _ = storage.locate(Runs.of(variable.base, variable.size))
        self.spans = storage.spans(places, sizes)
        chunks = storage.blocks == variable.base >> OFFSET_BITS
        self.tiles, self.sizes = storage.tiles[chunks], storage.sizes[chunks]
        self.addresses = storage.addresses[chunks]


class _Reservation(NamedTuple):
    """Marks one interval of memory as occupied on each of some tiles."""

    name: str
    tiles: Integers
    sizes: Integers
    addresses: Integers


class ResidentBuffers:
    """Pins the allocations of earlier graphs while this one compiles.

    `attached` gives the variable by which this graph uses each of `stored`, if it does. `kept`
    lists the variables that become resident; with `high`, they go to the top of interleaved memory
    if there is room. No data lies below `floor`, which leaves room for the code of later graphs.

    This object refers to no `ResidentBuffer`, so an error's traceback keeps no tile memory in use.
    """

    def __init__(
        self,
        floor: int,
        stored: Sequence[ResidentBuffer],
        attached: Mapping[ResidentBuffer, int],
        kept: Sequence[int],
        *,
        high: bool = False,
    ) -> None:
        self.floor, self._kept, self._high = floor, kept, high
        self._attached = {index: buffer.addresses for buffer, index in attached.items()}
        self._reservations = _coalesce([buffer for buffer in stored if buffer not in attached])

    def pin(self, storage: Storage) -> Runs:
        """Adds the allocation constraints, and returns the bytes that must outlive the graph."""
        for variable, addresses in self._attached.items():
            storage.pin_resident(variable, addresses)
        for name, tiles, sizes, addresses in self._reservations:
            block, _ = storage.add_block(name, "variable", tiles, sizes)
            storage.constraints.pinned[block] = addresses
        if self._high:
            storage.constraints.high += self._kept
        kept = [storage.variables[index] for index in self._kept]
        return Runs.of([v.base for v in kept], [v.size for v in kept])


def _coalesce(buffers: Sequence[ResidentBuffer]) -> list[_Reservation]:
    """Merges neighbours on the same tiles, since each reservation costs the allocator time."""
    merged: list[_Reservation] = []
    for buffer in sorted(buffers, key=lambda each: (each.tiles.tobytes(), each.addresses[0])):
        if merged and np.array_equal((last := merged[-1]).tiles, buffer.tiles):
            gaps = buffer.addresses - last.addresses - last.sizes
            if gaps.min() >= 0 and gaps.max() < MIN_ALIGNMENT:
                sizes = last.sizes + gaps + buffer.sizes
                merged[-1] = last._replace(name="several arrays", sizes=sizes)
                continue
        merged.append(_Reservation(buffer.name, buffer.tiles, buffer.sizes, buffer.addresses))
    return merged
