"""Serves poputil."""

from __future__ import annotations

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.tiling import map_regions, tile_regions
from ipusim._ops.mapping import linear_shares
from ipusim._poplar.connection import FUNCTIONS, serves
from ipusim.graph import Graph, Tensor

FUNCTIONS["poputil.broadcastTo"] = Tensor.broadcast_to


@serves("poputil.commonShape")
def _common_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise UsageError(f"{a!r} and {b!r} cannot be broadcast to one shape") from None


@serves("poputil.linearShares")
def _linear_shares(graph: Graph, tensor: Tensor) -> np.ndarray:
    """Returns (begin, end) for the first tiles."""
    shares = linear_shares(graph, tensor.size, tensor.dtype)
    return np.column_stack([shares.begin, shares.end])


@serves("poputil.cloneToIpu")
def _clone_to_ipu(graph: Graph, tensor: Tensor, ipu: int, name: str) -> Tensor:
    first = graph.tiles_per_ipu * check_count(ipu, "an IPU of this graph", 0, graph.num_ipus - 1)
    graph.get_tile_mapping(tensor)  # This refuses a tensor that is not mapped.
    tiles, begin, end, owner = tile_regions(graph, tensor)
    clone = graph.add_variable(tensor.dtype, tensor.shape, name)
    map_regions(
        graph, Regions.slices(clone, begin, end), first + tiles[owner] % graph.tiles_per_ipu
    )
    return clone
