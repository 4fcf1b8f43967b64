import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from tests.support.ops import Bench, benches, shapes

COUNT = 40_001


def draw(name, dtype, seed=0, **parameters):
    bench = Bench()
    numbers = getattr(ops, name)(bench.graph, dtype, COUNT, bench.program, **parameters)
    return bench.run(numbers, seed=seed)


def assert_distributed(numbers, cumulative):
    """Kolmogorov's test, with room for rounding to half precision."""
    reached = cumulative(np.sort(numbers).astype(float))
    assert (
        np.abs(reached - np.arange(len(numbers)) / len(numbers)).max() < 2.2 / len(numbers) ** 0.5
    )
    assert abs(np.corrcoef(numbers[1:], numbers[:-1], dtype=float)[0, 1]) < 4 / len(numbers) ** 0.5


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("f2", 0, 1), ("f4", -3, 5), ("i4", -(2**31), 2**31), ("u4", 7, 3_000_000_000)],
)
def test_uniform(dtype, low, high):
    numbers = draw("uniform", dtype, low=low, high=high)
    assert low <= int(numbers.min()) and numbers.max().item() < high
    assert_distributed(numbers, lambda x: (x - low) / (high - low))


def test_uniform_integers_take_each_value_equally_often():
    counts = np.bincount(draw("uniform", "i4", low=-2, high=5) + 2)
    np.testing.assert_allclose(counts, [COUNT / 7] * 7, rtol=0.05)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_normal(dtype):
    numbers = draw("normal", dtype, mean=1, stddev=3)
    assert_distributed(numbers, np.vectorize(lambda x: (1 + math.erf((x - 1) / 3 / 2**0.5)) / 2))
    assert len(np.unique(numbers)) > 5000


@pytest.mark.parametrize("probability", [0, 0.001, 0.7, 1])
def test_bernoulli(probability):
    ones = draw("bernoulli", "f2", probability=probability)
    assert set(np.unique(ones)) <= {0, 1}
    spread = math.sqrt(COUNT * probability * (1 - probability))
    assert abs(np.count_nonzero(ones) - COUNT * probability) <= 4 * spread


@settings(max_examples=15)
@given(
    benches(), shapes(), st.sampled_from(["f2", "f4", "i4"]), st.integers(-9, 9), st.integers(1, 9)
)
def test_any_shape_stays_in_range(bench, shape, dtype, low, width):
    graph, program = bench.graph, bench.program
    numbers, bits, bell = bench.run(
        ops.uniform(graph, dtype, shape, program, low=low, high=low + width),
        ops.bernoulli(graph, dtype, shape, program),
        ops.normal(graph, dtype.replace("i", "f"), shape, program, mean=low),
    )
    assert numbers.shape == bits.shape == bell.shape == shape
    assert numbers.dtype == bits.dtype == dtype
    assert np.all((low <= numbers) & (numbers < low + width))
    assert np.isin(bits, [0, 1]).all()
    assert np.all(np.abs(bell - low) < 5.84)


def test_the_seed_decides_and_each_run_goes_on():
    first, again, other = (draw("uniform", "f4", seed) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).mean() > 0.99
    assert len(np.unique(first)) > 0.99 * COUNT
    bench = Bench()
    before = bench.run(ops.normal(bench.graph, "f4", 99, bench.program))
    bench.engine.run()
    assert (bench.engine.read_tensor("0") != before).all()
