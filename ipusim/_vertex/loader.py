"""Links a program, and loads one vertex after another onto a set of tiles."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ipusim._abi.binding import bind
from ipusim._abi.contexts import KINDS
from ipusim._abi.fields import Sharded, shards_of
from ipusim._abi.stacks import Stacks
from ipusim._base.arguments import is_integer
from ipusim._base.errors import AssemblyError, OutOfMemory, UsageError
from ipusim._base.target import Target, find_target
from ipusim._host import modes
from ipusim._host.stacks import install_stacks, stack_bytes
from ipusim._host.tool_request import ToolRequest
from ipusim._machine.tiles import Tiles
from ipusim._toolchain import (
    Image,
    Program,
    as_program,
    compiled,
    find_class,
    find_entry,
    target_of,
)
from ipusim._vertex import transfer
from ipusim._vertex.linking import LaunchImage, link_for_launch
from ipusim._vertex.members import Member, read_members
from ipusim._vertex.plan import Buffer, MemoryPlan
from ipusim._vertex.vertex_run import VertexRun

if TYPE_CHECKING:
    from ipusim._machine.watch import Watch

DEFAULT_MAX_CYCLES = 10**9
PLACEMENTS = ("packed", "hostile")

_LATEST_CYCLE = 1 << 60
_ROW_SLACK = 16  # for the gap and the alignment after each row of a list

Source = Program | str | os.PathLike[str] | Sequence[Program | str | os.PathLike[str]]


class VertexLoader:
    """Owns the tiles behind `Device`, `run` and the debugger, and the buffers resident there.

    With `links_all`, the first load links every function, so that no address changes later.
    Without it, only `entry` can be loaded.
    The other keywords are those of `ipusim.run`.
    """

    def __init__(
        self,
        program: Source,
        *,
        tiles: int | None,
        target: str | Target | None,
        seed: int,
        stack_size: int | None,
        lockstep: bool = True,
        links_all: bool = False,
        entry: str | None = None,
    ) -> None:
        self._program = as_program(program, target)
        self._target = target_of(self._program) if target is None else find_target(target)
        if tiles is not None and not (is_integer(tiles) and 1 <= tiles <= self._target.tiles):
            most = f"{self._target.tiles} on {self._target.name}"
            raise UsageError(f"tiles must be from 1 to {most}, not {tiles!r}")
        self._count = None if tiles is None else int(tiles)
        self._seed = modes.check_seed(seed)
        # With one entry, the rest of the C++ need not be compiled.
        entries = None if links_all else [find_entry(self._program, entry)]
        self._program = compiled(self._program, entries)
        size = stack_bytes(stack_size, [self._program])
        self._stacks = Stacks(self._target.memory_end, size, is_chosen=stack_size is not None)
        self.tiles = Tiles(self._target, self._count or 1, lockstep=bool(lockstep))
        self.linked: LaunchImage | None = None
        self._links_all = links_all
        self._resident: dict[str, Buffer] = {}
        self._sanitizer: Watch | None = None  # of the last run, with what it left initialised
        modes.seed_workers(self.tiles, self._seed)

    def load(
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
        request: ToolRequest | None = None,
    ) -> VertexRun:
        """Loads a vertex and starts the launcher. Wrong arguments leave the tiles as they were."""
        _require_choice("kind", kind, KINDS)
        _require_choice("placement", placement, PLACEMENTS)
        limit, start_cycles = _cycle_limit(max_cycles), self._start_cycles(start_cycle)
        chosen_seed = self._seed if seed is None else modes.check_seed(seed)
        pattern = modes.fill_pattern(fill, chosen_seed)
        symbol = find_entry(self._program, entry)
        kind, state, vertex = bind(find_class(self._program, symbol), kind, state)
        members = read_members(state, self._count)

        is_first = self.linked is None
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
        plan = MemoryPlan(members, resident, free, self._target, hostile_seed, vertex)

        transfer.advise_use(self.tiles, plan)
        if linked is not self.linked:
            self._load_image(linked.image)
        self.linked, self._stacks, self._resident = linked, stacks, plan.buffers
        if is_first:
            install_stacks(self.tiles, stacks)
            if pattern is not None:
                transfer.fill_inherited(self.tiles, linked.image, stacks, pattern)
        if seed is not None:
            modes.seed_workers(self.tiles, chosen_seed)
        transfer.load(self.tiles, plan, pattern, is_clean=is_first)

        sanitizes = request is not None and request.sanitize
        earlier, self._sanitizer = self._sanitizer, None
        run = VertexRun(
            self.tiles,
            linked,
            plan,
            stacks,
            entry=symbol,
            kind=kind,
            start_cycles=start_cycles,
            max_cycles=limit,
            tile_axis=self._count is not None,
            request=request,
            watch=earlier if sanitizes else None,
        )
        if sanitizes and run.executor.tools:
            from ipusim._vertex.sanitizer import sanitize

            self._sanitizer = run.executor.tools.watch
            sanitize(run, self._sanitizer, is_first=is_first, continues=earlier is not None)
        run.start()
        return run

    def read(self, name: str) -> Any:
        """Reads the resident buffer that the last field of that name left."""
        if not isinstance(name, str) or name not in self._resident:
            known = ", ".join(map(repr, self._resident)) or "none"
            raise UsageError(f"the device has no buffer {name!r}; its buffers are: {known}")
        tile_axis = self._count is not None
        return transfer.read_buffer(self.tiles, self._resident[name], tile_axis=tile_axis)

    def _start_cycles(self, start_cycle: Any) -> np.ndarray:
        count = self.tiles.count
        try:
            cycles = np.asarray(
                shards_of(start_cycle) if isinstance(start_cycle, Sharded) else start_cycle
            )
        except ValueError:
            cycles = np.empty(0)
        is_valid = cycles.dtype.kind in "iu" and cycles.shape in ((), (count,))
        if not is_valid or cycles.min() < 0 or cycles.max() >= _LATEST_CYCLE:
            raise UsageError(
                f"start_cycle must be an integer from 0 to 2**60 - 1, or {count} of them, one for"
                f" each tile; not {start_cycle!r}"
            )
        return np.broadcast_to(cycles, (count,)).astype(np.int64)

    def _link(self, symbol: str, stacks: Stacks) -> LaunchImage:
        """Returns an image that has `symbol` and every entry that was linked before."""
        if self.linked and symbol in self.linked.entries:
            return self.linked
        if self.linked is None and self._links_all:
            entries = tuple(dict.fromkeys((*self._program.functions, symbol)))
            try:
                return link_for_launch(self._program, entries, self._target, stacks)
            except (AssemblyError, OutOfMemory):
                pass  # the fault may lie in an entry that is never run
        entries = (*(self.linked.entries if self.linked else ()), symbol)
        return link_for_launch(self._program, entries, self._target, stacks)

    def _load_image(self, image: Image) -> None:
        """Writes the code and data. Variables of the image before keep their values."""
        variables = {
            id(placed.section): self.tiles.read(placed.address, len(placed.section.data))
            for placed in (self.linked.image.sections if self.linked else ())
            if placed.section.data and not placed.section.is_code and not placed.section.relocations
        }
        for address, data in image.segments:
            self.tiles.write(address, data)
        for placed in image.sections:
            if id(placed.section) in variables:
                self.tiles.write(placed.address, variables[id(placed.section)])


def _require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _cycle_limit(max_cycles: Any) -> int:
    is_whole = is_integer(max_cycles) or (isinstance(max_cycles, float) and max_cycles.is_integer())
    if not is_whole or max_cycles < 1:
        raise UsageError(f"max_cycles must be a positive integer, not {max_cycles!r}")
    return min(int(max_cycles), _LATEST_CYCLE)


def _clear_of_pins(stacks: Stacks, members: Sequence[Member], target: Target) -> Stacks:
    """Moves the stacks down from the top of memory, below any buffers that are pinned there."""
    pins = []
    for member in members:
        if member.field is not None and member.field.address is not None:
            gap = _ROW_SLACK if member.nested else 0
            pins.append((member.field.address, sum(piece.size + gap for piece in member.pieces)))
    for address, size in sorted(pins, reverse=True):
        lower = stacks._replace(end=address & ~7)
        is_in_the_way = stacks.start < address + size and address < stacks.end
        if is_in_the_way and lower.start >= target.interleaved_base:
            stacks = lower
    return stacks
