"""Division by a constant, as a multiplication, and the high word of a product.

The method is Granlund and Montgomery's, "Division by Invariant Integers using Multiplication".
"""

from __future__ import annotations

from ipusim._base.arithmetic import ceil_div
from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import Const, Value, constant
from ipusim._toolchain.codegen.types import I32


def multiply_high(builder: Builder, first: Value, second: Value) -> Value:
    """Returns the high word of the product of two unsigned words, which `mul` drops."""
    op = builder.op
    if mask_of(first) * mask_of(second) < 1 << 32:
        return constant(I32, 0)
    (a, b), (c, d) = ((op("and", each, 0xFFFF), op("lshr", each, 16)) for each in (first, second))
    middle = op("add", op("mul", b, c), op("lshr", op("mul", a, c), 16))
    carry = op("lshr", op("add", op("mul", a, d), op("and", middle, 0xFFFF)), 16)
    return op("add", op("add", op("mul", b, d), op("lshr", middle, 16)), carry)


def divide_by_constant(builder: Builder, op: str, value: Value, divisor: Const) -> Value | None:
    """Emits a division or a remainder, unless the runtime does it better."""
    is_signed = op in ("sdiv", "srem")
    magnitude = abs(divisor.signed) if is_signed else divisor.bits
    if magnitude == 0 or (value.type.bits > 32 and magnitude.bit_count() > 1):
        return None
    if is_signed:
        quotient = _signed_quotient(builder, value, magnitude)
        if divisor.signed < 0:
            quotient = builder.negate(quotient)
    else:
        quotient = _quotient(builder, value, magnitude, mask_of(value))
    if op.endswith("div"):
        return quotient
    return builder.op("sub", value, builder.op("mul", quotient, divisor))


def _signed_quotient(builder: Builder, value: Value, divisor: int) -> Value:
    op, type = builder.op, value.type
    if type.bits < 32:
        value = builder.resize(value, I32, signed=True)
    sign = op("ashr", value, value.type.bits - 1)
    if divisor.bit_count() == 1:
        biased = op("add", value, op("and", sign, divisor - 1))
        return builder.resize(op("ashr", biased, divisor.bit_length() - 1), type)
    magnitude = op("sub", op("xor", value, sign), sign)
    quotient = _quotient(builder, magnitude, divisor, 1 << type.bits - 1)
    return builder.resize(op("sub", op("xor", quotient, sign), sign), type)


def _quotient(builder: Builder, value: Value, divisor: int, largest: int) -> Value:
    """Divides an unsigned number that is known to be at most `largest`."""
    op, bits = builder.op, (divisor - 1).bit_length()
    if divisor.bit_count() == 1:
        return op("lshr", value, bits)
    word = builder.resize(value, I32)
    shift = next(s for s in range(33 + bits) if largest * (-(1 << s) % divisor) < 1 << s)
    factor = ceil_div(1 << shift, divisor)
    if largest * factor < 1 << 32 and shift < 32:
        return builder.resize(op("lshr", op("mul", word, factor), shift), value.type)
    shift = max(shift, 32)
    factor = ceil_div(1 << shift, divisor)
    high = multiply_high(builder, word, constant(I32, factor))
    if factor >> 32:
        # The factor's 33rd bit adds the dividend once more, which must be halved first to fit.
        high, shift = op("add", op("lshr", op("sub", word, high), 1), high), shift - 1
    return builder.resize(op("lshr", high, shift - 32), value.type)
