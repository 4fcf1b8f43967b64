"""Defines `Debugger`, which runs a vertex to its breakpoints and watchpoints, or step by step."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.arguments import check_count, is_integer
from ipusim._base.errors import TileError, UsageError
from ipusim._base.target import Target
from ipusim._base.text import counted
from ipusim._debug import names, source
from ipusim._debug.control_registers import stored_at
from ipusim._debug.debuggee import Debuggee, LoneVertex
from ipusim._debug.inspector import Inspector
from ipusim._debug.points import Breakpoint, MemoryWatchpoint, Point, RegisterWatchpoint, holds
from ipusim._debug.stepper import Pause, Stepper
from ipusim._host.code import describe_location, instruction_at, instruction_text
from ipusim._host.modes import FloatMode, float_control
from ipusim._host.tool_request import ToolRequest, read_request
from ipusim._machine.tiles import SUPERVISOR
from ipusim._machine.watch import WATCHPOINTS
from ipusim._toolchain import as_program
from ipusim._vertex.loader import DEFAULT_MAX_CYCLES, Source, VertexLoader
from ipusim._vertex.registers import register_names
from ipusim._vertex.vertex_run import VertexRun

_ALL_CONTEXTS = (1 << len(CONTEXTS)) - 1
_UNLIMITED = 1 << 60  # No run has so many steps or cycles.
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


class Debugger(Inspector):
    """Loads a vertex as `ipusim.run` does, and stops before its first instruction.

    With `tiles=`, all of them run and `tile` is the one that is watched. A fault does not raise: it
    ends the run, and everything can still be looked at. A `context` is a worker's number or
    "supervisor", and by default the one that stopped last. `Engine.debug` gives a debugger of a
    vertex in a graph.

    halt: where it stands. error: the TileError after a fault. result: after the end, the Result,
    or for a graph its Engine.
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
        program, control = as_program(program, target), float_control(float_mode)
        request = read_request(1, sanitize=sanitize, ignore=ignore) or ToolRequest()

        def load() -> VertexRun:
            loader = VertexLoader(
                program, tiles=tiles, target=target, seed=seed, stack_size=stack_size, entry=entry
            )
            check_count(tile, "tile", 0, loader.tiles.count - 1)
            loader.tiles.set(SUPERVISOR, "fp_ictl", control)
            return loader.load(
                entry=entry,
                state=state,
                kind=kind,
                max_cycles=max_cycles,
                start_cycle=start_cycle,
                fill=fill,
                placement=placement,
                request=request,
            )

        self._attach(LoneVertex(load, tile))

    # Running

    def restart(self) -> Halt:
        """Goes back to the start of the vertex. Breakpoints and watchpoints stay."""
        self._debuggee.restart()
        for point in self._points.values():
            if isinstance(point, Breakpoint):
                point.hits = 0
        return self._begin(self._debuggee)

    def run(self) -> Halt:
        """Continues to a breakpoint, a watchpoint, a fault or the end."""
        return self._resume(self._points)

    def step(self, count: int = 1, context: int | str | None = None) -> Halt:
        """Lets one context issue so many times. The others keep pace, and pass breakpoints."""
        steps = min(check_count(count, "the count", 1), _UNLIMITED)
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
        return self._run_to(self._addresses(place), number, in_callees=True)

    def step_cycles(self, count: int = 1) -> Halt:
        """Runs for so many cycles, unless it meets a breakpoint or a watchpoint first."""
        until = self.cycle + min(check_count(count, "the count", 1), _UNLIMITED)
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
        addresses = self._addresses(place)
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
        if check_count(skip, "skip", 0):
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
            return self._add(self._register_watchpoint(field))
        if (
            sum(isinstance(point, MemoryWatchpoint) for point in self._points.values())
            == WATCHPOINTS
        ):
            raise UsageError(f"there can be {WATCHPOINTS} watchpoints on memory; delete one")
        start, size, element = self._extent(field, check_count(size, "the size", 1, 1 << 20))
        name = field if isinstance(field, str) and field[0] != "*" else f"{start:#x}"
        if index is not None:
            index = check_count(index, f"the index into {name}", 0, size // element - 1)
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

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self._table().text()}"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<div><p><b>{escape(self._headline())}</b></p>{self._table().html()}</div>"

    def _require_running(self) -> None:
        if self.error is not None or self.result is not None:
            raise UsageError(f"the vertex has {'faulted' if self.error else 'ended'}")
        self._debuggee.require_current()

    def _headline(self) -> str:
        where = f"{self._debuggee.name} on tile {self._tile}"
        return f"{where}, cycle {self.cycle}: {self.halt.reason}"

    def _attach(self, debuggee: Debuggee) -> None:
        self._points: dict[int, Point] = {}
        self._points_made = 0
        self._begin(debuggee)

    def _begin(self, debuggee: Debuggee) -> Halt:
        """Runs a debuggee that has just been launched up to its first instruction."""
        self._inspect(debuggee)
        self._stepper = Stepper(debuggee, self._tools.watch)
        self.error: TileError | None = None
        self.result: Any = None
        self.halt: Halt = self._resume({_GOAL: self._entry_point()})
        if self.halt.reason == "step":
            self.halt = self.halt._replace(reason="start")
        return self.halt

    def _entry_point(self) -> Breakpoint:
        return Breakpoint("", [self._image.symbols[self._debuggee.entry]], _ALL_CONTEXTS)

    def _running(self, context: int | str | None) -> int:
        """Returns the number of a context that can be stepped."""
        number = self._number(context)
        self._require_running()
        if not self._pc(number):
            raise UsageError(f"{CONTEXTS[number]} is not running the vertex")
        return number

    def _register_watchpoint(self, name: str) -> RegisterWatchpoint:
        context, meant = self._context, self._expand(name)
        if control := self._control_register(meant, context):
            place = stored_at(control, context)
            if place is None or place[0] != context:
                advice = "use step or break" if control == "PC" else "test it in a breakpoint"
                raise UsageError(f"${control} cannot be watched; {advice}")
            registers = [place[1]]
        else:
            registers = register_names(meant, context)
        writers = names.possible_writers(self._image, registers)
        description = f"watchpoint on {name} of {CONTEXTS[context]}"
        return RegisterWatchpoint(description, writers, context, registers)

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

    def _depth(self, context: int) -> int:
        return self._tools.calls(self._tile, context)[1]

    def _to_next_line(self, context: int, *, enters_calls: bool) -> Halt:
        start, depth = self._image.locate(self._pc(context)), self._depth(context)
        while True:
            halt = self.step(1, CONTEXTS[context])
            if halt.reason == "step" and not enters_calls and self._depth(context) > depth:
                halt = self._run_to([], context)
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
        return self._resume(self._points | {_GOAL: goal}, stepping=1 << context, steps=_UNLIMITED)

    def _resume(
        self, points: dict[int, Point], until: int | None = None, stepping: int = 0, steps: int = 0
    ) -> Halt:
        self._require_running()
        try:
            pause = self._stepper.resume(points, until, stepping, steps)
            while pause.reason == "end" and self.result is None:
                pause = self._next_launch(points, is_stepping=bool(stepping) or until is not None)
        except TileError as error:
            self.error, pause = error, Pause("fault", CONTEXTS.index(error.context), error.pc)
        if pause.point == _GOAL:
            pause = pause._replace(reason="step", point=None)
        self.halt = self._describe(pause)
        return self.halt

    def _next_launch(self, points: dict[int, Point], *, is_stepping: bool) -> Pause:
        """Goes on to where a graph next runs the vertex. A step ends at its first instruction."""
        self.result = self._debuggee.go_on(stops=is_stepping or bool(points))
        if self.result is not None:
            return Pause("end")
        self._stepper = Stepper(self._debuggee, self._tools.watch)
        if not is_stepping:
            return self._stepper.resume(points, None, 0, 0)
        pause = self._stepper.resume({_GOAL: self._entry_point()}, None, 0, 0)
        return Pause("start", pause.context, pause.pc) if pause.point == _GOAL else pause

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


def debugger_of(debuggee: Debuggee) -> Debugger:
    """Returns a debugger that stands at the start of something other than a lone vertex."""
    debugger = Debugger.__new__(Debugger)
    debugger._attach(debuggee)
    return debugger
