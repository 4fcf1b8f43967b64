"""Takes floats apart and puts them together, in integer code that raises no flags."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._toolchain.codegen.tracing import (
    Local,
    Traced,
    apply,
    constant,
    maximum,
    when,
    where,
)
from ipusim._toolchain.codegen.types import F16, F32, F64, I1, I32, Type, integer


class Format(NamedTuple):
    """An IEEE 754 binary format."""

    bits: int
    fraction_bits: int

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction_bits)

    @property
    def bias(self) -> int:
        return self.infinity >> self.fraction_bits + 1


FORMATS = {F16: Format(16, 10), F32: Format(32, 23), F64: Format(64, 52)}
POSITIVE = constant(I1, 0)  # The sign that `pack` takes for a magnitude.


def bits_of(x: Traced) -> Traced:
    return x.view(integer(x.type.bits)).unsigned


def magnitude_of(x: Traced) -> Traced:
    """Returns the bits without the sign, which are in the order of the magnitudes."""
    return bits_of(x) & FORMATS[x.type].sign - 1


def exponent_field(x: Traced) -> Traced:
    return (magnitude_of(x) >> FORMATS[x.type].fraction_bits).to(I32, signed=True)


def is_negative(x: Traced) -> Traced:
    return bits_of(x).signed < 0


def is_zero(x: Traced) -> Traced:
    return magnitude_of(x) == 0


def is_finite(x: Traced) -> Traced:
    return exponent_field(x) <= 2 * FORMATS[x.type].bias


def is_nan(x: Traced) -> Traced:
    return magnitude_of(x) > FORMATS[x.type].infinity


def is_special(x: Traced) -> Traced:
    """Whether a float is zero, infinite or a NaN, and so cannot be unpacked."""
    return is_zero(x) | ~is_finite(x)


def unpack(x: Traced) -> tuple[Traced, Traced]:
    """Returns integers such that |x| is significand * 2^exponent.

    The significand's leading one is just above the fraction, even if x is subnormal.
    """
    format, field = FORMATS[x.type], exponent_field(x)
    one = 1 << format.fraction_bits
    fraction = bits_of(x) & one - 1
    significand, exponent = Local(fraction | one), Local(field)
    with when(field == 0):
        shift = apply("ctlz", fraction) - (format.bits - 1 - format.fraction_bits)
        significand.set(fraction << shift)
        exponent.set(1 - shift.to(I32, signed=True))
    return significand, exponent - format.bias - format.fraction_bits


def pack(type: Type, negative: Traced, significand: Traced, exponent: Traced) -> Traced:
    """Rounds significand * 2^exponent to nearest even, and gives it a sign.

    The significand is an unsigned integer that is wider than the type's precision.
    """
    format, word, wide = FORMATS[type], integer(type.bits), significand.type
    zeros = apply("ctlz", significand)
    field = exponent + (wide.bits - 1 + format.bias) - zeros.to(I32, signed=True)
    dropped = wide.bits - 1 - format.fraction_bits + maximum(1 - field, 0)
    magnitude = Local(constant(word, 0))
    with when((significand != 0) & (dropped <= wide.bits)):
        normal = significand << zeros
        kept = normal >> 1 >> (dropped - 1).unsigned.to(wide)
        rest = normal << (wide.bits - dropped).unsigned.to(wide)
        rounds_up = (rest | kept & 1) > 1 << wide.bits - 1
        # The leading one, and a carry out of the fraction, add themselves to the exponent.
        below = maximum(field - 1, 0).to(word) << format.fraction_bits
        finite = below + kept.to(word) + rounds_up.to(word)
        magnitude.set(where(field > 2 * format.bias, format.infinity, finite))
    return (magnitude | negative.to(word) << format.bits - 1).view(type)
