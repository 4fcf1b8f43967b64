import json

import numpy as np
import pytest

import ipusim
from ipusim._cli.main import main
from tests.support.vertices import INCREMENT, source

FIELDS = "-f x=u32[4]:arange -f n=u32:4 -f step=u32:10"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inc.S").write_text(INCREMENT)
    (tmp_path / "nop.S").write_text(source("exitz $mzero"))

    def run(words):
        try:
            status = main(["run", *words.split()])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words and out else out, err

    return run


def test_fields_from_flags(run):
    status, out, err = run(f"inc.S {FIELDS}")
    assert (status, err) == (0, "")
    assert "increment: 126 cycles" in out and "10 11 12 13" in out


def test_fields_from_files_and_back(run):
    np.savez("state.npz", x=np.zeros((3, 4), np.uint32), n=np.uint32(4), step=np.uint32(1))
    np.save("steps.npy", np.arange(3, dtype=np.uint32))
    words = "inc.S --state state.npz --sharded x -f step=steps.npy,sharded --tiles 3 -o out.npz"
    assert run(words)[0] == 0
    assert np.load("out.npz")["x"].tolist() == [[0] * 4, [1] * 4, [2] * 4]
    _, report, _ = run("inc.S state.npz -f x=out.npz:x --json")
    assert report["version"] == 1 and report["cycles"] == 126
    assert report["fields"]["x"] == [[1] * 4, [1] * 4, [2] * 4]


def test_options_of_a_field(run):
    _, report, _ = run(
        "nop.S --json --in a=f16[2,2]:1,2,inf,nan,layout=span,align=32,apart=b"
        " --out b=i8[3]:ones,interleaved -f c=u8[5]:arange,rows=2/3,layout=span/one_ptr"
        " -f d=@a --in e=f32:-1.5,address=0x70004 -f file=bool:true --fill i8:-2 -o out.npz"
    )
    halves = [[1, 2], ["inf", "nan"]]
    rows = [[0, 1], [2, 3, 4]]
    assert list(report["fields"].values()) == [halves, [-2] * 3, rows, halves, -1.5, True]
    at = report["addresses"]
    assert at["a"] == at["d"] and at["a"] % 32 == 0 and at["b"] >= 0x80000 and at["e"] == 0x70004
    assert np.load("out.npz")["c[1]"].tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("expected", "flags", "status", "message"),
    [
        ({"x": [10, 11, 12, 13]}, "", 0, ""),
        ({"x": [10, 11, 12, 13]}, "--tiles 2", 0, ""),
        ({"x": [10, 11, 12.1, 13]}, "", 1, "1 of 4 values; the first is x[2] = 12, expected 12.1"),
        ({"x": [10, 11, 12.1, 13]}, "--atol 0.2", 0, ""),
        ({"x": [10, 11, 12.1, 13]}, "--rtol 0.01", 0, ""),
        ({"x": [10, 11, np.nan, 13]}, "--atol 100", 1, "differs"),
        ({"x": [10]}, "", 1, "shape"),
        ({"y": [10]}, "", 2, "no field"),
        ({}, "", 2, "no arrays"),
        ({"n": 4}, "--cycle-budget 126", 0, ""),
        ({"n": 4}, "--cycle-budget 125", 1, "1 over its budget"),
    ],
)
def test_expected_values_and_the_cycle_budget(run, expected, flags, status, message):
    np.savez("expected.npz", **expected)
    got, _, err = run(f"inc.S {FIELDS} --expect expected.npz {flags}")
    assert got == status and message in err


def test_a_size_sweep_from_both_sides(run):
    words = "inc.S -f x=u16[N]:random -f n=u32:N/2 -f step=u32:1 --sizes 8:32:8"
    _, report, _ = run(words + " --json")
    assert (report["fixed_cycles"], report["cycles_per_element"]) == (30, 12)
    assert report["rows"][-1] == {"size": 32, "cycles": 414}
    assert "cycles per element: 12" in run(words)[1]

    def state(n):
        return {"x": np.zeros(n, np.uint32), "n": np.uint32(n // 2 * 2), "step": np.uint32(1)}

    fit = ipusim.size_sweep("inc.S", state, [2, 3, 8])
    slope, fixed = np.polyfit(fit.sizes, fit.cycles, 1)
    assert fit.cycles == (78, 78, 222) and fit.worst_error > 0
    assert (fit.cycles_per_element, fit.fixed_cycles) == pytest.approx((slope, fixed))


def test_a_tile_error_exits_1(run, tmp_path):
    (tmp_path / "bad.S").write_text(source("get $m0, $WSR\ntrap 0"))
    status, report, err = run("bad.S --json")
    assert status == 1 and "bad.S:3:1: error:" in err and "warning" in err
    assert (report["error"]["cause"], report["error"]["line"]) == ("pbrk0", 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.S", "missing.S"),
        ("nop.S -f x", "NAME=VALUE"),
        ("nop.S -f x=256", "u32:256"),
        ("nop.S -f x=u8:256", "does not fit"),
        ("nop.S -f x=f16:1e9", "does not fit"),
        ("nop.S -f x=u8:1.5", "not an integer"),
        ("nop.S -f x=f16[3]:1,2", "not one value or 3"),
        ("nop.S -f x=f16[-1]", "shape"),
        ("nop.S -f x=f16[99999999999]", "shape"),
        ("nop.S -f x=u8[100000,100000,0] --json", "shape"),
        ("nop.S -f x=u8[100000,1],rows", "at most 65,535 rows"),
        ("nop.S -f x=f16[N]", "--sizes"),
        ("nop.S -f x=f16[4],colour=red", "unknown option"),
        ("nop.S -f x=f16[4],rows=1/1", "add up"),
        ("nop.S -f x=u8:1 -f x=u8:2", "twice"),
        ("nop.S -f x=missing.npy", "cannot read missing.npy"),
        ("nop.S --state inc.S", "not a .npy or .npz"),
        ("nop.S --expect .", "cannot read"),
        ("nop.S --sharded x", "no field"),
        ("nop.S --sizes 1:4", "uses N"),
        ("nop.S -f x=u8[N] --sizes 4", "two different sizes"),
        ("nop.S --atol nan", "tolerance"),
        ("nop.S --max-cycles inf", "whole number"),
        ("nop.S --fill junk", "fill"),
        ("nop.S -o no/such/folder.npz", "cannot write"),
    ],
)
def test_bad_usage_exits_2(run, words, message):
    status, _, err = run(words)
    assert status == 2 and message in err


def test_pickled_arrays_are_refused(run):
    np.save("objects.npy", np.array([{}], object))
    assert run("nop.S -f x=objects.npy")[0] == 2
