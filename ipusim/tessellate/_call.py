"""One call of a primitive: a small graph over arrays that are already on their tiles."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from ipusim._graph.ir.graph import add_vertices, contents_of
from ipusim._graph.ir.programs import is_empty
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Runs, integers
from ipusim._graph.ir.tensor import from_runs, view_of
from ipusim._library.elementwise import OPERATIONS, Operand, elementwise_vertex, value
from ipusim._library.kernel import DType, Vertex
from ipusim._ops.context import Checks
from ipusim._toolchain import Program
from ipusim.graph import Copy, Engine, Execute, Sequence, Tensor
from ipusim.tessellate._array import Shape, Shards, TileShardedArray
from ipusim.tessellate._block import Block, add_rows
from ipusim.tessellate._device import IpuDevice, Tiles

Result = Tensor | TileShardedArray

rows = Regions.rows


class Call(Checks):
    """Every tensor here has the tile axis first, and every vertex works on one row of each."""

    def __init__(self, label: str, device: IpuDevice, tiles: Tiles) -> None:
        super().__init__(label)
        self.device, self.target, self.tiles = device, device._target, tiles
        self.graph = device._persistent.new_graph()
        self.program = Sequence()
        self.engine: Engine | None = None
        self._tile_numbers = integers(tiles)
        self._variables: dict[int, int] = {}  # the bytes of each new one, by its first byte
        self._in_place: list[tuple[Tensor, TileShardedArray]] = []

    def tensor(self, array: TileShardedArray, dtypes: Collection[DType] | None = None) -> Tensor:
        """The array, where it lies. It must have one of `dtypes`."""
        if dtypes is not None:
            self.dtype(array.dtype, dtypes)
        blocks, which, starts = array._shards
        if not blocks:
            return self.graph.add_variable(array.dtype, array.shape)
        persistent = self.device._persistent
        bases = integers([_first_byte(persistent.attach(self.graph, b.stored())) for b in blocks])
        runs = Runs.of(bases[which] + starts, np.full(len(starts), array._shard_bytes)).merged()
        return from_runs(contents_of(self.graph), array.dtype, runs, array.shape, 1)

    def overwrite(self, array: TileShardedArray) -> Tensor:
        """A tensor with the array's values that this call may change, and return."""
        blocks, which, starts = array._shards
        ordered = np.sort(which << 40 | starts)
        if (np.diff(ordered) < array._shard_bytes).any():  # shards that share their memory
            return self.copy(self.tensor(array))
        heirs = tuple(block.hand_over() for block in blocks)
        heir = array._with(_shards=Shards(heirs, which, starts))
        self._in_place.append((self.tensor(heir), heir))
        return self._in_place[-1][0]

    def new(self, dtype: DType, tile_shape: Iterable[int]) -> Tensor:
        tensor = add_rows(self.graph, self._tile_numbers, dtype, tuple(tile_shape), self.label)
        self._variables[_first_byte(tensor)] = tensor.size * dtype.itemsize
        return tensor

    def copy(self, tensor: Tensor, out: Tensor | None = None) -> Tensor:
        out = self.new(tensor.dtype, tensor.shape[1:]) if out is None else out
        if tensor.size:
            self.program.add(Copy(tensor, out, name=self.label))
        return out

    def execute(
        self,
        entry: str,
        state: Mapping[str, Any],
        kind: str,
        program: Program | None,
        *,
        hints: bool = False,
    ) -> None:
        """Adds a compute set with a vertex for each shard."""
        step, tiles = self.graph.add_compute_set(self.label), self._tile_numbers
        add_vertices(
            self.graph, step, entry, tiles, kind=kind, state=state, program=program, hints=hints
        )
        self.program.add(Execute(step))

    def launch(self, vertex: Vertex) -> None:
        self.execute(vertex.entry, vertex.state, "multi", vertex.program(self.target), hints=True)

    def apply(
        self,
        operation: str,
        *operands: Any,
        out: Tensor | None = None,
        dtype: DType | None = None,
        shape: Shape | None = None,
    ) -> Tensor:
        """One of the element-wise kernel's operations, on tensors and NumPy scalars."""
        if out is None:
            result = OPERATIONS[operation].result if dtype is None else dtype
            shape = self.broadcast_shape(operands) if shape is None else shape
            out = self.new(operands[-1].dtype if result is None else result, shape)
        if out.size:
            given = [_operand(operand, out) for operand in operands]
            count = shard_size(out)
            self.launch(
                elementwise_vertex(operation, given, rows(out), out.dtype, count, self.target)
            )
        return out

    def cast(self, tensor: Tensor, dtype: DType) -> Tensor:
        return tensor if tensor.dtype == dtype else self.apply("cast", tensor, dtype=dtype)

    def fill(self, scalar: np.generic, tile_shape: Iterable[int]) -> Tensor:
        return self.apply("fill", scalar, shape=tuple(tile_shape))

    def broadcast_shape(self, operands: Iterable[Any]) -> Shape:
        shapes = [operand.shape[1:] for operand in operands if not isinstance(operand, np.generic)]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            listed = " and ".join(map(str, shapes))
            raise self.error(f"shards of shapes {listed} cannot be broadcast together") from None

    def axes(self, given: Any, array: TileShardedArray) -> list[int]:
        """Distinct axes of a shard, counted from 0."""
        axes, ndim = self.integers(given, "an axis"), len(array.tile_shape)
        if not all(-ndim <= axis < ndim for axis in axes):
            raise self.error(
                f"shards of shape {array.tile_shape} do not have the axes {tuple(axes)};"
                " the tile axis is not counted"
            )
        if len({axis % ndim for axis in axes}) < len(axes):
            raise self.error(f"the axes {tuple(axes)} name one axis twice")
        return [axis % ndim for axis in axes]

    def finish(self, results: Iterable[Result]) -> tuple[TileShardedArray, ...]:
        """Runs the graph, and leaves the results on the tiles."""
        settled = [self._settle(result) for result in results]
        kept = [result for result in settled if isinstance(result, Tensor) and result.size]
        blocks: list[Block] = []
        if not is_empty(self.program) or kept:
            self.engine, stored = self.device._run(
                self.graph, self.program, kept, self._tile_numbers
            )
            shared = {each: Block(self.device, self._tile_numbers, each) for each in stored}
            blocks = [shared[each] for each in stored]
        return tuple(
            self._array(result, blocks.pop(0) if result.size else None)
            if isinstance(result, Tensor)
            else result
            for result in settled
        )

    def _settle(self, result: Result) -> Result:
        """An array, or the whole of a new variable."""
        if isinstance(result, TileShardedArray) or not result.size:
            return result
        for tensor, array in self._in_place:
            if tensor is result:
                return array
        view, size = view_of(result), result.size * result.dtype.itemsize
        is_plain = view.source is None and view.is_dense()
        is_whole = is_plain and self._variables.get(_first_byte(result)) == size
        return result if is_whole else self.copy(result)

    def _array(self, tensor: Tensor, block: Block | None) -> TileShardedArray:
        shards = Shards.rows_of(block, len(self.tiles), shard_size(tensor) * tensor.dtype.itemsize)
        return TileShardedArray._of(self.device, self.tiles, tensor.dtype, tensor.shape[1:], shards)


def shard_size(tensor: Tensor) -> int:
    return math.prod(tensor.shape[1:])


def broadcast(tensor: Tensor, tile_shape: Shape) -> Tensor:
    """NumPy's rule, within each shard."""
    ones = [1] * (len(tile_shape) + 1 - tensor.ndim)
    padded = tensor.reshape(len(tensor), *ones, *tensor.shape[1:])
    return padded.broadcast_to((len(tensor), *tile_shape))


def _operand(operand: Any, out: Tensor) -> Operand:
    if not isinstance(operand, Tensor):
        return value(operand)
    if operand is out:
        return Operand("output", operand.dtype)
    if shard_size(operand) == 1 < shard_size(out):
        return Operand("scalar", operand.dtype, rows(operand))
    return Operand("vector", operand.dtype, rows(broadcast(operand, out.shape[1:])))


def _first_byte(tensor: Tensor) -> int:
    return view_of(tensor).offset * tensor.dtype.itemsize
