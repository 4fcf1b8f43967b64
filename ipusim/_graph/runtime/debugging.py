"""Stops a graph's run at one vertex, and lends that vertex's tile to the debugger.

The run pauses before each launch of the compute set. The tile then runs alone, under the debugger,
to the end of its share. When the run resumes, the other tiles take theirs. They start earlier if
the tile waits for them at an exchange of its own, which is its only way to tell when they run. So
the values and the cycles are those of an ordinary run.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import TileError, UsageError
from ipusim._base.text import suggestion
from ipusim._control.steps import ComputeStep
from ipusim._debug.debuggee import Field
from ipusim._graph.compiler.dispatch import LoweredComputeSet, UserGroup
from ipusim._graph.compiler.storage import Storage
from ipusim._graph.ir.vertices import ComputeSet
from ipusim._graph.runtime.runner import GraphRunner
from ipusim._host.stops import describe_tiles
from ipusim._host.tool_request import ToolRequest
from ipusim._machine.tiles import Status

_LISTED = 8


@dataclass
class Destination:
    """Says where to stop: in the first launch but `skip` of a compute set of this name."""

    compute_set: str
    tile: int | None
    vertex: int | None
    skip: int

    @classmethod
    def checked(cls, compute_set: Any, tile: Any, vertex: Any, skip: Any) -> Destination:
        """Makes a destination from a user's arguments."""
        name = compute_set.name if isinstance(compute_set, ComputeSet) else compute_set
        if not isinstance(name, str):
            raise UsageError(f"expected a compute set or its name, not {type(name).__name__}")
        tile = None if tile is None else check_count(tile, "the tile", 0)
        vertex = None if vertex is None else check_count(vertex, "the vertex", 0)
        return cls(name, tile, vertex, check_count(skip, "skip", 0))

    def vertex_in(self, lowered: LoweredComputeSet) -> int | None:
        """Returns the index in `lowered` of the first vertex that is meant, if it has one."""
        if lowered.name != self.compute_set:
            return None
        is_meant = np.ones(len(lowered.tiles), bool)
        if self.tile is not None:
            is_meant &= lowered.tiles == self.tile
        if self.vertex is not None:
            is_meant &= lowered.numbers == self.vertex
        meant = np.flatnonzero(is_meant)
        return int(meant[lowered.numbers[meant].argmin()]) if len(meant) else None

    def why_missing(self, compute_sets: list[LoweredComputeSet]) -> str:
        """Explains why none of some compute sets has the vertex, or returns "" if one has."""
        if any(self.vertex_in(lowered) is not None for lowered in compute_sets):
            return ""
        by_name = {lowered.name: lowered for lowered in reversed(compute_sets)}
        lowered = by_name.get(self.compute_set)
        if lowered is None:
            some = ", ".join(repr(each.name) for each in compute_sets[:_LISTED]) or "none"
            hint = suggestion(self.compute_set, by_name) or f"; its first are: {some}"
            return f"the graph has no compute set {self.compute_set!r}{hint}"
        which = "" if self.vertex is None else f" {self.vertex}"
        where = "" if self.tile is None else f" on tile {self.tile}"
        tiles = describe_tiles(tuple(lowered.step.tiles.tolist()))
        return (
            f"compute set {self.compute_set!r} has no vertex{which}{where};"
            f" it has vertices 0 to {lowered.numbers.max()}, on tiles {tiles}"
        )


class _Snapshot(NamedTuple):
    memory: np.ndarray
    registers: np.ndarray
    is_initialised: np.ndarray | None  # for each byte, under the sanitizer
    pieces_printed: int


class GraphVertex:
    """Is the debuggee of a vertex in a graph. `begin` looks for it, and must come first.

    start_run: makes a run that pauses wherever its argument says, and whose value is the result.
    """

    tile: int
    entry: str
    name: str
    fields: Mapping[str, Field]
    start_cycle: int
    max_cycles: int
    _is_alone: bool

    def __init__(
        self,
        runner: GraphRunner,
        start_run: Callable[[Callable[[ComputeStep], bool]], Generator[None, None, Any]],
        destination: Destination,
    ) -> None:
        self._runner, self._start_run, self._destination = runner, start_run, destination
        self._tiles, self.executor = runner.tiles, runner.executor

    def begin(self) -> bool:
        """Runs the program from its start, and says whether it has stopped at the destination."""
        self._lowered: LoweredComputeSet | None = None
        self._runner.abandon_paused()
        self._run = self._runner.paused = self._run_with_tools()
        return self.go_on(stops=True) is None

    def restart(self) -> None:
        """Undoes the present launch. A program that is over runs again, to its first launch."""
        if self._runner.paused is self._run:
            if not self._is_alone:
                raise UsageError("the vertex has met other tiles at a sync, which cannot be undone")
            self._restore(self._snapshot)
            self._launch()
        elif not self.begin():
            raise UsageError("this time, the program has ended without running the vertex")

    def require_current(self) -> None:
        if self._runner.paused is not self._run:
            raise UsageError("the debugger's run of the engine is over; restart it")

    def owns(self, context: int) -> bool:
        vertex = self._runner.locator.running_vertex(self.tile, context)
        self.executor.discard_own_reads()
        return vertex == self._vertex

    def advance(self, cycles: int) -> bool:
        tiles, executor = self._tiles, self.executor
        tiles.resume(tiles.status == Status.TIMED_OUT)
        try:
            tiles.run(deadline=self.start_cycle + cycles, threads=1)
            while self._calls_others() or executor.serve():
                tiles.run(deadline=self.start_cycle + cycles, threads=1)
            if cycles >= self.max_cycles and (error := executor.timeout_error()):
                raise error
        except TileError as error:
            self._runner.add_context(error)
            raise
        return bool(tiles.status[self.tile] == Status.SYNCED)

    def finish_launch(self) -> None:
        self.advance(self.max_cycles)

    def go_on(self, *, stops: bool) -> Any:
        self._stops = stops
        try:
            next(self._run)
        except StopIteration as end:
            self._runner.paused = None
            return end.value
        except BaseException:
            self._runner.paused = None
            raise
        self._snapshot = self._take_snapshot()
        self._launch()
        return None

    def _calls_others(self) -> bool:
        """Starts the other tiles if this one has come to wait for them, and says whether it has."""
        assert self._lowered is not None
        if not self._is_alone or self._tiles.status[self.tile] < Status.AT_BARRIER:
            return False
        self._is_alone = False
        self._runner.controller.start_others(self._lowered.step)
        return True

    def _run_with_tools(self) -> Generator[None, None, Any]:
        """Runs under the instrumented core, which the engine may not have asked for."""
        executor, had_tools = self.executor, self.executor.tools is not None
        if not had_tools:
            executor.attach(ToolRequest())
        assert executor.tools is not None
        try:
            return (yield from self._start_run(self._pauses_at))
        finally:
            executor.tools.watch.stop_debugging()
            if not had_tools:
                executor.close()

    def _pauses_at(self, step: ComputeStep) -> bool:
        destination = self._destination
        lowered = self._runner.compiled.compute_sets[step.compute_set]
        enabled = self._runner.controller.enabled
        if self._lowered is not None:
            return self._stops and lowered is self._lowered and bool(enabled[self.tile])
        vertex = destination.vertex_in(lowered)
        if vertex is None or not enabled[lowered.tiles[vertex]]:
            return False
        if destination.skip:
            destination.skip -= 1
            return False
        self._lowered, self._vertex, self.tile = lowered, vertex, int(lowered.tiles[vertex])
        group, row = lowered.groups[lowered.group_of[vertex]], int(lowered.row_of[vertex])
        self.entry = group.entry
        self.name = f"vertex {lowered.numbers[vertex]} ({group.batch.codelet}) of {lowered.name!r}"
        self.fields = {}
        if isinstance(group, UserGroup):
            self.fields = _fields(self._runner.compiled.storage, group, row)
        return True

    def _launch(self) -> None:
        assert self._lowered is not None
        self._is_alone = True
        self.start_cycle, deadline = self._runner.controller.start_alone(
            self._lowered.step, self.tile
        )
        self.max_cycles = max(deadline - self.start_cycle, 0)

    def _whole_tile(self) -> np.ndarray:
        target = self._tiles.target
        return np.array([[self.tile, target.memory_base, target.memory_bytes, 0]])

    def _take_snapshot(self) -> _Snapshot:
        tools, memory = self.executor.tools, np.empty(self._tiles.target.memory_bytes, np.uint8)
        assert tools is not None
        self._tiles.read_spans(self._whole_tile(), memory)
        self.executor.discard_own_reads()
        return _Snapshot(
            memory,
            self._tiles.registers_of(self.tile).copy(),
            tools.watch.initialised(self._whole_tile()) if tools.request.sanitize else None,
            len(self.executor.console.printed),
        )

    def _restore(self, snapshot: _Snapshot) -> None:
        tiles, tools = self._tiles, self.executor.tools
        assert tools is not None
        tiles.abandon()
        tiles.write_spans(self._whole_tile(), snapshot.memory)
        tiles.registers_of(self.tile)[:] = snapshot.registers
        del self.executor.console.printed[snapshot.pieces_printed :]
        if snapshot.is_initialised is not None:
            edges = np.flatnonzero(np.diff(snapshot.is_initialised, prepend=True, append=True))
            starts, ends = edges.reshape(-1, 2).T
            spans = np.broadcast_arrays(
                self.tile, tiles.target.memory_base + starts, ends - starts, 0
            )
            tools.watch.define(np.column_stack(spans), False)
        self.executor.begin_launch()


def _fields(storage: Storage, group: UserGroup, row: int) -> dict[str, Field]:
    """Returns the fields of one of a group's vertices. A tensor reaches it as a flat array."""
    state, fields = int(storage.address_at(group.places[row])), {}
    for (name, value), offset in zip(group.batch.values.items(), group.offsets, strict=True):
        if isinstance(value, np.ndarray):
            fields[name] = Field(value.dtype, [(state + offset, value.shape[1:])])
            continue
        source = group.source_of(name)
        edges = slice(*source.starts[row : row + 2])
        addresses, counts = storage.address_at(source.places[edges]), source.sizes[edges]
        rows = [
            (at, (size // source.itemsize,))
            for at, size in zip(addresses.tolist(), counts.tolist(), strict=True)
        ]
        is_nested = source.pointer.nested
        is_scattered = bool((np.diff(addresses) != counts[:-1]).any())
        dtype = source.pointer.dtype or np.dtype(np.uint8)
        fields[name] = Field(dtype, rows, is_nested or not rows, is_scattered)
    return fields
