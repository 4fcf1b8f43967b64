import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import UsageError, ops, sweep
from ipusim._cli.main import main
from ipusim._report.sweep import print_rows
from ipusim._sweep.dispatch import Outcome
from ipusim._sweep.products import Matmul, make_operands
from ipusim.graph import Engine, Graph, Sequence
from tests.support.sweeps import read_csv


def names(capsys, line):
    assert main(["sweep", *line.split(), "--list"]) == 0
    return capsys.readouterr().out.split()


def run_here(dispatch):
    return dispatch._make_task(True).run(1)


def test_the_command_reports_what_an_engine_measures(capsys, tmp_path):
    line = "sweep matmul --m 32:96:64 --n 48 --k 64 --tiles 8 --dtype f16 --json"
    files = ["--output", str(tmp_path / "rows.csv"), "--plot", str(tmp_path / "rows.png")]
    assert main([*line.split(), *files]) == 0
    report = json.loads(capsys.readouterr().out)
    rows = report["rows"]
    assert (report["version"], len(rows)) == (1, 8)
    assert all(row["verified"] is True for row in rows)

    graph, program = Graph(tiles_per_ipu=8), Sequence()
    a, b = graph.add_variable(np.float16, (1, 32, 64)), graph.add_variable(np.float16, (1, 64, 48))
    for name, operand in (("a", a), ("b", b)):
        ops.map_tensor_linearly(graph, operand)
        graph.create_host_write(name, operand)
    graph.create_host_read("c", ops.matmul(graph, a, b, program))
    engine = Engine(graph, program)
    engine.run()
    assert rows[0]["cycles"] == engine.cycles
    assert rows[0]["time_us"] == pytest.approx(engine.cycles / 1850)
    assert rows[0]["gflops"] == pytest.approx(2 * 32 * 48 * 64 * 1.85 / engine.cycles)
    assert rows[0]["peak_share"] == pytest.approx(rows[0]["gflops"] / (8 * 128 * 1.85))

    fastest = [min(some, key=lambda row: row["cycles"]) for some in (rows[:4], rows[4:])]
    assert report["best"] == {row["operation"]: row["configuration"] for row in fastest}
    assert [row for row in rows if row["best"]] == fastest
    saved = [(row["dispatch"], int(row["cycles"])) for row in read_csv(tmp_path / "rows.csv")]
    assert saved == [(row["dispatch"], row["cycles"]) for row in rows]
    assert (tmp_path / "rows.png").read_bytes().startswith(b"\x89PNG")


def test_what_does_not_fit_is_a_row(capsys):
    line = "matmul --m 16,1000000000000 --n 16 --k 16 --tiles 2 --dtype f32 --plans auto,1x4x1x1"
    assert main(["sweep", *line.split(), "--verification-enabled=false", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["status"] for row in rows] == ["ok", *["does not fit"] * 3]
    assert (rows[0]["verified"], rows[1]["cycles"]) == (None, None)
    assert "needs 4 tiles" in rows[1]["reason"]
    assert "bytes of memory" in rows[2]["reason"]


def test_a_narrow_terminal_folds_no_names(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    print_rows([one._row(Outcome("ok", 1850, True)) for one in sweep.matmul(8, 8, 8, plans=None)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[3] == "matmul_8x8x8_f16t_f16t_f16t"
    assert lines[4].split() == ["auto_partials_f32", "1850", "1.000", "1.02", "0.00%", "verified"]
    assert max(map(len, lines)) <= 80


TYPES = st.sampled_from(["f16", "f32", "i32", "f16t_f16t_f32t"])
SIDES = st.integers(1, 9)


@settings(max_examples=12)
@given(st.integers(1, 3), st.lists(st.integers(1, 40), min_size=3, max_size=3), TYPES, st.data())
def test_products_of_any_shape_verify(batch, shape, dtypes, data):
    dtypes = data.draw(st.sampled_from([dtypes, "f16n_f16t_f16t", "f32t_f32n_f32t"]))
    target = data.draw(st.sampled_from(["ipu1", "ipu2"]))
    made = sweep.batch_matmul(batch, *shape, dtypes=dtypes, plans=1, tiles=5, target=target)
    assert all(run_here(dispatch).verified for dispatch in made)


@settings(max_examples=20)
@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.integers(1, 3), st.booleans(), TYPES)
def test_convolutions_of_any_shape_verify(image, taps, stride, same, dtypes):
    window = {"filters": [taps], "stride": stride, "padding": "same" if same else "valid"}
    dispatch = sweep.conv2d([image], 5, 3, batch=2, **window, dtypes=dtypes, tiles=4)[-1]
    if same or (taps[0] <= image[0] and taps[1] <= image[1]):
        assert run_here(dispatch).verified
    else:
        assert sweep.run([dispatch]).rows[0].status == "does not fit"


def test_a_convolution_counts_every_tap():
    [row] = sweep.run(sweep.conv2d(48, 8, 4, stride=2, dtypes="f32", plans=1, tiles=2)).rows
    assert row.operation == "conv2d_1x6x8x4_3x3x4x8_stride2_same_f32t_f32t_f32t"
    assert row.gflops * row.time_us * 1000 == pytest.approx(2 * (3 * 4) * 8 * (3 * 3 * 4))


def test_one_wrong_value_fails_verification(monkeypatch):
    read = Engine.read_tensor

    def read_badly(engine, handle):
        values = read(engine, handle)
        values[0, 3, 5] += 1
        return values

    monkeypatch.setattr(Engine, "read_tensor", read_badly)
    outcome = run_here(sweep.matmul(8, 8, 4096, partials="f16", tiles=4)[0])
    assert (outcome.status, outcome.verified) == ("wrong", False)
    assert "result[0, 3, 5]" in outcome.reason


def test_the_longest_sums_stay_exact_in_halves():
    a, b = make_operands(Matmul(None, 2, 2, 2_000_000))
    running = np.cumsum(a[0, :, :, None] * b[0], axis=1, dtype=np.int32)
    assert 100 < np.abs(running).max() < 2048


def test_ranges_and_the_profilers_spellings(capsys):
    ours = names(capsys, "matmul --m 64:320:128 --n 8 --k 16,32 --dtype float32 --plans auto")
    assert ours == [
        f"matmul_{m}x8x{k}_f32t_f32t_f32t_tile_config_auto_partials_f32"
        for m in (64, 192, 320)
        for k in (16, 32)
    ]
    theirs = "--problem-m=64:320:128 --problem-n=8 --problem-k=16,32 --lhs=f32t --plans=auto"
    assert names(capsys, f"matmul {theirs} --profiling-enabled=true") == ours
    batched = names(capsys, "batch-matmul --batch_count=3 --m 8 --rhs f16n --result f32t")
    assert batched[0].startswith("batch_matmul_3x8x128x128_f16t_f16n_f32t_tile_config_")


@pytest.mark.parametrize(
    ("patterns", "count"),
    [
        ("_128x,^matmul_512", 12),
        ("matmul_128x128x128_f16t_*_partials_f16", 2),
        (r"_\d{3,4}x256.*_f32t", 2),
        ("_[1,2]..x.*_f32t", 4),
        ("matmul_24x40x56_f32t", 2),  # a shape that is not among the defaults
    ],
)
def test_choosing_by_pattern(capsys, patterns, count):
    assert len(names(capsys, f"matmul --tiles 16 --dispatches={patterns}")) == count


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("matmul --dispatches nothing", "none of the 18 dispatches"),
        ("matmul --dispatches (", "not a regular expression"),
        ("matmul --dispatches ,", "empty"),
        ("matmul --m 1:1000 --n 1:1000 --k 1:1000", "more than 50,000"),
        ("matmul --m 1:200 --n 1:200", "more than 50,000"),
        ("matmul --m " + "9" * 30, "m must be"),
        ("matmul --dtype f64", "the types are"),
        ("matmul --dtype f32 --partials f16", "f16 partials"),
        ("matmul --lhs f16t --rhs f32t", "two operands of one type"),
        ("matmul --lhs f32t --result f16t", "cannot give"),
        ("matmul --stride 2", "is for conv2d"),
        ("matmul --batch 2", "is for batch_matmul"),
        ("conv2d --dtype f16n", "row-major"),
        ("conv2d --filter 0", "filters"),
        ("matmul --tiles 0", "tiles"),
        ("matmul --plans 0", "plans"),
        ("matmul --jobs 0", "jobs"),
        ("matmul --wait nan", "wait"),
        ("matmul --target ipu9", "unknown target"),
        ("matmul --plot rows.txt", "format"),
        ("matmul --plot rows.png --output rows.png", "would be lost"),
        ("matmul --output missing/rows.csv", "no such folder"),
        ("matmul --output .", "a folder"),
    ],
)
def test_bad_usage(capsys, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    assert main(["sweep", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("sizes", [[], 0, 2.5, "64", [True], range(1, 10**12)])
def test_bad_sizes(sizes):
    with pytest.raises(UsageError):
        sweep.matmul(sizes, 8, 8)


def test_threads_is_another_name_for_jobs(capsys):
    assert main(["sweep", "matmul", "--m", "8", "--tiles", "2", "--threads", "0"]) == 2
    assert "jobs must be" in capsys.readouterr().err
