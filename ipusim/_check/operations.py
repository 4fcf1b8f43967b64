"""A decoded word, with its operands arranged for quick look-up."""

from __future__ import annotations

from functools import lru_cache

from ipusim._encoding import BUNDLE_BIT, FNOP, NOP, Instruction, decode

# Registers are numbered across both files: $m0 to $m15, then $a0 to $a15.
AUX = 16
LINK, STACK, WORKER_BASE, VERTEX_BASE, MZERO = 10, 11, 12, 13, 15
WRITABLE = frozenset((*range(12), *range(AUX, AUX + 8)))
ZEROS = frozenset((MZERO, AUX + 14, AUX + 15))


def register_name(register: int) -> str:
    return f"$m{register}" if register < AUX else f"$a{register - AUX}"


class DecodedOp:
    """A DecodedOp is one instruction.

    `registers` and `numbers` hold its operands by their letters in the instruction table.
    """

    def __init__(self, word: int, instruction: Instruction) -> None:
        self.instruction = instruction
        self.form = instruction.form
        self.mnemonic = instruction.form.mnemonic
        self.is_filler = word & ~BUNDLE_BIT in (NOP, FNOP)
        self.registers: dict[str, int] = {}
        self.numbers: dict[str, int] = {}
        reads: list[int] = []
        writes: list[int] = []
        for operand, value in zip(self.form.operands, instruction.values, strict=True):
            if not operand.words:
                self.numbers[operand.letter] = value
                continue
            first = self.registers[operand.letter] = AUX + value if operand.kind == "a" else value
            group = range(first, first + operand.words)
            if operand.reads:
                reads += group
            if operand.writes:
                writes += group
        self.reads = frozenset(reads)
        self.destinations = frozenset(writes)
        self.writes = self.destinations & WRITABLE

    @property
    def is_exit(self) -> bool:
        return self.mnemonic.startswith("exit")

    @property
    def is_abort(self) -> bool:
        """Says whether this is the trap of a failed assertion. An odd one may be resumed."""
        return self.mnemonic == "trap" and self.instruction.values[0] % 2 == 0

    @property
    def is_conditional(self) -> bool:
        return "j" in self.numbers and "s" in self.registers

    @property
    def is_store(self) -> bool:
        return self.form.behaviour == "st"


@lru_cache(maxsize=1 << 16)
def operation(word: int) -> DecodedOp | None:
    instruction = decode(word)
    return None if instruction is None else DecodedOp(word, instruction)
