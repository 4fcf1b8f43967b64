"""The debugger's commands that a user of gdb expects."""

import numpy as np
import pytest

import ipusim
from ipusim._cli.main import main

SOURCE = """\
#define ptr m0
#define left m1
#define VALUE $a0
#define LAST (1)
.globl halve
halve:
    ld32 $ptr, $mvertex_base, 0
    setzi $left, 3
loop:
    ld32 VALUE, $ptr, 0
    call $lr, half
    st32step VALUE, $mzero, $ptr+=, 1
    brnzdec $left, loop
    exitz $mzero
#undef left
#define left a1
half:
    ldconst $left, 0x3f000000
    f32mul $a0, $a0, $left
    f32mac $a0, $a0
    br $lr
"""
X = np.float32([2, 4, 6, 8])


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "halve.S").write_text(SOURCE)
    return lambda **keywords: ipusim.Debugger("halve.S", state={"x": X}, **keywords)


@pytest.fixture
def debug(start, capsys):
    def debug(commands, status=0):
        assert main(["debug", "halve.S", "-f", "x=f32[4]:2,4,6,8", "-c", commands]) == status
        return "".join(capsys.readouterr())

    return debug


def test_next_finish_and_until(start):
    debugger = start()
    assert [debugger.step_over().line for _ in range(6)] == [8, 10, 11, 12, 13, 10]
    assert debugger.run_until("half").line == 18
    assert (debugger.finish().reason, debugger.halt.line) == ("step", 12)
    assert [debugger.run_until().line for _ in range(2)] == [13, 14]
    assert debugger.finish().reason == "end"
    assert debugger.result.cycles == ipusim.run("halve.S", state={"x": X}).cycles


def test_next_stops_at_a_breakpoint_in_the_callee(start):
    debugger = start()
    debugger.run_until(11)
    point = debugger.break_at(19)
    assert (debugger.step_over().point, debugger.halt.line) == (point, 19)


def test_a_breakpoint_at_a_function_of_cpp():
    text = ".globl f\nf: call $lr, _Z5twicef; exitz $mzero\n_Z5twicef: br $lr"
    debugger = ipusim.Debugger(ipusim.assemble(text=text))
    debugger.break_at("twice")
    assert (debugger.run().line, debugger.finish().line) == (3, 2)


def test_finish_leaves_one_level_of_a_recursion():
    text = """.globl f
        f: mov $sp, $mworker_base; setzi $m0, 3; call $lr, down; exitz $mzero
        down: add $sp, $sp, -8; st32 $lr, $sp, 0; brz $m0, up
            add $m0, $m0, -1; call $lr, down
        up: ld32 $lr, $sp, 0; add $sp, $sp, 8; br $lr"""
    debugger = ipusim.Debugger(ipusim.assemble(text=text), stack_size=256)
    debugger.break_at("down", condition="$m0 == 2")
    debugger.run()
    assert len(debugger.backtrace()) == 3
    debugger.finish()
    assert len(debugger.backtrace()) == 2


@pytest.mark.parametrize(
    "options, values",
    [
        ({"condition": "$left == LAST"}, [3]),
        ({"condition": "VALUE > 1.5 && $m1 != 0"}, [2, 3]),
        ({"condition": "$a0 == 0x40000000"}, [2]),
        ({"condition": "$m1 < -1"}, []),
        ({"skip": 2}, [3, 4]),
        ({"condition": "$a0 >= 2", "skip": 2}, [4]),
    ],
)
def test_conditions_and_counts_hold_again_after_a_restart(start, options, values):
    debugger = start()
    debugger.break_at(12, **options)
    for _ in range(2):
        seen = []
        while debugger.run().reason == "breakpoint":
            seen.append(debugger.register("a0", "f32"))
        assert seen == values and debugger.result["x"].tolist() == [1, 2, 3, 4]
        assert debugger.restart()[:2] == ("start", 6)


def test_a_condition_that_fails_changes_no_step(start):
    plain, debugger = start(kind="multi"), start(kind="multi")
    debugger.break_at("loop", condition="$WSR == 9")
    debugger.watch("$m7")
    assert [debugger.step(n) for n in (2, 1, 9)] == [plain.step(n) for n in (2, 1, 9)]


@pytest.mark.parametrize(
    "name, dtype, line, values",
    [("$left", "i32", 13, [2, 1, 0]), ("$acc0", "f32", 20, [1, 5, 14, 30])],
)
def test_a_watchpoint_on_a_register(start, name, dtype, line, values):
    debugger = start()
    debugger.run_until(line)  # The very next instruction changes it.
    point, seen = debugger.watch(name), []
    while (halt := debugger.run()).reason == "watchpoint":
        assert (halt.point, halt.line) == (point, line)
        seen.append(debugger.register(name, dtype))
    assert seen[: len(values)] == values and halt.reason == "end"


def test_setting_changes_only_the_watched_tile(start):
    debugger = start(tiles=3, tile=1)
    debugger.set_memory("x", np.float32([10, 20]), index=2)
    debugger.run_until(12)
    debugger.set_register("VALUE", 7.0)
    debugger.run()
    assert debugger.result["x"].tolist() == [[1, 2, 3, 4], [7, 2, 5, 10], [1, 2, 3, 4]]


def test_a_name_has_the_meaning_of_its_place(debug):
    before, after = debug("until 10; p left; p LAST; until 20; p $left f32").split("halve.S:20")
    assert "$m1  0x00000003" in before and "LAST is 1" in before
    assert "$a1  0x3f000000  0.5" in after


@pytest.mark.parametrize(
    "commands, shown",
    [
        ("list", "     6  halve:\n>    7      ld32 $ptr, $mvertex_base, 0\n"),
        ("list half", ">   18      ldconst"),
        ("n; x $ptr f32 2", "[0] 2.0 4.0"),
        ("n; x $m0[3] f32", "[3] 8.0"),
        ("n; watch *$ptr; c", "watchpoint 1; cycle 66, worker 0 has issued halve.S:12"),
        ("b 12 0 after 1 if $left < 3; c; p VALUE f32", "$a0  0x40400000  3.0"),
        ("set x[1] = 1, 3; c", "1.0 0.5 1.5 4.0"),
        ("n; set *$m0 = f32:9; c", "4.5 2.0 3.0 4.0"),
        ("until loop; set $left = LAST; c", "1.0 2.0 6.0 8.0"),
        ("until 11; set VALUE = 9.0; c", "4.5 2.0 3.0 4.0"),
        ("n; set $a0 = @x; x VALUE f32 2", "[0] 2.0 4.0"),
        ("b 11; b 12; delete; info breakpoints", "there are none"),
        ("help n", "over any call"),
        ("c; restart; x x", "[0] 2.0 4.0 6.0 8.0"),
        ("until half; fin", "is at halve.S:12"),
        ("s 2; p $COUNT_L u32", "$COUNT_L  0x00000012   18"),
        ("control", "INV=0 DIV0=0 OFLO=0"),
        ("context s; control", "$FP_ICTL"),
    ],
)
def test_commands(debug, commands, shown):
    assert shown in debug(commands)


@pytest.mark.parametrize(
    "commands, message",
    [
        ("b loop if $m1", "a condition is a comparison"),
        ("print total", "for a C"),
        ("b loop if $m1 == 1 && $q == 2", "no register"),
        ("b loop if $a0:1 == 2", "is a group"),
        ("b loop 0 1", "use: break"),
        ("set $m0", "use: set"),
        ("set $WSR = 1", "cannot be set"),
        ("set x[4] = 1", "x has 16 bytes"),
        ("set 0x10 = 1", "outside tile memory"),
        ("x $m7", "outside tile memory"),
        ("watch $m0 read", "for memory, write *$m0"),
        ("c; next", "has ended"),
        ("context 3; list", "idle"),
    ],
)
def test_mistakes(debug, commands, message):
    assert message in debug(commands, status=2)


def test_an_object_without_lines_is_listed_as_instructions(start, capsys, tmp_path):
    assert main(["asm", "halve.S", "-o", "halve.o"]) == 0
    stripped = (tmp_path / "halve.o").read_bytes().replace(b"ipusim", b"absent")
    (tmp_path / "halve.o").write_bytes(stripped)
    assert main(["debug", "halve.o", "-f", "x=f32[4]", "-c", "s; list"]) == 0
    assert "setzi $m1, 3" in capsys.readouterr().out.rpartition("\n>")[2].splitlines()[0]
