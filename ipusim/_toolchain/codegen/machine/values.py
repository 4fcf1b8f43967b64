"""Gives the IR's values virtual registers, as instruction selection asks for them."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim._base.arithmetic import round_up
from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import Const, Value, Var, literal
from ipusim._toolchain.codegen.machine.function import Bits, MachineFunction, Rematerialisable
from ipusim._toolchain.codegen.machine_code import (
    FRAME_POINTER,
    VERTEX_BASE,
    WORKER_BASE,
    InSlot,
    Location,
    MachineInstruction,
    Operand,
    Register,
    Slot,
    Symbolic,
    instruction,
    zero,
)
from ipusim._toolchain.codegen.types import F16, Type

# Variables of this many bytes lie at the bottom of the frame, where any access reaches them.
_NEAR_BYTES = 2048
_BASES = {"ipu.vertex_base": VERTEX_BASE, "ipu.worker_base": WORKER_BASE}


def file_of(type: Type) -> str:
    return "a" if type.scalar.kind == "float" else "m"


def words_of(value: Const) -> tuple[int, ...]:
    """Returns what the registers hold for a constant."""
    bits = value.bits * 0x10001 if value.type is F16 else value.bits
    return tuple(bits >> 32 * index & 0xFFFFFFFF for index in range(value.type.words))


class Values:
    """Collects the code for one instruction of the IR at a time.

    Blocks are selected backwards, so a value that nothing has asked for by the time that its
    definition is reached has been folded into its users.
    """

    def __init__(self, machine: MachineFunction) -> None:
        self.machine = machine
        self.code: list[MachineInstruction] = []
        self.location: Location | None = None
        self.variables = self._place_variables()
        self._registers: dict[Var, Register] = {}
        self._constants: dict[tuple[str, type, Rematerialisable], Register] = {}
        self._transfer: Slot | None = None

    def is_wanted(self, var: Var) -> bool:
        return var in self._registers

    def emit(
        self, mnemonic: str, results: Sequence[Register], *args: Operand
    ) -> MachineInstruction:
        self.code.append(made := instruction(mnemonic, results, args, self.location))
        return made

    def pseudo(self, op: str, results: Sequence[Register], *args: Operand) -> MachineInstruction:
        self.code.append(made := MachineInstruction(op, results, args, self.location))
        return made

    def temporary(self, type: Type) -> Register:
        return self.machine.new_register(file_of(type), type.words)

    def register(self, value: Value) -> Register:
        """Returns the register that holds a value. A part or a cast shares its source's."""
        file, words = file_of(value.type), value.type.words
        if literal(value) == 0 and words <= (2 if file == "a" else 1):
            return zero(file, words)
        if (known := self._rematerialisable(value)) is not None:
            key = file, type(known), known
            if key not in self._constants:
                self._constants[key] = self.temporary(value.type)
                self.machine.constants[self._constants[key]] = known
            return self._constants[key]
        assert isinstance(value, Var)
        if value.definition and value.definition.op in _BASES:
            return _BASES[value.definition.op]
        if value.definition and value.definition.op in ("part", "bitcast"):
            source, *index = value.definition.args
            if file_of(source.type) == file:
                return self.register(source).part(mask_of(index[0]) if index else 0, words)
        if value not in self._registers:
            self._registers[value] = self.temporary(value.type)
        return self._registers[value]

    def copy(self, target: Register, value: Value) -> None:
        """Puts a value in a register of either file."""
        known = self._rematerialisable(value)
        if known is None or (isinstance(known, InSlot) and target.file == "a"):
            self.move(target, self.register(value))
        else:
            self.code += self.machine.materialise(known, target, self.location)

    def move(self, target: Register, source: Register) -> None:
        if target.file == source.file:
            self.pseudo("copy", [target], source)
            return
        for word in range(target.words):
            if target.file == "m":
                self.emit("atom", [target.part(word)], source.part(word))
            else:
                self._transfer = self._transfer or self.machine.new_slot(4, 4)
                self.through_frame("st", source.part(word), self._transfer)
                self.through_frame("ld", target.part(word), self._transfer)

    def through_frame(self, op: str, register: Register, slot: Slot, offset: int = 0) -> None:
        self.code += self.machine.move_to_or_from_frame(op, register, slot, offset, self.location)

    def _rematerialisable(self, value: Value) -> Rematerialisable | None:
        if isinstance(value, Const):
            return Symbolic(value.symbol, value.signed) if value.symbol else Bits(words_of(value))
        assert isinstance(value, Var)
        if value in self.variables:
            return InSlot(self.variables[value])
        if value.definition and value.definition.op == "add":
            base, offset = value.definition.args[0], literal(value.definition.args[1])
            slot = self.variables.get(base)
            if slot and offset is not None and offset <= slot.size:
                return InSlot(slot, offset)
        return None

    def _place_variables(self) -> dict[Value, Slot]:
        """Gives a slot to each `alloca` of a fixed size, the smallest first."""
        machine, sizes = self.machine, []
        for each in machine.function.instructions():
            if each.op == "alloca" and (size := literal(each.args[0])) is not None:
                sizes.append((round_up(size, 4), each))
            elif each.op == "alloca":
                machine.frame_base = FRAME_POINTER
        slots: dict[Value, Slot] = {}
        total = 0
        for size, alloca in sorted(sizes, key=lambda pair: pair[0]):
            slot = machine.new_slot(size, max(alloca.align, 4), is_private=False)
            total += round_up(size, 8)
            slot.is_near = machine.incoming.is_near = total <= _NEAR_BYTES
            slots[alloca.result] = slot
        return slots
