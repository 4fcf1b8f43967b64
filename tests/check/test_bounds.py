"""The lower bounds of `ipusim analyze`, against figures worked out on paper."""

import random

import pytest

import ipusim
from ipusim._check.analysis import analyze
from ipusim._report.analysis import analysis_text


def analysis(body, context="worker"):
    return analyze(
        ipusim.assemble(text=f".{context}\n.align 8\n.globl f\nf: {body}\nbri f2\n.globl f2\nf2:")
    )


def loop_of(body, context="worker"):
    return analysis(f"{body}; brnzdec $m9, f", context)[0].loops[0]


@pytest.mark.parametrize(
    "body, context, pipeline, by_pipeline, by_dependences, carriers",
    [
        ("nop; fnop; add $m0, $m1, 1", "worker", "main", 12, 6, "$m9"),
        # The root takes five turns, and its input is new in each pass.
        ("ld32 $a0, $m0, 0; f32sqrt $a0, $a0", "worker", "aux", 30, 6, "$m9"),
        ("f32div $a0, $a0, $a1; f32add $a0, $a0, $a1", "worker", "aux", 24, 24, "$a0"),
        # An address comes from the last load, through both pipelines: 1 + 3 + 1 turns.
        ("ld32 $a0, $m0, 0; f32oox $a0, $a0; mov $m0, $a0", "worker", "main", 18, 30, "$m0"),
        # The move and the load make a chain of two turns, and the slow half is no part of it.
        ("{ mov $m0, $a0; f32oox $a1, $a2 }; ld32 $a0, $m0, 0", "worker", "main", 18, 12, "$a0"),
        # Three adds feed each other, six cycles apart. The taken branch costs six.
        ("add $m0, $m0, 1; " * 3, "supervisor", "main", 9, 18, "$m0"),
        # $m0 goes to $m1 in two steps and comes back in one, a pass later: 18 cycles in two.
        ("mov $m2, $m0; mov $m0, $m1; mov $m1, $m2", "supervisor", "main", 9, 9, "$m0 $m1"),
        ("add $m0, $m0, 1; call $lr, f2", "worker", "main", 18, 0, ""),
    ],
)
def test_bounds(body, context, pipeline, by_pipeline, by_dependences, carriers):
    loop = loop_of(body, context)
    assert (loop["busier_pipeline"], loop["pipeline_bound"]) == (pipeline, by_pipeline)
    assert (loop["dependence_bound"], loop["carried_by"]) == (by_dependences, carriers.split())
    assert loop["lower_bound"] == max(by_pipeline, by_dependences)


def test_a_full_rpt_has_reached_its_bound():
    body = "nop; rpt 9, 0; { ld32step $a0, $mzero, $m0+=, 1; f32add $a1, $a1, $a0 }"
    assert "lower bound 6, reached: 6 by the main pipeline" in analysis_text(analysis(body))


@pytest.mark.parametrize("context", ["worker", "supervisor"])
def test_no_loop_beats_its_bound(context):
    choices = ["add $m{}, $m{}, 1", "ld32 $m{}, $m{}, 0", "get $m{}, $DBG_DATA", "nop"]
    if context == "worker":
        choices += ["f32div $a{}, $a{}, $a0", "mov $m{}, $a{}", "ld32 $a{}, $m{}, 0"]
        choices += ["{{ mov $m{0}, $a{1}; f32sqrt $a{1}, $a{0} }}"]
    chance = random.Random(0)
    for _ in range(60):
        lines = chance.choices(choices, k=chance.randint(1, 8))
        body = "; ".join(line.format(*chance.choices(range(3), k=2)) for line in lines)
        loop = loop_of(body, context)
        assert 0 < loop["lower_bound"] <= loop["cycles"], body
