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
from ipusim._graph.ir.streams import Channel, DataStream, channel_spec
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.ir.variables import replicas_of

_MAX_MERGED_TRANSFERS = 64


class Port(NamedTuple):
    """Identifies a channel of the controller: one replica's stream, remote buffer or print."""

    channel: Channel | programs.PrintTensor
    replica: int
    first_slot: bool = False  # A remote buffer with no offset uses its first slot.


class PlannedTransfer(NamedTuple):
    """Holds a copy to or from the host until it is known which others share its step."""

    name: str
    has_offset: bool
    effects: Effects
    to_device: bool
    bytes_by_ipu: np.ndarray
    finish: Callable[[], list[steps.Transfer]]

    def can_follow(self, earlier: list[PlannedTransfer]) -> bool:
        """Returns whether it can share one trip to the host with those before it."""
        total = sum((other.bytes_by_ipu for other in earlier), self.bytes_by_ipu)
        same_way = earlier[0].to_device == self.to_device
        same_ipus = np.array_equal(earlier[0].bytes_by_ipu > 0, self.bytes_by_ipu > 0)
        fits = total.max() <= MAX_STREAM_BYTES and len(earlier) < _MAX_MERGED_TRANSFERS
        return same_way and same_ipus and fits and not self.has_offset


class HostCopies:
    """Makes steps and records their effects. The steps hold no addresses until `finish`."""

    def __init__(self, storage: Storage, effects: dict[steps.ControlStep, list[Effects]]) -> None:
        self._storage, self._contents, self._effects = storage, storage.contents, effects
        self.ports: dict[Port, int] = {}
        self._finishers: list[Callable[[], None]] = []

    def finish(self) -> None:
        """Writes the allocated addresses into the steps."""
        for finisher in self._finishers:
            finisher()

    def plan(self, program: programs.Program) -> PlannedTransfer | None:
        """Plans a copy to or from the host, and returns None for any other program."""
        match program:
            case programs.Copy(Channel() as channel, Tensor() as tensor, offset, name):
                to_device = True
            case programs.Copy(Tensor() as tensor, Channel() as channel, offset, name):
                to_device = False
            case _:
                return None
        storage, spec = self._storage, channel_spec(channel)
        runs = storage.bytes_of(tensor)
        reads = [] if offset is None else [storage.bytes_of(offset)]
        if to_device:
            written = storage.check_destination(runs, f"the Copy from {spec.label}")
            effects = Effects(Runs.joined(reads), written)
        else:
            effects = Effects(Runs.joined([*reads, runs]))
        places, sizes, replicas = storage.locate(runs)
        ipus = storage.tile_at(places) // self._contents.tiles_per_ipu
        bytes_by_ipu = np.bincount(ipus, sizes, self._contents.ipus)
        if self._contents.limits_stream_copies and bytes_by_ipu.max() > MAX_STREAM_BYTES:
            raise UsageError(
                f"{spec.label} moves {int(bytes_by_ipu.max()):,} bytes at once on one IPU;"
                f" the limit is {MAX_STREAM_BYTES >> 20} MiB, so split it into several copies"
            )
        first_slot = offset is None and not isinstance(channel, DataStream)
        ports = [self._port(channel, r, first_slot) for r in range(spec.ends)]

        def finish() -> list[steps.Transfer]:
            spans = storage.spans(places, sizes, offsets_within(replicas, sizes))
            slots = [None] * len(ports) if offset is None else storage.scalars(offset)
            return [
                steps.Transfer(
                    port, to_device, spans if spec.broadcast else spans[replicas == r], slots[r]
                )
                for r, port in enumerate(ports)
            ]

        return PlannedTransfer(
            name or channel.name, offset is not None, effects, to_device, bytes_by_ipu, finish
        )

    def add_copy(self, transfers: list[PlannedTransfer]) -> steps.ControlStep:
        """Returns one step that makes all of the transfers."""
        step = steps.HostCopyStep([], name=", ".join(t.name for t in transfers))
        self._effects[step] = [transfer.effects for transfer in transfers]

        def finish() -> None:
            step.transfers = [part for transfer in transfers for part in transfer.finish()]

        self._finishers.append(finish)
        return step

    def add_print(self, program: programs.PrintTensor) -> steps.ControlStep:
        """Returns the step that sends a tensor to the host to be printed."""
        title, tensor = programs.print_arguments(program)
        step = steps.HostCopyStep([], name=title)
        runs = self._storage.bytes_of(tensor)
        self._effects[step] = [Effects(reads=runs)]
        ports = [self._port(program, replica) for replica in range(replicas_of(tensor))]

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
