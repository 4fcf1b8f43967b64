"""Branches, exits, traps and the upper control registers."""

import numpy as np

from tests.support.reference_tile.formats import signed
from tests.support.reference_tile.generator import seeded_state
from tests.support.reference_tile.machine import FP_CTL_BITS, behaviour

_CONDITIONS = {
    "z": lambda value: value == 0,
    "nz": lambda value: value != 0,
    "neg": lambda value: signed(value) < 0,
    "pos": lambda value: signed(value) >= 0,
}

_FP_STS, _FP_CLR, _FP_CTL, _PRNG_SEED = 0, 1, 2, 7
_PLAIN_REGISTERS = {3: "prng0", 4: "prng1", 5: "prng2", 6: "prng3", 8: "tas"}
_ZERO_ACCUMULATORS = 8


def _branch(step, address, is_taken=True):
    """The target is checked whether or not the branch is taken."""
    target = step.cases.target
    is_code = (address >= target.memory_base) & (address < target.interleaved_base)
    step.fault("invalid_pc", np.logical_not(is_code & (address % 4 == 0)))
    step.next_pc = np.where(is_taken, address, step.next_pc)


@behaviour("br")
def _to_register(step, source):
    _branch(step, source[0])


@behaviour("bri")
def _to_immediate(step, word_address):
    _branch(step, 4 * word_address)


@behaviour("call")
def _call(step, word_address):
    link = step.next_pc
    _branch(step, 4 * (word_address % (1 << 19)))
    return [link]


@behaviour(*(f"br{name}" for name in _CONDITIONS))
def _if(step, source, word_address):
    _branch(step, 4 * word_address, _CONDITIONS[step.instruction.form.mnemonic[2:]](source[0]))


@behaviour("brnzdec")
def _count_down(step, source, word_address):
    step.write("s", np.maximum(source - 1, 0))
    _branch(step, 4 * word_address, source[0] != 0)


@behaviour(*(f"exit{name}" for name in _CONDITIONS))
def _exit(step, source):
    step.writes["exit_status"] = _CONDITIONS[step.instruction.form.mnemonic[4:]](source[0])


@behaviour("trap")
def _trap(step, number):
    step.fault(f"pbrk{number % 2}")


def _last_upper(step):
    return 10 if step.cases.target.architecture == "ipu21" else 8


@behaviour("uget")
def _get_upper(step, number):
    step.fault("invalid_op", number > _last_upper(step))
    names = _PLAIN_REGISTERS | {_FP_STS: "fp_sts", _FP_CTL: "fp_ctl", 9: "fp_nfmt", 10: "fp_scl"}
    return step.cases.group(names.get(number, "a15"), 1).copy()


@behaviour("uput")
def _put_upper(step, number, source):
    cases, (value,) = step.cases, source
    step.fault("invalid_op", number > _last_upper(step))
    if number in _PLAIN_REGISTERS:
        step.writes[_PLAIN_REGISTERS[number]] = value
    elif number == _FP_CTL:
        step.writes["fp_ctl"] = value & FP_CTL_BITS
    elif number == 9:
        step.writes["fp_nfmt"] = cases["fp_nfmt"] & 1 | value & 2
    elif number == 10:
        step.writes["fp_scl"] = value % 64
    elif number == _PRNG_SEED:
        step.writes.update({f"prng{index}": word for index, word in enumerate(seeded_state(value))})
    elif number == _FP_CLR:
        step.writes["fp_sts"] = cases["fp_sts"] & ~value
        for name in (f"acc{index}" for index in range(32)):
            step.writes[name] = np.where(value & _ZERO_ACCUMULATORS, 0, cases[name])
