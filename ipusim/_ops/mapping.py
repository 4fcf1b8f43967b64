"""Divides tensors and work between tiles.

Every tile but the last gets an equal share, so that neighbours run in lockstep.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers, integers, sums
from ipusim._graph.ir.tiling import (
    check_tensor,
    map_regions,
    target_of,
    tile_regions,
)
from ipusim._graph.ir.variables import UNMAPPED
from ipusim._library.kernel import PACK_BYTES, DType
from ipusim.graph import Graph, Tensor

_MIN_MAPPED_BYTES = 128
# Less work than this does not repay another tile's exchange.
_MIN_WORK_BYTES = 512
# What one more interval of a gather is taken to cost.
_INTERVAL_BYTES = 32


class Shares(NamedTuple):
    """Divides a flattened tensor: interval i goes to `tiles[owner[i]]`, and owners rise."""

    tiles: Integers
    begin: Integers
    end: Integers
    owner: Integers

    @property
    def counts(self) -> Integers:
        return sums(self.owner, self.end - self.begin, len(self.tiles))

    def regions(self, tensor: Tensor) -> Regions:
        """Returns each tile's part of a tensor."""
        return Regions.ragged(tensor, self.begin, self.end, self.owner, len(self.tiles))

    def add_variable(self, graph: Graph, dtype: DType, shape: Any, name: str) -> Tensor:
        """Returns a new variable that is mapped in this way."""
        tensor = graph.add_variable(dtype, shape, name)
        map_regions(graph, self.regions(tensor), self.tiles)
        return tensor


class Boxes(NamedTuple):
    """Gives each of the first tiles a box of (planes, rows, columns)."""

    lower: Integers
    upper: Integers

    @classmethod
    def covering(cls, shape: Any, box: Any) -> Boxes:
        """Cuts a shape into boxes of one size, in row-major order. The last may be smaller."""
        shape, box = integers(shape), integers(box)
        lower = np.indices(ceil_div(shape, box)).reshape(3, -1).T * box
        return cls(lower, np.minimum(lower + box, shape))

    @property
    def tiles(self) -> Integers:
        return np.arange(len(self.lower))

    @property
    def shape(self) -> tuple[Integers, Integers, Integers]:
        planes, rows, columns = (self.upper - self.lower).T
        return planes, rows, columns

    def with_rows(self, first: Integers, end: Integers, rows: int) -> Boxes:
        """Returns boxes with the same planes and columns, and the given rows clipped to `rows`."""
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[:, 1], upper[:, 1] = np.maximum(first, 0), np.minimum(end, rows)
        return Boxes(lower, upper)

    def regions(self, tensor: Tensor) -> Regions:
        """Returns each tile's part of a tensor."""
        return Regions.blocks(tensor, self.lower, self.upper)

    def add_variable(self, graph: Graph, dtype: DType, shape: Any, name: str) -> Tensor:
        """Returns a new variable that is mapped in this way."""
        tensor = graph.add_variable(dtype, shape, name)
        map_regions(graph, self.regions(tensor), self.tiles)
        return tensor


def map_tensor_linearly(
    graph: Graph, tensor: Tensor, min_elements_per_tile: int | None = None, grain: int | None = None
) -> None:
    """Spreads the flattened tensor over the tiles in order, in equal shares.

    A share is at least `min_elements_per_tile` (by default 128 bytes) and a multiple of `grain`
    elements (by default 8 bytes).
    """
    if not isinstance(graph, Graph):
        raise UsageError(f"ops.map_tensor_linearly needs a Graph, not {type(graph).__name__}")
    tensor = check_tensor(graph, tensor, "ops.map_tensor_linearly")
    if min_elements_per_tile is not None:
        check_count(min_elements_per_tile, "min_elements_per_tile", 0)
    if grain is not None:
        check_count(grain, "grain", 1)
    shares = linear_shares(graph, tensor.size, tensor.dtype, min_elements_per_tile, grain)
    map_regions(graph, shares.regions(tensor), shares.tiles)


def linear_shares(
    graph: Graph, size: int, dtype: DType, least: int | None = None, grain: int | None = None
) -> Shares:
    """Divides `size` elements into equal shares, in the order of the tiles."""
    least = _MIN_MAPPED_BYTES // dtype.itemsize if least is None else int(least)
    grain = PACK_BYTES // dtype.itemsize if grain is None else int(grain)
    share = round_up(max(ceil_div(size, graph.num_tiles), least), grain)
    share = max(min(share, size), 1)
    begin = np.arange(0, size, share)
    tiles = np.arange(len(begin))
    return Shares(tiles, begin, np.minimum(begin + share, size), tiles)


def own_shares(graph: Graph, tensor: Tensor) -> Shares | None:
    """Returns the tensor's mapping, unless it is incomplete, fragmented or badly unbalanced."""
    if not tensor.size:
        return None
    shares = Shares(*tile_regions(graph, tensor))
    fragmented = len(shares.begin) > max(len(shares.tiles), tensor.size // 8)
    fullest = int(shares.counts.max())
    heavy = fullest * tensor.dtype.itemsize > target_of(graph).memory_bytes // 8
    if shares.tiles[0] == UNMAPPED or fragmented:
        return None
    return None if heavy and fullest > 2 * tensor.size / graph.num_tiles else shares


def useful_tiles(graph: Graph, size: int, dtype: DType) -> int:
    """Returns how many tiles should share the work on `size` elements."""
    return max(1, min(graph.num_tiles, size * dtype.itemsize // _MIN_WORK_BYTES))


def worker_tiles(graph: Graph, vertices: int) -> Integers:
    """Returns a tile for each of some worker vertices, and fills the workers of each tile used."""
    return np.arange(vertices) // round_up(ceil_div(vertices, graph.num_tiles), WORKERS)


def split_boxes(
    shape: tuple[int, int, int], dtype: DType, tiles: int, rows_needed: Callable[[Any], Any]
) -> Boxes:
    """Cuts (planes, rows, columns) into at most `tiles` boxes, so that each gathers little.

    A box of r rows gathers `rows_needed(r)` rows of `dtype`, in the same planes and columns.
    """
    planes, rows, columns = shape
    grain = math.gcd(columns, PACK_BYTES // dtype.itemsize)
    depths = _lengths(planes, tiles)[:, None]
    widths = _lengths(columns // grain, tiles)[None, :] * grain
    stacks = ceil_div(planes, depths) * ceil_div(columns, widths)
    heights = ceil_div(rows, np.maximum(tiles // stacks, 1))
    # Overlapping rows can make it best not to cut them at all.
    heights = np.stack([heights, np.full_like(heights, rows)])
    used = stacks * ceil_div(rows, heights)
    row_cost = widths * dtype.itemsize + _INTERVAL_BYTES * (widths < columns)
    # The last factor prefers fewer tiles unless more are a clear gain.
    cost = depths * rows_needed(heights) * row_cost * used**0.1
    best = np.unravel_index(np.where(used <= tiles, cost, np.inf).argmin(), cost.shape)
    return Boxes.covering(shape, [depths[best[1], 0], heights[best], widths[0, best[2]]])


def split_shape(shape: tuple[int, ...], first: int, last: int) -> tuple[int, int, int]:
    """Returns the shape as (planes, rows, columns), with axes `first` to `last` as rows."""
    planes, rows, columns = shape[:first], shape[first : last + 1], shape[last + 1 :]
    return math.prod(planes), math.prod(rows), math.prod(columns)


def _lengths(length: int, tiles: int) -> Integers:
    """Returns the lengths of the pieces, for a sample of the ways to cut an axis."""
    few = np.arange(1, 17)
    parts = np.concatenate([few, tiles // few, np.geomspace(1, tiles, 64).astype(np.int64)])
    return integers(np.unique(ceil_div(length, parts.clip(1, tiles))))
