"""The kernels behind matmul, each alone on a tile."""

import numpy as np
import pytest

import ipusim
from ipusim._base.target import find_target
from ipusim._library.matmul import MatmulKernel

IPU2 = find_target("ipu2")
TYPES = [("f2", "f4"), ("f2", "f2"), ("f4", "f4"), ("i4", "i4")]
STRICT = {"sanitize": True, "placement": "hostile", "float_mode": "traps"}


def kernel_for(target, operands, partials):
    return MatmulKernel(find_target(target), np.dtype(operands), np.dtype(partials))


def small_integers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def in_panels(matrices, depth):
    batches, rows, _ = matrices.shape
    return matrices.reshape(batches, rows, -1, depth).transpose(0, 2, 1, 3).copy()


def run(vertex, chip, **options):
    program = vertex.program(chip)
    return ipusim.run(program, vertex.entry, state=vertex.state, kind=vertex.kind, **options)


def run_product(kernel, shape, *, x_in_panels=False, accumulate=False, **options):
    """The run's result, and what NumPy says that `out` should be."""
    batches, m, k, n = shape
    x = small_integers((batches, m, k), kernel.operands, 1)
    w = small_integers((batches, n, k), kernel.operands, 2)
    out = small_integers((batches, m, n), kernel.partials, 3)
    vertex = kernel.product_vertex(
        in_panels(x, kernel.depth) if x_in_panels else x,
        in_panels(w, kernel.depth),
        out,
        shape,
        x_in_panels=x_in_panels,
        accumulate=accumulate,
    )
    result = run(vertex, kernel.target, **options)
    return result, x.astype(float) @ w.astype(float).mT + out * accumulate


@pytest.mark.parametrize("target", ["ipu2", "ipu1"])
@pytest.mark.parametrize(("operands", "partials"), TYPES)
def test_product_at_every_length_of_a_workers_stream(target, operands, partials):
    kernel = kernel_for(target, operands, partials)
    for case, rows in enumerate([1, 6, 7, 12, 13, 19, 26, 43]):
        shape = (1 + case % 3, rows, kernel.depth * (3 - case % 3), kernel.width * (1 + case % 2))
        for accumulate in (False, True):
            result, expected = run_product(
                kernel, shape, x_in_panels=case % 4 < 2, accumulate=accumulate, **STRICT
            )
            np.testing.assert_array_equal(result["out"], expected, f"{shape} {accumulate}")


@pytest.mark.parametrize("target", ["ipu2", "ipu1"])
@pytest.mark.parametrize(("operands", "partials"), TYPES[:3])
def test_rows_as_long_as_a_stride_reaches(target, operands, partials):
    kernel = kernel_for(target, operands, partials)
    longest_k, longest_n = 4096 // kernel.operands.itemsize, 4096 // kernel.partials.itemsize
    for shape in [(1, 8, longest_k, kernel.width), (1, 8, kernel.depth, longest_n)]:
        result, expected = run_product(kernel, shape, accumulate=True)
        np.testing.assert_array_equal(result["out"], expected)


@pytest.mark.parametrize(("operands", "partials", "phases"), [("f2", "f2", 4), ("f4", "f4", 8)])
def test_the_amp_unit_takes_a_step_in_every_turn_of_the_stream(operands, partials, phases):
    kernel = kernel_for("ipu2", operands, partials)
    short, long = (
        run_product(kernel, (1, rows, 2 * kernel.depth, 48))[0].cycles for rows in (60, 120)
    )
    blocks_of_weights, more_rows = 2 * 3, 60
    assert long - short == blocks_of_weights * more_rows * phases


@pytest.mark.parametrize(("operands", "partials"), TYPES)
def test_the_planners_estimate_is_near_the_executed_cycles(operands, partials):
    kernel = kernel_for("ipu2", operands, partials)
    for shape in [(1, 50, 64, 32), (3, 20, 128, 48)]:
        cycles = run_product(kernel, shape)[0].cycles
        assert kernel.estimate(*shape) == pytest.approx(cycles, rel=0.1)


@pytest.mark.parametrize("target", ["ipu2", "ipu1"])
@pytest.mark.parametrize(("operands", "partials"), TYPES)
def test_every_variant_passes_the_checks(target, operands, partials):
    kernel, unused = kernel_for(target, operands, partials), np.empty(0)
    vertex = kernel.product_vertex(unused, unused, unused, (1, 1, kernel.depth, kernel.width))
    assert ipusim.check(vertex.program(kernel.target), target=target) == []


@pytest.mark.parametrize(("dtype", "depth"), [("u2", 16), ("u4", 8)])
@pytest.mark.parametrize("strips", [1, 5, 6, 7, 20])
def test_transposing_moves_bits_unchanged(dtype, depth, strips):
    size = np.dtype(dtype).itemsize
    panel = np.random.default_rng(0).integers(0, 256**size, (depth, strips * 8 // size), dtype)
    kernel = kernel_for("ipu2", f"f{size}", "f4")
    result = run(kernel.transpose_vertex(panel, panel.T.copy(), panel.shape[1]), IPU2, **STRICT)
    np.testing.assert_array_equal(result["out"], panel.T)


@pytest.mark.parametrize(("total", "partials"), [*TYPES, ("f4", "f2")])
@pytest.mark.parametrize(("parts", "units"), [(2, 1), (3, 6), (2, 7), (11, 40)])
def test_summing_partials(total, partials, parts, units):
    terms = small_integers((parts, units * (1 if total == "i4" else 4)), partials)
    kernel, out = kernel_for("ipu2", partials, partials), np.empty(terms.shape[1], total)
    result = run(kernel.sum_vertex(terms, out, out.dtype, parts, out.size), IPU2, **STRICT)
    np.testing.assert_array_equal(result["out"], terms.sum(axis=0))
