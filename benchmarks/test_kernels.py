"""Simulating a whole chip against NumPy's arithmetic alone, on one thread: pytest benchmarks."""

import pytest
import workloads
from peers import best_seconds
from threadpoolctl import threadpool_limits


@pytest.mark.parametrize("make", [workloads.amp_matmul, workloads.axpy])
def test_against_numpy(benchmark, record_ratio, make):
    workload = make()
    assert workloads.agrees_with_numpy(workload)
    with threadpool_limits(1):
        result = benchmark.pedantic(workload.simulate, rounds=7)
        numpy_seconds = best_seconds(workload.numpy, 3)
    record_ratio("times as fast as NumPy", numpy_seconds / benchmark.stats["min"])
    record_ratio("of tile cycles in gangs", result.gang_share)
