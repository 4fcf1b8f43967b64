"""The flat arrays that the controller runs, and the records that it fills."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._control.steps import Integers


class Op(IntEnum):
    """An instruction is a row of (op, item, mode, value, target). `item` indexes a table."""

    ANNOUNCE = 0  # step: tell Python, if it asked
    LAUNCH = 1  # action: start the tiles and run them for a while
    COLLECT = 2  # action: take their clocks
    SYNC = 3  # action: advance the clocks by its schedule
    MOVE = 4  # action: move its bytes
    PICK = 5  # transfer: choose the channel's slot, or go to target if no tile of it is enabled
    CALL_BACK = 6  # transfer
    TRANSFER = 7  # transfer
    SET_COUNT = 8  # counter, value
    COUNT = 9  # counter: go to target until it has run out
    SAVE = 10  # scalar: remember which tiles are enabled
    READ = 11  # scalar
    TEST = 12  # scalar, mode, value: enable the saved tiles that match, or go to target if none
    RESTORE = 13  # scalar
    JUMP = 14
    CALL = 15
    RETURN = 16


class Match(IntEnum):
    EQUAL = 0
    UNEQUAL = 1
    OTHERWISE = 2


class Kind(IntEnum):
    """What an action does."""

    COMPUTE = 0
    SYNC = 1
    EXTERNAL_SYNC = 2
    ON_CHIP = 3
    LINKS = 4
    HOST = 5


class Pause(IntEnum):
    """Why the controller came back to Python."""

    DONE = 0
    QUANTUM = 1
    ANNOUNCE = 2
    LONG_COMPUTE = 3
    LONG_MOVE = 4
    LONG_TRANSFER = 5
    TILE_STOPPED = 6
    CALL_BACK = 7
    CYCLE_LIMIT = 8
    BAD_SLOT = 9
    DISAGREEMENT = 10


class Code(NamedTuple):
    """A program. Each range is two columns: its first index, and one past its last.

    actions: ranges of members, of groups and of moves, then the cost of the moves.
    members: (tile, pc, argument) in a compute action, and (tile, release, finish) in the others.
    groups: ranges of members: one for each gang of a compute action, or for each sync group.
    transfers: channel, whether to the device, a range of spans, scalar or -1, cost.
    scalars: a range of spans, whether signed, and the row of `governs` or -1.
    """

    instructions: Integers
    actions: Integers
    members: Integers
    groups: Integers
    moves: Integers
    transfers: Integers
    spans: Integers
    scalars: Integers
    governs: Integers


class State(NamedTuple):
    """Where a run has got to.

    released: when each tile last left a sync.
    channels: address, slots, bytes in a slot, next slot, present slot, whether it calls back.
    values, matched: one for each span that holds a scalar.
    launch: pcs, cycles and arguments over all tiles, as the core takes them.
    """

    registers: Integers
    clock: Integers
    released: Integers
    stack: Integers
    counters: Integers
    channels: Integers
    values: Integers
    matched: NDArray[np.bool_]
    enabled: NDArray[np.bool_]
    saved: NDArray[np.bool_]
    launch: Integers


# Registers of the state.
PC, DEPTH, ITEM, DIVERGED, DEADLINE, ANNOUNCING, ORIGIN, REGISTERS = range(8)
# Columns of the channels.
ADDRESS, SLOTS, SLOT_BYTES, NEXT_SLOT, SLOT, CALLS_BACK, CHANNEL_COLUMNS = range(7)


class Ledger(NamedTuple):
    """What has run. Totals cover everything; `trace` and `timeline` fill up and then stop.

    runs: for each action.
    cycles: for each member, its busy cycles in all, those of them in which a worker held the slot,
        and its cycles the last time that it computed.
    waits: for each tile, the syncs that it came to last, and the tile cycles spent waiting for it.
        Only waiting since its own last sync counts: before that, it was held up itself.
    timeline: (row of the trace, tile, from, to) for each busy tile of a step.
    """

    counts: Integers
    runs: Integers
    cycles: Integers
    waits: Integers
    trace: Integers
    timeline: Integers


# Counts of the ledger: rows of the trace, rows of the timeline, and steps that the timeline holds.
TRACED, DRAWN, STEPS_DRAWN, COUNTS = range(4)
# Columns of the trace.
ACTION, FROM, TO, LONGEST, SLOWEST, TOTAL, BUSY_TILES, ACTIVE, TRACE_COLUMNS = range(9)

# Work is counted in the time of one cycle of a gang. A step of more than this is worth threads.
LONG_WORK = 50_000
