"""Lays out the stack frame, and adds the code that opens and closes it, as popc does.

From the stack pointer up, a frame holds the arguments for calls, small variables, spills, saved
registers and large variables.
"""

from __future__ import annotations

import re

from ipusim._abi.stacks import MAX_STACK_BYTES
from ipusim._base.arithmetic import round_up
from ipusim._toolchain.codegen.ir import Unsupported
from ipusim._toolchain.codegen.machine.convention import PRESERVED
from ipusim._toolchain.codegen.machine.function import Bits, MachineFunction
from ipusim._toolchain.codegen.machine_code import (
    FRAME_POINTER,
    LINK,
    STACK_POINTER,
    WORKER_BASE,
    InSlot,
    Location,
    MachineInstruction,
    Register,
    Slot,
    Symbolic,
    find_form,
    instruction,
    physical,
)

# No argument is passed in this register, so a prologue may use it.
_SCRATCH = physical("m", 6)
_LARGEST_STEP = 0x7FF8


def build_frame(machine: MachineFunction) -> None:
    function = machine.function
    saved = [(each, machine.new_slot(4 * each.words, 4 * each.words)) for each in _saved(machine)]
    _lay_out(machine)
    for block in function.blocks:
        code = []
        for each in block.code:
            if each.op == "ret":
                code += _epilogue(machine, saved, each)
            elif each.op == "check_stack":
                code += _check_stack(machine, each.results[0], each.location)
            else:
                code.append(each)
        block.code = code
    function.blocks[0].code[:0] = _prologue(machine, saved)
    for block in function.blocks:
        for each in block.code:
            _resolve_offsets(each)


def _saved(machine: MachineFunction) -> list[Register]:
    if machine.is_worker_entry:
        return []
    code = (each for block in machine.function.blocks for each in block.code)
    written = {word for each in code for result in each.results for word in result.numbers}
    if machine.has_frame_pointer:
        written.add(FRAME_POINTER.first)
    saved = [register for register in PRESERVED if register.first in written]
    if saved[-2:] == PRESERVED[-2:]:
        saved[-2:] = [saved[-2]._replace(words=2)]
    return saved


def _lay_out(machine: MachineFunction) -> None:
    end = machine.above_outgoing.offset = machine.outgoing.size
    for slot in sorted(machine.slots, key=lambda each: (not each.is_near, each.is_private)):
        slot.offset = round_up(end, slot.align)
        end = slot.offset + slot.size
    machine.frame_bytes = machine.incoming.offset = round_up(end, 8)
    if machine.frame_bytes > MAX_STACK_BYTES:
        message = (
            f"the variables of this function take {machine.frame_bytes:,} bytes, and a stack holds"
            f" at most {MAX_STACK_BYTES:,}; make the large ones fields of the vertex"
        )
        raise Unsupported(message, machine.function.location)


def _resolve_offsets(each: MachineInstruction) -> None:
    for index, operand in enumerate(each.args):
        if isinstance(operand, InSlot):
            each.args[index] = (operand.slot.offset + operand.offset) // operand.scale
            each.slot = operand.slot if operand.slot.is_private else None
            if not find_form(each.op, each.results, each.args):
                raise Unsupported("this function spills more than a frame can hold", each.location)


def _move_stack_pointer(
    source: Register, distance: int, location: Location | None
) -> list[MachineInstruction]:
    step = max(min(distance, _LARGEST_STEP), -_LARGEST_STEP)
    rest = _move_stack_pointer(STACK_POINTER, distance - step, location) if distance != step else []
    return [instruction("add", [STACK_POINTER], [source, step], location), *rest]


def _prologue(
    machine: MachineFunction, saved: list[tuple[Register, Slot]]
) -> list[MachineInstruction]:
    function, size = machine.function, machine.frame_bytes
    location, code = function.location, []
    if machine.is_worker_entry:
        body = (each for block in function.blocks for each in block.code)
        if size or machine.has_frame_pointer or any(map(_may_use_stack, body)):
            code += _move_stack_pointer(WORKER_BASE, -size, location)
    elif size:
        code += _move_stack_pointer(STACK_POINTER, -size, location)
    if size and function.checks_stack:
        code += _check_stack(machine, _SCRATCH, location)
    code += _save_or_restore(machine, "st", saved, location)
    if machine.has_frame_pointer:
        code.append(MachineInstruction("copy", [FRAME_POINTER], [STACK_POINTER], location))
    for value, slot in machine.constant_slots.items():
        for index, word in enumerate(value.words):
            code += machine.materialise(Bits((word,)), _SCRATCH, location)
            code += machine.move_to_or_from_frame("st", _SCRATCH, slot, 4 * index, location)
    return code


def _may_use_stack(each: MachineInstruction) -> bool:
    return each.op.startswith("call") or bool(re.search(r"\b(sp|m11|call|br)\b", each.text))


def _epilogue(
    machine: MachineFunction, saved: list[tuple[Register, Slot]], ret: MachineInstruction
) -> list[MachineInstruction]:
    location, code = ret.location, []
    if machine.has_frame_pointer:
        code.append(MachineInstruction("copy", [STACK_POINTER], [FRAME_POINTER], location))
    code += _save_or_restore(machine, "ld", saved, location)
    if machine.frame_bytes:
        code += _move_stack_pointer(STACK_POINTER, machine.frame_bytes, location)
    return [*code, instruction("br", [], [LINK], location)]


def _save_or_restore(
    machine: MachineFunction, op: str, saved: list[tuple[Register, Slot]], location: Location | None
) -> list[MachineInstruction]:
    code = [
        each for pair in saved for each in machine.move_to_or_from_frame(op, *pair, 0, location)
    ]
    for each in code:
        # The frame pointer is among the registers that are being saved.
        each.args[-3] = STACK_POINTER
    return code


def _check_stack(
    machine: MachineFunction, scratch: Register, location: Location | None
) -> list[MachineInstruction]:
    context = "supervisor" if machine.function.is_supervisor else "worker"
    code, base = [], WORKER_BASE
    if machine.function.is_supervisor:
        code, base = machine.materialise(Symbolic("__supervisor_base"), scratch, location), scratch
    limit = Symbolic(f"__{context}_stack_max_growth_plus_one")
    return [
        *code,
        instruction("sub", [scratch], [base, STACK_POINTER], location),
        instruction("cmpult", [scratch], [scratch, limit], location),
        instruction("brz", [], [scratch, Symbolic("_stackoverflow")], location),
    ]
