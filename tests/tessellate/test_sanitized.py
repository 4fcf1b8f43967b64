"""The kernels that only tile arrays use pass the sanitizer."""

import numpy as np
import pytest

from ipusim import tessellate as tl
from ipusim.graph import Engine
from tests.support.tile_arrays import F16, F32, I32, assert_same, mapped, small_integers

TILES = (0, 1)


@pytest.fixture(autouse=True)
def sanitized(monkeypatch):
    """Each call's graph also runs on fresh tiles, under the sanitizer."""
    device = tl.use_device()
    device._size, compile, checked = len(TILES), device._compile, []

    def run_twice(graph, program, *more, **options):
        for stored, tensor in device._persistent.attached(graph).items():
            graph.set_initial_value(tensor, device._persistent.read(stored))
        engine = Engine(graph, program, sanitize=True)
        engine.run()
        checked.append(engine.cycles)
        return compile(graph, program, *more, **options)

    monkeypatch.setattr(device, "_compile", run_twice)
    yield
    tl.use_device()
    assert any(checked)


@pytest.mark.parametrize("dtype", [F16, F32, I32])
@pytest.mark.parametrize("length", [1, 7, 20])
def test_indexing_and_running_totals(dtype, length):
    x = small_integers(length, (2, length, 3), dtype)
    backwards = np.uint32([range(length)] * 2)[:, ::-1]
    assert_same(mapped("gather", TILES, x, backwards), x[:, ::-1])
    assert_same(mapped("scatter", TILES, x, backwards, x), x[:, ::-1])
    assert_same(mapped("scatter_add", TILES, x, backwards, x), x + x[:, ::-1])
    assert_same(mapped("cumsum", TILES, x, axis=1), x.cumsum(2, dtype))


@pytest.mark.parametrize("length", [2, 14, 50])
def test_rotation(length):
    x = tl.tile_put_sharded(small_integers(length, (2, length), F32), TILES)
    u, v = tl.tile_map("rotation2d", tl.tile_put_replicated(np.float32([2, 1]), TILES), x, x)
    assert_same(u, x.array)
    assert_same(v, 3 * x.array)


def test_the_counter_and_the_seeds():
    seeds = np.arange(48, dtype=np.uint32).reshape(2, 6, 4)
    _, counts = tl.ipu_cycle_count(tl.tile_set_hw_seeds(tl.tile_put_sharded(seeds, TILES)))
    assert counts.array[:, 0].all()
    assert_same(tl.tile_get_hw_seeds(TILES), seeds)
