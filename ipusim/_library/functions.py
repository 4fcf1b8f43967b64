"""Defines functions of traced elements by NumPy's names, for kernels that are compiled."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from ipusim._library.kernel import BOOL, EVERY_DTYPE, FLOATS, DType
from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.ir import Var
from ipusim._toolchain.codegen.tracing import Traced
from ipusim._toolchain.codegen.types import F16X2, F32
from ipusim._toolchain.libc import elementary, special

_NUMBERS = [dtype for dtype in EVERY_DTYPE if dtype != BOOL]
_INTEGERS = [dtype for dtype in EVERY_DTYPE if dtype.kind in "iu"]
_BITS = [*_INTEGERS, BOOL]


class Function(NamedTuple):
    """Holds a function whose operands have one dtype, which is among `dtypes`."""

    body: Callable[..., Traced]
    dtypes: Collection[DType]


def in_singles(
    function: Callable[..., Traced], *, is_bounded: bool = False
) -> Callable[..., Traced]:
    """Returns a function that widens halves for this one, and rounds its result once.

    The chip rounds an infinity to a NaN. That is put right, unless the function `is_bounded`: it
    gives no infinity for a finite half.
    """

    def widened(*operands: Traced) -> Traced:
        exact = function(*(each.to(F32) for each in operands))
        rounded = exact.to(operands[0].type.scalar)
        if is_bounded or rounded.type is exact.type:
            return rounded
        return t.where(exact == math.inf, math.inf, t.where(exact == -math.inf, -math.inf, rounded))

    return widened


def sigmoid(x: Traced) -> Traced:
    """Returns 1 / (1 + e^-x), by the tile's own instruction."""
    if x.type is F16X2:
        return t.emit("ipu.f16v2sigm", F16X2, x)
    return in_singles(partial(_on_lanes, "f32sigm"), is_bounded=True)(x)


def integer_power(x: Traced, exponent: int) -> Traced:
    """Raises to a positive power by squaring."""
    power = x
    for bit in f"{exponent:b}"[1:]:
        power = power * power * x if bit == "1" else power * power
    return power


def _on_lanes(mnemonic: str, x: Traced) -> Traced:
    return t.from_lanes([t.emit(f"ipu.{mnemonic}", F32, lane) for lane in x.lanes()])


def _keeping_nan(extreme: Callable[..., Traced], *operands: Traced) -> Traced:
    result = extreme(*operands)
    for each in operands:
        if each.is_float and isinstance(each.value, Var):
            result = t.where(each != each, each, result)
    return result


def _sign(x: Traced) -> Traced:
    if x.is_float:
        return t.where(x > 0, 1, t.where(x < 0, -1, abs(x)))
    return t.minimum(t.maximum(x, -1) if x.is_signed else x, 1)


def _remainder(x: Traced, y: Traced) -> Traced:
    return x % y if x.is_float else t.where(y == 0, 0, x % y)


def _floored(x: Traced, y: Traced) -> tuple[Traced, Traced]:
    """Returns the quotient rounded down, and the remainder, which has the divisor's sign."""
    rest = _remainder(x, y)
    quotient = t.apply("rint", (x - rest) / y) if x.is_float else x / y
    if x.is_signed:
        opposed = (rest < 0) & (y > 0) | (rest > 0) & (y < 0)
        quotient, rest = t.where(opposed, quotient - 1, quotient), t.where(opposed, rest + y, rest)
    return t.where(y == 0, x / y, quotient) if x.is_float else quotient, rest


def _shift(shift: Callable[..., Traced], x: Traced, count: Traced) -> Traced:
    bits = x.type.scalar.bits
    emptied = x >> bits - 1 if shift is operator.rshift and x.is_signed else 0
    return t.where(count.unsigned < bits, shift(x, count), emptied)


def _table(dtypes: Collection[DType], **bodies: Callable[..., Any]) -> dict[str, Function]:
    return {name: Function(body, dtypes) for name, body in bodies.items()}


_SAME_IN_THE_IR = "sqrt exp exp2 log log2 log10 tanh sin cos tan copysign floor ceil rint"
_IN_THE_IR = {name: name for name in _SAME_IN_THE_IR.split()} | {"trunc": "ftrunc", "power": "pow"}
_IN_LIBM = {name: name for name in ("expm1", "log1p", "sinh", "cosh", "cbrt", "hypot")}
_IN_LIBM |= {f"arc{f}": f"a{f}" for f in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}

FUNCTIONS = {
    **_table(FLOATS, **{name: partial(t.apply, op) for name, op in _IN_THE_IR.items()}),
    **_table(FLOATS, **{name: in_singles(getattr(elementary, f)) for name, f in _IN_LIBM.items()}),
    **_table(
        FLOATS,
        divide=operator.truediv,
        reciprocal=in_singles(partial(_on_lanes, "f32oox")),
        rsqrt=in_singles(partial(_on_lanes, "f32oorx")),
        sigmoid=sigmoid,
        expit=sigmoid,
        erf=in_singles(special.erf),
        erfc=in_singles(special.erfc),
        fabs=abs,
        isnan=lambda x: x != x,
        isinf=lambda x: abs(x) == math.inf,
        isfinite=lambda x: abs(x) < math.inf,
    ),
    **_table(
        _NUMBERS,
        add=operator.add,
        subtract=operator.sub,
        multiply=operator.mul,
        floor_divide=lambda x, y: _floored(x, y)[0],
        remainder=lambda x, y: _floored(x, y)[1],
        fmod=_remainder,
        negative=operator.neg,
        positive=lambda x: x,
        absolute=lambda x: abs(x) if x.is_signed else x,
        square=lambda x: x * x,
        sign=_sign,
        maximum=partial(_keeping_nan, t.maximum),
        minimum=partial(_keeping_nan, t.minimum),
        fmax=t.maximum,
        fmin=t.minimum,
    ),
    **_table(
        EVERY_DTYPE,
        equal=operator.eq,
        not_equal=operator.ne,
        less=operator.lt,
        less_equal=operator.le,
        greater=operator.gt,
        greater_equal=operator.ge,
    ),
    **_table(
        _BITS,
        bitwise_and=operator.and_,
        bitwise_or=operator.or_,
        bitwise_xor=operator.xor,
        invert=operator.invert,
    ),
    **_table(
        [BOOL],
        logical_and=operator.and_,
        logical_or=operator.or_,
        logical_xor=operator.xor,
        logical_not=operator.invert,
    ),
    **_table(
        _INTEGERS,
        left_shift=partial(_shift, operator.lshift),
        right_shift=partial(_shift, operator.rshift),
    ),
}
