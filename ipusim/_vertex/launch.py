"""One vertex, loaded and started: runs it to its end and gathers the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ipusim._abi.regions import Region
from ipusim._abi.stacks import Stacks
from ipusim._base.errors import TileError
from ipusim._base.target import WORKERS
from ipusim._host.faults import instruction_at, tile_error, wrong_kind, wrong_state
from ipusim._host.services import Console
from ipusim._host.stops import Stop, Stopped, find_fault, find_stray_sync, find_timeout
from ipusim._machine.tiles import ROW, SUPERVISOR, Status, Tiles
from ipusim._vertex.linking import Linked
from ipusim._vertex.plan import Plan
from ipusim._vertex.result import Result
from ipusim._vertex.transfer import read_back

if TYPE_CHECKING:
    from ipusim._host.tools import Tools

# Long runs go in doubling stretches, so that one tile's fault does not wait for another's loop.
_FIRST_STRETCH = 1 << 22
_MOST_LAUNCH_CYCLES = 30


class Launch:
    """A vertex whose code and data are in the tiles.

    `start`, `run` and then `result` is a whole run. The debugger steps with `advance` instead.
    """

    def __init__(
        self,
        tiles: Tiles,
        linked: Linked,
        plan: Plan,
        stacks: Stacks,
        *,
        entry: str,
        kind: str,
        start_cycles: np.ndarray,
        max_cycles: int,
        tile_axis: bool,
    ) -> None:
        self.tiles, self.image, self.plan, self.stacks = tiles, linked.image, plan, stacks
        self.target, self.entry, self.kind = plan.target, entry, kind
        self.start_cycles, self.max_cycles = start_cycles, max_cycles
        self.console = Console(tiles, self.image, self.target)
        self.notes: list[str] = []
        self.tools: Tools | None = None
        self.launcher, self.launcher_code = linked.launchers[kind], linked.launcher_code
        self._linked, self._tile_axis = linked, tile_axis
        self._launches = np.stack([tiles.get(w, "launches") for w in range(WORKERS)], axis=1)
        self._cycle_totals = tiles.ganged_cycles, tiles.total_cycles

        self.console.take_estimated()  # a run that faulted leaves its marks behind

    def start(self) -> None:
        """Puts the supervisors at the launcher. Tools come first: they keep tiles out of gangs."""
        tiles, address = self.tiles, self.image.symbols[self.entry]
        tiles.set(SUPERVISOR, "m1", address)
        tiles.set(SUPERVISOR, "m11", self.stacks.base(SUPERVISOR))
        tiles.mark(address, self._linked.return_address)
        origin = self.target.memory_base if self.kind == "worker" else 0
        tiles.start(self.launcher, self.start_cycles, self.plan.state_address - origin)

    @property
    def regions(self) -> list[Region]:
        """The state, the tables, the buffers, the stacks and the scratch areas."""
        return self.plan.regions() + self.stacks.regions()

    def run(self, threads: int | None = None) -> None:
        """Runs to the end, or raises TileError."""
        cycles = _FIRST_STRETCH
        threads = self.tools.threads(threads) if self.tools else threads
        while not self.advance(cycles, threads):
            cycles *= 2

    def advance(self, cycles: int, threads: int | None = None) -> bool:
        """Runs until `cycles` after the launch, and says whether the vertex has ended."""
        has_ended = self._run_until(min(cycles, self.max_cycles), threads)
        if cycles >= self.max_cycles and (stop := find_timeout(self.tiles, self.max_cycles)):
            # The limit is on the vertex's own cycles, so the launcher may need a few more.
            error = self.error(stop)
            has_ended = self._run_until(self.max_cycles + _MOST_LAUNCH_CYCLES, threads)
            if not has_ended or self._own_cycles().max() > self.max_cycles:
                raise error
        return has_ended

    def error(self, stop: Stop, notes: Sequence[str] = ()) -> TileError:
        advice = wrong_kind(stop, self.image, self.entry, self.kind)
        notes = [*notes, *(advice or wrong_state(stop, self.regions))]
        printed = self.console.text()
        if stop.cause != "sanitizer":
            stop = self._ran_off_the_end(stop) or stop
        if self.tools:
            entry = self.image.symbols[self.entry]
            return self.tools.error(stop, entry, self.regions, notes, printed)
        places = self.tiles, self.image, self.target
        return tile_error(stop, *places, regions=self.regions, notes=notes, printed=printed)

    def result(self) -> Result:
        tiles, plan = self.tiles, self.plan
        cycles, registers = self._own_cycles(), tiles.registers()
        ganged, total = np.subtract((tiles.ganged_cycles, tiles.total_cycles), self._cycle_totals)
        estimated = self.console.take_estimated()
        result = Result(
            entry=self.entry,
            kind=self.kind,
            target=self.target,
            tile_axis=self._tile_axis,
            fields=read_back(tiles, plan, tile_axis=self._tile_axis),
            addresses={name: plan.buffer_of(name).address for name in plan.owners},
            cycles=cycles,
            launch_cycles=tiles.clock - self.start_cycles - cycles,
            registers=registers,
            workers=registers[:, :WORKERS, ROW["launches"]] != self._launches,
            printed=self.console.text(),
            estimated=estimated,
            notes=(*self.notes, *self._caveats(estimated)),
            gang_share=float(ganged / total) if total else 0.0,
        )
        if self.tools:
            self.tools.add_to(result, self.entry)
        return result

    def _run_until(self, cycles: int, threads: int | None) -> bool:
        tiles, own_code = self.tiles, self.launcher_code
        going_on = tiles.status == Status.TIMED_OUT
        while True:
            if going_on.any():
                tiles.resume(going_on)
            tiles.run(deadline=self.start_cycles + cycles, threads=threads)
            try:
                going_on = self.console.serve()
            except Stopped as stopped:
                raise self.error(stopped.stop) from None
            if stop := find_fault(tiles, ~going_on) or find_stray_sync(tiles, own_code):
                raise self.error(stop)
            if not going_on.any():
                return bool((tiles.status == Status.SYNCED).all())

    def _own_cycles(self) -> np.ndarray:
        if self.kind == "supervisor":
            return np.asarray(self.tiles.marks[1] - self.tiles.marks[0])
        return self.tiles.last_slot_free - self.tiles.first_worker_issue

    def _caveats(self, estimated: tuple[str, ...]) -> list[str]:
        notes = []
        if estimated:
            names = ", ".join(estimated)
            notes.append(f"the cycles are an estimate: the real cost of {names} is not known")
        if approximate := self._linked.survey(self.entry).approximate:
            notes.append(
                f"the code has {', '.join(approximate)}, whose results are approximate:"
                " the chip's last bits are not public"
            )
        return notes

    def _ran_off_the_end(self, stop: Stop) -> Stop | None:
        """The same stop at the vertex's last instruction, if the vertex went on past it."""
        guard = self.launcher_code.start
        ends = [p.address + len(p.section.data) for p in self.image.sections if p.address < guard]
        end = max(ends, default=guard)
        if stop.cause == "cycle_limit" or not end <= stop.pc <= guard:
            return None
        last = instruction_at(self.image, end - 4)
        ending = "an exit" if stop.context != SUPERVISOR else "br $lr"
        reason = f"execution ran off the end of the code; a vertex ends with {ending}"
        pc = max(end - 8 if last and last.bundled else end - 4, self.image.base)
        return stop._replace(cause="invalid_pc", reason=reason, pc=pc)
