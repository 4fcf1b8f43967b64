import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from tests.support.ops import Bench, benches, shapes
from tests.support.ops_oracles import sample

floats = st.sampled_from(["f2", "f4"])


def log_softmax(logits, axis=-1):
    logits = logits.astype(float)
    return logits - np.logaddexp.reduce(logits, axis, keepdims=True)


def assert_close(result, expected, dtype):
    assert (result.dtype, result.shape) == (dtype, expected.shape)
    np.testing.assert_allclose(result, expected, rtol=max(np.finfo(dtype).eps, 1e-5), atol=2e-6)


@settings(max_examples=20)
@given(benches(), shapes(least=1), floats, st.integers(0, 11))
def test_softmax_and_its_gradient(bench, shape, dtype, axis):
    logits, slopes = sample(bench.rng, dtype, shape) + 100, sample(bench.rng, dtype, shape)
    graph, program, tensor, axis = bench.graph, bench.program, bench.put(logits), axis % len(shape)
    output = ops.softmax(graph, tensor, program, axis=axis)
    shares, logs, gradient = bench.run(
        output,
        ops.log_softmax(graph, tensor, program, axis=axis),
        ops.softmax_grad(graph, output, bench.put(slopes), program, axis=axis),
    )
    assert_close(shares, np.exp(log_softmax(logits, axis)), dtype)
    assert_close(logs, log_softmax(logits, axis), dtype)
    p = np.moveaxis(shares, axis, -1).astype(float)[..., None]
    jacobian = p * (np.eye(shape[axis]) - p.swapaxes(-1, -2))
    expected = (jacobian @ np.moveaxis(slopes, axis, -1)[..., None])[..., 0]
    assert_close(gradient, np.moveaxis(expected, -1, axis), dtype)


@settings(max_examples=20)
@given(benches(), shapes(least=1), floats, st.sampled_from(["i4", "u4", "soft"]))
def test_cross_entropy_and_its_gradient(bench, shape, dtype, kind):
    logits = sample(bench.rng, dtype, shape)
    if kind == "soft":
        labels = weights = bench.rng.dirichlet(np.ones(shape[-1]), shape[:-1]).astype(dtype)
    else:
        labels = bench.rng.integers(0, shape[-1], shape[:-1]).astype(kind)
        weights = np.eye(shape[-1])[labels]
    arguments = (bench.graph, bench.put(logits), bench.put(labels), bench.program)
    loss, gradient = bench.run(ops.cross_entropy(*arguments), ops.cross_entropy_grad(*arguments))
    assert_close(loss, -(weights * log_softmax(logits)).sum(-1), dtype)
    assert_close(gradient, np.exp(log_softmax(logits)) - weights, dtype)


def test_a_logit_of_minus_infinity_rules_a_class_out():
    bench = Bench()
    logits = bench.put(np.float16([[3, -np.inf, 3]]))
    shares, *losses = bench.run(
        ops.softmax(bench.graph, logits, bench.program),
        ops.cross_entropy(bench.graph, logits, bench.put(np.int32([2])), bench.program),
        ops.cross_entropy(bench.graph, logits, bench.put(np.float16([[1, 0, 0]])), bench.program),
    )
    assert shares.tolist() == [[0.5, 0, 0.5]]
    assert losses == [np.float16(np.log(2))] * 2


@settings(max_examples=10)
@given(benches(), shapes(largest=100), st.integers(1, 12), st.sampled_from(["f2", "f4", "?"]))
def test_one_hot(bench, shape, classes, dtype):
    labels = bench.rng.integers(-1, classes + 1, shape).astype("i4")
    result = ops.one_hot(bench.graph, bench.put(labels), classes, bench.program, dtype=dtype)
    expected = np.eye(classes + 1, classes, dtype=dtype)[labels]
    np.testing.assert_array_equal(bench.run(result), expected, strict=True)
