"""The sanitizer, the line profile and the trace, inside a graph."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ipusim._base.errors import TileError
from ipusim._control import steps
from ipusim._graph.compiler.dispatch import Launch, UserGroup
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.ir.codelets import DISPATCH
from ipusim._graph.ir.programs import PrintTensor
from ipusim._graph.ir.runs import Integers
from ipusim._graph.runtime.faults import describe_vertex, field_kind, name_vertex, running_vertex
from ipusim._host.profile import Profile
from ipusim._host.sanitizer import RIGHTS, common_ranges
from ipusim._host.stops import Stop
from ipusim._host.tools import Request, Tools
from ipusim._machine.tiles import Tiles
from ipusim._machine.watch import Rights, Territory, Watch, map_territory


class GraphWatch:
    """Watches all of an engine's runs. Make it before anything is loaded onto the tiles."""

    def __init__(self, request: Request, tiles: Tiles, compiled: Compiled) -> None:
        self._tiles, self._compiled = tiles, compiled
        self._watch = watch = Watch(tiles)
        image = compiled.image
        self.tools = Tools(request, tiles, watch, image, compiled.stacks, image.symbols[DISPATCH])
        if request.sanitize:
            watch.start_sanitizer(inherits=False, forgets=True)
            watch.guard_reads(True)
        self._territories: dict[int, Territory] = {}
        self._prints = {
            channel
            for port, channel in compiled.lowering.ports.items()
            if isinstance(port.channel, PrintTensor)
        }
        self._last: steps.Step | None = None
        self._cycles_before = 0

    def begin_run(self, cycle: int) -> None:
        self._last, self._cycles_before = None, self._tiles.total_cycles
        self._watch.take_bad_read()
        self._watch.set_counting(self.tools.request.profile)
        self.tools.restart_trace(cycle)

    def before(self, step: steps.Step | None, enabled: np.ndarray, clock: Integers) -> None:
        """Called before each step that the `enabled` tiles take, and with None after the last."""
        self._check_reads(clock)
        self._last = step
        sanitizes, storage = self.tools.request.sanitize, self._compiled.storage
        if isinstance(step, steps.Compute):
            self._watch.begin_launch()
            if sanitizes:
                self._watch.set_territory(self._territory(step.compute_set))
        elif sanitizes and isinstance(step, steps.WriteUndef):
            places, sizes, _ = self._compiled.lowering.undefined[step]
            spans = storage.spans(places, sizes)
            self._watch.define(spans[enabled[spans[:, 0]]], False)

    def forgive_reads(self) -> None:
        """Those of printf, which reads ahead of its strings, and of a fault's report."""
        self._watch.take_bad_read()

    def check_host_read(self, handle: str, clock: Integers) -> None:
        place = self._watch.take_bad_read()
        offset = place and _offset_in(self._compiled.host_reads[handle], *place)
        if place and offset is not None:
            what = f"the host read {handle!r} gets an uninitialised value, at byte {offset}"
            raise _host_error(what, place, clock, handle)

    def profile(self, estimated: tuple[str, ...]) -> Profile:
        cycles = self._tiles.total_cycles - self._cycles_before
        return self.tools.profile("the graph", cycles, len(self._compiled.busy_tiles), estimated)

    def error(self, stop: Stop, launch: Launch, printed: str) -> TileError:
        compiled = self._compiled
        if stop.cause == "sanitizer":
            vertex: int | None = int(self._watch.findings["vertex"][stop.tile])
        else:
            vertex = running_vertex(self._tiles, compiled, launch, stop.tile, stop.context)
        note, regions = describe_vertex(compiled, launch, vertex)
        entry = compiled.image.symbols[launch.groups[launch.group_of[vertex or 0]].entry]
        self.forgive_reads()
        return name_vertex(self.tools.error(stop, entry, regions, [note], printed), launch, vertex)

    def _check_reads(self, clock: Integers) -> None:
        place = self._watch.take_bad_read()
        if place is None:
            return
        last = self._last
        for transfer in last.transfers if isinstance(last, steps.HostCopy) else ():
            offset = None if transfer.to_device else _offset_in(transfer.spans, *place)
            if offset is not None and transfer.channel in self._prints:
                return
            if offset is not None:
                name = list(self._compiled.lowering.ports)[transfer.channel].channel.name  # type: ignore[union-attr]
                what = f"an uninitialised value is copied to {name!r}, at byte {offset}"
                raise _host_error(what, place, clock, name)
        what = "an uninitialised value decides a branch, a loop or an offset of the program"
        raise _host_error(what, place, clock, None)

    def _territory(self, index: int) -> Territory:
        if index not in self._territories:
            compiled = self._compiled
            launch = compiled.lowering.launches[index]
            starts = compiled.storage.address_at(launch.states)
            sizes = np.array([group.state_bytes for group in launch.groups])[launch.group_of]
            ranges = [np.array(list(common_ranges(compiled.image)), np.int64)]
            ranges += [_rows(np.arange(len(starts)), starts, sizes, RIGHTS["state"])]
            ranges += _field_ranges(compiled, launch)
            states = np.column_stack([starts, starts + sizes])
            self._territories[index] = map_territory(
                self._tiles.count, launch.tiles, states, np.concatenate(ranges)
            )
        return self._territories[index]


def _field_ranges(compiled: Compiled, launch: Launch) -> Iterator[Integers]:
    storage, target = compiled.storage, compiled.contents.target
    by_group = np.lexsort((launch.row_of, launch.group_of))
    counts = [len(group.batch.tiles) for group in launch.groups]
    for group, vertices in zip(launch.groups, np.split(by_group, np.cumsum(counts)), strict=False):
        if not isinstance(group, UserGroup):
            # The compiler's copies only carry what is initialised from place to place.
            rights = Rights.WRITABLE | Rights.SHARED
            yield _rows(vertices, target.memory_base, target.memory_bytes, rights)
            continue
        for connection in group.connections.values():
            addresses = storage.address_at(connection.places)
            rights = RIGHTS[field_kind(connection)]
            yield _rows(vertices[connection.vertices], addresses, connection.sizes, rights)
        for places, sizes in group.tables():
            yield _rows(vertices, storage.address_at(places), sizes, RIGHTS["table"])


def _rows(
    vertices: Integers, starts: Integers | int, sizes: Integers | int, rights: int
) -> Integers:
    columns = np.broadcast_arrays(vertices, starts, np.add(starts, sizes), int(rights))
    return np.column_stack(columns)


def _offset_in(spans: Integers, tile: int, address: int) -> int | None:
    tiles, starts, sizes, offsets = spans.T
    found = np.flatnonzero((tiles == tile) & (starts <= address) & (address < starts + sizes))
    return int(offsets[found[0]] + address - starts[found[0]]) if len(found) else None


def _host_error(what: str, place: tuple[int, int], clock: Integers, name: str | None) -> TileError:
    tile, address = place
    return TileError(
        f"{what} [uninitialised]\n  tile {tile}, address {address:#x}\n"
        "  nothing has written it, a WriteUndef has discarded it, or it is a copy of such a value",
        cause="uninitialised",
        tile=tile,
        context="supervisor",
        cycle=int(clock[tile]),
        pc=0,
        field=name,
    )
