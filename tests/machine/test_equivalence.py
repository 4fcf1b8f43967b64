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

COUNT = 70  # two whole gangs and part of a third
BUFFERS = (DATA, INTERLEAVED, INTERLEAVED + 0x8000)
BUFFER_BYTES = 1024
BUNDLE_BIT = 1 << 31

PLAIN = [f for f in forms() if f.exists_on("ipu2") and not f.role and not f.accesses]
MAIN = [form for form in PLAIN if form.pipeline == "main"]
AUX = [form for form in PLAIN if form.pipeline == "aux"]


class Writer:
    """Writes a random worker. $m0-5 hold data, $m6-9 addresses, and $m10-11 loop counts."""

    def __init__(self, random):
        self.random = random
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
        mask = self.pick(0, 0, 0x3F0, 0x3F0) if self.random.random() > 0.01 else 0x14
        offset = 16 * self.random.integers(8) * (mask == 0)
        return (
            f"setzi $m9, {base + offset}\nand {register}, {self.data()}, {mask}\n"
            f"add {register}, {register}, $m9\n"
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
            "trap 0",
            "uget $a2, $FP_STS",
            "setzi $a3, 0x80000\nand $a3, $a3, $a4\n{ add $m1, $m1, 1; uput $FP_CTL, $a3 }",
            "and $a5, $a5, 1\nf16v2exp $a5, $a5",
            f"atom {self.data()}, $a0",
        )

    def skip(self, depth):
        end, test = self.label(), self.pick("brz", "brnz", "brneg", "brpos")
        condition = f"and $m9, {self.data()}, {self.pick(1, 7, 31)}\n{test} $m9"
        return (
            f"{self.pick(condition, f'{test} {self.data()}')}, {end}\n{self.block(depth)}\n{end}:"
        )

    def loop(self, depth):
        top, count = self.label(), f"$m{10 + depth}"
        return f"and {count}, {self.data()}, 3\n{top}:\n{self.block(depth)}\nbrnzdec {count}, {top}"

    def repeat(self):
        count = f"and $m9, {self.data()}, {self.pick(0, 3)}\nor $m9, $m9, {self.pick(0, 2)}"
        return f"{count}\n.align 8\nnop\nrpt $m9, 1\n{self.bundle()}\n{self.bundle()}"

    def block(self, depth):
        """`depth` says how much further it may nest."""
        makers = [self.bundle] * 4 + [self.access, self.access, self.system, self.repeat]
        makers += [lambda: f".long {self.word(MAIN)}", lambda: f".long {self.word(AUX)}"]
        if depth:
            makers += [lambda: self.skip(depth - 1), lambda: self.loop(depth - 1)] * 2
        return "\n".join(self.pick(*makers)() for _ in range(self.random.integers(2, 9)))

    def program(self):
        launches = "\n".join(
            f"setzi $m1, w{index}\n{self.pick('runall', 'run')} $m1, $mzero, 0\n"
            f"ld32 $m2, $m0, {index}\nbrneg $m2, 1f\nst32 $m2, $m0, 9\n1: sync 0"
            for index in range(2)
        )
        workers = "\n".join(f"w{index}:\n{self.block(2)}\nexitneg $m0" for index in range(2))
        weights = "put $CCCSLOAD, $m0\n" + "".join(f"ld64putcs {index}\n" for index in range(64))
        return f".allow_invalid_repeat\n{weights}{launches}\nsync 1\n.worker\n{workers}"


def random_words(random, shape):
    """Ordinary halves, which are also ordinary singles, with some arbitrary bits among them."""
    halves = random.standard_normal((*shape, 2)).astype(np.float16).view(np.uint32)[..., 0]
    wild = random.integers(1 << 32, size=shape, dtype=np.uint32)
    return np.where(random.random(shape) < random.choice([0, 0.02, 0.5]), wild, halves)


def finish(tiles, deadline, threads, pauses):
    """Runs past every trap, and stops each tile at so many times of its own on the way."""
    stops = np.sort(np.random.default_rng(pauses).integers(1500, size=(pauses, COUNT)), axis=0)
    for stop in [*np.minimum(stops, deadline), deadline]:
        waiting = tiles.status == Status.TIMED_OUT
        while True:
            tiles.resume(waiting)
            tiles.run(deadline=stop, threads=threads)
            is_trap = tiles.faults().reason == CAUSES.index("pbrk0")
            waiting = is_trap & (tiles.status == Status.FAULTED)
            if not waiting.any():
                break


def outcome(image, seed, instruction_set, *, lockstep=True, threads=1, pauses=0, other=None):
    """Some of the tiles hold the `other` image, if there is one."""
    random = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPUSIM_INSTRUCTION_SET", instruction_set)
        tiles = load(image, COUNT, lockstep=lockstep)
    # With few kinds of tile, groups stay large after they part.
    kinds = random.integers(random.choice([2, 6, COUNT]), size=COUNT)
    for address, data in other.segments if other else ():
        code = tiles.read(address, len(data))
        code[kinds % 2 == 1] = np.frombuffer(data, np.uint8)
        tiles.write(address, code)
    for address in BUFFERS:
        tiles.write(address, random_words(random, (COUNT, BUFFER_BYTES // 4))[kinds].view(np.uint8))
    for worker in range(6):
        for name in [f"{file}{n}" for file in "ma" for n in range(8)] + ["prng0", "prng3"]:
            tiles.set(worker, name, random_words(random, (COUNT,))[kinds])
    tiles.set(SUPERVISOR, "fp_ictl", random.choice([0, 0, 0, 1 << 19, 1 << 20, 2, 4, 7]))
    cycles = random.integers(random.choice([1, 20]), size=COUNT)
    tiles.start(image.symbols["main"], cycles, DATA)
    finish(tiles, random.choice([10**6, 10**6, 700]), threads, pauses)
    registers = tiles.registers()
    registers[..., 32:44] = 0  # the engine's scratch rows
    faults = np.array(tiles.faults()) * (tiles.status == Status.FAULTED)
    return {
        "memory": [tiles.read(address, BUFFER_BYTES + 32) for address in BUFFERS],
        "registers": registers,
        "status": tiles.status,
        "cycles": [tiles.clock, tiles.first_worker_issue, tiles.last_slot_free],
        "turns": tiles.worker_cycles * (tiles.status == Status.SYNCED),
        "pcs": tiles.pcs,
        "faults": faults,
    }


@given(seed=st.integers(0, 2**32))
@settings(max_examples=100)
def test_every_engine_gives_the_same_memory_registers_and_cycles(seed):
    image = image_of(Writer(np.random.default_rng(seed)).program())
    expected = outcome(image, seed, "baseline", lockstep=False)
    widest = instruction_sets()[-1]
    ways = [(name, {}) for name in instruction_sets()]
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
    found = outcome(image, seed, instruction_sets()[-1], pauses=12, other=other)
    for key, value in expected.items():
        assert np.array_equal(found[key], value), key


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
