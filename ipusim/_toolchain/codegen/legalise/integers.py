"""Turns an integer of any width into words, the lowest first, with zeros above its top bit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ipusim._base.arithmetic import ceil_div
from ipusim._toolchain.codegen.builder import alignment_at
from ipusim._toolchain.codegen.folding import COMPARISONS
from ipusim._toolchain.codegen.ir import (
    Aggregate,
    Const,
    Function,
    Instruction,
    Value,
    Var,
    address_of,
    constant,
    literal,
    operands_if,
)
from ipusim._toolchain.codegen.legalise.division import multiply_high
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import F32, I32, I32X2, Type

Words = Sequence[Value]

_ZERO = constant(I32, 0)
_DIVISIONS = {"udiv": "udiv", "sdiv": "div", "urem": "umod", "srem": "mod"}
_BITWISE = frozenset(("and", "andc", "or", "xor"))
_FLATTENED = frozenset(("call", "ret", "branch", "memset", "assume"))


def split_integers(function: Function) -> None:
    _Integers(function).run()


def _top_bits(type: Type) -> int:
    return type.bits - 32 * (type.words - 1)


class _Integers(Rewriter):
    def part_types(self, type: Type) -> Sequence[Type] | None:
        return [I32] * type.words if type.kind == "int" and type is not I32 else None

    def split_constant(self, value: Const | Aggregate) -> Words:
        assert isinstance(value, Const)
        words = [constant(I32, value.bits >> 32 * index) for index in range(value.type.words)]
        return [words[0]._replace(symbol=value.symbol), *words[1:]]

    def define(self, var: Var, parts: Words) -> None:
        if var.definition and var.definition.op == "phi" and isinstance(parts[-1], Var):
            parts[-1].mask = (1 << _top_bits(var.type)) - 1
        super().define(var, parts)

    def rewrite_parameters(self, parameters: list[Var]) -> list[Var]:
        received = super().rewrite_parameters(parameters)
        for parameter in parameters:
            if self.part_types(parameter.type):
                self.define(parameter, self._cleaned(self.parts(parameter), parameter.type))
        return received

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        op, args = instruction.op, instruction.args
        if op not in _DIVISIONS and not self.touches_split_type(instruction):
            return None
        if op in _FLATTENED:
            return self._cleaned_results(instruction, self.flatten(instruction))
        if op == "asm" or op.startswith("ipu."):
            return self._with_register_pairs(instruction)
        if op == "store":
            return self._store(instruction)
        if len(instruction.results) != 1:
            raise self.refuse(instruction)
        type = instruction.result.type
        if op == "select":
            (condition,) = self.parts(args[0])
            pairs = zip(self.parts(args[1]), self.parts(args[2]), strict=True)
            return [self.select(condition, *pair) for pair in pairs]
        if op == "load":
            return self._cleaned(self._load(instruction), type)
        if op in ("trunc", "zext", "sext", "bitcast"):
            return self._cast(op, args[0], type)
        if op in COMPARISONS:
            return self._compare(op, *args)
        if op in ("ctpop", "ctlz"):
            return [self._count_bits(op, args[0]), *[_ZERO] * (type.words - 1)]
        words = self._calculate(op, *args) if len(args) == 2 else None
        if words is None:
            raise self.refuse(instruction)
        return self._cleaned(words, type)

    def _cleaned(self, words: Words, type: Type) -> Words:
        """Clears the bits above a value's top."""
        if type.kind != "int" or type.bits % 32 == 0:
            return words
        return [*words[:-1], self.op("and", words[-1], (1 << _top_bits(type)) - 1)]

    def _low_bits(self, value: Value) -> Words:
        """Returns a value's words for a user that does not care what is above its top."""
        *words, top = self.parts(value)
        masked = operands_if(top, "and")
        if masked and literal(masked[1]) == (1 << _top_bits(value.type)) - 1:
            top = masked[0]
        return [*words, top]

    def _signed(self, value: Value) -> Words:
        *words, top = self.parts(value)
        bits = _top_bits(value.type)
        if bits == 1:
            top = self.negate(top)
        elif bits < 32:
            top = self.op("extend", top, bits)
        return [*words, top]

    def _widened(self, value: Value, count: int, *, signed: bool) -> Words:
        words = self._signed(value) if signed else self.parts(value)
        above = self.op("ashr", words[-1], 31) if signed else _ZERO
        return [*words, *[above] * (count - len(words))]

    def _cleaned_results(self, instruction: Instruction, words: Words) -> Words:
        cleaned: list[Value] = []
        for result in instruction.results:
            count = len(self.types_for(result.type))
            cleaned += self._cleaned(words[len(cleaned) : len(cleaned) + count], result.type)
        return cleaned

    def _with_register_pairs(self, instruction: Instruction) -> Words:
        def held_in(type: Type) -> Type:
            if type.kind == "int" and type.words > 2:
                raise self.refuse(instruction)
            return type if type.kind != "int" else (I32, I32X2)[type.words - 1]

        args = [self._joined(self.parts(each), held_in(each.type)) for each in instruction.args]
        made = self.repeat(instruction, [held_in(each.type) for each in instruction.results], args)
        words: list[Value] = []
        for result, register in zip(instruction.results, made, strict=True):
            words += self._words_of(register) if result.type.kind == "int" else [register]
        return self._cleaned_results(instruction, words)

    def _joined(self, words: Words, type: Type) -> Value:
        if len(words) == 1:
            return words[0]
        word = I32 if type is I32X2 else F32
        return self.emit("combine", type, *(self.bitcast(each, word) for each in words))

    def _words_of(self, value: Value) -> Words:
        word = I32 if value.type.scalar.kind == "int" else F32
        indexes = (constant(I32, index) for index in range(value.type.words))
        return [self.bitcast(self.emit("part", word, value, index), I32) for index in indexes]

    def _cast(self, op: str, value: Value, type: Type) -> Words:
        if op == "bitcast":
            return (
                self._words_of(value)
                if type.kind == "int"
                else [self._joined(self.parts(value), type)]
            )
        if op == "trunc":
            return self._cleaned(self.parts(value)[: type.words], type)
        return self._cleaned(self._widened(value, type.words, signed=op == "sext"), type)

    def _pieces(self, type: Type) -> list[tuple[int, int]]:
        """Returns the offset and the bytes of each access that a value takes."""
        size = ceil_div(type.bits, 8)
        pieces = [(offset, 4) for offset in range(0, size - 3, 4)]
        if size & 2:
            pieces.append((size & ~3, 2))
        if size & 1:
            pieces.append((size - 1, 1))
        return pieces

    def _access(self, like: Instruction, offset: int, size: int, *stored: Value) -> Instruction:
        op = like.op if size == 4 else f"{like.op}{8 * size}"
        args = [*stored, self.op("add", like.args[-1], offset)]
        align = alignment_at(like.align, offset)
        return self.append(op, [] if stored else [I32], args, align, like.flags)

    def _load(self, load: Instruction) -> Words:
        words: list[Value] = [_ZERO] * load.result.type.words
        for offset, size in self._pieces(load.result.type):
            piece = self._access(load, offset, size).result
            piece.mask = (1 << 8 * size) - 1
            shifted = self.op("shl", piece, 8 * (offset % 4))
            words[offset // 4] = self.op("or", words[offset // 4], shifted)
        return words

    def _store(self, store: Instruction) -> Words:
        value = store.args[0]
        words = self.parts(value) if value.type.bits % 8 else self._low_bits(value)
        for offset, size in self._pieces(value.type):
            self._access(store, offset, size, self.op("lshr", words[offset // 4], 8 * (offset % 4)))
        return []

    def _calculate(self, op: str, first: Value, second: Value) -> Words | None:
        if op in _BITWISE:
            pairs = zip(self.parts(first), self.parts(second), strict=True)
            return [self.op(op, *pair) for pair in pairs]
        if op in ("add", "sub"):
            return self._sum(op, self._low_bits(first), self._low_bits(second))
        if op == "mul":
            return self._product(self._low_bits(first), self._low_bits(second))
        if op in ("shl", "lshr", "ashr"):
            return self._shift(op, first, self.parts(second)[0])
        if op in ("smin", "smax"):
            return [self.op(op, *self._signed(first), *self._signed(second))]
        if op in _DIVISIONS and first.type.words <= 2:
            count, signed = first.type.words, op[0] == "s"
            name = f"__{_DIVISIONS[op]}{'si' if count == 1 else 'di'}3"
            args = [w for v in (first, second) for w in self._widened(v, count, signed=signed)]
            return self.append("call", [I32] * count, [address_of(name), *args]).results
        return None

    def _sum(self, op: str, first: Words, second: Words) -> Words:
        def step(left: Value, right: Value) -> tuple[Value, Value]:
            result = self.op(op, left, right)
            return result, self.op("ult", *((result, left) if op == "add" else (left, right)))

        words: list[Value] = []
        carry: Value = _ZERO
        for left, right in zip(first[:-1], second[:-1], strict=True):
            partial, own_carry = step(left, right)
            word, later_carry = step(partial, carry)
            words.append(word)
            carry = self.op("or", own_carry, later_carry)
        return [*words, self.op(op, self.op(op, first[-1], second[-1]), carry)]

    def _product(self, first: Words, second: Words) -> Words:
        count = len(first)
        total: Words = [_ZERO] * count
        for i, left in enumerate(first):
            for j, right in enumerate(second[: count - i]):
                term = [*[_ZERO] * (i + j), self.op("mul", left, right)]
                if len(term) < count:
                    term.append(multiply_high(self, left, right))
                total = self._sum("add", total, [*term, *[_ZERO] * (count - len(term))])
        return total

    def _shift(self, op: str, value: Value, count: Value) -> Words:
        view = {"shl": self._low_bits, "lshr": self.parts, "ashr": self._signed}[op]
        words = list(view(value))
        if len(words) == 1:
            return [self.op(op, words[0], count)]
        fill = self.op("ashr", words[-1], 31) if op == "ashr" else _ZERO
        # Bits move towards the start of the list. Whole words move first, by powers of two.
        if op == "shl":
            words.reverse()
        for distance in (1 << power for power in range((len(words) - 1).bit_length())):
            is_due = self.op("ne", self.op("and", count, 32 * distance), 0)
            moved = words[distance:] + [fill] * distance
            words = [self.select(is_due, *pair) for pair in zip(moved, words, strict=True)]
        along, against = ("shl", "lshr") if op == "shl" else ("lshr", "shl")
        count = self.op("and", count, 31)
        rest = self.op("sub", constant(I32, 31), count)
        shifted = [
            self.op(
                "or", self.op(along, word, count), self.op(against, self.op(against, n, 1), rest)
            )
            for word, n in zip(words, words[1:], strict=False)
        ]
        shifted.append(self.op(op, words[-1], count))
        return shifted[::-1] if op == "shl" else shifted

    def _compare(self, op: str, first: Value, second: Value) -> Value:
        view = self._signed if op[0] == "s" else self.parts
        pairs = list(zip(view(first), view(second), strict=True))
        if len(pairs) == 1:
            return self.op(op, *pairs[0])
        if op in ("eq", "ne"):
            differences = [self.op("xor", *pair) for pair in pairs]
            return self.op(op, reduce(lambda a, b: self.op("or", a, b), differences), 0)
        result = self.op(f"u{op[1:]}", *pairs[0])
        for index, pair in enumerate(pairs[1:], 2):
            less = self.op(f"{op[0]}lt" if index == len(pairs) else "ult", *pair)
            result = (
                less if literal(result) == 0 else self.select(self.op("eq", *pair), result, less)
            )
        return result

    def _count_bits(self, op: str, value: Value) -> Value:
        words = self.parts(value)
        total = self.op(op, words[0])
        for word in words[1:]:
            count = self.op(op, word)
            total = self.op("add", total, count)
            if op == "ctlz":
                total = self.select(self.op("eq", word, 0), total, count)
        return total if op == "ctpop" else self.op("sub", total, -value.type.bits % 32)
