"""A vertex gets the same diagnoses, notes and checks in a graph as under `run`."""

import pytest

import ipusim
from ipusim.graph import Engine, Execute, Graph, Sequence

TOOLS = [{}, {"profile": True}, {"trace": True}, {"sanitize": True}]
with_any_tool = pytest.mark.parametrize("tools", TOOLS, ids=lambda tools: "".join(tools) or "plain")

SINE = "add $sp, $m12, 0\nsetzi $a0, 0\ncall $lr, sinf\n"
FRAME = "add $sp, $m12, -{0}\nst32 $mzero, $sp, $mzero, 0\nexitz $mzero"


def program(declares=None, **bodies):
    text = '#include "poplar/StackSizeDefs.hpp"\n'
    for name, body in bodies.items():
        text += f'.section .text.{name}, "ax", @progbits\n.globl {name}\n{name}:\n{body}\n'
    for name, size in (declares or {}).items():
        text += f"DEF_STACK_USAGE {size} {name}\n"
    return ipusim.assemble(text=text)


def engine_of(code, *programs, kind="worker", **options):
    """Each program is a string of entries, which share one compute set on tile 0."""
    graph = Graph(tiles_per_ipu=2)
    graph.add_codelets(code)
    steps = []
    for entries in programs:
        step = graph.add_compute_set(entries)
        for entry in entries:
            graph.add_vertex(step, entry, tile=0, kind=kind, state={})
        steps.append(Execute(step))
    return Engine(graph, [*steps, Sequence()], **options)


def error_of(function, *arguments, **keywords):
    with pytest.raises(ipusim.TileError) as caught:
        function(*arguments, **keywords)
    return caught.value


@with_any_tool
@pytest.mark.parametrize(
    ("body", "kind", "advice"),
    [
        (".supervisor\nsync 0\nbr $lr", "worker", 'run it with kind="supervisor"'),
        ("setzi $m0, 1\nsetzi $m1, 2", "worker", "ran off the end of the code"),
        (".supervisor\nsetzi $m0, 1", "supervisor", "a vertex ends with br $lr"),
        ("ld32 $m0, $mzero, $mzero, 0\nexitz $mzero", "multi", "is a field missing"),
        (".supervisor\nsync 15\nbr $lr", "supervisor", "this sync is not simulated"),
        ("1: bri 1b", "worker", "still running after 1,000 cycles"),
    ],
)
def test_a_fault_is_explained_alike(body, kind, advice, tools):
    code = program(f=body)
    alone = error_of(ipusim.run, code, kind=kind, max_cycles=1000, **tools)
    in_graph = error_of(engine_of(code, "f", kind=kind, **tools).run, max_cycles=1000)
    assert advice in str(alone) and advice in str(in_graph)
    assert (in_graph.cause, in_graph.line) == (alone.cause, alone.line)
    assert in_graph.line is not None
    assert (in_graph.compute_set, in_graph.vertex) == ("f", 0)
    assert (in_graph.trace is not None) == ("trace" in tools)


@with_any_tool
def test_a_run_reports_nothing_of_an_earlier_one(tools):
    code = program(f=SINE + "trap 0", g="exitz $mzero", h=SINE + "exitz $mzero")
    engine = engine_of(code, "f", "g", "h", **tools)
    engine.run(2)
    assert engine.estimated == ("sinf",) and "real cost of sinf" in engine.notes[0]
    error_of(engine.run, 0)
    assert (engine.estimated, engine.notes, engine.cycles) == ((), (), 0)
    engine.run(1)
    assert (engine.estimated, engine.notes) == ((), ())


@with_any_tool
def test_approximate_instructions_are_noted_for_the_program_that_has_them(tools):
    code = program(f="setzi $a0, 0\nf32exp $a0, $a0\nexitz $mzero", g="exitz $mzero")
    engine = engine_of(code, "f", "g", **tools)
    engine.run(0)
    assert engine.notes == ipusim.run(code, "f", **tools).notes
    assert "f32exp, whose results are approximate" in engine.notes[0]
    engine.run(1)
    assert engine.notes == ()


def test_a_lone_worker_that_reads_its_id_is_warned_of_and_noted():
    code = program(f="get $m0, $WSR\nexitz $mzero")
    with pytest.warns(UserWarning, match='pass kind="multi"') as caught:
        engine, result = engine_of(code, "f"), ipusim.run(code)
    engine.run()
    assert engine.notes == result.notes == (str(caught[0].message),)
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize("kind", ["worker", "multi"])
def test_each_vertex_of_a_compute_set_is_held_to_its_own_declared_stack(kind):
    code = program({"f": 256, "g": 16}, f=FRAME.format(256), g=FRAME.format(64))
    error = error_of(engine_of(code, "fg", kind=kind, sanitize=True).run)
    assert (error.cause, error.vertex) == ("stack_overflow", 1)
    assert "by 48 bytes" in str(error) and "DEF_STACK_USAGE" in str(error)
    engine_of(code, "fg", kind=kind, sanitize=True, stack_size=256).run()


def test_the_use_of_the_stacks_is_measured_for_each_run():
    code = program({"f": 256, "g": 64}, f=FRAME.format(256), g=FRAME.format(64))
    engine = engine_of(code, "f", "g", sanitize=True)
    for index, entry in enumerate("fg"):
        engine.run(index)
        assert engine.notes == ipusim.run(code, entry, sanitize=True).notes
    assert "was 64 of 1,024 bytes in a worker; g declares 64" in engine.notes[0]


def test_a_stack_holds_no_values_from_an_earlier_run():
    reads = "add $sp, $m12, -64\nld32 $m0, $sp, $mzero, 0\nbrz $m0, 1f\n1: exitz $mzero"
    engine = engine_of(program(f=FRAME.format(64), g=reads), "f", "g", sanitize=True)
    engine.run(0)
    assert error_of(engine.run, 1).cause == "uninitialised"


def test_a_full_trace_is_noted(monkeypatch):
    monkeypatch.setattr("ipusim._host.tools.MAX_EVENTS", 4)
    engine = engine_of(program(f="nop\n" * 20 + "exitz $mzero"), "f", trace=True)
    engine.run()
    assert len(engine.trace.events) == 4 and f"{engine.trace.dropped:,}" in engine.notes[0]
