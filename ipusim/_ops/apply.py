"""Runs an element-wise operation on tensors: broadcasting, and the choice of tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.tensor import view_of
from ipusim._graph.ir.tiling import (
    target_of,
)
from ipusim._library.elementwise import (
    OPERATIONS,
    Operand,
    elementwise_vertex,
    repeat_vertex,
    value,
)
from ipusim._library.kernel import DType
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import Shares, linear_shares, own_shares
from ipusim.graph import Tensor

# Up to this many elements, the exchange repeats an operand's elements faster than a kernel.
_MOST_EXCHANGED_SINGLY = 64


def apply(
    op: OpContext,
    operation: str,
    *operands: Any,
    out: Tensor | None = None,
    dtype: DType | None = None,
    shape: tuple[int, ...] | None = None,
) -> Tensor:
    """Adds one of OPERATIONS. The operands are tensors and NumPy scalars, already checked."""
    graph = op.graph
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if out is not None:
        dtype, shape = out.dtype, out.shape
    if dtype is None:
        result = OPERATIONS[operation].result
        dtype = operands[-1].dtype if result is None else result
    if shape is None:
        shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    size = math.prod(shape)
    leaders = [tensor for tensor in (out, *tensors) if tensor is not None and tensor.size == size]
    shares = next(filter(None, (own_shares(graph, tensor) for tensor in leaders)), None)
    if shares is None:
        shares = linear_shares(graph, size, dtype)
    if out is None:
        out = shares.add_variable(graph, dtype, shape, op.name)
    if size:
        connected = [_connect(op, operand, out, shares) for operand in operands]
        vertex = elementwise_vertex(
            operation, connected, shares.regions(out), dtype, shares.counts, target_of(graph)
        )
        op.execute(vertex, shares.tiles, operation)
    return out


def convert(op: OpContext, tensor: Tensor, dtype: DType) -> Tensor:
    """The tensor in that dtype: itself, if it has it."""
    return tensor if tensor.dtype == dtype else apply(op, "cast", tensor, dtype=dtype)


def broadcast_shape(op: OpContext, operands: Sequence[Any]) -> tuple[int, ...]:
    shapes = [operand.shape for operand in operands if isinstance(operand, Tensor)]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise op.error(f"the shapes {listed} cannot be broadcast together") from None


def _connect(op: OpContext, operand: Any, out: Tensor, shares: Shares) -> Operand:
    if not isinstance(operand, Tensor):
        return value(operand)
    spread = operand.broadcast_to(out.shape)
    if operand is out or (operand.dtype == out.dtype and _same_elements(spread, out)):
        return Operand("output", operand.dtype)
    # A view that the user broadcast has no stride along those axes either.
    varying = [n > 1 and s != 0 for n, s in zip(out.shape, view_of(spread).strides, strict=True)]
    leading = max((axis + 1 for axis, varies in enumerate(varying) if varies), default=0)
    distinct = spread[(..., *[0] * (out.ndim - leading))]
    if not leading:
        return Operand("scalar", operand.dtype, distinct)
    if distinct.size < out.size > _MOST_EXCHANGED_SINGLY:
        spread = _repeat(op, distinct, out.size // distinct.size, shares)
    return Operand("vector", operand.dtype, shares.regions(spread))


def _same_elements(first: Tensor, second: Tensor) -> bool:
    one, other = view_of(first), view_of(second)
    steps = zip(one.shape, one.strides, other.strides, strict=True)
    alike = all(length == 1 or mine == theirs for length, mine, theirs in steps)
    return alike and one.source is other.source and one.offset == other.offset


def _repeat(op: OpContext, source: Tensor, period: int, shares: Shares) -> Tensor:
    """Each element `period` times in a row, on the tiles that will use it where that is easy."""
    size = source.size * period
    if len(shares.begin) > len(shares.tiles):
        shares = linear_shares(op.graph, size, source.dtype)
    out = shares.add_variable(op.graph, source.dtype, (size,), f"{op.name}/broadcast")
    needed = Regions.slices(source, shares.begin // period, ceil_div(shares.end, period))
    vertex = repeat_vertex(
        needed, shares.regions(out), source.dtype, shares.counts, period, shares.begin % period
    )
    op.execute(vertex, shares.tiles, "broadcast")
    return out
