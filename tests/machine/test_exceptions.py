"""What faults, and what a fault leaves behind, as the Tile Vertex ISA has it."""

import numpy as np
import pytest

from ipusim._machine.tiles import Status
from tests.support.bare_tiles import (
    DATA,
    INTERLEAVED,
    cause,
    on_one_worker,
    run_bare,
    supervisor,
    words,
)

CODE = 0x4C000
LAST_WORD = 0xE7FFC
BUNDLED_NOP, BUNDLED_FNOP = 0x99E00000, 0x9AD00000
TRAPS_ON = "setzi $a7, 7\nuput $FP_CTL, $a7\n"


def packed(instruction, *pointers):
    sets = "".join(f"setzi $m{index}, {address}\n" for index, address in enumerate(pointers))
    return f"{sets}tapack $m4:5, $m0, $m1, $m2\n{instruction}, $m4:5+=, $mzero, 0"


def two_loads(first, second):
    return packed("ld2x64pace $a0:1, $a2:3", first, second, 0)


def at(address, instruction):
    return f"ldconst $m0, {address}\n{instruction}, $m0, $mzero, 0"


WORKER_CASES = [
    (at(LAST_WORD, "ld32 $m1"), None),
    (at(LAST_WORD + 4, "ld32 $m1"), "invalid_addr"),
    (at(CODE - 4, "ld32 $m1"), "invalid_addr"),
    (at(DATA + (1 << 21), "ld32 $m1"), "invalid_addr"),
    (at(0, "st32 $m1"), "invalid_addr"),
    (at(0, "ld64 $azeros"), "invalid_addr"),
    (at(DATA + 1, "ldz8 $m1"), None),
    (at(DATA + 1, "ldz16 $m1"), "invalid_addr"),
    (at(DATA + 2, "st32 $m1"), "invalid_addr"),
    (at(DATA + 4, "ld64 $a0:1"), "invalid_addr"),
    (at(DATA, "ld128 $a0:3"), "invalid_addr"),
    (at(INTERLEAVED, "ld128 $a0:3"), None),
    (at(INTERLEAVED + 8, "ld128 $a0:3"), "invalid_addr"),
    (at(CODE + 0x3FFC, "ld32 $m1"), "conflict"),
    (at(CODE + 0x3FFC, "st32 $m1"), "conflict"),
    (at(CODE + 0x4000, "ld32 $m1"), None),
    (two_loads(DATA, DATA + 0x3FF8), "conflict"),
    (two_loads(DATA, DATA + 0x4000), None),
    (two_loads(INTERLEAVED, INTERLEAVED + 8), None),
    (two_loads(INTERLEAVED, INTERLEAVED + 0x7FF0), "conflict"),
    (two_loads(INTERLEAVED, INTERLEAVED + 0x8000), None),
    (two_loads(CODE, 4), "invalid_addr"),  # addresses are checked before clashes
    (packed("ld2xst64pace $a0:3, $a4:5", DATA, INTERLEAVED, INTERLEAVED + 8), None),
    (packed("ld2xst64pace $a0:3, $a4:5", INTERLEAVED, DATA, INTERLEAVED + 8), "invalid_addr"),
    (packed("ld2xst64pace $a0:3, $a4:5", DATA, INTERLEAVED, DATA + 8), "conflict"),
    ("setzi $m0, 0x80000\nbr $m0", "invalid_pc"),
    ("setzi $m0, 0x4c002\nbr $m0", "invalid_pc"),
    ("brnz $mzero, 0", "invalid_pc"),  # checked although not taken
    ("get $m0, 7", "invalid_op"),
    ("put 7, $m0", "invalid_op"),
    ("put $WSR, $m0", None),
    ("uget $a0, 9", "invalid_op"),
    ("strap", "unsupported"),
    ("trap 4", "pbrk0"),
    ("trap 5", "pbrk1"),
    (".long 0x7fffffff", "invalid_instr"),
    (".long 0x52006600", "invalid_instr"),  # f16v8tof8, which only ipu21 has
    (".long 0x41800000", "invalid_instr"),  # sync
    (".long 0x1cf00101", "invalid_op"),  # ld32step $m0, $mzero, $m0+=, 1
    (f".long {BUNDLED_NOP}, {BUNDLED_NOP}", "invalid_instr"),
    (f".long {BUNDLED_FNOP}, {BUNDLED_FNOP}", "invalid_instr"),
    (f".long {BUNDLED_NOP}\nfnop", "invalid_instr"),
    (".long 0x88d0f000, 0x9a000000", "invalid_instr"),  # { ld32 $a0, $m13, 0 ; setzi $a0, 0 }
    (".allow_invalid_repeat\nrpt 0, 0\n{ nop; fnop }", "invalid_op"),
    (".allow_invalid_repeat\nnop\nrpt 1, 0\nnop\nnop", "invalid_instr"),
    (".allow_invalid_repeat\nnop\nrpt 1, 0\n{ bri 1f; fnop }\n1:", "invalid_instr"),
    (".allow_invalid_repeat\nnop\nrpt 1, 0\n{ nop; uget $a0, 0 }", "invalid_instr"),
    ("f32oox $a0, $azero", None),
    (TRAPS_ON + "f32oox $a0, $azero", "fp"),
    ("f32oox $a0, $azero\n" + TRAPS_ON + "f32add $a0, $a1, $a1", None),  # an old flag does not trap
]


@pytest.mark.parametrize("body, expected", WORKER_CASES)
def test_worker(body, expected):
    for count in (1, 5):
        assert cause(run_bare(on_one_worker(body), count)) == expected


@pytest.mark.parametrize(
    "source, expected",
    [
        (".long 0x1ad00000", "invalid_instr"),  # fnop
        (f".long {BUNDLED_NOP}, {BUNDLED_FNOP}", "invalid_instr"),
        ("setzi $m0, 0x80000\nrunall $m0, $mzero, 0", "invalid_op"),
        ("setzi $m0, main\nsetzi $m1, 0x60002\nrunall $m0, $m1, 0", "invalid_op"),
        ("setzi $m0, 1f\nrun $m0, $mzero, 0\nrunall $m0, $mzero, 0\n1: bri 1b", "invalid_instr"),
        ("ld64putcs 64", "invalid_op"),
        ("ld128putcs 1", "invalid_op"),
        ("ld64putcs 0", "invalid_addr"),
        ("get $m0, 200", "unsupported"),
    ],
)
def test_supervisor(source, expected):
    assert cause(run_bare(source + "\nsync 1")) == expected


def test_running_off_executable_memory():
    tiles = run_bare("setzi $m0, 0x7fffc\nsetzi $m1, 0\nor $m1, $m1, 0x19000000\n"
                     "st32 $m1, $m0, 0\nbr $m0")  # fmt: skip
    assert cause(tiles) == "invalid_pc"
    assert tiles.faults().pc[0] == 0x80000


def test_a_mk1_tile_has_its_own_map():
    assert cause(run_bare(at(0x7FFFC, "ld32 $m1") + "\nsync 1", target="ipu1")) is None
    assert cause(run_bare(at(0x80000, "ld32 $m1") + "\nsync 1", target="ipu1")) == "invalid_addr"
    assert cause(run_bare("ld64putcs 32", target="ipu1")) == "invalid_op"


def test_both_halves_read_before_either_writes():
    body = """
        setzi $a0, 5
        setzi $a2, 6
        { st32 $a0, $m13, 0; setzi $a0, 7 }
        { ld32 $a2, $m13, 0; or $a3, $a2, 0 }
    """
    tiles = run_bare(on_one_worker(body))
    assert [tiles.get(0, name)[0] for name in ("a0", "a2", "a3")] == [7, 5, 6]


def test_a_trap_cancels_registers_but_not_the_store_or_the_flag():
    body = (
        TRAPS_ON
        + "setzi $a0, 9\nmov $m0, $m13\n{ st32step $a0, $mzero, $m0+=, 1; f32oox $a0, $a1 }"
    )
    tiles = run_bare(on_one_worker(body))
    assert [tiles.get(0, name)[0] for name in ("a0", "m0", "fp_sts")] == [9, DATA, 2]
    assert words(tiles, DATA, 1)[0, 0] == 9


def test_a_trap_cancels_a_put_beside_it():
    body = TRAPS_ON + "setzi $m0, 9\n{ put $DBG_DATA, $m0; f32oox $a0, $a1 }"
    tiles = run_bare(on_one_worker(body))
    assert (cause(tiles), supervisor(tiles, "dbg_data")) == ("fp", 0)


def test_a_bad_load_cancels_the_aux_half_but_not_a_good_store():
    body = "setzi $a2, 9\n" + packed("{ ldst64pace $a0:1, $a2:3", 8, 0, DATA) + "; setzi $a4, 1 }"
    tiles = run_bare(on_one_worker(body))
    assert (cause(tiles), tiles.faults().address[0]) == ("invalid_addr", 8)
    assert (tiles.get(0, "a4")[0], words(tiles, DATA, 1)[0, 0]) == (0, 9)


def test_overflow_in_a_division_traps_after_its_result_is_written():
    body = "or $a0, $azero, 0x7f000000\nor $a1, $azero, 0x00800000\n" + TRAPS_ON
    tiles = run_bare(on_one_worker(body + "f32div $a2, $a0, $a1"))
    assert (cause(tiles), tiles.get(0, "a2")[0]) == ("fp", 0x7F800000)


def test_only_the_tiles_at_fault_stop():
    addresses = np.array([DATA, 0, DATA + 2, CODE + 64, DATA + 400] * 8)
    tiles = run_bare("nop\nld32 $m1, $m0, 0\nnop\nnop\nsync 1", 40, argument=addresses)
    expected = [None, "invalid_addr", "invalid_addr", "conflict", None] * 8
    assert [cause(tiles, tile) for tile in range(40)] == expected
    assert tiles.clock.tolist() == [4, 1, 1, 1, 4] * 8
    faulted = tiles.status == Status.FAULTED
    assert (tiles.faults().address[faulted] == addresses[faulted]).all()
