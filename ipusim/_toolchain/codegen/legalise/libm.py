"""The operations on floats that become calls or integer code, whatever the context."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import Function, Instruction, Value, constant, float_constant
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import F16, F32, F64, I1, Type, integer

_SAME_NAMES = (
    "sqrt exp exp2 exp10 log log2 log10 pow sin cos tan asin acos atan atan2 sinh cosh tanh"
    " floor ceil rint nearbyint round fma ldexp"
)
# The name in libm of each operation, for doubles.
LIBM = {name: name for name in _SAME_NAMES.split()} | {
    "frem": "fmod",
    "ftrunc": "trunc",
    "roundeven": "rint",
    "minnum": "fmin",
    "minimumnum": "fmin",
    "maxnum": "fmax",
    "maximumnum": "fmax",
}

_TO_INTEGER = {"lround": "round", "llround": "round", "lrint": "rint", "llrint": "rint"}
_FRACTION_BITS = {F16: 10, F32: 23, F64: 52}


def libm_name(op: str, type: Type) -> str:
    """Returns the runtime routine for an operation on floats or doubles."""
    if op == "powi":
        return "__powidf2" if type is F64 else "__powisf2"
    name = LIBM.get(op, op)
    return name if type is F64 else f"{name}f"


def expand_float_operations(function: Function) -> None:
    """Writes the compound operations on floats in terms of simpler ones on the same types."""
    if any(type.scalar.kind == "float" for type in function.types()):
        _Compounds(function).run()


class _Compounds(Rewriter):
    def rewrite(self, instruction: Instruction) -> Replacement | None:
        return _expand(self, instruction)


def _expand(builder: Builder, instruction: Instruction) -> Sequence[Value] | None:
    op, args = instruction.op, instruction.args
    if op == "fmuladd":
        return [builder.op("fadd", builder.op("fmul", args[0], args[1]), args[2])]
    if op in _TO_INTEGER:
        rounded = builder.op(_TO_INTEGER[op], args[0])
        return [builder.emit("fptosi", instruction.result.type, rounded)]
    if op == "sincos":
        return [builder.op("sin", args[0]), builder.op("cos", args[0])]
    if op == "canonicalize":
        return [builder.op("fmul", args[0], float_constant(args[0].type, 1))]
    if op in ("minimum", "maximum"):
        either_nan = builder.compare("fcmp.uno", args[0], args[1])
        extreme = builder.op(f"{op[:3]}num", *args)
        return [builder.select(either_nan, builder.op("fadd", *args), extreme)]
    if op in ("frexp", "modf") and args[0].type is not F16:
        return _with_second_result(builder, op, args[0], instruction.results[1].type)
    if op == "is.fpclass":
        return [_is_in_class(builder, args[0], mask_of(args[1]))]
    return None


def _with_second_result(builder: Builder, op: str, value: Value, second: Type) -> list[Value]:
    address = builder.allocate(second.size, 8)
    first = builder.call(libm_name(op, value.type), value.type, value, address)
    return [first, builder.load(second, address, 8)]


def _is_in_class(builder: Builder, value: Value, classes: int) -> Value:
    """Tests a float's bits against LLVM's classes, each of which is a range of them."""
    type = integer(value.type.bits)
    sign, least_normal = 1 << type.bits - 1, 1 << _FRACTION_BITS[value.type]
    infinity = sign - least_normal
    quiet = infinity + least_normal // 2
    bits = builder.bitcast(value, type)
    magnitude = builder.op("and", bits, sign - 1)
    finite = [(0, 1), (1, least_normal), (least_normal, infinity), (infinity, infinity + 1)]
    ranges = [(magnitude, infinity + 1, quiet), (magnitude, quiet, sign)]
    ranges += [(bits, sign + start, sign + end) for start, end in reversed(finite)]
    ranges += [(bits, start, end) for start, end in finite]
    tests = [
        builder.compare("ult", builder.op("sub", tested, start), end - start)
        for index, (tested, start, end) in enumerate(ranges)
        if classes >> index & 1
    ]
    never: Value = constant(I1, 0)
    return reduce(lambda first, second: builder.op("or", first, second), tests, never)
