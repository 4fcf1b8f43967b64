"""Registers reductions and scans along the axes of a shard."""

from __future__ import annotations

import math
from typing import Any

from ipusim._base.arguments import check_shape, is_integer
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import (
    BOOL,
    INT32,
    NUMBERS,
    PACK_BYTES,
)
from ipusim._library.scan import scan_vertex
from ipusim._library.total import total_vertex
from ipusim._library.window import Windows, identity, total_dtype, window_vertex
from ipusim._ops.mapping import split_shape
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray as Array
from ipusim.tessellate._array import tile_dtype
from ipusim.tessellate._context import ShardContext, broadcast, rows
from ipusim.tessellate._primitive import primitive

_OPERATIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_LOGICAL = {"and": "mul", "or": "add"}

# From this many rows, a second pass costs less than leaving five workers idle.
_MIN_SHARED_ROWS = 384
# Up to this many elements, the window kernel spends longer on starting than on combining.
_MAX_SHORT_VECTOR = 64


def _register_reduction(name: str, operation: str) -> None:
    @primitive(f"reduce_{name}")
    def reduce(op: ShardContext, x: Array, /, *, axes: Any) -> Tensor:
        tensor = op.tensor(x, [BOOL] if name in _LOGICAL else NUMBERS)
        chosen = op.axes(axes, x)
        shape = [length for axis, length in enumerate(x.tile_shape) if axis not in chosen]
        if not tensor.size:
            return op.cast(op.fill(identity(operation, total_dtype(x.dtype)), shape), x.dtype)
        lengths = list(x.tile_shape)
        for first, end in _axis_runs(chosen):
            parts = lengths[:first], lengths[first:end], lengths[end:]
            tensor = combine(op, operation, tensor.reshape(len(x), *map(math.prod, parts)))
            del lengths[first:end]
        return op.cast(tensor, x.dtype).reshape(len(x), *shape)


def _register_scan(name: str, operation: str) -> None:
    @primitive(f"cum{name}")
    def scan(op: ShardContext, x: Array, /, *, axis: int = 0, reverse: bool = False) -> Tensor:
        along = op.axis(axis, x)
        direction = (*[slice(None)] * (along + 1), slice(None, None, -1 if reverse else 1))
        wide = op.cast(op.tensor(x, NUMBERS), total_dtype(x.dtype))
        return op.cast(_scan(op, operation, wide[direction], along)[direction], x.dtype)


for _name, _operation in (_OPERATIONS | _LOGICAL).items():
    _register_reduction(_name, _operation)
for _name, _operation in _OPERATIONS.items():
    _register_scan(_name, _operation)


@primitive("iota")
def _iota(op: ShardContext, /, *, dtype: Any, shape: Any, dimension: int = 0) -> Tensor:
    dtype, shape = tile_dtype(op, dtype), check_shape(shape)
    if not is_integer(dimension) or not 0 <= dimension < len(shape):
        raise op.error(f"shards of shape {shape} have no dimension {dimension!r}")
    one = INT32.type(1)
    counts = _scan(op, "add", op.fill(one, [shape[dimension]]), 0)
    line = op.cast(op.apply("sub", counts, one, out=counts), dtype)
    return broadcast(line.reshape(*line.shape, *[1] * (len(shape) - dimension - 1)), shape)


def _axis_runs(axes: list[int]) -> list[tuple[int, int]]:
    """Returns the first axis and the end of each run of neighbours, the last run first."""
    firsts = sorted((axis for axis in axes if axis - 1 not in axes), reverse=True)
    ends = sorted((axis + 1 for axis in axes if axis + 1 not in axes), reverse=True)
    return list(zip(firsts, ends, strict=True))


def combine(op: ShardContext, operation: str, tensor: Tensor) -> Tensor:
    """Combines the rows of [tiles, planes, rows, columns], into 32-bit totals."""
    _, planes, length, columns = tensor.shape
    dtype = tensor.dtype
    if planes * columns == 1 and length <= _MAX_SHORT_VECTOR and dtype == total_dtype(dtype):
        out = op.new(dtype, (1, 1, 1))
        op.map_vertex(total_vertex(operation, rows(tensor), rows(out), dtype, length, op.target))
        return out
    sizes = [length]
    if planes * columns == 1 and length >= _MIN_SHARED_ROWS:
        size = ceil_div(length, WORKERS * PACK_BYTES) * PACK_BYTES
        sizes = [size, ceil_div(length, size)]
    for size in sizes:
        windows = Windows(ceil_div(tensor.shape[2], size), size, size)
        out = op.new(total_dtype(tensor.dtype), (planes, windows.count, columns))
        shape = planes, tensor.shape[2], columns
        op.map_vertex(
            window_vertex(operation, rows(tensor), tensor.dtype, shape, windows, rows(out))
        )
        tensor = out
    return tensor


def _scan(op: ShardContext, operation: str, tensor: Tensor, axis: int) -> Tensor:
    """Computes running totals of 32-bit elements along an axis of the shards."""
    out = op.new(tensor.dtype, tensor.shape[1:])
    if out.size:
        shape = split_shape(tensor.shape[1:], axis, axis)
        op.map_vertex(scan_vertex(operation, rows(tensor), rows(out), out.dtype, shape, op.target))
    return out
