"""Host access to tile memory, and stopping and going on."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim._base.target import find_target
from ipusim._machine.core import instruction_sets
from ipusim._machine.tiles import SUPERVISOR, Status, Tiles
from tests.support.bare_tiles import DATA, image_of, load, on_one_worker, run_bare, supervisor

IPU2 = find_target("ipu2")
COUNT, WINDOW = 45, 400


def neighbouring_rows(random):
    """Tiles that share an address and a size, as the fast paths need, with some gaps."""
    size = int(random.choice([random.integers(9), random.integers(WINDOW // 2)]))
    step = int(random.choice([1, 2, 4, 4]))
    tiles = np.flatnonzero(random.random(COUNT) < random.choice([0.1, 0.7, 1]))
    return (
        tiles,
        size,
        lambda count=None: random.integers((WINDOW - size) // step, size=count) * step,
    )


@pytest.mark.parametrize("instruction_set", instruction_sets())
@given(seed=st.integers(0, 2**32))
@settings(max_examples=40)
def test_transfers_act_as_on_plain_arrays(instruction_set, seed):
    random = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPUSIM_INSTRUCTION_SET", instruction_set)
        tiles = Tiles(IPU2, COUNT)
    model = random.integers(256, size=(COUNT, WINDOW), dtype=np.uint8)
    tiles.write(DATA, model)

    chosen, size, place = neighbouring_rows(random)
    at, data = place(), random.integers(256, size=(len(chosen), size), dtype=np.uint8)
    spans = np.array([(tile, DATA + at, size, row * size) for row, tile in enumerate(chosen)])
    tiles.write_spans(spans, data.reshape(-1))
    model[chosen, at : at + size] = data
    back = np.zeros(data.size, np.uint8)
    tiles.read_spans(spans, back)
    assert back.tobytes() == data.tobytes()

    for _ in range(4):
        chosen, size, place = neighbouring_rows(random)
        to, starts = place(), random.choice(place(random.integers(1, 5)), len(chosen))
        sources = random.choice(random.integers(COUNT, size=random.integers(1, 40)), len(chosen))
        moves = list(zip(sources, starts, chosen, strict=True))
        tiles.move(np.array([(a, DATA + start, b, DATA + to, size) for a, start, b in moves]))
        for source, start, tile in moves:
            model[tile, to : to + size] = model[source, start : start + size].copy()

    at = place()
    tiles.fill(DATA + at, size, 0x04030201)
    model[:, at : at + size] = np.arange(at, at + size) % 4 + 1
    assert np.array_equal(tiles.read(DATA, WINDOW), model)


@pytest.mark.parametrize("address, size", [(0, 4), (0xE7FFD, 4), (0xE8000, 1), (1 << 40, 4)])
def test_the_host_cannot_reach_outside_a_tile(address, size):
    tiles = Tiles(IPU2, 2)
    for attempt in (
        lambda: tiles.read(address, size),
        lambda: tiles.write(address, bytes(size)),
        lambda: tiles.fill(address, size, 0),
        lambda: tiles.move(np.array([(0, address, 1, DATA, size)])),
        lambda: tiles.move(np.array([(0, DATA, 2, DATA, size)])),
    ):
        with pytest.raises(ValueError, match="outside tile memory"):
            attempt()


def test_new_code_replaces_what_was_decoded():
    image = image_of("setzi $m1, 1\nsync 1")
    main, tiles = image.symbols["main"], load(image, 3)

    def results():
        tiles.start(main)
        tiles.run(deadline=100)
        return tiles.get(SUPERVISOR, "m1").tolist()

    assert results() == [1, 1, 1]
    tiles.write_spans(np.array([(1, main, 1, 0)]), np.array([7], np.uint8))
    assert results() == [1, 7, 1]
    tiles.move(np.array([(1, main, 2, main, 4)]))
    assert results() == [1, 7, 7]


def test_a_tile_can_rewrite_code_in_another_bank():
    source = """
        setzi $m2, far
        call $m10, far
        mov $m3, $m1
        ld32 $m4, $m2, 0
        add $m4, $m4, 1
        st32 $m4, $m2, 0
        call $m10, far
        sync 1
        .space 0x4000
    far: setzi $m1, 5
        br $m10
    """
    for count in (1, 4):
        tiles = run_bare(source, count)
        assert (supervisor(tiles, "m3"), supervisor(tiles, "m1")) == (5, 6)


def test_stopping_at_every_cycle_changes_nothing():
    body = "setzi $m0, 3\n1: get $m1, 96\nadd $m2, $m2, $m1\nf32ln $a0, $a0\nbrnzdec $m0, 1b"
    image = image_of(on_one_worker(body))
    whole, stepped = run_bare(on_one_worker(body), 3), load(image, 3)
    stepped.start(image.symbols["main"])
    for deadline in range(1, int(whole.clock[0]) + 1):
        stepped.run(deadline=deadline)
        assert (stepped.status == Status.TIMED_OUT).all() and (stepped.clock == deadline).all()
        stepped.resume(np.ones(3, bool))
    stepped.run(deadline=10**6)
    assert np.array_equal(stepped.clock, whole.clock)
    assert np.array_equal(stepped.registers(), whole.registers())


def test_tiles_that_diverge_in_a_loop_reconverge():
    body = """
        ld32 $m0, $m13, 0
        setzi $m1, 499
    1:  and $m2, $m0, 1
        brz $m2, 2f
        add $m3, $m3, 1
    2:  roll8r $m0, $m0, $m0
        .rept 20
        add $m4, $m4, 1
        .endr
        brnzdec $m1, 1b
    """
    image = image_of(on_one_worker(body))
    tiles = load(image, 32)
    data = np.random.default_rng(0).integers(256, size=(32, 4), dtype=np.uint8)
    tiles.write(DATA, data)
    tiles.start(image.symbols["main"])
    tiles.run(deadline=10**6)
    odd = 125 * (data & 1).sum(axis=1, dtype=int)
    assert np.array_equal(tiles.get(0, "m3"), odd)
    assert np.array_equal(tiles.worker_cycles, 3 + 500 * 24 + odd)
    assert np.array_equal(tiles.last_slot_free - tiles.first_worker_issue, 6 * tiles.worker_cycles)
    assert tiles.ganged_cycles > 0.95 * tiles.total_cycles


def test_results_do_not_depend_on_the_hosts_rounding_mode():
    script = """if True:
        import ctypes, platform, numpy as np, ipusim
        source = ".globl f\\nf: ld64 $a0:1, $m13, 0\\nf32add $a2, $a0, $a1\\nexitz $mzero"
        state = {"a": np.float32(1), "b": np.float32(1e-10)}
        upward = 0x800 if platform.machine() == "x86_64" else 0x400000
        assert ctypes.CDLL(None).fesetround(upward) == 0
        print(ipusim.run(ipusim.assemble(text=source), state=state).registers["a2"][0])
    """
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 0x3F800000


@pytest.mark.parametrize("count, threads", [(1, 1), (200, 1), (200, 2)])
def test_ctrl_c_stops_an_endless_run(count, threads):
    image = image_of("1: bri 1b")
    tiles = load(image, count)
    tiles.start(image.symbols["main"])
    interrupt = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        tiles.run(deadline=1 << 60, threads=threads, progress=lambda: start_once(interrupt))
    clocks = tiles.clock.copy()
    time.sleep(0.05)
    assert np.array_equal(tiles.clock, clocks), "a thread is still running"


def start_once(timer):
    if timer.ident is None:
        timer.start()
