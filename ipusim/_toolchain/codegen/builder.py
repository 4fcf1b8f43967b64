"""Appends instructions to a list, and leaves out those whose result is already at hand."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim._toolchain.codegen.folding import Rewrite, fold, possible_bits
from ipusim._toolchain.codegen.ir import (
    NO_FLAGS,
    Instruction,
    Value,
    Var,
    address_of,
    constant,
)
from ipusim._toolchain.codegen.machine_code import Location
from ipusim._toolchain.codegen.types import I1, I32, Type


class Builder:
    """Makes instructions for one source line at a time."""

    def __init__(self, location: Location | None = None) -> None:
        self.instructions: list[Instruction] = []
        self.location = location

    def emit(self, op: str, type: Type, *args: Value, flags: frozenset[str] = NO_FLAGS) -> Value:
        """Returns the result of an operation that has no effect."""
        simpler = fold(op, type, args)
        if isinstance(simpler, Rewrite):
            return self.emit(simpler.op, type, *simpler.args)
        if simpler is not None:
            return simpler
        result = self.append(op, [type], args, flags=flags).result
        if type.kind == "int":
            result.mask = possible_bits(op, type, args)
            if not result.mask:
                return constant(type, 0)
        return result

    def append(
        self,
        op: str,
        types: Sequence[Type],
        args: Sequence[Value],
        align: int = 1,
        flags: frozenset[str] = NO_FLAGS,
    ) -> Instruction:
        """Appends an instruction as it is, with new results of these types."""
        made = Instruction(op, [Var(type) for type in types], args, self.location, align, flags)
        self.instructions.append(made)
        return made

    def op(self, op: str, first: Value, *others: Value | int) -> Value:
        """Emits an operation whose result, and any plain number, has the first argument's type."""
        type = first.type
        args = [constant(type, each) if isinstance(each, int) else each for each in others]
        return self.emit(op, type, first, *args)

    def compare(self, op: str, first: Value, second: Value | int, type: Type = I1) -> Value:
        if isinstance(second, int):
            second = constant(first.type, second)
        return self.emit(op, type, first, second)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.emit("select", if_true.type, condition, if_true, if_false)

    def negate(self, value: Value) -> Value:
        return self.op("sub", constant(value.type, 0), value)

    def bitcast(self, value: Value, type: Type) -> Value:
        return self.emit("bitcast", type, value)

    def resize(self, value: Value, type: Type, *, signed: bool = False) -> Value:
        """Truncates or extends an integer."""
        if type.bits < value.type.bits:
            return self.emit("trunc", type, value)
        return self.emit("sext" if signed else "zext", type, value)

    def call(self, name: str, type: Type, *args: Value) -> Value:
        return self.append("call", [type], [address_of(name), *args]).result

    def load(
        self,
        type: Type,
        address: Value,
        align: int,
        offset: int = 0,
        flags: frozenset[str] = NO_FLAGS,
    ) -> Value:
        """Loads from `offset` bytes past an address that has the given alignment."""
        args = [self.op("add", address, offset)]
        return self.append("load", [type], args, alignment_at(align, offset), flags).result

    def store(
        self,
        value: Value,
        address: Value,
        align: int,
        offset: int = 0,
        flags: frozenset[str] = NO_FLAGS,
    ) -> None:
        args = [value, self.op("add", address, offset)]
        self.append("store", [], args, alignment_at(align, offset), flags)

    def allocate(self, size: int, align: int) -> Value:
        """Returns the address of some bytes of the function's frame."""
        return self.append("alloca", [I32], [constant(I32, size)], align).result


def alignment_at(align: int, offset: int) -> int:
    """Returns the alignment of the byte that lies `offset` past an aligned address."""
    return min(align, offset & -offset) if offset else align
