"""Says which vertex a stopped tile was running, and what lay in its memory."""

from __future__ import annotations

import numpy as np

from ipusim._abi.regions import Region
from ipusim._base.errors import TileError
from ipusim._control import steps
from ipusim._graph.compiler.connections import Connection
from ipusim._graph.compiler.dispatch import Launch
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.ir.codelets import DISPATCH
from ipusim._host.faults import tile_error, wrong_kind
from ipusim._host.stops import Stop, find_stray_sync
from ipusim._machine.tiles import SUPERVISOR, Tiles

_KINDS = {(True, False): "input", (False, True): "output", (True, True): "inout"}


def graph_error(
    stop: Stop, tiles: Tiles, compiled: Compiled, launch: Launch, printed: str = ""
) -> TileError:
    """The error for a stop in a compute set. It also has `.compute_set` and `.vertex`."""
    vertex = running_vertex(tiles, compiled, launch, stop.tile, stop.context)
    note, regions = describe_vertex(compiled, launch, vertex)
    target, notes = compiled.contents.target, [note]
    if vertex is not None:
        group = launch.groups[launch.group_of[vertex]]
        notes += wrong_kind(stop, compiled.image, group.entry, group.batch.kind)
    error = tile_error(
        stop, tiles, compiled.image, target, regions=regions, notes=notes, printed=printed
    )
    return name_vertex(error, launch, vertex)


def describe_vertex(
    compiled: Compiled, launch: Launch, vertex: int | None
) -> tuple[str, list[Region]]:
    """A note that names a vertex, and the memory that it uses."""
    stacks = compiled.stacks.regions()
    if vertex is None:
        return f"in compute set {launch.name!r}", stacks
    batch, row = launch.groups[launch.group_of[vertex]].batch, int(launch.row_of[vertex])
    note = f"in {batch.describe(row)} of compute set {launch.name!r}"
    return note, stacks + vertex_regions(compiled, launch, vertex)


def name_vertex(error: TileError, launch: Launch, vertex: int | None) -> TileError:
    error.compute_set = launch.name
    if vertex is not None:
        batch = launch.groups[launch.group_of[vertex]].batch
        error.vertex = int(batch.numbers[launch.row_of[vertex]])
    return error


def field_kind(connection: Connection) -> str:
    return _KINDS[connection.pointer.reads, connection.pointer.writes]


class SyncGuard:
    """Catches a vertex that syncs with other tiles, which would pass for the end of its step.

    That takes a look after every compute set, so it is `needed` only if the code has such a sync.
    """

    def __init__(self, tiles: Tiles, compiled: Compiled) -> None:
        self._tiles, self._compiled, image = tiles, compiled, compiled.image
        self._own = image.symbols[f"{DISPATCH}_end"]
        self._last: steps.Compute | None = None
        code = image.segments[0][1]
        zones = np.frombuffer(code, "<u4", len(code) // 4) ^ (image.word(self._own) or 0) & ~15
        self.needed = np.count_nonzero((zones > 0) & (zones <= 15)) > 1

    def before(self, step: steps.Step | None) -> None:
        """Called before each step, and with None after the last."""
        last, self._last = self._last, step if isinstance(step, steps.Compute) else None
        if last is not None and (stop := find_stray_sync(self._tiles, [self._own])):
            ours = np.intersect1d(stop.tiles, last.tiles).tolist()
            if ours:
                launch = self._compiled.lowering.launches[last.compute_set]
                stop = stop._replace(tile=ours[0], tiles=tuple(ours))
                raise graph_error(stop, self._tiles, self._compiled, launch)


def running_vertex(
    tiles: Tiles, compiled: Compiled, launch: Launch, tile: int, context: int
) -> int | None:
    """The index in `launch` of the vertex that a context works for."""
    if context != SUPERVISOR:
        vertex = launch.vertex_with_state(tile, int(tiles.get(context, "m13")[tile]))
        if vertex is not None:
            return vertex
    # A supervisor vertex, or a worker of one: the dispatcher has left a note in its scratch area.
    note = np.zeros(1, "<u4")
    span = [tile, compiled.stacks.base(SUPERVISOR), 4, 0]
    tiles.read_spans(np.array([span], np.int64), note.view(np.uint8))
    return launch.vertex_before_record(tile, int(note[0]))


def vertex_regions(compiled: Compiled, launch: Launch, vertex: int) -> list[Region]:
    """The state and the fields of one vertex."""
    storage = compiled.storage
    group, row = launch.groups[launch.group_of[vertex]], int(launch.row_of[vertex])
    state = int(storage.address_at(launch.states[vertex]))
    regions = [Region("the vertex state", state, group.state_bytes, "state")]
    for field, connection in group.connections.items():
        edges = slice(*connection.starts[row : row + 2])
        addresses = storage.address_at(connection.places[edges]).tolist()
        kind = field_kind(connection)
        for index, size in enumerate(connection.sizes[edges].tolist()):
            name = f"{field}[{index}]" if connection.pointer.nested else field
            regions.append(Region(name, addresses[index], size, kind, field))
    return regions
