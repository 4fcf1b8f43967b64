"""Lists the operations of the element-wise kernel, and chooses its variant."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import InOut, Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS, Target
from ipusim._library.functions import FUNCTIONS
from ipusim._library.fused import ElementFunction, FusedKernel, Operand
from ipusim._library.kernel import (
    BOOL,
    EVERY_DTYPE,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT32,
    INTEGERS,
    NUMBERS,
    PACK_BYTES,
    DType,
    Vertex,
    bits,
    entry_name,
    type_name,
    word,
)
from ipusim._toolchain.codegen.tracing import maximum, minimum

# From this many packs on a tile, the loops with several accesses a turn repay their tests.
PACED_PACKS = 192


class Operation(NamedTuple):
    """Says how the element-wise kernel computes an operation."""

    body: str  # The kernel's macro is "op_" and this, unless the operation is compiled.
    arity: int
    dtypes: tuple[DType, ...]
    result: DType | None = None  # None stands for the operands' dtype.
    constant: int | None = None  # The kernel takes this as one more operand.
    swapped: bool = False

    def result_dtype(self, operands: DType) -> DType:
        """Returns the dtype of the result, given that of the operands."""
        return operands if self.result is None else self.result


_SIGNED = (*FLOATS, INT32)
_BITS = (*INTEGERS, BOOL)
_ORDERED = (*NUMBERS, BOOL)
_FLOAT_FUNCTIONS = "sqrt rsqrt reciprocal exp exp2 log log2 sin cos tanh sigmoid"
_ROUNDINGS = "floor ceil rint trunc"

OPERATIONS = {
    **{name: Operation(name, 1, FLOATS) for name in f"{_FLOAT_FUNCTIONS} {_ROUNDINGS}".split()},
    **{name: Operation(name, 1, FLOATS, BOOL) for name in ("isnan", "isinf", "isfinite")},
    "abs": Operation("abs", 1, _SIGNED),
    "neg": Operation("mul", 1, _SIGNED, constant=-1),
    "sign": Operation("sign", 1, _SIGNED, constant=1),
    "square": Operation("square", 1, NUMBERS),
    "relu": Operation("max", 1, _SIGNED, constant=0),
    "logical_not": Operation("xor", 1, (BOOL,), constant=1),
    "bitwise_not": Operation("xor", 1, INTEGERS, constant=-1),
    **{name: Operation(name, 2, NUMBERS) for name in ("add", "sub", "mul", "div", "rem")},
    "pow": Operation("pow", 2, FLOATS),
    "maximum": Operation("max", 2, NUMBERS),
    "minimum": Operation("min", 2, NUMBERS),
    **{n: Operation(n, 2, _ORDERED, BOOL) for n in ("equal", "not_equal", "less", "less_equal")},
    "greater": Operation("less", 2, _ORDERED, BOOL, swapped=True),
    "greater_equal": Operation("less_equal", 2, _ORDERED, BOOL, swapped=True),
    **{f"logical_{name}": Operation(name, 2, (BOOL,)) for name in ("and", "or", "xor")},
    **{f"bitwise_{name}": Operation(name, 2, _BITS) for name in ("and", "or", "xor")},
    **{name: Operation(name, 2, INTEGERS) for name in ("left_shift", "right_shift")},
    "relu_grad": Operation("relu_grad", 2, FLOATS),
    "sigmoid_grad": Operation("sigmoid_grad", 2, FLOATS),
    "tanh_grad": Operation("tanh_grad", 2, FLOATS),
    "narrow": Operation("narrow", 1, (FLOAT32,), FLOAT16),  # It is a cast that keeps infinities.
    "clip": Operation("clip", 3, NUMBERS),
    "scaled_add": Operation("scaled_add", 3, NUMBERS),
    # The result's dtype is the caller's choice from here on.
    "select": Operation("select", 3, EVERY_DTYPE),  # The first operand is Boolean.
    "cast": Operation("cast", 1, EVERY_DTYPE),
    "fill": Operation("fill", 1, EVERY_DTYPE),
    # These take the operands of `random.distribution_operands`.
    "uniform": Operation("uniform", 3, NUMBERS),
    "normal": Operation("normal", 3, FLOATS),
    "bernoulli": Operation("bernoulli", 2, _ORDERED),
}

_PACED = ("add", "sub", "mul", "max", "min")
_COMMUTATIVE = (*set(_PACED) - {"sub"}, "and", "or", "xor")
# The compiler does these as quickly as a macro would.
_COMPILED: dict[str, ElementFunction] = {
    **{name: FUNCTIONS[name].body for name in ("sin", "cos")},
    "pow": FUNCTIONS["power"].body,
    "rem": operator.mod,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "scaled_add": lambda x, y, scale: x + y * scale,
    "sigmoid_grad": lambda y, gradient: (1 - y) * y * gradient,
    # This keeps its precision near 1, where 1 - y * y loses it.
    "tanh_grad": lambda y, gradient: (1 - y) * (1 + y) * gradient,
}
_COMPILED_FOR_INTEGERS: dict[str, ElementFunction] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: FUNCTIONS[name].body for name in ("sign", "square")},
    "div": operator.truediv,
    "maximum": maximum,
    "minimum": minimum,
    "relu": lambda x: maximum(x, 0),
}
_ADVANCING = ("vector", "output")


def value(scalar: np.generic) -> Operand:
    """Returns an operand that is stored in the vertex state itself."""
    return Operand("value", scalar.dtype, scalar)


def elementwise_vertex(
    name: str, operands: Sequence[Operand], out: Any, dtype: DType, count: Any, target: Target
) -> Vertex:
    """Returns the vertex that writes `count` results of one of OPERATIONS, of `dtype`, to `out`."""
    function = _COMPILED.get(name, _COMPILED_FOR_INTEGERS.get(name) if dtype in INTEGERS else None)
    if function:
        kernel = FusedKernel.of(function, [operand.dtype for operand in operands])
        return kernel.vertex(name, operands, [out], count, target)
    operation = OPERATIONS[name]
    body, given = operation.body, list(operands)
    if operation.constant is not None:
        given.append(value(np.int64(operation.constant).astype(given[0].dtype)))
    if operation.swapped or (body in _COMMUTATIVE and given[0].kind not in _ADVANCING):
        given.reverse()
    if body == "cast" and given[0].dtype == dtype:
        body = "copy"
    if body in ("copy", "fill", "select", "bernoulli"):
        # These only move bits. Packs are the fastest way to do that.
        carrier = _packable if body in ("copy", "fill") else _unsigned
        given, dtype = [o._replace(dtype=carrier(o.dtype)) for o in given], carrier(dtype)
    slots = dict(zip("yz" if body == "fill" else "xyz", given, strict=False))
    dtypes = [dtype, *(operand.dtype for operand in given)]
    packed = all(each in FLOATS for each in dtypes)
    pack = PACK_BYTES // min(each.itemsize for each in dtypes) if packed else 0
    paced = (
        packed
        and body in _PACED
        and all(operand.kind in _ADVANCING for operand in given)
        and int(np.max(count)) >= PACED_PACKS * pack
    )
    defines = _defines(body, dtype, slots, pack, "paced" if paced else "")
    if paced:
        defines |= {"PACED": 1, "INTERLEAVED_BASE": target.interleaved_base}
    state = _state(out, slots, count, pack or 4 // dtype.itemsize, paced)
    return Vertex.variant("elementwise.S", defines, state)._replace(hints=True)


def repeat_vertex(
    source: Any, out: Any, dtype: DType, count: Any, period: int, phase: Any
) -> Vertex:
    """Returns the vertex for `out[i] = source[(i + phase) // period]`, where `phase < period`."""
    pack = PACK_BYTES // dtype.itemsize
    if dtype.itemsize == 1 or any(np.any(size % pack) for size in (count, period, phase)):
        pack = 0
    dtype = _packable(dtype) if pack else _unsigned(dtype)
    slots = {"x": Operand("repeated", dtype, source)}
    unit, step = pack or 4 // dtype.itemsize, pack or 1
    state = _state(out, slots, count, unit, paced=False)
    periods, rest = np.divmod(state["share"].astype(np.int64) * unit, period)
    sizes = {"period": period // step, "phase": phase // step}
    sizes |= {"share_periods": periods, "share_phase": rest // step}
    state |= {field: word(size) for field, size in sizes.items()}
    return Vertex.variant("elementwise.S", _defines("copy", dtype, slots, pack), state)


def _defines(
    body: str, dtype: DType, slots: dict[str, Operand], pack: int, suffix: str = ""
) -> dict[str, Any]:
    words = [f"{operand.kind}_{operand.dtype.name}" for operand in slots.values()]
    name = entry_name(body, dtype, "of", *words, suffix)
    defines = {"NAME": name, "OPERATION": body, "OUT_TYPE": type_name(dtype)}
    for slot in "xyz":
        operand = slots.get(slot)
        defines[f"{slot.upper()}_KIND"] = operand.kind.upper() if operand else "ABSENT"
        defines[f"{slot.upper()}_TYPE"] = type_name(operand.dtype) if operand else "0"
    return {**defines, "PACK": pack, "PACED": 0}


def _state(
    out: Any, slots: dict[str, Operand], count: Any, unit: int, paced: bool
) -> dict[str, Any]:
    in_place = any(operand.kind == "output" for operand in slots.values())
    vectors = [slot for slot, operand in slots.items() if paced and operand.kind == "vector"]
    # A paced loop is fastest with each buffer in an element of its own, and an input interleaved.
    state: dict[str, Any] = {
        "out": (InOut if in_place else Output)(
            out, align=PACK_BYTES, interleaved=paced and in_place, apart=vectors
        ),
        "count": word(count),
        "share": word(ceil_div(ceil_div(count, unit), WORKERS)),
    }
    for slot in "xyz"[: "xyz".index(max(slots)) + 1]:
        kind, dtype, data = slots.get(slot, Operand("absent", BOOL))
        if kind == "vector":
            second = len(vectors) == 2 and slot == "y"
            apart = ["x"] if second else []
            state[slot] = Input(data, align=PACK_BYTES, interleaved=second, apart=apart)
        elif kind in ("scalar", "repeated"):
            state[slot] = Input(data, align=dtype.itemsize)
        else:
            state[slot] = bits(data) if kind == "value" else word(0)
    return state


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _packable(dtype: DType) -> DType:
    return {2: FLOAT16, 4: FLOAT32}.get(dtype.itemsize, _unsigned(dtype))
