"""Provides the simulated chip on which tile arrays live."""

from __future__ import annotations

import gc
import threading
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from cachetools import LRUCache

from ipusim._base.arguments import check_count, is_integer
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import WORKERS, Target, find_target
from ipusim._graph.ir.runs import Integers
from ipusim._graph.runtime.occupancy import ResidentBuffer
from ipusim._graph.runtime.persistent import Executable, PersistentDevice
from ipusim._host.modes import check_seed
from ipusim.graph import Graph, Program, Tensor

Tiles = tuple[int, ...]

# The graphs that a device remembers may take about this much of the host's memory.
_REMEMBERED_BYTES = 128 << 20


class IpuTargetType(Enum):
    """Tells hardware, which ipusim stands for, from Poplar's IPU Model."""

    IPU = auto()
    IPU_MODEL = auto()


class IpuDevice:
    """Simulates one chip, with its memory, its generators and a cycle counter on each tile.

    `use_device` makes one. Calls from several threads take turns.
    """

    def __init__(
        self, target: str | Target = "ipu2", *, seed: int = 0, max_cycles: int = 10**9
    ) -> None:
        self._target = find_target(target)
        self._seed = check_seed(seed)
        self._max_cycles = check_count(max_cycles, "max_cycles", 1)
        self._size = self._target.tiles
        self._lock = threading.RLock()
        self._remembered: LRUCache[Hashable, tuple[int, Any]]
        self._remembered = LRUCache(_REMEMBERED_BYTES, getsizeof=itemgetter(0))

    @property
    def target(self) -> str:
        return self._target.name

    @property
    def num_tiles(self) -> int:
        return self._size

    @property
    def num_worker_contexts(self) -> int:
        return WORKERS

    @property
    def tile_clock_frequency(self) -> float:
        """Returns the tiles' clock frequency, in hertz."""
        return self._target.clock_hz

    @property
    def is_ipu_model(self) -> bool:
        """Returns False: unlike Poplar's IPU Model, this device executes instructions."""
        return False

    @property
    def target_type(self) -> IpuTargetType:
        return IpuTargetType.IPU

    @property
    def platform(self) -> str:
        return "ipu"

    def __repr__(self) -> str:
        return f"IpuDevice(target={self.target!r}, num_tiles={self.num_tiles})"

    @cached_property
    def _persistent(self) -> PersistentDevice:
        return PersistentDevice(self.target, tiles_per_ipu=self._size, seed=self._seed)

    def _compile(
        self,
        graph: Graph,
        program: Program,
        keep: Sequence[Tensor],
        tiles: Integers,
        *,
        high: bool = False,
    ) -> Executable:
        try:
            return self._persistent.compile(graph, program, keep, high=high, tiles=tiles)
        except OutOfMemory:
            # Dropped arrays may still be held by a cycle of references.
            if not gc.collect():
                raise
        return self._persistent.compile(graph, program, keep, high=high, tiles=tiles)

    def _run(self, executable: Executable) -> list[ResidentBuffer]:
        return self._persistent.run(executable, max_cycles=self._max_cycles)

    def _remember(self, key: Hashable, executable: Executable, value: Any) -> None:
        """Keeps a value that holds an executable, for when that can run again."""
        if (size := executable.host_bytes) <= _REMEMBERED_BYTES:
            self._remembered[key, executable.occupancy] = size, value

    def _recall(self, key: Hashable) -> Any:
        """Returns what was remembered with the memory occupied as it is now, or None."""
        occupancy = self._persistent.occupancy
        occupancy.collect()
        return self._remembered.get((key, occupancy.digest), (0, None))[1]

    def _check_tiles(self, tiles: Any, user: str) -> Tiles:
        if isinstance(tiles, np.ndarray):
            tiles = tiles.tolist()
        if not isinstance(tiles, Iterable) or isinstance(tiles, str | bytes):
            raise UsageError(f"{user}: tiles must be a sequence of tile numbers, not {tiles!r}")
        listed = []
        for tile in tiles:
            if not (type(tile) is int or is_integer(tile)) or not 0 <= tile < self._size:
                raise UsageError(
                    f"{user}: {self.target} has tiles 0 to {self._size - 1}, and no tile {tile!r}"
                )
            listed.append(int(tile))
        if not listed:
            raise UsageError(f"{user}: tiles is empty")
        return tuple(listed)


_current = IpuDevice()


def use_device(
    target: str | Target = "ipu2", *, seed: int = 0, max_cycles: int = 10**9
) -> IpuDevice:
    """Makes a fresh chip the one that gets new arrays. Older arrays stay on theirs.

    seed: of the workers' generators.
    max_cycles: stops any one call that takes more.
    """
    global _current
    _current = IpuDevice(target, seed=seed, max_cycles=max_cycles)
    return _current


def devices(backend: str = "ipu") -> list[IpuDevice]:
    """Returns the device in use, in a list, as `jax.devices("ipu")` would give it."""
    if not isinstance(backend, str) or backend != "ipu":
        raise UsageError(f"the only backend is 'ipu', not {backend!r}; use_device picks a target")
    return [_current]


def is_ipu_model(device: Any) -> bool:
    """Returns whether a device is Poplar's IPU Model, which none of ipusim's is."""
    return isinstance(device, IpuDevice) and device.is_ipu_model


def current_device() -> IpuDevice:
    """Returns the device that gets new arrays."""
    return _current
