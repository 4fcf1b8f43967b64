"""Moves a plan's data into the tiles, and back out."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np

from ipusim._abi.contexts import CONTEXTS, SUPERVISOR
from ipusim._abi.stacks import Stacks
from ipusim._machine.tiles import NO_DEADLINE, Tiles
from ipusim._toolchain import Image
from ipusim._vertex.members import HostArray, Member
from ipusim._vertex.placement import Range, subtract
from ipusim._vertex.plan import Buffer, MemoryPlan

# Over all tiles. A larger Input is not read back, which would double the cost of loading it.
LARGEST_INPUT_READ_BACK = 1 << 20

_ZEROS = np.zeros(1, "<u4")
_SUPERVISOR_LEFTOVERS = (*(f"m{index}" for index in range(11)), "cccsload")
_WORKER_LEFTOVERS = (
    *(f"m{index}" for index in range(12)),
    *(f"a{index}" for index in range(8)),
    *(f"acc{index}" for index in range(32)),
    "tas",
)


def advise_use(tiles: Tiles, plan: MemoryPlan) -> None:
    """Tells the host which memory will be used. Once a page is touched, it is too late."""
    whole = [(tiles.target.memory_base, tiles.target.memory_end)]
    unused = subtract(whole, plan.claimed)
    for start, end in subtract(whole, unused):  # neighbouring buffers are now one range
        tiles.expect_use(start, end - start)


def load(tiles: Tiles, plan: MemoryPlan, pattern: np.ndarray | None, *, is_clean: bool) -> None:
    """Writes the state and the buffers. `is_clean` says that memory still holds only zeros."""
    fresh = [m for m in plan.members if m.field is not None and m.alias is None]
    buffers = [plan.buffers[member.name] for member in fresh]
    padding = subtract(plan.claimed, [buffer.extent for buffer in buffers if not buffer.nested])
    if pattern is not None:
        outputs = [plan.buffers[m.name].extent for m in fresh if m.field and not m.field.reads]
        fill(tiles, padding + outputs, pattern)
    elif not is_clean:
        # What an over-read finds must not depend on earlier runs.
        fill(tiles, padding, _ZEROS)
    for member in fresh:
        if member.field is not None and member.field.reads:
            buffer = plan.buffers[member.name]
            for row, piece in zip(buffer.rows, member.pieces, strict=True):
                if row.size:
                    tiles.write(buffer.address + row.offset, piece.as_bytes())
    states = plan.states if len(plan.states) > 1 else plan.states[0]
    for address, content in (*plan.tables, (plan.state_address, states)):
        if content.size:
            tiles.write(address, content)
    if pattern is not None:
        fill(tiles, plan.state_padding(), pattern)


def fill(tiles: Tiles, ranges: list[Range], pattern: np.ndarray) -> None:
    """Repeats the pattern's words over the ranges. A byte's value depends on its address alone."""
    data = pattern.view(np.uint8)
    for start, end in ranges:
        if len(pattern) == 1 and start % 4 == end % 4 == 0:
            tiles.fill(start, end - start, int(pattern[0]))
        else:
            tiles.write(start, data[np.arange(start, end) % len(data)])


def fill_inherited(tiles: Tiles, image: Image, stacks: Stacks, pattern: np.ndarray) -> None:
    """Fills what a vertex finds as the one before it left it: stacks, weights and registers."""
    fill(tiles, [(stacks.start, stacks.end)], pattern)
    # Only the supervisor can load weights.
    tiles.start(image.symbols["__ipusim_launch_fill"], 0, stacks.start)
    tiles.run(deadline=NO_DEADLINE, threads=tiles.threads)
    words = cycle(pattern.tolist())
    for context in range(len(CONTEXTS)):
        for name in _SUPERVISOR_LEFTOVERS if context == SUPERVISOR else _WORKER_LEFTOVERS:
            tiles.set(context, name, next(words))


def read_back(tiles: Tiles, plan: MemoryPlan, *, tile_axis: bool) -> dict[str, Any]:
    """Reads every field after the run. Fields that share a buffer share their arrays."""
    states = _read(tiles, plan.state_address, plan.state_size)
    owned = {member.name: member for member in plan.members if member.alias is None}
    values: dict[str, Any] = {}
    by_owner: dict[str, Any] = {}
    for member, offset in zip(plan.members, plan.offsets, strict=True):
        if member.field is None:
            (piece,) = member.pieces
            array = _typed(states[:, offset : offset + piece.size], piece.array.dtype, piece.shape)
            values[member.name] = array if tile_axis or piece.is_sharded else array[0]
            continue
        owner = plan.owners[member.name]
        if owner not in by_owner:
            buffer = plan.buffers[owner]
            is_large = buffer.size * tiles.count > LARGEST_INPUT_READ_BACK
            if is_large and not plan.is_written(member.name):
                given = owned.get(owner)
                by_owner[owner] = _as_given(given, tiles.count) if given and given.field else None
            else:
                by_owner[owner] = read_buffer(tiles, buffer, tile_axis=tile_axis)
        if by_owner[owner] is not None:
            values[member.name] = by_owner[owner]
    return values


def read_buffer(tiles: Tiles, buffer: Buffer, *, tile_axis: bool) -> Any:
    """Reads a buffer as an array, or as a list of them if it has rows."""
    data = _read(tiles, buffer.address, buffer.size)
    rows = [
        _typed(data[:, r.offset : r.offset + r.size], buffer.dtype, r.shape) for r in buffer.rows
    ]
    if not tile_axis and not buffer.is_sharded:
        rows = [row[0, ...] for row in rows]
    return rows if buffer.nested else rows[0]


def _read(tiles: Tiles, address: int, size: int) -> np.ndarray:
    return tiles.read(address, size) if size else np.empty((tiles.count, 0), np.uint8)


def _typed(data: np.ndarray, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    flat = np.ascontiguousarray(data).reshape(-1)
    return flat.view(dtype.newbyteorder("<")).reshape(len(data), *shape)


def _as_given(member: Member, count: int) -> Any:
    def view(piece: HostArray) -> np.ndarray:
        return np.broadcast_to(piece.array, (count, *piece.shape))

    return [view(piece) for piece in member.pieces] if member.nested else view(member.pieces[0])
