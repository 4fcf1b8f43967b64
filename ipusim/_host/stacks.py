"""Sizes and installs the stacks, and compares their use with what the code declares."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ipusim._abi.contexts import SUPERVISOR
from ipusim._abi.stacks import MAX_STACK_BYTES, Stacks
from ipusim._base.arguments import is_integer
from ipusim._base.arithmetic import round_up
from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS
from ipusim._machine.tiles import Tiles
from ipusim._toolchain import Image, Program, StackSize, units_of

_MIN_DEFAULT_BYTES, _MAX_DEFAULT_BYTES = 1024, 16384
_LIKELY_CALL_DEPTH = 8
_RUNTIME_FRAME_BYTES = 256


def stack_bytes(asked: int | None, programs: Iterable[Program]) -> int:
    """Returns the size of each stack: what was asked, or room for the largest declared frames."""
    if asked is None:
        frames = sorted(s.size for p in programs for unit in units_of(p) for s in unit.stack_sizes)
        likely = sum(frames[-_LIKELY_CALL_DEPTH:]) + _RUNTIME_FRAME_BYTES
        return min(max(round_up(likely, 8), _MIN_DEFAULT_BYTES), _MAX_DEFAULT_BYTES)
    if not is_integer(asked) or not 0 <= asked <= MAX_STACK_BYTES:
        raise UsageError(
            f"the stack size must be from 0 to {MAX_STACK_BYTES:,} bytes, not {asked!r}"
        )
    return round_up(int(asked), 8)


def install_stacks(tiles: Tiles, stacks: Stacks) -> None:
    """Sets each worker's $WORKER_BASE and the supervisor's $sp."""
    for worker in range(WORKERS):
        tiles.set(worker, "m12", stacks.base(worker))
    tiles.set(SUPERVISOR, "m11", stacks.base(SUPERVISOR))


def stack_limit(image: Image, stacks: Stacks, entry: str, kind: str) -> tuple[int, int]:
    """Returns the contexts, as a mask, that an entry's DEF_STACK_USAGE binds, and its bytes.

    On the chip that declaration sizes the stack, unless the user has chosen a size.
    """
    sizes = [each.size for each in _declarations(image, entry) if each.includes_callees]
    if stacks.is_chosen or not sizes:
        return 0, 0
    contexts = 1 << SUPERVISOR if kind == "supervisor" else (1 << WORKERS) - 1
    return contexts, min(max(sizes), stacks.size)


def stack_notes(depths: np.ndarray, image: Image, entries: Sequence[str], size: int) -> list[str]:
    """Returns a note on the deepest use of the stacks, beside the most that an entry declares."""
    declared = [(entry, each) for entry in entries for each in _declarations(image, entry)[:1]]
    workers, supervisor = int(depths[:, :SUPERVISOR].max()), int(depths[:, SUPERVISOR].max())
    if not (workers or supervisor or declared):
        return []
    note = f"the deepest use of a stack was {workers:,} of {size:,} bytes in a worker"
    if supervisor:
        note += f" and {supervisor:,} in the supervisor"
    if declared:
        entry, largest = max(declared, key=lambda pair: pair[1].size)
        info = image.locate(image.symbols[entry])
        note += (
            f"; {info.function if info and info.origin.is_cpp else entry} declares {largest.size:,}"
        )
        if not largest.includes_callees:
            note += " for its own frame"
    return [note]


def _declarations(image: Image, entry: str) -> list[StackSize]:
    address = image.symbols[entry]
    placed = image.section_at(address)
    if placed is None:
        return []
    return [
        declaration
        for declaration in placed.unit.stack_sizes
        if placed.unit.sections[declaration.section] is placed.section
        and (declaration.whole_section or placed.address + declaration.offset == address)
    ]
