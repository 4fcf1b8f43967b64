import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import Input, Output
from ipusim._kernels import KERNELS


@functools.cache
def kernel(name, target="ipu2"):
    return ipusim.assemble(KERNELS / f"{name}.S", target=target)


def matmul(n, seed=0, **keywords):
    generator = np.random.default_rng(seed)
    x, w = (generator.standard_normal((rows, 16)).astype(np.float16) for rows in (n, 16))
    state = {
        "x": Input(x),
        "w": Input(w, align=16, interleaved=True),
        "out": Output(x, apart="x"),
        "n": np.uint32(n),
    }
    result = ipusim.run(kernel("amp_matmul"), state=state, kind="supervisor", **keywords)
    exact = x.astype(np.float64) @ w.astype(np.float64).T
    np.testing.assert_allclose(result["out"], exact, rtol=2**-11, atol=1e-5)
    return result


@pytest.mark.parametrize("phase", [0, 3])
def test_six_more_rows_always_cost_24_cycles(phase):
    cycles = np.array([matmul(n, start_cycle=phase).cycles for n in range(1, 37)])
    assert set(cycles[6:] - cycles[:-6]) == {24}


def test_2048_rows_on_a_whole_chip_are_at_least_330_tflops():
    seconds = matmul(2048).cycles / 1.85e9
    assert 330e12 <= 2 * 2048 * 16 * 16 * 1472 / seconds < 348.6e12


@settings(max_examples=25)
@given(st.integers(0, 200), st.integers(0, 1000))
def test_the_matmul_needs_only_what_it_declares(n, seed):
    result = matmul(n, seed, placement="hostile", fill="nan", float_mode="traps")
    assert result.estimated == ()


def axpy(n, target="ipu2", **keywords):
    x, y = np.random.default_rng(n).standard_normal((2, n + 4)).astype(np.float16)
    a = np.float16(0.37)
    state = {"x": Input(x[:n]), "y": y, "n": np.uint32(n), "a": a}
    result = ipusim.run(kernel("axpy", target), state=state, kind="multi", **keywords)
    np.testing.assert_array_equal(result["y"], np.append(a * x[:n] + y[:n], y[n:]))
    return result


@pytest.mark.parametrize("target", ["ipu2", "ipu1"])
def test_the_axpy_equals_numpy_at_every_length(target):
    for n in [*range(53), 40_003]:
        assert not axpy(n, target, fill="nan").flags["invalid"].any()


def test_the_axpy_takes_three_turns_for_four_elements():
    assert axpy(140_000 + 24).cycles - axpy(140_000).cycles == 18
