"""Writes the integer operations that the tile lacks in terms of those that it has."""

from __future__ import annotations

from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import Const, Function, Instruction, Value, constant, literal
from ipusim._toolchain.codegen.legalise.division import divide_by_constant
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import I1, I32, I64, Type, integer

_DIVISIONS = frozenset(("udiv", "sdiv", "urem", "srem"))


def expand_integer_operations(function: Function) -> None:
    _Expansions(function).run()


class _Expansions(Rewriter):
    def rewrite(self, instruction: Instruction) -> Replacement | None:
        op, args = instruction.op, instruction.args
        if op in _DIVISIONS and isinstance(args[1], Const) and not args[1].symbol:
            return divide_by_constant(self, op, args[0], args[1])
        if op in ("umin", "umax", "smin", "smax"):
            return self._extreme(op, *args)
        if op == "abs":
            return self._magnitude(*args)
        if op == "cttz":
            return self.op("ctpop", self.op("andc", self.op("sub", args[0], 1), args[0]))
        if op in ("bswap", "bitreverse"):
            return self._reverse(args[0], 8 if op == "bswap" else 1)
        if op in ("fshl", "fshr"):
            return self._funnel_shift(op, *args)
        if op in ("scmp", "ucmp"):
            return self._order(f"{op[0]}lt", instruction.result.type, *args)
        if op.endswith(".with.overflow"):
            return self._with_overflow(op[0] == "s", op[1:4], *args)
        if op.endswith(("add.sat", "sub.sat")):
            return self._saturated(op[0] == "s", op[1:4], *args)
        if op == "hexagon.M4.pmpyw":
            return self._carryless_product(*args)
        return None

    def _extreme(self, op: str, first: Value, second: Value) -> Value:
        type = first.type
        both_positive = not (mask_of(first) | mask_of(second)) >> 31
        if op[0] == "u" and type.bits <= 32 and both_positive:
            words = (self.resize(each, I32) for each in (first, second))
            return self.resize(self.op(f"s{op[1:]}", *words), type)
        if op[0] == "s" and type.bits <= 32:
            return self.op(op, first, second)
        is_less = self.compare(f"{op[0]}lt", first, second)
        return self.select(is_less, *((first, second) if op[1:] == "min" else (second, first)))

    def _magnitude(self, value: Value, least_is_poison: Value) -> Value:
        # The tile's `abs` gives 0 for the least integer, which LLVM's leaves as it is.
        if value.type is I32 and literal(least_is_poison):
            return self.op("ipu.abs", value)
        return self._extreme("smax", value, self.negate(value))

    def _reverse(self, value: Value, unit: int) -> Value:
        """Reverses the order of the bits, or of the bytes, by swapping ever smaller halves."""
        type = value.type
        wide = integer(1 << (type.bits - 1).bit_length())
        value, width = self.resize(value, wide), wide.bits // 2
        while width >= unit:
            lower = wide.ones // ((1 << width) + 1)
            raised = self.op("shl", self.op("and", value, lower), width)
            value = self.op("or", raised, self.op("and", self.op("lshr", value, width), lower))
            width //= 2
        return self.resize(self.op("lshr", value, wide.bits - type.bits), type)

    def _funnel_shift(self, op: str, high: Value, low: Value, count: Value) -> Value:
        bits = high.type.bits
        if bits.bit_count() == 1:
            count = self.op("and", count, bits - 1)
        else:
            count = self.op("urem", count, bits)
        # The other shift takes two steps, since one of the full width is undefined.
        rest = self.op("sub", constant(count.type, bits - 1), count)
        if op == "fshl":
            high, low = self.op("shl", high, count), self.op("lshr", self.op("lshr", low, 1), rest)
        else:
            high, low = self.op("shl", self.op("shl", high, 1), rest), self.op("lshr", low, count)
        return self.op("or", high, low)

    def _order(self, less: str, type: Type, first: Value, second: Value) -> Value:
        above, below = self.compare(less, second, first), self.compare(less, first, second)
        return self.op("sub", self.resize(above, type), self.resize(below, type))

    def _with_overflow(self, signed: bool, op: str, first: Value, second: Value) -> list[Value]:
        type = first.type
        if op == "mul":
            wide = integer(2 * type.bits)
            exact = self.op(op, *(self.resize(v, wide, signed=signed) for v in (first, second)))
            result = self.resize(exact, type)
            return [result, self.compare("ne", self.resize(result, wide, signed=signed), exact)]
        result = self.op(op, first, second)
        if not signed:
            return [
                result,
                self.compare("ult", *((result, first) if op == "add" else (first, second))),
            ]
        changed = self.op("xor", result, first)
        unlike = self.op("xor", result if op == "add" else first, second)
        return [result, self.compare("slt", self.op("and", changed, unlike), 0)]

    def _saturated(self, signed: bool, op: str, first: Value, second: Value) -> Value:
        result, overflows = self._with_overflow(signed, op, first, second)
        type = first.type
        limit: Value = constant(type, -1 if op == "add" else 0)
        if signed:
            limit = self.op("xor", self.op("ashr", first, type.bits - 1), type.ones >> 1)
        return self.select(overflows, limit, result)

    def _carryless_product(self, first: Value, second: Value) -> Value:
        """Undoes what clang makes of a CRC's loop for the triple that the front end names."""
        nought, wide = constant(I64, 0), self.resize(first, I64)
        product: Value = nought
        for bit in range(32):
            is_set = self.resize(self.op("lshr", second, bit), I1)
            product = self.op(
                "xor", product, self.select(is_set, self.op("shl", wide, bit), nought)
            )
        return product
