"""Serves the members of `Graph`, apart from those for vertices."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._graph.ir.graph import contents_of, unreplicated
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.tiling import check_tensor, map_regions, target_of, tile_regions
from ipusim._graph.ir.variables import UNMAPPED
from ipusim._graph.runtime.options import ignore_options
from ipusim._poplar.connection import FUNCTIONS, serves
from ipusim._poplar.programs import snapshot
from ipusim._poplar.targets import Machine
from ipusim.graph import DataStream, Graph, Tensor


class HostGraph(Graph):
    """Adds what a C++ program's graph must remember. Its virtual graphs share all of that.

    vertices: those that the program has added. They enter their compute sets when it compiles.
    """

    def __init__(self, machine: Machine, replicas: int) -> None:
        chip, ipus, tiles_per_ipu = machine
        super().__init__(chip, ipus, tiles_per_ipu=tiles_per_ipu, replication_factor=replicas)
        # Programs that ran under Poplar 2 copy twice as much at once as its first manual allows.
        contents_of(self).limits_stream_copies = False
        self.machine = machine
        self.vertices: list[Any] = []


FUNCTIONS |= {
    "Graph": HostGraph,
    "Graph.getTarget": lambda graph: Machine(target_of(graph), graph.num_ipus, graph.tiles_per_ipu),
    "Graph.getReplicationFactor": lambda graph: graph.replication_factor,
    "Graph.createReplicatedGraph": Graph.create_replicated_graph,
    "Graph.getNonReplicatedTensor": Graph.get_non_replicated_tensor,
    "Graph.addVariable": Graph.add_variable,
    "Graph.addConstant": Graph.add_constant,
    "Graph.clone": lambda graph, tensor, dtype, name: graph.clone(tensor, name, dtype=dtype),
    "Graph.setInitialValue": Graph.set_initial_value,
    "Graph.setTileMapping": Graph.set_tile_mapping,
    "Graph.addComputeSet": Graph.add_compute_set,
    "Graph.addFunction": lambda graph, body: graph.add_function(snapshot(body)),
    "Graph.createHostWrite": Graph.create_host_write,
    "Graph.createHostRead": Graph.create_host_read,
    "Graph.addRemoteBuffer": Graph.add_remote_buffer,
}


@serves("Graph.createVirtualGraph")
def _virtual_graph(graph: Graph, tiles: int | list[int], upper: int | None = None) -> Graph:
    """Poplar's list names the tiles of one IPU, and stands for those on every IPU."""
    if isinstance(tiles, list):
        firsts = range(0, graph.num_tiles, graph.tiles_per_ipu)
        tiles = [first + tile for first in firsts for tile in tiles]
    return graph.create_virtual_graph(tiles, upper)


@serves("Graph.addReplicationIndexConstant")
def _replica_index(graph: Graph, name: str) -> Tensor:
    index = graph.add_variable(np.uint32, (), name)
    numbers = np.arange(graph.replication_factor)
    unreplicated(graph).set_initial_value(graph.get_non_replicated_tensor(index), numbers)
    return index


@serves("Graph.getTileMapping")
def _intervals(graph: Graph, tensor: Tensor, must_be_complete: bool) -> np.ndarray:
    """Returns rows of (tile, begin, end). The tile of unmapped elements is negative."""
    tiles, begin, end, owner = tile_regions(graph, check_tensor(graph, tensor, "getTileMapping"))
    if must_be_complete and UNMAPPED in tiles:
        graph.get_tile_mapping(tensor)  # This raises the error.
    return np.column_stack([tiles[owner], begin, end])


@serves("Graph.setTileIntervals")
def _map_intervals(graph: Graph, tensor: Tensor, rows: np.ndarray) -> None:
    tiles, begin, end = rows.astype(np.int64).reshape(-1, 3).T
    tensor = check_tensor(graph, tensor, "setTileMapping")
    map_regions(graph, Regions.slices(tensor, begin, end), tiles)


@serves("Graph.addHostToDeviceFIFO")
def _stream_in(
    graph: Graph, name: str, dtype: Any, size: int, broadcast: bool, options: dict[str, str]
) -> DataStream:
    ignore_options("stream", options)
    return graph.add_host_to_device_fifo(name, dtype, size, broadcast=broadcast)


@serves("Graph.addDeviceToHostFIFO")
def _stream_out(
    graph: Graph, name: str, dtype: Any, size: int, options: dict[str, str]
) -> DataStream:
    ignore_options("stream", options)
    return graph.add_device_to_host_fifo(name, dtype, size)
