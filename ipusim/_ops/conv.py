"""Lowers a 2-D convolution to the product of a view of the images' windows with the filters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim._graph.ir.tensor import view_of, with_view
from ipusim._library.kernel import NUMBERS
from ipusim._ops.context import OpContext
from ipusim._ops.elementwise import fill
from ipusim._ops.mapping import map_tensor_linearly
from ipusim._ops.matmul import MEMORY_SHARE, MatmulOptions, multiply
from ipusim._ops.matmul_operands import MatrixOperand
from ipusim._ops.matmul_plan import MatmulPlan
from ipusim._ops.padding import for_each_axis, padding_per_axis
from ipusim.graph import Copy, Graph, Sequence, Tensor


class _Axis(NamedTuple):
    """Says how a filter slides down or across an image."""

    positions: int
    stride: int
    dilation: int
    before: int
    after: int


def conv2d(
    graph: Graph,
    images: Tensor,
    filters: Tensor,
    program: Sequence,
    name: str = "",
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    partials: Any = np.float32,
    dtype: Any = None,
    plan: MatmulPlan | None = None,
    memory: float = MEMORY_SHARE,
) -> Tensor:
    """Slides `filters[height, width, in, out]` over `images[batch, height, width, in]`, unflipped.

    `stride`, `padding` (with zeros) and `dilation` are one integer, or one for each axis. An axis's
    padding may be a pair (before, after). `padding` may also be "same" or "valid". The other
    keywords are `matmul`'s.
    """
    op = OpContext("conv2d", graph, program, name)
    options = MatmulOptions.check(
        op, op.tensor(images, NUMBERS), filters, partials, dtype, plan, memory
    )
    if images.ndim != 4 or filters.ndim != 4 or images.shape[3] != filters.shape[2]:
        raise op.error(
            "images are [batch, height, width, in] and filters [height, width, in, out],"
            f" unlike {images!r} and {filters!r}"
        )
    down, across = axes = _axes(op, images, filters, stride, padding, dilation)
    padding_steps = Sequence()
    if any(axis.before or axis.after for axis in axes):
        images = _padded(op, images, down, across, padding_steps)

    shape = (len(images), down.positions, across.positions)
    per_image, per_row, per_column, per_channel = view_of(images).strides
    places = (per_image, per_row * down.stride, per_column * across.stride)
    taps = (per_row * down.dilation, per_column * across.dilation, per_channel)
    windows = view_of(images)._replace(shape=(*shape, *filters.shape[:3]), strides=(*places, *taps))
    x = MatrixOperand.of(with_view(images, windows), 0, summed_axes=3)
    w = MatrixOperand.of(filters.transpose(3, 0, 1, 2), 0, summed_axes=3)
    return multiply(op, x, w, options, padding_steps).reshape(*shape, filters.shape[3])


def _axes(
    op: OpContext, images: Tensor, filters: Tensor, stride: Any, padding: Any, dilation: Any
) -> list[_Axis]:
    lengths, taps = images.shape[1:3], filters.shape[:2]
    steps = for_each_axis(op, stride, 2, "stride", 1)
    gaps = for_each_axis(op, dilation, 2, "dilation", 1)
    reaches = [(count - 1) * gap + 1 for count, gap in zip(taps, gaps, strict=True)]
    axes = []
    for i, (before, after) in enumerate(padding_per_axis(op, padding, lengths, reaches, steps)):
        spare = before + lengths[i] + after - reaches[i]
        if not taps[i] or spare < 0:
            raise op.error(f"{filters!r}, dilated by {gaps[i]}, does not fit padded {images!r}")
        positions = spare // steps[i] + 1
        # A step that is never taken may be of any size; the view's strides may not.
        step = steps[i] if positions > 1 else 0
        gap = gaps[i] if taps[i] > 1 else 0
        axes.append(_Axis(positions, step, gap, before, after))
    return axes


def _padded(op: OpContext, images: Tensor, down: _Axis, across: _Axis, steps: Sequence) -> Tensor:
    """Returns a copy with a border of zeros. It keeps the stored order, so copying is quick."""
    batch, height, width, channels = images.shape
    shape = (
        batch,
        down.before + height + down.after,
        across.before + width + across.after,
        channels,
    )
    order = np.argsort(-np.abs(view_of(images).strides), kind="stable").tolist()
    stored = op.graph.add_variable(images.dtype, [shape[a] for a in order], f"{op.name}/padded")
    map_tensor_linearly(op.graph, stored)
    fill(op.graph, stored, 0, steps, f"{op.name}/pad")
    padded = stored.transpose(np.argsort(order))
    inside = padded[:, down.before :, across.before :][:, :height, :width]
    steps.add(Copy(images.transpose(order), inside.transpose(order), name=f"{op.name}/pad"))
    return padded
