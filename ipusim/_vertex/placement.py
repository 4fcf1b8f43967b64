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


class AllocationRequest(NamedTuple):
    """Asks for a range of bytes, and lists its allocation constraints."""

    name: str
    size: int
    align: int
    lowest: int
    limit: int  # it must start below this
    apart: frozenset[str] = frozenset()  # requests with which it may share no memory element
    pinned: int | None = None


class Placement(NamedTuple):
    """Holds the address that each request was given."""

    addresses: dict[str, int]
    claimed: list[Range]  # the free memory that the requests and their padding took


class NoRoom(Exception):
    """Names the request that could not be met."""

    def __init__(self, request: AllocationRequest) -> None:
        super().__init__(request.name)
        self.request = request


def place(
    requests: Sequence[AllocationRequest],
    free: Sequence[Range],
    resident: dict[str, Range],
    target: Target,
    hostile_seed: int | None,
) -> Placement:
    """Places the requests in `free`, around the `resident` buffers. Raises NoRoom."""
    if hostile_seed is not None:
        try:
            allocator = _FirstFit(free, resident, target, READ_AHEAD_BYTES)
            return _place_hostile(requests, allocator, hostile_seed)
        except NoRoom:
            pass
    try:
        allocator = _FirstFit(free, resident, target, READ_AHEAD_BYTES)
        for request in _by_priority(requests, target):
            allocator.add(request)
    except NoRoom:
        # Memory is short: drop the padding, and keep the free part in one piece.
        allocator = _FirstFit(free, resident, target, 0)
        for request in _by_priority(sorted(requests, key=lambda b: (-b.align, -b.size)), target):
            allocator.add(request, from_top=request.lowest > target.memory_base)
    return allocator.placement


def subtract(free: Iterable[Range], taken: Iterable[Range]) -> list[Range]:
    """Returns the parts of the `free` ranges that no `taken` range covers."""
    left = list(free)
    for start, end in taken:
        if start >= end:
            continue
        sides = [side for a, b in left for side in ((a, min(b, start)), (max(a, end), b))]
        left = [(a, b) for a, b in sides if a < b]
    return left


def whole_words(start: int, end: int) -> Range:
    """Widens a range to whole 32-bit words."""
    return start & ~3, round_up(end, 4)


class _FirstFit:
    """Allocates by first fit, leaving `padding` bytes after each buffer."""

    def __init__(
        self, free: Sequence[Range], resident: dict[str, Range], target: Target, padding: int
    ) -> None:
        self.target = target
        self.placement = Placement({}, [])
        self._free = subtract(free, [whole_words(*extent) for extent in resident.values()])
        self._extents = dict(resident)
        self._padding = padding

    def add(
        self,
        request: AllocationRequest,
        *,
        from_top: bool = False,
        floor: int = 0,
        exact: bool = False,
    ) -> None:
        """Takes the first place that fits. With `exact`, it is no more aligned than declared."""
        if request.pinned is not None:
            self._require_apart(request, request.pinned)
            self._take(request, request.pinned)
            return
        near = [self._extents[name] for name in request.apart if name in self._extents]
        gaps = subtract(self._free, [element_bounds(self.target, *extent) for extent in near])
        room = round_up(max(request.size, 1), 4) + self._padding
        for start, end in reversed(gaps) if from_top else gaps:
            address = round_up(max(start, request.lowest, floor), request.align)
            if from_top:
                last = min(end - room, request.limit - 1)
                address = max(address, last - last % max(request.align, 4))
            if exact and address % (2 * request.align) == 0:
                address += request.align
            if round_up(address, 4) + room <= end and address < request.limit:
                self._take(request, address)
                return
        raise NoRoom(request)

    def _take(self, request: AllocationRequest, address: int) -> None:
        start, end = whole_words(address, address + max(request.size, 1))
        end += self._padding
        overlaps = [(max(a, start), min(b, end)) for a, b in self._free]
        self.placement.claimed.extend((a, b) for a, b in overlaps if a < b)
        self.placement.addresses[request.name] = address
        self._free = subtract(self._free, [(start, end)])
        self._extents[request.name] = (address, end)

    def _require_apart(self, request: AllocationRequest, address: int) -> None:
        low, high = element_bounds(self.target, address, address + request.size)
        for name in sorted(request.apart & self._extents.keys()):
            start, end = self._extents[name]
            end -= self._padding if name in self.placement.addresses else 0
            if start < high and low < end:
                raise UsageError(
                    f"fields {request.name!r} and {name!r} must be apart, but their addresses"
                    f" {address:#x} and {start:#x} put them in one memory element"
                )


def _by_priority(requests: Sequence[AllocationRequest], target: Target) -> list[AllocationRequest]:
    """Puts pinned requests first, then those with a short reach, then the interleaved."""
    return sorted(
        requests, key=lambda b: (b.pinned is None, b.limit, b.lowest == target.memory_base)
    )


def _place_hostile(
    requests: Sequence[AllocationRequest], allocator: _FirstFit, seed: int
) -> Placement:
    """Crowds the buffers into one element in a random order, each with its least alignment.

    One that need not be interleaved is kept out of interleaved memory, except that for half
    the seeds it joins those that must be there.
    """
    target = allocator.target
    joins, bank, *keys = random_words(seed, len(requests) + 2).tolist()
    shuffled = [
        request for _, request in sorted(zip(keys, requests, strict=True), key=lambda p: p[0])
    ]
    pins = [request.pinned for request in requests if request.pinned is not None]
    spare = (
        target.interleaved_base
        - target.memory_base
        - sum(b.size + READ_AHEAD_BYTES for b in requests)
    )
    if pins:
        floor = element_bounds(target, pins[joins % len(pins)], 0)[0]
    elif joins % 2 and any(request.lowest > target.memory_base for request in requests):
        floor = target.interleaved_base
    else:
        banks = max(1, spare // BANK_BYTES // 2)
        floor = target.memory_base + (1 + bank % banks) * BANK_BYTES
    for request in _by_priority(shuffled, target):
        try:
            allocator.add(request, floor=floor, exact=True)
        except NoRoom:
            allocator.add(request, exact=True)
    return allocator.placement
