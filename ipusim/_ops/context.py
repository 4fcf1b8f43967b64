"""Builds one call of `ipusim.ops`: checks its tensors, and spreads its work over the tiles."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from ipusim._base.arguments import check_name
from ipusim._base.arithmetic import ceil_div
from ipusim._base.errors import OutOfMemory
from ipusim._base.fp8 import is_fp8
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.tensor import label_of, view_of
from ipusim._graph.ir.tiling import (
    check_tensor,
)
from ipusim._graph.ir.views import Shape
from ipusim._library.checks import Checks, either
from ipusim._library.elementwise import repeat_vertex
from ipusim._library.fused import Operand
from ipusim._library.kernel import EVERY_DTYPE, DType
from ipusim._ops.builder import Builder, Shaped
from ipusim._ops.mapping import Shares, linear_shares, own_shares
from ipusim.graph import Graph, Sequence, Tensor

# Up to this many elements, the exchange repeats an operand's elements faster than a kernel.
_MAX_EXCHANGED_SINGLY = 64
# Up to this size, what cannot fit is built all the same, so that the graph has a profile.
_MOST_BYTES_PROFILED = 16 << 20


class OpContext(Builder[Shares]):
    """Holds the graph and program of one call. Check every argument before adding to them."""

    def __init__(self, operation: str, graph: Graph, program: Sequence, name: str) -> None:
        checks = Checks(f"ops.{operation}")
        if not isinstance(graph, Graph):
            raise checks.error(f"the first argument must be a Graph, not {type(graph).__name__}")
        if not isinstance(program, Sequence):
            raise checks.error(
                f"program must be a Sequence to add steps to, not {type(program).__name__}"
            )
        super().__init__(checks.label, graph, program)
        self.operation = operation
        self.name = check_name(name, self.label) or operation

    def on(self, graph: Graph) -> OpContext:
        """Returns a context for the same call that works on another view of the graph."""
        return OpContext(self.operation, graph, self.program, self.name)

    def tensor(self, value: Any, dtypes: Collection[DType] = EVERY_DTYPE) -> Tensor:
        """Checks that an argument is a tensor of this graph, with one of `dtypes`."""
        tensor = check_tensor(self.graph, value, self.label)
        if tensor.dtype not in dtypes:
            message = f"{label_of(tensor)} is {tensor.dtype}, but must be {either(dtypes)}"
            if tensor.dtype in EVERY_DTYPE or is_fp8(tensor.dtype):
                message += "; convert it with ops.cast"
            raise self.error(message)
        return tensor

    def output(self, out: Any, dtype: DType, shape: tuple[int, ...]) -> Tensor | None:
        """Checks that the user's `out`, if there is one, can hold the result."""
        if out is None:
            return None
        tensor = check_tensor(self.graph, out, self.label)
        if (tensor.dtype, tensor.shape) != (dtype, shape):
            raise self.error(f"the result is {dtype}{list(shape)}, but out is {tensor!r}")
        return tensor

    def result_shape(self, inputs: list[Tensor], out: Any) -> Shape:
        """Returns the shape of an element-wise result: that of `out`, if the inputs can fill it."""
        shape = self.broadcast_shape(inputs)
        return out.shape if isinstance(out, Tensor) and _broadcasts(shape, out.shape) else shape

    def gradient(self, value: Any, dtype: DType, shape: Shape) -> Tensor:
        """Checks that an argument is the gradient at a result of this dtype and shape."""
        tensor = self.tensor(value, [dtype])
        if tensor.shape != shape:
            raise self.error(f"the gradient needs the result's shape, {shape}, unlike {tensor!r}")
        return tensor

    def require_room(self, what: str, size: int) -> None:
        """Refuses bytes that are far too many for the tiles, before work that grows with them."""
        available = self.graph.num_tiles * self.target.memory_bytes
        if size > max(available, _MOST_BYTES_PROFILED):
            raise OutOfMemory(
                f"{self.label}: {what} would take {size:,} bytes, and the tiles hold {available:,}"
            )

    def step_name(self, step: str) -> str:
        return self.name if step == self.operation else f"{self.name}/{step}"

    def shape_of(self, array: Shaped) -> Shape:
        return array.shape

    def describe(self, array: Shaped) -> str:
        return repr(array)

    def place_result(
        self, inputs: list[Tensor], out: Tensor | None, dtype: DType, shape: Shape
    ) -> tuple[Tensor, Shares]:
        """Follows the first well-mapped tensor of the result's size, or else maps linearly."""
        size = math.prod(shape)
        candidates = [each for each in (out, *inputs) if each is not None and each.size == size]
        shares = next(filter(None, (own_shares(self.graph, each) for each in candidates)), None)
        if shares is None:
            shares = linear_shares(self.graph, size, dtype)
        if out is None:
            out = shares.add_variable(self.graph, dtype, shape, self.name)
        return out, shares

    def place_beside(self, result: Tensor, partition: Shares, dtype: DType) -> Tensor:
        return partition.add_variable(self.graph, dtype, result.shape, self.name)

    def connect(self, tensor: Tensor, out: Tensor, partition: Shares) -> Operand:
        spread = tensor.broadcast_to(out.shape)
        if tensor is out or (tensor.dtype == out.dtype and _same_elements(spread, out)):
            return Operand("output", tensor.dtype)
        # A view that the user broadcast has no stride along those axes either.
        varying = [
            n > 1 and s != 0 for n, s in zip(out.shape, view_of(spread).strides, strict=True)
        ]
        leading = max((axis + 1 for axis, varies in enumerate(varying) if varies), default=0)
        distinct = spread[(..., *[0] * (out.ndim - leading))]
        if not leading:
            return Operand("scalar", tensor.dtype, distinct)
        if out.size > max(distinct.size, _MAX_EXCHANGED_SINGLY):
            spread = self._repeat(distinct, out.size // distinct.size, partition)
        return Operand("vector", tensor.dtype, partition.regions(spread))

    def _repeat(self, source: Tensor, period: int, shares: Shares) -> Tensor:
        """Repeats each element `period` times, on the tiles that will use it if that is easy."""
        size = source.size * period
        if len(shares.begin) > len(shares.tiles):
            shares = linear_shares(self.graph, size, source.dtype)
        out = shares.add_variable(self.graph, source.dtype, (size,), f"{self.name}/broadcast")
        needed = Regions.slices(source, shares.begin // period, ceil_div(shares.end, period))
        vertex = repeat_vertex(
            needed, shares.regions(out), source.dtype, shares.counts, period, shares.begin % period
        )
        self.execute(vertex, shares.tiles, "broadcast")
        return out


def _broadcasts(shape: Shape, to: Shape) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(length in (1, other) for length, other in pairs)


def _same_elements(first: Tensor, second: Tensor) -> bool:
    one, other = view_of(first), view_of(second)
    steps = zip(one.shape, one.strides, other.strides, strict=True)
    alike = all(length == 1 or mine == theirs for length, mine, theirs in steps)
    return alike and one.source is other.source and one.offset == other.offset
