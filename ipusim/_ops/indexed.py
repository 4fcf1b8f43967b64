"""Gathers and scatters the rows of a table at indices that are known only at run time.

An exchange is fixed when the graph is compiled, so the indices go to the table. Each tile holds a
narrow band of its columns, and answers every index. Where the rows are cut into parts too, a second
step chooses among the parts' answers.
"""

from __future__ import annotations

import math

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.errors import UsageError
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers, integers
from ipusim._graph.ir.tiling import check_tensor, map_regions, target_of
from ipusim._library.indexed import Indices, Table, choose_vertex, gather_vertex, scatter_vertex
from ipusim._library.kernel import INTEGERS, NUMBERS, PACK_BYTES
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import Boxes
from ipusim.graph import Graph, Sequence, Tensor, concat

# A narrower band makes less work for each index, but cuts the table into more intervals.
_BAND_BYTES = 32
# Another part adds a message to every tile's choice, which less of a table does not repay.
_MIN_PART_BYTES = 16384
# A tile takes at least this many indices, if they are shared out.
_MIN_INDICES = 12
# The indices of one pass, and their rows, may take this share of a tile's memory.
_PASS_SHARE = 1 / 10


def map_tensor_for_gather(graph: Graph, table: Tensor) -> None:
    """Maps a table so that `gather` and `scatter_add` use it where it lies, at any indices."""
    label = "ops.map_tensor_for_gather"
    if not isinstance(graph, Graph):
        raise UsageError(f"{label} needs a Graph, not {type(graph).__name__}")
    if not check_tensor(graph, table, label).ndim:
        raise UsageError(f"{label}: {table!r} has no rows")
    if table.size:
        layout = _Layout(graph, table)
        map_regions(graph, layout.regions, layout.boxes.tiles)


def gather(
    graph: Graph, table: Tensor, indices: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """Returns `table[indices]`. An index outside the table takes the nearest row."""
    op = OpContext("gather", graph, program, name)
    table, indices = _check(op, op.tensor(table), indices)
    shape = (*indices.shape, *table.shape[1:])
    if 0 in shape:
        return graph.add_variable(table.dtype, shape, op.name)
    if not table.size:
        raise op.error(f"{table!r} has no rows to take")
    layout, listed = _Layout(graph, table), indices.flatten()
    copies = graph.num_tiles // len(layout.boxes.tiles) if layout.is_small else 1
    passes = layout.passes(len(listed), copies)
    return concat([_gather(op, layout, listed[each], copies) for each in passes]).reshape(shape)


def scatter_add(
    graph: Graph, table: Tensor, indices: Tensor, updates: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """Adds `updates` to `table[indices]` in place, as `np.add.at` does. Returns the table.

    An index outside the table is skipped.
    """
    op = OpContext("scatter_add", graph, program, name)
    table, indices = _check(op, op.tensor(table, NUMBERS), indices)
    updates, shape = op.tensor(updates, [table.dtype]), (*indices.shape, *table.shape[1:])
    try:
        updates = updates.broadcast_to(shape)
    except UsageError:
        raise op.error(f"the updates must broadcast to {shape}, unlike {updates!r}") from None
    if not table.size or not indices.size:
        return table
    layout, listed = _Layout(graph, table), indices.flatten()
    boxes, rows = layout.boxes, updates.reshape(1, len(listed), -1)
    for each in layout.passes(len(listed), 1):
        begin, end = (np.full(len(boxes.tiles), edge) for edge in (each.start, each.stop))
        bands = boxes.with_rows(begin, end, len(listed)).regions(rows)
        chosen = layout.indices(listed, begin, end)
        vertex = scatter_vertex("add", layout.held(boxes.tiles), chosen, bands, op.target)
        op.execute(vertex, boxes.tiles, "scatter_add")
    return table


def _check(op: OpContext, table: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    if not table.ndim:
        raise op.error(f"{table!r} has no rows")
    indices = op.tensor(indices, INTEGERS)
    row_bytes = math.prod(table.shape[1:]) * table.dtype.itemsize
    op.require_room(f"the rows at {indices!r}", indices.size * row_bytes)
    return table, indices


class _Layout:
    """Cuts a table into `parts` of `height` rows and bands of `width` columns, one box a tile."""

    def __init__(self, graph: Graph, table: Tensor) -> None:
        self.dtype, self.rows = table.dtype, len(table)
        self.columns, tiles, item = table.size // self.rows, graph.num_tiles, table.dtype.itemsize
        bands = ceil_div(self.columns * item, _BAND_BYTES)
        if tiles < 4 * bands:  # With so few parts, wider bands leave fewer tiles empty.
            bands = tiles // ceil_div(tiles, bands)
        self.width = min(round_up(ceil_div(self.columns, bands), PACK_BYTES // item), self.columns)
        self.bands = ceil_div(self.columns, self.width)
        least = _MIN_PART_BYTES // (self.width * item)
        self.height = min(max(ceil_div(self.rows, tiles // self.bands), least), self.rows)
        self.parts = ceil_div(self.rows, self.height)
        self.is_small = self.rows * self.width * item <= _MIN_PART_BYTES
        self.boxes = Boxes.covering((1, self.rows, self.columns), (1, self.height, self.width))
        self.regions = self.boxes.regions(table.reshape(1, self.rows, self.columns))
        self._most_indices = int(target_of(graph).memory_bytes * _PASS_SHARE) // (
            self.width * item + 4
        )

    def passes(self, count: int, copies: int) -> list[slice]:
        """Cuts the indices into as many as fit the tiles at once."""
        step = ceil_div(count, ceil_div(count, max(self._most_indices, 1) * copies))
        return [slice(begin, min(begin + step, count)) for begin in range(0, count, step)]

    def held(self, boxes: Integers) -> Table:
        """Returns the table as the vertices see it, which work on these boxes."""
        _, rows, columns = (each[boxes] for each in self.boxes.shape)
        first = self.boxes.lower[boxes, 1]
        return Table(self.regions.take(boxes), self.dtype, rows, columns, first)

    def indices(self, listed: Tensor, begin: Integers, end: Integers) -> Indices:
        """Returns a slice of the indices for each vertex."""
        return Indices(Regions.slices(listed, begin, end), listed.dtype, end - begin, self.rows)


def _gather(op: OpContext, layout: _Layout, listed: Tensor, copies: int) -> Tensor:
    """Gathers rows in one pass. A small table is copied to up to `copies` sets of tiles."""
    graph, count = op.graph, len(listed)
    share = max(ceil_div(count, copies), _MIN_INDICES)
    boxes = Boxes.covering((layout.parts, count, layout.columns), (1, share, layout.width))
    answers = boxes.add_variable(graph, layout.dtype, boxes.upper[-1].tolist(), op.name)
    part, begin, column = boxes.lower.T
    table = layout.held(part * layout.bands + column // layout.width)
    chosen = layout.indices(listed, begin, boxes.upper[:, 1])
    vertex = gather_vertex(table, chosen, boxes.regions(answers), op.target)
    op.execute(vertex, boxes.tiles, "gather")
    return answers[0] if layout.parts == 1 else _choose(op, layout, listed, answers)


def _choose(op: OpContext, layout: _Layout, listed: Tensor, answers: Tensor) -> Tensor:
    """Picks from [parts, indices, columns] the answer of the part that holds each index."""
    shape = (1, *answers.shape[1:])
    share = round_up(ceil_div(len(listed), layout.parts), 2)
    boxes = Boxes.covering(shape, (1, share, layout.width))
    out = boxes.add_variable(op.graph, layout.dtype, shape, op.name)
    stacks = Boxes(boxes.lower, boxes.upper * integers([layout.parts, 1, 1]))
    parts = Table(stacks.regions(answers), layout.dtype, layout.parts, boxes.shape[2])
    chosen = layout.indices(listed, boxes.lower[:, 1], boxes.upper[:, 1])
    vertex = choose_vertex(parts, chosen, layout.height, boxes.regions(out), op.target)
    op.execute(vertex, boxes.tiles, "choose")
    return out[0]
