"""What is known about the registers and the stack at one point of a routine."""

from __future__ import annotations

from ipusim._check import values
from ipusim._check.operations import AUX, STACK, VERTEX_BASE, WORKER_BASE, ZEROS
from ipusim._check.values import UNKNOWN, AbstractValue, Base

# One more register than the tile has: the constant 1 from a runall until the next sync.
WORKERS_RUNNING = 2 * AUX

# Bounds the cost of a join, which keeps the whole analysis linear.
_MOST_SLOTS = 48

_ALIGNMENTS = {WORKER_BASE: 8, VERTEX_BASE: 4}
_AT_ENTRY = tuple(
    values.constant(0) if r in ZEROS else values.at_entry(r, _ALIGNMENTS.get(r, 1))
    for r in range(WORKERS_RUNNING + 1)
)

Slot = tuple[Base, int]


class AbstractState:
    """An AbstractState holds the registers, and the words stored through a symbolic address.

    A store through any other address is taken to leave those words alone.
    """

    def __init__(self, registers: list[AbstractValue], slots: dict[Slot, AbstractValue]) -> None:
        self.registers = registers
        self.slots = slots

    @staticmethod
    def at_entry(*, stack_is_aligned: bool) -> AbstractState:
        registers = list(_AT_ENTRY)
        if stack_is_aligned:
            registers[STACK] = values.at_entry(STACK, 8)
        return AbstractState(registers, {})

    def copy(self) -> AbstractState:
        return AbstractState(self.registers.copy(), self.slots.copy())

    def joined(self, other: AbstractState) -> AbstractState:
        """Returns what holds in both states, which is this very object if `other` adds nothing."""
        registers = [
            a if a is b else values.join(a, b)
            for a, b in zip(self.registers, other.registers, strict=True)
        ]
        slots = self.slots
        if slots != other.slots:
            slots = {key: values.join(old, other._word(key)) for key, old in slots.items()}
            for key, new in other.slots.items():
                if key not in slots and len(slots) < _MOST_SLOTS:
                    slots[key] = values.join(self._word(key), new)
        is_same = registers == self.registers and slots == self.slots
        return self if is_same else AbstractState(registers, slots)

    def load(self, address: AbstractValue) -> AbstractValue:
        return self._word((address.base, address.offset)) if address.base else UNKNOWN

    def store(self, address: AbstractValue, value: AbstractValue) -> None:
        if not address.base or not address.is_named:
            return
        key = address.base, address.offset
        # Data can change behind our back. Saved registers and addresses in code do not.
        is_worth_keeping = value.kind in ("entry", "link", "section", "fresh")
        if key not in self.slots and len(self.slots) >= _MOST_SLOTS:
            spare = next((old for old, held in self.slots.items() if held.kind != "entry"), None)
            if spare is None or not is_worth_keeping:
                return
            del self.slots[spare]
        self.slots[key] = value if is_worth_keeping else UNKNOWN

    def substitute(self, value: AbstractValue) -> AbstractValue:
        """Rewrites a value in this state's terms, from those of a routine entered here."""
        match value.base:
            case Base("entry", int(register)):
                return self.registers[register].plus(value.offset)
            case Base("loaded", (Base() as base, int(offset))):
                return self.load(self.substitute(AbstractValue(base, offset))).plus(value.offset)
            case Base("packed" | "fresh" | "mixed"):
                return value.unnamed()
        return value

    def after(self, effect: AbstractState) -> AbstractState:
        """Returns the state once a routine that was entered in this one has reached `effect`."""
        registers = [
            now if value is untouched else self.substitute(value)
            for now, value, untouched in zip(
                self.registers, effect.registers, _AT_ENTRY, strict=True
            )
        ]
        result = AbstractState(registers, self.slots.copy())
        for (base, offset), value in effect.slots.items():
            result.store(self.substitute(AbstractValue(base, offset)), self.substitute(value))
        if effect.registers[STACK].base == values.MIXED:
            result.registers[STACK] = effect.registers[STACK]
        return result

    def _word(self, key: Slot) -> AbstractValue:
        if key in self.slots:
            return self.slots[key]
        return AbstractValue(Base("loaded", key)) if key[0].kind == "entry" else UNKNOWN
