"""Defines `Debugger`, which steps through a vertex and inspects its registers and memory."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.arguments import is_integer
from ipusim._base.errors import TileError, UsageError
from ipusim._base.tables import TextTable
from ipusim._base.target import Target
from ipusim._base.text import counted
from ipusim._debug import names, source
from ipusim._debug.control_registers import read_control_registers
from ipusim._debug.points import Breakpoint, MemoryWatchpoint, Point, RegisterWatchpoint, holds
from ipusim._debug.stepper import Pause, Stepper
from ipusim._host.code import describe_location, instruction_at, instruction_text
from ipusim._host.modes import FloatMode, float_control
from ipusim._host.tool_request import ToolRequest, read_request
from ipusim._host.trace import events_of
from ipusim._machine.tiles import SUPERVISOR
from ipusim._machine.watch import WATCHPOINTS
from ipusim._records.trace import Event
from ipusim._toolchain import as_program
from ipusim._vertex import transfer
from ipusim._vertex.loader import DEFAULT_MAX_CYCLES, Source, VertexLoader
from ipusim._vertex.registers import register_names, register_words
from ipusim._vertex.result import Result
from ipusim._vertex.vertex_run import VertexRun

_ALL_CONTEXTS = (1 << len(CONTEXTS)) - 1
_MAX_STEPS = 1 << 60
_GOAL = 0  # the number of the breakpoint that the debugger sets for itself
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
        self._new_loader = partial(
            VertexLoader,
            as_program(program, target),
            tiles=tiles,
            target=target,
            seed=seed,
            stack_size=stack_size,
            entry=entry,
        )
        self._launch: dict[str, Any] = {
            "entry": entry,
            "state": state,
            "kind": kind,
            "max_cycles": max_cycles,
            "start_cycle": start_cycle,
            "fill": fill,
            "placement": placement,
        }
        self._tile, self._float_control = tile, float_control(float_mode)
        self._request = read_request(1, sanitize=sanitize, ignore=ignore) or ToolRequest()
        self._points: dict[int, Point] = {}
        self._points_made = 0
        self.restart()

    # Running

    def restart(self) -> Halt:
        """Loads the vertex anew and stops at its start. Breakpoints and watchpoints stay."""
        loader = self._new_loader()
        self._tiles = loader.tiles
        self._tile = _require_count(self._tile, "tile", 0, self._tiles.count - 1)
        self._tiles.set(SUPERVISOR, "fp_ictl", self._float_control)
        self._run = loader.load(**self._launch, request=self._request)
        self._executor = executor = self._run.executor
        assert executor.tools is not None
        self._tools, self._image = executor.tools, executor.image
        self._stepper = Stepper(self._run, self._tools.watch, self._tile)
        self._context = SUPERVISOR
        self.error: TileError | None = None
        self.result: Result | None = None
        for point in self._points.values():
            if isinstance(point, Breakpoint):
                point.hits = 0
        entry = Breakpoint("", [self._image.symbols[self._run.entry]], _ALL_CONTEXTS)
        self.halt: Halt = self._resume({_GOAL: entry})
        if self.halt.reason == "step":
            self.halt = self.halt._replace(reason="start")
        return self.halt

    def run(self) -> Halt:
        """Continues to a breakpoint, a watchpoint, a fault or the end."""
        return self._resume(self._points)

    def step(self, count: int = 1, context: int | str | None = None) -> Halt:
        """Lets one context issue so many times. The others keep pace, and pass breakpoints."""
        steps = _require_count(count, "the count", 1, _MAX_STEPS)
        return self._resume(self._points, stepping=1 << self._running(context), steps=steps)

    def step_line(self, context: int | str | None = None) -> Halt:
        """Steps one context until it reaches another source line. It passes through the runtime."""
        return self._to_next_line(self._running(context), enters_calls=True)

    def step_over(self, context: int | str | None = None) -> Halt:
        """Steps one context until it reaches another source line, and lets its calls return."""
        return self._to_next_line(self._running(context), enters_calls=False)

    def finish(self, context: int | str | None = None) -> Halt:
        """Steps one context until its present function has returned, or else to its exit."""
        return self._run_to([], self._running(context))

    def run_until(self, place: str | int | None = None, context: int | str | None = None) -> Halt:
        """Steps one context to a place, or to a later line, which leaves a loop from its end.

        It also stops when the present function returns.
        """
        number = self._running(context)
        if place is None:
            return self._run_to(set(names.later_lines(self._image, self._pc(number))), number)
        return self._run_to(names.code_addresses(self._image, place), number, in_callees=True)

    def step_cycles(self, count: int = 1) -> Halt:
        """Runs for so many cycles, unless it meets a breakpoint or a watchpoint first."""
        until = self.cycle + _require_count(count, "the count", 1, _MAX_STEPS)
        return self._resume(self._points, until=until)

    # Breakpoints and watchpoints

    def break_at(
        self,
        place: str | int,
        context: int | str | None = None,
        *,
        condition: str | None = None,
        skip: int = 0,
    ) -> int:
        """Stops any context, or one, before a label, a line, "file:line" or an address ("0x...").

        It stops only where a `condition` such as "$m1 == 3" holds, and not the first `skip` times.
        Gives the breakpoint's number.
        """
        addresses = names.code_addresses(self._image, place)
        where = describe_location(self._image, addresses[0])
        point = Breakpoint(f"breakpoint at {where}", addresses, _ALL_CONTEXTS)
        if context is not None:
            point.contexts = 1 << names.context_number(context)
            point.description += f", for {CONTEXTS[names.context_number(context)]}"
        if condition is not None:
            point.condition = partial(self._holds, str(condition), addresses[0])
            point.description += f", if {condition}"
            # A wrong condition is refused now, and not in the middle of a run.
            is_supervisor = self._image.context_at(addresses[0]) == "supervisor"
            point.condition(SUPERVISOR if is_supervisor else 0)
        if _require_count(skip, "skip", 0):
            point.skip = int(skip)
            point.description += f", after {counted(point.skip, 'hit')}"
        return self._add(point)

    def watch(
        self, field: str | int, index: int | None = None, *, on: str = "write", size: int = 4
    ) -> int:
        """Stops after a "write", "read" or any "access" of a field, or of one of its elements.

        In place of a field it takes an address or "*$m0", and the `size` in bytes. Given a register
        such as "$m0", it stops after the present context has changed it. Gives the point's number.
        """
        if not isinstance(on, str) or on not in _ACCESSES:
            raise UsageError(f"on must be one of {', '.join(map(repr, _ACCESSES))}, not {on!r}")
        if isinstance(field, str) and field.startswith("$"):
            if on != "write" or index is not None:
                raise UsageError(f"a register is watched for changes; for memory, write *{field}")
            registers = register_names(self._expand(field), self._context)
            writers = names.possible_writers(self._image, registers)
            description = f"watchpoint on {field} of {CONTEXTS[self._context]}"
            return self._add(RegisterWatchpoint(description, writers, self._context, registers))
        if (
            sum(isinstance(point, MemoryWatchpoint) for point in self._points.values())
            == WATCHPOINTS
        ):
            raise UsageError(f"there can be {WATCHPOINTS} watchpoints on memory; delete one")
        start, size, element = self._extent(field, _require_count(size, "the size", 1, 1 << 20))
        name = field if isinstance(field, str) and field[0] != "*" else f"{start:#x}"
        if index is not None:
            index = _require_count(index, f"the index into {name}", 0, size // element - 1)
            start, size, name = start + index * element, element, f"{name}[{index}]"
        description = f"watchpoint on {on} of {name}"
        return self._add(MemoryWatchpoint(description, start, start + size, *_ACCESSES[on]))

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
        """Reads a register, a control register, or a group such as "a0:1", which gives an array."""
        words = list(self._words(self._expand(name), self._number(context)).values())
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
        """Reads a field, or `count` elements at a field, a data symbol, an address or "$m0"."""
        plan = self._run.plan
        if dtype is None and count is None and field in [member.name for member in plan.members]:
            return self._field(str(field))
        element = names.element_type("u32" if dtype is None else dtype)
        start, size, _ = self._extent(field, element.itemsize)
        if count is not None:
            most = (plan.target.memory_end - start) // element.itemsize
            size = _require_count(count, "the count", 0, most) * element.itemsize
        return self._tiles.read(start, size - size % element.itemsize)[self._tile].view(element)

    def set_register(self, name: str, value: Any, context: int | str | None = None) -> None:
        """Changes a register or a group. The value is as in the `registers` of `ipusim.run`."""
        number = self._number(context)
        words = register_words({self._expand(name): value}, number, self._run.plan)
        for register, word in words.items():
            on_each_tile = self._tiles.get(number, register)
            on_each_tile[self._tile] = word
            self._tiles.set(number, register, on_each_tile)

    def set_memory(self, field: str | int, values: Any, index: int = 0) -> None:
        """Writes a NumPy scalar or array at a place that `memory` takes, `index` values in."""
        if not isinstance(values, np.ndarray | np.generic) or values.dtype.kind not in "biuf":
            raise UsageError(f"memory takes a NumPy scalar or array, not {values!r}")
        data = np.frombuffer(values.astype(values.dtype.newbyteorder("<")).tobytes(), np.uint8)
        offset = _require_count(index, "the index", 0) * values.itemsize
        start, size, _ = self._extent(field, offset + data.size)
        if offset + data.size > size:
            raise UsageError(
                f"{field} has {size} bytes, and this would write up to {offset + data.size}"
            )
        spans = np.array([[self._tile, start + offset, data.size, 0]])
        self._tiles.write_spans(spans, data)
        if self._request.sanitize:
            self._tools.watch.define(spans, True)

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

    def _running(self, context: int | str | None) -> int:
        """Returns the number of a context that can be stepped."""
        number = self._number(context)
        if not self._has_ended and not self._pc(number):
            raise UsageError(f"{CONTEXTS[number]} is not running the vertex")
        return number

    def _expand(self, name: Any) -> Any:
        """Resolves a name that the source defines, as the present context sees it."""
        pc = self._pc(self._context) or self._image.symbols[self._run.entry]
        return source.expand(self._image, pc, name) if isinstance(name, str) else name

    def _words(self, name: Any, context: int) -> dict[str, int]:
        control = read_control_registers(self._tiles, self._tile, context)
        if (upper := str(name).removeprefix("$").upper()) in control:
            return {upper: control[upper]}
        registers = register_names(name, context)
        return {each: int(self._tiles.get(context, each)[self._tile]) for each in registers}

    def _holds(self, condition: str, pc: int, context: int) -> bool:
        def value_of(word: str) -> np.generic:
            word = source.expand(self._image, pc, word)
            if (constant := names.number(word)) is not None:
                return constant
            (name, bits), *others = self._words(word, context).items()
            if others:
                raise UsageError(f"a condition compares single registers, and {word} is a group")
            is_float = name.startswith("a")
            return np.uint32(bits).view(np.float32 if is_float else np.int32)

        return holds(condition, value_of)

    def _add(self, point: Point) -> int:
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
        if isinstance(name, str) and name.startswith(("$", "*")):
            address = int(np.ravel(self.register(name.removeprefix("*")))[0])
        if not is_integer(address) or address is None:
            known = ", ".join(member.name for member in plan.members) or "none"
            raise UsageError(f"there is no field or symbol {name!r}; the fields are: {known}")
        if not plan.target.memory_base <= address <= plan.target.memory_end - size:
            raise UsageError(f"{size} bytes at {address:#x} are outside tile memory")
        return int(address), size, size

    def _depth(self, context: int) -> int:
        return self._tools.calls(self._tile, context)[1]

    def _to_next_line(self, context: int, *, enters_calls: bool) -> Halt:
        start, depth = self._image.locate(self._pc(context)), self._depth(context)
        while True:
            halt = self.step(1, context)
            if halt.reason == "step" and not enters_calls and self._depth(context) > depth:
                halt = self.finish(context)
            here = self._image.locate(halt.pc)
            if halt.reason != "step" or here is None or start is None:
                return halt
            if not here.is_runtime and (here.file, here.line) != (start.file, start.line):
                return halt

    def _run_to(self, addresses: Collection[int], context: int, in_callees: bool = False) -> Halt:
        """Steps a context to one of some addresses, or until its present function has returned."""
        calls, depth = self._tools.calls(self._tile, context)
        call = instruction_at(self._image, calls[0]) if calls else None
        returns = [calls[0] + (8 if call.bundled else 4)] if call else []

        def has_arrived(context: int) -> bool:
            if self._pc(context) in addresses:
                return in_callees or self._depth(context) <= depth
            return self._depth(context) < depth

        goal = Breakpoint("", {*addresses, *returns}, 1 << context, has_arrived)
        return self._resume(self._points | {_GOAL: goal}, stepping=1 << context, steps=_MAX_STEPS)

    def _resume(
        self, points: dict[int, Point], until: int | None = None, stepping: int = 0, steps: int = 0
    ) -> Halt:
        if self._has_ended:
            raise UsageError(f"the vertex has {'faulted' if self.error else 'ended'}")
        try:
            pause = self._stepper.resume(points, until, stepping, steps)
            if pause.reason == "end":
                self.result = self._run.result()
        except TileError as error:
            self.error, pause = error, Pause("fault", CONTEXTS.index(error.context), error.pc)
        if pause.point == _GOAL:
            pause = pause._replace(reason="step", point=None)
        self.halt = self._describe(pause)
        return self.halt

    def _describe(self, pause: Pause) -> Halt:
        reason, context, pc, point = pause
        if context is None:
            # The context whose slot comes next, or the one that was being stepped.
            order = [
                *((self.cycle + ahead) % SUPERVISOR for ahead in range(SUPERVISOR)),
                SUPERVISOR,
            ]
            context = next((number for number in order if self._pc(number)), self._context)
            pc = self._pc(context)
        self._context = context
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


def expand_name(debugger: Debugger, name: str) -> str:
    """Returns what the source defines a name as, or else the name."""
    return str(debugger._expand(name))


def register_words_of(debugger: Debugger, name: str) -> dict[str, int]:
    """Returns the word of each register that a name stands for, in the present context."""
    return debugger._words(debugger._expand(name), debugger._context)


def control_registers_of(debugger: Debugger) -> dict[str, int]:
    """Returns the control registers of the present context."""
    return read_control_registers(debugger._tiles, debugger._tile, debugger._context)


def listing_of(debugger: Debugger, place: str | None) -> str:
    """Returns the source around a place, or around the present context's next instruction."""
    image, here = debugger._image, debugger._pc(debugger._context)
    return source.listing(image, here if place is None else names.code_addresses(image, place)[0])


def vertex_run_of(debugger: Debugger) -> VertexRun:
    """Returns the run that the debugger is stepping through."""
    return debugger._run


def _require_count(value: Any, what: str, least: int, most: int | None = None) -> int:
    if not is_integer(value) or value < least or (most is not None and value > most):
        bounds = f"at least {least}" if most is None or most == _MAX_STEPS else f"{least} to {most}"
        raise UsageError(f"{what} must be an integer, {bounds}; not {value!r}")
    return int(value)
