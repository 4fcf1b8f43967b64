"""Puts kernels into a graph, for both `ipusim.ops` and `ipusim.tessellate`.

The two differ only in where work goes. An operation spreads it over the graph's tiles
(`OpContext`), and a tile array's primitive keeps each shard on its tile (`ShardContext`). Code
that is written against `Builder` serves both.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ipusim._base.arguments import is_integer
from ipusim._base.log import log
from ipusim._graph.ir.graph import add_vertices
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tiling import target_of
from ipusim._graph.ir.views import Shape
from ipusim._library.checks import Checks
from ipusim._library.elementwise import OPERATIONS, elementwise_vertex, value
from ipusim._library.fused import ElementFunction, FusedKernel, Operand
from ipusim._library.kernel import DType, Vertex
from ipusim.graph import ComputeSet, Execute, Graph, Sequence, Tensor


class Shaped(Protocol):
    """Describes a tensor or a tile array."""

    @property
    def shape(self) -> Shape: ...


class Partition(Protocol):
    """Divides the elements of a result among vertices: vertex i runs on `tiles[i]`."""

    @property
    def tiles(self) -> Integers: ...

    @property
    def counts(self) -> Any:
        """Gives the number of elements of each vertex, or one number for all."""

    def regions(self, tensor: Tensor) -> Regions:
        """Returns each vertex's elements of a tensor that is shaped like the result."""


_AnyPartition = TypeVar("_AnyPartition", bound=Partition)


class Builder(Checks, ABC, Generic[_AnyPartition]):
    """Adds the compute sets of one operation to a graph, and its steps to a program."""

    def __init__(self, label: str, graph: Graph, program: Sequence) -> None:
        super().__init__(label)
        self.graph, self.program, self.target = graph, program, target_of(graph)

    @abstractmethod
    def step_name(self, step: str) -> str:
        """Returns the name that a step's compute set has in profiles and errors."""

    @abstractmethod
    def shape_of(self, array: Shaped) -> Shape:
        """Returns the shape to which broadcasting and axis numbers refer."""

    @abstractmethod
    def describe(self, array: Shaped) -> str:
        """Returns the subject of a sentence about an array's axes."""

    @abstractmethod
    def place_result(
        self, inputs: list[Tensor], out: Tensor | None, dtype: DType, shape: Shape
    ) -> tuple[Tensor, _AnyPartition]:
        """Returns an element-wise result, which is `out` or a new variable, and its partition."""

    @abstractmethod
    def place_beside(self, result: Tensor, partition: _AnyPartition, dtype: DType) -> Tensor:
        """Returns a new variable that has the shape and the partition of a result."""

    @abstractmethod
    def connect(self, tensor: Tensor, out: Tensor, partition: _AnyPartition) -> Operand:
        """Returns a tensor as an operand of the element-wise kernel, broadcast to `out`."""

    def add_vertices(self, compute_set: ComputeSet, vertex: Vertex, tiles: Any) -> None:
        """Adds the vertex to a compute set, once for each of `tiles`."""
        log.info("%s: %s on %d tiles", compute_set.name, vertex.entry, np.size(tiles))
        add_vertices(
            self.graph,
            compute_set,
            vertex.entry,
            tiles,
            kind=vertex.kind,
            state=vertex.state,
            program=vertex.program(self.target),
            hints=vertex.hints,
        )

    def execute(self, vertex: Vertex, tiles: Any, step: str) -> None:
        """Adds a step that runs the vertex on each of `tiles`."""
        compute_set = self.graph.add_compute_set(self.step_name(step))
        self.add_vertices(compute_set, vertex, tiles)
        self.program.add(Execute(compute_set))

    def apply(
        self,
        operation: str,
        *operands: Any,
        out: Tensor | None = None,
        dtype: DType | None = None,
        shape: Shape | None = None,
    ) -> Tensor:
        """Adds one of the element-wise kernel's `OPERATIONS`, and returns its result.

        The operands are tensors and NumPy scalars that have been checked. The result is `out`, or
        a new variable whose `dtype` and `shape` by default follow from the operands.
        """
        if out is not None:
            dtype, shape = out.dtype, self.shape_of(out)
        if dtype is None:
            dtype = OPERATIONS[operation].result_dtype(operands[-1].dtype)
        inputs = [operand for operand in operands if isinstance(operand, Tensor)]
        if shape is None:
            shape = self.broadcast_shape(inputs)
        out, partition = self.place_result(inputs, out, dtype, shape)
        if out.size:
            connected = [
                self.connect(each, out, partition) if isinstance(each, Tensor) else value(each)
                for each in operands
            ]
            vertex = elementwise_vertex(
                operation, connected, partition.regions(out), dtype, partition.counts, self.target
            )
            self.execute(vertex, partition.tiles, operation)
        return out

    def fuse(
        self, step: str, function: ElementFunction, *inputs: Tensor, out: Tensor | None = None
    ) -> list[Tensor]:
        """Adds one vertex that applies a function to the elements, and returns its results.

        The inputs are broadcast. The first result is `out`, if that is given.
        """
        kernel = FusedKernel.of(function, [each.dtype for each in inputs])
        shape = self.broadcast_shape(inputs) if out is None else self.shape_of(out)
        out, partition = self.place_result(list(inputs), out, kernel.results[0], shape)
        outs = [out, *(self.place_beside(out, partition, dtype) for dtype in kernel.results[1:])]
        if out.size:
            operands = [self.connect(each, out, partition) for each in inputs]
            regions = [partition.regions(each) for each in outs]
            vertex = kernel.vertex(step, operands, regions, partition.counts, self.target)
            self.execute(vertex, partition.tiles, step)
        return outs

    def cast(self, tensor: Tensor, dtype: DType) -> Tensor:
        """Returns the tensor converted to a dtype, or the tensor itself if it has that dtype.

        Unlike the chip's own conversion, this takes an infinity to a half's infinity.
        """
        if tensor.dtype == np.float32 and dtype == np.float16:
            return self.apply("narrow", tensor)
        return self.cast_finite(tensor, dtype)

    def cast_finite(self, tensor: Tensor, dtype: DType) -> Tensor:
        """Converts by the chip's own instruction, which is quicker where no value is infinite."""
        return tensor if tensor.dtype == dtype else self.apply("cast", tensor, dtype=dtype)

    def fill(self, scalar: np.generic, shape: Iterable[int]) -> Tensor:
        """Returns a new variable in which every element is the scalar."""
        return self.apply("fill", scalar, shape=tuple(shape))

    def broadcast_shape(self, arrays: Iterable[Shaped]) -> Shape:
        """Returns the shape that NumPy's broadcasting rule gives to the arrays."""
        shapes = [self.shape_of(array) for array in arrays]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            listed = " and ".join(map(str, shapes))
            raise self.error(f"the shapes {listed} cannot be broadcast together") from None

    def axes(self, values: Any, array: Shaped) -> list[int]:
        """Checks that the values are distinct axes of the array, and counts them from 0."""
        given, ndim = self.integers(values, "an axis"), len(self.shape_of(array))
        for axis in given:
            if not -ndim <= axis < ndim:
                raise self.error(f"{self.describe(array)} has no axis {axis}")
        axes = [axis % ndim for axis in given]
        if len(set(axes)) < len(axes):
            raise self.error(f"the axes {tuple(given)} name one axis twice")
        return axes

    def axis(self, given: Any, array: Shaped) -> int:
        """Checks that a value is one axis of the array, and counts it from 0."""
        if not is_integer(given):
            raise self.error(f"axis must be one integer, not {given!r}")
        return self.axes(given, array)[0]
