"""Tiles whose branches differ run ahead of the barrel, and roll back where that could show."""

import numpy as np
import pytest

from ipusim._machine.core import lib
from ipusim._machine.tiles import Status
from tests.support.bare_tiles import DATA, cause, image_of, load, words

COUNT = 40
COUNTS = np.random.default_rng(0).integers(50, 200, (COUNT, 12), np.uint32)
OUT = DATA + 0x100

# Worker n spends COUNTS[tile, n] + 1 turns here, with $m1 = n.
DIVERGE = """
    get $m1, $WSR
    ld32 $m0, $m13, $mzero, $m1
1:  brnzdec $m0, 1b
"""


def on_all_workers(body):
    return f"""
        setzi $m1, worker
        runall $m1, $m0, 0
        sync 0
        sync 1
    .worker
    worker:
        {DIVERGE}
        {body}
        exitz $mzero
    """


def start(source, count=COUNT, **options):
    image = image_of(source)
    tiles = load(image, count, **options)
    tiles.write(DATA, COUNTS[:count].view(np.uint8))
    tiles.start(image.symbols["main"], 0, DATA)
    return tiles


def run_as_the_barrel_does(source, deadline=10**6, threads=1, count=COUNT):
    ganged, alone = start(source, count), start(source, count, lockstep=False)
    for tiles in (ganged, alone):
        tiles.run(deadline=deadline, threads=threads)
    for name in ("status", "clock", "pcs", "last_slot_free"):
        assert np.array_equal(getattr(ganged, name), getattr(alone, name)), name
    assert np.array_equal(ganged.registers()[..., :24], alone.registers()[..., :24])
    assert np.array_equal(words(ganged, OUT, 16), words(alone, OUT, 16))
    return ganged


def ran_ahead(tiles):
    return tiles.roll_backs == 0 and tiles.ahead_cycles > 0.5 * tiles.total_cycles


@pytest.mark.parametrize("threads", [1, 2])
def test_each_worker_keeps_its_own_time(threads):
    tiles = run_as_the_barrel_does(on_all_workers(""), threads=threads)
    assert ran_ahead(tiles)
    assert np.array_equal(tiles.worker_cycles, (COUNTS[:, :6] + 5).sum(axis=1))


def test_the_counter_is_read_without_a_roll_back():
    tiles = run_as_the_barrel_does(on_all_workers("get $m2, $COUNT_L"))
    assert ran_ahead(tiles)
    gaps = tiles.get(3, "m2") - 6 * COUNTS[:, 3]
    assert (gaps == gaps[0]).all()


def test_a_word_is_shared_only_within_one_tile():
    """Each tile's workers write the same six words, in an order of that tile's own."""
    body = f"""
        ld32 $m2, $m13, $mzero, 6
        add $m2, $m2, $m1
        and $m2, $m2, 7
        setzi $m3, {OUT}
        stm32 $m1, $m3, $m2
    """
    assert ran_ahead(run_as_the_barrel_does(on_all_workers(body)))


def test_the_last_of_several_writers_wins():
    tiles = run_as_the_barrel_does(on_all_workers(f"setzi $m3, {OUT}\nst32 $m1, $m3, 0"))
    assert tiles.roll_backs
    slowest = COUNTS[:, :6] == COUNTS[:, :6].max(axis=1, keepdims=True)
    assert slowest[np.arange(COUNT), words(tiles, OUT, 1)[:, 0]].all()


def test_workers_can_wait_for_each_other():
    body = f"""
        setzi $m3, {OUT}
    2:  ld32 $m2, $m3, 0
        add $m2, $m2, $m1
        cmpeq $m2, $m2, 5
        brz $m2, 2b
        sub $m2, 6, $m1
        st32 $m2, $m3, 0
    """
    tiles = run_as_the_barrel_does(on_all_workers(body), deadline=1 << 60)
    assert tiles.roll_backs and (words(tiles, OUT, 1) == 6).all()


def test_a_fault_finds_the_other_workers_where_they_were():
    body = "ld32 $m2, $m13, $mzero, 6\nand $m2, $m2, 1\nld32 $m2, $m13, $m2, 0"
    tiles = run_as_the_barrel_does(on_all_workers(body))
    assert tiles.roll_backs
    expected = ["invalid_addr" if count % 2 else None for count in COUNTS[:, 6]]
    assert [cause(tiles, tile) for tile in range(COUNT)] == expected


def test_a_vertex_runs_ahead_on_whichever_worker_each_tile_gives_it():
    source = f"""
        setzi $m1, vertex
        .irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
        run $m1, $mzero, {(DATA - 0x4C000) // 4} + \\index
        .endr
        sync 0
        sync 1
    .worker
    vertex:
        ld32 $m0, $m13, 0
    1:  brnzdec $m0, 1b
        get $m1, $WSR
        st32 $m1, $m13, {(OUT - DATA) // 4}
        exitz $mzero
    """
    tiles = run_as_the_barrel_does(source)
    assert ran_ahead(tiles)
    assert len(set(words(tiles, OUT, 12)[:, 11])) == 6


def test_the_supervisor_runs_ahead_too():
    source = """
        ld32 $m1, $m0, 0
        mul $m1, $m1, 20
    1:  and $m2, $m1, 4
        brz $m2, 2f
        add $m3, $m3, 1
    2:  brnzdec $m1, 1b
        sync 1
    """
    assert ran_ahead(run_as_the_barrel_does(source))


@pytest.mark.parametrize("deadline", [1000, 1001, 1005, 3000])
def test_a_deadline_stops_every_worker_at_its_cycle(deadline):
    body = ".align 8\nnop\nrpt 4000, 1\n{ add $m2, $m2, 1; fnop }\n{ nop; f32add $a0, $a0, $a1 }"
    tiles = run_as_the_barrel_does(on_all_workers(body), deadline)
    assert ran_ahead(tiles)
    assert (tiles.status == Status.TIMED_OUT).all() and (tiles.clock == deadline).all()


def test_an_endless_run_keeps_to_its_budget():
    tiles = start(on_all_workers("bri worker"))
    budget = 1 << 15
    for _ in range(3):
        before = tiles.clock.copy()
        assert lib.ipu_run(tiles.chip, 0, budget)
        assert 0 < (tiles.clock - before).max() <= 2 * budget
    assert ran_ahead(tiles)


def test_rows_of_different_lengths_at_different_addresses():
    """Tiles leave the rpt one by one, and the rest of them wait there for the next row."""
    body = """
        setzi $m2, 11
    2:  ld32 $m3, $m13, $mzero, $m2
        and $m3, $m3, 15
        and $m4, $m3, 7
        .align 8
        { rpt $m3, 0; fnop }
        { ld32 $a1, $m13, $mzero, $m4; f32max $a0, $a0, $a1 }
        brnzdec $m2, 2b
    """
    assert ran_ahead(run_as_the_barrel_does(on_all_workers(body)))


@pytest.mark.parametrize("step, races", [("$m1", False), ("$mzero", True)])
def test_a_lone_tiles_workers_run_abreast(step, races):
    body = f"""
        setzi $m2, 2999
        setzi $m3, {OUT}
    2:  ld32 $m4, $m3, $mzero, {step}
        add $m4, $m4, $m1
        stm32 $m4, $m3, {step}
        brnzdec $m2, 2b
    """
    tiles = run_as_the_barrel_does(on_all_workers(body), count=1)
    assert tiles.ganged_cycles == 0
    if races:
        assert tiles.roll_backs
    else:
        assert ran_ahead(tiles)
        assert words(tiles, OUT, 6).tolist() == [[3000 * worker for worker in range(6)]]


def test_tiles_with_different_code_for_the_barrel_do_not_regroup_for_ever():
    first, second = image_of("trap 0"), image_of("trap 1")
    tiles = load(first, 4)
    for (address, one), (_, other) in zip(first.segments, second.segments, strict=True):
        tiles.write(address, np.stack([np.frombuffer(code, np.uint8) for code in (one, other) * 2]))
    tiles.chip.is_eager = True
    tiles.start(first.symbols["main"])
    assert not lib.ipu_run(tiles.chip, 0, 1000)
    assert [cause(tiles, tile) for tile in range(4)] == ["pbrk0", "pbrk1"] * 2
