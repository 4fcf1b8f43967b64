"""`Device`, which keeps tiles between vertices, and `run`, which uses one once."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ipusim._abi.stacks import Stacks, stack_bytes
from ipusim._base.arguments import is_integer
from ipusim._base.errors import AssemblyError, OutOfMemory, UsageError
from ipusim._base.target import Target, find_target
from ipusim._host import modes
from ipusim._machine.tiles import SUPERVISOR, Tiles
from ipusim._report.run import echo as echo_printed
from ipusim._toolchain import Image, Program, as_program, find_entry
from ipusim._vertex import transfer
from ipusim._vertex.launch import Launch
from ipusim._vertex.linking import KINDS, Linked, link_for_launch
from ipusim._vertex.members import Member, read_members
from ipusim._vertex.plan import Buffer, Plan
from ipusim._vertex.result import Result

if TYPE_CHECKING:
    from ipusim._host.tools import Request
    from ipusim._machine.watch import Watch

DEFAULT_MAX_CYCLES = 10**9
PLACEMENTS = ("packed", "hostile")

_LATEST_CYCLE = 1 << 60

Source = Program | str | os.PathLike[str] | Sequence[Program | str | os.PathLike[str]]
TracePath = bool | str | os.PathLike[str] | None
FloatMode = str | Iterable[str] | int | None


class Device:
    """Tiles that hold one program, and keep their memory and registers between vertices.

    Two threads may share a device; their runs take turns.
    """

    def __init__(
        self,
        program: Source,
        *,
        tiles: int | None = None,
        target: str | None = None,
        seed: int = 0,
        lockstep: bool = True,
        stack_size: int | None = None,
    ) -> None:
        self._program = as_program(program, target)
        self._target = self._program._target if target is None else find_target(target)
        if tiles is not None and not (is_integer(tiles) and 1 <= tiles <= self._target.tiles):
            most = f"{self._target.tiles} on {self._target.name}"
            raise UsageError(f"tiles must be from 1 to {most}, not {tiles!r}")
        self._count = None if tiles is None else int(tiles)
        self._seed = modes.check_seed(seed)
        size = stack_bytes(stack_size, [self._program])
        self._stacks = Stacks(self._target.memory_end, size, is_chosen=stack_size is not None)
        self._tiles = Tiles(self._target, self._count or 1, lockstep=bool(lockstep))
        self._lock = threading.RLock()
        self._linked: Linked | None = None
        self._links_everything = True
        self._resident: dict[str, Buffer] = {}
        self._sanitizer: Watch | None = None  # of the last run, with what it left initialised
        modes.seed_workers(self._tiles, self._seed)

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
        profile: bool = False,
        trace: TracePath = None,
        trace_tiles: int | Iterable[int] | None = None,
        trace_cycles: tuple[int | None, int | None] | range | None = None,
    ) -> Result:
        """Runs one vertex on every tile. The keywords are those of `ipusim.run`.

        A `seed` seeds the workers anew; without one their generators go on.
        """
        if threads is not None and not (is_integer(threads) and threads >= 1):
            raise UsageError(f"threads must be a positive integer, not {threads!r}")
        control = modes.float_control(float_mode)
        request = requested_tools(
            self._tiles.count,
            sanitize=sanitize,
            profile=profile,
            trace=trace,
            trace_tiles=trace_tiles,
            trace_cycles=trace_cycles,
        )
        with self._lock:
            self._tiles.threads = threads
            launch = self._prepare(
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
            usual_control = self._tiles.get(SUPERVISOR, "fp_ictl")
            try:
                for note in launch.notes:
                    warnings.warn(note, stacklevel=2 if self._links_everything else 3)
                if float_mode is not None:
                    self._tiles.set(SUPERVISOR, "fp_ictl", control)
                launch.run(threads)
                result = launch.result()
            finally:
                if launch.tools:
                    launch.tools.close()
                if float_mode is not None:
                    self._tiles.set(SUPERVISOR, "fp_ictl", usual_control)
        if echo:
            echo_printed(result.printed)
        return result

    def read(self, name: str) -> Any:
        """The buffer that the last field of that name left in memory, as it is now."""
        with self._lock:
            if not isinstance(name, str) or name not in self._resident:
                known = ", ".join(map(repr, self._resident)) or "none"
                raise UsageError(f"the device has no buffer {name!r}; its buffers are: {known}")
            tile_axis = self._count is not None
            return transfer.read_buffer(self._tiles, self._resident[name], tile_axis=tile_axis)

    def __repr__(self) -> str:
        count = self._tiles.count
        return f"<ipusim.Device: {count} tile{'s' * (count != 1)} of {self._target.name}>"

    def _prepare(
        self,
        entry: str | None,
        state: Mapping[str, Any] | None,
        *,
        kind: str = "worker",
        max_cycles: int = DEFAULT_MAX_CYCLES,
        start_cycle: Any = 0,
        seed: int | None = None,
        fill: Any = None,
        placement: str = "packed",
        request: Request | None = None,
    ) -> Launch:
        """Loads a vertex and starts the launcher. Wrong arguments leave the tiles as they were."""
        _require_choice("kind", kind, KINDS)
        _require_choice("placement", placement, PLACEMENTS)
        limit, start_cycles = _cycle_limit(max_cycles), self._start_cycles(start_cycle)
        chosen_seed = self._seed if seed is None else modes.check_seed(seed)
        pattern = modes.fill_pattern(fill, chosen_seed)
        members = read_members(state, self._count)
        symbol = find_entry(self._program, entry)

        is_first = self._linked is None
        stacks = _clear_of_pins(self._stacks, members, self._target) if is_first else self._stacks
        linked = self._link(symbol, stacks)
        start = linked.image.end
        if start > stacks.start:
            raise OutOfMemory(
                f"out of memory on tile 0: code and data sections end at {start:#x}, which leaves"
                f" no room for seven stacks of {stacks.size:,} bytes from {stacks.start:#x}"
            )
        resident = {name: b for name, b in self._resident.items() if b.address >= start}
        free = [(start, stacks.start), (stacks.end, self._target.memory_end)]
        hostile_seed = chosen_seed if placement == "hostile" else None
        plan = Plan(members, resident, free, self._target, hostile_seed)

        transfer.announce(self._tiles, plan)
        if linked is not self._linked:
            self._load_image(linked.image)
        self._linked, self._stacks, self._resident = linked, stacks, plan.buffers
        if is_first:
            stacks.install(self._tiles)
            if pattern is not None:
                transfer.paint(self._tiles, [(stacks.start, stacks.end)], pattern)
        if seed is not None:
            modes.seed_workers(self._tiles, chosen_seed)
        transfer.load(self._tiles, plan, pattern, is_clean=is_first)
        launch = Launch(
            self._tiles,
            linked,
            plan,
            stacks,
            entry=symbol,
            kind=kind,
            start_cycles=start_cycles,
            max_cycles=limit,
            tile_axis=self._count is not None,
        )
        if kind == "worker" and (reader := linked.survey(symbol).reads_worker_id):
            info = linked.image.locate(reader)
            launch.notes.append(
                f"{symbol} reads its worker's id from $WSR at {info and info.origin.location},"
                ' but runs on one worker; if it shares work among six, pass kind="multi"'
            )
        kept, self._sanitizer = self._sanitizer, None
        if request is not None:
            from ipusim._host.tools import watch_launch

            launch.tools = watch_launch(launch, request, kept, is_first=is_first)
            self._sanitizer = launch.tools.watch if request.sanitize else None
        launch.start()
        return launch

    def _start_cycles(self, start_cycle: Any) -> np.ndarray:
        count = self._tiles.count
        try:
            cycles = np.asarray(getattr(start_cycle, "_array", start_cycle))
        except ValueError:
            cycles = np.empty(0)
        is_valid = cycles.dtype.kind in "iu" and cycles.shape in ((), (count,))
        if not is_valid or cycles.min() < 0 or cycles.max() >= _LATEST_CYCLE:
            raise UsageError(
                f"start_cycle must be an integer from 0 to 2**60 - 1, or {count} of them, one for"
                f" each tile; not {start_cycle!r}"
            )
        return np.broadcast_to(cycles, (count,)).astype(np.int64)

    def _link(self, symbol: str, stacks: Stacks) -> Linked:
        """All entries are linked at once where that works, so that no address changes later."""
        if self._linked and symbol in self._linked.entries:
            return self._linked
        if self._linked is None and self._links_everything:
            entries = tuple(dict.fromkeys((*self._program.functions, symbol)))
            try:
                return link_for_launch(self._program, entries, self._target, stacks)
            except (AssemblyError, OutOfMemory):
                pass  # the fault may lie in an entry that is never run
        entries = (*(self._linked.entries if self._linked else ()), symbol)
        return link_for_launch(self._program, entries, self._target, stacks)

    def _load_image(self, image: Image) -> None:
        """Writes the code and data. Variables of the image before keep their values."""
        variables = {
            id(placed.section): self._tiles.read(placed.address, len(placed.section.data))
            for placed in (self._linked.image.sections if self._linked else ())
            if placed.section.data and not placed.section.is_code and not placed.section.relocations
        }
        for address, data in image.segments:
            self._tiles.write(address, data)
        for placed in image.sections:
            if id(placed.section) in variables:
                self._tiles.write(placed.address, variables[id(placed.section)])


def run(
    program: Source,
    entry: str | None = None,
    state: Mapping[str, Any] | None = None,
    *,
    kind: str = "worker",
    tiles: int | None = None,
    target: str | None = None,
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
    profile: bool = False,
    trace: TracePath = None,
    trace_tiles: int | Iterable[int] | None = None,
    trace_cycles: tuple[int | None, int | None] | range | None = None,
) -> Result:
    """Runs one vertex of a program, or of the files at a path, on fresh tiles.

    entry: a symbol or a C++ vertex name; optional where there is one global function.
    state: the vertex's fields in order. The arrays given are never changed.
    kind: "worker" (one worker), "multi" (all six) or "supervisor".
    tiles: how many run it. Gives the result a leading tile axis.
    target: "ipu2", "gc200" or "ipu1"; by default, what the program was assembled for.
    threads: host threads; by default, all cores for a large run.
    max_cycles: stops a vertex that takes more.
    seed: of the workers' generators, a random fill and a hostile placement.
    lockstep: False simulates one tile at a time. The result is the same.
    start_cycle: the counter at launch, and so the barrel's phase; one value or one for each tile.
    float_mode: any of "trap_invalid", "trap_divide", "trap_overflow", "traps", "stochastic" and
        "nan_on_overflow".
    fill: what Outputs, padding and stacks start as: "zero", "nan", "random", a word or a scalar.
    placement: "hostile" gives each buffer only what it declared.
    stack_size: bytes in each context's stack.
    echo: False keeps printed text off stdout; it is in the result either way.
    sanitize: stops at stray writes, races, uninitialised values and more; see docs/sanitizer.md.
    profile: gives `result.profile`, the cycles of each line, label and context.
    trace: True gives `result.trace`. A path also saves it: for Perfetto if it ends in .json.
    trace_tiles, trace_cycles: what to trace; by default tile 0, and (start, stop) is everything.
    """
    device = Device(
        program, tiles=tiles, target=target, seed=seed, lockstep=lockstep, stack_size=stack_size
    )
    device._links_everything = False
    return device.run(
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
        profile=profile,
        trace=trace,
        trace_tiles=trace_tiles,
        trace_cycles=trace_cycles,
    )


def requested_tools(count: int, **keywords: Any) -> Request | None:
    """Most runs use no tool, and do not pay for importing any."""
    if all(value is None or value is False for value in keywords.values()):
        return None
    from ipusim._host.tools import read_request

    return read_request(count, **keywords)


def _require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _cycle_limit(max_cycles: Any) -> int:
    is_whole = is_integer(max_cycles) or (isinstance(max_cycles, float) and max_cycles.is_integer())
    if not is_whole or max_cycles < 1:
        raise UsageError(f"max_cycles must be a positive integer, not {max_cycles!r}")
    return min(int(max_cycles), _LATEST_CYCLE)


def _clear_of_pins(stacks: Stacks, members: Sequence[Member], target: Target) -> Stacks:
    """The stacks lie at the top of memory, or else below the buffers that are pinned there."""
    pins = [
        (member.field.address, sum(piece.size + 16 * member.nested for piece in member.pieces))
        for member in members
        if member.field is not None and member.field.address is not None
    ]
    for address, size in sorted(pins, reverse=True):
        lower = stacks._replace(end=address & ~7)
        is_in_the_way = stacks.start < address + size and address < stacks.end
        if is_in_the_way and lower.start >= target.interleaved_base:
            stacks = lower
    return stacks
