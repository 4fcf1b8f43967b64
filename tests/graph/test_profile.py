import io
import json
import logging
import os
import re
import subprocess
import sys

import cbor2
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
    RepeatWhileTrue,
    Sequence,
    Switch,
    Sync,
    WriteUndef,
    load_profile,
    save_profile,
)
from tests.support.graph_profiles import HOSTILE, Page, new_graph, ran, spinning, variable


def steps_of(engine, kind):
    steps = engine.execution_profile()["simulation"]["steps"]
    return [step for step in steps if step["type"] == kind]


@pytest.fixture(scope="module")
def engine():
    """Two IPUs that do one of everything. Tile 2 is the slow one."""
    graph = new_graph(ipus=2)
    a, b = variable(graph, 0, 100, HOSTILE), variable(graph, 1, 100, "b")
    c, d = variable(graph, 5, 100, "c"), variable(graph, 1, 100, "d")
    fifo = graph.add_host_to_device_fifo("in", np.int32, (100,))
    work = spinning(graph, {0: 10, 2: 5000}, HOSTILE)
    program = Sequence(Copy(fifo, a), Repeat(3, Sequence(work, Copy(a, b))), Copy(b, d), Copy(b, c))
    engine = Engine(graph, program)
    engine.connect_stream("in", np.zeros(100, np.int32))
    engine.run()
    return engine


def test_the_graph_profile_describes_the_target_and_the_graph(engine):
    profile = engine.graph_profile()
    target = profile["target"]
    assert (target["numIPUs"], target["tilesPerIPU"], target["numTiles"]) == (2, 4, 8)
    assert (target["bytesPerTile"], target["totalMemory"]) == (624 * 1024, 8 * 624 * 1024)
    assert (target["minSyncDelay"], target["relativeSyncDelayByTile"]) == (114, [0, 0, 1, 1])
    sets, types = profile["computeSets"], profile["vertexTypes"]
    index = sets["names"].index(HOSTILE)
    assert sets["vertexCounts"][index] == [2]
    assert [types["names"][kind] for kind in sets["vertexTypes"][index]] == ["spin"]
    assert types["sizes"][types["names"].index("spin")] == 4
    assert profile["graph"]["numVertices"] == sum(map(sum, sets["vertexCounts"])) == 3


def test_exchanges_list_their_bytes_by_tile(engine):
    profile = engine.graph_profile()

    def on(tile):
        return [[400 * (index == tile) for index in range(8)]]

    inside, across, host = (profile[k] for k in ("exchanges", "externalExchanges", "hostExchanges"))
    assert (inside["bytesSentByTile"], inside["bytesReceivedByTile"]) == (on(0), on(1))
    assert (across["bytesSentByTile"], across["bytesReceivedByTile"]) == (on(1), on(5))
    assert (host["bytesSentByTile"], host["bytesReceivedByTile"]) == (on(None), on(0))
    assert inside["cyclesByTile"] == [[28 + 100, 28 + 24 + 100 + 6, 0, 0, 0, 0, 0, 0]]
    assert engine.execution_profile()["hostExchangeCycles"] == host["estimatedCyclesByTile"]


def test_every_tile_cycle_is_counted_once(engine):
    simulation = engine.execution_profile()["simulation"]
    spent = dict(simulation["tileCycles"])
    assert 0 < spent.pop("activeCompute") < spent["compute"]
    assert simulation["cycles"] == engine.cycles
    assert sum(spent.values()) == 8 * engine.cycles
    assert spent["doExchange"] == 3 * (128 + 158)
    assert min(simulation["byTile"]["sync"]) > 0
    assert max(step.get("cyclesTo", 0) for step in simulation["steps"]) == engine.cycles


def test_steps_follow_the_trace_and_say_how_they_were_timed(engine):
    execution, programs = engine.execution_profile(), engine.graph_profile()["programs"]
    steps = execution["simulation"]["steps"]
    assert [programs[i]["type"] for i in execution["programTrace"]] == [s["type"] for s in steps]
    assert [(step.get("syncType") or step["type"], step.get("timing")) for step in steps] == [
        *[("External", None), ("StreamCopy", "modelled")],
        *[("OnTileExecute", "executed"), ("Internal", None), ("DoExchange", "scheduled")] * 3,
        *[("OnTileExecute", "executed"), ("External", None), ("GlobalExchange", "modelled")],
    ]
    exchange = steps[4]
    assert (exchange["totalData"], exchange["dataBalance"]) == (400, 2 / 8)
    assert (exchange["cycles"], exchange["activeTiles"]) == (158, 2)
    assert exchange["tileBalance"] == pytest.approx(286 / (8 * 158))


def test_the_slow_tile_is_found(engine):
    execution = engine.execution_profile()
    by_tile, step = execution["simulation"]["byTile"], steps_of(engine, "OnTileExecute")[0]
    assert np.argmax(by_tile["waitedFor"]) == step["slowestTile"] == 2
    assert by_tile["lastAtSync"][2] == 3
    assert by_tile["lagsIn"][2] == step["program"]
    last, total = (
        execution[f"computeSet{k}CyclesByTile"][step["computeSet"]] for k in ("", "Total")
    )
    assert last[2] - last[0] == 6 * (5000 - 10)
    assert total == [3 * cycles for cycles in last]


@pytest.mark.parametrize(("kind", "balance"), [("worker", 1 / 6), ("multi", 1)])
def test_thread_balance_is_the_share_of_slots_that_workers_hold(kind, balance):
    graph = new_graph()
    (step,) = steps_of(ran(graph, spinning(graph, {1: 10_000}, kind=kind)), "OnTileExecute")
    assert step["threadBalance"] == pytest.approx(balance, rel=0.01)
    assert (step["tileBalance"], step["activeTileBalance"]) == (0.25, 1)


def test_compute_sets_on_different_tiles_overlap():
    graph = new_graph()
    engine = ran(graph, Sequence(spinning(graph, {0: 100}), spinning(graph, {1: 150})))
    first, second = steps_of(engine, "OnTileExecute")
    assert (first["cyclesOverlapped"], second["cyclesOverlapped"]) == (0, first["cycles"])


def test_programs_have_the_types_of_the_guide():
    graph = new_graph()
    flag, work = variable(graph, 0, 1), spinning(graph, {1: 1})
    function = graph.add_function(work)
    program = Sequence(
        Repeat(2, Call(function)),
        If(flag, Call(function)),
        If(flag, work, Sync()),
        Switch(flag, {0: work}),
        RepeatWhileTrue(Sequence(), flag, work),
        WriteUndef(flag),
    )
    profile = Engine(graph, [program, work]).graph_profile()
    programs, reached, pending = profile["programs"], set(), [0]
    while pending:
        entry = programs[pending.pop()]
        reached.add(entry["type"])
        pending += entry.get("children", [])
    assert reached == {
        *("Sequence", "Repeat", "Call", "If", "IfElse", "SetLocalConsensusFromVar", "Switch"),
        *("RepeatWhile", "WriteUndef", "Sync", "DoExchange", "OnTileExecute"),
    }
    assert profile["controlPrograms"] == [0, 1]
    targets = {entry["target"] for entry in programs if entry["type"] == "Call"}
    assert targets == set(range(len(profile["functionPrograms"]))) == {0}


def test_runs_add_up_until_the_profile_is_reset():
    graph = new_graph()
    engine = Engine(graph, spinning(graph, {0: 10}))
    assert engine.execution_profile()["simulation"]["cycles"] == 0
    assert "Execution:" not in engine.profile_summary()
    engine.run()
    engine.run()
    assert engine.execution_profile()["simulation"]["cycles"] == 2 * engine.cycles
    assert [s["cyclesFrom"] for s in steps_of(engine, "OnTileExecute")] == [0, engine.cycles]
    engine.reset_execution_profile()
    assert engine.execution_profile()["programTrace"] == []


def test_a_long_repeat_keeps_its_totals_and_its_first_steps(tmp_path):
    graph = new_graph()
    engine = ran(graph, Repeat(200_000, spinning(graph, {0: 1})))
    execution = engine.execution_profile()
    simulation = execution["simulation"]
    assert (len(simulation["steps"]), simulation["stepsOmitted"]) == (50_000, 150_000)
    assert simulation["tileCycles"]["compute"] == 200_000 * simulation["steps"][0]["cycles"]
    engine.save_report(tmp_path / "long.html")
    assert "has 50,000 of 200,000 steps" in (tmp_path / "long.html").read_text("utf-8")


@pytest.fixture(scope="module")
def sharing():
    """On tile 1, two temporaries take turns in the same memory, and one is used twice."""
    graph = new_graph()
    source = variable(graph, 0, 2000, "source")
    big, small = variable(graph, 1, 2000, "big"), variable(graph, 1, 500, "small")
    step = graph.add_compute_set("touch")
    state = {"x": InOut(variable(graph, 2, 64, "wide"), interleaved=True)}
    graph.add_vertex(step, "idle", tile=2, state=state)
    use_big = Sequence(Copy(source, big), Copy(big, source))
    use_small = Sequence(Copy(source[:500], small), Copy(small, source[:500]))
    again = Sequence(Copy(source, big), Copy(big, source))
    return Engine(graph, Sequence(use_big, use_small, again, Execute(step)))


def test_memory_counts_shared_bytes_once(sharing):
    memory = sharing.graph_profile()["memory"]
    by_tile, variables = memory["byTile"], memory["byCategory"]["variable"]
    assert variables["total"] == [8000, 10_000, 256, 0]
    assert variables["nonInterleaved"]["overlapped"] == [0, 10_000, 0, 0]
    assert variables["interleaved"]["nonOverlapped"] == by_tile["interleaved"] == [0, 0, 256, 0]
    assert by_tile["total"][1] == 8000 + memory["byCategory"]["internalExchangeCode"]["total"][1]
    assert by_tile["totalIncludingGaps"][2] >= 0x80000 - 0x4C000 + 256
    regions = [by_tile[region] for region in ("interleaved", "nonInterleaved", "overflowed")]
    assert np.sum(regions, axis=0).tolist() == by_tile["total"]


def test_liveness_follows_each_life_of_a_variable(sharing):
    liveness = sharing.graph_profile()["memory"]["liveness"]
    assert [step["bytes"] for step in liveness["steps"]] == [8000, 8000, 2000, 2000, 8000, 8000, 0]
    lives = [(v["name"], v["firstStep"], v["lastStep"]) for v in liveness["variables"]]
    assert sorted(lives) == [("big", 0, 1), ("big", 4, 5), ("small", 2, 3)]
    assert liveness["alwaysLive"]["variables"]["source"] == 8000


def test_vertex_memory_is_split_by_use():
    graph = new_graph()
    step = graph.add_compute_set("two")
    for _ in range(2):
        x, y = variable(graph, 3, 2), variable(graph, 3, 2)
        graph.add_vertex(
            step, "idle", tile=3, state={"n": np.uint16(1), "x": Input(x), "y": Output(y)}
        )
    memory = Engine(graph, Execute(step)).graph_profile()["memory"]
    on_tile = {key: rows[0][3] for key, rows in memory["byComputeSet"].items()}
    assert on_tile == {key: rows[0][3] for key, rows in memory["byVertexType"].items()}
    assert (on_tile["vertexDataBytes"], on_tile["paddingBytes"]) == (4, 4)
    assert (on_tile["edgePtrBytes"], on_tile["codeBytes"], on_tile["totalBytes"]) == (16, 4, 28)


def test_memory_is_of_one_replica():
    graph = Graph(ipus=2, tiles_per_ipu=3, replication_factor=2)
    profile = Engine(graph, Copy(variable(graph, 0, 4), variable(graph, 2, 4))).graph_profile()
    assert profile["memory"]["byCategory"]["variable"]["total"] == [16, 0, 16]
    assert profile["target"]["numReplicas"] == 2


@pytest.mark.parametrize(("suffix", "parse"), [(".json", json.loads), (".CBOR", cbor2.loads)])
def test_profiles_are_saved_and_read_back(engine, tmp_path, suffix, parse):
    path = tmp_path / f"profile{suffix}"
    for profile in (engine.graph_profile(), engine.execution_profile()):
        save_profile(profile, path)
        assert parse(path.read_bytes()) == load_profile(path) == profile
        assert profile["version"] == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_again_by_an_editor_is_read(engine, tmp_path, encoding):
    profile, path = engine.execution_profile(), tmp_path / "edited.txt"
    path.write_text(json.dumps(profile, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert load_profile(path) == profile


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", ":1: not a whole profile"),
        (b'{\n"format": ', ":2: not a whole profile"),
        (b"\xa2\x61", "not a whole profile"),
        (b"\xa1\x61a\x9b" + b"\xff" * 8, "not a whole profile"),
        (b"\xc3\x28", "not a whole profile"),
        (b"[" * 100_000, "not a whole profile"),
        (b'{"format": []}', "not a profile written by"),
        (b'{"format": "ipusim graph profile", "version": 2}', "has version 2"),
        (b'{"format": "ipusim graph profile", "version": "1"}', "must be a number"),
        (b'{"format": "caf\xe9"}', "can't decode byte 0xe9"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, complaint):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(ipusim.Error, match=f"bad.json.*{complaint}"):
        load_profile(tmp_path / "bad.json")


def leaves(node, path="$"):
    """Yields a container, a key and its path for each value, looking only at a list's last."""
    keys = list(node) if isinstance(node, dict) else range(len(node))[-1:]
    for key in keys:
        here = f"{path}.{key}" if isinstance(node, dict) else f"{path}[{key}]"
        if isinstance(node[key], dict | list):
            yield from leaves(node[key], here)
        else:
            yield node, key, here


def test_a_value_of_the_wrong_type_is_refused_by_its_key(engine, tmp_path):
    path = tmp_path / "damaged.cbor"
    for profile in (engine.graph_profile(), engine.execution_profile()):
        for node, key, where in leaves(profile):
            if key in ("format", "version"):
                continue
            node[key], value = None, node[key]
            path.write_bytes(cbor2.dumps(profile))
            node[key] = value
            with pytest.raises(ipusim.Error, match=r"damaged\.cbor.*got `null`") as caught:
                load_profile(path)
            named = re.search(r"at `(.*)`", str(caught.value))[1]
            # msgspec writes [...] for a key that the schema leaves free, such as a variable's name.
            assert re.fullmatch(re.escape(named).replace(re.escape("[...]"), ".+"), where, re.S)


def test_a_trimmed_and_annotated_profile_is_read_whole(engine, tmp_path):
    profile = {**engine.graph_profile(), "note": ["mine", 1]}
    del profile["memory"]
    save_profile(profile, tmp_path / "mine.json")
    assert load_profile(tmp_path / "mine.json") == profile


def test_wrong_arguments_are_refused_and_nothing_is_lost(engine, tmp_path):
    profile, path = engine.graph_profile(), tmp_path / "kept.json"
    path.write_text("kept")
    for call, complaint in (
        (lambda: save_profile(path, profile), r"save_profile\(profile, path\)"),
        (lambda: save_profile(profile, tmp_path / "x.txt"), ".json or .cbor"),
        (lambda: save_profile({**profile, "extra": object()}, path), "cannot save"),
        (lambda: load_profile(tmp_path), "cannot read"),
        (lambda: engine.save_report(None), "path of a file"),
        (lambda: engine.save_report(tmp_path / "none" / "x.html"), "cannot write"),
    ):
        with pytest.raises(ipusim.Error, match=complaint):
            call()
    assert path.read_text() == "kept"


def test_the_summary_has_the_sections_of_the_guide(engine):
    brief = engine.profile_summary()
    assert re.findall(r"(?m)^\S.*", brief) == ["Target:", "Graph:", "Memory Usage:", "Execution:"]
    text = re.sub(
        " +", " ", engine.profile_summary(show_execution_steps=True, show_var_storage=True)
    )
    for line in (
        "Memory Per-Tile: 624.0 kB",
        "Clock Speed (approx): 1,850.0 MHz",
        "0 tile(s) out of memory",
        f"Total cycles: {engine.cycles:,} (approx {engine.cycles / 1850:.1f} microseconds)",
        "Total IPU exchange cycles: 858 (scheduled)",
        "Most waited for: tile 2",
        "spin (2 instances):",
        "--- External Sync ---",
        "Active Tiles: 2 / 8",
        "Live Vars (excluding always-live):",
        r"&\x1b[2J\n",
    ):
        assert line in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("colours", "setting", "coloured"),
    [
        (None, "", False),
        (True, "", True),
        (True, "CLICOLOR=0", False),
        (False, "CLICOLOR_FORCE=1", True),
    ],
)
def test_colours_follow_the_option_and_the_environment(
    engine, monkeypatch, colours, setting, coloured
):
    monkeypatch.setattr(os, "environ", dict([setting.split("=")]) if setting else {})
    file = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    engine.print_profile_summary(file, colours=colours, show_execution_steps=True)
    assert (b"\x1b[1;36mTarget:" in file.buffer.getvalue()) == coloured


def test_the_report_stands_alone_and_keeps_names_as_text(engine, tmp_path):
    engine.save_report(tmp_path / "report.html", title=HOSTILE)
    page = Page(tmp_path / "report.html")
    assert page.tags.count("script") == 2
    assert not page.attributes & {"src", "href", "onerror"}
    assert page.text.count(HOSTILE) >= 3
    assert "Tile 2" in page.text


def test_the_bars_of_the_timeline_add_up_to_the_profile(engine, tmp_path):
    engine.save_report(tmp_path / "report.html")
    data = Page(tmp_path / "report.html").data
    step, tile, _, length = np.cumsum(data["barChanges"], axis=1)
    drawn = np.array(data["stepActivities"])[step]
    for index, (key, *_) in enumerate(data["activities"][:-1]):
        assert data["byTile"][key] == np.bincount(tile, length * (drawn == index), 8).tolist()
        assert any(data["byTile"][key])


def test_the_report_of_a_whole_chip_is_small(tmp_path):
    graph = Graph()
    a, b = (graph.add_variable(np.int32, (1472, 16), name) for name in "ab")
    graph.set_tile_mapping(a, np.arange(1472))
    graph.set_tile_mapping(b, np.random.default_rng(0).permutation(1472))
    ran(graph, Repeat(1000, Copy(a, b))).save_report(tmp_path / "chip.html")
    assert (tmp_path / "chip.html").stat().st_size < 500_000


def test_an_empty_program_has_profiles_too(tmp_path):
    engine = ran(Graph(tiles_per_ipu=1), Sequence())
    assert "Number of vertices: 0" in re.sub(
        " +", " ", engine.profile_summary(show_var_storage=True)
    )
    engine.save_report(tmp_path / "empty.html")
    assert "Nothing has run yet." in Page(tmp_path / "empty.html").text


@pytest.mark.parametrize(("level", "lines"), [(logging.INFO, 2), (logging.DEBUG, 3), (5, 7)])
def test_each_level_logs_more(caplog, level, lines):
    graph = Graph(tiles_per_ipu=4)
    with caplog.at_level(level, "ipusim"):
        engine = ran(graph, Copy(variable(graph, 0, 4), variable(graph, 1, 4)))
    assert len(caplog.messages) == lines
    assert f"program 0 ran for {engine.cycles} cycles" in caplog.messages


@pytest.mark.parametrize(
    ("level", "destination", "out", "err"),
    [
        ("", "", "", ""),
        ("OFF", "", "", ""),
        ("info", "", "", "ipusim INFO: hello\n.*ipusim ERR: oops\n"),
        ("ERR", "stdout", "ipusim ERR: oops\n", ""),
        ("loud", "", "", "'LOUD', not one of OFF"),
        ("ERR", "no/such/folder", "", "(?s)cannot log to no/such/folder.*oops"),
    ],
)
def test_the_environment_sets_the_level_and_the_destination(level, destination, out, err):
    code = "from ipusim._base.log import log; log.info('hello'); log.error('oops')"
    environment = {**os.environ, "IPUSIM_LOG_LEVEL": level, "IPUSIM_LOG_DEST": destination}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    for pattern, text in ((out, done.stdout), (err, done.stderr)):
        assert re.search(pattern, text) if pattern else text == ""


def test_poplars_variables_set_the_level_too():
    code = "from ipusim._base.log import log; log.info('hello')"
    environment = {**os.environ, "POPLAR_LOG_LEVEL": "INFO", "POPLAR_LOG_DEST": "stdout"}
    assert b"INFO: hello" in subprocess.check_output([sys.executable, "-c", code], env=environment)


def test_the_reports_headline_counts_the_gaps(tmp_path):
    graph = Graph(tiles_per_ipu=2)
    graph.set_tile_mapping(a := graph.add_constant("f4", 4, 1), 1)
    engine = Engine(graph, Copy(a, graph.clone(a)))
    engine.save_report(tmp_path / "report.html")
    by_tile = engine.graph_profile()["memory"]["byTile"]
    assert by_tile["totalIncludingGaps"][1] > by_tile["total"][1] + 1024
    share = by_tile["totalIncludingGaps"][1] / (624 * 1024)
    assert f"<b>{share:.1%}</b>\n    of memory on tile 1" in (tmp_path / "report.html").read_text()
