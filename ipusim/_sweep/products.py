"""Builds, runs and verifies one matmul or convolution on a graph."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ipusim import ops
from ipusim._base.errors import OutOfMemory
from ipusim._base.target import Target
from ipusim._base.text import counted
from ipusim._library.kernel import DType
from ipusim._sweep.dispatch import Outcome
from ipusim._vertex.compare import differences
from ipusim.graph import Engine, Graph, Sequence, Tensor

DTYPES: dict[str, DType] = {"f16": np.dtype("f2"), "f32": np.dtype("f4"), "i32": np.dtype("i4")}

Shape = tuple[int, ...]

# No zeros, so that a lost term always shows.
_VALUES = np.array([-2, -1, 1, 2], np.int8)
# A sum of this many of their products deviates by 250. Halves count exactly to eight times that.
_MOST_TERMS = 10_000


class Types(NamedTuple):
    """Types names the element types of a product.

    `layouts` has a letter for each operand: t is row-major and n column-major.
    """

    operands: str
    result: str
    layouts: str = "tt"

    def __str__(self) -> str:
        return "_".join([*(self.operands + layout for layout in self.layouts), self.result + "t"])


class Matmul(NamedTuple):
    batch: int | None
    m: int
    n: int
    k: int

    @property
    def kind(self) -> str:
        return "matmul" if self.batch is None else "batch_matmul"

    @property
    def label(self) -> str:
        return "x".join(str(size) for size in self if size is not None)

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """Gives the batch, m, n and k that the result's row shows."""
        return self.product

    @property
    def product(self) -> tuple[int, int, int, int]:
        """Gives the batch, m, n and k of the matrix product that is computed."""
        return self.batch or 1, self.m, self.n, self.k

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        batch, m, n, k = self.product
        return (batch, m, k), (batch, k, n), (batch, m, n)

    def add(self, graph: Graph, a: Tensor, b: Tensor, main: Sequence, **options: Any) -> Tensor:
        return ops.matmul(graph, a, b, main, **options)

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray(a @ b)


class Conv2d(NamedTuple):
    batch: int
    image: tuple[int, int]
    inputs: int
    outputs: int
    taps: tuple[int, int]
    stride: int
    padding: str

    @property
    def kind(self) -> str:
        return "conv2d"

    @property
    def label(self) -> str:
        images, filters = ("x".join(map(str, shape)) for shape in self.shapes[:2])
        return f"{images}_{filters}_stride{self.stride}_{self.padding}"

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        return self.batch, math.prod(self.image), self.outputs, self.inputs

    @property
    def product(self) -> tuple[int, int, int, int]:
        places = self.batch * math.prod(self.positions)
        return 1, places, self.outputs, math.prod(self.taps) * self.inputs

    @property
    def positions(self) -> Shape:
        reach = self.taps if self.padding == "valid" else (1, 1)
        pairs = zip(self.image, reach, strict=True)
        return tuple(max((length - taps) // self.stride + 1, 0) for length, taps in pairs)

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        return (
            (self.batch, *self.image, self.inputs),
            (*self.taps, self.inputs, self.outputs),
            (self.batch, *self.positions, self.outputs),
        )

    def add(self, graph: Graph, a: Tensor, b: Tensor, main: Sequence, **options: Any) -> Tensor:
        return ops.conv2d(graph, a, b, main, stride=self.stride, padding=self.padding, **options)

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        spans = [(count - 1) * self.stride + 1 for count in self.positions]
        axes = zip(spans, self.taps, self.image, strict=True)
        missing = [max(span + taps - 1 - length, 0) for span, taps, length in axes]
        padded = np.pad(a, [(0, 0), *((n // 2, n - n // 2) for n in missing), (0, 0)])
        total = np.zeros(self.shapes[2], a.dtype)
        for y, x in np.ndindex(*self.taps):
            met = padded[:, y : y + spans[0] : self.stride, x : x + spans[1] : self.stride]
            total += np.tensordot(met, b[y, x], 1)
        return total


Problem = Matmul | Conv2d


class ProductTask(NamedTuple):
    problem: Problem
    types: Types
    target: Target
    tiles: int
    partials: str
    plan: ops.MatmulPlan | None
    verify: bool

    def run(self, threads: int) -> Outcome:
        check_fits(self.problem, self.types, self.target, self.tiles)
        if self.plan and (needed := math.prod(self.plan.tiles)) > self.tiles:
            raise OutOfMemory(f"plan {self.plan} needs {needed} tiles, of {self.tiles}")
        engine = self._compile()
        a, b = make_operands(self.problem)
        for name, data in (("a", a), ("b", b)):
            engine.write_tensor(name, data.astype(DTYPES[self.types.operands]))
        engine.run(threads=threads, max_cycles=None)
        if not self.verify:
            return Outcome.of_run(engine.cycles, None)
        actual = engine.read_tensor("result")
        expected = self.problem.reference(a.astype(np.float32), b.astype(np.float32))
        if np.array_equal(actual, expected):
            return Outcome.of_run(engine.cycles, [])
        found = differences(
            {"result": actual}, {"result": expected}, rtol=0, atol=0, tile_axis=False
        )
        return Outcome.of_run(engine.cycles, found)

    def _compile(self) -> Engine:
        graph, main = Graph(self.target.name, tiles_per_ipu=self.tiles), Sequence()
        operands = []
        for name, shape, layout in zip("ab", self.problem.shapes, self.types.layouts, strict=False):
            order = (0, 2, 1) if layout == "n" else tuple(range(len(shape)))
            stored = graph.add_variable(
                DTYPES[self.types.operands], [shape[axis] for axis in order], name
            )
            ops.map_tensor_linearly(graph, stored)
            operands.append(stored.transpose(order))
            graph.create_host_write(name, operands[-1])
        options = {"partials": DTYPES[self.partials], "dtype": DTYPES[self.types.result]}
        result = self.problem.add(graph, operands[0], operands[1], main, plan=self.plan, **options)
        graph.create_host_read("result", result)
        return Engine(graph, main)


def check_fits(problem: Problem, types: Types, target: Target, tiles: int) -> None:
    """Raises OutOfMemory for what is plainly too large, before any of it is planned or made."""
    a, b, result = map(math.prod, problem.shapes)
    if isinstance(problem, Conv2d) and not result:
        raise OutOfMemory(f"a filter of {problem.taps} does not fit an image of {problem.image}")
    needed = (a + b) * DTYPES[types.operands].itemsize + result * DTYPES[types.result].itemsize
    if needed > tiles * target.memory_bytes:
        raise OutOfMemory(
            f"the operands and the result take {needed:,} bytes of memory, and"
            f" {counted(tiles, 'tile')} can hold {tiles * target.memory_bytes:,}"
        )


def make_operands(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Makes small integers whose sums are exact in every type, so results need no tolerance."""
    random = np.random.default_rng(0)
    a, b = (_VALUES[random.integers(4, size=shape, dtype=np.uint8)] for shape in problem.shapes[:2])
    terms = problem.product[3]
    if terms > _MOST_TERMS:
        a *= random.random(a.shape, np.float32) < _MOST_TERMS / terms
    return a, b
