"""Turns a tree of steps into the controller's flat arrays, scheduling each exchange once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from ipusim._control import control_code as layout
from ipusim._control import steps
from ipusim._control.control_code import (
    ABSENT,
    ActionKind,
    Condition,
    ControlCode,
    Opcode,
    Records,
    as_records,
)
from ipusim._control.exchange import model
from ipusim._control.exchange.executed import Overlay, place_overlay
from ipusim._control.exchange.fabric import WORD_BYTES, Fabric
from ipusim._control.exchange.routed import emit_code, schedule_routed
from ipusim._control.exchange.schedule import ExchangeCode, Schedule, join_adjacent, schedule_sync
from ipusim._control.steps import (
    DESTINATION,
    SIZE,
    SOURCE,
    ControlStep,
    Integers,
)
from ipusim._machine.tiles import GANG

_BYTES_PER_WORK = 32
_LARGEST_COUNT = 2**63 - 1


class Action(NamedTuple):
    """An action is all or part of a step that takes time. `members` are its rows in the code.

    An exchange on real routes has `code_bytes` and can make its `code`. If that is to be executed,
    it has an `overlay`.
    """

    kind: ActionKind
    step: ControlStep
    members: slice
    sent: Integers | None = None
    received: Integers | None = None
    code_bytes: Integers | None = None
    code: Callable[[], ExchangeCode] | None = None
    overlay: Overlay | None = None
    moves: Records | None = None

    @property
    def timing(self) -> str:
        """Says whether the action's cycles are "executed", "scheduled" or "modelled"."""
        if self.kind == ActionKind.COMPUTE or self.overlay is not None:
            return "executed"
        return "modelled" if self.code is None else "scheduled"


class _Table:
    """A table takes rows in batches. It grows in place, as it can be large."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._data, self._rows = bytearray(), 0

    def __len__(self) -> int:
        return self._rows

    def add(self, rows: Integers) -> tuple[int, int]:
        self._data.extend(np.ascontiguousarray(rows, np.int64).data)
        self._rows += len(rows)
        return self._rows - len(rows), self._rows

    def join(self) -> Integers:
        """Returns all the rows. No more can be added."""
        return np.frombuffer(self._data, np.int64).reshape(self._rows, self._columns)


class Flattened:
    """This holds programs as `code`, in which every step is a subroutine and is stored once.

    `steps` lists each step after those inside it. With `executes`, exchanges on a chip run their
    code, but for those in `unexecuted`, whose code has no place. An `outline` is for a graph that
    does not fit: it has an empty action for each exchange, and cannot run.
    """

    def __init__(
        self,
        fabric: Fabric,
        programs: Iterable[ControlStep],
        *,
        executes: bool = False,
        outline: bool = False,
    ) -> None:
        self.executes, self.is_outline = executes, outline
        self.unexecuted: list[ControlStep] = []
        self.programs = list(programs)
        self.steps = _post_order(self.programs)
        self.actions: list[Action] = []
        self.repeats: list[steps.RepeatStep] = []  # one for each counter
        self._fabric = fabric
        self._entry: dict[ControlStep, int] = {}
        self._zones: dict[ControlStep, frozenset[int]] = {}
        self._instructions: list[tuple[int, ...]] = []
        self._targets: dict[int, int] = {}  # of the instructions that jump forwards
        self._actions: list[tuple[int, ...]] = []
        self._transfers: list[tuple[int, ...]] = []
        self._scalars: list[tuple[int, ...]] = []
        self._members, self._groups = _Table(3), _Table(2)
        self._spans = _Table(4)
        self._governs = _Table(fabric.system.tiles)
        for index, step in enumerate(self.steps):
            self._entry[step] = len(self._instructions)
            inner = [self._zones[child] for child in steps.children(step)]
            self._zones[step] = frozenset().union(*inner)
            self._add_step(index, step)
            self._emit(Opcode.RETURN)
        self.entries = [self._entry[program] for program in self.programs]
        instructions = as_records(self._instructions, layout.INSTRUCTION)
        instructions["target"][list(self._targets)] = list(self._targets.values())
        self.code = ControlCode(
            instructions=instructions,
            actions=as_records(self._actions, layout.ACTION),
            members=as_records(self._members.join(), layout.MEMBER),
            groups=as_records(self._groups.join(), layout.GROUP),
            transfers=as_records(self._transfers, layout.TRANSFER),
            spans=as_records(self._spans.join(), layout.SPAN),
            scalars=as_records(self._scalars, layout.SCALAR),
            governs=self._governs.join(),
        )

    def _add_step(self, index: int, step: ControlStep) -> None:
        if isinstance(
            step, steps.ComputeStep | steps.ExchangeStep | steps.HostCopyStep | steps.WriteUndefStep
        ):
            self._emit(Opcode.ANNOUNCE, index)
        match step:
            case steps.ComputeStep():
                self._add_compute(step)
            case steps.ExchangeStep() | steps.HostCopyStep() if self.is_outline:
                is_host = isinstance(step, steps.HostCopyStep)
                kind = ActionKind.HOST if is_host else ActionKind.ON_CHIP
                self._add_action(kind, step, _rows((), 3), np.zeros(1, np.int64))
            case steps.ExchangeStep():
                moves = step.moves() if callable(step.moves) else step.moves
                self._add_exchange(step, _rows(moves, 5), moving=True)
            case steps.HostCopyStep():
                self._add_host_copy(step)
            case steps.SyncStep():
                self._add_sync(step)
            case steps.RepeatStep():
                self._add_repeat(step)
            case steps.WhileStep():
                self._add_while(step)
            case steps.IfStep():
                self._add_choice(step, step.predicate, [(0, step.then)], step.otherwise)
            case steps.SwitchStep():
                self._add_choice(step, step.control, step.cases, step.default)
            case _:
                for child in steps.children(step):
                    self._call(child)

    def _add_compute(self, step: steps.ComputeStep) -> None:
        tiles = np.asarray(step.tiles, np.int64)
        if len(tiles):
            members = np.stack(np.broadcast_arrays(tiles, step.pcs, step.arguments), axis=1)
            gangs = np.flatnonzero(np.diff(tiles // GANG, prepend=-1, append=-1))
            action = self._add_action(ActionKind.COMPUTE, step, members.astype(np.int64), gangs)
            self._emit(Opcode.LAUNCH, action)
            self._emit(Opcode.COLLECT, action)

    def _add_exchange(self, step: ControlStep, moves: Integers, *, moving: bool) -> None:
        fabric = self._fabric
        is_far = fabric.ipu[moves[:, SOURCE]] != fabric.ipu[moves[:, DESTINATION]]
        self._add_on_chip(step, moves[~is_far] if is_far.any() else moves, moving=moving)
        if len(far := join_adjacent(moves[is_far])):
            rows = _stored(far) if moving else None
            self._add_timed(ActionKind.LINKS, step, model.schedule_links(fabric, far), rows)

    def _add_on_chip(self, step: ControlStep, given: Integers, *, moving: bool) -> None:
        fabric, moves = self._fabric, join_adjacent(given)
        if not len(moves):
            return
        schedule = (schedule_routed if fabric.has_routes else model.schedule_on_chip)(fabric, moves)
        stored = _stored(moves) if moving else None
        code = None
        if fabric.has_routes and stored is not None:
            code = partial(_emit_stored_code, fabric, stored)
        elif fabric.has_routes:
            code = partial(emit_code, fabric, given)
        overlay = None
        if self.executes and moving:
            overlay = place_overlay(fabric, moves)
            if overlay is None:
                self.unexecuted.append(step)
        self._add_timed(ActionKind.ON_CHIP, step, schedule, stored, code, overlay)

    def _add_host_copy(self, step: steps.HostCopyStep) -> None:
        spans = [_rows(transfer.spans, 4) for transfer in step.transfers]
        outward, inward = _Table(4), _Table(4)
        for transfer, rows in zip(step.transfers, spans, strict=True):
            if transfer.to_device:
                inward.add(rows)
            else:
                outward.add(rows)
        if any(as_records(rows, layout.SPAN)["size"].any() for rows in spans):
            schedule = model.schedule_host(self._fabric, inward.join(), outward.join())
            self._add_timed(ActionKind.HOST, step, schedule)
        for transfer, rows in zip(step.transfers, spans, strict=True):
            operand = len(self._transfers)
            scalar = ABSENT if transfer.slot is None else self._add_scalar(transfer.slot)
            where = self._spans.add(_sort_by_gang(rows, 0))
            work = _work(as_records(rows, layout.SPAN))
            self._transfers.append((transfer.channel, transfer.to_device, *where, scalar, work))
            if scalar != ABSENT:
                self._emit(Opcode.READ, scalar)
            pick = self._emit(Opcode.PICK, operand)
            if transfer.to_device:
                self._emit(Opcode.CALL_BACK, operand)
                self._emit(Opcode.TRANSFER, operand)
            else:
                self._emit(Opcode.TRANSFER, operand)
                self._emit(Opcode.CALL_BACK, operand)
            self._patch_target(pick)

    def _add_sync(self, step: steps.SyncStep) -> None:
        tiles = np.arange(self._fabric.system.tiles) if step.tiles is None else step.tiles
        if len(tiles):
            schedule = schedule_sync(self._fabric, np.asarray(tiles), step.external)
            self._add_timed(
                ActionKind.EXTERNAL_SYNC if step.external else ActionKind.SYNC, step, schedule
            )

    def _add_repeat(self, step: steps.RepeatStep) -> None:
        # A body that takes no time would never meet the cycle limit.
        count = min(step.count, _LARGEST_COUNT if self._zones[step] else 1)
        if count > 0:
            self._emit(Opcode.SET_COUNT, len(self.repeats), value=count)
            top = self._call(step.body)
            self._emit(Opcode.COUNT, len(self.repeats), target=top)
            self.repeats.append(step)

    def _add_while(self, step: steps.WhileStep) -> None:
        scalar = self._add_scalar(step.predicate)
        self._emit(Opcode.SAVE, scalar)
        top = self._call(step.before)
        self._broadcast(step, step.predicate)
        self._emit(Opcode.READ, scalar)
        test = self._emit(
            Opcode.TEST, scalar, Condition.UNEQUAL if step.go_on_if else Condition.EQUAL
        )
        self._call(step.body)
        self._emit(Opcode.JUMP, target=top)
        self._patch_target(test)
        self._emit(Opcode.RESTORE, scalar)

    def _add_choice(
        self,
        step: ControlStep,
        control: steps.Scalar,
        cases: Iterable[tuple[int, ControlStep]],
        default: ControlStep | None,
    ) -> None:
        scalar = self._add_scalar(control)
        self._emit(Opcode.SAVE, scalar)
        self._broadcast(step, control)
        self._emit(Opcode.READ, scalar)
        match = Condition.UNEQUAL if isinstance(step, steps.IfStep) else Condition.EQUAL
        tests = [(match, value, body) for value, body in cases]
        if default is not None:
            tests.append((Condition.OTHERWISE, 0, default))
        for condition, value, body in tests:
            test = self._emit(Opcode.TEST, scalar, condition, value)
            self._call(body)
            self._patch_target(test)
        self._emit(Opcode.RESTORE, scalar)

    def _broadcast(self, step: ControlStep, scalar: steps.Scalar) -> None:
        """Times the exchange that tells the step's zones which way to go."""
        fabric = self._fabric
        holders = np.atleast_1d(scalar.tile).astype(np.int64)
        zones = list(self._zones[step] | set(fabric.zone[holders].tolist()))
        tiles = np.flatnonzero(np.isin(fabric.zone, zones))
        moves = np.zeros((len(tiles), 5), np.int64)
        moves[:, SOURCE] = holders[0 if scalar.governs is None else scalar.governs[tiles]]
        moves[:, DESTINATION], moves[:, SIZE] = tiles, WORD_BYTES
        moves = moves[moves[:, SOURCE] != tiles]
        if len(moves) and not self.is_outline:
            self._add_exchange(step, moves, moving=False)
        else:
            self._add_timed(ActionKind.SYNC, step, schedule_sync(fabric, tiles, False))

    def _add_scalar(self, scalar: steps.Scalar) -> int:
        tile, address, size, offset = np.atleast_1d(scalar.tile), scalar.address, scalar.size, 0
        spans = np.stack(np.broadcast_arrays(tile, address, size, offset), axis=1).astype(np.int64)
        row = ABSENT if scalar.governs is None else self._governs.add(scalar.governs[None])[0]
        self._scalars.append((*self._spans.add(spans), scalar.signed, row))
        return len(self._scalars) - 1

    def _add_timed(
        self,
        kind: ActionKind,
        step: ControlStep,
        schedule: Schedule,
        moves: Records | None = None,
        code: Callable[[], ExchangeCode] | None = None,
        overlay: Overlay | None = None,
    ) -> None:
        members = np.stack([schedule.tiles, schedule.release, schedule.finish], axis=1)
        action = self._add_action(kind, step, members, schedule.groups, moves)
        self.actions[action] = self.actions[action]._replace(
            sent=schedule.sent,
            received=schedule.received,
            code_bytes=schedule.code_bytes,
            code=code,
            overlay=overlay,
        )
        if overlay is not None:
            self._emit(Opcode.EXECUTE, action)
        self._emit(Opcode.SYNC, action)
        if moves is not None and overlay is None:
            self._emit(Opcode.MOVE, action)

    def _add_action(
        self,
        kind: ActionKind,
        step: ControlStep,
        members: Integers,
        bounds: Integers,
        moves: Records | None = None,
    ) -> int:
        first, last = self._members.add(members)
        groups = self._groups.add(first + np.stack([bounds[:-1], bounds[1:]], axis=1))
        moved = (0, 0, 0) if moves is None else (moves.ctypes.data, len(moves), _work(moves))
        self._actions.append((first, last, *groups, *moved))
        self.actions.append(Action(kind, step, slice(first, last), moves=moves))
        touched = np.flatnonzero(
            np.bincount(self._fabric.zone[as_records(members, layout.MEMBER)["tile"]])
        )
        self._zones[step] |= set(touched.tolist())
        return len(self.actions) - 1

    def _emit(
        self, opcode: Opcode, operand: int = 0, condition: int = 0, value: int = 0, target: int = 0
    ) -> int:
        self._instructions.append((opcode, operand, condition, value, target))
        return len(self._instructions) - 1

    def _call(self, step: ControlStep) -> int:
        return self._emit(Opcode.CALL, target=self._entry[step])

    def _patch_target(self, instruction: int) -> None:
        """Makes the next instruction the target of an earlier one."""
        self._targets[instruction] = len(self._instructions)


def _stored(moves: Integers) -> Records:
    """Returns moves in the form and the order in which the core takes them."""
    return as_records(_sort_by_gang(moves, DESTINATION), layout.MOVE)


def _emit_stored_code(fabric: Fabric, moves: Records) -> ExchangeCode:
    return emit_code(fabric, _rows(moves.view(np.int32), 5))


def _post_order(programs: list[ControlStep]) -> list[ControlStep]:
    """Lists each step once, in the order of first use, but after its children."""
    done: dict[ControlStep, None] = {}
    pending = [(program, False) for program in reversed(programs)]
    while pending:
        step, opened = pending.pop()
        if opened:
            done[step] = None
        elif step not in done:
            pending.append((step, True))
            pending.extend((child, False) for child in reversed(steps.children(step)))
    return list(done)


def _sort_by_gang(rows: Integers, column: int) -> Integers:
    """Sorts rows by the gang of the tile in `column`, the address after it, and then the tile.

    The core moves a run of rows with one address as a vector, and threads take whole gangs.
    """
    tile, address = rows[:, column], rows[:, column + 1]
    return rows.take(np.argsort(((tile // GANG << 32) + address) * GANG + tile % GANG), axis=0)


def _work(rows: Records) -> int:
    """Estimates the host's work in copying these moves or spans."""
    return len(rows) + int(rows["size"].sum()) // _BYTES_PER_WORK


def _rows(rows: object, columns: int) -> Integers:
    return np.asarray(rows, np.int64).reshape(-1, columns)
