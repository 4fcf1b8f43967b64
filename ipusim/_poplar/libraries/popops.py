"""Serves popops."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._graph.runtime.options import ignore_options
from ipusim._poplar.connection import serves
from ipusim.graph import Copy, Graph, Repeat, Sequence, Tensor, concat

# These follow the order of `popops::Operation`.
REDUCTIONS = ("add", "mul", "min", "max", "logical_and", "logical_or", "square_add")
# In an expression, an operation has NumPy's name for it.
_UFUNCS = {
    "abs": "absolute",
    "bitwise_not": "invert",
    "div": "divide",
    "mul": "multiply",
    "neg": "negative",
    "pow": "power",
    "rem": "fmod",
    "sub": "subtract",
}


def assign(source: Tensor, out: Tensor, program: Sequence) -> None:
    """Copies a result into the caller's tensor, which has as many elements."""
    if source.size != out.size:
        raise UsageError(f"the result is {source!r}, which does not fit the output {out!r}")
    program.add(Copy(source.reshape(out.shape), out))


@serves("popops.elementWise")
def _element_wise(
    graph: Graph,
    operation: str,
    operands: list[Any],
    out: Tensor | None,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    ignore_options("popops", options)
    if not hasattr(ops, operation):
        return ops.map(graph, partial(_apply, operation), operands, program, name, out=out)
    return getattr(ops, operation)(graph, *operands, program, name, out=out)


@serves("popops.map")
def _map(
    graph: Graph,
    expression: list[Any],
    tensors: list[Tensor],
    out: Tensor | None,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    ignore_options("popops", options)
    return ops.map(graph, partial(_evaluate, expression), tensors, program, name, out=out)


def _evaluate(expression: list[Any], *elements: Any) -> Any:
    """Traces [operation, operand, ...], as `popops/Expr.hpp` writes it."""
    match expression:
        case ["constant", value]:
            return value
        case ["placeholder", number]:
            if not 1 <= number <= len(elements):
                raise UsageError(f"the expression uses _{number}, of {len(elements)} tensors")
            return elements[number - 1]
        case ["cast", operand, dtype]:
            return _cast(_evaluate(operand, *elements), dtype)
    operation, *rest = expression
    return _apply(operation, *(_evaluate(operand, *elements) for operand in rest))


def _apply(operation: str, *operands: Any) -> Any:
    if operation == "logical_right_shift":
        value, count = operands
        dtype = np.dtype(getattr(value, "dtype", np.int32))
        if not _is_integer(value):
            raise UsageError(f"a shift takes integers, not {dtype}")
        bits = (_cast(each, np.dtype(f"u{dtype.itemsize}")) for each in (value, count))
        return _cast(np.right_shift(*bits), dtype)
    if operation == "div" and all(map(_is_integer, operands)):
        return (operands[0] - np.fmod(*operands)) // operands[1]
    name = _UFUNCS.get(operation, operation)
    return getattr(np, name)(*operands) if hasattr(np, name) else getattr(operands[0], name)()


def _cast(value: Any, dtype: np.dtype[Any]) -> Any:
    return value.astype(dtype) if hasattr(value, "astype") else dtype.type(value).item()


def _is_integer(value: Any) -> bool:
    return np.dtype(getattr(value, "dtype", type(value))).kind in "iu"


@serves("popops.scaledAdd")
def _scaled_add(
    graph: Graph, a: Tensor, b: Tensor, scale: Any, sign: int, program: Sequence, name: str
) -> None:
    if b.dtype != a.dtype:
        b = ops.cast(graph, b, a.dtype, program, name)
    if not isinstance(scale, Tensor):
        scale *= sign
    else:
        if scale.dtype != a.dtype:
            scale = ops.cast(graph, scale, a.dtype, program, name)
        if sign < 0:
            scale = ops.neg(graph, scale, program, name)
    ops.scaled_add(graph, a, b, scale, program, name, out=a)


@serves("popops.reduce")
def _reduce(
    graph: Graph,
    tensor: Tensor,
    out: Tensor | np.dtype[Any] | None,
    axes: list[int],
    parameters: list[Any],
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Tensor:
    """`out` is the tensor for the result, or its type."""
    ignore_options("popops", options)
    operation, updates, scale = parameters
    dtype = out.dtype if isinstance(out, Tensor) else out
    result = ops.reduce(graph, tensor, axes, REDUCTIONS[operation], program, name, dtype=dtype)
    if scale is not None:
        if scale.dtype != result.dtype:
            scale = ops.cast(graph, scale, result.dtype, program, name)
        result = ops.mul(graph, result, scale.reshape(()), program, name)
    if isinstance(out, Tensor) and updates:
        ops.add(graph, out, result.reshape(out.shape), program, name, out=out)
    elif isinstance(out, Tensor):
        assign(result, out, program)
    return result


@serves("popops.allTrue")
def _all_true(graph: Graph, tensor: Tensor, program: Sequence, name: str) -> Tensor:
    return ops.reduce(graph, tensor, None, "logical_and", program, name)


@serves("popops.encodeOneHot")
def _one_hot(graph: Graph, labels: Tensor, out: Tensor, program: Sequence, name: str) -> None:
    assign(ops.one_hot(graph, labels, out.shape[-1], program, name, dtype=out.dtype), out, program)


@serves("popops.iota")
def _iota(graph: Graph, tensor: Tensor, start: int, program: Sequence, name: str) -> None:
    values = graph.add_constant(tensor.dtype, tensor.size, start + np.arange(tensor.size), name)
    ops.map_tensor_linearly(graph, values)
    assign(values, tensor, program)


@serves("popops.pad")
def _pad(graph: Graph, tensor: Tensor, lower: list[int], upper: list[int], value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        value = graph.add_constant(tensor.dtype, (), value, "padding")
        graph.set_tile_mapping(value, 0)
    for axis, (before, after) in enumerate(zip(lower, upper, strict=True)):
        kept = tensor.slice(max(-before, 0), tensor.shape[axis] + min(after, 0), axis)
        first, last = (
            value.broadcast_to((*kept.shape[:axis], max(width, 0), *kept.shape[axis + 1 :]))
            for width in (before, after)
        )
        tensor = concat([first, kept, last], axis)
    return tensor


@serves("popops.topK")
def _top_k(
    graph: Graph, x: Tensor, k: int, largest: bool, rises: bool, program: Sequence, name: str
) -> tuple[Tensor, Tensor]:
    def turned(values: Tensor) -> Tensor:
        """Reverses the order of numbers, if the smallest are wanted."""
        turn = ops.neg if x.dtype.kind == "f" else ops.bitwise_not
        return values if largest else turn(graph, values, program, name)

    values, indices = ops.top_k(graph, turned(x), k, program, name)
    step = -1 if rises == largest else 1
    return turned(values)[..., ::step], indices.reinterpret(np.uint32)[..., ::step]


@serves("popops.multiSlice")
def _multi_slice(
    graph: Graph,
    table: Tensor,
    offsets: Tensor,
    axes: list[int],
    sizes: list[int],
    program: Sequence,
    name: str,
) -> Tensor:
    _require_rows(axes, sizes)
    return ops.gather(graph, table, offsets.reshape(-1, 1), program, name)


@serves("popops.multiUpdateAdd")
def _multi_update_add(
    graph: Graph,
    table: Tensor,
    updates: Tensor,
    offsets: Tensor,
    scale: Tensor,
    axes: list[int],
    sizes: list[int],
    program: Sequence,
    name: str,
) -> None:
    _require_rows(axes, sizes)
    scaled = ops.map(graph, lambda u, s: u * s.astype(u.dtype), [updates, scale], program, name)
    ops.scatter_add(graph, table, offsets.reshape(-1, 1), scaled, program, name)


def _require_rows(axes: list[int], sizes: list[int]) -> None:
    if (axes, sizes) != ([0], [1]):
        raise UsageError("a multi-slice or multi-update takes single rows: dims {0} and sizes {1}")


@serves("popops.countedLoop")
def loop_index(graph: Graph, start: int, step: int, program: Sequence, name: str) -> Tensor:
    """Returns the index of a loop, which `program` sets to its first value."""
    if step <= 0:
        raise UsageError("the step of a countedLoop must be positive")
    index = graph.add_variable(np.uint32, (1,), name)
    graph.set_tile_mapping(index, 0)
    return ops.fill(graph, index, start, program, name)


@serves("popops.repeatCounted")
def _repeat_counted(
    graph: Graph, index: Tensor, bounds: list[int], body: Sequence, program: Sequence
) -> None:
    ops.add(graph, index, bounds[2], body, out=index)
    program.add(Repeat(len(range(*bounds)), body))


@serves("gcl.reduce")
def _across_replicas(
    graph: Graph, function: str, tensor: Tensor, operation: int, program: Sequence, name: str
) -> Any:
    return getattr(ops, function)(graph, tensor, REDUCTIONS[operation], program, name)
