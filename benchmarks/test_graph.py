"""How graphs scale: with vertices, with steps, with intervals and with chips."""

import subprocess
import sys

import numpy as np
import pytest
from peers import best_seconds
from scaling import peak_kilobytes

import ipusim
from ipusim import InOut, Input, ops
from ipusim._vertex.device import loader_of
from ipusim.graph import Copy, Engine, Execute, Graph, Repeat, Sequence

TILES = 1472
SOURCE = """
.globl add_words
.allow_optimizations
add_words:                        // (x, y, n): y += x
    ld32 $m0, $m13, $mzero, 0
    ld32 $m1, $m13, $mzero, 1
    ld32 $m2, $m13, $mzero, 2
    { rpt $m2, 3 ; fnop }
    { ld32step $m3, $mzero, $m0+=, 1 ; fnop }
    { ld32 $m4, $m1, $mzero, 0 ; fnop }
    { add $m3, $m3, $m4 ; fnop }
    { st32step $m3, $mzero, $m1+=, 1 ; fnop }
    exitz $mzero
"""


def rows_on_tiles(graph, name, shape, dtype=np.int32):
    tensor = graph.add_variable(dtype, shape, name)
    graph.set_tile_mapping(tensor, np.arange(shape[0]) * graph.num_tiles // shape[0])
    graph.create_host_write(name, tensor)
    graph.create_host_read(name, tensor)
    return tensor


def build_and_compile(vertices):
    """Each vertex has its own calls, its own intervals, and an input from another tile."""
    graph = Graph()
    graph.add_codelets(text=SOURCE)
    x, y = (graph.add_variable(np.int32, (vertices, 4), name) for name in "xy")
    step = graph.add_compute_set()
    for i in range(vertices):
        graph.set_tile_mapping(x[i], i * 7 % TILES)
        graph.set_tile_mapping(y[i], i % TILES)
        state = {"x": Input(x[i]), "y": InOut(y[i]), "n": np.uint32(4)}
        graph.add_vertex(step, "add_words", i % TILES, state=state)
    return Engine(graph, Execute(step))


def test_building_and_compiling_grows_with_the_vertices(benchmark, record_ratio):
    build_and_compile(100)
    small = best_seconds(lambda: build_and_compile(10_000), 3)
    benchmark.pedantic(build_and_compile, (100_000,), rounds=2)
    large = benchmark.stats["min"] if benchmark.stats else np.nan
    record_ratio("times the time for ten times the vertices (target: at most 12)", large / small)


@pytest.mark.parametrize("words", [2, 64])
def test_a_step_of_a_repeat_costs_little_more_than_its_launch_and_copy(
    benchmark, record_ratio, words
):
    """The bare work is the core's own calls, with everything already in place."""
    steps, graph = 500, Graph()
    graph.add_codelets(text=SOURCE)
    x, y = (rows_on_tiles(graph, name, (TILES, words)) for name in "xy")
    adding = graph.add_compute_set()
    for tile in range(TILES):
        state = {"x": Input(x[tile]), "y": InOut(y[tile]), "n": np.uint32(words)}
        graph.add_vertex(adding, "add_words", tile, state=state)
    shift = Copy(y[np.roll(np.arange(TILES), 1)], x)
    engine = Engine(graph, Repeat(steps, Sequence(Execute(adding), shift)))
    engine.run(threads=1)

    device = ipusim.Device(ipusim.assemble(text=SOURCE), tiles=TILES)
    data = np.zeros(words, np.int32)
    result = device.run(state={"x": Input(data), "y": InOut(data), "n": np.uint32(words)})
    tiles = loader_of(device).tiles
    launcher, state = loader_of(device).linked.launchers["worker"], tiles.get(0, "m13")
    moves = np.zeros((TILES, 5), np.int32)
    moves[:, 0], moves[:, 2] = np.roll(np.arange(TILES), 1), np.arange(TILES)
    moves[:, 1], moves[:, 3], moves[:, 4] = result.addresses["y"], result.addresses["x"], 4 * words
    argument = int(state[0]) - tiles.target.memory_base

    def bare():
        for _ in range(steps):
            tiles.start(launcher, 0, argument)
            tiles.run(deadline=10**6, threads=1)
            tiles.move(moves)

    alone, in_graph = best_seconds(bare), best_seconds(lambda: engine.run(threads=1))
    assert (tiles.clock > 24 * words).all()
    benchmark.pedantic(engine.run, kwargs={"threads": 1}, rounds=1)
    record_ratio("times its bare launch and copy (target: at most 2)", in_graph / alone)
    record_ratio("of its tile cycles in gangs", engine.gang_share)


def test_a_transpose_between_all_tiles(benchmark):
    data = np.arange(TILES * TILES, dtype=np.float32).reshape(TILES, TILES)

    def transpose():
        graph = Graph()
        a, b = (rows_on_tiles(graph, name, data.shape, np.float32) for name in "ab")
        engine = Engine(graph, Copy(a.T, b))
        engine.write_tensor("a", data)
        engine.run()
        return engine

    engine = benchmark.pedantic(transpose, rounds=2)
    benchmark.extra_info.update(cycles=engine.cycles)
    np.testing.assert_array_equal(engine.read_tensor("b"), data.T)


def four_chips():
    graph = Graph(ipus=4)
    graph.add_codelets(text=SOURCE)
    count = graph.num_tiles
    x, y = (rows_on_tiles(graph, name, (count, 16)) for name in "xy")
    adding = graph.add_compute_set()
    for tile in range(count):
        state = {"x": Input(x[-1 - tile]), "y": InOut(y[tile]), "n": np.uint32(16)}
        graph.add_vertex(adding, "add_words", tile, state=state)
    engine = Engine(graph, Repeat(3, Execute(adding)))
    data = np.arange(count * 16, dtype=np.int32).reshape(count, 16)
    engine.write_tensor("x", data)
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("y"), 3 * data[::-1])


def large_transpose():
    graph = Graph()
    a, b = (graph.add_variable(np.float16, (4096, 4096), name) for name in "ab")
    for tensor in (a, b):
        ops.map_tensor_linearly(graph, tensor)
    Engine(graph, Copy(a.T, b))


def peak_bytes(work):
    """Runs one of this file's functions in a process of its own."""
    command = [sys.executable, __file__, work.__name__]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_large_transpose_compiles_in_little_memory(benchmark, record_ratio):
    peak = benchmark.pedantic(peak_bytes, (large_transpose,), rounds=1)
    record_ratio("GB of resident memory at most (target: under 0.6)", peak / 1e9)
    assert peak < 6e8


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_four_ipus_with_little_data_stay_under_a_gigabyte(benchmark, record_ratio):
    peak = benchmark.pedantic(peak_bytes, (four_chips,), rounds=1)
    record_ratio("GB of resident memory at most (target: under 1)", peak / 1e9)
    assert peak < 1e9


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print(int(peak_kilobytes()) * 1024)
