"""Binds the core's exchange: Mk2's routes, and the ports that join tiles to the fabric."""

from __future__ import annotations

import weakref
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._base.arguments import check_count
from ipusim._base.target import ARCHITECTURES, Target
from ipusim._machine.core import GANG, ffi, lib

Integers = NDArray[np.int64]

FABRIC_TILES: int = lib.FABRIC_TILES
NO_SOURCE: int = lib.NO_SOURCE
# The addresses in exchange instructions span this many bytes.
REACH_BYTES = 1 << 20


def has_routes(target: Target) -> bool:
    """Says whether a chip has Mk2's exchange. One with fewer tiles has the first of its routes."""
    is_mk2 = ARCHITECTURES[target.architecture].fabric == "mk2"
    return is_mk2 and target.tiles <= FABRIC_TILES and target.memory_bytes <= REACH_BYTES


def code_origin(target: Target) -> int:
    """Returns what the base registers hold for the compiler's code, so that it reaches all."""
    return 0 if target.memory_end <= REACH_BYTES else target.memory_base


class Route(NamedTuple):
    """A route says how exchange code reaches one tile of a Mk2 chip from another.

    source: the sender's physical number, which the receiver selects.
    direction: the last operand of the sender's `send`.
    select, store: a word that is sent in the sender's cycle t needs the source selected in the
        receiver's cycle t + select, and lands where the pointer stands in its cycle t + store.
    """

    source: int
    direction: int
    select: int
    store: int


def route(sender: int, receiver: int) -> Route:
    """Returns the route between two tiles of a Mk2 chip, which are given by logical number."""
    sender = check_count(sender, "the sender", 0, FABRIC_TILES - 1)
    receiver = check_count(receiver, "the receiver", 0, FABRIC_TILES - 1)
    found = lib.ipu_route(sender, receiver)
    return Route(found.source, found.direction, found.select, found.store)


@cache
def physical_tiles() -> NDArray[np.uint32]:
    """Returns the physical number of each of a chip's logical tiles."""
    numbers = np.empty(FABRIC_TILES, np.uint32)
    lib.ipu_physical_tiles(ffi.from_buffer("uint32_t[]", numbers))
    return numbers


class EventKind(IntEnum):
    SEND = lib.PORT_SEND
    SELECT = lib.PORT_SELECT
    POINT = lib.PORT_POINT


class PortEvent(NamedTuple):
    """A port event is one effect of an exchange instruction, in cycles after the sync."""

    kind: int
    cycle: int
    pc: int
    value: int  # the address of the first word sent, the source, or the receive pointer
    words: int


class MishapKind(IntEnum):
    NO_SUCH_SOURCE = lib.MISHAP_NO_SUCH_SOURCE
    NOTHING_SENT = lib.MISHAP_NOTHING_SENT
    WRONG_DIRECTION = lib.MISHAP_WRONG_DIRECTION
    NO_POINTER = lib.MISHAP_NO_POINTER
    UNMAPPED = lib.MISHAP_UNMAPPED
    BANK_CLASH = lib.MISHAP_BANK_CLASH
    FETCH_CLASH = lib.MISHAP_FETCH_CLASH
    LEFT_EARLY = lib.MISHAP_LEFT_EARLY


class Mishap(NamedTuple):
    """A mishap is the first point of an exchange at which the chip would go wrong."""

    kind: int
    tile: int
    cycle: int  # after the sync
    pc: int
    address: int
    other_address: int
    sender: int
    selection: int  # which of the tile's events chose the source


class Ports:
    """The ports hold what the tiles' exchange instructions have done, until it is delivered.

    `syncs_to_sit_out` and `sans_cycle` are live: the core's `sans` sets them.
    """

    def __init__(self, chip: Any, fields: Integers) -> None:
        self._chip = chip
        self._ports = chip.ports = ffi.new("Port[]", chip.tiles)
        weakref.finalize(self, _free_events, chip, self._ports).atexit = False
        self.syncs_to_sit_out: Integers = fields[lib.TILE_SYNCS_TO_SIT_OUT]
        self.sans_cycle: Integers = fields[lib.TILE_SANS_CYCLE]

    def reset(self) -> None:
        """Forgets the exchange that a run may have left unfinished."""
        self.syncs_to_sit_out[:] = 0
        if self._chip.traffic:
            lib.ipu_clear_ports(self._chip)

    def deliver(self, chip_tiles: int) -> Mishap | None:
        """Moves the words that the stopped tiles have sent. After a mishap the events are kept."""
        if not self._chip.traffic:
            return None
        found = ffi.new("Mishap *")
        for first in range(0, self._chip.tiles, chip_tiles):
            tiles = min(chip_tiles, self._chip.tiles - first)
            if not lib.ipu_deliver(self._chip, first, tiles, found):
                raise MemoryError("there is no memory to run the exchange")
            if found.kind:
                return Mishap(*(getattr(found, field) for field in Mishap._fields))
        lib.ipu_clear_ports(self._chip)
        return None

    def release(self, which: NDArray[np.bool_], cycles: Integers) -> None:
        """Lets some of the tiles that wait for the exchange go on, each at its cycle."""
        padded = np.full(self._chip.gangs * GANG, -1, np.int64)
        padded[: len(which)] = np.where(which, cycles, -1)
        lib.ipu_release(self._chip, ffi.from_buffer("int64_t[]", padded))

    def origin(self, tile: int) -> int:
        """Returns a tile's clock in the first cycle after the sync."""
        return int(self._ports[tile].origin)

    def events(self, tile: int) -> list[PortEvent]:
        """Lists what a tile has done since the sync."""
        port = self._ports[tile]
        events = (port.events[index] for index in range(port.count))
        return [PortEvent(e.kind, e.cycle, e.pc, e.value, e.words) for e in events]


def _free_events(chip: Any, ports: Any) -> None:
    """Frees the core's lists of events. `ports` is passed so that it outlives this call."""
    lib.ipu_clear_ports(chip)
