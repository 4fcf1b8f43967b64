import pickle

import numpy as np
import pytest

import ipusim
from ipusim import Input, sharded
from tests.support.vertices import source, supervisor, worker


def fault(program, **keywords):
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(program, **keywords)
    return caught.value


def test_an_error_names_the_place_and_the_buffer(tmp_path):
    path = tmp_path / "odd.S"
    path.write_text(source("ld32 $m0, $m13, $m15, 0\nadd $m0, $m0, 6\nld32 $m1, $m0, $m15, 0"))
    error = pickle.loads(pickle.dumps(fault(path, state={"x": np.zeros(4, np.float32)})))
    assert (error.cause, error.tile, error.context) == ("invalid_addr", 0, "worker 0")
    assert (error.file, error.line, error.field) == (str(path), 4, "x")
    assert (error.cycle, error.pc) == (18, 0x4C008)
    for part in (f"{path}:4:1: error:", "ld32 $m1, $m0", "byte 6 of field 'x'", "cycle 18"):
        assert part in str(error)


def test_only_the_tiles_that_fault_are_counted():
    program = worker("ld32 $m0, $m13, $m15, 0\nbrz $m0, 1f\ntrap 1\n1:")
    bad = np.isin(np.arange(100), [40, 41, 42, 77]).astype(np.uint32)
    error = fault(program, state={"bad": sharded(bad)}, tiles=100)
    assert (error.cause, error.tile, error.tiles) == ("pbrk1", 40, (40, 41, 42, 77))
    assert "4 tiles: 40-42, 77" in str(error)


def test_a_fault_does_not_wait_for_another_tiles_endless_loop():
    program = worker("ld32 $m0, $m13, $m15, 0\n1: brz $m0, 1b\ntrap 0")
    state = {"bad": sharded(np.arange(2, dtype=np.uint32))}
    assert fault(program, state=state, tiles=2, max_cycles=10**15).tile == 1


@pytest.mark.parametrize("kind", ["worker", "multi", "supervisor"])
@pytest.mark.parametrize("start_cycle", [0, 10**12 + 3])
def test_the_cycle_limit_is_on_the_vertexs_own_cycles(kind, start_cycle):
    program = supervisor("nop\nbr $lr") if kind == "supervisor" else worker("nop\nnop")
    cycles = {"worker": 18, "multi": 23, "supervisor": 7}[kind]
    keywords = {"kind": kind, "start_cycle": start_cycle}
    assert ipusim.run(program, max_cycles=cycles, **keywords).cycles == cycles
    assert fault(program, max_cycles=cycles - 1, **keywords).cause == "cycle_limit"


def test_a_long_run_has_the_same_cycles_in_stretches():
    result = ipusim.run(worker("setzi $m0, 999999\n1: brnzdec $m0, 1b"), tiles=2)
    assert result.cycles.tolist() == [6 * 1_000_002] * 2


def test_what_a_wide_load_needs_is_suggested():
    program = worker("ld32 $m0, $m13, $m15, 0\nld128 $a0:3, $m0, $m15, 0")
    x = np.zeros(8, np.float16)
    message = str(fault(program, state={"x": x}, placement="hostile"))
    assert "align=16" in message and "interleaved=True" in message
    state = {"x": Input(x, align=16, interleaved=True)}
    assert ipusim.run(program, state=state, placement="hostile").cycles == 18


def test_a_sync_with_the_host_is_refused_by_name():
    error = fault(supervisor("nop\nsync 15\nbr $lr"), kind="supervisor")
    assert (error.cause, error.context, error.line) == ("unsupported", "supervisor", 3)
    assert "sync 15" in str(error)


def test_the_wrong_kind_is_pointed_out():
    assert 'kind="supervisor"' in str(fault(supervisor("br $lr")))
    assert 'kind="worker"' in str(fault(worker("nop"), kind="supervisor"))
    assert 'kind="worker"' in str(fault(worker("ld32 $m0, $m13, 1"), kind="supervisor"))
    assert 'kind="supervisor"' in str(fault(supervisor("ld32 $m0, $m0, 1\nbr $lr")))


@pytest.mark.parametrize("kind", ["worker", "multi", "supervisor"])
@pytest.mark.parametrize("length", [1, 2])
def test_running_off_the_end(kind, length):
    text = source("nop\n" * length, mode="supervisor" if kind == "supervisor" else "worker")
    error = fault(ipusim.assemble(text=text), kind=kind)
    assert (error.cause, error.line) == ("invalid_pc", 1 + length) and "off the end" in str(error)


def test_a_branch_into_nowhere():
    error = fault(worker("setzi $m0, 0x60000\nbr $m0"))
    assert (error.pc, error.file, error.line) == (0x4C004, "<text>", 3)
    assert "goes to 0x60000, which is not code" in str(error)


def test_a_fault_in_a_macro_names_the_call():
    error = fault(worker(".macro BREAK\ntrap 0\n.endm\nBREAK"))
    assert "in macro BREAK" in str(error) and ":5:" in str(error)


@pytest.mark.parametrize("call", ["call $lr, __st16", "{ call $lr, __st16\n fnop }", "bri __st16"])
def test_a_fault_in_the_runtime_points_at_the_users_call(call):
    error = fault(worker(f"setzi $m0, 16\n{call}"))
    assert (error.cause, error.line) == ("invalid_addr", 3)
    assert "runtime" not in error.file and "in __st16, called from f" in str(error)


def test_abort():
    error = fault(worker("nop\ncall $lr, abort"))
    assert (error.cause, error.line) == ("pbrk0", 3) and "called abort" in str(error)


CHECKED_FRAME = """
    mov $sp, $m12
    call $lr, big
    exitz $mzero
big:
    add $sp, $sp, -4000
    sub $m6, $m12, $sp
    cmpult $m6, $m6, __worker_stack_max_growth_plus_one
    brz $m6, _stackoverflow
    add $sp, $sp, 4000
    br $lr
"""


def test_the_compilers_stack_check_follows_the_stack_size():
    error = fault(worker(CHECKED_FRAME), stack_size=3992)
    assert (error.cause, error.line) == ("stack_overflow", 3)
    assert "by 8 bytes" in str(error) and "stack_size" in str(error)
    assert ipusim.run(worker(CHECKED_FRAME), stack_size=4000).exit_status.all()


def test_declared_frames_size_the_stack():
    declared = '.section .stack_sizes,"o",@progbits,.text\n.long big\n.uleb128 4000\n'
    assert ipusim.run(ipusim.assemble(text=source(CHECKED_FRAME) + declared)).exit_status.all()


def test_a_null_pointer_casts_doubt_on_the_fields():
    program = worker("ld32 $m0, $m13, $m15, 0\nld32 $m1, $m0, $m15, 0")
    assert "the vertex was given no fields" in str(fault(program))
    swapped = {"n": np.uint32(8), "x": np.zeros(8, np.float32)}
    assert "has 8 bytes: is a field missing, out of order" in str(fault(program, state=swapped))
    assert "is a field missing" not in str(fault(program, state={"x": np.uint32(0x50001)}))
