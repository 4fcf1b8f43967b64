"""Defines the element-wise operations.

Operands are tensors of one dtype, which are broadcast as in NumPy, or numbers, which take that
dtype. Each operation returns a new tensor, or writes `out`, which may be one of its operands.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Protocol, TypeVar

import numpy as np

from ipusim._base.arguments import check_dtype
from ipusim._base.fp8 import is_fp8
from ipusim._graph.ir.tensor import label_of
from ipusim._library.checks import dtype_of_numbers, is_number
from ipusim._library.elementwise import OPERATIONS
from ipusim._library.kernel import BOOL, EVERY_DTYPE, DType
from ipusim._ops.context import OpContext
from ipusim._ops.fp8 import cast_fp8, fp8_tensor
from ipusim.graph import Graph, Sequence, Tensor

Value = Tensor | float | np.generic
_Function = TypeVar("_Function")


class _Unary(Protocol):
    def __call__(
        self,
        graph: Graph,
        a: Tensor,
        program: Sequence,
        name: str = "",
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...


class _Binary(Protocol):
    def __call__(
        self,
        graph: Graph,
        a: Value,
        b: Value,
        program: Sequence,
        name: str = "",
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...


class _Gradient(Protocol):
    def __call__(
        self,
        graph: Graph,
        output: Value,
        gradient: Value,
        program: Sequence,
        name: str = "",
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...


def _unary(operation: str, meaning: str) -> _Unary:
    def function(
        graph: Graph, a: Tensor, program: Sequence, name: str = "", *, out: Tensor | None = None
    ) -> Tensor:
        return _check_and_apply(OpContext(operation, graph, program, name), [a], out)

    return _named(function, operation, meaning)


def _binary(operation: str, meaning: str) -> _Binary:
    def function(
        graph: Graph,
        a: Value,
        b: Value,
        program: Sequence,
        name: str = "",
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return _check_and_apply(OpContext(operation, graph, program, name), [a, b], out)

    return _named(function, operation, meaning)


def _gradient(activation: str) -> _Gradient:
    operation = f"{activation}_grad"

    def function(
        graph: Graph,
        output: Value,
        gradient: Value,
        program: Sequence,
        name: str = "",
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return _check_and_apply(OpContext(operation, graph, program, name), [output, gradient], out)

    meaning = f"the gradient at {activation}'s input, from its output and the gradient there"
    return _named(function, operation, meaning)


def _named(function: _Function, name: str, meaning: str) -> _Function:
    for attribute in ("__name__", "__qualname__"):
        setattr(function, attribute, name)
    function.__doc__ = f"Computes {meaning}, element by element, into a new tensor or `out`."
    return function


abs = _unary("abs", "|a|")
neg = _unary("neg", "-a")
sign = _unary("sign", "-1, 0 or 1 by the sign of a")
square = _unary("square", "a * a")
sqrt = _unary("sqrt", "the square root of a")
rsqrt = _unary("rsqrt", "1 / sqrt(a)")
reciprocal = _unary("reciprocal", "1 / a")
exp = _unary("exp", "e to the power of a")
exp2 = _unary("exp2", "2 to the power of a")
log = _unary("log", "the natural logarithm of a")
log2 = _unary("log2", "the logarithm of a to base 2")
sin = _unary("sin", "the sine of a")
cos = _unary("cos", "the cosine of a")
floor = _unary("floor", "a rounded down")
ceil = _unary("ceil", "a rounded up")
rint = _unary("rint", "a rounded to the nearest integer, with ties to even")
trunc = _unary("trunc", "a rounded toward zero")
isnan = _unary("isnan", "whether a is NaN")
isinf = _unary("isinf", "whether a is infinite")
isfinite = _unary("isfinite", "whether a is neither infinite nor NaN")
logical_not = _unary("logical_not", "not a")
bitwise_not = _unary("bitwise_not", "~a")
relu = _unary("relu", "max(a, 0)")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-a))")
tanh = _unary("tanh", "the hyperbolic tangent of a")

add = _binary("add", "a + b")
sub = _binary("sub", "a - b")
mul = _binary("mul", "a * b")
div = _binary("div", "a / b, rounded toward zero for integers")
rem = _binary("rem", "the remainder of a / b, with the sign of a")
pow = _binary("pow", "a to the power of b")
maximum = _binary("maximum", "the greater of a and b, ignoring a NaN")
minimum = _binary("minimum", "the lesser of a and b, ignoring a NaN")
equal = _binary("equal", "a == b")
not_equal = _binary("not_equal", "a != b")
less = _binary("less", "a < b")
less_equal = _binary("less_equal", "a <= b")
greater = _binary("greater", "a > b")
greater_equal = _binary("greater_equal", "a >= b")
logical_and = _binary("logical_and", "a and b")
logical_or = _binary("logical_or", "a or b")
logical_xor = _binary("logical_xor", "whether just one of a and b is true")
bitwise_and = _binary("bitwise_and", "a & b")
bitwise_or = _binary("bitwise_or", "a | b")
bitwise_xor = _binary("bitwise_xor", "a ^ b")
left_shift = _binary("left_shift", "a << b")
right_shift = _binary("right_shift", "a >> b")
relu_grad = _gradient("relu")
sigmoid_grad = _gradient("sigmoid")
tanh_grad = _gradient("tanh")


def clip(
    graph: Graph,
    a: Value,
    low: Value,
    high: Value,
    program: Sequence,
    name: str = "",
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Computes minimum(maximum(a, low), high), element by element."""
    return _check_and_apply(OpContext("clip", graph, program, name), [a, low, high], out)


def scaled_add(
    graph: Graph,
    a: Value,
    b: Value,
    scale: Value,
    program: Sequence,
    name: str = "",
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Computes a + scale * b, element by element. With `out=a` it updates `a` in place."""
    return _check_and_apply(OpContext("scaled_add", graph, program, name), [a, b, scale], out)


def select(
    graph: Graph,
    condition: Tensor,
    a: Value,
    b: Value,
    program: Sequence,
    name: str = "",
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Takes `a` where the Boolean `condition` is true and `b` elsewhere, like `np.where`."""
    op = OpContext("select", graph, program, name)
    if isinstance(b, Tensor) and b.dtype == BOOL and op.tensor(condition).dtype != BOOL:
        raise op.error("the condition comes first, as in np.where, and not last, as in PopLibs")
    condition = op.tensor(condition, [BOOL])
    if is_number(a) and is_number(b):
        dtype = dtype_of_numbers([a, b]) if out is None else op.tensor(out).dtype
        choices = [op.scalar(number, dtype) for number in (a, b)]
    else:
        choices = _unify(op, [a, b], EVERY_DTYPE)
    return _write(op, [condition, *choices], choices[0].dtype, out)


def cast(
    graph: Graph,
    a: Tensor,
    dtype: Any,
    program: Sequence,
    name: str = "",
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Returns a copy of `a` in another dtype. Floats become integers by rounding toward zero."""
    op = OpContext("cast", graph, program, name)
    if fp8_tensor(op, a) is not None or is_fp8(check_dtype(dtype)):
        return cast_fp8(op, a, check_dtype(dtype), out)
    return _write(op, [op.tensor(a)], op.dtype(dtype), out)


def fill(graph: Graph, tensor: Tensor, value: Value, program: Sequence, name: str = "") -> Tensor:
    """Sets every element to a number, or to a tensor that broadcasts to it. Returns the tensor."""
    op = OpContext("fill", graph, program, name)
    tensor = op.tensor(tensor)
    _, operand = _unify(op, [tensor, value], EVERY_DTYPE)
    return _write(op, [operand], tensor.dtype, tensor)


def _check_and_apply(op: OpContext, given: list[Any], out: Tensor | None) -> Tensor:
    operation = OPERATIONS[op.operation]
    operands = _unify(op, given, operation.dtypes)
    return _write(op, operands, operation.result_dtype(operands[0].dtype), out)


def _write(op: OpContext, operands: list[Any], dtype: DType, out: Tensor | None) -> Tensor:
    shape = op.result_shape([each for each in operands if isinstance(each, Tensor)], out)
    out = op.output(out, dtype, shape)
    return op.apply(op.operation, *operands, out=out, dtype=dtype, shape=shape)


def _unify(op: OpContext, given: list[Any], dtypes: Collection[DType]) -> list[Any]:
    """Checks that the tensors share one of `dtypes`, and gives it to the numbers."""
    tensors = [op.tensor(operand, dtypes) for operand in given if not is_number(operand)]
    if not tensors:
        raise op.error("at least one operand must be a Tensor")
    first = tensors[0]
    for other in tensors:
        if other.dtype != first.dtype:
            raise op.error(
                f"{label_of(first)} is {first.dtype} and {label_of(other)} is {other.dtype};"
                " convert one with ops.cast"
            )
    return [op.scalar(each, first.dtype) if is_number(each) else each for each in given]
