"""Begins a reduction on the tiles that hold its operand, so that the operand does not move.

A tile's interval of the operand is whole units, which are planes or else rows, between two cut
ones. Only the cut units are gathered.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.target import WORKERS
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers, expand, offsets_within, starts_of
from ipusim._graph.ir.tiling import map_regions
from ipusim._library.kernel import PACK_BYTES
from ipusim._library.window import Windows, neutral, total_dtype, window_vertex
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import own_shares
from ipusim.graph import Tensor, concat

# Shorter intervals are gathered sooner than the further step that this way may need.
_MIN_INTERVAL_BYTES = 1024
# With fewer units in an interval, too much of the operand lies in cut ones.
_MIN_UNITS = 4
_MIN_WINDOW = 8


class _Spans(NamedTuple):
    """Cuts a row of units into spans, in order, and gives each to a tile."""

    begin: Integers
    end: Integers
    tiles: Integers


def combine_resident(op: OpContext, x: Tensor, operation: str) -> Tensor | None:
    """Combines (planes, rows, columns) to few rows, or returns None if `x` is not well placed."""
    shares, (_, rows, columns) = own_shares(op.graph, x), x.shape
    if shares is None or len(shares.begin) > 2 * len(shares.tiles):
        return None
    typical = x.size // len(shares.begin)
    if typical * x.dtype.itemsize < _MIN_INTERVAL_BYTES:
        return None
    order = np.argsort(shares.begin)
    intervals = _Spans(shares.begin[order], shares.end[order], shares.tiles[shares.owner[order]])
    if typical >= _MIN_UNITS * rows * columns:
        return _by_planes(op, x, operation, _in_units(intervals, rows * columns, x.size))
    if typical >= _MIN_UNITS * columns:
        return _by_rows(op, x, operation, _in_units(intervals, columns, rows * columns))
    return None


def _in_units(intervals: _Spans, unit: int, period: int) -> _Spans:
    """Returns spans of whole units and of single cut ones, none across a multiple of `period`."""
    size = int(intervals.end[-1])
    edges = [
        intervals.end // unit,
        ceil_div(intervals.end, unit),
        np.arange(0, size, period) // unit,
    ]
    cuts = np.unique(np.concatenate(edges))
    holders = np.searchsorted(intervals.begin, cuts[:-1] * unit, "right") - 1
    return _Spans(cuts[:-1], cuts[1:], intervals.tiles[holders])


def _by_planes(op: OpContext, x: Tensor, operation: str, spans: _Spans) -> Tensor:
    planes, rows, _ = x.shape
    counts = spans.end - spans.begin
    given = Regions.slices(x, *(edge * (x.size // planes) for edge in spans[:2]))
    totals = _combine(op, x, operation, given, (counts, rows), Windows(1, rows, rows), spans.tiles)
    return totals[:, None]


def _by_rows(op: OpContext, x: Tensor, operation: str, spans: _Spans) -> Tensor:
    planes, rows, columns = x.shape
    lengths, pack = spans.end - spans.begin, PACK_BYTES // x.dtype.itemsize
    pieces = ceil_div(WORKERS, ceil_div(columns, pack))
    size = round_up(max(ceil_div(int(lengths.max()), pieces), _MIN_WINDOW), pack)
    windows = Windows(ceil_div(lengths, size), size, size)
    given = Regions.slices(x, spans.begin * columns, spans.end * columns)
    totals = _combine(op, x, operation, given, (1, lengths), windows, spans.tiles)

    # The planes with fewer totals than the others are filled up with what changes none.
    owners = (spans.begin // rows)[expand(windows.count)[0]]
    slots = offsets_within(owners, np.ones_like(owners))
    chosen = np.full((planes, slots.max() + 1), len(totals))
    chosen[owners, slots] = np.arange(len(totals))
    if chosen.size > len(totals):
        totals = concat([totals, op.fill(neutral(operation, totals.dtype), (1, columns))])
    return totals[chosen]


def _combine(
    op: OpContext,
    x: Tensor,
    operation: str,
    given: Regions,
    sizes: tuple[Integers | int, Integers | int],
    windows: Windows,
    tiles: Integers,
) -> Tensor:
    """Runs a vertex on (planes, rows) of each region, and returns all their rows of totals."""
    columns, counts = x.shape[2], sizes[0] * windows.count
    out = op.graph.add_variable(total_dtype(x.dtype), (int(counts.sum()), columns), op.name)
    begin = starts_of(counts) * columns
    totals = Regions.slices(out, begin, begin + counts * columns)
    map_regions(op.graph, totals, tiles)
    vertex = window_vertex(operation, given, x.dtype, (*sizes, columns), windows, totals)
    op.execute(vertex, tiles, operation)
    return out
