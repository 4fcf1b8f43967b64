"""What the branches and assumptions on the way to a block say about its values."""

from __future__ import annotations

from collections.abc import Callable

from ipusim._toolchain.codegen.cfg import FlowGraph
from ipusim._toolchain.codegen.folding import COMPARISONS, INVERSE, mask_of
from ipusim._toolchain.codegen.ir import Block, Value, Var, literal, operands_if
from ipusim._toolchain.codegen.loops.recurrences import Linear

_DEEPEST = 6


class Facts:
    """Holds at the end of one block."""

    def __init__(self, graph: FlowGraph, block: Block) -> None:
        self._true: list[tuple[str, Value, Value]] = []
        self._alignments: dict[Value, int] = {}
        for each in graph.dominators(block):
            for instruction in each.instructions:
                if instruction.op == "assume":
                    self._note(instruction.args[0], True)
                elif instruction.op == "assume_aligned":
                    self._alignments[instruction.args[0]] = instruction.align
            sources = graph.predecessors[each]
            if len(sources) == 1 and sources[0].terminator.op == "branch":
                self._note(sources[0].terminator.args[0], sources[0].successors[0] is each)

    def is_less(self, op: str, first: Value, second: Value) -> bool:
        """Whether `ult` or `slt` is known to hold."""
        return (op, first, second) in self._true

    def is_nonzero(self, value: Value) -> bool:
        if (number := literal(value)) is not None:
            return number != 0
        for op, first, second in self._true:
            if op == "ne" and first.type is value.type:
                difference = _as_sum(first) - _as_sum(second)
                if any((difference * sign - _as_sum(value)).number == 0 for sign in (1, -1)):
                    return True
            if op == "ne" and literal(second) == 0 and operands_if(first, "zext") == [value]:
                return True
            if second is value and (op == "ult" or (op == "slt" and literal(first) == 0)):
                return True
        narrow = operands_if(value, "zext")
        return bool(narrow and self.is_nonzero(narrow[0]))

    def largest(self, value: Value, depth: int = 0) -> int:
        """Returns a bound on an unsigned value."""
        bounds = [mask_of(value)]
        for op, first, second in self._true:
            if op in ("ult", "ule") and first is value and depth < _DEEPEST:
                bounds.append(self.largest(second, depth + 1) - (op == "ult"))
        definition = value.definition if isinstance(value, Var) else None
        if definition and depth < _DEEPEST and definition.op in _BOUNDS:
            limits = [self.largest(each, depth + 1) for each in definition.args]
            bounds.append(_BOUNDS[definition.op](definition.args, *limits))
        return min(bounds)

    def alignment(self, address: Linear) -> int:
        """Returns a power of two that divides an address, up to 8."""
        bits = address.offset | 8
        for value, factor in address.terms.items():
            bits |= factor * self._alignment_of(value, 0)
        return bits & -bits

    def _alignment_of(self, value: Value, depth: int) -> int:
        mask = mask_of(value) | 8
        best = max(mask & -mask, self._alignments.get(value, 1))
        definition = value.definition if isinstance(value, Var) else None
        if definition and definition.op == "alloca":
            return definition.align
        if definition and definition.op in ("add", "sub") and depth < _DEEPEST:
            return max(best, min(self._alignment_of(each, depth + 1) for each in definition.args))
        return best

    def _note(self, condition: Value, holds: bool) -> None:
        test = condition.definition if isinstance(condition, Var) else None
        if test and test.op == ("and" if holds else "or"):
            for part in test.args:
                self._note(part, holds)
        elif test and test.op in COMPARISONS:
            op, (first, second) = test.op if holds else INVERSE[test.op], test.args
            if not holds and op not in ("eq", "ne"):
                first, second = second, first
            self._true.append((op, first, second))


def _as_sum(value: Value, depth: int = 0) -> Linear:
    for op, sign in (("add", 1), ("sub", -1)):
        if (terms := operands_if(value, op)) and depth < _DEEPEST:
            return _as_sum(terms[0], depth + 1) + _as_sum(terms[1], depth + 1) * sign
    return Linear.of(value)


_BOUNDS: dict[str, Callable[..., int]] = {
    "zext": lambda args, value: value,
    "trunc": lambda args, value: value,
    "and": lambda args, first, second: min(first, second),
    "umin": lambda args, first, second: min(first, second),
    "umax": lambda args, first, second: max(first, second),
    "add": lambda args, first, second: first + second,
    "mul": lambda args, first, second: first * second,
    "lshr": lambda args, first, second: first >> (literal(args[1]) or 0),
    "udiv": lambda args, first, second: first // (literal(args[1]) or 1),
    "urem": lambda args, first, second: min(first, second),
    "select": lambda args, condition, first, second: max(first, second),
}
