"""`ipusim analyze`, against figures worked out on paper."""

import io
import json
import sys

import pytest

from ipusim._cli.main import main
from tests.support.checks import compiled, supervisor, vertex

# As a web page shows a compiler's loop: no directives, and the longer comments wrapped.
PASTED = """\
.LBB3_2:                     # =>This Inner Loop

Header: Depth=1
        {
                ld64step $a0:1, $m15, $m2+=, 1
                f16v4add $a4:5, $a4:5, $a6:7
        }
        ld64 $a2:3, $m11, $m15, 2 # 8-byte Folded

Reload
        f16v4mul $a0:1, $a0:1, $a2:3
        {
                st32 $a0, $m11, $m15, 1 # 4-byte Folded
Spill
                mov $a3, $a1
        }
        st64step $a0:1, $m15, $m3+=, 1
        add $m5, $m5, 4
        cmpult $m6, $m5, $m4
        brnz $m6, .LBB3_2
"""


@pytest.fixture
def analyze(monkeypatch, capsys):
    def analyze(source, *flags, status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.encode())))
        assert main(["analyze", "-", *flags]) == status
        analyze.output = capsys.readouterr()
        return json.loads(analyze.output.out) if flags else analyze.output.out

    return analyze


@pytest.fixture
def loops(analyze):
    return lambda source: analyze(source, "--json")["loops"]


def figures(record, *keys):
    return tuple(record[key] for key in keys or ("label", "instructions", "issues", "cycles"))


def test_a_pasted_loop_with_wrapped_comments(analyze):
    report = analyze(PASTED, "--json")
    (loop,) = report["loops"]
    assert report["version"] == 1
    assert figures(loop) == (".LBB3_2", 10, 8, 48)
    assert figures(loop, "main", "aux", "bundles", "flops") == (7, 3, 2, 8)
    assert figures(loop, "bytes_loaded", "bytes_stored", "spills", "reloads") == (16, 12, 1, 1)
    assert [finding["line"] for finding in report["findings"]] == [3, 10, 14]
    assert analyze.output.err.count("warning:") == 3
    assert "Loop .LBB3_2: 10 instructions, 8 issues, 48 cycles a pass" in analyze(PASTED)


def test_a_hardware_loop_costs_only_its_body(loops):
    body = "{ ld64step $a0:1, $m15, $m0+=, 1 ; f32v2mac $a0:1, $a2:3 }\n{ nop ; fnop }"
    (loop,) = loops(vertex(f"nop\nrpt 7, 1\nbody:\n{body}\nexitz $m15"))
    assert figures(loop) == ("body", 4, 2, 12)
    assert figures(loop, "kind", "passes", "main", "aux", "flops") == ("rpt", 7, 1, 1, 4)


def test_only_a_fragment_may_have_a_misaligned_body(analyze, loops):
    loop = "rpt $m0, 0\n{ nop ; fnop }"
    assert loops(loop)[0]["cycles"] == 6
    assert analyze(vertex(loop), status=1) == ""
    assert "[rpt-alignment]" in analyze.output.err


def test_a_fragment_may_branch_to_labels_that_were_cut_off(loops):
    (loop,) = loops(".LBB0_1: brz $m0, .LBB0_9\nbrneg $m0, 7f\nbri .LBB0_1")
    assert figures(loop) == (".LBB0_1", 3, 3, 18)


def test_an_assembly_error_is_still_json(analyze):
    report = analyze("1: ad $m0, $m0, 1\nbri 1b", "--json", status=1)
    assert (report["loops"], report["findings"][0]["rule"]) == ([], "unknown-mnemonic")


def test_slow_instructions(loops):
    (loop,) = loops("1: f32div $a0, $a0, $a1\n{ get $m0, 1 ; f32sqrt $a0, $a0 }\nbri 1b")
    assert loop["cycles"] == 6 * (3 + 5 + 1)
    assert [figures(wait, "line", "cycles") for wait in loop["waits"]] == [(1, 12), (2, 24)]
    assert loops("1: f16v2exp $a0, $azero\nf16v2exp $a0, $a0\nbri 1b")[0]["cycles"] == 6 * 4


def test_a_branch_to_a_straddling_bundle(loops):
    loop = "1: { nop ; fnop }\nbrnzdec $m0, 1b"
    assert loops(loop)[0]["cycles"] == 12
    (shifted,) = loops(f"nop\n{loop}")
    assert (shifted["cycles"], shifted["waits"][0]["reason"]) == (18, "straddle")


def test_branches_inside_a_loop(loops):
    (loop,) = loops("top: brz $m0, 1f\nnop\nnop\nnop\nbri 2f\n1: nop\n2: brnzdec $m1, top")
    assert figures(loop, "issues", "cycles", "fastest_cycles") == (6, 36, 18)


@pytest.mark.parametrize("between", ["nop", ""])
def test_nested_loops(loops, between):
    outer, inner = loops(f"rows: {between}\ncols: nop\nbrnzdec $m0, cols\nbrnzdec $m1, rows")
    assert figures(outer, "label", "issues", "depth") == ("rows", 3 + bool(between), 1)
    assert figures(inner, "label", "issues", "depth") == ("cols", 2, 2)


def test_a_loop_entered_at_its_test(loops):
    (loop,) = loops("bri test\nbody: nop\nnop\ntest: brnzdec $m0, body\nexitz $m15")
    assert figures(loop) == ("body", 3, 3, 18)


def test_a_backward_branch_that_makes_no_loop(loops):
    assert loops("bri 2f\n1: exitz $m15\n2: bri 1b") == []


def test_calls_inside_a_loop(analyze, loops):
    source = compiled("""
    1:  call $m10, __adddf3
        call $m10, _Z1fv
        call $m10, mystery
        setzi $m10, 2f
        br $m3
    2:  brnzdec $m7, 1b
        call $m10, abort""")
    (loop,) = loops(source)
    assert [figures(call, "symbol", "defined_in") for call in loop["calls"]] == [
        ("__adddf3", "runtime"),
        ("_Z1fv", "program"),
        ("mystery", "nowhere"),
        (None, None),
    ]
    assert loop["cycles"] == 36
    assert "calls __adddf3 (external: a runtime routine)" in analyze(source)


@pytest.mark.parametrize(
    ("pair", "could"),
    [
        ("add $m0, $m0, 1\nf32add $a0, $a0, $a1", True),
        ("st32 $a0, $m0, 0\nf32add $a0, $a0, $a1", True),
        ("f32add $a0, $a0, $a1\nbrz $m0, out", True),
        ("f32add $a0, $a0, $a1\nst32 $a0, $m0, 0", False),
        ("ld64 $a0:1, $m0, 0\nf32add $a2, $a2, $a1", False),
        ("ld32 $a0, $m0, 0\nzero $a0", False),
        ("add $m0, $m0, 1\nadd $m1, $m1, 1", False),
        ("add $m0, $m0, 1\nout: zero $a0\nexitz $m15\nbri out", False),
        ("call $lr, f\nzero $a0", False),
        ("zero $a0\nexitz $m15", False),
    ],
)
def test_neighbours_that_could_share_a_bundle(analyze, pair, could):
    assert len(analyze(pair, "--json")["functions"][0]["could_bundle"]) == could


def test_a_general_m11_makes_no_spills(loops):
    assert loops("ld32 $m11, $m13, 0\n1: st32 $m0, $m11, 0\nbri 1b")[0]["spills"] == 0


def test_a_hundred_additions_take_600_cycles(analyze):
    (function,) = analyze("add $m0, $m0, 1\n" * 100, "--json")["functions"]
    assert figures(function, "issues", "cycles", "code_bytes") == (100, 600, 400)


def test_the_supervisor_stalls_on_dependent_instructions(analyze):
    dependent = "add $m0, $m0, 1\n" * 10
    independent = "".join(f"add $m{n}, $m{n}, 1\n" for n in range(10))

    def cycles(source):
        return figures(analyze(source, "--json")["blocks"][0], "cycles", "stall_cycles")

    assert cycles(dependent) == cycles(independent) == (60, 0)
    assert cycles(f".supervisor\n{dependent}") == (1 + 9 * 7, 9 * 6)
    assert cycles(f".supervisor\n{independent}") == (10, 0)
    assert "6 more cycles: $m0 is not ready" in analyze(f".supervisor\n{dependent}")


def test_a_supervisor_loop(loops):
    (loop,) = loops(supervisor("1: put 80, $m0\nld64putcs 0\nsync 0\nbrnzdec $m1, 1b\nbr $lr"))
    assert loop["cycles"] == 7 + 1 + 12 + 6
    assert [wait["reason"] for wait in loop["waits"]] == ["slow", "sync", "branch"]


def test_loops_nested_past_the_limit_are_refused(analyze):
    def nest(depth):
        heads = "".join(f"l{n}: nop\n" for n in range(depth))
        return heads + "".join(f"brnz $m0, l{n}\n" for n in reversed(range(depth)))

    assert len(analyze(nest(32), "--json")["loops"]) == 32
    analyze(nest(33), status=2)
    assert "nest more than 32 deep" in analyze.output.err


def test_no_code(analyze):
    assert analyze(".data\n.long 1") == "There is no code to analyze.\n"
