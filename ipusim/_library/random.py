"""Turns a distribution's parameters into operands of the element-wise kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._library.checks import Checks, is_number
from ipusim._library.kernel import DType, word

_NORMAL_STEP = 1 / 32  # The hardware's normal numbers are multiples of this.


def distribution_operands(
    checks: Checks, distribution: str, dtype: DType, *parameters: Any
) -> list[Any]:
    """Returns the values that the kernel takes for a distribution's parameters."""
    if distribution == "uniform":
        return _uniform_operands(checks, dtype, *parameters)
    if distribution == "normal":
        return _normal_operands(checks, dtype, *parameters)
    return _bernoulli_operands(checks, dtype, *parameters)


def _uniform_operands(checks: Checks, dtype: DType, low: Any, high: Any) -> list[Any]:
    least = checks.scalar(low, dtype, "low")
    if dtype.kind == "f":
        end = checks.scalar(high, dtype, "high")
        if not -np.inf < least < end < np.inf:
            raise checks.error(
                f"low must be finite and below high in {dtype}, not {low} and {high}"
            )
        width = checks.scalar(float(end) - float(least), dtype, "high - low =")
        greatest = np.nextafter(end, least)
        # The tile would flush a subnormal to zero.
        if dtype == np.float32 and abs(greatest) < np.finfo(dtype).tiny:
            greatest = dtype.type(0 if end > 0 else -np.finfo(dtype).tiny)
        return [width, least, greatest]
    if not is_number(high) or not low < high:
        raise checks.error(f"high must be an integer above low, {low}, not {high!r}")
    width = int(checks.scalar(high - 1, dtype, "high - 1 =")) - int(least) + 1
    return [word(min(width, 2**32 - 1)), word(least)]


def _normal_operands(checks: Checks, dtype: DType, mean: Any, stddev: Any) -> list[Any]:
    centre, spread = checks.scalar(mean, dtype, "mean"), checks.scalar(stddev, dtype, "stddev")
    if not (np.isfinite(centre) and 0 <= spread < np.inf):
        raise checks.error(
            f"mean {mean} must be finite, and stddev {stddev} finite and not negative"
        )
    return [dtype.type(_NORMAL_STEP), spread, centre]


def _bernoulli_operands(checks: Checks, dtype: DType, probability: Any) -> list[Any]:
    if not is_number(probability) or not 0 <= probability <= 1:
        raise checks.error(f"the probability must be from 0 to 1, not {probability!r}")
    return [word(round(float(probability) * 2**31)), dtype.type(1)]
