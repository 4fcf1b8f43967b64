"""Gives a worker's operations on floats and halves the tile's instructions, or calls to libm."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim._toolchain.codegen.ir import (
    Const,
    Function,
    Instruction,
    Value,
    Var,
    constant,
    float_constant,
    literal,
)
from ipusim._toolchain.codegen.legalise.libm import LIBM, libm_name
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import (
    F16,
    F16X2,
    F16X4,
    F32,
    F32X2,
    I16,
    I32,
    I64,
    Type,
)

_PREFIXES = {F16: "f16v2", F16X2: "f16v2", F16X4: "f16v4", F32: "f32", F32X2: "f32v2"}
_FOR_EVERY_TYPE = {
    "fadd": "add",
    "fsub": "sub",
    "fmul": "mul",
    "minnum": "min",
    "minimumnum": "min",
    "maxnum": "max",
    "maximumnum": "max",
    "exp": "exp",
    "exp2": "exp2",
    "log": "ln",
    "log2": "log2",
    "tanh": "tanh",
}
_FOR_SINGLES = {"fdiv": "f32div", "sqrt": "f32sqrt"}
_ROUNDING_MODES = {"rint": 0, "nearbyint": 0, "roundeven": 0, "ceil": 1, "floor": 2, "ftrunc": 3}
_ROUNDING_MODES |= {"round": 4}
_CONVERSIONS = {
    (F16, F32): "f16tof32",
    (F16X2, F32X2): "f16v2tof32",
    (F32, F16): "f32tof16",
    (F32X2, F16X2): "f32v2tof16",
}
_NATIVE_PREDICATES = {"oeq": "eq", "une": "ne", "olt": "lt", "ole": "le", "ogt": "gt", "oge": "ge"}
_OPPOSITES = {"uge": "olt", "ugt": "ole", "ule": "ogt", "ult": "oge", "ueq": "one", "uno": "ord"}
_OPPOSITES |= {"true": "false"}
# These neither tell NaNs apart nor give one a sign, and flush what is subnormal.
_ARITHMETIC = frozenset(("fadd", "fsub", "fmul", "fdiv", "sqrt"))
_UNCHANGED = frozenset(
    ("load", "store", "ret", "and", "andc", "or", "not", "part", "combine", "half_lane")
    + ("pack_halves",)
)


def lower_floats(function: Function) -> None:
    if any(type.scalar.kind == "float" for type in function.types()):
        _Floats(function).run()


class _Floats(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._users = function.users()
        self._computed: set[Value] = set()  # The results of arithmetic.
        # The mask behind each comparison's result, and whether it is the opposite.
        self._masks: dict[Value, tuple[Value, bool]] = {}

    def rewrite_parameters(self, parameters: list[Var]) -> list[Var]:
        received = [Var(F16X2) if each.type is F16 else each for each in parameters]
        for parameter, pair in zip(parameters, received, strict=True):
            if parameter is not pair:
                self.define(parameter, [self._low_half(pair)])
        return received

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        op, args, results = instruction.op, instruction.args, instruction.results
        if op in _UNCHANGED or all(v.type.scalar.kind != "float" for v in (*results, *args)):
            return None
        if op in ("call", "asm") or op.startswith("ipu."):
            return self._mend_halves(instruction)
        type = instruction.result.type
        if op.startswith("fcmp."):
            return self._compare(op.removeprefix("fcmp."), type, *args)
        if op == "select":
            return self._select(*args)
        if op == "bitcast":
            return self._bitcast(args[0], type)
        if op in ("fneg", "fabs", "copysign"):
            return self._change_sign(instruction)
        result = self._convert(op, type, args[0]) or self._calculate(op, args)
        if result is None:
            raise self.refuse(instruction)
        if op in _ARITHMETIC:
            self._computed.add(result)
        return result

    def _native(self, suffix: str, *args: Value) -> Value:
        return self.op(f"ipu.{_PREFIXES[args[0].type]}{suffix}", *args)

    def _low_half(self, pair: Value) -> Value:
        return self.emit("half_lane", F16, pair, constant(I32, 0))

    def _mend_halves(self, instruction: Instruction) -> Replacement | None:
        """Spreads a half that other code made, which may have left junk in the upper lane."""
        types = [result.type for result in instruction.results]
        if F16 not in types:
            return None
        made = self.repeat(instruction, [F16X2 if t is F16 else t for t in types], instruction.args)
        return [self._low_half(v) if t is F16 else v for v, t in zip(made, types, strict=True)]

    def _calculate(self, op: str, args: Sequence[Value]) -> Value | None:
        if op == "fmul" and args[1] == float_constant(args[1].type, 2):
            return self._native("add", args[0], args[0])
        if op in _FOR_EVERY_TYPE:
            return self._native(_FOR_EVERY_TYPE[op], *args)
        if args[0].type is F16:
            singles = [self._resize(each, F32) if each.type is F16 else each for each in args]
            result = self._calculate(op, singles)
            return result and self._resize(result, F16)
        if op in _FOR_SINGLES:
            return self.op(f"ipu.{_FOR_SINGLES[op]}", *args)
        if op in _ROUNDING_MODES:
            return self._round(op, args[0])
        return self.call(libm_name(op, F32), F32, *args) if op in LIBM or op == "powi" else None

    def _round(self, op: str, value: Value) -> Value:
        return self.op("ipu.f32int", value, constant(I32, _ROUNDING_MODES[op]))

    def _resize(self, value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        return self.emit(f"ipu.{_CONVERSIONS[value.type, type]}", type, value)

    def _convert(self, op: str, type: Type, value: Value) -> Value | None:
        if op in ("fpext", "fptrunc"):
            return self._resize(value, type)
        is_signed = op in ("fptosi", "sitofp")
        word = "i32" if is_signed else "ui32"
        if op in ("fptosi", "fptoui") and type.bits <= 64:
            single = self._resize(value, F32)
            if type.bits > 32:
                whole = self.call("__fixsfdi" if is_signed else "__fixunssfdi", I64, single)
            else:
                whole = self.bitcast(
                    self.op(f"ipu.f32to{word}", self._round("ftrunc", single)), I32
                )
            return self.resize(whole, type)
        if op in ("sitofp", "uitofp") and value.type.bits <= 64:
            whole = self.resize(value, I64 if value.type.bits > 32 else I32, signed=is_signed)
            if whole.type is I64:
                single = self.call("__floatdisf" if is_signed else "__floatundisf", F32, whole)
            else:
                single = self.op(f"ipu.f32from{word}", self.bitcast(whole, F32))
            return self._resize(single, type)
        return None

    def _bitcast(self, value: Value, type: Type) -> Value | None:
        if value.type is F16 and type is I16:
            return self.resize(self.bitcast(value, I32), I16)
        if type is F16:
            return self._low_half(self.bitcast(self.resize(value, I32), F16X2))
        return None

    def _change_sign(self, instruction: Instruction) -> Value:
        op, value = instruction.op, instruction.args[0]
        sign = float_constant(value.type, -0.0)
        if op == "fabs":
            return self.op("andc", value, sign)
        if op == "copysign":
            other = self.op("and", instruction.args[1], sign)
            return self.op("or", self.op("andc", value, sign), other)
        if value in self._computed or self._feeds_only_arithmetic(instruction.result):
            # One instruction does, where nothing can see what it makes of a NaN or a subnormal.
            return self._native("sub", sign, value)
        return self.op("andc", self.op("or", value, sign), self.op("and", value, sign))

    def _feeds_only_arithmetic(self, value: Value) -> bool:
        return all(
            user.op in _ARITHMETIC
            or (user.op == "select" and self._feeds_only_arithmetic(user.result))
            for user in self._users.get(value, ())
        )

    def _compare(self, predicate: str, type: Type, first: Value, second: Value) -> Value:
        is_opposite = predicate in _OPPOSITES
        mask = self._mask(_OPPOSITES.get(predicate, predicate), first, second)
        if type is mask.type:
            return self.op("not", mask) if is_opposite else mask
        result = self.compare("eq" if is_opposite else "ne", self.bitcast(mask, I32), 0)
        self._masks[result] = mask, is_opposite
        return result

    def _mask(self, predicate: str, first: Value, second: Value) -> Value:
        if predicate == "false":
            return Const(first.type, 0)
        if predicate == "one":
            return self.op("or", self._mask("olt", first, second), self._mask("ogt", first, second))
        if predicate == "ord":
            mask = self._mask("oeq", first, first)
            if second is first or literal(second) == 0:
                return mask
            return self.op("and", mask, self._mask("oeq", second, second))
        return self._native(f"cmp{_NATIVE_PREDICATES[predicate]}", first, second)

    def _select(self, condition: Value, if_true: Value, if_false: Value) -> Value | None:
        if condition not in self._masks or if_true.type.words > 1:
            return None
        mask, is_opposite = self._masks[condition]
        if is_opposite:
            if_true, if_false = if_false, if_true
        if literal(if_false) == 0:
            return self.op("and", if_true, mask)
        rest = self.op("andc", if_false, mask)
        return rest if literal(if_true) == 0 else self.op("or", self.op("and", if_true, mask), rest)
