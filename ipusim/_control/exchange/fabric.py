"""Says where tiles and chips lie, and how long signals take between them.

Mk2's routes are in the core. The rest is not public, so these are the parameters of a model. Those
of Mk1 come from Jia et al., "Dissecting the Graphcore IPU Architecture via
Microbenchmarking" (arXiv:1912.03413), whose tables and sections the comments name.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import round_up
from ipusim._base.target import ARCHITECTURES, original_of
from ipusim._control.steps import Integers, System
from ipusim._machine.exchange import has_routes

WORD_BYTES = 4
COLUMNS = 16
ISLAND_TILES = 4


class Link(NamedTuple):
    nanoseconds: float
    bytes_per_second: float


class FabricParameters(NamedTuple):
    """These parameters time one generation of fabric. Delays are in tile cycles unless named."""

    # From the last tile's request to a tile's release: fitted to the one-word collectives
    # (tables 4.8 and 4.11), as is the latency of a column to the right.
    sync_delay: int = 60
    sync_delay_per_island: int = 3
    sync_delay_per_column: int = 5
    # Section 4.1.2.
    latency: int = 59
    latency_per_island: int = 2
    latency_per_column_right: int = 5
    latency_per_column_left: int = 10
    # Knowles, Hot Chips 33.
    sync_nanoseconds_per_hop: float = 15
    # Leaving one chip and entering another, then each link on the way (figure 4.4, table 4.6).
    crossing_nanoseconds: float = 289
    rung: Link = Link(254, 55.2e9)
    rail: Link = Link(145, 27.8e9)
    # Of a tile's four bytes a cycle, the share that is data when it goes in packets (table 4.4).
    packet_payload: float = 0.83
    # A link passes from one sending tile to the next no faster than this (tables 4.3 and 4.11).
    turn_nanoseconds: float = 1.55
    turn_nanoseconds_per_further_hop: float = 2.7
    # Tables 4.19 and 4.20.
    host: Link = Link(8770, 5.87e9)
    ipus_per_host_link: int = 1


_MK1 = FabricParameters()
# A sync takes about 150 cycles (Hot Chips 33), and tiles leave it about a cycle an island apart.
# The Bow-2000 datasheet gives its four chips one 100 Gbit/s host link. The rest is assumed.
_MK2 = _MK1._replace(
    sync_delay=114,
    sync_delay_per_island=1,
    sync_delay_per_column=2,
    host=_MK1.host._replace(bytes_per_second=12.5e9),
    ipus_per_host_link=4,
)
_GENERATIONS = {"mk1": _MK1, "mk2": _MK2}


class Fabric:
    """A fabric is a system's interconnect. Every array has one entry for each tile."""

    def __init__(self, system: System) -> None:
        self.system = system
        generation = ARCHITECTURES[system.target.architecture].fabric
        self.parameters = parameters = _GENERATIONS[generation]
        # A variant with fewer tiles leaves seats empty, and one with more has longer columns.
        original = original_of(system.target)
        self._seats = max(original.tiles, round_up(system.target.tiles, COLUMNS * ISLAND_TILES))
        self._link_factor = system.target.link_bytes_per_second / original.link_bytes_per_second
        tile = np.arange(system.tiles, dtype=np.int64)
        self.ipu, local = np.divmod(tile, system.tiles_per_ipu)
        self.has_routes = has_routes(system.target)
        self.island, self.column = _places(local % self._seats, self._seats)
        self.sync_delay: Integers = (
            parameters.sync_delay
            + parameters.sync_delay_per_island * self.island
            + parameters.sync_delay_per_column * self.column
        )
        # The other tile on the same bus, or -1.
        self.neighbour: Integers = np.where(
            local ^ 1 < system.tiles_per_ipu, tile - local + (local ^ 1), -1
        )
        self.zones = 2 * system.ipus
        self.zone: Integers = 2 * self.ipu
        self.zone[np.asarray(system.io_tiles, dtype=np.int64)] += 1

    def cycles(self, nanoseconds: float) -> float:
        return nanoseconds * 1e-9 * self.system.target.clock_hz

    def bytes_per_cycle(self, link: Link) -> float:
        return link.bytes_per_second / self.system.target.clock_hz

    def latency(self, sources: Integers, destinations: Integers) -> Integers:
        """Returns the modelled cycles from sending a word to receiving it, within a chip."""
        parameters = self.parameters
        right = self.column[destinations] - self.column[sources]
        across = np.maximum(
            right * parameters.latency_per_column_right, right * -parameters.latency_per_column_left
        )
        down = parameters.latency + parameters.latency_per_island * self.island
        latency: Integers = down[destinations] + across
        return latency

    def floor_plan(self) -> tuple[Integers, Integers]:
        """Returns where to draw each tile, across and down, with an island's tiles in a row."""
        chip = slice(self.system.tiles_per_ipu)
        column_tiles = self._seats // COLUMNS
        column, along = np.divmod(np.arange(self.system.tiles_per_ipu), column_tiles)
        seat = along % 2 + 2 * (along >= column_tiles // 2)
        down = np.where(column < COLUMNS // 2, -1 - self.island[chip], self.island[chip] + 1)
        return self.column[chip] * ISLAND_TILES + seat, down - down.min()

    def route(self, source: int, destination: int) -> list[tuple[int, int]]:
        """Lists the hops between two IPUs: along the source's rail, then over a rung."""
        turn = destination - destination % 2 + source % 2
        stops = [*range(source, turn, 2 if turn > source else -2), turn]
        if turn != destination:
            stops.append(destination)
        return list(pairwise(stops))

    def link(self, hop: tuple[int, int]) -> Link:
        link = self.parameters.rung if hop[0] // 2 == hop[1] // 2 else self.parameters.rail
        return link._replace(bytes_per_second=link.bytes_per_second * self._link_factor)

    def external_sync_delay(self, ipus: list[int]) -> int:
        """Returns the cycles that a sync across these IPUs takes beyond a sync on one."""
        hops = max(len(self.route(ipus[0], ipu)) for ipu in ipus)
        return round(self.cycles(hops * self.parameters.sync_nanoseconds_per_hop))


def _places(tiles: Integers, chip_tiles: int) -> tuple[Integers, Integers]:
    """Returns each tile's islands from the spine, and its columns from the left edge.

    Numbers run out from the spine and back in each column. Columns run to the right along one
    side of the spine, and back along the other.
    """
    column_tiles = chip_tiles // COLUMNS
    column, along = np.divmod(tiles, column_tiles)
    island = np.minimum(along, column_tiles - 1 - along) // (ISLAND_TILES // 2)
    return island, np.minimum(column, COLUMNS - 1 - column)
