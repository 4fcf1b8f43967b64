"""Finds the vertex of a compute set that a stopped tile was running, and its memory."""

from __future__ import annotations

import numpy as np

from ipusim._abi.contexts import SUPERVISOR
from ipusim._abi.regions import Region
from ipusim._graph.compiler.connections import Connection
from ipusim._graph.compiler.dispatch import Group, LoweredComputeSet, UserGroup
from ipusim._graph.compiler.driver import Compiled
from ipusim._host.executor import VertexInfo
from ipusim._host.notes import short_state_notes, wide_field_notes
from ipusim._machine.tiles import Tiles
from ipusim._toolchain import Image

_REGION_KINDS = {(True, False): "input", (False, True): "output", (True, True): "inout"}


class ComputeSetLocator:
    """Locates vertices for the executor. `compute_set` is the index of the one that stopped."""

    def __init__(self, tiles: Tiles, compiled: Compiled) -> None:
        self._tiles, self._compiled = tiles, compiled
        self.compute_set = 0

    def locate(self, tile: int, context: int, index: int | None) -> VertexInfo:
        lowered = self._compiled.compute_sets[self.compute_set]
        if index is None:
            index = self.running_vertex(tile, context)
        if index is None:
            description = f"in compute set {lowered.name!r}"
            return VertexInfo(None, description=description, compute_set=lowered.name)
        group, row = lowered.groups[lowered.group_of[index]], int(lowered.row_of[index])
        return VertexInfo(
            entry=group.entry,
            kind=group.batch.kind,
            regions=self._regions(lowered, index),
            description=f"in {group.batch.describe(row)} of compute set {lowered.name!r}",
            compute_set=lowered.name,
            number=int(group.batch.numbers[row]),
            has_class=bool(group.batch.vertex),
            doubts=doubts_of(group, self._compiled.image),
        )

    def running_vertex(self, tile: int, context: int) -> int | None:
        """Returns the index, in its lowered compute set, of the vertex that a context works for."""
        lowered = self._compiled.compute_sets[self.compute_set]
        if context != SUPERVISOR:
            vertex = lowered.vertex_with_state(tile, int(self._tiles.get(context, "m13")[tile]))
            if vertex is not None:
                return vertex
        # For a supervisor vertex and its workers, the dispatcher saves the next record's address.
        saved = np.zeros(1, "<u4")
        span = [tile, self._compiled.stacks.base(SUPERVISOR), 4, 0]
        self._tiles.read_spans(np.array([span], np.int64), saved.view(np.uint8))
        return lowered.vertex_before_record(tile, int(saved[0]))

    def _regions(self, lowered: LoweredComputeSet, vertex: int) -> list[Region]:
        """Returns the state and the fields of one vertex."""
        storage = self._compiled.storage
        group, row = lowered.groups[lowered.group_of[vertex]], int(lowered.row_of[vertex])
        state = int(storage.address_at(lowered.states[vertex]))
        regions = [Region("the vertex state", state, group.state_bytes, "state")]
        for field, connection in group.connections.items():
            edges = slice(*connection.starts[row : row + 2])
            addresses = storage.address_at(connection.places[edges]).tolist()
            kind = region_kind(connection)
            for index, size in enumerate(connection.sizes[edges].tolist()):
                name = f"{field}[{index}]" if connection.pointer.nested else field
                regions.append(
                    Region(name, addresses[index], size, kind, field, connection.itemsize)
                )
        return regions


def doubts_of(group: Group, image: Image) -> list[str]:
    """Returns the likely mistakes in the fields of a user's vertices that have no C++ class."""
    batch = group.batch
    if batch.vertex or batch.program or not isinstance(group, UserGroup):
        return []
    # A tensor's type is always chosen, so only a scalar can be 64 bits wide by default.
    scalars = {name: v.dtype for name, v in batch.values.items() if isinstance(v, np.ndarray)}
    bare = [name for name, p in batch.pointers.items() if p.layout == "one_ptr" and not p.nested]
    short = short_state_notes(image, group.entry, batch.kind, group.state_bytes, bare)
    return [f"in {batch.codelet!r}, {note}" for note in wide_field_notes(scalars) + short]


def region_kind(connection: Connection) -> str:
    """Returns whether a field is an "input", an "output" or an "inout"."""
    return _REGION_KINDS[connection.pointer.reads, connection.pointer.writes]
