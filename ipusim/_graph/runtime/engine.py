"""Defines `Engine`, which compiles a graph and runs it on tiles of its own."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import Target
from ipusim._base.text import counted
from ipusim._control.controller import Controller
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.ir.graph import Graph, contents_of
from ipusim._graph.ir.host_data import exact, look_up
from ipusim._graph.ir.programs import Program, require_program
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.ir.variables import replicas_of
from ipusim._graph.profile.exchange_code import code_bytes_by_tile, exchange_warnings
from ipusim._graph.profile.profiles import Profiled
from ipusim._graph.profile.record import graph_record
from ipusim._graph.profile.records import GraphRecord
from ipusim._graph.runtime.options import EngineOptions, Reports
from ipusim._graph.runtime.reports import Reporter
from ipusim._graph.runtime.runner import GraphRunner, system_of
from ipusim._host import modes
from ipusim._host.tool_request import TracePath, read_request
from ipusim._machine.exchange import FABRIC_TILES, has_routes
from ipusim._machine.tiles import SUPERVISOR, Tiles

if TYPE_CHECKING:
    from ipusim._control.steps import ComputeStep
    from ipusim._debug import Debugger
    from ipusim._graph.ir.vertices import ComputeSet
    from ipusim._graph.runtime.debugging import Destination
    from ipusim._host.profile import Profile
    from ipusim._host.trace import Trace

_HOW_TO_REPORT = (
    """for a report of every tile's memory, set"""
    """ POPLAR_ENGINE_OPTIONS='{"autoReport.all": "true"}'"""
    """ or, in Python, call error.engine.save_report("report.html")"""
)


class Engine(Profiled):
    """Compiles a graph with one control program, or a list of them, and runs them.

    Later changes to the graph do not reach the engine. With `exchange="executed"`, the tiles run
    the code of each exchange on a chip; "scheduled" is quicker, and gives the same values and
    cycles. `options` are Poplar's, such as {"autoReport.all": "true"}, and POPLAR_ENGINE_OPTIONS
    overrides them. The profile's steps and the report's timeline begin at `timeline_pass` of the
    first Repeat that has so many, counted from 1. The other keywords are as in `ipusim.run`, and
    `profile=True` also counts FLOPs and times each vertex. After a run:

    cycles: its length, from the start of the first tile to the end of the last.
    gang_share: the share of its tile cycles that were simulated in gangs, from 0 to 1.
    printed: the text of PrintTensor, and then of the vertices' printf.
    estimated: the runtime routines that ran and whose real cost is unknown.
    notes: sentences on what limits trust in its values and cycles, as in `Result.notes`.
    profile, trace: its line profile and its trace, if they were asked for.
    """

    cycles: int = 0
    gang_share: float = 0.0
    printed: str = ""
    estimated: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    profile: Profile | None = None
    trace: Trace | None = None

    def __init__(
        self,
        graph: Graph,
        programs: Program | Sequence[Program],
        *,
        seed: int = 0,
        float_mode: modes.FloatMode = None,
        stack_size: int | None = None,
        exchange: str = "scheduled",
        lockstep: bool = True,
        sanitize: bool = False,
        ignore: str | Iterable[str] = (),
        profile: bool = False,
        trace: TracePath = None,
        trace_tiles: int | Iterable[int] | None = None,
        trace_cycles: tuple[int | None, int | None] | range | None = None,
        options: Mapping[str, Any] | None = None,
        timeline_pass: int | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise UsageError(f"Engine needs a Graph, not {type(graph).__name__}")
        contents = contents_of(graph)
        chosen = EngineOptions(options)
        reports = chosen.reports()
        seed = modes.check_seed(chosen.number("prng.seed", seed))
        control = chosen.float_control(modes.float_control(float_mode))
        stack_size = chosen.number("target.workerStackSizeInBytes", stack_size)
        allows_overflow = chosen.flag("debug.allowOutOfMemory")
        if (timeline_pass := chosen.number("ipusim.timelinePass", timeline_pass)) is not None:
            timeline_pass = check_count(timeline_pass, "timeline_pass", 1)
        _check_exchange(exchange, contents.target)
        request = read_request(
            contents.tiles,
            sanitize=chosen.flag("ipusim.sanitize", sanitize),
            ignore=ignore,
            profile=profile or chosen.measures_vertices,
            trace=trace,
            trace_tiles=trace_tiles,
            trace_cycles=trace_cycles,
        )
        listed = list(programs) if isinstance(programs, list | tuple) and programs else [programs]
        checked = [require_program(program, "Engine") for program in listed]
        self._compiled = Compiled(contents, checked, stack_size, may_overflow=True)
        self._readable, self._writable = dict(contents.host_reads), dict(contents.host_writes)
        self._replicas = replicas_of(graph)
        self._lock = threading.RLock()
        self._is_running = False

        self._tiles = tiles = Tiles(contents.target, contents.tiles, lockstep=bool(lockstep))
        if self._compiled.shortage:
            self._report_shortage(reports, allows_overflow)
            return
        modes.seed_workers(tiles, seed)
        tiles.set(SUPERVISOR, "fp_ictl", control)
        self._graph_runner = runner = GraphRunner(
            self._compiled,
            tiles,
            request,
            is_stack_size_chosen=stack_size is not None,
            executes_exchanges=exchange == "executed",
        )
        self._controller, self._meter = runner.controller, runner.meter
        if timeline_pass is not None:
            self._controller.trace_from_pass(timeline_pass)
        self._exchange_notes = tuple(exchange_warnings(self._compiled, self._controller))
        for warning in (*self._exchange_notes, *runner.warnings):
            warnings.warn(warning, stacklevel=2)
        self._reporter = Reporter(reports, self, contents.target.clock_hz)

    def __repr__(self) -> str:
        programs = counted(len(self._compiled.programs), "program")
        return f"<Engine with {programs} on {self._tiles.count} tiles>"

    def run(
        self, index: int = 0, *, max_cycles: int | None = 10**9, threads: int | None = None
    ) -> None:
        """Runs one of the programs. `threads` are the host's; by default, all for a long step."""
        index, options = self._check_run(index, max_cycles, threads)
        with self._lock:
            self._make_way()
            with self._recording(index):
                self._runner.run(index, **options)

    def debug(
        self,
        compute_set: ComputeSet | str,
        *,
        tile: int | None = None,
        vertex: int | None = None,
        skip: int = 0,
        index: int = 0,
        max_cycles: int | None = 10**9,
    ) -> Debugger:
        """Runs a program up to a vertex, and returns a `Debugger` at its first instruction.

        The vertex is the compute set's first, or its first on `tile`, or the one of that number.
        The first `skip` runs of the compute set pass. The debugger can go on to the program's end.
        """
        from ipusim._graph.runtime.debugging import Destination

        destination = Destination.checked(compute_set, tile, vertex, skip)
        if missing := why_missing(self, destination):
            raise UsageError(missing)
        if debugger := debug_run(self, destination, index, max_cycles=max_cycles):
            return debugger
        runs = counted(skip - destination.skip, "time")
        raise UsageError(f"the program has ended, and ran {destination.compute_set!r} only {runs}")

    def write_tensor(self, handle: str, data: Any) -> None:
        """Sets the tensor of a host write. A replicated one has a first axis for the replicas."""
        tensor = look_up(self._writable, handle, "host write")
        data = exact(data, tensor.dtype, _host_shape(tensor), f"the host write {handle!r}")
        with self._lock:
            self._runner.tiles.write_spans(self._compiled.host_writes[handle], data)

    def read_tensor(self, handle: str) -> np.ndarray:
        """Gets the tensor of a host read. A replicated one has a first axis for the replicas."""
        tensor = look_up(self._readable, handle, "host read")
        data = np.empty(_host_shape(tensor), tensor.dtype)
        with self._lock:
            runner, spans = self._runner, self._compiled.host_reads[handle]
            self._tiles.read_spans(spans, data.reshape(-1).view(np.uint8))
            if runner.sanitizer:
                runner.sanitizer.check_host_read(handle, tensor, self._controller.clock)
        return data

    def connect_stream(self, name: str, buffer: np.ndarray, *, replica: int | None = None) -> None:
        """Has a stream use successive parts of `buffer`, in place, and start again at its end."""
        with self._lock:
            self._runner.host.connect_buffer(name, buffer, replica)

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
            self._runner.host.connect_callback(name, callback, replica, bool(prefetch))

    def copy_to_remote_buffer(
        self, name: str, data: Any, index: int = 0, *, replica: int | None = None
    ) -> None:
        """Sets one of a remote buffer's repeats."""
        slot = self._runner.host.remote_slot(name, index, replica)
        data = exact(data, slot.dtype, slot.shape, f"remote buffer {name!r}")
        slot.reshape(-1).view(np.uint8)[:] = data

    def copy_from_remote_buffer(
        self, name: str, index: int = 0, *, replica: int | None = None
    ) -> np.ndarray:
        """Returns a copy of one of a remote buffer's repeats."""
        return self._runner.host.remote_slot(name, index, replica).copy()

    @property
    def _runner(self) -> GraphRunner:
        """Loads the tiles at their first use, which an engine made for its profile never has."""
        if self._compiled.shortage:
            raise self._out_of_memory("the graph was compiled only for its profile, and cannot run")
        with self._lock:
            self._compiled.load(self._tiles)
        return self._graph_runner

    @cached_property
    def _record(self) -> GraphRecord:  # type: ignore[override]
        return graph_record(self._compiled, self._replicas, code_bytes_by_tile(self._controller))

    def _check_run(self, index: Any, max_cycles: Any, threads: Any) -> tuple[int, dict[str, Any]]:
        """Returns the arguments of a run as the runner takes them."""
        index = check_count(index, "the program's index", 0, len(self._compiled.programs) - 1)
        if isinstance(max_cycles, float) and max_cycles.is_integer():
            max_cycles = int(max_cycles)
        limit = None if max_cycles is None else check_count(max_cycles, "max_cycles", 1)
        threads = None if threads is None else check_count(threads, "threads", 1)
        return index, {"max_cycles": limit, "threads": threads}

    def _make_way(self) -> None:
        if self._is_running:
            raise UsageError("a stream's callback cannot run the engine that called it")
        self._runner.abandon_paused()

    @contextmanager
    def _recording(self, index: int) -> Iterator[None]:
        """Encloses a run, and then shows how it went in the engine's attributes and reports."""
        runner, self._is_running = self._runner, True
        try:
            yield
        finally:
            self._is_running = False
            summary = runner.summary
            self.cycles, self.gang_share = runner.cycles, summary.gang_share
            self.printed, self.estimated = summary.printed, summary.estimated
            self.notes = self._exchange_notes + summary.notes
            self.profile, self.trace = summary.profile, summary.trace
        self._reporter.after_run(index, self.cycles)

    def _pausing_run(
        self, index: int, options: dict[str, Any], pauses_at: Callable[[ComputeStep], bool]
    ) -> Generator[None, None, Engine]:
        """Returns a run for a debugger. While it has yielded, the engine is free."""
        with (
            self._recording(index),
            closing(self._runner.start(index, pauses_at=pauses_at, **options)) as run,
        ):
            for _ in run:
                self._is_running = False
                yield
                self._is_running = True
        return self

    def _report_shortage(self, reports: Reports, is_allowed: bool) -> None:
        """Makes the profiles of a graph that does not fit, and then warns or raises."""
        contents, programs = self._compiled.contents, self._compiled.programs
        self._controller = Controller(self._tiles, system_of(contents), programs, outline=True)
        path = Reporter(reports, self, contents.target.clock_hz).without_run(self)
        if path:
            advice = f"{path} shows every tile's memory"
        elif is_allowed:
            advice = "the engine cannot run, but its profile and report show every tile's memory"
        else:
            advice = _HOW_TO_REPORT
        if not is_allowed:
            raise self._out_of_memory(advice)
        warnings.warn(str(self._out_of_memory(advice)), stacklevel=3)

    def _out_of_memory(self, advice: str) -> OutOfMemory:
        shortage = self._compiled.shortage
        assert shortage is not None
        error = OutOfMemory(f"{shortage}\n{advice}", tile=shortage.tile, tiles=shortage.tiles)
        error.engine = self
        return error


def why_missing(engine: Engine, destination: Destination) -> str:
    """Explains why an engine's graph has no such vertex, or returns "" if it has."""
    return destination.why_missing(engine._runner.compiled.compute_sets)


def debug_run(
    engine: Engine,
    destination: Destination,
    index: int,
    *,
    max_cycles: int | None = 10**9,
    threads: int | None = None,
) -> Debugger | None:
    """Runs a program up to a vertex. Returns None if it has ended without coming there."""
    from ipusim._debug.debugger import debugger_of
    from ipusim._graph.runtime.debugging import GraphVertex

    start_run = partial(engine._pausing_run, *engine._check_run(index, max_cycles, threads))
    vertex = GraphVertex(engine._runner, start_run, destination)
    with engine._lock:
        engine._make_way()
        return debugger_of(vertex) if vertex.begin() else None


def _check_exchange(exchange: object, target: Target) -> None:
    if not isinstance(exchange, str) or exchange not in ("scheduled", "executed"):
        raise UsageError(f'exchange must be "scheduled" or "executed", not {exchange!r}')
    if exchange == "executed" and not has_routes(target):
        raise UsageError(
            f"the exchange of {target.name} is modelled and cannot be executed: routes are known"
            f" only for Mk2 chips of at most {FABRIC_TILES:,} tiles, with at most 1 MiB on each"
        )


def _host_shape(tensor: Tensor) -> tuple[int, ...]:
    replicas = replicas_of(tensor)
    return tensor.shape if replicas == 1 else (replicas, *tensor.shape)
