import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from ipusim._library.elementwise import OPERATIONS
from ipusim._library.kernel import EVERY_DTYPE
from ipusim.graph import Repeat, Sequence
from tests.support.ops import Bench, benches, shapes
from tests.support.ops_oracles import ELEMENTWISE, assert_matches, sample

dtypes = st.sampled_from(EVERY_DTYPE)


def narrowed(rng, shape):
    """A shape that broadcasts to this one."""
    kept = tuple(length if rng.random() < 0.6 else 1 for length in shape)
    return kept[rng.integers(len(shape) + 1) :] if rng.random() < 0.3 else kept


@pytest.mark.parametrize("name", ELEMENTWISE)
@settings(max_examples=4)
@given(benches(), shapes(), st.data())
def test_each_operation_agrees_with_numpy(name, bench, shape, data):
    operation, rng = OPERATIONS[name], bench.rng
    dtype = data.draw(st.sampled_from(operation.dtypes))
    sizes = [shape, *(narrowed(rng, shape) for _ in range(operation.arity - 1))]
    arrays = [sample(rng, dtype, size, name, index) for index, size in enumerate(sizes)]
    result = getattr(ops, name)(bench.graph, *map(bench.put, arrays), bench.program)
    assert_matches(name, bench.run(result), *arrays)


@settings(max_examples=40)
@given(benches(), shapes(), st.sampled_from(["f2", "f4", "i4"]))
def test_both_operands_broadcast(bench, shape, dtype):
    a, b = (sample(bench.rng, dtype, narrowed(bench.rng, shape)) for _ in "ab")
    assert_matches(
        "sub", bench.run(ops.sub(bench.graph, bench.put(a), bench.put(b), bench.program)), a, b
    )


@settings(max_examples=40)
@given(benches(), shapes(), st.sampled_from(["f2", "f4", "i4"]), st.booleans())
def test_in_place(bench, shape, dtype, swapped):
    a, b = sample(bench.rng, dtype, shape), sample(bench.rng, dtype, narrowed(bench.rng, shape))
    target, other, order = bench.put(a), bench.put(b), -1 if swapped else 1
    assert ops.sub(bench.graph, *[target, other][::order], bench.program, out=target) is target
    result, untouched = bench.run(target, other)
    assert_matches("sub", result, *[a, b][::order])
    np.testing.assert_array_equal(untouched, b)


def test_an_output_may_overlap_its_operands_in_any_way():
    bench, a = Bench(), np.arange(81, dtype="f2").reshape(9, 9)
    graph, program, t = bench.graph, bench.program, bench.put(a, "linear")
    ops.add(graph, t, t.T, program, out=t)
    ops.sub(graph, t[1:], t[:-1], program, out=t[1:])
    ops.mul(graph, t, t[0, 1], program, out=t)
    ops.add(graph, t[2], t[2], program, out=t[2])
    a = a + a.T
    a[1:] = a[1:] - a[:-1]
    a = a * a[0, 1]
    a[2] *= 2
    np.testing.assert_array_equal(bench.run(t), a)


def test_numbers_take_the_dtype_of_the_tensor():
    bench, a = Bench(), np.arange(1, 10, dtype="f2")
    graph, program, t, i = bench.graph, bench.program, bench.put(a), bench.put(a.astype("i4"))
    results = bench.run(
        ops.div(graph, 1, t, program),
        ops.scaled_add(graph, t, t, -0.1, program),
        ops.clip(graph, i, 2, np.float64(7), program),
        ops.greater(graph, 4, t, program),
    )
    expected = [1 / a, a + -0.1 * a, np.clip(a.astype("i4"), 2, 7), a < 4]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


@settings(max_examples=25)
@given(benches(), shapes(), dtypes)
def test_select(bench, shape, dtype):
    rng = bench.rng
    arrays = [sample(rng, each, narrowed(rng, shape)) for each in ("?", dtype, dtype)]
    result = bench.run(ops.select(bench.graph, *map(bench.put, arrays), bench.program))
    np.testing.assert_array_equal(result, np.where(*arrays), strict=True)


def test_select_between_numbers():
    bench = Bench()
    mask = bench.put([True, False, True])
    floats, integers = bench.run(
        *(ops.select(bench.graph, mask, a, 2, bench.program) for a in (0.5, 7))
    )
    np.testing.assert_array_equal(floats, np.float32([0.5, 2, 0.5]), strict=True)
    np.testing.assert_array_equal(integers, np.int32([7, 2, 7]), strict=True)


@pytest.mark.parametrize("source", EVERY_DTYPE, ids=str)
@settings(max_examples=2)
@given(benches(), shapes(least=1))
def test_cast_to_every_dtype(source, bench, shape):
    data = sample(bench.rng, source, shape)
    if source.kind == "f":
        data = np.abs(data)
    elif source.itemsize > 1:
        data = data >> (8 * source.itemsize - 15)
    tensor = bench.put(data)
    results = bench.run(*(ops.cast(bench.graph, tensor, to, bench.program) for to in EVERY_DTYPE))
    for result, to in zip(results, EVERY_DTYPE, strict=True):
        np.testing.assert_array_equal(result, data.astype(to), strict=True)


def test_casts_at_the_edges_follow_the_chip():
    bench = Bench()
    floats = bench.put(np.float32([-2.7, 3e9, 1e6, np.nan]))
    integers = bench.put(np.uint32([2**32 - 1, 2**24 + 1]))
    pairs = [(floats, "i4"), (floats, "f2"), (integers, "f4")]
    whole, halves, wide = bench.run(
        *(ops.cast(bench.graph, *pair, bench.program) for pair in pairs)
    )
    assert whole.tolist() == [-2, -(2**31), 10**6, -(2**31)]
    np.testing.assert_array_equal(halves, np.float16([-2.7, 65504, 65504, np.nan]))
    assert wide.tolist() == [2**32, 2**24]


@settings(max_examples=25)
@given(benches(), shapes(), dtypes, st.booleans())
def test_fill(bench, shape, dtype, from_tensor):
    tensor = bench.put(sample(bench.rng, dtype, shape))
    filler = sample(bench.rng, dtype, narrowed(bench.rng, shape) if from_tensor else ())
    ops.fill(
        bench.graph, tensor, bench.put(filler) if from_tensor else filler.item(), bench.program
    )
    np.testing.assert_array_equal(bench.run(tensor), np.broadcast_to(filler, shape), strict=True)


def test_empty_tensors_take_no_steps():
    bench = Bench()
    empty, row = bench.put(np.zeros((0, 3), "f4"), "linear"), bench.put(np.ones(3, "f4"))
    result = ops.add(bench.graph, empty, row, bench.program)
    assert result.shape == (0, 3)
    assert bench.run(row).tolist() == [1, 1, 1]
    assert bench.engine.cycles == 0


def test_steps_repeat_on_ipu1():
    bench, step = Bench(target="ipu1"), Sequence()
    total, ones = (bench.put(np.full(9001, n, "f4"), "linear") for n in (0, 1))
    ops.add(bench.graph, total, ones, step, out=total)
    bench.program.add(Repeat(5, step))
    assert (bench.run(total) == 5).all()


@pytest.mark.parametrize("target", ["ipu1", "ipu2"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_large_add_is_within_a_fifth_of_its_bound(target, dtype, in_place):
    """A tile issues once a cycle, and one instruction can load 8 bytes twice and store 8."""
    bench, bytes_per_tile = Bench(tiles=4, target=target), 32 * 1024
    a, b = (sample(bench.rng, dtype, 4 * bytes_per_tile // np.dtype(dtype).itemsize) for _ in "ab")
    x, y = bench.put(a, "linear"), bench.put(b, "linear")
    result = bench.run(ops.add(bench.graph, x, y, bench.program, out=x if in_place else None))
    np.testing.assert_array_equal(result, a + b)
    assert bytes_per_tile / 8 <= bench.engine.cycles <= 1.2 * bytes_per_tile / 8
