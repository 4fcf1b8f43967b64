"""The abstract domain of the dataflow analysis: a symbolic base, an offset and a congruence."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

_LARGEST_MODULUS = 32  # alignment beyond this never matters


class Base(NamedTuple):
    """A Base is a symbolic name for a number that is not known.

    kind      key
    zero      none: the values on this base are constants
    entry     the register that held it when the routine began
    loaded    the (entry base, offset) of the word that held it when the routine began
    section   the DecodedSection that starts there
    link      the call that it returns from
    fresh     the issue that worked out a new stack pointer
    packed    the three addresses of a tapack
    mixed     none: paths that meet disagree, and one of them brings an entry value or a link
    """

    kind: str
    key: Hashable = None


ZERO = Base("zero")
MIXED = Base("mixed")


class AbstractValue(NamedTuple):
    """An AbstractValue is `residue` modulo `modulus`, and `base + offset` if it has a base."""

    base: Base | None
    offset: int = 0
    modulus: int = 1
    residue: int = 0

    @property
    def kind(self) -> str:
        return self.base.kind if self.base else ""

    @property
    def number(self) -> int | None:
        """Gives the value as an unsigned word, or None if it is not a constant."""
        return self.offset & 0xFFFFFFFF if self.base == ZERO else None

    @property
    def is_named(self) -> bool:
        return self.base is not None and self.base != MIXED

    def equals(self, other: AbstractValue) -> bool:
        return self.is_named and self.offset == other.offset and self.base == other.base

    def plus(self, amount: int) -> AbstractValue:
        if not amount:
            return self
        offset = _signed(self.offset + amount) if self.is_named else 0
        return AbstractValue(
            self.base, offset, self.modulus, (self.residue + amount) % self.modulus
        )

    def misalignment(self, size: int) -> int:
        """Returns a remainder that is not zero if the value cannot be a multiple of `size`."""
        return self.residue % min(self.modulus, size)

    def unnamed(self) -> AbstractValue:
        return AbstractValue(None, 0, self.modulus, self.residue)


UNKNOWN = AbstractValue(None)


def constant(number: int) -> AbstractValue:
    return AbstractValue(ZERO, _signed(number), _LARGEST_MODULUS, number % _LARGEST_MODULUS)


def at_entry(register: int, alignment: int = 1) -> AbstractValue:
    return AbstractValue(Base("entry", register), 0, alignment)


def aligned(base: Base, alignment: int) -> AbstractValue:
    return AbstractValue(base, 0, max(1, min(alignment & -alignment, _LARGEST_MODULUS)))


def join(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    """Returns the most precise value that covers both."""
    if a == b:
        return a
    modulus = min(a.modulus, b.modulus, _lowest_bit(a.residue - b.residue))
    if a.equals(b):
        return AbstractValue(a.base, a.offset, modulus, a.residue % modulus)
    is_mixed = not {a.kind, b.kind}.isdisjoint(("entry", "link", "mixed"))
    return AbstractValue(MIXED if is_mixed else None, 0, modulus, a.residue % modulus)


def add(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    if b.base == ZERO:
        return a.plus(b.offset)
    if a.base == ZERO:
        return b.plus(a.offset)
    return _congruent(a.residue + b.residue, min(a.modulus, b.modulus))


def subtract(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    if a.is_named and a.base == b.base:
        return constant(a.offset - b.offset)
    return add(a, multiply(b, constant(-1)))


def multiply(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    if a.base == b.base == ZERO:
        return constant(a.offset * b.offset)
    modulus = min(
        a.modulus * b.modulus,
        a.modulus * _lowest_bit(b.residue),
        b.modulus * _lowest_bit(a.residue),
    )
    return _congruent(a.residue * b.residue, modulus)


def shift_left(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    return multiply(a, constant(1 << b.offset % 32)) if b.base == ZERO else UNKNOWN


def shift_right(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    return UNKNOWN if a.number is None or b.number is None else constant(a.number >> b.number % 32)


def bitwise_and(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    if a.base == b.base == ZERO:
        return constant(a.offset & b.offset)
    known_a, known_b = a.modulus - 1, b.modulus - 1
    known = known_a & known_b | known_a & ~a.residue | known_b & ~b.residue
    return _congruent(a.residue & b.residue, _lowest_bit(~known))


def bitwise_and_not(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    return bitwise_and(a, _inverse(b))


def bitwise_or(a: AbstractValue, b: AbstractValue) -> AbstractValue:
    if b.number == 0 or a.equals(b):
        return a
    return b if a.number == 0 else _inverse(bitwise_and(_inverse(a), _inverse(b)))


def _inverse(a: AbstractValue) -> AbstractValue:
    return constant(~a.offset) if a.base == ZERO else _congruent(~a.residue, a.modulus)


def _congruent(residue: int, modulus: int) -> AbstractValue:
    modulus = min(modulus, _LARGEST_MODULUS)
    return AbstractValue(None, 0, modulus, residue % modulus)


def _lowest_bit(number: int) -> int:
    return number & -number or _LARGEST_MODULUS


def _signed(number: int) -> int:
    return (number + (1 << 31)) % (1 << 32) - (1 << 31)
