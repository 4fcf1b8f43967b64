"""Reductions and running totals along the axes of a shard."""

from __future__ import annotations

import math
from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.arguments import check_shape, is_integer
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import (
    BOOL,
    INT32,
    NUMBERS,
    PACK_BYTES,
    Vertex,
    entry_name,
    type_name,
    word,
)
from ipusim._library.window import Windows, identity, total_dtype, window_vertex
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray as Array
from ipusim.tessellate._array import tile_dtype
from ipusim.tessellate._call import Call, broadcast, rows
from ipusim.tessellate._primitive import primitive

_OPERATIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_LOGICAL = {"and": "mul", "or": "add"}

# From this many rows, a second pass costs less than leaving five workers idle.
_SHORTEST_SHARED = 384


def _enter_reduction(name: str, operation: str) -> None:
    @primitive(f"reduce_{name}")
    def reduce(call: Call, x: Array, /, *, axes: Any) -> Tensor:
        tensor = call.tensor(x, [BOOL] if name in _LOGICAL else NUMBERS)
        chosen = call.axes(axes, x)
        shape = [length for axis, length in enumerate(x.tile_shape) if axis not in chosen]
        if not tensor.size:
            return call.cast(call.fill(identity(operation, total_dtype(x.dtype)), shape), x.dtype)
        lengths = list(x.tile_shape)
        for first, end in _stretches(chosen):
            parts = lengths[:first], lengths[first:end], lengths[end:]
            tensor = combine(call, operation, tensor.reshape(len(x), *map(math.prod, parts)))
            del lengths[first:end]
        return call.cast(tensor, x.dtype).reshape(len(x), *shape)


def _enter_scan(name: str, operation: str) -> None:
    @primitive(f"cum{name}")
    def scan(call: Call, x: Array, /, *, axis: int = 0, reverse: bool = False) -> Tensor:
        if not is_integer(axis):
            raise call.error(f"axis must be one integer, not {axis!r}")
        order = list(range(x.ndim))
        along = call.axes(axis, x)[0] + 1
        order[along], order[-1] = order[-1], order[along]
        direction = (..., slice(None, None, -1 if reverse else 1))
        wide = call.cast(call.tensor(x, NUMBERS), total_dtype(x.dtype))
        totals = _scan(call, operation, wide.transpose(order)[direction])
        return call.cast(totals[direction].transpose(order), x.dtype)


for _name, _operation in (_OPERATIONS | _LOGICAL).items():
    _enter_reduction(_name, _operation)
for _name, _operation in _OPERATIONS.items():
    _enter_scan(_name, _operation)


@primitive("iota")
def _iota(call: Call, /, *, dtype: Any, shape: Any, dimension: int = 0) -> Tensor:
    dtype, shape = tile_dtype(call, dtype), check_shape(shape)
    if not is_integer(dimension) or not 0 <= dimension < len(shape):
        raise call.error(f"shards of shape {shape} have no dimension {dimension!r}")
    one = INT32.type(1)
    counts = _scan(call, "add", call.fill(one, [shape[dimension]]))
    line = call.cast(call.apply("sub", counts, one, out=counts), dtype)
    return broadcast(line.reshape(*line.shape, *[1] * (len(shape) - dimension - 1)), shape)


def _stretches(axes: list[int]) -> list[tuple[int, int]]:
    """The first axis and the end of each run of neighbours, the last run first."""
    firsts = sorted((axis for axis in axes if axis - 1 not in axes), reverse=True)
    ends = sorted((axis + 1 for axis in axes if axis + 1 not in axes), reverse=True)
    return list(zip(firsts, ends, strict=True))


def combine(call: Call, operation: str, tensor: Tensor) -> Tensor:
    """Combines the rows of [tiles, planes, rows, columns], into 32-bit totals."""
    _, planes, length, columns = tensor.shape
    sizes = [length]
    if planes * columns == 1 and length >= _SHORTEST_SHARED:
        size = ceil_div(length, WORKERS * PACK_BYTES) * PACK_BYTES
        sizes = [size, ceil_div(length, size)]
    for size in sizes:
        windows = Windows(ceil_div(tensor.shape[2], size), size, size)
        out = call.new(total_dtype(tensor.dtype), (planes, windows.count, columns))
        shape = planes, tensor.shape[2], columns
        call.launch(window_vertex(operation, rows(tensor), tensor.dtype, shape, windows, rows(out)))
        tensor = out
    return tensor


def _scan(call: Call, operation: str, tensor: Tensor) -> Tensor:
    """Running totals of 32-bit elements along the last axis."""
    out = call.new(tensor.dtype, tensor.shape[1:])
    if out.size:
        lines = math.prod(tensor.shape[1:-1])
        state = {
            "x": Input(rows(tensor), align=4),
            "out": Output(rows(out), align=4),
            "lines": word(lines),
            "length": word(tensor.shape[-1]),
            "share": word(ceil_div(lines, WORKERS)),
        }
        name = entry_name("scan", operation, tensor.dtype)
        defines = {"NAME": name, "OPERATION": operation, "TYPE": type_name(tensor.dtype)}
        call.launch(Vertex("scan.S", defines, state))
    return out
