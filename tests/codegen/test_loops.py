"""Counted, stepped, repeated and vectorised loops give what plain ones would."""

import numpy as np
import pytest

import ipusim
from tests.support.cpp_bodies import listing_of, run_checked, write_vertex


def aligned(type):
    return f"InOut<Vector<{type}, VectorLayout::SPAN, 8>>"


def turns_for_each(path, small, large):
    """Returns a worker's turns for each further element."""
    cycles = [ipusim.run(path, "Test", state).cycles for state in (small, large)]
    return (cycles[1] - cycles[0]) / 6 / (len(large["x"]) - len(small["x"]))


@pytest.mark.parametrize(
    ("count", "loop", "turns"),
    [("unsigned", "brnzdec", 4), ("rptsize_t", "rpt", 3)],
)
def test_a_counted_loop_spends_nothing_on_addresses(count, loop, turns, tmp_path):
    body = f"{count} n = x.size(); for (unsigned i = 0; i < n; ++i) y[i] = x[i] + 5;"
    path = write_vertex(tmp_path, "Input<Vector<int>> x; Output<Vector<int>> y;", body)
    assert loop in listing_of(path)
    states = [{"x": np.arange(n, dtype=np.int32), "y": np.zeros(n, np.int32)} for n in (8, 40)]
    assert (run_checked(path, states[1])["y"] == np.arange(40) + 5).all()
    # A load, an add and a store, and the branch unless the hardware repeats them.
    assert turns_for_each(path, *states) == turns


def test_a_sum_adds_one_element_while_it_loads_the_next(tmp_path):
    body = "float s = 0; for (rptsize_t i = 0; i < rptsize_t(x.size()); ++i) s += x[i]; *sum = s;"
    path = write_vertex(tmp_path, "Input<Vector<float>> x; Output<float> sum;", body)
    sizes = (8, 40, 0, 1, 2)
    states = [{"x": np.arange(1, n + 1, dtype=np.float32), "sum": np.float32(7)} for n in sizes]
    assert [run_checked(path, state)["sum"] for state in states] == [36, 820, 0, 1, 3]
    assert turns_for_each(path, *states[:2]) == 1


def test_loads_and_arithmetic_share_bundles(tmp_path):
    body = "for (unsigned i = 0; i < x.size(); i += 2) x[i] = (x[i] * x[i] + x[i + 1]) * 3;"
    path = write_vertex(tmp_path, "InOut<Vector<float>> x;", body)
    assert "{" in listing_of(path)
    x = np.arange(10, dtype=np.float32)
    assert (run_checked(path, {"x": x})["x"][::2] == (x[::2] ** 2 + x[1::2]) * 3).all()


@pytest.mark.parametrize(
    ("type", "dtype", "mnemonic"), [("half", np.float16, "f16v4"), ("float", np.float32, "f32v2")]
)
def test_an_aligned_loop_is_vectorised_at_any_length(type, dtype, mnemonic, tmp_path):
    body = "for (unsigned i = 0; i < n; ++i) x[i] = x[i] < 3 ? x[i] * scale : -x[i];"
    path = write_vertex(tmp_path, f"{aligned(type)} x; {type} scale; unsigned n;", body)
    assert f"{mnemonic}mul" in listing_of(path)
    x = np.arange(12, dtype=dtype)
    for n in range(11):
        wanted = np.where(x < n, np.where(x < 3, x * 2.5, -x), x)
        assert (run_checked(path, {"x": x, "scale": 2.5, "n": n})["x"] == wanted).all()


def test_a_scalar_that_the_loop_overwrites_is_read_again(tmp_path):
    body = "float *s = &x[at]; for (unsigned i = 0; i < x.size(); ++i) x[i] = x[i] + *s;"
    path = write_vertex(tmp_path, f"{aligned('float')} x; unsigned at;", body)
    assert "f32v2add" in listing_of(path)
    result = run_checked(path, {"x": np.ones(6, np.float32), "at": 2})
    assert result["x"].tolist() == [2, 2, 2, 3, 3, 3]


def test_a_body_too_long_for_rpt_branches(tmp_path):
    steps = "".join(f"v = (v >> 3) * {2 * n + 3};" for n in range(140))
    loop = f"for (int i = 0; i < n; ++i) {{ auto v = x[i]; {steps} x[i] = v; }}"
    body = f"rptsize_t n = x.size(); {loop}"
    path = write_vertex(tmp_path, "InOut<Vector<unsigned>> x;", body)
    assert "rpt" not in listing_of(path).replace(str(tmp_path), "")
    wanted = x = np.uint32([0xDEADBEEF, 0x12345678])
    for n in range(140):
        wanted = (wanted >> 3) * np.uint32(2 * n + 3)
    assert (run_checked(path, {"x": x})["x"] == wanted).all()


def test_a_narrow_count_that_wraps_runs_every_pass(tmp_path):
    body = "unsigned short i = n; unsigned h = 1; do h = h * 3 + 1; while (--i); *out = h;"
    path = write_vertex(tmp_path, "Output<unsigned> out; unsigned n;", body)
    for n, passes in ((3, 3), (0, 65536)):
        result = ipusim.run(path, "Test", {"out": np.zeros(1, np.uint32), "n": n})
        assert int(np.sum(result["out"])) == (3 ** (passes + 1) - 1) // 2 % 2**32


@pytest.mark.parametrize("stride", [1, 3, -2])
def test_a_stride_that_only_the_state_gives(stride, tmp_path):
    body = "int *p = &x[20]; for (int i = 0; i < n; ++i, p += stride) *p += i; *p = -1;"
    path = write_vertex(tmp_path, "InOut<Vector<int>> x; const int n, stride; Test();", body)
    wanted = np.zeros(40, np.int32)
    wanted[20 + stride * np.arange(6)] = [0, 1, 2, 3, 4, -1]
    result = run_checked(path, {"x": np.zeros(40, np.int32), "n": 5, "stride": stride})
    assert (result["x"] == wanted).all()
