"""The eight timing rules of docs/reference/fidelity.md. Every count is worked out in a comment.

`sync 1` stops a tile in the cycle that it issues, so the clock tells when that was.
"""

import pytest

import ipusim
from ipusim._machine.tiles import Status
from tests.support.bare_tiles import DATA, run_bare, supervisor

# Six cycles of padding, after which the registers written above can be read.
SETTLE = ".rept 6\nnop\n.endr\n"


def stop_cycle(source, **options):
    tiles = run_bare(source, **options)
    assert tiles.status[0] == Status.SYNCED
    return int(tiles.clock[0])


def worker_cycles(body, kind="worker", **options):
    program = ipusim.assemble(text=f".globl f\n.align 8\nf:\n{body}\nexitz $mzero\n")
    return ipusim.run(program, kind=kind, **options).cycles


def launching(launch, supervisor_goes_on, worker):
    """`launch` issues at cycle 7."""
    return f"setzi $m1, w\n{SETTLE}{launch}\n{supervisor_goes_on}\n.worker\nw:\n{worker}\n"


def test_rule_1_a_worker_keeps_its_slot():
    # runall at 7. Worker i first issues at the next cycle that is i mod 6: 12, 13, 8, 9, 10, 11.
    tiles = run_bare(launching("runall $m1, $mzero, 0", "sync 0\nsync 1", "get $m0, 96\nexitz $m0"))
    assert [int(tiles.get(worker, "m0")[0]) for worker in range(6)] == [12, 13, 8, 9, 10, 11]


def test_rule_1_the_supervisor_has_every_other_slot():
    # run at 7 gives slot 1 away. Ten nops take 8-12 and 14-18, and 19 is the worker's too.
    spin = "1: bri 1b"
    assert stop_cycle(launching("run $m1, $mzero, 0", ".rept 10\nnop\n.endr\nsync 1", spin)) == 20


def test_rule_1_a_lone_worker_gets_no_extra_slots():
    # 100 adds and the exit are 101 turns. The last of six workers starts 5 cycles after the first.
    adds = ".rept 100\nadd $m0, $m0, 1\n.endr"
    assert worker_cycles(adds) == 606
    assert worker_cycles(adds, kind="multi") == 611


ONES = "setzi $a0, 0x3c00\nor $a0, $a0, 0x3f800000\n"  # two turns; ordinary as an f32 and as f16s


@pytest.mark.parametrize(
    "body, turns",
    [
        ("add $m0, $m0, 1", 1),
        ("{ add $m0, $m0, 1; f32add $a0, $a0, $a0 }", 1),
        ("get $m0, $COUNT_L", 2),
        ("uput $TAS, $a0", 1),
        # The target is at address 4: a lone instruction costs nothing there, a bundle one turn.
        ("bri 1f\n1: nop", 2),
        ("bri 1f\n1: { nop; fnop }", 3),
        ("nop\nbri 1f\n1: { nop; fnop }", 3),
        ("brnz $mzero, 1f\n1: { nop; fnop }", 2),
        ("call $m0, 1f\n1: { nop; fnop }", 3),
        # rpt is one turn, and adds nothing to a pass.
        ("nop\nrpt 5, 1\n{ nop; fnop }\n{ nop; fnop }", 12),
        ("nop\nrpt 0, 0\n{ nop; fnop }", 2),
        (ONES + "f16v2tanh $a1, $a0", 3),
        (ONES + "f16v2exp $a1, $a0", 4),
        ("f16v2exp $a1, $azero", 1),
        (ONES + "f32div $a1, $a0, $a0", 5),
        (ONES + "f32oorx $a1, $a0", 6),
        (ONES + "f32sqrt $a1, $a0", 7),
        (ONES + "f32ln $a1, $a0", 8),
        # A bundle takes as long as its slower half.
        (ONES + "{ get $m0, $COUNT_L; f32sqrt $a1, $a0 }", 7),
        (ONES + "{ bri 1f; f32div $a1, $a0, $a0 }\nnop\n1: { nop; fnop }", 6),
    ],
)
def test_rule_2_turns(body, turns):
    assert worker_cycles(body) == 6 * (turns + 1)


@pytest.mark.parametrize("start", range(6))
def test_rule_3_runall_starts_workers_at_once(start):
    # The workers issue at 8 to 13 and exit there. The first slot is free again at 14.
    tiles = run_bare(launching("runall $m1, $mzero, 0", "sync 1", "exitz $mzero"), cycle=start)
    assert tiles.first_worker_issue[0] == start + 8
    assert tiles.clock[0] == start + 14


def test_rule_4_an_exit_frees_its_own_slot():
    # Worker 4 first issues at 10: get takes 10 and 16, then 22, 28 and the exit at 34. The others
    # never leave, so the supervisor has slot 4 alone: nop at 40, sync at 46.
    worker = "get $m0, 1\ncmpeq $m0, $m0, 4\n1: brz $m0, 1b\nexitz $mzero"
    assert stop_cycle(launching("runall $m1, $mzero, 0", "nop\nsync 1", worker)) == 46


@pytest.mark.parametrize(
    "source, cycle",
    [
        ("nop\nnop\nnop", 3),
        ("bri 1f\n1:", 6),
        ("brnz $mzero, 1f\n1:", 1),
        ("call $m10, 1f\n1:", 6),
        ("get $m0, 96", 7),
        ("put $DBG_DATA, $mzero", 7),
        # setzi at 0, put at 7, and the four loads at 14 to 17.
        (f"setzi $m0, {DATA}\n{SETTLE}put $CCCSLOAD, $m0\n" + "ld64putcs 0\n" * 4, 18),
    ],
)
def test_rule_5_supervisor_gaps(source, cycle):
    assert stop_cycle(source + "\nsync 1") == cycle


@pytest.mark.parametrize("distance, cycle", [(1, 8), (2, 9), (5, 12), (6, 7), (7, 8)])
def test_rule_6_an_early_read_is_replayed(distance, cycle):
    # The reader is tried at `distance`. Under 6, it issues 6 later. The sync follows by 1.
    padding = "nop\n" * (distance - 1)
    assert stop_cycle(f"setzi $m0, 1\n{padding}add $m1, $m0, 1\nsync 1") == cycle


def test_rule_6_only_reads_wait():
    assert stop_cycle("setzi $m0, 1\nsetzi $m0, 2\nsync 1") == 2
    # Ten dependent adds issue at 0, 7, ... 63.
    assert stop_cycle("add $m0, $m0, 1\n" * 10 + "sync 1") == 64
    # Store data is a read: setzi at 7, the store tried at 8 and done at 14.
    assert stop_cycle(f"setzi $m1, {DATA}\n{SETTLE}setzi $m0, 1\nst32 $m0, $m1, 0\nsync 1") == 15


def test_rule_7_sync_with_no_workers():
    # The last instruction is at 2, so the next after the sync is at 15.
    assert stop_cycle("nop\nnop\nnop\nsync 0\nsync 1") == 15
    # After a put at 0 the sync first issues at 7, by when all has been quiet for long enough.
    assert stop_cycle("put $DBG_DATA, $mzero\nsync 0\nsync 1") == 14


def test_rule_7_sync_waits_for_the_last_exit():
    # Three turns each: the last worker issues at 13, 19 and 25, and 25 + 13 = 38.
    worker = "nop\nnop\nexitz $mzero"
    assert stop_cycle(launching("runall $m1, $mzero, 0", "sync 0\nsync 1", worker)) == 38


def test_rule_8_waits_count_cycles_and_end_at_a_free_slot():
    # run at 7 gives slot 1 away. Nops at 8 to 11, then get at 12: its 7 cycles end at 19, which is
    # the worker's, so the second get is at 20.
    goes_on = "nop\nnop\nnop\nnop\nget $m2, 96\nget $m3, 96\nsync 1"
    tiles = run_bare(launching("run $m1, $mzero, 0", goes_on, "1: bri 1b"))
    assert (supervisor(tiles, "m2"), supervisor(tiles, "m3")) == (12, 20)


def test_the_counter_has_64_bits():
    start = (5 << 32) - 3
    tiles = run_bare("get $m0, 97\nget $m1, 97\nget $m2, 96\nsync 1", cycle=start, deadline=6 << 32)
    assert [supervisor(tiles, name) for name in ("m0", "m1", "m2")] == [4, 5, 11]
