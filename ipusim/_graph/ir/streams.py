"""Data streams and remote buffers: the ends of a `Copy` that lie off the chip."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ipusim._graph.ir.contents import Contents


class Channel:
    """Slots in the host's memory, each of which holds one transfer."""

    _kind = ""

    def __init__(
        self,
        contents: Contents,
        name: str,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        replicas: int,
    ) -> None:
        self._contents = contents
        self._replicas = replicas
        self._shape = shape
        self.name = name
        self.dtype = dtype
        self.size = math.prod(shape)

    @property
    def _label(self) -> str:
        return f"{self._kind} {self.name!r}"

    def __repr__(self) -> str:
        return f"<{self._label} {self.dtype}{list(self._shape)}>"


class DataStream(Channel):
    """A one-way stream between the host and the tiles. A `Graph` makes one."""

    _kind = "stream"
    _to_device = True
    _broadcast = False  # every replica receives the same transfer


class RemoteBuffer(Channel):
    """Storage off the chip, with room for several transfers. A `Graph` makes one."""

    _kind = "remote buffer"
    _repeats = 1
