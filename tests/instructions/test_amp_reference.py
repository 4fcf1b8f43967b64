"""Holds the tables of forms in docs/reference/amp.md to matrix products by NumPy."""

import numpy as np
import pytest

import ipusim

_ROWS = 3


def stream(mnemonic, immediates, weights, inputs, partials):
    """Issues one instruction for each input and partial, of 8 bytes each, and returns every D."""
    source = "$a0" if mnemonic.startswith("f32") else "$a0:1"
    steps = (
        f"ld64 $a0:1, $m0, {at}; ld64 $a2:3, $m1, {at}\n"
        f"{mnemonic} $a2:3, {source}, $a2:3, {immediates[at % len(immediates)]}\n"
        f"st64 $a2:3, $m1, {at}\n"
        for at in range(len(inputs))
    )
    loads = "".join(f"ld64putcs {column}\n" for column in range(weights.nbytes // 8))
    text = f"""#include "poplar/TileConstants.hpp"
        .globl load, feed
        .supervisor; load: ld32 $m1, $m0, 0; put $CCCSLOAD, $m1
        {loads} br $lr
        .worker; feed: {"".join(steps)} exitz $mzero"""
    device = ipusim.Device(ipusim.assemble(text=text))
    device.run("load", {"w": weights}, kind="supervisor")
    return device.run("feed", {"x": inputs, "t": partials}, registers={"m0": "x", "m1": "t"})["t"]


def integers(seed, shape, dtype):
    return np.random.default_rng(seed).integers(-5, 6, shape).astype(dtype)


@pytest.mark.parametrize(
    "mnemonic, units_in_phase",
    [
        ("f16v4sisoamp", lambda c: [2 * c, 2 * c + 1]),
        ("f16v4hihov4amp", lambda c: [2 * c, 2 * c + 1, 2 * c + 8, 2 * c + 9]),
        ("f32sisoamp", lambda c: [] if c % 2 else [c, c + 1]),
        ("f32sisov2amp", lambda c: [c + 7, c + 8] if c % 2 else [c, c + 1]),
    ],
)
def test_three_rows_are_in_the_unit_at_once(mnemonic, units_in_phase):
    name, dtype, phases = ("F32", "f4", 8) if mnemonic.startswith("f32") else ("F16V4", "f2", 4)
    width, sums = 32 // np.dtype(dtype).itemsize, "f2" if "hiho" in mnemonic else "f4"
    w, x = integers(0, (16, width), dtype), integers(1, (_ROWS, width), dtype)
    p = integers(2, (_ROWS, 16), sums)
    inputs = np.zeros((_ROWS + 2, phases, width // 4), dtype)
    inputs[1:-1, :, : width // phases] = x.reshape(_ROWS, phases, -1)
    partials = np.zeros((_ROWS + 2, phases, 8 // p.itemsize), sums)
    used = {c: units for c in range(phases) if (units := units_in_phase(c))}
    for phase, units in used.items():
        partials[:_ROWS, phase] = p[:, units]
    immediates = [f"TAMP_{name}_E4_P{phase}" for phase in range(phases)]
    results = stream(mnemonic, immediates, w, inputs.reshape(-1, width // 4), partials)
    for phase, units in used.items():
        assert np.array_equal(results[2:, phase], (p + x @ w.T)[:, units])


@pytest.mark.parametrize("taps", [1, 3, 4])
@pytest.mark.parametrize(
    "mnemonic, channels",
    [("f16v4sisoslic", 2), ("f16v4hihov4slic", 4), ("f32sisoslic", 2), ("f32sisov2slic", 4)],
)
def test_a_sum_meets_a_new_input_at_each_engine(mnemonic, channels, taps):
    is_single, steps, column = mnemonic.startswith("f32"), 8, 2
    dtype, width = ("f4", 2) if is_single else ("f2", 4)
    w, x = integers(0, (taps, channels, width), dtype), integers(1, (steps, width), dtype)
    weights = np.zeros((16, 4, width), dtype)
    for tap, out in np.ndindex(taps, channels):
        weights[8 * (out // 2) + 2 * (taps - 1 - tap) + out % 2, column] = w[tap, out]
    if is_single:
        immediates = [f"TSLIC_F32_1x{taps}_W{column}_P{phase}" for phase in (0, 1)]
        inputs, p = x.reshape(-1, 1).repeat(2, axis=1), integers(2, (steps, 4), "f4")
    else:
        immediates = [f"TSLIC_F16V4_1x{taps}_W{column}"]
        inputs, p = x, integers(2, (steps, channels), "f4" if channels == 2 else "f2")
    count = steps - taps
    expected = p[:count, :channels] + sum(x[tap : tap + count] @ w[tap].T for tap in range(taps))
    results = stream(mnemonic, immediates, weights, inputs, p)
    assert np.array_equal(results[taps:, :channels], expected)
