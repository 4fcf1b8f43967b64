"""Maps positions in a view to positions in the graph's variables.

A view is strides over a flat source. The source is the variables themselves, another view (after a
reshape that strides cannot express), or a table of intervals. Everything here counts in elements.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ipusim._graph.ir.runs import Integers, Runs, expand, integers, starts_of

Shape = tuple[int, ...]
# This is a View, or a plain tuple with the same fields.
Strided = tuple["Source | None", int, Shape, Shape]

# Views nested more deeply are worked out into a table, so that no chain exhausts the stack.
_MAX_DEPTH = 24
_WORTH_AN_ARRAY = 100


class View(NamedTuple):
    """Shows a source through an offset, a shape and strides. A source of None is the variables."""

    source: Source | None
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def whole(cls, source: Source | None, shape: Shape, offset: int = 0) -> View:
        """Returns the row-major view of a source."""
        return cls(source, offset, shape, dense_strides(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def depth(self) -> int:
        return self.source.depth if self.source else 0

    def is_dense(self) -> bool:
        """Returns whether the view is one interval of its source."""
        return _is_dense(self.shape, self.strides)

    def select(self, runs: Runs) -> Runs:
        """Returns where intervals of the flattened view lie among the variables."""
        inside = self.within_source(runs)
        return self.source.select(inside) if self.source else inside

    def everything(self) -> Runs:
        """Returns where all of the view's elements lie among the variables."""
        return self.select(Runs.of(0, self.size))

    def within_source(self, runs: Runs) -> Runs:
        """Returns where intervals of the flattened view lie in its own source."""
        axes = _collapse(self.shape, self.strides)
        dense = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
        if not axes or not len(runs.starts):
            return Runs(runs.starts + self.offset, runs.sizes, runs.owners)
        pieces = runs.cut_every(dense)
        index, places = np.divmod(pieces.starts, dense)
        places += self.offset
        for length, stride in axes[:0:-1]:
            index, digit = np.divmod(index, length)
            places += digit * stride
        return Runs(places + index * axes[0][1], pieces.sizes, pieces.owners)

    def permuted(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(values[a] for a in axes) for values in (self.shape, self.strides))
        return View(self.source, self.offset, shape, strides)

    def in_source_order(self) -> View:
        """Returns the same elements, each once, in the order that has the fewest intervals."""
        axes = sorted(zip(map(abs, self.strides), self.shape, strict=True), reverse=True)
        back = sum(s * (n - 1) for s, n in zip(self.strides, self.shape, strict=True) if s < 0)
        shape = tuple(length for stride, length in axes if stride or not length)
        strides = tuple(stride for stride, length in axes if stride or not length)
        return View(self.source, self.offset + back, shape, strides)

    def reshaped(self, shape: Shape) -> View:
        """Returns the view in another shape, over a flattened source if strides cannot do it."""
        strides = _restride(self, shape) if self.size else dense_strides(shape)
        if strides is not None:
            return View(self.source, self.offset, shape, strides)
        return View.whole(_shallow(Flattened(self)), shape)


class Source:
    """Presents some of the variables' elements as one flat sequence."""

    depth = 1

    def select(self, runs: Runs) -> Runs:
        """Returns where intervals of the sequence lie among the variables."""
        positions, shifts = self._index
        pieces, cells = runs.cut(positions)
        return Runs(pieces.starts + shifts[cells], pieces.sizes, pieces.owners)

    def intervals(self) -> Runs:
        """Works out where the whole sequence lies among the variables."""
        raise NotImplementedError

    @cached_property
    def _index(self) -> tuple[Integers, Integers]:
        """Gives where each interval begins in the sequence, and how far it lies from there."""
        starts, sizes, _ = self.intervals()
        positions = starts_of(sizes)
        return positions, starts - positions


class Table(Source):
    """Lists a source's intervals explicitly."""

    def __init__(self, runs: Runs) -> None:
        self._runs = Runs(runs.starts, runs.sizes, np.zeros_like(runs.starts)).merged()

    def intervals(self) -> Runs:
        return self._runs


class Flattened(Source):
    """Makes a source of a view's elements, in row-major order."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.depth = view.depth + 1

    def select(self, runs: Runs) -> Runs:
        return self._view.select(runs)

    def intervals(self) -> Runs:
        return self._view.everything()


class Concatenated(Source):
    """Makes a source of views that are joined along an axis."""

    def __init__(self, parts: Sequence[View], axis: int) -> None:
        self._parts = [part for part in parts if part.size]
        self._axis = axis
        self.depth = max(part.depth for part in parts) + 1

    def intervals(self) -> Runs:
        runs = gather(self._parts)
        rows = math.prod(self._parts[0].shape[: self._axis]) if self._parts else 1
        if rows == 1:
            return runs
        # The parts take turns, a row at a time.
        widths = integers([part.size // rows for part in self._parts])
        index, part = np.divmod(np.arange(rows * len(widths)), len(widths))
        starts = starts_of(widths * rows)[part] + index * widths[part]
        return Table(runs).select(Runs.of(starts, widths[part])).merged()


def concatenate(parts: Sequence[View], axis: int) -> View:
    """Returns the view that joins several along an axis."""
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return View.whole(_shallow(Concatenated(parts, axis)), tuple(shape))


def gather(views: Sequence[Strided]) -> Runs:
    """Returns the intervals of many views, in order, owned by their indexes.

    Views that differ only in their offsets, like the columns of a matrix, are worked out together.
    """
    alike: dict[tuple[Source | None, Shape, Shape], list[tuple[int, int]]] = {}
    for index, (source, offset, shape, strides) in enumerate(views):
        alike.setdefault((source, shape, strides), []).append((offset, index))
    plain: list[tuple[int, int, int]] = []
    parts = []
    for (source, shape, strides), members in alike.items():
        view = View(None, 0, shape, strides)
        if source is None and len(members) < _WORTH_AN_ARRAY and view.is_dense():
            plain += [(offset, view.size, index) for offset, index in members]
            continue
        offsets, owners = integers(members).T[:, :, None]
        pattern = view.everything()
        inside = Runs.of(*np.broadcast_arrays(offsets + pattern.starts, pattern.sizes, owners))
        parts.append(source.select(inside) if source and len(inside.starts) else inside)
    runs = Runs.joined([*parts, Runs.of(*integers(plain).T)] if plain else parts)
    if len(alike) > 1:
        runs = runs.where(np.argsort(runs.owners, kind="stable"))
    return runs.merged()


def boxes(shape: Shape, lower: Integers, upper: Integers) -> Runs:
    """Returns the intervals of a flattened `shape` that each box covers, in row-major order."""
    extents, strides = upper - lower, dense_strides(shape)
    owners = np.flatnonzero((extents > 0).all(axis=1))
    inner = len(shape) - 1
    while inner > 0 and (extents[owners, inner] == shape[inner]).all():
        inner -= 1
    starts = (lower * integers(strides)).sum(axis=1)[owners]
    for axis in range(inner):
        rows, steps = expand(extents[owners, axis])
        starts, owners = starts[rows] + steps * strides[axis], owners[rows]
    return Runs.of(starts, extents[owners, inner] * strides[inner] if shape else 1, owners)


def dense_strides(shape: Shape) -> Shape:
    """Returns the strides of a row-major array, in elements."""
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= length
    return tuple(reversed(strides))


@lru_cache(maxsize=256)
def _is_dense(shape: Shape, strides: Shape) -> bool:
    return [stride for _, stride in _collapse(shape, strides)] in ([], [1])


def _shallow(source: Source) -> Source:
    return Table(source.intervals()) if source.depth > _MAX_DEPTH else source


def _collapse(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """Returns the fewest (length, stride) axes that visit the same places in the same order."""
    axes: list[tuple[int, int]] = []
    for length, stride in zip(shape, strides, strict=True):
        if length == 1:
            continue
        if axes and axes[-1][1] == length * stride:
            length *= axes.pop()[0]
        axes.append((length, stride))
    return axes


def _restride(view: View, shape: Shape) -> Shape | None:
    """Returns the strides that give the view another shape, if there are any."""
    axes = _collapse(view.shape, view.strides)
    strides, left, stride = [], 1, 1
    for length in reversed(shape):
        if left == 1 and length != 1:
            left, stride = axes.pop()
        if left % length:
            return None
        strides.append(stride)
        left //= length
        stride *= length
    return tuple(reversed(strides))
