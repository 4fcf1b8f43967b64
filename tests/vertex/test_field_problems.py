"""Problems that people have met on the chip, each with the outcome that they needed."""

import numpy as np
import pytest

import ipusim
from ipusim import Input, Output
from tests.support.vertices import source, supervisor, worker

PACED_COPY = """
    ld32 $m4, $mvertex_base, $mzero, 0
    ld32 $m5, $mvertex_base, $mzero, 1
    tapack $m0:1, $m4, $mzero, $m5
    ldst64pace $a2:3, $a4:5, $m0:1+=, $mzero, 0
    ldst64pace $a2:3, $a4:5, $m0:1+=, $mzero, 0
"""
WORDS = np.arange(4, dtype=np.uint32)


@pytest.mark.parametrize(
    ("src", "dst", "line"), [(0x60000, 0x64000, None), (0x60000, 0x60100, 5), (0x63FF8, 0x64000, 6)]
)
def test_a_conflict_depends_on_placement(src, dst, line):
    state = {"src": Input(WORDS, address=src), "dst": Output(WORDS, address=dst)}
    if line is None:
        assert ipusim.run(worker(PACED_COPY), state=state).addresses == {"src": src, "dst": dst}
        return
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(worker(PACED_COPY), state=state)
    assert (caught.value.cause, caught.value.line) == ("conflict", line)
    assert caught.value.field in state


@pytest.mark.parametrize("seed", range(8))
def test_hostile_placement_finds_a_missing_constraint(seed):
    def run(**constraint):
        state = {"src": Input(WORDS, **constraint), "dst": Output(WORDS)}
        return ipusim.run(worker(PACED_COPY), state=state, placement="hostile", seed=seed)

    assert run(apart="dst").cycles == 36
    with pytest.raises(ipusim.TileError, match=r"apart='dst'.*elem\(\*src\) != elem\(\*dst\)"):
        run()


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        ("setzi $m0, 0x60002\nrunall $m1, $m0, 0", "invalid_op"),
        ("run $m1, $mzero, 0\nrunall $m1, $m0, 0", "invalid_instr"),
    ],
)
def test_runall_needs_aligned_state_and_idle_workers(launch, cause):
    body = f"setzi $m1, work\n{launch}\nsync 0\nbr $lr\n.worker\nwork: nop\nexitz $mzero"
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(supervisor(body), kind="supervisor")
    assert (caught.value.cause, caught.value.context, caught.value.line) == (cause, "supervisor", 4)


def test_an_over_read_traps_only_on_what_the_fill_puts_there():
    program = worker(
        "ld32 $m0, $m13, $m15, 0\nld64 $a2:3, $m0, $m15, 0\n"
        "f16v4mul $a2:3, $a2:3, $a2:3\nst64 $a2:3, $m0, $m15, 0"
    )
    state = {"x": np.array([1, 2, 3], np.float16)}
    clean = ipusim.run(program, state=state, float_mode="trap_overflow")
    assert clean["x"].tolist() == [1, 4, 9] and not any(f.any() for f in clean.flags.values())
    assert ipusim.run(program, state=state, fill=np.float16(60000)).flags["overflow"][0]
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(program, state=state, fill=np.float16(60000), float_mode="trap_overflow")
    assert (caught.value.cause, caught.value.line) == ("fp", 4)


MULTIPLY = "f16v2mul $a0, $a0, $a1"
DIVIDE = "f16tof32 $a0, $a0\nf16tof32 $a1, $a1\nf32div $a0, $a0, $a1\nf32tof16 $a0, $a0"
TO_INTEGER = "f16tof32 $a0, $a0\nf32toi32 $a0, $a0"


def on_halves(body, a, b, float_mode):
    program = worker(f"ldb16 $a0, $m13, $m15, 0\nldb16 $a1, $m13, $m15, 1\n{body}")
    state = {"a": np.float16(a), "b": np.float16(b)}
    return ipusim.run(program, state=state, float_mode=float_mode).registers["a0"][:1].copy()


def test_halves_saturate_or_become_nan():
    assert on_halves(MULTIPLY, 1e4, 1e4, None).view(np.float16)[0] == 65504
    assert np.isnan(on_halves(MULTIPLY, 1e4, 1e4, "nan_on_overflow").view(np.float16)[0])
    assert np.isnan(on_halves(DIVIDE, 1e4, 0, None).view(np.float16)[0])
    assert on_halves(TO_INTEGER, np.nan, 0, None).view(np.int32)[0] == -(2**31)


@pytest.mark.parametrize(
    "case",
    [
        (MULTIPLY, 1e4, 1e4, "trap_overflow"),
        (DIVIDE, 1e4, 0, ["trap_divide"]),
        (TO_INTEGER, np.nan, 0, {"trap_invalid", "stochastic"}),
    ],
)
def test_floating_point_traps(case):
    with pytest.raises(ipusim.TileError) as caught:
        on_halves(*case)
    assert caught.value.cause == "fp"


@pytest.mark.parametrize(("float_mode", "values"), [(None, 1), ("stochastic", 2)])
def test_stochastic_rounding_gives_both_neighbours(float_mode, values):
    program = worker(
        """
        ld32 $m0, $m13, $m15, 0
        ldb16 $a0, $m13, $m15, 2
        ldb16 $a1, $m13, $m15, 3
        setzi $m1, 2047
    1:  f16v2add $a2, $a0, $a1
        st32step $a2, $m15, $m0+=, 1
        brnzdec $m1, 1b
        """
    )
    state = {"sums": Output(np.empty(4096, np.float16)), "a": np.float16(1), "b": np.float16(0.001)}
    assert len(np.unique(ipusim.run(program, state=state, float_mode=float_mode)["sums"])) == values


@pytest.mark.filterwarnings("error")
def test_a_worker_may_use_the_link_and_frame_registers():
    result = ipusim.run(worker("setzi $fp, 5\nadd $lr, $fp, 2\nmul $sp, $fp, $lr"))
    assert result.registers["m11"][0] == 35 and result.notes == ()


def test_a_store_to_address_zero_dumps_the_registers():
    with pytest.raises(ipusim.TileError, match=r"(?s)address 0x0 .*\$m7 0x000abcde") as caught:
        ipusim.run(worker("setzi $m7, 0xabcde\nst32 $m15, $m15, $m15, 0"))
    assert (caught.value.cause, caught.value.line, caught.value.field) == ("invalid_addr", 3, None)


@pytest.mark.filterwarnings("error")
def test_a_supervisor_may_hand_one_worker_a_state_on_its_stack():
    program = supervisor(
        """
        add $sp, $sp, -8
        ld32 $m1, $m0, $mzero, 0
        st32 $m1, $sp, $mzero, 0
        setzi $m2, 0x4c000
        sub $m2, $sp, $m2
        setzi $m1, root
        run $m1, $m2, 0
        sync 0
        ld32 $m1, $sp, $mzero, 0
        st32 $m1, $m0, $mzero, 0
        add $sp, $sp, 8
        br $lr
    .worker
    root:
        ld32 $a0, $mvertex_base, $mzero, 0
        f32sqrt $a0, $a0
        st32 $a0, $mvertex_base, $mzero, 0
        exitz $mzero
        """
    )
    result = ipusim.run(program, state={"x": np.float32(49)}, kind="supervisor")
    assert result["x"] == 7 and result.workers.sum() == 1


def test_a_trap_on_every_tile_is_one_message():
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(ipusim.assemble(text=source("nop\ntrap 0", "splat")), tiles=1472)
    error = caught.value
    assert (error.cause, error.line, error.cycle, len(error.tiles)) == ("pbrk0", 3, 12, 1472)
    assert "in splat" in str(error) and "1472 tiles" in str(error)
    assert len(str(error).splitlines()) < 20


def test_an_endless_loop_shows_where_each_context_is():
    program = worker("get $m0, $WSR\ncmpult $m0, $m0, 2\nbrnz $m0, 2f\n1: bri 1b\n2:")
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(program, kind="multi", max_cycles=5000)
    error = caught.value
    assert (error.cause, error.context, error.line) == ("cycle_limit", "worker 2", 5)
    assert error.cycle == 5000
    assert str(error).count("in f: bri") == 4 and str(error).count("idle") == 2
    assert "supervisor  waits for the workers" in str(error)


def test_a_lone_worker_gets_no_extra_slots():
    program = worker("add $m0, $m0, 1\n" * 100)
    alone, six = ipusim.run(program), ipusim.run(program, kind="multi")
    assert (alone.cycles, six.cycles) == (600 + 6, 600 + 6 + 5)
    assert "5 of 6 workers were idle" in repr(alone) and "idle" not in repr(six)
