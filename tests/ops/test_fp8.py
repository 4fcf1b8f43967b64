"""Casts and products of FP8 on ipu21, against ml_dtypes and NumPy."""

import ml_dtypes
import numpy as np
import pytest

import ipusim
from ipusim import ops
from ipusim.graph import Engine, Graph, PrintTensor, Sequence

E4, E5 = TYPES = np.dtype(ml_dtypes.float8_e4m3fnuz), np.dtype(ml_dtypes.float8_e5m2fnuz)


def run(operation, *arrays, tiles=4, target="ipu21", sanitize=True, **options):
    """Returns the result and the cycles."""
    graph, main = Graph(target, tiles_per_ipu=tiles), Sequence()
    tensors = [graph.add_constant(array.dtype, array.shape, array) for array in arrays]
    for tensor in tensors:
        ops.map_tensor_linearly(graph, tensor)
    graph.create_host_read("result", operation(graph, *tensors, program=main, **options))
    engine = Engine(graph, main, sanitize=sanitize)
    engine.run()
    return engine.read_tensor("result"), engine.cycles


def cast(values, dtype, **options):
    return run(ops.cast, values, dtype=dtype, **options)[0]


def assert_same_bits(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.view(np.uint8), expected.view(np.uint8))


def every_number(dtype):
    codes = np.arange(256, dtype=np.uint8)
    return codes[codes != 0x80].view(dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("wide", [np.float16, np.float32])
def test_every_number_widens_and_comes_back(dtype, wide):
    values = every_number(dtype)
    assert_same_bits(cast(values, wide), values.astype(wide))
    assert_same_bits(cast(values.astype(wide), dtype.name), values)


@pytest.mark.parametrize("dtype", TYPES)
def test_singles_round_once_beside_every_tie(dtype):
    numbers = np.sort(every_number(dtype).astype(np.float32))
    ties = (numbers[1:] + numbers[:-1]) / 2
    values = np.concatenate([ties, *(np.nextafter(ties, np.float32(end)) for end in (-1e9, 1e9))])
    assert_same_bits(cast(values, dtype), values.astype(dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_what_is_too_large_saturates(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    got = cast(np.float32([65000, -1e30, np.inf, np.nan, -1e-30]), dtype)
    assert_same_bits(got, np.array([largest, -largest, np.nan, np.nan, 0]).astype(dtype))


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 5, 26, 27])
def test_any_length_is_cast_with_no_stray_access(size):
    values = np.arange(1, size + 1).astype(E4)
    for wide in (np.float16, np.float32):
        assert_same_bits(cast(values.astype(wide), E4, tiles=1), values)
    assert_same_bits(cast(values, np.float16, tiles=1), values.astype(np.float16))


def test_a_tile_full_of_elements_is_cast():
    values = np.resize(every_number(E5), 560_003)
    options = {"tiles": 1, "target": "ipu21:memory_bytes=1785856", "sanitize": False}
    assert_same_bits(cast(values, np.float16, **options), values.astype(np.float16))


def test_other_types_go_through_floats():
    integers = np.arange(-200, 200, dtype=np.int32)
    assert_same_bits(cast(integers, E4), integers.astype(np.float32).astype(E4))
    values = every_number(E4)
    assert_same_bits(cast(values, np.int32), values.astype(np.float32).astype(np.int32))
    assert_same_bits(cast(values, E5), values.astype(np.float32).astype(E5))


@pytest.mark.parametrize(("left", "right"), [(E4, E4), (E5, E5), (E4, E5), (E5, E4)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 5), (40, 64, 48), (19, 200, 70)])
def test_products_of_small_integers_are_exact(left, right, shape):
    m, k, n = shape
    random = np.random.default_rng(shape)
    a, b = random.integers(-3, 4, (m, k)), random.integers(-3, 4, (k, n))
    got, _ = run(ops.matmul, a.astype(left), b.astype(right))
    assert_same_bits(got + 0, (a @ b).astype(np.float16))


def test_a_batch_of_transposed_operands_gives_singles_on_request():
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, (3, 50, 61)), random.integers(-3, 4, (3, 20, 50))

    def product(graph, a, b, program):
        a, b = a.transpose(0, 2, 1), b.transpose(0, 2, 1)
        return ops.matmul(graph, a, b, program, dtype=np.float32)

    got, _ = run(product, a.astype(E4), b.astype(E4), tiles=1)
    assert_same_bits(got + 0, (a.transpose(0, 2, 1) @ b.transpose(0, 2, 1)).astype(np.float32))


def test_a_large_product_takes_little_more_than_half_the_cycles_of_halves():
    a, b = np.ones((384, 256)), np.ones((256, 128))
    options = {"tiles": 1, "sanitize": False, "partials": np.float16}
    _, halves = run(ops.matmul, a.astype(np.float16), b.astype(np.float16), **options)
    _, quarters = run(ops.matmul, a.astype(E4), b.astype(E4), **options)
    assert 384 * 256 * 128 / 128 < quarters < 0.6 * halves


def test_what_cannot_take_fp8_says_so():
    x = np.ones((2, 2), E4)
    with pytest.raises(ipusim.UsageError, match="needs the target ipu21, and this is ipu2"):
        cast(x, np.float16, target="ipu2")
    with pytest.raises(ipusim.UsageError, match="needs the target ipu21"):
        run(ops.matmul, x, x, target="ipu2")
    for operation, other in ((ops.add, x), (ops.matmul, x.astype(np.float16))):
        with pytest.raises(ipusim.UsageError, match="convert it with ops.cast"):
            run(operation, x, other)
    with pytest.raises(ipusim.UsageError, match="float8_e4m3fnuz"):
        cast(x, ml_dtypes.float8_e4m3fn)


def test_a_tensor_takes_and_prints_numbers():
    graph = Graph("ipu21", tiles_per_ipu=1)
    x = graph.add_constant("float8_e4m3fnuz", 2, [0.3, -240])
    graph.set_tile_mapping(x, 0)
    engine = Engine(graph, PrintTensor("x", x))
    engine.run()
    assert engine.printed == "x: {0.3125,-240}\n"
