"""Describes many regions of a tensor at once, one for each of many vertices."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._graph.ir.runs import Integers, Runs, expand, integers, starts_of, sums
from ipusim._graph.ir.tensor import Tensor, from_runs
from ipusim._graph.ir.views import boxes


class Regions:
    """Holds `count` lists of elements, as `runs` of bytes that rising region numbers own."""

    def __init__(self, tensor: Tensor, runs: Runs, count: int) -> None:
        self.tensor = tensor
        self.runs = runs
        self.count = count

    @classmethod
    def rows(cls, tensor: Tensor) -> Regions:
        """Region i is `tensor[i]`."""
        width = math.prod(tensor.shape[1:])
        begin = np.arange(len(tensor)) * width
        return cls.slices(tensor, begin, begin + width)

    @classmethod
    def slices(cls, tensor: Tensor, begin: Any, end: Any) -> Regions:
        """Region i is `tensor.flatten()[begin[i] : end[i]]`."""
        return cls.ragged(tensor, begin, end, np.arange(len(begin)), len(begin))

    @classmethod
    def ragged(cls, tensor: Tensor, begin: Any, end: Any, owner: Any, count: int) -> Regions:
        """Region i joins the slices of the flattened tensor whose `owner` is i. Owners rise."""
        begin, end, owner = integers(begin), integers(end), integers(owner)
        if ((begin < end) & ((begin < 0) | (end > tensor.size))).any() or (begin > end).any():
            raise UsageError(f"a region reaches outside {tensor!r}")
        if (np.diff(owner, prepend=0, append=count - 1) < 0).any() and len(owner):
            raise UsageError("the owners of regions must rise, and stay below their count")
        return cls._within(tensor, Runs.of(begin, end - begin, owner), count)

    @classmethod
    def blocks(cls, tensor: Tensor, lower: Any, upper: Any) -> Regions:
        """Region i is the box from `lower[i]` up to `upper[i]`, in row-major order."""
        lower, upper = np.broadcast_arrays(integers(lower), integers(upper))
        filled = (upper > lower).all(axis=1)
        if ((lower < 0) | (upper > integers(tensor.shape)))[filled].any():
            raise UsageError(f"a block reaches outside {tensor!r}")
        return cls._within(tensor, boxes(tensor.shape, lower, upper), len(lower))

    @classmethod
    def _within(cls, tensor: Tensor, flat: Runs, count: int) -> Regions:
        runs = tensor._view.select(flat) if len(flat.starts) else flat
        return cls(tensor, runs.merged().scaled(tensor.dtype.itemsize), count)

    def __len__(self) -> int:
        return self.count

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype

    @property
    def lengths(self) -> Integers:
        """Counts the elements in each region."""
        return sums(self.runs.owners, self.runs.sizes, self.count) // self.dtype.itemsize

    def take(self, index: Any) -> Regions:
        """Region i of the result is region `index[i]` of these."""
        index = np.arange(self.count)[index]
        counts = np.bincount(self.runs.owners, minlength=self.count)
        owners, steps = expand(counts[index])
        rows = starts_of(counts)[index][owners] + steps
        runs = Runs(self.runs.starts[rows], self.runs.sizes[rows], owners)
        return Regions(self.tensor, runs, len(index))

    def joined(self) -> Tensor:
        """Returns all the regions, end to end."""
        size = int(self.runs.sizes.sum()) // self.dtype.itemsize
        tensor = self.tensor
        return from_runs(tensor._contents, self.dtype, self.runs, (size,), tensor._replicas)


class RowLists(NamedTuple):
    """Fills a nested field: vertex i has the regions from `starts[i]` up to `starts[i + 1]`."""

    rows: Regions
    starts: Integers
