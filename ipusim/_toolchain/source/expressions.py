"""Integer expressions, in the assembler's dialect and in the preprocessor's.

An expression is parsed to postfix order, so that nothing here recurses however deep it nests.
"""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, Protocol

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, quoted
from ipusim._toolchain.source.strings import string_bytes
from ipusim._toolchain.source.text import CHARACTER, STRING


class Operator(NamedTuple):
    text: str
    arity: int
    precedence: int
    function: Callable[..., int]


class Label(Protocol):
    """An expression needs to know only this of a symbol: its section, and its offset there."""

    @property
    def name(self) -> str: ...
    @property
    def section(self) -> int: ...
    @property
    def value(self) -> int: ...


class SymbolicValue(NamedTuple):
    """A SymbolicValue is a sum of symbols, each with a factor, plus a constant."""

    terms: dict[str, int]
    constant: int


class Unsigned(int):
    """This type marks a literal that C takes to be unsigned."""


Postfix = tuple[int | str | Operator, ...]
# None is a value that cannot be worked out, such as a product of labels.
Value = int | SymbolicValue | None

_TOKEN = re.compile(
    r"\s*(?:(\d+\.\d*(?:[eE][+-]?\d+)?\w*|\d+[eE][+-]?\d+\w*|\.\d+(?:[eE][+-]?\d+)?h\b|infh\b)"
    rf"|(\d\w*|{CHARACTER})|([A-Za-z_.$][\w.$]*|{STRING})|(<<|>>|[<>=!]=|<>|&&|\|\||\S))",
    re.ASCII,
)
# Most operands are one decimal number or one name.
_SINGLE = re.compile(r"[1-9]\d{0,17}|0|(?!infh$)\.?[A-Za-z_][\w.$]*", re.ASCII)
MASK = (1 << 64) - 1


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _operators(levels: str, true: int, shift_right: Callable[..., int]) -> dict[str, Operator]:
    functions: dict[str, Callable[..., int]] = {
        "||": lambda a, b: int(bool(a or b)),
        "&&": lambda a, b: int(bool(a and b)),
        "==": lambda a, b: true if a == b else 0,
        "!=": lambda a, b: true if a != b else 0,
        "<>": lambda a, b: true if a != b else 0,
        "<": lambda a, b: true if a < b else 0,
        "<=": lambda a, b: true if a <= b else 0,
        ">": lambda a, b: true if a > b else 0,
        ">=": lambda a, b: true if a >= b else 0,
        "+": operator.add,
        "-": operator.sub,
        "|": operator.or_,
        "!": lambda a, b: a | ~b,
        "^": operator.xor,
        "&": operator.and_,
        "*": operator.mul,
        "/": _divide,
        "%": lambda a, b: a - b * _divide(a, b),
        "<<": lambda a, b: a << min(b & MASK, 64),
        ">>": lambda a, b: shift_right(a, min(b & MASK, 64)),
    }
    return {
        text: Operator(text, 2, precedence, functions[text])
        for precedence, level in enumerate(levels.split(","), 2)
        for text in level.split()
    }


# Loosest first. The assembler's order is GNU's: 1+2<<3 is 17, and a true comparison is -1.
_ASSEMBLY = _operators(
    "||, &&, == != <> < <= > >=, + -, | ! ^ &, * / % << >>", -1, lambda a, b: (a & MASK) >> b
)
C_OPERATORS = _operators("||, &&, |, ^, &, == !=, < <= > >=, << >>, + -, * / %", 1, operator.rshift)
_UNARY = {
    "-": Operator("-", 1, 20, operator.neg),
    "+": Operator("+", 1, 20, operator.pos),
    "~": Operator("~", 1, 20, operator.invert),
    "!": Operator("!", 1, 20, lambda a: int(not a)),
}
_TERNARY = Operator("?:", 3, 1, lambda a, b, c: b if a else c)
_PARENTHESIS = Operator("(", 0, 0, int)
_QUESTION = Operator("?", 0, 0, int)
ADD = _ASSEMBLY["+"]


@lru_cache(maxsize=1 << 14)
def parse(text: str) -> tuple[int | Postfix, int]:
    """Parses an assembler expression, and counts its terms.

    The result is a number if the expression names no symbol, and otherwise its postfix form.
    """
    if _SINGLE.fullmatch(text):
        return int(text) if text.isdigit() else (text,), 1
    postfix = to_postfix(text, _ASSEMBLY)
    terms = len(postfix) + 2 * text.count("(")
    if any(type(item) is str for item in postfix):
        return postfix, terms
    value = evaluate(postfix, {})
    assert isinstance(value, int)
    return value, terms


def evaluate(postfix: Iterable[int | str | Operator], labels: Mapping[str, Label]) -> Value:
    """Evaluates an expression. The distance between two known labels of one section is a number."""
    stack: list[Value] = []
    for item in postfix:
        if type(item) is int:
            stack.append(item)
        elif type(item) is str:
            stack.append(SymbolicValue({item: 1}, 0))
        elif isinstance(item, Operator):
            operands = stack[-item.arity :]
            del stack[-item.arity :]
            if type(operands[0]) is int and type(operands[-1]) is int:
                try:
                    stack.append(wrap(item.function(*operands)))
                except ZeroDivisionError:
                    raise AsmError("division by zero", "expression", near=item.text) from None
            else:
                stack.append(_sum(item, operands, labels))
    return stack[0]


def wrap(value: int) -> int:
    """Wraps an integer to a signed 64-bit value."""
    return (value + (1 << 63) & MASK) - (1 << 63)


def _sum(operation: Operator, operands: list[Value], labels: Mapping[str, Label]) -> Value:
    if operation.text not in ("+", "-"):
        return None
    terms: dict[str, int] = {}
    constant = 0
    last_sign = -1 if operation.text == "-" else 1
    for operand, sign in zip(operands, (1, last_sign)[-len(operands) :], strict=True):
        if operand is None:
            return None
        if isinstance(operand, int):
            constant += sign * operand
            continue
        constant += sign * operand.constant
        for name, factor in operand.terms.items():
            terms[name] = terms.get(name, 0) + sign * factor
    if len(terms) > 8:
        return None
    known = [labels[name] for name in terms if name in labels]
    for plus in known:
        for minus in known:
            if plus.section == minus.section and terms[plus.name] > 0 > terms[minus.name]:
                times = min(terms[plus.name], -terms[minus.name])
                terms[plus.name] -= times
                terms[minus.name] += times
                constant += times * (plus.value - minus.value)
    terms = {name: factor for name, factor in terms.items() if factor}
    return SymbolicValue(terms, wrap(constant)) if terms else wrap(constant)


def to_postfix(text: str, binary: dict[str, Operator]) -> Postfix:
    """Converts an expression to postfix order, by the shunting-yard algorithm."""
    output: list[int | str | Operator] = []
    operators: list[Operator] = []
    wants_value, depth = True, 0
    is_c = binary is C_OPERATORS

    def flush(precedence: int) -> None:
        while operators and operators[-1].precedence >= precedence:
            output.append(operators.pop())

    for real, number, name, mark in _TOKEN.findall(text):
        if wants_value and not mark:
            if real:
                sign = operators.pop().text if operators and operators[-1] is _UNARY["-"] else ""
                output.append(_half(sign + real))
            elif number:
                output.append(_number(number, is_c=is_c))
            else:
                output.append(name.strip('"'))
            wants_value = False
        elif wants_value and mark in _UNARY:
            operators.append(_UNARY[mark])
        elif (wants_value and mark == "(") or (not wants_value and mark == "?" and is_c):
            if mark == "?":
                flush(2)
            operators.append(_PARENTHESIS if mark == "(" else _QUESTION)
            wants_value, depth = True, depth + 1
            if depth > limits.PARENTHESES:
                raise limits.exceeded("parentheses nest too deeply", limits.PARENTHESES)
        elif not wants_value and mark in binary:
            flush(binary[mark].precedence)
            operators.append(binary[mark])
            wants_value = True
        else:
            flush(1)
            opener = operators.pop().text if operators and not wants_value else ""
            if opener + mark not in ("()", "?:"):
                token = real or number or name or mark
                hint = "" if mark else "; is a comma missing?"
                raise AsmError(f"unexpected {quoted(token)} in an expression{hint}", near=token)
            depth -= 1
            if mark == ":":
                operators.append(_TERNARY)
                wants_value = True
    if wants_value:
        raise AsmError(f"{quoted(text)} is incomplete" if text.strip() else "a value is missing")
    flush(1)
    if operators:
        raise AsmError(f"this '{operators[-1].text}' is never closed", near=operators[-1].text)
    return tuple(output)


def _number(text: str, *, is_c: bool) -> int | str:
    """Returns a literal's value. A reference to a numeric label, such as 1f, stays as it is."""
    if text[0] == "'":
        return int.from_bytes(string_bytes(f'"{text[1:-1]}"')[:4], "little")
    if text[-1] in "fb" and text[:-1].isdigit():
        return text
    digits = text.lower().rstrip("ul")
    try:
        if "_" in digits:
            raise ValueError
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    except ValueError:
        hint = "; a leading 0 means octal" if digits[0] == "0" and digits.isdigit() else ""
        raise AsmError(f"{quoted(text)} is not a number{hint}", near=text) from None
    if value > MASK:
        raise AsmError(f"{quoted(text)} does not fit in 64 bits", "range", near=text)
    is_unsigned = is_c and ("u" in text.lower() or value != wrap(value))
    return Unsigned(wrap(value)) if is_unsigned else wrap(value)


def _half(text: str) -> int:
    try:
        if not text.endswith("h"):
            raise ValueError
        return int.from_bytes(struct.pack("<e", float(text[:-1])), "little")
    except OverflowError:
        message = f"{quoted(text)} is beyond half precision, which ends at 65504"
        raise AsmError(message, "range", near=text) from None
    except ValueError:
        message = f"{quoted(text)} is not an integer; a half-precision value ends in h, as in 1.0h"
        raise AsmError(message, near=text) from None
