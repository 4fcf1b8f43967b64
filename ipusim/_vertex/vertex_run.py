"""Starts one loaded vertex on every tile, drives it to its end and gathers the result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ipusim._abi.stacks import Stacks
from ipusim._base.target import WORKERS
from ipusim._host.executor import Executor, VertexInfo
from ipusim._host.notes import short_state_notes, single_worker_warnings, wide_field_notes
from ipusim._host.tool_request import ToolRequest
from ipusim._machine.tiles import ROW, SUPERVISOR, Status, Tiles
from ipusim._toolchain import Image
from ipusim._vertex.linking import LAUNCHER_RETURN, LaunchImage
from ipusim._vertex.plan import MemoryPlan
from ipusim._vertex.registers import register_words
from ipusim._vertex.result import Result
from ipusim._vertex.transfer import read_back

if TYPE_CHECKING:
    from ipusim._machine.watch import Watch

# Long runs go in doubling slices, so that one tile's fault does not wait for another's loop.
_FIRST_SLICE_CYCLES = 1 << 22
_MAX_LAUNCHER_CYCLES = 30


class _OnlyVertex:
    """Locates vertices for the executor, where every context works for the same one."""

    def __init__(self, entry: str, kind: str, plan: MemoryPlan, doubts: list[str]) -> None:
        self._entry, self._kind, self._plan, self._doubts = entry, kind, plan, doubts

    def locate(self, tile: int, context: int, index: int | None) -> VertexInfo:
        plan = self._plan
        return VertexInfo(
            self._entry,
            self._kind,
            plan.regions(),
            has_class=bool(plan.vertex),
            doubts=self._doubts,
        )


class VertexRun:
    """Runs a vertex whose code and data are in the tiles.

    `start`, `run` and then `result` make a whole run. The debugger steps with `advance` instead.
    """

    def __init__(
        self,
        tiles: Tiles,
        linked: LaunchImage,
        plan: MemoryPlan,
        stacks: Stacks,
        *,
        entry: str,
        kind: str,
        start_cycles: np.ndarray,
        max_cycles: int,
        tile_axis: bool,
        request: ToolRequest | None,
        watch: Watch | None,
    ) -> None:
        self.tiles, self.plan, self.entry, self.kind = tiles, plan, entry, kind
        self.start_cycles, self.max_cycles = start_cycles, max_cycles
        self._doubts = [] if plan.vertex else _doubts(linked.image, entry, kind, plan)
        self.executor = Executor(
            tiles,
            linked.image,
            stacks,
            _OnlyVertex(entry, kind, plan, self._doubts),
            launcher=LAUNCHER_RETURN,
            request=request,
            watch=watch,
        )
        self.warnings: list[str] = []
        if kind == "worker" and plan.vertex is None:
            self.warnings = single_worker_warnings(linked.image, entry, entry)
        self._launcher, self._tile_axis = linked.launchers[kind], tile_axis
        self._launches_before = np.stack([tiles.get(w, "launches") for w in range(WORKERS)], axis=1)

    def start(self) -> None:
        """Puts the supervisors at the launcher."""
        tiles, executor = self.tiles, self.executor
        executor.begin_run(self.max_cycles)
        executor.begin_launch()
        address = executor.image.symbols[self.entry]
        tiles.set(SUPERVISOR, "m1", address)
        tiles.set(SUPERVISOR, "m11", executor.stacks.base(SUPERVISOR))
        tiles.mark(address, executor.image.symbols[LAUNCHER_RETURN])
        origin = tiles.target.memory_base if self.kind == "worker" else 0
        tiles.start(self._launcher, self.start_cycles, self.plan.state_address - origin)

    def set_registers(self, values: Mapping[str, Any]) -> None:
        """Sets registers in each context that will run the vertex, or is running it."""
        tiles, is_supervisor = self.tiles, self.kind == "supervisor"
        contexts = [SUPERVISOR] if is_supervisor else range(WORKERS)
        arrays = {name: self.plan.buffer_of(name).address for name in self.plan.owners}
        words = register_words(values, contexts[0], arrays)
        # The launcher has its own use for the supervisor's registers, until it has branched.
        while is_supervisor and int(tiles.pcs[0, SUPERVISOR]) in (0, *self.executor.launcher_code):
            self._run_until(int(tiles.clock[0] - self.start_cycles[0]) + 1, 1)
        for context in contexts:
            for name, word in words.items():
                tiles.set(context, name, word)

    def run(self, threads: int | None = None) -> None:
        """Runs to the end, or raises TileError."""
        cycles, threads = _FIRST_SLICE_CYCLES, self.executor.threads(threads)
        while not self.advance(cycles, threads):
            cycles *= 2

    def advance(self, cycles: int, threads: int | None = None) -> bool:
        """Runs until `cycles` after the launch, and says whether the vertex has ended."""
        has_ended = self._run_until(min(cycles, self.max_cycles), threads)
        if cycles >= self.max_cycles and (error := self.executor.timeout_error()):
            # The limit is on the vertex's own cycles, so the launcher may need a few more.
            has_ended = self._run_until(self.max_cycles + _MAX_LAUNCHER_CYCLES, threads)
            if not has_ended or self._vertex_cycles().max() > self.max_cycles:
                raise error
        return has_ended

    def result(self) -> Result:
        """Reads the fields, the cycles and the registers of a vertex that has ended."""
        tiles, plan = self.tiles, self.plan
        cycles, registers = self._vertex_cycles(), tiles.registers()
        name = plan.vertex.name if plan.vertex else self.entry
        self.executor.end_launch()
        summary = self.executor.finish(name, [self.entry], int(cycles.sum()))
        return Result(
            entry=self.entry,
            name=name,
            kind=self.kind,
            target=tiles.target,
            tile_axis=self._tile_axis,
            fields=read_back(tiles, plan, tile_axis=self._tile_axis),
            addresses={name: plan.buffer_of(name).address for name in plan.owners},
            cycles=cycles,
            launch_cycles=tiles.clock - self.start_cycles - cycles,
            registers=registers,
            workers=registers[:, :WORKERS, ROW["launches"]] != self._launches_before,
            summary=summary._replace(notes=(*self.warnings, *self._doubts, *summary.notes)),
        )

    def _run_until(self, cycles: int, threads: int | None) -> bool:
        tiles = self.tiles
        paused = tiles.status == Status.TIMED_OUT
        if paused.any():
            tiles.resume(paused)
        while True:
            tiles.run(deadline=self.start_cycles + cycles, threads=threads)
            has_resumed = self.executor.serve()
            self.executor.check_syncs()
            if not has_resumed:
                return bool((tiles.status == Status.SYNCED).all())

    def _vertex_cycles(self) -> np.ndarray:
        """Returns each tile's cycles without the launcher's."""
        if self.kind == "supervisor":
            return np.asarray(self.tiles.marks[1] - self.tiles.marks[0])
        return self.tiles.last_slot_free - self.tiles.first_worker_issue


def _doubts(image: Image, entry: str, kind: str, plan: MemoryPlan) -> list[str]:
    """Returns the likely mistakes in fields that no C++ class describes."""
    dtypes = {member.name: member.pieces[0].array.dtype for member in plan.members if member.pieces}
    short = short_state_notes(image, entry, kind, plan.state_size, plan.bare_pointers())
    return wide_field_notes(dtypes) + short
