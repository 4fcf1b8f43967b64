"""Reads a register operand."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from ipusim._encoding import Operand
from ipusim._toolchain.source.diagnostics import AsmError, quoted

_ALIASES = {"bp": 8, "fp": 9, "lr": 10, "sp": 11, "mworker_base": 12, "mvertex_base": 13}
# name: (file, first register, registers)
NAMES = {
    **{f"{file}{number}": (file, number, 1) for file in "ma" for number in range(16)},
    **{name: ("m", number, 1) for name, number in _ALIASES.items()},
    **{f"ap{number}": ("a", min(2 * number, 14), 2) for number in range(16)},
    **{f"aq{number}": ("a", min(4 * number, 12), 4) for number in range(16)},
    "mzero": ("m", 15, 1),
    "azero": ("a", 15, 1),
    "azeros": ("a", 14, 2),
    "apzero": ("a", 14, 2),
    "aqzero": ("a", 12, 4),
}
_REGISTER = re.compile(r"\$\s*([\w.$]+)\s*(?::\s*(\w*))?\s*(.*)", re.ASCII | re.DOTALL)
_SUFFIXES = ("", "+=", "++", "@", ">>")


class OperandShape(NamedTuple):
    """An OperandShape is an operand's syntax without its value. :B and :BL are one shape."""

    file: str  # "m" or "a"; "" for an immediate
    words: int = 0
    broadcast: str = ""
    suffix: str = ""


IMMEDIATE = OperandShape("")


def shape_of(operand: Operand) -> OperandShape:
    if not operand.words:
        return IMMEDIATE
    return OperandShape(
        operand.kind, operand.words, operand.broadcast.removesuffix("L"), operand.suffix
    )


@lru_cache(maxsize=1 << 12)
def parse_register(text: str) -> tuple[OperandShape, int] | None:
    """Returns a register operand's shape and number, or None if the text names no register."""
    found = _REGISTER.fullmatch(text)
    if not found:
        return None
    name, after_colon, tail = found.groups()
    is_numbered = name[0] in "ma" and name[1:].isdigit()
    if name not in NAMES:
        if is_numbered:
            raise _register_error(f"there is no ${name[:20]}: the last is ${name[0]}15", text)
        return None
    file, number, words = NAMES[name]
    broadcast = ""
    if after_colon is not None and not is_numbered:
        raise _register_error(f"before a colon a register needs its number: ${file}{number}", text)
    if after_colon in ("B", "BL", "BU"):
        broadcast = after_colon.removesuffix("L")
    elif after_colon is not None:
        if not after_colon.isdigit() or len(after_colon) > 9:
            raise _register_error(
                "after the colon comes the group's last number, or B, BL or BU", text
            )
        words = int(after_colon) - number + 1
        if words != 2 and (words, file) != (4, "a"):
            groups = "a pair or a quad, as in $a0:1 and $a0:3" if file == "a" else "a pair: $m0:1"
            raise _register_error(
                f"{quoted(text)} is no group of registers; a group is {groups}", text
            )
    suffix = "".join(tail.split())
    if suffix not in _SUFFIXES:
        is_operand = suffix[0].isalnum() or suffix[0] in "$(_"
        hint = "is a comma missing?" if is_operand else "the suffixes are +=, ++, @ and >>"
        raise AsmError(f"unexpected {quoted(tail)} after ${name}; {hint}", near=tail)
    return OperandShape(file, words, broadcast, suffix), number


def _register_error(message: str, text: str) -> AsmError:
    return AsmError(message, "register", near=text)
