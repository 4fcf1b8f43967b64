"""Graphs on Mk2's real fabric. Values come from NumPy, and cycles from the routes by arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import UsageError
from ipusim._graph.compiler import transposes
from ipusim.graph import Copy, Engine, Graph, If, Repeat, Sequence

MODES = ("scheduled", "executed")
DTYPES = (np.uint8, np.float16, np.int32, np.int64)


def mapped(graph, name, shape, tiles, dtype=np.int32):
    """Adds a variable whose rows lie on `tiles`, and which the host can write and read."""
    tensor = graph.add_variable(dtype, shape, name)
    graph.set_tile_mapping(tensor, tiles)
    graph.create_host_write(name, tensor)
    graph.create_host_read(name, tensor)
    return tensor


def numbered(tensor):
    return (np.arange(tensor.size) * 7 % 2039).astype(tensor.dtype).reshape(tensor.shape)


def run_both_ways(graph, program, inputs, **options):
    """Returns an engine that has run, and that executed exchanges would agree with in all."""
    engines = [Engine(graph, program, exchange=mode, **options) for mode in MODES]
    for engine in engines:
        for name, data in inputs.items():
            engine.write_tensor(name, data)
        engine.run()
    scheduled, executed = (engine.execution_profile()["simulation"] for engine in engines)
    assert (scheduled["timing"]["doExchange"], executed["timing"]["doExchange"]) == MODES
    assert scheduled["cycles"] == executed["cycles"]
    assert scheduled["byTile"] == executed["byTile"]
    for name in inputs:
        np.testing.assert_array_equal(*(engine.read_tensor(name) for engine in engines))
    return engines[1]


def copy(graph, source, destination, a, b, **options):
    """Runs a copy between views of the variables "a" and "b"."""
    inputs = {"a": numbered(a), "b": np.zeros(b.shape, b.dtype)}
    return run_both_ways(graph, Copy(source, destination), inputs, **options)


def exchange_cycles(engine):
    return np.array(engine.graph_profile()["exchanges"]["cyclesByTile"]).sum(axis=0)


@pytest.mark.parametrize(
    ("sender", "receiver", "select", "store"),
    [(0, 1, -28, 24), (46, 0, 19, 71), (0, 1286, -23, 29), (736, 100, 49, 109)],
)
@pytest.mark.parametrize("words", [1, 53, 5000])
def test_a_message_takes_its_route(sender, receiver, select, store, words):
    graph = Graph()
    a, b = mapped(graph, "a", words, sender), mapped(graph, "b", words, receiver)
    engine = copy(graph, a, b, a, b)
    np.testing.assert_array_equal(engine.read_tensor("b"), numbered(a))
    # The sender waits if the receiver could not select it in time.
    sent = max(0, -select)
    cycles = exchange_cycles(engine)
    assert (cycles[sender], cycles[receiver]) == (sent + words, sent + store + words + 6)


@given(st.integers(0, 2**32), st.sampled_from(DTYPES), st.sampled_from([2, 5, 40, 1472]))
@settings(max_examples=40, deadline=None)
def test_executed_and_scheduled_exchanges_agree_on_random_copies(seed, dtype, tiles):
    random = np.random.default_rng(seed)
    graph = Graph(tiles_per_ipu=tiles)
    used = random.choice(tiles, min(tiles, 12), replace=False)
    rows, width = random.integers(1, 60), random.choice([1, 2, 3, 8, 70, 300])
    a, b = (mapped(graph, name, (rows, width), random.choice(used, rows), dtype) for name in "ab")
    picked, placed = random.integers(rows, size=rows), random.permutation(rows)
    start, shift = sorted(random.integers(width, size=2))
    is_in_place = random.random() < 0.3
    source, destination = a[picked, shift:], (a if is_in_place else b)[placed]
    engine = copy(graph, source, destination[:, start : start + width - shift], a, b)
    expected = numbered(a) if is_in_place else np.zeros(b.shape, dtype)
    expected[placed, start : start + width - shift] = numbered(a)[picked, shift:]
    np.testing.assert_array_equal(engine.read_tensor("a" if is_in_place else "b"), expected)


@pytest.mark.parametrize(("tiles", "width"), [(3, 1), (9, 2), (200, 1), (200, 5)])
def test_the_modes_agree_on_crowded_exchanges(tiles, width):
    random, rows = np.random.default_rng(tiles), 3000
    graph = Graph()
    used = random.choice(1472, tiles, replace=False)
    a, b = (mapped(graph, name, (rows, width), random.choice(used, rows)) for name in "ab")
    picked = random.integers(rows // 3, size=rows)
    engine = copy(graph, a[picked], b, a, b)
    np.testing.assert_array_equal(engine.read_tensor("b"), numbered(a)[picked])
    assert engine.graph_profile()["programs"][-1]["memoryByInstruction"]["exchange"] > 0  # sendpicp


def test_the_modes_agree_in_loops_branches_and_on_two_chips():
    graph = Graph(ipus=2, tiles_per_ipu=4)
    a, b = (mapped(graph, name, (8, 9), np.arange(8), np.float16) for name in "ab")
    flag = mapped(graph, "flag", (), 1)
    step = Sequence(Copy(a[np.roll(np.arange(8), 1)], b), Copy(b, a))
    inputs = {"a": numbered(a), "b": numbered(b), "flag": np.int32(1)}
    engine = run_both_ways(graph, If(flag, Repeat(3, step)), inputs, sanitize=True)
    np.testing.assert_array_equal(engine.read_tensor("a"), np.roll(numbered(a), 3, axis=0))


def test_each_change_of_address_or_source_costs_a_cycle():
    def cycles(pick, tiles):
        graph = Graph(tiles_per_ipu=4)
        a, b = mapped(graph, "a", (200, 4), tiles), mapped(graph, "b", (100, 4), 3)
        return exchange_cycles(copy(graph, a[pick], b, a, b))[3]

    whole = cycles(slice(100), 0)
    assert cycles(slice(0, 200, 2), 0) == whole + 99
    # Tiles 0 and 1 have one route to tile 3.
    assert cycles(slice(100), np.arange(200) % 2) == whole + 99


def test_a_tile_sends_and_receives_at_once_unless_that_clashes():
    def cycles(destination_of):
        graph = Graph(tiles_per_ipu=2)
        a, b = (mapped(graph, name, (2, 2, 1000), np.arange(2)) for name in "ab")
        return exchange_cycles(copy(graph, a[::-1, 0], destination_of(a, b), a, b)).max()

    assert 1000 < cycles(lambda a, b: b[:, 1]) < 1100
    assert 2000 < cycles(lambda a, b: a[:, 1]) < 2200


def test_a_multicast_is_sent_once_even_to_overlapping_ranges():
    graph = Graph()
    a, b = mapped(graph, "a", 1100, 0), mapped(graph, "b", (100, 1000), 1 + 14 * np.arange(100))
    windows = np.arange(100)[:, None] + np.arange(1000)
    engine = copy(graph, a[windows.ravel()], b.flatten(), a, b)
    np.testing.assert_array_equal(engine.read_tensor("b"), numbered(a)[windows])
    assert engine.graph_profile()["exchanges"]["bytesSentByTile"][0][0] == 4 * 1099


def test_a_row_that_tiles_take_in_ragged_pieces_is_sent_only_a_few_times():
    graph, rows, width = Graph(), 200, 1001
    a = mapped(graph, "a", width, 0, np.float16)
    b = mapped(graph, "b", (rows * width // 700, 700), 1 + np.arange(286), np.float16)
    engine = copy(graph, a[np.arange(b.size) % width], b.flatten(), a, b)
    np.testing.assert_array_equal(engine.read_tensor("b").ravel(), np.tile(numbered(a), rows))
    assert exchange_cycles(engine).max() < 6 * width / 2


def test_all_to_all_keeps_the_ports_busy():
    graph, tiles = Graph(), 23 * np.arange(64)
    a, b = (mapped(graph, name, (64, 64, 100), tiles) for name in "ab")
    engine = copy(graph, a.transpose([1, 0, 2]), b, a, b)
    assert 6300 < exchange_cycles(engine).max() < 1.1 * 6300


def test_broadcasts_along_rows_and_columns_do_not_hold_each_other_up():
    side, words = 24, 50
    graph, tiles = Graph(), np.arange(side * side)
    a = mapped(graph, "a", (side * side, 2, words), tiles)
    b = mapped(graph, "b", (side * side, 2, side, words), tiles)
    row, column, other = np.ogrid[:side, :side, :side]
    picks = np.broadcast_arrays(2 * (row * side + other), 2 * (other * side + column) + 1)
    picked = np.stack(picks, axis=2).ravel()
    engine = copy(graph, a.reshape((-1, words))[picked].flatten(), b.flatten(), a, b)
    expected = numbered(a).reshape(-1, words)[picked].reshape(b.shape)
    np.testing.assert_array_equal(engine.read_tensor("b"), expected)
    assert exchange_cycles(engine).max() < 1.3 * 2 * side * words


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_transposing_copy_costs_more_than_a_plain_one(dtype):
    graph = Graph(tiles_per_ipu=2)
    a, b = mapped(graph, "a", (128, 128), 0, dtype), mapped(graph, "b", (128, 128), 1, dtype)
    plain, transposing = copy(graph, a, b, a, b), copy(graph, a.T, b, a, b)
    np.testing.assert_array_equal(transposing.read_tensor("b"), numbered(a).T)
    assert transposing.cycles > 2 * plain.cycles
    # It moves one block, and the receiver rearranges that.
    assert exchange_cycles(transposing).tolist() == exchange_cycles(plain).tolist()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("shape", "axes"), [((131, 70), (1, 0)), ((65, 3, 67), (2, 1, 0))])
def test_a_large_transpose_goes_by_blocks(monkeypatch, dtype, shape, axes):
    monkeypatch.setattr(transposes, "_MIN_ELEMENTS", 1000)
    graph = Graph(tiles_per_ipu=7)
    a = mapped(graph, "a", shape, np.arange(shape[0]) * 7 // shape[0], dtype)
    b = mapped(graph, "b", shape[::-1], np.arange(shape[-1]) % 5, dtype)
    engine = copy(graph, a.transpose(axes), b, a, b, sanitize=True)
    np.testing.assert_array_equal(engine.read_tensor("b"), numbered(a).transpose(axes))
    assert len(engine.graph_profile()["exchanges"]["cyclesByTile"]) == 2


def test_the_profile_shows_and_counts_each_tiles_code():
    graph = Graph()
    a, b = mapped(graph, "a", 3, 0), mapped(graph, "b", 3, 1286)
    engine = Engine(graph, Copy(a, b))
    lines = [line.split()[0] for line in engine.exchange_code(1286).splitlines()[2:]]
    assert lines == ["sync", "delayxpic", "delayxpic", "delaypic", "delay", "sync"]
    assert engine.exchange_code(5) == ""
    assert not ipusim.check(text=f".supervisor\n{engine.exchange_code(0)}br $lr")
    profile = engine.graph_profile()
    code = profile["exchanges"]["codeBytesByTile"][0]
    assert (code[0], code[1286], sum(code)) == (16, 24, 40)
    assert profile["memory"]["byCategory"]["internalExchangeCode"]["total"] == code
    by_kind = profile["programs"][-1]["memoryByInstruction"]
    assert (by_kind["receiveMux"], by_kind["send"], by_kind["total"]) == (8, 4, 40)
    assert sum(by_kind.values()) == 2 * 40


@pytest.mark.parametrize("mode", MODES)
def test_a_graph_with_no_room_for_its_exchange_warns_and_runs(mode):
    graph, size = Graph(tiles_per_ipu=2), 620 * 1024
    a, b = mapped(graph, "a", size, 0, np.uint8), mapped(graph, "b", size, 1, np.uint8)
    with pytest.warns(UserWarning, match="would not fit|not be executed") as caught:
        engine = Engine(graph, Copy(a[1:], b[:-1]), exchange=mode)
    assert len(caught) == 1 + (mode == "executed")
    engine.write_tensor("a", numbered(a))
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("b")[:-1], numbered(a)[1:])
    assert "would not fit" in engine.notes[0]


def test_exchange_code_that_overflows_a_tile_warns_and_runs():
    graph, order = Graph(tiles_per_ipu=2), np.random.default_rng(0).permutation(40_000)
    a, b = mapped(graph, "a", 40_000, 0), mapped(graph, "b", 40_000, 1)
    with pytest.warns(UserWarning, match="exchange code would not fit on 2 tiles"):
        engine = Engine(graph, Copy(a[order], b))
    engine.write_tensor("a", numbered(a))
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("b"), numbered(a)[order])


def test_the_code_reaches_all_the_memory_of_a_larger_variant():
    graph = Graph(ipusim.Target("ipu21", tiles=3, memory_bytes=1024 * 1024))
    a, b = (mapped(graph, name, (3, 120_000), np.arange(3)) for name in "ab")
    engine = copy(graph, a[[1, 2, 0]], b, a, b)
    np.testing.assert_array_equal(engine.read_tensor("b"), numbered(a)[[1, 2, 0]])


def test_only_known_routes_can_be_executed():
    with pytest.raises(UsageError, match="ipu1 is modelled and cannot be executed"):
        Engine(Graph("ipu1"), Sequence(), exchange="executed")
    larger = Graph(ipusim.Target("ipu2", tiles=2048))
    with pytest.raises(UsageError, match="at most 1,472 tiles"):
        Engine(larger, Sequence(), exchange="executed")
    assert Engine(larger, Sequence()).graph_profile()["exchanges"]["timing"] == "modelled"
    with pytest.raises(UsageError, match='"scheduled" or "executed", not \'run\''):
        Engine(Graph(), Sequence(), exchange="run")
