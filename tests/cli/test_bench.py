"""`ipusim bench`, and registers in `ipusim run`. Counts follow docs/reference/fidelity.md."""

import io
import json
import sys

import numpy as np
import pytest

import ipusim
from ipusim._cli.main import main
from ipusim._encoding import forms, timing
from ipusim._encoding.instruction import signature

ADD = ".globl f\nf: add $m2, $m0, $m1\n{}\n"


@pytest.fixture
def ask(capsys):
    def ask(*words, status=0):
        assert main([*words, "--json"]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if status == 0 else err

    return ask


def feed(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize(
    "snippet, kind, cycles, stalls",
    [
        ("add $m0, $m0, 1", "worker", 6, {}),
        ("add $m0, $m0, 1; nop", "multi", 12, {}),
        ("f32sqrt $a0, $a1", "worker", 30, {"slow instruction": 24}),
        ("bri 1f; 1: { nop; fnop }", "worker", 18, {"split fetch": 6}),
        ("rpt 5, 0; { nop; fnop }", "worker", 36, {}),
        ("nop; rpt 5, 0; { nop; fnop }", "worker", 42, {}),
        ("setzi $m0, TAMP_F16V4_E4_P0", "worker", 6, {}),
        # Worker 5 goes round six times, after a get of two turns.
        ("get $m0, $WSR; 1: brnzdec $m0, 1b", "multi", 48, {"slow instruction": 6}),
        ("add $m0, $m2, 1", "supervisor", 1, {}),
        ("add $m0, $m0, 1", "supervisor", 7, {"dependency": 6}),
        ("get $m10, $DBG_DATA", "supervisor", 7, {"control register": 6}),
        ("nop; sync 0", "supervisor", 13, {"sync": 11}),
        ("br $lr", "supervisor", 6, {"branch": 5}),
        (".macro skip; bri over; .endm; skip; nop; over:", "supervisor", 6, {"branch": 5}),
    ],
)
def test_a_pass(ask, snippet, kind, cycles, stalls):
    report = ask("bench", snippet, "--kind", kind)
    assert (report["cycles"], report["stalls"]) == (cycles, stalls)


def test_the_supervisor_starts_each_pass_with_the_same_registers(ask):
    loop = "loop: add $m1, $m1, 2", "brnzdec $m0, loop"
    report = ask("bench", *loop, "--set", "m0=3", "--set", "m1=10", "--kind", "supervisor")
    # Four adds and branches, three of them taken, and one wait for the last add of the pass before.
    assert report["cycles"] == 8 + 3 * 5 + 6
    assert report["registers"] == {"m0": 0, "m1": 18}
    assert report["instructions"][1]["instruction"] == "brnzdec $m0, loop"


def test_registers_and_memory(ask):
    lines = "ld64 $a0:1, $m0, $mzero, 1", "f16v4mul $a0:1, $a0:1, $a2:3", "f32add $a4, $a5, $a6"
    flags = "-f x=f16[8]:arange --set m0=@x --set $a2:3=f16:2 --set a5:6=f32:1,2.5"
    changed = ask("bench", *lines, *flags.split())["registers"]
    assert np.uint32([changed["a0"], changed["a1"]]).view("f2").tolist() == [8, 10, 12, 14]
    assert np.uint32(changed["a4"]).view("f4") == 3.5


def test_a_call_counts_its_routine(ask):
    body = "call $lr, __divsi3"
    whole = ipusim.assemble(text=f".globl f\nf: {body}\nexitz $mzero")
    cycles = ipusim.run(whole, registers={"m0": 91, "m1": 7}).cycles - 6
    report = ask("bench", body, "--set", "m0=91", "--set", "m1=7")
    assert (report["cycles"], report["registers"]["m0"]) == (cycles, 13)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_and_standard_input(ask, tmp_path, monkeypatch, encoding):
    data = "#define ONE 1\r\nadd $m0, $m0, ONE // é\r\nnop".encode(encoding)
    (tmp_path / "two.S").write_bytes(data)
    feed(monkeypatch, data)
    assert ask("bench", str(tmp_path / "two.S")) == ask("bench")
    assert [row["line"] for row in ask("bench", str(tmp_path / "two.S"))["instructions"]] == [2, 3]


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["nop", "frob"], 1, "<snippet>:2:1: error: unknown instruction"),
        (["ld32 $m0, $m1, 0"], 1, "outside tile memory"),
        (["ld32 $m0, $m0, 0"], 1, "--set m0=@x"),
        (["1: bri 1b", "--max-cycles", "100"], 1, "still running"),
        ([""], 2, "no instruction"),
        (["codelet.cpp"], 2, "takes assembly"),
        (["missing.S"], 2, "missing.S"),
        (["nop", "--all"], 2, "takes no snippet"),
        (["nop", "--set", "m0"], 2, "REGISTER=VALUE"),
        (["nop", "--set", "m0=x"], 2, "not a number"),
        (["nop", "--set", "m0=0x100000000"], 2, "32 bits"),
        (["nop", "--set", "m0=@x"], 2, "cannot point at"),
        (["nop", "--set", "mzero=1"], 2, "cannot be set"),
        (["nop", "--set", "a0=f16:1,2,3"], 2, "holds 4 bytes"),
        (["nop", "--set", "a0=1", "--kind", "supervisor"], 2, "no register"),
    ],
)
def test_mistakes(ask, words, status, message):
    assert message in ask("bench", *words, status=status)


@pytest.mark.parametrize("target", ["ipu1", "ipu21"])
def test_the_measured_table_equals_the_isa(ask, target):
    report, rules, expected = ask("bench", "--all", "--target", target), timing(), {}
    # The six workers of a runall each take one slot before the supervisor's next.
    gaps = {"sync": rules["sync_resume"], "runall": 1 + rules["slots"]}
    for form in forms():
        if not form.exists_on(target) or form.mnemonic == "trap" or form.family == "Exchange":
            continue
        has_result = any(operand.writes for operand in form.operands)
        if form.context != "supervisor":
            cycles = rules["slots"] * form.turns
            expected[signature(form), "worker"] = (cycles if has_result else None, cycles)
        if form.context != "worker":
            gap = rules["taken_branch"] if form.role == "control" else form.gap
            gap = gaps.get(form.mnemonic, gap)
            latency = gap + rules["replay"] if gap < rules["result_ready"] else gap
            expected[signature(form), "supervisor"] = (latency if has_result else None, gap)
    rows = report["instructions"]
    assert {(r["syntax"], r["context"]): (r["latency"], r["throughput"]) for r in rows} == expected


@pytest.mark.parametrize(
    "kind, ending, sums", [("multi", "exitz $mzero", [3] * 6), ("supervisor", "br $lr", 3)]
)
def test_run_reads_standard_input_and_sets_registers(ask, monkeypatch, kind, ending, sums):
    feed(monkeypatch, ADD.format(ending).encode())
    report = ask("run", "-", "--kind", kind, "--set", "m0=5", "--set", "m1=-2", "--print", "m2")
    assert report["registers"] == {"m2": sums}


def test_run_prints_registers(monkeypatch, capsys):
    feed(monkeypatch, ADD.format("exitz $mzero").encode())
    assert main(["run", "-", "--set", "m1=255", "--print", "m2,a0:1"]) == 0
    table = capsys.readouterr().out.partition("worker 0")[2].splitlines()
    assert [row.split()[:3] for row in table[1:3]] == [
        ["$m2", "0x000000ff", "255"],
        ["$a0", "0x00000000", "0"],
    ]


def test_setting_the_supervisor_changes_no_cycle_on_any_tile():
    program = ipusim.assemble(text=ADD.format("br $lr"))
    options = {"kind": "supervisor", "tiles": 40, "start_cycle": np.arange(40)}
    result = ipusim.run(program, registers={"m0": 1, "m1": 2}, **options)
    assert result.supervisor_registers["m2"].tolist() == [3] * 40
    assert result.cycles.tolist() == ipusim.run(program, **options).cycles.tolist()
    with pytest.raises(ipusim.UsageError, match="sanitizer"):
        ipusim.run(program, registers={"m0": 1}, sanitize=True, **options)


@pytest.mark.parametrize("value", ["3", "3.0", "i32:3", "0x3", "0"])
def test_a_bare_integer_in_a_float_register_gets_a_word(capsys, value):
    assert main(["bench", "f32add $a1, $a0, $a0", "--set", f"a0={value}", "--set", "m0=3"]) == 0
    assert ("write 3.0 for a float" in capsys.readouterr().err) == (value == "3")
