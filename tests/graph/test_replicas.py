"""Virtual graphs, replicated graphs and several IPUs."""

import numpy as np
import pytest

import ipusim
from ipusim.graph import Copy, Engine, If, PrintTensor, Repeat, RepeatWhileTrue, Sequence
from tests.support.graphs import add_to, run, small_graph, step_types, total, variable


def tiles_of(graph, tensor):
    return [tile for tile, intervals in enumerate(graph.get_tile_mapping(tensor)) if intervals]


def test_virtual_graphs_number_their_tiles_from_zero():
    graph = small_graph(8, ipus=2)
    each, middle = graph.create_virtual_graph(2), graph.create_virtual_graph(4, 12)
    picked = middle.create_virtual_graph([7, 0])
    assert [(g.num_tiles, g.num_ipus) for g in (each, middle, picked)] == [(4, 2), (8, 2), (2, 2)]
    x, y = variable(each, "x", 4, range(4), values=[1, 2, 3, 4]), variable(picked, "y")
    assert (tiles_of(graph, x), tiles_of(graph, y), tiles_of(middle, y)) == (
        [0, 1, 8, 9],
        [11],
        [7],
    )
    engine = run(graph, total(picked, x, y, tile=0))
    assert engine.read_tensor("y") == 10
    assert "GlobalExchange" in step_types(engine)


def test_ipus_run_different_programs_at_the_same_time():
    graph = small_graph(4, ipus=2)
    loops = []
    for ipu, count in enumerate([20, 15]):
        part = graph.create_virtual_graph(4 * ipu, 4 * ipu + 4)
        loops.append(Repeat(count, add_to(part, variable(part, f"x{ipu}", 50, tile=1), 1)))
    engine = Engine(graph, [loops[0], Sequence(loops)])
    engine.run(0)
    alone = engine.cycles
    engine.run(1)
    assert engine.cycles == alone
    assert (engine.read_tensor("x0")[0], engine.read_tensor("x1")[0]) == (40, 15)


def test_replicas_have_their_own_variables_and_streams(capsys):
    graph = small_graph(4, ipus=3, replication_factor=3)
    assert (graph.num_tiles, graph.num_ipus, graph.replication_factor) == (4, 1, 3)
    x, out = variable(graph, "x", 3, [0, 1, 2], values=[0, 0, 100]), variable(graph, "sum", tile=3)
    own = graph.add_host_to_device_fifo("own", np.int32, 1)
    shared = graph.add_host_to_device_fifo("shared", np.int32, 1, broadcast=True)
    sink = graph.add_device_to_host_fifo("sums", np.int32, 1)
    body = Sequence(Copy(own, x[0]), Copy(shared, x[1]), total(graph, x, out), Copy(out, sink))
    engine = Engine(graph, Sequence(Repeat(2, body), PrintTensor("sum", out)))
    sums = np.zeros((3, 2), np.int32)
    engine.connect_stream("own", np.array([[1, 2], [3, 4], [5, 6]], np.int32))
    engine.connect_stream("shared", np.array([10, 20], np.int32))
    engine.connect_stream("sums", sums[0], replica=0)
    with pytest.raises(ipusim.UsageError, match="'sums' is not connected for replica 1"):
        engine.run()
    engine.connect_stream("sums", sums)
    engine.run()
    assert sums.tolist() == [[111, 122], [113, 124], [115, 126]]
    assert engine.read_tensor("sum").tolist() == [122, 124, 126]
    assert capsys.readouterr().out.splitlines()[2] == "sum (replica 2): 126"


def test_replicas_take_their_own_paths():
    graph = small_graph(2, ipus=4, replication_factor=4)
    left, out = variable(graph, "left", tile=1), variable(graph, "out")
    graph.create_host_write("left", left)
    loop = RepeatWhileTrue(
        Sequence(), left, Sequence(add_to(graph, left, -1), add_to(graph, out, 1))
    )
    engine = Engine(graph, If(left, loop, add_to(graph, out, 50)))
    engine.write_tensor("left", [3, 0, 1, 7])
    engine.run()
    assert engine.read_tensor("out").tolist() == [3, 50, 1, 7]


def test_the_parent_graph_reaches_all_replicas():
    parent = small_graph(4, ipus=2)
    graph = parent.create_replicated_graph(2)
    x, out = variable(graph, "x", 2, [0, 3], values=[1, 2]), variable(parent, "out", tile=5)
    both = parent.get_non_replicated_tensor(x)
    assert (both.shape, tiles_of(parent, both[1])) == ((2, 2), [4, 7])
    steps = [add_to(graph, x, 10), add_to(parent, both[1], 100), Copy(both[::-1], both)]
    engine = run(parent, Sequence(steps, total(parent, both, out)))
    assert engine.read_tensor("x").tolist() == [[111, 112], [11, 12]]
    assert engine.read_tensor("out") == 246
    for mistake in (lambda: Copy(x[0], out), lambda: parent.set_tile_mapping(both, 0)):
        with pytest.raises(ipusim.UsageError, match="'x'.*replicated"):
            mistake()


def test_each_replica_has_its_own_remote_buffer():
    graph = small_graph(2, ipus=2, replication_factor=2)
    x, index = variable(graph, "x", 2), variable(graph, "index")
    graph.create_host_write("index", index)
    engine = Engine(graph, Copy(graph.add_remote_buffer("far", np.int32, 2, repeats=2), x, index))
    for replica, row in np.ndindex(2, 2):
        engine.copy_to_remote_buffer("far", [replica, row], row, replica=replica)
    engine.write_tensor("index", [1, 0])
    engine.run()
    assert engine.read_tensor("x").tolist() == [[0, 1], [1, 0]]


def test_a_count_takes_tiles_from_each_ipu_of_an_uneven_graph():
    graph = small_graph(8, ipus=2)
    each = graph.create_virtual_graph([3, 4, 5, 6, 7, 9]).create_virtual_graph(1)
    assert tiles_of(graph, variable(each, "x", 2, [0, 1])) == [3, 9]
