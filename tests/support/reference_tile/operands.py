"""How floats enter and leave an instruction, and the flags that they raise on the way."""

import numpy as np

from tests.support.reference_tile import formats
from tests.support.reference_tile.generator import rounding_noise
from tests.support.reference_tile.machine import ESR, INV, NANOO, OFLO

LARGEST_HALF = formats.HALF.max


def ordered_halves(step, words):
    """For instructions to which an f16 infinity is an infinity."""
    lanes = formats.split(words, 16)
    step.flag(INV, formats.half_signals(lanes))
    return formats.half_values(lanes)


def halves(step, words):
    """For arithmetic, to which an f16 infinity is a signalling NaN."""
    values = ordered_halves(step, words)
    step.flag(INV, np.isinf(values))
    return np.where(np.isinf(values), np.nan, values)


def singles(step, words):
    step.flag(INV, formats.single_signals(words))
    return formats.single_values(words)


def flag_new_nans(step, results, *inputs):
    step.flag(INV, np.isnan(results) & ~np.isnan(np.broadcast_arrays(*inputs)).any(axis=0))


def saturate(step, values):
    limit = np.where(step.mode(NANOO), np.nan, np.copysign(LARGEST_HALF, values))
    return np.where(abs(values) > LARGEST_HALF, limit, values)


def flag_half_overflow(step, lanes):
    step.flag(OFLO, lanes)
    step.flag(INV, lanes & step.mode(NANOO))


def to_halves(step, exact):
    """Rounds as $FP_CTL says. An infinity is invalid."""
    step.flag(INV, np.isinf(exact))
    exact = np.where(np.isinf(exact), np.nan, exact)
    rounded = formats.nearest_half(exact)
    is_product = "weights" in step.instruction.form.state
    is_stochastic = step.mode(ESR) & (not is_product or step.cases.target.architecture != "ipu21")
    if is_stochastic.any():
        noise = rounding_noise(step, is_stochastic)[: len(exact)]
        noisy = formats.stochastic_half(formats.nearest_single(exact), noise)
        rounded = np.where(is_stochastic, noisy, rounded)
    flag_half_overflow(step, abs(rounded) > LARGEST_HALF)
    return formats.half_words(saturate(step, rounded))
