"""The cycles that `analyze` gives are those that the core takes."""

import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ipusim
from ipusim._check.analysis import analyze
from ipusim._encoding import Instruction, forms

# $m0 to $m3 are free. $m4 counts passes, $m5 chooses a path, and $m6 points at scratch memory.
M = st.sampled_from(["$m0", "$m1", "$m2", "$m3"])


def instructions(*templates):
    return st.builds(str.format, st.sampled_from(templates), M, M, M)


MAIN = instructions(
    "add {}, {}, 3",
    "xor {}, {}, {}",
    "setzi {}, 7",
    "movz {}, {}, {}",
    "ld32 {}, $m6, 0",
    "st32 {}, $m6, 1",
    "ld32step {}, $m15, $m6+=, 0",
    "add $m4, $m4, 0",
    "nop",
)


def aux_text(form):
    """Reads $a0 to $a3, which hold ones, and writes $a4 to $a7."""
    operands = form.operands
    values = [4 if operand.writes else 0 for operand in operands]
    return Instruction(form, tuple(values)).text()


AUX_FORMS = [f for f in forms() if f.pipeline == "aux" and f.exists_on("ipu2") and not f.role]
AUX = st.one_of(
    st.sampled_from([aux_text(form) for form in AUX_FORMS if not form.state]),
    st.sampled_from([aux_text(form) for form in AUX_FORMS if form.turns > 1]),
    st.sampled_from(["fnop", "f16v2exp $a4, $azero", "f32mac $a0, $a1"]),
)
BUNDLES = st.builds("{{ {} ; {} }}".format, MAIN, AUX)
CALL = st.just("call $m7, leaf")
WORKER_LINES = st.one_of(
    MAIN,
    AUX,
    BUNDLES,
    instructions("get {}, $COUNT_L"),
    CALL,
    st.builds("{{ {} ; {} }}".format, CALL | instructions("get {}, $COUNT_L"), AUX),
)
SUPERVISOR_LINES = st.one_of(
    MAIN,
    MAIN,
    instructions("get {}, $FP_ICTL", "put $CCCSLOAD, $m6\nld64putcs 0", "put $DBG_DATA, {}"),
    st.just("sync 0"),
    CALL,
)


def codelet(context, code):
    is_worker = context == "worker"
    state = "$m13" if is_worker else "$m0"
    ones = "".join(f"ldconst $a{n}, 0x3c003c00\n" for n in range(4 * is_worker))
    return ipusim.assemble(
        text=f"""
        .{context}
        .align 8
        .globl entry
    entry:
        ld32 $m4, {state}, 0
        ld32 $m5, {state}, 1
        ld32 $m6, {state}, 2
        {ones}
        {code}
        {"exitz $m15" if is_worker else "br $lr"}
        .section .text.leaf
    leaf:
        br $m7
        """
    )


def simulate(program, context, passes, flag=0):
    state = {"passes": np.uint32(passes), "flag": np.uint32(flag), "scratch": np.zeros(2, "u4")}
    return ipusim.run(program, entry="entry", state=state, kind=context).cycles


def with_callees(record):
    """The leaf is one taken branch, which costs six cycles in either context."""
    return record["cycles"] + 6 * len(record["calls"])


def lines(strategy, most=6):
    return st.lists(strategy, max_size=most).map("\n".join)


def contexts_with(parts):
    worker = st.tuples(st.just("worker"), parts(WORKER_LINES))
    return worker | st.tuples(st.just("supervisor"), parts(SUPERVISOR_LINES))


@settings(max_examples=150)
@given(contexts_with(lambda line: st.tuples(lines(line, 3), lines(line, 8), lines(line, 3))))
@example(("worker", ("", "{ nop ; fnop }", "")))
@example(("supervisor", ("", "sync 0\nget $m0, $FP_ICTL\nsync 0\nadd $m4, $m4, 0", "")))
def test_a_function_and_its_loop(case):
    context, (before, body, after) = case
    program = codelet(context, f"{before}\ntop: {body}\nbrnzdec $m4, top\n{after}")
    function, (loop,), _ = analyze(program)[0]
    once, twice, thrice = (simulate(program, context, passes) for passes in range(3))
    assert with_callees(function) == once
    assert with_callees(loop) == thrice - twice


def without_calls(line):
    return lines(line.filter(lambda text: "call" not in text), 4)


@settings(max_examples=80)
@given(contexts_with(lambda line: st.tuples(*[without_calls(line)] * 3)))
def test_both_ways_through_a_loop_entered_at_its_test(case):
    context, (one, other, both) = case
    branches = f"top: brz $m5, 1f\n{one}\nbri 2f\n1: {other}\n2: {both}"
    program = codelet(context, f"bri test\n{branches}\ntest: brnzdec $m4, top")
    (loop,) = analyze(program)[0].loops
    passes = [simulate(program, context, 3, f) - simulate(program, context, 2, f) for f in (0, 1)]
    assert (loop["fastest_cycles"], loop["cycles"]) == (min(passes), max(passes))


BRANCHES = {
    "bottom": "top: {body}\n<brnzdec $m4, top>",
    "top": "top: <brz $m4, 2f>\n{body}\nadd $m4, $m4, -1\n<bri top>\n2: {body}",
    "entered at its test": "<bri 2f>\ntop: nop\n{body}\n2: <brnzdec $m4, top>",
    "middle": "top: {body}\n<brz $m4, 2f>\nadd $m4, $m4, -1\n<bri top>\n2:",
}


@pytest.mark.parametrize("test", BRANCHES)
@settings(max_examples=40)
@given(st.booleans(), lines(WORKER_LINES, 3), st.none() | AUX)
@example(True, "{ nop ; fnop }", "f32div $a4, $a2, $a3")
@example(False, "call $m7, leaf\n{ nop ; fnop }", None)
def test_every_shape_of_loop_counts_once_in_its_function(test, is_shifted, body, aux):
    shape = r"{ \1 ; " + aux + " }" if aux else r"\1"
    loop = re.sub("<(.*)>", shape, BRANCHES[test]).replace("{body}", body)
    program = codelet("worker", "nop\n" * is_shifted + loop)
    function, (loop,), _ = analyze(program)[0]
    runs = [simulate(program, "worker", passes) for passes in range(3)]
    assert with_callees(loop) == runs[2] - runs[1]
    calls = body.count("call") * (2 if test in ("top", "middle") else 1)
    assert function["cycles"] + 6 * calls == runs[0 if test == "bottom" else 1]


def test_an_inner_loop_that_tests_at_its_top_counts_once_in_the_outer_one():
    inner = "setzi $m0, 1\n1: brz $m0, 2f\nf32div $a4, $a2, $a3\nzero $m0\nbri 1b"
    program = codelet("worker", f"top: {inner}\n2: brnzdec $m4, top")
    function, (outer, _), _ = analyze(program)[0]
    once, twice = (simulate(program, "worker", passes) for passes in range(2))
    assert (function["cycles"], outer["cycles"]) == (once, twice - once)


def test_a_failed_assertion_is_no_path_through_a_function():
    program = codelet("worker", "brnz $m4, 1f\n" + "nop\n" * 9 + "trap 0\nnop\n1:")
    function = analyze(program)[0][0]
    assert function["cycles"] == function["fastest_cycles"] == simulate(program, "worker", 1)


@settings(max_examples=40)
@given(st.lists(BUNDLES, min_size=1, max_size=5))
def test_a_hardware_loop(body):
    code = "\n".join([".align 8", f"{{ rpt $m5, {len(body) - 1} ; fnop }}", *body])
    program = codelet("worker", code)
    function, (loop,), _ = analyze(program)[0]
    once, often = (simulate(program, "worker", 0, count) for count in (1, 11))
    assert (function["cycles"], 10 * loop["cycles"]) == (once, often - once)
