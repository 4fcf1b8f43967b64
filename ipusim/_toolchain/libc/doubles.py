"""For doubles, the functions that floats have as instructions or in assembly.

Exponents and logarithms are carried in base 2 as a head and a tail, after Dekker. A head has so
few bits that the product of two is exact.
"""

from __future__ import annotations

import math
from decimal import Context
from fractions import Fraction
from typing import NamedTuple

from ipusim._toolchain.codegen.ir import Const, Variable, address_of
from ipusim._toolchain.codegen.tracing import (
    Local,
    Traced,
    apply,
    call,
    constant,
    either,
    give_back,
    load,
    when,
    where,
)
from ipusim._toolchain.codegen.types import F64, I32, I64, integer
from ipusim._toolchain.libc.coefficients import TWO_OVER_PI, TWO_OVER_PI_PLACES
from ipusim._toolchain.libc.elementary import EXP_DOMINATES, at_most, polynomial, with_sign
from ipusim._toolchain.libc.formats import (
    bits_of,
    is_finite,
    is_nan,
    is_negative,
    is_special,
    is_zero,
    pack,
    unpack,
)

_LN2, _LN10 = (Fraction(Context(prec=40).ln(base)) for base in (2, 10))
_HEAD_BITS = 26
_OUT_OF_RANGE = 1100  # No double is this power of two, or its reciprocal.

# The product with 2/pi is taken to this many bits, two of which count the quarter turns.
_WINDOW = integer(192)
TWO_OVER_PI_TABLE = Variable(
    "two_over_pi", Const(integer(1280), TWO_OVER_PI), 4, "local", is_constant=True
)


class _Sum(NamedTuple):
    head: Traced
    tail: Traced

    def times(self, factor: Fraction) -> _Sum:
        """Multiplies by a constant. The head must be short, and does not stay so."""
        significand, exponent = math.frexp(factor)
        head = math.ldexp(int(significand * 2**_HEAD_BITS), exponent - _HEAD_BITS)
        tail = float(factor - Fraction(head))
        return _Sum(self.head * head, self.head * tail + self.tail * float(factor))

    def shortened(self) -> _Sum:
        head = _head(self.head + self.tail)
        return _Sum(head, self.head - head + self.tail)

    def rounded(self) -> Traced:
        return self.head + self.tail


def _head(x: Traced, bits: int = _HEAD_BITS) -> Traced:
    return (bits_of(x) & -(1 << 53 - bits)).view(F64)


def _split(x: Traced) -> _Sum:
    return _Sum(_head(x), x - _head(x))


def _within(x: Traced, limit: float) -> Traced:
    return with_sign(at_most(abs(x), limit), x)


def exp(x: Traced) -> Traced:
    return _power_of_two(_split(_within(x, _OUT_OF_RANGE)).times(1 / _LN2))


def exp2(x: Traced) -> Traced:
    return _power_of_two(_Sum(x, constant(F64, 0)))


def _power_of_two(power: _Sum) -> Traced:
    with when(abs(power.head) > _OUT_OF_RANGE):
        give_back(where(is_negative(power.head), constant(F64, 0), math.inf))
    whole = apply("rint", power.head)
    rest = _Sum(power.head - whole, power.tail).shortened().times(_LN2)
    rounded = rest.rounded()
    excess = rest.head + (rest.tail + rounded * rounded * polynomial("expm1", rounded))
    return call("ldexp", F64, 1 + excess, whole.to(I32))


def log(x: Traced) -> Traced:
    return _log2(x).times(_LN2).rounded()


def log2(x: Traced) -> Traced:
    return _log2(x).rounded()


def log10(x: Traced) -> Traced:
    return _log2(x).times(_LN2 / _LN10).rounded()


def _log2(x: Traced) -> _Sum:
    """Returns log2(x) to about 64 bits, by ln(m) = 2 atanh((m - 1) / (m + 1)) for m near 1."""
    with when(is_special(x) | is_negative(x)):
        give_back(where(is_zero(x), -math.inf, where(is_negative(x), math.nan, x)))
    significand, exponent = unpack(x)
    is_halved = significand > int(math.sqrt(2) * 2**52)
    excess = (significand + (1022 - is_halved.to(I64) << 52)).view(F64) - 1
    whole = (exponent + 52 + is_halved.to(I32)).signed.to(F64)

    divisor, parts = excess + 2, _split(excess)
    ratio = excess / divisor
    head = _head(ratio, 17)  # Its cube is exact too.
    tail = (excess - 2 * head - head * parts.head - head * parts.tail) / divisor
    square, head_square = ratio * ratio, head * head
    rest = tail * (3 + (square + ratio * head + head_square))
    rest += ratio * square * square * polynomial("atanh", square)
    linear, cube = 3 * head, head * head_square
    top = _head(linear + cube + rest)
    fraction = _Sum(top, linear - top + cube + rest).times(2 / (3 * _LN2))

    top = _head(whole + fraction.rounded())
    return _Sum(top, whole - top + fraction.head + fraction.tail)


def power(x: Traced, y: Traced) -> Traced:
    with when(is_zero(y) | (x == 1)):
        give_back(constant(F64, 1))
    with when(is_nan(x) | is_nan(y)):
        give_back(x + y)
    with when(is_negative(x)):
        is_whole = apply("ftrunc", y) == y
        with when(~is_whole & ~is_special(x)):
            give_back(constant(F64, math.nan))
        magnitude = apply("pow", abs(x), y)
        is_odd = is_whole & (apply("ftrunc", 0.5 * y) != 0.5 * y)
        give_back(where(is_odd, -magnitude, magnitude))
    with when(is_special(x)):
        give_back(where(is_zero(x) ^ is_negative(y), constant(F64, 0), math.inf))
    # No logarithm but that of 1 is so small that a larger y leaves the result in range.
    y = _within(y, 2.0**70)
    logarithm, parts = _log2(x), _split(y)
    tail = parts.tail * logarithm.head + y * logarithm.tail
    return _power_of_two(_Sum(parts.head * logarithm.head, tail))


def tanh(x: Traced) -> Traced:
    excess = call("expm1", F64, 2 * at_most(abs(x), EXP_DOMINATES))
    return with_sign(excess / (excess + 2), x)


def sin(x: Traced) -> Traced:
    sine = _sine_after(*_quarter_turns(x))
    return where(is_negative(x), -sine, sine)


def cos(x: Traced) -> Traced:
    quarters, angle = _quarter_turns(x)
    return _sine_after(quarters + 1, angle)


def tan(x: Traced) -> Traced:
    quarters, angle = _quarter_turns(x)
    sine, cosine, is_odd = _sine(angle), _cosine(angle), quarters & 1 != 0
    tangent = where(is_odd, -cosine, sine) / where(is_odd, sine, cosine)
    return where(is_negative(x), -tangent, tangent)


def _sine_after(quarters: Traced, angle: Traced) -> Traced:
    value = either(quarters & 1 == 0, lambda: _sine(angle), lambda: _cosine(angle))
    return where(quarters & 2 == 0, value, -value)


def _sine(x: Traced) -> Traced:
    square = x * x
    return x + x * square * polynomial("sin", square)


def _cosine(x: Traced) -> Traced:
    square = x * x
    return 1 - square * (0.5 - square * polynomial("cos", square))


def _quarter_turns(x: Traced) -> tuple[Traced, Traced]:
    """Writes |x| as a count of quarter turns and an angle of at most pi/4 either way.

    The method is Payne and Hanek's: the bits of 2/pi that would give whole turns are skipped.
    """
    with when(~is_finite(x)):
        give_back(constant(F64, math.nan))
    quarters, angle = Local(constant(I32, 0)), Local(abs(x))
    with when(angle > math.pi / 4):
        significand, exponent = unpack(x)
        skipped = (TWO_OVER_PI_PLACES - (_WINDOW.bits - 2) - exponent).unsigned
        words = Traced(address_of(TWO_OVER_PI_TABLE.name)) + 4 * (skipped >> 5)
        wider = load(integer(_WINDOW.bits + 32), words, 4).unsigned
        window = (wider >> (skipped & 31).to(wider.type)).to(_WINDOW)
        turns = (window * significand.to(_WINDOW) >> 64).to(integer(128))
        fraction = (turns << 2).signed
        quarters.set((turns >> 126).to(I32) + (fraction < 0).to(I32))
        magnitude = abs(fraction).unsigned
        zeros = apply("ctlz", magnitude)
        radians = (magnitude << zeros >> 64) * (2 ** (TWO_OVER_PI_PLACES + 63) // TWO_OVER_PI)
        angle.set(pack(F64, fraction < 0, (radians >> 64).to(I64), -63 - zeros.to(I32).signed))
    return quarters, angle
