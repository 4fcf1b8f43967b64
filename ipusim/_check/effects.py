"""The transfer function of the dataflow analysis. It models only what bears on addresses."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, cast

from ipusim._check import values
from ipusim._check.operations import STACK, WRITABLE, DecodedOp
from ipusim._check.program import Issue, Reference
from ipusim._check.state import WORKERS_RUNNING, AbstractState
from ipusim._check.values import UNKNOWN, AbstractValue, Base

_ARITHMETIC: dict[str, Callable[[AbstractValue, AbstractValue], AbstractValue]] = {
    "add": values.add,
    "sub": values.subtract,
    "mul": values.multiply,
    "shl": values.shift_left,
    "shr": values.shift_right,
    "and": values.bitwise_and,
    "andc": values.bitwise_and_not,
    "or": values.bitwise_or,
}

Writes = dict[int, AbstractValue]


class MemoryAccess(NamedTuple):
    """A MemoryAccess is one load or store, with what is known of its address."""

    address: AbstractValue
    size: int
    is_store: bool


def address_of(reference: Reference) -> AbstractValue:
    if reference.section:
        start = values.aligned(Base("section", reference.section), reference.section.raw.alignment)
        return start.plus(reference.offset)
    return values.constant(reference.offset) if reference.is_defined else UNKNOWN


def execute(issue: Issue, state: AbstractState) -> list[MemoryAccess]:
    """Applies one issue to the state, and returns the memory accesses that it makes."""
    writes: Writes = {}
    accesses: list[MemoryAccess] = []
    for op in issue.operations:
        if op.is_filler:
            continue
        for register in op.writes:
            writes[register] = UNKNOWN
        if op.form.addressing.startswith("pace"):
            accesses = _pace(op, state, writes)
        elif op.form.addressing in ("indexed", "stepped", "offset", "walked"):
            accesses = [_load_or_store(op, state, writes)]
        else:
            _compute(issue, op, state, writes)
    if STACK in writes and writes[STACK].base is None:
        # A frame of run-time size still has slots that can be told apart.
        writes[STACK] = writes[STACK]._replace(base=Base("fresh", issue))
    for register, value in writes.items():
        if register in WRITABLE or register == WORKERS_RUNNING:
            state.registers[register] = value
    return accesses


def _operand(op: DecodedOp, letter: str, state: AbstractState) -> AbstractValue:
    """Returns the value of a register operand, or of the immediate that this form has instead."""
    if letter in op.registers:
        return state.registers[op.registers[letter]]
    return values.constant(op.numbers["i"])


def _compute(issue: Issue, op: DecodedOp, state: AbstractState, writes: Writes) -> None:
    name, registers = op.form.behaviour, state.registers
    if name in _ARITHMETIC:
        for word in range(op.form.operands[0].words):
            a, b = (
                registers[op.registers[o.letter] + word] if o.words else _operand(op, "i", state)
                for o in op.form.operands[1:]
            )
            writes[op.registers["d"] + word] = _ARITHMETIC[name](a, b)
    elif name == "copy":
        reference = issue.references.get(op)
        writes[op.registers["d"]] = address_of(reference) if reference else _operand(op, "s", state)
    elif name == "movz":
        writes[op.registers["d"]] = values.join(_operand(op, "d", state), _operand(op, "t", state))
    elif name == "call":
        writes[op.registers["d"]] = AbstractValue(Base("link", issue), 0, 4)
    elif name == "tapack":
        _pack(op.registers["d"], [_operand(op, letter, state) for letter in "stu"], writes)
    elif name in ("runall", "sync"):
        writes[WORKERS_RUNNING] = values.constant(name == "runall")


def _load_or_store(op: DecodedOp, state: AbstractState, writes: Writes) -> MemoryAccess:
    size, mode = op.form.accesses[0].size, op.form.addressing
    step = values.multiply(_operand(op, "o", state), values.constant(size))
    parts = [op.registers[letter] for letter in "bl" if letter in op.registers]
    address = state.registers[parts[0]]
    for register in parts[1:]:
        address = values.add(address, state.registers[register])
    if mode in ("indexed", "offset"):
        address = values.add(address, step)
    loaded = [state.load(address.plus(at)) for at in range(0, size - 3, 4)]
    for word, value in enumerate(loaded):
        if op.is_store:
            state.store(address.plus(4 * word), state.registers[op.registers["s"] + word])
        else:
            writes[op.registers["d"] + word] = value
    _learn_alignment(state, parts, address, size)
    if mode in ("stepped", "walked"):
        writes[parts[-1]] = values.add(state.registers[parts[-1]], step)
    return MemoryAccess(address, size, op.is_store)


def _learn_alignment(
    state: AbstractState, parts: list[int], address: AbstractValue, size: int
) -> None:
    """Records a pointer's alignment, since the code after an access runs only if it was aligned."""
    vague = [register for register in parts if state.registers[register].modulus < size]
    if len(vague) == 1 and vague[0] in WRITABLE and not address.misalignment(size):
        rest = sum(state.registers[register].residue for register in parts if register != vague[0])
        pointer = state.registers[vague[0]]
        state.registers[vague[0]] = pointer._replace(modulus=size, residue=-rest % size)


def _pack(pair: int, addresses: list[AbstractValue], writes: Writes) -> None:
    # Addresses that are themselves packed would nest without end.
    plain = tuple(a.unnamed() if a.kind == "packed" else a for a in addresses)
    for half in (0, 1):
        writes[pair + half] = plain[half]._replace(base=Base("packed", plain), offset=0)


def _pace(op: DecodedOp, state: AbstractState, writes: Writes) -> list[MemoryAccess]:
    pair = op.registers["p"]
    low, high = state.registers[pair : pair + 2]
    if low.base and low.kind == "packed" and low.equals(high) and not low.offset:
        addresses = list(cast("tuple[AbstractValue, ...]", low.base.key))
    else:
        addresses = [low.unnamed(), high.unnamed(), UNKNOWN]
    strides = _operand(op, "o", state).number
    accesses = []
    used = op.form.addressing.removeprefix("pace")
    for position, (digit, access) in enumerate(zip(used, op.form.accesses, strict=True)):
        address = addresses[int(digit)]
        accesses.append(MemoryAccess(address, access.size, access.store))
        stride = _stride(strides, op.numbers["f"] >> 2 * position & 3)
        step = values.multiply(stride, values.constant(access.size))
        addresses[int(digit)] = values.add(address, step)
    _pack(pair, addresses, writes)
    return accesses


def _stride(strides: int | None, selector: int) -> AbstractValue:
    if selector == 0:
        return values.constant(1)
    if strides is None:
        return UNKNOWN
    return values.constant(((strides >> 10 * (selector - 1)) + 512) % 1024 - 512)
