"""A repeated call runs its compiled graph again, and nothing but the host's time shows it."""

import itertools
import random

import numpy as np
import pytest

import ipusim
from ipusim import tessellate as tl
from ipusim._graph.runtime import persistent
from ipusim.tessellate import _device
from tests.support.tile_arrays import F32, I32, assert_same

TILES = (0, 1, 40)
FIRST_WORD = """
.globl first_word
first_word:                            // x, table, out
  ld32 $m0, $mvertex_base, $mzero, 1
  ld32 $m0, $m0, $mzero, 0
  ld32 $m1, $mvertex_base, $mzero, 2
  st32 $m0, $m1, $mzero, 0
  exitz $mzero
"""


@pytest.fixture
def compiled(monkeypatch):
    """Lists the graphs that are compiled, on a new device."""
    made, compile = [], persistent.Compiled
    monkeypatch.setattr(persistent, "Compiled", lambda *a: made.append(compile(*a)) or made[-1])
    tl.use_device()
    yield made
    tl.use_device()


def put(values):
    return tl.tile_put_replicated(values, TILES)


def test_an_iteration_stops_compiling(compiled):
    x = y = put(np.ones(8, F32))
    for turn in range(12):
        if turn == 6:
            compiled.clear()
        y = tl.tile_gather(tl.tile_map("add", x, y), [1, 2, 0], TILES)
        y = tl.tile_map("add_inplace", y, put(np.full(8, turn, F32)))
    assert not compiled
    assert_same(y, np.full((3, 8), 1 + 12 + 66, F32))


@pytest.mark.parametrize("seed", range(2))
def test_values_and_cycles_are_those_of_compiling_every_call(compiled, monkeypatch, seed):
    calls = [
        lambda x, y: tl.tile_map("add", x, y),
        lambda x, y: tl.tile_map("sub_inplace", x, y),
        lambda x, y: tl.tile_map("neg", x, sync=True),
        lambda x, y: tl.tile_gather(x, [0, 2, 1], TILES),
        lambda x, y: tl.ipu_cycle_count(x)[0],
        lambda x, y: put(y.array[0]),
    ]
    choose = random.Random(seed).choice
    script = [(call, *(choose(range(3)) for _ in range(3))) for call in calls]

    def history():
        compiled.clear()
        clock, seen = tl.use_device()._persistent.clock, []
        arrays = [put(np.arange(3000, dtype=F32) + first) for first in range(3)]
        for call, x, y, result in script * 16:
            arrays[result] = call(arrays[x], arrays[y])
            seen.append((clock.tobytes(), *(array.array.tobytes() for array in arrays)))
        return seen, len(compiled)

    remembered, fewer = history()
    monkeypatch.setattr(_device.IpuDevice, "_remember", lambda *arguments: None)
    afresh, every = history()
    assert remembered == afresh
    assert fewer < every


def test_parameters_that_are_equal_but_not_the_same_are_told_apart(compiled):
    for value in (0.0, -0.0, 0.0):
        filled = tl.tile_map("fill", tiles=TILES, shape=[2], dtype=F32, fill_value=value).array
        assert filled.tobytes() == np.full((3, 2), value, F32).tobytes()
    assert len(compiled) == 2


def test_a_users_constants_are_made_at_every_call(compiled):
    counter, x = itertools.count(), put(np.zeros(1, I32))
    constants = {"table": lambda *shapes: np.int32([next(counter) // 2])}
    program = ipusim.assemble(text=FIRST_WORD)
    first = tl.create_ipu_tile_primitive(
        "first_word", "first_word", ["x"], {"out": 0}, constants, gp_filename=program
    )
    assert [tl.tile_map(first, x).array[0, 0] for _ in range(4)] == [0, 0, 1, 1]
    assert len(compiled) == 3


def test_a_result_that_is_kept_is_not_overwritten(compiled):
    x = put(np.arange(4, dtype=F32))
    tl.tile_map("add", x, x)
    kept = tl.tile_map("add", x, x)
    again = tl.tile_map("neg_inplace", tl.tile_map("add", x, x))
    assert_same(kept, 2 * x.array)
    assert_same(again, -2 * x.array)


def test_the_allocator_sees_many_arrays_as_one(compiled):
    kept = [put(np.full(2, value, F32)) for value in range(30)]
    assert len(compiled[-1].storage.names) == len(compiled[1].storage.names)
    assert [array.array[2, 1] for array in kept] == list(range(30))
