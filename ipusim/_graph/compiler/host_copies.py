"""Lowers what passes between tiles and the host: streams, remote buffers and printed tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._control import steps
from ipusim._graph.compiler.liveness import Effects
from ipusim._graph.compiler.storage import MAX_STREAM_BYTES, Storage
from ipusim._graph.ir import programs
from ipusim._graph.ir.runs import Runs, offsets_within
from ipusim._graph.ir.streams import Channel, DataStream
from ipusim._graph.ir.tensor import Tensor


class Port(NamedTuple):
    """A channel of the controller: a replica's end of a stream or remote buffer, or a print."""

    channel: Channel | programs.PrintTensor
    replica: int
    first_slot: bool = False  # for a remote buffer that is used without an offset


class PlannedTransfer(NamedTuple):
    copy: programs.Copy
    effects: Effects
    to_device: bool
    bytes_by_ipu: np.ndarray
    finish: Callable[[], list[steps.Transfer]]

    def can_follow(self, earlier: list[PlannedTransfer]) -> bool:
        """Whether it can share one trip to the host with those before it."""
        total = sum((other.bytes_by_ipu for other in earlier), self.bytes_by_ipu)
        same_way = earlier[0].to_device == self.to_device
        same_ipus = np.array_equal(earlier[0].bytes_by_ipu > 0, self.bytes_by_ipu > 0)
        fits = total.max() <= MAX_STREAM_BYTES and len(earlier) < 64
        return same_way and same_ipus and fits and self.copy._offset is None


class HostCopies:
    """Makes steps and records their effects. The steps hold no addresses until `finish`."""

    def __init__(self, storage: Storage, effects: dict[steps.Step, list[Effects]]) -> None:
        self._storage, self._contents, self._effects = storage, storage.contents, effects
        self.ports: dict[Port, int] = {}
        self._finishers: list[Callable[[], None]] = []

    def finish(self) -> None:
        for finisher in self._finishers:
            finisher()

    def plan(self, copy: programs.Copy) -> PlannedTransfer | None:
        """The work of a copy to or from the host; None for a copy between tensors."""
        ends, storage = (copy._source, copy._destination), self._storage
        to_device = isinstance(copy._source, Channel)
        channel, tensor = ends if to_device else ends[::-1]
        if not isinstance(channel, Channel) or not isinstance(tensor, Tensor):
            return None
        runs = storage.bytes_of(tensor)
        reads = [] if copy._offset is None else [storage.bytes_of(copy._offset)]
        if to_device:
            written = storage.check_destination(runs, f"the Copy from {channel._label}")
            effects = Effects(Runs.joined(reads), written)
        else:
            effects = Effects(Runs.joined([*reads, runs]))
        places, sizes, replicas = storage.locate(runs)
        ipus = storage.tile_at(places) // self._contents.tiles_per_ipu
        bytes_by_ipu = np.bincount(ipus, sizes, self._contents.ipus)
        if bytes_by_ipu.max() > MAX_STREAM_BYTES:
            raise UsageError(
                f"{channel._label} moves {int(bytes_by_ipu.max()):,} bytes at once on one IPU;"
                f" the limit is {MAX_STREAM_BYTES >> 20} MiB, so split it into several copies"
            )
        shared = isinstance(channel, DataStream) and channel._broadcast
        first_slot = copy._offset is None and not isinstance(channel, DataStream)
        ports = [
            self._port(channel, r, first_slot) for r in range(1 if shared else tensor._replicas)
        ]

        def finish() -> list[steps.Transfer]:
            spans = storage.spans(places, sizes, offsets_within(replicas, sizes))
            slots = [None] * len(ports) if copy._offset is None else storage.scalars(copy._offset)
            return [
                steps.Transfer(port, to_device, spans if shared else spans[replicas == r], slots[r])
                for r, port in enumerate(ports)
            ]

        return PlannedTransfer(copy, effects, to_device, bytes_by_ipu, finish)

    def add_copy(self, transfers: list[PlannedTransfer]) -> steps.Step:
        step = steps.HostCopy([], name=", ".join(_transfer_name(t.copy) for t in transfers))
        self._effects[step] = [transfer.effects for transfer in transfers]

        def finish() -> None:
            step.transfers = [part for transfer in transfers for part in transfer.finish()]

        self._finishers.append(finish)
        return step

    def add_print(self, program: programs.PrintTensor) -> steps.Step:
        step = steps.HostCopy([], name=program._title)
        runs = self._storage.bytes_of(program._tensor)
        self._effects[step] = [Effects(reads=runs)]
        ports = [self._port(program, replica) for replica in range(program._tensor._replicas)]

        def finish() -> None:
            places, sizes, replicas = self._storage.locate(runs)
            spans = self._storage.spans(places, sizes, offsets_within(replicas, sizes))
            step.transfers = [
                steps.Transfer(port, False, spans[replicas == r]) for r, port in enumerate(ports)
            ]

        self._finishers.append(finish)
        return step

    def _port(
        self, channel: Channel | programs.PrintTensor, replica: int, first_slot: bool = False
    ) -> int:
        return self.ports.setdefault(Port(channel, replica, first_slot), len(self.ports))


def _transfer_name(copy: programs.Copy) -> str:
    ends = (copy._source, copy._destination)
    return copy._name or next(end.name for end in ends if isinstance(end, Channel))
