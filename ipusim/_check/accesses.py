"""Rules about the operands of one issue, given what is known just before it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import cast

from ipusim._base.target import BANK_BYTES, Target
from ipusim._check.effects import MemoryAccess
from ipusim._check.operations import VERTEX_BASE, DecodedOp, register_name
from ipusim._check.program import DecodedSection, Issue
from ipusim._check.rules import finding
from ipusim._check.state import WORKERS_RUNNING, AbstractState
from ipusim._check.values import AbstractValue, Base
from ipusim._toolchain import Diagnostic


def check_accesses(
    issue: Issue, accesses: list[MemoryAccess], target: Target
) -> Iterator[Diagnostic]:
    """Checks the alignment, range and banks of the addresses that one issue accesses."""
    assert issue.first
    name = issue.first.mnemonic
    for index, (address, size, is_store) in enumerate(accesses):
        doing = f"{name} {'writes' if is_store else 'reads'} {size} bytes at"
        number = address.number
        needs_interleaved = size == 16 or (name, index) == ("ld2xst64pace", 1)
        if address.misalignment(size):
            yield finding(issue, "misaligned-access", f"{doing} {_misaligned(address, size)}")
        # An access to address 0 is a common home-made breakpoint.
        elif number and not target.memory_base <= number < target.memory_end:
            span = f"{target.memory_base:#x} to {target.memory_end - 1:#x}"
            yield finding(issue, "invalid-address", f"{doing} {number:#x}; memory is {span}")
        elif number and needs_interleaved and number < target.interleaved_base:
            need = f"it needs interleaved memory, from {target.interleaved_base:#x}"
            yield finding(issue, "invalid-address", f"{doing} {number:#x}, but {need}")
        elif address.base == Base("section", issue.section) and issue.section.raw.is_code:
            cause = "an address in its own code section, which clashes with instruction fetch"
            yield finding(issue, "memory-conflict", f"{doing} {cause}; move the data to .data")
    if any(_share_a_bank(a.address, b.address, target) for a, b in combinations(accesses, 2)):
        yield finding(issue, "memory-conflict", f"two addresses of {name} lie in one memory bank")


def check_operands(issue: Issue, state: AbstractState, target: Target) -> Iterator[Diagnostic]:
    """Checks the count of a `rpt`, the operands of a launch, and for a missing `sync`."""
    op = issue.first
    assert op
    if op.mnemonic == "rpt":
        count, most = repeat_count(op, state), (1 << target.repeat_bits) - 1
        if count is not None and count > most:
            cut = f"the counter holds at most {most}, so the body runs {count & most} times"
            yield finding(issue, "rpt-count", f"the rpt count is {count}, but {cut}")
    elif op.mnemonic in ("run", "runall"):
        yield from _check_launch(issue, op, state)
    if state.registers[WORKERS_RUNNING].number and (
        op.mnemonic == "runall" or "weights" in op.form.state
    ):
        message = f"{op.mnemonic} follows a runall with no sync, so workers may still be running"
        yield finding(issue, "missing-sync", message)


def repeat_count(op: DecodedOp, state: AbstractState) -> int | None:
    """Returns how often a `rpt` repeats, or None if that is not known."""
    return op.numbers["n"] if "n" in op.numbers else state.registers[op.registers["s"]].number


def _check_launch(issue: Issue, op: DecodedOp, state: AbstractState) -> Iterator[Diagnostic]:
    for letter, what in (("s", "entry"), ("t", "vertex state")):
        value = state.registers[op.registers[letter]]
        given = f"{op.mnemonic} takes its {what} from {register_name(op.registers[letter])}"
        if value.misalignment(4):
            yield finding(issue, "launch-operand", f"{given}, which holds {_misaligned(value, 4)}")
        elif letter == "s" and value.base and value.kind == "section":
            section = cast(DecodedSection, value.base.key).raw
            if not section.is_code:
                yield finding(issue, "launch-operand", f"{given}, which points into {section.name}")


def _misaligned(address: AbstractValue, size: int) -> str:
    if address.number is not None:
        return f"{address.number:#x}, not a multiple of {size}"
    modulus = min(address.modulus, size)
    return f"an address that is {address.residue % modulus} past a multiple of {modulus}"


def _share_a_bank(a: AbstractValue, b: AbstractValue, target: Target) -> bool:
    if a.number and b.number:
        return _bank(a.number, target) == _bank(b.number, target)
    # The vertex state is the only memory that is trusted to give the same word twice.
    match a.base:
        case Base("loaded", (Base("entry", register), _)) if register != VERTEX_BASE:
            return False
    return a.equals(b) and a.number is None


def _bank(address: int, target: Target) -> tuple[int, int]:
    if address < target.interleaved_base:
        return address // BANK_BYTES, -1
    return address // (2 * BANK_BYTES), address // 8 % 2
