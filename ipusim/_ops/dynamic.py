"""Slices and updates tensors at an offset that is known only at run time.

An exchange is fixed when the graph is compiled, so a tile must hold every row that it might need.
Where that is too many, a coarse step first picks whole blocks of rows by the offset's upper bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._library.kernel import INT32, INTEGERS
from ipusim._library.slices import Offset, Rows, slice_vertex
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import Boxes, split_boxes, split_shape, useful_tiles
from ipusim.graph import Graph, Sequence, Tensor, concat

# One step resolves this many bits of the offset, or any number within a small plane.
_STEP_BITS = 6
_SMALL_PLANE_BYTES = 8192


def dynamic_slice(
    graph: Graph,
    tensor: Tensor,
    offset: Tensor,
    axes: Any,
    sizes: Any,
    program: Sequence,
    name: str = "",
) -> Tensor:
    """Returns a copy of `sizes[i]` elements from `offset[i]` along each of `axes`.

    `offset` is an int32 or uint32 tensor. Each is clamped so that the slice lies in the tensor.
    """
    op = OpContext("dynamic_slice", graph, program, name)
    tensor = op.tensor(tensor)
    axes, sizes = op.axes(axes, tensor), op.integers(sizes, "a size")
    offsets = _offsets(op, tensor, offset, axes, sizes)
    for axis, size, each in zip(axes, sizes, offsets, strict=True):
        tensor = _slice_axis(op, tensor, axis, size, each)
    return tensor


def dynamic_update(
    graph: Graph,
    tensor: Tensor,
    update: Tensor,
    offset: Tensor,
    axes: Any,
    program: Sequence,
    name: str = "",
) -> Tensor:
    """Writes `update` into the tensor, from `offset[i]` along each of `axes`. Returns the tensor.

    `offset` is an int32 or uint32 tensor. Each is clamped so that the update lies in the tensor.
    """
    op = OpContext("dynamic_update", graph, program, name)
    tensor = op.tensor(tensor)
    update, axes = op.tensor(update, [tensor.dtype]), op.axes(axes, tensor)
    others = [axis for axis in range(tensor.ndim) if axis not in axes]
    if update.ndim != tensor.ndim or any(update.shape[a] != tensor.shape[a] for a in others):
        raise op.error(f"{update!r} may differ in shape from {tensor!r} only along axes {axes}")
    offsets = _offsets(op, tensor, offset, axes, [update.shape[axis] for axis in axes])
    if update.size:
        _update_axes(op, tensor, update, axes, offsets)
    return tensor


def _offsets(
    op: OpContext, tensor: Tensor, offset: Tensor, axes: list[int], sizes: list[int]
) -> list[Offset]:
    offset = op.tensor(offset, INTEGERS).flatten()
    if not 0 < len(axes) == len(sizes) == offset.size:
        raise op.error(
            f"give one offset and one size for each axis, and at least one axis;"
            f" there are {len(axes)} axes, {offset.size} offsets and {len(sizes)} sizes"
        )
    for axis, size in zip(axes, sizes, strict=True):
        if not 0 <= size <= tensor.shape[axis]:
            raise op.error(f"a size of {size} does not fit axis {axis} of {tensor!r}")
    return [
        Offset(index, offset.dtype == INT32, tensor.shape[axis] - size)
        for index, axis, size in zip(offset, axes, sizes, strict=True)
    ]


def _slice_axis(op: OpContext, tensor: Tensor, axis: int, size: int, offset: Offset) -> Tensor:
    shape = (*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])
    if 0 in shape:
        return op.graph.add_variable(tensor.dtype, shape, op.name)
    return _slice(op, _planes(tensor, axis), size, offset).reshape(shape)


def _update_axes(
    op: OpContext, tensor: Tensor, update: Tensor, axes: list[int], offsets: list[Offset]
) -> None:
    axis = axes[0]
    if len(axes) > 1:
        band = _slice_axis(op, tensor, axis, update.shape[axis], offsets[0])
        _update_axes(op, band, update, axes[1:], offsets[1:])
        update = band
    _update(op, _planes(tensor, axis), _planes(update, axis), offsets[0])


def _planes(tensor: Tensor, axis: int) -> Tensor:
    return tensor.reshape(split_shape(tensor.shape, axis, axis))


def _slice(op: OpContext, whole: Tensor, size: int, offset: Offset) -> Tensor:
    planes, rows, columns = whole.shape
    slack = rows - size
    if shift := _coarse_bits(whole, size):
        blocks = _RowBlocks(whole, size, offset, shift)
        near = _slice(op, blocks.cut(whole[:, : blocks.padding]), blocks.near, blocks.coarse)
        return _slice(op, blocks.rows_of(near), size, blocks.fine)
    shape = (planes, size, columns)
    tiles = useful_tiles(op.graph, whole.size, whole.dtype)
    boxes = split_boxes(shape, whole.dtype, tiles, lambda height: height + slack)
    needed = boxes.with_rows(boxes.lower[:, 1], boxes.upper[:, 1] + slack, rows)
    out = boxes.add_variable(op.graph, whole.dtype, shape, op.name)
    _copy_rows(op, (whole, needed), (out, boxes), offset, update=False)
    return out


def _update(op: OpContext, whole: Tensor, part: Tensor, offset: Offset) -> None:
    planes, rows, columns = whole.shape
    size = part.shape[1]
    if shift := _coarse_bits(whole, size):
        blocks = _RowBlocks(whole, size, offset, shift)
        padding = op.fill(whole.dtype.type(0), (planes, blocks.padding, columns))
        padded = blocks.cut(padding)
        near = _slice(op, padded, blocks.near, blocks.coarse)
        _update(op, blocks.rows_of(near), part, blocks.fine)
        _update(op, padded, near, blocks.coarse)
        return
    slack = rows - size
    tiles = useful_tiles(op.graph, whole.size, whole.dtype)
    boxes = split_boxes(
        (planes, rows, columns),
        whole.dtype,
        tiles,
        lambda height: height + np.minimum(height + slack, size),
    )
    needed = boxes.with_rows(boxes.lower[:, 1] - slack, boxes.upper[:, 1], size)
    _copy_rows(op, (whole, boxes), (part, needed), offset, update=True)


def _copy_rows(
    op: OpContext,
    whole: tuple[Tensor, Boxes],
    part: tuple[Tensor, Boxes],
    offset: Offset,
    update: bool,
) -> None:
    long, short = (
        Rows(boxes.regions(tensor), boxes.shape[1], boxes.lower[:, 1])
        for tensor, boxes in (whole, part)
    )
    tensor, boxes = whole
    planes, _, columns = boxes.shape
    vertex = slice_vertex(
        long, short, offset, planes, columns * tensor.dtype.itemsize, update=update
    )
    op.execute(vertex, boxes.tiles, "dynamic_update" if update else "dynamic_slice")


def _coarse_bits(whole: Tensor, size: int) -> int:
    """Returns how many low bits of the offset a coarse step leaves, or 0 if none is needed."""
    _, rows, columns = whole.shape
    if rows * columns * whole.dtype.itemsize <= _SMALL_PLANE_BYTES:
        return 0
    return max((rows - size).bit_length() - _STEP_BITS, 0)


class _RowBlocks:
    """Cuts planes into blocks of 2**shift rows. Any `size` rows lie within `near` blocks."""

    def __init__(self, whole: Tensor, size: int, offset: Offset, shift: int) -> None:
        rows, height = whole.shape[1], 1 << shift
        self._whole = whole
        self._reach = size + height - 1
        self.near = ceil_div(self._reach, height)
        self._count = (rows - size) // height + self.near
        self.padding = self._count * height - rows
        self.coarse = offset._replace(shift=shift, mask=offset.mask >> shift)
        self.fine = offset._replace(mask=height - 1)

    def cut(self, padding: Tensor) -> Tensor:
        """Returns the planes with a row for each block, made whole by `padding`."""
        return concat([self._whole, padding], 1).reshape(len(self._whole), self._count, -1)

    def rows_of(self, near: Tensor) -> Tensor:
        """Returns the rows of the near blocks that the fine offset can reach."""
        return near.reshape(len(near), -1, self._whole.shape[2])[:, : self._reach]
