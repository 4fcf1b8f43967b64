"""The elementary functions that are built on the tile's own `exp`, `log` and `sqrt`.

Each takes floats, doubles or vectors of floats. On vectors it has no branches and no calls. It
raises a flag only where the function has a pole, overflows or is undefined, or for a NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ipusim._toolchain.codegen.tracing import Traced, apply, constant, either, minimum, where
from ipusim._toolchain.libc.coefficients import POLYNOMIALS
from ipusim._toolchain.libc.formats import FORMATS

Piece = Callable[[Traced], Traced]

# From here up, e^-x is lost beside e^x, even in a double.
EXP_DOMINATES = 20.0
# From here up, 1 is lost beside x^2.
_SQUARE_DOMINATES = 2.0**28


def polynomial(name: str, x: Traced) -> Traced:
    """Evaluates the fitted polynomial of that name for the type of x, by Horner's rule."""
    highest, *others = POLYNOMIALS[name, x.type.scalar.bits]
    total = constant(x.type, highest)
    for coefficient in others:
        total = total * x + coefficient
    return total


def piecewise(x: Traced, bound: float, below: Piece, above: Piece) -> Traced:
    """Applies one function below a bound, and the other from there up and to a NaN."""
    is_below = x < bound
    if x.type.kind != "vector":
        return either(is_below, lambda: below(x), lambda: above(x))
    # Every lane goes through both, so each gets a harmless argument in place of the other's.
    return where(is_below, below(minimum(x, bound)), above(where(is_below, bound, x)))


def at_most(x: Traced, limit: float) -> Traced:
    """Returns the lesser of the two. Unlike `minimum`, it keeps a NaN."""
    return where(x > limit, limit, x)


def with_sign(magnitude: Traced, x: Traced) -> Traced:
    return apply("copysign", magnitude, x)


def expm1(x: Traced) -> Traced:
    def near_zero(magnitude: Traced) -> Traced:
        small = with_sign(magnitude, x)
        return with_sign(small + small * small * polynomial("expm1", small), x)

    return piecewise(abs(x), 0.7, near_zero, lambda _: apply("exp", x) - 1)


def log1p(x: Traced) -> Traced:
    def corrected(small: Traced) -> Traced:
        total = 1 + small
        lost = small - (total - 1)
        return apply("log", total) + lost / where(total > 0, total, 1)

    return with_sign(piecewise(x, 2.0**53, corrected, lambda large: apply("log", large)), x)


def sinh(x: Traced) -> Traced:
    def moderate(magnitude: Traced) -> Traced:
        excess = expm1(magnitude)
        return 0.5 * (excess + excess / (excess + 1))

    return with_sign(piecewise(abs(x), EXP_DOMINATES, moderate, _half_exp), x)


def cosh(x: Traced) -> Traced:
    def moderate(magnitude: Traced) -> Traced:
        power = apply("exp", magnitude)
        return 0.5 * power + 0.5 / power

    return piecewise(abs(x), EXP_DOMINATES, moderate, _half_exp)


def _half_exp(x: Traced) -> Traced:
    """Returns e^x / 2, even where e^x overflows."""
    root = apply("exp", 0.5 * x)
    return 0.5 * root * root


def asinh(x: Traced) -> Traced:
    def moderate(magnitude: Traced) -> Traced:
        square = magnitude * magnitude
        return log1p(magnitude + square / (1 + apply("sqrt", 1 + square)))

    return with_sign(piecewise(abs(x), _SQUARE_DOMINATES, moderate, _log_of_twice), x)


def acosh(x: Traced) -> Traced:
    def moderate(excess: Traced) -> Traced:
        return log1p(excess + apply("sqrt", excess * (abs(excess) + 2)))

    return piecewise(x, _SQUARE_DOMINATES, lambda small: moderate(small - 1), _log_of_twice)


def _log_of_twice(x: Traced) -> Traced:
    return apply("log", x) + math.log(2)


def atanh(x: Traced) -> Traced:
    magnitude = abs(x)
    return with_sign(0.5 * log1p(2 * magnitude / (1 - magnitude)), x)


def asin(x: Traced) -> Traced:
    is_small, angle = _reduced_arcsine(abs(x))
    return with_sign(where(is_small, angle, math.pi / 2 - 2 * angle), x)


def acos(x: Traced) -> Traced:
    is_small, angle = _reduced_arcsine(abs(x))
    outer = where(x < 0, math.pi - 2 * angle, 2 * angle)
    return where(is_small, math.pi / 2 - with_sign(angle, x), outer)


def _reduced_arcsine(x: Traced) -> tuple[Traced, Traced]:
    """Returns whether x is below a half, and then asin(x), or else half of acos(x)."""
    is_small = x < 0.5
    square = where(is_small, x * x, 0.5 - 0.5 * x)
    sine = piecewise(x, 0.5, lambda small: small, lambda _: apply("sqrt", square))
    return is_small, sine + sine * square * polynomial("asin", square)


def atan(x: Traced) -> Traced:
    magnitude = abs(x)
    angle = _arctangent_up_to_one(piecewise(magnitude, 1, lambda t: t, lambda t: 1 / t))
    return with_sign(where(magnitude < 1, angle, math.pi / 2 - angle), x)


def atan2(y: Traced, x: Traced) -> Traced:
    rise, run = abs(y), abs(x)
    is_steep, is_diagonal = rise > run, rise == run
    shorter, longer = where(is_steep, run, rise), where(is_steep, rise, run)
    # Two zeros or two infinities have no quotient.
    shorter = where(is_diagonal & (run > 0), 1, shorter)
    angle = _arctangent_up_to_one(shorter / where(is_diagonal, 1, longer))
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return with_sign(where(apply("copysign", 1, x) < 0, math.pi - angle, angle), y)


def _arctangent_up_to_one(x: Traced) -> Traced:
    square = x * x
    return x + x * square * polynomial("atan", square)


def cbrt(x: Traced) -> Traced:
    is_ordinary = (abs(x) > 0) & (abs(x) < math.inf)
    cube = where(is_ordinary, abs(x), 1)
    guess = apply("exp2", apply("log2", cube) * (1 / 3))
    root = guess - (guess - cube / (guess * guess)) * (1 / 3)  # One step of Newton's method.
    return where(is_ordinary, with_sign(root, x), x)


def hypot(x: Traced, y: Traced) -> Traced:
    """Scales both by a power of two, so that the larger square stays in range."""
    sixteenth = (FORMATS[x.type.scalar].bias + 1) // 16
    larger = apply("maxnum", abs(x), abs(y))
    scale = where(larger < 2.0 ** (-5 * sixteenth), 2.0 ** (11 * sixteenth), constant(x.type, 1))
    scale = where(larger > 2.0 ** (5 * sixteenth), 2.0 ** (-11 * sixteenth), scale)
    x, y = x * scale, y * scale
    return where(larger == math.inf, larger, apply("sqrt", x * x + y * y) / scale)
