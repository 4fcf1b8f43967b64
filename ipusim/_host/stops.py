"""Finds out which tiles stopped short of the end of a launch, and why."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._encoding import decode, forms
from ipusim._machine.tiles import CAUSES, REASONS, SUPERVISOR, Status, Tiles
from ipusim._toolchain import Image

_LOCAL_SYNC_ZONE = 0
_SHOWN_TILE_RUNS = 6


class Stop(NamedTuple):
    """Records where and why one tile stopped."""

    cause: str
    tile: int
    context: int
    cycle: int
    pc: int
    reason: str
    addresses: tuple[int, ...] = ()  # the one at fault; in a conflict, both
    tiles: tuple[int, ...] = ()  # all that stopped in the same way
    others: int = 0  # how many stopped in another way
    details: tuple[str, ...] = ()  # further lines for its error


class Stopped(Exception):
    """Carries a Stop from the console or the exchange to the executor, which explains it."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.reason)
        self.stop = stop


def describe_tiles(tiles: tuple[int, ...]) -> str:
    """Lists the first few runs of some rising tile numbers, such as "0-3, 7"."""
    runs = np.split(tiles, np.flatnonzero(np.diff(tiles) != 1) + 1)
    shown = [f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs[:_SHOWN_TILE_RUNS]]
    if len(runs) > len(shown):
        shown.append("...")
    return ", ".join(shown)


def find_fault(tiles: Tiles, among: np.ndarray | bool = True) -> Stop | None:
    """Returns the stop of the first tile that has a hardware exception."""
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


def has_external_sync(image: Image, launcher_code: range) -> bool:
    """Says whether any code outside the launcher has a sync with other tiles."""
    start, code = image.segments[0]
    words = np.frombuffer(code, "<u4", len(code) // 4)
    sync = next(form for form in forms() if form.mnemonic == "sync")
    for index in np.flatnonzero(words & sync.mask == sync.match).tolist():
        instruction = decode(int(words[index]))
        is_external = instruction is not None and instruction.value("f") != _LOCAL_SYNC_ZONE
        if is_external and start + 4 * index not in launcher_code:
            return True
    return False


def find_external_sync(tiles: Tiles, launcher_code: range, among: np.ndarray | bool) -> Stop | None:
    """Returns the stop of the first tile that waits at an external sync outside the launcher."""
    pcs = tiles.pcs[:, SUPERVISOR]
    in_launcher = (launcher_code.start <= pcs) & (pcs < launcher_code.stop)
    waiting = (tiles.status == Status.SYNCED) & among & ~in_launcher
    if not waiting.any():
        return None
    reason = (
        "this sync is not simulated: a vertex may use sync 0 for its workers, sync 3 for the chip,"
        " and sync 1 after sans"
    )
    if tiles.ports is None:
        reason = (
            f"a vertex cannot sync with other tiles on {tiles.target.name}, whose routes are not"
            " known: only sync 0 is simulated. Use a graph to exchange data"
        )
    return _stop_of(
        tiles, waiting & (pcs == pcs[waiting.argmax()]), "unsupported", reason, SUPERVISOR
    )


def find_timeout(tiles: Tiles, max_cycles: int | None) -> Stop | None:
    """Returns the stop of the first tile that reached its deadline, at its first busy context."""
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
