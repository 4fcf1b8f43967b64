"""Maps and sums functions over (planes, rows, columns), with a block of one plane to a worker.

Operands are floats with three axes, each of which has the full length or length 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.target import WORKERS
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers, integers
from ipusim._graph.ir.tiling import map_regions
from ipusim._library.blocks import COLUMNS, ROWS, BlockBuffer, block_vertex
from ipusim._library.fused import ElementFunction
from ipusim._library.kernel import FLOAT32, DType
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import Boxes, worker_tiles
from ipusim._ops.reduce import combine_axes
from ipusim.graph import Tensor

# Fewer elements than this do not repay a worker's start.
_MIN_ELEMENTS = 16
# Up to this many partial sums of a row are cheaper to add where they are used than in a step.
_MAX_TERMS = 48
_STEP_ELEMENTS = 64  # Such a step takes as long as a worker does for this many elements.
# A narrower strip is gathered in shorter messages, and a lower one leaves more partial sums.
_STRIP_COLUMNS, _MIN_STRIP_ROWS = 16, 8
_GRAIN = 4  # A block starts at a multiple of 8 bytes in its row.


class RowSums(NamedTuple):
    """Stands, as an operand, for the sums over the last axis of `terms`."""

    terms: Tensor


Operand = Tensor | RowSums


def map_blocks(
    op: OpContext,
    step: str,
    function: ElementFunction,
    operands: Sequence[Operand],
    dtypes: Sequence[DType],
) -> list[Tensor]:
    """Applies a function to each element, and rounds its results to the dtypes."""
    blocks = _Blocks(op, operands, tall=False)
    return blocks.run(step, function, dtypes, blocks.shape, blocks.boxes, {ROWS, COLUMNS})


def sum_rows(
    op: OpContext, step: str, function: ElementFunction, operands: Sequence[Operand], count: int
) -> list[RowSums]:
    """Sums each of a function's `count` results along each row."""
    blocks = _Blocks(op, operands, tall=False)
    partials = blocks.partial_sums(step, function, count, 2)
    if partials[0].shape[2] > _MAX_TERMS:
        partials = [combine_axes(op, each, [2], "add") for each in partials]
    return [RowSums(each) for each in partials]


def sum_columns(
    op: OpContext, step: str, function: ElementFunction, operands: Sequence[Operand], count: int
) -> list[Tensor]:
    """Sums each of a function's `count` results down each column, to (planes, 1, columns)."""
    partials = _Blocks(op, operands, tall=True).partial_sums(step, function, count, 1)
    return [each if each.shape[1] == 1 else combine_axes(op, each, [1], "add") for each in partials]


class _Blocks:
    """Cuts the operands' common shape into a box for each worker."""

    def __init__(self, op: OpContext, operands: Sequence[Operand], *, tall: bool) -> None:
        self._op, self._operands = op, operands
        self.shape = np.broadcast_shapes(*map(_shape_of, operands))
        planes, rows, columns = self.shape
        workers = max(WORKERS * op.graph.num_tiles // planes, 1)
        terms = sum(each.terms.shape[2] for each in operands if isinstance(each, RowSums))
        box = (
            _tall_box(rows, columns, workers) if tall else _wide_box(rows, columns, workers, terms)
        )
        self._box = integers([1, *box])
        self.boxes = Boxes.covering(self.shape, self._box)
        # Tiles that begin at the same columns can all take one message of an operand for columns.
        lines, pieces = planes * ceil_div(rows, box[0]), ceil_div(columns, box[1])
        slots = pieces if tall or pieces < WORKERS else round_up(pieces, WORKERS)
        self._tiles = worker_tiles(op.graph, lines * slots).reshape(lines, -1)[:, :pieces].ravel()

    def partial_sums(
        self, step: str, function: ElementFunction, count: int, axis: int
    ) -> list[Tensor]:
        """Returns tensors that have one sum for each block along the axis."""
        shape, lower, upper = (np.array(each) for each in (self.shape, *self.boxes))
        shape[axis] = ceil_div(shape[axis], self._box[axis])
        lower[:, axis] //= self._box[axis]
        upper[:, axis] = lower[:, axis] + 1
        axes = {ROWS if axis == 2 else COLUMNS}
        return self.run(step, function, [FLOAT32] * count, shape, Boxes(lower, upper), axes)

    def run(
        self,
        step: str,
        function: ElementFunction,
        dtypes: Sequence[DType],
        shape: Sequence[int] | Integers,
        boxes: Boxes,
        axes: set[str],
    ) -> list[Tensor]:
        """Adds the step, in which each worker writes its one of `boxes` in every result."""
        op = self._op
        outs = [op.graph.add_variable(dtype, tuple(shape), op.name) for dtype in dtypes]
        results = [BlockBuffer(boxes.regions(out), out.dtype, frozenset(axes)) for out in outs]
        for result in results:
            map_regions(op.graph, result.data, self._tiles)
        operands = [self._buffer(each) for each in self._operands]
        vertex = block_vertex(step, function, operands, results, self.boxes.shape[1:], op.target)
        op.execute(vertex, self._tiles, step)
        return outs

    def _buffer(self, operand: Operand) -> BlockBuffer:
        tensor = operand.terms if isinstance(operand, RowSums) else operand
        varies = integers(_shape_of(operand)) > 1
        lower, upper = self.boxes.lower * varies, np.where(varies, self.boxes.upper, tensor.shape)
        axes = frozenset(axis for axis, has in zip((ROWS, COLUMNS), varies[1:], strict=True) if has)
        terms = 1 if varies[2] else tensor.shape[2]
        return BlockBuffer(Regions.blocks(tensor, lower, upper), tensor.dtype, axes, terms)


def _shape_of(operand: Operand) -> tuple[int, ...]:
    return (*operand.terms.shape[:2], 1) if isinstance(operand, RowSums) else operand.shape


def _wide_box(rows: int, columns: int, workers: int, terms: int) -> tuple[int, int]:
    """Returns whole rows or a piece of one, which lie together in a row-major result."""
    if workers < 2 * rows or columns <= _MIN_ELEMENTS:
        return max(ceil_div(rows, workers), _MIN_ELEMENTS // (columns + terms)), columns
    pieces = min(workers // rows, max(_MAX_TERMS, columns // _STEP_ELEMENTS))
    if pieces > WORKERS:
        pieces -= pieces % WORKERS
    return 1, round_up(max(ceil_div(columns, pieces), _MIN_ELEMENTS), _GRAIN)


def _tall_box(rows: int, columns: int, workers: int) -> tuple[int, int]:
    """Returns a narrow strip, which leaves few partial sums of each column."""
    wanted = min(ceil_div(rows * columns, workers * _MIN_STRIP_ROWS), _STRIP_COLUMNS)
    width = round_up(max(ceil_div(columns, workers), wanted), _GRAIN)
    height = ceil_div(rows, workers // ceil_div(columns, width))
    return max(height, _MIN_STRIP_ROWS), width
