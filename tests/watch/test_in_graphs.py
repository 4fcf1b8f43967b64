"""The sanitizer, the line profile and the trace inside graphs."""

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output, ops
from ipusim.graph import (
    Copy,
    Engine,
    Execute,
    If,
    PrintTensor,
    Repeat,
    Sequence,
    WriteUndef,
    concat,
)
from tests.support.graphs import add_to, run, small_graph, total, variable, vertex

u4 = np.uint32


def finding(cause, graph, program):
    with pytest.raises(ipusim.TileError) as caught:
        run(graph, program, sanitize=True)
    assert caught.value.cause == cause, str(caught.value)
    return caught.value


def copy_words(source, out, count):
    return {"x": Input(source), "out": Output(out), "words": u4(count)}


@pytest.mark.parametrize(("count", "cause"), [(4, None), (5, "overrun"), (3, "unwritten")])
def test_a_vertex_may_write_only_and_all_of_its_own_share(count, cause):
    graph = small_graph()
    x, out = variable(graph, "x", 8, values=range(8)), variable(graph, "out", 8)
    step = graph.add_compute_set("halves")
    graph.add_vertex(step, "copy_words", tile=0, state=copy_words(x[4:], out[4:], 4))
    graph.add_vertex(step, "copy_words", tile=0, state=copy_words(x, out[:4], count))
    if cause is None:
        assert run(graph, Execute(step), sanitize=True).read_tensor("out").tolist() == list(
            range(8)
        )
    else:
        error = finding(cause, graph, Execute(step))
        assert (error.compute_set, error.vertex, error.field) == ("halves", 1, "out")


@pytest.mark.parametrize("tile", [0, 3], ids=["copy", "exchange"])
@pytest.mark.parametrize("first", [0, 1])
def test_uninitialised_bytes_follow_copies_and_exchanges(tile, first):
    graph = small_graph()
    known = variable(graph, "known", 7, dtype=np.uint8, values=1)
    unknown = variable(graph, "unknown", 1, dtype=np.uint8, read=False)
    moved, out = (
        variable(graph, "moved", 8, tile, np.uint8, read=False),
        variable(graph, "out", tile=5),
    )
    word = moved.reinterpret(np.int32)[first : first + 1]
    program = Sequence(
        Copy(concat([known[:6], unknown, known[6:]]), moved), total(graph, word, out, 5)
    )
    if first:
        assert "field 'x'" in str(finding("uninitialised", graph, program))
    else:
        assert run(graph, program, sanitize=True).read_tensor("out") == 0x01010101


def test_write_undef_discards_a_value():
    graph = small_graph()
    x, out = variable(graph, "x", 4, values=1), variable(graph, "out")
    reading = total(graph, x[:2], out)
    assert run(graph, Sequence(WriteUndef(x[2:]), reading), sanitize=True).read_tensor("out") == 2
    finding("uninitialised", graph, Sequence(WriteUndef(x[1:]), reading))


def test_an_update_in_place_needs_a_value():
    graph = small_graph()
    x = variable(graph, "x", 2)
    graph.create_host_write("x", x)
    engine = Engine(graph, add_to(graph, x, 3), sanitize=True)
    with pytest.raises(ipusim.TileError, match="uninitialised"):
        engine.run()
    engine.write_tensor("x", np.int32([1, 2]))
    engine.run()
    assert engine.read_tensor("x").tolist() == [4, 5]


def test_the_host_may_not_take_uninitialised_values(capsys):
    graph = small_graph()
    x, one = variable(graph, "x", 2), variable(graph, "one", values=1)
    half = Copy(one, x[0])
    engine = run(graph, Sequence(half, PrintTensor("x", x)), sanitize=True)
    with pytest.raises(ipusim.TileError, match="host read 'x' .* at byte 4"):
        engine.read_tensor("x")
    assert engine.read_tensor("one") == 1

    stream = graph.add_device_to_host_fifo("results", np.int32, 2)
    engine = Engine(graph, Sequence(half, Copy(x, stream)), sanitize=True)
    engine.connect_stream("results", np.zeros(2, np.int32))
    with pytest.raises(ipusim.TileError, match="copied to 'results', at byte 4"):
        engine.run()


def test_a_predicate_needs_a_value():
    graph = small_graph()
    flag, one = variable(graph, "flag"), variable(graph, "one", values=1)
    branch = If(flag, add_to(graph, one.reshape(1), 1))
    finding("uninitialised", graph, branch)
    assert run(graph, Sequence(Copy(one, flag), branch), sanitize=True).read_tensor("one") == 2


def test_a_vertex_inherits_no_registers_from_the_one_before():
    graph = small_graph()
    graph.add_codelets(text=".globl use\nuse: exitz $m0")
    out = variable(graph, "out", 6)
    before = vertex(graph, "number_workers", {"out": Output(out)}, kind="multi")
    error = finding("uninitialised", graph, Sequence(before, vertex(graph, "use", {})))
    assert (error.compute_set, error.line) == ("use", 2)


def test_every_kind_of_vertex_runs_clean_and_in_the_same_cycles():
    graph = small_graph(ipus=2, replication_factor=2)
    a, b, sums = (variable(graph, name, 6, tile=1) for name in ("a", "b", "sums"))
    x = variable(graph, "x", (9, 2), tile=1, values=1)
    step = graph.add_compute_set("mixed")
    graph.add_vertex(step, "supervise", tile=1, kind="supervisor", state={"out": Output(a)})
    graph.add_vertex(step, "number_workers", tile=1, kind="multi", state={"out": Output(b)})
    for row in x:
        graph.add_vertex(step, "add_to", tile=1, state={"x": InOut(row), "n": u4(2), "k": u4(1)})
    rows = {"rows": Input([a, b[1:], x[0]], layout="span"), "out": Output(sums[0])}
    program = Repeat(3, Sequence(Execute(step), vertex(graph, "total_rows", rows, 2)))
    watched, plain = run(graph, program, sanitize=True, profile=True), run(graph, program)
    assert watched.cycles == plain.cycles
    assert (watched.read_tensor("x") == 4).all()


def test_a_race_names_its_vertex():
    graph = small_graph()
    x = variable(graph, "x", 1, tile=4, values=0)
    state = {"x": InOut(x), "n": u4(1), "amount": u4(1)}
    error = finding("race", graph, vertex(graph, "add_to", state, 4, "multi"))
    assert (error.tile, error.vertex, error.field) == (4, 0, "x")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_our_operations_are_clean(dtype):
    graph, main = small_graph(), Sequence()
    data = np.random.default_rng(0).integers(-2, 3, (13, 7)).astype(dtype)
    x = variable(graph, "x", data.shape, dtype=dtype, values=data)
    ops.map_tensor_linearly(graph, x)
    square = ops.matmul(graph, ops.add(graph, x, x, main), x.transpose(), main)
    graph.create_host_read("rows", ops.reduce(graph, square, (1,), "max", main))
    rows = run(graph, main, sanitize=True).read_tensor("rows")
    np.testing.assert_array_equal(rows, (2 * data @ data.T).max(axis=1))


def test_the_line_profile_and_the_trace_are_of_the_last_run(tmp_path):
    graph = small_graph()
    x = variable(graph, "x", 10, tile=2, values=0)
    options = {"profile": True, "trace": tmp_path / "t.txt", "trace_tiles": [2]}
    engine = Engine(graph, Repeat(3, add_to(graph, x, 1, tile=2)), **options)
    for _ in range(2):
        engine.run()
        (line,) = (line for line in engine.profile.lines if "st32step" in line.source)
        assert engine.profile.contexts and line.function == "add_to"
        issues = sum(total.issues for total in engine.profile.contexts.values())
        assert issues == len(engine.trace.events) == 3 * (6 + 4 * 10)
        assert 0 < engine.trace.events[0].cycle < engine.trace.events[-1].cycle < engine.cycles
    assert (tmp_path / "t.txt").read_text().count("st32step") == 30
    assert Engine(graph, Sequence()).profile is None
