"""Converts tensors to and from FP8."""

from __future__ import annotations

from typing import Any

from ipusim._base.fp8 import is_fp8
from ipusim._graph.ir.tiling import check_tensor
from ipusim._library.fp8 import fp8_cast_vertex, require_fp8
from ipusim._library.kernel import FLOAT16, FLOAT32, FLOATS, DType
from ipusim._ops.context import OpContext
from ipusim.graph import Tensor


def fp8_tensor(op: OpContext, value: Any) -> Tensor | None:
    """Returns an argument if it is an FP8 tensor, which the chip must then be able to use."""
    tensor = check_tensor(op.graph, value, op.label)
    if not is_fp8(tensor.dtype):
        return None
    require_fp8(op, op.target, tensor.dtype)
    return tensor


def cast_fp8(op: OpContext, given: Any, dtype: DType, out: Any) -> Tensor:
    """Adds a cast with FP8 on either side. Other types go through a float, and round only once."""
    tensor = fp8_tensor(op, given)
    if tensor is None:
        tensor = op.tensor(given)
    if is_fp8(dtype):
        require_fp8(op, op.target, dtype)
    else:
        op.dtype(dtype)
    shape = op.result_shape([tensor], out)
    out = op.output(out, dtype, shape)

    if is_fp8(tensor.dtype) and dtype != FLOAT16:
        tensor = _convert(op, tensor, FLOAT16, None)
        if not is_fp8(dtype):
            return op.apply("cast", tensor, out=out, dtype=dtype, shape=shape)
    if is_fp8(dtype) and tensor.dtype not in FLOATS:
        tensor = op.cast(tensor, FLOAT32)
    return _convert(op, tensor.broadcast_to(shape), dtype, out)


def _convert(op: OpContext, tensor: Tensor, dtype: DType, out: Tensor | None) -> Tensor:
    out, shares = op.place_result([tensor], out, dtype, tensor.shape)
    if out.size:
        regions = shares.regions(tensor), shares.regions(out)
        vertex = fp8_cast_vertex(*regions, shares.counts, tensor.dtype, dtype)
        op.execute(vertex, shares.tiles, "cast")
    return out
