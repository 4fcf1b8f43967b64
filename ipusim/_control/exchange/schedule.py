"""Defines a schedule: when each tile leaves the sync, and when it has sent and received all.

Its times count from the cycle at which the last tile of a sync group arrives.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._control.exchange.fabric import Fabric
from ipusim._control.steps import (
    DESTINATION,
    DESTINATION_ADDRESS,
    SIZE,
    SOURCE,
    SOURCE_ADDRESS,
    Integers,
)

# A tile and an address make one sort key. Addresses and sizes each fit in 20 bits.
ADDRESS_BITS = 21


class Schedule(NamedTuple):
    """A schedule lists the tiles that take part, by sync group, with their times and bytes.

    `groups` holds the bounds of the sets of tiles that wait for each other.
    """

    tiles: Integers
    groups: Integers
    release: Integers
    finish: Integers
    sent: Integers
    received: Integers
    code_bytes: Integers | None = None  # None if the exchange is modelled


class ExchangeCode(NamedTuple):
    """This is the code of one exchange. Tile t has `words[bounds[t] : bounds[t + 1]]`."""

    words: NDArray[np.uint32]
    bounds: Integers


def join_adjacent(moves: Integers) -> Integers:
    """Drops empty moves, and coalesces those that are contiguous at both ends."""
    moves = moves if moves[:, SIZE].all() else moves[moves[:, SIZE] != 0]
    if len(moves) < 2:
        return moves
    moves = moves.take(
        np.argsort(sort_key(moves[:, DESTINATION], moves[:, DESTINATION_ADDRESS])), axis=0
    )
    carries_on = np.diff(sort_key(moves[:, SOURCE], moves[:, SOURCE_ADDRESS])) == moves[:-1, SIZE]
    carries_on &= (
        np.diff(sort_key(moves[:, DESTINATION], moves[:, DESTINATION_ADDRESS])) == moves[:-1, SIZE]
    )
    if not carries_on.any():
        return moves
    first = np.flatnonzero(np.append(True, ~carries_on))
    joined = moves.take(first, axis=0)
    joined[:, SIZE] = np.add.reduceat(moves[:, SIZE], first)
    return joined


def schedule_sync(fabric: Fabric, tiles: Integers, external: bool) -> Schedule:
    """Schedules a sync of the zones that hold these tiles."""
    joined = np.full_like(tiles, tiles[0]) if external else tiles
    group, release = sync_groups(fabric, tiles, joined)
    nothing = np.zeros_like(release)
    return schedule_of(group, release, nothing, nothing, nothing)


def sync_groups(
    fabric: Fabric, sources: Integers, destinations: Integers
) -> tuple[Integers, Integers]:
    """Returns each tile's sync group (-1 for none) and delay. Zones that talk share a group."""
    pairs = np.bincount(fabric.zone[sources] * fabric.zones + fabric.zone[destinations])
    group = np.full(fabric.zones, -1)
    for pair in np.flatnonzero(pairs).tolist():
        ends = list(divmod(pair, fabric.zones))
        group[ends] = np.where(group[ends] < 0, ends, group[ends])
        group[group == group[ends[0]]] = group[ends[1]]
    delay = np.zeros(fabric.zones, np.int64)
    for label in set(group.tolist()) - {-1}:
        zones = np.flatnonzero(group == label)
        delay[zones] = fabric.external_sync_delay((zones // 2).tolist())
    return group[fabric.zone], fabric.sync_delay + delay[fabric.zone]


def schedule_of(
    group: Integers, release: Integers, finish: Integers, sent: Integers, received: Integers
) -> Schedule:
    """Makes a schedule of arrays that have an entry for every tile of the system."""
    tiles = np.flatnonzero(group >= 0)
    tiles = tiles[np.argsort(group[tiles], kind="stable")]
    groups = np.append(np.flatnonzero(changes(group[tiles])), len(tiles))
    finish = np.maximum(release, finish)
    return Schedule(tiles, groups, release[tiles], finish[tiles], sent[tiles], received[tiles])


def sort_key(owner: Integers, address: Integers) -> Integers:
    """Returns keys that order by owner and then by address."""
    return (owner << ADDRESS_BITS) + address


def changes(values: Integers) -> NDArray[np.bool_]:
    """Marks each value that differs from the one before."""
    return np.append(True, values[1:] != values[:-1])
