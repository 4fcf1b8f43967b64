"""The width of the engine is never visible: random programs give the same bits every way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim._encoding import encode
from ipusim._encoding.table import forms
from ipusim._machine.core import instruction_sets
from ipusim._machine.tiles import CAUSES, SUPERVISOR, Status
from tests.support.bare_tiles import DATA, INTERLEAVED, image_of, load, on_one_worker

# Whole gangs and then a narrow one, or a lone tile, whose workers run abreast.
COUNTS = (70, 33, 45, 33)
BUFFERS = (DATA, INTERLEAVED, INTERLEAVED + 0x8000)
SHARE_BYTES = 1056  # of each buffer, for each context; a worker has its offset in $m12
BUFFER_BYTES = 7 * SHARE_BYTES
BUNDLE_BIT = 1 << 31
TILE_ID, COUNT_L, CTXT_STS = 3, 96, 114

PLAIN = [f for f in forms() if f.exists_on("ipu2") and not f.role and not f.accesses]
MAIN = [form for form in PLAIN if form.pipeline == "main"]
AUX = [form for form in PLAIN if form.pipeline == "aux"]


class Writer:
    """Writes a random worker. $m0-5 hold data, $m6-9 addresses, and $m10-11 loop counts.

    Races, faults and traps each roll back a gang that runs ahead, so most programs lack each.
    """

    def __init__(self, random):
        self.random = random
        self.race_chance = self.pick(0, 0, 0, 0.1, 1)
        self.fault_chance = self.pick(0, 0, 0.02)
        self.trap = self.pick("nop", "nop", "trap 0", "put $DBG_DATA, $m0\nget $m1, $DBG_DATA")
        self.labels = 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def data(self):
        return f"$m{self.random.integers(6)}"

    def label(self):
        self.labels += 1
        return f"l{self.labels}"

    def word(self, choices):
        form = self.pick(*choices)
        values = []
        for operand in form.operands:
            limit = {"m": 6, "a": 8}.get(operand.kind, 1 << len(operand.bits))
            value = int(self.random.integers(limit)) & -(operand.words or 1)
            values.append({"s": value - limit // 2, "hi": value << 20}.get(operand.kind, value))
        return encode(form, values)

    def bundle(self):
        return f".long {self.word(MAIN) | BUNDLE_BIT}, {self.word(AUX) | BUNDLE_BIT}"

    def pointer(self, register, base):
        """Mostly the same address on every tile, else one from the data; now and then a bad one."""
        mask = self.pick(0, 0, 0x3F0, 0x3F0) if self.random.random() > self.fault_chance else 0x14
        offset = 16 * self.random.integers(8) * (mask == 0)
        share = "$mzero" if self.random.random() < self.race_chance else "$m12"
        return (
            f"setzi $m9, {base + offset}\nadd $m9, $m9, {share}\n"
            f"and {register}, {self.data()}, {mask}\nadd {register}, {register}, $m9\n"
        )

    def access(self):
        pointers = "".join(map(self.pointer, ("$m6", "$m7", "$m8"), BUFFERS))
        pair = self.pick("$a0:1", "$a2:3", "$a4:5")
        instruction = self.pick(
            f"ld32 {self.data()}, $m6, 1",
            f"lds8 {self.data()}, $m6, 3",
            f"st32 {self.data()}, $m7, 2",
            f"ld64step {pair}, $mzero, $m6+=, 1",
            f"st64 {pair}, $m6, 0",
            "ld128 $a0:3, $m7, 0",
            "ldb16 $a1, $m8, 1",
            f"ld2xst64pace $a0:3, {pair}, $m6:7+=, $mzero, 0",
        )
        pack = "tapack $m6:7, $m6, $m7, $m8\n" * ("pace" in instruction)
        beside = self.pick("f16v4add $a6:7, $a0:1, $a2:3", "f32mul $a7, $a1, $a4", "fnop")
        return f"{pointers}{pack}{{ {instruction}; {beside} }}"

    def system(self):
        return self.pick(
            f"get {self.data()}, $COUNT_L",
            "{ add $m0, $m0, 1; uput $TAS, $a0 }",
            "uput $FP_CLR, $a1",
            f"get {self.data()}, {self.pick('$WSR', '$PC', '$VERTEX_BASE', '$REPEAT_END')}",
            self.trap,
            "uget $a2, $FP_STS",
            "setzi $a3, 0x80000\nand $a3, $a3, $a4\n{ add $m1, $m1, 1; uput $FP_CTL, $a3 }",
            "and $a5, $a5, 1\nf16v2exp $a5, $a5",
            f"atom {self.data()}, $a0",
        )

    def skip(self, depth):
        end, test = self.label(), self.pick("brz", "brnz", "brneg", "brpos")
        condition = f"and $m9, {self.data()}, {self.pick(1, 7, 31)}\n{test} $m9"
        branch = f"{test} {self.data()}, {end}"
        bundled = f"{{ {branch}; f32add $a0, $a1, $a2 }}"
        return f"{self.pick(f'{condition}, {end}', branch, bundled)}\n{self.block(depth)}\n{end}:"

    def loop(self, depth):
        top, count = self.label(), f"$m{10 + depth}"
        return f"and {count}, {self.data()}, 3\n{top}:\n{self.block(depth)}\nbrnzdec {count}, {top}"

    def repeat(self):
        count = f"and $m9, {self.data()}, {self.pick(0, 3, 15)}\nor $m9, $m9, {self.pick(0, 2)}"
        return f"{count}\n.align 8\nnop\nrpt $m9, 1\n{self.bundle()}\n{self.bundle()}"

    def block(self, depth):
        """`depth` says how much further it may nest."""
        makers = [self.bundle] * 4 + [self.access, self.access, self.system, self.repeat]
        makers += [lambda: f".long {self.word(MAIN)}", lambda: f".long {self.word(AUX)}"]
        if depth:
            makers += [lambda: self.skip(depth - 1), lambda: self.loop(depth - 1)] * 2
        return "\n".join(self.pick(*makers)() for _ in range(self.random.integers(2, 9)))

    def supervisor_step(self):
        """$m0 points at the supervisor's share, $m1 at a worker, and $m2 holds data."""
        offset = self.pick(0, 4, 5) + (self.random.random() < self.race_chance) * -SHARE_BYTES // 4
        load = f"ld32 $m2, $m0, {self.random.integers(8)}"
        return self.pick(
            load,
            f"{load}\nbrneg $m2, 1f\nadd $m3, $m3, $m2\n1:",
            f"{load}\nand $m2, $m2, 3\n1: add $m3, $m3, 1\nbrnzdec $m2, 1b",
            f"add $m4, $m0, {4 * offset}\nst32 $m3, $m4, 0",
            f"get $m4, {self.pick(COUNT_L, COUNT_L, TILE_ID, CTXT_STS)}",
            self.pick("nop", self.trap, "put $CCCSLOAD, $m0\nld64putcs 1"),
        )

    def launch(self):
        entry = self.pick(
            f"setzi $m1, w{self.pick(0, 1)}",
            "setzi $m1, w0\nbrneg $m2, 1f\nsetzi $m1, w1\n1:",
        )
        vertices = (
            f"and $m5, $m2, {self.pick(1, 15)}\n"
            "1: shl $m6, $m5, 2\nrun $m1, $m6, 0\nbrnzdec $m5, 1b"
        )
        start = self.pick("runall $m1, $mzero, 0", "run $m1, $mzero, 0", vertices)
        before, after = (
            "\n".join(self.supervisor_step() for _ in range(self.random.integers(3))) for _ in "ba"
        )
        return f"{before}\n{entry}\n{start}\n{after}\nsync 0"

    def program(self):
        launches = "\n".join(self.launch() for _ in range(2))
        workers = "\n".join(f"w{index}:\n{self.block(2)}\nexitneg $m0" for index in range(2))
        weights = "put $CCCSLOAD, $m0\n" + "".join(f"ld64putcs {index}\n" for index in range(64))
        return (
            f".allow_invalid_repeat\n{weights}ld32 $m2, $m0, 0\n{launches}\nsync 1\n"
            f".worker\n{workers}"
        )


def random_words(random, shape):
    """Ordinary halves, which are also ordinary singles, with some arbitrary bits among them."""
    halves = random.standard_normal((*shape, 2)).astype(np.float16).view(np.uint32)[..., 0]
    wild = random.integers(1 << 32, size=shape, dtype=np.uint32)
    return np.where(random.random(shape) < random.choice([0, 0.02, 0.5]), wild, halves)


def finish(tiles, deadline, threads, pauses):
    """Runs past every trap, and stops each tile at so many times of its own on the way."""
    stops = np.sort(
        np.random.default_rng(pauses).integers(1500, size=(pauses, tiles.count)), axis=0
    )
    for stop in [*np.minimum(stops, deadline), deadline]:
        waiting = tiles.status == Status.TIMED_OUT
        while True:
            tiles.resume(waiting)
            tiles.run(deadline=stop, threads=threads)
            is_trap = tiles.faults().reason == CAUSES.index("pbrk0")
            waiting = is_trap & (tiles.status == Status.FAULTED)
            if not waiting.any():
                break


def outcome(
    image, seed, instruction_set, *, lockstep=True, eager=False, threads=1, pauses=0, other=None
):
    """Some tiles hold the `other` image, if there is one. Eager gangs always try to run ahead."""
    random = np.random.default_rng(seed)
    count = COUNTS[seed % len(COUNTS)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPUSIM_INSTRUCTION_SET", instruction_set)
        tiles = load(image, count, lockstep=lockstep)
    tiles.chip.is_eager = eager
    tiles.mark(image.symbols["main"] + 4 * 67, image.symbols["w0"] - 4)
    # With few kinds of tile, groups stay large after they part.
    kinds = random.integers(random.choice([2, 6, count]), size=count)
    for address, data in other.segments if other else ():
        code = tiles.read(address, len(data))
        code[kinds % 2 == 1] = np.frombuffer(data, np.uint8)
        tiles.write(address, code)
    for address in BUFFERS:
        tiles.write(address, random_words(random, (count, BUFFER_BYTES // 4))[kinds].view(np.uint8))
    for worker in range(6):
        tiles.set(worker, "m12", worker * SHARE_BYTES)
        for name in [f"{file}{n}" for file in "ma" for n in range(8)] + ["prng0", "prng3"]:
            tiles.set(worker, name, random_words(random, (count,))[kinds])
    tiles.set(SUPERVISOR, "fp_ictl", random.choice([0] * 8 + [1 << 19, 1 << 20, 2, 4, 7]))
    cycles = random.integers(random.choice([1, 20]), size=count)
    tiles.start(image.symbols["main"], cycles, DATA + 6 * SHARE_BYTES)
    finish(tiles, random.choice([10**6, 10**6, 700]), threads, pauses)
    registers = tiles.registers()
    registers[..., 32:44] = 0  # the engine's scratch rows
    faults = np.array(tiles.faults()) * (tiles.status == Status.FAULTED)
    return {
        "memory": [tiles.read(address, BUFFER_BYTES) for address in BUFFERS],
        "registers": registers,
        "status": tiles.status,
        "cycles": [tiles.clock, tiles.first_worker_issue, tiles.last_slot_free, *tiles.marks],
        "turns": tiles.worker_cycles * (tiles.status == Status.SYNCED),
        "pcs": [*tiles.pcs.T, tiles.false_exit],
        "faults": faults,
    }


@given(seed=st.integers(0, 2**32))
@settings(max_examples=80)
def test_every_engine_gives_the_same_memory_registers_and_cycles(seed):
    image = image_of(Writer(np.random.default_rng(seed)).program())
    expected = outcome(image, seed, "baseline", lockstep=False)
    widest = instruction_sets()[-1]
    ways = [(name, {"eager": eager}) for name in instruction_sets() for eager in (False, True)]
    ways += [(widest, {"lockstep": False}), (widest, {"threads": 2})]
    for instruction_set, options in ways:
        found = outcome(image, seed, instruction_set, **options)
        for key, value in expected.items():
            assert np.array_equal(found[key], value), (key, instruction_set, options)


@given(seed=st.integers(0, 2**32), is_mixed=st.booleans())
@settings(max_examples=60)
def test_pauses_and_a_neighbours_code_change_nothing(seed, is_mixed):
    writer = Writer(np.random.default_rng(seed))
    image, other = (image_of(writer.program()) for _ in range(2))
    other = other if is_mixed else None
    expected = outcome(image, seed, "baseline", lockstep=False, other=other)
    for eager in (False, True):
        found = outcome(image, seed, instruction_sets()[-1], eager=eager, pauses=12, other=other)
        for key, value in expected.items():
            assert np.array_equal(found[key], value), (key, eager)


def test_a_trap_is_one_word_though_a_neighbour_has_a_bundle_there():
    trapping, bundled = (
        image_of(on_one_worker(f"setzi $m0, 0\n{code}"))
        for code in ("trap 0\nsetzi $m0, 7", "{ nop; fnop }")
    )
    tiles = load(trapping, 2)
    for (address, first), (_, second) in zip(trapping.segments, bundled.segments, strict=True):
        tiles.write(address, np.stack([np.frombuffer(data, np.uint8) for data in (first, second)]))
    tiles.start(trapping.symbols["main"])
    finish(tiles, 10**4, 1, 0)
    assert sum(tiles.get(worker, "m0") for worker in range(6)).tolist() == [7, 0]
