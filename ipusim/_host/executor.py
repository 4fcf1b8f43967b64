"""The executor is the host's side of a run, for a single vertex and for a graph alike.

Its owner loads the tiles and drives them. Everything else follows one sequence:

    executor.begin_run(max_cycles)
    executor.begin_launch()      # each time that tiles are started at the launcher
    executor.serve()             # each time that they stop: prints, exchanges, or raises
    executor.check_syncs()       # when they seem to have ended
    executor.end_launch()        # each time that they have
    summary = executor.finish(name, entries)

`explain` turns every stop into a TileError, so a diagnosis added there reaches all owners.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from ipusim._abi.regions import Region
from ipusim._abi.stacks import Stacks
from ipusim._base.errors import TileError
from ipusim._host import notes, stops
from ipusim._host.console import Console
from ipusim._host.stacks import stack_notes
from ipusim._host.stops import Stop, Stopped
from ipusim._host.tool_request import ToolRequest
from ipusim._machine.tiles import Status, Tiles
from ipusim._report.trace import full_trace_note
from ipusim._toolchain import Image

if TYPE_CHECKING:
    from ipusim._control.exchange.fabric import Fabric
    from ipusim._host.profile import Profile
    from ipusim._host.tools import Tools
    from ipusim._host.trace import Trace
    from ipusim._machine.watch import Watch


class VertexInfo(NamedTuple):
    """Describes the vertex that a context was running when it stopped."""

    entry: str | None  # None if no vertex can be blamed
    kind: str = ""
    regions: Sequence[Region] = ()  # its state, tables and buffers
    # In a graph: a line of the error that names the vertex, its compute set, and its number there.
    description: str | None = None
    compute_set: str | None = None
    number: int | None = None
    has_class: bool = False  # its kind and its state's layout are from C++, and so are right
    doubts: Sequence[str] = ()  # what seems wrong with the fields that it was given


class VertexLocator(Protocol):
    def locate(self, tile: int, context: int, index: int | None) -> VertexInfo:
        """Returns the vertex that a context works for.

        The sanitizer knows the vertex's `index` in its access map. For other stops that is None.
        """


class RunSummary(NamedTuple):
    """Holds what a run reports beside its values and cycles. `Result` explains the fields."""

    printed: str = ""
    estimated: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    gang_share: float = 0.0
    profile: Profile | None = None
    trace: Trace | None = None
    stack_use: np.ndarray | None = None  # [tile, context]


class Executor:
    """Serves, checks and explains the runs of one image on a set of tiles.

    launcher: a symbol in the section whose supervisor code starts vertices and waits for them.
    request: the tools to attach, from now until `close`.
    watch: holds an earlier executor's sanitizer, if this one is to go on with what that knew.
    loaded_tiles: the tiles that hold the image, unless all do.
    fabric: what joins the tiles, unless they are all on one chip.
    """

    def __init__(
        self,
        tiles: Tiles,
        image: Image,
        stacks: Stacks,
        locator: VertexLocator,
        *,
        launcher: str,
        request: ToolRequest | None = None,
        watch: Watch | None = None,
        loaded_tiles: np.ndarray | None = None,
        fabric: Fabric | None = None,
    ) -> None:
        self.tiles, self.image, self.stacks = tiles, image, stacks
        self._locator = locator
        self._fabric = fabric
        self._loaded_tiles = np.arange(tiles.count) if loaded_tiles is None else loaded_tiles
        placed = image.section_at(image.symbols[launcher])
        assert placed is not None
        self.launcher_code = range(placed.address, placed.address + len(placed.section.data))
        self.console = Console(tiles, image, self._loaded_tiles)
        self.tools: Tools | None = None
        if request is not None:
            self.attach(request, watch)
        self._max_cycles: int | None = None
        self._far_reads: dict[int, str] = {}  # a note for each load, by its address
        self._ganged_before = self._total_before = 0

    def attach(self, request: ToolRequest, watch: Watch | None = None) -> None:
        """Attaches some tools, until `close`."""
        # Most runs use none, and do not pay for importing any.
        from ipusim._host.tools import Tools

        self.tools = Tools(request, self.tiles, self.image, self.stacks, self.launcher_code, watch)

    def begin_run(self, max_cycles: int | None, trace_origin: int = 0) -> None:
        """Forgets what earlier runs printed, counted and traced, even those that faulted."""
        self._max_cycles = max_cycles
        self._ganged_before, self._total_before = self.tiles.ganged_cycles, self.tiles.total_cycles
        self.console.clear()
        self._far_reads.clear()
        self.tiles.false_exit[:] = 0
        if self.tiles.ports:
            self.tiles.ports.reset()
        if self.tools:
            self.tools.begin_run(trace_origin)

    def begin_launch(self) -> None:
        """Tells the tools that tiles are about to start at the launcher."""
        if self.tools:
            self.tools.watch.begin_launch()

    def end_launch(self) -> None:
        """Gathers the sanitizer's notes, while the locator can still name the vertices."""
        if not (self.tools and self.tools.request.sanitize):
            return
        from ipusim._host.sanitizer import far_read_note

        reads = self.tools.watch.far_reads
        for tile in np.flatnonzero(reads["pc"]).tolist():
            read = reads[tile]
            if read["pc"] not in self._far_reads:
                vertex = self._locator.locate(tile, int(read["context"]), int(read["vertex"]))
                if note := far_read_note(read, self.image, vertex.regions):
                    self._far_reads[read["pc"]] = note
            read["pc"] = 0

    def threads(self, asked: int | None) -> int | None:
        """Returns how many host threads may simulate.

        A trace gets one, so that the events that it drops when full are always the same.
        """
        if self.tools and self.tools.request.traced_tiles:
            return 1
        return asked

    def serve(self) -> bool:
        """Resumes the tiles that wait to print or for the exchange, and says whether any did.

        Raises TileError if any tile has faulted.
        """
        try:
            served = self.console.serve()
        except Stopped as stopped:
            raise self.explain(stopped.stop) from None
        if stop := stops.find_fault(self.tiles, among=~served):
            raise self.explain(stop)
        if not served.any():
            return self._serve_exchange()
        self.discard_own_reads()
        self.tiles.resume(served)
        return True

    @cached_property
    def has_external_sync(self) -> bool:
        """Says whether the vertices' code has a sync with other tiles, for `check_syncs`."""
        return stops.has_external_sync(self.image, self.launcher_code)

    def check_syncs(self, among: np.ndarray | bool = True) -> None:
        """Raises TileError if a vertex has synced with other tiles, which looks like its end."""
        if stop := stops.find_external_sync(self.tiles, self.launcher_code, among):
            raise self.explain(stop)

    def timeout_error(self) -> TileError | None:
        """Returns the error for the tiles that have reached their deadline, if any have."""
        stop = stops.find_timeout(self.tiles, self._max_cycles)
        return self.explain(stop) if stop else None

    def explain(self, stop: Stop) -> TileError:
        """Returns the error for a stop, with its source location, its vertex and advice."""
        from ipusim._host import faults  # A run that succeeds does not pay for loading this.

        image, tools = self.image, self.tools
        finding = tools.finding(stop) if tools else None
        vertex = self._locator.locate(stop.tile, stop.context, finding.vertex if finding else None)
        regions = [*vertex.regions, *self.stacks.regions()]
        lines = [vertex.description] if vertex.description else []
        if vertex.entry is not None and not vertex.has_class:
            advice = faults.wrong_kind(stop, image, vertex.entry, vertex.kind)
            lines += advice or [*vertex.doubts, *faults.wrong_state(stop, regions)]

        field, is_after_vertex = None, False
        if finding is None:
            stray = faults.stray_branch(stop, self.tiles, image)
            stop = stray or faults.ran_off_the_end(stop, image, self.launcher_code) or stop
        else:
            assert vertex.entry is not None
            stop, details, field, is_after_vertex = finding.diagnose(vertex.entry, regions)
            lines = details + lines
            stop = faults.stray_branch(stop, self.tiles, image) or stop
        if tools and not is_after_vertex:
            lines += tools.call_chain(stop)

        error = faults.tile_error(
            stop,
            self.tiles,
            image,
            regions=regions,
            notes=lines,
            printed=self.console.text(),
            shows_registers=not is_after_vertex,
        )
        error.field = field or error.field
        error.compute_set, error.vertex = vertex.compute_set, vertex.number
        error.trace = self.trace()
        self.discard_own_reads()
        return error

    def trace(self) -> Trace | None:
        """Returns the trace of the run so far, if one was asked for."""
        return self.tools.trace() if self.tools else None

    def finish(self, name: str, entries: Sequence[str], cycles: int | None = None) -> RunSummary:
        """Gathers the text, notes, profile and trace of a run of these entries.

        `name` and `cycles` head the profile. By default the cycles are all that the tiles ran.
        """
        ganged = self.tiles.ganged_cycles - self._ganged_before
        total = self.tiles.total_cycles - self._total_before
        estimated = self.console.take_estimated()
        found = notes.accuracy_notes(self.image, entries, estimated)
        tools, profile, stack_use = self.tools, None, None
        if tools and tools.request.sanitize:
            stack_use = tools.watch.stack_depths.astype(np.int64)
            found += stack_notes(stack_use, self.image, entries, self.stacks.size)
            found += self._far_reads.values()
        if tools and tools.request.profile:
            cycles = total if cycles is None else cycles
            profile = tools.profile(name, cycles, len(self._loaded_tiles), estimated)
        trace = self.trace()
        if trace and trace.dropped:
            found.append(full_trace_note(trace.dropped))
        return RunSummary(
            printed=self.console.text(),
            estimated=estimated,
            notes=tuple(found),
            gang_share=ganged / max(total, 1),
            profile=profile,
            trace=trace,
            stack_use=stack_use,
        )

    def discard_own_reads(self) -> None:
        """Discards uninitialised reads made by the host itself, as for printf or a report."""
        if self.tools:
            self.tools.watch.take_bad_read()

    def close(self) -> None:
        """Detaches the tools, so that the tiles run at full speed again."""
        if self.tools:
            self.tools.watch.detach()
            self.tools = None

    def _serve_exchange(self) -> bool:
        """Serves the tiles that wait for the exchange, once none is paused at its deadline."""
        tiles = self.tiles
        is_needed = tiles.chip.traffic or tiles.status.max() >= Status.AT_BARRIER
        if not is_needed or (tiles.status == Status.TIMED_OUT).any():
            return False
        # Most runs have no exchange of their own, and do not pay for importing this.
        from ipusim._control.exchange.fabric import Fabric
        from ipusim._control.steps import System
        from ipusim._host.exchange import serve_exchange

        self.check_syncs()
        self._fabric = self._fabric or Fabric(System(tiles.target, 1, tiles.count))
        try:
            return serve_exchange(tiles, self._fabric)
        except Stopped as stopped:
            raise self.explain(stopped.stop) from None
