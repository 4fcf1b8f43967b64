"""An f16 2048-cubed graph matmul, built, compiled and run, against NumPy's f32 product."""

import numpy as np
import pytest
import workloads
from peers import best_seconds
from threadpoolctl import threadpool_limits

PEAK_FLOPS_PER_CYCLE = 128 * workloads.TILES


@pytest.mark.parametrize("partials", [np.float32, np.float16])
def test_against_numpy(benchmark, record_ratio, partials):
    a, b = workloads.square_matrices()
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    with threadpool_limits(1):
        engine = benchmark.pedantic(
            workloads.graph_matmul, (a, b), {"partials": partials}, rounds=3, warmup_rounds=1
        )
        numpy_seconds = best_seconds(lambda: wide_a @ wide_b)
    record_ratio("times the time of NumPy's f32 product", benchmark.stats["min"] / numpy_seconds)
    record_ratio("of the chip's peak", 2 * len(a) ** 3 / (engine.cycles * PEAK_FLOPS_PER_CYCLE))
    record_ratio("of tile cycles in gangs", engine.gang_share)

    # The sums are about 45, and take 128 panels: a random walk of that many half-ulp roundings.
    exact = wide_a @ wide_b
    walk = 45 * 128**0.5 * np.finfo(partials).eps / 2
    np.testing.assert_allclose(engine.read_tensor("product"), exact, rtol=2**-11, atol=8 * walk)
