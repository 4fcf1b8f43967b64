"""Loads a compiled graph onto tiles, and runs its control programs under an executor."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ipusim._base.errors import Error, TileError
from ipusim._control import steps
from ipusim._control.controller import Controller, run_to_end
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.linking import DISPATCH
from ipusim._graph.ir.contents import Contents
from ipusim._graph.runtime.host_link import HostLink
from ipusim._graph.runtime.locator import ComputeSetLocator, doubts_of
from ipusim._host.executor import Executor, RunSummary
from ipusim._host.notes import false_exit_notes, single_worker_warnings
from ipusim._host.stacks import install_stacks
from ipusim._host.tool_request import ToolRequest
from ipusim._machine.tiles import Tiles
from ipusim._report.run import echo

if TYPE_CHECKING:
    from ipusim._graph.profile.meter import Meter
    from ipusim._graph.runtime.sanitizer import GraphSanitizer


class _ProgramUses(NamedTuple):
    """Lists what one control program can reach."""

    channels: set[int]
    entries: list[str]
    warnings: list[str]
    doubts: list[str]


class GraphRunner:
    """Runs a compiled graph, for an `Engine` or on a `PersistentDevice`. Its owner loads it.

    warnings: what the user should hear before any run.
    cycles, summary: those of the last run. After an error, only its text and its trace are set.
    paused: the run that a debugger is holding, if there is one.
    """

    def __init__(
        self,
        compiled: Compiled,
        tiles: Tiles,
        request: ToolRequest | None = None,
        *,
        is_stack_size_chosen: bool = False,
        executes_exchanges: bool = False,
    ) -> None:
        self.compiled, self.tiles = compiled, tiles
        contents, ports = compiled.contents, compiled.lowering.ports
        system = system_of(contents)
        self.controller = Controller(
            tiles, system, compiled.programs, len(ports), executes_exchanges=executes_exchanges
        )
        stacks = compiled.stacks._replace(is_chosen=is_stack_size_chosen)
        self.locator = ComputeSetLocator(tiles, compiled)
        self.executor = Executor(
            tiles,
            compiled.image,
            stacks,
            self.locator,
            launcher=DISPATCH,
            request=request,
            loaded_tiles=compiled.busy_tiles,
            fabric=self.controller.fabric,
        )
        self.sanitizer: GraphSanitizer | None = None
        if (tools := self.executor.tools) and tools.request.sanitize:
            from ipusim._graph.runtime.sanitizer import GraphSanitizer

            self.sanitizer = GraphSanitizer(tools.watch, compiled, stacks)
        self.meter: Meter | None = None
        if tools and tools.request.profile:
            from ipusim._graph.profile.meter import Meter

            self.meter = Meter(tools.watch, compiled)

        self.host = HostLink(contents, ports, self.controller)
        self._uses = [_uses_of(program, compiled) for program in compiled.programs]
        self.warnings = _distinct(warning for uses in self._uses for warning in uses.warnings)
        self.cycles, self.summary = 0, RunSummary()
        self._last_compute: steps.ComputeStep | None = None
        self._last_passes: list[tuple[int, int]] = []
        self._is_checking = False
        self.paused: Generator[None, None, Any] | None = None

    def run(self, index: int = 0, **options: Any) -> None:
        """Runs one control program, with the options of `start`, and shows what it printed."""
        run_to_end(self.start(index, **options))
        echo(self.executor.console.text())

    def start(
        self,
        index: int = 0,
        *,
        max_cycles: int | None = 10**9,
        threads: int | None = None,
        pauses_at: Callable[[steps.ComputeStep], bool] | None = None,
    ) -> Generator[None, None, None]:
        """Returns a run that yields before each step that it `pauses_at`. Its end sets `cycles`."""

        def on_step(step: steps.ControlStep) -> bool:
            self._before_step(step)
            return bool(pauses_at and isinstance(step, steps.ComputeStep) and pauses_at(step))

        executor, uses = self.executor, self._uses[index]
        self.host.require_connected(uses.channels)
        self.host.printed.clear()
        self.cycles, self._last_compute, self._is_checking = 0, None, False
        install_stacks(self.tiles, executor.stacks)
        executor.begin_run(max_cycles, trace_origin=self.controller.next_start)
        if self.sanitizer:
            self.sanitizer.begin_run()
        if self.meter:
            self.meter.begin_run()
        # Returning to Python at every step is slow, so it is done only when something needs it.
        sees_steps = executor.tools is not None or executor.has_external_sync
        try:
            cycles = yield from self.controller.start(
                index,
                max_cycles=max_cycles,
                threads=executor.threads(threads),
                on_stop=self._serve,
                on_step=on_step if sees_steps else None,
            )
            self._before_step(None)
        except BaseException as error:
            if isinstance(error, Error):
                self.add_context(error)
            printed = "".join(self.host.printed) + executor.console.text()
            self.summary = RunSummary(printed=printed, trace=executor.trace())
            raise
        summary = executor.finish("the graph", uses.entries)
        failures = false_exit_notes(executor.image, self.tiles.false_exit)
        self.cycles = cycles
        self.summary = summary._replace(
            printed="".join(self.host.printed) + summary.printed,
            notes=(*uses.warnings, *uses.doubts, *failures, *summary.notes),
        )

    def add_context(self, error: Error) -> None:
        """Adds to an error of the run its pass, and the variables that a finding may come from."""
        if self.sanitizer and isinstance(error, TileError):
            self.sanitizer.name_sources(error)
        # A step is checked only when the next begins, which may be in another pass.
        _name_passes(error, self._last_passes if self._is_checking else self.controller.passes())

    def abandon_paused(self) -> None:
        """Ends the run that a debugger holds, where it stands."""
        if self.paused is not None:
            self.paused.close()
            self.paused = None

    def _serve(self, step: steps.ComputeStep) -> None:
        """Resumes the tiles that have stopped to print, and raises for any other."""
        self.locator.compute_set = step.compute_set
        self.executor.serve()
        if error := self.executor.timeout_error():
            raise error

    def _before_step(self, step: steps.ControlStep | None) -> None:
        """Checks the step that has ended and prepares the next, which is None after the last."""
        ended, self._last_compute, self._is_checking = self._last_compute, None, True
        if ended is not None and self.executor.has_external_sync:
            ran = np.zeros(self.tiles.count, bool)
            ran[ended.tiles] = True
            self.executor.check_syncs(among=ran)
        if ended is not None and self.sanitizer:
            self.executor.end_launch()
        if ended is not None and self.meter:
            self.meter.after_compute_set(ended.compute_set)
        if self.sanitizer:
            self.sanitizer.before_step(step, self.controller.enabled, self.controller.clock)
        self._last_passes, self._is_checking = self.controller.passes(), False
        if isinstance(step, steps.ComputeStep):
            self._last_compute, self.locator.compute_set = step, step.compute_set
            self.executor.begin_launch()


def system_of(contents: Contents) -> steps.System:
    """Returns the chips that a graph runs on."""
    io_tiles = sorted(contents.io_tiles)
    return steps.System(contents.target, contents.ipus, contents.tiles_per_ipu, io_tiles)


def _name_passes(error: Error, passes: list[tuple[int, int]]) -> None:
    """Says in an error which pass of each Repeat it came from, before any list of registers."""
    if not passes:
        return
    if isinstance(error, TileError):
        error.passes = tuple(number for number, _ in passes)
    where = ", in ".join(f"pass {number:,} of {count:,}" for number, count in reversed(passes))
    lines = str(error).split("\n")
    at = next((index for index, line in enumerate(lines) if "registers of" in line), len(lines))
    lines.insert(at, f"  in {where} of {'a Repeat' if len(passes) == 1 else 'nested Repeats'}")
    error.args = ("\n".join(lines),)


def _uses_of(program: steps.ControlStep, compiled: Compiled) -> _ProgramUses:
    channels: set[int] = set()
    compute_sets: set[int] = set()
    for step in _reachable_steps(program):
        if isinstance(step, steps.HostCopyStep):
            channels.update(transfer.channel for transfer in step.transfers)
        elif isinstance(step, steps.ComputeStep):
            compute_sets.add(step.compute_set)
    groups = [
        group for index in sorted(compute_sets) for group in compiled.compute_sets[index].groups
    ]
    warnings = []
    for group in groups:
        is_users = group.batch.program is None
        if is_users and group.batch.kind == "worker" and group.batch.vertex is None:
            warnings += single_worker_warnings(compiled.image, group.entry, group.batch.codelet)
    entries = _distinct(group.entry for group in groups)
    doubts = _distinct(doubt for group in groups for doubt in doubts_of(group, compiled.image))
    return _ProgramUses(channels, entries, _distinct(warnings), doubts)


def _reachable_steps(program: steps.ControlStep) -> Iterator[steps.ControlStep]:
    worklist, seen = [program], {program}
    while worklist:
        step = worklist.pop()
        yield step
        unseen = set(steps.children(step)) - seen
        seen |= unseen
        worklist += unseen


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
