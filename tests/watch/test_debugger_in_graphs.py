"""The debugger, stopped at a vertex of a graph."""

from pathlib import Path

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, ops
from ipusim._cli.main import main
from ipusim.graph import Copy, Engine, Execute, Graph, Repeat, Sequence
from tests.support.graph_profiles import new_graph
from tests.support.graph_profiles import variable as bare_variable
from tests.support.graphs import small_graph, variable

TILES = 34


def build(**options):
    """Three times, two vertices on each tile add to their rows, and tile 0's row 0 is sent on."""
    graph = small_graph(TILES)
    x = variable(graph, "x", (TILES, 2, 4), np.arange(TILES), values=0)
    step = graph.add_compute_set("grow")
    for tile in range(TILES):
        for row in range(2):
            state = {
                "x": InOut(x[tile, row]),
                "n": np.uint32(4),
                "amount": np.int32(tile + row + 1),
            }
            graph.add_vertex(step, "add_to", tile=tile, state=state)
    body = Sequence(Execute(step), Copy(x[0, 0], variable(graph, "last", 4, 5)))
    return Engine(graph, Repeat(3, body), **options)


def expected():
    return 3 * np.add.outer(np.arange(TILES), [1, 2])[..., None].repeat(4, axis=2)


@pytest.mark.parametrize("options", [{}, {"sanitize": True}, {"profile": True}])
def test_a_debugged_run_has_the_values_and_the_cycles_of_a_plain_one(options):
    plain, engine = build(**options), build(**options)
    plain.run()
    debugger = engine.debug("grow", vertex=67, skip=1)
    assert debugger.halt.reason == "start"
    assert "vertex 67 (add_to) of 'grow' on tile 33" in repr(debugger)
    assert (debugger.memory("x").tolist(), debugger.memory("amount")) == ([35] * 4, 35)
    debugger.step(3)
    assert debugger.register("m2") == 35
    debugger.watch("x", 2)
    for value in (70, 105):
        assert debugger.run().reason == "watchpoint"
        assert debugger.memory("x")[2] == value
    assert debugger.run().reason == "end" and debugger.result is engine
    np.testing.assert_array_equal(engine.read_tensor("x"), expected())
    assert engine.cycles == plain.cycles
    assert engine.execution_profile() == plain.execution_profile()
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("x"), 2 * expected())


def test_the_sanitizer_lets_a_supervisor_vertex_be_debugged():
    graph, program = small_graph(4), Sequence()
    a = variable(graph, "a", (32, 32), dtype=np.float16, values=1)
    graph.create_host_read("product", ops.matmul(graph, a, a, program))
    engine = Engine(graph, program, sanitize=True)
    debugger = engine.debug("matmul/multiply")
    assert debugger.halt.context == "supervisor"
    debugger.step_cycles(300)
    debugger.restart()
    assert debugger.run().reason == "end"
    assert (engine.read_tensor("product") == 32).all()


def test_a_breakpoint_stops_only_its_own_vertex_in_every_pass():
    debugger = build().debug("grow", tile=2)
    debugger.break_at("add_to")
    assert [debugger.run().reason for _ in range(3)] == ["breakpoint", "breakpoint", "end"]


def test_a_step_past_the_end_comes_to_the_next_launch():
    debugger = build().debug("grow", vertex=1)
    reasons = [debugger.finish().reason for _ in range(3)]
    assert reasons == ["start", "start", "end"]


def test_changes_reach_the_graph_and_restart_undoes_them():
    engine = build(sanitize=True)
    debugger = engine.debug("grow", skip=2)
    start = debugger.halt
    debugger.set_memory("amount", np.int32(1000))
    debugger.step(20)
    assert debugger.restart() == start
    assert (debugger.memory("x").tolist(), debugger.memory("amount")) == ([2] * 4, 1)
    debugger.set_memory("x", np.int32(40), 1)
    debugger.run()
    assert engine.read_tensor("last").tolist() == [3, 41, 3, 3]
    assert debugger.restart().reason == "start"
    assert debugger.memory("x").tolist() == [3, 41, 3, 3]


def test_a_fault_can_be_looked_at_and_undone():
    graph = new_graph()
    x, step = bare_variable(graph, 1, 1), graph.add_compute_set("down")
    graph.set_initial_value(x, [3])
    rows = [bare_variable(graph, 1, n) for n in (1, 3)]
    graph.add_vertex(
        step, "count_down", tile=1, kind="worker", state={"x": InOut(x), "rows": Input(rows)}
    )
    debugger = Engine(graph, Repeat(5, Execute(step))).debug(step, skip=2)
    assert debugger.run().reason == "fault"
    assert (debugger.error.tile, debugger.error.passes, debugger.register("m1")) == (1, (3,), 0)
    assert [row.tolist() for row in debugger.memory("rows")] == [[0], [0, 0, 0]]
    with pytest.raises(ipusim.UsageError, match="the rows of rows lie apart"):
        debugger.watch("rows")
    debugger.restart()
    debugger.set_memory("x", np.int32(9))
    assert debugger.run().reason == "end"


def test_another_run_ends_the_debugger_s():
    engine = build()
    debugger = engine.debug("grow")
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("x"), expected())
    with pytest.raises(ipusim.UsageError, match="is over; restart it"):
        debugger.step()


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("groww", {}, "no compute set 'groww'.*grow"),
        ("grow", {"tile": 40}, "no vertex on tile 40; it has vertices 0 to 67, on tiles 0-33"),
        ("grow", {"tile": 1, "vertex": 0}, "no vertex 0 on tile 1"),
        ("grow", {"skip": 3}, "ran 'grow' only 3 times"),
        (3, {}, "a compute set or its name"),
    ],
)
def test_a_place_that_is_never_reached_is_explained(name, options, complaint):
    with pytest.raises(ipusim.UsageError, match=complaint):
        build().debug(name, **options)


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("grow.py").write_text(
        "import sys\n"
        "from tests.watch.test_debugger_in_graphs import build\n"
        "engine = build()\n"
        "for _ in range(int(sys.argv[1])):\n"
        "    engine.run()\n"
        "print('last is', engine.read_tensor('last'))\n"
    )


def test_a_script_stops_in_a_later_run_and_then_goes_on(script, capsys):
    words = ["debug", "grow.py", "2", "--compute-set", "grow", "--skip", "4", "-c"]
    assert main([*words, "memory x; list; where; control; bt; set x[0] = 100; continue"]) == 0
    out = capsys.readouterr().out
    assert "[0] 4 4 4 4" in out and "the program has ended" in out
    assert "last is [102   6   6   6]" in out
    assert main([*words, "next"]) == 0
    assert "last is" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("grow.py 1", "--compute-set NAME"),
        ("grow.py 0 --compute-set grow", "ran no Engine"),
        ("grow.py 1 --compute-set shrink", "no compute set 'shrink'"),
        ("grow.py 1 --compute-set grow --skip 3", "ended before that launch"),
        ("--compute-set grow -- grow.py 0 --seed 1", "ran no Engine"),
        ("grow.py 1 --compute-set grow --seed 1", "do not reach"),
        ("none.py --compute-set grow", "none.py: No such file"),
        ("grow.S --skip 1", "for a Python script"),
    ],
)
def test_a_script_that_never_stops_is_explained(script, capsys, words, complaint):
    assert main(["debug", *words.split()]) == 2
    assert complaint in capsys.readouterr().err


MEET = """
.supervisor
.globl meet
meet:                   // Each tile waits for its own count, and then for the others.
    ld32 $m1, $m0, $mzero, 0
1:  add $m1, $m1, -1
    brnz $m1, 1b
    sync 3
    br $lr
"""


@pytest.mark.parametrize("tile", [0, 2])
def test_a_vertex_that_syncs_with_other_tiles_meets_them(tile):
    graph = Graph(tiles_per_ipu=3)
    graph.add_codelets(text=MEET)
    step = graph.add_compute_set("meet")
    for each in range(3):
        graph.add_vertex(step, "meet", each, "supervisor", {"turns": np.uint32(1 + 20 * each)})
    plain, engine = (Engine(graph, Repeat(2, Execute(step))) for _ in range(2))
    plain.run()
    debugger = engine.debug("meet", tile=tile)
    debugger.break_at(9)
    assert debugger.run().reason == "breakpoint"
    with pytest.raises(ipusim.UsageError, match="cannot be undone"):
        debugger.restart()
    assert [debugger.run().reason for _ in range(2)] == ["breakpoint", "end"]
    assert engine.execution_profile() == plain.execution_profile()


def test_a_profile_at_a_halt_counts_the_run_so_far():
    engine = build()
    debugger = engine.debug("grow", skip=2)
    simulation = engine.execution_profile()["simulation"]
    assert simulation["cycles"] == max(step.get("cyclesTo", 0) for step in simulation["steps"])
    assert min(simulation["byTile"]["sync"]) >= 0
    assert "grow" in engine.profile_summary()
    debugger.run()
    assert engine.execution_profile()["simulation"]["cycles"] == engine.cycles
