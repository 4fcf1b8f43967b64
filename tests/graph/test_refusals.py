"""Mistakes are refused before anything runs, by name."""

from types import SimpleNamespace

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output
from ipusim.graph import (
    Call,
    Copy,
    Engine,
    Execute,
    Graph,
    If,
    Repeat,
    Sequence,
    Switch,
    Sync,
    concat,
)
from tests.support.graphs import add_to, small_graph, variable, vertex


def test_two_vertices_that_write_the_same_elements_are_both_named():
    graph = small_graph()
    v, step = variable(graph, "v", 12), graph.add_compute_set("halo")
    graph.add_vertex(step, "stamp", tile=0, state={"left": Output(v[0:8])})
    graph.add_vertex(step, "draw", tile=1, state={"right": Output(v[4:12])})
    with pytest.raises(ipusim.UsageError) as caught:
        Engine(graph, Execute(step))
    assert str(caught.value) == (
        "overlapping writes in compute set 'halo': field 'left' of vertex 0 ('stamp' on tile 0) and"
        " field 'right' of vertex 1 ('draw' on tile 1) both write elements [4:8) of 'v'"
    )


def test_the_same_writes_in_two_compute_sets_or_side_by_side_are_fine():
    graph = small_graph()
    v = variable(graph, "v", 12)
    first = add_to(graph, v[0:4], 1)
    state = {"x": InOut(v[4:8]), "n": np.uint32(4), "amount": np.int32(1)}
    graph.add_vertex(first._compute_set, "add_to", tile=1, state=state)
    engine = Engine(graph, Sequence(first, add_to(graph, v[4:12], 1)))
    engine.run()
    assert engine.read_tensor("v").tolist() == [1] * 4 + [2] * 4 + [1] * 4


def partly_mapped(s):
    s.graph.set_tile_mapping(s.graph.add_variable(np.float16, 10, "patchy")[:6], 0)
    s.compile(Sequence())


def containing_itself(s):
    program = Sequence()
    program.add(Repeat(2, Sequence(program)))
    s.compile(program)


def nested(wrap, depth):
    program = Sync()
    for _ in range(depth):
        program = wrap(program)
    return program


def over_the_stream_limit(_):
    graph = Graph()
    x = variable(graph, "x", (1024, 33_000), np.arange(1024))
    Engine(graph, Copy(graph.add_host_to_device_fifo("flood", np.int32, x.shape), x))


MISTAKES = [
    (
        "'loose' is not mapped",
        lambda s: s.compile(Copy(s.x, s.graph.add_variable("i4", 12, "loose"))),
    ),
    (r"elements \[6:10\) of 'patchy' are not mapped", partly_mapped),
    (r"'x', of shape \(3, 4\), to 'x', of shape \(4,\)", lambda s: Copy(s.x, s.x[0])),
    (r"shape \(3, 4\), to 'x', of shape \(4, 3\)", lambda s: Copy(s.x, s.x.T)),
    (r"'x' \(int32\) to 'f' \(float32\)", lambda s: Copy(s.x, s.f)),
    ("writes to 'c', which is a constant", lambda s: s.compile(Copy(s.x[0], s.c))),
    ("'add_to' writes to 'c'", lambda s: s.compile(add_to(s.graph, s.c, 1))),
    ("more than once to elements", lambda s: s.compile(Copy(s.x, s.x[0].broadcast_to((3, 4))))),
    ("vertex 0 .* more than once", lambda s: s.compile(add_to(s.graph, s.x[[0, 0]], 1))),
    ("unknown codelet 'totl'.*total", lambda s: s.compile(vertex(s.graph, "totl", {}))),
    ("another graph", lambda s: Engine(Graph(), Copy(s.x[0], s.x[1]))),
    ("different graphs", lambda s: Copy(s.x, variable(small_graph(), "y", (3, 4)))),
    ("field 'n' of 'total' is int", lambda s: vertex(s.graph, "total", {"n": 4})),
    ("refers to 'y'", lambda s: vertex(s.graph, "total", {"x": Input(s.x, apart="y")})),
    ("mixes int32 and float32", lambda s: vertex(s.graph, "total", {"x": [s.x, s.f]})),
    ("unknown layout", lambda s: s.field(Input(s.x, layout="spam"))),
    ("cannot lie at 0x4c000", lambda s: s.field(Input(s.x, address=0x4C000))),
    ("cannot lie at 0x10", lambda s: s.field(Input(s.x, address=16))),
    ("not aligned", lambda s: s.field(Input(s.x, address=0x90002))),
    ("kind must be one of", lambda s: vertex(s.graph, "total", {}, kind="boss")),
    ("from 0 to 7, not 8", lambda s: vertex(s.graph, "total", {}, tile=8)),
    ("from 0 to 7, not -1", lambda s: s.graph.set_tile_mapping(s.x, [0, -1, 2])),
    ("a tile is an integer", lambda s: s.graph.set_tile_mapping(s.x, 1.5)),
    ("do not match the first axes", lambda s: s.graph.set_tile_mapping(s.x, [0, 1])),
    ("no type 'float64'", lambda s: s.graph.add_variable(float, 4)),
    ("a shape is whole numbers", lambda s: s.graph.add_variable(np.int32, (2, -1))),
    ("cannot hold 300", lambda s: s.graph.add_constant(np.uint8, 2, [1, 300])),
    (r"has shape \(3, 4\), but its values", lambda s: s.graph.set_initial_value(s.x, [1, 2])),
    ("index 3 is outside axis 0 of 'x'", lambda s: s.x[3]),
    ("too many indexes", lambda s: s.x[0, 0, 0]),
    ("cannot index 'x'", lambda s: s.x[[0, 5]]),
    ("cannot index 'x'", lambda s: s.x[::0]),
    ("cannot reshape 'x'", lambda s: s.x.reshape(5, -1)),
    ("cannot broadcast 'x'", lambda s: s.x.broadcast_to((3, 5))),
    ("not an order", lambda s: s.x.transpose(0, 0)),
    ("cannot concatenate", lambda s: concat([s.x, s.x.T])),
    ("lives on the tiles", lambda s: np.asarray(s.x)),
    ("wrap it in Execute", lambda s: Sequence(s.graph.add_compute_set())),
    ("one bool or integer", lambda s: If(s.x, Sync())),
    ("one bool or integer", lambda s: If(s.f[0, 0], Sync())),
    ("two cases for 1", lambda s: Switch(s.x[0, 0], [(1, Sync()), (1, Sync())])),
    ("count of a Repeat", lambda s: Repeat(-1, Sync())),
    ("contains itself", containing_itself),
    ("nest more than 100", lambda s: s.compile(nested(Call, 101))),
    ("1,000,000 steps", lambda s: s.compile(nested(lambda p: Call(Sequence(p, p)), 40))),
    ("1,000,000 steps", lambda s: s.compile(nested(lambda p: Sequence(p, p), 40))),
    ("only carries data to", lambda s: Copy(s.c, s.graph.add_host_to_device_fifo("s", "i4", 4))),
    ("'s' carries 5", lambda s: Copy(s.graph.add_host_to_device_fifo("s", "i4", 5), s.x)),
    ("'flood'.*128 MiB", over_the_stream_limit),
    ("already a host read named 'x'", lambda s: s.graph.create_host_read("x", s.x)),
    ("no host read named 'y'; it has 'x'", lambda s: s.compile(Sync()).read_tensor("y")),
    ("'x' has dtype int32.*float64", lambda s: s.write(np.zeros((3, 4)))),
    (r"'x' has shape \(3, 4\).*\(4, 3\)", lambda s: s.write(np.zeros((4, 3), np.int32))),
    ("index must be an integer from 0 to 0", lambda s: s.compile(Sync()).run(1)),
    ("do not divide into 3 replicas", lambda s: Graph(ipus=2, replication_factor=3)),
    ("tiles_per_ipu", lambda s: Graph("ipu1", tiles_per_ipu=1472)),
    ("each once", lambda s: s.graph.create_virtual_graph([1, 1])),
]


@pytest.mark.parametrize("complaint, mistake", MISTAKES, ids=[pair[0] for pair in MISTAKES])
def test_a_mistake_is_refused(complaint, mistake):
    graph = small_graph()
    scene = SimpleNamespace(
        graph=graph,
        x=variable(graph, "x", (3, 4)),
        f=variable(graph, "f", (3, 4), dtype=np.float32),
        c=graph.add_constant(np.int32, 4, 0, "c"),
        compile=lambda program: Engine(graph, program),
        field=lambda field: Engine(graph, vertex(graph, "stamp", {"x": field})),
        write=lambda data: Engine(graph, Sync()).write_tensor("x", data),
    )
    graph.set_tile_mapping(scene.c, 0)
    graph.create_host_write("x", scene.x)
    with pytest.raises(ipusim.UsageError, match=complaint):
        mistake(scene)


def test_a_view_in_too_many_pieces_is_refused_before_they_are_listed():
    graph = Graph()
    square = graph.add_variable(np.uint8, (10_000, 10_000))
    with pytest.raises(ipusim.UsageError, match="100,000,000 separate intervals"):
        ipusim.ops.map_tensor_linearly(graph, square.T)
