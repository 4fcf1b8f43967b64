"""Instructions of the tile, over virtual or physical registers.

Registers are numbered by word: 0 to 15 are $m, 16 to 31 are $a, and the rest are virtual. A pair
or a quad is a run of words, so that a part of one is a register too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ipusim._encoding import Form, forms
from ipusim._encoding import Operand as Field

FIRST_AUX = 16
FIRST_VIRTUAL = 32


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int


class Register(NamedTuple):
    """One, two or four neighbouring words of a register file."""

    file: str  # It is "m" or "a".
    first: int
    words: int = 1

    @property
    def is_virtual(self) -> bool:
        return self.first >= FIRST_VIRTUAL

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.words)

    def part(self, offset: int, words: int = 1) -> Register:
        return Register(self.file, self.first + offset, words)

    def __str__(self) -> str:
        number = self.first if self.is_virtual else self.first % FIRST_AUX
        last = f":{number + self.words - 1}" if self.words > 1 else ""
        return f"${self.file}{number}{last}"


def physical(file: str, number: int, words: int = 1) -> Register:
    return Register(file, number + FIRST_AUX if file == "a" else number, words)


def zero(file: str, words: int = 1) -> Register:
    """Returns the register, or the pair, that always reads as zero."""
    return physical(file, 16 - words, words)


MZERO = zero("m")
FRAME_POINTER, LINK, STACK_POINTER, WORKER_BASE, VERTEX_BASE = (
    physical("m", number) for number in range(9, 14)
)
ALLOCATABLE = {"m": range(11), "a": range(FIRST_AUX, FIRST_AUX + 8)}


@dataclass(eq=False)
class Slot:
    """A piece of the stack frame."""

    size: int
    align: int
    is_private: bool = False  # Its address is never taken, so only its own accesses reach it.
    is_near: bool = True  # The offset in a load or a store reaches it.
    offset: int = 0


class InSlot(NamedTuple):
    """An immediate that the frame's layout decides: a byte of a slot, over `scale`."""

    slot: Slot
    offset: int = 0
    scale: int = 1


class Symbolic(NamedTuple):
    """An immediate that the linker decides."""

    symbol: str
    offset: int = 0


Operand = Register | int | InSlot | Symbolic


class MachineInstruction:
    """An instruction, with the registers that it writes and the operands that it reads.

    A register that is updated in place is in both lists. Registers beyond those that the form
    names, such as a call's arguments, come last. These have no form:

    - `copy` moves a register within its file.
    - `copy_if` and `copy_unless` copy their second argument to their third, by a branch on their
      first.
    - `asm` is the user's text, and `call_indirect` calls through a register.
    - `check_stack` stands for the test that follows a move of the stack pointer.
    - `jump`, `ret`, `unreachable` and `endrpt` end a block, as a conditional branch or a `rpt`
      does. The block's successors stand for the operands that are labels.
    """

    def __init__(
        self,
        op: str,
        results: Sequence[Register] = (),
        args: Sequence[Operand] = (),
        location: Location | None = None,
        form: Form | None = None,
    ) -> None:
        self.op = op
        self.results = list(results)
        self.args = list(args)
        self.location = location
        self.form = form
        self.early: Sequence[Register] = ()  # Results that must not share an argument's register.
        self.is_volatile = False
        self.slot: Slot | None = None  # The private slot that it loads or stores.
        self.text = (
            ""  # The template of an `asm`, whose operands are its outputs and its arguments.
        )
        self.output_count = 0

    def reads(self) -> list[Register]:
        return [operand for operand in self.args if isinstance(operand, Register)]


def instruction(
    mnemonic: str,
    results: Sequence[Register] = (),
    args: Sequence[Operand] = (),
    location: Location | None = None,
) -> MachineInstruction:
    """Returns the instruction of `isa/` that takes these operands."""
    form = find_form(mnemonic, results, args)
    assert form, f"{mnemonic} has no form for {results} and {args}"
    return MachineInstruction(mnemonic, results, args, location, form)


def find_form(mnemonic: str, results: Sequence[Register], args: Sequence[Operand]) -> Form | None:
    """Returns the first form whose registers have these shapes and whose immediates fit."""
    shapes = tuple([(o.file, o.words) if isinstance(o, Register) else None for o in args])
    written = tuple([(register.file, register.words) for register in results])
    for form, ranges in _forms_by_shape(mnemonic).get((written, shapes), ()):
        for index, allowed in ranges:
            if isinstance(value := args[index], int) and value not in allowed:
                break
        else:
            return form
    return None


_Shapes = tuple[tuple[str, int] | None, ...]
_Choice = tuple[Form, list[tuple[int, range]]]


@cache
def forms_named(mnemonic: str) -> tuple[Form, ...]:
    return tuple(form for form in forms() if form.mnemonic == mnemonic)


@cache
def _forms_by_shape(mnemonic: str) -> dict[tuple[_Shapes, _Shapes], list[_Choice]]:
    table: dict[tuple[_Shapes, _Shapes], list[_Choice]] = {}
    for form in forms_named(mnemonic):
        if any(operand.broadcast for operand in form.operands):
            continue
        read = [operand for operand in form.operands if operand.reads]
        written = tuple((o.kind, o.words) for o in form.operands if o.writes)
        shapes = tuple((o.kind, o.words) if o.words else None for o in read)
        ranges = [(i, immediates(o)) for i, o in enumerate(read) if not o.words]
        table.setdefault((written, shapes), []).append((form, ranges))
    return table


def immediates(field: Field) -> range:
    """Returns the numbers that an immediate operand can hold."""
    kind, bits = field.kind, len(field.bits)
    if kind == "hi":
        return range(0, 1 << 32, 1 << 32 - bits)
    return range(-(1 << bits - 1), 1 << bits - 1) if kind == "s" else range(1 << bits)
