"""Serves `Engine`, whose streams and tensors are buffers in the program's memory."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._graph.ir.graph import contents_of
from ipusim._graph.ir.host_data import look_up
from ipusim._graph.ir.streams import DataStream, RemoteBuffer, channel_kind, channel_spec
from ipusim._graph.ir.variables import replicas_of
from ipusim._graph.profile.profiles import unprofiled
from ipusim._graph.runtime.options import ignore_options, is_true
from ipusim._poplar.connection import FUNCTIONS, program, serves
from ipusim._poplar.graphs import HostGraph
from ipusim._poplar.programs import snapshot
from ipusim._poplar.targets import Machine
from ipusim._poplar.vertices import build_vertices
from ipusim.graph import Engine, Program

_FETCH, _PREFETCH, _COMPLETE = range(3)
_EVERY_REPLICA = -1
_SUMMARY_OPTIONS = {
    "showExecutionSteps": "show_execution_steps",
    "showVarStorage": "show_var_storage",
    "showOptimizations": "show_optimizations",
    "showPerIpuMemoryUsage": "show_per_ipu_memory_usage",
}
# A program that times itself imports one of these, the first being std::chrono's `now`.
_TIMERS = rb"_clock3nowEv|\0(clock_gettime|gettimeofday|omp_get_wtime)\0"


@serves("compileGraph")
class HostEngine:
    """Holds an executable, and then the engine that the program makes of it."""

    def __init__(self, graph: HostGraph, programs: list[Program], options: dict[str, str]) -> None:
        build_vertices(graph)
        self._machine, self._contents = graph.machine, contents_of(graph)
        self._options = options
        self._compile = partial(Engine, graph, [snapshot(each) for each in programs])
        self.engine = self._compile(options=options)
        self.is_profiling = True
        self._is_loaded = self._has_changed = False
        self._callbacks: dict[tuple[str, int], Callable[..., Any]] = {}

    def add_options(self, options: dict[str, str]) -> None:
        """Takes the options that the program gives with an executable."""
        if self._options | options != self._options:
            self._options |= options
            self._restart()

    def load(self, device: Machine | None) -> None:
        if device is None:
            raise UsageError("the device is empty; get one from DeviceManager or IPUModel")
        if device != self._machine:
            raise UsageError(f"the graph is for {self._machine}, but the device has {device}")
        if self._has_changed:
            self._restart()
        self._is_loaded = True

    def run(self, index: int) -> None:
        self._require_loaded("run")
        self._has_changed = True
        with contextlib.nullcontext() if self.is_profiling else unprofiled(self.engine):
            self.engine.run(index, max_cycles=None)
        for note in (*self.engine.notes, *_timer_notes()):
            _note_once(note)

    def time(self) -> list[int]:
        return [self.engine.cycles, round(self._machine.chip.clock_hz)]

    def write_tensor(self, name: str, begin: int, end: int | None) -> None:
        self._require_loaded("writeTensor")
        tensor = look_up(self._contents.host_writes, name, "host write")
        data = np.empty(replicas_of(tensor) * tensor.size, tensor.dtype)
        _check_buffer(f"the host write {name!r}", data.nbytes, begin, end)
        self.engine.write_tensor(name, program.read(begin, data))
        self._has_changed = True

    def read_tensor(self, name: str, begin: int, end: int | None) -> None:
        self._require_loaded("readTensor")
        data = self.engine.read_tensor(name)
        _check_buffer(f"the host read {name!r}", data.nbytes, begin, end)
        program.write(begin, data)

    def transfer_bytes(self, name: str) -> int:
        stream = self._channel(name, DataStream)
        size: int = stream.size * stream.dtype.itemsize
        return size

    def connect_buffer(self, name: str, begin: int, end: int | None) -> None:
        """Uses a ring of transfers. Each holds the data of all replicas, one after another."""
        spec, size = channel_spec(self._channel(name, DataStream)), self.transfer_bytes(name)
        step = size * spec.ends
        end = end or begin + step
        if not begin or end <= begin or (end - begin) % step:
            raise UsageError(
                f"{spec.label} carries {step:,} bytes at a time, and its buffer of"
                f" {end - begin if begin else 0:,} does not hold a whole number of such transfers"
            )
        for replica in range(spec.ends):
            slots = cycle(range(begin + replica * size, end, step))
            self._connect(name, replica, partial(_transfer, slots, spec.to_device))

    def connect_callback(self, name: str, replica: int, hook: int, buffer: int) -> None:
        spec = channel_spec(self._channel(name, DataStream))
        callback = _Callback(hook, buffer)
        for each in range(spec.ends) if replica == _EVERY_REPLICA else [replica]:
            self._connect(name, each, callback.fill if spec.to_device else callback.deliver)

    def copy_to_remote(self, name: str, address: int, index: int, replica: int) -> None:
        buffer = self._channel(name, RemoteBuffer)
        data = program.read(address, np.empty(buffer.size, buffer.dtype))
        self.engine.copy_to_remote_buffer(name, data, index, replica=replica)

    def copy_from_remote(self, name: str, address: int, index: int, replica: int) -> None:
        program.write(address, self.engine.copy_from_remote_buffer(name, index, replica=replica))

    def summary(self, options: dict[str, str]) -> str:
        known = {name: value for name, value in options.items() if name in _SUMMARY_OPTIONS}
        ignore_options("summary", options.keys() - known.keys())
        chosen = {_SUMMARY_OPTIONS[name]: is_true(name, value) for name, value in known.items()}
        return self.engine.profile_summary(**chosen).rstrip("\n") + "\n"

    def _restart(self) -> None:
        """Gives every variable its initial value again, and keeps the streams' connections."""
        self.engine, self._has_changed = self._compile(options=self._options), False
        for (name, replica), callback in self._callbacks.items():
            self.engine.connect_stream_to_callback(name, callback, replica=replica)

    def _connect(self, name: str, replica: int, callback: Callable[..., Any]) -> None:
        self.engine.connect_stream_to_callback(name, callback, replica=replica)
        self._callbacks[name, replica] = callback

    def _channel(self, name: str, kind: type[Any]) -> Any:
        alike = {n: each for n, each in self._contents.channels.items() if isinstance(each, kind)}
        return look_up(alike, name, channel_kind(kind))

    def _require_loaded(self, member: str) -> None:
        if not self._is_loaded:
            raise UsageError(f"call Engine::load before Engine::{member}")


class _Callback:
    """Drives a `StreamCallback`, which works on a buffer of one transfer."""

    def __init__(self, hook: int, buffer: int) -> None:
        self._call, self._buffer = partial(program.call_hook, hook), buffer
        self._is_prefetched = False

    def fill(self, data: np.ndarray) -> None:
        if not self._is_prefetched:
            self._call(_FETCH)
        program.read(self._buffer, data)
        self._is_prefetched = False
        self._call(_COMPLETE)
        self._is_prefetched = self._call(_PREFETCH)

    def deliver(self, data: np.ndarray) -> None:
        program.write(self._buffer, data)
        self._call(_FETCH)
        self._call(_COMPLETE)


def _transfer(slots: Iterator[int], to_device: bool, data: np.ndarray) -> None:
    if to_device:
        program.read(next(slots), data)
    else:
        program.write(next(slots), data)


def _check_buffer(what: str, size: int, begin: int, end: int | None) -> None:
    if end and end - begin != size:
        raise UsageError(f"{what} has {size:,} bytes, but the buffer has {end - begin:,}")
    if size and not begin:
        raise UsageError(f"the buffer for {what} is a null pointer")


@cache
def _note_once(note: str) -> None:
    print(f"ipusim: note: {note}", file=sys.stderr)


@cache
def _timer_notes() -> list[str]:
    """Returns a note for a program that reads a clock, where the system shows its executable."""
    with contextlib.suppress(OSError):
        if re.search(_TIMERS, Path(f"/proc/{os.getppid()}/exe").read_bytes()):
            return [
                "this program's timers measure the host; for the simulated time, set"
                """ POPLAR_ENGINE_OPTIONS='{"ipusim.printTime": "true"}'"""
            ]
    return []


@serves("Executable.serialize")
def _refuse_executable() -> None:
    raise UsageError("an executable cannot be saved or loaded; compile the graph in each run")


FUNCTIONS |= {
    "Engine": HostEngine.add_options,
    "Engine.load": HostEngine.load,
    "Engine.run": HostEngine.run,
    "Engine.time": HostEngine.time,
    "Engine.writeTensor": HostEngine.write_tensor,
    "Engine.readTensor": HostEngine.read_tensor,
    "Engine.transferBytes": HostEngine.transfer_bytes,
    "Engine.connectStream": HostEngine.connect_buffer,
    "Engine.connectStreamToCallback": HostEngine.connect_callback,
    "Engine.copyToRemoteBuffer": HostEngine.copy_to_remote,
    "Engine.copyFromRemoteBuffer": HostEngine.copy_from_remote,
    "Engine.printProfileSummary": HostEngine.summary,
    "Engine.setProfiling": lambda host, is_on: setattr(host, "is_profiling", is_on),
    "Engine.resetExecutionProfile": lambda host: host.engine.reset_execution_profile(),
}
