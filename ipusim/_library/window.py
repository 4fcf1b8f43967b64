"""Fills in the vertex of the window kernel, which reduces and pools."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import (
    FLOAT32,
    FLOATS,
    INT32,
    PACK_BYTES,
    UINT32,
    DType,
    Vertex,
    bits,
    entry_name,
    type_name,
    word,
)

# From this length, a window of neighbouring floats is faster in packs.
_MIN_PACKED_WINDOW = 24


class Windows(NamedTuple):
    """Places `count` windows of `size` rows, `stride` apart. A negative `first` means padding."""

    count: Any
    size: int
    stride: int
    first: Any = 0


def total_dtype(dtype: DType) -> DType:
    """Returns the dtype of the kernel's results."""
    if dtype in FLOATS:
        return FLOAT32
    return UINT32 if dtype == UINT32 else INT32


def identity(operation: str, dtype: DType) -> Any:
    """Returns the operation's identity element, as a scalar of a `total_dtype`."""
    if operation not in ("max", "min"):
        return dtype.type(operation == "mul")
    if dtype == FLOAT32:
        return dtype.type(-np.inf if operation == "max" else np.inf)
    return dtype.type(np.iinfo(dtype).min if operation == "max" else np.iinfo(dtype).max)


def neutral(operation: str, dtype: DType) -> Any:
    """Returns what leaves any total as it is. For an extreme, only a NaN leaves a NaN."""
    is_extreme = dtype == FLOAT32 and operation in ("max", "min")
    return dtype.type(np.nan) if is_extreme else identity(operation, dtype)


def window_vertex(
    operation: str, x: Any, dtype: DType, shape: tuple[Any, Any, Any], windows: Windows, out: Any
) -> Vertex:
    """Returns the vertex that combines windows of the rows of `x`, whose shape is (planes, rows,
    columns).

    `operation` is add, mul, max, min or square_add. `out` is (planes, windows.count, columns)
    elements of `total_dtype(dtype)`.
    """
    planes, rows, columns = shape
    lanes = PACK_BYTES // dtype.itemsize
    if dtype not in FLOATS or np.any(columns % lanes):
        lanes = 1
    along = dtype in FLOATS and np.all(columns == 1) and windows.size >= _MIN_PACKED_WINDOW
    defines = {
        "NAME": entry_name("window", operation, dtype, "along" if along else lanes),
        "OPERATION": operation.removeprefix("square_"),
        "SQUARED": int(operation == "square_add"),
        "TYPE": type_name(dtype),
        "LANES": lanes,
        "ALONG": int(along),
    }
    row_step = row_items = columns // lanes
    item_step = lanes * dtype.itemsize
    tiled = (windows.first == 0) & (windows.count * windows.size == rows)
    if windows.size == windows.stride and np.all(tiled & (row_items == 1)):
        # The windows follow one another, so one loop can take them all as columns.
        planes, rows, row_items = 1, windows.size, planes * windows.count
        windows, item_step = windows._replace(count=1), item_step * rows
    items = planes * windows.count * row_items
    share = ceil_div(items, WORKERS)
    sizes = {
        "items": items,
        "rows": rows,
        "windows": windows.count,
        "row_items": row_items,
        "first": windows.first,
        "stride": windows.stride,
        "window": windows.size,
        "share": share,
        "share_planes": share // row_items // windows.count,
        "share_windows": share // row_items % windows.count,
        "share_items": share % row_items,
        "row_step": row_step,
        "item_step": item_step,
    }
    state = {
        "x": Input(x, align=PACK_BYTES if lanes > 1 else dtype.itemsize),
        "out": Output(out, align=PACK_BYTES),
        "identity": bits(neutral(operation, total_dtype(dtype))),
        **{field: word(size) for field, size in sizes.items()},
    }
    return Vertex.variant("window.S", defines, state)
