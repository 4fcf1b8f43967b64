"""Combines and moves tensors between the replicas of a graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._graph.ir.graph import unreplicated
from ipusim._graph.ir.views import Shape
from ipusim._library.kernel import INT32, DType
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import map_tensor_linearly
from ipusim._ops.reduce import check_reduction, reduce_to
from ipusim.graph import Copy, Graph, Sequence, Tensor


def all_reduce(
    graph: Graph,
    tensor: Tensor,
    operation: str,
    program: Sequence,
    name: str = "",
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Combines each element over the graph's replicas, and gives every replica the result.

    `operation` is as for `reduce`. `out` may be the tensor itself.
    """
    op = OpContext("all_reduce", graph, program, name)
    tensor, dtype = check_reduction(op, tensor, operation)
    out = op.output(out, dtype, tensor.shape)
    return _distribute(op, _combined(op, tensor, operation, dtype), tensor.shape, out)


def reduce_scatter(
    graph: Graph, tensor: Tensor, operation: str, program: Sequence, name: str = ""
) -> Tensor:
    """Combines each element over the replicas, and gives replica i part i of the first axis."""
    op = OpContext("reduce_scatter", graph, program, name)
    (tensor, dtype), replicas = check_reduction(op, tensor, operation), graph.replication_factor
    if not tensor.ndim or len(tensor) % replicas:
        raise op.error(f"the first axis of {tensor!r} does not divide among {replicas} replicas")
    shape = (len(tensor) // replicas, *tensor.shape[1:])
    return _distribute(op, _combined(op, tensor, operation, dtype).reshape(replicas, *shape), shape)


def all_gather(graph: Graph, tensor: Tensor, program: Sequence, name: str = "") -> Tensor:
    """Gives every replica the tensors of all, along a new first axis."""
    op = OpContext("all_gather", graph, program, name)
    every = graph.get_non_replicated_tensor(op.tensor(tensor))
    return _distribute(op, every[None], every.shape)


def cross_replica_copy(
    graph: Graph, tensor: Tensor, sources: Any, program: Sequence, name: str = ""
) -> Tensor:
    """Gives replica i a copy of the tensor of replica `sources[i]`."""
    op = OpContext("cross_replica_copy", graph, program, name)
    tensor, replicas = op.tensor(tensor), graph.replication_factor
    chosen = op.integers(sources, "sources")
    if len(chosen) != replicas or not set(chosen) <= set(range(replicas)):
        raise op.error(f"sources needs {replicas} numbers from 0 to {replicas - 1}, not {sources}")
    return _distribute(op, graph.get_non_replicated_tensor(tensor)[chosen], tensor.shape)


def replica_index(graph: Graph, program: Sequence, name: str = "") -> Tensor:
    """Returns an int32 scalar that holds, in each replica, its number."""
    op = OpContext("replica_index", graph, program, name)
    whole, every = unreplicated(graph), np.arange(graph.replication_factor)
    numbers = whole.add_constant(INT32, every.shape, every, op.step_name("numbers"))
    whole.set_tile_mapping(numbers, every * graph.num_tiles)
    return _distribute(op, numbers, ())


def _combined(op: OpContext, tensor: Tensor, operation: str, dtype: DType) -> Tensor:
    """Combines the replicas' tensors. Each replica's tiles take a part of the elements."""
    parts = op.graph.get_non_replicated_tensor(tensor)
    return reduce_to(op.on(unreplicated(op.graph)), parts, [0], operation, dtype)


def _distribute(op: OpContext, values: Tensor, shape: Shape, out: Tensor | None = None) -> Tensor:
    """Copies `values`, which broadcast to [replicas, *shape], to `out` or to a new variable."""
    if out is None:
        out = op.graph.add_variable(values.dtype, shape, op.name)
        map_tensor_linearly(op.graph, out)
    copies = op.graph.get_non_replicated_tensor(out)
    op.program.add(Copy(values.broadcast_to(copies.shape), copies, name=op.name))
    return out
