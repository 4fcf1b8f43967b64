"""The profile and the sanitizer say the same of tiles in a gang as of each tile alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import Input, Output, sharded
from ipusim._machine.watch import CodeFlag, RangeFlag, Watch, build_access_map
from tests.machine.test_equivalence import (
    BUFFER_BYTES,
    BUFFERS,
    SHARE_BYTES,
    Writer,
    finish,
    random_words,
)
from tests.support.bare_tiles import DATA, image_of, load

COUNT = 70
SHADOWED = [f"$m{n}" for n in range(6)] + [f"$a{n}" for n in range(8)]


class UniformWriter(Writer):
    """Its data seldom decides a branch or an address, and it ends by storing every register."""

    def pointer(self, register, base):
        if self.random.random() < 0.01:
            return super().pointer(register, base)
        share = "$mzero" if self.random.random() < self.race_chance else "$m12"
        offset = 16 * self.random.integers(8)
        return f"setzi {register}, {base + offset}\nadd {register}, {register}, {share}\n"

    def call(self):
        end = self.label()
        return f"setzi $m10, {end}\nbri {self.pick('keeps', 'damages')}\n{end}:"

    def block(self, depth):
        makers = [self.bundle] * 8 + [self.access] * 8 + [self.call, self.system]
        makers += [lambda: f"xor {self.data()}, {self.data()}, {self.data()}"] * 2
        makers += [lambda: f"and {self.data()}, {self.data()}, {self.data()}"] * 2
        return "\n".join(self.pick(*makers)() for _ in range(self.random.integers(2, 12)))

    def program(self):
        stores = "".join(f"st32 {name}, $m6, {64 + at}\n" for at, name in enumerate(SHADOWED))
        return f"""
            setzi $m1, w0
            runall $m1, $mzero, 0
            sync 0
        end: sync 1
        .worker
        w0: {self.block(0)}
            setzi $m6, {DATA}
            add $m6, $m6, $m12
            {stores}
            exitz $mzero
        damages: max $m7, $m7, $m0
        keeps: br $m10
        """


def loaded(image, random, lockstep):
    tiles = load(image, COUNT, lockstep=lockstep)
    watch = Watch(tiles)
    watch.attach()
    kinds = random.integers(random.choice([2, COUNT]), size=COUNT)
    for address in BUFFERS:
        tiles.write(address, random_words(random, (COUNT, BUFFER_BYTES // 4))[kinds].view(np.uint8))
    for worker in range(6):
        tiles.set(worker, "m12", worker * SHARE_BYTES)
        for name in SHADOWED:
            tiles.set(worker, name[1:], random_words(random, (COUNT,))[kinds])
    return tiles, watch


def launch(tiles, watch, image, pauses=0):
    watch.begin_launch()
    tiles.start(image.symbols["main"], 0, DATA + 6 * SHARE_BYTES)
    finish(tiles, 10**5, 1, pauses)


def profiled(image, seed, lockstep):
    tiles, watch = loaded(image, np.random.default_rng(seed), lockstep)
    watch.set_counting(True)
    launch(tiles, watch, image, pauses=seed % 3)
    calls = [watch.calls(tile, context) for tile in range(COUNT) for context in range(7)]
    return watch.counts(image.code_end).tolist(), tiles.clock.tolist(), calls


@given(seed=st.integers(0, 2**32), writer=st.sampled_from([Writer, UniformWriter]))
@settings(max_examples=40)
def test_random_programs_have_one_profile(seed, writer):
    image = image_of(writer(np.random.default_rng(seed)).program())
    assert profiled(image, seed, True) == profiled(image, seed, False)


def sanitized(image, seed, lockstep):
    """Gives what is known after each of two launches, and the share of cycles in gangs."""
    random = np.random.default_rng(seed)
    tiles, watch = loaded(image, random, lockstep)
    watch.start_sanitizer(inherits=random.random() < 0.8, forgets=False)
    watch.code[(image.symbols["end"] - image.base) // 4] = CodeFlag.LAUNCHER
    watch.code[(image.symbols["damages"] - image.base) // 4] = CodeFlag.CONVENTIONAL
    ranges = np.array([(-1, at, at + BUFFER_BYTES, RangeFlag.WRITABLE) for at in BUFFERS])
    watch.set_access_map(build_access_map(COUNT, np.arange(0), np.zeros((0, 2)), ranges))
    for _, start, end, _ in ranges:
        watch.define(np.array([(tile, start, end - start, 0) for tile in range(COUNT)]), True)
        for address in start + random.integers(128, size=random.choice([0, 4, 30])):
            chosen = range(0, COUNT, random.choice([1] * 200 + [7]))
            watch.define(np.array([(tile, address, 1, 0) for tile in chosen]), False)
    defined = watch._memory["defined"].reshape(COUNT, -1)
    known = []
    for _ in range(2):
        launch(tiles, watch, image)
        found = watch.findings[watch.findings["check"] != 0]
        known += [found.tobytes(), tiles.status.tobytes(), tiles.clock.tobytes()]
        known += [watch.far_reads.tobytes(), tiles.registers()[..., :24].tobytes()]
        known += [defined[:, at - image.base :][:, :BUFFER_BYTES].tobytes() for at in BUFFERS]
        known += [tiles.read(at, BUFFER_BYTES).tobytes() for at in BUFFERS]
    return known + [tiles.total_cycles], tiles.ganged_cycles / tiles.total_cycles


def test_random_programs_have_one_shadow():
    shares = []
    for seed in range(60):
        image = image_of(UniformWriter(np.random.default_rng(seed)).program())
        (ganged, share), (alone, _) = (sanitized(image, seed, each) for each in (True, False))
        assert ganged == alone, seed
        shares.append(share)
    assert 0.2 < np.mean(shares) < 0.9, "the programs should both share and roll back"


DOUBLE = """
.globl double
double:
    ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    ld32 $m2, $mvertex_base, $mzero, 2
    ld32 $m3, $mvertex_base, $mzero, 3
1:  ld32 $m4, $m0, $mzero, 0
    add $m4, $m4, $m4
    st32 $m4, $m1, $mzero, 0
    brnzdec $m2, 1b
    brz $m3, 2f
    st32 $m4, $m1, $mzero, 1
2:  exitz $mzero
"""


def double(passes, overruns, **tools):
    x = np.arange(COUNT, dtype=np.uint32).reshape(COUNT, 1)
    state = {"x": Input(sharded(x)), "y": Output(x[0]), "passes": np.uint32(passes)}
    state["overruns"] = sharded(np.isin(np.arange(COUNT), overruns).astype(np.uint32))
    result = ipusim.run(ipusim.assemble(text=DOUBLE), state=state, tiles=COUNT, **tools)
    assert np.array_equal(result["y"], 2 * x)
    return result


@pytest.mark.parametrize("tool", ["profile", "sanitize"])
def test_uniform_code_stays_in_gangs_for_longer_than_a_budget(tool):
    assert double(30_000, [], **{tool: True}).gang_share == 1


def test_one_tile_that_goes_wrong_at_the_end_is_found():
    with pytest.raises(ipusim.TileError, match="overrun") as caught:
        double(15_000, [37], sanitize=True)
    assert caught.value.tiles == (37,)


def test_only_the_traced_tiles_leave_their_gang():
    assert 0.9 < double(100, [], trace=True).gang_share < 1
