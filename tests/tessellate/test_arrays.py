"""Arrays on tiles: putting, viewing, moving and freeing them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import tessellate as tl
from ipusim.tessellate import TileShardedArray, tile_gather, tile_map, tile_put_sharded
from tests.support.tile_arrays import (
    F32,
    assert_same,
    mapped,
    seeds,
    shard_shapes,
    small_integers,
    tile_lists,
    timed,
)

dtypes = st.sampled_from(["f2", "f4", "i4", "u4", "i2", "u1", "?"])
QUARTER = np.zeros((1, 35_000), F32)  # four fit on a tile


@pytest.fixture
def device():
    yield tl.use_device()
    tl.use_device()


@settings(max_examples=25)
@given(tile_lists, shard_shapes(), dtypes, seeds)
def test_arrays_come_back_as_they_were_put(tiles, shape, dtype, seed):
    data = small_integers(seed, (len(tiles), *shape), dtype)
    for put in (tile_put_sharded, tl.tile_constant_sharded, TileShardedArray):
        x = put(data, tiles)
        assert (x.tiles, x.shape, x.tile_shape, x.dtype) == (tiles, data.shape, shape, data.dtype)
        assert (len(x), x.num_tiles, x.size) == (len(tiles), len(tiles), data.size)
        assert_same(x, data)
    for put in (tl.tile_put_replicated, tl.tile_constant_replicated):
        assert_same(put(data[0], tiles).array, np.stack([data[0]] * len(tiles)))
    assert_same(tl.tile_copy(x), data)


def test_wide_and_foreign_types_are_narrowed():
    assert_same(tile_put_sharded([[0.5, 1]], [3]), np.float32([[0.5, 1]]))
    assert_same(tl.tile_put_replicated(7, np.arange(2)), np.int32([7, 7]))
    assert_same(tile_put_sharded(np.array([1, 2], ">f4"), range(2)), np.float32([1, 2]))


@pytest.mark.parametrize("dtype", ["f2", "u1", "f4"])
@pytest.mark.parametrize(
    "key",
    [np.s_[1:], np.s_[::-2], np.s_[:, 1], np.s_[:2, 1:3], np.s_[:, 2, 1:4], np.s_[:, 1, 3]]
    + [np.s_[:, None], np.s_[...], np.s_[:, 1:1], np.s_[3:3]],
    ids=str,
)
def test_slices_are_views_that_primitives_can_use(key, dtype):
    data, tiles = np.arange(60).reshape(4, 3, 5).astype(dtype), (5, 0, 40, 5)
    part = tile_put_sharded(data, tiles)[key]
    assert part.tiles == tuple(np.array(tiles)[key[0] if isinstance(key, tuple) else key])
    assert_same(part, data[key])
    assert_same(tile_map("convert_element_type", part, new_dtype=F32), data[key].astype(F32))


def test_reshapes_and_joins_take_no_cycles():
    data = np.arange(18, dtype=F32).reshape(3, 1, 6)
    x, y = tile_put_sharded(data, (0, 1, 2)), tile_put_sharded(-data[:1], (9,))

    def rearrange(x):
        parts = [x[-1].squeeze(), y.reshape((-1, 6)), x[0].tile_reshape((-1,))]
        return tl.tile_data_barrier(TileShardedArray.concatenate(parts))

    joined, cycles = timed(rearrange, x)
    assert joined.tiles == (2, 9, 0) and not cycles.any()
    assert_same(tile_map("neg", joined), np.concatenate([-data[2], data[0], -data[0]]))
    assert [shard.tiles for shard in x] == [(0,), (1,), (2,)]
    assert y.squeeze().shape == (1, 6) and tl.tile_data_barrier(x, y) == (x, y)
    assert_same(pickle.loads(pickle.dumps(joined)), joined.array)


@settings(max_examples=25)
@given(tile_lists, tile_lists, shard_shapes(), dtypes, st.booleans(), seeds)
def test_gather_moves_shards(tiles, destinations, shape, dtype, copy, seed):
    data = small_integers(seed, (len(tiles), *shape), dtype)
    indices = np.random.default_rng(seed).integers(0, len(tiles), len(destinations))
    x = tile_put_sharded(data, tiles)
    for source in (x, data):
        moved = tile_gather(source, indices, destinations, copy=copy)
        assert moved.tiles == destinations
        assert_same(moved, data[indices])
    assert_same(tl.tile_put_replicated(x, destinations), np.stack([data] * len(destinations)))
    assert_same(tile_put_sharded(x, tiles[::-1]), data)


def test_only_shards_that_move_cost_cycles():
    x = tile_put_sharded(np.ones((2, 1000), F32), (0, 1))
    assert not timed(lambda x: tile_gather(x, [1, 0], [1, 0]), x)[1].any()
    assert timed(lambda x: tile_gather(x, [1, 0], [1, 0], copy=True), x)[1].min() >= 4000 / 8
    assert timed(lambda x: tile_gather(x, [1, 0], [0, 1]), x)[1].min() >= 4000 / 4


def test_memory_is_finite_and_freed_when_arrays_are_dropped(device):
    small = tile_put_sharded(np.float32([[1, 2]]), [7])
    kept = [tile_put_sharded(QUARTER + i, [7]) for i in range(4)]
    with pytest.raises(ipusim.OutOfMemory, match="tile 7") as while_putting:
        tile_put_sharded(QUARTER, [7])
    with pytest.raises(ipusim.OutOfMemory):
        tile_map("neg", kept[0])
    assert while_putting.value.tile == 7
    assert tile_put_sharded(QUARTER, [8]).size == QUARTER.size
    assert [x.array.max() for x in kept] == [0, 1, 2, 3]

    del kept[1:]
    ring = [tile_put_sharded(np.tile(QUARTER, 3), [7])]
    ring.append(ring)
    del ring
    assert (mapped("exp", [7], QUARTER) == 1).all()
    assert small.array.tolist() == [[1, 2]]


def test_small_arrays_leave_the_rest_of_a_tile_in_one_piece(device):
    small = [tile_put_sharded(np.float32([[i]]), [0]) for i in range(5)]
    assert tile_put_sharded(np.tile(QUARTER, 4), [0]).size == 140_000
    assert [x.array.item() for x in small] == list(range(5))


def test_in_place_needs_no_second_copy_and_old_values_stay(device):
    x = tile_put_sharded(np.tile(QUARTER, 3), [0])
    one = tile_put_sharded(np.float32([1]), [0])
    for _ in range(3):
        x = tile_map("add_inplace", x, one)
    assert (x.array == 3).all()

    before = tile_put_sharded(np.float32([[1, 2], [3, 4]]), [1, 2])
    after = tile_map("mul_inplace", before[1], before[1])
    assert after.array.tolist() == [[9, 16]] and before[:, 1].array.tolist() == [2, 4]
    assert tile_map("add", before[1], after).array.tolist() == [[12, 20]]
    twice = TileShardedArray.concatenate([after, after])
    assert tile_map("neg_inplace", twice).array.tolist() == [[-9, -16]] * 2


def test_huge_shards_are_refused_at_once():
    with pytest.raises(ipusim.OutOfMemory):
        tl.tile_fill((10**6, 10**6), 0, F32, [0])
    with pytest.raises(ipusim.OutOfMemory):
        tl.tile_put_replicated(np.zeros(200_000, F32), range(1472))


def test_devices(device):
    assert tl.devices("ipu") == [device] and not device.is_ipu_model
    assert (device.num_tiles, device.tile_clock_frequency) == (1472, 1.85e9)
    old = tile_put_sharded(np.float32([1]), [1471])
    mk1 = tl.use_device("ipu1")
    assert (mk1.target, mk1.num_tiles, mk1.tile_clock_frequency) == ("ipu1", 1216, 1.6e9)
    assert tile_map("neg", old).array == -1
    with pytest.raises(ipusim.UsageError, match="no tile 1471"):
        tile_put_sharded(old.array, old.tiles)
    with pytest.raises(ipusim.UsageError, match="different devices"):
        tile_map("add", old, tile_put_sharded(old.array, [0]))


def test_threads_take_turns():
    def work(n):
        return mapped("square", (0, 1), np.full((2, 50), n, F32)).max()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(12))) == [n * n for n in range(12)]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: tile_put_sharded(x.array, (0, 1, 2)), "3 tiles"),
        (lambda x: tile_put_sharded(1.0, (0,)), "first axis"),
        (lambda x: tile_put_sharded(x.array, (0, -1)), "no tile -1"),
        (lambda x: tile_put_sharded(x.array, (0, 1.0)), "no tile 1.0"),
        (lambda x: tile_put_sharded(x.array, 2), "sequence"),
        (lambda x: tl.tile_put_replicated(x.array, ()), "empty"),
        (lambda x: tile_put_sharded([2**40], [0]), "does not fit"),
        (lambda x: tile_put_sharded([1j], [0]), "complex"),
        (lambda x: tile_put_sharded([[1], [2, 3]], [0, 1]), "not an array"),
        (lambda x: tile_gather(x, [2], [0]), "index 2"),
        (lambda x: tile_gather(x, [0], [0, 1]), "1 indices for 2"),
        (lambda x: x.reshape((3, 8)), "tile axis"),
        (lambda x: x.tile_reshape((5,)), "cannot reshape"),
        (lambda x: x[:, :, 1], "contiguous"),
        (lambda x: x[[0, 1]], "tile_gather"),
        (lambda x: x[2], "cannot index"),
        (lambda x: TileShardedArray.concatenate([x, x[:, 0]]), "differ"),
        (lambda x: tl.tile_data_barrier(x, x.array), "not ndarray"),
        (lambda x: tl.use_device("ipu9"), "unknown target"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(ipusim.UsageError, match=words):
        mistake(tile_put_sharded(np.zeros((2, 3, 4), F32), (0, 1)))


@settings(max_examples=4)
@given(seeds)
def test_no_call_disturbs_a_living_array(seed):
    random, living = np.random.default_rng(seed), []
    for _ in range(40):
        tiles = random.choice([0, 1, 2, 32], random.integers(1, 4))
        data = small_integers(random, (len(tiles), random.choice([1, 3, 50, 5000])), F32)
        living.append((tile_put_sharded(data, tiles), data))
        x, data = living[random.integers(len(living))]
        if (choice := random.integers(3)) == 0:
            living.append((tile_gather(x, [0] * len(tiles), tiles), data[[0] * len(tiles)]))
        else:
            living.append((tile_map(("neg", "neg_inplace")[choice - 1], x[-1]), -data[-1:]))
        living = [pair for pair in living if random.random() < 0.8]
        for x, data in living:
            assert_same(x, data)


def test_a_shape_may_be_given_length_by_length():
    array = tile_put_sharded(np.zeros((2, 12), np.float32), (0, 1))
    assert array.reshape(2, -1, 4).shape == array.tile_reshape(3, 4).shape == (2, 3, 4)
