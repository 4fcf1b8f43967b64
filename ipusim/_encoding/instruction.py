"""Turns words into instructions and back, and prints them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from ipusim._encoding.table import Form, Operand, forms

BUNDLE_BIT = 1 << 31
NOP = 0x19E00000
FNOP = 0x1AD00000


class Instruction(NamedTuple):
    """An instruction is a form and its operands' values, in written order.

    A register's value is its number (the first, for a group). An immediate's value is the number
    as written: signed where the form is, with the low 20 bits of a hi12, in words for a target.
    """

    form: Form
    values: tuple[int, ...]
    bundled: bool = False

    def value(self, letter: str) -> int | None:
        """Returns the value of the operand with that letter in the table, if the form has one."""
        for operand, value in zip(self.form.operands, self.values, strict=True):
            if operand.letter == letter:
                return value
        return None

    @property
    def reads(self) -> frozenset[str]:
        """Names the registers read, such as "m0" and "a7". Hidden state is in `form.state`."""
        return self._registers(written=False)

    @property
    def writes(self) -> frozenset[str]:
        return self._registers(written=True)

    def _registers(self, *, written: bool) -> frozenset[str]:
        return frozenset(
            f"{operand.kind}{first + index}"
            for operand, first in zip(self.form.operands, self.values, strict=True)
            if (operand.writes if written else operand.reads)
            for index in range(operand.words)
        )

    def text(self, symbol: str = "") -> str:
        """Prints the instruction as assembly. `symbol` replaces the last operand's number."""
        form, values = self.form, self.values
        mnemonic = form.mnemonic
        operands = [_print(*pair) for pair in zip(form.operands, values, strict=True)]
        kinds = [operand.kind for operand in form.operands]
        if symbol:
            operands[-1] = symbol
        elif (word := encode(form, values)) in (NOP, FNOP):
            return "nop" if word == NOP else "fnop"
        elif mnemonic == "or" and kinds[2] == "u" and values[2] == 0:
            mnemonic, operands = "mov", operands[:2]
        elif mnemonic in BOTH_SIGNS and "u" in kinds and values[kinds.index("u")] < 0x8000:
            mnemonic += "z"  # without it, the signed form would be chosen
        return f"{mnemonic} {', '.join(operands)}"

    def __str__(self) -> str:
        return self.text()


# These have a signed and an unsigned 16-bit form, which the suffixes s and z choose between.
BOTH_SIGNS = ("add", "cmpeq", "max", "min", "sub")


@lru_cache(maxsize=1 << 16)
def decode(word: int) -> Instruction | None:
    """Returns the instruction in a word, or None. Every architecture's forms decode."""
    for form in _forms_by_opcode().get(word >> 24 & 0x7F, ()):
        if word & form.mask == form.match:
            values = tuple(_extract(operand, word) for operand in form.operands)
            if any(o.words and v % o.words for o, v in zip(form.operands, values, strict=True)):
                return None
            return Instruction(form, values, form.bundles and bool(word & BUNDLE_BIT))
    return None


def encode(form: Form, values: Sequence[int], bundled: bool = False) -> int:
    """Returns the word for a form, given values that fit their fields."""
    word = form.match | BUNDLE_BIT if bundled else form.match
    for operand, value in zip(form.operands, values, strict=True):
        word |= deposit(operand, value)
    return word


def deposit(operand: Operand, value: int) -> int:
    """Scatters a value's bits to their places in the word."""
    if operand.kind == "hi":
        value >>= 20
    word = 0
    for source, mask, position in _runs(operand.bits):
        word |= (value >> source & mask) << position
    return word


def _extract(operand: Operand, word: int) -> int:
    value = 0
    for source, mask, position in _runs(operand.bits):
        value |= (word >> position & mask) << source
    if operand.kind == "s" and value >> (len(operand.bits) - 1):
        return value - (1 << len(operand.bits))
    return value << 20 if operand.kind == "hi" else value


@cache
def _runs(bits: tuple[int, ...]) -> tuple[tuple[int, int, int], ...]:
    """Splits a field into runs of adjacent bits: (place in the value, mask, place in the word)."""
    starts = [i for i, bit in enumerate(bits) if i == 0 or bit != bits[i - 1] + 1]
    ends = [*starts[1:], len(bits)]
    return tuple((s, (1 << (e - s)) - 1, bits[s]) for s, e in zip(starts, ends, strict=True))


@cache
def _forms_by_opcode() -> dict[int, list[Form]]:
    by_opcode: dict[int, list[Form]] = {}
    for form in forms():
        first, free = form.match >> 24 & 0x7F, ~form.mask >> 24 & 0x7F
        for opcode in range(first, first + free + 1):
            by_opcode.setdefault(opcode, []).append(form)
    return by_opcode


def _print(operand: Operand, value: int) -> str:
    if not operand.words:
        return f"{value:#x}" if operand.kind == "hi" else str(value)
    last = value + operand.words - 1
    tail = f":{last}" if last != value else f":{operand.broadcast}" if operand.broadcast else ""
    return f"${operand.kind}{value}{tail}{operand.suffix}"


def signature(form: Form) -> str:
    """Returns how a form is written, such as `add $mD, $mS, s16`."""
    return f"{form.mnemonic} {', '.join(placeholder(operand) for operand in form.operands)}"


def placeholder(operand: Operand, value: int | None = None) -> str:
    """Spells an operand as the reference shows it, or with a fixed value."""
    if value is not None:
        return _print(operand, value)
    if not operand.words:
        return "label" if operand.letter == "j" else f"{operand.kind}{len(operand.bits)}"
    letter = operand.letter.upper()
    group = f":{letter}+{operand.words - 1}" if operand.words > 1 else ""
    broadcast = f":{operand.broadcast}" if operand.broadcast else ""
    return f"${operand.kind}{letter}{group}{broadcast}{operand.suffix}"
