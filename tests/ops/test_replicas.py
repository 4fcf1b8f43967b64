import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from ipusim._graph.ir.graph import unreplicated
from tests.support.ops import Bench, shapes


@settings(max_examples=10)
@given(st.integers(1, 4), shapes(1, 3, largest=200), st.sampled_from(["f2", "f4", "i4"]), st.data())
def test_collectives(replicas, shape, dtype, data):
    bench = Bench(0, 3, ipus=replicas, replication_factor=replicas)
    graph, program, shape = bench.graph, bench.program, (replicas * shape[0], *shape[1:])
    arrays = bench.rng.integers(-9, 9, (replicas, *shape)).astype(dtype)
    x = graph.add_variable(dtype, shape)
    ops.map_tensor_linearly(graph, x, 1)
    unreplicated(graph).set_initial_value(graph.get_non_replicated_tensor(x), arrays)
    sources = [data.draw(st.integers(0, replicas - 1)) for _ in range(replicas)]
    results = [
        ops.all_gather(graph, x, program),
        ops.reduce_scatter(graph, x, "add", program),
        ops.cross_replica_copy(graph, x, sources, program),
        ops.mul(graph, ops.replica_index(graph, program), 3, program),
    ]
    expected = [
        np.stack([arrays] * replicas),
        np.stack(np.split(arrays.sum(0, dtype), replicas)),
        arrays[sources],
        3 * np.arange(replicas, dtype="i4"),
    ]
    found = bench.run(*map(graph.get_non_replicated_tensor, results))
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(each, wanted, strict=True)
