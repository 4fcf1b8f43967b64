"""Lowers a 2-D convolution and its gradients to products with a view of the images' windows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.arithmetic import ceil_div
from ipusim._graph.ir.tensor import view_of, with_view
from ipusim._library.kernel import FLOATS
from ipusim._ops import depthwise
from ipusim._ops.context import OpContext
from ipusim._ops.matmul import MEMORY_SHARE, MatmulOptions, multiply
from ipusim._ops.matmul_operands import MatrixOperand
from ipusim._ops.matmul_plan import MatmulPlan
from ipusim._ops.pad import embedded
from ipusim._ops.padding import for_each_axis, padding_per_axis
from ipusim.graph import Graph, Sequence, Tensor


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
    groups: int = 1,
) -> Tensor:
    """Slides `filters[height, width, in, out]` over `images[batch, height, width, in]`, unflipped.

    `stride`, `padding` (with zeros) and `dilation` are one integer, or one for each axis. An axis's
    padding may be a pair (before, after). `padding` may also be "same" or "valid". With `groups`,
    the channels in and out are cut into that many equal parts, and the filters' `in` is one part's.
    The other keywords are `matmul`'s.
    """
    op = OpContext("conv2d", graph, program, name)
    options = MatmulOptions.check(op, images, filters, partials, dtype, plan, memory)
    conv = _Convolution.check(op, images, filters, options, groups, (stride, padding, dilation))
    return conv.of(conv.padded(images), filters)


def conv2d_input_grad(
    graph: Graph,
    images: Tensor,
    filters: Tensor,
    gradient: Tensor,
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
    groups: int = 1,
) -> Tensor:
    """Returns the gradient at `conv2d`'s images, of which it needs only the shape."""
    op = OpContext("conv2d_input_grad", graph, program, name)
    options = MatmulOptions.check(op, images, filters, partials, dtype, plan, memory)
    conv = _Convolution.check(op, images, filters, options, groups, (stride, padding, dilation))
    gradient = conv.gradient(gradient, images, filters)
    # This is a convolution of the gradient, spread out by the stride, with the filters turned over.
    taken, places = zip(*(axis.spread() for axis in conv.axes), strict=True)
    lengths = (axis.length + axis.reach - 1 for axis in conv.axes)
    shape = (len(images), *lengths, filters.shape[3])
    spread = conv.embedded(gradient[:, *taken], shape, places)
    height, width, ins, outs = filters.shape
    turned = filters[::-1, ::-1].reshape(height, width, ins, conv.groups, outs // conv.groups)
    turned = turned.transpose(0, 1, 4, 3, 2).reshape(height, width, outs // conv.groups, conv.ins)
    axes = [axis._replace(positions=axis.length, stride=1) for axis in conv.axes]
    return conv._replace(axes=axes).of(spread, turned)


def conv2d_filter_grad(
    graph: Graph,
    images: Tensor,
    filters: Tensor,
    gradient: Tensor,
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
    groups: int = 1,
) -> Tensor:
    """Returns the gradient at `conv2d`'s filters, of which it needs only the shape."""
    op = OpContext("conv2d_filter_grad", graph, program, name)
    options = MatmulOptions.check(op, images, filters, partials, dtype, plan, memory)
    conv = _Convolution.check(op, images, filters, options, groups, (stride, padding, dilation))
    gradient = conv.gradient(gradient, images, filters)
    windows = conv.windows(conv.padded(images))
    if conv.is_depthwise(windows, filters):
        op.program.add(conv.preparation)
        return depthwise.filter_gradient(op, windows, gradient, options.dtype)
    x = MatrixOperand.of(conv.by_group(windows).transpose(0, 4, 5, 6, 1, 2, 3), 1, summed_axes=3)
    w = MatrixOperand.of(conv.by_group(gradient).transpose(0, 4, 1, 2, 3), 1, summed_axes=3)
    product = multiply(op, x, w, options, conv.preparation)
    return product.transpose(1, 0, 2).reshape(filters.shape)


class _Axis(NamedTuple):
    """Says how a filter slides down or across an image."""

    length: int
    taps: int
    positions: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def spread(self) -> tuple[slice, slice]:
        """Returns the positions that touch the image, and where each one's last tap lies in it."""
        first_place, step = self.reach - 1 - self.before, max(self.stride, 1)
        begin = max(ceil_div(-first_place, step), 0)
        end = max(min(ceil_div(self.length + self.before, step), self.positions), begin)
        places = slice(first_place + begin * step, first_place + end * step, step)
        return slice(begin, end), places


class _Convolution(NamedTuple):
    """Holds the checked arguments of one call. `preparation` waits until a product has a plan."""

    op: OpContext
    options: MatmulOptions
    groups: int
    ins: int
    axes: list[_Axis]
    preparation: Sequence

    @classmethod
    def check(
        cls,
        op: OpContext,
        images: Tensor,
        filters: Tensor,
        options: MatmulOptions,
        groups: Any,
        sliding: tuple[Any, Any, Any],
    ) -> _Convolution:
        groups = check_count(groups, f"{op.label}: groups", 1)
        if images.ndim != 4 or filters.ndim != 4 or images.shape[3] != filters.shape[2] * groups:
            ins = "in" if groups == 1 else f"in / {groups}"
            raise op.error(
                f"images are [batch, height, width, in] and filters [height, width, {ins}, out],"
                f" unlike {images!r} and {filters!r}"
            )
        if filters.shape[3] % groups:
            raise op.error(f"the outputs of {filters!r} do not divide into {groups} groups")
        axes = _axes(op, images, filters, *sliding)
        return cls(op, options, groups, images.shape[3], axes, Sequence())

    def gradient(self, given: Any, images: Tensor, filters: Tensor) -> Tensor:
        """Checks the gradient at the convolution's result."""
        shape = (len(images), *(axis.positions for axis in self.axes), filters.shape[3])
        return self.op.gradient(given, images.dtype, shape)

    def padded(self, images: Tensor) -> Tensor:
        lengths = (axis.before + axis.length + axis.after for axis in self.axes)
        places = tuple(slice(axis.before, axis.before + axis.length) for axis in self.axes)
        return self.embedded(images, (len(images), *lengths, self.ins), places)

    def embedded(self, x: Tensor, shape: tuple[int, ...], places: tuple[slice, ...]) -> Tensor:
        """Returns images of this shape, which have `x` at the places and zeros elsewhere."""
        if shape == x.shape:
            return x
        op = OpContext(self.op.operation, self.op.graph, self.preparation, self.op.name)
        return embedded(op, x, shape, (slice(None), *places), x.dtype.type(0))

    def windows(self, padded: Tensor) -> Tensor:
        """Returns a view as [batch, down, across, filter height, filter width, channels]."""
        (down, across), view = self.axes, view_of(padded)
        per_image, per_row, per_column, per_channel = view.strides
        shape = (down.positions, across.positions, down.taps, across.taps, padded.shape[3])
        places = (per_image, per_row * down.stride, per_column * across.stride)
        taps = (per_row * down.dilation, per_column * across.dilation, per_channel)
        return with_view(padded, view._replace(shape=(len(padded), *shape), strides=places + taps))

    def by_group(self, tensor: Tensor) -> Tensor:
        """Cuts the last axis into the groups, and numbers them on a new first axis."""
        *leading, channels = tensor.shape
        cut = tensor.reshape(*leading, self.groups, channels // self.groups)
        return cut.transpose(len(leading), *range(len(leading)), len(leading) + 1)

    def is_depthwise(self, windows: Tensor, filters: Tensor) -> bool:
        """Whether each group has one channel in, which would leave the AMP unit nearly idle."""
        suits = filters.dtype in FLOATS and windows.size > 0 < filters.size
        return suits and filters.shape[2] == 1 < self.groups and self.options.plan is None

    def of(self, padded: Tensor, filters: Tensor) -> Tensor:
        """Convolves images that already have their border."""
        windows = self.windows(padded)
        if self.is_depthwise(windows, filters):
            self.op.program.add(self.preparation)
            return depthwise.convolve(self.op, windows, filters, self.options.dtype)
        x = MatrixOperand.of(self.by_group(windows), 1, summed_axes=3)
        w = MatrixOperand.of(self.by_group(filters).transpose(0, 4, 1, 2, 3), 1, summed_axes=3)
        product = multiply(self.op, x, w, self.options, self.preparation)
        return product.transpose(1, 0, 2).reshape(*windows.shape[:3], filters.shape[3])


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
        axes.append(_Axis(lengths[i], taps[i], positions, step, gap, before, after))
    return axes
