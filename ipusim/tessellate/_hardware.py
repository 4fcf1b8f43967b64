"""The cycle counter and the random number generators."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.arguments import check_count
from ipusim._base.target import WORKERS
from ipusim._library.elementwise import OPERATIONS
from ipusim._library.kernel import UINT32, assemble_kernel
from ipusim._ops.context import Checks, is_number
from ipusim._ops.random import kernel_operands
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray, require_arrays, tile_dtype
from ipusim.tessellate._call import Call, rows
from ipusim.tessellate._device import IpuDevice, current_device
from ipusim.tessellate._primitive import primitive, tile_map

_SEED_SHAPE = (WORKERS, 4)


def ipu_cycle_count(*args: TileShardedArray, sync: bool = False) -> tuple[TileShardedArray, ...]:
    """Gives `(*args, counts)`: the counter of each tile of the first array, low word first.

    With `sync`, all tiles wait for each other before they read it.
    """
    checks = Checks("ipu_cycle_count")
    if not require_arrays(checks, args):
        raise checks.error("it needs an array, whose tiles read their counters")
    return (*args, tile_map("hw_cycle_count", args[0], sync=sync)[1])


def ipu_cycle_count_overhead() -> int:
    """The cycles between two counts with nothing in between, measured on a spare tile."""
    return _measure_overhead(current_device().target)


def tile_get_hw_seeds(tiles: Iterable[int]) -> TileShardedArray:
    """The state of each worker's generator, as uint32[tiles, 6, 4]."""
    seeds: TileShardedArray = tile_map("ipu_get_hw_seeds", tiles=tiles)
    return seeds


def tile_set_hw_seeds(seeds: TileShardedArray) -> TileShardedArray:
    """Sets the state of each worker's generator from uint32[tiles, 6, 4], and returns that."""
    tile_map("ipu_set_hw_seeds", seeds)
    return seeds


def tile_random_uniform(
    tiles: Iterable[int], size: int, dtype: Any, offset: float = 0.0, scale: float = 1.0
) -> TileShardedArray:
    """`size` numbers on each tile, spread evenly over a range of width `scale`.

    `offset` is the middle of the range for floats, and its lower end for integers.
    """
    drawn: TileShardedArray = tile_map(
        "ipu_random_uniform", tiles=tiles, size=size, dtype=dtype, offset=offset, scale=scale
    )
    return drawn


def tile_random_normal(
    tiles: Iterable[int], size: int, dtype: Any, mean: float = 0.0, stddev: float = 1.0
) -> TileShardedArray:
    """`size` nearly normal floats on each tile."""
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
        call = Call("ipu_cycle_count_overhead", spare, (0,))
        counts.append(int(call.finish([_read_counter(call)])[0].array[0, 0]))
    return counts[1] - counts[0]


def _run(call: Call, entry: str, field: Input | Output, kind: str) -> None:
    call.execute(entry, {"data": field}, kind, assemble_kernel("ops/hardware.S", call.target))


def _read_counter(call: Call) -> Tensor:
    counts = call.new(UINT32, (2,))
    _run(call, "__ipusim_cycle_count", Output(rows(counts)), "supervisor")
    return counts


@primitive("hw_cycle_count")
def _cycle_count(call: Call, x: TileShardedArray, /) -> tuple[TileShardedArray, Tensor]:
    return x, _read_counter(call)


@primitive("ipu_get_hw_seeds")
def _get_seeds(call: Call, /) -> Tensor:
    seeds = call.new(UINT32, _SEED_SHAPE)
    _run(call, "__ipusim_get_seeds", Output(rows(seeds)), "multi")
    return seeds


@primitive("ipu_set_hw_seeds")
def _set_seeds(call: Call, seeds: TileShardedArray, /) -> TileShardedArray:
    if (seeds.dtype, seeds.tile_shape) != (UINT32, _SEED_SHAPE):
        raise call.error(f"the seeds must be uint32 of shape (tiles, 6, 4), not {seeds!r}")
    _run(call, "__ipusim_set_seeds", Input(rows(call.tensor(seeds))), "multi")
    return seeds


@primitive("ipu_random_uniform")
def _uniform(call: Call, /, *, size: int, dtype: Any, offset: Any = 0, scale: Any = 1) -> Tensor:
    if not (is_number(offset) and is_number(scale) and scale >= 0):
        raise call.error(
            f"offset and scale must be numbers, and scale not negative: {offset!r}, {scale!r}"
        )
    dtype, width = call.dtype(tile_dtype(call, dtype), OPERATIONS["uniform"].dtypes), float(scale)
    if not width:
        return call.fill(call.scalar(offset, dtype, "offset"), _shape(call, size))
    low = float(offset) - (width / 2 if dtype.kind == "f" else 0)
    return _draw(call, "uniform", size, dtype, low, low + width)


@primitive("ipu_random_normal")
def _normal(call: Call, /, *, size: int, dtype: Any, mean: Any = 0, stddev: Any = 1) -> Tensor:
    dtype = call.dtype(tile_dtype(call, dtype), OPERATIONS["normal"].dtypes)
    return _draw(call, "normal", size, dtype, mean, stddev)


def _draw(call: Call, distribution: str, size: int, dtype: Any, *parameters: Any) -> Tensor:
    operands = kernel_operands(call, distribution, dtype, *parameters)
    return call.apply(distribution, *operands, dtype=dtype, shape=_shape(call, size))


def _shape(call: Call, size: int) -> tuple[int]:
    return (check_count(size, f"{call.label}: size", 0),)
