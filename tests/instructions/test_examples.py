"""Known answers, which hold the reference tile and the core alike to something outside both."""

import numpy as np
import pytest

from ipusim import assemble
from ipusim._base.target import find_target
from ipusim._encoding import decode
from ipusim._machine.tiles import GANG
from ipusim._toolchain import link
from tests.support.instruction_cases import seeded
from tests.support.instructions import check, instruction, load_weights
from tests.support.reference_tile import Cases
from tests.support.reference_tile.formats import (
    half_values,
    half_words,
    single_values,
    single_words,
    split,
)
from tests.support.reference_tile.machine import DIV0, ESR, INV, NANOO, OFLO

IPU2 = find_target("ipu2")


def run(source, cases=None, **registers):
    """The state after lines of assembly, on which every engine agrees with the reference."""
    cases = cases or Cases(IPU2, GANG)
    for name, value in registers.items():
        cases[name] = value
    image = link([assemble(text=f".globl f\nf:\n{source}\n")], ["f"], IPU2)
    words = np.frombuffer(image.segments[0][1], np.uint32)[: len(source.splitlines())]
    return check(cases, [(decode(int(word)),) for word in words])


def pair(state, first):
    low, high = state.group(first, 2)[:, 0].tolist()
    return high << 32 | low


def test_the_generator_after_seed_1():
    state = run("uput $PRNG_SEED, $a7\nurand64 $a0:1\nurand64 $a2:3\nurand64 $a4:5", a7=1)
    outputs = [pair(state, first) for first in ("a0", "a2", "a4")]
    assert outputs == [0xFFFFBFFE00003FF9, 0x2FA045DDD037BDD8, 0x9D6E10E0577FDB0C]
    state = run("uput $PRNG_SEED, $a7\nf32v2grand $a0:1", a7=1)
    assert single_values(state.group("a0", 2))[:, 0].tolist() == [1.9375, 1.5]


def test_stochastic_rounding_after_seed_1():
    lanes = {f"a{lane}": 0x3F801000 for lane in range(4)}
    state = run("uput $PRNG_SEED, $a7\nf32v4tof16 $a4:5, $a0:3", a7=1, fp_ctl=ESR, **lanes)
    assert pair(state, "a4") == 0x3C01_3C01_3C00_3C01


def test_stochastic_rounding_truncates_until_it_is_seeded():
    assert run("f32tof16 $a1, $a0", a0=0xBF801FFF, fp_ctl=ESR)["a1"][0] == 0xBC00BC00


@pytest.mark.parametrize("value", [1 + 0.25 * 2**-10, 5.25 * 2**-24, 0.75 * 2**-24])
def test_stochastic_rounding_is_unbiased(value):
    cases = Cases(IPU2, 1024)
    cases.group("prng0", 4)[:] = seeded(value).integers(1 << 32, size=(4, cases.count))
    cases.group("a0", 4)[:] = single_words(np.array(value))
    results = half_values(
        split(run("f32v4tof16 $a4:5, $a0:3", cases, fp_ctl=ESR).group("a4", 2), 16)
    )
    assert abs(results.mean() - value) < 0.03 * np.ptp(results)


@pytest.mark.parametrize(
    "source, a0, a1, mode, result, flags",
    [
        ("f16v2add $a2, $a0, $a1", 0x7BFF_7BFF, 0x4BFF_0000, 0, 0x7BFF_7BFF, 0),
        ("f16v2add $a2, $a0, $a1", 0xFBFF_7BFF, 0xCC00_0000, 0, 0xFBFF_7BFF, OFLO),
        ("f16v2add $a2, $a0, $a1", 0xFBFF_7BFF, 0xCC00_0000, NANOO, 0x7ECE_7BFF, OFLO | INV),
        ("f16v2mul $a2, $a0, $a1", 0x7C00_0400, 0x3C00_3800, 0, 0x7ECE_0200, INV),
        ("f16v2max $a2, $a0, $a1", 0x7C00_8000, 0x7E00_0000, 0, 0x7C00_0000, 0),
        ("f16v2ln $a2, $a0", 0x3C00_0000, 0, 0, 0x0000_FBFF, DIV0),
        ("f16v2ln $a2, $a0", 0x3C00_0000, 0, NANOO, 0x0000_7ECE, DIV0),
        ("f16v2exp $a2, $a0", 0xFC00_0000, 0, 0, 0x7ECE_3C00, INV),
        ("f16v2class $a2, $a0", 0x8000_7E00, 0, 0, 0x0502, 0),
        ("f32mul $a2, $a0, $a1", 0x80800000, 0x3F000000, 0, 0x80000000, 0),
        ("f32mul $a2, $a0, $a1", 0x00800000, 0x3F7FFFFF, 0, 0x00800000, 0),
        ("f32add $a2, $a0, $a1", 0xFFC00001, 0, 0, 0x7FD9C07E, 0),
        ("f32div $a2, $a0, $a1", 0x3F800000, 0x80000001, 0, 0xFF800000, DIV0),
        ("f32cmpne $a2, $a0, $a0", 0x7FC00000, 0, 0, 0xFFFFFFFF, INV),
        ("f32tof16 $a2, $a0", 0x7F800000, 0, 0, 0x7ECE_7ECE, INV),
        ("f32toi32 $a2, $a0", 0x40200000, 0, 0, 2, 0),
        ("f32toi32 $a2, $a0", 0x4F000000, 0, 0, 0x80000000, INV),
        ("f32toui32 $a2, $a0", 0xBECCCCCD, 0, 0, 0, 0),
    ],
)
def test_rules_worked_by_hand(source, a0, a1, mode, result, flags):
    state = run(source, a0=a0, a1=a1, fp_ctl=mode)
    assert (state["a2"][0], state["fp_sts"][0]) == (result, flags)


def with_weights(words):
    cases = Cases(IPU2, GANG)
    words = words.reshape(-1, 1).repeat(GANG, axis=1)
    load_weights(cases, [instruction("ld64putcs", i) for i in range(len(words) // 2)], words)
    cases.weights = words.reshape(-1, 8, GANG)
    return cases


def feed(cases, mnemonic, steps, inputs_as):
    """Runs (input, partials, flags) in turn, and returns the pair that each gives."""
    results = []
    for x, partials, flags in steps:
        words = inputs_as(np.reshape(x, (-1, 1)).astype(float))
        cases.group("a0", len(words))[:] = words
        cases.group("a2", 2)[:] = single_words(np.reshape(partials, (2, 1)).astype(float))
        cases = check(cases, [(instruction(mnemonic, 4, 0, 2, flags),)])
        cases.outcome[:] = 0
        results.append(single_values(cases.group("a4", 2))[:, 0])
    return np.array(results)


def test_three_rounds_of_amp_are_a_matrix_product():
    random = seeded("amp")
    weights, x, partials = (random.integers(-9, 9, shape) for shape in [(8, 16), 16, 8])
    cases = with_weights(half_words(weights.reshape(-1, 1).astype(float)))
    inputs = np.concatenate([np.zeros(16), x, np.zeros(16)]).reshape(12, 4)
    entering = np.concatenate([partials, np.zeros(16)]).reshape(12, 2)
    steps = zip(inputs, entering, [48, 49, 50, 51] * 3, strict=True)
    assert (
        feed(cases, "f16v4sisoamp", steps, half_words)[8:].ravel() == weights @ x + partials
    ).all()


def test_two_sets_give_sixteen_channels_of_singles():
    random = seeded("sets")
    weights, x, partials = (random.integers(-9, 9, shape) for shape in [(16, 8), 8, 16])
    by_unit = weights.reshape(4, 2, 2, 8).swapaxes(0, 1)  # pairs of channels alternate between sets
    cases = with_weights(single_words(by_unit.astype(float)))
    inputs = np.concatenate([np.zeros(8), x, np.zeros(8)])
    entering = np.concatenate([partials, np.zeros(32)]).reshape(24, 2)
    steps = zip(inputs, entering, [*range(48, 56)] * 3, strict=True)
    results = feed(cases, "f32sisov2amp", steps, single_words)
    assert (results[16:].ravel() == weights @ x + partials).all()


@pytest.mark.parametrize("taps", [1, 2, 3, 4])
def test_slic_is_a_convolution(taps):
    random = seeded("slic")
    weights, x, partials = (random.integers(-9, 9, size) for size in [(4, 2, 4, 4), (8, 4), (8, 2)])
    cases = with_weights(half_words(weights.reshape(-1, 1).astype(float)))
    steps = zip(x, partials, [16 * (taps - 1) + 2] * 8, strict=True)
    kernel = weights[:taps, :, 1][::-1]  # the first tap is in the last enabled engine
    expected = [partials[i] + np.einsum("toc,tc", kernel, x[i : i + taps]) for i in range(8 - taps)]
    assert (feed(cases, "f16v4sisoslic", steps, half_words)[taps:] == expected).all()


def test_stacc_transposes():
    cases = Cases(IPU2, GANG)
    block = np.arange(1, 17, dtype=np.uint16).reshape(4, 4)
    cases.group("a0", 8)[:] = block.view(np.uint32).reshape(8, 1)
    source = """f16v4istacc $azeros, $a0:1, $a2:3, 0
        f16v4istacc $azeros, $a4:5, $a6:7, 1
        f16v4stacc $a0:1, 0
        f16v4stacc $a2:3, 1
        f16v4istacc $a4:5, $azeros, $azeros, 0
        f16v4istacc $a6:7, $azeros, $azeros, 1"""
    assert (split(run(source, cases).group("a0", 8), 16)[:, 0] == block.T.ravel()).all()
