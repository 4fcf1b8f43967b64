"""Vertices: their kinds, their fields, the copies made for them, and their faults."""

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output
from ipusim._graph.ir.graph import add_vertices
from ipusim._graph.ir.regions import Regions, RowLists
from ipusim.graph import Engine, Execute, Graph, Repeat, Sequence
from tests.support.graphs import add_to, run, small_graph, step_types, total, variable, vertex


def state_seen(graph, words, fields, target_tile=0):
    """The words that a vertex finds in its state for `fields`."""
    out = variable(graph, "state", words, target_tile, np.uint32)
    state = {"out": Output(out), "words": np.uint32(words), **fields}
    return run(graph, vertex(graph, "show_state", state, target_tile)).read_tensor("state").tolist()


def test_fields_on_their_own_tile_need_no_exchange_or_copy():
    graph = small_graph()
    source, out = variable(graph, "x", 10, 3, values=range(10)), variable(graph, "out", (), 3)
    engine = run(graph, total(graph, source, out, tile=3))
    assert engine.read_tensor("out") == 45
    assert step_types(engine) == ["OnTileExecute"]


def test_fields_on_other_tiles_are_exchanged_before_and_after():
    graph = small_graph()
    x = variable(graph, "x", 4, [0, 1, 2, 1], values=[1, 2, 3, 4])
    engine = run(graph, add_to(graph, x, 10, tile=5))
    assert engine.read_tensor("x").tolist() == [11, 12, 13, 14]
    assert step_types(engine) == ["Sync", "DoExchange", "OnTileExecute", "Sync", "DoExchange"]


def test_all_three_kinds_share_a_tile():
    graph = small_graph()
    rows, counts = variable(graph, "rows", (4, 6)), variable(graph, "counts", (20, 2))
    step = graph.add_compute_set()
    for i in range(20):
        state = {"x": counts[i], "n": np.uint32(2), "amount": np.int32(i)}
        graph.add_vertex(step, "add_to", tile=0, state=state)
        if i < 4:
            codelet, kind = [("number_workers", "multi"), ("supervise", "supervisor")][i % 2]
            graph.add_vertex(step, codelet, tile=0, kind=kind, state={"out": Output(rows[i])})
    engine = run(graph, Repeat(2, Execute(step)))
    assert engine.read_tensor("rows").tolist() == [[1, 2, 3, 4, 5, 6]] * 4
    assert engine.read_tensor("counts").tolist() == [[2 * i, 2 * i] for i in range(20)]


def test_six_worker_vertices_run_at_once_and_a_seventh_waits():
    def cycles(vertices):
        graph = small_graph(1)
        x, step = variable(graph, "x", (vertices, 100)), graph.add_compute_set()
        for row in x:
            state = {"x": row, "n": np.uint32(100), "amount": np.int32(1)}
            graph.add_vertex(step, "add_to", tile=0, state=state)
        return run(graph, Execute(step)).cycles

    alone = 6 * (4 * 100 + 6)  # four instructions a word, and six around the loop
    assert alone < cycles(1) < alone + 50
    assert cycles(6) < alone + 150
    assert 2 * alone < cycles(7) < 2 * alone + 100


def test_compute_sets_start_in_the_same_phase_on_every_tile():
    graph = small_graph(40)
    stamps, step = variable(graph, "stamps", 40, np.arange(40)), graph.add_compute_set()
    delays = [add_to(graph, variable(graph, f"x{t}", t + 1, 0), 1, tile=t) for t in range(0, 40, 7)]
    for tile in range(40):
        graph.add_vertex(step, "stamp", tile, state={"out": Output(stamps[tile])})
    stamped = run(graph, Sequence(delays, Execute(step))).read_tensor("stamps")
    assert len(set(stamped)) > 1
    assert len(set(stamped % 6)) == 1


def test_an_input_sees_the_values_from_before_its_compute_set():
    graph = small_graph(1)
    x, step = variable(graph, "x", (12, 2), values=np.arange(24)), graph.add_compute_set()
    for i in range(12):
        state = {"x": Input(x[i - 1]), "out": Output(x[i]), "words": np.uint32(2)}
        graph.add_vertex(step, "copy_words", 0, state=state)
    found = run(graph, Execute(step)).read_tensor("x")
    np.testing.assert_array_equal(found, np.roll(np.arange(24).reshape(12, 2), 1, axis=0))


def test_vertices_that_write_halves_of_one_word_lose_nothing():
    graph = small_graph(1)
    source = variable(graph, "in", (6, 4), dtype=np.uint16, values=np.arange(1, 25))
    out, step = variable(graph, "out", 6, dtype=np.uint16), graph.add_compute_set()
    for i in range(6):
        state = {"x": Input(source[i]), "out": Output(out[i], align=4), "words": np.uint32(1)}
        graph.add_vertex(step, "copy_words", 0, state=state)
    assert run(graph, Execute(step)).read_tensor("out").tolist() == [1, 5, 9, 13, 17, 21]


def test_vertices_on_a_tile_share_one_copy_of_an_input():
    graph = small_graph(2)
    source, out = variable(graph, "x", 1000, 0, values=1), variable(graph, "out", (9, 2), 1)
    step = graph.add_compute_set()
    for i in range(9):
        state = {"x": Input(source[: 500 * (1 + i % 2)], layout="span"), "out": Output(out[i, 0])}
        graph.add_vertex(step, "total", 1, state=state)
    engine = run(graph, Execute(step))
    assert engine.read_tensor("out")[:, 0].tolist() == [500, 1000] * 4 + [500]
    assert engine.graph_profile()["exchanges"]["bytesReceivedByTile"] == [[0, 6000]]


def test_the_state_is_a_c_struct():
    graph = small_graph()
    x = variable(graph, "x", 5, dtype=np.float16)
    fields = {
        "flag": np.bool_(True),
        "half": np.float16(1),
        "x": Input(x, layout="span"),
        "again": Input("x", layout="short_span"),
        "scaled": Input(x, layout="scaled_ptr128"),
    }
    packed, pointer, count, short, scaled = state_seen(graph, 5, fields)
    assert (packed, count, short, scaled) == (0x3C000001, 5, pointer | 5 << 20, pointer >> 4)


@pytest.mark.parametrize("home", [0, 1])
def test_alignment_interleaving_elements_and_pins_are_honoured(home):
    graph = small_graph()
    variable(graph, "odd", 3)
    a, b, c = (variable(graph, name, 100, home) for name in "abc")
    fields = {
        "aligned": Input(a[2:], align=256),
        "interleaved": Input(b, interleaved=True),
        "first": Input(c[:50]),
        "second": InOut(c[50:], apart=["first", "interleaved"]),
        "pinned": Input(a, address=0x90008),
        "low": Input(a, layout="scaled_ptr64"),
    }
    aligned, interleaved, first, second, pinned, low = state_seen(graph, 6, fields)

    def element(address):
        return address >> 15 << 1 if address >= 0x80000 else address >> 14

    assert aligned % 256 == 0 and interleaved >= 0x80000 and pinned == 0x90008
    assert element(second) not in (element(first), element(interleaved))
    assert 0x4C000 < low << 3 < 0x80000


def test_lists_of_rows_and_arrays_of_the_vertexs_own():
    graph = small_graph()
    x, out = (
        variable(graph, "x", (4, 5), [0, 1, 2, 3], values=np.arange(20)),
        variable(graph, "o", 4),
    )
    step = graph.add_compute_set()
    lists = [[x[0], x[:, 1], x[1, :0]], x, [], [np.array([7, 8], np.int32), x[3, 4]]]
    for i, rows in enumerate(lists):
        state = {"rows": Input(rows, layout=("span", "span")), "out": Output(out[i])}
        graph.add_vertex(step, "total_rows", i % 2, state=state)
    assert run(graph, Execute(step)).read_tensor("o").tolist() == [10 + 34, 190, 0, 34]


def test_the_bulk_call_agrees_with_numpy():
    graph, data = small_graph(40), np.arange(600).reshape(20, 30)
    x = variable(graph, "x", data.shape, np.arange(20), values=data)
    sums, pairs = (variable(graph, name, 40, np.arange(40)) for name in ("sums", "pairs"))
    lower = np.stack([np.arange(40) % 17, np.arange(40) % 23], axis=1)
    blocks, step = Regions.blocks(x, lower, lower + (3, 7)), graph.add_compute_set()
    state = {"x": Input(blocks, layout="span"), "out": Output(Regions.rows(sums))}
    add_vertices(graph, step, "total", np.arange(40), state=state)
    lists = RowLists(blocks.take(np.arange(80) // 2), np.arange(41) * 2)
    state = {"rows": Input(lists, layout=("span", "span")), "out": Output(Regions.rows(pairs))}
    add_vertices(graph, step, "total_rows", np.arange(40), state=state)
    engine = run(graph, Execute(step))
    expected = np.array([data[i : i + 3, j : j + 7].sum() for i, j in lower])
    assert engine.read_tensor("sums").tolist() == expected.tolist()
    assert engine.read_tensor("pairs").tolist() == (2 * expected).tolist()


def test_tiles_with_the_same_vertices_run_in_gangs_and_get_the_same_cycles():
    def simulate(lockstep):
        graph = small_graph(64)
        variable(graph, "uneven", 100, np.arange(100) % 7)
        x, step = variable(graph, "x", (64, 50), np.arange(64)), graph.add_compute_set()
        for tile in range(64):
            state = {"x": x[tile], "n": np.uint32(50), "amount": np.int32(tile)}
            graph.add_vertex(step, "add_to", tile, state=state)
        return run(graph, Execute(step), lockstep=lockstep)

    ganged, alone = simulate(True), simulate(False)
    assert (ganged.gang_share, alone.gang_share) == (1, 0)
    assert ganged.cycles == alone.cycles
    assert ganged.read_tensor("x")[:, -1].tolist() == list(range(64))


def test_every_worker_has_its_own_seeded_generator():
    def draws(seed):
        graph = small_graph(4)
        out, step = variable(graph, "out", 4, np.arange(4)), graph.add_compute_set()
        for tile in range(4):
            graph.add_vertex(step, "draw", tile, state={"out": Output(out[tile])})
        engine = run(graph, Execute(step), seed=seed)
        first = engine.read_tensor("out").tolist()
        engine.run()
        return first + engine.read_tensor("out").tolist()

    assert draws(1) == draws(1)
    assert len(set(draws(1) + draws(2))) == 16


def test_a_fault_names_its_vertex_compute_set_and_field():
    graph = small_graph()
    x, step = variable(graph, "x", 4), graph.add_compute_set("peeking")
    for number in range(12):
        state = {"data": Input(x), "offset": np.uint32(2 if number == 9 else 0)}
        graph.add_vertex(step, "peek", tile=2 + number % 2, state=state)
    with pytest.raises(ipusim.TileError, match="vertex 9 .'peek' on tile 3. of compute") as caught:
        run(graph, Execute(step))
    error = caught.value
    assert (error.cause, error.tile, error.field) == ("invalid_addr", 3, "data")
    assert (error.compute_set, error.vertex) == ("peeking", 9)


def test_a_fault_in_a_supervisor_vertexs_worker_names_that_vertex():
    graph = small_graph()
    out, step = variable(graph, "out", 6), graph.add_compute_set("supervised")
    for field in (Output(out), np.uint32(4), np.uint32(8)):
        graph.add_vertex(step, "supervise", 0, "supervisor", {"out": field})
    with pytest.raises(ipusim.TileError) as caught:
        run(graph, Execute(step))
    assert (caught.value.compute_set, caught.value.vertex) == ("supervised", 1)


def test_an_endless_vertex_stops_at_the_limit_and_the_engine_runs_again():
    graph = small_graph()
    x = variable(graph, "x")
    engine = Engine(graph, [vertex(graph, "spin", {}, tile=1), add_to(graph, x, 5, tile=1)])
    with pytest.raises(ipusim.TileError, match="'spin' on tile 1") as caught:
        engine.run(max_cycles=5000)
    assert caught.value.cause == "cycle_limit"
    engine.run(1)
    assert engine.read_tensor("x") == 5


def test_a_vertex_may_not_sync_with_the_host():
    graph = Graph(tiles_per_ipu=2)
    graph.add_codelets(text=".supervisor\n.globl meet\nmeet: sync 15\nbr $lr")
    with pytest.raises(ipusim.TileError, match="sync is not simulated") as caught:
        run(graph, vertex(graph, "meet", {}, kind="supervisor"))
    assert caught.value.cause == "unsupported"


def test_cpp_names_data_sections_and_printing(capsys):
    source = """
        .section .rodata
        greeting: .asciz "hello"
        .text
        .globl __runCodelet_demo__Greet___float
        __runCodelet_demo__Greet___float:
            mov $sp, $m12
            setzi $m0, greeting
            call $lr, puts
            exitz $mzero
    """
    graph = Graph(tiles_per_ipu=4)
    graph.add_codelets(text=source)
    graph.add_codelets(text=source)
    engine = run(graph, Repeat(2, vertex(graph, "demo::Greet<float>", {}, tile=2)))
    assert engine.printed == capsys.readouterr().out
    assert [(line[:8], line[-5:]) for line in engine.printed.splitlines()] == [
        ("[tile 2,", "hello")
    ] * 2
    assert engine.estimated == ("puts",)


def test_a_codelet_for_six_workers_on_one_worker_gets_a_warning():
    graph = small_graph()
    with pytest.warns(UserWarning, match='number_workers reads .* kind="multi"'):
        Engine(graph, vertex(graph, "number_workers", {"out": variable(graph, "out", 6)}))


def test_a_fault_from_the_wrong_kind_says_so():
    graph = small_graph()
    with pytest.raises(ipusim.TileError, match="if stamp is worker code"):
        run(graph, vertex(graph, "stamp", {"out": variable(graph, "out")}, kind="supervisor"))
