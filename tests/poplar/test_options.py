"""Poplar's engine options and environment variables, from Python."""

import gc
import warnings

import numpy as np
import pytest

import ipusim
from ipusim import ops
from ipusim.graph import Engine, Graph, PrintTensor, Sequence, load_profile


def drawing():
    graph, main = Graph(tiles_per_ipu=2), Sequence()
    graph.create_host_read("x", ops.uniform(graph, np.float32, 8, main))
    return graph, main


def drawn(**keywords):
    engine = Engine(*drawing(), **keywords)
    engine.run()
    return engine.read_tensor("x").tolist()


def test_the_environment_overrides_the_program(monkeypatch):
    seven = drawn(seed=7)
    assert drawn(options={"prng.seed": "7"}) == seven != drawn()
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"prng.seed": 7}')
    assert drawn(options={"prng.seed": "8"}) == seven


def test_reports_hold_every_run_once_the_engine_has_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"autoReport.all": "true"}')
    monkeypatch.setenv("POPLAR_GRAPH_REPORT_DEST", "summary.txt")
    engine = Engine(*drawing())
    assert "Memory Usage:" in (tmp_path / "summary.txt").read_text(encoding="utf-8")
    assert load_profile("graph.json")["target"]["numTiles"] == 2
    engine.run()
    cycles = engine.cycles
    assert (tmp_path / "report.html").exists()
    engine.run()
    cycles += engine.cycles
    del engine
    gc.collect()
    assert load_profile("execution.json")["simulation"]["cycles"] == cycles


def test_an_ignored_option_warns_once(monkeypatch):
    monkeypatch.setenv("POPLAR_SIMULATOR_OPTIONS", '{"made.up": "1"}')
    monkeypatch.setenv("POPLAR_RUNTIME_OPTIONS", '{"target.hostSyncTimeout": "20"}')
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            Engine(*drawing(), options={"autoreport.al": "true", "debug.instrument": "true"})
    engine, runtime, simulator = (str(warning.message) for warning in caught)
    assert "'autoreport.al' is ignored" in engine and "autoReport.all" in engine
    assert runtime == "the runtime option 'target.hostSyncTimeout' is ignored"
    assert simulator == "the simulator option 'made.up' is ignored"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{autoReport.all: true}", "POPLAR_ENGINE_OPTIONS is not JSON"),
        ("[]", "not a JSON object"),
        ('{"autoReport.all": "yes"}', '"true" or "false"'),
        ('{"prng.seed": "x"}', "takes a whole number"),
    ],
)
def test_bad_options_are_refused(monkeypatch, text, message):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", text)
    with pytest.raises(ipusim.UsageError, match=message):
        Engine(*drawing())


def test_brackets_line_up():
    graph = Graph(tiles_per_ipu=1)
    x = graph.add_constant(np.int32, (2, 2), [1, -20, 3, 4])
    graph.set_tile_mapping(x, 0)
    engine = Engine(graph, PrintTensor("x", x, brackets=True))
    engine.run()
    assert engine.printed == "x: [\n [  1 -20]\n [  3   4]\n]\n"
