"""The kernels alone, on the smaller chip: checked, then run with traps and the sanitizer on."""

import itertools

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output
from ipusim._base.target import find_target
from ipusim._library.checks import Checks
from ipusim._library.elementwise import OPERATIONS, elementwise_vertex, repeat_vertex, value
from ipusim._library.fused import Operand
from ipusim._library.random import distribution_operands
from ipusim._library.slices import Offset, Rows, slice_vertex
from ipusim._library.window import Windows, total_dtype, window_vertex
from tests.support.ops_oracles import ELEMENTWISE, assert_matches, sample

IPU1, IPU2 = find_target("ipu1"), find_target("ipu2")
F16, F32, I32, U32, BOOL = map(np.dtype, ("f2", "f4", "i4", "u4", "?"))
checked = set()


def run(vertex, target=IPU1, **options):
    program = vertex.program(target)
    if vertex.entry not in checked:
        assert ipusim.check(program) == []
        checked.add(vertex.entry)
    options = {"float_mode": "traps", "fill": np.float16(60000), "sanitize": True, **options}
    return ipusim.run(program, vertex.entry, vertex.state, kind="multi", **options)


def vector(array):
    return Operand("vector", array.dtype, array)


def compute(name, operands, dtype, count, **options):
    vertex = elementwise_vertex(name, operands, np.zeros(count, dtype), dtype, count, IPU1)
    return run(vertex, **options)["out"]


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_every_operation_in_every_dtype(name):
    rng, operation = np.random.default_rng(1), OPERATIONS[name]
    for dtype, count in itertools.product(operation.dtypes, (1, 79)):
        arrays = [sample(rng, dtype, count, name, index) for index in range(operation.arity)]
        result = dtype if operation.result is None else operation.result
        assert_matches(name, compute(name, list(map(vector, arrays)), result, count), *arrays)


@pytest.mark.parametrize("dtype", [F16, F32, BOOL])
def test_every_count_is_shared_out_and_leaves_its_neighbours_alone(dtype):
    name = "logical_xor" if dtype == BOOL else "sub"
    rng = np.random.default_rng(2)
    for count in range(54):
        a, b = sample(rng, dtype, 60), sample(rng, dtype, 60)
        vertex = elementwise_vertex(
            name, [Operand("output", dtype), vector(b)], a, dtype, count, IPU1
        )
        out = run(vertex)["out"]
        assert_matches(name, out[:count], a[:count], b[:count])
        np.testing.assert_array_equal(out[count:], a[count:])


@pytest.mark.parametrize("kinds", list(itertools.permutations(["vector", "scalar", "value"], 2)))
@pytest.mark.parametrize("dtype", [F16, I32])
def test_each_kind_of_operand_on_each_side(kinds, dtype):
    rng = np.random.default_rng(3)
    arrays = [sample(rng, dtype, 31 if kind == "vector" else 1, "div", 1) for kind in kinds]
    operands = [
        value(array[0]) if kind == "value" else Operand(kind, dtype, array)
        for kind, array in zip(kinds, arrays, strict=True)
    ]
    assert_matches("div", compute("div", operands, dtype, 31), *arrays)


def test_counts_beyond_the_repeat_counter_of_ipu1():
    count = 2 * 6 * 4200
    assert (compute("fill", [value(np.float32(3))], F32, count) == 3).all()


def paced_cycles(target, x, y, out, packs):
    """Subtracts at these addresses. If `out` is None, the result replaces x."""
    rng, count = np.random.default_rng(4), 4 * packs + 3
    a, b = sample(rng, F16, count), sample(rng, F16, count)
    first = vector(a) if out else Operand("output", F16)
    vertex = elementwise_vertex("sub", [first, vector(b)], a, F16, count, target)
    vertex.state["y"] = Input(b, address=y)
    vertex.state["out"] = Output(a, address=out) if out else InOut(a, address=x)
    if out:
        vertex.state["x"] = Input(a, address=x)
    result = run(vertex, target)
    np.testing.assert_array_equal(result["out"], a - b)
    return result.cycles


@pytest.mark.parametrize(
    ("x", "y", "out", "turns"),
    [
        (0x60000, 0x80000, 0x64000, 1),
        (0x80000, 0x60000, 0x64000, 1),
        (0x80000, 0x88000, 0x90000, 1),
        (0x80000, 0x82008, 0x60000, 1),  # the two banks of one element
        (0x80000, 0x60000, None, 1),
        (0x60000, 0x64000, 0x68000, 2),  # no input is interleaved
        (0x60000, 0x64000, None, 2),
        (0x80000, 0x82000, 0x60000, 2),  # the inputs share a bank
        (0x60000, 0x80000, 0x62000, 2),  # x shares a bank with the result
        (0x80000, 0x82000, 0x84008, 3),
    ],
)
def test_the_loop_is_the_best_that_the_placement_allows(x, y, out, turns):
    short, long = (paced_cycles(IPU2, x, y, out, packs) for packs in (300, 900))
    assert long - short == turns * 600


@pytest.mark.parametrize("target", [IPU1, IPU2])
def test_no_placement_makes_the_paced_loops_clash(target):
    rng = np.random.default_rng(5)
    for _ in range(60):
        packs = int(rng.integers(192, 260))
        gaps = rng.choice([0, 8, 16, 0x3000, 0x3800, 0x7000, 0x7800], 3) + 8 * (packs + 1)
        edge = target.interleaved_base + 0x4000 * int(rng.integers(-2, 2))
        x, y, out = map(
            int, rng.permutation(edge - 8 * rng.integers(0, 600) + gaps.cumsum() - gaps[0])
        )
        paced_cycles(target, x, y, out if rng.random() < 0.7 else None, packs)


@pytest.mark.parametrize("dtype", [F16, F32, BOOL])
def test_repeating_elements(dtype):
    source = sample(np.random.default_rng(6), dtype, 80)
    for count, period, phase in [(77, 3, 2), (9, 2, 0), (96, 8, 4), (50, 100, 70), (201, 7, 1)]:
        needed = source[: (count - 1 + phase) // period + 1]
        vertex = repeat_vertex(needed, np.zeros(count, dtype), dtype, count, period, phase)
        np.testing.assert_array_equal(
            run(vertex)["out"], source[(np.arange(count) + phase) // period]
        )


COMBINATIONS = {
    "add": np.sum,
    "mul": np.prod,
    "max": np.max,
    "min": np.min,
    "square_add": lambda rows, axis: np.square(rows).sum(axis),
}


@pytest.mark.parametrize("operation", COMBINATIONS)
@pytest.mark.parametrize("dtype", [F16, F32, I32, U32])
def test_windows(operation, dtype):
    rng, total = np.random.default_rng(7), total_dtype(dtype)
    for shape, windows in [
        ((2, 9, 8), Windows(5, 3, 2, -1)),
        ((3, 7, 3), Windows(1, 7, 7)),
        ((5, 59, 1), Windows(3, 29, 29)),
        ((7, 58, 1), Windows(2, 29, 29)),
        ((4, 6, 4), Windows(2, 3, 3)),
    ]:
        x = rng.choice([-2, -1, 1, 3], shape).astype(dtype)
        starts = windows.first + windows.stride * np.arange(windows.count)
        rows = [x[:, max(start, 0) : start + windows.size].astype(total) for start in starts]
        expected = np.stack([COMBINATIONS[operation](each, 1) for each in rows], 1).astype(total)
        vertex = window_vertex(operation, x, dtype, shape, windows, expected)
        np.testing.assert_allclose(run(vertex)["out"], expected, rtol=1e-6 * (total == F32))


@pytest.mark.parametrize("row_bytes", [1, 3, 2, 6, 4, 16])
def test_slices_and_updates(row_bytes):
    rng = np.random.default_rng(8)
    for size, index in itertools.product((1, 2, 29), (-5, 1, 2, 3, 99)):
        whole, part = (sample(rng, "u1", (3, rows, row_bytes)) for rows in (35, size))
        offset = Offset(np.array([index], I32), True, 35 - size)
        arguments = (Rows(whole, 35), Rows(part, size), offset, 3, row_bytes)
        start = np.clip(index, 0, 35 - size)
        sliced = run(slice_vertex(*arguments, update=False))["destination"]
        np.testing.assert_array_equal(sliced, whole[:, start : start + size])
        updated = run(slice_vertex(*arguments, update=True))["destination"]
        whole[:, start : start + size] = part
        np.testing.assert_array_equal(updated, whole)


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "deviation"),
    [("uniform", (2, 50), 26, 13.9), ("normal", (1, 2), 1, 2), ("bernoulli", (0.2,), 0.2, 0.4)],
)
def test_random_numbers(name, parameters, mean, deviation):
    for dtype in OPERATIONS[name].dtypes:
        operands = list(map(value, distribution_operands(Checks(name), name, dtype, *parameters)))
        numbers = compute(name, operands, dtype, 4001).astype(float)
        assert numbers.mean() == pytest.approx(mean, abs=0.1 * deviation)
        assert numbers.std() == pytest.approx(deviation, rel=0.05)
