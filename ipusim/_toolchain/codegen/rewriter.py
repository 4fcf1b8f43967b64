"""The frame of a pass that replaces instructions, and may split values into parts."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.ir import (
    Aggregate,
    Const,
    Function,
    Instruction,
    Unsupported,
    Value,
    Var,
)
from ipusim._toolchain.codegen.types import Type

# What stands for an instruction's results: the parts of each in turn, or its only part.
Replacement = Sequence[Value] | Value


class Rewriter(Builder):
    """Visits each instruction after the definitions of its arguments.

    A subclass says which types it splits, and rewrites the instructions that it cares for. Phis,
    parameters, calls and returns are split here.
    """

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function
        self._parts: dict[Var, Sequence[Value]] = {}
        self._renamed: dict[Value, Value] = {}

    def part_types(self, type: Type) -> Sequence[Type] | None:
        """Returns the types that stand for a type, or None if it stays."""
        return None

    def split_constant(self, value: Const | Aggregate) -> Sequence[Value]:
        """Returns the parts of a constant whose type does not stay."""
        raise NotImplementedError

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        """Emits what replaces an instruction, or returns None to keep it."""
        raise NotImplementedError

    def run(self) -> None:
        function = self.function
        phis: list[tuple[Instruction, list[Instruction]]] = []
        self.location = function.location
        function.parameters = self.rewrite_parameters(function.parameters)
        for block in function.blocks:
            for instruction in block.instructions:
                self.location = instruction.location
                if instruction.op == "phi":
                    phis.append((instruction, self._split_phi(instruction)))
                else:
                    self._visit(instruction)
            block.instructions, self.instructions = self.instructions, []
        # The arguments of a phi may be defined after it.
        for original, parts in phis:
            incoming = [self.parts(self._renamed.get(value, value)) for value in original.args]
            for index, phi in enumerate(parts):
                phi.args = [values[index] for values in incoming]

    def parts(self, value: Value) -> Sequence[Value]:
        if self.part_types(value.type) is None:
            return (value,)
        return self._parts[value] if isinstance(value, Var) else self.split_constant(value)

    def types_for(self, type: Type) -> Sequence[Type]:
        types = self.part_types(type)
        return (type,) if types is None else types

    def touches_split_type(self, instruction: Instruction) -> bool:
        values = (*instruction.results, *instruction.args)
        return any(self.part_types(value.type) is not None for value in values)

    def define(self, var: Var, parts: Sequence[Value]) -> None:
        if self.part_types(var.type) is None:
            self._renamed[var] = parts[0]
        else:
            self._parts[var] = parts

    def rewrite_parameters(self, parameters: list[Var]) -> list[Var]:
        split: list[Var] = []
        for parameter in parameters:
            types = self.part_types(parameter.type)
            if types is None:
                split.append(parameter)
            else:
                self.define(parameter, parts := [Var(type) for type in types])
                split += parts
        return split

    def flatten(self, instruction: Instruction) -> Sequence[Var]:
        """Emits the same operation on the parts of its arguments and results."""
        types = [type for var in instruction.results for type in self.types_for(var.type)]
        args = [part for value in instruction.args for part in self.parts(value)]
        return self.repeat(instruction, types, args)

    def repeat(
        self, instruction: Instruction, types: Sequence[Type], args: Sequence[Value]
    ) -> Sequence[Var]:
        """Emits the same operation with other arguments and result types."""
        made = self.append(instruction.op, types, args, instruction.align, instruction.flags)
        made.assembly = instruction.assembly
        return made.results

    def refuse(self, instruction: Instruction) -> Unsupported:
        types = dict.fromkeys(str(v.type) for v in (*instruction.args, *instruction.results))
        on = f" on {' and '.join(types)}" if types else ""
        return Unsupported(f"the operation '{instruction.op}'{on} is not supported", self.location)

    def _split_phi(self, phi: Instruction) -> list[Instruction]:
        types = self.part_types(phi.result.type)
        if types is None:
            self.instructions.append(phi)
            return [phi]
        parts = [self.append("phi", [type], []) for type in types]
        for part in parts:
            part.sources = list(phi.sources)
        self.define(phi.result, [part.result for part in parts])
        return parts

    def _visit(self, instruction: Instruction) -> None:
        renamed = self._renamed
        if renamed:
            instruction.args = [renamed.get(value, value) for value in instruction.args]
        replacement = self.rewrite(instruction)
        if replacement is None:
            self.instructions.append(instruction)
            return
        values = [replacement] if isinstance(replacement, Value) else list(replacement)
        for result in instruction.results:
            count = len(self.types_for(result.type))
            self.define(result, values[:count])
            del values[:count]
