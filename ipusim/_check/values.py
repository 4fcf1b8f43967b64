"""What can be known about a 32-bit value without running the code."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

_FINEST = 32  # alignment beyond this never matters


class Base(NamedTuple):
    """A number that is not known, but has a name.

    kind      key
    zero      none: the values on this base are constants
    entry     the register that held it when the routine began
    loaded    the (entry base, offset) of the word that held it when the routine began
    section   the Area that starts there
    link      the call that it returns from
    fresh     the issue that worked out a new stack pointer
    packed    the three addresses of a tapack
    mixed     none: paths that meet disagree, and one of them brings an entry value or a link
    """

    kind: str
    key: Hashable = None


ZERO = Base("zero")
MIXED = Base("mixed")


class Value(NamedTuple):
    """Equal to `base + offset` if there is a base, and always to `residue` modulo `modulus`."""

    base: Base | None
    offset: int = 0
    modulus: int = 1
    residue: int = 0

    @property
    def kind(self) -> str:
        return self.base.kind if self.base else ""

    @property
    def number(self) -> int | None:
        """The value as an unsigned word, if it is a constant."""
        return self.offset & 0xFFFFFFFF if self.base == ZERO else None

    @property
    def is_named(self) -> bool:
        return self.base is not None and self.base != MIXED

    def equals(self, other: Value) -> bool:
        return self.is_named and self.offset == other.offset and self.base == other.base

    def plus(self, amount: int) -> Value:
        if not amount:
            return self
        offset = _signed(self.offset + amount) if self.is_named else 0
        return Value(self.base, offset, self.modulus, (self.residue + amount) % self.modulus)

    def misalignment(self, size: int) -> int:
        """Not zero if the value cannot be a multiple of `size`."""
        return self.residue % min(self.modulus, size)

    def unnamed(self) -> Value:
        return Value(None, 0, self.modulus, self.residue)


UNKNOWN = Value(None)


def constant(number: int) -> Value:
    return Value(ZERO, _signed(number), _FINEST, number % _FINEST)


def at_entry(register: int, alignment: int = 1) -> Value:
    return Value(Base("entry", register), 0, alignment)


def aligned(base: Base, alignment: int) -> Value:
    return Value(base, 0, max(1, min(alignment & -alignment, _FINEST)))


def join(a: Value, b: Value) -> Value:
    """What holds for both."""
    if a == b:
        return a
    modulus = min(a.modulus, b.modulus, _lowest_bit(a.residue - b.residue))
    if a.equals(b):
        return Value(a.base, a.offset, modulus, a.residue % modulus)
    is_mixed = not {a.kind, b.kind}.isdisjoint(("entry", "link", "mixed"))
    return Value(MIXED if is_mixed else None, 0, modulus, a.residue % modulus)


def add(a: Value, b: Value) -> Value:
    if b.base == ZERO:
        return a.plus(b.offset)
    if a.base == ZERO:
        return b.plus(a.offset)
    return _congruent(a.residue + b.residue, min(a.modulus, b.modulus))


def subtract(a: Value, b: Value) -> Value:
    if a.is_named and a.base == b.base:
        return constant(a.offset - b.offset)
    return add(a, multiply(b, constant(-1)))


def multiply(a: Value, b: Value) -> Value:
    if a.base == b.base == ZERO:
        return constant(a.offset * b.offset)
    modulus = min(
        a.modulus * b.modulus,
        a.modulus * _lowest_bit(b.residue),
        b.modulus * _lowest_bit(a.residue),
    )
    return _congruent(a.residue * b.residue, modulus)


def shift_left(a: Value, b: Value) -> Value:
    return multiply(a, constant(1 << b.offset % 32)) if b.base == ZERO else UNKNOWN


def shift_right(a: Value, b: Value) -> Value:
    return UNKNOWN if a.number is None or b.number is None else constant(a.number >> b.number % 32)


def both_bits(a: Value, b: Value) -> Value:
    if a.base == b.base == ZERO:
        return constant(a.offset & b.offset)
    known_a, known_b = a.modulus - 1, b.modulus - 1
    known = known_a & known_b | known_a & ~a.residue | known_b & ~b.residue
    return _congruent(a.residue & b.residue, _lowest_bit(~known))


def first_bits_only(a: Value, b: Value) -> Value:
    return both_bits(a, _inverse(b))


def either_bits(a: Value, b: Value) -> Value:
    if b.number == 0 or a.equals(b):
        return a
    return b if a.number == 0 else _inverse(both_bits(_inverse(a), _inverse(b)))


def _inverse(a: Value) -> Value:
    return constant(~a.offset) if a.base == ZERO else _congruent(~a.residue, a.modulus)


def _congruent(residue: int, modulus: int) -> Value:
    modulus = min(modulus, _FINEST)
    return Value(None, 0, modulus, residue % modulus)


def _lowest_bit(number: int) -> int:
    return number & -number or _FINEST


def _signed(number: int) -> int:
    return (number + (1 << 31)) % (1 << 32) - (1 << 31)
