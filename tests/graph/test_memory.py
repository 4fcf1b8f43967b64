"""Allocation by liveness, running out of memory, and arrays that stay between graphs."""

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output
from ipusim._graph.ir.graph import add_vertices
from ipusim._graph.runtime.persistent import PersistentDevice
from ipusim.graph import Copy, Engine, Execute, Graph, Sequence, WriteUndef
from tests.support.graphs import add_to, codelets, run, small_graph, total, variable, vertex

LARGE = 60_000  # words: two fit on a tile, and three do not


def fill(graph, tensor, value):
    row = graph.add_constant(np.int32, 1000, value)
    graph.set_tile_mapping(row, 1)
    return Copy(row.broadcast(tensor.size // 1000), tensor)


def large(graph, name):
    return variable(graph, name, LARGE, read=False)


def test_a_chain_of_temporaries_fits_in_the_memory_of_two():
    graph = small_graph(2)
    chain, out = [large(graph, f"t{i}") for i in range(8)], variable(graph, "out")
    copies = [Copy(a, b) for a, b in zip(chain, chain[1:], strict=False)]
    engine = run(graph, Sequence(fill(graph, chain[0], 3), copies, total(graph, chain[-1], out)))
    assert engine.read_tensor("out") == 3 * LARGE
    assert engine.graph_profile()["memory"]["byTile"]["totalIncludingGaps"][0] < 9 * LARGE


def test_a_result_takes_memory_only_once_it_is_written():
    graph = small_graph(2)
    first, second, result = large(graph, "a"), large(graph, "b"), variable(graph, "result", LARGE)
    program = Sequence(fill(graph, first, 3), Copy(first, second), Copy(second, result))
    assert (run(graph, program).read_tensor("result") == 3).all()
    with pytest.raises(ipusim.OutOfMemory):  # it must outlast the other program
        Engine(graph, [program, Sequence(fill(graph, first, 1), Copy(first, second))])


def test_a_tile_without_code_has_all_its_memory_for_data():
    graph = Graph(tiles_per_ipu=2)
    graph.add_codelets(text=".globl f\nf: mov $sp, $m12\nzero $a0\ncall $lr, sinf\nexitz $mzero")
    variable(graph, "full", 159_000, tile=1, values=7)
    engine = run(graph, vertex(graph, "f", {}))
    assert engine.estimated == ("sinf",)
    assert (engine.read_tensor("full") == 7).all()


def test_variables_that_are_rewritten_share_memory_between_their_uses():
    graph = small_graph(2)
    tensors, out = [large(graph, name) for name in "abc"], variable(graph, "out", 6)
    program = Sequence()
    for turn in range(6):
        tensor = tensors[turn % 3]
        halves = [fill(graph, half, turn) for half in tensor.reshape(2, -1)]
        program.add(WriteUndef(tensor), halves, total(graph, tensor, out[turn]))
    assert run(graph, program).read_tensor("out").tolist() == [LARGE * i for i in range(6)]


def test_write_undef_frees_a_variable_that_would_keep_its_value_between_runs():
    graph = small_graph(2)
    tensors = [large(graph, name) for name in "abc"]
    updates = [add_to(graph, tensor[:2], 1) for tensor in tensors]
    with pytest.raises(ipusim.OutOfMemory):
        Engine(graph, Sequence(updates))
    declared = [Sequence(WriteUndef(t), update) for t, update in zip(tensors, updates, strict=True)]
    assert run(graph, Sequence(declared)).cycles > 0


def test_exchange_buffers_share_memory():
    graph = small_graph(5)
    x = variable(graph, "x", (4, LARGE), [1, 2, 3, 4], values=[[1], [2], [3], [4]])
    out = variable(graph, "out", 4)
    steps = [total(graph, x[i], out[i], tile=0) for i in range(4)]
    assert (run(graph, Sequence(steps * 2)).read_tensor("out") // LARGE).tolist() == [1, 2, 3, 4]


def test_out_of_memory_names_the_tile_and_its_largest_variables():
    graph = small_graph()
    for name, size in [("small", 10), ("biggest", 100_000), ("second", 70_000)]:
        variable(graph, name, size, tile=6)
    with pytest.raises(ipusim.OutOfMemory) as caught:
        Engine(graph, Sequence())
    assert caught.value.tile == 6
    lines = str(caught.value).splitlines()
    assert lines[0] == "tile 6 is out of memory: it needs 680,040 bytes at once and has 638,976"
    assert [line.split() for line in lines[2:4]] == [["400,000", "biggest"], ["280,000", "second"]]


def test_a_vertex_whose_input_cannot_fit_is_out_of_memory():
    graph = small_graph()
    x = variable(graph, "x", (4, LARGE), [0, 1, 2, 3])
    with pytest.raises(ipusim.OutOfMemory, match=r"tile 7 (.|\n)*960,000  total/x"):
        Engine(graph, total(graph, x, variable(graph, "out"), tile=7))


def test_a_giant_variable_is_refused_at_once():
    graph = Graph()
    a, b = (variable(graph, name, (60_000, 60_000), 9, read=False) for name in "ab")
    with pytest.raises(ipusim.OutOfMemory, match="tile 9"):
        Engine(graph, Copy(a.T, b))
    graph = small_graph()
    one = variable(graph, "one")
    with pytest.raises(ipusim.OutOfMemory, match="tile 3 .* field 'x'"):
        Engine(graph, total(graph, one.broadcast_to(10**12), one, tile=3))
    with pytest.raises(ipusim.OutOfMemory, match="'vast'"):
        graph.add_variable(np.float32, (10**9, 10**9), "vast")


def test_tiles_are_packed_alone_when_common_addresses_do_not_fit():
    graph = small_graph(4)
    tensors = [variable(graph, f"x{t}", 150_000, t, values=t) for t in range(4)]
    engine = run(graph, Sequence([add_to(graph, x[-2:], 5, t) for t, x in enumerate(tensors)]))
    assert [engine.read_tensor(f"x{t}")[-3:].tolist() for t in (0, 3)] == [[0, 5, 5], [3, 8, 8]]


def test_a_full_tile_fits_around_interleaved_memory():
    graph = small_graph(1)
    plain, wide = large(graph, "plain"), variable(graph, "wide", 90_000, values=1)
    out = variable(graph, "out")
    state = {"x": Input(wide, layout="span", interleaved=True), "out": Output(out)}
    program = Sequence(add_to(graph, plain, 2), vertex(graph, "total", state))
    assert run(graph, program).read_tensor("out") == 90_000


def test_wishes_are_granted_only_where_there_is_room():
    def pointer(size):
        graph = small_graph(1)
        x, out, step = variable(graph, "x", size), variable(graph, "out"), graph.add_compute_set()
        state = {"out": Output(out), "words": np.uint32(1), "x": InOut(x, interleaved=True)}
        add_vertices(graph, step, "show_state", [0], state=state, hints=True)
        return run(graph, Execute(step)).read_tensor("out")

    assert pointer(100) >= 0x80000 > pointer(140_000)


def test_stored_arrays_stay_in_place_from_graph_to_graph():
    persistent = PersistentDevice(tiles_per_ipu=4)

    def store(values):
        graph = persistent.new_graph()
        tensor = variable(graph, "x", values.shape, [3, 1], read=False)
        (stored,) = persistent.run(persistent.compile(graph, Sequence(), keep=[tensor]))
        persistent.write(stored, values)
        return stored

    first, second = (store(np.full((2, LARGE), value, np.int32)) for value in (1, 2))
    graph = persistent.new_graph()
    graph.add_codelets(codelets("ipu2"))
    x, out = persistent.attach(graph, second), variable(graph, "out", tile=1, read=False)
    program = Sequence(add_to(graph, x[1], 5, tile=1), total(graph, x[1], out, tile=1))
    executable = persistent.compile(graph, program, keep=[out])
    (kept,) = persistent.run(executable)
    assert persistent.read(kept) == 7 * LARGE
    assert persistent.read(second)[:, -1].tolist() == [2, 7] and (persistent.read(first) == 1).all()
    assert persistent.clock.max() == executable.runner.cycles

    with pytest.raises(ipusim.OutOfMemory):
        store(np.zeros((2, LARGE), np.int32))
    del first
    assert persistent.read(store(np.full((2, LARGE), 3, np.int32))).min() == 3
    assert persistent.read(second)[1, 0] == 7


def test_a_tile_is_not_charged_for_the_variables_of_its_neighbour():
    graph = small_graph(2)
    variable(graph, "large", LARGE, 0)
    variable(graph, "small", 2, 1)
    by_tile = Engine(graph, Sequence()).graph_profile()["memory"]["byTile"]
    assert by_tile["totalIncludingGaps"] == by_tile["total"] == [4 * LARGE, 8]
