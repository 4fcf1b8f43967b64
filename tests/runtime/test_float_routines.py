import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from tests.support.runtime import assert_same_floats, call, pairs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TINY = np.finfo(np.float32).tiny
SIGNALLING_NAN = np.array([0x7F800001], np.uint32).view(np.float32)
CORNERS = np.array([0, 0.5, 1, 2, 3, 2.5, 2**24 + 2, 3e38, TINY, np.inf], np.float32)
CORNERS = np.concatenate([CORNERS, -CORNERS, np.float32([np.nan])])


def singles(count, lowest=-126, highest=127, seed=0):
    """Of both signs, spread evenly over the exponents."""
    generator = np.random.default_rng(seed)
    signs = generator.choice([-1, 1], count)
    return (signs * 2 ** generator.uniform(lowest, highest, count)).astype(np.float32)


def flushed(values):
    rounded = np.asarray(values).astype(np.float32)
    return np.where(abs(rounded) < TINY, np.copysign(np.float32(0), rounded), rounded)


def assert_within_ulps(got, exact, ulps):
    expected = flushed(exact)
    ordinary = np.isfinite(expected) & (expected != 0)
    assert_same_floats(got[~ordinary], expected[~ordinary])
    errors = abs(got - exact)[ordinary] / np.spacing(abs(expected[ordinary]))
    assert errors.max() <= ulps


COMPARISONS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
}


@pytest.mark.parametrize("name", ["ord", "uno", *(o + c for o in "ou" for c in COMPARISONS)])
def test_strict_comparisons_are_quiet(name):
    x, y = pairs(np.float32([-1, -0.0, 0, 2, np.inf, np.nan]))
    unordered = np.isnan(x) | np.isnan(y)
    ordinary = COMPARISONS[name[1:]](x, y) if name[1:] in COMPARISONS else name == "ord"
    spared = {register: np.full(len(x), 5, np.uint32) for register in ("m3", "m4", "m5", "a3")}
    compared = call("__strict_f32cmp_" + name, a0=x, a1=y, **spared)
    expected = np.where(unordered, name[0] == "u", ordinary)
    np.testing.assert_array_equal(compared["m0"], expected * 0xFFFFFFFF)
    assert not compared["fp_sts"].any()
    assert set(compared.turns[unordered]) == {8}
    assert set(compared.turns[~unordered]) <= {9, 10}
    assert all((compared[register] == 5).all() for register in spared)
    assert_same_floats(compared["a1"].view(np.float32), y)


def test_a_strict_comparison_flags_a_signalling_nan():
    compared = call("__strict_f32cmp_ult", a0=np.float32([1]), a1=SIGNALLING_NAN)
    assert compared["m0"] == 0xFFFFFFFF
    assert compared.result.flags["invalid"].any()


@pytest.mark.parametrize(
    ("name", "function", "ulps"), [("sinf", np.sin, 3), ("cosf", np.cos, 3), ("tanf", np.tan, 5)]
)
def test_circular_functions_over_the_whole_range(name, function, ulps):
    near_axes = np.float32(np.arange(1, 200) * np.pi / 2)
    closest_of_all = np.float32([16367173 * 2.0**72])
    x = np.concatenate([CORNERS, near_axes, closest_of_all, singles(600), singles(400, -2, 9)])
    called = call(name, a0=x)
    assert_within_ulps(called.single, function(x.astype(np.float64)), ulps)
    assert not called["fp_sts"][np.isfinite(x)].any()
    assert called.result.estimated == (name,)


def test_powf_follows_c_at_the_corners():
    x, y = pairs(CORNERS)
    exact = np.power(x.astype(np.float64), y.astype(np.float64))
    assert_within_ulps(call("powf", a0=x, a1=y).single, exact, 2)


def test_powf_stays_accurate_up_to_overflow():
    x = abs(np.concatenate([singles(500), singles(500, -1, 1), singles(300, -1e-3, 1e-3)]))
    y = np.float32(np.random.default_rng(1).uniform(-135, 135, len(x)) / np.log2(x))
    assert_within_ulps(call("powf", a0=x, a1=y).single, x.astype(np.float64) ** y, 6)


def test_powf_is_exact_on_small_squares_and_powers_of_two():
    x, y = np.float32([2, 2, 4, 0.5, -2, 8]), np.float32([10, -3, 0.5, 127 - 1, 5, 1])
    assert_same_floats(call("powf", a0=x, a1=y).single, x**y)


def test_integer_powers():
    x, n = np.repeat(np.float32([3, -2, 0.5]), 20), np.tile(np.arange(-6, 14, dtype=np.int32), 3)
    assert_same_floats(call("__powisf2", a0=x, m0=n).single, np.float32(x.astype(np.float64) ** n))


def test_log10f():
    x = np.concatenate([CORNERS, abs(singles(300)), abs(singles(100, -1, 1))])
    assert_within_ulps(call("log10f", a0=x).single, np.log10(x.astype(np.float64)), 3)


def test_fmodf_is_exact():
    corners = pairs(CORNERS)
    x = np.concatenate([corners[0], singles(300), singles(100, -126, -120)])
    y = np.concatenate([corners[1], singles(300, seed=1), singles(100, -126, -120, seed=1)])
    assert_same_floats(call("fmodf", a0=x, a1=y).single, flushed(np.fmod(x, y)))


def test_fmaf_rounds_once():
    a, b, c = (singles(900, -20, 20, seed) for seed in range(3))
    c[:300] = -(a * b)[:300]
    c[300:600] *= a[300:600] * b[300:600]
    with mpmath.workprec(24):
        exact = [Fraction(float(x)) * Fraction(float(y)) for x, y in zip(a, b, strict=True)]
        exact = [product + Fraction(float(z)) for product, z in zip(exact, c, strict=True)]
        rounded = [float(mpmath.mpf(value.numerator) / value.denominator) for value in exact]
    assert_same_floats(call("fmaf", a0=a, a1=b, a2=c).single, np.float32(rounded))


def test_fmaf_at_the_corners():
    values = np.float32([0, -0.0, 1, -3, 3e38, -3e38, np.inf, -np.inf, np.nan])
    a, b, c = (axis.ravel() for axis in np.meshgrid(values, values, values))
    exact = a.astype(np.float64) * b + c
    assert_same_floats(call("fmaf", a0=a, a1=b, a2=c).single, np.float32(exact))


def test_the_accuracy_of_a_cast_to_half():
    x, tolerance = np.append(singles(200, -30, 15), np.float32(0)), np.full(201, 1e-4, np.float32)
    checked = call("_ZN6popops32checkAccuracyWhenCastComputeImplIfDhEEbT_f", a0=x, a1=tolerance)
    expected = abs(x.astype(np.float16) - x) < abs(x) * tolerance
    np.testing.assert_array_equal(checked["m0"], expected)
    assert 0 < expected.sum() < len(x)


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "log10", "pow", "fmod", "expm1", "hypot"])
@pytest.mark.parametrize(
    ("prefix", "dtype", "lanes"),
    [("half", "f2", 1), ("half2", "f2", 2), ("half4", "f2", 4), ("float2", "f4", 2)],
)
def test_halves_and_vectors_go_lane_by_lane(prefix, dtype, lanes, name):
    x, y = np.random.default_rng(0).uniform(0.1, 1.5, (2, 8, max(lanes, 2))).astype(dtype)
    is_pair = x[0].nbytes == 8
    called = call(f"{prefix}_{name}", a0=x, **{"a2" if is_pair else "a1": y})
    got = np.stack([called["a0"], called["a1"]], axis=1).view(dtype)[:, :lanes]
    function = getattr(np, name)
    exact = function(*(operand.astype(np.float64) for operand in (x, y)[: function.nin]))
    np.testing.assert_allclose(got, exact[:, :lanes], rtol=3 * np.finfo(dtype).eps)
    assert called.result.estimated == (name + "f",)
