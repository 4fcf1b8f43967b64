"""Builds scenes.cpp as a user would, and checks what each scene prints."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a program's folder")
    headers = HERE.parents[1] / "ipusim/_poplar/include"
    every = "".join(f"#include <{p.relative_to(headers)}>\n" for p in headers.rglob("*.hpp"))
    (folder / "every.hpp").write_text(every, encoding="utf-8")
    script = f"""
        eval "$({shlex.quote(sys.executable)} -m ipusim env)"
        popc -target=ipu2 {shlex.quote(str(HERE / "codelets.cpp"))} -o codelets.gp
        g++ -std=c++11 -Wall -Wextra -Werror -include every.hpp -I "$POPLAR_SDK_ENABLED/include" \
            {shlex.quote(str(HERE / "scenes.cpp"))} -lpopnn -lpopops -lpoputil -lpoplar -o scenes
    """
    cache = {"IPUSIM_CACHE_DIR": str(folder / "it's a cache")}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | cache, check=True)
    return folder


def play(folder, scene, **variables):
    done = subprocess.run(
        ["./scenes", scene],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


def tensors(printed):
    return [
        (name, np.array(values.split(), float).reshape(json.loads(f"[{shape}]")))
        for name, shape, values in re.findall(r"(\w+)\{(.*)\}: \[(.*)\]", printed)
    ]


def assert_shows(printed, **expected):
    shown = dict(tensors(printed))
    for name, values in expected.items():
        wanted = np.asarray(values, float)
        np.testing.assert_allclose(shown[name], wanted, atol=1e-5, err_msg=name, strict=True)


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
    assert play(folder, "replicas", IPUSIM_TARGET="gc200").stdout == "4 2 1 1.325e+09 11 22 11 22"


def test_libraries(folder):
    printed = play(folder, "libraries").stdout
    a, two = np.arange(6.0).reshape(2, 3), np.arange(2).reshape(2, 1, 1)
    p = (np.exp(a) / np.exp(a).sum(1, keepdims=True))[:, ::-1]
    images = np.arange(18.0).reshape(1, 2, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(images, (2, 2), (2, 3))

    def normalised(axes):
        spread = np.sqrt(images.var(axes, keepdims=True) + 0.5)
        return (images - images.mean(axes, keepdims=True)) / spread * two + two

    assert_shows(
        printed,
        map=np.where(a > 2, np.sqrt(a), -2 * a),
        divide=[-1, -1, 0, 0],
        sub=1 - a,
        product=a @ a.T,
        sums=np.arange(3) + (a * a).sum(0) - 2 * a[0],
        rows=a[::-1, None],
        padded=[[9, 0, 1], [9, 3, 4], [9, 9, 9]],
        loss=-np.log(p.diagonal()),
        deltas=p - np.eye(2, 3),
        correct=[1],
        convolution=np.einsum("bihwyx,oiyx->bohw", windows, np.arange(16).reshape(2, 2, 2, 2)),
        pool=windows.mean((4, 5)),
        batch=normalised((0, 2, 3)),
        group=normalised((1, 2, 3)),
    )
    first, same, other = (values.tolist() for name, values in tensors(printed) if name == "draw")
    assert first == same != other
    assert set(first) == {3, 4, 5}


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
    page = (HERE.parents[1] / "docs/guides/poplar-programs.md").read_text(encoding="utf-8")
    for name, text in re.findall(r'```cpp title="(.*?)"\n(.*?)```', page, re.DOTALL):
        (tmp_path / name).write_text(text, encoding="utf-8")
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    command = f'ipusim() {{ {shlex.quote(sys.executable)} -m ipusim "$@"; }}\n{script}'
    printed = subprocess.check_output(["sh", "-ec", command], cwd=tmp_path, text=True)
    assert printed == script.partition("# ")[2]
