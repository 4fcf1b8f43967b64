"""Floating-point instructions that leave the accumulators alone."""

import mpmath
import numpy as np

from tests.support.reference_tile import formats
from tests.support.reference_tile.formats import (
    half_words,
    join,
    nearest_single,
    signed,
    single_words,
    split,
)
from tests.support.reference_tile.machine import DIV0, INV, OFLO, behaviour
from tests.support.reference_tile.operands import (
    flag_half_overflow,
    flag_new_nans,
    halves,
    ordered_halves,
    saturate,
    singles,
    to_halves,
)

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "absadd": lambda a, b: abs(a) + abs(b),
}
_RELATIONS = {
    "cmpeq": np.equal,
    "cmpne": np.not_equal,
    "cmpge": np.greater_equal,
    "cmpgt": np.greater,
    "cmple": np.less_equal,
    "cmplt": np.less,
}
# NumPy's estimate, mpmath's precise value, and whether zero is a pole.
_FUNCTIONS = {
    "exp": (np.exp, mpmath.exp, False),
    "exp2": (np.exp2, lambda x: 2**x, False),
    "ln": (np.log, mpmath.log, True),
    "log2": (np.log2, lambda x: mpmath.log(x, 2), True),
    "tanh": (np.tanh, mpmath.tanh, False),
    "sigm": (lambda x: 1 / (1 + np.exp(-x)), mpmath.sigmoid, False),
}
_SINGLE_FUNCTIONS = _FUNCTIONS | {
    "sqrt": (np.sqrt, mpmath.sqrt, False),
    "oox": (np.reciprocal, lambda x: 1 / x, True),
    "oorx": (lambda x: 1 / np.sqrt(x), lambda x: 1 / mpmath.sqrt(x), True),
}


def _each(prefixes, names):
    return behaviour(*(prefix + name for prefix in prefixes.split() for name in names))


def _in_every_format(*names):
    return _each("f16v2 f16v4 f32 f32v2", names)


def _name(step):
    return step.instruction.form.mnemonic[3:].removeprefix("v2").removeprefix("v4")


def _is_half(step):
    return step.instruction.form.mnemonic.startswith("f16")


def _ordered(step, words):
    return ordered_halves(step, words) if _is_half(step) else singles(step, words)


def _signals(step, words):
    if _is_half(step):
        return formats.half_signals(split(words, 16))
    return formats.single_signals(words)


def _words(step, values):
    return half_words(values) if _is_half(step) else single_words(values)


def _single_result(step, rounded, *inputs, pole=False):
    flag_new_nans(step, rounded, *inputs)
    is_new_infinity = np.isinf(rounded) & np.isfinite(inputs).all(axis=0)
    step.flag(DIV0, is_new_infinity & pole)
    step.flag(OFLO, is_new_infinity & np.logical_not(pole))
    return single_words(rounded)


# float64 has over twice the precision of f32, so rounding twice gives the right answer.
@_in_every_format(*_ARITHMETIC)
def _arithmetic(step, first, second):
    operation = _ARITHMETIC[_name(step)]
    if _is_half(step):
        return to_halves(step, operation(halves(step, first), halves(step, second)))
    a, b = singles(step, first), singles(step, second)
    return _single_result(step, nearest_single(operation(a, b)), a, b)


@behaviour("f32div")
def _divide(step, first, second):
    a, b = singles(step, first), singles(step, second)
    return _single_result(step, nearest_single(a / b), a, b, pole=b == 0)


@behaviour("f16v2sum", "f16v4sum")
def _sum(step, source):
    values = halves(step, source)
    return single_words(nearest_single(values[0::2] + values[1::2]))


@_each("f32", _SINGLE_FUNCTIONS)
def _single_function(step, source):
    *function, has_pole = _SINGLE_FUNCTIONS[_name(step)]
    x = singles(step, source)
    rounded = formats.correctly_rounded(nearest_single, *function, x)
    return _single_result(step, rounded, x, pole=has_pole & (x == 0))


@_each("f16v2", _FUNCTIONS)
def _half_function(step, source):
    *function, has_pole = _FUNCTIONS[_name(step)]
    x = halves(step, source)
    rounded = formats.correctly_rounded(formats.nearest_half, *function, x)
    flag_new_nans(step, rounded, x)
    if has_pole:
        step.flag(DIV0, x == 0)  # and no other flag, even where NANOO makes the result NaN
    else:
        flag_half_overflow(step, np.isinf(rounded))
    return half_words(saturate(step, rounded))


@_in_every_format(*_RELATIONS)
def _compare(step, first, second):
    a, b = _ordered(step, first), _ordered(step, second)
    step.flag(INV, np.isnan(a) | np.isnan(b))
    bits = 16 if _is_half(step) else 32
    return join(_RELATIONS[_name(step)](a, b) * ((1 << bits) - 1), bits)


def _larger(a, b):
    """Passes over one NaN, and puts -0 below +0."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.fmax(a, b))


_SELECTIONS = {
    "max": _larger,
    "min": lambda a, b: -_larger(-a, -b),
    "absmax": lambda a, b: _larger(abs(a), abs(b)),
}


@_in_every_format(*_SELECTIONS)
def _select(step, first, second):
    chosen = _SELECTIONS[_name(step)](_ordered(step, first), _ordered(step, second))
    return _words(step, np.where(_signals(step, first) | _signals(step, second), np.nan, chosen))


@behaviour("f16v2maxc", "f16v4maxc")
def _larger_of_pairs(step, source):
    values, signals = _ordered(step, source), _signals(step, source)
    chosen = _larger(values[0::2], values[1::2])
    return half_words(np.where(signals[0::2] | signals[1::2], np.nan, chosen))


@_in_every_format("clamp")
def _clamp(step, source, limits):
    x, (low, high) = _ordered(step, source), _ordered(step, limits)
    clamped = np.where(x > high, high, _larger(x, low))
    return _words(step, np.where(np.isnan(x) | np.isnan(low) | np.isnan(high), np.nan, clamped))


@_in_every_format("class")
def _classify(step, source):
    if _is_half(step):
        x, format_info = formats.half_values(split(source, 16)), formats.HALF
    else:
        x, format_info = formats.single_values(source), formats.SINGLE
    positive = ~np.signbit(x)
    classes = [
        (_signals(step, source), 1),
        (np.isnan(x), 2),
        (np.isinf(x), 3 + positive),
        (x == 0, 5 + positive),
        (abs(x) < format_info.smallest_normal, 7 + positive),
    ]
    return join(np.select(*zip(*classes, strict=True), 9 + positive), 8)


@_in_every_format("sufromui")
def _symmetric_uniform(step, source):
    bits, nearest = (16, formats.nearest_half) if _is_half(step) else (32, nearest_single)
    return _words(step, nearest((2 * split(source, bits) + 1 - 2**bits) / 2 ** (bits + 1)))


@behaviour("f16tof32")
def _widen_low_half(step, source):
    return single_words(ordered_halves(step, source & 0xFFFF)[:1])


@behaviour("f16v2tof32")
def _widen(step, source):
    return single_words(ordered_halves(step, source))


@behaviour("f32tof16")
def _narrow_to_both_halves(step, source):
    return to_halves(step, singles(step, source)) * 0x10001


@behaviour("f32v2tof16", "f32v4tof16")
def _narrow(step, source):
    return to_halves(step, singles(step, source))


@behaviour("f32int")
def _round_to_integral(step, source, mode):
    def ties_away(x):
        return np.copysign(np.floor(abs(x) + 0.5), x)

    rounding = {1: np.ceil, 2: np.floor, 3: np.trunc, 4: ties_away}.get(mode % 8, np.rint)
    return single_words(rounding(singles(step, source)))


@behaviour("f32fromi32", "f32fromui32")
def _from_integer(step, source):
    value = signed(source) if _name(step) == "fromi32" else source
    return single_words(nearest_single(value.astype(np.float64)))


@behaviour("f32toi32", "f32toui32")
def _to_integer(step, source):
    lowest = -(2**31) if _name(step) == "toi32" else 0
    rounded = np.rint(singles(step, source))
    fits = (rounded >= lowest) & (rounded < lowest + 2**32)
    step.flag(INV, ~fits)
    return np.where(fits, rounded, lowest).astype(np.int64)
