"""Multiplies matrices within each tile."""

from __future__ import annotations

import enum
import math
from typing import Any

from ipusim._base.arguments import is_integer
from ipusim._base.arithmetic import round_up
from ipusim._library.kernel import FLOAT32, NUMBERS
from ipusim._library.matmul import MAX_ROW_BYTES, MatmulKernel
from ipusim._library.window import total_dtype
from ipusim.graph import Tensor, concat
from ipusim.tessellate._array import TileShardedArray as Array
from ipusim.tessellate._array import tile_dtype
from ipusim.tessellate._context import ShardContext, rows
from ipusim.tessellate._primitive import primitive
from ipusim.tessellate._reductions import combine


class IpuConvVertexType(enum.IntEnum):
    """Names the PopLibs vertex that TessellateIPU would use. Here shapes choose the kernel."""

    Automatic = 0
    ConvPartial1x1 = 1
    ConvPartialHMAC = 2


@primitive("dot_general")
def _dot(
    op: ShardContext,
    lhs: Array,
    rhs: Array,
    /,
    *,
    dimension_numbers: Any,
    preferred_element_type: Any = None,
    ipu_vertex_type: Any = IpuConvVertexType.Automatic,
) -> Tensor:
    _check_vertex_type(op, ipu_vertex_type)
    if lhs.dtype != rhs.dtype:
        raise op.error(f"the dtypes {lhs.dtype} and {rhs.dtype} differ")
    operands = op.dtype(lhs.dtype, NUMBERS)
    dtype = operands if preferred_element_type is None else tile_dtype(op, preferred_element_type)
    op.dtype(dtype, dict.fromkeys([operands, FLOAT32 if operands.kind == "f" else operands]))
    (x, batch, x_free), (w, _, w_free) = _matrices(op, lhs, rhs, dimension_numbers)
    shape = (*batch, *x_free, *w_free)
    if not x.size or not w.size:
        return op.fill(dtype.type(0), shape)
    if x.shape[2] == w.shape[2] == 1:
        product = op.cast(_inner_products(op, x, w), dtype)
    else:
        product = _product(op, MatmulKernel.choose(op, op.target, operands, dtype), x, w)
    return product.reshape(len(lhs), *shape)


def _check_vertex_type(op: ShardContext, given: Any) -> None:
    known = IpuConvVertexType.__members__
    name = getattr(given, "name", given)
    if not (name in known if isinstance(name, str) else is_integer(name) and name in range(3)):
        raise op.error(f"ipu_vertex_type must be one of {', '.join(known)}, not {given!r}")


def _matrices(
    op: ShardContext, lhs: Array, rhs: Array, numbers: Any
) -> list[tuple[Tensor, list[int], list[int]]]:
    """Returns each operand as [tiles, batch, rows, summed], with its batch and free lengths."""
    try:
        (lhs_summed, rhs_summed), (lhs_batch, rhs_batch) = numbers
    except (TypeError, ValueError):
        raise op.error(
            "dimension_numbers must be ((lhs summed axes, rhs summed axes),"
            f" (lhs batch axes, rhs batch axes)), not {numbers!r}"
        ) from None
    matrices, shared = [], []
    for array, summed, batch in ((lhs, lhs_summed, lhs_batch), (rhs, rhs_summed, rhs_batch)):
        summed, batch = op.axes(summed, array), op.axes(batch, array)
        named = op.axes(summed + batch, array)
        groups = batch, [axis for axis in range(array.ndim - 1) if axis not in named], summed
        lengths = [[array.tile_shape[axis] for axis in group] for group in groups]
        tensor = op.tensor(array).transpose(0, *(axis + 1 for group in groups for axis in group))
        matrix = tensor.reshape(len(array), *map(math.prod, lengths))
        matrices.append((matrix, lengths[0], lengths[1]))
        shared.append(lengths[::2])
    if shared[0] != shared[1]:
        raise op.error(
            f"the summed or batch axes of shards {lhs.tile_shape} and {rhs.tile_shape} differ in"
            f" length, with dimension_numbers={numbers}"
        )
    return matrices


def _inner_products(op: ShardContext, x: Tensor, w: Tensor) -> Tensor:
    """Multiplies and sums without the AMP unit, which would leave most of itself idle."""
    wide = total_dtype(x.dtype)
    terms = op.apply("mul", op.cast(x, wide), op.cast(w, wide))
    return combine(op, "add", terms.transpose(0, 1, 3, 2))


def _product(op: ShardContext, kernel: MatmulKernel, x: Tensor, w: Tensor) -> Tensor:
    """Computes `x @ w.T`. An operand that is not in the kernel's layout is copied into it."""
    tiles, batch, m, _ = x.shape
    n = w.shape[2]
    x = _padded(op, x, 3, kernel.depth)
    w = _padded(op, _padded(op, w, 3, kernel.depth), 2, kernel.width)
    k = x.shape[3]

    def in_panels(matrix: Tensor) -> Tensor:
        panels = matrix.reshape(tiles, batch, -1, k // kernel.depth, kernel.depth)
        return panels.transpose(0, 1, 3, 2, 4)

    is_long = k * x.dtype.itemsize > MAX_ROW_BYTES
    if is_long:
        x = op.copy(in_panels(x))
    most = MAX_ROW_BYTES // kernel.partials.itemsize
    parts = []
    for first in range(0, w.shape[2], most):
        weights = w[:, :, first : first + most]
        columns = weights.shape[2]
        parts.append(op.new(kernel.partials, (batch, m, columns)))
        fields = rows(x), rows(in_panels(weights)), rows(parts[-1])
        op.map_vertex(kernel.product_vertex(*fields, (batch, m, k, columns), x_in_panels=is_long))
    return (parts[0] if len(parts) == 1 else concat(parts, 3))[..., :n]


def _padded(op: ShardContext, tensor: Tensor, axis: int, multiple: int) -> Tensor:
    """Appends zeros to an axis, up to a multiple."""
    shape = list(tensor.shape)
    shape[axis] = round_up(shape[axis], multiple) - shape[axis]
    if not shape[axis]:
        return tensor
    zeros = op.fill(tensor.dtype.type(0), [1] * (len(shape) - 2) + shape[-1:])
    return concat([tensor, zeros.broadcast_to(shape)], axis)
