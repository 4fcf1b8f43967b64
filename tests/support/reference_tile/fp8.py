"""ipu21's FP8. The values of the codes, and rounding to nearest, are those of `ml_dtypes`."""

import ml_dtypes
import numpy as np

from tests.support.reference_tile.formats import half_words, join, nearest_half, signed, split
from tests.support.reference_tile.generator import draw
from tests.support.reference_tile.machine import ESR, INV, NANOO, behaviour
from tests.support.reference_tile.operands import flag_half_overflow, halves, saturate

ERROR = 0x80
WEIGHTS, REGISTERS = 0, 1  # the bits of $FP_NFMT
# By the format's bit.
TYPES = ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fnuz
_VALUES = np.array([np.arange(256, dtype=np.uint8).view(t).astype(np.float64) for t in TYPES])


def _format(step, bit):
    return step.cases["fp_nfmt"] >> bit & 1


def _limit(step, name):
    limits = np.array([float(getattr(ml_dtypes.finfo(t), name)) for t in TYPES])
    return limits[_format(step, REGISTERS)]


def scale(step):
    return 2.0 ** signed(step.cases["fp_scl"], 6)


def quarters(step, codes, bit):
    step.flag(INV, codes == ERROR)
    return _VALUES[_format(step, bit), codes]


@behaviour("f8v2tof16", "f8v4tof16")
def _widen(step, source):
    exact = quarters(step, split(source, 8)[: 2 * step.width], REGISTERS) * scale(step)
    rounded = nearest_half(exact)
    flag_half_overflow(step, np.isinf(rounded))
    return half_words(saturate(step, rounded))


def _round_stochastically(step, exact):
    words = draw(step, step.mode(ESR))
    noise = (split(words[:2], 8) | split(words[2:], 8) % 8 << 8)[: len(exact)]
    binade = np.ldexp(1.0, np.frexp(exact)[1] - 1)
    spacing = np.maximum(binade, _limit(step, "smallest_normal")) * _limit(step, "eps")
    size = abs(exact) + noise * binade / 1024 % spacing
    return np.copysign(np.where(abs(exact) < spacing / 2, 0, size // spacing * spacing), exact)


@behaviour("f16v2tof8", "f16v8tof8")
def _narrow(step, source):
    exact = halves(step, source) * scale(step)
    value = np.where(step.mode(ESR), _round_stochastically(step, exact), exact)
    codes = np.choose(_format(step, REGISTERS), [value.astype(t).view(np.uint8) for t in TYPES])
    overflows = (codes == ERROR) & ~np.isnan(exact)
    flag_half_overflow(step, overflows)
    codes = np.where(overflows & ~step.mode(NANOO), 0x7F | (exact < 0) << 7, codes)
    return join(codes if len(codes) == 8 else [*codes, *codes], 8)


@behaviour("f8v4class")
def _classify(step, source):
    x = _VALUES[_format(step, REGISTERS), split(source, 8)]
    kinds = [np.isnan(x), x == 0, abs(x) < _limit(step, "smallest_normal")]
    return join(np.select(kinds, [1, 6, 7 + (x > 0)], 9 + (x > 0)), 8)
