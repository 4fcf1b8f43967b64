import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from ipusim.graph import Graph
from tests.support.ops import Bench


def linear(size, dtype="f4", tiles=4, **options):
    graph = Graph(tiles_per_ipu=tiles)
    tensor = graph.add_variable(dtype, size)
    ops.map_tensor_linearly(graph, tensor, **options)
    return graph.get_tile_mapping(tensor)


def test_shares_are_whole_packs_of_at_least_128_bytes():
    assert linear(70) == [[(0, 32)], [(32, 64)], [(64, 70)], []]
    assert linear(1001, "f2") == [[(0, 252)], [(252, 504)], [(504, 756)], [(756, 1001)]]


@settings(max_examples=50)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 40), st.integers(1, 20))
def test_a_linear_mapping_covers_the_tensor_in_even_shares(size, tiles, least, grain):
    mapping = linear(size, tiles=tiles, min_elements_per_tile=least, grain=grain)
    intervals = [interval for intervals in mapping for interval in intervals]
    assert [i for begin, end in intervals for i in range(begin, end)] == list(range(size))
    for begin, end in intervals[:-1]:
        assert (end - begin) % grain == 0
        assert least <= end - begin < max(least, size / tiles) + grain


def test_a_result_lies_with_its_operand():
    bench = Bench()
    a = bench.put(np.ones((20, 11), "f2"), "runs")
    result = ops.less(bench.graph, 0, a, bench.program)
    assert bench.graph.get_tile_mapping(result) == bench.graph.get_tile_mapping(a)


def test_a_result_is_spread_out_when_its_operand_fills_one_tile():
    bench = Bench(tiles=8)
    result = ops.neg(bench.graph, bench.put(np.ones(100_000, "f4"), "one tile"), bench.program)
    assert all(bench.graph.get_tile_mapping(result))
    assert (bench.run(result) == -1).all()


def test_operations_stay_on_a_virtual_graph_and_read_other_tiles():
    bench, data = Bench(tiles=8), np.arange(600, dtype="f4").reshape(20, 30)
    part = bench.graph.create_virtual_graph(5, 8)
    doubled = ops.mul(part, bench.put(data, "linear"), 2, bench.program)
    sums = ops.reduce(part, doubled, 1, "add", bench.program)
    assert not any(
        bench.graph.get_tile_mapping(doubled)[:5] + bench.graph.get_tile_mapping(sums)[:5]
    )
    np.testing.assert_array_equal(bench.run(sums), 2 * data.sum(1))
