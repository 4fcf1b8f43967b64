"""Owns the memory and the switches of the core's instrumented build (`csrc/watch/api.h`)."""

from __future__ import annotations

from enum import IntEnum, IntFlag
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.memory import READ_AHEAD_BYTES
from ipusim._machine.core import CONTEXTS, ffi, lib
from ipusim._machine.pages import Pages
from ipusim._machine.tiles import Tiles

HISTORY: int = lib.HISTORY
WATCHPOINTS: int = lib.WATCHPOINTS

# The columns of a profile's counts, and the `count` of a record.
ISSUES: int = lib.COUNT_ISSUES
CALLED: int = lib.COUNT_CALLED
STALLS: dict[str, int] = {
    "slow instruction": lib.COUNT_SLOW,
    "split fetch": lib.COUNT_FETCH,
    "dependency": lib.COUNT_DEPENDENCY,
    "branch": lib.COUNT_BRANCH,
    "control register": lib.COUNT_CONTROL_REGISTER,
    "sync": lib.COUNT_SYNC,
    "no free slot": lib.COUNT_SLOT,
}

# The bit of each cause in `Watch.silenced`, by its name in a silencing comment.
CAUSE_BITS: dict[str, int] = {
    name.removeprefix("CAUSE_").lower().replace("_", "-"): bit
    for name, bit in ffi.typeof("enum Cause").relements.items()
}


class CodeFlag(IntFlag):
    LAUNCHER = lib.CODE_LAUNCHER
    RUNTIME = lib.CODE_RUNTIME
    COMPILED = lib.CODE_COMPILED
    CONVENTIONAL = lib.CODE_CONVENTIONAL


class RangeFlag(IntFlag):
    READABLE = 0
    WRITABLE = lib.RANGE_WRITABLE
    FRESH = lib.RANGE_FRESH
    CHECKED = lib.RANGE_CHECKED
    SHARED = lib.RANGE_SHARED
    WHOLE = lib.RANGE_WHOLE
    INPUT = lib.RANGE_INPUT


class Check(IntEnum):
    STRAY_WRITE = lib.CHECK_STRAY_WRITE
    PAST_STATE = lib.CHECK_PAST_STATE
    TWO_WRITERS = lib.CHECK_TWO_WRITERS
    ADDRESS = lib.CHECK_ADDRESS
    BRANCH = lib.CHECK_BRANCH
    OUTPUT = lib.CHECK_OUTPUT
    UNWRITTEN = lib.CHECK_UNWRITTEN
    STACK = lib.CHECK_STACK
    PRESERVED = lib.CHECK_PRESERVED
    REPEAT_COUNT = lib.CHECK_REPEAT_COUNT


class TaintSource(IntEnum):
    RESULT = lib.SOURCE_RESULT
    UNITS = lib.SOURCE_UNITS
    OUTSIDE = lib.SOURCE_OUTSIDE
    REGISTER = lib.SOURCE_REGISTER
    MEMORY = lib.SOURCE_MEMORY
    RACE = lib.SOURCE_RACE
    DAMAGED = lib.SOURCE_DAMAGED


class PauseReason(IntEnum):
    NONE = lib.PAUSE_NONE
    STEP = lib.PAUSE_STEP
    BREAKPOINT = lib.PAUSE_BREAKPOINT
    WATCHPOINT = lib.PAUSE_WATCHPOINT
    EXIT = lib.PAUSE_EXIT


def _dtype_of(struct: str) -> np.dtype:
    """Returns the NumPy dtype that has the layout of one of the core's structures."""

    def of(kind: Any) -> Any:
        if kind.kind == "array":
            return of(kind.item), kind.length
        return kind.cname.removesuffix("_t")

    fields = [(name, of(field.type)) for name, field in ffi.typeof(struct).fields]
    return np.dtype(fields, align=True)


FINDING, FAR_READ, RECORD = _dtype_of("Finding"), _dtype_of("FarRead"), _dtype_of("Record")


class AccessMap(NamedTuple):
    """An access map says which memory each vertex of a launch may touch."""

    ranges: np.ndarray
    common_ranges: int
    vertices: np.ndarray
    first_vertex: np.ndarray


def build_access_map(
    count: int,
    tiles: np.ndarray,
    states: np.ndarray,
    ranges: np.ndarray,
    stack_limits: np.ndarray | None = None,
) -> AccessMap:
    """Builds the access map of a launch on `count` tiles.

    Vertex i runs on `tiles[i]`, which ascend, and its state is (start, end) in `states[i]`. Each of
    `ranges` is (vertex, start, end, RangeFlag); those of vertex -1 belong to all. `stack_limits[i]`
    is (mask of contexts, bytes): outside the runtime, those contexts may use only so much stack.
    """
    if stack_limits is None:
        stack_limits = np.zeros((len(tiles), 2), np.int64)
    ranges = ranges[ranges[:, 1] < ranges[:, 2]]
    owners, starts, ends, rights = ranges[np.lexsort((ranges[:, 1], ranges[:, 0]))].T
    reaches = np.maximum.accumulate((owners << 32) + ends) - (owners << 32)
    bounds = np.searchsorted(owners, np.arange(len(tiles) + 1))
    return AccessMap(
        np.column_stack([starts, ends, reaches, rights]).astype(np.uint32),
        int(bounds[0]),
        np.column_stack([bounds[:-1], bounds[1:], states, stack_limits]).astype(np.uint32),
        np.searchsorted(tiles, np.arange(count + 1)).astype(np.uint32),
    )


class Watch:
    """A watch holds the tools of some tiles. Each works once started, and only while attached."""

    def __init__(self, tiles: Tiles) -> None:
        self._tiles, self._chip, self._target = tiles, tiles.chip, tiles.target
        self._watch = ffi.new("Watch *", {"launch": 1})
        self._memory: dict[str, Any] = {}
        self._code_words = (self._target.interleaved_base - self._target.memory_base) // 4 + 2
        self.code = self._map("code", self._code_words)
        self.silenced = self._map("silenced", 2 * self._code_words).view(np.uint16)
        self._map("tile_state", tiles.count * lib.ipu_watch_tile_bytes())

    def attach(self) -> None:
        self._chip.watch = self._watch
        self._tiles.watch = self

    def detach(self) -> None:
        self._chip.watch = ffi.NULL
        self._tiles.watch = None

    def begin_launch(self) -> None:
        """Marks a new launch. Call it before tiles that have been started anew first run."""
        self._watch.launch += 1

    def calls(self, tile: int, context: int) -> tuple[list[int], int]:
        """Returns the addresses of a context's calls, innermost first, and its call depth."""
        found = ffi.new("uint32_t[]", lib.CALL_DEPTH)
        depth = lib.ipu_watch_calls(self._chip, tile, context, found) if self._is_attached else 0
        return [pc for pc in found if pc], depth

    # The sanitizer

    def start_sanitizer(self, *, inherits: bool, forgets: bool) -> None:
        """Starts with all memory uninitialised, and the registers too unless it `inherits` them."""
        count, gangs = self._tiles.count, self._tiles.gangs
        self._watch.inherits, self._watch.forgets = inherits, forgets
        self._map("first_vertex", 4 * (count + 1))  # no vertices, until there is an access map
        self._map("defined", count * self._target.memory_bytes)
        self._map("gang_state", gangs * lib.ipu_watch_gang_bytes())
        self._map("workspaces", count * lib.ipu_watch_workspace_bytes(self._chip))
        self.findings = self._map("findings", count * FINDING.itemsize).view(FINDING)
        self.far_reads = self._map("far_reads", count * FAR_READ.itemsize).view(FAR_READ)
        self._watch.read_ahead_bytes = READ_AHEAD_BYTES
        depths = self._map("stack_depths", count * CONTEXTS * 4)
        self.stack_depths = depths.view(np.uint32).reshape(count, CONTEXTS)

    def set_stacks(self, start: int, size: int, scratch: int) -> None:
        watch = self._watch
        watch.stack_start, watch.stack_bytes, watch.scratch_bytes = start, size, scratch

    def set_access_map(self, access_map: AccessMap) -> None:
        self._watch.common_ranges = access_map.common_ranges
        for name in ("ranges", "vertices", "first_vertex"):
            self._point(name, getattr(access_map, name))

    def define(self, spans: np.ndarray, is_defined: bool) -> None:
        """Marks spans as initialised or not. While attached, writes define their bytes too."""
        spans = np.ascontiguousarray(spans, np.int64)
        assert self._is_attached and spans.shape[1:] == (4,)
        pointer = ffi.cast("int64_t *", spans.ctypes.data)
        lib.ipu_watch_define(self._chip, pointer, len(spans), is_defined)

    def initialised(self, spans: np.ndarray) -> np.ndarray:
        """Says of each byte of some spans, end to end, whether all its bits are initialised."""
        by_tile = self._memory["defined"].reshape(self._tiles.count, -1)
        starts = spans[:, 1] - self._target.memory_base
        pieces = zip(spans[:, 0], starts, starts + spans[:, 2], strict=True)
        return np.concatenate([by_tile[tile, start:end] == 0xFF for tile, start, end in pieces])

    def guard_reads(self, guards: bool) -> None:
        self._watch.guards_reads = guards

    def take_bad_read(self) -> tuple[int, int] | None:
        """Returns and clears the tile and address of a guarded read of an uninitialised byte."""
        location, self._watch.bad_read = self._watch.bad_read, 0
        return divmod(location, 1 << 32) if location else None

    # The profile and the trace

    def set_counting(self, counts: bool) -> None:
        """Starts the profile from zero, or stops it."""
        words = self._tiles.gangs * self._code_words if counts else 0
        self._map("counts", words * CONTEXTS * lib.COUNTS * 8)
        self._map("worker_cycles", self._tiles.count * self._target.memory_bytes * 2 * counts)

    def counts(self, code_end: int) -> np.ndarray:
        """Returns the profile as [word of code, context, column], summed over the tiles."""
        counts = self._memory["counts"].view(np.int64)
        counts = counts.reshape(self._tiles.gangs, self._code_words, CONTEXTS, lib.COUNTS)
        return np.asarray(counts[:, : (code_end - self._target.memory_base) // 4].sum(axis=0))

    def issues(self, words: np.ndarray) -> np.ndarray:
        """Returns how often the workers of all tiles have issued some words of code."""
        counts = self._memory["counts"].view(np.int64)
        counts = counts.reshape(self._tiles.gangs, self._code_words, CONTEXTS, lib.COUNTS)
        return np.asarray(counts[..., : lib.WORKERS, ISSUES][:, words].sum(axis=(0, 2)))

    def take_worker_cycles(self, tiles: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Returns and clears, for some vertex states, the cycles of the last worker to exit."""
        by_tile = self._memory["worker_cycles"].view(np.int64).reshape(self._tiles.count, -1)
        words = (states - self._target.memory_base) // 4
        cycles, by_tile[tiles, words] = by_tile[tiles, words], 0
        return np.asarray(cycles)

    def set_tracing(self, tiles: np.ndarray, start: int, stop: int, capacity: int) -> None:
        """Starts an empty trace of some tiles and cycles. A capacity of 0 stops it."""
        watch = self._watch
        watch.trace_start, watch.trace_stop = start, stop
        watch.trace_capacity, watch.traced = capacity, 0
        self._map("trace", capacity * RECORD.itemsize)
        self._map("traced_tiles", self._tiles.count)[tiles] = True

    def records(self) -> tuple[np.ndarray, int]:
        """Returns a copy of the trace, and how many records did not fit."""
        records = self._memory["trace"].view(RECORD)[: self._watch.traced].copy()
        return records, self._watch.traced - len(records)

    # The debugger

    def start_debugging(self, tile: int) -> tuple[Any, np.ndarray]:
        """Gives the `Debugging` structure, and its breakpoints."""
        debugging = self._watch.debugging = self._memory["debugging"] = ffi.new("Debugging *")
        breakpoints = self._memory["breakpoints"] = np.zeros(self._code_words, np.uint8)
        debugging.tile, debugging.resumed_at = tile, -1
        debugging.breakpoints = ffi.cast("uint8_t *", breakpoints.ctypes.data)
        return debugging, breakpoints

    def stop_debugging(self) -> None:
        """Lets tiles run in gangs again, from their next launch. The history stays."""
        self._watch.debugging = ffi.NULL

    def history(self) -> np.ndarray:
        """Returns the records of the last issues, oldest first."""
        debugging = self._memory["debugging"]
        ring = np.frombuffer(ffi.buffer(debugging.history), RECORD)
        return np.asarray(
            ring[np.arange(max(debugging.issues - HISTORY, 0), debugging.issues) % HISTORY]
        )

    @property
    def _is_attached(self) -> bool:
        return self._tiles.watch is self

    def _map(self, name: str, size: int) -> np.ndarray:
        array = Pages(size).array if size else np.zeros(0, np.uint8)
        self._point(name, array)
        if not size:
            setattr(self._watch, name, ffi.NULL)
        return array

    def _point(self, name: str, array: np.ndarray) -> None:
        self._memory[name] = array
        kind = ffi.typeof(getattr(self._watch, name))
        setattr(self._watch, name, ffi.cast(kind, array.ctypes.data))
