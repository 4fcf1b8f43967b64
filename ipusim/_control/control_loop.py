"""The sync and exchange controller's inner loop, compiled by numba."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ipusim._base.target import WORKERS
from ipusim._control.control_code import (
    ACTION,
    ACTIVE,
    ADDRESS,
    ANNOUNCING,
    BUSY_TILES,
    CALLS_BACK,
    DEADLINE,
    DEPTH,
    DIVERGED,
    DRAWN,
    FROM,
    ITEM,
    LONG_WORK,
    LONGEST,
    NEXT_SLOT,
    ORIGIN,
    PC,
    SLOT,
    SLOT_BYTES,
    SLOTS,
    SLOWEST,
    STEPS_DRAWN,
    TO,
    TOTAL,
    TRACED,
    Code,
    Ledger,
    Match,
    Op,
    Pause,
    State,
)
from ipusim._control.steps import Integers
from ipusim._machine.drive import (
    Function,
    compiled,
    core_move,
    core_read_spans,
    core_run,
    core_start,
    core_write_spans,
)
from ipusim._machine.tiles import GANG, Status

_SYNCED = int(Status.SYNCED)
# What an instruction or a pass over a gang costs at the least, as work.
_OVERHEAD = 16

# No wrappers for Python and no reference counts: they would be most of the time to compile.
_inner: Callable[[Function], Function] = register_jitable(_nrt=False)


@compiled
def advance(
    code: Code,
    state: State,
    ledger: Ledger,
    handle: int,
    status: Integers,
    stopped_at: Integers,
    worker_cycles: Integers,
    fuel: int,
) -> int:
    """Runs until Python is needed, or `fuel` of work is done. Returns a Pause."""
    registers = state.registers
    while fuel > 0:
        pc = registers[PC]
        op, item = code.instructions[pc, 0], code.instructions[pc, 1]
        value, target = code.instructions[pc, 3], code.instructions[pc, 4]
        registers[PC], registers[ITEM] = pc + 1, item
        fuel -= _OVERHEAD
        if op == Op.ANNOUNCE:
            if registers[ANNOUNCING]:
                return Pause.ANNOUNCE.value
        elif op == Op.LAUNCH:
            if not _launch(code, state, item, handle):
                return Pause.LONG_COMPUTE.value
        elif op == Op.COLLECT:
            work = _collect(code, state, ledger, item, status, stopped_at, worker_cycles)
            if work < 0:
                registers[PC] = pc
                return Pause.TILE_STOPPED.value
            fuel -= work
        elif op == Op.SYNC:
            fuel -= code.actions[item, 1] - code.actions[item, 0]
            if _sync(code, state, ledger, item) > registers[DEADLINE]:
                return Pause.CYCLE_LIMIT.value
        elif op == Op.MOVE:
            first, last, work = code.actions[item, 4], code.actions[item, 5], code.actions[item, 6]
            fuel -= work
            if registers[DIVERGED]:
                if not _move_enabled(code, state, first, last, handle):
                    return Pause.DISAGREEMENT.value
            elif work > LONG_WORK:
                return Pause.LONG_MOVE.value
            else:
                move(handle, code.moves[first:last])
        elif op == Op.PICK:
            if not _transfer_is_enabled(code, state, item):
                registers[PC] = target
            elif not _pick_slot(code, state, item):
                return Pause.BAD_SLOT.value
        elif op == Op.CALL_BACK:
            if state.channels[code.transfers[item, 0], CALLS_BACK]:
                return Pause.CALL_BACK.value
        elif op == Op.TRANSFER:
            fuel -= code.transfers[item, 5]
            if code.transfers[item, 5] > LONG_WORK and not registers[DIVERGED]:
                return Pause.LONG_TRANSFER.value
            _transfer(code, state, item, handle)
        elif op == Op.SET_COUNT:
            state.counters[item] = value
        elif op == Op.COUNT:
            state.counters[item] -= 1
            if state.counters[item]:
                registers[PC] = target
        elif op == Op.SAVE or op == Op.RESTORE:
            _keep_enabled(state, code.scalars[item, 3], op == Op.SAVE)
        elif op == Op.READ:
            _read(code, state, item, handle)
        elif op == Op.TEST:
            if not _test(code, state, item, code.instructions[pc, 2], value):
                registers[PC] = target
        elif op == Op.JUMP:
            registers[PC] = target
        elif op == Op.CALL:
            state.stack[registers[DEPTH]] = pc + 1
            registers[DEPTH] += 1
            registers[PC] = target
        elif registers[DEPTH]:
            registers[DEPTH] -= 1
            registers[PC] = state.stack[registers[DEPTH]]
        else:
            return Pause.DONE.value
    return Pause.QUANTUM.value


@compiled
def move(handle: int, moves: Integers) -> None:
    if core_move(handle, moves.ctypes.data, len(moves)) < len(moves):
        raise ValueError("an exchange reaches outside tile memory")


@compiled
def transfer(handle: int, spans: Integers, to_device: int, address: int) -> None:
    if to_device:
        done = core_write_spans(handle, spans.ctypes.data, len(spans), address)
    else:
        done = core_read_spans(handle, spans.ctypes.data, len(spans), address)
    if done < len(spans):
        raise ValueError("a transfer reaches outside tile memory")


@_inner
def _launch(code: Code, state: State, action: int, handle: int) -> bool:
    """Starts every gang. Returns whether all have stopped within the work of a short step."""
    members, clock, enabled = code.members, state.clock, state.enabled
    pcs, cycles, arguments = state.launch[0], state.launch[1], state.launch[2]
    first, last = code.actions[action, 2], code.actions[action, 3]
    budget = LONG_WORK // (last - first) + 1
    short = True
    for group in range(first, last):
        low, high = code.groups[group, 0], code.groups[group, 1]
        for member in range(low, high):
            tile = members[member, 0]
            pcs[tile] = members[member, 1] if enabled[tile] else 0
            cycles[tile] = (clock[tile] + WORKERS - 1) // WORKERS * WORKERS
            arguments[tile] = members[member, 2]
        gang = members[low, 0] // GANG
        core_start(handle, gang, pcs.ctypes.data, cycles.ctypes.data, arguments.ctypes.data)
        for member in range(low, high):
            pcs[members[member, 0]] = 0
        if short and core_run(handle, gang, budget):
            short = False
    return short


@_inner
def _collect(
    code: Code,
    state: State,
    ledger: Ledger,
    action: int,
    status: Integers,
    stopped_at: Integers,
    worker_cycles: Integers,
) -> int:
    """Ends a compute step. Returns its work, or -1 if a tile is not at its sync."""
    members, clock, enabled, totals = code.members, state.clock, state.enabled, ledger.cycles
    first, last = code.actions[action, 0], code.actions[action, 1]
    for member in range(first, last):
        tile = members[member, 0]
        if enabled[tile] and status[tile] != _SYNCED:
            return -1
    began = state.launch[1]
    cycles = active = 0
    for member in range(first, last):
        tile = members[member, 0]
        if enabled[tile]:
            clock[tile] = stopped_at[tile]
            totals[member, 0] += stopped_at[tile] - began[tile]
            totals[member, 1] += worker_cycles[tile]
            totals[member, 2] = stopped_at[tile] - began[tile]
            cycles = max(cycles, stopped_at[tile] - began[tile])
            active += worker_cycles[tile]
    _record(code, state, ledger, action, active)
    return int((cycles + _OVERHEAD) * (code.actions[action, 3] - code.actions[action, 2]))


@_inner
def _sync(code: Code, state: State, ledger: Ledger, action: int) -> int:
    """Holds each group for its last tile, then follows the schedule. Returns when it ends."""
    members, clock, enabled, totals = code.members, state.clock, state.enabled, ledger.cycles
    began, released = state.launch[1], state.released
    end = 0
    for group in range(code.actions[action, 2], code.actions[action, 3]):
        low, high = code.groups[group, 0], code.groups[group, 1]
        latest, last_tile = -1, 0
        for member in range(low, high):
            tile = members[member, 0]
            if enabled[tile] and clock[tile] > latest:
                latest, last_tile = clock[tile], tile
        waited, since = 0, released[last_tile]
        for member in range(low, high):
            tile = members[member, 0]
            if enabled[tile]:
                waited += latest - max(clock[tile], since)
                began[tile] = released[tile] = latest + members[member, 1]
                clock[tile] = latest + members[member, 2]
                totals[member, 0] += clock[tile] - began[tile]
                end = max(end, clock[tile])
        if waited:
            ledger.waits[last_tile, 0] += 1
            ledger.waits[last_tile, 1] += waited
    _record(code, state, ledger, action, 0)
    return end


@_inner
def _record(code: Code, state: State, ledger: Ledger, action: int, active: int) -> None:
    """Counts the step, and adds it to the trace and the timeline while they have room."""
    ledger.runs[action] += 1
    counts, timeline, row = ledger.counts, ledger.timeline, ledger.counts[TRACED]
    if row == len(ledger.trace):
        return
    members, clock, enabled, began = code.members, state.clock, state.enabled, state.launch[1]
    first, last = code.actions[action, 0], code.actions[action, 1]
    origin, drawn = state.registers[ORIGIN], counts[DRAWN]
    drawing = counts[STEPS_DRAWN] == row and drawn + last - first <= len(timeline)
    earliest, latest, released = 1 << 62, 0, 0
    longest = slowest = total = busy = 0
    for member in range(first, last):
        tile = members[member, 0]
        cycles = clock[tile] - began[tile]
        if not enabled[tile]:
            continue
        released = max(released, began[tile])
        if not cycles:
            continue
        earliest, latest = min(earliest, began[tile]), max(latest, clock[tile])
        if cycles > longest:
            longest, slowest = cycles, tile
        if drawing:
            timeline[drawn + busy, 0], timeline[drawn + busy, 1] = row, tile
            timeline[drawn + busy, 2] = began[tile] - origin
            timeline[drawn + busy, 3] = clock[tile] - origin
        total += cycles
        busy += 1
    if not busy:
        earliest = latest = max(released, origin)
    entry = ledger.trace[row]
    entry[ACTION], entry[FROM], entry[TO] = action, earliest - origin, latest - origin
    entry[LONGEST], entry[SLOWEST], entry[TOTAL] = longest, slowest, total
    entry[BUSY_TILES], entry[ACTIVE] = busy, active
    counts[TRACED] += 1
    if drawing:
        counts[STEPS_DRAWN] += 1
        counts[DRAWN] += busy


@_inner
def _move_enabled(code: Code, state: State, first: int, last: int, handle: int) -> bool:
    """Moves what the enabled tiles receive. Fails if one talks to a tile on another path."""
    for row in range(first, last):
        if state.enabled[code.moves[row, 0]] != state.enabled[code.moves[row, 2]]:
            return False
        if state.enabled[code.moves[row, 2]]:
            move(handle, code.moves[row : row + 1])
    return True


@_inner
def _transfer_is_enabled(code: Code, state: State, item: int) -> bool:
    first, last = code.transfers[item, 2], code.transfers[item, 3]
    enabled, span = first == last, first
    while not enabled and span < last:
        enabled = state.enabled[code.spans[span, 0]]
        span += 1
    return bool(enabled)


@_inner
def _pick_slot(code: Code, state: State, item: int) -> bool:
    channel, scalar = state.channels[code.transfers[item, 0]], code.transfers[item, 4]
    if scalar >= 0:
        channel[SLOT] = state.values[code.scalars[scalar, 0]]
    else:
        channel[SLOT] = channel[NEXT_SLOT]
        channel[NEXT_SLOT] = (channel[SLOT] + 1) % max(channel[SLOTS], 1)
    return bool(0 <= channel[SLOT] < channel[SLOTS])


@_inner
def _transfer(code: Code, state: State, item: int, handle: int) -> None:
    channel, to_device = state.channels[code.transfers[item, 0]], code.transfers[item, 1]
    address = channel[ADDRESS] + channel[SLOT] * channel[SLOT_BYTES]
    first, last = code.transfers[item, 2], code.transfers[item, 3]
    if not state.registers[DIVERGED]:
        transfer(handle, code.spans[first:last], to_device, address)
        return
    for span in range(first, last):
        if state.enabled[code.spans[span, 0]]:
            transfer(handle, code.spans[span : span + 1], to_device, address)


@_inner
def _read(code: Code, state: State, scalar: int, handle: int) -> None:
    """A replica that has left a loop keeps the value that it left with."""
    first, last = code.scalars[scalar, 0], code.scalars[scalar, 1]
    for span in range(first, last):
        state.matched[span] = False
        if last - first == 1 or state.enabled[code.spans[span, 0]]:
            state.values[span] = 0
            address = np.int64(state.values[span:].ctypes.data)
            transfer(handle, code.spans[span : span + 1], np.int64(0), address)  # type: ignore[arg-type]
            if code.scalars[scalar, 2]:
                spare = 64 - 8 * code.spans[span, 2]
                state.values[span] = state.values[span] << spare >> spare


@_inner
def _test(code: Code, state: State, scalar: int, mode: int, value: int) -> bool:
    """Whether any tile takes this branch. A value takes only the first that it matches."""
    first, last, row = code.scalars[scalar, 0], code.scalars[scalar, 1], code.scalars[scalar, 3]
    taken = False
    if row < 0:
        taken = _matches(state, first, mode, value)
    else:
        state.registers[DIVERGED] = 0
        for tile in range(len(state.enabled)):
            span = first + code.governs[row, tile]
            enabled = state.saved[row, tile] and _matches(state, span, mode, value)
            state.enabled[tile] = enabled
            state.registers[DIVERGED] |= not enabled
            taken |= enabled
    for span in range(first, last):
        state.matched[span] |= _matches(state, span, mode, value)
    return taken


@_inner
def _matches(state: State, span: int, mode: int, value: int) -> bool:
    wanted = mode == Match.OTHERWISE or (state.values[span] == value) == (mode == Match.EQUAL)
    return wanted and not state.matched[span]


@_inner
def _keep_enabled(state: State, row: int, saving: bool) -> None:
    if row < 0:
        return
    state.registers[DIVERGED] = 0
    for tile in range(len(state.enabled)):
        if saving:
            state.saved[row, tile] = state.enabled[tile]
        state.enabled[tile] = state.saved[row, tile]
        state.registers[DIVERGED] |= not state.enabled[tile]
