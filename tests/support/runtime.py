"""Calls a runtime routine once on each of many tiles, and checks what it must preserve."""

import numpy as np

import ipusim

PRESERVED = {"m7": 0x777, "m8": 0x888, "m9": 0x999, "a6": 0xAAA, "a7": 0xBBB}


class Call:
    def __init__(self, result, registers, turns):
        self.result = result
        self.registers = registers
        self.turns = turns

    def __getitem__(self, name):
        return self.registers[name]

    @property
    def single(self):
        return self["a0"].view(np.float32)

    @property
    def wide(self):
        return self["m0"].astype(np.uint64) | self["m1"].astype(np.uint64) << np.uint64(32)


def call(routine, *, supervisor=False, memory=None, pointers=(), **arguments):
    """Each argument is a register's value on every tile; a 64-bit one fills two registers.

    `memory` is uint8[tiles, size]. Its address is added to the registers named in `pointers`.
    """
    words = {}
    for name, values in arguments.items():
        columns = np.ascontiguousarray(values).view(np.uint32).reshape(len(values), -1)
        for index, column in enumerate(columns.T):
            words[f"{name[0]}{int(name[1:]) + index}"] = column.copy()
    tiles = len(column)
    kept = {n: v for n, v in PRESERVED.items() if n not in words and not (supervisor and "a" in n)}

    setup = [f"setzi ${name}, {value}" for name, value in kept.items()]
    setup += [f"ld32 ${name}, $m6, $mzero, {index}" for index, name in enumerate(words)]
    for name in pointers:
        setup += [f"ld32 $m5, $m6, $mzero, {len(words)}", f"add ${name}, ${name}, $m5"]
    state = {name: ipusim.sharded(column) for name, column in words.items()}
    if memory is not None:
        state["memory"] = ipusim.sharded(memory)

    if supervisor:
        # The launcher may use any register afterwards, so the answer goes into the state.
        start = ["add $sp, $sp, -8", "st32 $lr, $sp, $mzero, 0", "st32 $m0, $sp, $mzero, 1"]
        lines = [".supervisor", *start, "mov $m6, $m0", *setup, f"call $lr, {routine}"]
        lines += ["ld32 $m6, $sp, $mzero, 1", "st32 $m0, $m6, $mzero, 0"]
        lines += ["ld32 $lr, $sp, $mzero, 0", "add $sp, $sp, 8", "br $lr"]
    else:
        lines = ["mov $sp, $mworker_base", "mov $m6, $mvertex_base", *setup]
        lines += [f"call $lr, {routine}", "exitz $mzero"]
    program = ipusim.assemble(text="\n".join([".globl caller", "caller:", *lines]))
    kind = "supervisor" if supervisor else "worker"
    result = ipusim.run(program, "caller", state=state, tiles=tiles, kind=kind)
    if supervisor:
        return Call(result, {"m0": result["m0"]}, None)

    worker = int(np.flatnonzero(result.workers[0])[0])
    registers = {name: values[:, worker].copy() for name, values in result.registers.items()}
    for name, value in kept.items():
        assert (registers[name] == value).all(), f"{routine} changed ${name}"
    assert (registers["m11"] == registers["m12"]).all(), f"{routine} moved the stack pointer"
    return Call(result, registers, result.cycles // 6 - len(lines))


def pairs(values):
    """Every value against every other, as two arrays."""
    return np.repeat(values, len(values)), np.tile(values, len(values))


def assert_same_floats(got, expected):
    """Equal bit for bit, but for which NaN."""
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))
