from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from tests.support.ops import Bench, benches, shapes
from tests.support.ops_oracles import assert_gradient

FLOATS = st.sampled_from(["f2", "f4"])


def normalised(x, axes, epsilon=1e-5):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def layer_norm(x, gamma, beta):
    return normalised(x, -1) * gamma + beta


def batch_norm(x, gamma, beta):
    return normalised(x, tuple(range(x.ndim - 1))) * gamma + beta


def group_norm(x, gamma, beta, groups):
    cut = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
    return normalised(cut, (1, 3)).reshape(x.shape) * gamma + beta


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    tolerance = 1e-3 if dtype == "f2" else 2e-5
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("oracle", [layer_norm, batch_norm, group_norm])
@settings(max_examples=10)
@given(benches(), shapes(2, 4, 70), FLOATS, st.data())
def test_each_norm_and_its_gradients(oracle, bench, shape, dtype, data):
    name, rng, channels, extra = oracle.__name__, bench.rng, shape[-1], []
    if oracle is group_norm:
        extra = [data.draw(st.sampled_from([n for n in range(1, 71) if channels % n == 0]))]
        oracle = partial(group_norm, groups=extra[0])
    arrays = [rng.normal(1, 2, each).astype(dtype) for each in (shape, channels, channels, shape)]
    (x, gamma, beta, slopes), graph, program = map(bench.put, arrays), bench.graph, bench.program
    result = getattr(ops, name)(graph, x, gamma, beta, *extra, program)
    gradients = getattr(ops, f"{name}_grad")(graph, x, gamma, slopes, *extra, program)
    result, *gradients = bench.run(result, *gradients)

    *given, slopes = arrays
    assert_close(result, oracle(*given), dtype)
    for i, found in enumerate(gradients):
        assert_gradient(
            found, lambda v, i=i: oracle(*given[:i], v, *given[i + 1 :]), given[i], slopes, rng
        )


@pytest.mark.parametrize("oracle", [layer_norm, batch_norm])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_large_mean_an_outlier_a_constant_and_a_nan(oracle, dtype):
    bench = Bench(tiles=34)
    x = bench.rng.standard_normal((5, 1000))
    x[0] += 1000 if dtype == "f2" else 30
    x[1, 0], x[2], x[3], x[4, 7] = 60000, 3, 65504 * np.sign(x[3]), np.nan
    x = (x if oracle is layer_norm else x.T).astype(dtype)
    gamma, beta = np.ones(x.shape[1], "f4"), np.zeros(x.shape[1], dtype)
    tensors = (bench.put(each, "linear") for each in (x, gamma, beta))
    result = getattr(ops, oracle.__name__)(bench.graph, *tensors, bench.program)
    assert_close(bench.run(result), oracle(x, gamma, beta), dtype)


def test_one_long_row_is_shared_by_all_workers():
    bench = Bench(tiles=34)
    x, ones = bench.rng.standard_normal(5001).astype("f2"), np.ones(5001, "f2")
    tensors = (bench.put(each, "linear") for each in (x, ones, ones))
    result = ops.layer_norm(bench.graph, *tensors, bench.program, epsilon=0.5)
    assert_close(bench.run(result), normalised(x, 0, 0.5) + 1, "f2")


def test_batch_norm_by_given_statistics():
    bench = Bench()
    graph, program = bench.graph, bench.program
    first, second = bench.rng.normal(3, 2, (2, 9, 4, 6)).astype("f2")
    mean, variance = ops.batch_norm_statistics(graph, bench.put(first), program)
    x, ones = bench.put(second), bench.put(np.ones(6, "f2"))
    result = ops.batch_norm(graph, x, ones, ones, program, mean=mean, variance=variance)
    result, mean, variance = bench.run(result, mean, variance)
    assert_close(mean, first.mean((0, 1), float), "f4")
    assert_close(variance, first.var((0, 1), float), "f4")
    assert_close(result, (second - mean) / np.sqrt(variance + 1e-5) + 1, "f2")


def test_an_empty_batch_has_no_gradient():
    bench = Bench()
    x, ones = bench.put(np.ones((0, 4), "f4"), "linear"), bench.put(np.ones(4, "f4"))
    assert ops.layer_norm(bench.graph, x, ones, ones, bench.program).shape == (0, 4)
    for norm in (ops.layer_norm_grad, ops.batch_norm_grad):
        at_x, at_gamma, _ = norm(bench.graph, x, ones, x, bench.program)
        assert at_x.shape == (0, 4)
    assert bench.run(at_gamma).tolist() == [0] * 4


def test_a_layer_norm_of_bert_takes_few_cycles():
    bench = Bench(tiles=1472)
    arrays = [bench.rng.standard_normal(shape).astype("f2") for shape in ((128, 768), 768, 768)]
    tensors = [bench.graph.add_constant("f2", each.shape, each) for each in arrays]
    for tensor in tensors:
        ops.map_tensor_linearly(bench.graph, tensor)
    result = bench.run(ops.layer_norm(bench.graph, *tensors, bench.program))
    assert_close(result, layer_norm(*arrays), "f2")
    assert bench.engine.cycles <= 3500
