"""Schedules an exchange on Mk2's real routes, and makes its code. The work is done in the core."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ipusim._control.exchange.fabric import WORD_BYTES, Fabric
from ipusim._control.exchange.schedule import (
    ADDRESS_BITS,
    ExchangeCode,
    Schedule,
    join_adjacent,
    schedule_of,
    sort_key,
    sync_groups,
)
from ipusim._control.steps import DESTINATION, SIZE, SOURCE, SOURCE_ADDRESS, Integers
from ipusim._machine.core import ffi, lib
from ipusim._machine.exchange import code_origin

# Moves up to this size count as being of one size.
_SHORT_BYTES = 256


def schedule_routed(fabric: Fabric, moves: Integers) -> Schedule:
    """Schedules moves that stay on their chips, and that `join_adjacent` has put in order."""
    group, release = sync_groups(fabric, moves[:, SOURCE], moves[:, DESTINATION])
    with _timetables(fabric, moves) as timetables:
        cycles, sent, received, code = _totals(timetables, fabric.system.tiles)
    schedule = schedule_of(
        group, release, release + cycles, sent * WORD_BYTES, received * WORD_BYTES
    )
    return schedule._replace(code_bytes=code[schedule.tiles] * WORD_BYTES)


def emit_code(fabric: Fabric, moves: Integers) -> ExchangeCode:
    """Returns the code that follows the schedule of these moves, which may be in any order."""
    with _timetables(fabric, join_adjacent(moves)) as timetables:
        *_, lengths = _totals(timetables, fabric.system.tiles)
        bounds = np.append(0, np.cumsum(lengths))
        words = np.empty(bounds[-1], np.uint32)
        first = ffi.from_buffer("uint32_t[]", words)
        for tile in np.flatnonzero(lengths).tolist():
            lib.ipu_emit_exchange(timetables, tile, first + int(bounds[tile]))
    return ExchangeCode(words, bounds)


@contextmanager
def _timetables(fabric: Fabric, moves: Integers) -> Iterator[Any]:
    system, count = fabric.system, len(moves)
    # Only moves of about one size share a multicast, so those are brought together.
    _, magnitude = np.frexp(np.maximum(moves[:, SIZE], _SHORT_BYTES) - 1)
    senders = moves[:, SOURCE] * ADDRESS_BITS + magnitude
    order = np.argsort(sort_key(senders, moves[:, SOURCE_ADDRESS]), kind="stable")
    timetables = lib.ipu_schedule(
        ffi.from_buffer("Move[]", np.ascontiguousarray(moves, np.int32)),
        ffi.from_buffer("int64_t[]", order),
        count,
        system.tiles,
        system.tiles_per_ipu,
        system.target.interleaved_base,
        code_origin(system.target),
    )
    if not timetables:
        raise MemoryError("there is no memory to schedule an exchange")
    try:
        yield timetables
    finally:
        lib.ipu_free_schedule(timetables)


def _totals(timetables: Any, tiles: int) -> Integers:
    """Returns the cycles, words sent, words received and words of code, each for every tile."""
    totals = np.empty((tiles, 4), np.int64)
    lib.ipu_schedule_totals(timetables, ffi.from_buffer("PortTotals[]", totals))
    return totals.T
