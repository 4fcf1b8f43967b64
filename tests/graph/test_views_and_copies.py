"""Views, mappings and copies, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ipusim import Input, Output
from ipusim.graph import Copy, Engine, Execute, Graph, Sequence, concat
from tests.support.graphs import run, small_graph, step_types, variable

DTYPES = [np.uint8, np.float16, np.int16, np.float32, np.int64]
SHAPES = arrays.array_shapes(min_dims=1, max_dims=3, max_side=11)


def random_view(draw, tensor, array, repeats):
    """The same chain of views of a tensor and of an array. `repeats` lets elements show twice."""
    kinds = ["index", "transpose", "reshape", "split", "pick"] + ["broadcast", "concat"] * repeats
    for kind in draw(st.lists(st.sampled_from(kinds), max_size=4)):
        if not array.ndim or not 0 < array.size < 2000:
            break
        axis = draw(st.integers(0, array.ndim - 1))
        before, length = (slice(None),) * axis, array.shape[axis]
        if kind == "index":
            key = draw(arrays.basic_indices(array.shape, min_dims=1, allow_newaxis=True))
            tensor, array = tensor[key], array[key]
        elif kind == "transpose":
            order = draw(st.permutations(range(array.ndim)))
            tensor, array = tensor.transpose(order), array.transpose(order)
        elif kind == "reshape":
            factors = [n for n in range(1, array.size + 1) if array.size % n == 0]
            rows = draw(st.sampled_from(factors))
            tensor, array = tensor.reshape(rows, -1), array.reshape(rows, -1)
        elif kind == "pick":
            key = (*before, draw(st.permutations(range(length))))
            tensor, array = tensor[key], array[key]
        elif kind == "broadcast":
            key, shape = (*before, None), (*array.shape[:axis], 3, *array.shape[axis:])
            tensor, array = tensor[key].broadcast_to(shape), np.broadcast_to(array[key], shape)
        else:
            cut = draw(st.integers(0, length))
            keys = [(*before, slice(cut, None)), (*before, slice(cut if kind == "split" else None))]
            tensor = concat([tensor[key] for key in keys], axis)
            array = np.concatenate([array[key] for key in keys], axis)
    return tensor, array


def random_variable(draw, graph, name, dtype, shape):
    """A variable with a random mapping, and the tile of each element."""
    tiles = st.integers(0, graph.num_tiles - 1)
    first = draw(tiles)
    tensor, expected = variable(graph, name, shape, first, dtype), np.full(math.prod(shape), first)
    graph.create_host_write(name, tensor)
    for _ in range(draw(st.integers(0, 3))):
        part, index = random_view(draw, tensor, np.arange(tensor.size).reshape(shape), False)
        tile = draw(tiles | arrays.arrays(np.int64, part.shape[:1], elements=tiles))
        graph.set_tile_mapping(part, tile)
        expected[index] = np.reshape(tile, (-1, *[1] * (index.ndim - 1))) if np.ndim(tile) else tile
    return tensor, expected


def random_bits(seed, dtype, size):
    return np.frombuffer(np.random.default_rng(seed).bytes(size * np.dtype(dtype).itemsize), dtype)


@settings(max_examples=250, deadline=None)
@given(st.data())
def test_random_views_mappings_and_copies_agree_with_numpy(data):
    draw = data.draw
    graph = small_graph(draw(st.sampled_from([1, 2, 5, 40])), ipus=draw(st.sampled_from([1, 2])))
    dtype = draw(st.sampled_from(DTYPES))
    tensors, values = {}, {}
    for seed, name in enumerate("ab"):
        tensors[name], tiles = random_variable(draw, graph, name, dtype, draw(SHAPES))
        values[name] = random_bits(seed, dtype, tensors[name].size).copy()
        found = np.full(len(tiles), -1)
        for tile, intervals in enumerate(graph.get_tile_mapping(tensors[name])):
            for begin, end in intervals:
                found[begin:end] = tile
        assert found.tolist() == tiles.tolist()
    initial = {name: array.copy() for name, array in values.items()}

    def view(repeats):
        name = draw(st.sampled_from("ab"))
        index = np.arange(tensors[name].size).reshape(tensors[name].shape)
        return (values[name], *random_view(draw, tensors[name], index, repeats))

    program = Sequence()
    for _ in range(draw(st.integers(1, 3))):
        (read, source, here), (written, destination, there) = view(True), view(False)
        assert (source.shape, destination.shape) == (here.shape, there.shape)
        size = min(here.size, there.size)
        source, destination = source.flatten()[:size], destination.flatten()[:size]
        written[there.ravel()[:size]] = read[here.ravel()[:size]]
        if draw(st.booleans()):
            program.add(Copy(source, destination))
            continue
        step, words = graph.add_compute_set(), -(-size * source.dtype.itemsize // 4)
        align = draw(st.sampled_from([4, 8, 32]))
        state = {
            "x": Input(source, align=align),
            "out": Output(destination, align=align),
            "words": np.uint32(words),
        }
        graph.add_vertex(step, "copy_words", draw(st.integers(0, graph.num_tiles - 1)), state=state)
        program.add(Execute(step))
    last, shown, index = view(True)
    graph.create_host_read("view", shown)

    engine = Engine(graph, program)
    for name, array in initial.items():
        engine.write_tensor(name, array)
    engine.run()
    for name, array in values.items():
        assert engine.read_tensor(name).tobytes() == array.tobytes()
    assert engine.read_tensor("view").tobytes() == last[index].tobytes()


@pytest.mark.parametrize("target", ["ipu1", "ipu2"])
@pytest.mark.parametrize("to_tile", [0, 1])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 8, 13, 40, 203, 1000])
def test_bytes_are_copied_exactly_at_every_pair_of_offsets(target, to_tile, size):
    graph = small_graph(2, target=target)
    width = size + 24 & -8
    data, background = (random_bits(seed, np.uint8, 64 * width).reshape(64, -1) for seed in (1, 2))
    source = graph.add_constant(np.uint8, data.shape, data)
    graph.set_tile_mapping(source, 0)
    # Far from the source, so that long rows load and store in one instruction.
    variable(graph, "gap", 40_000, 0, np.uint8)
    destination = variable(graph, "out", data.shape, to_tile, np.uint8, background)
    expected, pairs = background.copy(), []
    for row, (here, there) in enumerate(np.ndindex(8, 8)):
        expected[row, there : there + size] = data[row, here : here + size]
        pairs.append((source[row, here : here + size], destination[row, there : there + size]))
    engine = run(graph, Copy(*(concat(side) for side in zip(*pairs, strict=True))))
    np.testing.assert_array_equal(engine.read_tensor("out"), expected)
    assert ("DoExchange" in step_types(engine)) == bool(to_tile)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape, axes",
    [((129, 67), (1, 0)), ((3, 9001), (1, 0)), ((9001, 3), (1, 0)), ((7000, 2, 2), (0, 2, 1))]
    + [((40, 9, 24), (1, 0, 2)), ((30001,), (0,))],
)
def test_a_rearrangement_within_a_tile_needs_few_descriptors(dtype, shape, axes):
    graph = small_graph(1)
    data = random_bits(3, dtype, math.prod(shape)).reshape(shape)
    source = variable(graph, "in", shape, 0, dtype, data)
    out = variable(graph, "out", data.transpose(axes).shape, 0, dtype)
    engine = run(graph, Copy(source.transpose(axes), out))
    assert engine.read_tensor("out").tobytes() == data.transpose(axes).tobytes()
    assert engine.graph_profile()["memory"]["byCategory"]["copyDescriptor"]["total"][0] < 10_000


@pytest.mark.parametrize("key", [np.s_[:, :33], np.s_[::-1, 1:34], np.s_[:, 7:40], np.s_[:, 8:40]])
@pytest.mark.parametrize("dtype", DTYPES)
def test_strided_rows_within_a_tile(dtype, key):
    graph = small_graph(1)
    data = random_bits(4, dtype, 500 * 40).reshape(500, 40)
    out = variable(graph, "out", data[key].shape, 0, dtype)
    engine = run(graph, Copy(variable(graph, "in", data.shape, 0, dtype, data)[key], out))
    assert engine.read_tensor("out").tobytes() == data[key].tobytes()


def test_a_long_copy_between_memory_elements_moves_8_bytes_a_cycle():
    graph = small_graph(1)
    source = variable(graph, "in", 12_000, values=np.arange(12_000))
    variable(graph, "gap", 20_000)
    engine = run(graph, Copy(source, variable(graph, "out", 12_000)))
    assert engine.read_tensor("out").tolist() == list(range(12_000))
    assert 6000 < engine.cycles < 6300


def test_a_long_copy_whose_ends_agree_only_to_a_word_moves_4_bytes_a_cycle():
    graph = small_graph(1)
    source = variable(graph, "in", 12_001, values=np.arange(12_001))
    engine = run(graph, Copy(source[1:], variable(graph, "out", 12_000)))
    assert engine.read_tensor("out").tolist() == list(range(1, 12_001))
    assert 12_000 < engine.cycles < 12_300


@pytest.mark.parametrize("dtype", DTYPES)
def test_one_element_fills_a_view_in_every_replica(dtype):
    graph = small_graph(3, ipus=2, replication_factor=2)
    x = variable(graph, "x", (3, 1001), [0, 1, 2], dtype)
    graph.create_host_write("x", x)
    engine = Engine(graph, Copy(x[1, 7].broadcast_to((3, 997)), x[:, 3:-1]))
    data = random_bits(5, dtype, 2 * x.size).reshape(2, 3, -1).copy()
    engine.write_tensor("x", data)
    engine.run()
    data[:, :, 3:-1] = data[:, 1, 7, None, None].copy()
    assert engine.read_tensor("x").tobytes() == data.tobytes()


def test_views_of_a_huge_tensor_cost_nothing():
    graph = Graph()
    huge = graph.add_variable(np.float16, (20_000, 20_000), "huge")
    graph.set_tile_mapping(huge.T, 3)
    graph.set_tile_mapping(huge[5], 4)
    part = huge.T.flatten().broadcast_to((1000, huge.size))[999, 20_003:20_007]
    assert graph.get_tile_mapping(part)[3:5] == [[(0, 2), (3, 4)], [(2, 3)]]


def test_long_chains_of_views_do_not_exhaust_the_stack():
    graph = small_graph(1)
    source = variable(graph, "in", 6, values=np.arange(6))
    view, expected = source, np.arange(6)
    for _ in range(1500):
        view = concat([view[1:], view[:1]]).reshape(2, 3).T.flatten()
        expected = np.roll(expected, -1).reshape(2, 3).T.flatten()
    graph.create_host_read("view", view)
    assert run(graph, Sequence()).read_tensor("view").tolist() == expected.tolist()


def test_poplars_views_and_index_arrays():
    graph, data = small_graph(1), np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    t = variable(graph, "t", data.shape, values=data)
    pairs = [
        (t.slice(1, 3, axis=2), data[:, :, 1:3]),
        (t.slice((1, 1), (2, 3)), data[1:2, 1:3]),
        (t.broadcast(2, axis=1), np.tile(data, (1, 2, 1))),
        (t[:1, :, None].squeeze(), data[0]),
        (t.reinterpret(np.uint8), data.view(np.uint8)),
        (t.reinterpret(np.int64), data.view(np.int64)),
        (t[[1, 0], :, [3, 2]], data[[1, 0], :, [3, 2]]),
        (t[data % 5 == 0], data[data % 5 == 0]),
        (t[..., [-1]], data[..., [-1]]),
        (t[[]], data[[]]),
    ]
    for index, (view, _) in enumerate(pairs):
        graph.create_host_read(str(index), view)
    engine = run(graph, Sequence())
    for index, (_, expected) in enumerate(pairs):
        np.testing.assert_array_equal(engine.read_tensor(str(index)), expected, strict=True)


def test_a_clone_and_a_mapping_read_back_lie_on_the_same_tiles():
    graph = small_graph(3)
    first, second = variable(graph, "a", (3, 2), [2, 0, 2]), variable(graph, "b", 6)
    expected = [[(2, 4)], [], [(0, 2), (4, 6)]]
    graph.set_tile_mapping(second, graph.get_tile_mapping(first))
    for tensor in (first, second, graph.clone(first, dtype=np.float16)):
        assert graph.get_tile_mapping(tensor) == expected


def test_concat_takes_a_list_or_poplars_two_tensors():
    t = small_graph().add_variable(np.int32, (2, 3))
    assert concat(t, t).shape == concat([t, t]).shape == (4, 3)
    assert concat(t, t, 1).shape == concat([t, t], 1).shape == concat(t, t, axis=1).shape == (2, 6)


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[[True]],
        lambda t: t[None, ..., [True, False]],
        lambda t: t[np.ones((2, 2), bool)],
        lambda t: t.slice(1, 3),
        lambda t: t.slice(2, 1, axis=1),
        lambda t: t.slice((0, 0), (2, 4)),
        lambda t: t.slice((0, 0, 0), (1, 1, 1)),
    ],
)
def test_a_mask_or_a_slice_that_does_not_fit_is_refused(view):
    with pytest.raises(IndexError, match="'t'"):
        view(small_graph().add_variable(np.int32, (2, 3), "t"))
