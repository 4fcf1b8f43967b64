"""Functions that no one kernel computes, as several passes of the element-wise kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipusim.graph import Tensor
from ipusim.tessellate._call import Call


class Term:
    """A tensor whose arithmetic adds passes to a call."""

    def __init__(self, call: Call, tensor: Tensor) -> None:
        self.call, self.tensor = call, tensor

    def do(self, operation: str, *others: Term | float) -> Term:
        return self._apply(operation, self, *others)

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        return self._apply("select", condition, self, otherwise)

    def _apply(self, operation: str, *operands: Term | float) -> Term:
        scalar = self.tensor.dtype.type
        given = [each.tensor if isinstance(each, Term) else scalar(each) for each in operands]
        return Term(self.call, self.call.apply(operation, *given))

    def __add__(self, other: Term | float) -> Term:
        return self.do("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.do("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self._apply("sub", other, self)

    def __mul__(self, other: Term | float) -> Term:
        return self.do("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.do("div", other)

    def __lt__(self, other: Term | float) -> Term:
        return self.do("less", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.do("greater", other)

    def __and__(self, other: Term | int) -> Term:
        return self.do("bitwise_and", other)

    def __rshift__(self, other: int) -> Term:
        return self.do("right_shift", other)

    def viewed(self, dtype: Any) -> Term:
        return Term(self.call, self.tensor.reinterpret(dtype))


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The constant comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _with_sign_of(magnitude: Term, x: Term) -> Term:
    sign = x.viewed(np.uint32) & 0x8000_0000
    return magnitude.viewed(np.uint32).do("bitwise_or", sign).viewed(np.float32)


def _round(x: Term) -> Term:
    just_under_half = float(np.nextafter(np.float32(0.5), np.float32(0)))
    return _with_sign_of((x.do("abs") + just_under_half).do("trunc"), x)


def _tan(x: Term) -> Term:
    return x.do("sin") / x.do("cos")


def _expm1(x: Term) -> Term:
    half = (x * 0.5).do("tanh")
    return ((half + half) / (1 - half)).where(x.do("abs") < 0.5, x.do("exp") - 1)


def _log1p(x: Term) -> Term:
    """Corrects log(1 + x) by the share of x that the sum kept."""
    rounded = x + 1
    plain, kept = rounded.do("log"), rounded - 1
    corrected = x.where(kept.do("equal", 0), plain * (x / kept))
    return corrected.where(x.do("abs") < 0.5, plain)


def _cbrt(x: Term) -> Term:
    size = x.do("abs")
    guess = (size.do("log2") * (1 / 3)).do("exp2")
    better = (guess + guess + size / guess.do("square")) * (1 / 3)
    return _with_sign_of(better.where(better.do("isfinite"), guess), x)


def _atan2(y: Term, x: Term) -> Term:
    rise, run = y.do("abs"), x.do("abs")
    is_steep = rise > run
    lesser, greater = run.where(is_steep, rise), rise.where(is_steep, run)
    # Two zeros have the slope 0, and two infinities the slope 1.
    slope = lesser.do("sign").where(lesser.do("equal", greater), lesser / greater)
    for _ in range(2):  # each halves the angle, which leaves a slope under 0.2
        slope = slope / ((slope.do("square") + 1).do("sqrt") + 1)
    series = [4 * (-1) ** n / (2 * n + 1) for n in range(5)]
    angle = slope * _polynomial(slope.do("square"), series)
    angle = (math.pi / 2 - angle).where(is_steep, angle)
    return _with_sign_of((math.pi - angle).where(x.viewed(np.int32) < 0, angle), y)


def _asin(x: Term) -> Term:
    return _atan2(x, ((1 - x) * (x + 1)).do("sqrt"))


def _erf(x: Term) -> Term:
    """Taylor's series near 0, and beyond that Abramowitz and Stegun's formula 7.1.26."""
    size, square = x.do("abs"), x.do("square")
    taylor = [2 / math.sqrt(math.pi) / math.factorial(n) / (2 * n + 1) for n in range(7)]
    near = size * _polynomial(square.do("neg"), taylor)
    t = (size * 0.3275911 + 1).do("reciprocal")
    tail = t * _polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    return _with_sign_of(near.where(size < 0.6, 1 - tail * square.do("neg").do("exp")), x)


def population_count(x: Term) -> Term:
    """Of uint32: adds neighbouring fields of 1, 2 and 4 bits, and then the four bytes."""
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
