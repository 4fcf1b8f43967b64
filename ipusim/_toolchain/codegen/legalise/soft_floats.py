"""Turns doubles, and every float of the supervisor, into integers and calls to the runtime."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim._toolchain.codegen.ir import (
    Aggregate,
    Const,
    Function,
    Instruction,
    Value,
    constant,
)
from ipusim._toolchain.codegen.legalise.libm import LIBM, libm_name
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import F16, F32, F64, I1, I16, I32, I64, Type, integer

_MODES = {F32: "sf", F64: "df", I32: "si", I64: "di"}
_ARITHMETIC = {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "div"}
# Each routine's result stands to zero as its first argument stands to its second.
_ORDERED = {"oeq": "eq", "olt": "lt", "ole": "le", "ogt": "gt", "oge": "ge", "uno": "unord"}
_OPPOSITES = {"une": "oeq", "uge": "olt", "ugt": "ole", "ule": "ogt", "ult": "oge"}
_OPPOSITES |= {"ord": "uno", "ueq": "one"}


def soften_floats(function: Function) -> None:
    rewriter = _SoftFloats(function)
    if any(rewriter.part_types(type) for type in function.types()):
        rewriter.run()


class _SoftFloats(Rewriter):
    def part_types(self, type: Type) -> Sequence[Type] | None:
        is_soft = type is F64 or (self.function.is_supervisor and type.kind == "float")
        return [integer(type.bits)] if is_soft else None

    def split_constant(self, value: Const | Aggregate) -> Sequence[Value]:
        assert isinstance(value, Const)
        return [Const(integer(value.type.bits), value.bits)]

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        if not self.touches_split_type(instruction):
            return None
        op = instruction.op
        if op in ("call", "ret", "asm", "load", "store", "select") or op.startswith("ipu."):
            return self.flatten(instruction)
        args = [self.parts(value)[0] for value in instruction.args]
        given, wanted = instruction.args[0].type, instruction.result.type
        if op == "bitcast":
            return self.bitcast(args[0], self._stored_as(wanted))
        if op in ("fneg", "fabs", "copysign"):
            return self._change_sign(op, *args)
        if op in ("fpext", "fptrunc"):
            return self._convert(args[0], given, wanted)
        # Halves are worked on as floats, which round to the same results.
        working = F64 if F64 in (given, wanted) else F32
        for index, value in enumerate(instruction.args):
            if value.type is F16:
                args[index] = self._convert(args[index], F16, F32)
        if op.startswith("fcmp."):
            return self._compare(op.removeprefix("fcmp."), working, *args)
        if op in ("fptosi", "fptoui") and wanted.bits <= 64:
            whole = I32 if wanted.bits <= 32 else I64
            name = f"__fix{'uns' if op == 'fptoui' else ''}{_MODES[working]}{_MODES[whole]}"
            return self.resize(self._call(name, whole, args[0]), wanted)
        if op in ("sitofp", "uitofp") and given.bits <= 64:
            whole = I32 if given.bits <= 32 else I64
            name = f"__float{'un' if op == 'uitofp' else ''}{_MODES[whole]}{_MODES[working]}"
            args = [self.resize(args[0], whole, signed=op == "sitofp")]
        elif op in _ARITHMETIC:
            name = f"__{_ARITHMETIC[op]}{_MODES[working]}3"
        elif op in LIBM or op == "powi":
            name = libm_name(op, working)
        else:
            raise self.refuse(instruction)
        return self._convert(self._call(name, working, *args), working, wanted)

    def _stored_as(self, type: Type) -> Type:
        return self.types_for(type)[0]

    def _call(self, name: str, type: Type, *args: Value) -> Value:
        return self.call(name, self._stored_as(type), *args)

    def _change_sign(self, op: str, value: Value, other: Value | None = None) -> Value:
        sign = 1 << value.type.bits - 1
        if op == "fneg":
            return self.op("xor", value, sign)
        magnitude = self.op("and", value, sign - 1)
        return self.op("or", magnitude, self.op("and", other, sign)) if other else magnitude

    def _convert(self, value: Value, given: Type, wanted: Type) -> Value:
        if given is wanted:
            return value
        if given is F16:
            if value.type is F16:
                single = self.emit("fpext", F32, value)
            else:
                single = self._call("__gnu_h2f_ieee", F32, self.resize(value, I32))
            return self._convert(single, F32, wanted)
        if wanted is F16:
            bits = self.call("__truncdfhf2" if given is F64 else "__gnu_f2h_ieee", I32, value)
            return self.bitcast(self.resize(bits, I16), self._stored_as(F16))
        return self._call("__extendsfdf2" if wanted is F64 else "__truncdfsf2", wanted, value)

    def _compare(self, predicate: str, type: Type, first: Value, second: Value) -> Value:
        if predicate in ("true", "false"):
            return constant(I1, predicate == "true")
        if predicate in _OPPOSITES:
            return self.op("xor", self._compare(_OPPOSITES[predicate], type, first, second), 1)
        if predicate == "one":
            less, greater = (self._compare(p, type, first, second) for p in ("olt", "ogt"))
            return self.op("or", less, greater)
        test, nought = _ORDERED[predicate], constant(I32, 0)
        order = self.call(f"__{test}{_MODES[type]}2", I32, first, second)
        if test in ("gt", "ge"):
            return self.compare("slt" if test == "gt" else "sle", nought, order)
        op = {"eq": "eq", "unord": "ne", "lt": "slt", "le": "sle"}[test]
        return self.compare(op, order, nought)
