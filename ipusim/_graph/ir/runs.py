"""Computes with arrays of intervals, which stand in for elements throughout the compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._base.errors import UsageError

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

# A byte of a graph is named by `variable << OFFSET_BITS | offset`.
OFFSET_BITS = 36
OFFSET_MASK = (1 << OFFSET_BITS) - 1

# Each takes some hundred bytes of the host's memory while a graph is compiled.
MAX_INTERVALS = 2**25


def integers(values: Any) -> Integers:
    """Returns the values as an array of int64."""
    return np.asarray(values, np.int64)


def join(parts: Sequence[Any]) -> Integers:
    """Concatenates arrays of integers, of which there may be none."""
    return integers(np.concatenate(parts)) if len(parts) else np.zeros(0, np.int64)


def starts_of(sizes: Integers) -> Integers:
    """Returns where each of `sizes` begins when they are laid end to end."""
    return np.cumsum(sizes) - sizes


def expand(counts: Integers) -> tuple[Integers, Integers]:
    """Returns every pair (i, k) with k < counts[i], in order."""
    if (total := int(counts.sum())) > MAX_INTERVALS:
        raise UsageError(
            f"a view falls into {total:,} separate intervals, and the limit is {MAX_INTERVALS:,};"
            " one that transposes or broadcasts the last axis has an interval for each element"
        )
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - starts_of(counts)[rows]


def firsts(*keys: Integers) -> Flags:
    """Marks each row in which some key differs from the row before."""
    marks = np.zeros(len(keys[0]), bool)
    marks[:1] = True
    for key in keys:
        marks[1:] |= key[1:] != key[:-1]
    return marks


def distinct(values: Integers) -> Integers:
    """Returns the sorted, distinct values. It beats `np.unique` on nearly sorted input."""
    ordered = np.sort(values[firsts(values)], kind="stable")
    return ordered[firsts(ordered)]


def sums(groups: Integers, values: Any, count: int) -> Integers:
    """Adds up the values of each of `count` groups."""
    return np.bincount(groups, values, count).astype(np.int64)


def offsets_within(groups: Integers, sizes: Integers) -> Integers:
    """Lays sizes end to end like `starts_of`, but from zero in each run of equal `groups`."""
    starts = starts_of(sizes)
    return starts - np.maximum.accumulate(np.where(firsts(groups), starts, 0))


class Runs(NamedTuple):
    """Lists intervals, none empty, in a meaningful order. Each belongs to a region, its owner."""

    starts: Integers
    sizes: Integers
    owners: Integers

    @classmethod
    def of(cls, starts: Any, sizes: Any, owners: Any = 0) -> Runs:
        """Broadcasts the three together and drops the empty intervals."""
        runs = cls(*np.broadcast_arrays(*(np.ravel(integers(a)) for a in (starts, sizes, owners))))
        return runs if runs.sizes.all() else runs.where(runs.sizes > 0)

    @classmethod
    def joined(cls, parts: Sequence[Runs]) -> Runs:
        """Concatenates lists of intervals."""
        if len(parts) < 2:
            return parts[0] if parts else NOTHING
        return cls(*(join([part[column] for part in parts]) for column in range(3)))

    @property
    def ends(self) -> Integers:
        return self.starts + self.sizes

    def where(self, which: Flags | Integers | slice) -> Runs:
        """Returns the intervals that an index or a mask selects."""
        return Runs(self.starts[which], self.sizes[which], self.owners[which])

    def scaled(self, factor: int) -> Runs:
        """Multiplies starts and sizes, as from elements to bytes."""
        return Runs(self.starts * factor, self.sizes * factor, self.owners)

    def in_order(self) -> Runs:
        """Returns the intervals sorted by their starts."""
        if (self.starts[1:] >= self.starts[:-1]).all():
            return self
        return self.where(np.argsort(self.starts))

    def merged(self) -> Runs:
        """Joins each interval to the one before, if it continues it for the same owner."""
        new = firsts(self.owners)
        new[1:] |= self.starts[1:] != self.ends[:-1]
        if new.all():
            return self
        heads = np.flatnonzero(new)
        return Runs(self.starts[heads], np.add.reduceat(self.sizes, heads), self.owners[heads])

    def union(self) -> Runs:
        """Returns the covered points as disjoint intervals in rising order, with no owners."""
        if len(self.starts) < 2:
            return self
        starts, ends = np.sort(self.starts), np.sort(self.ends)
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        starts = starts[np.append(0, gaps + 1)]
        return Runs(starts, ends[np.append(gaps, -1)] - starts, np.zeros_like(starts))

    def cut(self, edges: Integers) -> tuple[Runs, Integers]:
        """Cuts at rising `edges`, the first of which is below or at every start.

        Also gives, for each piece, the index of the last edge at or before it.
        """
        ends = self.ends
        cells = np.searchsorted(edges, self.starts, "right") - 1
        crossing = np.flatnonzero(ends > _edge_at(edges, cells + 1))
        if not len(crossing):
            return self, cells
        counts = np.ones(len(cells), np.int64)
        counts[crossing] = np.searchsorted(edges, ends[crossing]) - cells[crossing]
        rows, steps = expand(counts)
        cells = cells[rows] + steps
        starts = np.maximum(self.starts[rows], edges[cells])
        sizes = np.minimum(ends[rows], _edge_at(edges, cells + 1)) - starts
        return Runs(starts, sizes, self.owners[rows]), cells

    def cut_every(self, period: int) -> Runs:
        """Cuts at the multiples of `period`."""
        first = self.starts // period
        counts = (self.ends - 1) // period - first + 1
        if (counts == 1).all():
            return self
        rows, steps = expand(counts)
        floors = (first[rows] + steps) * period
        starts = np.maximum(self.starts[rows], floors)
        return Runs(
            starts, np.minimum(self.ends[rows], floors + period) - starts, self.owners[rows]
        )

    def touching(self, disjoint: Runs) -> Flags:
        """Returns which intervals share a point with `disjoint`, which are in rising order."""
        following = np.searchsorted(disjoint.ends, self.starts, "right")
        return _edge_at(disjoint.starts, following) < self.ends


NOTHING = Runs.of([], [], [])


def _edge_at(edges: Integers, indexes: Integers) -> Integers:
    """Returns `edges[indexes]`, as if one more edge lay beyond everything."""
    beyond = np.iinfo(np.int64).max
    if not len(edges):
        return np.full(len(indexes), beyond)
    found = edges.take(indexes, mode="clip")
    found[indexes == len(edges)] = beyond
    return found


def first_overlap(ordered: Runs) -> int | None:
    """Returns the first i at which sorted interval i overlaps the next, if there is one."""
    clashes = np.flatnonzero(ordered.starts[1:] < ordered.ends[:-1])
    return int(clashes[0]) if len(clashes) else None


def paint(runs: Runs) -> Runs:
    """Returns disjoint intervals in rising order. Where `runs` overlap, the last owner wins."""
    ordered = runs.in_order()
    if first_overlap(ordered) is None:
        return ordered.merged()
    edges = distinct(join([runs.starts, runs.ends]))
    pieces, cells = Runs(runs.starts, runs.sizes, np.arange(len(runs.starts))).cut(edges)
    winners = np.full(len(edges), -1)
    np.maximum.at(winners, cells, pieces.owners)
    painted = np.flatnonzero(winners >= 0)
    return Runs(edges[painted], np.diff(edges)[painted], runs.owners[winners[painted]]).merged()


def pair_up(left: Runs, right: Runs) -> tuple[Integers, Integers, Integers]:
    """Cuts two lists of the same total size into matching pieces: both starts, and the sizes."""
    if np.array_equal(left.sizes, right.sizes):
        return left.starts, right.starts, left.sizes
    left_at, right_at = starts_of(left.sizes), starts_of(right.sizes)
    pieces, cells = Runs(left_at, left.sizes, left.starts - left_at).cut(right_at)
    shifts = right.starts - right_at
    return pieces.starts + pieces.owners, pieces.starts + shifts[cells], pieces.sizes
