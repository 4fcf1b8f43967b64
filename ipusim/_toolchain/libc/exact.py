"""The functions of floats and doubles whose results are exact, or are rounded only once."""

from __future__ import annotations

import math

from ipusim._toolchain.codegen.tracing import (
    Local,
    Traced,
    apply,
    constant,
    either,
    give_back,
    loop,
    maximum,
    minimum,
    repeat,
    store,
    when,
    where,
)
from ipusim._toolchain.codegen.types import I32, I64, Type, integer
from ipusim._toolchain.libc.formats import (
    FORMATS,
    POSITIVE,
    bits_of,
    exponent_field,
    is_finite,
    is_nan,
    is_negative,
    is_special,
    is_zero,
    magnitude_of,
    pack,
    unpack,
)

# The tile's ABI aligns even a double only to a word.
POINTER_ALIGNMENT = 4

_FARTHEST_SCALING = 1 << 12  # It takes any double out of range.


def trunc(x: Traced) -> Traced:
    format, bits = FORMATS[x.type], bits_of(x)
    whole_bits = minimum(exponent_field(x) - format.bias, format.fraction_bits)
    fraction = ((1 << format.fraction_bits) - 1) >> maximum(whole_bits, 0).unsigned.to(bits.type)
    return where(whole_bits < 0, bits & format.sign, bits & ~fraction).view(x.type)


def floor(x: Traced) -> Traced:
    whole = trunc(x)
    return either(x < whole, lambda: whole - 1, lambda: whole)


def ceil(x: Traced) -> Traced:
    return -floor(-x)


def round_half_away(x: Traced) -> Traced:
    whole = trunc(x)
    return either(abs(x - whole) >= 0.5, lambda: whole + apply("copysign", 1, x), lambda: whole)


def rint(x: Traced) -> Traced:
    # From this number up, floats are one apart, so the sum is rounded to an integer.
    large = 2.0 ** FORMATS[x.type].fraction_bits
    return either(abs(x) < large, lambda: apply("copysign", abs(x) + large - large, x), lambda: x)


def modf(x: Traced, whole_address: Traced) -> Traced:
    whole = apply("ftrunc", x)
    store(whole_address, whole, POINTER_ALIGNMENT)
    fraction = either(is_finite(x), lambda: x - whole, lambda: where(is_nan(x), x, 0))
    return apply("copysign", fraction, x)


def fmin(x: Traced, y: Traced) -> Traced:
    return where(is_nan(x) | (y < x), y, x)


def fmax(x: Traced, y: Traced) -> Traced:
    return where(is_nan(x) | (y > x), y, x)


def fdim(x: Traced, y: Traced) -> Traced:
    return either(x > y, lambda: x - y, lambda: constant(x.type, 0))


def ldexp(x: Traced, power: Traced) -> Traced:
    format, field = FORMATS[x.type], exponent_field(x)
    power = minimum(maximum(power, -_FARTHEST_SCALING), _FARTHEST_SCALING)
    was_normal, is_normal = ((f - 1).unsigned < 2 * format.bias for f in (field, field + power))
    with when(was_normal & is_normal):
        bits = bits_of(x)
        give_back((bits + (power.to(bits.type) << format.fraction_bits)).view(x.type))
    with when(is_special(x)):
        give_back(x)
    significand, exponent = unpack(x)
    return pack(x.type, is_negative(x), significand, exponent + power)


def frexp(x: Traced, exponent_address: Traced) -> Traced:
    with when(is_special(x)):
        store(exponent_address, constant(I32, 0))
        give_back(x)
    format, (significand, exponent) = FORMATS[x.type], unpack(x)
    store(exponent_address, exponent + format.fraction_bits + 1)
    fraction = significand + (format.bias - 2 << format.fraction_bits)
    return (fraction | bits_of(x) & format.sign).view(x.type)


def ilogb(x: Traced) -> Traced:
    with when(is_special(x)):
        give_back(where(is_zero(x) | is_nan(x), constant(I32, -(2**31)), 2**31 - 1))
    return unpack(x)[1] + FORMATS[x.type].fraction_bits


def logb(x: Traced) -> Traced:
    with when(is_special(x)):
        give_back(where(is_zero(x), -math.inf, abs(x)))
    return (unpack(x)[1] + FORMATS[x.type].fraction_bits).to(x.type)


def nextafter(x: Traced, target: Traced) -> Traced:
    with when((bits_of(x) == bits_of(target)) | is_zero(x) & is_zero(target)):
        give_back(target)
    with when(is_zero(x)):
        give_back((bits_of(target) & FORMATS[x.type].sign | 1).view(x.type))
    shrinks = (is_negative(x) != is_negative(target)) | (magnitude_of(target) < magnitude_of(x))
    return where(shrinks, bits_of(x) - 1, bits_of(x) + 1).view(x.type)


def nexttoward(x: Traced, target: Traced) -> Traced:
    with when(is_nan(x) | is_nan(target)):
        give_back(constant(x.type, math.nan))
    wide = x.to(target.type)
    with when(wide == target):
        give_back(target.to(x.type))
    return nextafter(x, where(wide < target, constant(x.type, math.inf), -math.inf))


def fmod(x: Traced, y: Traced) -> Traced:
    return apply("copysign", _divide(x, y)[0], x)


def remainder(x: Traced, y: Traced) -> Traced:
    return _divide_to_nearest(x, y)[0]


def remquo(x: Traced, y: Traced, quotient_address: Traced) -> Traced:
    store(quotient_address, constant(I32, 0))
    rest, quotient = _divide_to_nearest(x, y)
    low_bits = quotient & 0x7FFFFFFF
    store(quotient_address, where(is_negative(x) == is_negative(y), low_bits, -low_bits))
    return rest


def _divide_to_nearest(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    rest, quotient = _divide(x, y)
    excess = abs(y) - rest
    rounds_up = (excess < rest) | (excess == rest) & (quotient & 1 != 0)
    rest = where(rounds_up, -excess, rest)
    return where(is_negative(x), -rest, rest), quotient + rounds_up.to(I32)


def _divide(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    """Returns what is left of |x| by long division by |y|, and the quotient's low word."""
    with when(~is_finite(x) | is_zero(y) | is_nan(y)):
        give_back(constant(x.type, math.nan))
    rest, quotient = Local(abs(x)), Local(constant(I32, 0))
    with when(magnitude_of(x) >= magnitude_of(y)):
        (dividend, high), (divisor, low) = unpack(x), unpack(y)
        partial = Local(dividend)
        with repeat(high - low + 1):
            fits = partial >= divisor
            partial.set(where(fits, partial - divisor, partial) << 1)
            quotient.set(quotient << 1 | fits.to(I32))
        rest.set(pack(x.type, POSITIVE, partial, low - 1))
    return rest, quotient


def sqrt(x: Traced) -> Traced:
    """Finds the root bit by bit, with two more bits than the result keeps."""
    with when(is_special(x) | is_negative(x)):
        give_back(where(is_negative(x) & ~is_zero(x), math.nan, x))
    places = FORMATS[x.type].fraction_bits + 2
    significand, exponent = unpack(x)
    power = exponent + places - 2
    rest = Local(where(power & 1 == 0, significand << 2, significand << 3))
    root, bit = Local(constant(rest.type, 0).unsigned), Local(constant(rest.type, 1 << places))
    with repeat(constant(I32, places + 1)):
        step = 2 * root + bit
        fits = rest >= step
        rest.set(where(fits, rest - step, rest) << 1)
        root.set(where(fits, root | bit, root))
        bit.set(bit >> 1)
    sticky = (rest != 0).to(root.type)
    return pack(x.type, POSITIVE, root << 1 | sticky, (power >> 1) - places - 1)


def fma(x: Traced, y: Traced, z: Traced) -> Traced:
    with when(is_special(x) | is_special(y)):
        give_back(x * y + z)
    with when(is_special(z)):
        give_back(where(is_zero(z), x * y, z))
    (first, first_power), (second, second_power), (third, third_power) = map(unpack, (x, y, z))
    # Both terms move up to two places below the top, which leaves room for a carry and a sign.
    wide, precision = integer(2 * x.type.bits), FORMATS[x.type].fraction_bits + 1
    product_room, addend_room = wide.bits - 2 - 2 * precision, wide.bits - 2 - precision
    product, addend = first.to(wide) * second.to(wide), third.to(wide)
    powers = first_power + second_power - product_room, third_power - addend_room
    power = maximum(*powers)
    product = _shift_sticky(product << product_room, power - powers[0])
    addend = _shift_sticky(addend << addend_room, power - powers[1])
    total = where(is_negative(x) ^ is_negative(y), -product, product)
    total = (total + where(is_negative(z), -addend, addend)).signed
    return pack(x.type, total < 0, abs(total).unsigned, power)


def _shift_sticky(value: Traced, count: Traced) -> Traced:
    """Shifts right, and sets the lowest bit if any that is lost was set."""
    count = minimum(count, value.type.bits - 1).unsigned.to(value.type)
    shifted = value >> count
    return shifted | (shifted << count != value).to(value.type)


def powi(x: Traced, power: Traced) -> Traced:
    result, square = Local(constant(x.type, 1)), Local(x)
    rest = Local(abs(power).unsigned)
    with loop() as bits:
        with when(rest & 1 != 0):
            result.set(result * square)
        rest.set(rest >> 1)
        bits.leave_if(rest == 0)
        square.set(square * square)
    return either(power < 0, lambda: 1 / result, lambda: result)


def from_unsigned(type: Type, number: Traced) -> Traced:
    return pack(type, POSITIVE, number.unsigned, constant(I32, 0))


def from_signed(type: Type, number: Traced) -> Traced:
    return pack(type, number < 0, abs(number).unsigned, constant(I32, 0))


def to_integer(x: Traced) -> Traced:
    """Truncates to 64 bits, signed or not. What does not fit is undefined, as in C."""
    significand, exponent = unpack(x)
    wide, count = significand.to(I64), minimum(abs(exponent), 63).unsigned.to(I64)
    magnitude = either(exponent < 0, lambda: wide >> count, lambda: wide << count)
    return where(is_negative(x), -magnitude, magnitude)


def narrowed_bits(type: Type, x: Traced) -> Traced:
    """Rounds to a narrower float, and returns its bits in a word."""
    with when(is_nan(x)):
        give_back(bits_of(constant(type, math.nan)).to(I32))
    return bits_of(pack(type, is_negative(x), *unpack(x))).to(I32)
