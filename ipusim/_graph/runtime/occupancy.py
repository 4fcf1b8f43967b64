"""Tracks which resident buffers hold a persistent device's memory."""

from __future__ import annotations

import weakref
from collections import deque

from ipusim._graph.compiler.residents import Footprint
from ipusim._graph.ir.runs import Flags


class ResidentBuffer:
    """Keeps a variable in tile memory for as long as this object lives."""

    def __init__(self, footprint: Footprint) -> None:
        self.footprint = footprint


class Occupancy:
    """Lists the footprints in use. Its `digest` is the same whenever they are.

    The garbage collector can drop a buffer at any time, even while a graph compiles. So the memory
    stays in use until the next call of `collect`.
    """

    def __init__(self) -> None:
        self.digest = 0
        self._by_tiles: dict[bytes, set[Footprint]] = {}
        self._dropped: deque[Footprint] = deque()

    def __contains__(self, buffer: ResidentBuffer) -> bool:
        return buffer.footprint in self._by_tiles.get(buffer.footprint.tile_key, ())

    def occupy(self, footprint: Footprint) -> ResidentBuffer:
        """Returns the buffer that now holds some free memory."""
        buffer = ResidentBuffer(footprint)
        self._by_tiles.setdefault(footprint.tile_key, set()).add(footprint)
        self.digest ^= footprint.digest
        weakref.finalize(buffer, self._dropped.append, footprint)
        return buffer

    def collect(self) -> None:
        """Frees the memory of the buffers that have been dropped."""
        while self._dropped:
            footprint = self._dropped.popleft()
            self._by_tiles[footprint.tile_key].remove(footprint)
            if not self._by_tiles[footprint.tile_key]:
                del self._by_tiles[footprint.tile_key]
            self.digest ^= footprint.digest

    def touching(self, tiles: Flags) -> list[set[Footprint]]:
        """Returns the footprints that lie on any of some tiles, grouped by their own tiles."""
        groups = (self._by_tiles[key] for key in sorted(self._by_tiles))
        return [group for group in groups if tiles[next(iter(group)).tiles].any()]
