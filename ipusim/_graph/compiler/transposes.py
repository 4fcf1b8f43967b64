"""Plans a large transposing copy as blocks: sent in rows, transposed on a tile, and sent on.

Element by element, such a copy would be a message for every few bytes, and as many intervals for
the compiler.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._graph.compiler.local_copies import MAX_REPEATS, Transposes
from ipusim._graph.compiler.storage import Moves, Storage
from ipusim._graph.ir.runs import Integers, Runs, distinct, expand, pair_up
from ipusim._graph.ir.tensor import Tensor, view_of
from ipusim._graph.ir.variables import replicas_of
from ipusim._graph.ir.views import View

_MIN_ELEMENTS = 1 << 20
_MIN_SIDE = 64
_GRAIN = 4  # The sides of a block are multiples of this, so that its rows are whole words.
_SAMPLES = 1021


class BlockTranspose(NamedTuple):
    """Holds the three stages of a copy, what it reads and writes, and its two buffers."""

    reads: Runs
    writes: Runs
    gather: Moves
    transposes: Transposes
    scatter: Moves
    buffers: tuple[int, int]


def plan_transpose(
    storage: Storage, name: str, source: Tensor, destination: Tensor
) -> BlockTranspose | None:
    """Plans a copy by blocks, if it is a large transposition between the tiles of one chip.

    The destination's axes must be in the order in which it lies in memory.
    """
    is_suitable = source.shape == destination.shape and source.size >= _MIN_ELEMENTS
    if not is_suitable or replicas_of(source) > 1 or replicas_of(destination) > 1:
        return None
    shape, strides, itemsize = source.shape, view_of(source).strides, source.dtype.itemsize
    dense = [a for a in range(source.ndim - 1) if strides[a] == 1 and shape[a] >= _MIN_SIDE]
    if not dense or strides[-1] == 1 or shape[-1] < _MIN_SIDE:
        return None
    batch = [axis for axis in range(source.ndim - 1) if axis != dense[0]]
    columns = source.transpose([*batch, source.ndim - 1, dense[0]])
    rows = destination.transpose([*batch, dense[0], source.ndim - 1])
    reads, writes = storage.bytes_of(columns), storage.bytes_of(destination)
    senders, tiles = (distinct(storage.tile_at(storage.locate(r).starts)) for r in (reads, writes))
    ipus = np.append(senders, tiles) // storage.contents.tiles_per_ipu
    if ipus.min() != ipus.max() or _stays_on_tiles(storage, source, destination):
        return None

    *_, height, width = rows.shape
    matrices = source.size // (height * width)
    tall, wide = _block_shape(matrices, height, width, len(tiles))
    grid = np.mgrid[:matrices, :height:tall, :width:wide]
    matrix, top, left = grid.reshape(3, -1)
    heights, widths = np.minimum(tall, height - top), np.minimum(wide, width - left)
    tiles = tiles[np.arange(len(top)) * len(tiles) // len(top)]
    sizes = np.full(len(tiles), round_up(tall * wide * itemsize, 8))
    before, sources = storage.add_block(f"{name}/blocks", "rearrangement", tiles, sizes)
    after, destinations = storage.add_block(f"{name}/transposed", "rearrangement", tiles, sizes)

    def lines(view: View, first: Integers, places: Integers, is_column: bool) -> list[Runs]:
        """Returns the rows or the columns of every block, in a tensor and in a buffer."""
        block, line = expand(widths if is_column else heights)
        lengths, pitch, step = (heights, tall, height) if is_column else (widths, wide, width)
        elements = view.select(Runs.of(first[block] + line * step, lengths[block]))
        buffered = Runs.of(places[block] + line * pitch * itemsize, lengths[block] * itemsize)
        return [storage.locate(elements.scaled(itemsize)), buffered]

    gather = lines(view_of(columns), (matrix * width + left) * height + top, sources, True)
    scatter = lines(view_of(rows), (matrix * height + top) * width + left, destinations, False)
    return BlockTranspose(
        reads,
        writes,
        Moves(*pair_up(*gather)),
        Transposes(sources, destinations, heights, widths, tall, wide, itemsize),
        Moves(*pair_up(*scatter[::-1])),
        (before, after),
    )


def _block_shape(matrices: int, height: int, width: int, tiles: int) -> tuple[int, int]:
    """Returns a nearly square shape that gives each tile at most one block, if any shape does."""
    share = ceil_div(matrices * height * width, tiles)
    max_tall, max_wide = round_up(height, _GRAIN), round_up(width, _GRAIN)
    max_wide = min(max_wide, MAX_REPEATS // _GRAIN * _GRAIN)
    tall = min(max_tall, round_up(max(math.isqrt(share), share // max_wide), _GRAIN))
    wide = min(max_wide, round_up(ceil_div(share, tall), _GRAIN))
    while matrices * ceil_div(height, tall) * ceil_div(width, wide) > tiles:
        if wide < max_wide and (wide <= tall or tall == max_tall):
            wide += _GRAIN
        elif tall < max_tall:
            tall += _GRAIN
        else:
            break
    return tall, wide


def _stays_on_tiles(storage: Storage, source: Tensor, destination: Tensor) -> bool:
    """Says whether most of a sample of the elements have both ends on one tile."""
    picked = np.random.default_rng(0).integers(source.size, size=_SAMPLES)
    sample = Runs.of(picked, 1, np.arange(_SAMPLES))
    sender, receiver = (
        storage.tile_at(storage.locate(view_of(t).select(sample).scaled(t.dtype.itemsize)).starts)
        for t in (source, destination)
    )
    return bool((sender == receiver).mean() > 0.5)
