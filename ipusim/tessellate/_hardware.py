"""Gives tile arrays the cycle counter and the random number generators."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

from ipusim._base.arguments import check_count
from ipusim._library.checks import Checks, is_number
from ipusim._library.elementwise import OPERATIONS
from ipusim._library.hardware import (
    SEED_SHAPE,
    cycle_count_vertex,
    get_seeds_vertex,
    set_seeds_vertex,
)
from ipusim._library.kernel import UINT32
from ipusim._library.random import distribution_operands
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray, require_arrays, tile_dtype
from ipusim.tessellate._context import ShardContext, rows
from ipusim.tessellate._device import IpuDevice, current_device
from ipusim.tessellate._primitive import primitive, tile_map


def ipu_cycle_count(*args: TileShardedArray, sync: bool = False) -> tuple[TileShardedArray, ...]:
    """Gives `(*args, counts)`: the counter of each tile of the first array, low word first.

    With `sync`, all tiles wait for each other before they read it.
    """
    checks = Checks("ipu_cycle_count")
    if not require_arrays(checks, args):
        raise checks.error("it needs an array, whose tiles read their counters")
    return (*args, tile_map("hw_cycle_count", args[0], sync=sync)[1])


def ipu_cycle_count_overhead() -> int:
    """Returns the cycles between two counts with nothing in between, measured on a spare tile."""
    return _measure_overhead(current_device().target)


def tile_get_hw_seeds(tiles: Iterable[int]) -> TileShardedArray:
    """Returns the state of each worker's generator, as uint32[tiles, 6, 4]."""
    seeds: TileShardedArray = tile_map("ipu_get_hw_seeds", tiles=tiles)
    return seeds


def tile_set_hw_seeds(seeds: TileShardedArray) -> TileShardedArray:
    """Sets the state of each worker's generator from uint32[tiles, 6, 4], and returns that."""
    tile_map("ipu_set_hw_seeds", seeds)
    return seeds


def tile_random_uniform(
    tiles: Iterable[int], size: int, dtype: Any, offset: float = 0.0, scale: float = 1.0
) -> TileShardedArray:
    """Draws `size` numbers on each tile, spread evenly over a range of width `scale`.

    `offset` is the middle of the range for floats, and its lower end for integers.
    """
    drawn: TileShardedArray = tile_map(
        "ipu_random_uniform", tiles=tiles, size=size, dtype=dtype, offset=offset, scale=scale
    )
    return drawn


def tile_random_normal(
    tiles: Iterable[int], size: int, dtype: Any, mean: float = 0.0, stddev: float = 1.0
) -> TileShardedArray:
    """Draws `size` nearly normal floats on each tile."""
    drawn: TileShardedArray = tile_map(
        "ipu_random_normal", tiles=tiles, size=size, dtype=dtype, mean=mean, stddev=stddev
    )
    return drawn


@cache
def _measure_overhead(target: str) -> int:
    spare = IpuDevice(target)
    spare._size = 1
    counts = []
    for _ in range(2):
        op = ShardContext("ipu_cycle_count_overhead", spare, (0,))
        counts.append(int(op.finish([_read_counter(op)])[0].array[0, 0]))
    return counts[1] - counts[0]


def _read_counter(op: ShardContext) -> Tensor:
    counts = op.new(UINT32, (2,))
    op.map_vertex(cycle_count_vertex(rows(counts)))
    return counts


@primitive("hw_cycle_count")
def _cycle_count(op: ShardContext, x: TileShardedArray, /) -> tuple[TileShardedArray, Tensor]:
    return x, _read_counter(op)


@primitive("ipu_get_hw_seeds")
def _get_seeds(op: ShardContext, /) -> Tensor:
    seeds = op.new(UINT32, SEED_SHAPE)
    op.map_vertex(get_seeds_vertex(rows(seeds)))
    return seeds


@primitive("ipu_set_hw_seeds")
def _set_seeds(op: ShardContext, seeds: TileShardedArray, /) -> TileShardedArray:
    if (seeds.dtype, seeds.tile_shape) != (UINT32, SEED_SHAPE):
        raise op.error(f"the seeds must be uint32 of shape (tiles, 6, 4), not {seeds!r}")
    op.map_vertex(set_seeds_vertex(rows(op.tensor(seeds))))
    return seeds


@primitive("ipu_random_uniform")
def _uniform(
    op: ShardContext, /, *, size: int, dtype: Any, offset: Any = 0, scale: Any = 1
) -> Tensor:
    if not (is_number(offset) and is_number(scale) and scale >= 0):
        raise op.error(
            f"offset and scale must be numbers, and scale not negative: {offset!r}, {scale!r}"
        )
    dtype, width = op.dtype(tile_dtype(op, dtype), OPERATIONS["uniform"].dtypes), float(scale)
    if not width:
        return op.fill(op.scalar(offset, dtype, "offset"), _shape(op, size))
    low = float(offset) - (width / 2 if dtype.kind == "f" else 0)
    return _draw(op, "uniform", size, dtype, low, low + width)


@primitive("ipu_random_normal")
def _normal(
    op: ShardContext, /, *, size: int, dtype: Any, mean: Any = 0, stddev: Any = 1
) -> Tensor:
    dtype = op.dtype(tile_dtype(op, dtype), OPERATIONS["normal"].dtypes)
    return _draw(op, "normal", size, dtype, mean, stddev)


def _draw(op: ShardContext, distribution: str, size: int, dtype: Any, *parameters: Any) -> Tensor:
    operands = distribution_operands(op, distribution, dtype, *parameters)
    return op.apply(distribution, *operands, dtype=dtype, shape=_shape(op, size))


def _shape(op: ShardContext, size: int) -> tuple[int]:
    return (check_count(size, f"{op.label}: size", 0),)
