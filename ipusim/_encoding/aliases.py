"""Lists every way to write a form: its own mnemonic, and the aliases of Graphcore's assembler."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ipusim._encoding.instruction import BOTH_SIGNS, placeholder
from ipusim._encoding.table import Form, Operand, forms

_RENAMED = {
    "movnz": "movz",
    "f16v4sisov2amp": "f16v4sisoamp",
    "f16v4sisov2slic": "f16v4sisoslic",
}
# alias: (mnemonic, the form's operand kinds, its operands). %N is the Nth operand as written.
_REWRITTEN = {
    "nop": [("setzi", "m u", "14 0")],
    "fnop": [("setzi", "a u", "13 0")],
    "mov": [
        ("or", "m m u", "%0 %1 0"),
        ("or", "a a u", "%0 %1 0"),
        ("atom", "m a", "%0 %1"),
        ("or64", "a a a", "%0 %1 14"),
    ],
    "zero": [
        ("or", "m m m", "%0 15 15"),
        ("or", "a a a", "%0 15 15"),
        ("or64", "a a a", "%0 14 14"),
    ],
    "swap16": [("roll16", "m m m", "%0 %1 %1"), ("roll16", "a a a", "%0 %1 %1")],
    "get": [("uget", "a u", "%0 %1")],
    "put": [("uput", "u a", "%0 %1")],
    "strap": [("put", "u m", "255 15")],
    "sub": [("add", "m m s", "%0 %1 -%2")],
}

# The assembler expands this one itself, into one or two words.
LOAD_CONSTANT = "ldconst"


class Slot(NamedTuple):
    """A slot says where one of a form's operands comes from."""

    written: int | None  # an index into the operands as written; None for a fixed value
    value: int = 1  # the fixed value, or the sign to give the written one


class Spelling(NamedTuple):
    """A spelling is one way to write one form."""

    mnemonic: str
    form: Form
    slots: tuple[Slot, ...]

    @property
    def written(self) -> tuple[Operand, ...]:
        """Returns the operands that the user writes."""
        pairs = zip(self.slots, self.form.operands, strict=True)
        by_index = {s.written: o for s, o in reversed(list(pairs)) if s.written is not None}
        return tuple(by_index[index] for index in range(len(by_index)))

    @property
    def syntax(self) -> str:
        return f"{self.mnemonic} {', '.join(map(placeholder, self.written))}".rstrip()

    @property
    def is_alias(self) -> bool:
        return self != _plain(self.form.mnemonic, self.form)

    @property
    def meaning(self) -> str:
        """Returns the instruction that this spelling stands for."""
        written, operands = self.written, []
        for slot, operand in zip(self.slots, self.form.operands, strict=True):
            if slot.written is None:
                operands.append(placeholder(operand, slot.value))
            else:
                sign = "-" if slot.value < 0 else ""
                operands.append(sign + placeholder(written[slot.written]))
        return f"{self.form.mnemonic} {', '.join(operands)}"


def mnemonics() -> list[str]:
    """Lists every word that can begin an instruction."""
    suffixed = (name + suffix for name in BOTH_SIGNS for suffix in "sz")
    return sorted({*_by_mnemonic(), *_RENAMED, *_REWRITTEN, *suffixed, LOAD_CONSTANT})


def spellings(mnemonic: str) -> tuple[Spelling, ...]:
    """Returns the spellings that begin with a mnemonic, on any architecture."""
    table = _by_mnemonic()
    own = table.get(_RENAMED.get(mnemonic, mnemonic), [])
    found = [_plain(mnemonic, form) for form in own]
    if mnemonic[:-1] in BOTH_SIGNS and mnemonic[-1] in "sz":
        kind = "s" if mnemonic[-1] == "s" else "u"
        found += [_plain(mnemonic, f) for f in table[mnemonic[:-1]] if kind in _kinds(f)]
    # A plain load or store may leave out its delta register, which is then $mzero.
    without_delta = (Slot(0), Slot(1), Slot(None, 15), Slot(2))
    found += [Spelling(mnemonic, f, without_delta) for f in own if f.addressing == "indexed"]
    for real, kinds, operands in _REWRITTEN.get(mnemonic, ()):
        form = next(form for form in table[real] if _kinds(form) == kinds.split())
        found.append(Spelling(mnemonic, form, tuple(map(_slot, operands.split()))))
    return tuple(found)


def _plain(mnemonic: str, form: Form) -> Spelling:
    return Spelling(mnemonic, form, tuple(map(Slot, range(len(form.operands)))))


def _slot(text: str) -> Slot:
    sign, percent, index = text.partition("%")
    return Slot(int(index), -1 if sign else 1) if percent else Slot(None, int(text))


def _kinds(form: Form) -> list[str]:
    return [operand.kind for operand in form.operands]


@cache
def _by_mnemonic() -> dict[str, list[Form]]:
    table: dict[str, list[Form]] = {}
    for form in forms():
        table.setdefault(form.mnemonic, []).append(form)
    return table
