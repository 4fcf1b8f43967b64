import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output, sharded
from tests.support.vertices import INCREMENT, source, worker

COUNTER = source(
    """
    setzi $m1, counter
    ld32 $m0, $m1, $mzero, 0
    add $m0, $m0, 1
    st32 $m0, $m1, $mzero, 0
    add $m5, $m5, 2
    exitz $mzero
.section .data.counter, "aw"
.p2align 2
counter: .long 10
    """,
    name="count",
)
BROKEN = '.section .text.broken, "ax"\n.globl broken\nbroken: call $lr, missing\n'
TABLE = (
    '.section .text.table, "ax"\n.globl table\ntable: setzi $m2, values\nexitz $mzero\n'
    '.section .data.table, "aw"\nvalues: .space 64\n'
)


def state(x, step=1):
    return {"x": x, "n": np.uint32(4), "step": np.uint32(step)}


@pytest.mark.parametrize("extra", ["", BROKEN], ids=["linked once", "linked as needed"])
def test_registers_and_variables_last_between_vertices(extra):
    device = ipusim.Device(ipusim.assemble(text=TABLE + COUNTER + extra), tiles=2)
    device.run("count")
    device.run("table")
    registers = device.run("count").registers
    assert registers["m0"][:, 0].tolist() == [12, 12] and registers["m5"][0, 0] == 4
    if extra:
        with pytest.raises(ipusim.AssemblyError, match="missing"):
            device.run("broken")
        assert device.run("count").registers["m0"][0, 0] == 13


def test_a_buffer_stays_under_its_name():
    device = ipusim.Device(ipusim.assemble(text=INCREMENT), tiles=2)
    x = np.arange(8, dtype=np.uint32).reshape(2, 4)
    first = device.run(state=state(sharded(x)))
    device.run(state={"other": np.ones(4, np.uint32), "n": np.uint32(4), "step": np.uint32(9)})
    last = device.run(state=state(InOut("x"), 10))
    assert (last["x"] == x + 11).all() and (first["x"] == x + 1).all()
    assert (device.read("other") == 10).all() and last.addresses == first.addresses


def test_old_buffers_give_way_when_the_room_is_needed():
    device = ipusim.Device(worker("nop"))
    big = np.zeros(400_000, np.uint8)
    device.run(state={"a": big})
    with pytest.raises(ipusim.OutOfMemory):
        device.run(state={"a": Input("a"), "b": big})
    assert device.read("a").shape == big.shape
    device.run(state={"b": big})
    with pytest.raises(ipusim.UsageError, match="no buffer 'a'"):
        device.read("a")


def test_padding_does_not_remember_earlier_runs():
    device = ipusim.Device(worker("ld32 $m0, $m13, $m15, 0\nld32 $m1, $m0, $m15, 1"))
    assert device.run(state={"x": np.full(64, 7, np.uint16)}).registers["m1"][0] == 0x70007
    assert device.run(state={"x": np.full(3, 7, np.uint16)}).registers["m1"][0] == 7


def test_large_inputs_are_handed_back_as_given():
    x = np.arange(64 * 8192, dtype=np.uint32).reshape(64, -1)
    device = ipusim.Device(worker("nop"), tiles=64)
    result = device.run(state={"x": Input(sharded(x)), "y": Output(x[0])})
    assert (result["x"] == x).all() and not result["x"].flags.writeable
    assert not result["y"].any() and (device.read("x") == x).all()


def test_generators_go_on_unless_seeded_again():
    device = ipusim.Device(worker("urand32 $a0"), seed=3)
    draws = [device.run(seed=seed).registers["a0"][0] for seed in (None, None, 3)]
    assert draws[0] == draws[2] != draws[1]


def test_a_float_mode_lasts_one_run():
    device = ipusim.Device(worker("nop"))
    assert device.run(float_mode="traps").registers["fp_ctl"][0] == 7
    assert device.run().registers["fp_ctl"][0] == 0


@pytest.mark.parametrize("body", ["trap 0", "1: bri 1b", "{ rpt 4000, 0; fnop }\n{ nop; fnop }"])
def test_a_device_works_after_a_tile_error(body):
    program = ipusim.assemble(text=source(body, "bad") + INCREMENT)
    device = ipusim.Device(program, tiles=33)
    with pytest.raises(ipusim.TileError):
        device.run("bad", kind="multi", max_cycles=1000)
    result = device.run("increment", state(np.zeros(4, np.uint32)))
    assert (result["x"] == 1).all() and (result.cycles == 126).all()
    assert result.workers.sum() == 33
