"""Files that a release wrote must open in every later one. Never write them anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ipusim
from ipusim import sweep
from ipusim.graph import load_profile
from tests.support.sweeps import read_csv

SAMPLES = Path(__file__).parent / "version_1"


def test_an_object_runs_and_keeps_its_source_lines():
    x = np.arange(4, dtype=np.float32)
    result = ipusim.run(SAMPLES / "double.o", state={"x": x, "n": np.uint32(4)})
    assert result["x"].tolist() == [0, 2, 4, 6]
    assert result.cycles == 6 * (4 + 4 * 4)
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(SAMPLES / "double.o", state={"x": np.uint32(0), "n": np.uint32(4)})
    assert (caught.value.file, caught.value.line) == ("double.S", 6)


def test_a_gp_file_runs_and_keeps_its_classes():
    program = ipusim.assemble(SAMPLES.with_name("version_2") / "scale.gp")
    fields = program.vertices["Scale"].fields
    assert [(field.name, field.offset) for field in fields] == [("x", 0), ("factor", 8)]
    assert ipusim.run(program, state={"factor": 3, "x": [1, 2]})["x"].tolist() == [3, 6]


def test_a_line_profile():
    profile = ipusim.Profile.load(SAMPLES / "line_profile.json")
    assert (profile.cycles, profile.flops) == (6 * (4 + 4 * 4), 4)
    assert [line.issues for line in profile.lines] == [1, 1, 1, 4, 4, 4, 4, 1]
    assert "f32add $a0, $a0, $a0" in repr(profile)


@pytest.mark.parametrize("suffix", ["json", "cbor"])
def test_the_profiles_of_a_graph_that_copies_ten_floats(suffix):
    exchanges = load_profile(SAMPLES / f"graph_profile.{suffix}")["exchanges"]
    assert exchanges["bytesSentByTile"] == [[40, 0]]
    assert exchanges["bytesReceivedByTile"] == [[0, 40]]
    assert load_profile(SAMPLES / f"execution_profile.{suffix}")["simulation"]["cycles"] == 183


def test_a_sweep_adds_to_an_old_file_and_keeps_its_rows(tmp_path):
    path = Path(shutil.copy(SAMPLES / "sweep.csv", tmp_path))
    old = read_csv(path)
    dispatches = sweep.codelet(
        SAMPLES / "double.S", lambda n: {"x": np.ones(n, np.float32), "n": np.uint32(n)}, [4]
    )
    sweep.run(dispatches, output=path, jobs=1)
    *kept, new = read_csv(path)
    assert len(old) == 2
    assert [{name: row[name] for name in old[0]} for row in kept] == old
    assert new["cycles"] == str(6 * (4 + 4 * 4))
