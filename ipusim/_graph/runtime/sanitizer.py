"""Sanitizes a graph: maps what each compute set may touch, and checks what leaves the tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from ipusim._abi.stacks import Stacks
from ipusim._base.errors import TileError
from ipusim._control import steps
from ipusim._graph.compiler.dispatch import LoweredComputeSet, UserGroup
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.liveness import Effects
from ipusim._graph.ir.programs import PrintTensor
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.runtime.locator import region_kind
from ipusim._graph.runtime.unset import unset_sources
from ipusim._host.sanitizer import common_ranges, range_flags
from ipusim._host.stacks import stack_limit
from ipusim._machine.watch import CAUSE_BITS, AccessMap, RangeFlag, Watch, build_access_map

_SHOWN_SOURCES = 3


class GraphSanitizer:
    """Sanitizes all the runs of a graph. Make it before anything is loaded onto the tiles."""

    def __init__(self, watch: Watch, compiled: Compiled, stacks: Stacks) -> None:
        self._watch, self._compiled, self._stacks = watch, compiled, stacks
        watch.start_sanitizer(inherits=False, forgets=True)
        # No instruction has the last word, so it holds what is ignored everywhere.
        last = (compiled.image.code_end - compiled.image.base) // 4
        watch.guard_reads(not watch.silenced[last] & CAUSE_BITS["uninitialised"])
        self._access_maps: dict[int, AccessMap] = {}
        self._print_channels = {
            channel
            for port, channel in compiled.lowering.ports.items()
            if isinstance(port.channel, PrintTensor)
        }
        self._last: steps.ControlStep | None = None

    def begin_run(self) -> None:
        """Starts to measure the use of the stacks anew."""
        self._last = None
        # The core discards a stack's old values only as deep as it has measured.
        stacks, depths = self._stacks, self._watch.stack_depths
        used = np.flatnonzero(depths.any(axis=1))
        spans = np.broadcast_arrays(used, stacks.start, stacks.end - stacks.start, 0)
        self._watch.define(np.column_stack(spans), False)
        depths[:] = 0

    def before_step(
        self, step: steps.ControlStep | None, enabled: np.ndarray, clock: Integers
    ) -> None:
        """Checks the last step, and prepares the one that the `enabled` tiles take next, if any."""
        self._check_reads(clock)
        self._last = step
        if isinstance(step, steps.ComputeStep):
            self._watch.set_access_map(self._access_map(step.compute_set))
        elif isinstance(step, steps.WriteUndefStep):
            places, sizes, _ = self._compiled.lowering.undefined[step]
            spans = self._compiled.storage.spans(places, sizes)
            self._watch.define(spans[enabled[spans[:, 0]]], False)

    def check_host_read(self, handle: str, tensor: Tensor, clock: Integers) -> None:
        """Raises TileError if the host read that has just been made got an uninitialised byte."""
        location = self._watch.take_bad_read()
        if location is None:
            return
        offset = _offset_in(self._compiled.host_reads[handle], *location)
        if offset is not None:
            what = f"the host read {handle!r} gets an uninitialised value, at byte {offset}"
            error = _host_error(what, location, clock, handle)
            read = self._compiled.storage.bytes_of(tensor)
            error.args = ("\n  ".join([str(error), *self._unset([Effects(reads=read)]).values()]),)
            raise error

    def name_sources(self, error: TileError) -> None:
        """Adds to a finding of the last step the user's variables that its junk may come from.

        In one of the library's operations, those replace the kernel's lines and fields.
        """
        step = self._last
        if step is None or error.cause != "uninitialised":
            return
        unset = self._unset(self._compiled.lowering.effects.get(step, ()))
        heading, *details = str(error).split("\n")
        if unset and isinstance(step, steps.ComputeStep):
            lowered = self._compiled.compute_sets[step.compute_set]
            if all(group.batch.program for group in lowered.groups):
                heading = (
                    f"the operation {lowered.name!r} uses an uninitialised value [uninitialised]"
                )
                details = [f"  tile {error.tile}, {error.context}, cycle {error.cycle}"]
                error.file, error.line, error.field = None, None, next(iter(unset))
        ending = next((i for i, line in enumerate(details) if "registers of" in line), len(details))
        details[ending:ending] = (f"  {sentence}" for sentence in unset.values())
        error.args = ("\n".join([heading, *details]),)

    def _unset(self, used: Sequence[Effects]) -> dict[str, str]:
        found = islice(unset_sources(self._compiled, self._watch, used), _SHOWN_SOURCES)
        return {variable.name: sentence for variable, sentence in found}

    def _check_reads(self, clock: Integers) -> None:
        """Raises TileError if the last step sent out, or branched on, an uninitialised byte."""
        location = self._watch.take_bad_read()
        if location is None:
            return
        last = self._last
        for transfer in last.transfers if isinstance(last, steps.HostCopyStep) else ():
            offset = None if transfer.to_device else _offset_in(transfer.spans, *location)
            if offset is not None and transfer.channel in self._print_channels:
                return
            if offset is not None:
                name = list(self._compiled.lowering.ports)[transfer.channel].channel.name  # type: ignore[union-attr]
                what = f"an uninitialised value is copied to {name!r}, at byte {offset}"
                raise _host_error(what, location, clock, name)
        what = "an uninitialised value decides a branch, a loop or an offset of the program"
        raise _host_error(what, location, clock, None)

    def _access_map(self, index: int) -> AccessMap:
        if index not in self._access_maps:
            compiled = self._compiled
            lowered = compiled.compute_sets[index]
            starts = compiled.storage.address_at(lowered.states)
            sizes = np.array([group.state_bytes for group in lowered.groups])[lowered.group_of]
            ranges = [np.array(list(common_ranges(compiled.image)), np.int64)]
            ranges += [_rows(np.arange(len(starts)), starts, sizes, RangeFlag.WRITABLE)]
            ranges += _field_ranges(compiled, lowered, self._watch)
            states = np.column_stack([starts, starts + sizes])
            limits = np.array(
                [
                    stack_limit(compiled.image, self._stacks, group.entry, group.batch.kind)
                    for group in lowered.groups
                ]
            ).reshape(-1, 2)[lowered.group_of]
            self._access_maps[index] = build_access_map(
                compiled.contents.tiles, lowered.tiles, states, np.concatenate(ranges), limits
            )
        return self._access_maps[index]


def _field_ranges(
    compiled: Compiled, lowered: LoweredComputeSet, watch: Watch
) -> Iterator[Integers]:
    storage, target = compiled.storage, compiled.contents.target
    by_group = np.lexsort((lowered.row_of, lowered.group_of))
    counts = [len(group.batch.tiles) for group in lowered.groups]
    for group, vertices in zip(lowered.groups, np.split(by_group, np.cumsum(counts)), strict=False):
        if not isinstance(group, UserGroup):
            # The compiler's copies only carry what is initialised from one place to another.
            flags = RangeFlag.WRITABLE | RangeFlag.SHARED
            yield _rows(vertices, target.memory_base, target.memory_bytes, flags)
            continue
        by_kind = range_flags(watch, compiled.image, group.entry)
        for connection in group.connections.values():
            addresses = storage.address_at(connection.places)
            flags = by_kind[region_kind(connection)]
            yield _rows(vertices[connection.vertices], addresses, connection.sizes, flags)
        for places, sizes in group.tables():
            yield _rows(vertices, storage.address_at(places), sizes, by_kind["table"])


def _rows(
    vertices: Integers, starts: Integers | int, sizes: Integers | int, flags: int
) -> Integers:
    columns = np.broadcast_arrays(vertices, starts, np.add(starts, sizes), int(flags))
    return np.column_stack(columns)


def _offset_in(spans: Integers, tile: int, address: int) -> int | None:
    tiles, starts, sizes, offsets = spans.T
    found = np.flatnonzero((tiles == tile) & (starts <= address) & (address < starts + sizes))
    return int(offsets[found[0]] + address - starts[found[0]]) if len(found) else None


def _host_error(
    what: str, location: tuple[int, int], clock: Integers, name: str | None
) -> TileError:
    tile, address = location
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
