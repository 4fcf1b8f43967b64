"""Turns copies within tiles into descriptors for the copy codelet, `_kernels/graph/copy.S`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ipusim._abi.memory import element_bounds
from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.target import WORKERS
from ipusim._graph.compiler.linking import COPY
from ipusim._graph.compiler.storage import Moves, Storage
from ipusim._graph.ir.runs import (
    OFFSET_BITS,
    OFFSET_MASK,
    Flags,
    Integers,
    Runs,
    expand,
    firsts,
    integers,
    join,
    offsets_within,
    starts_of,
)

_DESCRIPTOR_WORDS = 6
MAX_REPEATS = 4095  # A `rpt` on the first chips counts no higher.
_MAX_ROW_BYTES = MAX_REPEATS * 4 & -8
# A shorter piece is not split between workers, or into 8-byte units and the rest.
_MIN_SPLIT_BYTES = 32
_PIECE_COST = 8  # In balancing the workers, a piece costs as much as this many bytes.
_MAX_PERIOD = 64
_SAMPLE = 2048


class _Handler(NamedTuple):
    """Describes a loop of the codelet. A `rows` loop reads `lead` bytes beyond each row."""

    name: str
    unit: int
    rows: bool
    lead: int = 0


_HANDLERS = (
    _Handler("rows_64", 8, True),
    _Handler("rows_rolled", 8, True),
    _Handler("rows_32", 4, True),
    *(_Handler(f"rows_shifted_{shift}", 4, True, lead=4) for shift in (1, 2, 3)),
    _Handler("each_64", 8, False),
    _Handler("each_32", 4, False),
    *(_Handler(f"each_16_at_{at}", 2, False) for at in (0, 2)),
    *(_Handler(f"each_8_at_{at}", 1, False) for at in range(4)),
)
_ROWS_64, _ROWS_ROLLED, _ROWS_32, _EACH_64, _EACH_32, _EACH_16, _EACH_8 = 0, 1, 2, 6, 7, 8, 10


class _Pieces(NamedTuple):
    sources: Integers
    destinations: Integers
    sizes: Integers
    lists: Integers  # Each worker of each tile has one list.

    def where(self, which: Flags | Integers) -> _Pieces:
        return _Pieces(*(column[which] for column in self))


class _Descriptors(NamedTuple):
    sources: Integers
    destinations: Integers
    sizes: Integers
    lists: Integers
    handlers: Integers
    repeats: Integers
    source_strides: Integers
    destination_strides: Integers


class Transposes(NamedTuple):
    """Lists blocks to transpose, in order of tile. Each lies by columns, and is to lie by rows.

    A column has room for `tall` elements, and a row for `wide`. Both are whole words.
    """

    sources: Integers
    destinations: Integers
    heights: Integers
    widths: Integers
    tall: int
    wide: int
    itemsize: int


class LocalCopies:
    """Plans the work of one copy vertex on each of `tiles`."""

    def __init__(self, storage: Storage, name: str, work: Moves | Transposes) -> None:
        self._storage = storage
        if isinstance(work, Moves):
            self.tiles, pieces = _split_among_workers(storage, work)
            parts = [_describe(*part) for part in _by_handler(pieces) if len(part[1])]
        else:
            self.tiles, ranks = np.unique(storage.tile_at(work.sources), return_inverse=True)
            parts = list(_describe_transposes(work, ranks))
        columns = [join(column) for column in zip(*parts, strict=True)]
        order = np.argsort(_Descriptors(*columns).lists, kind="stable")
        places = (column[order] for column in columns[:2])
        # Descriptors may be many, and all but their places fit 32 bits.
        rest = (column[order].astype(np.int32) for column in columns[2:])
        self._descriptors = _Descriptors(*places, *rest)
        counts = np.bincount(self._descriptors.lists, minlength=len(self.tiles) * WORKERS)
        # Equally long lists start at the same addresses, which keeps tiles in lockstep.
        self.list_bytes = (counts * _DESCRIPTOR_WORDS + 1) * 4
        _, self.lists = storage.add_block(
            f"{name}/descriptors", "copyDescriptor", self.tiles.repeat(WORKERS), self.list_bytes
        )

    def states(self) -> np.ndarray:
        """Returns each vertex's state, which is the address of each worker's list."""
        addresses = self._storage.address_at(self.lists).astype("<u4")
        return addresses.view(np.uint8).reshape(len(self.tiles), -1)

    def encode(self, symbols: Mapping[str, int]) -> np.ndarray:
        """Returns the bytes of all the lists, end to end."""
        places_from, places_to, sizes, lists, kinds, repeats, strides_from, strides_to = map(
            integers, self._descriptors
        )
        sources, destinations = map(self._storage.address_at, (places_from, places_to))
        units, by_rows, leads = integers([handler[1:] for handler in _HANDLERS])[kinds].T
        handlers = integers([symbols[f"{COPY}_{handler.name}"] for handler in _HANDLERS])[kinds]
        counts = np.where(by_rows, sizes // units, repeats)
        steps_from = np.where(by_rows, strides_from - sizes - leads, strides_from // units)
        steps_to = np.where(by_rows, strides_to - sizes, strides_to // np.maximum(units, 4))

        counts[kinds == _ROWS_ROLLED] -= 2
        paced = (kinds == _ROWS_64) & (counts > 3) & self._apart(sources, destinations)
        handlers[paced] = symbols[f"{COPY}_rows_paced"]
        counts[paced] -= 1
        steps_from[paced], steps_to[paced] = strides_from[paced] - 8, strides_to[paced]

        sources = np.where(leads, sources & -4, sources)
        fields = (handlers, sources, destinations & -4, counts | (repeats - 1) << 16)
        words = np.zeros(int(self.list_bytes.sum()) // 4, "<u4")
        at = np.arange(len(lists)) * _DESCRIPTOR_WORDS + lists
        for index, column in enumerate((*fields, steps_from, steps_to)):
            words[at + index] = column & 0xFFFFFFFF
        return words.view(np.uint8)

    def _apart(self, sources: Integers, destinations: Integers) -> Flags:
        """Returns whether a descriptor's two ends share no memory element."""
        described, bounds = self._descriptors, []
        for first, strides in (
            (sources, described.source_strides),
            (destinations, described.destination_strides),
        ):
            last = first + strides * (described.repeats - 1)
            start, end = np.minimum(first, last), np.maximum(first, last) + described.sizes
            bounds.append(element_bounds(self._storage.contents.target, start, end))
        (source_start, source_end), (destination_start, destination_end) = bounds
        apart: Flags = (source_end <= destination_start) | (destination_end <= source_start)
        return apart


def _split_among_workers(storage: Storage, moves: Moves) -> tuple[Integers, _Pieces]:
    """Gives each worker a range of its tile's destinations, cut at multiples of 8 bytes."""
    moves = moves.where(np.argsort(moves.destinations, kind="stable"))
    moves = moves.where(np.argsort(storage.tile_at(moves.destinations), kind="stable"))
    tiles = storage.tile_at(moves.destinations)
    ranks = np.cumsum(firsts(moves.destinations >> OFFSET_BITS))
    keys = (ranks << OFFSET_BITS) + (moves.destinations & OFFSET_MASK)
    costs = moves.sizes + _PIECE_COST
    before, heads = starts_of(costs), np.flatnonzero(firsts(tiles))
    shares = np.add.reduceat(costs, heads)[:, None] * np.arange(WORKERS) // WORKERS
    marks = (before[heads, None] + shares).ravel()
    rows = np.searchsorted(before, marks, "right") - 1
    into = np.minimum(marks - before[rows], moves.sizes[rows] - 1)
    cuts = keys[rows] + np.where(moves.sizes[rows] > _MIN_SPLIT_BYTES, into, 0) & -8
    (starts, sizes, rows), lists = Runs(keys, moves.sizes, np.arange(len(keys))).cut(cuts)
    into = starts - keys[rows]
    pieces = _Pieces(moves.sources[rows] + into, moves.destinations[rows] + into, sizes, lists)
    return tiles[heads], pieces.where(sizes > 0)


def _by_handler(pieces: _Pieces) -> Iterator[tuple[_Pieces, Integers]]:
    """Cuts pieces into the widest units that their alignment allows, with each one's handler.

    Heads, bodies and tails come separately, because each of the three has a regular stride.
    """
    sources, destinations, sizes, _ = pieces
    skews = (sources - destinations) % 8
    whole = (destinations | sizes) % 8 == 0
    wide = (skews == 0) & (whole | (sizes >= _MIN_SPLIT_BYTES))
    # Rolling saves half as much as an aligned loop does, so it takes a longer piece to pay.
    wide |= (skews == 4) & (sizes >= np.where(whole, 1, 2) * _MIN_SPLIT_BYTES)
    head, body, tail = _trim(pieces.where(wide), 8)
    body = _chop(body, _MAX_ROW_BYTES)
    aligned, single = body.sources % 8 == 0, body.sizes == 8
    choices = [aligned & single, aligned, single]
    yield body, np.select(choices, [_EACH_64, _ROWS_64, _ROWS_32], _ROWS_ROLLED)
    for rest in (pieces.where(~wide), head, tail):
        if not len(rest.sizes):
            continue
        first, words, last = _trim(rest, 4)
        words = _chop(words, _MAX_ROW_BYTES)
        shifts = words.sources % 4
        yield words, np.where((words.sizes == 4) & (shifts == 0), _EACH_32, _ROWS_32 + shifts)
        for part in (first, last):
            even = (part.sources | part.destinations | part.sizes) % 2 == 0
            halves, singles = part.where(even), _chop(part.where(~even), 1)
            yield halves, _EACH_16 + halves.destinations % 4 // 2
            yield singles, _EACH_8 + singles.destinations % 4


def _trim(pieces: _Pieces, unit: int) -> list[_Pieces]:
    """Splits pieces into a head, the whole units of the destination, and a tail."""
    sources, destinations, sizes, lists = pieces
    head = np.minimum(round_up(destinations, unit) - destinations, sizes)
    body = (sizes - head) & -unit
    parts = ((0, head), (head, body), (head + body, sizes - head - body))
    return [
        _Pieces(sources + skip, destinations + skip, size, lists).where(size > 0)
        for skip, size in parts
    ]


def _chop(pieces: _Pieces, longest: int) -> _Pieces:
    if not (pieces.sizes > longest).any():
        return pieces
    rows, steps = expand(ceil_div(pieces.sizes, longest))
    sources, destinations, sizes, lists = pieces.where(rows)
    skip = steps * longest
    return _Pieces(sources + skip, destinations + skip, np.minimum(sizes - skip, longest), lists)


def _describe(pieces: _Pieces, handlers: Integers) -> _Descriptors:
    """Folds pieces at regular strides into one descriptor."""
    groups = pieces.lists * len(_HANDLERS) + handlers
    order = np.argsort(groups, kind="stable")
    heads = _series(pieces.where(order), groups[order])
    if len(heads) > max(len(order) // 16, 16 * len(np.unique(groups[order[heads]]))):
        # A short pattern that repeats, like a transpose with few columns: take it lane by lane.
        period = _period(pieces.where(order[:_SAMPLE]))
        lanes = offsets_within(groups[order], np.ones_like(order)) % period
        by_lane = order[np.argsort(groups[order] * period + lanes, kind="stable")]
        fewer = _series(pieces.where(by_lane), groups[by_lane])
        if len(fewer) < len(heads):
            order, heads = by_lane, fewer
    repeats = np.diff(heads, append=len(order))
    first, second = order[heads], order[heads + (repeats > 1)]
    strides = (column[second] - column[first] for column in pieces[:2])
    return _Descriptors(*pieces.where(first), handlers[first], repeats, *strides)


def _describe_transposes(blocks: Transposes, ranks: Integers) -> Iterator[_Descriptors]:
    """Deals the rows out to the workers. A descriptor fills the same bytes of each word of a row.

    `ranks` says which of the vertices has each block.
    """
    size = blocks.itemsize
    per_word = max(4 // size, 1)
    first_handler = {8: _EACH_64, 4: _EACH_32, 2: _EACH_16, 1: _EACH_8}[size]
    block, row = expand(blocks.heights)
    for lane in range(per_word):
        repeats = ceil_div(blocks.widths[block] - lane, per_word)
        columns = np.broadcast_arrays(
            blocks.sources[block] + (lane * blocks.tall + row) * size,
            blocks.destinations[block] + (row * blocks.wide + lane) * size,
            size,
            ranks[block] * WORKERS + row % WORKERS,
            first_handler + lane,
            repeats,
            per_word * blocks.tall * size,
            per_word * size,
        )
        yield _Descriptors(*(column[repeats > 0] for column in columns))


def _series(pieces: _Pieces, groups: Integers) -> Integers:
    """Returns where each series of equal pieces at constant strides begins."""
    sources, destinations, sizes, _ = pieces
    forced = firsts(groups, sizes, sources >> OFFSET_BITS, destinations >> OFFSET_BITS)
    bends = np.zeros(len(sizes), bool)
    bends[2:] = (np.diff(sources, 2) != 0) | (np.diff(destinations, 2) != 0)
    bends[1:] &= ~forced[1:] & ~forced[:-1]
    # The second piece of a series sets its strides, so of bends in a row every other one counts.
    index = np.arange(len(sizes))
    new = forced | bends & ((index - np.maximum.accumulate(np.where(bends, 0, index))) % 2 == 1)
    return np.flatnonzero((index - np.maximum.accumulate(index * new)) % MAX_REPEATS == 0)


def _period(sample: _Pieces) -> int:
    """Returns the distance at which pieces most often have constant strides."""

    def regularity(lag: int) -> float:
        straight = [
            column[2 * lag :] - 2 * column[lag:-lag] + column[: -2 * lag] == 0
            for column in sample[:2]
        ]
        return float((straight[0] & straight[1]).sum())

    return max(range(1, min(_MAX_PERIOD, len(sample.sizes) // 2) + 1), key=regularity, default=1)
