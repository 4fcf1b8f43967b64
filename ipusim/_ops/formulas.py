"""Computes functions that have no kernel, as several passes of the element-wise kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipusim._ops.builder import Builder
from ipusim.graph import Tensor


class Term:
    """Wraps a tensor so that Python's operators add element-wise passes to a builder."""

    def __init__(self, builder: Builder[Any], tensor: Tensor) -> None:
        self.builder, self.tensor = builder, tensor

    def apply(self, operation: str, *others: Term | float) -> Term:
        """Applies one of the kernel's operations, with this term as its first operand."""
        return self._emit(operation, self, *others)

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        """Takes this term where the condition holds, and `otherwise` elsewhere."""
        return self._emit("select", condition, self, otherwise)

    def _emit(self, operation: str, *operands: Term | float) -> Term:
        scalar = self.tensor.dtype.type
        given = [each.tensor if isinstance(each, Term) else scalar(each) for each in operands]
        return Term(self.builder, self.builder.apply(operation, *given))

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self._emit("sub", other, self)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("div", other)

    def __lt__(self, other: Term | float) -> Term:
        return self.apply("less", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.apply("greater", other)

    def __and__(self, other: Term | int) -> Term:
        return self.apply("bitwise_and", other)

    def __rshift__(self, other: int) -> Term:
        return self.apply("right_shift", other)

    def reinterpret(self, dtype: Any) -> Term:
        """Returns the same bits as another dtype."""
        return Term(self.builder, self.tensor.reinterpret(dtype))


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Evaluates a polynomial by Horner's rule. The constant coefficient comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _with_sign_of(magnitude: Term, x: Term) -> Term:
    sign = x.reinterpret(np.uint32) & 0x8000_0000
    return magnitude.reinterpret(np.uint32).apply("bitwise_or", sign).reinterpret(np.float32)


def _round(x: Term) -> Term:
    just_under_half = float(np.nextafter(np.float32(0.5), np.float32(0)))
    return _with_sign_of((x.apply("abs") + just_under_half).apply("trunc"), x)


def _tan(x: Term) -> Term:
    return x.apply("sin") / x.apply("cos")


def _expm1(x: Term) -> Term:
    half = (x * 0.5).apply("tanh")
    return ((half + half) / (1 - half)).where(x.apply("abs") < 0.5, x.apply("exp") - 1)


def _log1p(x: Term) -> Term:
    """Corrects log(1 + x) by the share of x that the sum kept."""
    rounded = x + 1
    plain, kept = rounded.apply("log"), rounded - 1
    corrected = x.where(kept.apply("equal", 0), plain * (x / kept))
    return corrected.where(x.apply("abs") < 0.5, plain)


def _cbrt(x: Term) -> Term:
    size = x.apply("abs")
    guess = (size.apply("log2") * (1 / 3)).apply("exp2")
    better = (guess + guess + size / guess.apply("square")) * (1 / 3)
    return _with_sign_of(better.where(better.apply("isfinite"), guess), x)


def _atan2(y: Term, x: Term) -> Term:
    rise, run = y.apply("abs"), x.apply("abs")
    is_steep = rise > run
    lesser, greater = run.where(is_steep, rise), rise.where(is_steep, run)
    # Two zeros have the slope 0, and two infinities the slope 1.
    slope = lesser.apply("sign").where(lesser.apply("equal", greater), lesser / greater)
    for _ in range(2):  # Each step halves the angle, which leaves a slope under 0.2.
        slope = slope / ((slope.apply("square") + 1).apply("sqrt") + 1)
    series = [4 * (-1) ** n / (2 * n + 1) for n in range(5)]
    angle = slope * _polynomial(slope.apply("square"), series)
    angle = (math.pi / 2 - angle).where(is_steep, angle)
    return _with_sign_of((math.pi - angle).where(x.reinterpret(np.int32) < 0, angle), y)


def _asin(x: Term) -> Term:
    return _atan2(x, ((1 - x) * (x + 1)).apply("sqrt"))


def _erf(x: Term) -> Term:
    """Uses Taylor's series near 0, and beyond that Abramowitz and Stegun's formula 7.1.26."""
    size, square = x.apply("abs"), x.apply("square")
    taylor = [2 / math.sqrt(math.pi) / math.factorial(n) / (2 * n + 1) for n in range(7)]
    near = size * _polynomial(square.apply("neg"), taylor)
    t = (size * 0.3275911 + 1).apply("reciprocal")
    tail = t * _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    return _with_sign_of(near.where(size < 0.6, 1 - tail * square.apply("neg").apply("exp")), x)


def population_count(x: Term) -> Term:
    """Counts the set bits of uint32, by adding fields of 1, 2 and 4 bits and then bytes."""
    x = x - ((x >> 1) & 0x5555_5555)
    x = (x & 0x3333_3333) + ((x >> 2) & 0x3333_3333)
    return (((x + (x >> 4)) & 0x0F0F_0F0F) * 0x0101_0101) >> 24


# These take and give float32.
FORMULAS: dict[str, Callable[..., Term]] = {
    "round": _round,
    "tan": _tan,
    "expm1": _expm1,
    "log1p": _log1p,
    "cbrt": _cbrt,
    "asin": _asin,
    "erf": _erf,
    "atan2": _atan2,
}
