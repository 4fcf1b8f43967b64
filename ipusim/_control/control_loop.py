"""Interprets control code: launches gangs, advances the tiles' clocks and moves bytes.

This module runs as plain Python until numba takes over, and means the same to both. So fields are
read by subscript, which NumPy's records share with numba's. Constants are imported by name, so that
numba's cache is renewed when one changes.
"""

from __future__ import annotations

import numpy as np

from ipusim._base.target import WORKERS
from ipusim._control.control_code import (
    ABSENT,
    EVERY_TILE,
    LONG_WORK,
    Condition,
    ControlCode,
    ControlState,
    ExitReason,
    Opcode,
    Records,
    Stats,
)
from ipusim._control.steps import Integers
from ipusim._machine.core import CoreFunction
from ipusim._machine.hot_loops import HotLoop
from ipusim._machine.tiles import GANG, Status

_SYNCED = int(Status.SYNCED)
# An instruction or a pass over a gang costs at least this much work.
_OVERHEAD = 16

core_start = CoreFunction("ipu_start")
core_run = CoreFunction("ipu_run")
core_move = CoreFunction("ipu_move")
core_write_spans = CoreFunction("ipu_write_spans")
core_read_spans = CoreFunction("ipu_read_spans")


def _advance(
    code: ControlCode,
    state: ControlState,
    stats: Stats,
    handle: int,
    status: Integers,
    stopped_at: Integers,
    worker_cycles: Integers,
    fuel: int,
) -> int:
    """Runs until Python is needed, or `fuel` of work is done. Returns an ExitReason."""
    registers = state.registers[0]
    while fuel > 0:
        pc = registers["pc"]
        instruction = code.instructions[pc]
        opcode, operand = int(instruction["opcode"]), instruction["operand"]
        registers["pc"], registers["operand"] = pc + 1, operand
        fuel -= _OVERHEAD
        # Every step is a subroutine, so these two are the most frequent.
        if opcode == Opcode.CALL:
            state.stack[registers["depth"]] = pc + 1
            registers["depth"] += 1
            registers["pc"] = instruction["target"]
        elif opcode == Opcode.RETURN:
            if not registers["depth"]:
                return ExitReason.DONE.value
            registers["depth"] -= 1
            registers["pc"] = state.stack[registers["depth"]]
        elif opcode == Opcode.ANNOUNCE:
            if registers["announces"]:
                return ExitReason.ANNOUNCE.value
        elif opcode == Opcode.LAUNCH:
            if not _launch(code, state, code.actions[operand], handle):
                return ExitReason.LONG_COMPUTE.value
        elif opcode == Opcode.COLLECT:
            work = _collect(code, state, stats, operand, status, stopped_at, worker_cycles)
            if work < 0:
                registers["pc"] = pc
                return ExitReason.TILE_STOPPED.value
            fuel -= work
        elif opcode == Opcode.SYNC:
            action = code.actions[operand]
            fuel -= action["end_member"] - action["first_member"]
            if _sync(code, state, stats, operand) > registers["deadline"]:
                return ExitReason.CYCLE_LIMIT.value
        elif opcode == Opcode.MOVE:
            action = code.actions[operand]
            fuel -= action["move_work"]
            if registers["is_diverged"] or action["move_work"] > LONG_WORK:
                return ExitReason.MOVE.value
            copy_moves(handle, action["moves"], action["move_count"])
        elif opcode == Opcode.EXECUTE:
            return ExitReason.EXECUTE.value
        elif opcode == Opcode.PICK:
            if not _transfer_is_enabled(code, state, code.transfers[operand]):
                registers["pc"] = instruction["target"]
            elif not _pick_slot(code, state, code.transfers[operand]):
                return ExitReason.BAD_SLOT.value
        elif opcode == Opcode.CALL_BACK:
            if state.channels[code.transfers[operand]["channel"]]["calls_back"]:
                return ExitReason.CALL_BACK.value
        elif opcode == Opcode.TRANSFER:
            transfer = code.transfers[operand]
            fuel -= transfer["work"]
            if transfer["work"] > LONG_WORK and not registers["is_diverged"]:
                return ExitReason.LONG_TRANSFER.value
            _transfer(code, state, transfer, handle)
        elif opcode == Opcode.SET_COUNT or opcode == Opcode.COUNT:
            left = state.counters[operand] - 1 if opcode == Opcode.COUNT else instruction["value"]
            state.counters[operand] = left
            if opcode == Opcode.COUNT and left:
                registers["pc"] = instruction["target"]
            filled = stats.filled[0]
            if filled["marks"] < len(stats.marks):
                mark = stats.marks[filled["marks"]]
                mark["counter"], mark["left"], mark["step"] = operand, left, filled["trace"]
                filled["marks"] += 1
            elif operand == filled["counter"] and left == filled["left"]:
                return ExitReason.AWAITED_PASS.value
        elif opcode == Opcode.SAVE:
            _save_enabled(state, code.scalars[operand])
        elif opcode == Opcode.RESTORE:
            _restore_enabled(state, code.scalars[operand])
        elif opcode == Opcode.READ:
            _read(code, state, code.scalars[operand], handle)
        elif opcode == Opcode.TEST:
            if not _test(code, state, code.scalars[operand], instruction):
                registers["pc"] = instruction["target"]
        elif opcode == Opcode.JUMP:
            registers["pc"] = instruction["target"]
    return ExitReason.QUANTUM.value


# Loading the compiled loop from numba's cache takes about as long as this.
advance = HotLoop(_advance, patience=0.7)


def copy_moves(handle: int, address: int, count: int) -> None:
    """Copies bytes from tile to tile, by the table of moves at a host address."""
    if core_move(handle, address, count) < count:
        raise ValueError("an exchange reaches outside tile memory")


def copy_spans(handle: int, spans: Records, to_device: int, address: int) -> None:
    """Copies bytes between tiles and the host buffer at `address`."""
    if to_device:
        done = core_write_spans(handle, spans.ctypes.data, len(spans), address)
    else:
        done = core_read_spans(handle, spans.ctypes.data, len(spans), address)
    if done < len(spans):
        raise ValueError("a transfer reaches outside tile memory")


def _launch(code: ControlCode, state: ControlState, action: np.void, handle: int) -> bool:
    """Starts every gang. Returns whether all have stopped within the work of a short step."""
    members, clock, enabled = code.members, state.clock, state.enabled
    pcs, began, arguments = state.pcs, state.began, state.arguments
    budget = LONG_WORK // (action["end_group"] - action["first_group"]) + 1
    is_short, tile_ahead = True, state.registers[0]["tile_ahead"]
    if tile_ahead != ABSENT:
        state.registers[0]["tile_ahead"] = ABSENT
    for group in range(action["first_group"], action["end_group"]):
        first, end = code.groups[group]["first_member"], code.groups[group]["end_member"]
        for row in range(first, end):
            member = members[row]
            tile = member["tile"]
            is_ahead = tile_ahead in (tile, EVERY_TILE)
            pcs[tile] = member["pc"] if enabled[tile] and not is_ahead else 0
            began[tile] = (clock[tile] + WORKERS - 1) // WORKERS * WORKERS
            arguments[tile] = member["argument"]
        gang = members[first]["tile"] // GANG
        core_start(handle, gang, pcs.ctypes.data, began.ctypes.data, arguments.ctypes.data)
        for row in range(first, end):
            pcs[members[row]["tile"]] = 0
        if is_short and core_run(handle, gang, budget):
            is_short = False
    return is_short


def _collect(
    code: ControlCode,
    state: ControlState,
    stats: Stats,
    index: int,
    status: Integers,
    stopped_at: Integers,
    worker_cycles: Integers,
) -> int:
    """Ends a compute action. Returns its work, or -1 if a tile is not at its sync."""
    members, clock, began, enabled = code.members, state.clock, state.began, state.enabled
    action = code.actions[index]
    for row in range(action["first_member"], action["end_member"]):
        tile = members[row]["tile"]
        if enabled[tile] and status[tile] != _SYNCED:
            return -1
    longest = active = 0
    for row in range(action["first_member"], action["end_member"]):
        tile = members[row]["tile"]
        if enabled[tile]:
            clock[tile] = stopped_at[tile]
            cycles, totals = stopped_at[tile] - began[tile], stats.cycles[row]
            totals["busy"] += cycles
            totals["active"] += worker_cycles[tile]
            totals["last"] = cycles
            longest = max(longest, cycles)
            active += worker_cycles[tile]
    _record(code, state, stats, index, active)
    return int((longest + _OVERHEAD) * (action["end_group"] - action["first_group"]))


def _sync(code: ControlCode, state: ControlState, stats: Stats, index: int) -> int:
    """Holds each group for its last tile, then follows the schedule. Returns when it ends."""
    members, clock, began, enabled = code.members, state.clock, state.began, state.enabled
    action, released = code.actions[index], state.released
    finish = 0
    for group in range(action["first_group"], action["end_group"]):
        first, end = code.groups[group]["first_member"], code.groups[group]["end_member"]
        latest, last_tile = -1, 0
        for row in range(first, end):
            tile = members[row]["tile"]
            if enabled[tile] and clock[tile] > latest:
                latest, last_tile = clock[tile], tile
        waited, since = 0, released[last_tile]
        for row in range(first, end):
            member = members[row]
            tile = member["tile"]
            if enabled[tile]:
                waited += latest - max(clock[tile], since)
                began[tile] = released[tile] = latest + member["release"]
                clock[tile] = latest + member["finish"]
                stats.cycles[row]["busy"] += clock[tile] - began[tile]
                finish = max(finish, clock[tile])
        if waited:
            stats.waits[last_tile]["syncs"] += 1
            stats.waits[last_tile]["cycles"] += waited
    _record(code, state, stats, index, 0)
    return finish


def _record(code: ControlCode, state: ControlState, stats: Stats, index: int, active: int) -> None:
    """Counts an action, and adds it to the trace and the timeline while they have room."""
    stats.runs[index] += 1
    filled, timeline = stats.filled[0], stats.timeline
    step, bars = filled["trace"], filled["timeline"]
    if step == len(stats.trace):
        return
    members, clock, began, enabled = code.members, state.clock, state.began, state.enabled
    first, end = code.actions[index]["first_member"], code.actions[index]["end_member"]
    origin = state.registers[0]["origin"]
    draws = filled["steps_in_timeline"] == step and bars + end - first <= len(timeline)
    earliest, latest, released = 1 << 62, 0, 0
    longest = slowest_tile = total = busy_tiles = 0
    for row in range(first, end):
        tile = members[row]["tile"]
        cycles = clock[tile] - began[tile]
        if not enabled[tile]:
            continue
        released = max(released, began[tile])
        if not cycles:
            continue
        earliest, latest = min(earliest, began[tile]), max(latest, clock[tile])
        if cycles > longest:
            longest, slowest_tile = cycles, tile
        if draws:
            bar = timeline[bars + busy_tiles]
            bar["step"], bar["tile"] = step, tile
            bar["start"], bar["end"] = began[tile] - origin, clock[tile] - origin
        total += cycles
        busy_tiles += 1
    if not busy_tiles:
        earliest = latest = max(released, origin)
    entry = stats.trace[step]
    entry["action"], entry["start"], entry["end"] = index, earliest - origin, latest - origin
    entry["longest"], entry["slowest_tile"], entry["total"] = longest, slowest_tile, total
    entry["busy_tiles"], entry["active"] = busy_tiles, active
    filled["trace"] += 1
    if draws:
        filled["steps_in_timeline"] += 1
        filled["timeline"] += busy_tiles


def _transfer_is_enabled(code: ControlCode, state: ControlState, transfer: np.void) -> bool:
    """Returns whether a transfer touches an enabled tile, or no tile at all."""
    for row in range(transfer["first_span"], transfer["end_span"]):
        if state.enabled[code.spans[row]["tile"]]:
            return True
    return bool(transfer["first_span"] == transfer["end_span"])


def _pick_slot(code: ControlCode, state: ControlState, transfer: np.void) -> bool:
    """Chooses the slot for a transfer, and returns whether the channel has such a slot."""
    channel = state.channels[transfer["channel"]]
    if transfer["scalar"] != ABSENT:
        channel["slot"] = state.values[code.scalars[transfer["scalar"]]["first_span"]]
    else:
        channel["slot"] = channel["next_slot"]
        channel["next_slot"] = (channel["slot"] + 1) % max(channel["slots"], 1)
    return bool(0 <= channel["slot"] < channel["slots"])


def _transfer(code: ControlCode, state: ControlState, transfer: np.void, handle: int) -> None:
    """Copies between the enabled tiles and the channel's present slot."""
    channel = state.channels[transfer["channel"]]
    address = channel["address"] + channel["slot"] * channel["slot_bytes"]
    first, end = transfer["first_span"], transfer["end_span"]
    if not state.registers[0]["is_diverged"]:
        copy_spans(handle, code.spans[first:end], transfer["to_device"], address)
        return
    for row in range(first, end):
        if state.enabled[code.spans[row]["tile"]]:
            copy_spans(handle, code.spans[row : row + 1], transfer["to_device"], address)


def _read(code: ControlCode, state: ControlState, scalar: np.void, handle: int) -> None:
    """Reads a scalar's values. A replica that has left a loop keeps the value that it left with."""
    first, end = scalar["first_span"], scalar["end_span"]
    for row in range(first, end):
        span = code.spans[row]
        state.matched[row] = False
        if end - first == 1 or state.enabled[span["tile"]]:
            state.values[row] = 0
            address = state.values[row:].ctypes.data
            copy_spans(handle, code.spans[row : row + 1], 0, address)
            if scalar["is_signed"]:
                spare_bits = 64 - 8 * span["size"]
                state.values[row] = state.values[row] << spare_bits >> spare_bits


def _test(code: ControlCode, state: ControlState, scalar: np.void, instruction: np.void) -> bool:
    """Returns whether any tile takes this branch. A value takes only the first that it matches."""
    registers, first, governs = state.registers[0], scalar["first_span"], scalar["governs"]
    is_taken = False
    if governs == ABSENT:
        is_taken = _matches(state, first, instruction)
    else:
        registers["is_diverged"] = 0
        for tile in range(len(state.enabled)):
            span = first + code.governs[governs, tile]
            state.enabled[tile] = state.saved[governs, tile] and _matches(state, span, instruction)
            if state.enabled[tile]:
                is_taken = True
            else:
                registers["is_diverged"] = 1
    for span in range(first, scalar["end_span"]):
        state.matched[span] |= _matches(state, span, instruction)
    return is_taken


def _matches(state: ControlState, span: int, instruction: np.void) -> bool:
    """Returns whether a value meets the instruction's condition, and has met no earlier one."""
    if state.matched[span]:
        return False
    if instruction["condition"] == Condition.EQUAL:
        return bool(state.values[span] == instruction["value"])
    if instruction["condition"] == Condition.UNEQUAL:
        return bool(state.values[span] != instruction["value"])
    return True


def _save_enabled(state: ControlState, scalar: np.void) -> None:
    """Remembers which tiles are enabled before replicas branch on a scalar."""
    if scalar["governs"] != ABSENT:
        for tile in range(len(state.enabled)):
            state.saved[scalar["governs"], tile] = state.enabled[tile]


def _restore_enabled(state: ControlState, scalar: np.void) -> None:
    """Reconverges the replicas that branched on a scalar."""
    if scalar["governs"] == ABSENT:
        return
    registers = state.registers[0]
    registers["is_diverged"] = 0
    for tile in range(len(state.enabled)):
        state.enabled[tile] = state.saved[scalar["governs"], tile]
        if not state.enabled[tile]:
            registers["is_diverged"] = 1
