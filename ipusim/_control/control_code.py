"""Defines the bytecode that the control loop runs, its state, and the statistics that it gathers.

Every table is an array of records whose fields are all int64, except that a move's are int32. A
pair of fields `first_x` and `end_x` is a half-open range of rows in the table of x.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ipusim._control.steps import Integers

Records = NDArray[np.void]

# Work is host time, in units of one cycle of a gang. A step of more than this is worth threads.
LONG_WORK = 50_000
# This stands in a field that would index a table, where there is no such row.
ABSENT = -1
EVERY_TILE = -2


class Opcode(IntEnum):
    """An opcode says what an instruction does. Each comment begins with what `operand` indexes."""

    ANNOUNCE = 0  # step: tell Python, if it asked
    LAUNCH = 1  # action: start the tiles and run them for a while
    COLLECT = 2  # action: take their clocks
    SYNC = 3  # action: advance the clocks by its schedule
    MOVE = 4  # action: move its bytes
    PICK = 5  # transfer: choose the channel's slot, or go to target if no tile of it is enabled
    CALL_BACK = 6  # transfer: have Python call the channel's callback
    TRANSFER = 7  # transfer: move its bytes
    SET_COUNT = 8  # counter: set it to value
    COUNT = 9  # counter: go to target until it has run out
    SAVE = 10  # scalar: remember which tiles are enabled
    READ = 11  # scalar: read it from tile memory
    TEST = 12  # scalar: enable the saved tiles that match value, or go to target if none does
    RESTORE = 13  # scalar: enable the saved tiles again
    JUMP = 14
    CALL = 15
    RETURN = 16
    EXECUTE = 17  # action: have Python run its exchange code


class Condition(IntEnum):
    """A condition says how TEST compares a scalar with its value."""

    EQUAL = 0
    UNEQUAL = 1
    OTHERWISE = 2


class ActionKind(IntEnum):
    """An action computes, syncs, or exchanges on a chip, over IPU links or with the host."""

    COMPUTE = 0
    SYNC = 1
    EXTERNAL_SYNC = 2
    ON_CHIP = 3
    LINKS = 4
    HOST = 5


class ExitReason(IntEnum):
    """An exit reason says why the control loop returned to Python."""

    DONE = 0
    QUANTUM = 1
    ANNOUNCE = 2
    LONG_COMPUTE = 3
    MOVE = 4
    LONG_TRANSFER = 5
    TILE_STOPPED = 6
    CALL_BACK = 7
    CYCLE_LIMIT = 8
    BAD_SLOT = 9
    EXECUTE = 10
    AWAITED_PASS = 11


def _record(*fields: str, dtype: type[np.integer] = np.int64) -> np.dtype[np.void]:
    return np.dtype([(field, dtype) for field in fields])


def as_records(rows: ArrayLike, dtype: np.dtype[np.void]) -> Records:
    """Views rows of integers as records, with no copy where they are contiguous already."""
    return np.require(rows, dtype[0], ("C", "W")).reshape(-1).view(dtype)


INSTRUCTION = _record("opcode", "operand", "condition", "value", "target")
# `moves` is the host address of the action's own table. Moves are most of a large graph's memory,
# and separate tables can take the place of what the compiler frees as it makes them.
ACTION = _record(
    "first_member", "end_member", "first_group", "end_group", "moves", "move_count", "move_work"
)
# A member is one tile's share of an action, and its record is a union. A compute action has a `pc`
# and an `argument`. The others have `release` and `finish`, in cycles from the last tile's arrival.
MEMBER = np.dtype(
    {
        "names": ["tile", "pc", "argument", "release", "finish"],
        "offsets": [0, 8, 16, 8, 16],
        "formats": [np.int64] * 5,
    }
)
# A group is one gang of a compute action, or the tiles that wait for each other at a sync.
GROUP = _record("first_member", "end_member")
# The core reads moves and spans in place, so their fields are in the order of csrc/api.h.
MOVE = _record(
    "source", "source_address", "destination", "destination_address", "size", dtype=np.int32
)
SPAN = _record("tile", "address", "size", "offset")
# `scalar` chooses the channel's slot. Where it is ABSENT, the slots are used in turn.
TRANSFER = _record("channel", "to_device", "first_span", "end_span", "scalar", "work")
# A scalar has a span for each replica. `governs` is ABSENT where all tiles obey one value.
SCALAR = _record("first_span", "end_span", "is_signed", "governs")


class ControlCode(NamedTuple):
    """This is the bytecode of all of a graph's programs, with the tables that it indexes."""

    instructions: Records
    actions: Records
    members: Records
    groups: Records
    transfers: Records
    spans: Records
    scalars: Records
    governs: Integers  # [scalar's `governs`, tile]: which of the scalar's spans the tile obeys


# `operand` is that of the last instruction, and `origin` is the cycle from which the trace counts.
# The next launch leaves out `tile_ahead`, a tile or EVERY_TILE, which a debugger has started.
REGISTERS = _record(
    "pc", "depth", "operand", "is_diverged", "deadline", "announces", "origin", "tile_ahead"
)
CHANNEL = _record("address", "slots", "slot_bytes", "next_slot", "slot", "calls_back")


class ControlState(NamedTuple):
    """This is everything that the control loop needs to resume a run."""

    registers: Records  # one record
    stack: Integers
    counters: Integers
    channels: Records
    # These have an entry for each span, and are used where the span holds a scalar.
    values: Integers
    matched: NDArray[np.bool_]
    # These have an entry for each tile.
    clock: Integers
    began: Integers  # when the tile began its present action
    released: Integers  # when it last left a sync
    pcs: Integers
    arguments: Integers
    enabled: NDArray[np.bool_]
    saved: NDArray[np.bool_]  # shaped as `governs`: `enabled` as it was before the branch


# The trace may wait for a pass of a Repeat, which begins when that `counter` has so many `left`.
FILLED = _record("trace", "timeline", "steps_in_timeline", "marks", "counter", "left")
# `active` counts the busy cycles in which a worker held the slot. `last` is of the last compute.
MEMBER_CYCLES = _record("busy", "active", "last")
# A tile arrived last at this many syncs, and the others waited this many tile cycles for it. Only
# waiting since its own last sync counts: before that, it was held up itself.
WAITS = _record("syncs", "cycles")
TRACE_ENTRY = _record(
    "action", "start", "end", "longest", "slowest_tile", "total", "busy_tiles", "active"
)
# The timeline has a bar for each busy tile of a step. `step` is a row of the trace.
BAR = _record("step", "tile", "start", "end")
# A mark lies between two passes of a Repeat, or at one of its ends: before that row of the trace.
MARK = _record("counter", "left", "step")


class Stats(NamedTuple):
    """Stats count what has run. Totals cover everything; the trace and the timeline fill up."""

    filled: Records  # one record: how much of the last three tables is in use
    runs: Integers  # for each action
    cycles: Records  # for each member
    waits: Records  # for each tile
    trace: Records
    timeline: Records
    marks: Records
