"""Defines data streams and remote buffers, the ends of a `Copy` that lie off the chip."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ipusim._graph.ir.variables import VariableTable


class Channel:
    """Stands for slots in the host's memory, each of which holds one transfer."""

    _kind = ""
    _to_device = False
    _broadcast = False  # Every replica receives the same transfer.
    _repeats = 1

    def __init__(
        self,
        contents: VariableTable,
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
    """Carries data one way between the host and the tiles. A `Graph` makes one."""

    _kind = "stream"
    _to_device = True


class RemoteBuffer(Channel):
    """Stores several transfers off the chip. A `Graph` makes one."""

    _kind = "remote buffer"


class ChannelSpec(NamedTuple):
    """Tells the compiler and the runtime how a stream or a remote buffer was declared."""

    label: str
    shape: tuple[int, ...]
    replicas: int
    to_device: bool  # This and `broadcast` are false for a remote buffer.
    broadcast: bool
    repeats: int

    @property
    def ends(self) -> int:
        """Counts the host's ends of the channel: one for each replica, unless it is broadcast."""
        return 1 if self.broadcast else self.replicas


def channel_spec(channel: Channel) -> ChannelSpec:
    """Returns the declaration of a stream or a remote buffer."""
    return ChannelSpec(
        channel._label,
        channel._shape,
        channel._replicas,
        channel._to_device,
        channel._broadcast,
        channel._repeats,
    )


def channel_kind(kind: type[Channel]) -> str:
    """Returns the noun by which messages refer to a class of channels."""
    return kind._kind
