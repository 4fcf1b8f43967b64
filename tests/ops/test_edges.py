"""Infinities, NaN, the largest half and empty input, against NumPy."""

import numpy as np
import pytest

import ipusim
from ipusim import ops
from ipusim.graph import Graph
from ipusim.tessellate import tile_put_sharded
from tests.support.ops import Bench
from tests.support.tile_arrays import mapped

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EDGES = [-np.inf, -65504, -2, 0, 3, 65504, np.inf, np.nan]
PAIRS = np.stack(np.meshgrid(EDGES, EDGES), -1).reshape(-1, 2)


def assert_rounded(actual, exact):
    """A half saturates, but keeps an infinity."""
    most = np.finfo(actual.dtype).max if actual.dtype.kind == "f" else np.inf
    wanted = np.where(np.isfinite(exact), np.clip(exact, -most, most), exact)
    np.testing.assert_allclose(actual, wanted, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_operations(dtype):
    bench = Bench(tiles=2)
    graph, program, x = bench.graph, bench.program, bench.put(PAIRS.astype(dtype), "linear")
    long = bench.put(PAIRS.repeat(40, 1).astype(dtype), "linear")
    shifted = PAIRS - PAIRS.max(1, keepdims=True)
    cases = [
        (ops.argmax(graph, x, 1, program), PAIRS.argmax(1)),
        (ops.argmin(graph, long, 1, program), PAIRS.argmin(1) * 40),
        (ops.reduce(graph, x, 1, "add", program), PAIRS.sum(1)),
        (ops.reduce(graph, x, 1, "max", program), np.fmax.reduce(PAIRS, 1)),
        (ops.reduce(graph, long, 1, "min", program), np.fmin.reduce(PAIRS, 1)),
        (ops.pool(graph, x[..., None], "max", 2, program).flatten(), np.fmax.reduce(PAIRS, 1)),
        (ops.log_softmax(graph, x, program), shifted - np.log(np.exp(shifted).sum(1))[:, None]),
        (ops.reduce(graph, x[:0], 0, "max", program), [-np.inf] * 2),
        (ops.reduce(graph, x[:0], 0, "min", program), [np.inf] * 2),
    ]
    tensors, expected = zip(*cases, strict=True)
    for actual, exact in zip(bench.run(*tensors), expected, strict=True):
        assert_rounded(actual, exact)


@pytest.mark.parametrize(
    ("name", "parameters", "function"),
    [
        ("cummax", {"axis": 1}, lambda x: np.fmax.accumulate(x, 1)),
        ("cumsum", {"axis": 1}, lambda x: x.cumsum(1)),
        ("reduce_min", {"axes": (1,)}, lambda x: np.fmin.reduce(x, 1)),
        ("cbrt", {}, np.cbrt),
        ("log1p", {}, np.log1p),
        ("round", {}, np.round),
    ],
)
def test_primitives_of_halves(name, parameters, function):
    (actual,) = mapped(name, [0], PAIRS[None].astype(np.float16), **parameters)
    assert_rounded(actual, function(PAIRS))


def test_a_scatter_leaves_the_other_infinities_alone():
    table, index = np.float16([[np.inf, 1, -np.inf]]), np.uint32([[[1]]])
    actual = mapped("scatter_add", [0], table, index, np.float16([[2]]))
    assert actual.tolist() == [[np.inf, 3, -np.inf]]


def test_a_finite_value_never_becomes_infinite_on_its_way_in():
    graph = Graph(tiles_per_ipu=1)
    graph.add_constant(np.float16, 3, [65519, np.inf, np.nan])
    for refused in (
        lambda: graph.add_constant(np.float16, 1, 65520),
        lambda: graph.add_constant(np.float32, 2, [1, -1e39]),
        lambda: graph.set_initial_value(graph.add_variable(np.float16, 1), np.int32([10**6])),
        lambda: tile_put_sharded([1e39], [0]),
    ):
        with pytest.raises(ipusim.UsageError, match=r"cannot hold|does not fit"):
            refused()
