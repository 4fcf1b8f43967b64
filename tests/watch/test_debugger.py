"""Stepping, breakpoints, watchpoints and looking, from Python and from the command line."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import Debugger
from ipusim._cli.main import main
from tests.support.vertices import INCREMENT, supervisor, worker

u4 = np.uint32
STATE = {"x": np.arange(4, dtype=u4), "n": u4(4), "step": u4(10)}


def increment(**keywords):
    return Debugger(ipusim.assemble(text=INCREMENT), state=STATE, **keywords)


def test_stepping_by_instruction_and_by_cycle():
    debugger = increment()
    assert debugger.halt[:3] == ("start", 6, "worker 0")
    assert (debugger.step().line, debugger.step(2).line, debugger.cycle) == (3, 5, 24)
    assert debugger.register("m1") == 4
    assert (debugger.step_cycles(1).line, debugger.register("$m1")) == (6, 3)
    assert (debugger.step_cycles(5).line, debugger.cycle) == (6, 30)
    assert debugger.step(1000).reason == "end"
    assert debugger.result["x"].tolist() == [10, 11, 12, 13]
    with pytest.raises(ipusim.UsageError, match="ended"):
        debugger.step()


@pytest.mark.parametrize("place", [7, "7", "<text>:7", "0x4c014"])
def test_a_breakpoint_stops_every_pass(place):
    debugger = increment()
    point = debugger.break_at(place)
    for value in range(2):
        halt = debugger.run()
        assert (halt.reason, halt.point, halt.line) == ("breakpoint", point, 7)
        assert debugger.register("m3") == value
    debugger.delete(point)
    assert debugger.run().reason == "end"


def test_breakpoints_and_steps_among_six_workers():
    debugger = Debugger(worker("nop\nhere: nop\nnop\nthere: nop"), kind="multi")
    debugger.break_at("here")
    debugger.break_at("there", context=4)
    first, second = debugger.run(), debugger.run()
    assert second.cycle == first.cycle + 1 and first.context != second.context
    assert debugger.step()[:3] == ("step", second.cycle + 6, second.context)
    assert debugger.run()[2::3] == ("worker 4", 5)
    assert debugger.step(5).reason == "exit"


def test_a_breakpoint_in_a_rpt_body_and_on_a_macro():
    program = worker(".macro TWO\nnop\nnop\n.endm\nnop\nTWO\nrpt 3, 0\n{ add $m0, $m0, 1\n fnop }")
    debugger = Debugger(program)
    debugger.break_at(7)
    debugger.break_at(10)
    seen = [(debugger.run().reason, debugger.register("m0")) for _ in range(5)]
    assert seen == [("breakpoint", 0), *(("breakpoint", n) for n in range(3)), ("end", 3)]


def test_a_watchpoint_stops_after_the_access():
    debugger = increment(tiles=3, tile=2)
    debugger.watch("x", 2)
    reading = debugger.watch("step", on="read")
    assert debugger.run()[::7] == ("watchpoint", reading)
    assert debugger.run().line == 8
    assert debugger.memory("x").tolist() == [10, 11, 12, 3]
    assert debugger.memory("step") == 10
    assert debugger.memory("x", "u16", 3).tolist() == [10, 0, 11]
    assert debugger.run().reason == "end"


def test_registers_as_integers_halves_and_floats():
    debugger = Debugger(worker("or $a0, $azero, 0xc0000000\nsetzi $a1, 0x3c00"))
    debugger.step(2)
    assert debugger.register("a0", "i32") == -(1 << 30)
    assert debugger.register("a0", np.float32) == -2
    assert debugger.register("a0:1", "half").tolist() == [0, -2, 1, 0]
    assert debugger.registers("f32")["a0"] == -2
    assert "a0" not in debugger.registers(context="supervisor")


def test_a_fault_leaves_the_last_instructions_and_the_calls():
    debugger = Debugger(
        worker("call $lr, g\n.type g, @function\ng: setzi $m0, 2\nld32 $m1, $m0, $mzero, 0")
    )
    assert debugger.run()[::5] == ("fault", 5)
    assert debugger.error.cause == "invalid_addr"
    assert [event.registers for event in debugger.history(1)] == [{"m0": 2}]
    assert [event.line for event in debugger.history()] == [2, 4]
    assert debugger.backtrace() == ["<text>:5:1 in g", "<text>:2:1 in f"]
    assert "worker 0" in debugger._repr_html_()


def test_the_sanitizer_and_the_cycle_limit_end_a_session():
    assert increment(sanitize=True, kind="multi").run().reason == "fault"
    debugger = Debugger(worker("1: bri 1b"), max_cycles=5000)
    assert (debugger.run().reason, debugger.error.cause) == ("fault", "cycle_limit")
    assert len(debugger.history(1000)) == 256


def test_a_supervisor_steps_over_its_workers_and_out_of_the_vertex():
    body = "setzi $m1, w\nrunall $m1, $m0, 0\nsync 0\nbr $lr\n.worker\nw: exitz $mzero"
    debugger = Debugger(supervisor(body), kind="supervisor")
    assert [debugger.step().line for _ in range(3)] == [3, 4, 5]
    assert debugger.step().reason == "end"


MOVES = st.tuples(st.sampled_from(["step", "step_cycles", "run"]), st.integers(1, 9))


@settings(max_examples=30)
@given(st.lists(MOVES, max_size=12), st.booleans())
def test_stopping_changes_nothing(moves, sanitize):
    program = worker(
        "get $m1, $WSR\nand $m1, $m1, 7\nld32 $m2, $m13, $mzero, 0\nld32 $m3, $m2, $mzero, 0\n"
        "here: f32oox $a0, $azero\nsetzi $m0, 65\ncall $lr, putchar\nget $m4, $COUNT_L\n"
        "stm32 $m4, $m2, $m1"
    )
    options = {"state": {"x": np.zeros(6, u4)}, "kind": "multi"}
    debugger = Debugger(program, sanitize=sanitize, **options)
    debugger.break_at("here")
    debugger.watch("x", on="access")
    for name, count in [*moves, *[("run", 0)] * 30]:
        if debugger.result is None and (name != "step" or debugger.backtrace()):
            debugger.run() if name == "run" else getattr(debugger, name)(count)
    plain = ipusim.run(program, echo=False, **options)
    assert debugger.result["x"].tolist() == plain["x"].tolist()
    assert (debugger.result.cycles, debugger.printed) == (plain.cycles, plain.printed)


@pytest.fixture
def session(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.S").write_text(INCREMENT)

    def run(text, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        fields = ["-f", "x=u32[4]", "-f", "n=u32:4", "-f", "step=u32:7"]
        return main(["debug", "a.S", *fields, *flags]), "".join(capsys.readouterr())

    return run


def test_a_session_on_the_command_line(session):
    status, text = session(
        "b a.S:8\nc; c  # twice\np $m3\nx x\npoints\nhelp\nr\nbt\nwhere\ndelete 1\nc\n"
    )
    assert status == 0
    assert text.count("breakpoint 1; ") == 2
    assert "worker 0 is at a.S:8: st32step" in text
    assert "increment: 126 cycles" in text


def test_a_fault_on_the_command_line(session):
    status, text = session("", "--sanitize", "--kind", "multi", "-c", "continue; history 2")
    assert status == 1 and "[race]" in text


@pytest.mark.parametrize(
    "command",
    [
        *("stop", "step 0", "step x", "step 1 2", "cycle -1", "break", "break nowhere", "break 99"),
        *("break 0x4c002", "break 7 9", "watch y", "watch x[4]", "watch x always", "watch 0x10"),
        *("delete 3", "context 6", "p $m16", "p $a1:0", "p $m0 f64", "x x[9]", "x x u8 9999999"),
        *(
            "history 0",
            "context 3; step",
            "c; c",
            "x 0xffffffffffffffffff",
            "r ,",
            "step " + "9" * 5000,
        ),
    ],
    ids=lambda command: command[:20],
)
def test_a_wrong_command_is_explained(session, command):
    status, text = session(command)
    assert status == 2 and "ipusim: error: " in text


@pytest.mark.parametrize(
    ("command", "shown"),
    [("x x[8] f32 4", "[8] 8.0 9.0 10.0 11.0"), ("x x[15]", "[15] 15.0"), ("x table[2]", "[2] 7")],
)
def test_memory_counts_from_the_index(command, shown, tmp_path, capsys):
    text = ".globl f\nf: setzi $m0, table\nexitz $m15\n.data\ntable: .long 5, 6, 7"
    (tmp_path / "a.S").write_text(text)
    assert main(["debug", str(tmp_path / "a.S"), "-f", "x=f32[16]:arange", "-c", command]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == shown


DIVIDE = (
    ".globl f\nf: nop\nuget $a1, $TAS\nget $m0, $DBG_DATA\nf32div $a0, $a0, $azero\nexitz $mzero"
)


def test_control_registers_that_are_set_take_effect():
    debugger = ipusim.Debugger(ipusim.assemble(text=DIVIDE))
    debugger.set_register("a0", 1.0)
    for name, value in (("TAS", 2.5), ("$dbg_data", 77), ("FP_CTL", 0xFFFFFFFF)):
        debugger.set_register(name, value)
    assert debugger.register("FP_CTL") == 0b111 | 1 << 19 | 1 << 20
    assert debugger.run().reason == "fault" and debugger.halt.instruction.startswith("f32div")
    assert (debugger.register("a1", "f32"), debugger.register("m0")) == (2.5, 77)


def test_a_control_register_can_be_watched():
    debugger = ipusim.Debugger(ipusim.assemble(text=DIVIDE))
    debugger.watch("$FP_STS")
    assert debugger.run().instruction.startswith("f32div")


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda d: d.watch("$PC"), r"\$PC cannot be watched; use step or break"),
        (lambda d: d.watch("$COUNT_L"), "cannot be watched; test it in a breakpoint"),
        (lambda d: d.set_register("PC", 0), r"\$PC cannot be set; .*\$FP_CTL"),
        (lambda d: d.register("FP_ICTL"), "belongs to the supervisor"),
        (lambda d: d.register("REPEAT_COUNT"), "cannot read or set"),
    ],
)
def test_what_cannot_be_done_to_a_control_register_is_named(call, complaint):
    with pytest.raises(ipusim.UsageError, match=complaint):
        call(ipusim.Debugger(ipusim.assemble(text=DIVIDE)))


def test_the_supervisor_steps_by_line():
    program = ipusim.assemble(text=".supervisor\n.globl f\nf: nop\nnop\nnop\nbr $lr")
    debugger = ipusim.Debugger(program, kind="supervisor")
    assert (debugger.step_line().line, debugger.step_over().line) == (4, 5)
