"""Runs control programs on tiles, and does for the compiled loop what only Python can."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ipusim._base.errors import Error, TileError, UsageError
from ipusim._base.log import TRACE, log
from ipusim._base.target import WORKERS
from ipusim._control import control_code as layout
from ipusim._control import control_loop
from ipusim._control.control_code import Kind, Ledger, Pause, State
from ipusim._control.exchange.fabric import Fabric
from ipusim._control.flatten import Flattened
from ipusim._control.steps import ComputeStep, ControlStep, Integers, System
from ipusim._machine.threads import in_parallel
from ipusim._machine.tiles import GANG, Tiles

Bytes = NDArray[np.uint8]

TRACE_STEPS = 50_000
TIMELINE_BARS = 500_000
_QUANTUM_SECONDS = 0.1
# Work is only a guess at time, and a cheap stretch of a program may be followed by a dear one.
_MOST_FUEL = 2_000_000
_FOR_EVER = 1 << 61
_MOST_PARTS = 64


class Controller:
    """Programs, ready to run on `tiles`. `clock` has each tile's cycle, and `ledger` what ran."""

    def __init__(
        self, tiles: Tiles, system: System, programs: Iterable[ControlStep], channels: int = 0
    ) -> None:
        self.tiles = tiles
        self.fabric = Fabric(system)
        self.flat = flat = Flattened(self.fabric, programs)
        self.clock = np.zeros(system.tiles, np.int64)
        self.starts_together = True  # or else each tile goes on from its own `clock`
        self._fuel = layout.LONG_WORK
        self._connections: dict[int, tuple[Bytes, Callable[[Bytes], object] | None, str]] = {}
        self._state = State(
            registers=np.zeros(layout.REGISTERS, np.int64),
            clock=self.clock,
            released=np.zeros_like(self.clock),
            stack=np.zeros(len(flat.steps), np.int64),
            counters=np.zeros(flat.counters, np.int64),
            channels=np.zeros((channels, layout.CHANNEL_COLUMNS), np.int64),
            values=np.zeros(len(flat.code.spans), np.int64),
            matched=np.zeros(len(flat.code.spans), bool),
            enabled=np.ones(system.tiles, bool),
            saved=np.ones(flat.code.governs.shape, bool),
            launch=np.zeros((3, system.tiles), np.int64),
        )
        self._slot_bytes = np.zeros(channels, np.int64)
        for channel, _, first, last, *_ in flat.code.transfers.tolist():
            reach = flat.code.spans[first:last, 2:].sum(axis=1).max(initial=0)
            self._slot_bytes[channel] = max(self._slot_bytes[channel], reach)
        self.reset_ledger()
        if log.isEnabledFor(logging.DEBUG):
            self._log_exchanges()

    @property
    def next_start(self) -> int:
        """The cycle at which the next run begins."""
        return -(-int(self.clock.max()) // WORKERS) * WORKERS

    @property
    def enabled(self) -> NDArray[np.bool_]:
        """The tiles that take the present step: not all, where replicas have branched apart."""
        return self._state.enabled

    def reset_ledger(self) -> None:
        """Forgets what has run. `ledger_cycles` is the length of the runs since."""
        self.ledger_cycles = 0
        self.ledger = Ledger(
            counts=np.zeros(layout.COUNTS, np.int64),
            runs=np.zeros(len(self.flat.actions), np.int64),
            cycles=np.zeros((len(self.flat.code.members), 3), np.int64),
            waits=np.zeros((len(self.clock), 2), np.int64),
            trace=np.empty((TRACE_STEPS, layout.TRACE_COLUMNS), np.int64),
            timeline=np.empty((TIMELINE_BARS, 4), np.int64),
        )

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
        self._state.channels[channel] = (
            buffer.ctypes.data,
            *buffer.shape,
            0,
            0,
            callback is not None,
        )

    def run(
        self,
        index: int = 0,
        *,
        max_cycles: int | None = 10**9,
        threads: int | None = None,
        on_stop: Callable[[ComputeStep], object],
        on_step: Callable[[ControlStep], object] | None = None,
    ) -> int:
        """Runs a program and returns its cycles.

        `on_stop` raises for the tiles that have faulted or timed out, or resumes them. `on_step`
        comes before each step that reads or writes memory.
        """
        start = self.next_start
        deadline = start + min(_FOR_EVER if max_cycles is None else max_cycles, _FOR_EVER)
        registers = self._state.registers
        registers[:] = 0
        registers[layout.PC] = self.flat.entries[index]
        registers[layout.DEADLINE] = deadline
        registers[layout.ANNOUNCING] = on_step is not None
        registers[layout.ORIGIN] = start - self.ledger_cycles
        self.clock[:] = self._state.released[:] = start if self.starts_together else self.clock
        self._state.enabled[:] = True
        self.tiles.deadline[:] = deadline
        try:
            while (pause := self._advance()) != Pause.DONE:
                item = int(registers[layout.ITEM])
                if pause == Pause.ANNOUNCE and on_step is not None:
                    on_step(self.flat.steps[item])
                elif pause in (Pause.LONG_COMPUTE, Pause.TILE_STOPPED):
                    step = self.flat.actions[item].step
                    if pause == Pause.TILE_STOPPED and isinstance(step, ComputeStep):
                        on_stop(step)
                    self.tiles.run(deadline=deadline, threads=threads)
                elif pause == Pause.CYCLE_LIMIT:
                    raise self._cycle_limit(item, deadline - start)
                elif pause != Pause.QUANTUM:
                    self._serve(pause, item, threads)
        except BaseException as error:
            self.tiles.abandon()
            log.error("program %d stopped: %s", index, str(error) or type(error).__name__)
            raise
        finally:
            cycles = self._end_run() - start
            self.ledger_cycles += cycles
        log.info("program %d ran for %d cycles", index, cycles)
        if log.isEnabledFor(TRACE):
            for tile, end in enumerate((self.clock - start).tolist()):
                log.log(TRACE, "tile %d finished at cycle %d", tile, end)
        return cycles

    def _log_exchanges(self) -> None:
        ways = {Kind.ON_CHIP: "on chip", Kind.LINKS: "between IPUs", Kind.HOST: "with the host"}
        for index, (kind, _, members, sent, received) in enumerate(self.flat.actions):
            if kind in ways and sent is not None and received is not None:
                cycles = self.flat.code.members[members, 2].max()
                figures = self._name(index), ways[kind], sent.sum(), received.sum(), cycles
                log.debug("%s %s: %d bytes sent, %d received, %d modelled cycles", *figures)

    def _advance(self) -> Pause:
        tiles, began = self.tiles, time.monotonic()
        live = tiles.status, tiles.clock, tiles.worker_cycles
        code = self.flat.code
        pause = control_loop.advance(
            code, self._state, self.ledger, tiles.handle, *live, self._fuel
        )
        if pause == Pause.QUANTUM:
            short = time.monotonic() - began < _QUANTUM_SECONDS
            self._fuel = min(2 * self._fuel, _MOST_FUEL) if short else self._fuel // 2 + 1
        return Pause(pause)

    def _serve(self, pause: Pause, item: int, threads: int | None) -> None:
        code, handle = self.flat.code, self.tiles.handle
        if pause == Pause.DISAGREEMENT:
            raise Error(
                f"replicas took different branches, and then met at {self._name(item)}; "
                "a copy between replicas must run on all of them"
            )
        if pause == Pause.LONG_MOVE:
            parts = _parts(code.moves[slice(*code.actions[item, 4:6])], 2)
            in_parallel(control_loop.move, [(handle, part) for part in parts], threads)
            return
        channel, to_device, first, last = code.transfers[item, :4].tolist()
        if channel not in self._connections:
            raise UsageError(f"stream {channel} is not connected")
        buffer, callback, name = self._connections[channel]
        slot = int(self._state.channels[channel, layout.SLOT])
        if pause == Pause.BAD_SLOT:
            raise Error(f"row {slot} is outside {name!r}, which has {len(buffer)} rows")
        if pause == Pause.LONG_TRANSFER:
            where = to_device, buffer[slot].ctypes.data
            parts = _parts(code.spans[first:last], 0)
            in_parallel(control_loop.transfer, [(handle, part, *where) for part in parts], threads)
        elif callback is not None:
            callback(buffer[slot])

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
        """The end of a run is a sync too: everything waits for the last tile."""
        last = int(self.clock.argmax())
        end = int(self.clock[last])
        if waited := int((end - np.maximum(self.clock, self._state.released[last])).sum()):
            self.ledger.waits[last] += 1, waited
        return end


def _parts(rows: Integers, column: int) -> list[Integers]:
    """Cuts rows between the gangs of the tiles in `column`, which ascend."""
    gangs = int(rows[-1, column]) // GANG + 1
    firsts = np.arange(0, gangs, -(-gangs // _MOST_PARTS)) * GANG
    # Rows are in order of gang, which is all that a search for a gang's first tile needs.
    cuts = [*np.searchsorted(rows[:, column], firsts).tolist(), len(rows)]
    return [rows[first:last] for first, last in pairwise(cuts) if first < last]
