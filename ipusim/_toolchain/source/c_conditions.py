"""Evaluates the expression of an #if, by C's rules."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._toolchain.source.diagnostics import AsmError
from ipusim._toolchain.source.expressions import (
    C_OPERATORS,
    MASK,
    Operator,
    Unsigned,
    to_postfix,
    wrap,
)

_BOOLEAN_OPERATORS = frozenset(("!", "&&", "||", "==", "!=", "<", "<=", ">", ">="))


class _Number(NamedTuple):
    value: int | None  # None after a division by zero, which && || ?: may discard
    is_unsigned: bool = False


def condition(text: str) -> bool:
    """Evaluates an #if line whose macros are already expanded. A name that remains counts as 0."""
    stack: list[_Number] = []
    for item in to_postfix(text, C_OPERATORS):
        if isinstance(item, Operator):
            stack[-item.arity :] = [_apply(item, stack[-item.arity :])]
        elif isinstance(item, str):
            stack.append(_Number(int(item == "true")))
        else:
            stack.append(_Number(item, isinstance(item, Unsigned)))
    if stack[0].value is None:
        raise AsmError("division by zero", "expression")
    return bool(stack[0].value)


def _apply(operator: Operator, operands: list[_Number]) -> _Number:
    text, first = operator.text, operands[0].value
    # One unsigned operand makes the other so, but for a shift's count and a choice's test.
    alike = operands[:1] if text in ("<<", ">>") else operands[-2:]
    is_unsigned = any(operand.is_unsigned for operand in alike)
    known = [v & MASK if is_unsigned else v for v, _ in operands if v is not None]
    if first is not None and text == "?:":
        value = operands[1 if first else 2].value
    elif first is not None and text == ("||" if first else "&&"):
        value = int(bool(first))
    elif len(known) < len(operands) or (text in ("/", "%") and known[1] == 0):
        value = None
    else:
        value = wrap(operator.function(*known))
    return _Number(value, is_unsigned and text not in _BOOLEAN_OPERATORS)
