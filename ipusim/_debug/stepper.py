"""Drives a vertex until a breakpoint, a watchpoint, a count of steps or a cycle stops it.

The core pauses at marked addresses, after marked accesses and after a number of issues. Conditions
and the watchpoints on registers are decided here, whenever it has paused.
"""

from __future__ import annotations

from typing import NamedTuple

from ipusim._debug.debuggee import Debuggee
from ipusim._debug.points import Breakpoint, MemoryWatchpoint, Point, RegisterWatchpoint
from ipusim._machine.watch import PauseReason, Watch

_SLICE_CYCLES = 1 << 22


class Pause(NamedTuple):
    """A pause gives the reason for a halt, and the instruction that caused it if one did."""

    reason: str
    context: int | None = None
    pc: int = 0
    point: int | None = None


class Stepper:
    """Pauses one launch of a debuggee."""

    def __init__(self, debuggee: Debuggee, watch: Watch) -> None:
        self._debuggee, self._watch = debuggee, watch
        self._tiles, self._tile = debuggee.executor.tiles, debuggee.tile
        self._core, self._breakpoints = watch.start_debugging(self._tile)
        self._points: dict[int, Point] = {}

    def resume(
        self, points: dict[int, Point], until: int | None, stepping: int, steps: int
    ) -> Pause:
        """Runs to a pause, or raises TileError. `stepping` is a mask of contexts, or 0."""
        self._arm(points, stepping, steps)
        pause = self._advance(until)
        # A breakpoint where the halt points lets it pass; one elsewhere in this cycle does not.
        passes = pause.reason in ("breakpoint", "step", "cycle")
        self._core.resumed_at = self._cycle if passes else -1
        return pause

    @property
    def _cycle(self) -> int:
        return int(self._tiles.clock[self._tile])

    def _arm(self, points: dict[int, Point], stepping: int, steps: int) -> None:
        """Tells the core where to pause."""
        core, base, self._points = self._core, self._tiles.target.memory_base, points
        core.pause, core.stepping, core.steps = PauseReason.NONE, stepping, steps
        self._breakpoints[:] = 0
        core.watchpoint_count = 0
        for point in points.values():
            if isinstance(point, MemoryWatchpoint):
                span = point.start, point.end, point.on_read, point.on_write
                core.watchpoints[core.watchpoint_count] = span
                core.watchpoint_count += 1
                continue
            contexts = point.contexts
            if stepping and isinstance(point, Breakpoint):
                contexts &= stepping
            for address in point.addresses:
                self._breakpoints[(address - base) // 4] |= contexts

    def _advance(self, until: int | None) -> Pause:
        debuggee, core, start = self._debuggee, self._core, self._debuggee.start_cycle
        # Nothing pauses in the last cycle, where a paused tile would pass for a late one.
        last = debuggee.max_cycles - 1
        stop = last if until is None else min(until - start, last)
        reached, may_write = max(self._cycle - start, 0), True
        while reached < stop:
            # An instruction that may write a watched register runs in a slice of one cycle.
            before = self._watched_registers() if may_write else {}
            reached = min(reached + (1 if before else _SLICE_CYCLES), stop)
            has_ended = debuggee.advance(reached)
            after = self._watched_registers() if before else {}
            for number, (pause, words) in before.items():
                if words != after[number][1]:
                    return pause
            may_write = core.pause == PauseReason.BREAKPOINT
            if core.pause and (stopped := self._explain_pause()):
                return stopped
            if core.pause:
                core.pause, core.resumed_at = PauseReason.NONE, self._cycle
                reached = self._cycle - start
            elif has_ended:
                return self._finish()
        return Pause("cycle") if until is not None and until - start <= last else self._finish()

    def _watched_registers(self) -> dict[int, tuple[Pause, list[int]]]:
        """Returns the words that each watchpoint guards, and its pause if they change next."""
        tiles, found = self._tiles, {}
        for number, point in self._points.items():
            if isinstance(point, RegisterWatchpoint):
                pc = int(tiles.pcs[self._tile, point.context])
                words = [int(tiles.get(point.context, n)[self._tile]) for n in point.registers]
                found[number] = Pause("watchpoint", point.context, pc, number), words
        return found

    def _explain_pause(self) -> Pause | None:
        """Returns why the core has paused, or None if the run should go on."""
        core, launcher = self._core, self._debuggee.executor.launcher_code
        if core.pause == PauseReason.EXIT:
            pcs = self._tiles.pcs[self._tile].tolist()
            return Pause("exit") if any(pc and pc not in launcher for pc in pcs) else self._finish()
        if core.pause == PauseReason.STEP:
            return self._finish() if core.pc in launcher else Pause("step", core.context, core.pc)
        if core.pause == PauseReason.WATCHPOINT:
            numbers = [n for n, p in self._points.items() if isinstance(p, MemoryWatchpoint)]
            return Pause("watchpoint", core.context, core.pc, numbers[core.watchpoint])
        if core.stepping and not core.stepping >> core.context & 1:
            return None
        if not self._debuggee.owns(core.context):
            return None
        # Every breakpoint counts the hit, though only the first is reported.
        stopping = [
            number
            for number, point in self._points.items()
            if isinstance(point, Breakpoint) and point.stops(core.pc, core.context)
        ]
        return Pause("breakpoint", core.context, core.pc, stopping[0]) if stopping else None

    def _finish(self) -> Pause:
        self._arm({}, 0, 0)
        self._debuggee.finish_launch()
        self._watch.stop_debugging()
        return Pause("end")
