"""Computes running totals along an axis."""

from __future__ import annotations

from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import BOOL, INT32, NUMBERS
from ipusim._library.scan import scan_vertex
from ipusim._library.window import total_dtype
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import split_boxes, split_shape, useful_tiles
from ipusim._ops.reduce import combine_axes
from ipusim.graph import Graph, Sequence, Tensor, concat

# An axis up to this length is scanned sooner by one worker than in three steps by many.
_MAX_SERIAL_ROWS = 256
_MIN_BLOCK_ROWS = 32


def cumsum(graph: Graph, x: Tensor, axis: int, program: Sequence, name: str = "") -> Tensor:
    """Returns the running sums along `axis`. Floats are added in single precision."""
    op = OpContext("cumsum", graph, program, name)
    x = op.tensor(x, [*NUMBERS, BOOL])
    axis, dtype = op.axis(axis, x), INT32 if x.dtype == BOOL else x.dtype
    if not x.size:
        return graph.add_variable(dtype, x.shape, op.name)
    planes = op.cast(x, total_dtype(x.dtype)).reshape(split_shape(x.shape, axis, axis))
    return op.cast(_scan(op, planes), dtype).reshape(x.shape)


def _scan(op: OpContext, x: Tensor) -> Tensor:
    """Scans (planes, rows, columns). A long axis goes in blocks, each from the total before."""
    planes, rows, columns = x.shape
    count = min(WORKERS * op.graph.num_tiles // (planes * columns), rows // _MIN_BLOCK_ROWS)
    if rows <= _MAX_SERIAL_ROWS or count < 2:
        return _scan_in_one_step(op, x)
    height = ceil_div(rows, count)
    count, zero = ceil_div(rows, height), x.dtype.type(0)
    padded = concat([x, op.fill(zero, (planes, count * height - rows, columns))], 1)
    blocks = padded.reshape(planes, count, height, columns)
    totals = combine_axes(op, blocks[:, :-1], [2], "add")[:, :, 0]
    before = concat([op.fill(zero, (planes, 1, columns)), _scan(op, totals)], 1)
    begun = concat([before[:, :, None], blocks], 2).reshape(-1, height + 1, columns)
    return _scan_in_one_step(op, begun)[:, 1:].reshape(planes, -1, columns)[:, :rows]


def _scan_in_one_step(op: OpContext, x: Tensor) -> Tensor:
    planes, rows, columns = x.shape
    tiles = useful_tiles(op.graph, x.size, x.dtype)
    boxes = split_boxes((planes, 1, columns), x.dtype, tiles, lambda _: rows)
    boxes = boxes.with_rows(boxes.lower[:, 1], boxes.upper[:, 1] * rows, rows)
    out = boxes.add_variable(op.graph, x.dtype, x.shape, op.name)
    given, totals = boxes.regions(x), boxes.regions(out)
    op.execute(
        scan_vertex("add", given, totals, x.dtype, boxes.shape, op.target), boxes.tiles, "scan"
    )
    return out
