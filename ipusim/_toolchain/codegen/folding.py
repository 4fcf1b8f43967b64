"""Constant folding, algebraic identities, and which bits of an integer may be set."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ipusim._toolchain.codegen.ir import (
    Const,
    Value,
    Var,
    constant,
    literal,
    operands_if,
)
from ipusim._toolchain.codegen.types import F16, I32, Type

COMPARISONS = frozenset(("eq", "ne", "ult", "ule", "slt", "sle"))
COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor", "eq", "ne", "smin", "smax"))

# The opposite of each comparison, once its arguments are swapped.
INVERSE = {"eq": "ne", "ne": "eq", "ult": "ule", "ule": "ult", "slt": "sle", "sle": "slt"}

_ON_BITS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "andc": lambda first, second: first & ~second,
    "or": operator.or_,
    "xor": operator.xor,
    # A longer shift is poison, and a huge one would exhaust the host.
    "shl": lambda value, count: value << min(count, 1024),
    "lshr": operator.rshift,
    "eq": operator.eq,
    "ne": operator.ne,
    "ult": operator.lt,
    "ule": operator.le,
}
_ON_SIGNED: dict[str, Callable[[int, int], int]] = {
    "ashr": lambda value, count: value >> abs(count),
    "slt": operator.lt,
    "sle": operator.le,
    "smin": min,
    "smax": max,
    "extend": lambda value, bits: (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1),
}
_ZERO_IS_IDENTITY = frozenset(("add", "sub", "or", "xor", "andc", "shl", "lshr", "ashr"))


class Rewrite(NamedTuple):
    """A simpler operation that has the same result."""

    op: str
    args: Sequence[Value]


def fold(op: str, type: Type, args: Sequence[Value]) -> Value | Rewrite | None:
    """Returns an operation's result or a simpler way to it, if there is one."""
    if op in _RULES:
        return _RULES[op](type, *args)
    if (op in _ON_BITS or op in _ON_SIGNED) and args[0].type.kind == "int":
        return _fold_binary(op, type, *args)
    return None


def mask_of(value: Value) -> int:
    """Returns the bits of an integer that may be set."""
    if isinstance(value, Var):
        return value.mask & value.type.ones
    bits = literal(value)
    return value.type.ones if bits is None else bits


def possible_bits(op: str, type: Type, args: Sequence[Value]) -> int:
    """Returns the bits that may be set in the integer result of an operation."""
    if op in COMPARISONS:
        return 1
    if op in ("ctpop", "ctlz"):
        return _up_to(type.bits)
    if op == "select":
        return mask_of(args[1]) | mask_of(args[2])
    if op in ("zext", "trunc", "andc"):
        return mask_of(args[0]) & type.ones
    if op not in ("and", "or", "xor", "smin", "smax", "add", "mul", "shl", "lshr"):
        return type.ones
    first, second, count = mask_of(args[0]), mask_of(args[1]), literal(args[1])
    if op == "and":
        return first & second
    if op == "add":
        return _up_to(first + second) & -_lowest(first | second) & type.ones
    if op == "mul":
        return _up_to(first * second) & -(_lowest(first) * _lowest(second)) & type.ones
    if op == "shl":
        return (-_lowest(first) if count is None else first << min(count, type.bits)) & type.ones
    if op == "lshr":
        return _up_to(first) if count is None else first >> count
    return first | second


def _up_to(largest: int) -> int:
    return (1 << largest.bit_length()) - 1


def _lowest(bits: int) -> int:
    return bits & -bits


def _fold_binary(op: str, type: Type, first: Value, second: Value) -> Value | Rewrite | None:
    if isinstance(first, Const) and not first.symbol:
        if isinstance(second, Const) and not second.symbol:
            if op in _ON_BITS:
                return constant(type, _ON_BITS[op](first.bits, second.bits))
            return constant(type, _ON_SIGNED[op](first.signed, second.signed))
        if op in COMMUTATIVE:
            return Rewrite(op, (second, first))
        if first.bits == 0 and op in ("shl", "lshr", "ashr"):
            return first
    if (number := literal(second)) is not None:
        return _fold_with_number(op, type, first, number)
    if first is second and op in ("and", "or"):
        return first
    if first is second and (op in COMPARISONS or op in ("sub", "xor")):
        return constant(type, op in ("eq", "ule", "sle"))
    if op == "and":
        for kept, other in ((first, second), (second, first)):
            if (inner := operands_if(other, "xor")) and literal(inner[1]) == type.ones:
                return Rewrite("andc", (kept, inner[0]))
    return None


def _fold_with_number(op: str, type: Type, value: Value, number: int) -> Value | Rewrite | None:
    if op in COMPARISONS:
        return _fold_comparison(op, type, value, number)
    if number == 0 and op in _ZERO_IS_IDENTITY:
        return value
    if op == "sub":
        return Rewrite("add", (value, constant(type, -number)))
    if op == "add" and isinstance(value, Const):
        return value._replace(bits=value.bits + number & type.ones)
    if op == "mul" and number.bit_count() == 1:
        return Rewrite("shl", (value, constant(type, number.bit_length() - 1)))
    if op == "and" and not mask_of(value) & ~number:
        return value
    if op == "extend":
        return _fold_extension(value, number)
    inner = operands_if(value, op)
    if inner and (earlier := literal(inner[1])) is not None:
        if op in ("add", "mul", "and", "or", "xor"):
            return Rewrite(op, (inner[0], constant(type, _ON_BITS[op](earlier, number))))
        if op in ("shl", "lshr") and earlier + number < type.bits:
            return Rewrite(op, (inner[0], constant(type, earlier + number)))
    if op == "xor" and number == 1 and isinstance(value, Var) and value.definition:
        test = value.definition
        if test.op in COMPARISONS:
            return Rewrite(INVERSE[test.op], test.args[::-1])
    return None


def _fold_comparison(op: str, type: Type, value: Value, number: int) -> Value | Rewrite | None:
    if op == "ult" and (number == 0 or mask_of(value) < number):
        return constant(type, number != 0)
    if op in ("eq", "ne") and number == 0 and mask_of(value) == 1 and value.type is type:
        return value if op == "ne" else Rewrite("xor", (value, constant(type, 1)))
    return None


def _fold_extension(value: Value, bits: int) -> Value | Rewrite | None:
    if not mask_of(value) >> bits - 1 or _is_extended(value, bits):
        return value
    inner = operands_if(value, "and")
    if inner and literal(inner[1]) == (1 << bits) - 1:
        return Rewrite("extend", (inner[0], constant(I32, bits)))
    return None


def _is_extended(value: Value, bits: int, depth: int = 3) -> bool:
    if isinstance(value, Const):
        return not value.symbol and -(1 << bits - 1) <= value.signed < 1 << bits - 1
    if inner := operands_if(value, "extend"):
        return mask_of(inner[1]) <= bits
    choices = operands_if(value, "smin") or operands_if(value, "smax")
    return bool(depth and choices and all(_is_extended(v, bits, depth - 1) for v in choices))


def _fold_resize(type: Type, value: Value) -> Value | None:
    if value.type is type:
        return value
    if type.kind == "int" and (number := literal(value)) is not None:
        return constant(type, number)
    inner = operands_if(value, "zext") or operands_if(value, "sext")
    return inner[0] if inner and inner[0].type is type else None


def _fold_sext(type: Type, value: Value) -> Value | None:
    if type.kind == "int" and isinstance(value, Const) and not value.symbol:
        return constant(type, value.signed)
    return value if value.type is type else None


def _fold_bitcast(type: Type, value: Value) -> Value | Rewrite | None:
    if value.type is type:
        return value
    if isinstance(value, Const) and not value.symbol:
        return Const(type, _word_of(value) & type.ones)
    inner = operands_if(value, "bitcast")
    if inner and inner[0].type.bits == value.type.bits == type.bits:
        return Rewrite("bitcast", inner)
    return None


def _word_of(value: Const) -> int:
    """Returns what a register holds for a constant: a half is in both lanes."""
    return value.bits * 0x10001 if value.type is F16 else value.bits


def _fold_select(
    type: Type, condition: Value, if_true: Value, if_false: Value
) -> Value | Rewrite | None:
    if if_true == if_false:
        return if_true
    if condition.type.kind != "int":
        return None
    if (known := literal(condition)) is not None:
        return if_true if known else if_false
    if type is condition.type and literal(if_false) == 0 and mask_of(if_true) == 1:
        return Rewrite("and", (condition, if_true))
    if type is condition.type and literal(if_true) == 1 and mask_of(if_false) == 1:
        return Rewrite("or", (condition, if_false))
    return None


def _fold_part(type: Type, whole: Value, index: Value) -> Value | Rewrite | None:
    word = mask_of(index)
    if whole.type.bits == type.bits:
        return Rewrite("bitcast", (whole,))
    if (bits := literal(whole)) is not None:
        return constant(type, bits >> 32 * word)
    if (parts := operands_if(whole, "combine")) and parts[0].type.bits == type.bits:
        return Rewrite("bitcast", (parts[word // type.words],))
    if (inner := operands_if(whole, "bitcast")) and inner[0].type.scalar.kind == type.scalar.kind:
        return Rewrite("part", (inner[0], index))
    return None


def _fold_combine(type: Type, *parts: Value) -> Value | Rewrite | None:
    step = parts[0].type.words
    if all(literal(part) is not None for part in parts):
        return Const(type, sum(mask_of(p) << 32 * step * i for i, p in enumerate(parts)))
    origins = [operands_if(part, "part") for part in parts]
    whole = origins[0][0] if origins[0] else None
    if whole and origins == [[whole, constant(I32, step * i)] for i in range(len(parts))]:
        return Rewrite("bitcast", (whole,)) if whole.type.bits == type.bits else None
    return None


def _fold_half_lane(type: Type, pair: Value, index: Value) -> Value | None:
    if (bits := literal(pair)) is not None:
        return constant(F16, bits >> 16 * mask_of(index))
    if halves := operands_if(pair, "pack_halves"):
        return halves[mask_of(index)]
    inner = operands_if(pair, "bitcast")
    return inner[0] if inner and inner[0].type is F16 else None


def _fold_pack_halves(type: Type, low: Value, high: Value) -> Value | Rewrite | None:
    if literal(low) is not None and literal(high) is not None:
        return Const(type, mask_of(low) | mask_of(high) << 16)
    if low is high:
        return Rewrite("bitcast", (low,))
    first, second = operands_if(low, "half_lane"), operands_if(high, "half_lane")
    if first and second and first[0] is second[0] and mask_of(first[1]) < mask_of(second[1]):
        return first[0]
    return None


_RULES: dict[str, Callable[..., Value | Rewrite | None]] = {
    "zext": _fold_resize,
    "trunc": _fold_resize,
    "sext": _fold_sext,
    "bitcast": _fold_bitcast,
    "select": _fold_select,
    "part": _fold_part,
    "combine": _fold_combine,
    "half_lane": _fold_half_lane,
    "pack_halves": _fold_pack_halves,
}
