"""Holds the memory and registers of a device's tiles, and runs them until they stop."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import ARCHITECTURES, Target
from ipusim._machine.core import (
    CAUSES,
    CONTEXTS,
    GANG,
    REASONS,
    ROW,
    SUPERVISOR,
    Status,
    chosen_instruction_set,
    ffi,
    lib,
)
from ipusim._machine.drive import drive_gangs
from ipusim._machine.exchange import Ports, has_routes, physical_tiles
from ipusim._machine.pages import WORTH_A_HUGE_PAGE, Pages
from ipusim._machine.threads import in_parallel, thread_count

__all__ = ["CAUSES", "GANG", "REASONS", "ROW", "SUPERVISOR", "Faults", "Status", "Tiles"]

Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]

NO_DEADLINE = 1 << 62

# Cycles between returns to Python. The slowest instructions take a gang about a microsecond.
_SLICE = 1 << 18
# Less work than this is not worth waking a thread for.
_SHORT_RUN = 1 << 14
_SHORT_TRANSFER_BYTES = 1 << 20
_PROGRESS_SECONDS = 0.1


class Faults(NamedTuple):
    """These arrays say why each tile faulted. An address is -1 where the fault has none."""

    reason: Integers  # indexes CAUSES and REASONS
    context: Integers
    pc: Integers
    address: Integers
    other_address: Integers  # what `address` clashed with
    last_br: Integers  # the context's last branch through a register, or 0


def _pointer(kind: str, array: NDArray[Any]) -> Any:
    return ffi.cast(f"{kind} *", array.ctypes.data)


class Tiles:
    """Tiles 32g to 32g + 31 form gang g. Arguments are one value for all tiles, or one for each.

    `status`, `clock`, `deadline` and the other counters are live: the core uses them in index.
    """

    def __init__(self, target: Target, count: int, *, lockstep: bool = True) -> None:
        self.target = target
        self.count = count
        self.gangs = ceil_div(count, GANG)
        self.threads: int | None = 1  # for large transfers
        self.watch: object = None  # the attached Watch, whose memory the core is using
        self.chip = chip = ffi.new("Chip *")
        self.handle = int(ffi.cast("uintptr_t", chip))
        chip.memory_base, chip.memory_end = target.memory_base, target.memory_end
        chip.interleaved_base = target.interleaved_base
        chip.architecture = ARCHITECTURES[target.architecture].number
        chip.amp_sets, chip.repeat_bits = target.amp_sets, target.repeat_bits
        chip.instruction_set, chip.lockstep = chosen_instruction_set(), bool(lockstep)
        chip.tiles, chip.gangs = count, self.gangs

        self._sram = Pages(self.gangs * GANG * target.memory_bytes)
        self._decoded = Pages(self.gangs * lib.ipu_decoded_bytes(chip)).array
        state = Pages(self.gangs * lib.ipu_gang_bytes()).array
        self._fields = np.zeros((lib.TILE_FIELDS, self.gangs * GANG), np.int64)
        # Each thread that is running a gang may borrow one.
        chip.scratch_count = min(self.gangs, 2 * thread_count(None))
        self._scratch = Pages(chip.scratch_count * lib.ipu_scratch_bytes()).array
        chip.scratch = _pointer("char", self._scratch)
        chip.sram = _pointer("uint32_t", self._sram.array)
        chip.decoded = _pointer("char", self._decoded)
        chip.gang_state = _pointer("char", state)
        chip.tile_fields = _pointer("int64_t", self._fields)
        lib.ipu_prepare(chip)

        words = state.view(np.uint32).reshape(self.gangs, -1)[:, : CONTEXTS * lib.ROWS * GANG]
        self._rows = words.reshape(self.gangs, CONTEXTS, lib.ROWS, GANG)
        fields = self._fields[:, :count]
        self.status: Integers = fields[lib.TILE_STATUS]
        self.clock: Integers = fields[lib.TILE_CLOCK]
        self.deadline: Integers = fields[lib.TILE_DEADLINE]
        # These count from `start`. A cycle is -1 until its event.
        self.first_worker_issue: Integers = fields[lib.TILE_FIRST_WORKER_ISSUE]
        self.last_slot_free: Integers = fields[lib.TILE_LAST_SLOT_FREE]
        self.marks: Integers = fields[lib.TILE_FIRST_MARK : lib.TILE_SECOND_MARK + 1]
        self.worker_cycles: Integers = fields[lib.TILE_WORKER_TURNS]
        # This holds the address of the last exit that was false, until the host clears it.
        self.false_exit: Integers = fields[lib.TILE_FALSE_EXIT]
        self.deadline[:] = NO_DEADLINE
        self.ports = Ports(chip, fields) if has_routes(target) else None
        self.number_tiles(target.tiles)

    def number_tiles(self, chip_tiles: int) -> None:
        """Tells each tile its physical number, given how many tiles of each chip are in use."""
        numbers = np.arange(self.count, dtype=np.uint32)
        if self.ports:
            numbers = physical_tiles()[numbers % chip_tiles]
        self.set(SUPERVISOR, "tile_id", numbers)

    # Memory

    def expect_use(self, address: int, size: int, gangs: Iterable[int] | None = None) -> None:
        """Hints that these gangs, or all, will use every byte of a range."""
        if GANG * size < WORTH_A_HUGE_PAGE:
            return
        for gang in range(self.gangs) if gangs is None else gangs:
            start = gang * self.target.memory_bytes + address - self.target.memory_base
            self._sram.expect_use(GANG * start, GANG * size)

    def write(self, address: ArrayLike, data: Bytes | bytes) -> None:
        """Writes a row of bytes to each tile, or the same bytes to all."""
        rows = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data
        if rows.dtype != np.uint8 or rows.shape[:-1] not in ((), (1,), (self.count,)):
            raise ValueError(f"cannot write {rows.dtype}{list(rows.shape)} to {self.count} tiles")
        if rows.strides[-1] != 1:
            rows = np.ascontiguousarray(rows)
        stride = rows.strides[0] if rows.shape[:-1] == (self.count,) else 0
        self._transfer(lib.ipu_write_spans, self._spans(address, rows.shape[-1], stride), rows)

    def read(self, address: ArrayLike, size: int) -> Bytes:
        rows = np.empty((self.count, size), np.uint8)
        self._transfer(lib.ipu_read_spans, self._spans(address, size, size), rows)
        return rows

    def fill(self, address: int, size: int, word: int) -> None:
        if not lib.ipu_fill(self.chip, address, size, word):
            raise ValueError(f"{size} bytes at {address:#x} are outside tile memory")

    def write_spans(self, spans: Integers, buffer: Bytes) -> None:
        """Copies from a buffer to tiles. Each span is (tile, address, size, offset in buffer)."""
        self._call(lib.ipu_write_spans, self._within(spans, buffer), _pointer("uint8_t", buffer))

    def read_spans(self, spans: Integers, buffer: Bytes) -> None:
        self._call(lib.ipu_read_spans, self._within(spans, buffer), _pointer("uint8_t", buffer))

    def move(self, moves: Integers) -> None:
        """Copies rows of (source tile, source address, destination tile, its address, size)."""
        self._call(lib.ipu_move, np.clip(moves, -1, 2**31 - 1).astype(np.int32).reshape(-1, 5))

    def _spans(self, address: ArrayLike, size: int, stride: int) -> Integers:
        spans = np.empty((self.count, 4), np.int64)
        spans[:, 0] = np.arange(self.count)
        spans[:, 1], spans[:, 2], spans[:, 3] = address, size, spans[:, 0] * stride
        return spans

    @staticmethod
    def _within(spans: Integers, buffer: Bytes) -> Integers:
        spans = np.ascontiguousarray(spans, np.int64).reshape(-1, 4)
        end = (spans[:, 2] + spans[:, 3]).max(initial=0)
        if not buffer.flags.c_contiguous or end > buffer.nbytes or (spans[:, 3] < 0).any():
            raise ValueError("a span lies outside its buffer")
        return spans

    def _transfer(self, function: Any, spans: Integers, buffer: Bytes) -> None:
        is_short = spans[0, 2] * self.count < _SHORT_TRANSFER_BYTES
        threads = 1 if is_short else thread_count(self.threads)
        share = GANG * ceil_div(self.gangs, threads)
        pointer = _pointer("uint8_t", buffer)
        calls = [(function, spans[at : at + share], pointer) for at in range(0, self.count, share)]
        in_parallel(self._call, calls, len(calls))

    def _call(self, function: Any, rows: NDArray[np.integer], *more: Any) -> None:
        done = function(self.chip, _pointer("void", rows), len(rows), *more)
        if done < len(rows):
            raise ValueError(f"the transfer {rows[done].tolist()} is outside tile memory")

    # Registers

    def get(self, context: int, name: str) -> NDArray[np.uint32]:
        return self._rows[:, context, ROW[name]].flatten()[: self.count]

    def set(self, context: int, name: str, values: ArrayLike) -> None:
        if np.ndim(values):
            padded = np.zeros((self.gangs, GANG), np.uint32)
            padded.reshape(-1)[: self.count] = values
            values = padded
        self._rows[:, context, ROW[name]] = values

    def registers(self) -> NDArray[np.uint32]:
        """Returns a copy of every register, as [tile, context, row]."""
        by_row = self._rows.transpose(1, 2, 0, 3).copy().reshape(CONTEXTS, lib.ROWS, -1)
        return by_row[..., : self.count].transpose(2, 0, 1)

    def registers_of(self, tile: int) -> NDArray[np.uint32]:
        """Returns a view of one tile's registers, as [context, row]."""
        return self._rows[tile // GANG, :, :, tile % GANG]

    # Running

    def mark(self, first_address: int, second_address: int) -> None:
        """Has `marks` record when the supervisor first comes to each address."""
        self.chip.marks = [first_address, second_address]

    def start(self, pc: ArrayLike, cycle: ArrayLike = 0, argument: ArrayLike = 0) -> None:
        """Points each supervisor at `pc`, with `argument` in $m0. A pc of 0 leaves a tile alone."""
        values = np.empty((3, self.count), np.int64)
        values[0], values[1], values[2] = pc, cycle, argument
        if values[1].min() < 0 or values[1].max() >= NO_DEADLINE:
            raise ValueError("the cycle counter is out of range")
        pointers = [_pointer("int64_t", row) for row in values]
        for gang in range(self.gangs):
            lib.ipu_start(self.chip, gang, *pointers)

    def run(
        self,
        *,
        deadline: ArrayLike,
        threads: int | None = None,
        progress: Callable[[], None] | None = None,
    ) -> None:
        """Runs until every tile has stopped, calling `progress` a few times a second."""
        self.deadline[:] = deadline
        due = time.monotonic() + _PROGRESS_SECONDS

        def between_slices() -> None:
            nonlocal due
            if progress and time.monotonic() > due:
                progress()
                due = time.monotonic() + _PROGRESS_SECONDS

        if self.gangs > 1:
            self._run_gangs(thread_count(threads), between_slices)
            return
        while lib.ipu_run(self.chip, 0, _SLICE):
            between_slices()

    def _run_gangs(self, threads: int, between_slices: Callable[[], None]) -> None:
        statuses = self._fields[lib.TILE_STATUS].reshape(self.gangs, GANG)
        gangs = np.flatnonzero((statuses == Status.RUNNING).any(axis=1))
        claimed = np.zeros(1, np.int64)
        spent = self._fields[lib.TILE_CYCLES, ::GANG]
        reached = drive_gangs(self.handle, gangs, claimed, -1, spent, _SHORT_RUN)
        stopping = False

        def drive(index: int, reports: bool) -> None:
            while index < len(gangs) and not stopping:
                index = drive_gangs(self.handle, gangs, claimed, index, spent, _SLICE)
                if reports:
                    between_slices()

        def stop() -> None:
            nonlocal stopping
            stopping = True

        helpers = [(-1, False)] * min(threads - 1, len(gangs) - reached - 1)
        in_parallel(drive, [(reached, True), *helpers], threads, stop)

    def resume(self, which: NDArray[np.bool_]) -> None:
        """Lets those tiles go on from their deadline, or from after their `trap`."""
        chosen = np.zeros(self.gangs * GANG, np.bool_)
        chosen[: self.count] = which
        masks = np.packbits(chosen, bitorder="little").view("<u4")
        for gang in np.flatnonzero(masks):
            lib.ipu_resume(self.chip, gang, masks[gang])

    def abandon(self) -> None:
        """Makes every tile idle, so that none goes on when its gang next runs."""
        lib.ipu_abandon(self.chip)

    @property
    def pcs(self) -> Integers:
        """Returns each context's PC as [tile, context], with 0 for an inactive worker."""
        return self._fields[lib.TILE_PC : lib.TILE_PC + CONTEXTS, : self.count].T

    def faults(self) -> Faults:
        fields = self._fields[:, : self.count]
        reason, context = fields[[lib.TILE_FAULT_REASON, lib.TILE_FAULT_CONTEXT]]
        addresses = fields[[lib.TILE_FAULT_ADDRESS, lib.TILE_CLASHING_ADDRESS]]
        pc, last_br = self.pcs[np.arange(self.count), context], fields[lib.TILE_LAST_BR]
        return Faults(reason, context, pc, addresses[0], addresses[1], last_br)

    @property
    def total_cycles(self) -> int:
        return int(self._fields[lib.TILE_CYCLES, ::GANG].sum())

    @property
    def ganged_cycles(self) -> int:
        """Returns how many of `total_cycles` ran in a group of several tiles."""
        return int(self._fields[lib.TILE_GANGED_CYCLES, ::GANG].sum())

    @property
    def ahead_cycles(self) -> int:
        """Returns how many of `total_cycles` ran ahead of the barrel."""
        return int(self._fields[lib.TILE_AHEAD_CYCLES, ::GANG].sum())

    @property
    def roll_backs(self) -> int:
        """Returns how often a gang has had to go back to a checkpoint."""
        return int(self._fields[lib.TILE_ROLL_BACKS, ::GANG].sum())
