"""Likely mistakes get a word with the sanitizer off, and `fill` takes the luck away."""

import numpy as np
import pytest

import ipusim
from ipusim import InOut
from ipusim.graph import Engine, Execute, Graph
from tests.support.vertices import source, supervisor, worker

u4, f4 = np.uint32, np.float32
X = np.ones(4, f4)


def graph_notes(body, **state):
    graph = Graph(tiles_per_ipu=40)
    graph.add_codelets(worker(body))
    step = graph.add_compute_set("step")
    for tile in range(40):
        graph.add_vertex(step, "f", tile=tile, state={"tile": u4(tile), **state})
        graph.add_vertex(step, "f", tile=tile, state={"tile": u4(0), **state})
    engine = Engine(graph, Execute(step))
    engine.run()
    return engine.notes


@pytest.mark.parametrize("value", [np.arange(4.0), np.arange(4), np.int64(4), [np.ones(2)]])
def test_a_default_type_of_numpy_is_noted_and_named_in_a_fault(value):
    (note,) = ipusim.run(worker("nop"), state={"x": X, "y": value}).notes
    assert note.startswith("field 'y' is ") and "64" in note
    with pytest.raises(ipusim.TileError, match="field 'y' is .*64"):
        ipusim.run(worker("trap 0"), state={"x": X, "y": value})


def test_a_wide_type_that_must_have_been_chosen_is_not():
    assert ipusim.run(worker("nop"), state={"seed": np.uint64(1)}).notes == ()


@pytest.mark.parametrize(
    ("load", "state", "words"),
    [
        ("ld32 $m0, $m13, 1", {"x": X}, "a count after 'x': give layout=\"span\""),
        ("ld64 $a0:1, $m15, $m13, 1", {"x": X, "y": X}, "a count after 'x', 'y'"),
        ("ld32 $m0, $m13, 2", {"x": X, "y": X}, "a count after 1 of 'x', 'y'"),
        ("ldz16 $m0, $m13, 4", {"x": InOut(X, layout="span")}, "is a field missing"),
        ("ld32 $m0, $m13, 1", {"x": InOut(X, layout="span")}, None),
        ("ld32 $m0, $m13, 0", {"n": np.uint16(1)}, None),
        ("zero $m1\nld32 $m0, $m13, $m1, 1", {"x": X}, None),
    ],
)
def test_a_read_past_the_state_is_noted(load, state, words):
    notes = ipusim.run(worker(load), state=state).notes
    assert [words in note and "<text>:2" in note for note in notes] == ([True] if words else [])


def test_a_supervisors_state_is_where_m0_first_points():
    def notes(body):
        return ipusim.run(supervisor(body + "\nbr $lr"), state={"x": X}, kind="supervisor").notes

    assert "reads 8 bytes" in notes("ld32 $m1, $m0, 1")[0]
    assert notes("ld32 $m0, $m0, 0\nld32 $m1, $m0, 1") == ()


def test_a_graph_has_the_same_notes():
    wide, short = graph_notes("ld32 $m0, $m13, 8", scale=np.float64(1))
    assert "field 'scale' is float64" in wide and "reads 36 bytes" in short


def test_a_graph_notes_a_false_exit_whatever_runs_after_it():
    (note,) = graph_notes("ld32 $m0, $m13, 0\nshr $m0, $m0, 5\nexitz $m0")
    assert note == "a vertex exited false at <text>:4:1 in f, on tile 32 and 7 others"
    assert graph_notes("nop") == ()


@pytest.mark.parametrize("target", ["ipu1", "ipu2"])
def test_fill_reaches_registers_and_accumulators(target):
    result = ipusim.run(worker("nop", target=target), fill=0x01020304, tiles=2)
    inherited = ["m0", "m11", "a0", "a7", "acc0", "acc31", "tas"]
    assert all((result.registers[name] == 0x01020304).all() for name in inherited)
    assert result.supervisor_registers["m9"].tolist() == [0x01020304] * 2
    assert result.cycles.tolist() == [12, 12]


def test_fill_reaches_the_weights_and_the_padding_of_the_state():
    steps = "f16v4sisoamp $a4:5, $a0:1, $azeros, TAMP_F16V4_E4_P{}\n"
    body = '#include "poplar/TileConstants.hpp"\nsetzi $a0, 8\nuput $FP_CLR, $a0\nzero $a0:1\n'
    body += "".join(map(steps.format, range(4))) + "ld32 $m0, $m13, 0"
    state = {"flag": np.uint8(1), "n": u4(0)}
    result = ipusim.run(worker(body), state=state, fill="nan")
    assert np.isnan(result.registers["acc0"].view(f4)[0])
    assert result.registers["m0"][0] == 0x7FFF7F01
    assert ipusim.run(worker(body), state=state).registers["acc0"][0] == 0


@pytest.mark.parametrize("keywords", [{}, {"sanitize": True}, {"tiles": 40}])
@pytest.mark.parametrize("word", [0xFFFFFFFF, 0])
def test_a_branch_into_data_is_blamed(keywords, word):
    body = "ld32 $m4, $m13, 0\ncall $lr, leaf\nmov $lr, $m4\nbr $lr\nleaf: br $lr"
    program, state = ipusim.assemble(text=source(body)), {"x": np.full(4, word, u4)}
    with pytest.raises(ipusim.TileError, match="through \\$m10 .* not code") as caught:
        ipusim.run(program, state=state, max_cycles=10**6, **keywords)
    assert (caught.value.line, caught.value.field) == (5, "x")
