"""The sanitizer, the profile and the trace, as a run or a graph's engine turns them on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ipusim._abi.regions import Region
from ipusim._abi.stacks import SCRATCH_BYTES, Stacks
from ipusim._base.arguments import is_integer
from ipusim._base.errors import TileError, UsageError
from ipusim._host import sanitizer
from ipusim._host.faults import tile_error
from ipusim._host.profile import Profile, measure
from ipusim._host.stops import Stop
from ipusim._host.trace import MOST_EVENTS, Trace
from ipusim._machine.tiles import SUPERVISOR, Tiles
from ipusim._machine.watch import Code, Watch, map_territory
from ipusim._report.trace import full_trace_note
from ipusim._toolchain import Image, StackSize
from ipusim._vertex.result import Result

if TYPE_CHECKING:
    from ipusim._vertex.launch import Launch

_NEVER = 1 << 62
_SHOWN_CALLS = 12


class Request(NamedTuple):
    """The tools that a user has asked for."""

    sanitize: bool
    profile: bool
    traced_tiles: tuple[int, ...]
    traced_cycles: tuple[int, int]
    trace_path: str | None


def read_request(
    count: int,
    *,
    sanitize: Any = False,
    profile: Any = False,
    trace: Any = None,
    trace_tiles: Any = None,
    trace_cycles: Any = None,
) -> Request:
    """Checks the keywords of a run on `count` tiles."""
    for name, switch in (("sanitize", sanitize), ("profile", profile)):
        if not (switch is None or isinstance(switch, int | np.bool_)):
            raise UsageError(f"{name} must be True or False, not {switch!r}")
    if trace is None or trace is False:
        if trace_tiles is not None or trace_cycles is not None:
            raise UsageError("a choice of tiles or cycles to trace needs a trace")
        return Request(bool(sanitize), bool(profile), (), (0, 0), None)
    tiles, cycles = _traced_tiles(trace_tiles, count), _traced_cycles(trace_cycles)
    return Request(bool(sanitize), bool(profile), tiles, cycles, _trace_path(trace))


class Tools:
    """Watches one image on a set of tiles, from now until `close`.

    Tiles start in the section that holds `launcher`. A sanitizer that is already running on
    `watch` goes on with what it knows.
    """

    def __init__(
        self,
        request: Request,
        tiles: Tiles,
        watch: Watch,
        image: Image,
        stacks: Stacks,
        launcher: int,
    ) -> None:
        self.request, self.tiles, self.watch = request, tiles, watch
        self._image, self._stacks = image, stacks
        self._launcher = image.section_at(launcher)
        self._describe_code()
        watch.set_stacks(stacks.start, stacks.size, SCRATCH_BYTES)
        watch.set_counting(request.profile)
        self.restart_trace(0)
        watch.attach()

    def close(self) -> None:
        self.watch.detach()

    def restart_trace(self, origin: int) -> None:
        """The chosen cycles count from `origin`."""
        tiles, (start, stop) = self.request.traced_tiles, self.request.traced_cycles
        self._origin = origin
        capacity = MOST_EVENTS * bool(tiles)
        self.watch.set_tracing(np.array(tiles, int), origin + start, origin + stop, capacity)

    def threads(self, asked: int | None) -> int | None:
        """Which events a full trace drops must not depend on the host's threads."""
        return 1 if self.request.traced_tiles else asked

    def trace(self) -> Trace | None:
        """The trace so far. It is also saved, if a path was given."""
        if not self.request.traced_tiles:
            return None
        records, dropped = self.watch.records()
        records["cycle"] -= self._origin
        trace = Trace(records, dropped, self._image)
        if self.request.trace_path is not None:
            trace.save(self.request.trace_path)
        return trace

    def profile(self, name: str, cycles: int, tiles: int, estimated: Iterable[str]) -> Profile:
        """`cycles` are summed over the tiles."""
        counts = self.watch.counts(self._image.code_end)
        counts[self.watch.code[: len(counts)] & Code.LAUNCHER != 0] = 0
        return measure(name, counts, self._image, self.tiles.target, cycles, tiles, estimated)

    def add_to(self, result: Result, entry: str) -> None:
        """Completes the result of a single vertex."""
        if self.request.sanitize:
            depths = self.watch.stack_depths.astype(np.int64)
            result.stack_use = result._per_tile(depths)
            result.notes += (*stack_notes(depths, self._image, entry, self._stacks.size),)
        if self.request.profile:
            cycles = int(np.sum(result.cycles))
            result.profile = self.profile(entry, cycles, self.tiles.count, result.estimated)
        result.trace = self.trace()
        if result.trace and result.trace.dropped:
            result.notes += (full_trace_note(result.trace.dropped),)

    def error(
        self, stop: Stop, entry: int, regions: Sequence[Region], notes: Sequence[str], printed: str
    ) -> TileError:
        """As `tile_error`, with the call chain, and for the sanitizer's findings too."""
        verdict = sanitizer.Verdict(stop, [], None, afterwards=False)
        if stop.cause == "sanitizer":
            places = self._image, self._stacks, regions
            verdict = sanitizer.Explainer(self.watch, self.tiles, stop.tile, *places).verdict(entry)
        chain = [] if verdict.afterwards else self._call_chain(stop)
        error = tile_error(
            verdict.stop,
            self.tiles,
            self._image,
            self.tiles.target,
            regions=regions,
            notes=[*verdict.notes, *notes, *chain],
            printed=printed,
            shows_registers=not verdict.afterwards,
        )
        error.field, error.trace = verdict.field or error.field, self.trace()
        return error

    def calls(self, tile: int, context: int) -> tuple[list[int], int]:
        """As `Watch.calls`, without the launcher's."""
        calls, depth = self.watch.calls(tile, context)
        own = [pc for pc in calls if self._image.section_at(pc) is not self._launcher]
        return own, depth - (len(calls) - len(own))

    def _call_chain(self, stop: Stop) -> list[str]:
        """From the user's own code outwards: the error itself names a call of a runtime routine."""
        calls, depth = self.calls(stop.tile, stop.context)
        pc = stop.pc
        while calls and (placed := self._image.section_at(pc)) and placed.is_runtime:
            if pc == self._image.symbols.get("_stackoverflow"):
                break  # it is reached by a branch
            pc, depth = calls.pop(0), depth - 1
        lines = [f"called from {sanitizer.where(self._image, pc)}" for pc in calls[:_SHOWN_CALLS]]
        return lines + ([f"and {depth - len(lines):,} calls before those"] * (depth > len(lines)))

    def _describe_code(self) -> None:
        code, base = self.watch.code, self.tiles.target.memory_base
        code[:] = 0
        for placed in self._image.sections:
            if not placed.section.is_code:
                continue
            first, compiled = (placed.address - base) // 4, placed.unit.compiled
            code[first : first + len(placed.section.data) // 4] = (
                Code.LAUNCHER * (placed is self._launcher)
                | Code.RUNTIME * placed.is_runtime
                | (Code.COMPILED | Code.CONVENTIONAL) * compiled
            )
            for label in placed.labels:
                if label.name.startswith("_Z"):
                    code[first + label.value // 4] |= Code.CONVENTIONAL.value


def watch_launch(launch: Launch, request: Request, kept: Watch | None, *, is_first: bool) -> Tools:
    """Watches a vertex that has just been loaded. `kept` has sanitized the run before, if any."""
    tiles, image, stacks = launch.tiles, launch.image, launch.stacks
    watch = kept if kept and request.sanitize else Watch(tiles)
    tools = Tools(request, tiles, watch, image, stacks, launch.launcher)
    watch.begin_launch()
    if not request.sanitize:
        return tools
    regions, plan = launch.plan.regions(), launch.plan
    others = [b.extent for name, b in plan.buffers.items() if name not in plan.owners.values()]
    ranges = [*sanitizer.common_ranges(image), *((-1, *extent, 0) for extent in others)]
    ranges += [(0, r.address, r.end, sanitizer.RIGHTS[r.kind]) for r in regions]
    filled = [(start, end) for _, start, end, _ in ranges]
    if watch is not kept:
        watch.start_sanitizer(inherits=not is_first, forgets=False)
        filled += [] if is_first else [(stacks.start, stacks.end)]
    watch.stack_depths[:] = 0
    _hold_to_declared_stack(watch, launch)
    watch.define(_on_every_tile(filled, tiles.count), True)
    watch.define(_on_every_tile(plan.state_padding(), tiles.count), False)
    # Every tile has the same vertex, so all share one list of ranges.
    state = np.array([[plan.state_address, plan.state_address + plan.state_size]])
    one = map_territory(1, np.zeros(1, np.int64), state, np.array(ranges, np.int64))
    watch.set_territory(
        one._replace(
            vertices=np.tile(one.vertices, (tiles.count, 1)),
            first_vertex=np.arange(tiles.count + 1, dtype=np.uint32),
        )
    )
    return tools


def _on_every_tile(extents: Sequence[tuple[int, int]], count: int) -> np.ndarray:
    rows = [(0, start, end - start, 0) for start, end in extents]
    spans = np.tile(np.array(rows, np.int64).reshape(-1, 4), (count, 1))
    spans[:, 0] = np.arange(count).repeat(len(extents))
    return spans


def _hold_to_declared_stack(watch: Watch, launch: Launch) -> None:
    """On the chip, DEF_STACK_USAGE sizes the stack, unless the user has chosen a size."""
    image, stacks = launch.image, launch.stacks
    sizes = [each.size for each in _declarations(image, launch.entry) if each.includes_callees]
    if stacks.is_chosen or not sizes:
        watch.limit_stacks((), 0)
        return
    contexts = [SUPERVISOR] if launch.kind == "supervisor" else range(SUPERVISOR)
    watch.limit_stacks(contexts, min(max(sizes), stacks.size))


def _declarations(image: Image, entry: str) -> list[StackSize]:
    address = image.symbols[entry]
    placed = image.section_at(address)
    return [
        declaration
        for declaration in (placed.unit.stack_sizes if placed else ())
        if placed
        and placed.unit.sections[declaration.section] is placed.section
        and (declaration.whole_section or placed.address + declaration.offset == address)
    ]


def stack_notes(depths: np.ndarray, image: Image, entry: str, size: int) -> list[str]:
    """The deepest use of the stacks, beside what the entry declares."""
    declared = _declarations(image, entry)
    workers, supervisor = int(depths[..., :SUPERVISOR].max()), int(depths[..., SUPERVISOR].max())
    if not (workers or supervisor or declared):
        return []
    note = f"the deepest use of a stack was {workers:,} of {size:,} bytes in a worker"
    note += f" and {supervisor:,} in the supervisor" if supervisor else ""
    for declaration in declared[:1]:
        scope = "" if declaration.includes_callees else " for its own frame"
        note += f"; {entry} declares {declaration.size:,}{scope}"
    return [note]


def _trace_path(trace: Any) -> str | None:
    if trace is True:
        return None
    path = os.fspath(trace) if isinstance(trace, str | os.PathLike) else None
    if not path or not isinstance(path, str) or "\0" in path:
        raise UsageError(f"trace must be True or the path of a file, not {trace!r}")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        problem = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise UsageError(f"cannot write {path}: {problem}")
    return path


def _traced_tiles(given: Any, count: int) -> tuple[int, ...]:
    tiles = (0,) if given is None else (given,) if is_integer(given) else given
    is_list = isinstance(tiles, list | tuple | range | set) or np.ndim(tiles) == 1
    if not is_list or not len(tiles) or not all(is_integer(t) and 0 <= t < count for t in tiles):
        raise UsageError(f"the tiles to trace must be from 0 to {count - 1}, not {given!r}")
    return tuple(map(int, tiles))


def _traced_cycles(given: Any) -> tuple[int, int]:
    if given is None:
        return 0, _NEVER
    is_span = isinstance(given, range | slice) and given.step in (None, 1)
    pair = (given.start, given.stop) if is_span else given
    if isinstance(pair, list | tuple) and len(pair) == 2:
        start, stop = 0 if pair[0] is None else pair[0], _NEVER if pair[1] is None else pair[1]
        if is_integer(start) and is_integer(stop) and 0 <= start < stop:
            return min(int(start), _NEVER), min(int(stop), _NEVER)
    raise UsageError(f"the cycles to trace must be (start, stop) with start < stop, not {given!r}")
