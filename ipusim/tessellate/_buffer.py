"""Owns the tile memory behind arrays."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ipusim._base.errors import OutOfMemory
from ipusim._base.target import Target
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tiling import target_of
from ipusim._graph.runtime.occupancy import ResidentBuffer
from ipusim.graph import Graph, Sequence, Tensor
from ipusim.tessellate._device import IpuDevice

# Shards up to this size go to the top of memory. There the AMP unit can load them as weights, and
# they do not cut the room for large arrays in two.
_SMALL_BYTES = 16 * 1024


class ShardBuffer:
    """Holds rows of equal size, each on one tile, until nothing refers to it."""

    def __init__(self, device: IpuDevice, tiles: Integers, stored: ResidentBuffer) -> None:
        self._device, self._tiles = device, tiles
        self._held: ResidentBuffer | np.ndarray = stored

    @classmethod
    def of(cls, device: IpuDevice, tiles: Integers, data: np.ndarray) -> ShardBuffer:
        """Writes `data[i]` to `tiles[i]`, and returns the buffer that holds it."""
        return cls(device, tiles, _store(device, tiles, data))

    @property
    def is_donated(self) -> bool:
        """Returns whether the values wait on the host, since an operation took their memory."""
        return isinstance(self._held, np.ndarray)

    def stored(self) -> ResidentBuffer:
        """Returns the buffer's tile memory, and first restores it there if it was donated."""
        if isinstance(self._held, np.ndarray):
            self._held = _store(self._device, self._tiles, self._held)
        return self._held

    def donate(self) -> ShardBuffer:
        """Gives the memory to a new buffer, for an operation in place.

        Arrays never change, so this buffer keeps its values on the host until they are needed.
        """
        stored = self.stored()
        self._held = self._device._persistent.read(stored)
        return ShardBuffer(self._device, self._tiles, stored)

    def keep_apart(self, others: Iterable[ShardBuffer]) -> None:
        """Moves the buffer, in no cycles, if it shares a memory element with any of the others.

        Poplar sees a whole program, and so places a variable apart from the start.
        """
        persistent, stored = self._device._persistent, self.stored()
        avoided = [other.stored() for other in others if other is not self]
        if any(stored.footprint.shares_element(b.footprint, persistent.target) for b in avoided):
            with contextlib.suppress(OutOfMemory):  # The call will then try a copy.
                self._held = _store(self._device, self._tiles, persistent.read(stored), avoided)

    def read(self, starts: Integers, size: int, offsets: Integers, into: np.ndarray) -> None:
        """Copies `size` bytes from each of `starts` to each of `offsets` in the flat `into`."""
        if isinstance(self._held, np.ndarray):
            source = self._held.reshape(-1).view(np.uint8)
            windows = np.lib.stride_tricks.sliding_window_view(source, size)
            into.reshape(-1, size)[offsets // size] = windows[starts]
            return
        spans = self._held.footprint.spans
        spans = spans[np.searchsorted(spans[:, 3], starts, side="right") - 1]
        spans[:, 1] += starts - spans[:, 3]
        spans[:, 2], spans[:, 3] = size, offsets
        self._device._persistent.tiles.read_spans(spans, into)


def require_room(target: Target, tile: int, name: str, size: int) -> None:
    """Raises OutOfMemory for a shard that is larger than a whole tile."""
    if size > target.memory_bytes:
        raise OutOfMemory(
            f"tile {tile} is out of memory: {name} needs {size:,} bytes, and a tile has"
            f" {target.memory_bytes:,}",
            tile=tile,
        )


def add_rows(
    graph: Graph, tiles: Integers, dtype: np.dtype[Any], tile_shape: tuple[int, ...], label: str
) -> Tensor:
    """Returns a new variable whose row i lies on `tiles[i]`."""
    name = f"{label} {dtype}{list(tile_shape)}"
    if len(tiles):
        require_room(target_of(graph), int(tiles[0]), name, math.prod(tile_shape) * dtype.itemsize)
    tensor = graph.add_variable(dtype, (len(tiles), *tile_shape), name)
    graph.set_tile_mapping(tensor, tiles)
    return tensor


def _store(
    device: IpuDevice, tiles: Integers, data: np.ndarray, avoided: Collection[ResidentBuffer] = ()
) -> ResidentBuffer:
    with device._lock:
        key = "put", tiles.tobytes(), data.dtype, data.shape, *(b.footprint.digest for b in avoided)
        if not (executable := device._recall(key)):
            graph = device._persistent.new_graph()
            tensor = add_rows(graph, tiles, data.dtype, data.shape[1:], "array")
            for buffer in avoided:
                device._persistent.attach(graph, buffer)
            if avoided:
                executable = device._persistent.compile(
                    graph, Sequence(), [tensor], tiles=tiles, apart=True
                )
            else:
                is_small = data[0].nbytes <= _SMALL_BYTES
                executable = device._compile(graph, Sequence(), [tensor], tiles, high=is_small)
            device._remember(key, executable, executable)
        (stored,) = device._run(executable)
        device._persistent.write(stored, data)
        return stored
