"""Pools images, one axis at a time."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ipusim._library.kernel import FLOAT32, FLOATS, NUMBERS
from ipusim._library.window import Windows
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import map_tensor_linearly, split_shape
from ipusim._ops.padding import for_each_axis, padding_per_axis
from ipusim._ops.reduce import combine_axes, combine_windows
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
    if operation == "average":
        op.apply("div", total, _divisor(op, plan, images.shape[1:-1]), out=total)
    return op.cast(total, images.dtype)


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
