"""Puts arrays on tiles, and moves them between tiles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ipusim._graph.ir.runs import integers
from ipusim._graph.ir.tensor import view_of, with_view
from ipusim._graph.ir.views import View
from ipusim._library.checks import Checks
from ipusim.graph import Tensor
from ipusim.tessellate._array import Shape, TileShardedArray, host_array, put, require_arrays
from ipusim.tessellate._calls import call
from ipusim.tessellate._context import ShardContext
from ipusim.tessellate._device import Tiles, current_device
from ipusim.tessellate._host_copy import trace_back


def tile_put_sharded(array: Any, tiles: Iterable[int]) -> TileShardedArray:
    """Puts `array[i]` on `tiles[i]`. A tile array moves there through the exchange."""
    checks = Checks("tile_put_sharded")
    array, view = _on_tiles(checks, array)
    if not isinstance(array, TileShardedArray):
        return put(checks, array, tiles)
    tiles = array._device._check_tiles(tiles, checks.label)
    shape = view.shape if view else array.shape
    if shape[:1] != (len(tiles),):
        raise checks.error(f"an array of shape {shape} cannot be sharded over {len(tiles)} tiles")
    if view:
        return _copy(checks, array, tiles, shape, view)
    return _gather(checks, array, list(range(len(array))), tiles, copy=False)


def tile_put_replicated(array: Any, tiles: Iterable[int]) -> TileShardedArray:
    """Puts the whole array on each tile, which adds the tile axis."""
    checks = Checks("tile_put_replicated")
    array, view = _on_tiles(checks, array)
    if not isinstance(array, TileShardedArray):
        return put(checks, array, tiles, replicate=True)
    device = array._device
    tiles = device._check_tiles(tiles, checks.label)
    return _copy(checks, array, tiles, (len(tiles), *(view or array).shape), view)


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
    source, view = _on_tiles(checks, arr)
    if not isinstance(source, TileShardedArray):
        source = host_array(checks, arr)
    chosen = checks.integers(indices, "indices")
    count = next(iter((view or source).shape), 0)
    for index in chosen:
        if not 0 <= index < count:
            raise checks.error(f"index {index} is outside an array of {count} shards")
    device = source._device if isinstance(source, TileShardedArray) else current_device()
    tiles = device._check_tiles(tiles, checks.label)
    if len(tiles) != len(chosen):
        raise checks.error(f"there are {len(chosen)} indices for {len(tiles)} tiles")
    if view:
        return _copy(checks, source, tiles, (len(tiles), *view.shape[1:]), view, chosen)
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


def _on_tiles(checks: Checks, given: Any) -> tuple[Any, View | None]:
    """Returns the tile array behind `x.array` or a view of it, and the view. Others pass through.

    In TessellateIPU `x.array` is still on the tiles, so to put it elsewhere is to exchange it.
    """
    found = trace_back(given)
    if found is None or found[0].device is not current_device():
        return given, None
    origin, values, view = found
    array = origin.source()
    if array is None or np.asarray(array).tobytes() != values.tobytes():
        array = put(checks, values, origin.tiles)  # As after a donation, this takes no cycles.
    is_by_shards = view.shape[:1] == array.shape[:1] and view.size == array.size
    if is_by_shards and not view.offset and view.is_dense():
        return array.reshape(view.shape), None
    return array, view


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


def _copy(
    checks: Checks,
    array: TileShardedArray,
    tiles: Tiles,
    shape: Shape,
    view: View | None = None,
    rows: list[int] | None = None,
) -> TileShardedArray:
    """Copies an array, or rows of a view of its elements, to new shards of a broadcast shape."""

    def build(op: ShardContext) -> Tensor:
        tensor = op.tensor(array)
        if view:
            flat = view_of(tensor.flatten())
            (step,) = flat.strides
            strides = tuple(step * stride for stride in view.strides)
            offset = flat.offset + step * view.offset
            tensor = with_view(tensor, View(flat.source, offset, view.shape, strides))
        return op.copy((tensor if rows is None else tensor[rows]).broadcast_to(shape))

    parameters = shape, view, rows
    called = call(checks.label, array._device, tiles, build, [array], parameters=parameters)
    copied: TileShardedArray = called.results
    return copied


def _pick(array: TileShardedArray, shards: np.ndarray) -> TileShardedArray:
    tiles = tuple(integers(array.tiles)[shards].tolist())
    return array._with(_tiles=tiles, _shards=array._shards.take(shards))
