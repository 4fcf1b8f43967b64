"""Variants of a chip, and what they change."""

import pickle

import numpy as np
import pytest

import ipusim
from ipusim import Target, UsageError, ops, sweep, tessellate
from ipusim.graph import Copy, Engine, Graph, Sequence
from tests.support.vertices import INCREMENT

KIB = 1024
BIG = Target("ipu2", tiles=2048, memory_bytes=896 * KIB, clock_hz=2.5e9)
PROGRAM = ipusim.assemble(text=INCREMENT)


def test_the_chips_are_as_published():
    facts = {t.name: (t.tiles, t.memory_bytes, t.clock_hz) for t in map(Target, ("ipu1", "ipu21"))}
    assert facts == {"ipu1": (1216, 256 * KIB, 1.6e9), "ipu21": (1472, 624 * KIB, 1.5e9)}


def test_a_variant_is_known_by_its_name():
    assert BIG.name == "ipu2:tiles=2048,memory_bytes=917504,clock_hz=2.5e9"
    assert Target(BIG.name) == pickle.loads(pickle.dumps(BIG)) == BIG != Target()
    assert Target(BIG, tiles=1472, memory_bytes=624 * KIB, clock_hz=1.85e9).name == "ipu2"
    assert Target(Target(clock_hz=1e10 / 3).name).clock_hz == 1e10 / 3
    assert Target(tiles=np.int64(7)) == Target("ipu2: tiles = 7")


@pytest.mark.parametrize(
    ("name", "changes", "limit"),
    [
        ("ipu3", {}, "ipu2, ipu21, gc200, ipu1"),
        ("ipu2", {"tiles": 0}, "from 1 to 8,192"),
        ("ipu2", {"tiles": 8193}, "from 1 to 8,192"),
        ("ipu2", {"tiles": True}, "from 1 to 8,192"),
        ("ipu2", {"tiles": 2.5}, "from 1 to 8,192"),
        ("ipu2", {"memory_bytes": 2048 * KIB}, "1,744 KiB, where 21-bit addresses end"),
        ("ipu1", {"memory_bytes": 896 * KIB}, "768 KiB, where 20-bit addresses end"),
        ("ipu2", {"memory_bytes": 64 * KIB}, "240 KiB"),
        ("ipu2", {"memory_bytes": 500_000}, "whole number of KiB"),
        ("ipu2", {"clock_hz": 1.85}, "from 1e6 to 1e13"),
        ("ipu2", {"clock_hz": float("nan")}, "from 1e6 to 1e13"),
        ("ipu2", {"link_bytes_per_second": "fast"}, "from 1e6 to 1e13"),
        ("ipu2:workers=8", {}, "tiles, memory_bytes"),
        ("ipu2:tiles=1,tiles=2", {}, "once"),
        ("ipu2:clock_hz=2GHz", {}, "must be a number"),
    ],
)
def test_an_impossible_variant_is_refused_with_the_limit(name, changes, limit):
    with pytest.raises(UsageError, match=limit):
        Target(name, **changes)


def increment(x, layout=None, **options):
    field = ipusim.InOut(x) if layout is None else ipusim.InOut(x, layout=layout)
    state = {"x": field, "n": np.uint32(len(x)), "step": np.uint32(3)}
    return ipusim.run(PROGRAM, state=state, **options)


def test_a_program_for_the_chip_runs_on_a_variant_in_the_same_cycles():
    x = np.arange(5, dtype=np.uint32)
    result = increment(x, target=BIG, tiles=2048)
    assert (result["x"] == x + 3).all() and result["x"].shape == (2048, 5)
    assert (result.cycles == increment(x).cycles).all()


@pytest.mark.parametrize("kibibytes", [240, 896, 1744])
@pytest.mark.parametrize("options", [{}, {"sanitize": True, "placement": "hostile"}])
def test_a_vertex_can_fill_the_memory_and_no_more(kibibytes, options):
    target = Target(memory_bytes=kibibytes * KIB)
    x = np.arange((kibibytes - 32) * KIB // 4, dtype=np.uint32)
    assert (increment(x, target=target, **options)["x"] == x + 3).all()
    with pytest.raises(ipusim.OutOfMemory):
        increment(np.zeros(kibibytes * KIB // 4, np.uint32), target=target)


@pytest.mark.parametrize(("kibibytes", "taken"), [(1744, 1100), (240, 1)])
def test_a_product_runs_in_the_most_memory_and_in_the_least(kibibytes, taken):
    graph, main = Graph(Target(tiles=1, memory_bytes=kibibytes * KIB)), Sequence()
    ballast = graph.add_variable(np.uint8, taken * KIB)
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 32, 32)).astype(np.float16)
    x, w = (graph.add_constant(np.float16, (32, 32), each) for each in (a, b))
    for tensor in (ballast, x, w):
        graph.set_tile_mapping(tensor, 0)
    graph.create_host_read("y", ops.matmul(graph, x, w, main))
    engine = Engine(graph, main, sanitize=True)
    engine.run()
    assert np.array_equal(engine.read_tensor("y"), a @ b)


def copy_cycles(target, ipus=1):
    """Copies 16 KiB from each of 16 tiles to one of the last 16."""
    graph = Graph(target, ipus)
    values = np.arange(16 * 4096, dtype=np.int32).reshape(16, -1)
    source = graph.add_constant(np.int32, values.shape, values)
    destination = graph.add_variable(np.int32, values.shape)
    graph.set_tile_mapping(source, np.arange(16))
    graph.set_tile_mapping(destination, np.arange(graph.num_tiles - 16, graph.num_tiles))
    graph.create_host_read("copy", destination)
    engine = Engine(graph, Copy(source, destination))
    engine.run()
    assert np.array_equal(engine.read_tensor("copy"), values)
    assert engine.graph_profile()["target"]["name"] == Target(target).name
    return engine.cycles


@pytest.mark.parametrize("tiles", [33, 1473, 2048])
def test_a_graph_exchanges_on_any_number_of_tiles(tiles):
    assert 4096 < copy_cycles(Target(tiles=tiles)) < 4096 + 500


def test_a_link_takes_the_cycles_of_its_rate_and_the_clock():
    """The 256 KiB cross one rung, which has twice the rate of a rail."""
    slow = Target(tiles=32, link_bytes_per_second=1e9, clock_hz=1e9)
    assert copy_cycles(slow, 2) == pytest.approx(256 * KIB / 2, rel=0.03)
    assert copy_cycles(Target(slow, clock_hz=2e9), 2) == pytest.approx(256 * KIB, rel=0.03)


def test_tile_arrays_and_sweeps_take_a_variant():
    device = tessellate.use_device(BIG)
    x = tessellate.tile_put_replicated(np.ones(200_000, np.float32), [2047])
    tessellate.use_device()
    assert (device.num_tiles, device.tile_clock_frequency) == (2048, 2.5e9)
    assert tessellate.tile_map("reduce_sum", x, axes=[0]).array.tolist() == [200_000]
    dispatch = sweep.matmul(8, 8, 8, target=BIG, tiles=2)[0]
    assert dispatch._identity[1] == BIG.name
