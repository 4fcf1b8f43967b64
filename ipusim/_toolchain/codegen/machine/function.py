"""What a function has beside its blocks, once it is made of the tile's instructions."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._toolchain.codegen.cfg import FlowGraph
from ipusim._toolchain.codegen.ir import Function
from ipusim._toolchain.codegen.machine_code import (
    FIRST_VIRTUAL,
    FRAME_POINTER,
    MZERO,
    STACK_POINTER,
    InSlot,
    Location,
    MachineInstruction,
    Register,
    Slot,
    Symbolic,
    instruction,
    zero,
)
from ipusim._toolchain.objects.entries import CODELET_PREFIX

_LOW_20 = (1 << 20) - 1


class Bits(NamedTuple):
    """The words of a constant."""

    words: tuple[int, ...]


# A value that is made again wherever it is wanted, and so is never spilled.
Rematerialisable = Bits | Symbolic | InSlot


class MachineFunction:
    """The virtual registers and the frame of a function."""

    def __init__(self, function: Function, graph: FlowGraph) -> None:
        self.function, self.graph = function, graph
        self.registers: list[Register] = []
        self.constants: dict[Register, Rematerialisable] = {}
        self.slots: list[Slot] = []
        self.constant_slots: dict[Bits, Slot] = {}  # The prologue fills these.
        self.outgoing = Slot(0, 8)  # The arguments of calls that do not fit in registers.
        self.above_outgoing = Slot(0, 8)  # Where a variable of a size not known yet starts.
        self.incoming = Slot(0, 8)  # Its own arguments on the stack, just above its frame.
        self.frame_base = STACK_POINTER
        self.frame_bytes = 0
        self._next_word = FIRST_VIRTUAL

    @property
    def is_worker_entry(self) -> bool:
        """Whether a worker starts here, with no stack pointer and nothing to preserve."""
        return self.function.name.startswith(CODELET_PREFIX) and not self.function.is_supervisor

    @property
    def has_frame_pointer(self) -> bool:
        return self.frame_base == FRAME_POINTER

    def new_register(self, file: str, words: int = 1) -> Register:
        self.registers.append(register := Register(file, self._next_word, words))
        self._next_word += words
        return register

    def new_slot(self, size: int, align: int, *, is_private: bool = True) -> Slot:
        self.slots.append(slot := Slot(size, align, is_private))
        return slot

    def materialise(
        self, value: Rematerialisable, target: Register, location: Location | None
    ) -> list[MachineInstruction]:
        """Returns the instructions that put a constant or an address in a register."""
        if isinstance(value, Symbolic):
            return [instruction("setzi", [target], [value], location)]
        if isinstance(value, InSlot):
            return [instruction("add", [target], [self.frame_base, value], location)]
        if target.file == "a" and value.words == (0, 0):
            return [MachineInstruction("copy", [target], [zero("a", 2)], location)]
        code = []
        for index, word in enumerate(value.words):
            part = target.part(index)
            if index and word == value.words[0] and word > _LOW_20:
                code.append(MachineInstruction("copy", [part], [target.part(0)], location))
            else:
                code += _set_word(part, word, location)
        return code

    def move_to_or_from_frame(
        self, op: str, register: Register, slot: Slot, offset: int, location: Location | None
    ) -> list[MachineInstruction]:
        """Returns the loads (`ld`) or the stores (`st`) that move a register from or to a slot."""
        step = min(register.words, 2) if register.file == "a" else 1
        base = STACK_POINTER if slot is self.outgoing else self.frame_base
        code = []
        for word in range(0, register.words, step):
            part = register.part(word, step)
            index = InSlot(slot, offset + 4 * word, 4 * step)
            loaded, stored = ([part], []) if op == "ld" else ([], [part])
            code.append(
                instruction(f"{op}{32 * step}", loaded, [*stored, base, MZERO, index], location)
            )
        return code


def _set_word(target: Register, word: int, location: Location | None) -> list[MachineInstruction]:
    if word <= _LOW_20:
        return [instruction("setzi", [target], [word], location)]
    if target.file == "m" and word >= (1 << 32) - (1 << 15):
        return [instruction("add", [target], [MZERO, word - (1 << 32)], location)]
    low, high = word & _LOW_20, word & ~_LOW_20
    if not low:
        return [instruction("or", [target], [zero(target.file), high], location)]
    return [
        *_set_word(target, low, location),
        instruction("or", [target], [target, high], location),
    ]
