"""Holds the table's `flow` column to an experiment: which result bits really vary with the junk."""

import re
import zlib

import numpy as np
import pytest

import ipusim
from ipusim._encoding import Instruction, forms
from ipusim._host.tool_request import ToolRequest
from ipusim._vertex.device import loader_of
from tests.support.vertices import worker

TILES, TRIALS, WORDS = 32, 5, 17
JUNK = np.array([0, 0xFFFF, 0x7FFF, 0x7C00, 0xFBFF, 0x8000, 1, 0x3C00, 0x4700], np.uint16)
FORMS = [f for f in forms() if not f.role and not f.accesses]
# Whether junk shows in their result depends on the known lanes, so it may be assumed and not seen.
CAUTIOUS = (
    "cmp",
    "max",
    "min",
    "clamp",
    "class",
    "rmask",
    "clz",
    "cms",
    "toi32",
    "toui32",
    "movz",
    "f32siso",
)


def form_id(form):
    return "-".join([form.mnemonic, *(o.kind + o.broadcast for o in form.operands)])


def written(form, flags):
    """The result is at register 4, and the sources at 0 and 2 of either file."""
    free = iter([0, 2, 1])
    values = []
    for operand in form.operands:
        if not operand.words:
            values.append(flags if operand.letter == "f" else 5 << 20 * (operand.kind == "hi"))
        else:
            values.append(4 if operand.writes else next(free))
    return str(Instruction(form, tuple(values)))


def codelet(form):
    """Loads registers from x, runs the instruction, and leaves its results in the scratch area."""
    lines = ["ld32 $m8, $mvertex_base, $mzero, 0", "setzi $a0, 8", "uput $FP_CLR, $a0"]
    lines += ["ld32 $a0, $m8, $mzero, 16", "uput $TAS, $a0"]
    lines += [
        f"ld32 ${file}{n}, $m8, $mzero, {8 * i + n}"
        for i, file in enumerate("ma")
        for n in range(6)
    ]
    phases = [0x30 | phase for phase in range(4)] if "weights" in form.state else [0]
    lines += [written(form, flags) for flags in phases]
    file = form.operands[0].kind
    lines += [f"st32 ${file}{4 + n}, $mworker_base, $mzero, {n}" for n in range(2)]
    for pair in range(1, 8):
        lines += [
            f"f32v2gina $a0:1, $azeros, {pair // 5}",
            f"st64 $a0:1, $mworker_base, $mzero, {pair}",
        ]
    return worker("\n".join(lines), target="ipu2" if form.exists_on("ipu2") else form.since)


def experiment(device, random):
    """Gives the bits of the results that the sanitizer distrusts, and those that vary."""
    halves = np.tile(random.integers(0x3400, 0x4000, 2 * WORDS).astype(np.uint16), (TILES, 1))
    unknown = np.flatnonzero(random.random(2 * WORDS) < 0.15)
    shape = TILES, len(unknown)
    anything = random.integers(0, 1 << 16, shape)
    halves[:, unknown] = np.where(random.random(shape) < 0.5, random.choice(JUNK, shape), anything)
    state = {"x": ipusim.Input(ipusim.sharded(halves))}
    launch = loader_of(device).load(None, state, request=ToolRequest(sanitize=True))
    for word in range(4):
        launch.tiles.set(0, f"prng{word}", random.integers(1 << 32))
    watch, address = launch.executor.tools.watch, launch.plan.buffer_of("x").address
    watch.define(np.array([(0, address + 2 * at, 2, 0) for at in unknown]).reshape(-1, 4), False)
    launch.run()
    scratch = launch.executor.stacks.base(0)
    values = launch.tiles.read(scratch, 64).view(np.uint32)
    defined = watch._memory["defined"][scratch - launch.tiles.target.memory_base :][:64].view(
        np.uint32
    )
    launch.executor.close()
    return ~defined, np.bitwise_or.reduce(values ^ values[0])


@pytest.mark.parametrize("form", FORMS, ids=form_id)
def test_the_sanitizer_distrusts_what_varies_and_little_else(form):
    random = np.random.default_rng(zlib.crc32(form_id(form).encode()))
    device = ipusim.Device(codelet(form), tiles=TILES)
    is_of_halves = form.flow in ("half", "narrow", "narrow8", "widen8", "bits") or re.search(
        "hiho|stacc", form.mnemonic
    )
    shown = slice(2) if is_of_halves else slice(None)
    for _ in range(TRIALS):
        distrusted, varying = experiment(device, random)
        assert not (varying & ~distrusted)[shown].any()
        lane = np.uint16 if is_of_halves else np.uint32
        distrusted, varying = (bits[shown].view(lane) != 0 for bits in (distrusted, varying))
        if not any(part in form.mnemonic for part in CAUTIOUS) and form.flow != "word":
            assert distrusted.tolist() == varying.tolist()


@pytest.mark.parametrize(
    "idiom",
    [
        "xor $m3, $m5, $m5",
        "sub $m3, $m5, $m5",
        "andc $m3, $m5, $m5",
        "and $m3, $m5, 0",
        "mul $m3, $m5, $mzero",
        "cmpeq $m3, $m5, $m5",
        "shl $m3, $m5, 24\nshl $m3, $m3, 8",
        "or $m3, $m5, 1\ncmpeq $m3, $m3, 0",
        "setzi $m3, 1\nmovz $m3, $mzero, $m5",
    ],
)
def test_an_idiom_that_discards_junk_gives_a_known_value(idiom):
    program = worker(f"ld32 $m0, $m13, $mzero, 0\n{idiom}\nst32 $m3, $m0, $mzero, 0")
    result = ipusim.run(
        program, state={"out": ipusim.Output(np.zeros(1, np.uint32))}, sanitize=True
    )
    assert result["out"][0] in (0, 1)


def test_the_aux_half_of_a_bundle_sees_the_register_before_the_load():
    def program(first):
        bundle = "{ ld32 $a0, $m0, $mzero, 0; f32add $a1, $a0, $a0 }"
        return worker(f"ld32 $m0, $m13, $mzero, 0\n{first}\n{bundle}\nst32 $a1, $m0, $mzero, 0")

    state = {"x": np.ones(1, np.float32)}
    assert ipusim.run(program("setzi $a0, 0"), state=state, sanitize=True)["x"][0] == 0
    with pytest.raises(ipusim.TileError, match=r"\$a0, which nothing had set"):
        ipusim.run(program("nop"), state=state, sanitize=True)


@pytest.mark.parametrize(("weight", "is_clean"), [(0, False), (4, False), (8, True)])
def test_junk_in_a_weight_reaches_only_its_own_unit(weight, is_clean):
    """Four phases make the sums of units 0 and 1, which leave in the fifth."""
    amp = "\n".join(f"f16v4sisoamp $a2:3, $azeros, $azeros, {0x30 | p % 4}" for p in range(5))
    program = ipusim.assemble(
        text=f""".globl f; .supervisor
        f: put $CCCSLOAD, $sp; ld64putcs {weight}; setzi $m1, w; runall $m1, $m0, 0; sync 0; br $lr
        .worker
        w: setzi $a0, 8; uput $FP_CLR, $a0; ld32 $m0, $m13, $mzero, 0
        {amp}
        st64 $a2:3, $m0, $mzero, 0; exitz $mzero"""
    )
    state = {"out": ipusim.Output(np.ones(2, np.float32))}
    if is_clean:
        assert not ipusim.run(program, state=state, kind="supervisor", sanitize=True)["out"].any()
    else:
        with pytest.raises(ipusim.TileError):
            ipusim.run(program, state=state, kind="supervisor", sanitize=True)
