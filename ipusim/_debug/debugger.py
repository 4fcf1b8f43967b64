"""Defines `Debugger`, which steps through a vertex and inspects its registers and memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.arguments import is_integer
from ipusim._base.errors import TileError, UsageError
from ipusim._base.tables import TextTable
from ipusim._base.target import Target
from ipusim._debug import names
from ipusim._host.code import describe_location, instruction_text
from ipusim._host.modes import FloatMode, float_control
from ipusim._host.tool_request import ToolRequest, read_request
from ipusim._host.trace import events_of
from ipusim._machine.tiles import SUPERVISOR
from ipusim._machine.watch import WATCHPOINTS, PauseReason
from ipusim._records.trace import Event
from ipusim._vertex import transfer
from ipusim._vertex.loader import DEFAULT_MAX_CYCLES, Source, VertexLoader
from ipusim._vertex.registers import register_names
from ipusim._vertex.result import Result
from ipusim._vertex.vertex_run import VertexRun

_ALL_CONTEXTS = (1 << len(CONTEXTS)) - 1
_SLICE_CYCLES = 1 << 22
_MAX_STEPS = 1 << 60
_ACCESSES = {"read": (True, False), "write": (False, True), "access": (True, True)}


class Halt(NamedTuple):
    """A halt says why the debugger stopped, and which instruction its context issues next.

    `reason` is "start", "step", "cycle", "breakpoint", "watchpoint", "exit", "fault" or "end".
    At a watchpoint, the location is that of the access, which has happened.
    """

    reason: str
    cycle: int
    context: str
    pc: int
    file: str | None
    line: int | None
    instruction: str
    point: int | None = None  # the number of the breakpoint or watchpoint


class _Point(NamedTuple):
    """Holds a breakpoint, or a watchpoint if it has an `access`."""

    description: str
    addresses: tuple[int, ...]  # of a breakpoint; a watchpoint has its start and end
    contexts: int = 0
    access: str = ""


class Debugger:
    """Loads a vertex as `ipusim.run` does, and stops before its first instruction.

    With `tiles=`, all of them run and `tile` is the one that is watched. A fault does not raise: it
    ends the run, and everything can still be looked at. A `context` is a worker's number or
    "supervisor", and by default the one that stopped last.

    halt: where it stands. error: the TileError after a fault. result: the Result after the end.
    """

    def __init__(
        self,
        program: Source,
        entry: str | None = None,
        state: Mapping[str, Any] | None = None,
        *,
        kind: str = "worker",
        tiles: int | None = None,
        tile: int = 0,
        target: str | Target | None = None,
        max_cycles: int = DEFAULT_MAX_CYCLES,
        seed: int = 0,
        start_cycle: Any = 0,
        float_mode: FloatMode = None,
        fill: Any = None,
        placement: str = "packed",
        stack_size: int | None = None,
        sanitize: bool = False,
        ignore: str | Iterable[str] = (),
    ) -> None:
        loader = VertexLoader(
            program, tiles=tiles, target=target, seed=seed, stack_size=stack_size, entry=entry
        )
        self._tiles = loader.tiles
        self._tile = _require_count(tile, "tile", 0, self._tiles.count - 1)
        self._tiles.set(SUPERVISOR, "fp_ictl", float_control(float_mode))
        self._run = loader.load(
            entry,
            state,
            kind=kind,
            max_cycles=max_cycles,
            start_cycle=start_cycle,
            fill=fill,
            placement=placement,
            request=read_request(self._tiles.count, sanitize=sanitize, ignore=ignore)
            or ToolRequest(),
        )
        self._executor = executor = self._run.executor
        assert executor.tools is not None
        self._tools, self._image = executor.tools, executor.image
        self._core, self._breakpoints = self._tools.watch.start_debugging(self._tile)
        self._points = {0: _Point("", (self._image.symbols[self._run.entry],), _ALL_CONTEXTS)}
        self._points_made = 0
        self._context = SUPERVISOR
        self.error: TileError | None = None
        self.result: Result | None = None
        self.halt = self._resume(None)
        del self._points[0]
        if self.halt.reason == "breakpoint":
            self.halt = self.halt._replace(reason="start", point=None)

    # Running

    def run(self) -> Halt:
        """Continues to a breakpoint, a watchpoint, a fault or the end."""
        return self._resume(None)

    def step(self, count: int = 1, context: int | str | None = None) -> Halt:
        """Lets one context issue so many times. The others keep pace, and pass breakpoints."""
        steps, number = _require_count(count, "the count", 1, _MAX_STEPS), self._number(context)
        if not self._has_ended and not self._pc(number):
            raise UsageError(f"{CONTEXTS[number]} is not running the vertex")
        return self._resume(None, 1 << number, steps)

    def step_line(self, context: int | str | None = None) -> Halt:
        """Steps one context until it reaches another source line. It passes through the runtime."""
        number = self._number(context)
        start = self._image.locate(self._pc(number))
        while True:
            halt = self.step(1, number)
            here = self._image.locate(halt.pc)
            if halt.reason != "step" or here is None or start is None:
                return halt
            if not here.is_runtime and (here.file, here.line) != (start.file, start.line):
                return halt

    def step_cycles(self, count: int = 1) -> Halt:
        """Runs for so many cycles, unless it meets a breakpoint or a watchpoint first."""
        return self._resume(self.cycle + _require_count(count, "the count", 1, _MAX_STEPS))

    # Breakpoints and watchpoints

    def break_at(self, place: str | int, context: int | str | None = None) -> int:
        """Stops any context, or one, before a label, a line, "file:line" or an address ("0x...").

        Gives the breakpoint's number.
        """
        addresses = tuple(names.code_addresses(self._image, place))
        contexts = _ALL_CONTEXTS if context is None else 1 << names.context_number(context)
        only = "" if context is None else f", for {CONTEXTS[names.context_number(context)]}"
        description = f"breakpoint at {describe_location(self._image, addresses[0])}{only}"
        return self._add(_Point(description, addresses, contexts))

    def watch(
        self, field: str | int, index: int | None = None, *, on: str = "write", size: int = 4
    ) -> int:
        """Stops after a "write", "read" or any "access" of a field, or of one of its elements.

        In place of a field it takes an address, and the `size` in bytes. Gives the point's number.
        """
        if not isinstance(on, str) or on not in _ACCESSES:
            raise UsageError(f"on must be one of {', '.join(map(repr, _ACCESSES))}, not {on!r}")
        if sum(bool(point.access) for point in self._points.values()) == WATCHPOINTS:
            raise UsageError(f"there can be {WATCHPOINTS} watchpoints; delete one")
        start, size, element = self._extent(field, _require_count(size, "the size", 1, 1 << 20))
        name = field if isinstance(field, str) else f"{start:#x}"
        if index is not None:
            index = _require_count(index, f"the index into {name}", 0, size // element - 1)
            start, size, name = start + index * element, element, f"{name}[{index}]"
        return self._add(_Point(f"watchpoint on {on} of {name}", (start, start + size), access=on))

    def delete(self, point: int) -> None:
        """Removes the breakpoint or watchpoint of that number."""
        if not is_integer(point) or self._points.pop(point, None) is None:
            raise UsageError(f"there is no breakpoint or watchpoint {point!r}")

    @property
    def points(self) -> dict[int, str]:
        """Describes each breakpoint and watchpoint, by number."""
        return {number: point.description for number, point in self._points.items()}

    # Inspecting

    @property
    def cycle(self) -> int:
        """Gives the tile's counter, which is the first cycle that has not run."""
        return int(self._tiles.clock[self._tile])

    @property
    def printed(self) -> str:
        """Gives all that the vertex has printed so far."""
        return self._executor.console.text()

    def register(self, name: str, dtype: Any = "u32", context: int | str | None = None) -> Any:
        """Reads a register, or a group such as "a0:1". One value is a scalar, several an array."""
        number = self._number(context)
        words = [self._tiles.get(number, n)[self._tile] for n in register_names(name, number)]
        values = np.array(words, "<u4").view(names.element_type(dtype))
        return values if len(values) > 1 else values[0]

    def registers(self, dtype: Any = "u32", context: int | str | None = None) -> dict[str, Any]:
        """Reads the general registers, as `register` gives them."""
        is_worker = self._number(context) != SUPERVISOR
        shown = [f"m{number}" for number in range(14 if is_worker else 12)]
        if is_worker:
            shown += [f"a{number}" for number in range(8)]
        return {name: self.register(name, dtype, context) for name in shown}

    def memory(self, field: str | int, dtype: Any = None, count: int | None = None) -> Any:
        """Reads a field, or `count` elements at a field, a data symbol or an address."""
        plan = self._run.plan
        if dtype is None and count is None and field in [member.name for member in plan.members]:
            return self._field(str(field))
        element = names.element_type("u32" if dtype is None else dtype)
        start, size, _ = self._extent(field, element.itemsize)
        if count is not None:
            most = (plan.target.memory_end - start) // element.itemsize
            size = _require_count(count, "the count", 0, most) * element.itemsize
        return self._tiles.read(start, size - size % element.itemsize)[self._tile].view(element)

    def history(self, count: int = 16, context: int | str | None = None) -> list[Event]:
        """Returns the last issues of all contexts, or of one, oldest first. A tile keeps 256."""
        count, records = _require_count(count, "the count", 1), self._tools.watch.history()
        keeps = [self._is_vertex_code(pc) for pc in records["pc"].tolist()]
        records = records[np.array(keeps, bool)]
        if context is not None:
            records = records[records["context"] == names.context_number(context)]
        return events_of(records[-min(count, len(records) + 1) :], self._image)

    def backtrace(self, context: int | str | None = None) -> list[str]:
        """Returns where a context is, and then each call that led there."""
        number = self._number(context)
        places = [self._pc(number), *self._tools.calls(self._tile, number)[0]]
        return [describe_location(self._image, pc) for pc in places] if places[0] else []

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self._table().text()}"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<div><p><b>{escape(self._headline())}</b></p>{self._table().html()}</div>"

    @property
    def _has_ended(self) -> bool:
        return self.error is not None or self.result is not None

    def _headline(self) -> str:
        return f"{self._run.entry} on tile {self._tile}, cycle {self.cycle}: {self.halt.reason}"

    def _table(self) -> TextTable:
        rows = []
        for number, name in enumerate(CONTEXTS):
            pc = self._pc(number)
            place = (describe_location(self._image, pc), instruction_text(self._image, pc))
            rows.append(
                (">" if number == self._context else "", name, *(place if pc else ("idle", "")))
            )
        return TextTable(("", "context", "place", "next"), rows, left=(0, 1, 2, 3))

    def _number(self, context: int | str | None) -> int:
        return self._context if context is None else names.context_number(context)

    def _is_vertex_code(self, pc: int) -> bool:
        return pc not in self._executor.launcher_code

    def _pc(self, context: int) -> int:
        """Returns a context's PC, or 0 if it is not running the vertex."""
        pc = int(self._tiles.pcs[self._tile, context])
        return pc if self._is_vertex_code(pc) else 0

    def _add(self, point: _Point) -> int:
        self._points_made += 1
        self._points[self._points_made] = point
        return self._points_made

    def _field(self, name: str) -> Any:
        plan = self._run.plan
        if name not in plan.owners:
            start, size, _ = self._extent(name, 0)
            (piece,) = next(m for m in plan.members if m.name == name).pieces
            data = self._tiles.read(start, size)[self._tile]
            return data.view(piece.array.dtype.newbyteorder("<")).reshape(piece.shape)[()]
        value = transfer.read_buffer(self._tiles, plan.buffer_of(name), tile_axis=True)
        return [row[self._tile] for row in value] if isinstance(value, list) else value[self._tile]

    def _extent(self, name: str | int, size: int) -> tuple[int, int, int]:
        """Returns the address, size and element size of a field, a data symbol or an address."""
        plan = self._run.plan
        for member, offset in zip(plan.members, plan.offsets, strict=True):
            if member.name == name and member.field is None:
                (piece,) = member.pieces
                return plan.state_address + offset, piece.size, piece.array.itemsize
            if member.name == name:
                buffer = plan.buffer_of(member.name)
                return buffer.address, buffer.size, buffer.dtype.itemsize
        address = self._image.symbols.get(name) if isinstance(name, str) else name
        if not is_integer(address) or address is None:
            known = ", ".join(member.name for member in plan.members) or "none"
            raise UsageError(f"there is no field or symbol {name!r}; the fields are: {known}")
        if not plan.target.memory_base <= address <= plan.target.memory_end - size:
            raise UsageError(f"{size} bytes at {address:#x} are outside tile memory")
        return int(address), size, size

    def _arm(self, points: dict[int, _Point], stepping: int, steps: int) -> list[int]:
        """Tells the core where to pause. Gives the numbers of the watchpoints, in its order."""
        core, base = self._core, self._tiles.target.memory_base
        core.pause, core.stepping, core.steps = PauseReason.NONE, stepping, steps
        self._breakpoints[:] = 0
        watched = [number for number, point in points.items() if point.access]
        for point in points.values():
            if point.access:
                continue
            for address in point.addresses:
                self._breakpoints[(address - base) // 4] |= point.contexts & (stepping or ~0)
        core.watchpoint_count = len(watched)
        for at, number in enumerate(watched):
            core.watchpoints[at] = (*points[number].addresses, *_ACCESSES[points[number].access])
        return watched

    def _resume(self, until: int | None, stepping: int = 0, steps: int = 0) -> Halt:
        if self._has_ended:
            raise UsageError(f"the vertex has {'faulted' if self.error else 'ended'}")
        watched = self._arm(self._points, stepping, steps)
        try:
            reason = self._advance(until)
        except TileError as error:
            self.error, reason = error, "fault"
        self.halt = self._describe(reason, watched)
        # A breakpoint where the halt points lets it pass; one elsewhere in this cycle does not.
        self._core.resumed_at = self.cycle if reason in ("breakpoint", "step", "cycle") else -1
        return self.halt

    def _advance(self, until: int | None) -> str:
        run, core = self._run, self._core
        start = int(run.start_cycles[self._tile])
        # Nothing pauses in the last cycle, where a paused tile would pass for a late one.
        last = run.max_cycles - 1
        stop = last if until is None else min(until - start, last)
        reached = max(self.cycle - start, 0)
        while reached < stop:
            reached = min(reached + _SLICE_CYCLES, stop)
            has_ended = run.advance(reached, 1)
            if core.pause == PauseReason.STEP and not self._is_vertex_code(core.pc):
                return self._finish()
            if core.pause == PauseReason.EXIT and not any(map(self._pc, range(len(CONTEXTS)))):
                return self._finish()
            if core.pause:
                return PauseReason(core.pause).name.lower()
            if has_ended:
                return self._finish()
        return "cycle" if until is not None and until - start <= last else self._finish()

    def _finish(self) -> str:
        self._arm({}, 0, 0)
        self._run.run(1)
        self.result = self._run.result()
        return "end"

    def _describe(self, reason: str, watched: list[int]) -> Halt:
        core, point = self._core, None
        if self.error is not None:
            self._context, pc = CONTEXTS.index(self.error.context), self.error.pc
        elif reason in ("step", "breakpoint", "watchpoint"):
            self._context, pc = core.context, core.pc
            if reason == "watchpoint":
                point = watched[core.watchpoint]
            elif reason == "breakpoint":
                found = (n for n, p in self._points.items() if not p.access and pc in p.addresses)
                point = next(found, None)
        else:
            # The context whose slot comes next, or the one that was being stepped.
            order = [
                *((self.cycle + ahead) % SUPERVISOR for ahead in range(SUPERVISOR)),
                SUPERVISOR,
            ]
            self._context = next((number for number in order if self._pc(number)), self._context)
            pc = self._pc(self._context)
        info = self._image.locate(pc)
        file, line = (info.file, info.line) if info else (None, None)
        text = instruction_text(self._image, pc)
        return Halt(reason, self.cycle, CONTEXTS[self._context], pc, file, line, text, point)


def selected_context(debugger: Debugger) -> int:
    """Returns the context that the debugger steps and inspects by default."""
    return debugger._context


def select_context(debugger: Debugger, context: int) -> None:
    """Makes the debugger step and inspect this context by default."""
    debugger._context = context


def vertex_run_of(debugger: Debugger) -> VertexRun:
    """Returns the run that the debugger is stepping through."""
    return debugger._run


def _require_count(value: Any, what: str, least: int, most: int | None = None) -> int:
    if not is_integer(value) or value < least or (most is not None and value > most):
        bounds = f"at least {least}" if most is None or most == _MAX_STEPS else f"{least} to {most}"
        raise UsageError(f"{what} must be an integer, {bounds}; not {value!r}")
    return int(value)
