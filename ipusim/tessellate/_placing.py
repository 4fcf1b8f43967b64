"""Puts arrays on tiles, and moves them between tiles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ipusim._graph.ir.runs import integers
from ipusim._library.checks import Checks
from ipusim.graph import Tensor
from ipusim.tessellate._array import Shape, TileShardedArray, host_array, put, require_arrays
from ipusim.tessellate._calls import call
from ipusim.tessellate._context import ShardContext
from ipusim.tessellate._device import Tiles, current_device


def tile_put_sharded(array: Any, tiles: Iterable[int]) -> TileShardedArray:
    """Puts `array[i]` on `tiles[i]`. A tile array moves there through the exchange."""
    checks = Checks("tile_put_sharded")
    if not isinstance(array, TileShardedArray):
        return put(checks, array, tiles)
    tiles = array._device._check_tiles(tiles, checks.label)
    if len(tiles) != len(array):
        raise checks.error(f"{array!r} cannot be sharded over {len(tiles)} tiles")
    return _gather(checks, array, list(range(len(array))), tiles, copy=False)


def tile_put_replicated(array: Any, tiles: Iterable[int]) -> TileShardedArray:
    """Puts the whole array on each tile, which adds the tile axis."""
    checks = Checks("tile_put_replicated")
    if not isinstance(array, TileShardedArray):
        return put(checks, array, tiles, replicate=True)
    device = array._device
    tiles = device._check_tiles(tiles, checks.label)
    return _copy(checks, array, tiles, (len(tiles), *array.shape))


def tile_constant_sharded(data: Any, tiles: Iterable[int]) -> TileShardedArray:
    """Puts `data[i]` on `tiles[i]`."""
    return put(Checks("tile_constant_sharded"), data, tiles)


def tile_constant_replicated(data: Any, tiles: Iterable[int]) -> TileShardedArray:
    """Puts the data on each tile, which adds the tile axis."""
    return put(Checks("tile_constant_replicated"), data, tiles, replicate=True)


def tile_gather(
    arr: Any, indices: Iterable[int], tiles: Iterable[int], copy: bool = False
) -> TileShardedArray:
    """Puts `arr[indices[i]]` on `tiles[i]`.

    A shard that is on its tile already is shared with `arr`, unless `copy` is true.
    """
    checks = Checks("tile_gather")
    source = arr if isinstance(arr, TileShardedArray) else host_array(checks, arr)
    chosen = checks.integers(indices, "indices")
    count = len(source) if source.ndim else 0
    for index in chosen:
        if not 0 <= index < count:
            raise checks.error(f"index {index} is outside an array of {count} shards")
    device = source._device if isinstance(source, TileShardedArray) else current_device()
    tiles = device._check_tiles(tiles, checks.label)
    if len(tiles) != len(chosen):
        raise checks.error(f"there are {len(chosen)} indices for {len(tiles)} tiles")
    if isinstance(source, TileShardedArray):
        return _gather(checks, source, chosen, tiles, copy=bool(copy))
    return put(checks, source[chosen], tiles)


def tile_data_barrier(*args: TileShardedArray) -> Any:
    """Gives back its arguments, or the only one.

    It keeps a compiler from moving work across it. Calls run here in the order of their making,
    so it takes no cycles.
    """
    arrays = require_arrays(Checks("tile_data_barrier"), args)
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _gather(
    checks: Checks, array: TileShardedArray, indices: list[int], tiles: Tiles, *, copy: bool
) -> TileShardedArray:
    chosen, destinations = integers(indices), integers(tiles)
    moves = (integers(array.tiles)[chosen] != destinations) | copy
    order = np.flatnonzero(~moves)
    parts = [_pick(array, chosen[order])]
    if moves.any():
        moved = _pick(array, chosen[moves])
        parts.append(_copy(checks, moved, tuple(destinations[moves].tolist()), moved.shape))
        order = np.append(order, np.flatnonzero(moves))
    return _pick(TileShardedArray.concatenate(parts), np.argsort(order))


def _copy(checks: Checks, array: TileShardedArray, tiles: Tiles, shape: Shape) -> TileShardedArray:
    """Copies an array, broadcast to a shape, to new shards on some tiles."""

    def build(op: ShardContext) -> Tensor:
        return op.copy(op.tensor(array).broadcast_to(shape))

    called = call(checks.label, array._device, tiles, build, [array], parameters=shape)
    copied: TileShardedArray = called.results
    return copied


def _pick(array: TileShardedArray, shards: np.ndarray) -> TileShardedArray:
    tiles = tuple(integers(array.tiles)[shards].tolist())
    return array._with(_tiles=tiles, _shards=array._shards.take(shards))
