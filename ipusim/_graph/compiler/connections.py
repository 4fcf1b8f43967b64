"""Connects vertices' fields to tensors: in place where possible, and otherwise through buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ipusim._abi.layout import resolve_layout
from ipusim._abi.memory import element_bounds
from ipusim._base.arithmetic import round_up
from ipusim._base.errors import UsageError
from ipusim._graph.compiler.copy_causes import CopyCause, Rule
from ipusim._graph.compiler.liveness import Effects
from ipusim._graph.compiler.storage import AllocationConstraints, Moves, Storage
from ipusim._graph.ir.regions import Regions, RowLists
from ipusim._graph.ir.runs import (
    NOTHING,
    OFFSET_BITS,
    OFFSET_MASK,
    Flags,
    Integers,
    Runs,
    distinct,
    first_overlap,
    firsts,
    join,
    offsets_within,
    sums,
)
from ipusim._graph.ir.variables import replicate
from ipusim._graph.ir.vertices import Batch

_DEFAULT_ALIGN = 8


class Connection:
    """Connects one field of every vertex in a batch, in every replica.

    An edge is a vertex's data, or one row of it. The edges of vertex i start at `starts[i]`.
    Each that is not `in_place` has a buffer, because of its entry in `rules`.
    """

    def __init__(self, storage: Storage, batch: Batch, name: str, replicas: int) -> None:
        self.batch, self.name, self.pointer = batch, name, batch.pointers[name]
        pointer, target = self.pointer, storage.contents.target
        self.itemsize = pointer.dtype.itemsize if pointer.dtype else 1
        self.layout = resolve_layout(
            name,
            pointer.layout,
            nested=pointer.nested,
            align=pointer.align,
            itemsize=self.itemsize,
            target=target,
        )
        self.align = max(self.layout.align, pointer.align or _DEFAULT_ALIGN)
        if self.align > target.memory_bytes:
            raise UsageError(f"field {name!r}: no address on a tile has align={self.align}")
        self.below = self.layout.data_limit(target)
        self.runs, counts = _edges(batch.values[name], len(batch.tiles) // replicas)
        self.runs = replicate(self.runs, replicas, int(counts.sum()))
        counts = np.tile(counts, replicas)
        self.starts = np.append(0, np.cumsum(counts))
        self.vertices = np.repeat(np.arange(len(counts)), counts)
        self.tiles = batch.tiles[self.vertices]
        self.sizes = sums(self.runs.owners, self.runs.sizes, len(self.tiles))
        self.pieces = storage.locate(self.runs)
        self.places = np.zeros(len(self.tiles), np.int64)
        self.in_place = np.zeros(len(self.tiles), bool)
        self.rules = np.full(len(self.tiles), Rule.NOT_CONTIGUOUS, np.int8)
        if pointer.address is not None:
            self.rules[:] = Rule.PINNED
        elif self.below != target.memory_end:
            self.rules[:] = Rule.POINTER_REACH
        else:
            self._find_in_place(storage)
        if pointer.executable:
            self.below = min(self.below, target.interleaved_base)

    def describe(self, edge: int) -> str:
        """Names the field and the vertex of an edge, for a message."""
        return f"field {self.name!r} of {self.batch.describe(int(self.vertices[edge]))}"

    def runs_of(self, edges: Flags) -> Runs:
        """Returns the bytes of variables that some edges cover."""
        return self.runs if edges.all() else self.runs.where(edges[self.runs.owners])

    def require_buffers(self, edges: Flags | Integers, rule: Rule) -> None:
        """Gives up using some edges in place."""
        self.in_place[edges], self.rules[edges] = False, rule

    def copy_causes(self, storage: Storage) -> Iterator[CopyCause]:
        """Yields what the buffers take within tiles and between them, rule by rule."""
        places, sizes, edges = self.pieces
        far = sums(edges, sizes * (storage.tile_at(places) != self.tiles[edges]), len(self.tiles))
        near = (self.sizes - far) * ~self.in_place
        rules = np.where(far, np.where(near, Rule.PARTLY_OTHER_TILE, Rule.OTHER_TILE), self.rules)
        for is_exchanged, moved in ((False, near), (True, far)):
            for rule in np.flatnonzero(np.bincount(rules, moved)).tolist():
                chosen = np.flatnonzero((rules == rule) & (moved > 0))
                start = self.runs.starts[np.argmax(self.runs.owners == chosen[0])]
                yield CopyCause(
                    Rule(rule),
                    is_exchanged,
                    size=int(moved[chosen].sum()),
                    tile=int(self.tiles[chosen[0]]),
                    field=self.name,
                    codelet=self.batch.codelet,
                    variable=storage.contents.variable_at(start).name,
                    edges=len(chosen),
                )

    def _find_in_place(self, storage: Storage) -> None:
        single = np.bincount(self.pieces.owners, minlength=len(self.tiles))[self.pieces.owners] == 1
        places, sizes, edges = self.pieces.where(single)
        self.in_place[edges] = True
        # Where several rules forbid an edge, the last is the one that is reported.
        if storage.resident:
            addresses = storage.address_at(places)
            suits = addresses % self.align == 0
            if self.pointer.interleaved and not self.batch.hints:
                suits &= addresses >= storage.contents.target.interleaved_base
            if self.pointer.executable:
                suits &= addresses + sizes <= storage.contents.target.interleaved_base
            is_resident = np.isin(storage.block_at(places), list(storage.resident))
            self.require_buffers(edges[is_resident & ~suits], Rule.RESIDENT)
        if self.pointer.writes:
            # Stores are whole words, which must hold nobody else's data.
            ends = (places & OFFSET_MASK) + sizes
            last = ends == storage.sizes[places >> OFFSET_BITS]
            is_whole = (places % 4 == 0) & ((ends % 4 == 0) | last)
            self.require_buffers(edges[~is_whole], Rule.SHARED_WORD)
        self.require_buffers(edges[places % self.align != 0], Rule.ALIGNMENT)
        self.require_buffers(edges[storage.tile_at(places) != self.tiles[edges]], Rule.OTHER_TILE)
        self.places[edges] = places * self.in_place[edges]


class Wiring:
    """Connects the fields of one compute set, and plans the copies before and after it.

    causes_before, causes_after: why those copies are needed.
    """

    def __init__(
        self, storage: Storage, name: str, batches: Sequence[Batch], replicas: int
    ) -> None:
        self._storage, self._name = storage, name
        self.fields = [
            {
                field: Connection(storage, batch, field, replicas)
                for field, pointer in batch.pointers.items()
                if pointer.alias is None
            }
            for batch in batches
        ]
        self.connections = [c for fields in self.fields for c in fields.values()]
        self._isolate_inputs(self._check_writes())
        for first, second in self._apart_pairs():
            _separate(storage, first, second)

        self._gathers: list[Moves] = []
        self._scatters: list[Moves] = []
        self._inputs: list[int] = []
        self._outputs: list[int] = []
        self.causes_before: list[CopyCause] = []
        self.causes_after: list[CopyCause] = []
        alike: dict[Any, list[Connection]] = {}
        for c in self.connections:
            if not c.in_place.all():
                p = c.pointer
                key = (c.name, c.align, c.below, p.reads, p.writes, p.interleaved, p.address)
                alike.setdefault(key, []).append(c)
                causes = list(c.copy_causes(storage))
                self.causes_before += causes if p.reads else []
                self.causes_after += causes if p.writes else []
        for connections in alike.values():
            self._add_buffers(connections)
        self._add_constraints()
        for c in self.connections:
            c.pieces = NOTHING  # They are many, and a connection lasts as long as its engine.

    def before(self) -> tuple[Moves, Effects]:
        """Returns the copies that fill the input buffers, and their effects."""
        reads = self._runs(reads=True, in_place=False)
        return Moves.joined(self._gathers), Effects(reads=reads, buffers=self._inputs)

    def during(self) -> Effects:
        """Returns the effects of the vertices themselves."""
        reads, writes = (self._runs(reads=way, in_place=True) for way in (True, False))
        return Effects(reads, writes, [*self._inputs, *self._outputs])

    def after(self) -> tuple[Moves, Effects]:
        """Returns the copies that empty the output buffers, and their effects."""
        writes = self._runs(reads=False, in_place=False)
        return Moves.joined(self._scatters), Effects(writes=writes, buffers=self._outputs)

    def _runs(self, *, reads: bool, in_place: bool) -> Runs:
        return Runs.joined(
            [
                c.runs_of(c.in_place == in_place)
                for c in self.connections
                if (c.pointer.reads if reads else c.pointer.writes)
            ]
        )

    def _check_writes(self) -> Runs:
        """Returns all the bytes written, in rising order. Refuses any that is written twice."""
        writers = [c for c in self.connections if c.pointer.writes]
        for c in writers:
            what = f"field {c.name!r} of {c.batch.codelet!r} in compute set {self._name!r}"
            self._storage.require_writable(c.runs, what)
        tagged = [
            Runs(c.runs.starts, c.runs.sizes, c.runs.owners * len(writers) + index)
            for index, c in enumerate(writers)
        ]
        written = Runs.joined(tagged).in_order()
        at = first_overlap(written)
        if at is None:
            return written
        start, end = int(written.starts[at + 1]), int(written.ends[at : at + 2].min())
        shared = self._storage.contents.variable_at(start).describe(start, end - start)
        first, second = (
            writers[tag % len(writers)].describe(tag // len(writers))
            for tag in written.owners[at : at + 2].tolist()
        )
        who = f"{first} writes more than once to"
        if first != second:
            who = f"{first} and {second} both write"
        raise UsageError(f"overlapping writes in compute set {self._name!r}: {who} {shared}")

    def _isolate_inputs(self, written: Runs) -> None:
        """Buffers each input that the compute set writes, so that it sees the earlier values."""
        for c in self.connections:
            if not c.pointer.writes and c.in_place.any():
                direct = c.runs_of(c.in_place)
                c.require_buffers(direct.owners[direct.touching(written)], Rule.ALIASING)

    def _apart_pairs(self) -> list[tuple[Connection, Connection]]:
        return [
            (c, fields[other])
            for fields in self.fields
            for c in fields.values()
            for other in c.pointer.apart
        ]

    def _add_buffers(self, connections: list[Connection]) -> None:
        """Adds one block for like fields, so that each has one address on neighbouring tiles."""
        storage, first = self._storage, connections[0]
        pointer = first.pointer
        edges = [np.flatnonzero(~c.in_place) for c in connections]
        bounds = np.cumsum([0, *map(len, edges)])
        tiles = join([c.tiles[e] for c, e in zip(connections, edges, strict=True)])
        sizes = join([c.sizes[e] for c, e in zip(connections, edges, strict=True)])
        pieces = Runs.joined(
            [
                _renumbered(c.pieces, ~c.in_place, base)
                for c, base in zip(connections, bounds.tolist(), strict=False)
            ]
        )
        offsets = offsets_within(pieces.owners, pieces.sizes)
        originals = (
            np.arange(len(tiles)) if pointer.writes else _first_equal(tiles, pieces, offsets)
        )
        kept = originals == np.arange(len(tiles))
        block, kept_places = storage.add_block(
            f"{self._name}/{first.name}",
            "message" if pointer.reads else "outputEdge",
            tiles[kept],
            round_up(np.maximum(sizes[kept], 1), max(first.align, 4)),
        )
        places = kept_places[(np.cumsum(kept) - 1)[originals]]
        for c, chosen, base in zip(connections, edges, bounds.tolist(), strict=False):
            c.places[chosen] = places[base : base + len(chosen)]
        if pointer.address is not None:
            self._pin(block, first, kept_places)

        moves = Moves(pieces.starts, places[pieces.owners] + offsets, pieces.sizes)
        if pointer.reads:
            self._inputs.append(block)
            self._gathers.append(moves if kept.all() else moves.where(kept[pieces.owners]))
        if pointer.writes:
            self._outputs.append(block)
            self._scatters.append(Moves(moves.destinations, moves.sources, moves.sizes))

    def _pin(self, block: int, connection: Connection, places: Integers) -> None:
        address, what = connection.pointer.address or 0, f"field {connection.name!r}"
        if address % (connection.pointer.align or connection.layout.align):
            raise UsageError(f"{what} is pinned at {address:#x}, which is not aligned for it")
        if not 0 <= address < connection.below:
            raise UsageError(f"{what} is pinned at {address:#x}, which its pointer cannot reach")
        if not connection.pointer.nested and (places & OFFSET_MASK).any():
            raise UsageError(
                f"two vertices of {self._name!r} on one tile pin {what} at {address:#x}"
            )
        self._storage.constraints.pinned[block] = address

    def _add_constraints(self) -> None:
        """Turns each field's requirements into constraints on the blocks that hold its data."""
        storage = self._storage
        constraints = storage.constraints
        for c in self.connections:
            limited = c.below < storage.contents.target.memory_end
            if c.align <= _DEFAULT_ALIGN and not c.pointer.interleaved and not limited:
                continue
            for block in set(distinct(storage.block_at(c.places)).tolist()) - storage.resident:
                constraints.align[block] = max(c.align, constraints.align.get(block, 0))
                if c.pointer.interleaved:
                    self._constraints_for(c).interleaved.add(block)
                if limited:
                    constraints.below[block] = min(c.below, constraints.below.get(block, c.below))
        for first, second in self._apart_pairs():
            ours, theirs = storage.block_at(first.places), storage.block_at(second.places)
            if first.pointer.nested or second.pointer.nested:
                ours, theirs = map(np.ravel, np.meshgrid(distinct(ours), distinct(theirs)))
            keys = distinct((ours << 32 | theirs)[ours != theirs]).tolist()
            pairs = (divmod(key, 1 << 32) for key in keys)
            self._constraints_for(first).apart.update(
                p for p in pairs if not storage.resident >= set(p)
            )

    def _constraints_for(self, connection: Connection) -> AllocationConstraints:
        return self._storage.hints if connection.batch.hints else self._storage.constraints


def _edges(value: Any, vertices: int) -> tuple[Runs, Integers]:
    """Returns a field's intervals, and how many edges each vertex has."""
    if isinstance(value, Regions):
        return value.runs, np.ones(vertices, np.int64)
    if isinstance(value, RowLists):
        return value.rows.runs, np.diff(value.starts)
    return NOTHING, np.zeros(vertices, np.int64)


def _separate(storage: Storage, first: Connection, second: Connection) -> None:
    """Gives a buffer to one of two fields that must lie apart but share a variable."""
    if first.batch.hints or not (first.in_place.any() and second.in_place.any()):
        return
    ours, theirs = storage.block_at(first.places), storage.block_at(second.places)
    if storage.resident:  # Two resident variables cannot be moved apart either.
        ours, theirs = (np.where(np.isin(b, list(storage.resident)), -1, b) for b in (ours, theirs))
    if first.pointer.nested or second.pointer.nested:
        first.require_buffers(first.in_place & np.isin(ours, theirs[second.in_place]), Rule.APART)
    else:
        cheaper = second if first.pointer.writes and not second.pointer.writes else first
        clash = (ours == theirs) & first.in_place & second.in_place
        if storage.resident:
            clash &= (ours >= 0) | _share_element(storage, first, second)
        cheaper.require_buffers(clash, Rule.APART)


def _share_element(storage: Storage, first: Connection, second: Connection) -> Flags:
    """Says which edges of two resident fields have a memory element in common."""
    ours, theirs = storage.address_at(first.places), storage.address_at(second.places)
    low, high = element_bounds(storage.contents.target, ours, ours + first.sizes)
    shared: Flags = (theirs < high) & (low < theirs + second.sizes)
    return shared


def _renumbered(pieces: Runs, edges: Flags, base: int) -> Runs:
    """Returns the pieces of some edges, with those edges numbered from `base`."""
    starts, sizes, owners = pieces if edges.all() else pieces.where(edges[pieces.owners])
    return Runs(starts, sizes, (np.cumsum(edges) - 1 + base)[owners])


def _first_equal(tiles: Integers, pieces: Runs, offsets: Integers) -> Integers:
    """Finds for each edge the first one on its tile with the same data, by a 64-bit digest."""
    if (np.diff(np.sort(tiles)) > 0).all():
        return np.arange(len(tiles))
    mixed = np.zeros(len(offsets), np.uint64)
    for column in (pieces.starts, pieces.sizes, offsets):
        mixed = (mixed ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed ^= mixed >> np.uint64(29)
    digests = np.zeros(len(tiles), np.uint64)
    np.add.at(digests, pieces.owners, mixed)
    order = np.lexsort((digests, tiles))
    new = firsts(tiles[order], digests[order].view(np.int64))
    originals = np.empty(len(tiles), np.int64)
    originals[order] = order[new][np.cumsum(new) - 1]
    return originals
