"""Pins resident buffers: variables that stay in tile memory from one graph to the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ipusim._abi.memory import element_bounds
from ipusim._base.target import Target
from ipusim._graph.compiler.allocation import HIGH_ALIGNMENT
from ipusim._graph.compiler.storage import MIN_ALIGNMENT, Storage
from ipusim._graph.ir.runs import OFFSET_BITS, Integers, Runs
from ipusim._graph.ir.variables import Variable


class Footprint:
    """Says where an allocated variable lies. Equal variables at equal addresses have one `digest`.

    `start` and `end` bound it on its first tile, and on all of them if it `is_uniform`.
    """

    def __init__(self, storage: Storage, variable: Variable) -> None:
        self.name, self.dtype, self.shape = variable.name, variable.dtype, variable.shape
        mapping = variable.mapping()
        self.mapping = mapping._replace(starts=mapping.starts - variable.base)
        places, sizes, _ = storage.locate(Runs.of(variable.base, variable.size))
        self.spans = storage.spans(places, sizes)
        block = variable.base >> OFFSET_BITS
        chunks = storage.blocks == block
        self.tiles, self.sizes = storage.tiles[chunks], storage.sizes[chunks]
        self.addresses = storage.addresses[chunks]
        self.start, self.end = int(self.addresses[0]), int(self.addresses[0] + self.sizes[0])
        self.is_uniform = not (np.ptp(self.addresses) or np.ptp(self.sizes))
        self.alignment = HIGH_ALIGNMENT if block in storage.constraints.pinned else MIN_ALIGNMENT
        self.tile_key = self.tiles.tobytes()
        self.digest = hash((self.name, self.dtype, self.shape, self.spans.tobytes()))

    def shares_element(self, other: Footprint, target: Target) -> bool:
        """Returns whether the two have a memory element in common on any tile."""
        _, ours, theirs = np.intersect1d(self.tiles, other.tiles, return_indices=True)
        starts, others = self.addresses[ours], other.addresses[theirs]
        low, high = element_bounds(target, starts, starts + self.sizes[ours])
        return bool(((others < high) & (low < others + other.sizes[theirs])).any())

    def adjoins(self, later: Footprint) -> bool:
        """Returns whether only padding parts this from a later footprint on the same tiles."""
        alignment = min(self.alignment, later.alignment)
        if self.is_uniform and later.is_uniform:
            return later.start - self.end < alignment
        gaps = later.addresses - self.addresses - self.sizes
        return bool(gaps.min() >= 0 and gaps.max() < alignment)


class _Reservation(NamedTuple):
    """Marks one interval of memory as occupied on each of some tiles."""

    name: str
    tiles: Integers
    sizes: Integers
    addresses: Integers


class Residents:
    """Pins the allocations of earlier graphs while this one compiles.

    `stored` has a set of footprints for each set of tiles. `attached` gives the variable by which
    this graph uses each, if it does. `kept` lists the variables that become resident; with `high`,
    they go to the top of interleaved memory if there is room, and with `apart`, they share no
    memory element with an attached one. No data lies below `floor`, which leaves room for the code
    of later graphs.
    """

    def __init__(
        self,
        floor: int,
        stored: Sequence[Set[Footprint]],
        attached: Mapping[Footprint, int],
        kept: Sequence[int],
        *,
        high: bool = False,
        apart: bool = False,
    ) -> None:
        self.floor, self._kept, self._high, self._apart = floor, kept, high, apart
        self._attached = {index: footprint.addresses for footprint, index in attached.items()}
        self._reservations = [
            reservation for alike in stored for reservation in _coalesce(alike - set(attached))
        ]

    def pin(self, storage: Storage) -> Runs:
        """Adds the allocation constraints, and returns the bytes that must outlive the graph."""
        for variable, addresses in self._attached.items():
            storage.pin_resident(variable, addresses)
        for name, tiles, sizes, addresses in self._reservations:
            block, _ = storage.add_block(name, "variable", tiles, sizes)
            storage.constraints.pinned[block] = addresses
        if self._high:
            storage.constraints.high += self._kept
        if self._apart:
            storage.constraints.apart.update(product(self._kept, self._attached))
        kept = [storage.variables[index] for index in self._kept]
        return Runs.of([v.base for v in kept], [v.size for v in kept])


def _coalesce(footprints: Set[Footprint]) -> Iterator[_Reservation]:
    """Merges neighbours on one set of tiles, since each reservation costs the allocator time."""
    runs: list[list[Footprint]] = []
    for footprint in sorted(footprints, key=attrgetter("start")):
        if not runs or not runs[-1][-1].adjoins(footprint):
            runs.append([])
        runs[-1].append(footprint)
    for run in runs:
        first, last = run[0], run[-1]
        name = first.name if first is last else "several arrays"
        sizes = last.addresses + last.sizes - first.addresses
        yield _Reservation(name, first.tiles, sizes, first.addresses)
