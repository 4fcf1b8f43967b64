"""Every input of each unary f16 operation, and many of each f32 one, with the flags of each."""

import numpy as np
import pytest

from ipusim._base.target import find_target
from ipusim._encoding import Instruction, forms
from ipusim._machine.tiles import GANG, Status
from tests.support.bare_tiles import INTERLEAVED
from tests.support.instruction_cases import SINGLE_CORNERS, SINGLE_EDGES, seeded
from tests.support.instructions import form_name, instruction, run_everywhere
from tests.support.reference_tile import Cases
from tests.support.reference_tile.formats import half_values, join, single_words
from tests.support.reference_tile.machine import NANOO

HALVES = np.arange(1 << 16)
RESULTS = INTERLEAVED + 0x30000
WATCHED = ("a4", "a5", "fp_sts")


def unary(prefix):
    chosen = [
        form
        for form in forms()
        if form.exists_on("ipu2") and form.mnemonic.startswith(prefix)
        if [operand.letter for operand in form.operands if operand.words] in (["d", "s"], ["s"])
    ]
    return pytest.mark.parametrize("form", chosen, ids=form_name)


def check_stream(form, words, mode=0, immediate=0):
    """Feeds words[0:4, case] through a loop on one gang, as $a0:3."""
    values = {"d": 4, "s": 0, "f": immediate}
    body = [Instruction(form, tuple(values[operand.letter] for operand in form.operands))]
    if form.mnemonic.endswith("gina"):
        body *= 5  # the input comes out of the fifth
    elif "acc" in form.state:
        body.append(instruction("f32v2gina", 4, 14, 0))
    cases = Cases(find_target("ipu2"), words.shape[1])
    cases.group("a0", 4)[:], cases["fp_ctl"] = words, mode
    for each in body:
        cases.issue(each)
    expected = np.array([cases[name] for name in WATCHED]).T

    passes, newline = cases.count // GANG, "\n"
    source = f"""
            setzi $m1, worker
            run $m1, $mzero, 0
            sync 0
            sync 1
        .worker
        worker:
            setzi $m0, {INTERLEAVED}
            setzi $m1, {RESULTS}
            setzi $m2, {passes - 1}
            ldconst $a7, {mode}
            uput $FP_CTL, $a7
            setzi $a7, 15
        1:  ld128step $a0:3, $mzero, $m0+=, 1
            {newline.join(map(str, body))}
            uget $a6, $FP_STS
            {{ st32step $a4, $mzero, $m1+=, 1; uput $FP_CLR, $a7 }}
            st32step $a5, $mzero, $m1+=, 1
            st32step $a6, $mzero, $m1+=, 1
            brnzdec $m2, 1b
            exitz $mzero
    """
    inputs = cases_by_tile(np.broadcast_to(words, (4, cases.count)))
    for tiles in run_everywhere(source, GANG, prepare=lambda new: new.write(INTERLEAVED, inputs)):
        assert (tiles.status == Status.SYNCED).all()
        actual = tiles.read(RESULTS, 12 * passes).view(np.uint32).reshape(-1, 3)
        wrong = np.flatnonzero((actual != expected).any(axis=1))[:5]
        assert not [[*map(hex, (*words[:, at], *actual[at], *expected[at]))] for at in wrong]


def cases_by_tile(words):
    return np.ascontiguousarray(words.T, np.uint32).view(np.uint8).reshape(GANG, -1)


@unary("f16")
def test_every_half(form):
    """First in all lanes at once, so that the flags are one input's; then beside other inputs."""
    check_stream(form, join([HALVES, HALVES], 16))
    if not form.state:
        random = seeded(form_name(form))
        check_stream(form, join([random.permutation(HALVES) for _ in range(8)], 16), NANOO)


def neighbours(words, reach):
    return (words + np.arange(-reach, reach + 1)[:, None]).reshape(-1) & 0xFFFFFFFF


@unary("f32")
def test_singles_near_edges_and_at_random(form):
    random = seeded(form_name(form))
    edges = neighbours(np.concatenate([SINGLE_CORNERS, SINGLE_EDGES]), 8)
    moderate = single_words(random.normal(size=6000) * 2.0 ** random.integers(-12, 8, 6000))
    words = np.concatenate([edges, moderate, random.integers(1 << 32, size=10_000)])[:12_800]
    for mode in range(5) if form.mnemonic == "f32int" else [0]:
        check_stream(form, words[None], immediate=mode)


def test_a_cast_to_half_at_and_beside_every_tie():
    values = np.append(half_values(HALVES[:0x7C00]), 65536)
    ties = neighbours(single_words((values[:-1] + values[1:]) / 2), 1)
    words = np.concatenate([ties, single_words(values[:-1])])
    words |= seeded("ties").integers(2, size=len(words)) << 31
    for mode in (0, NANOO):
        check_stream(instruction("f32v4tof16").form, words.reshape(-1, 4).T, mode)
