"""Bit patterns and rounding. Values are float64, which holds every f16 and f32 exactly."""

import gfloat
import mpmath
import numpy as np
from gfloat.formats import format_info_binary16 as HALF
from gfloat.formats import format_info_binary32 as SINGLE

WORD = 0xFFFFFFFF
HALF_NAN, SINGLE_NAN = 0x7ECE, 0x7FD9C07E

_HALVES = gfloat.decode_ndarray(HALF, np.arange(1 << 16))


def split(words, bits):
    """Rows of words as rows of lanes, the least significant first."""
    shifts = np.arange(0, 32, bits)[:, None]
    return (words[:, None] >> shifts & (1 << bits) - 1).reshape(-1, words.shape[-1])


def join(lanes, bits):
    """The reverse of `split`. Missing lanes are zero."""
    lanes, per_word = np.asarray(lanes, np.int64), 32 // bits
    words = np.zeros((-(-len(lanes) // per_word), lanes.shape[-1]), np.int64)
    for index, lane in enumerate(lanes):
        words[index // per_word] |= lane << index % per_word * bits
    return words


def signed(value, bits=32):
    sign = 1 << bits - 1
    return (value & 2 * sign - 1 ^ sign) - sign


def flush(values):
    return np.where(abs(values) < SINGLE.smallest_normal, np.copysign(0, values), values)


def half_values(lanes):
    return _HALVES[lanes]


def single_values(words):
    return flush(words.astype(np.uint32).view(np.float32).astype(np.float64))


def half_signals(lanes):
    return np.isnan(half_values(lanes)) & (lanes & 1 << 9 == 0)


def single_signals(words):
    return np.isnan(single_values(words)) & (words & 1 << 22 == 0)


def half_words(values):
    """The words for values that f16 holds exactly."""
    return join(np.where(np.isnan(values), HALF_NAN, values.astype(np.float16).view(np.uint16)), 16)


def single_words(values):
    patterns = flush(values).astype(np.float32).view(np.uint32).astype(np.int64)
    return np.where(np.isnan(values), SINGLE_NAN, patterns)


def nearest_half(values):
    """IEEE rounding: an overflow is infinite."""
    return gfloat.round_ndarray(HALF, values)


def nearest_single(values):
    """Rounded with gradual underflow, and flushed only afterwards."""
    return flush(gfloat.round_ndarray(SINGLE, values))


def stochastic_half(values, noise):
    """Adds 24-bit noise below the last place that f16 keeps of each f32, and truncates."""
    exponent = np.frexp(values)[1].astype(np.int64) - 1
    dropped = np.clip(-1 - exponent, 13, 24)
    last_place = np.ldexp(1.0, exponent - 23)
    places = (abs(values) / last_place + noise % (1 << dropped)) // (1 << dropped)
    magnitude = np.where(exponent < -25, 0, places * (1 << dropped) * last_place)
    return np.where(np.isfinite(values) & (values != 0), np.copysign(magnitude, values), values)


def correctly_rounded(nearest, estimate, precise, values):
    """NumPy's `estimate` decides the result unless it is close to a tie, and then mpmath does."""
    results = estimate(values)
    doubtful = nearest(results * (1 - 2.0**-44)) != nearest(results * (1 + 2.0**-44))
    doubtful &= ~np.isnan(results)
    results[doubtful] = [_to_odd(precise, value) for value in values[doubtful]]
    return nearest(results)


def _to_odd(function, value):
    """An inexact result with an odd last bit can be rounded again without harm."""
    with mpmath.workprec(300):
        exact = function(mpmath.mpf(float(value)))
        double = np.float64(float(exact))
        if exact == float(double) or double.view(np.int64) & 1:
            return double
        return np.nextafter(double, np.inf if exact > float(double) else -np.inf)
