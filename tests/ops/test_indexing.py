"""Gathers, scatters, borders, running sums and sorting."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from tests.support.ops import Bench, benches, shapes

NUMBERS = st.sampled_from(["f2", "f4", "i4", "u4"])
EVERY_DTYPE = st.sampled_from(["f2", "f4", "i4", "u1", "i2", "?"])


def small(bench, shape, dtype):
    return bench.rng.integers(0, 9, shape).astype(dtype)


def table_on(bench, data):
    tensor = bench.graph.add_variable(data.dtype, data.shape)
    ops.map_tensor_for_gather(bench.graph, tensor)
    bench.graph.set_initial_value(tensor, data)
    return tensor


def check_gather_and_scatter(bench, table, indices, tensor):
    graph, rows, listed = bench.graph, len(table), bench.put(indices)
    results = [ops.gather(graph, tensor, listed, bench.program)]
    wrapped = np.where(indices < 0, indices.astype(int) + rows, indices)
    expected = [table[wrapped.clip(0, rows - 1)]]
    if table.dtype.kind == "f" or table.dtype.itemsize == 4:
        updates, inside = (
            small(bench, expected[0].shape, table.dtype),
            (wrapped >= 0) & (wrapped < rows),
        )
        added = bench.put(updates, "linear" if updates.size > 10_000 else None)
        results.append(ops.scatter_add(graph, tensor, listed, added, bench.program))
        expected.append(table.copy())
        np.add.at(expected[1], wrapped[inside], updates[inside])
    for found, wanted in zip(bench.run(*results, listed), expected, strict=False):
        np.testing.assert_array_equal(found, wanted, strict=True)


@settings(max_examples=25)
@given(
    benches(), shapes(1, 3), shapes(0, 2, largest=60), EVERY_DTYPE, st.sampled_from(["i4", "u4"])
)
def test_any_table_at_any_indices(bench, shape, places, dtype, index_dtype):
    table = small(bench, shape, dtype)
    indices = bench.rng.integers(-shape[0] - 2, shape[0] + 2, places).astype(index_dtype)
    tensor = table_on(bench, table) if bench.seed % 2 else bench.put(table)
    check_gather_and_scatter(bench, table, indices, tensor)


@pytest.mark.parametrize(
    ("tiles", "shape", "dtype", "count"),
    [
        (3, (20001,), "f2", 45),
        (7, (3001, 19), "f2", 33),
        (34, (1500, 40), "f4", 70),
        (3, (9000, 5), "u1", 9),
        (7, (1200, 8), "i4", 4000),
    ],
)
def test_a_table_in_parts_and_indices_in_passes(tiles, shape, dtype, count):
    bench = Bench(tiles=tiles)
    table, rows = small(bench, shape, dtype), shape[0]
    edges = [0, rows - 1, rows, -rows, -rows - 1, 2**31 - 1, -(2**31)]
    indices = np.int32([*edges, *bench.rng.integers(-rows, rows, count)])
    check_gather_and_scatter(bench, table, indices, table_on(bench, table))


def test_a_table_that_fills_most_of_the_memory_stays_where_it_is():
    bench = Bench(tiles=5)
    table = small(bench, (12000, 96), "f2")
    check_gather_and_scatter(bench, table, np.int32([11999, 5, 5]), table_on(bench, table))


def test_embedding_tokens_takes_few_cycles():
    bench = Bench(tiles=1472)
    table = bench.rng.integers(0, 2**16, (30522, 768), "u2").view("f2")
    tokens = bench.rng.integers(0, len(table), 128, "i4")
    result = ops.gather(
        bench.graph, table_on(bench, table), bench.put(tokens, "linear"), bench.program
    )
    np.testing.assert_array_equal(bench.run(result).view("u2"), table[tokens].view("u2"))
    assert bench.engine.cycles <= 10_000


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@settings(max_examples=5)
@given(benches(), shapes(1, 3, largest=200), EVERY_DTYPE)
def test_pad(mode, bench, shape, dtype):
    x, widths = small(bench, shape, dtype), bench.rng.integers(0, 7, (len(shape), 2)).tolist()
    widths = [widths, widths[0], widths[0][0]][bench.seed % 3]
    result = ops.pad(bench.graph, bench.put(x), widths, bench.program, mode=mode, value=1)
    expected = np.pad(x, widths, mode, **{"constant_values": 1} if mode == "constant" else {})
    np.testing.assert_array_equal(bench.run(result), expected, strict=True)


def axes_of(lengths):
    """Shapes with an axis, which is sometimes long enough to be shared between workers."""
    long = st.tuples(st.integers(1, 2), lengths, st.integers(1, 3)).map(lambda shape: (shape, 1))
    short = shapes(1).flatmap(lambda s: st.tuples(st.just(s), st.integers(-len(s), len(s) - 1)))
    return st.one_of(long, short)


@settings(max_examples=20)
@given(benches(), axes_of(st.integers(257, 2000)), st.one_of(NUMBERS, st.just("?")))
def test_cumsum(bench, case, dtype):
    x, axis = small(bench, case[0], dtype), case[1]
    result = bench.run(ops.cumsum(bench.graph, bench.put(x), axis, bench.program))
    expected = np.cumsum(x, axis, float).astype("i4" if dtype == "?" else dtype)
    np.testing.assert_array_equal(result, expected, strict=True)


def with_edges(bench, shape, dtype):
    """Any bits at all, with many ties, among which are the extremes."""
    size = np.dtype(dtype).itemsize
    x = bench.rng.integers(0, 256**size, shape, f"u{size}").view(dtype)
    if x.dtype.kind == "f":
        edges = [np.nan, -np.nan, np.inf, -np.inf, 0, 1]
    else:
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, 1]
    return np.where(
        bench.rng.random(shape) < 0.3, bench.rng.choice(np.array(edges, dtype), shape), x
    )


@settings(max_examples=16)
@given(benches(), axes_of(st.integers(33, 600)), NUMBERS)
def test_sort(bench, case, dtype):
    x, axis = with_edges(bench, case[0], dtype), case[1]
    result = bench.run(ops.sort(bench.graph, bench.put(x), axis, bench.program))
    np.testing.assert_array_equal(result, np.sort(x, axis), strict=True)


def check_top_k(bench, x, k):
    values, places = bench.run(*ops.top_k(bench.graph, bench.put(x), k, bench.program))
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    expected = np.argsort(-ranks, kind="stable")[..., :k].astype("i4")
    np.testing.assert_array_equal(places, expected, strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, -1), strict=True)


@settings(max_examples=16)
@given(benches(), shapes(1, 3, 300), NUMBERS, st.data())
def test_top_k(bench, shape, dtype, data):
    check_top_k(bench, with_edges(bench, shape, dtype), data.draw(st.integers(0, shape[-1])))


def test_a_k_too_large_for_one_worker_keeps_ties_in_order():
    bench = Bench(tiles=7)
    check_top_k(bench, small(bench, 2500, "i4"), 2100)
