import math

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings

from ipusim import UsageError, ops
from ipusim._library.functions import FUNCTIONS
from tests.support.ops import Bench, benches, shapes

EDGES = [0, -0.0, 0.5, -0.5, 1, -1, 2.5, -7, 7, np.nan]
OTHERS = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": scipy.special.expit,
    **{name: getattr(scipy.special, name) for name in ("erf", "erfc", "expit")},
}


def mixed(a, b, scale):
    product = a * b
    product += scale
    return np.where((a > b) & ~(b == 2), product, np.clip(b - a**2, 1, 30)), a * (a < 3), a != b


@pytest.mark.parametrize("dtype", ["f2", "f4", "i4", "u1"])
@settings(max_examples=6)
@given(benches(), shapes())
def test_any_shape_mapping_and_broadcast(dtype, bench, shape):
    rng = bench.rng
    a = rng.integers(0, 9, shape).astype(dtype)
    b = rng.integers(0, 9, [rng.choice([1, n]) for n in shape]).astype(dtype)
    results = ops.map(bench.graph, mixed, [bench.put(a), bench.put(b), 3], bench.program)
    for found, expected in zip(bench.run(*results), mixed(a, b, 3), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i4", "u4", "i1", "?"])
def test_every_function_is_numpys(dtype):
    bench, dtype = Bench(tiles=1), np.dtype(dtype)
    values = np.array(EDGES if dtype.kind == "f" else [0, 1, 2, 7, 31, 40, -1, -7, -128])
    x, y = (each.ravel().astype(dtype) for each in np.meshgrid(values, values))
    if dtype == "f4":
        x[:2], y[2:4] = [np.inf, -np.inf], [np.inf, -np.inf]
    tensors, results, expected = [bench.put(x, "linear"), bench.put(y, "linear")], {}, {}
    for name in (name for name, function in FUNCTIONS.items() if dtype in function.dtypes):
        oracle = OTHERS.get(name) or getattr(np, name)
        operands = tensors[: getattr(oracle, "nin", 1)]
        method = lambda a, *b, name=name: getattr(a, name)(*b)  # noqa: E731
        results[name] = ops.map(bench.graph, method, operands, bench.program)
        with np.errstate(all="ignore"):
            expected[name] = oracle(*[x, y][: len(operands)])
    for name, found in zip(results, bench.run(*results.values()), strict=True):
        wanted = expected[name].astype(bool if expected[name].dtype == bool else dtype)
        assert found.dtype == wanted.dtype, name
        # The chip's halves have no infinite results.
        shown = ~np.isinf(wanted) if dtype == "f2" else ...
        tolerance = {"f2": 2e-3, "f4": 2e-6}.get(dtype.str[1:], 0)
        np.testing.assert_allclose(found[shown], wanted[shown], rtol=tolerance, err_msg=name)


def test_numpys_other_spellings():
    bench, x = Bench(), np.float32(EDGES)
    function = lambda a: (np.round(a), a.clip(None, 1), 2**a, np.where(a > 0, 1, 0) > 0)  # noqa: E731
    results = bench.run(*ops.map(bench.graph, function, bench.put(x), bench.program))
    np.testing.assert_allclose(results, function(x), rtol=1e-6)


def test_conversions():
    bench, dtypes = Bench(tiles=3), ["f2", "f4", "i4", "u4", "i2", "u1", "?"]
    x = np.arange(0, 100, 2.75)
    convert = lambda a: [a.astype(each) for each in dtypes]  # noqa: E731
    given = [x.astype(dtype) for dtype in dtypes]
    results = [ops.map(bench.graph, convert, bench.put(each), bench.program) for each in given]
    expected = [each for array in given for each in convert(array)]
    for found, wanted in zip(bench.run(*sum(results, ())), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_an_expression_is_one_step_and_may_work_in_place():
    bench = Bench(tiles=2)
    x, y = bench.rng.standard_normal((2, 6001)).astype("f4")
    a, b = bench.put(x, "linear"), bench.put(y, "linear")
    assert ops.map(bench.graph, lambda a, b: a * b + 1, [a, b], bench.program, out=b) is b
    np.testing.assert_array_equal(bench.run(b), x * y + 1)
    assert len(bench.program._steps) == 1
    assert bench.engine.cycles < 3.5 * 3001  # It takes two elements in each pass.


def test_a_loop_longer_than_the_hardware_repeats():
    bench, x = Bench(tiles=1, target="ipu1"), np.arange(25001, dtype="i4")
    result = ops.map(bench.graph, lambda a: a // 7 - a % 3, [bench.put(x, "linear")], bench.program)
    np.testing.assert_array_equal(bench.run(result), x // 7 - x % 3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("a + b", "must be callable"),
        (lambda a, n: a + n, "mixes float16 and int32; convert one with astype"),
        (lambda a, n: n / 2, "divide takes float16 or float32, not int32"),
        (lambda a, n: n * 0.5, "0.5 does not fit int32"),
        (lambda a, n: a * 1e6, "does not fit float16"),
        (lambda a, n: max(a, 0), "np.maximum"),
        (lambda a, n: math.exp(a), "use np.exp"),
        (lambda a, n: np.sum(a), "one element at a time"),
        (lambda a, n: np.heaviside(a, a), "no function heaviside"),
        (lambda a, n: np.add(a, a, dtype="f4"), "with its operands alone"),
        (lambda a, n: a + np.ones(3), "listed as its operands"),
        (lambda a, n: a.astype("f8"), "float64"),
        (lambda a, n: None, "must return what it computes"),
    ],
)
def test_mistakes_are_named(function, message):
    bench = Bench()
    operands = [bench.put(np.ones(3, dtype)) for dtype in ("f2", "i4")]
    with pytest.raises(UsageError, match=message):
        ops.map(bench.graph, function, operands, bench.program)
    assert not bench.program._steps
