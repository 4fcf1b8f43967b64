"""Doubles on a worker and singles on the supervisor, against the host's own arithmetic."""

import operator

import numpy as np
import pytest

from tests.support.runtime import assert_same_floats, call, pairs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WIDTHS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def soft(pattern, dtype, *operands):
    """Calls the routine for that width, and gives its result as floats and as a word."""
    if dtype is np.float32:
        name, registers = pattern.format("sf"), ("m0", "m1")
    else:
        name, registers = pattern.format("df"), ("m0", "m2")
    arguments = dict(zip(registers, operands, strict=False))
    called = call(name, **arguments, supervisor=dtype is np.float32)
    assert called.result.estimated == (name,)
    floats = called["m0"] if dtype is np.float32 else called.wide
    return floats.view(dtype), called["m0"].view(np.int32)


def corners(dtype):
    info = np.finfo(dtype)
    tiny = [0, info.smallest_subnormal, info.tiny * 0.9, info.eps / 2]
    positive = np.array([*tiny, 1, 1 + info.eps, 3, info.max, np.inf], dtype)
    return np.concatenate([positive, -positive, [dtype(np.nan)]])


def spread(dtype, count, lowest, highest, seed=0):
    generator = np.random.default_rng(seed)
    values = generator.uniform(-2, 2, count) * 2.0 ** generator.integers(lowest, highest, count)
    return values.astype(dtype)


def operands(dtype):
    info = np.finfo(dtype)
    least = info.minexp - info.nmant
    return (
        np.concatenate(
            [
                extremes,
                spread(dtype, 300, least, info.maxexp - 1, seed),
                spread(dtype, 300, -30, 30, seed),
                spread(dtype, 100, least, info.minexp + 5, seed),
                spread(dtype, 100, least // 2 - 2, info.minexp // 2 + 2, seed),
                spread(dtype, 100, -info.nmant, -10, seed) + 1,
            ]
        )
        for seed, extremes in enumerate(pairs(corners(dtype)))
    )


@WIDTHS
@pytest.mark.parametrize(
    ("name", "operation"),
    [("add", np.add), ("sub", np.subtract), ("mul", np.multiply), ("div", np.divide)],
)
def test_arithmetic(name, operation, dtype):
    x, y = operands(dtype)
    assert_same_floats(soft(f"__{name}{{}}3", dtype, x, y)[0], operation(x, y))


@WIDTHS
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons(name, dtype):
    x, y = pairs(corners(dtype))
    test = getattr(operator, name)
    np.testing.assert_array_equal(test(soft(f"__{name}{{}}2", dtype, x, y)[1], 0), test(x, y))


@WIDTHS
def test_unordered(dtype):
    x, y = pairs(corners(dtype))
    unordered = soft("__unord{}2", dtype, x, y)[1]
    np.testing.assert_array_equal(unordered != 0, np.isnan(x) | np.isnan(y))


def test_between_double_and_single():
    ties = 1 + np.arange(8) * 2.0**-24
    x = np.concatenate([corners(np.float64), ties, ties + 2.0**-52, spread(float, 400, -155, 132)])
    singles = x.astype(np.float32)
    assert_same_floats(call("__truncdfsf2", m0=x).single, singles)
    widened = call("__extendsfdf2", a0=singles).wide.view(np.float64)
    assert_same_floats(widened, singles.astype(np.float64))


def test_the_supervisor_passes_those_singles_in_m0():
    x = np.concatenate([corners(np.float64), spread(float, 50, -130, 130)])
    singles = x.astype(np.float32)
    narrowed = call("__truncdfsf2", m0=x, supervisor=True)["m0"]
    assert_same_floats(narrowed.view(np.float32), singles)
    low_words = call("__extendsfdf2", m0=singles, supervisor=True)["m0"]
    numbers = ~np.isnan(x)
    expected = singles.astype(np.float64).view(np.uint32)[::2]
    np.testing.assert_array_equal(low_words[numbers], expected[numbers])


def test_between_single_and_half():
    ties = np.float32([65519, 65520, 2**-25, *(1 + np.arange(8) * 2.0**-11)])
    x = np.concatenate([corners(np.float32), ties, spread(np.float32, 400, -27, 18)])
    halves = x.astype(np.float16)
    narrowed = call("__gnu_f2h_ieee", m0=x, supervisor=True)["m0"]
    assert_same_floats(narrowed.astype(np.uint16).view(np.float16), halves)
    words = halves.view(np.uint16).astype(np.uint32)
    widened = call("__gnu_h2f_ieee", m0=words, supervisor=True)["m0"]
    assert_same_floats(widened.view(np.float32), halves.astype(np.float32))


@WIDTHS
@pytest.mark.parametrize(
    ("integer", "to_float", "from_float"),
    [(np.int32, "__floatsi{}", "__fix{}si"), (np.uint32, "__floatunsi{}", "__fixuns{}si")],
)
def test_to_and_from_integers(integer, to_float, from_float, dtype):
    limits = np.iinfo(integer)
    x = np.concatenate([[0, limits.min, limits.max], spread(float, 200, -5, 32)])
    integers = x[(limits.min <= x) & (x <= limits.max)].astype(integer)
    assert_same_floats(soft(to_float, dtype, integers)[0], integers.astype(dtype))
    x = x[(limits.min <= x) & (x < limits.max - 256)].astype(dtype)
    np.testing.assert_array_equal(soft(from_float, dtype, x)[1].view(integer), x.astype(integer))
