"""Serves the members of `Tensor`, in NumPy's terms."""

from __future__ import annotations

import math

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._graph.ir.runs import first_overlap
from ipusim._graph.ir.tensor import BadIndex, byte_runs, variables_of
from ipusim._poplar.connection import FUNCTIONS, serves
from ipusim._poplar.targets import Machine
from ipusim.graph import Tensor, concat

FUNCTIONS |= {
    "repr": repr,
    "concat": concat,
    "Tensor.operator[]": Tensor.__getitem__,
    "Tensor.index": lambda tensor, indices: tensor[tuple(indices)],
    "Tensor.slice": Tensor.slice,
    "Tensor.reshape": Tensor.reshape,
    "Tensor.squeeze": Tensor.squeeze,
    "Tensor.dimShuffle": Tensor.transpose,
    "Tensor.broadcast": Tensor.broadcast,
    "Tensor.reinterpret": Tensor.reinterpret,
    "Tensor.isContiguous": lambda tensor: len(byte_runs(tensor).starts) <= 1,
    "Tensor.containsAliases": lambda t: first_overlap(byte_runs(t).in_order()) is not None,
    "Tensor.containsConstant": lambda t: any(each.constant for each in variables_of(t)),
    "Tensor.shapeToString": lambda tensor: f"{{{','.join(map(str, tensor.shape))}}}",
}


@serves("facts")
def _facts(value: Tensor | Machine) -> list[int]:
    """Returns what a handle remembers. A tensor's figures are in the order of `Tensor::Fact`."""
    if isinstance(value, Machine):
        return value.facts()
    return [ord(value.dtype.kind), value.dtype.itemsize, value.size, *value.shape]


@serves("Tensor.flatten")
def _flatten(tensor: Tensor, begin: int = 0, end: int | None = None) -> Tensor:
    if end is None:
        return tensor.flatten()
    return _reshape_partial(tensor, begin, end, [math.prod(tensor.shape[begin:end])])


@serves("Tensor.reshapePartial")
def _reshape_partial(tensor: Tensor, begin: int, end: int, lengths: list[int]) -> Tensor:
    if not begin <= end <= tensor.ndim:
        raise BadIndex(f"{tensor!r} has no axes from {begin} to {end}")
    return tensor.reshape(*tensor.shape[:begin], *lengths, *tensor.shape[end:])


@serves("Tensor.expand")
def _expand(tensor: Tensor, axes: list[int]) -> Tensor:
    """Inserts a length of 1 before each of `axes`, which number the tensor's present ones."""
    shape = list(tensor.shape)
    for axis in sorted(axes, reverse=True):
        shape.insert(check_count(axis, f"a new axis of {tensor!r}", 0, tensor.ndim), 1)
    return tensor.reshape(shape)


@serves("Tensor.dimShufflePartial")
def _move_axes(tensor: Tensor, sources: list[int], destinations: list[int]) -> Tensor:
    if len(sources) != len(set(destinations)) or max(destinations, default=-1) >= tensor.ndim:
        raise UsageError(f"cannot move the axes {sources} of {tensor!r} to {destinations}")
    order = [axis for axis in range(tensor.ndim) if axis not in sources]
    for destination, source in sorted(zip(destinations, sources, strict=True)):
        order.insert(destination, source)
    return tensor.transpose(order)


@serves("Tensor.subSample")
def _sub_sample(tensor: Tensor, stride: int, axis: int) -> Tensor:
    axis = check_count(axis, f"an axis of {tensor!r}", 0, tensor.ndim - 1)
    return tensor[(*[slice(None)] * axis, slice(None, None, stride))]
