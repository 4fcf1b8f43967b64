"""xoroshiro128aox, and the instructions that draw from it."""

import numpy as np

from tests.support.reference_tile.formats import half_words, join, single_words, split
from tests.support.reference_tile.machine import behaviour


def _rotate(value, by):
    return value << by | value >> 64 - by


def _as_words(*values):
    return np.array(
        [value >> shift & 0xFFFFFFFF for value in values for shift in (0, 32)], np.int64
    )


def draw(step, where=True):
    """Two outputs of 64 bits, as four words. The state advances only `where` it says."""
    state = step.cases.group("prng0", 4)
    words = state.astype(np.uint64)
    first, second = words[0::2] | words[1::2] << 32
    outputs = []
    for _ in range(2):
        differ, both = first ^ second, first & second
        outputs.append(differ ^ (_rotate(both, 1) | _rotate(both, 2)))
        first, second = _rotate(first, 55) ^ differ ^ differ << 14, _rotate(differ, 36)
    advanced = np.where(where, _as_words(first, second), state)
    step.draws = {f"prng{index}": word for index, word in enumerate(advanced)}
    return _as_words(*outputs)


def seeded_state(seed):
    first = (~seed << 32 | seed).astype(np.uint64)
    return _as_words(first, _rotate(first, 13))


def rounding_noise(step, where):
    """24 bits for each of four lanes."""
    words = draw(step, where)
    return split(words[:2], 16) | split(words[2:3], 8) << 16


@behaviour("urand32", "urand64")
def _uniform(step):
    return draw(step)[: step.width]


@behaviour("f16v2grand", "f32v2grand")
def _gaussian(step):
    words = draw(step)
    outputs = words[0::2] | words[1::2] << 32
    values = (sum(outputs >> 5 * field & 31 for field in range(12)) - 186) / 32
    return half_words(values) if step.width == 1 else single_words(values)


@behaviour("f16v4rmask", "f32v2rmask")
def _mask(step, source, probability):
    kept = split(draw(step)[:2], 16) < probability % (1 << 17)
    if step.instruction.form.mnemonic == "f32v2rmask":
        kept = kept[[0, 0, 2, 2]]
    return join(split(source, 16) * kept, 16)
