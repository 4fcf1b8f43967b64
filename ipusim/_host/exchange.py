"""Serves the exchanges that vertices make: delivers their words and completes their syncs."""

from __future__ import annotations

import numpy as np

from ipusim._control.exchange.fabric import Fabric
from ipusim._encoding import timing
from ipusim._host.mishaps import explain_mishap
from ipusim._host.stops import Stop, Stopped, describe_tiles
from ipusim._machine.tiles import SUPERVISOR, Status, Tiles


def serve_exchange(tiles: Tiles, fabric: Fabric) -> bool:
    """Lets tiles that wait for the exchange go on, and says whether any did. Raises Stopped.

    Every tile must have stopped, other than at its deadline.
    """
    ports = tiles.ports
    assert ports is not None
    if mishap := ports.deliver(fabric.system.tiles_per_ipu):
        raise Stopped(explain_mishap(mishap, tiles, fabric.system.tiles_per_ipu))
    served = tiles.status == Status.AWAITS_DELIVERY
    if served.any():
        ports.release(served, tiles.clock)
        return True
    waiting = tiles.status >= Status.AT_BARRIER
    for zone in np.unique(fabric.zone[waiting]).tolist():
        _complete_syncs(tiles, fabric, fabric.zone == zone)
    return bool(waiting.any())


def _complete_syncs(tiles: Tiles, fabric: Fabric, zone: np.ndarray) -> None:
    """Completes the next sync of a zone, or as many as all of its tiles sit out."""
    ports = tiles.ports
    assert ports is not None
    sits_out = zone & (ports.syncs_to_sit_out > 0)
    joins = zone & ~sits_out & (tiles.status == Status.AT_BARRIER)
    if (absent := zone & ~sits_out & ~joins).any():
        raise Stopped(_never_syncs(tiles, absent, zone & (tiles.status >= Status.AT_BARRIER)))
    syncs = 1 if joins.any() else int(ports.syncs_to_sit_out[zone].min())
    last_arrival = np.where(joins, tiles.clock, ports.sans_cycle)[zone].max()
    released = last_arrival + (syncs - 1) * fabric.sync_delay[zone].max() + fabric.sync_delay
    ports.syncs_to_sit_out[sits_out] -= syncs
    ports.sans_cycle[sits_out] = released[sits_out]
    has_sat_out = sits_out & (ports.syncs_to_sit_out == 0) & (tiles.status == Status.SITS_OUT)
    ports.release(joins | has_sat_out, np.maximum(released, tiles.clock + timing()["sync_resume"]))


def _never_syncs(tiles: Tiles, absent: np.ndarray, waiting: np.ndarray) -> Stop:
    """Returns the stop of the first absent tile, at the sync where the others wait for it."""
    missing, waiter = tuple(np.flatnonzero(absent).tolist()), int(waiting.argmax())
    reason = (
        f"tile {missing[0]} never reaches this sync, so tile {waiter} would wait for ever;"
        " every tile of the chip must run sync 3, or sit it out with sans"
    )
    pc, cycle = int(tiles.pcs[waiter, SUPERVISOR]), int(tiles.clock[waiter])
    absentees = f"tiles that never reach it: {describe_tiles(missing)}"
    return Stop("exchange", waiter, SUPERVISOR, cycle, pc, reason, (), (waiter,), 0, (absentees,))
