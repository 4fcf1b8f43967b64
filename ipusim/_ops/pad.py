"""Puts a border around a tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ipusim._graph.ir.tensor import view_of
from ipusim._graph.ir.views import Shape
from ipusim._library.checks import either
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import map_tensor_linearly
from ipusim.graph import Copy, Graph, Sequence, Tensor, concat

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def pad(
    graph: Graph,
    x: Tensor,
    widths: Any,
    program: Sequence,
    name: str = "",
    *,
    mode: str = "constant",
    value: float = 0,
) -> Tensor:
    """Returns a copy with a border, as `np.pad` does. The "constant" mode fills it with `value`.

    `widths` is one integer, one pair (before, after), or such a pair for each axis.
    """
    op = OpContext("pad", graph, program, name)
    x, scalar = op.tensor(x), op.scalar(value, op.tensor(x).dtype, "value")
    if not isinstance(mode, str) or mode not in _MODES:
        raise op.error(f"mode must be {either(map(repr, _MODES))}, not {mode!r}")
    pairs = _pairs(op, widths, x)
    shape = tuple(n + before + after for n, (before, after) in zip(x.shape, pairs, strict=True))
    if mode == "constant":
        inside = (slice(before, before + n) for n, (before, _) in zip(x.shape, pairs, strict=True))
        return embedded(op, x, shape, tuple(inside), scalar)
    if not x.size and shape != x.shape:
        raise op.error(f"{x!r} has no elements for the mode {mode!r} to repeat")
    op.require_room("the result", math.prod(shape) * x.dtype.itemsize)
    out = graph.add_variable(x.dtype, shape, op.name)
    map_tensor_linearly(graph, out)
    if x.size:
        for axis, (before, after) in enumerate(pairs):
            x = _extended(x, axis, before, after, mode)
        program.add(Copy(x, out, name=op.name))
    return out


def embedded(
    op: OpContext, x: Tensor, shape: Shape, place: tuple[slice, ...], scalar: np.generic
) -> Tensor:
    """Returns a new tensor that has `x` at `place`, and the scalar elsewhere.

    It keeps the order in which the axes are stored, so copying is quick.
    """
    order = np.argsort(-np.abs(view_of(x).strides), kind="stable").tolist()
    stored = op.graph.add_variable(x.dtype, [shape[axis] for axis in order], op.step_name("pad"))
    map_tensor_linearly(op.graph, stored)
    op.apply("fill", scalar, out=stored)
    out = stored.transpose(np.argsort(order))
    if x.size:
        inside = out[place].transpose(order)
        op.program.add(Copy(x.transpose(order), inside, name=op.step_name("pad")))
    return out


def _pairs(op: OpContext, widths: Any, x: Tensor) -> list[list[int]]:
    try:
        pairs = np.broadcast_to(widths, (x.ndim, 2))
    except ValueError:
        pairs = np.array([-1])
    if pairs.dtype.kind not in "iu" or (pairs < 0).any():
        raise op.error(
            f"widths is a count, a pair (before, after) or a pair for each axis of {x!r}, with no"
            f" count negative; not {widths!r}"
        )
    return [[int(before), int(after)] for before, after in pairs]


def _extended(x: Tensor, axis: int, before: int, after: int, mode: Any) -> Tensor:
    """Returns a view in which the border along one axis shows elements of the tensor."""
    length, leading = x.shape[axis], [slice(None)] * axis
    sources = np.pad(np.arange(length), (before, after), mode)
    return concat([x[*leading, sources[:before]], x, x[*leading, sources[before + length :]]], axis)
