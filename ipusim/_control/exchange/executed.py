"""Runs the code of a scheduled exchange on the tiles.

The code is an overlay. It is loaded just before it runs, into executable banks in which the
exchange moves nothing, and what lay there is put back afterwards. So a graph has the same
addresses, and the same cycles, whether its exchanges are executed or not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import BANK_BYTES, Target
from ipusim._control.exchange.fabric import WORD_BYTES, Fabric
from ipusim._control.exchange.routed import emit_code
from ipusim._control.steps import Integers
from ipusim._machine.core import ffi, lib
from ipusim._machine.exchange import code_origin
from ipusim._machine.tiles import NO_DEADLINE, SUPERVISOR, Status, Tiles

# The supervisor fetches this far ahead of the instruction that it issues.
_FETCH_BYTES = 64
_BASES = ("incoming_base", "outgoing_base")


class Overlay(NamedTuple):
    """An overlay is an exchange's code, with the span of memory that it takes on each tile."""

    spans: Integers
    code: np.ndarray


def place_overlay(fabric: Fabric, moves: Integers) -> Overlay | None:
    """Makes the code for some moves, and finds it a place. Returns None if there is none."""
    _, source_address, _, destination_address, size = moves.T
    if ((source_address | destination_address | size) % WORD_BYTES).any():
        return None
    words, bounds = emit_code(fabric, moves)
    tiles = np.flatnonzero(np.diff(bounds))
    sizes = np.diff(bounds)[tiles] * WORD_BYTES
    target = fabric.system.target
    is_used = _banks_in_use(target, fabric.system.tiles, moves)[tiles]
    banks = np.arange(is_used.shape[1])
    last_used = np.maximum.accumulate(np.where(is_used, banks, -1), axis=1)
    needed = ceil_div(sizes + _FETCH_BYTES, BANK_BYTES)
    fits = banks - last_used >= needed[:, None]
    if not fits.any(axis=1).all():
        return None
    addresses = target.memory_base + (fits.argmax(axis=1) + 1 - needed) * BANK_BYTES
    spans = np.stack([tiles, addresses, sizes, bounds[tiles] * WORD_BYTES], axis=1)
    return Overlay(spans, words.view(np.uint8))


def run_overlay(
    tiles: Tiles, fabric: Fabric, overlay: Overlay, enabled: np.ndarray, threads: int | None
) -> Integers:
    """Runs the code on the enabled tiles, and returns each one's cycles after the sync."""
    spans, ports = overlay.spans[enabled[overlay.spans[:, 0]]], tiles.ports
    assert ports is not None
    pcs = np.zeros(tiles.count, np.int64)
    pcs[spans[:, 0]] = spans[:, 1]
    covered = np.empty_like(overlay.code)
    bases = {name: tiles.get(SUPERVISOR, name) for name in _BASES}
    deadline, watch = tiles.deadline.copy(), tiles.chip.watch
    # The tools know code by its address, and would take the overlay for what it covers.
    tiles.chip.watch = ffi.NULL
    tiles.read_spans(spans, covered)
    try:
        tiles.write_spans(spans, overlay.code)
        for name in _BASES:
            tiles.set(SUPERVISOR, name, code_origin(tiles.target))
        tiles.start(pcs)
        tiles.run(deadline=NO_DEADLINE, threads=threads)
        ports.release(pcs > 0, fabric.sync_delay)
        tiles.run(deadline=NO_DEADLINE, threads=threads)
        mishap = ports.deliver(fabric.system.tiles_per_ipu)
        if mishap or (tiles.status[pcs > 0] != Status.SYNCED).any():
            raise RuntimeError(f"the compiler's exchange code has failed: {mishap}")
        return np.where(pcs > 0, tiles.clock - fabric.sync_delay, 0)
    finally:
        tiles.abandon()
        tiles.write_spans(spans, covered)
        for name, values in bases.items():
            tiles.set(SUPERVISOR, name, values)
        tiles.deadline[:], tiles.chip.watch = deadline, watch


def follow_moves(tiles: Tiles, moves: np.ndarray) -> None:
    """Tells the sanitizer, if there is one, which bytes an overlay has moved."""
    if tiles.chip.watch:
        lib.ipu_watch_move(tiles.chip, ffi.from_buffer("Move[]", moves), len(moves))


def _banks_in_use(target: Target, tiles: int, moves: Integers) -> np.ndarray:
    """Returns whether the moves touch each executable bank, as [tile, bank]."""
    source, source_address, destination, destination_address, size = moves.T
    banks = ceil_div(target.memory_bytes, BANK_BYTES) + 1
    changes = np.zeros(tiles * banks, np.int64)
    for tile, address in ((source, source_address), (destination, destination_address)):
        start = address - target.memory_base
        changes += np.bincount(tile * banks + start // BANK_BYTES, minlength=len(changes))
        end = ceil_div(start + size, BANK_BYTES)
        changes -= np.bincount(tile * banks + end, minlength=len(changes))
    executable = (target.interleaved_base - target.memory_base) // BANK_BYTES
    return np.cumsum(changes.reshape(tiles, banks), axis=1)[:, :executable] > 0
