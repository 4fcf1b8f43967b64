import json
import sys

import numpy as np
import pytest

from ipusim._cli.main import main
from ipusim._report.progress import progress_bar
from ipusim._sweep import peak_flops as _peak_flops


def sweep(capsys, *words):
    status = main(["peak-flops", "--json", *words])
    return status, json.loads(capsys.readouterr().out)


def test_json_rows_are_verified_and_agree_with_their_cycles(capsys):
    status, report = sweep(capsys, "--sizes", "16:64:24,5,2048", "--tiles", "35")
    assert (status, report["version"]) == (0, 1)
    assert [row["n"] for row in report["rows"]] == [16, 40, 64, 5, 2048]
    for row in report["rows"]:
        assert row["verified"] is True
        assert row["tflops"] == pytest.approx(512 * row["n"] * 35 * 1.85e-3 / row["cycles"])


def test_the_default_is_a_whole_chip(capsys):
    _, report = sweep(capsys, "--sizes", "16")
    assert (report["tiles"], round(report["peak_tflops"], 1)) == (1472, 348.6)
    assert report["rows"][0]["silicon_tflops"] == pytest.approx(55.49366766)


@pytest.mark.parametrize(("n", "tflops"), [(32, 96.7099), (48, 127.7202), (64, 152.7976)])
def test_the_closed_form_gives_the_published_points(n, tflops):
    closed = 512 * n * 1472 * 1.85e-3 / _peak_flops.silicon_cycles(n)
    assert closed == pytest.approx(tflops, abs=1e-3)


def test_the_largest_size_fits(capsys):
    status, _ = sweep(capsys, "--sizes", str(_peak_flops.MOST_ROWS), "--tiles", "1")
    assert status == 0


def test_tiles_get_different_data():
    operands = _peak_flops.make_operands(40, 2)
    assert all(len({row.tobytes() for row in array}) == 40 for array in operands)


def test_one_wrong_bit_fails_its_rows(capsys, monkeypatch):
    def damaged(operands, products=_peak_flops.numpy_products):
        expected = products(operands)
        expected.view(np.uint16)[2, 20, 3] ^= 1
        return expected

    monkeypatch.setattr(_peak_flops, "numpy_products", damaged)
    status, report = sweep(capsys, "--sizes", "16,32", "--tiles", "3")
    assert (status, [row["verified"] for row in report["rows"]]) == (1, [True, False])


def test_the_table_and_the_plot_say_whose_kernel_ran(capsys, tmp_path):
    plot = tmp_path / "curve.svg"
    assert main(["peak-flops", "--sizes", "16:48:16", "--tiles", "2", "--plot", str(plot)]) == 0
    out, err = capsys.readouterr()
    assert out.count("equal") == 3
    assert "Graphcore's" in out
    assert "Graphcore" in plot.read_text()
    assert err == ""


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--sizes 0", "at least 1"),
        ("--sizes 16:32:0", "at least 1"),
        ("--sizes 32:16", "ends before"),
        ("--sizes 1:2:3:4", "neither"),
        ("--sizes 16,", "neither"),
        ("--sizes 1:999999999999999999999", "longer step"),
        ("--sizes 100000", "8192"),
        ("--tiles 0", "1472"),
        ("--tiles 1473", "1472"),
        ("--threads 0", "threads"),
        ("--target ipu1", "two AMP sets"),
        ("--plot curve.txt", ".png"),
        ("--plot no/such/folder/curve.png", "no such folder"),
    ],
)
def test_bad_usage_is_refused_with_status_2(words, complaint, capsys):
    try:
        status = main(["peak-flops", *words.split()])
    except SystemExit as stopped:
        status = stopped.code
    out, err = capsys.readouterr()
    assert (status, out) == (2, "")
    assert complaint in err


def test_a_plot_without_matplotlib_says_what_to_install(capsys, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["peak-flops", "--plot", str(tmp_path / "curve.png")]) == 2
    assert 'pip install ".[plot]"' in capsys.readouterr().err


def test_progress_shows_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_bar("Simulating", 4) as advance:
        advance(2)
    out, err = capsys.readouterr()
    assert out == ""
    assert "50%" in err


def test_fp8_doubles_the_rate_of_each_cycle(capsys):
    reports = []
    for target in ("ipu2:clock_hz=1.5e9", "ipu21"):
        arguments = ["--target", target, "--sizes", "2048", "--tiles", "2", "--json"]
        assert main(["peak-flops", *arguments]) == 0
        reports.append(json.loads(capsys.readouterr().out))
    halves, quarters = reports
    assert quarters["peak_tflops"] == 2 * halves["peak_tflops"] == 2 * 256 * 1.5e9 / 1e12
    assert quarters["rows"][0]["tflops"] == pytest.approx(2 * halves["rows"][0]["tflops"], rel=0.01)
    assert quarters["rows"][0]["silicon_tflops"] is None
