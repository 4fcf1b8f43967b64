"""The library's primitives against NumPy."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import tessellate as tl
from ipusim.tessellate import tile_map, tile_put_sharded
from tests.support.tile_arrays import (
    F16,
    F32,
    I32,
    ROWS_BY_ROWS,
    U32,
    assert_same,
    mapped,
    seeds,
    shard_shapes,
    small_integers,
    tile_lists,
)

numbers = st.sampled_from([F16, F32, I32, U32])

NAMED_AS_IN_NUMPY = "abs sign square exp exp2 expm1 sin cos tanh floor ceil cbrt"
# The oracle, and the range of its arguments.
FLOAT_FUNCTIONS = {
    **{name: (getattr(np, name), -4, 4) for name in NAMED_AS_IN_NUMPY.split()},
    **{name: (getattr(np, name), 0.01, 50) for name in ("sqrt", "log", "log1p")},
    "neg": (np.negative, -4, 4),
    "tan": (np.tan, -1.5, 1.5),
    "asin": (np.arcsin, -1, 1),
    "rsqrt": (lambda x: x**-0.5, 0.01, 50),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), -4, 4),
    "erf": (np.vectorize(math.erf), -4, 4),
    "round": (lambda x: np.trunc(x + np.copysign(0.5, x)), -4, 4),
    **{name: (f, -4, 4) for name, f in {"add": np.add, "sub": np.subtract}.items()},
    **{name: (f, -4, 4) for name, f in {"max": np.maximum, "min": np.minimum}.items()},
    "mul": (np.multiply, -4, 4),
    "atan2": (np.arctan2, -4, 4),
    "div": (np.divide, 0.5, 9),
    "rem": (np.fmod, 0.5, 9),
    "pow": (np.power, 0.5, 3),
}
INTEGER_FUNCTIONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": lambda x, y: (x.view(U32) >> y.view(U32)).view(I32),
    "div": lambda x, y: np.trunc(x / y).astype(I32),
    "rem": np.fmod,
}
REDUCTIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("name", FLOAT_FUNCTIONS)
def test_float_functions(name):
    oracle, least, most = FLOAT_FUNCTIONS[name]
    shape = (getattr(oracle, "nin", 1), 2, 301)
    values = np.random.default_rng(1).uniform(least, most, shape)
    for suffix, dtype, tolerance in (("", F32, 1e-6), ("_inplace", F16, 2e-3)):
        arguments = values.astype(dtype)
        result = mapped(name + suffix, (4, 1), *arguments)
        assert result.dtype == dtype
        expected = oracle(*arguments.astype(float))
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=1e-7)


@pytest.mark.parametrize("name", ["expm1", "log1p", "cbrt", "asin", "erf", "round"])
def test_formulas_at_the_edges(name):
    edges = [0, 1e-30, 1e-9, 1e-4, 0.49999997, 0.5, 0.6, 1, 2.5, 8388609, 1e30, np.inf, np.nan]
    x = np.float32([edges, np.negative(edges)])
    with np.errstate(all="ignore"):
        expected = FLOAT_FUNCTIONS[name][0](x.astype(float)).astype(F32)
    np.testing.assert_allclose(mapped(name, (0, 1), x), expected, rtol=1e-6)


def test_atan2_on_the_axes_and_at_infinity():
    y, x = np.meshgrid(*[np.float32([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan])] * 2)
    np.testing.assert_allclose(mapped("atan2", range(7), y, x), np.arctan2(y, x), rtol=1e-6)


@pytest.mark.parametrize("name", INTEGER_FUNCTIONS)
def test_integer_functions(name):
    x, y = small_integers(2, (2, 37), I32, 20), small_integers(3, (2, 37), U32, 20).view(I32) + 1
    assert_same(mapped(name, (0, 9), x, y), INTEGER_FUNCTIONS[name](x, y))


def test_primitives_with_parameters():
    x, tiles = np.float32([[0.5, 1.5, 2.5, -2], [1, 2, 3, np.inf]]), (0, 1)
    bits = x.view(I32)
    assert_same(mapped("round", tiles, x, rounding_method=1), np.rint(x))
    assert_same(mapped("is_finite_inplace", tiles, x), np.isfinite(x))
    assert_same(mapped("bitcast_convert_type", tiles, x, new_dtype=I32), bits)
    assert_same(mapped("population_count", tiles, bits), np.bitwise_count(x.view(U32)).astype(I32))
    assert_same(mapped("not", tiles, bits), ~bits)
    assert_same(mapped("not", tiles, x > 1), x <= 1)
    assert_same(mapped("select_n", tiles, x > 1, x, -x), np.where(x > 1, x, -x))
    least, most = np.float32([[[1], [2]], [[2], [3]]])
    assert_same(mapped("clamp", tiles, least, x, most), np.clip(x, least, most))
    for power in (-2, -1, 0, 1, 2, 5):
        np.testing.assert_allclose(mapped("integer_pow", tiles, x, y=power), x**power, rtol=1e-6)
    square = x.reshape(2, 2, 2)
    assert_same(mapped("reshape", tiles, x, new_sizes=(2, 2), dimensions=None), square)
    assert_same(mapped("transpose", tiles, square, permutation=(1, 0)), square.swapaxes(1, 2))
    assert_same(tl.tile_fill((3,), 2, F16, tiles), np.full((2, 3), 2, F16))
    assert_same(tl.tile_sharded_identity(F16, (7, 0, 3)), np.eye(3, dtype=F16))
    iota = tile_map("iota", dtype=F16, shape=(5, 3), dimension=0, tiles=tiles)
    assert_same(iota, np.indices((2, 5, 3))[1].astype(F16))


def test_a_primitive_is_a_name_or_has_one():
    x = np.float32([[1, 2]])
    for add in ("add", "add_p", tl.add_p, SimpleNamespace(name="add")):
        assert_same(mapped(add, [0], x, x), 2 * x)
    assert "scaled_add_p" in dir(tl) and not hasattr(tl, "unheard_of_p")


@settings(max_examples=30)
@given(tile_lists, shard_shapes(), st.data(), numbers, seeds)
def test_shards_broadcast(tiles, shape, data, dtype, seed):
    other = [data.draw(st.sampled_from([1, n])) for n in shape[data.draw(st.integers(0, 3)) :]]
    x = small_integers(seed, (len(tiles), *shape), dtype)
    y = small_integers(seed + 1, (len(tiles), *other), dtype)
    assert_same(
        mapped("sub", tiles, y, x),
        np.stack([b - a for a, b in zip(x[:, None], y, strict=True)])[:, 0],
    )
    assert_same(mapped("mul_inplace", tiles, x, y), np.stack(list(map(np.multiply, x, y))))


@settings(max_examples=20)
@given(tile_lists, st.integers(0, 70), st.sampled_from([F16, F32]), seeds)
def test_scaled_sums_and_rotations(tiles, length, dtype, seed):
    x, y = small_integers(seed, (2, len(tiles), length), dtype)
    cs = small_integers(seed + 1, (len(tiles), 2), dtype)
    c, s = cs[:, :1], cs[:, 1:]
    assert_same(mapped("scaled_add", tiles, x, y, c), x + c * y)
    assert_same(mapped("scaled_sub", tiles, x, y, c[:, 0]), x - c * y)
    u, v = tile_map(tl.rotation2d_p, *(tile_put_sharded(a, tiles) for a in (cs, x, y)))
    assert_same(u, c * x - s * y)
    assert_same(v, s * x + c * y)


@settings(max_examples=40)
@given(tile_lists, shard_shapes(1), st.data(), st.sampled_from(list(REDUCTIONS)), numbers, seeds)
def test_reductions_and_running_totals(tiles, shape, data, name, dtype, seed):
    x = small_integers(seed, (len(tiles), *shape), dtype, 1 if name == "prod" else 4)
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), unique=True))
    expected = REDUCTIONS[name].reduce(x, tuple(axis + 1 for axis in axes), dtype)
    assert_same(mapped(f"reduce_{name}", tiles, x, axes=axes), expected)

    axis, reverse = data.draw(st.integers(0, len(shape) - 1)), data.draw(st.booleans())
    flipped = (axis + 1,) * reverse
    expected = np.flip(REDUCTIONS[name].accumulate(np.flip(x, flipped), axis + 1, dtype), flipped)
    assert_same(mapped(f"cum{name}", tiles, x, axis=axis, reverse=reverse), expected)


def test_long_empty_and_logical_reductions():
    for dtype, length in ((F16, 385), (F32, 5001), (I32, 777), (F32, 0)):
        x = small_integers(4, (2, length), dtype)
        assert_same(mapped("reduce_sum", (0, 1), x, axes=(0,)), x.sum(1, dtype))
    flags = np.array([[[0, 0], [0, 1], [1, 1]]], bool)
    assert_same(mapped("reduce_or", [0], flags, axes=[1]), flags.any(2))
    assert_same(mapped("reduce_and", [0], flags, axes=[-1]), flags.all(2))


@settings(max_examples=40)
@given(tile_lists, shard_shapes(1), st.integers(0, 15), st.sampled_from("efIBh?"), st.data(), seeds)
def test_gather_and_scatter(tiles, shape, count, dtype, data, seed):
    table = small_integers(seed, (len(tiles), *shape), dtype)
    updates = small_integers(seed + 1, (len(tiles), count, *shape[1:]), dtype, 1)
    indices = np.random.default_rng(seed).integers(-1, shape[0] + 1, (len(tiles), count), I32)
    each = np.arange(len(tiles))[:, None]
    gathered = mapped("gather", tiles, table, indices[..., None], slice_sizes=(1, *shape[1:]))
    assert_same(gathered, table[each, indices.clip(0, shape[0] - 1)])

    updaters = {"scatter": lambda _, new: new}
    if dtype in "efI":
        updaters |= {"scatter-add": np.add, "scatter_mul": np.multiply}
        updaters |= {"scatter_max": np.maximum, "scatter_min": np.minimum}
    name, expected = data.draw(st.sampled_from(list(updaters))), table.copy()
    for (tile, place), row in np.ndenumerate(indices):
        if 0 <= row < shape[0]:
            expected[tile, row] = updaters[name](expected[tile, row], updates[tile, place])
    operands = [tile_put_sharded(a, tiles) for a in (table, indices.view(U32), updates)]
    assert_same(tile_map(name, *operands), expected)
    assert_same(operands[0], table)


def test_indexing_a_slice_that_starts_within_a_word():
    data = np.arange(20, dtype=F16).reshape(2, 10)
    table = tile_put_sharded(data, (0, 1))[:, 1:9].tile_reshape((4, 2))
    indices = tl.tile_put_replicated(np.uint32([3, 2**31]), (0, 1))
    numbers = SimpleNamespace(offset_dims=(1,), collapsed_slice_dims=(0,), start_index_map=(0,))
    gathered = tile_map("gather", table, indices, dimension_numbers=numbers, unique_indices=False)
    assert_same(gathered, np.stack([data[:, 7:9]] * 2, axis=1))


@settings(max_examples=40)
@given(
    tile_lists,
    st.tuples(st.integers(1, 2), *[st.sampled_from([0, 1, 1, 3, 8, 16, 21, 32])] * 3),
    st.permutations("bmk"),
    st.permutations("bnk"),
    st.sampled_from([(F16, F16), (F16, F32), (F32, F32), (I32, I32)]),
    seeds,
)
def test_dot_general(tiles, sizes, left, right, dtypes, seed):
    length = dict(zip("bmnk", sizes, strict=True))
    x = small_integers(seed, (len(tiles), *map(length.get, left)), dtypes[0])
    y = small_integers(seed + 1, (len(tiles), *map(length.get, right)), dtypes[0])
    numbers = [([left.index(axis)], [right.index(axis)]) for axis in "kb"]
    expected = np.einsum(f"t{''.join(left)},t{''.join(right)}->tbmn", x, y, dtype=float)
    options = {"dimension_numbers": numbers, "preferred_element_type": dtypes[1]}
    assert_same(mapped("dot_general", tiles, x, y, **options), expected.astype(dtypes[1]))


@pytest.mark.parametrize(("m", "k", "n"), [(3, 1500, 5), (2, 8, 1100)])
def test_rows_longer_than_a_stride(m, k, n):
    x, w = small_integers(5, (1, m, k), F32), small_integers(6, (1, n, k), F32)
    product = mapped("dot_general", [0], x, w, dimension_numbers=ROWS_BY_ROWS)
    assert_same(product, x @ w.swapaxes(1, 2))


@pytest.mark.parametrize("vertex", tl.IpuConvVertexType)
def test_vectors_with_each_vertex_type(vertex):
    x = small_integers(7, (2, 500), F16)
    options = {"dimension_numbers": (([0], [0]), ([], [])), "ipu_vertex_type": vertex}
    product = mapped("dot_general", (0, 1), x, x, precision=None, **options)
    assert_same(product, np.square(x, dtype=F32).sum(1).astype(F16))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x, i: tile_map("reduce_summ", x), "did you mean reduce_sum"),
        (lambda x, i: tile_map(np.add, x, x), "has a .name"),
        (lambda x, i: tile_map("add", x), r"takes \(x, y\)"),
        (lambda x, i: tile_map("add", x, 1.0), "not float"),
        (lambda x, i: tile_map("add", x, x, axis=0), "axis"),
        (lambda x, i: tile_map("add", x, x[::-1]), "inconsistent tile mappings"),
        (lambda x, i: tile_map("neg", x, tiles=(5, 6)), "inconsistent tile mappings"),
        (lambda x, i: tile_map("add", x, i), "dtypes float32 and uint32 differ"),
        (lambda x, i: tile_map("add", x, x[:, :2]), "broadcast"),
        (lambda x, i: tile_map("add_inplace", x[:, 0], x), "cannot replace"),
        (lambda x, i: tile_map("exp", i), "not uint32"),
        (lambda x, i: tile_map("fill", shape=(1,), fill_value=0, dtype=F32), "tiles="),
        (lambda x, i: tile_map("reduce_sum", x), "axes"),
        (lambda x, i: tile_map("reduce_sum", x, axes=(2,)), "tile axis is not counted"),
        (lambda x, i: tile_map("scaled_add", x, x, x), "one number"),
        (lambda x, i: tile_map("rotation2d", x, x, x), "cosine"),
        (lambda x, i: tile_map("gather", x, x), "indices"),
        (lambda x, i: tile_map("gather", x, i, slice_sizes=(1, 2)), "whole rows"),
        (lambda x, i: tile_map("gather", x, i, mode="fill"), "mode"),
        (lambda x, i: tile_map("gather", x, i, dimension_numbers=((0,), (1,), (1,))), "first axis"),
        (lambda x, i: tile_map("scatter_add", x, i, x), "updates"),
        (lambda x, i: tile_map("dot_general", x, x, dimension_numbers=(1, 1)), "summed axes"),
        (
            lambda x, i: tile_map("dot_general", x, x, dimension_numbers=((0, 1), ((), ()))),
            "differ",
        ),
        (lambda x, i: tile_map("bitcast_convert_type", x, new_dtype=F16), "bits"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    x, i = (tile_put_sharded(a, (0, 1)) for a in (np.ones((2, 3, 4), F32), np.ones((2, 1), U32)))
    with pytest.raises(ipusim.UsageError, match=words):
        mistake(x, i)


def test_the_names_of_the_operations_library_serve_too():
    x, y = np.float32([[1, 5]]), np.float32([[3, 2]])
    assert_same(mapped("maximum", [0], x, y), np.maximum(x, y))
    assert_same(mapped("minimum_inplace", [0], x, y), np.minimum(x, y))
    assert_same(mapped("less", [0], x, y), x < y)
    assert_same(mapped("sigmoid", [0], 0 * x), np.float32([[0.5, 0.5]]))


def test_the_primitive_may_be_a_keyword():
    assert_same(tile_map(primitive="iota", shape=3, dtype=I32, tiles=[0]), np.int32([[0, 1, 2]]))
