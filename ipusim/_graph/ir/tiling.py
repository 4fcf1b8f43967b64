"""Numbers a graph's own tiles, and maps tensors onto them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ipusim._base.arguments import check_count, is_integer
from ipusim._base.errors import UsageError
from ipusim._base.target import Target
from ipusim._graph.ir.contents import Contents
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers, Runs, firsts, integers, starts_of, sums
from ipusim._graph.ir.tensor import Tensor, require_tensor
from ipusim._graph.ir.variables import UNMAPPED


class Tiling:
    """Implements the part of a graph that says which tile holds what."""

    _target: Target
    _contents: Contents
    _tiles: Integers  # These are the physical numbers of the first replica's tiles.
    _replicas: int

    @property
    def target(self) -> str:
        """Returns the name of the chip, such as "ipu2"."""
        return self._target.name

    @property
    def num_tiles(self) -> int:
        """Counts the tiles of this graph, or of one replica if it is replicated."""
        return len(self._tiles)

    @property
    def num_ipus(self) -> int:
        """Counts the IPUs on which this graph, or one replica, has tiles."""
        return len(np.unique(self._tiles // self._contents.tiles_per_ipu))

    @property
    def tiles_per_ipu(self) -> int:
        return self.num_tiles // self.num_ipus

    @property
    def replication_factor(self) -> int:
        return self._replicas

    def set_tile_mapping(self, tensor: Tensor, tile: Any) -> None:
        """Puts a tensor's elements on tiles. A later mapping of an element replaces an earlier one.

        `tile` is one tile; or an array of tiles shaped like the tensor's first axes; or, as
        `get_tile_mapping` gives it, a list for each tile of (begin, end) in the flattened tensor.
        """
        tensor = check_tensor(self, tensor, "set_tile_mapping")
        if isinstance(tile, (int, np.integer)):
            self._map_to_one_tile(tensor, tile)
        elif isinstance(tile, list | tuple) and _is_interval_lists(tile):
            rows = [(*pair, index) for index, pairs in enumerate(tile) for pair in pairs]
            begin, end, tiles = integers(rows).reshape(-1, 3).T
            map_regions(self, Regions.slices(tensor, begin, end), tiles)
        else:
            tiles = self._check_tiles(tile)
            if tiles.shape != tensor.shape[: tiles.ndim]:
                raise UsageError(
                    f"tiles of shape {tiles.shape} do not match the first axes of {tensor!r}"
                )
            rows_of = tensor.reshape(tiles.size, math.prod(tensor.shape[tiles.ndim :]))
            map_regions(self, Regions.rows(rows_of), tiles.ravel())

    def get_tile_mapping(self, tensor: Tensor) -> list[list[tuple[int, int]]]:
        """Lists, for each tile, the intervals (begin, end) of the flattened tensor on it."""
        begin, end, tiles = self._mapping_of(check_tensor(self, tensor, "get_tile_mapping"))
        if (tiles == UNMAPPED).any():
            raise UsageError(f"not all of {tensor._label} is mapped to this graph's tiles")
        mapping: list[list[tuple[int, int]]] = [[] for _ in range(self.num_tiles)]
        for first, last, tile in zip(begin.tolist(), end.tolist(), tiles.tolist(), strict=True):
            mapping[tile].append((first, last))
        return mapping

    def _map_to_one_tile(self, tensor: Tensor, tile: Any) -> None:
        physical, view = self._one_tile(tile), tensor._view
        view = view if view.is_dense() else view.in_source_order()
        if not view.size:
            return
        if view.source is None:
            variable = self._contents.variable_at(view.offset * tensor.dtype.itemsize)
            if variable.replicas == self._replicas and variable.dtype == tensor.dtype:
                variable.map_view(view, physical)
                return
        map_regions(self, Regions.rows(tensor._with_view(view)[None]), tile)

    def _mapping_of(self, tensor: Tensor) -> tuple[Integers, Integers, Integers]:
        """Returns rising intervals of the flattened tensor, and the tile of each.

        The tile is UNMAPPED if there is none, or if it is not one of this graph's.
        """
        begin, end, physical = self._physical_mapping(tensor)
        own = np.full(self._contents.tiles + 1, UNMAPPED)
        own[self._tiles] = np.arange(self.num_tiles)
        return begin, end, own[physical]

    def _physical_mapping(self, tensor: Tensor) -> tuple[Integers, Integers, Integers]:
        pieces, tiles = self._contents.tiles_of(tensor._runs())
        sizes = pieces.sizes // tensor.dtype.itemsize
        flat = Runs(starts_of(sizes), sizes, tiles).merged()
        return flat.starts, flat.ends, flat.owners

    def _one_tile(self, tile: Any) -> int:
        if type(tile) is not int or not 0 <= tile < len(self._tiles):
            tile = check_count(tile, "a tile of this graph", 0, len(self._tiles) - 1)
        return self._tiles.item(tile)

    def _check_tiles(self, tiles: Any) -> Integers:
        try:
            array = np.asarray(tiles)
        except ValueError:
            array = np.asarray(None)
        if array.size and array.dtype.kind not in "iu":
            raise UsageError(f"a tile is an integer, not {tiles!r}")
        if array.size:
            self._one_tile(int(array.min()))
            self._one_tile(int(array.max()))
        return integers(array)

    def _physical(self, tiles: Any) -> Integers:
        return integers(self._tiles[self._check_tiles(tiles)])


def target_of(graph: Tiling) -> Target:
    """Returns the chip that a graph is built for."""
    return graph._target


def map_regions(graph: Tiling, regions: Regions, tiles: Any) -> None:
    """Maps region i to `tiles[i]`, or every region to one tile."""
    check_tensor(graph, regions.tensor, "a tile mapping")
    physical = np.broadcast_to(graph._physical(tiles), regions.count)
    starts, sizes, owners = regions.runs
    if any(v.replicas != graph._replicas for v in graph._contents.variables_of(regions.runs)):
        label = regions.tensor._label
        raise UsageError(f"{label} is replicated; map it through the replicated graph")
    graph._contents.map(Runs(starts, sizes, physical[owners]))


def tile_regions(graph: Tiling, tensor: Tensor) -> tuple[Integers, Integers, Integers, Integers]:
    """Returns the tiles that hold a tensor, and its intervals as `Regions.ragged` takes them."""
    begin, end, tiles = graph._mapping_of(tensor)
    order = np.argsort(tiles, kind="stable")
    new = firsts(tiles[order])
    return tiles[order][new], begin[order], end[order], np.cumsum(new) - 1


def check_tensor(graph: Tiling, value: Any, user: str, *, any_replicas: bool = False) -> Tensor:
    """Returns `value` if it is a tensor of this graph. An error begins with `user`."""
    tensor = require_tensor(value, user)
    if tensor._contents is not graph._contents:
        raise UsageError(f"{user}: {tensor._label} belongs to another graph")
    if tensor._replicas != graph._replicas and not any_replicas:
        raise UsageError(
            f"{user}: {tensor._label} has {tensor._replicas} replicas and this graph has"
            f" {graph._replicas}; use the graph that made it, or get_non_replicated_tensor"
        )
    return tensor


def bytes_by_tile(graph: Tiling, tensors: Iterable[Tensor]) -> Integers:
    """Returns the tensors' bytes on each tile. Unmapped bytes count as spread evenly."""
    runs = Runs.joined([tensor._runs() for tensor in tensors]).union()
    pieces, tiles = graph._contents.tiles_of(runs)
    held = sums(tiles + 1, pieces.sizes, graph._contents.tiles + 1)
    return held.take(graph._tiles + 1) + int(held[0]) // graph.num_tiles


def _is_interval(pair: Any) -> bool:
    return type(pair) is tuple and len(pair) == 2 and all(map(is_integer, pair))


def _is_interval_lists(mapping: Any) -> bool:
    return all(isinstance(pairs, list) and all(map(_is_interval, pairs)) for pairs in mapping)
