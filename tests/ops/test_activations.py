"""Compiled activations, dropout and recurrent cells."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf, expit, ndtr

from ipusim import ops
from tests.support.ops import Bench, benches, shapes

ACTIVATIONS = [
    ("erf", {}, erf),
    ("swish", {}, lambda x: x * expit(x)),
    ("gelu", {}, lambda x: x * ndtr(x)),
    (
        "gelu",
        {"approximate": True},
        lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    ),
]
TOLERANCES = {"f2": {"rtol": 1e-3, "atol": 5e-7}, "f4": {"rtol": 1e-5, "atol": 5e-7}}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("name", "options", "oracle"), ACTIVATIONS)
@settings(max_examples=3)
@given(benches(), shapes(1))
def test_values_and_slopes(name, options, oracle, dtype, bench, shape):
    edges = [0, -0.0, 1e-4, -1e-4, 30, -30, np.finfo(dtype).max, np.finfo(dtype).min, np.nan]
    x = np.stack([bench.rng.normal(0, 2, shape), np.resize(edges, shape)]).astype(dtype)
    slopes = bench.rng.uniform(-1, 1, x.shape).astype(dtype)
    graph, tensor = bench.graph, bench.put(x)
    result, gradient = bench.run(
        getattr(ops, name)(graph, tensor, bench.program, **options),
        getattr(ops, f"{name}_grad")(graph, tensor, bench.put(slopes), bench.program, **options),
    )
    x = x.astype(float)
    step = 1e-6 * np.maximum(abs(x), 1)
    differences = (oracle(x + step) - oracle(x - step)) / (2 * step)
    assert result.dtype == gradient.dtype == dtype
    np.testing.assert_allclose(result, oracle(x), **TOLERANCES[dtype])
    np.testing.assert_allclose(gradient, differences * slopes, **TOLERANCES[dtype])


@pytest.mark.parametrize(("rate", "dtype"), [(0, "f2"), (0.25, "f2"), (0.5, "f4"), (1, "f4")])
def test_dropout(rate, dtype):
    bench = Bench(tiles=3)
    x, slopes = 3 * bench.rng.integers(1, 9, (2, 33, 91)).astype(dtype)
    result, mask = ops.dropout(bench.graph, bench.put(x), rate, bench.program)
    gradient = ops.dropout_grad(bench.graph, mask, bench.put(slopes), rate, bench.program)
    result, mask, gradient = bench.run(result, mask, gradient)
    assert mask.mean() == pytest.approx(1 - rate, abs=0.1 * rate * (1 - rate))
    scale = mask / max(1 - rate, 1e-9)
    np.testing.assert_allclose(result, x * scale, rtol=1e-6)
    np.testing.assert_allclose(gradient, slopes * scale, rtol=1e-6)


@settings(max_examples=6)
@given(benches(), shapes(3, 3), st.sampled_from(["f2", "f4"]))
def test_recurrent_cells(bench, sizes, dtype):
    (batch, inputs, units), graph = sizes, bench.graph
    state, rows = (batch, units), inputs + units
    every = (batch, inputs), state, state, (rows, 4 * units), 4 * units
    every += (rows, 3 * units), (2, 3 * units)
    arrays = [bench.rng.normal(0, 0.5, shape).astype(dtype) for shape in every]
    tensors = [bench.put(each) for each in arrays]
    found = bench.run(
        *ops.lstm_cell(graph, *tensors[:5], bench.program),
        ops.gru_cell(graph, *tensors[:2], *tensors[5:], bench.program),
    )

    x, h, c, w, b, gru_w, gru_b = (each.astype(float) for each in arrays)
    i, f, g, o = np.split(np.hstack([x, h]) @ w + b, 4, 1)
    c = expit(f) * c + expit(i) * np.tanh(g)
    new = np.split(x @ gru_w[:inputs] + gru_b[0], 3, 1)
    old = np.split(h @ gru_w[inputs:] + gru_b[1], 3, 1)
    r, z = expit(new[0] + old[0]), expit(new[1] + old[1])
    gru = (1 - z) * np.tanh(new[2] + r * old[2]) + z * h
    for each, expected in zip(found, [expit(o) * np.tanh(c), c, gru], strict=True):
        assert each.dtype == dtype
        np.testing.assert_allclose(each, expected, atol=2e-3 if dtype == "f2" else 1e-5)
