"""Lists everything that needs tile memory, before it has addresses.

A block is a variable, a buffer or a table. Its share of one tile is a chunk, which is contiguous
and at least 8-byte aligned. Until memory is allocated, a byte is known by its place:
`chunk << OFFSET_BITS | offset`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._control.steps import Scalar
from ipusim._graph.ir.contents import Contents
from ipusim._graph.ir.runs import (
    OFFSET_BITS,
    OFFSET_MASK,
    Integers,
    Runs,
    first_overlap,
    firsts,
    join,
    offsets_within,
    starts_of,
    sums,
)
from ipusim._graph.ir.tensor import Tensor, byte_runs, label_of
from ipusim._graph.ir.variables import UNMAPPED, belongs_to, mapping_of, replicas_of, replicate

MAX_STREAM_BYTES = 128 << 20
MIN_ALIGNMENT = 8  # Every chunk is aligned to at least this many bytes.


class Moves(NamedTuple):
    """Lists bytes to be copied between places."""

    sources: Integers
    destinations: Integers
    sizes: Integers

    @classmethod
    def joined(cls, parts: Sequence[Moves]) -> Moves:
        """Concatenates lists of moves."""
        return cls(*(join([part[column] for part in parts]) for column in range(3)))

    def where(self, which: Any) -> Moves:
        return Moves(self.sources[which], self.destinations[which], self.sizes[which])


@dataclass
class AllocationConstraints:
    """Lists what blocks require of their addresses."""

    align: dict[int, int] = field(default_factory=dict)
    interleaved: set[int] = field(default_factory=set)
    apart: set[tuple[int, int]] = field(default_factory=set)
    below: dict[int, int] = field(default_factory=dict)
    # A pinned block has one address for all tiles, or one for each chunk.
    pinned: dict[int, int | Integers] = field(default_factory=dict)
    # These blocks go to the top of interleaved memory, if they fit.
    high: list[int] = field(default_factory=list)


class Storage:
    """Holds the blocks of one compiled graph. The first blocks are its variables."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.variables = variables = list(contents.variables)
        self.names = [variable.name for variable in variables]
        self.categories = ["constant" if v.original.constant else "variable" for v in variables]
        self.constraints = AllocationConstraints()
        self.hints = AllocationConstraints()  # Hints are granted only if there is room.
        # Exchanges are quicker if these pairs of blocks lie apart. That hint is given up first.
        self.clashing: set[tuple[int, int]] = set()
        self.reserved: set[int] = set()  # These blocks hold code and stacks.
        self.resident: set[int] = set()  # An earlier graph has placed these variables.
        self._constant = np.array([category == "constant" for category in self.categories], bool)
        self._chunks = np.zeros((3, 0), np.int64)
        self._count = 0
        self._lay_out(mapping_of(variables))
        # The allocator fills in each chunk's address.
        self.addresses: Integers = np.zeros(self._count, np.int64)

    @property
    def blocks(self) -> Integers:
        """Returns the block of each chunk, in rising order."""
        return self._chunks[0, : self._count]

    @property
    def tiles(self) -> Integers:
        """Returns the tile of each chunk."""
        return self._chunks[1, : self._count]

    @property
    def sizes(self) -> Integers:
        """Returns the bytes in each chunk."""
        return self._chunks[2, : self._count]

    def add_block(
        self, name: str, category: str, tiles: Integers, sizes: Integers
    ) -> tuple[int, Integers]:
        """Adds a block of items, end to end on their tiles. Returns it and each item's place."""
        self.names.append(name)
        self.categories.append(category)
        block = len(self.names) - 1
        return block, self._add_items(np.full(len(tiles), block), tiles, sizes)

    def pin_resident(self, variable: int, addresses: Integers) -> None:
        """Pins the chunks of a resident variable at the addresses that they already have."""
        self.resident.add(variable)
        self.constraints.pinned[variable] = addresses
        self.addresses[self.blocks[: len(self.addresses)] == variable] = addresses

    def locate(self, runs: Runs) -> Runs:
        """Returns the places of some bytes of variables."""
        pieces, cells = runs.cut(self._interval_starts)
        return Runs(pieces.starts + self._interval_shifts[cells], *pieces[1:]).merged()

    def require_writable(self, runs: Runs, writer: str) -> None:
        """Refuses bytes that belong to a constant. The error begins with `writer`."""
        constant = self._constant[runs.starts >> OFFSET_BITS]
        if constant.any():
            name = self.contents.variable_at(runs.starts[constant][0]).name
            raise UsageError(f"{writer} writes to {name!r}, which is a constant")

    def bytes_of(self, tensor: Tensor) -> Runs:
        """Returns a tensor's bytes among the variables, owned by their replicas."""
        if not belongs_to(tensor, self.contents):
            raise UsageError(f"{label_of(tensor)} belongs to another graph than the Engine's")
        capacity = self.contents.tiles * self.contents.target.memory_bytes
        if tensor.size * tensor.dtype.itemsize > max(capacity, MAX_STREAM_BYTES):
            raise UsageError(f"{tensor!r} is a view of more bytes than all the tiles hold")
        return replicate(byte_runs(tensor), replicas_of(tensor), 1)

    def check_destination(self, runs: Runs, writer: str) -> Runs:
        """Sorts the bytes to be written, and refuses constants and any byte written twice."""
        self.require_writable(runs, writer)
        ordered = runs.in_order()
        at = first_overlap(ordered)
        if at is not None:
            start, end = int(ordered.starts[at + 1]), int(ordered.ends[at : at + 2].min())
            twice = self.contents.variable_at(start).describe(start, end - start)
            raise UsageError(f"overlapping writes: {writer} writes more than once to {twice}")
        return ordered

    def scalars(self, tensor: Tensor) -> list[Scalar]:
        """Returns where each replica keeps a one-element tensor."""
        spans = self.spans(self.locate(self.bytes_of(tensor)).starts, tensor.dtype.itemsize)
        signed = tensor.dtype.kind == "i"
        return [Scalar(tile, at, size, signed) for tile, at, size, _ in spans.tolist()]

    def block_at(self, places: Integers) -> Integers:
        """Returns the block that holds each place."""
        return self.blocks.take(places >> OFFSET_BITS)

    def tile_at(self, places: Integers) -> Integers:
        """Returns the tile that holds each place."""
        return self.tiles.take(places >> OFFSET_BITS)

    def address_at(self, places: Integers) -> Integers:
        """Returns the address of each place, once memory is allocated."""
        return self.addresses.take(places >> OFFSET_BITS) + (places & OFFSET_MASK)

    def spans(self, places: Integers, sizes: Any, offsets: Integers | None = None) -> Integers:
        """Returns rows of (tile, address, bytes, offset in the host's buffer).

        Without `offsets`, the spans lie end to end on the host.
        """
        sizes = np.broadcast_to(sizes, places.shape)
        offsets = starts_of(sizes) if offsets is None else offsets
        return np.stack([self.tile_at(places), self.address_at(places), sizes, offsets], axis=1)

    def _lay_out(self, mapping: Runs) -> None:
        """Makes the variables' chunks. A variable's bytes on one tile keep their order."""
        unmapped = np.flatnonzero(mapping.owners == UNMAPPED)
        if len(unmapped):
            start, size = int(mapping.starts[unmapped[0]]), int(mapping.sizes[unmapped[0]])
            variable = self.contents.variable_at(start)
            whole = size == variable.size
            what = f"{variable.name!r} is" if whole else f"{variable.describe(start, size)} are"
            raise UsageError(f"{what} not mapped to a tile; call set_tile_mapping")
        blocks = mapping.starts >> OFFSET_BITS
        self._interval_starts = mapping.starts
        self._interval_shifts = (
            self._add_items(blocks, mapping.owners, mapping.sizes) - mapping.starts
        )

    def _add_items(self, blocks: Integers, tiles: Integers, sizes: Integers) -> Integers:
        order = np.argsort(blocks * self.contents.tiles + tiles, kind="stable")
        new = firsts(blocks[order], tiles[order])
        chunks, added = np.cumsum(new) - 1, int(new.sum())
        places = np.empty(len(order), np.int64)
        places[order] = (self._count + chunks << OFFSET_BITS) + offsets_within(chunks, sizes[order])
        end = self._count + added
        if end > self._chunks.shape[1]:
            # The spare room costs the host nothing until it is written.
            grown = np.empty((3, 2 * end), np.int64)
            grown[:, : self._count] = self._chunks[:, : self._count]
            self._chunks = grown
        heads = order[new]
        self._chunks[:, self._count : end] = (
            blocks[heads],
            tiles[heads],
            sums(chunks, sizes[order], added),
        )
        self._count = end
        return places
