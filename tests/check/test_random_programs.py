"""Neither tool fails on strange code, and their work grows no faster than the program."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim._check import dataflow
from ipusim._check.analysis import analyze
from ipusim._check.rules import RULES
from ipusim._encoding import forms
from ipusim._report.analysis import analysis_text
from ipusim._toolchain import diagnose

LABELS = ["a", "b", "c", "d", "__runCodelet_E", "_Z1fv"]
TEMPLATES = [
    *("bri {l}", "brz {m}, {l}", "brnzdec {m}, {l}", "call {m}, {l}", "br {m}", "bri {l} + {n}"),
    *("setzi {m}, {l}", "add {m}, {k}, {n}", "add $sp, $sp, -{n}", "mov {m}, {k}", "exitz {m}"),
    *("st32 {m}, {k}, {n}", "ld32 {m}, {k}, {n}", "rpt {m}, {n}", "{{ add {m}, {k}, 1 ; fnop }}"),
    *(".long {w}", ".long {w}", ".long {l}", ".align 8", ".globl {l}", ".size {l}, {n}", "trap 0"),
    *(".supervisor", ".worker", "runall {m}, {k}, 0", ".addrsig", ".section .text.{l}", "oops {m}"),
    "call $lr, elsewhere",
]
REGISTERS = st.sampled_from(["$m0", "$m7", "$lr", "$sp", "$m12"])
WORDS = st.builds(
    lambda form, bits: form.match | bits & ~form.mask,
    st.sampled_from(forms()),
    st.integers(0, 2**32 - 1),
)
LINES = st.builds(
    str.format,
    st.sampled_from(TEMPLATES),
    l=st.sampled_from(LABELS),
    m=REGISTERS,
    k=REGISTERS,
    n=st.sampled_from([0, 1, 4, 8]),
    w=WORDS,
)


@settings(max_examples=200)
@given(st.lists(st.lists(LINES, max_size=6), min_size=len(LABELS), max_size=len(LABELS)))
def test_any_program_gets_an_answer(pieces):
    source = "\n".join(f"{name}:\n" + "\n".join(p) for name, p in zip(LABELS, pieces, strict=True))
    program = diagnose(text=source)
    assert all(f.rule in RULES and f.line for f in ipusim.check(program))
    functions = analyze(program)
    assert analysis_text(functions)
    for whole, loops, blocks in functions:
        assert all(0 < each["issues"] <= each["cycles"] for each in (whole, *loops, *blocks))


def calls(size):
    frame = "add $sp, $sp, -8\nst32 $lr, $sp, 0\ncall $lr, f{}\nld32 $lr, $sp, 0\nadd $sp, $sp, 8"
    chain = (f".globl f{n}\nf{n}: {frame.format(n + 1)}\nbr $lr\n" for n in range(size))
    return "".join(chain) + f"f{size}: br $lr"


def shared_tail(size):
    entries = (f".globl f{n}\nf{n}: bri tail{n}\n" for n in range(size))
    return (
        "".join(entries) + "".join(f"tail{n}: add $m0, $m0, 1\n" for n in range(size)) + "exitz $m0"
    )


def back_edges(size):
    return (
        "".join(f"l{n}: add $m{n % 7}, $m{n % 5}, 4\nbrz $m0, l{n // 2}\n" for n in range(size))
        + "exitz $m0"
    )


def backward_chain(size):
    links = (f"l{n + 1}: add $m0, $m0, 4\nbri l{n}\n" for n in range(size))
    return f"brz $m0, l{size}\nl0: exitz $m0\n" + "".join(links)


def late_entries(size):
    body = "".join(f"l{n}: add $m0, $m0, 1\n" for n in range(size))
    return "".join(f"call $lr, l{n}\n" for n in range(size)) + f"exitz $m0\n{body}br $lr"


@pytest.mark.parametrize("shape", [calls, shared_tail, back_edges, backward_chain, late_entries])
def test_instructions_are_visited_a_bounded_number_of_times(monkeypatch, shape):
    visits = []
    execute = dataflow.execute
    monkeypatch.setattr(dataflow, "execute", lambda *given: visits.append(1) or execute(*given))
    counts = []
    for size in (120, 1200):
        visits.clear()
        assert ipusim.check(text=shape(size)) == []
        counts.append(len(visits))
    assert counts[1] <= 12 * counts[0]
