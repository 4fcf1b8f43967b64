"""Runs control programs on tiles, and does for the control loop what only Python can."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Generator, Iterable
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.errors import Error, TileError, UsageError
from ipusim._base.log import TRACE, log
from ipusim._base.target import WORKERS
from ipusim._control import control_code as layout
from ipusim._control import control_loop
from ipusim._control.control_code import (
    ABSENT,
    EVERY_TILE,
    ActionKind,
    ControlState,
    ExitReason,
    Opcode,
    Records,
    Stats,
)
from ipusim._control.exchange.executed import follow_moves, run_overlay
from ipusim._control.exchange.fabric import Fabric
from ipusim._control.flatten import Flattened
from ipusim._control.steps import ComputeStep, ControlStep, RepeatStep, System, children
from ipusim._machine.drive import drive_gangs
from ipusim._machine.threads import in_parallel
from ipusim._machine.tiles import GANG, Tiles

Bytes = NDArray[np.uint8]
_Value = TypeVar("_Value")

TRACE_STEPS = 50_000
TIMELINE_BARS = 500_000
_QUANTUM_SECONDS = 0.1
# Work is only a guess at time, and a cheap stretch of a program may precede a costly one.
_MAX_FUEL = 2_000_000
_NO_LIMIT = 1 << 61
_MAX_PARTS = 64
# Interpreting a step costs some microseconds a tile, so a wider one goes to numba at once.
_MAX_INTERPRETED_TILES = 256


class Controller:
    """A controller runs programs on `tiles`. `clock` has each tile's cycle; `stats` what ran."""

    def __init__(
        self,
        tiles: Tiles,
        system: System,
        programs: Iterable[ControlStep],
        channels: int = 0,
        *,
        executes_exchanges: bool = False,
        outline: bool = False,
    ) -> None:
        self.tiles = tiles
        self.fabric = Fabric(system)
        self.flat = flat = Flattened(
            self.fabric, programs, executes=executes_exchanges, outline=outline
        )
        tiles.number_tiles(system.tiles_per_ipu)
        self.clock = np.zeros(system.tiles, np.int64)
        self.starts_together = True  # or else each tile goes on from its own `clock`
        self._fuel = layout.LONG_WORK
        self._run_start: int | None = None  # of a run that is under way
        self._first_traced: tuple[int, int] | None = None  # a counter, and what it has left
        self._connections: dict[int, tuple[Bytes, Callable[[Bytes], object] | None, str]] = {}
        self._state = ControlState(
            registers=np.zeros(1, layout.REGISTERS),
            stack=np.zeros(len(flat.steps), np.int64),
            counters=np.zeros(len(flat.repeats), np.int64),
            channels=np.zeros(channels, layout.CHANNEL),
            values=np.zeros(len(flat.code.spans), np.int64),
            matched=np.zeros(len(flat.code.spans), bool),
            clock=self.clock,
            began=np.zeros_like(self.clock),
            released=np.zeros_like(self.clock),
            pcs=np.zeros_like(self.clock),
            arguments=np.zeros_like(self.clock),
            enabled=np.ones(system.tiles, bool),
            saved=np.ones(flat.code.governs.shape, bool),
        )
        self._slot_bytes = np.zeros(channels, np.int64)
        for transfer in flat.code.transfers:
            spans = flat.code.spans[transfer["first_span"] : transfer["end_span"]]
            reach = (spans["offset"] + spans["size"]).max(initial=0)
            channel = transfer["channel"]
            self._slot_bytes[channel] = max(self._slot_bytes[channel], reach)
        self.reset_stats()
        widths = [len(step.tiles) for step in flat.steps if isinstance(step, ComputeStep)]
        if max(widths, default=0) > _MAX_INTERPRETED_TILES:
            control_loop.advance.expect_heavy_use()
            drive_gangs.expect_heavy_use()
        if log.isEnabledFor(logging.DEBUG):
            self._log_exchanges()

    @property
    def next_start(self) -> int:
        """Returns the cycle at which the next run begins."""
        return round_up(int(self.clock.max()), WORKERS)

    @property
    def elapsed_cycles(self) -> int:
        """Returns `total_cycles`, with those of a run that is under way."""
        start = self._run_start
        return self.total_cycles + (0 if start is None else int(self.clock.max()) - start)

    @property
    def enabled(self) -> NDArray[np.bool_]:
        """Returns which tiles take the present step, which is all unless replicas have diverged."""
        return self._state.enabled

    def passes(self) -> list[tuple[int, int]]:
        """Returns the pass, from 1, and the count of each Repeat under way, outermost first."""
        state, found = self._state, []
        # A Repeat calls its body, which returns to the instruction that counts.
        for address in state.stack[: state.registers[0]["depth"]].tolist():
            opcode, counter, *_ = self.flat.code.instructions[address].tolist()
            if opcode == Opcode.COUNT:
                count = self.flat.repeats[counter].count
                found.append((count - int(state.counters[counter]) + 1, count))
        return found

    def reset_stats(self) -> None:
        """Forgets what has run. `total_cycles` is the length of the runs since."""
        self.total_cycles = 0
        self.stats = Stats(
            filled=np.zeros(1, layout.FILLED),
            runs=np.zeros(len(self.flat.actions), np.int64),
            cycles=np.zeros(len(self.flat.code.members), layout.MEMBER_CYCLES),
            waits=np.zeros(len(self.clock), layout.WAITS),
            **_trace_tables(has_room=self._first_traced is None),
        )
        self.stats.filled[["counter", "left"]] = self._first_traced or (ABSENT, 0)

    def keep_no_trace(self) -> None:
        """Gives the trace and the timeline no room, which saves time and memory."""
        self.stats = self.stats._replace(**_trace_tables(has_room=False))
        self.stats.filled["counter"] = ABSENT

    def trace_from_pass(self, number: int) -> None:
        """Resets the stats, and has the trace begin at a pass of the first Repeat that has it."""
        repeat = _first_repeat(self.flat.programs, number)
        if repeat is None:
            raise UsageError(f"the timeline cannot begin at pass {number:,}: no Repeat has so many")
        self._first_traced = self.flat.repeats.index(repeat), repeat.count - number + 1
        self.reset_stats()

    def connect(
        self,
        channel: int,
        buffer: Bytes,
        callback: Callable[[Bytes], object] | None = None,
        name: str = "",
    ) -> None:
        """Gives a channel its slots, which are the rows of `buffer`, and starts from the first.

        `callback` gets the slot before a transfer to the device, and after one from it.
        """
        needed = self._slot_bytes[channel]
        packed = buffer.dtype == np.uint8 and buffer.ndim == 2 and buffer.flags.c_contiguous
        if not packed or buffer.shape[1] < needed:
            raise UsageError(f"{name!r} needs a contiguous buffer with rows of {needed} bytes")
        self._connections[channel] = buffer, callback, name
        record = self._state.channels[channel]
        record["address"], record["calls_back"] = buffer.ctypes.data, callback is not None
        record["slots"], record["slot_bytes"] = buffer.shape
        record["slot"] = record["next_slot"] = 0

    def run(self, index: int = 0, **options: Any) -> int:
        """Runs a program, with the options of `start`, and returns its cycles."""
        return run_to_end(self.start(index, **options))

    def start(
        self,
        index: int = 0,
        *,
        max_cycles: int | None = 10**9,
        threads: int | None = None,
        on_stop: Callable[[ComputeStep], object],
        on_step: Callable[[ControlStep], object] | None = None,
    ) -> Generator[None, None, int]:
        """Returns a run of a program, whose value is its cycles.

        `on_stop` raises for the tiles that have faulted or timed out, or resumes them. `on_step`
        comes before each step that reads or writes memory. If it returns True, the run yields.
        """
        start = self.next_start
        deadline = start + min(_NO_LIMIT if max_cycles is None else max_cycles, _NO_LIMIT)
        registers = self._state.registers[0]
        registers["pc"], registers["deadline"] = self.flat.entries[index], deadline
        registers["depth"] = registers["is_diverged"] = 0
        registers["announces"], registers["tile_ahead"] = on_step is not None, ABSENT
        registers["origin"] = start - self.total_cycles
        if self.starts_together:
            self.clock[:] = start
        self._state.released[:] = self.clock
        self._state.enabled[:] = True
        self._state.pcs[:] = 0  # Ctrl-C can stop the interpreted loop in the middle of a launch.
        self.tiles.deadline[:], self._run_start = deadline, start
        try:
            while (reason := self._advance()) != ExitReason.DONE:
                operand = int(registers["operand"])
                if reason == ExitReason.ANNOUNCE and on_step is not None:
                    if on_step(self.flat.steps[operand]):
                        yield
                        self.tiles.deadline[:] = deadline
                elif reason in (ExitReason.LONG_COMPUTE, ExitReason.TILE_STOPPED):
                    step = self.flat.actions[operand].step
                    if reason == ExitReason.TILE_STOPPED and isinstance(step, ComputeStep):
                        on_stop(step)
                    self.tiles.run(deadline=deadline, threads=threads)
                elif reason == ExitReason.CYCLE_LIMIT:
                    raise self._cycle_limit(operand, deadline - start)
                elif reason == ExitReason.AWAITED_PASS:
                    self._begin_trace()
                elif reason != ExitReason.QUANTUM:
                    self._serve(reason, operand, threads)
        except BaseException as error:
            self.tiles.abandon()
            log.error("program %d stopped: %s", index, str(error) or type(error).__name__)
            raise
        finally:
            cycles, self._run_start = self._end_run() - start, None
            self.total_cycles += cycles
        log.info("program %d ran for %d cycles", index, cycles)
        if log.isEnabledFor(TRACE):
            for tile, end in enumerate((self.clock - start).tolist()):
                log.log(TRACE, "tile %d finished at cycle %d", tile, end)
        return cycles

    def start_alone(self, step: ComputeStep, tile: int) -> tuple[int, int]:
        """Starts one tile's share of the step before which the run has yielded.

        The caller runs it to its end. Returns its first cycle, and the run's deadline.
        """
        registers = self._state.registers[0]
        registers["tile_ahead"] = tile
        self._start_shares(step, step.tiles == tile)
        return round_up(int(self.clock[tile]), WORKERS), int(registers["deadline"])

    def start_others(self, step: ComputeStep) -> None:
        """Starts the tiles that `start_alone` left out. The caller runs them to their ends too."""
        registers = self._state.registers[0]
        self._start_shares(step, self.enabled[step.tiles] & (step.tiles != registers["tile_ahead"]))
        registers["tile_ahead"] = EVERY_TILE

    def _start_shares(self, step: ComputeStep, chosen: NDArray[np.bool_]) -> None:
        pcs, arguments = np.zeros((2, len(self.clock)), np.int64)
        pcs[step.tiles], arguments[step.tiles] = np.where(chosen, step.pcs, 0), step.arguments
        self.tiles.start(pcs, ceil_div(self.clock, WORKERS) * WORKERS, arguments)

    def _begin_trace(self) -> None:
        self.stats = stats = self.stats._replace(**_trace_tables(has_room=True))
        filled = stats.filled[0]
        stats.marks[0] = filled["counter"], filled["left"], 0
        filled["marks"], filled["counter"] = 1, ABSENT

    def _log_exchanges(self) -> None:
        ways = {
            ActionKind.ON_CHIP: "on chip",
            ActionKind.LINKS: "between IPUs",
            ActionKind.HOST: "with the host",
        }
        for index, action in enumerate(self.flat.actions):
            kind, _, members, sent, received, *_ = action
            if kind in ways and sent is not None and received is not None:
                cycles = self.flat.code.members["finish"][members].max()
                details = self._name(index), ways[kind], sent.sum(), received.sum(), cycles
                message = "%s %s: %d bytes sent, %d received, %d %s cycles"
                log.debug(message, *details, action.timing)

    def _advance(self) -> ExitReason:
        tiles, began = self.tiles, time.monotonic()
        live = tiles.status, tiles.clock, tiles.worker_cycles
        code = self.flat.code
        reason = control_loop.advance(
            code, self._state, self.stats, tiles.handle, *live, self._fuel
        )
        if reason == ExitReason.QUANTUM:
            if time.monotonic() - began < _QUANTUM_SECONDS:
                self._fuel = min(2 * self._fuel, _MAX_FUEL)
            else:
                self._fuel = self._fuel // 2 + 1
        return ExitReason(reason)

    def _serve(self, reason: ExitReason, operand: int, threads: int | None) -> None:
        """Does what the loop cannot: uses threads, calls callbacks and raises errors."""
        code, handle = self.flat.code, self.tiles.handle
        if reason == ExitReason.EXECUTE:
            self._execute_exchange(operand, threads)
            return
        if reason == ExitReason.MOVE:
            self._move(operand, threads)
            return
        transfer = code.transfers[operand]
        channel = int(transfer["channel"])
        if channel not in self._connections:
            raise UsageError(f"stream {channel} is not connected")
        buffer, callback, name = self._connections[channel]
        slot = int(self._state.channels[channel]["slot"])
        if reason == ExitReason.BAD_SLOT:
            raise Error(f"row {slot} is outside {name!r}, which has {len(buffer)} rows")
        if reason == ExitReason.LONG_TRANSFER:
            spans = code.spans[transfer["first_span"] : transfer["end_span"]]
            to_device, address = int(transfer["to_device"]), buffer[slot].ctypes.data
            copies = [(handle, part, to_device, address) for part in _split_by_gang(spans, "tile")]
            in_parallel(control_loop.copy_spans, copies, threads)
        elif callback is not None:
            callback(buffer[slot])

    def _move(self, index: int, threads: int | None) -> None:
        """Moves the bytes of an exchange that is long, or that only some replicas take."""
        moves = self._enabled_moves(index)
        is_long = len(moves) and self.flat.code.actions[index]["move_work"] > layout.LONG_WORK
        parts = _split_by_gang(moves, "destination") if is_long else [moves]
        calls = [(self.tiles.handle, part.ctypes.data, len(part)) for part in parts]
        in_parallel(control_loop.copy_moves, calls, threads)

    def _execute_exchange(self, index: int, threads: int | None) -> None:
        """Runs an exchange's code, and puts the cycles that it took in place of the schedule's."""
        code, enabled, overlay = self.flat.code, self.enabled, self.flat.actions[index].overlay
        assert overlay is not None
        action, moves = code.actions[index], self._enabled_moves(index)
        cycles = run_overlay(self.tiles, self.fabric, overlay, enabled, threads)
        follow_moves(self.tiles, moves)
        members = code.members[action["first_member"] : action["end_member"]]
        ran = enabled[members["tile"]]
        members["finish"][ran] = (members["release"] + cycles[members["tile"]])[ran]

    def _enabled_moves(self, index: int) -> Records:
        """Returns the moves of an exchange between the tiles that take it."""
        moves, enabled = self.flat.actions[index].moves, self.enabled
        assert moves is not None
        if enabled.all():
            return moves
        if (enabled[moves["source"]] != enabled[moves["destination"]]).any():
            raise Error(
                f"replicas took different branches, and then met at {self._name(index)}; "
                "a copy between replicas must run on all of them"
            )
        return moves.compress(enabled[moves["source"]])

    def _cycle_limit(self, action: int, limit: int) -> TileError:
        tile = int(self.clock.argmax())
        return TileError(
            f"the program was still running after {limit:,} cycles, at {self._name(action)}; "
            "look for a loop that never ends, or raise max_cycles",
            cause="cycle_limit",
            tile=tile,
            context="supervisor",
            cycle=int(self.clock[tile]),
            pc=0,
        )

    def _name(self, action: int) -> str:
        step = self.flat.actions[action].step
        return f"{step.type_name} {step.name!r}" if step.name else step.type_name

    def _end_run(self) -> int:
        """Returns when the run ends. That is a sync too: everything waits for the last tile."""
        last = int(self.clock.argmax())
        end = int(self.clock[last])
        if waited := int((end - np.maximum(self.clock, self._state.released[last])).sum()):
            self.stats.waits["syncs"][last] += 1
            self.stats.waits["cycles"][last] += waited
        return end


def run_to_end(run: Generator[None, None, _Value]) -> _Value:
    """Resumes a run whenever it yields, and returns its value."""
    try:
        while True:
            next(run)
    except StopIteration as end:
        value: _Value = end.value
        return value


def _trace_tables(*, has_room: bool) -> dict[str, Any]:
    return {
        "trace": np.empty(TRACE_STEPS * has_room, layout.TRACE_ENTRY),
        "timeline": np.empty(TIMELINE_BARS * has_room, layout.BAR),
        "marks": np.empty(TRACE_STEPS * has_room, layout.MARK),
    }


def _first_repeat(steps: Iterable[ControlStep], count: int) -> RepeatStep | None:
    """Finds the first Repeat of at least `count` passes. Each comes before those inside it."""
    for step in steps:
        if isinstance(step, RepeatStep) and step.count >= count:
            return step
        if found := _first_repeat(children(step), count):
            return found
    return None


def _split_by_gang(rows: Records, field: str) -> list[Records]:
    """Cuts rows between the gangs of the tiles in `field`, which ascend."""
    gangs = int(rows[field][-1]) // GANG + 1
    firsts = np.arange(0, gangs, ceil_div(gangs, _MAX_PARTS)) * GANG
    # Rows are in order of gang, which is all that a search for a gang's first tile needs.
    cuts = [*np.searchsorted(rows[field], firsts).tolist(), len(rows)]
    return [rows[first:last] for first, last in pairwise(cuts) if first < last]
