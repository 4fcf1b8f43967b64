"""The engine: a compiled graph, loaded onto simulated tiles."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._control import steps
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.ir.graph import Graph
from ipusim._graph.ir.host_data import exact, look_up
from ipusim._graph.ir.programs import Program, require_program
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.profile.profiles import Profiled
from ipusim._graph.profile.record import graph_record
from ipusim._graph.profile.records import GraphRecord
from ipusim._graph.runtime.faults import SyncGuard, graph_error
from ipusim._graph.runtime.host_link import HostLink
from ipusim._host import modes
from ipusim._host.services import Console
from ipusim._host.stops import Stopped, find_fault, find_timeout
from ipusim._machine.tiles import SUPERVISOR, Tiles
from ipusim._report.run import echo
from ipusim._vertex.device import TracePath, requested_tools

if TYPE_CHECKING:
    from ipusim._graph.runtime.persistent import ResidentBuffers
    from ipusim._graph.runtime.watch import GraphWatch
    from ipusim._host.profile import Profile
    from ipusim._host.trace import Trace


class Engine(Profiled):
    """Compiles a graph with one control program, or a list of them, and runs them.

    Later changes to the graph do not reach the engine. The keywords are as in `ipusim.run`. After
    a run:

    cycles: its length, from the start of the first tile to the end of the last.
    gang_share: the share of its tile cycles that were simulated in gangs, from 0 to 1.
    printed: the text of PrintTensor, and then of the vertices' printf.
    estimated: the runtime routines that ran and whose real cost is unknown.
    profile, trace: its line profile and its trace, if they were asked for.
    """

    cycles: int = 0
    gang_share: float = 0.0
    printed: str = ""
    estimated: tuple[str, ...] = ()
    profile: Profile | None = None
    trace: Trace | None = None
    _running: bool = False
    _watch: GraphWatch | None = None

    def __init__(
        self,
        graph: Graph,
        programs: Program | Sequence[Program],
        *,
        seed: int = 0,
        float_mode: str | Iterable[str] | int | None = None,
        stack_size: int | None = None,
        lockstep: bool = True,
        sanitize: bool = False,
        profile: bool = False,
        trace: TracePath = None,
        trace_tiles: int | Iterable[int] | None = None,
        trace_cycles: tuple[int | None, int | None] | range | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise UsageError(f"Engine needs a Graph, not {type(graph).__name__}")
        seed, control = modes.check_seed(seed), modes.float_control(float_mode)
        request = requested_tools(
            graph._contents.tiles,
            sanitize=sanitize,
            profile=profile,
            trace=trace,
            trace_tiles=trace_tiles,
            trace_cycles=trace_cycles,
        )
        self._compile(graph, programs, stack_size, None)
        tiles = Tiles(graph._target, graph._contents.tiles, lockstep=bool(lockstep))
        modes.seed_workers(tiles, seed)
        tiles.set(SUPERVISOR, "fp_ictl", control)
        if request is not None:
            from ipusim._graph.runtime.watch import GraphWatch

            self._watch = GraphWatch(request, tiles, self._compiled)
        self._load(tiles)
        for note in self._compiled.notes():
            warnings.warn(note, stacklevel=2)

    def __repr__(self) -> str:
        tiles, programs = self._tiles.count, len(self._compiled.programs)
        return f"<Engine with {programs} program{'s' * (programs != 1)} on {tiles} tiles>"

    def run(
        self, index: int = 0, *, max_cycles: int | None = 10**9, threads: int | None = None
    ) -> None:
        """Runs one of the programs. `threads` are the host's; by default, all for a long step."""
        index = check_count(index, "the program's index", 0, len(self._compiled.programs) - 1)
        if isinstance(max_cycles, float) and max_cycles.is_integer():
            max_cycles = int(max_cycles)
        limit = None if max_cycles is None else check_count(max_cycles, "max_cycles", 1)
        threads = None if threads is None else check_count(threads, "threads", 1)
        compiled, tiles = self._compiled, self._tiles
        with self._lock:
            if self._running:
                raise UsageError("a stream's callback cannot run the engine that called it")
            self._host.require_connected(self._channels[index])
            self._host.printed.clear()
            compiled.stacks.install(tiles)
            console = Console(tiles, compiled.image, compiled.contents.target)
            ganged, total = tiles.ganged_cycles, tiles.total_cycles
            guard, watch, controller = SyncGuard(tiles, compiled), self._watch, self._controller

            def before(step: steps.Step | None) -> None:
                if guard.needed:
                    guard.before(step)
                if watch:
                    watch.before(step, controller.enabled, controller.clock)

            if watch:
                self.profile = self.trace = None
                watch.begin_run(controller.next_start)
                threads = watch.tools.threads(threads)
            self._running = True
            try:
                self.cycles = controller.run(
                    index,
                    max_cycles=limit,
                    threads=threads,
                    on_stop=lambda step: self._serve(step, console, limit),
                    on_step=before if guard.needed or watch else None,
                )
                before(None)
            finally:
                self._running = False
                self.printed = "".join(self._host.printed) + console.text()
                self.trace = watch.tools.trace() if watch else None
            self.gang_share = (tiles.ganged_cycles - ganged) / max(tiles.total_cycles - total, 1)
            self.estimated = console.take_estimated(compiled.busy_tiles)
            if watch and watch.tools.request.profile:
                self.profile = watch.profile(self.estimated)
        echo(console.text())

    def write_tensor(self, handle: str, data: Any) -> None:
        """Sets the tensor of a host write. A replicated one has a first axis for the replicas."""
        tensor = look_up(self._writable, handle, "host write")
        data = exact(data, tensor.dtype, _host_shape(tensor), f"the host write {handle!r}")
        with self._lock:
            self._tiles.write_spans(self._compiled.host_writes[handle], data)

    def read_tensor(self, handle: str) -> np.ndarray:
        """Gets the tensor of a host read. A replicated one has a first axis for the replicas."""
        tensor = look_up(self._readable, handle, "host read")
        data = np.empty(_host_shape(tensor), tensor.dtype)
        with self._lock:
            spans = self._compiled.host_reads[handle]
            self._tiles.read_spans(spans, data.reshape(-1).view(np.uint8))
            if self._watch:
                self._watch.check_host_read(handle, self._controller.clock)
        return data

    def connect_stream(self, name: str, buffer: np.ndarray, *, replica: int | None = None) -> None:
        """Transfers use successive parts of `buffer`, in place, and start again at its end."""
        with self._lock:
            self._host.connect_buffer(name, buffer, replica)

    def connect_stream_to_callback(
        self,
        name: str,
        callback: Callable[..., Any],
        *,
        replica: int | None = None,
        prefetch: bool = False,
    ) -> None:
        """Calls `callback(array)` for each transfer.

        From the device, the array holds the data. Towards it, the callback fills the array or
        returns another, and then need take no argument; False says that there is nothing yet.
        With `prefetch`, it is asked for the next transfer as soon as one has been made.
        """
        with self._lock:
            self._host.connect_callback(name, callback, replica, bool(prefetch))

    def copy_to_remote_buffer(
        self, name: str, data: Any, index: int = 0, *, replica: int | None = None
    ) -> None:
        """Sets one of a remote buffer's repeats."""
        slot = self._host.remote_slot(name, index, replica)
        data = exact(data, slot.dtype, slot.shape, f"remote buffer {name!r}")
        slot.reshape(-1).view(np.uint8)[:] = data

    def copy_from_remote_buffer(
        self, name: str, index: int = 0, *, replica: int | None = None
    ) -> np.ndarray:
        """A copy of one of a remote buffer's repeats."""
        return self._host.remote_slot(name, index, replica).copy()

    @cached_property
    def _record(self) -> GraphRecord:  # type: ignore[override]
        return graph_record(self._compiled, self._replicas)

    def _compile(
        self,
        graph: Graph,
        programs: Program | Sequence[Program],
        stack_size: int | None,
        residents: ResidentBuffers | None,
    ) -> None:
        listed = list(programs) if isinstance(programs, list | tuple) and programs else [programs]
        contents = graph._contents
        checked = [require_program(program, "Engine") for program in listed]
        self._compiled = Compiled(contents, checked, stack_size, residents)
        self._readable, self._writable = dict(contents.host_reads), dict(contents.host_writes)
        self._channels = [_channels_of(program) for program in self._compiled.programs]
        self._replicas = graph._replicas

    def _load(self, tiles: Tiles) -> None:
        from ipusim._control.controller import Controller

        compiled, contents = self._compiled, self._compiled.contents
        io_tiles = sorted(contents.io_tiles)
        system = steps.System(contents.target, contents.ipus, contents.tiles_per_ipu, io_tiles)
        ports = compiled.lowering.ports
        self._tiles = tiles
        self._controller = Controller(tiles, system, compiled.programs, len(ports))
        self._host = HostLink(contents, ports, self._controller)
        self._lock = threading.RLock()
        compiled.load(tiles)

    def _serve(self, step: steps.Compute, console: Console, max_cycles: int | None) -> None:
        """Prints for the tiles that have stopped to print, and raises for any other."""
        tiles = self._tiles
        try:
            served = console.serve()
            stop = find_fault(tiles, ~served) or find_timeout(tiles, max_cycles)
        except Stopped as stopped:
            stop = stopped.stop
        if stop is not None:
            launch = self._compiled.lowering.launches[step.compute_set]
            if self._watch:
                raise self._watch.error(stop, launch, console.text()) from None
            raise graph_error(stop, tiles, self._compiled, launch, console.text()) from None
        if self._watch:
            self._watch.forgive_reads()
        tiles.resume(served)


def _host_shape(tensor: Tensor) -> tuple[int, ...]:
    return tensor.shape if tensor._replicas == 1 else (tensor._replicas, *tensor.shape)


def _channels_of(program: steps.Step) -> set[int]:
    pending, seen, channels = [program], {program}, set()
    while pending:
        step = pending.pop()
        if isinstance(step, steps.HostCopy):
            channels |= {transfer.channel for transfer in step.transfers}
        inner = set(steps.children(step)) - seen
        seen |= inner
        pending += inner
    return channels
