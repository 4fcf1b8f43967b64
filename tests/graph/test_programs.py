"""Control flow, against the same programs run by Python."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import Output
from ipusim._control import steps
from ipusim._graph.ir.runs import OFFSET_BITS
from ipusim.graph import (
    Call,
    Copy,
    Engine,
    If,
    PrintTensor,
    Repeat,
    RepeatWhileFalse,
    RepeatWhileTrue,
    Sequence,
    Switch,
    Sync,
)
from tests.support.graphs import add_to, run, small_graph, step_types, total, variable, vertex

VARIABLES, LENGTH = 5, 4
ALL = (0, LENGTH)
OTHER = ("fill", 1, ALL, 9)

names, halves = st.integers(0, VARIABLES - 1), st.sampled_from([(0, 2), (2, 4), (0, 4), (0, 4)])
simple = st.one_of(
    st.tuples(st.just("fill"), names, halves, st.integers(0, 3)),
    st.tuples(st.just("fill"), names, halves, st.integers(0, 3)),
    st.tuples(st.just("copy"), names, names, halves),
    st.tuples(st.just("add"), names, halves),
    st.tuples(st.just("log"), names, halves),
)
blocks = st.recursive(
    st.lists(simple, max_size=4),
    lambda inner: st.lists(
        st.one_of(
            simple,
            st.tuples(st.just("repeat"), st.integers(0, 2), inner),
            st.tuples(st.just("while"), st.integers(0, 2), inner, inner),
            st.tuples(st.just("if"), names, inner, inner),
            st.tuples(st.just("switch"), names, inner, inner),
            st.tuples(st.just("twice"), inner, inner),
        ),
        max_size=5,
    ),
    max_leaves=6,
)


class Model:
    """Builds a program, and interprets it. Only `log` can be read by the host."""

    def __init__(self):
        self.graph = graph = small_graph(2)
        tiles = [[0] * 4, [0] * 4, [0] * 4, [0, 0, 1, 1], [1] * 4]
        self.tensors = [variable(graph, f"v{i}", LENGTH, tiles[i], read=False) for i in range(5)]
        self.log = variable(graph, "log", 64)
        self.values, self.logged = np.zeros((VARIABLES, LENGTH), np.int32), np.zeros(64, np.int32)

    def constant(self, shape, value):
        tensor = self.graph.add_constant(np.int32, shape, value)
        self.graph.set_tile_mapping(tensor, 1)
        return tensor

    def build(self, block):
        return Sequence([self.build_one(*step) for step in block])

    def build_one(self, kind, *given):
        graph, v, build = self.graph, self.tensors, self.build
        match kind, *given:
            case "fill", name, (a, b), value:
                return Copy(self.constant(b - a, value), v[name][a:b])
            case "copy", source, destination, (a, b):
                return Copy(v[source][a:b][::-1], v[destination][a:b])
            case "add", name, (a, b):
                return add_to(graph, v[name][a:b], 1)
            case "log", name, (a, b):
                shift = Copy(self.log[:-1], self.log[1:])
                return Sequence(shift, total(graph, v[name][a:b], self.log[0]))
            case "repeat", count, body:
                return Repeat(count, build(body))
            case "while", count, before, body:
                left = variable(graph, "left", read=False)
                loop = RepeatWhileTrue(
                    build(before), left, Sequence(add_to(graph, left, -1), build(body))
                )
                return Sequence(Copy(self.constant((), count), left), loop)
            case "if", name, then, otherwise:
                return If(v[name][0], build(then), build(otherwise))
            case "switch", name, one, default:
                return Switch(v[name][3], {1: build(one), 2: Sequence()}, build(default))
            case "twice", function, between:
                call = Call(build(function))
                return Sequence(call, build(between), call)

    def interpret(self, block):
        v = self.values
        for step in block:
            match step:
                case "fill", name, (a, b), value:
                    v[name, a:b] = value
                case "copy", source, destination, (a, b):
                    v[destination, a:b] = v[source, a:b][::-1].copy()
                case "add", name, (a, b):
                    v[name, a:b] += 1
                case "log", name, (a, b):
                    self.logged = np.append(v[name, a:b].sum(), self.logged[:-1])
                case "repeat", count, body:
                    self.interpret(body * count)
                case "while", count, before, body:
                    self.interpret((before + body) * count + before)
                case "if", name, then, otherwise:
                    self.interpret(then if v[name, 0] else otherwise)
                case "switch", name, one, default:
                    self.interpret({1: one, 2: []}.get(v[name, 3], default))
                case "twice", function, between:
                    self.interpret(function + between + function)


def run_with_dead_memory_overwritten(engine, index):
    """Before each step, all but the blocks that the compiler takes to be live become junk."""
    compiled, tiles = engine._compiled, engine._runner.tiles
    storage, called = compiled.storage, set()
    top = int((storage.addresses + storage.sizes).max() + 3) & -4

    def find_called(step, inside):
        called.update([step] * inside)
        for child in steps.children(step):
            find_called(child, inside or isinstance(step, steps.CallStep))

    def overwrite(step):
        if step in called:  # it has several positions
            return
        live = np.array([mask >> step.position & 1 for mask in compiled.lifetimes], bool)
        chunks = np.flatnonzero(live[storage.blocks])
        spans = storage.spans(chunks << OFFSET_BITS, storage.sizes[chunks])
        kept = np.empty(spans[:, 2].sum(), np.uint8)
        tiles.read_spans(spans, kept)
        tiles.fill(compiled.stacks.end, max(top - compiled.stacks.end, 0), 0x55555555)
        tiles.write_spans(spans, kept)

    find_called(compiled.programs[index], False)
    engine._controller.run(index, max_cycles=10**6, on_stop=pytest.fail, on_step=overwrite)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.sets(names), blocks, st.sets(names)), min_size=1, max_size=2))
@example([({0}, [("repeat", 2, [("log", 0, ALL), OTHER])], set())])
@example([({0}, [("while", 2, [("log", 0, ALL)], [OTHER])], set())])
@example([({0, 2}, [OTHER, ("switch", 0, [("fill", 2, ALL, 3)], [])], {2})])
@example([({2}, [OTHER, ("repeat", 0, [("fill", 2, ALL, 3)])], {2})])
@example([(set(), [OTHER, ("if", 4, [("fill", 2, ALL, 3)], [])], {2})])
@example([(set(), [OTHER, ("fill", 2, (0, 2), 3)], {2})])
@example([({2}, [], set()), (set(), [OTHER], {2})])
def test_random_programs_agree_with_python_while_their_variables_share_memory(parts):
    programs = [
        [("fill", name, (0, 4), name) for name in filled]
        + block
        + [("log", name, (0, 4)) for name in logged]
        for filled, block, logged in parts
    ]
    model = Model()
    engine = Engine(model.graph, [model.build(program) for program in programs])
    for index in [*range(len(programs))] * 2:
        run_with_dead_memory_overwritten(engine, index)
        model.interpret(programs[index])
        assert engine.read_tensor("log").tolist() == model.logged.tolist()


def test_repeat_while_false_runs_its_condition_once_more_than_its_body():
    graph = small_graph()
    flags = variable(graph, "flags", 5, 3, np.bool_, [0, 0, 0, 0, 1])
    tests, bodies = variable(graph, "tests"), variable(graph, "bodies")
    condition = Sequence(add_to(graph, tests, 1), Copy(flags[1:], flags[:-1]))
    engine = run(graph, RepeatWhileFalse(condition, flags[0], add_to(graph, bodies, 1)))
    assert (engine.read_tensor("tests"), engine.read_tensor("bodies")) == (4, 3)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_switch_takes_negative_cases_and_may_match_none(dtype):
    graph = small_graph()
    control, out = variable(graph, "control", 3, 2, dtype), variable(graph, "out")
    graph.create_host_write("control", control)
    switch = Switch(control[1], [(-1, add_to(graph, out, 1))])
    switch.add(127, add_to(graph, out, 10))
    engine = Engine(graph, switch)
    for value, expected in [(-1, 1), (127, 11), (0, 11)]:
        engine.write_tensor("control", [5, value, 5])
        engine.run()
        assert engine.read_tensor("out") == expected


def test_cycles_are_those_of_the_last_run_and_repeat_adds_none():
    graph = small_graph()
    step = add_to(graph, variable(graph, "x", 8), 1)
    engine = Engine(graph, [step, Repeat(10, step), Repeat(11, step), Sequence()])
    cycles = []
    for index in (0, 1, 2, 3, 0):
        engine.run(index)
        cycles.append(engine.cycles)
    once, ten, eleven, nothing, again = cycles
    assert (nothing, again) == (0, once)
    assert once <= eleven - ten <= once + 20
    assert engine.read_tensor("x")[0] == 23


def test_a_sync_makes_a_tile_wait_for_the_slowest():
    def stamp(*between):
        graph = small_graph(2, ipus=2)
        slow, out = add_to(graph, variable(graph, "x", 1000), 1), variable(graph, "out", 2, [1, 2])
        stamps = [vertex(graph, "stamp", {"out": Output(out[i])}, 1 + i) for i in (0, 1)]
        return (run(graph, Sequence(slow, *between, stamps)).read_tensor("out") > 24_000).tolist()

    assert stamp() == [False, False]
    assert stamp(Sync()) == [True, False]
    assert stamp(Sync("external")) == [True, True]


def test_an_endless_loop_stops_at_the_cycle_limit():
    graph = small_graph()
    engine = Engine(graph, RepeatWhileFalse(Sequence(), variable(graph, "never"), Sequence()))
    with pytest.raises(ipusim.TileError) as caught:
        engine.run(max_cycles=1e6)
    assert caught.value.cause == "cycle_limit"


def test_sequences_nest_to_any_depth():
    graph = small_graph()
    program, step = Sequence(), add_to(graph, variable(graph, "x"), 1)
    for _ in range(3000):
        program = Sequence(program, step)
    assert run(graph, program).read_tensor("x") == 3000


def test_print_tensor_has_poplars_format(capsys):
    graph = small_graph()
    x = variable(graph, "x", (2, 1, 2), [1, 2], np.float16, [1, 1.5, -2, 1024])
    prints = [PrintTensor("x", x), PrintTensor("row", x[1, 0]), PrintTensor(x[0, 0, 1])]
    engine = run(graph, Sequence(prints, PrintTensor("none", x[0, 0, :0])))
    expected = "x: {\n {\n  {1,1.5}\n },\n {\n  {-2,1024}\n }\n}\nrow: {-2,1024}\n1.5\nnone: {}\n"
    assert capsys.readouterr().out == engine.printed == expected
    assert "StreamCopy" in step_types(engine)


def test_later_changes_to_the_graph_do_not_reach_an_engine():
    graph = small_graph()
    x = variable(graph, "x", 2, values=[1, 2])
    program = Sequence(add_to(graph, x, 1))
    first = Engine(graph, program)
    graph.set_tile_mapping(x, 5)
    graph.set_initial_value(x[1], 7)
    program.add(add_to(graph, variable(graph, "y"), 1), add_to(graph, x, 1))
    second = run(graph, program)
    first.run()
    assert (first.read_tensor("x").tolist(), second.read_tensor("x").tolist()) == ([2, 3], [3, 9])
    assert first.graph_profile()["graph"]["numVertices"] == 1
