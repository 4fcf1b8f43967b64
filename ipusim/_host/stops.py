"""Finds out which tiles stopped short of the end of a launch, and why."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ipusim._machine.tiles import CAUSES, REASONS, SUPERVISOR, Status, Tiles


class Stop(NamedTuple):
    """One tile's reason for stopping."""

    cause: str
    tile: int
    context: int
    cycle: int
    pc: int
    reason: str
    addresses: tuple[int, ...] = ()  # the one at fault; in a conflict, both
    tiles: tuple[int, ...] = ()  # all that stopped in the same way
    others: int = 0  # how many stopped in another way


class Stopped(Exception):
    """Carries a Stop to whoever knows the names of the buffers."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.reason)
        self.stop = stop


def find_fault(tiles: Tiles, among: np.ndarray | bool = True) -> Stop | None:
    """The hardware exception of the first tile that has one."""
    faulted = (tiles.status == Status.FAULTED) & among
    if not faulted.any():
        return None
    faults, tile = tiles.faults(), int(faulted.argmax())
    alike = faulted & (faults.reason == faults.reason[tile]) & (faults.pc == faults.pc[tile])
    cause = CAUSES[faults.reason[tile]]
    addresses = int(faults.address[tile]), int(faults.other_address[tile])
    return Stop(
        cause=cause,
        tile=tile,
        context=int(faults.context[tile]),
        cycle=int(tiles.clock[tile]),
        pc=int(faults.pc[tile]),
        reason=REASONS[faults.reason[tile]],
        addresses=tuple(address for address in addresses if address >= 0),
        tiles=tuple(np.flatnonzero(alike).tolist()),
        others=int(faulted.sum() - alike.sum()),
    )


def find_stray_sync(tiles: Tiles, own_code: Collection[int]) -> Stop | None:
    """A tile that waits at a sync between tiles outside `own_code`, a range of addresses."""
    pcs = tiles.pcs[:, SUPERVISOR]
    synced = tiles.status == Status.SYNCED
    strays = [pc for pc in dict.fromkeys(pcs[synced].tolist()) if pc not in own_code]
    if not strays:
        return None
    reason = (
        "a vertex cannot sync with other tiles: only the local sync, sync 0, is simulated."
        " Use a graph to exchange data"
    )
    return _stop_of(tiles, synced & (pcs == strays[0]), "unsupported", reason, SUPERVISOR)


def find_timeout(tiles: Tiles, max_cycles: int | None) -> Stop | None:
    """The first tile that reached its deadline, at the place of its first busy worker."""
    late = tiles.status == Status.TIMED_OUT
    if not late.any():
        return None
    context = int((tiles.pcs[late.argmax()] != 0).argmax())
    limit = f"after {max_cycles:,} cycles" if max_cycles else "at the cycle limit"
    reason = f"still running {limit}; if this is no endless loop, raise max_cycles"
    return _stop_of(tiles, late, "cycle_limit", reason, context)


def _stop_of(tiles: Tiles, which: np.ndarray, cause: str, reason: str, context: int) -> Stop:
    alike = tuple(np.flatnonzero(which).tolist())
    tile = alike[0]
    cycle, pc = int(tiles.clock[tile]), int(tiles.pcs[tile, context])
    return Stop(cause, tile, context, cycle, pc, reason, tiles=alike)
