import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim import ops
from ipusim.graph import Repeat, Sequence
from tests.support.ops import Bench, benches, shapes
from tests.support.ops_oracles import sample


def slice_and_update(bench, array, axes, sizes, offsets, layout=None):
    box = [slice(None)] * array.ndim
    for axis, size, offset in zip(axes, sizes, offsets.tolist(), strict=True):
        start = min(max(offset, 0), array.shape[axis] - size)
        box[axis] = slice(start, start + size)
    before = array[tuple(box)].copy()
    update = sample(bench.rng, array.dtype, before.shape)
    graph, program = bench.graph, bench.program
    tensor, offset = bench.put(array, layout), bench.put(offsets)
    part = ops.dynamic_slice(graph, tensor, offset, axes, sizes, program)
    ops.dynamic_update(graph, tensor, bench.put(update, layout), offset, axes, program)
    sliced, updated = bench.run(part, tensor)
    array[tuple(box)] = update
    np.testing.assert_array_equal(sliced, before, strict=True)
    np.testing.assert_array_equal(updated, array, strict=True)


@settings(max_examples=60)
@given(benches(), shapes(1, 3, 3000, 12_000), st.sampled_from(["f2", "f4", "i4", "?"]), st.data())
def test_slice_and_update_agree_with_numpy(bench, shape, dtype, data):
    rng = bench.rng
    axes = rng.permutation(len(shape))[: data.draw(st.integers(1, len(shape)))]
    sizes = [data.draw(st.integers(1, shape[axis])) for axis in axes]
    offsets = np.array(
        [rng.integers(-1, shape[a] - n + 2) for a, n in zip(axes, sizes, strict=True)]
    )
    slice_and_update(bench, sample(rng, dtype, shape), axes, sizes, offsets.astype("i4"))


@pytest.mark.parametrize(("size", "offset"), [(1, 345_677), (250_001, 70_001), (17, 2**32 - 1)])
def test_an_axis_longer_than_a_tile(size, offset):
    bench = Bench(tiles=32)
    array = sample(bench.rng, "f2", 400_003)
    slice_and_update(bench, array, [0], [size], np.uint32([offset]), "linear")


def test_a_loop_walks_over_rows():
    bench, step, table = Bench(), Sequence(), np.arange(35, dtype="f2").reshape(5, 7)
    graph, rows, index = bench.graph, bench.put(table), bench.put(np.uint32(0))
    row = ops.dynamic_slice(graph, rows, index, 0, 1, step)
    ops.add(graph, index, 1, step, out=index)
    following = ops.dynamic_slice(graph, rows, index, 0, 1, step)
    ops.dynamic_update(graph, rows, ops.add(graph, row, following, step), index, 0, step)
    bench.program.add(Repeat(4, step))
    np.testing.assert_array_equal(bench.run(rows), table.cumsum(0))
