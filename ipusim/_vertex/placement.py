"""Chooses addresses for a launch's buffers. Every tile gets the same ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ipusim._abi.memory import READ_AHEAD_BYTES, element_bounds
from ipusim._base.arithmetic import round_up
from ipusim._base.errors import UsageError
from ipusim._base.target import BANK_BYTES, Target
from ipusim._host.modes import random_words

Range = tuple[int, int]


class Block(NamedTuple):
    """Bytes that need a place."""

    name: str
    size: int
    align: int
    lowest: int
    limit: int  # it must start below this
    apart: frozenset[str] = frozenset()  # blocks with which it may share no memory element
    pinned: int | None = None


class Placement(NamedTuple):
    addresses: dict[str, int]
    claimed: list[Range]  # the free memory that the blocks and their padding took


class NoRoom(Exception):
    def __init__(self, block: Block) -> None:
        super().__init__(block.name)
        self.block = block


def place(
    blocks: Sequence[Block],
    free: Sequence[Range],
    standing: dict[str, Range],
    target: Target,
    hostile_seed: int | None,
) -> Placement:
    """Places the blocks in `free`, around the buffers already `standing`. Raises NoRoom."""
    if hostile_seed is not None:
        try:
            memory = _Memory(free, standing, target, READ_AHEAD_BYTES)
            return _place_hostile(blocks, memory, hostile_seed)
        except NoRoom:
            pass
    try:
        memory = _Memory(free, standing, target, READ_AHEAD_BYTES)
        for block in _by_urgency(blocks, target):
            memory.add(block)
    except NoRoom:
        # Memory is short: drop the padding, and keep the free part in one piece.
        memory = _Memory(free, standing, target, 0)
        for block in _by_urgency(sorted(blocks, key=lambda b: (-b.align, -b.size)), target):
            memory.add(block, from_top=block.lowest > target.memory_base)
    return memory.placement


def subtract(free: Iterable[Range], taken: Iterable[Range]) -> list[Range]:
    left = list(free)
    for start, end in taken:
        sides = [side for a, b in left for side in ((a, min(b, start)), (max(a, end), b))]
        left = [(a, b) for a, b in sides if a < b] if start < end else left
    return left


def whole_words(start: int, end: int) -> Range:
    return start & ~3, round_up(end, 4)


class _Memory:
    def __init__(
        self, free: Sequence[Range], standing: dict[str, Range], target: Target, padding: int
    ) -> None:
        self.target = target
        self.placement = Placement({}, [])
        self._free = subtract(free, [whole_words(*extent) for extent in standing.values()])
        self._extents = dict(standing)
        self._padding = padding

    def add(
        self, block: Block, *, from_top: bool = False, floor: int = 0, exact: bool = False
    ) -> None:
        """Takes the first place that fits. With `exact`, it is no more aligned than declared."""
        if block.pinned is not None:
            self._require_apart(block, block.pinned)
            self._take(block, block.pinned)
            return
        near = [self._extents[name] for name in block.apart if name in self._extents]
        gaps = subtract(self._free, [element_bounds(self.target, *extent) for extent in near])
        room = round_up(max(block.size, 1), 4) + self._padding
        for start, end in reversed(gaps) if from_top else gaps:
            address = round_up(max(start, block.lowest, floor), block.align)
            if from_top:
                last = min(end - room, block.limit - 1)
                address = max(address, last - last % max(block.align, 4))
            if exact and address % (2 * block.align) == 0:
                address += block.align
            if (address & ~3) + room + 4 * (address % 4 > 0) <= end and address < block.limit:
                self._take(block, address)
                return
        raise NoRoom(block)

    def _take(self, block: Block, address: int) -> None:
        start, end = whole_words(address, address + max(block.size, 1))
        end += self._padding
        overlaps = [(max(a, start), min(b, end)) for a, b in self._free]
        self.placement.claimed.extend((a, b) for a, b in overlaps if a < b)
        self.placement.addresses[block.name] = address
        self._free = subtract(self._free, [(start, end)])
        self._extents[block.name] = (address, end)

    def _require_apart(self, block: Block, address: int) -> None:
        low, high = element_bounds(self.target, address, address + block.size)
        for name in sorted(block.apart & self._extents.keys()):
            start, end = self._extents[name]
            end -= self._padding if name in self.placement.addresses else 0
            if start < high and low < end:
                raise UsageError(
                    f"fields {block.name!r} and {name!r} must be apart, but their addresses"
                    f" {address:#x} and {start:#x} put them in one memory element"
                )


def _by_urgency(blocks: Sequence[Block], target: Target) -> list[Block]:
    """Pinned blocks, then those with a short reach, then the interleaved, then the rest."""
    return sorted(blocks, key=lambda b: (b.pinned is None, b.limit, b.lowest == target.memory_base))


def _place_hostile(blocks: Sequence[Block], memory: _Memory, seed: int) -> Placement:
    """Crowds the blocks into one element in a random order, each with its least alignment.

    A block that need not be interleaved is kept out of interleaved memory, except that for half
    the seeds it joins the blocks that must be there.
    """
    target = memory.target
    joins, bank, *keys = random_words(seed, len(blocks) + 2).tolist()
    shuffled = [block for _, block in sorted(zip(keys, blocks, strict=True), key=lambda p: p[0])]
    pins = [block.pinned for block in blocks if block.pinned is not None]
    spare = (
        target.interleaved_base
        - target.memory_base
        - sum(b.size + READ_AHEAD_BYTES for b in blocks)
    )
    if pins:
        floor = element_bounds(target, pins[joins % len(pins)], 0)[0]
    elif joins % 2 and any(block.lowest > target.memory_base for block in blocks):
        floor = target.interleaved_base
    else:
        banks = max(1, spare // BANK_BYTES // 2)
        floor = target.memory_base + (1 + bank % banks) * BANK_BYTES
    for block in _by_urgency(shuffled, target):
        try:
            memory.add(block, floor=floor, exact=True)
        except NoRoom:
            memory.add(block, exact=True)
    return memory.placement
