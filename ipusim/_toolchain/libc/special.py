"""The error functions, which take vectors too, and the gamma functions, which take scalars."""

from __future__ import annotations

import math

from ipusim._toolchain.codegen.tracing import (
    Local,
    Traced,
    apply,
    constant,
    either,
    give_back,
    repeat,
    when,
    where,
)
from ipusim._toolchain.codegen.types import F32, F64, I32
from ipusim._toolchain.libc.elementary import at_most, piecewise, polynomial, with_sign
from ipusim._toolchain.libc.formats import FORMATS, is_finite

_ERFC_VANISHES = {F32: 10.1, F64: 27.3}
_GAMMA_LEAVES_RANGE = 200
_STIRLING_FROM = 8


def erf(x: Traced) -> Traced:
    def outer(magnitude: Traced) -> Traced:
        magnitude = at_most(magnitude, _ERFC_VANISHES[x.type.scalar])
        return 1 - apply("exp", -(magnitude * magnitude)) * _scaled_erfc(magnitude)

    return with_sign(piecewise(abs(x), 1, _erf_up_to_one, outer), x)


def erfc(x: Traced) -> Traced:
    def outer(magnitude: Traced) -> Traced:
        magnitude = at_most(magnitude, _ERFC_VANISHES[x.type.scalar])
        # The head has so few bits that its square is exact.
        shifter = 2.0 ** (FORMATS[x.type.scalar].fraction_bits - 7)
        head = magnitude + shifter - shifter
        correction = apply("exp", (head - magnitude) * (head + magnitude))
        tail = apply("exp", -(head * head)) * (correction * _scaled_erfc(magnitude))
        return where(x < 0, 2 - tail, tail)

    return piecewise(abs(x), 0.5, lambda small: 1 - with_sign(_erf_up_to_one(small), x), outer)


def _erf_up_to_one(x: Traced) -> Traced:
    return x * (1 + polynomial("erf", x * x))


def _scaled_erfc(x: Traced) -> Traced:
    """Returns erfc(x) * e^(x^2), from a half up."""
    reciprocal = 1 / (x + 2)
    return reciprocal * polynomial("erfc", (x - 2) * reciprocal)


def tgamma(x: Traced) -> Traced:
    """Steps by gamma(x + 1) = x * gamma(x) from near 2, so that small factorials are exact."""
    with when((x == 0) | (x == math.inf)):
        give_back(either(x == 0, lambda: 1 / x, lambda: x))
    whole, fraction = _nearest_whole(at_most(x, _GAMMA_LEAVES_RANGE))
    with when((x < 0) & ~(abs(fraction) > 0)):
        give_back(fraction / fraction)
    result = Local(apply("exp", _lgamma_near_two(fraction)))
    with when(whole >= 2):
        with repeat(whole.to(I32) - 2) as step:
            result.set(result * (fraction + (step + 2).to(x.type)))
        give_back(result)
    # Far down the result is zero, and only the parity of the steps matters, for its sign.
    parity = whole - 2 * apply("floor", 0.5 * whole)
    whole = where(whole < -_GAMMA_LEAVES_RANGE, parity - _GAMMA_LEAVES_RANGE, whole)
    with repeat(2 - whole.to(I32)) as step:
        result.set(result / (fraction + (1 - step).to(x.type)))
    return result


def lgamma(x: Traced) -> Traced:
    with when(~is_finite(x)):
        give_back(abs(x))
    whole, fraction = _nearest_whole(x)
    with when((x <= 0) & (fraction == 0)):
        give_back(1 / abs(fraction))
    with when(abs(x) < _STIRLING_FROM):
        steps, product = whole.to(I32) - 2, Local(constant(x.type, 1))
        with repeat(abs(steps)) as step:
            product.set(product * (fraction + where(steps > 0, step + 2, 1 - step).to(x.type)))
        logarithm = apply("log", abs(product))
        give_back(_lgamma_near_two(fraction) + where(steps > 0, logarithm, -logarithm))
    reciprocal = 1 / abs(x)
    series = reciprocal * polynomial("stirling", reciprocal * reciprocal)
    result = (abs(x) - 0.5) * (apply("log", abs(x)) - 1) + (series + (math.log(math.tau) - 1) / 2)
    with when(x > 0):
        give_back(result)
    # This is Euler's reflection formula.
    return -apply("log", abs(x * apply("sin", math.pi * fraction)) * (1 / math.pi)) - result


def _nearest_whole(x: Traced) -> tuple[Traced, Traced]:
    whole = apply("rint", x)
    return whole, x - whole


def _lgamma_near_two(offset: Traced) -> Traced:
    return offset * polynomial("lgamma", offset)
