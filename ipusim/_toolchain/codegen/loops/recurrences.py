"""Finds the integers that change by the same amount on each pass of a loop.

This is the affine part of scalar evolution. All arithmetic wraps, as the program's does.
"""

from __future__ import annotations

from typing import NamedTuple

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.cfg import Loop
from ipusim._toolchain.codegen.ir import Const, Value, Var, constant
from ipusim._toolchain.codegen.types import Type

# Longer chains of additions are taken as they are, which bounds the recursion.
_DEEPEST = 24


class Linear:
    """A sum of values, each times a number, plus a number."""

    def __init__(self, type: Type, terms: dict[Value, int], offset: int = 0) -> None:
        self.type = type
        self.terms = {value: n & type.ones for value, n in terms.items() if n & type.ones}
        self.offset = constant(type, offset).signed

    @classmethod
    def of(cls, value: Value) -> Linear:
        if not isinstance(value, Const):
            return cls(value.type, {value: 1})
        return cls(value.type, {value._replace(bits=0): 1} if value.symbol else {}, value.bits)

    @property
    def number(self) -> int | None:
        """The signed value, if it is a constant."""
        return None if self.terms else self.offset

    @property
    def key(self) -> frozenset[tuple[Value, int]]:
        """What is equal for sums that differ by a constant."""
        return frozenset(self.terms.items())

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.type, self.terms, self.offset + other)
        terms = dict(self.terms)
        for value, factor in other.terms.items():
            terms[value] = terms.get(value, 0) + factor
        return Linear(self.type, terms, self.offset + other.offset)

    def __sub__(self, other: Linear | int) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        terms = {value: own * factor for value, own in self.terms.items()}
        return Linear(self.type, terms, self.offset * factor)

    def emit(self, builder: Builder) -> Value:
        """Emits the sum. Terms with one factor share a multiplication."""
        by_factor: dict[int, Value] = {}
        for value, factor in self.terms.items():
            signed = constant(self.type, factor).signed
            by_factor[signed] = builder.op(
                "add", by_factor.get(signed, constant(self.type, 0)), value
            )
        total: Value = constant(self.type, 0)
        for factor, value in sorted(by_factor.items(), key=lambda item: item[0] < 0):
            scaled = builder.op("mul", value, abs(factor))
            total = builder.op("add" if factor > 0 else "sub", total, scaled)
        return builder.op("add", total, self.offset)


class Recurrence(NamedTuple):
    """A value that is `start` on the first pass of a loop, and `step` more on each later one."""

    start: Linear
    step: Linear

    @property
    def is_invariant(self) -> bool:
        return self.step.number == 0


class Recurrences:
    """The recurrences of one loop that has a single latch.

    `builder` collects code for the preheader, which `finish` puts there.
    """

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.varying = loop.definitions()
        self.builder = Builder(loop.preheader.terminator.location)
        self._known: dict[Value, Recurrence | None] = {}
        for phi in loop.header.phis():
            incoming = dict(zip(phi.sources, phi.args, strict=True))
            if phi.result.type.kind == "int":
                step = self._sum(incoming[loop.latches[0]], 0) - Linear.of(phi.result)
                if self.varying.isdisjoint(step.terms):
                    self._known[phi.result] = Recurrence(Linear.of(incoming[loop.preheader]), step)

    def of(self, value: Value, depth: int = 0) -> Recurrence | None:
        if value.type.kind != "int":
            return None
        if value not in self._known:
            self._known[value] = self._find(value, depth)
        return self._known[value]

    def finish(self) -> None:
        self.loop.preheader.instructions[-1:-1] = self.builder.instructions
        self.builder.instructions = []

    def _sum(self, value: Value, depth: int) -> Linear:
        """Writes a value as a sum, through the loop's additions and any addition of a constant."""
        definition = value.definition if isinstance(value, Var) else None
        if definition is None or definition.op not in ("add", "sub") or depth > _DEEPEST:
            return Linear.of(value)
        first, second = definition.args
        if value not in self.varying and not isinstance(second, Const):
            return Linear.of(value)
        sign = 1 if definition.op == "add" else -1
        rest = self._sum(second, _DEEPEST if depth else depth + 1)
        return self._sum(first, depth + 1) + rest * sign

    def _find(self, value: Value, depth: int) -> Recurrence | None:
        if value not in self.varying:
            return Recurrence(self._sum(value, 0), Linear(value.type, {}))
        assert isinstance(value, Var) and value.definition
        op = value.definition.op
        if op not in ("add", "sub", "mul", "shl") or depth > _DEEPEST:
            return None
        first, second = (self.of(each, depth + 1) for each in value.definition.args)
        if first is None or second is None:
            return None
        if op == "add":
            return Recurrence(first.start + second.start, first.step + second.step)
        if op == "sub":
            return Recurrence(first.start - second.start, first.step - second.step)
        if op == "mul" and first.is_invariant:
            first, second = second, first
        if not second.is_invariant:
            return None
        return Recurrence(*(self._scaled(op, each, second.start) for each in first))

    def _scaled(self, op: str, value: Linear, by: Linear) -> Linear:
        if by.number is not None:
            return value * (by.number if op == "mul" else 1 << by.number % value.type.bits)
        if op == "mul" and value.number is not None:
            return by * value.number
        return Linear.of(self.builder.op(op, value.emit(self.builder), by.emit(self.builder)))
