"""Convolves each channel alone, a few taps in each step, with sums in single precision.

Windows are [batch, down, across, filter height, filter width, channels]. A channel may have several
filters, and each of those is a plane of the work.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from ipusim._library.kernel import FLOAT32, DType
from ipusim._ops.blocks import map_blocks, sum_columns
from ipusim._ops.context import OpContext
from ipusim._toolchain.codegen.tracing import Traced
from ipusim.graph import Tensor, concat

_TAPS_IN_A_STEP = 3  # The addresses of more would not fit the registers.


def convolve(op: OpContext, windows: Tensor, filters: Tensor, dtype: DType) -> Tensor:
    """Returns the convolution, as [batch, down, across, out]."""
    channels, steps = windows.shape[5], _steps(windows)
    totals: list[Tensor] = []
    for taps in steps:
        pairs = [(_tap(windows, *tap), _planes(filters[tap], channels)) for tap in taps]
        operands = [*(each for pair in pairs for each in pair), *totals]
        kept = dtype if taps is steps[-1] else FLOAT32
        totals = map_blocks(op, "depthwise", _sum_of_products, operands, [kept])
    return totals[0].transpose(1, 2, 0).reshape(*windows.shape[:3], filters.shape[3])


def filter_gradient(op: OpContext, windows: Tensor, gradient: Tensor, dtype: DType) -> Tensor:
    """Returns the gradient at the filters, as [height, width, 1, out]."""
    slopes, sums = _planes(gradient, windows.shape[5]), []
    for taps in _steps(windows):
        operands = [slopes, *(_tap(windows, *tap) for tap in taps)]
        sums += sum_columns(
            op, "depthwise", lambda g, *xs: [g * x for x in xs], operands, len(taps)
        )
    totals = op.cast(concat(sums, 1), dtype)
    return totals.transpose(1, 2, 0).reshape(*windows.shape[3:5], 1, gradient.shape[3])


def _steps(windows: Tensor) -> list[list[tuple[int, ...]]]:
    taps = list(np.ndindex(windows.shape[3:5]))
    return [taps[first : first + _TAPS_IN_A_STEP] for first in range(0, len(taps), _TAPS_IN_A_STEP)]


def _tap(windows: Tensor, row: int, column: int) -> Tensor:
    return windows[:, :, :, row, column].reshape(1, -1, windows.shape[5])


def _planes(tensor: Tensor, channels: int) -> Tensor:
    """Returns [..., out] as [the filters of a channel, the rest, channels]."""
    return tensor.reshape(-1, channels, tensor.shape[-1] // channels).transpose(2, 0, 1)


def _sum_of_products(*values: Traced) -> Traced:
    """Multiplies the values in pairs, and adds those up with the odd one at the end, if any."""
    products = [x * weight for x, weight in zip(values[::2], values[1::2], strict=False)]
    return reduce(Traced.__add__, [*values[2 * len(products) :], *products])
