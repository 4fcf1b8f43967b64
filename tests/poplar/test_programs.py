"""Builds scenes.cpp as a user would, and checks what each scene prints."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import psutil
import pytest

from tests.support.poplar import SOURCES, assert_shows, build, play


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    popc = 'popc -target=ipu2 "$SOURCES/codelets.cpp" -o codelets.gp'
    return build(tmp_path_factory.mktemp("a program's folder"), "scenes.cpp", popc)


def test_views_are_numpys(folder):
    printed, t = play(folder, "views").stdout, np.arange(24).reshape(2, 3, 4)
    assert_shows(
        printed,
        index=t[1, 2],
        slice=t[:, 1:, 1:3],
        flatten=t.reshape(6, 4).T,
        roll=np.moveaxis(t, 2, 0),
        expand=t[..., None],
        partial=t.reshape(2, 3, 2, 2)[:, ::-1, :, ::2],
        joined=np.tile(np.vstack([np.hstack(t), np.arange(8)]), (2, 1)),
    )
    assert printed.startswith("mapping 0[2,5)half\nagain [4,6)\n")
    assert "index{4}: [20.0000000 21.0000000 22.0000000 23.0000000]\n" in printed


def test_vertices_are_connected_by_name(folder):
    x = [[0, 1, 2], [9.5, 12.5, 15.5]]
    assert_shows(play(folder, "vertices").stdout, x=x, sum=100 * 3 + 2 * sum(x[1]))


def test_programs_are_values(folder):
    assert_shows(play(folder, "control").stdout, values=24, branches=59, counted=59 + 2 + 4 + 6)


def test_streams_and_callbacks(folder):
    lines = play(folder, "streams").stdout.splitlines()
    assert lines == [".1000/1.2101/1.1102/1", "remote 7, after loading again 0", ".caught mine"]


def test_replicas_and_virtual_graphs_on_a_chosen_chip(folder):
    printed = play(folder, "replicas", IPUSIM_TARGET="gc200").stdout
    assert printed == "4 2 1 1.325e+09" + " 11 22 10 20 1" + " 11 22 10 20 0"


def test_time_options_and_reports(folder):
    options = {"autoReport.all": "true", "autoReport.directory": "out", "ipusim.printTime": True}
    done = play(folder, "timing", POPLAR_ENGINE_OPTIONS=json.dumps(options))
    (once, first, _), (often, second, seconds) = np.loadtxt(done.stdout.splitlines())
    assert 0 < once < first
    assert often - once == pytest.approx(second - first, abs=12)
    assert seconds == pytest.approx(second / 1.85e9, rel=1e-5)
    assert f"program 1 took {int(second):,} cycles" in done.stderr
    warnings = re.findall("warning: (.*)", done.stderr)
    assert warnings == ["the engine option 'opt.madeUp' is ignored"]
    assert done.stderr.count("timers measure the host") == 1
    assert sorted(os.listdir(folder / "out")) == ["execution.json", "graph.json", "report.html"]
    execution = json.loads((folder / "out/execution.json").read_text(encoding="utf-8"))
    assert execution["simulation"]["cycles"] == first + second


def test_errors_are_thrown_with_their_messages(folder):
    expected = [
        "index_error: cannot slice axis 0 of 'counting'",
        "poplar_error: a tile of this graph",
        "poplar_error: the graph has no vertex class 'WeightedRow'",
        "poplar_error: WeightedRows has no field 'summ'",
        "so it takes float32, not int32",
        "missing a value for the fields 'rows'",
        "application_runtime_error: ",
        "graph_memory_allocation_error: ",
        "call Engine::load before Engine::run",
        "the graph is for 1 x 4 tiles of ipu2, but the device has 2 x 4",
        "cannot read absent.cpp",
        "has never been assigned",
        "is not UTF-8",
        "after the loop\nindex_error: index 2000 is outside axis 0",
        "in an earlier call of Tensor.operator[]",
    ]
    assert re.search(".*".join(map(re.escape, expected)), play(folder, "errors").stdout, re.DOTALL)


def test_descriptions_and_a_change_of_folder(folder):
    done = play(folder, "describes")
    *drawing, description, error = done.stdout.splitlines()
    assert drawing[2:5] == ['  n1 [shape=box, label="counting"];', "  n1 -> n0;", "  n0 -> n1;"]
    vertex = {"class": "Scale<float>", "computeSet": "step", "tile": 1}
    assert json.loads(description)["vertices"] == [vertex]
    assert "Poplar's tools cannot read" in done.stderr
    assert "cannot read codelets.gp" in error


@pytest.mark.parametrize(
    ("scene", "victim"), [("spins", "program"), ("spins", "simulator"), ("idles", "simulator")]
)
def test_neither_side_outlives_the_other(folder, scene, victim):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(["./scenes", scene], cwd=folder, **pipes) as program:
        assert program.stdout.readline().startswith("ready")
        [simulator] = program.children()
        (program if victim == "program" else simulator).kill()
        try:
            # Both processes hold the pipes, which close only when both have ended.
            _, errors = program.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            (simulator if victim == "program" else program).kill()
            raise
    if victim == "simulator":
        assert program.returncode == 1
        assert "the simulator's process has died" in errors


def test_a_missing_python_is_named(folder):
    variables = os.environ | {"IPUSIM_PYTHON": str(folder / "absent")}
    done = subprocess.run(["./scenes", "views"], cwd=folder, env=variables, capture_output=True)
    assert done.returncode != 0
    assert b"set IPUSIM_PYTHON" in done.stderr


def test_the_manuals_example(tmp_path):
    page = (SOURCES.parents[1] / "docs/guides/poplar-programs.md").read_text(encoding="utf-8")
    for name, text in re.findall(r'```cpp title="(.*?)"\n(.*?)```', page, re.DOTALL):
        (tmp_path / name).write_text(text, encoding="utf-8")
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    command = f'ipusim() {{ {shlex.quote(sys.executable)} -m ipusim "$@"; }}\n{script}'
    printed = subprocess.check_output(["sh", "-ec", command], cwd=tmp_path, text=True)
    assert printed == script.partition("# ")[2]
