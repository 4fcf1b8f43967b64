from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from ipusim import ops
from ipusim._graph.ir.graph import unreplicated
from tests.support.ops import Bench, benches, shapes
from tests.support.ops_oracles import assert_gradient, sample

NUMBERS = ["f2", "f4", "i4", "u4"]
REDUCTIONS = {
    "add": (np.sum, [*NUMBERS, "?"]),
    "mul": (np.prod, NUMBERS),
    "max": (np.max, NUMBERS),
    "min": (np.min, NUMBERS),
    "square_add": (lambda a, **options: np.sum(a * a, **options), NUMBERS),
    "mean": (np.mean, ["f2", "f4"]),
    "logical_and": (np.all, ["?"]),
    "logical_or": (np.any, ["?"]),
}


def assert_reduced(result, data, operation, **options):
    """Integers must be exact, and floats within the rounding of a sum of their magnitudes."""
    function = REDUCTIONS[operation][0]
    if data.dtype.kind != "f":
        dtype = "i4" if (data.dtype, operation) == (bool, "add") else data.dtype
        expected = np.asarray(function(data, **options)).astype(dtype)
        return np.testing.assert_array_equal(result, expected, strict=True)
    expected, scale = (function(each.astype(float), **options) for each in (data, np.abs(data)))
    assert (result.dtype, result.shape) == (data.dtype, expected.shape)
    assert np.all(
        np.abs(result - expected)
        <= np.finfo(data.dtype).eps * np.abs(expected) + 3e-6 * scale + 1e-7
    )


def data_for(rng, operation, dtype, shape):
    data = sample(rng, dtype, shape)
    if operation == "mul" and data.dtype.kind == "f":
        return np.copysign(np.exp2(data / 128), data - 1).astype(dtype)
    if operation.startswith("logical"):
        return np.asarray((rng.random(shape) < 0.05) ^ (operation == "logical_and"))
    return data


@pytest.mark.parametrize("operation", REDUCTIONS)
@settings(max_examples=15)
@given(benches(), shapes(longest=300, largest=6000), st.data())
def test_reductions_over_any_axes(operation, bench, shape, data):
    dtype = data.draw(st.sampled_from(REDUCTIONS[operation][1]))
    axes = tuple(axis for axis in range(-len(shape), 0) if data.draw(st.integers(0, 2)) != 1)
    array, keep = data_for(bench.rng, operation, dtype, shape), data.draw(st.booleans())
    result = ops.reduce(
        bench.graph, bench.put(array), axes, operation, bench.program, keepdims=keep
    )
    assert_reduced(bench.run(result), array, operation, axis=axes, keepdims=keep)


@pytest.mark.parametrize(
    ("shape", "axes"), [((200_003,), None), ((3001, 68), 0), ((3, 9001, 5), 1)]
)
def test_long_axes_use_many_tiles(shape, axes):
    bench = Bench(tiles=64)
    array = sample(bench.rng, "f2", shape)
    result = ops.reduce(bench.graph, bench.put(array, "linear"), axes, "add", bench.program)
    assert_reduced(bench.run(result), array, "add", axis=axes)
    assert bench.engine.cycles < array.size / 10


def test_halves_are_summed_in_single_precision():
    bench = Bench()
    ones = bench.put(np.ones(70_001, "f2"), "linear")
    assert bench.run(ops.reduce(bench.graph, ones, 0, "add", bench.program, dtype="f4")) == 70_001


def test_no_elements_give_the_identity():
    bench = Bench()
    empty = bench.put(np.zeros((2, 0), "f2"), "linear")
    results = bench.run(
        *(ops.reduce(bench.graph, empty, 1, op, bench.program) for op in ("add", "mul"))
    )
    assert np.array_equal(results, [[0, 0], [1, 1]])


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@settings(max_examples=10)
@given(benches(), shapes(least=1), st.sampled_from(NUMBERS), st.integers(0, 11))
def test_the_first_extreme(name, bench, shape, dtype, axis):
    array, axis = sample(bench.rng, dtype, shape), axis % len(shape)
    result = bench.run(getattr(ops, name)(bench.graph, bench.put(array), axis, bench.program))
    np.testing.assert_array_equal(result, getattr(np, name)(array, axis).astype("i4"), strict=True)


@st.composite
def window_axes(draw):
    size = draw(st.integers(1, 4))
    margins = (draw(st.integers(0, size - 1)), draw(st.integers(0, size - 1)))
    length = draw(st.integers(max(1, size - sum(margins)), 13))
    return length, size, draw(st.integers(1, 5)), margins


def pooled(function, images, window, stride, padding):
    padded = np.pad(images.astype(float), [(0, 0), *padding, (0, 0)], constant_values=np.nan)
    windows = sliding_window_view(padded, window, tuple(range(1, images.ndim - 1)))
    windows = windows[(slice(None), *(slice(None, None, step) for step in stride))]
    return function(windows, axis=tuple(range(-len(window), 0)))


POOLINGS = [("max", np.nanmax), ("average", np.nanmean), ("sum", np.nansum)]


@pytest.mark.parametrize(("operation", "function"), POOLINGS)
@settings(max_examples=15)
@given(benches(), st.lists(window_axes(), min_size=1, max_size=3), st.data())
def test_pooling(operation, function, bench, axes, data):
    lengths, window, stride, padding = zip(*axes, strict=True)
    dtype = data.draw(st.sampled_from(NUMBERS[: 2 if operation == "average" else 3]))
    shape = (data.draw(st.integers(1, 3)), *lengths, data.draw(st.sampled_from([8, 1, 2, 3])))
    images = bench.rng.integers(-9, 9, shape).astype(dtype)
    result = ops.pool(
        bench.graph,
        bench.put(images),
        operation,
        window,
        bench.program,
        stride=stride,
        padding=padding,
    )
    expected = pooled(function, images, window, stride, padding).astype(dtype)
    np.testing.assert_array_equal(bench.run(result), expected, strict=True)


@pytest.mark.parametrize(("operation", "function"), POOLINGS)
@settings(max_examples=7)
@given(benches(), st.lists(window_axes(), min_size=1, max_size=2), st.sampled_from(["f2", "f4"]))
def test_the_gradient_of_pooling(operation, function, bench, axes, dtype):
    lengths, window, stride, padding = zip(*axes, strict=True)
    shape, rng = (2, *lengths, 3), bench.rng
    images = rng.permutation(np.prod(shape)).reshape(shape).astype(dtype)  # There are no ties.
    oracle = partial(pooled, function, window=window, stride=stride, padding=padding)
    slopes = rng.standard_normal(oracle(images).shape).astype(dtype)
    tensors, options = map(bench.put, (images, slopes)), {"stride": stride, "padding": padding}
    result = ops.pool_grad(bench.graph, *tensors, operation, window, bench.program, **options)
    assert_gradient(bench.run(result), oracle, images, slopes, rng)


@pytest.mark.parametrize(("share_ties", "each"), [(True, 1.5), (False, 3)])
def test_the_gradient_at_equal_maxima(share_ties, each):
    bench = Bench()
    images, slopes = np.float16([[[5], [5], [1], [0], [2], [1]]]), np.float16([[[3], [4]]])
    tensors = map(bench.put, (images, slopes))
    result = ops.pool_grad(bench.graph, *tensors, "max", 3, bench.program, share_ties=share_ties)
    assert bench.run(result).ravel().tolist() == [each, each, 0, 0, 4, 0]


@pytest.mark.parametrize("dtype", ["f2", "i4"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((9001,), 0),
        ((3, 3001), 1),
        ((301, 29), 1),
        ((301, 28), 0),
        ((2, 905, 5), 1),
        ((90, 9, 12), 1),
    ],
)
def test_long_intervals_are_reduced_where_they_lie(shape, axes, dtype):
    bench = Bench(tiles=3 if dtype == "f2" else 7)
    x = bench.rng.integers(-9, -1, shape).astype(dtype)
    tensor, operations = bench.put(x, "linear"), ("max", "square_add")
    results = [
        ops.reduce(bench.graph, tensor, axes, each, bench.program, dtype="f4")
        for each in operations
    ]
    greatest, squares = bench.run(*results)
    np.testing.assert_array_equal(greatest, x.max(axes))
    np.testing.assert_array_equal(squares, (x.astype(float) ** 2).sum(axes))


@pytest.mark.parametrize("axes", [None, 0, 1])
def test_an_operand_that_fills_most_of_the_memory_is_not_copied(axes):
    bench = Bench(tiles=4)
    x = bench.rng.integers(-9, 9, (1999, 251)).astype("f4")
    result = ops.reduce(bench.graph, bench.put(x, "linear"), axes, "add", bench.program)
    np.testing.assert_array_equal(bench.run(result), x.sum(axes))


def test_pooling_strides_by_its_window_unless_told():
    bench = Bench()
    images = bench.put(np.arange(20, dtype="f2").reshape(1, 4, 5, 1))
    result = bench.run(ops.pool(bench.graph, images, "max", 2, bench.program))
    assert result[0, :, :, 0].tolist() == [[6, 8], [16, 18]]


def test_same_padding_keeps_every_element_in_a_window():
    bench = Bench()
    images = bench.put(np.arange(5, dtype="f4").reshape(1, 5, 1))
    result = bench.run(ops.pool(bench.graph, images, "average", 2, bench.program, padding="same"))
    assert result.ravel().tolist() == [0.5, 2.5, 4]


@settings(max_examples=20)
@given(st.integers(1, 4), shapes(), st.sampled_from(list(REDUCTIONS)), st.booleans(), st.data())
def test_all_reduce(replicas, shape, operation, in_place, data):
    bench = Bench(data.draw(st.integers(0, 99)), 5, ipus=replicas, replication_factor=replicas)
    dtype = data.draw(st.sampled_from(REDUCTIONS[operation][1][:4]))
    arrays = data_for(bench.rng, operation, dtype, (replicas, *shape))
    graph, tensor = bench.graph, bench.graph.add_variable(dtype, shape)
    ops.map_tensor_linearly(graph, tensor, 1)
    unreplicated(graph).set_initial_value(graph.get_non_replicated_tensor(tensor), arrays)
    result = ops.all_reduce(
        graph, tensor, operation, bench.program, out=tensor if in_place else None
    )
    for each in bench.run(graph.get_non_replicated_tensor(result)):
        assert_reduced(np.asarray(each), arrays, operation, axis=0)
