"""Gives every chunk an address, by first fit. Blocks that are never live together may overlap.

Blocks with the same lifetime and constraints form a pool, which is placed as one. The tiles of a
gang simulate fastest when they use the same addresses, so each block first gets, on all tiles of a
gang, as much as its largest chunk there. Only where that does not fit is each tile packed alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ipusim._abi.memory import READ_AHEAD_BYTES, element_bounds
from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._graph.compiler.storage import MIN_ALIGNMENT, AllocationConstraints, Storage
from ipusim._graph.ir.runs import Flags, Integers, Runs, firsts, integers, offsets_within
from ipusim._machine.tiles import GANG

# A lifetime has one bit for each position in the program.
ALWAYS = -1

HIGH_ALIGNMENT = 16  # The AMP unit can then load a high block as weights.
_INFINITY = 1 << 50
_LISTED_VARIABLES = 8


class _Pool(NamedTuple):
    """Holds the lifetime and constraints that some blocks share, so that they are placed as one."""

    lifetime: int
    align: int
    interleaved: bool
    below: int
    sole_block: int  # This is the pool's one block if that is pinned or kept apart, or else -1.


def allocate(storage: Storage, lifetimes: Sequence[int]) -> None:
    """Sets `storage.addresses`, or raises `OutOfMemory` and leaves them to overflow the tiles."""
    constraints, hints = storage.constraints, storage.hints
    for block in constraints.high:
        _pin_at_top(storage, block)
    tiles = np.arange(storage.contents.tiles)
    attempts = [(constraints, GANG, False), (constraints, 1, False), (constraints, 1, True)]
    if hints.interleaved or hints.apart:
        granted = AllocationConstraints(**vars(constraints))
        granted.interleaved = constraints.interleaved | hints.interleaved
        granted.apart = constraints.apart | hints.apart
        attempts.insert(0, (granted, GANG, False))
    if movable := {pair for pair in storage.clashing if not constraints.pinned.keys() >= set(pair)}:
        best = attempts[0][0]
        attempts.insert(0, (replace(best, apart=best.apart | movable), GANG, False))
    storage.addresses = np.zeros(len(storage.blocks), np.int64)
    unplaced = np.ones(len(tiles), bool)
    for required, width, top_down in attempts:
        packing = _Packing(storage, lifetimes, required, unplaced, width, top_down)
        unplaced &= packing.place_all(storage.addresses)[tiles // width]
        if not unplaced.any():
            return
    if packing.clash:
        raise UsageError(packing.clash)
    bottom_up = _Packing(storage, lifetimes, constraints, unplaced, width=1, top_down=False)
    bottom_up.place_all(storage.addresses)
    raise out_of_memory(storage, lifetimes, unplaced)


def tight_addresses(storage: Storage, lifetimes: Sequence[int]) -> Integers:
    """Returns where allocated chunks would lie without the gaps that only buy speed."""
    everywhere, tight = np.ones(storage.contents.tiles, bool), storage.addresses.copy()
    packing = _Packing(storage, lifetimes, storage.constraints, everywhere, width=1, top_down=False)
    failed = packing.place_all(tight)
    return np.where(failed[storage.tiles], storage.addresses, tight)


def out_of_memory(storage: Storage, lifetimes: Sequence[int], failed: Flags) -> OutOfMemory:
    """Describes the fullest of some tiles, at its fullest moment."""
    totals = np.bincount(storage.tiles, storage.sizes, len(failed))
    tile = int(np.argmax(np.where(failed, totals, -1)))
    here = storage.tiles == tile
    chunks = list(zip(storage.sizes[here].tolist(), storage.blocks[here].tolist(), strict=True))
    by_lifetime: dict[int, int] = {}
    for size, block in chunks:
        by_lifetime[lifetimes[block]] = by_lifetime.get(lifetimes[block], 0) + size
    positions = max(lifetime.bit_length() for lifetime in by_lifetime)
    load = np.zeros(positions, np.int64)
    for lifetime, size in by_lifetime.items():
        load += size * live_positions(lifetime, positions)
    peak = int(np.argmax(load))
    live = sorted((c for c in chunks if lifetimes[c[1]] >> peak & 1), key=lambda c: -c[0])
    capacity = storage.contents.target.memory_bytes
    need = f"needs {load[peak]:,} bytes at once and has {capacity:,}"
    if load[peak] <= capacity:
        need += ", but gaps, alignment and memory element constraints take the rest"
    headline = f"tile {tile} is out of memory: it {need}"
    if failed.sum() > 1:
        headline += f" ({int(failed.sum()):,} tiles are too full)"
    lines = [headline, "the largest variables there:"]
    lines += [f"  {size:>11,}  {storage.names[block]}" for size, block in live[:_LISTED_VARIABLES]]
    return OutOfMemory("\n".join(lines), tile=tile, tiles=tuple(np.flatnonzero(failed).tolist()))


def live_positions(lifetime: int, positions: int) -> Flags:
    """Expands a lifetime into one flag for each position in the program."""
    data = (lifetime & (1 << positions) - 1).to_bytes(ceil_div(positions, 8), "little")
    return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[:positions] > 0


def _pin_at_top(storage: Storage, block: int) -> None:
    """Pins a block at the highest interleaved address that is free on all of its tiles, if any."""
    target, own = storage.contents.target, storage.blocks == block
    size = int(storage.sizes[own].max())
    addresses = np.zeros(len(own), np.int64)
    for other, pins in storage.constraints.pinned.items():
        addresses[slice(*np.searchsorted(storage.blocks, [other, other + 1]))] = pins
    near = np.isin(storage.tiles, storage.tiles[own]) & (addresses > 0)
    taken = Runs.of(addresses[near], storage.sizes[near]).union()
    ceilings = np.append(taken.starts, target.memory_end - READ_AHEAD_BYTES)
    candidates = (ceilings - size) & -HIGH_ALIGNMENT
    fits = candidates >= np.maximum(np.append(0, taken.ends), target.interleaved_base)
    if fits.any():
        storage.constraints.pinned[block] = int(candidates[fits][-1])


class _Packing:
    """Makes one attempt at first fit, on all units at once. A unit is `width` adjacent tiles."""

    def __init__(
        self,
        storage: Storage,
        lifetimes: Sequence[int],
        constraints: AllocationConstraints,
        tiles: Flags,
        width: int,
        top_down: bool,
    ) -> None:
        self._storage, self._constraints, self._top_down = storage, constraints, top_down
        self._target = storage.contents.target
        self._top = self._target.memory_end - READ_AHEAD_BYTES
        # A slice spares the first attempt a copy of every column.
        self._chunks = slice(None) if tiles.all() else tiles[storage.tiles]
        self._failed = np.zeros(ceil_div(len(tiles), width), bool)
        self._apart_from: dict[int, list[int]] = {}
        for pair in constraints.apart:
            for block, other in (pair, pair[::-1]):
                self._apart_from.setdefault(block, []).append(other)
        self._make_pools(lifetimes)
        self._find_live_ranges()
        self._measure(tiles, width)
        self.clash = ""

    def place_all(self, addresses: Integers) -> Flags:
        """Fills in the addresses of the chunks, and returns which units did not fit."""
        largest = self._sizes.max(axis=1, initial=0).tolist()

        def priority(index: int) -> tuple[bool, bool, int, bool, bool, int]:
            """Puts the most constrained pools first, and then the largest."""
            pool = self._pools[index]
            free = pool.sole_block not in self._constraints.pinned
            late = not (pool.interleaved and self._top_down)
            reserved = pool.sole_block in self._storage.reserved
            return (
                not reserved,
                free,
                pool.below,
                late,
                pool.lifetime != ALWAYS,
                -largest[index],
            )

        self._placed = np.zeros(len(self._pools), bool)
        for index in sorted(np.flatnonzero(largest).tolist(), key=priority):
            self._place(index)
        starts = self._starts.take(self._cells).repeat(self._chunk_counts)
        addresses[self._chunks] = np.add(starts, self._offsets, out=starts)
        return self._failed

    def _make_pools(self, lifetimes: Sequence[int]) -> None:
        constraints = self._constraints
        indexes: dict[tuple[int, int, bool, int, int], int] = {}
        special = {*constraints.align, *constraints.interleaved, *constraints.below}
        unpooled = {*self._apart_from, *constraints.pinned}
        self._pool_of_block = []
        for block, lifetime in enumerate(lifetimes):
            key = (lifetime, MIN_ALIGNMENT, False, self._top, -1)
            if block in special or block in unpooled:
                key = (
                    lifetime,
                    max(MIN_ALIGNMENT, constraints.align.get(block, 0)),
                    block in constraints.interleaved,
                    min(self._top, constraints.below.get(block, self._top)),
                    block if block in unpooled else -1,
                )
            self._pool_of_block.append(indexes.setdefault(key, len(indexes)))
        self._pools = [_Pool(*key) for key in indexes]

    def _find_live_ranges(self) -> None:
        """Finds where each pool is first and last live, and whether it is dead in between."""
        masks = [pool.lifetime for pool in self._pools]
        self._first = integers([(mask & -mask).bit_length() for mask in masks])
        self._last = integers(
            [_INFINITY if mask == ALWAYS else mask.bit_length() for mask in masks]
        )
        self._has_holes = np.array([not _is_shifted_mask(mask) for mask in masks], bool)

    def _measure(self, tiles: Flags, width: int) -> None:
        """Finds each pool's size on each unit, and each chunk's offset in its pool.

        The chunks of one block on one unit share a cell, which indexes [pool, unit] when flat.
        """
        storage = self._storage
        units = storage.tiles[self._chunks] // width
        blocks, sizes = storage.blocks[self._chunks], storage.sizes[self._chunks]
        shape = (len(self._pools), len(self._failed))
        self._starts, self._sizes = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        heads = np.flatnonzero(firsts(blocks, units))
        pools = integers(self._pool_of_block)[blocks[heads]]
        aligns = integers([pool.align for pool in self._pools])[pools]
        widths = round_up(np.maximum.reduceat(sizes, heads), aligns)
        cells = self._cells = pools * shape[1] + units[heads]
        order = np.argsort(cells, kind="stable")
        offsets = np.empty(len(heads), np.int64)
        offsets[order] = offsets_within(cells[order], widths[order])
        np.add.at(self._sizes.reshape(-1), cells, widths)
        self._chunk_counts = np.diff(heads, append=len(blocks))
        self._offsets = offsets.repeat(self._chunk_counts)
        for block, pins in self._constraints.pinned.items():
            here = slice(*np.searchsorted(blocks, [block, block + 1]))
            if not isinstance(pins, int):
                first = np.searchsorted(storage.blocks, block)
                pins = pins[tiles[storage.tiles[first : first + len(pins)]]]
            starts, ends = np.full(shape[1], _INFINITY), np.zeros(shape[1], np.int64)
            np.minimum.at(starts, units[here], pins)
            np.maximum.at(ends, units[here], pins + sizes[here])
            index = self._pool_of_block[block]
            self._starts[index], self._sizes[index] = starts, np.maximum(ends - starts, 0)
            self._offsets[here] = pins - starts[units[here]]

    def _place(self, index: int) -> None:
        pool, target = self._pools[index], self._target
        units = np.flatnonzero(self._sizes[index])
        sizes = self._sizes[index, units]
        starts, ends = self._obstacles(index, units)
        floor = target.interleaved_base if pool.interleaved else target.memory_base
        ceiling = pool.below
        if pool.sole_block in self._constraints.pinned:
            at, ceiling = self._starts[index, units], target.memory_end
            clashes = ((starts < at + sizes) & (ends > at)).any(axis=0)
            clashes |= (at < floor) | (at + sizes > ceiling)
            self._failed[units[clashes]] = True
            is_field = self._storage.categories[pool.sole_block] in ("message", "outputEdge")
            if clashes.any() and is_field and not self.clash:
                self.clash = (
                    f"{self._storage.names[pool.sole_block]} cannot lie at {at[clashes][0]:#x} on"
                    f" tile {units[clashes][0]}: that is outside the memory open to it, or in use"
                    " by code, stacks or another pinned field"
                )
        elif pool.interleaved and self._top_down:
            at = -_first_fit(-ends, -starts, sizes, -ceiling, pool.align) - sizes
        else:
            at = _first_fit(starts, ends, sizes, floor, pool.align)
        self._failed[units[(at < floor) | (at + sizes > ceiling)]] = True
        self._starts[index, units] = at
        self._placed[index] = True

    def _obstacles(self, index: int, units: Integers) -> tuple[Integers, Integers]:
        """Returns the ranges, as [obstacle, unit], that a pool must keep out of."""
        pool = self._pools[index]
        near = (
            self._placed & (self._first <= self._last[index]) & (self._last >= self._first[index])
        )
        for other in np.flatnonzero(near & (self._has_holes | self._has_holes[index])).tolist():
            near[other] = bool(self._pools[other].lifetime & pool.lifetime)
        apart_from = [
            self._pool_of_block[block] for block in self._apart_from.get(pool.sole_block, ())
        ]
        apart_from = [other for other in apart_from if self._placed[other]]
        cells = np.ix_(np.append(integers(apart_from), np.flatnonzero(near)), units)
        starts, sizes = self._starts[cells], self._sizes[cells]
        ends = starts + sizes
        if apart_from:
            kept = slice(len(apart_from))
            starts[kept], ends[kept] = element_bounds(self._target, starts[kept], ends[kept])
        return np.where(sizes, starts, 0), np.where(sizes, ends, 0)


def _is_shifted_mask(lifetime: int) -> bool:
    """Returns whether the set bits are contiguous, so that the lifetime has no holes."""
    lowest_bit = lifetime & -lifetime
    return (lifetime + lowest_bit) & lifetime == 0


def _first_fit(
    starts: Integers, ends: Integers, sizes: Integers, floor: int, align: int
) -> Integers:
    """Finds on each unit the lowest address from `floor` at which `sizes` clears the obstacles."""
    edge = np.ones((1, len(sizes)), np.int64)
    order, units = np.argsort(starts, axis=0), np.arange(len(sizes))
    taken = np.maximum.accumulate(np.concatenate([edge * floor, ends[order, units]]), axis=0)
    candidates: Integers = round_up(taken, align)
    fits = candidates + sizes <= np.concatenate([starts[order, units], edge * _INFINITY])
    return integers(candidates[np.argmax(fits, axis=0), units])
