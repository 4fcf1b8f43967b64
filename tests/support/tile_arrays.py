"""What the tests of tile arrays share."""

import numpy as np
from hypothesis import strategies as st

from ipusim.tessellate import ipu_cycle_count, ipu_cycle_count_overhead, tile_map, tile_put_sharded

F16, F32, I32, U32 = map(np.dtype, ("f2", "f4", "i4", "u4"))
ROWS_BY_ROWS = (([1], [1]), ([], []))

# In any order, in several gangs, and with repeats.
tile_lists = st.lists(st.sampled_from([0, 1, 2, 33, 700, 1471]), min_size=1, max_size=4).map(tuple)
seeds = st.integers(0, 2**32 - 1)


def shard_shapes(least_axes=0, longest=7):
    return st.lists(st.integers(1, longest), min_size=least_axes, max_size=3).map(tuple)


def small_integers(seed, shape, dtype, most=4):
    """Sums and products of a few of these are exact in every dtype."""
    least = 0 if np.dtype(dtype).kind in "ub" else -most
    return np.random.default_rng(seed).integers(least, most + 1, shape).astype(dtype)


def mapped(primitive, tiles, *arrays, **parameters):
    out = tile_map(primitive, *(tile_put_sharded(a, tiles) for a in arrays), **parameters)
    assert out.tiles == tuple(tiles)
    return out.array


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def timed(work, *arrays):
    """The result of `work(*arrays)`, and its cycles on each tile of the first array."""
    *_, start = ipu_cycle_count(*arrays)
    result = work(*arrays)
    *_, end = ipu_cycle_count(*arrays)
    cycles = end.array.view(np.int64) - start.array.view(np.int64) - ipu_cycle_count_overhead()
    return result, cycles[:, 0]
