"""Accumulation. Nothing is fused, and what overflows inside raises its flag only on the way out."""

from functools import reduce

import numpy as np

from tests.support.reference_tile.formats import (
    join,
    nearest_single,
    single_values,
    single_words,
    split,
)
from tests.support.reference_tile.machine import OFLO, behaviour
from tests.support.reference_tile.operands import flag_new_nans, halves, singles, to_halves

EVEN, ODD = 0, 1


def chain(step, parity, amp_set=0):
    """The words in a set's eight even or odd accumulators."""
    return step.cases.group(f"acc{16 * amp_set}", 16)[parity::2].copy()


def write_chain(step, parity, words, amp_set=0):
    for unit, word in enumerate(words):
        step.writes[f"acc{16 * amp_set + 2 * unit + parity}"] = word


def add(a, b):
    return nearest_single(a + b)


def multiply(step, a, b):
    flag_new_nans(step, a * b, a, b)
    return nearest_single(a * b)


def half_dot(first, second):
    """The hardware's routine is not public. Ours is f32 additions in lane order."""
    return reduce(add, (a * b for a, b in zip(first, second, strict=True)))


def read_out(step, words, as_halves):
    values = single_values(words)
    step.flag(OFLO, np.isinf(values))
    return to_halves(step, values) if as_halves else single_words(values)


def _inputs(step, words):
    is_half = step.instruction.form.mnemonic.startswith("f16")
    return halves(step, words) if is_half else singles(step, words)


def _accumulate(step, terms, adjust=np.positive):
    sums = single_values(chain(step, EVEN)[: len(terms)])
    write_chain(step, EVEN, single_words(add(adjust(sums), adjust(terms))))


@behaviour("f16v4acc", "f16v8acc", "f32v4acc")
def _plain(step, source):
    _accumulate(step, _inputs(step, source))


@behaviour("f16v4absacc", "f16v8absacc", "f32v4absacc")
def _magnitudes(step, source):
    _accumulate(step, _inputs(step, source), abs)


@behaviour("f16v8sqacc", "f32v4sqacc")
def _squares(step, source):
    _products(step, source, source)


@behaviour("f32mac", "f32v2mac")
def _products(step, first, second):
    _accumulate(step, multiply(step, _inputs(step, first), _inputs(step, second)))


@behaviour("f32v2aop")
def _outer_product(step, first, second, unused):
    _products(step, first[[0, 1, 0, 1]], second[[0, 0, 1, 1]])


@behaviour("f16v2cmac", "f16v4cmac")
def _pair_products(step, first, second):
    a, b = halves(step, first), halves(step, second)
    _accumulate(step, half_dot((a[0::2], a[1::2]), (b[0::2], b[1::2])))


@behaviour("f32v2axpy")
def _axpy(step, x, y):
    scaled = multiply(step, singles(step, step.cases.group("tas", 1)), singles(step, x))
    write_chain(step, EVEN, single_words(add(scaled, singles(step, y))))
    return read_out(step, chain(step, EVEN)[:2], as_halves=False)


@behaviour("f16v4mix")
def _mix(step, x, y):
    scales = halves(step, step.cases.group("tas", 1))
    write_chain(step, EVEN, single_words(half_dot(scales, (halves(step, x), halves(step, y)))))
    return _get(step)


@behaviour("f16v4gacc")
def _get(step):
    return read_out(step, chain(step, EVEN)[:4], as_halves=True)


@behaviour("f16v2gina", "f32v2gina")
def _get_and_initialise(step, source, flags):
    parity, amp_set = flags & 1, flags >> 1 & 1
    old = chain(step, parity, amp_set)
    write_chain(step, parity, [*old[2:], *single_words(_inputs(step, source))], amp_set)
    return read_out(step, old[:2], as_halves=step.width == 1)


@behaviour("f16v4stacc")
def _sort_out(step, flags):
    old = chain(step, flags & 1)
    write_chain(step, ODD, old[2:6] if flags & 1 else old[2:])
    return old[:2]


@behaviour("f16v4istacc")
def _sort_in(step, first, second, flags):
    odd = chain(step, ODD)
    if not flags & 1:
        write_chain(step, ODD, odd[2:4])
    for lane, pair in enumerate(zip(split(first, 16), split(second, 16), strict=True)):
        step.writes[f"acc{4 * lane + 2 * (flags & 1)}"] = join(pair, 16)[0]
    return odd[:2]
