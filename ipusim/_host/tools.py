"""Attaches the sanitizer, the line profile and the trace to the core, and reads them out."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ipusim._abi.stacks import SCRATCH_BYTES, Stacks
from ipusim._host.code import describe_location
from ipusim._host.profile import Profile, build_profile
from ipusim._host.sanitizer import SanitizerFinding
from ipusim._host.silencing import silenced_causes
from ipusim._host.stops import Stop
from ipusim._host.tool_request import ToolRequest
from ipusim._host.trace import MAX_EVENTS, Trace
from ipusim._machine.tiles import Tiles
from ipusim._machine.watch import CodeFlag, Watch
from ipusim._toolchain import Image

_SHOWN_CALLS = 12


class Tools:
    """Watches one image on a set of tiles, with a new `Watch` unless it is given one.

    The executor's owner starts the sanitizer, since only it knows what memory holds.
    """

    def __init__(
        self,
        request: ToolRequest,
        tiles: Tiles,
        image: Image,
        stacks: Stacks,
        launcher_code: range,
        watch: Watch | None,
    ) -> None:
        self.request, self.watch = request, watch or Watch(tiles)
        self._tiles, self._image, self._stacks = tiles, image, stacks
        self._launcher_code = launcher_code
        self._trace_origin = 0
        self._set_code_flags()
        if request.sanitize:
            masks = silenced_causes(image, request.ignore)
            self.watch.silenced[: len(masks)] = masks
        self.watch.set_stacks(stacks.start, stacks.size, SCRATCH_BYTES)
        self.watch.attach()

    def begin_run(self, trace_origin: int) -> None:
        """Empties the profile and the trace. The traced cycles count from `trace_origin`."""
        tiles, (start, stop) = self.request.traced_tiles, self.request.traced_cycles
        self._trace_origin = origin = trace_origin
        capacity = MAX_EVENTS if tiles else 0
        self.watch.set_tracing(np.array(tiles, int), origin + start, origin + stop, capacity)
        self.watch.set_counting(self.request.profile)
        self.watch.take_bad_read()

    def trace(self) -> Trace | None:
        """Returns the trace so far, and saves it if a path was given."""
        if not self.request.traced_tiles:
            return None
        records, dropped = self.watch.records()
        records["cycle"] -= self._trace_origin
        trace = Trace(records, dropped, self._image)
        if self.request.trace_path is not None:
            trace.save(self.request.trace_path)
        return trace

    def profile(self, name: str, cycles: int, tiles: int, estimated: Iterable[str]) -> Profile:
        """Returns the line profile without the launcher. `cycles` are summed over the tiles."""
        image, target = self._image, self._tiles.target
        counts = self.watch.counts(image.code_end)
        counts[self.watch.code[: len(counts)] & CodeFlag.LAUNCHER != 0] = 0
        return build_profile(name, counts, image, target, cycles, tiles, estimated)

    def finding(self, stop: Stop) -> SanitizerFinding | None:
        """Returns what the sanitizer found, if it caused the stop."""
        if stop.cause != "sanitizer":
            return None
        return SanitizerFinding(self.watch, self._tiles, stop.tile, self._image, self._stacks)

    def calls(self, tile: int, context: int) -> tuple[list[int], int]:
        """Returns a context's calls outside the launcher, innermost first, and their full count."""
        calls, depth = self.watch.calls(tile, context)
        own = [pc for pc in calls if pc not in self._launcher_code]
        return own, depth - (len(calls) - len(own))

    def call_chain(self, stop: Stop) -> list[str]:
        """Returns a line for each call that led to a stop, from the user's own code outwards.

        Calls of runtime routines are left out, because the error itself names the outermost.
        """
        image, pc = self._image, stop.pc
        calls, depth = self.calls(stop.tile, stop.context)
        while calls and (placed := image.section_at(pc)) and placed.is_runtime:
            if pc == image.symbols.get("_stackoverflow"):
                break  # it is reached by a branch
            pc, depth = calls.pop(0), depth - 1
        lines = [f"called from {describe_location(image, pc)}" for pc in calls[:_SHOWN_CALLS]]
        if depth > len(lines):
            lines.append(f"and {depth - len(lines):,} calls before those")
        return lines

    def _set_code_flags(self) -> None:
        """Tells the core which words are launcher, runtime or compiled code."""
        code, base = self.watch.code, self._tiles.target.memory_base
        code[:] = 0
        for placed in self._image.sections:
            if not placed.section.is_code:
                continue
            flags = CodeFlag(0)
            if placed.address in self._launcher_code:
                flags |= CodeFlag.LAUNCHER
            if placed.is_runtime:
                flags |= CodeFlag.RUNTIME
            if placed.unit.compiled:
                flags |= CodeFlag.COMPILED | CodeFlag.CONVENTIONAL
            first = (placed.address - base) // 4
            code[first : first + len(placed.section.data) // 4] = flags
            for label in placed.labels:
                if label.name.startswith("_Z"):
                    code[first + label.value // 4] |= CodeFlag.CONVENTIONAL.value
