"""Reduces tensors over axes, and to the index of an extreme."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.target import WORKERS
from ipusim._library.kernel import BOOL, FLOATS, INT32, NUMBERS, PACK_BYTES, DType
from ipusim._library.window import Windows, identity, total_dtype, window_vertex
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import map_tensor_linearly, split_boxes, split_shape, useful_tiles
from ipusim._ops.resident import combine_resident
from ipusim.graph import Graph, Sequence, Tensor

# The kernel's operation, and the dtypes allowed.
_REDUCTIONS = {
    "add": ("add", (*NUMBERS, BOOL)),
    "mul": ("mul", NUMBERS),
    "max": ("max", NUMBERS),
    "min": ("min", NUMBERS),
    "square_add": ("square_add", NUMBERS),
    "mean": ("add", FLOATS),
    "logical_and": ("mul", (BOOL,)),
    "logical_or": ("add", (BOOL,)),
}

_MIN_STAGE_ROWS = 48
# Another stage costs about as much as this many rows more in the last one.
_ROWS_PER_STAGE = 160
# Beginning and storing a result costs about as much as this many rows.
_ROWS_PER_RESULT = 16
# A worker should have this many neighbouring columns, or its tile gathers many short intervals.
_COLUMNS_PER_WORKER = 16


def reduce(
    graph: Graph,
    tensor: Tensor,
    axes: Any,
    operation: str,
    program: Sequence,
    name: str = "",
    *,
    dtype: Any = None,
    keepdims: bool = False,
) -> Tensor:
    """Combines the elements along `axes`: one, several, or None for all.

    `operation` is add, mul, max, min, square_add, mean, logical_and or logical_or. Floats are
    combined in single precision, and the result has the tensor's dtype unless `dtype` says
    otherwise. Adding Booleans counts them, in int32.
    """
    op = OpContext("reduce", graph, program, name)
    tensor, natural = check_reduction(op, tensor, operation)
    axes = list(range(tensor.ndim)) if axes is None else op.axes(axes, tensor)
    dtype = natural if dtype is None else op.dtype(dtype)
    if operation == "mean":
        _require_elements(op, tensor, axes, f"the {operation}")
    result = reduce_to(op, tensor, axes, operation, dtype)
    return result if keepdims else result.squeeze(axes)


def argmax(graph: Graph, tensor: Tensor, axis: int, program: Sequence, name: str = "") -> Tensor:
    """Returns the first index along `axis` of the greatest element, as int32."""
    return _index_of(OpContext("argmax", graph, program, name), tensor, axis, "max")


def argmin(graph: Graph, tensor: Tensor, axis: int, program: Sequence, name: str = "") -> Tensor:
    """Returns the first index along `axis` of the least element, as int32."""
    return _index_of(OpContext("argmin", graph, program, name), tensor, axis, "min")


def combine_axes(op: OpContext, tensor: Tensor, axes: list[int], operation: str) -> Tensor:
    """Reduces axes to length 1 by a window kernel's operation, into a new `total_dtype` tensor."""
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(tensor.shape))
    if not tensor.size:
        return op.fill(identity(operation, total_dtype(tensor.dtype)), shape)
    for first, last in _axis_runs(tensor.shape, axes):
        planes = tensor.reshape(split_shape(tensor.shape, first, last))
        begun = combine_resident(op, planes, operation)
        planes = _stage(op, planes, operation) if begun is None else begun
        operation = operation.removeprefix("square_")
        while planes.shape[1] > 1:
            planes = _stage(op, planes, operation)
        kept = (1 if first <= axis <= last else n for axis, n in enumerate(tensor.shape))
        tensor = planes.reshape(tuple(kept))
    return tensor


def combine_windows(op: OpContext, planes: Tensor, operation: str, windows: Windows) -> Tensor:
    """Combines windows of the rows of (planes, rows, columns), into a tensor of `total_dtype`."""
    graph, dtype, rows = op.graph, planes.dtype, planes.shape[1]
    count, size, stride, first = windows
    shape = (planes.shape[0], count, planes.shape[2])
    tiles = useful_tiles(graph, math.prod(shape) * (min(size, rows) + _ROWS_PER_RESULT), dtype)
    boxes = split_boxes(shape, dtype, tiles, lambda n: np.minimum((n - 1) * stride + size, rows))
    starts = first + boxes.lower[:, 1] * stride
    needed = boxes.with_rows(starts, first + (boxes.upper[:, 1] - 1) * stride + size, rows)
    out = boxes.add_variable(graph, total_dtype(dtype), shape, op.name)
    local = windows._replace(count=boxes.shape[1], first=starts - needed.lower[:, 1])
    vertex = window_vertex(
        operation, needed.regions(planes), dtype, needed.shape, local, boxes.regions(out)
    )
    op.execute(vertex, boxes.tiles, operation)
    return out


def indices(op: OpContext, length: int, dtype: DType) -> Tensor:
    """Returns the constant 0, 1, ... length - 1."""
    tensor = op.graph.add_constant(dtype, (length,), np.arange(length), f"{op.name}/indices")
    map_tensor_linearly(op.graph, tensor)
    return tensor


def reduce_to(
    op: OpContext, tensor: Tensor, axes: list[int], operation: str, dtype: DType
) -> Tensor:
    """Reduces axes to length 1 by one of `reduce`'s operations, into a tensor of `dtype`."""
    total = combine_axes(op, tensor, axes, _REDUCTIONS[operation][0])
    if operation == "mean":
        count = math.prod(tensor.shape[axis] for axis in axes)
        op.apply("div", total, np.float32(count), out=total)
    elif operation == "logical_or":
        total = op.cast(total, BOOL)
    return op.cast(total, dtype)


def check_reduction(op: OpContext, tensor: Tensor, operation: str) -> tuple[Tensor, DType]:
    """Checks that an operation suits a tensor. Returns the tensor and the dtype of the result."""
    tensor = op.tensor(tensor, _REDUCTIONS[op.choice(operation, _REDUCTIONS)][1])
    return tensor, INT32 if (tensor.dtype, operation) == (BOOL, "add") else tensor.dtype


def _require_elements(op: OpContext, tensor: Tensor, axes: list[int], what: str) -> None:
    if any(tensor.shape[axis] == 0 for axis in axes):
        raise op.error(f"{what} of no elements is undefined, and {tensor!r} has an empty axis")


def _index_of(op: OpContext, tensor: Tensor, axis: int, operation: str) -> Tensor:
    tensor = op.tensor(tensor, NUMBERS)
    axis = op.axis(axis, tensor)
    _require_elements(op, tensor, [axis], f"the {op.operation}")
    length = tensor.shape[axis]
    extreme = reduce_to(op, tensor, [axis], operation, tensor.dtype)
    places = indices(op, length, INT32).reshape(length, *[1] * (tensor.ndim - 1 - axis))
    found = op.apply("equal", tensor, extreme)
    candidates = op.apply("select", found, places, np.int32(length - 1))
    if tensor.dtype not in FLOATS:
        return combine_axes(op, candidates, [axis], "min").squeeze(axis)
    # As in NumPy, a NaN beats every number. The sign bit puts its index first.
    marked = op.apply("bitwise_or", places, np.int32(-(2**31)))
    op.apply("select", op.apply("isnan", tensor), marked, candidates, out=candidates)
    first = combine_axes(op, candidates, [axis], "min")
    return op.apply("bitwise_and", first, np.int32(2**31 - 1), out=first).squeeze(axis)


def _axis_runs(shape: tuple[int, ...], axes: list[int]) -> list[tuple[int, int]]:
    """Returns the first and last of each run of axes that reduce as one, the longest run first."""
    runs: list[tuple[int, int]] = []
    for axis in sorted(axis for axis in axes if shape[axis] > 1):
        joins = runs and math.prod(shape[runs[-1][1] + 1 : axis]) == 1
        runs.append((runs.pop()[0] if joins else axis, axis))
    # With nothing to reduce, a run of no axes still copies, widens and squares.
    return sorted(runs, key=lambda run: -split_shape(shape, *run)[1]) or [(0, -1)]


def _stage(op: OpContext, planes: Tensor, operation: str) -> Tensor:
    size = _stage_rows(op.graph, planes)
    windows = Windows(ceil_div(planes.shape[1], size), size, size)
    return combine_windows(op, planes, operation, windows)


def _stage_rows(graph: Graph, planes: Tensor) -> int:
    """Returns how many rows to combine in this stage: all, unless that would leave workers idle."""
    depth, rows, columns = planes.shape
    workers = WORKERS * useful_tiles(graph, planes.size, planes.dtype)
    pieces = workers // (depth * ceil_div(columns, _COLUMNS_PER_WORKER))
    pack = PACK_BYTES // planes.dtype.itemsize
    size = round_up(max(ceil_div(rows, max(pieces, 1)), _MIN_STAGE_ROWS), pack)
    return int(size) if size + _ROWS_PER_STAGE < rows else rows
