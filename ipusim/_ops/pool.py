"""Pools images, one axis at a time, and takes gradients back through that."""

from __future__ import annotations

from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np

from ipusim._graph.ir.tensor import view_of, with_view
from ipusim._graph.ir.views import Shape, View
from ipusim._library.kernel import FLOAT32, FLOATS, NUMBERS
from ipusim._library.window import Windows
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import map_tensor_linearly, split_shape
from ipusim._ops.pad import embedded
from ipusim._ops.padding import for_each_axis, padding_per_axis
from ipusim._ops.reduce import combine_axes, combine_windows
from ipusim._toolchain.codegen.tracing import Traced, constant, where
from ipusim._toolchain.codegen.types import F32
from ipusim.graph import Graph, Sequence, Tensor

_POOLINGS = {"max": ("max", NUMBERS), "average": ("add", FLOATS), "sum": ("add", NUMBERS)}
_MAX_WINDOW = 2**30  # This limits strides too, so that the kernel's sums fit a signed word.


def pool(
    graph: Graph,
    images: Tensor,
    operation: str,
    window: Any,
    program: Sequence,
    name: str = "",
    *,
    stride: Any = None,
    padding: Any = 0,
) -> Tensor:
    """Returns the max, average or sum of windows of `images[batch, height, width, channels]`.

    There may be any number of axes between the first and the last. `window`, `stride` (by default
    the window) and `padding` are one integer, or one for each of those axes; an axis's padding may
    be a pair (before, after). `padding` may also be "same" or "valid". It takes no part in the
    result, not even in an average.
    """
    op = OpContext("pool", graph, program, name)
    combination, dtypes = _POOLINGS[op.choice(operation, _POOLINGS)]
    images = op.tensor(images, dtypes)
    plan = _plan(op, images, window, window if stride is None else stride, padding)
    if not images.size:
        shape = (images.shape[0], *(windows.count for windows in plan), images.shape[-1])
        return graph.add_variable(images.dtype, shape, op.name)
    total = _combine(op, images, combination, plan)
    if operation == "average":
        op.apply("div", total, _divisor(op, plan, images.shape[1:-1]), out=total)
    return op.cast(total, images.dtype)


def pool_grad(
    graph: Graph,
    images: Tensor,
    gradient: Tensor,
    operation: str,
    window: Any,
    program: Sequence,
    name: str = "",
    *,
    stride: Any = None,
    padding: Any = 0,
    share_ties: bool = True,
) -> Tensor:
    """Returns the gradient at `pool`'s images, from the gradient at its result.

    Elements that tie for a window's maximum share its gradient equally, or else each get it all.
    """
    op = OpContext("pool_grad", graph, program, name)
    op.choice(operation, _POOLINGS)
    images, share_ties = op.tensor(images, FLOATS), op.flag(share_ties, "share_ties")
    plan = _plan(op, images, window, window if stride is None else stride, padding)
    shape = (len(images), *(windows.count for windows in plan), images.shape[-1])
    gradient = op.gradient(gradient, images.dtype, shape)
    if not images.size:
        return graph.add_variable(images.dtype, images.shape, op.name)
    phases, shares = _Phases(plan, images.shape), op.cast(gradient, FLOAT32)
    if operation == "average":
        shares = op.apply("div", shares, _divisor(op, plan, images.shape[1:-1]))
    total = op.fill(np.float32(0), phases.padded_shape)
    if operation == "max":
        _add_at_maxima(op, phases, total, images, phases.per_window(shares), share_ties)
    else:
        for part in phases.of(total):
            op.apply("add", part, phases.per_window(shares), out=part)
    return op.cast(total[phases.inside], images.dtype)


class _Phases:
    """Cuts every window into pieces as long as the stride. Like pieces of all make a phase.

    No element is twice in one phase, so one step can update them all.
    """

    def __init__(self, plan: list[Windows], shape: Shape) -> None:
        self.plan, lengths = plan, list(zip(plan, shape[1:-1], strict=True))
        ends = (max((w.count - 1) * w.stride + w.size, n - w.first) for w, n in lengths)
        self.padded_shape = (shape[0], *ends, shape[-1])
        self.inside = (slice(None), *(slice(-w.first, n - w.first) for w, n in lengths))
        self.window_axes = list(range(2, 2 * len(plan) + 1, 2))

    def of(self, padded: Tensor) -> list[Tensor]:
        """Returns each phase as [batch, windows, piece, ..., windows, piece, channels]."""
        view, phases = view_of(padded), []
        steps = [w.stride if w.count > 1 else w.size for w in self.plan]
        pairs = list(zip(self.plan, steps, view.strides[1:-1], strict=True))
        for starts in product(*(range(0, w.size, step) for w, step, _ in pairs)):
            offset, shape, strides = view.offset, [len(padded)], [view.strides[0]]
            for start, (windows, step, pitch) in zip(starts, pairs, strict=True):
                offset += start * pitch
                shape += [windows.count, min(step, windows.size - start)]
                strides += [step * pitch, pitch]
            layout = (*shape, padded.shape[-1]), (*strides, view.strides[-1])
            phases.append(with_view(padded, View(view.source, offset, *layout)))
        return phases

    def per_window(self, pooled: Tensor) -> Tensor:
        """Returns a tensor that is shaped like the result, so that it broadcasts to a phase."""
        return pooled[:, *[slice(None), None] * len(self.plan)]


def _add_at_maxima(
    op: OpContext, phases: _Phases, total: Tensor, images: Tensor, shares: Tensor, share_ties: bool
) -> None:
    greatest = phases.per_window(op.cast(_combine(op, images, "max", phases.plan), images.dtype))
    if phases.padded_shape != images.shape:  # A NaN is never the maximum.
        images = embedded(op, images, phases.padded_shape, phases.inside, images.dtype.type("nan"))
    # The hits are floats, which unlike Booleans are taken several at a time.
    hits = [op.fuse("hits", _is_equal, part, greatest)[0] for part in phases.of(images)]
    if share_ties:
        counts = (combine_axes(op, each, phases.window_axes, "add") for each in hits)
        shares = op.apply("div", shares, reduce(partial(op.apply, "add"), counts))
    for part, each in zip(phases.of(total), hits, strict=True):
        op.fuse("add", _add_if, part, shares, each, out=part)


def _is_equal(x: Traced, y: Traced) -> Traced:
    return where(x == y, constant(x.type, 1), 0)


def _add_if(total: Traced, share: Traced, hit: Traced) -> Traced:
    return total + where(hit.to(F32) > 0, share, 0)


def _combine(op: OpContext, images: Tensor, combination: str, plan: list[Windows]) -> Tensor:
    total = images
    for axis, windows in enumerate(plan, 1):
        idle = windows.size == windows.stride == 1
        if windows.count == 1:  # A reduction can share one long window between tiles.
            covered = total.slice(0, min(windows.first + windows.size, total.shape[axis]), axis)
            total = combine_axes(op, covered, [axis], combination)
        elif not idle or (total is images and axis == len(plan)):
            shape = (*total.shape[:axis], windows.count, *total.shape[axis + 1 :])
            planes = total.reshape(split_shape(total.shape, axis, axis))
            total = combine_windows(op, planes, combination, windows).reshape(shape)
    return total


def _plan(op: OpContext, images: Tensor, window: Any, stride: Any, padding: Any) -> list[Windows]:
    if images.ndim < 3:
        raise op.error(f"images are [batch, height, width, channels], unlike {images!r}")
    lengths = images.shape[1:-1]
    sizes = for_each_axis(op, window, len(lengths), "window", 1)
    steps = for_each_axis(op, stride, len(lengths), "stride", 1)
    if max(*sizes, *steps) > _MAX_WINDOW:
        raise op.error(f"the window and the stride may be at most {_MAX_WINDOW}")
    borders = padding_per_axis(op, padding, lengths, sizes, steps)
    plan = []
    for length, size, step, (before, after) in zip(lengths, sizes, steps, borders, strict=True):
        if max(before, after) >= size:
            raise op.error(f"padding of {max(before, after)} must be less than the window, {size}")
        if not length or size > before + length + after:
            raise op.error(f"a window of {size} does not fit an axis of {length} in {images!r}")
        plan.append(Windows((before + length + after - size) // step + 1, size, step, -before))
    return plan


def _divisor(op: OpContext, plan: list[Windows], lengths: tuple[int, ...]) -> Any:
    """Returns how many elements each window holds."""
    heights = []
    for (count, size, stride, first), length in zip(plan, lengths, strict=True):
        starts = first + stride * np.arange(count)
        heights.append(np.minimum(starts + size, length) - np.maximum(starts, 0))
    counts = reduce(np.multiply.outer, heights)[..., None]
    if counts.min() == counts.max():
        return np.float32(counts.max())
    divisor = op.graph.add_constant(FLOAT32, counts.shape, counts, f"{op.name}/counts")
    map_tensor_linearly(op.graph, divisor)
    return divisor
