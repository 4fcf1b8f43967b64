"""Defines `Device`, which keeps its tiles between vertices, and `run`, which uses fresh ones."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ipusim._base.arguments import is_integer
from ipusim._base.errors import UsageError
from ipusim._base.target import Target
from ipusim._host.modes import FloatMode, float_control
from ipusim._host.tool_request import TracePath, read_request
from ipusim._machine.tiles import SUPERVISOR
from ipusim._report.run import echo as echo_printed
from ipusim._vertex.loader import DEFAULT_MAX_CYCLES, PLACEMENTS, Source, VertexLoader
from ipusim._vertex.result import Result

__all__ = ["DEFAULT_MAX_CYCLES", "PLACEMENTS", "Device", "Source", "loader_of", "run"]


class Device:
    """A device's tiles hold one program, and keep their memory and registers between vertices.

    Two threads may share a device; their runs take turns.
    """

    def __init__(
        self,
        program: Source,
        *,
        tiles: int | None = None,
        target: str | Target | None = None,
        seed: int = 0,
        lockstep: bool = True,
        stack_size: int | None = None,
    ) -> None:
        self._loader = VertexLoader(
            program,
            tiles=tiles,
            target=target,
            seed=seed,
            stack_size=stack_size,
            lockstep=lockstep,
            links_all=True,
        )
        self._lock = threading.RLock()

    def run(
        self,
        entry: str | None = None,
        state: Mapping[str, Any] | None = None,
        *,
        kind: str = "worker",
        threads: int | None = None,
        max_cycles: int = DEFAULT_MAX_CYCLES,
        start_cycle: Any = 0,
        seed: int | None = None,
        float_mode: FloatMode = None,
        fill: Any = None,
        placement: str = "packed",
        echo: bool = True,
        sanitize: bool = False,
        ignore: str | Iterable[str] = (),
        profile: bool = False,
        trace: TracePath = None,
        trace_tiles: int | Iterable[int] | None = None,
        trace_cycles: tuple[int | None, int | None] | range | None = None,
        registers: Mapping[str, Any] | None = None,
    ) -> Result:
        """Runs one vertex on every tile. The keywords are those of `ipusim.run`.

        A `seed` seeds the workers anew; without one their generators go on.
        """
        with self._lock:
            return _run_vertex(
                self._loader,
                entry,
                state,
                kind=kind,
                threads=threads,
                max_cycles=max_cycles,
                start_cycle=start_cycle,
                seed=seed,
                float_mode=float_mode,
                fill=fill,
                placement=placement,
                echo=echo,
                sanitize=sanitize,
                ignore=ignore,
                profile=profile,
                trace=trace,
                trace_tiles=trace_tiles,
                trace_cycles=trace_cycles,
                registers=registers,
            )

    def read(self, name: str) -> Any:
        """Reads the buffer that the last field of that name left in memory, as it is now."""
        with self._lock:
            return self._loader.read(name)

    def __repr__(self) -> str:
        tiles = self._loader.tiles
        count = "1 tile" if tiles.count == 1 else f"{tiles.count} tiles"
        return f"<ipusim.Device: {count} of {tiles.target.name}>"


def loader_of(device: Device) -> VertexLoader:
    """Returns the loader behind a device, which gives access to its tiles."""
    return device._loader


def run(
    program: Source,
    entry: str | None = None,
    state: Mapping[str, Any] | None = None,
    *,
    kind: str = "worker",
    tiles: int | None = None,
    target: str | Target | None = None,
    threads: int | None = None,
    max_cycles: int = DEFAULT_MAX_CYCLES,
    seed: int = 0,
    lockstep: bool = True,
    start_cycle: Any = 0,
    float_mode: FloatMode = None,
    fill: Any = None,
    placement: str = "packed",
    stack_size: int | None = None,
    echo: bool = True,
    sanitize: bool = False,
    ignore: str | Iterable[str] = (),
    profile: bool = False,
    trace: TracePath = None,
    trace_tiles: int | Iterable[int] | None = None,
    trace_cycles: tuple[int | None, int | None] | range | None = None,
    registers: Mapping[str, Any] | None = None,
) -> Result:
    """Runs one vertex of a program, or of the files at a path, on fresh tiles.

    entry: a symbol or a C++ vertex name; optional where there is one global function.
    state: the vertex's fields in order. The arrays given are never changed.
    kind: "worker" (one worker), "multi" (all six) or "supervisor".
    tiles: how many run it. Gives the result a leading tile axis.
    target: a `Target` or its name; by default, what the program was assembled for.
    threads: host threads; by default, all cores for a large run.
    max_cycles: stops a vertex that takes more.
    seed: of the workers' generators, a random fill and a hostile placement.
    lockstep: False simulates one tile at a time. The result is the same.
    start_cycle: the counter at launch, and so the barrel's phase; one value or one for each tile.
    float_mode: any of "trap_invalid", "trap_divide", "trap_overflow", "traps", "stochastic" and
        "nan_on_overflow".
    fill: what all that is not set starts as: "zero", "nan", "random", a word or a scalar.
    placement: "hostile" gives each buffer only what it declared.
    stack_size: bytes in each context's stack.
    echo: False keeps printed text off stdout; it is in the result either way.
    sanitize: stops at stray writes, races and uninitialised values; see docs/guides/sanitizer.md.
    ignore: causes that the sanitizer lets pass, such as "race" or, in some functions, "race:hist*".
    profile: gives `result.profile`, the cycles of each line, label and context.
    trace: True gives `result.trace`. A path also saves it: for Perfetto if it ends in .json.
    trace_tiles, trace_cycles: what to trace; by default tile 0, and (start, stop) is everything.
    registers: what the vertex starts with, such as {"m0": 3, "a0:1": 1.5}. A value is a number, a
        NumPy scalar or array, or a field's name for its address.
    """
    loader = VertexLoader(
        program,
        tiles=tiles,
        target=target,
        seed=seed,
        lockstep=lockstep,
        stack_size=stack_size,
        entry=entry,
    )
    return _run_vertex(
        loader,
        entry,
        state,
        kind=kind,
        threads=threads,
        max_cycles=max_cycles,
        start_cycle=start_cycle,
        float_mode=float_mode,
        fill=fill,
        placement=placement,
        echo=echo,
        sanitize=sanitize,
        ignore=ignore,
        profile=profile,
        trace=trace,
        trace_tiles=trace_tiles,
        trace_cycles=trace_cycles,
        registers=registers,
    )


def _run_vertex(
    loader: VertexLoader,
    entry: str | None,
    state: Mapping[str, Any] | None,
    *,
    kind: str,
    threads: int | None,
    max_cycles: int,
    start_cycle: Any,
    float_mode: FloatMode,
    fill: Any,
    placement: str,
    echo: bool,
    registers: Mapping[str, Any] | None,
    seed: int | None = None,
    **tools: Any,
) -> Result:
    """Loads and runs one vertex, for `run` and `Device.run`."""
    if threads is not None and not (is_integer(threads) and threads >= 1):
        raise UsageError(f"threads must be a positive integer, not {threads!r}")
    tiles, control = loader.tiles, float_control(float_mode)
    request = read_request(tiles.count, **tools)
    if registers and request and request.sanitize:
        raise UsageError("registers cannot be set under the sanitizer, which takes them as unset")
    tiles.threads = threads
    vertex = loader.load(
        entry,
        state,
        kind=kind,
        max_cycles=max_cycles,
        start_cycle=start_cycle,
        seed=seed,
        fill=fill,
        placement=placement,
        request=request,
    )
    usual_control = tiles.get(SUPERVISOR, "fp_ictl")
    try:
        for warning in vertex.warnings:
            warnings.warn(warning, stacklevel=3)
        if float_mode is not None:
            tiles.set(SUPERVISOR, "fp_ictl", control)
        if registers is not None:
            vertex.set_registers(registers)
        vertex.run(threads)
        result = vertex.result()
    finally:
        vertex.executor.close()
        if float_mode is not None:
            tiles.set(SUPERVISOR, "fp_ictl", usual_control)
    if echo:
        echo_printed(result.printed)
    return result
