"""Cycles and FLOPs by vertex, by operation and by pass of a Repeat."""

import numpy as np
import pytest

import ipusim
from ipusim import InOut, ops
from ipusim._graph.profile.profiles import unprofiled
from ipusim.graph import Call, Copy, Engine, Execute, Repeat, Sequence
from tests.support.graph_profiles import SOURCE, Page, new_graph, ran, spinning, variable


def vertices(graph, specs, name="step"):
    step = graph.add_compute_set(name)
    for codelet, tile, kind, count in specs:
        graph.add_vertex(step, codelet, tile=tile, kind=kind, state={"n": np.uint32(count)})
    return Execute(step)


@pytest.mark.parametrize("tiles", [1, 40])
def test_each_worker_vertex_takes_what_it_takes_alone(tiles):
    counts = np.random.default_rng(1).integers(0, 50, 9).tolist()
    specs = [("spin", t, "worker", n + t % 3) for n in counts for t in range(tiles)]
    graph = new_graph(tiles)
    engine = ran(graph, Repeat(3, vertices(graph, specs)), profile=True)
    execution = engine.execution_profile()
    # A load, n + 1 branches and the exit take a turn each.
    assert execution["computeSetCyclesByVertex"] == [[3 * 6 * (spec[3] + 3) for spec in specs]]
    assert execution["computeSetVertexTiming"] == ["executed"]
    assert engine.graph_profile()["vertices"]["tiles"] == [[spec[1] for spec in specs]]
    alone = ipusim.run(ipusim.assemble(text=SOURCE), "spin", state={"n": np.uint32(counts[0])})
    assert execution["computeSetCyclesByVertex"][0][0] == 3 * alone.cycles


def test_types_share_a_tile_by_the_slots_that_they_held():
    graph = new_graph()
    program = vertices(graph, [("spin", 0, "multi", 997), ("pairs", 0, "worker", 998)])
    options = {"debug.computeInstrumentationLevel": "vertex"}
    execution = ran(graph, program, options=options).execution_profile()
    assert execution["computeSetCyclesByVertex"] == [[6000, 12_000]]
    ((spin, pairs),) = execution["computeSetCyclesByVertexType"]
    assert spin + pairs == pytest.approx(execution["computeSetTotalCyclesByTile"][0][0], abs=1)
    assert spin / pairs == pytest.approx(6 * 6000 / 12_000, rel=0.001)


def test_without_measuring_only_a_lone_vertex_is_exact():
    graph = new_graph()
    lone = vertices(graph, [("spin", 1, "worker", 90), ("spin", 0, "worker", 10)], "lone")
    crowd = vertices(graph, [("spin", 0, "worker", 90), ("spin", 0, "worker", 10)], "crowd")
    engine = ran(graph, Sequence(lone, crowd))
    execution = engine.execution_profile()
    first, second = execution["computeSetTotalCyclesByTile"]
    assert execution["computeSetVertexTiming"] == ["executed", "shared"]
    assert execution["computeSetCyclesByVertex"][0] == [first[1], first[0]]
    assert execution["computeSetCyclesByVertex"][1] == pytest.approx([second[0] / 2] * 2, abs=1)
    assert "flops" not in execution["simulation"]
    assert "divided equally" in engine.profile_summary()


def test_flops_are_those_executed_until_a_reset():
    graph = new_graph(40)
    wide = vertices(graph, [("pairs", tile, "multi", 9) for tile in range(40)], "a/wide")
    narrow = vertices(graph, [("pairs", 3, "worker", 4)], "b")
    engine = ran(graph, Sequence(Repeat(2, wide), spinning(graph, {0: 5}), narrow), profile=True)
    with unprofiled(engine):
        engine.run()
    engine.run()
    execution = engine.execution_profile()
    simulation, each = execution["simulation"], [2 * 40 * 6 * 10 * 2, 0, 5 * 2]
    assert execution["computeSetFlops"] == [2 * flops for flops in each]
    assert simulation["flops"] == 2 * engine.profile.flops
    assert simulation["flopsPerSecond"] == pytest.approx(sum(each) / (engine.cycles / 1.85e9))
    assert {row["name"]: row["flops"] for row in simulation["byOperation"]} == {
        "a": 2 * each[0],
        "spin": 0,
        "b": 2 * each[2],
    }
    engine.reset_execution_profile()
    assert engine.execution_profile()["simulation"]["flops"] == 0


def test_an_operation_has_the_cycles_of_all_its_steps():
    graph, program = new_graph(), Sequence()
    x = graph.add_variable(np.float32, (8, 30), "layer/x")
    ops.map_tensor_linearly(graph, x)
    y = ops.softmax(graph, x[:, 1:], program, "attention")
    program.add(Copy(x, graph.clone(x, "z")))
    ops.exp(graph, y, program)
    simulation = ran(graph, program).execution_profile()["simulation"]
    totals = {row["name"]: row for row in simulation["byOperation"]}
    assert set(totals) == {"attention", "exp", "Copy layer/x to z"}
    steps = [s for s in simulation["steps"] if s.get("name", "").startswith("attention")]
    own = totals["attention"]
    assert own["cycles"] == sum(step["cycles"] for step in steps)
    assert own["cycles"] == own["compute"] + own["copies"] + own["exchange"] > own["compute"] > 0


def test_passes_tile_the_run():
    graph = new_graph()
    work = spinning(graph, {0: 10})
    engine = ran(graph, Sequence(work, Repeat(2, Repeat(3, work))))
    inner, outer = engine.execution_profile()["simulation"]["passes"]
    turn = engine.cycles // 7 + 1 - (engine.cycles % 7 == 0)
    assert (inner["numbers"], outer["numbers"]) == ([1, 2, 3] * 2, [1, 2])
    assert inner["cyclesFrom"] == [turn * n for n in range(1, 7)]
    assert outer["cyclesTo"] == inner["cyclesTo"][2::3]
    assert engine.graph_profile()["programs"][outer["program"]]["count"] == 2


def test_the_timeline_can_begin_at_a_late_pass(tmp_path):
    graph = new_graph()
    work = spinning(graph, {0: 1})
    program = Sequence(Repeat(5, work), Repeat(60_000, work))
    engine = ran(graph, program, timeline_pass=59_999)
    for _ in range(2):
        simulation = engine.execution_profile()["simulation"]
        assert (len(simulation["steps"]), simulation["stepsOmitted"]) == (2, 60_003)
        (passes,) = simulation["passes"]
        assert (passes["numbers"], passes["cyclesTo"][-1]) == ([59_999, 60_000], engine.cycles)
        engine.reset_execution_profile()
        engine.run()
    engine.save_report(tmp_path / "report.html")
    (repeat,) = Page(tmp_path / "report.html").data["repeats"]
    assert repeat["title"] == "Repeat(60,000, spin\u2026)"
    with pytest.raises(ipusim.UsageError, match="pass 60,001: no Repeat has so many"):
        Engine(graph, program, options={"ipusim.timelinePass": "60001"})


@pytest.mark.parametrize("sanitize", [False, True])
def test_a_fault_gives_its_pass(sanitize):
    graph = new_graph()
    x, step = variable(graph, 1, 1), graph.add_compute_set("down")
    graph.set_initial_value(x, [23])
    graph.add_vertex(step, "count_down", tile=1, state={"x": InOut(x)})
    inner = Repeat(5, Call(graph.add_function(Execute(step))))
    with pytest.raises(ipusim.TileError) as caught:
        ran(graph, Sequence(Repeat(2, Execute(step)), Repeat(1000, inner)), sanitize=sanitize)
    assert caught.value.passes == (5, 1)
    assert "in pass 1 of 5, in pass 5 of 1,000 of nested Repeats" in str(caught.value)


def test_a_finding_at_the_end_of_a_pass_is_not_blamed_on_the_next():
    graph = new_graph()
    out = graph.add_device_to_host_fifo("out", np.int32, (2,))
    body = Sequence(spinning(graph, {0: 1}), Copy(variable(graph, 0, 2), out))
    engine = Engine(graph, Repeat(3, body), sanitize=True)
    engine.connect_stream("out", np.zeros(2, np.int32))
    with pytest.raises(ipusim.TileError, match="in pass 1 of 3 of a Repeat"):
        engine.run()
