"""Splits structs and arrays into their members."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import Aggregate, Const, Function, Instruction, Value
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import Type


def split_aggregates(function: Function) -> None:
    if any(type.is_aggregate for type in function.types()):
        _Aggregates(function).run()


def _leaves(type: Type, start: int = 0) -> Iterator[tuple[Type, int]]:
    """Yields the type and the offset of each member that is not itself an aggregate."""
    if not type.is_aggregate:
        yield type, start
        return
    for index in range(type.count):
        member, offset = type.member(index)
        yield from _leaves(member, start + offset)


def _leaves_at(type: Type, path: Sequence[Value]) -> slice:
    """Returns which of a type's leaves belong to the member that the indexes lead to."""
    first = 0
    for index in map(mask_of, path):
        first += sum(len(list(_leaves(type.member(earlier)[0]))) for earlier in range(index))
        type = type.member(index)[0]
    return slice(first, first + len(list(_leaves(type))))


class _Aggregates(Rewriter):
    def part_types(self, type: Type) -> Sequence[Type] | None:
        return [leaf for leaf, _ in _leaves(type)] if type.is_aggregate else None

    def split_constant(self, value: Const | Aggregate) -> Sequence[Value]:
        if isinstance(value, Const):
            return [Const(leaf, 0) for leaf, _ in _leaves(value.type)]
        return [part for member in value.members for part in self.parts(member)]

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        if not self.touches_split_type(instruction):
            return None
        op, args = instruction.op, instruction.args
        align, flags = instruction.align, instruction.flags
        if op == "extractvalue":
            return self.parts(args[0])[_leaves_at(args[0].type, args[1:])]
        if op == "insertvalue":
            parts = list(self.parts(args[0]))
            parts[_leaves_at(args[0].type, args[2:])] = self.parts(args[1])
            return parts
        if op == "select":
            pairs = zip(self.parts(args[1]), self.parts(args[2]), strict=True)
            return [self.select(args[0], *pair) for pair in pairs]
        if op == "load":
            leaves = _leaves(instruction.result.type)
            return [self.load(leaf, args[0], align, offset, flags) for leaf, offset in leaves]
        if op == "store":
            for part, (_, offset) in zip(self.parts(args[0]), _leaves(args[0].type), strict=True):
                self.store(part, args[1], align, offset, flags)
            return []
        return self.flatten(instruction)
