"""A graph that does not fit still gives its profile, its summary and its report."""

import pickle

import numpy as np
import pytest

import ipusim
from ipusim import Input
from ipusim._sweep.dispatch import Outcome
from ipusim.graph import Copy, Engine, Execute, If, Repeat, Sequence, load_profile
from tests.support.graph_profiles import Page, new_graph, variable

CAPACITY = 624 * 1024


def overfull():
    """Tile 1 has one variable too large, 2 and 3 have too many, and 5 needs a large buffer."""
    graph = new_graph(8)
    huge, step = variable(graph, 1, 1_000_000, "huge"), graph.add_compute_set("gather")
    for tile in (2, 3):
        variable(graph, tile, 100_000, "first"), variable(graph, tile, 70_000, "second")
    graph.add_vertex(step, "idle", tile=5, state={"x": Input(huge[:200_000])})
    # These two would not fit tile 4 together, but are never live together.
    a, b = variable(graph, 4, 100_000, "a"), variable(graph, 4, 100_000, "b")
    turns = [Sequence(Copy(huge[:100_000], t), Copy(t, huge[:100_000])) for t in (a, b)]
    fifo = graph.add_host_to_device_fifo("in", np.int32, (1,))
    flag = variable(graph, 0, 1)
    graph.create_host_read("flag", flag)
    return graph, Sequence(Copy(fifo, flag), *turns, If(flag, Repeat(2, Execute(step))))


def test_the_error_gives_every_tile_and_says_how_to_see_them(tmp_path):
    with pytest.raises(
        ipusim.OutOfMemory, match=r"(?s)autoReport.*error.engine.save_report"
    ) as caught:
        Engine(*overfull())
    error = caught.value
    assert (error.tile, error.tiles) == (1, (1, 2, 3, 5))
    memory = error.engine.graph_profile()["memory"]
    assert memory["byTile"]["total"][1:5] == [4_000_000, 680_000, 680_000, 400_000]
    # A tile that exchanges keeps its first bank for the code.
    over = [16_384 + 4_000_000 - CAPACITY, 680_000 - CAPACITY, 680_000 - CAPACITY, 0]
    assert memory["byTile"]["overflowed"][1:5] == over
    largest = {entry["tile"]: entry["variables"][0] for entry in memory["outOfMemory"]}
    assert largest[5] == {"name": "gather/x", "bytes": 800_000} and len(largest) == 4
    summary = error.engine.profile_summary(show_var_storage=True)
    assert "4 tile(s) out of memory" in summary and "Tiles: 1-3, 5" in summary
    error.engine.save_report(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.text.count("first (400,000), second (280,000)") == 2
    assert sorted(page.data["fullTiles"]) == [1, 2, 3, 5]
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.tiles, copy.engine) == (str(error), error.tiles, None)


def test_an_allowed_overflow_warns_and_cannot_run():
    with pytest.warns(UserWarning, match="tile 1 is out of memory"):
        engine = Engine(*overfull(), options={"debug.allowOutOfMemory": "true"})
    assert engine.execution_profile()["simulation"]["cycles"] == 0
    assert engine.exchange_code(1) == ""
    for call in (
        engine.run,
        lambda: engine.read_tensor("flag"),
        lambda: engine.connect_stream("in", None),
    ):
        with pytest.raises(ipusim.OutOfMemory, match="cannot run"):
            call()


def test_auto_report_writes_before_the_error(tmp_path, monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"autoReport.all": "true"}')
    with pytest.raises(ipusim.OutOfMemory, match=r"report\.html shows every tile"):
        Engine(*overfull(), options={"autoReport.directory": tmp_path})
    assert len(load_profile(tmp_path / "graph.json")["memory"]["outOfMemory"]) == 4
    assert "Tiles that are out of memory" in Page(tmp_path / "report.html").text


def test_a_giant_variable_is_reported_without_its_programs(tmp_path):
    graph = new_graph()
    a, b = (variable(graph, tile, 60_000**2).reshape(60_000, 60_000) for tile in (1, 2))
    with pytest.raises(ipusim.OutOfMemory) as caught:
        Engine(graph, Copy(a.T, b))
    engine = caught.value.engine
    assert engine.graph_profile()["memory"]["byTile"]["total"] == [0, *[4 * 60_000**2] * 2, 0]
    assert "the programs were not compiled" in engine.profile_summary()
    engine.save_report(tmp_path / "report.html")


def test_replicas_are_reported_once():
    graph = new_graph(ipus=2, replication_factor=2)
    variable(graph, 3, 200_000)
    with pytest.raises(ipusim.OutOfMemory) as caught:
        Engine(graph, Sequence())
    assert caught.value.tiles == (3, 7)
    assert [t["tile"] for t in caught.value.engine.graph_profile()["memory"]["outOfMemory"]] == [3]


def test_a_sweeps_row_gives_no_advice_about_an_engine_that_its_user_never_sees():
    with pytest.raises(ipusim.OutOfMemory) as caught:
        Engine(*overfull())
    reason = Outcome.of_error(caught.value).reason
    assert "tile 1 is out of memory" in reason and "report" not in reason
