"""Builds one call of a primitive, as a small graph over arrays that are on their tiles."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from ipusim._graph.ir.graph import contents_of
from ipusim._graph.ir.programs import is_empty
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers, Runs, integers
from ipusim._graph.ir.tensor import from_runs, view_of
from ipusim._graph.runtime.persistent import Executable
from ipusim._library.fused import Operand
from ipusim._library.kernel import DType, Vertex
from ipusim._ops.builder import Builder, Shaped
from ipusim.graph import Copy, Sequence, Tensor
from ipusim.tessellate._array import Shape, Shards, TileShardedArray
from ipusim.tessellate._buffer import ShardBuffer, add_rows
from ipusim.tessellate._device import IpuDevice, Tiles

Result = Tensor | TileShardedArray

rows = Regions.rows


class _RowPartition(NamedTuple):
    """Gives each vertex one row of a tensor, which is one shard."""

    tiles: Integers
    counts: int

    def regions(self, tensor: Tensor) -> Regions:
        return rows(tensor)


class ShardContext(Builder[_RowPartition]):
    """Keeps each shard on its tile: every tensor has the tile axis first, with a vertex a row."""

    def __init__(self, label: str, device: IpuDevice, tiles: Tiles) -> None:
        super().__init__(label, device._persistent.new_graph(), Sequence())
        self.device, self.tiles = device, tiles
        self.executable: Executable | None = None
        # These are the buffers that took over an operand's memory, and those that the run made.
        self.donations: dict[ShardBuffer, ShardBuffer] = {}
        self.new_buffers: list[ShardBuffer] = []
        self.tile_numbers = integers(tiles)
        # This gives the size of each new variable, by its first byte.
        self._variables: dict[int, int] = {}
        self._in_place: list[tuple[Tensor, TileShardedArray]] = []

    def tensor(self, array: TileShardedArray, dtypes: Collection[DType] | None = None) -> Tensor:
        """Returns the array as a tensor, without moving it. It must have one of `dtypes`."""
        if dtypes is not None:
            self.dtype(array.dtype, dtypes)
        buffers, which, starts = array._shards
        if not buffers:
            return self.graph.add_variable(array.dtype, array.shape)
        persistent = self.device._persistent
        bases = integers([_first_byte(persistent.attach(self.graph, b.stored())) for b in buffers])
        runs = Runs.of(bases[which] + starts, np.full(len(starts), array._shard_bytes)).merged()
        return from_runs(contents_of(self.graph), array.dtype, runs, array.shape, 1)

    def overwrite(self, array: TileShardedArray) -> Tensor:
        """Returns a tensor with the array's values that this call may change, and return."""
        buffers, which, starts = array._shards
        ordered = np.sort(which << 40 | starts)
        # Shards that share memory cannot change in place.
        if (np.diff(ordered) < array._shard_bytes).any():
            return self.copy(self.tensor(array))
        taken_over = tuple(buffer.donate() for buffer in buffers)
        self.donations.update(zip(buffers, taken_over, strict=True))
        updated = array._with(_shards=Shards(taken_over, which, starts))
        self._in_place.append((self.tensor(updated), updated))
        return self._in_place[-1][0]

    def new(self, dtype: DType, tile_shape: Iterable[int]) -> Tensor:
        """Returns a new variable with a shard of this shape on each of the call's tiles."""
        tensor = add_rows(self.graph, self.tile_numbers, dtype, tuple(tile_shape), self.label)
        self._variables[_first_byte(tensor)] = tensor.size * dtype.itemsize
        return tensor

    def copy(self, tensor: Tensor, out: Tensor | None = None) -> Tensor:
        """Copies a tensor to `out` or to a new variable, and returns that."""
        out = self.new(tensor.dtype, tensor.shape[1:]) if out is None else out
        if tensor.size:
            self.program.add(Copy(tensor, out, name=self.label))
        return out

    def map_vertex(self, vertex: Vertex) -> None:
        """Adds a step that runs the vertex once for each shard."""
        self.execute(vertex, self.tile_numbers, vertex.entry)

    def step_name(self, step: str) -> str:
        return self.label

    def shape_of(self, array: Shaped) -> Shape:
        return array.shape[1:]

    def describe(self, array: Shaped) -> str:
        return f"a shard of shape {self.shape_of(array)} (the tile axis is not counted)"

    def place_result(
        self, inputs: list[Tensor], out: Tensor | None, dtype: DType, shape: Shape
    ) -> tuple[Tensor, _RowPartition]:
        if out is None:
            out = self.new(dtype, shape)
        return out, _RowPartition(self.tile_numbers, shard_size(out))

    def place_beside(self, result: Tensor, partition: _RowPartition, dtype: DType) -> Tensor:
        return self.new(dtype, result.shape[1:])

    def connect(self, tensor: Tensor, out: Tensor, partition: _RowPartition) -> Operand:
        if tensor is out:
            return Operand("output", tensor.dtype)
        if shard_size(tensor) == 1 and shard_size(out) > 1:
            return Operand("scalar", tensor.dtype, rows(tensor))
        return Operand("vector", tensor.dtype, rows(broadcast(tensor, out.shape[1:])))

    def finish(self, results: Iterable[Result]) -> tuple[TileShardedArray, ...]:
        """Runs the graph, and leaves the results on the tiles."""
        materialized = [self._materialize(result) for result in results]
        # One variable may be several of the results.
        kept = {_first_byte(r): r for r in materialized if isinstance(r, Tensor) and r.size}
        device, tiles = self.device, self.tile_numbers
        if not is_empty(self.program) or kept:
            self.executable = device._compile(self.graph, self.program, [*kept.values()], tiles)
            stored = device._run(self.executable)
            self.new_buffers = [ShardBuffer(device, tiles, each) for each in stored]
        buffers = dict(zip(kept, self.new_buffers, strict=True))
        return tuple(
            self._array(result, buffers[_first_byte(result)] if result.size else None)
            if isinstance(result, Tensor)
            else result
            for result in materialized
        )

    def _materialize(self, result: Result) -> Result:
        """Returns an array or the whole of a new variable, and copies any other view to one."""
        if isinstance(result, TileShardedArray) or not result.size:
            return result
        for tensor, array in self._in_place:
            if tensor is result:
                return array
        view, size = view_of(result), result.size * result.dtype.itemsize
        is_plain = view.source is None and view.is_dense()
        is_whole = is_plain and self._variables.get(_first_byte(result)) == size
        return result if is_whole else self.copy(result)

    def _array(self, tensor: Tensor, buffer: ShardBuffer | None) -> TileShardedArray:
        shards = Shards.rows_of(buffer, len(self.tiles), shard_size(tensor) * tensor.dtype.itemsize)
        return TileShardedArray._of(self.device, self.tiles, tensor.dtype, tensor.shape[1:], shards)


def shard_size(tensor: Tensor) -> int:
    """Counts the elements in one row of a tensor."""
    return math.prod(tensor.shape[1:])


def broadcast(tensor: Tensor, tile_shape: Shape) -> Tensor:
    """Broadcasts each shard to a shape, by NumPy's rule."""
    ones = [1] * (len(tile_shape) + 1 - tensor.ndim)
    padded = tensor.reshape(len(tensor), *ones, *tensor.shape[1:])
    return padded.broadcast_to((len(tensor), *tile_shape))


def _first_byte(tensor: Tensor) -> int:
    return view_of(tensor).offset * tensor.dtype.itemsize
