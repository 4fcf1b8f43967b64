import json
import re
from pathlib import Path

import pytest

from ipusim import Input, OutOfMemory
from ipusim._cli.main import main
from ipusim.graph import Engine, Execute, Repeat, Sequence, load_profile, save_profile
from tests.support.graph_profiles import HOSTILE, Page, new_graph, ran, spinning, variable

RELEASED = Path(__file__).parent.parent / "promises" / "version_1"


def engine_in(folder, turns, offset):
    graph = new_graph()
    step = graph.add_compute_set(HOSTILE)
    graph.add_vertex(step, "idle", tile=0, state={"x": Input(variable(graph, 0, 9)[offset:])})
    body = Sequence(spinning(graph, {1: turns}, "net/spin"), Execute(step))
    options = {"autoReport.all": "true", "autoReport.directory": folder}
    return ran(graph, Repeat(3, body), options=options, profile=True)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    return root, engine_in(root / "old", 1000, 1), engine_in(root / "new", 400, 0)


@pytest.fixture
def report(runs, capsys, monkeypatch):
    monkeypatch.chdir(runs[0])

    def call(*words, status=0):
        assert main(["report", *map(str, words)]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return call


def test_one_run_is_shown_as_its_engine_shows_it(runs, report):
    engine = runs[1]
    assert (
        report("old") == report("old/execution.json", "old/graph.json") == engine.profile_summary()
    )
    whole = engine.profile_summary(show_execution_steps=True, show_var_storage=True)
    assert report("old", "--steps", "--liveness") == whole
    (run,) = json.loads(report("old", "--json", "--depth", 2))["runs"]
    assert (run["cycles"], run["operations"][0]["name"]) == (engine.cycles, "net/spin")


def test_two_runs_are_compared(runs, report):
    changes = json.loads(report("old", "new", "--json"))["changes"]
    assert changes["totals"][0] == {
        "name": "Cycles",
        "before": runs[1].cycles,
        "after": runs[2].cycles,
    }
    time = changes["totals"][1]
    assert (time["name"], time["before"]) == ("Nanoseconds", round(runs[1].cycles / 1.85))
    net = changes["operations"][0]
    assert (net["name"], net["after"] - net["before"]) == ("net", -3 * 6 * 600)
    assert [(row["before"], row["after"]) for row in changes["insertedCopies"]] == [(32, None)]
    text = report("old", "new")
    assert re.search(r"net .* -10,800", text) and "\x1b" not in text
    assert text == report(
        *(f"{run}/{kind}.json" for kind in ("execution", "graph") for run in ("old", "new"))
    )
    assert "Cycles" not in report("old/graph.json", "new")


@pytest.mark.parametrize("profiles", ["old", "old new", "old/graph.json", "old/execution.json"])
def test_a_page_keeps_names_as_text(report, tmp_path, profiles):
    assert report(*profiles.split(), "-o", tmp_path / "page.html") == ""
    page = Page(tmp_path / "page.html")
    assert "img" not in page.tags and not page.attributes & {"src", "href", "onerror"}
    assert any(HOSTILE in text for text in page.text)


@pytest.mark.parametrize("suffix", ["json", "cbor"])
def test_the_first_release_s_profiles_open_whole(report, tmp_path, suffix):
    graph, execution = (RELEASED / f"{kind}_profile.{suffix}" for kind in ("graph", "execution"))
    text = re.sub(" +", " ", report(graph, execution, "--steps", "--liveness", "--by-ipu"))
    for line in ("Total cycles: 183", "Copy a to b 69", "Total Data: 40", "Always-live bytes: 40"):
        assert line in text
    for files in ([graph], [execution], [graph, execution], [graph, execution, "old"]):
        assert report(*files)
        assert json.loads(report(*files, "--json", "-o", tmp_path / "page.html"))["version"] == 1
    (run,) = json.loads(report(graph, execution, "--json"))["runs"]
    assert (run["cycles"], run["bytes"], run["tileCycles"]["doExchange"]) == (183, 80, 79)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("old -o old/graph.json", "would be lost"),
        ("old -o new/graph.json", "a name for a profile"),
        ("old new old", "would be of a third"),
        ("old/graph.json new/execution.json", "is not a run of the graph"),
        (".", "has neither graph.json nor"),
        ("old/report.html", "not a whole profile"),
        ("nothing.json", "cannot read"),
        ("old --depth 0", "--depth"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(report, words, complaint):
    before = {path: path.read_bytes() for path in Path().glob("*/*")}
    assert complaint in report(*words.split(), status=2)
    assert {path: path.read_bytes() for path in Path().glob("*/*")} == before


def test_a_trimmed_profile_shows_the_rest_or_names_what_it_lacks(runs, tmp_path, capsys):
    graph = load_profile(runs[0] / "old" / "graph.json")
    for key in graph.keys() - {"format", "version"}:
        save_profile({k: v for k, v in graph.items() if k != key}, tmp_path / "graph.json")
        status = main(["report", str(tmp_path), str(runs[0] / "old" / "execution.json")])
        complaint = capsys.readouterr().err
        assert status == 0 or (key != "memory" and f"the key '{key}' is missing" in complaint)


def test_a_graph_that_does_not_fit_is_not_given_an_earlier_run(report, tmp_path):
    engine_in(tmp_path, 1, 0)
    graph = new_graph()
    variable(graph, 0, 200_000)
    options = {"autoReport.all": "true", "autoReport.directory": tmp_path}
    with pytest.raises(OutOfMemory):
        Engine(graph, Sequence(), options=options)
    text = report(tmp_path)
    assert "1 tile(s) out of memory" in text and "Total cycles" not in text
