"""2-D convolution, as the matrix product of a view of the images' windows with the filters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim.graph import Copy, Graph, Sequence, Tensor
from ipusim.ops._elementwise import fill
from ipusim.ops._kernel import NUMBERS, ceil_div
from ipusim.ops._mapping import map_tensor_linearly
from ipusim.ops._matmul import MEMORY_SHARE, Choices, multiply
from ipusim.ops._matmul_operands import Operand
from ipusim.ops._matmul_plan import MatmulPlan
from ipusim.ops._site import Site


class _Axis(NamedTuple):
    """How a filter slides down or across an image."""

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
    site = Site("conv2d", graph, program, name)
    choices = Choices.check(
        site, site.tensor(images, NUMBERS), filters, partials, dtype, plan, memory
    )
    if images.ndim != 4 or filters.ndim != 4 or images.shape[3] != filters.shape[2]:
        raise site.error(
            "images are [batch, height, width, in] and filters [height, width, in, out],"
            f" unlike {images!r} and {filters!r}"
        )
    down, across = axes = _axes(site, images, filters, stride, padding, dilation)
    padding_steps = Sequence()
    if any(axis.before or axis.after for axis in axes):
        images = _padded(site, images, down, across, padding_steps)

    shape = (len(images), down.positions, across.positions)
    per_image, per_row, per_column, per_channel = images._view.strides
    places = (per_image, per_row * down.stride, per_column * across.stride)
    taps = (per_row * down.dilation, per_column * across.dilation, per_channel)
    windows = images._view._replace(shape=(*shape, *filters.shape[:3]), strides=(*places, *taps))
    x = Operand.of(images._like(windows), 0, summed_axes=3)
    w = Operand.of(filters.transpose(3, 0, 1, 2), 0, summed_axes=3)
    return multiply(site, x, w, choices, padding_steps).reshape(*shape, filters.shape[3])


def _axes(
    site: Site, images: Tensor, filters: Tensor, stride: Any, padding: Any, dilation: Any
) -> list[_Axis]:
    strides, dilations = _pair(site, stride, "stride", 1), _pair(site, dilation, "dilation", 1)
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise site.error(f'padding must be numbers, "same" or "valid", not {padding!r}')
    margins = list(padding) if isinstance(padding, list | tuple) else [padding] * 2
    if len(margins) != 2:
        raise site.error(f"padding needs one value or 2, not {len(margins)}")
    axes = []
    for length, taps, step, gap, margin in zip(
        images.shape[1:3], filters.shape[:2], strides, dilations, margins, strict=True
    ):
        reach = (taps - 1) * gap + 1
        if isinstance(margin, str) and margin is padding:
            missing = max((ceil_div(length, step) - 1) * step + reach - length, 0)
            margin = (missing // 2, missing - missing // 2) if padding == "same" else 0
        before, after = _pair(site, margin, "an axis's padding", 0)
        if not taps or reach > before + length + after:
            raise site.error(f"{filters!r}, dilated by {gap}, does not fit in {images!r} as padded")
        positions = (before + length + after - reach) // step + 1
        # A step that is never taken may be of any size; the view's strides may not.
        axes.append(_Axis(positions, step * (positions > 1), gap * (taps > 1), before, after))
    return axes


def _pair(site: Site, given: Any, what: str, least: int) -> list[int]:
    values = site.integers(given, what)
    if len(values) not in (1, 2) or min(values) < least:
        raise site.error(f"{what} must be one or two integers from {least} up, not {given!r}")
    return values * (2 // len(values))


def _padded(site: Site, images: Tensor, down: _Axis, across: _Axis, steps: Sequence) -> Tensor:
    """A copy with a border of zeros, stored in the same order of axes so that copying is quick."""
    batch, height, width, channels = images.shape
    shape = (
        batch,
        down.before + height + down.after,
        across.before + width + across.after,
        channels,
    )
    order = np.argsort(-np.abs(images._view.strides), kind="stable").tolist()
    stored = site.graph.add_variable(images.dtype, [shape[a] for a in order], f"{site.name}/padded")
    map_tensor_linearly(site.graph, stored)
    fill(site.graph, stored, 0, steps, f"{site.name}/pad")
    padded = stored.transpose(np.argsort(order))
    inside = padded[:, down.before :, across.before :][:, :height, :width]
    steps.add(Copy(images.transpose(order), inside.transpose(order), name=f"{site.name}/pad"))
    return padded
