"""Builds the vertex states of a compute set, and the table by which the supervisor runs them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ipusim._abi import layout
from ipusim._abi.contexts import KINDS
from ipusim._base.arithmetic import round_up
from ipusim._base.target import WORKERS, includes
from ipusim._control import steps
from ipusim._graph.compiler.connections import Connection
from ipusim._graph.compiler.linking import COPY, DISPATCH
from ipusim._graph.compiler.local_copies import LocalCopies
from ipusim._graph.compiler.storage import Storage
from ipusim._graph.ir.runs import Integers, distinct, firsts, integers, join, starts_of
from ipusim._graph.ir.vertices import Batch

RECORD_BYTES = 12


class Load(NamedTuple):
    """Holds bytes that the host writes before the first run.

    `spans` makes the rows that `Tiles` takes, which can be larger than the bytes themselves.
    """

    spans: Callable[[], Integers]
    data: np.ndarray


class Group:
    """Holds vertices that run one codelet and have states of one size."""

    places: Integers  # These are the places of the vertex states.

    def __init__(self, batch: Batch, entry: str, state_bytes: int) -> None:
        self.batch, self.entry, self.state_bytes = batch, entry, state_bytes
        self.connections: Mapping[str, Connection] = {}
        self.pointer_bytes = self.padding_bytes = 0
        self.descriptor_bytes = np.zeros(len(batch.tiles), np.int64)

    def loads(self, storage: Storage, symbols: Mapping[str, int]) -> Iterator[Load]:
        """Yields the states and whatever they point at, once there are addresses."""
        raise NotImplementedError

    def _load_states(self, storage: Storage, states: np.ndarray) -> Load:
        return Load(partial(storage.spans, self.places, self.state_bytes), states.reshape(-1))


class CopyGroup(Group):
    """Holds the compiler's own vertices, which copy within tiles."""

    def __init__(self, copies: LocalCopies) -> None:
        entry, count = COPY, len(copies.tiles)
        batch = Batch(entry, None, "multi", np.arange(count), copies.tiles, {}, {})
        super().__init__(batch, entry, 4 * WORKERS)
        self._copies = copies
        self.descriptor_bytes = copies.list_bytes.reshape(count, WORKERS).sum(axis=1)

    def loads(self, storage: Storage, symbols: Mapping[str, int]) -> Iterator[Load]:
        copies = self._copies
        del self._copies  # Its descriptors are many, and the group lasts as long as its engine.
        yield self._load_states(storage, copies.states())
        yield Load(partial(storage.spans, copies.lists, copies.list_bytes), copies.encode(symbols))


class UserGroup(Group):
    """Holds a batch of the graph's vertices."""

    def __init__(
        self,
        storage: Storage,
        name: str,
        batch: Batch,
        entry: str,
        connections: Mapping[str, Connection],
    ) -> None:
        super().__init__(batch, entry, 0)
        self.connections = connections
        self._target = storage.contents.target
        self._scalars: dict[str, layout.Column] = {}
        self._layouts: dict[str, layout.Layout] = {}
        self._tables: dict[str, Integers] = {}
        shapes = []
        for field, value in batch.values.items():
            if isinstance(value, np.ndarray):
                data, align = layout.scalar_column(value)
                self._scalars[field] = layout.Column(data.reshape(len(value), -1), align)
                shapes.append((data.size // len(value), align))
            else:
                size = self._prepare_pointer(storage, name, field).size
                self.pointer_bytes += size
                shapes.append((size, min(size, 4)))
        self.offsets, self.state_bytes = layout.state_offsets(shapes, batch.vertex)
        self.padding_bytes = self.state_bytes - sum(size for size, _ in shapes)

    def loads(self, storage: Storage, symbols: Mapping[str, int]) -> Iterator[Load]:
        columns = []
        for field in self.batch.values:
            if field in self._scalars:
                columns.append(self._scalars[field])
                continue
            source, form = self.source_of(field), self._layouts[field]
            element_size = self.batch.pointers[field].element_size or source.itemsize
            addresses, counts = storage.address_at(source.places), source.sizes // element_size
            if field not in self._tables:
                columns.append(layout.vector_column(field, form, addresses, counts, self._target))
                continue
            tables = self._tables[field]
            column, entries = layout.nested_column(
                field,
                form,
                storage.address_at(tables),
                source.starts,
                addresses,
                counts,
                self._target,
            )
            columns.append(column)
            sizes = np.diff(source.starts) * form.entry_size
            yield Load(partial(storage.spans, tables, sizes), entries.reshape(-1))
        states = layout.pack_state(columns, len(self.batch.tiles), self.batch.vertex)
        yield self._load_states(storage, states)

    def tables(self) -> Iterator[tuple[Integers, Integers]]:
        """Yields, for each nested field, the place and size of every vertex's table of rows."""
        for field, places in self._tables.items():
            yield places, np.diff(self.source_of(field).starts) * self._layouts[field].entry_size

    def source_of(self, field: str) -> Connection:
        """Returns the connection of a field, or of the one whose data it points at."""
        return self.connections[self.batch.pointers[field].alias or field]

    def _prepare_pointer(self, storage: Storage, name: str, field: str) -> layout.Layout:
        source, pointer = self.source_of(field), self.batch.pointers[field]
        form = self._layouts[field] = layout.resolve_layout(
            field,
            pointer.layout,
            nested=source.pointer.nested,
            align=pointer.align,
            itemsize=source.itemsize,
            target=self._target,
        )
        if source.pointer.nested:
            sizes = np.diff(source.starts) * form.entry_size
            self.descriptor_bytes = self.descriptor_bytes + sizes
            category = "vectorListDescriptor" if form.inner == "entry" else "vertexFieldData"
            block, self._tables[field] = storage.add_block(
                f"{name}/{field}/rows",
                category,
                self.batch.tiles,
                round_up(np.maximum(sizes, 1), form.table_align),
            )
            storage.constraints.align[block] = form.table_align
            storage.constraints.below[block] = form.table_limit(self._target)
        return form


class LoweredComputeSet:
    """Lays out a compute set of the graph or the compiler, with its vertices tile by tile."""

    def __init__(self, storage: Storage, name: str, index: int, groups: Sequence[Group]) -> None:
        self.name, self.groups, self._storage = name, groups, storage
        counts = [len(group.batch.tiles) for group in groups]
        tiles = join([group.batch.tiles for group in groups])
        kinds = np.repeat([KINDS.index(group.batch.kind) for group in groups], counts)
        numbers = join([group.batch.numbers for group in groups])
        order = np.lexsort((numbers, kinds == KINDS.index("worker"), tiles))
        self.tiles, self._kinds = tiles[order], kinds[order]
        self.group_of = np.repeat(np.arange(len(groups)), counts)[order]
        self.row_of = join([np.arange(count) for count in counts])[order]

        state_bytes = integers([max(group.state_bytes, 1) for group in groups])[self.group_of]
        _, self.states = storage.add_block(
            f"{name}/states",
            "vertexInstanceState",
            self.tiles,
            round_up(state_bytes, layout.STATE_ALIGNMENT),
        )
        by_group = np.split(self.states[np.argsort(order)], np.cumsum(counts)[:-1])
        for group, places in zip(groups, by_group, strict=True):
            group.places = places

        busy = distinct(self.tiles)
        self._heads = np.flatnonzero(firsts(self.tiles))
        self._table_bytes = (np.diff(self._heads, append=len(order)) + 1) * RECORD_BYTES
        _, self._tables = storage.add_block(
            f"{name}/table", "controlTable", busy, self._table_bytes
        )
        self.step = steps.ComputeStep(busy, 0, 0, index, name=name)

    def loads(self, symbols: Mapping[str, int]) -> Iterator[Load]:
        """Completes the step and yields its tables and states, once there are addresses."""
        storage = self._storage
        is_alone = self._table_bytes == 2 * RECORD_BYTES
        # The measurements that show so quick a launch are all of Mk2.
        is_alone &= includes(storage.contents.target.architecture, "ipu2")
        starts = integers([symbols[f"{DISPATCH}_{kind}_alone"] for kind in KINDS])
        self.step.pcs = np.where(is_alone, starts[self._kinds[self._heads]], symbols[DISPATCH])
        self.step.arguments = storage.address_at(self._tables)
        yield Load(
            partial(storage.spans, self._tables, self._table_bytes), self._encode_tables(symbols)
        )
        for group in self.groups:
            yield from group.loads(storage, symbols)

    @cached_property
    def numbers(self) -> Integers:
        """Gives each vertex's number, in the order in which the user added them."""
        firsts_of_groups = starts_of(integers([len(group.batch.tiles) for group in self.groups]))
        in_groups = join([group.batch.numbers for group in self.groups])
        return in_groups.take(firsts_of_groups[self.group_of] + self.row_of)

    def vertex_with_state(self, tile: int, address: int) -> int | None:
        """Returns the vertex whose state lies at an address of a tile, if there is one."""
        here = np.flatnonzero(self.tiles == tile)
        found = here[self._storage.address_at(self.states[here]) == address]
        return int(found[0]) if len(found) else None

    def vertex_before_record(self, tile: int, address: int) -> int | None:
        """Returns the vertex whose record comes just before the one at an address."""
        table = int(np.searchsorted(self.step.tiles, tile))
        offset = address - int(self._storage.address_at(self._tables[table]))
        if not 0 < offset < self._table_bytes[table]:
            return None
        return int(self._heads[table]) + offset // RECORD_BYTES - 1

    def _encode_tables(self, symbols: Mapping[str, int]) -> np.ndarray:
        """Encodes the tables in the format that `_kernels/graph/dispatch.S` describes."""
        table_of = np.cumsum(firsts(self.tiles)) - 1
        rows = np.arange(len(self.tiles)) + table_of
        is_worker = self._kinds == KINDS.index("worker")
        records = np.zeros((len(rows) + len(self._heads), 3), "<u4")
        records[:, 0] = symbols[f"{DISPATCH}_end"]
        records[rows, 0] = integers([symbols[f"{DISPATCH}_{kind}"] for kind in KINDS])[self._kinds]
        records[rows, 1] = integers([symbols[group.entry] for group in self.groups])[self.group_of]
        origins = np.where(is_worker, self._storage.contents.target.memory_base, 0)
        records[rows, 2] = self._storage.address_at(self.states) - origins
        first_worker = is_worker & firsts(self.tiles, is_worker.astype(np.int64))
        workers = np.bincount(table_of[is_worker], minlength=len(self._heads))
        records[rows[first_worker] + 1, 0] = workers[table_of[first_worker]] - 1
        return records.view(np.uint8).reshape(-1)
