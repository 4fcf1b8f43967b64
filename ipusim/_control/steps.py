"""Defines what a graph is compiled to: a tree of control steps over tile addresses.

Tiles are numbered across all IPUs. There is one flow of control, but each tile has its own
clock, and a step holds up only the sync zones that it touches. A zone is the compute tiles of one
IPU, or its I/O tiles. So steps in different zones overlap in time without being asked to.

A step may appear many times in a tree. It is scheduled and stored once.
"""

from __future__ import annotations

from collections import abc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._base.target import Target

Integers = NDArray[np.int64]

# These are the columns of an exchange's moves.
SOURCE, SOURCE_ADDRESS, DESTINATION, DESTINATION_ADDRESS, SIZE = range(5)


class System(NamedTuple):
    """A system is the chips that a program runs on. `io_tiles` are numbered across them all."""

    target: Target
    ipus: int
    tiles_per_ipu: int
    io_tiles: abc.Sequence[int] | Integers = ()

    @property
    def tiles(self) -> int:
        return self.ipus * self.tiles_per_ipu


class Scalar(NamedTuple):
    """A scalar is an integer of `size` bytes in tile memory, which steers the program.

    Replicas each have their own: then `tile` and `address` are arrays, and `governs` gives for
    every tile of the system the entry that it obeys. Replicas that disagree take different paths.
    """

    tile: int | Integers
    address: int | Integers
    size: int = 4
    signed: bool = False
    governs: Integers | None = None


@dataclass(eq=False)
class ControlStep:
    """A step is a node of a control program. Variables' live ranges are ranges of `position`."""

    name: str = field(default="", kw_only=True)
    position: int = field(default=-1, kw_only=True)

    @property
    def type_name(self) -> str:
        """Returns the name that messages and profiles give this type of step, such as "If"."""
        return type(self).__name__.removesuffix("Step")


@dataclass(eq=False)
class ComputeStep(ControlStep):
    """Starts the supervisor of each of `tiles` (ascending, distinct) and runs it to its `sync`.

    It begins at its entry of `pcs`, with its entry of `arguments` in $m0, on the tile's next
    multiple of six cycles. No sync comes before or after. `compute_set` indexes the profile's
    compute sets.
    """

    tiles: Integers
    pcs: int | Integers
    arguments: int | Integers
    compute_set: int = 0


@dataclass(eq=False)
class ExchangeStep(ControlStep):
    """Syncs, then sends messages between tiles, on one IPU or across several.

    Rows of `moves` are (source tile, source address, destination tile, destination address,
    bytes), in any order. No destination may overlap another, or a source. Rows with the same
    source range are sent once, as a multicast.

    A large graph's rows would not all fit the host twice. So `moves` may be a function that makes
    them, which is called once.
    """

    moves: Integers | Callable[[], Integers]


class Transfer(NamedTuple):
    """A transfer copies one slot of a channel: a stream, a remote buffer or a printed tensor.

    Rows of `spans` are (tile, address, bytes, offset in the slot). Without `slot`, the channel's
    slots are used in turn, round and round.
    """

    channel: int
    to_device: bool
    spans: Integers
    slot: Scalar | None = None


@dataclass(eq=False)
class HostCopyStep(ControlStep):
    """Syncs externally, then makes transfers over the host link, in order, for one latency."""

    transfers: abc.Sequence[Transfer]


@dataclass(eq=False)
class SyncStep(ControlStep):
    """Syncs each zone that holds one of `tiles` (None for all), and across zones if external."""

    external: bool = False
    tiles: Integers | None = None


@dataclass(eq=False)
class WriteUndefStep(ControlStep):
    """Takes no time. It is here for the profile and the sanitizer."""


@dataclass(eq=False)
class SequenceStep(ControlStep):
    steps: abc.Sequence[ControlStep]


@dataclass(eq=False)
class RepeatStep(ControlStep):
    count: int
    body: ControlStep


@dataclass(eq=False)
class WhileStep(ControlStep):
    """Runs `before`; leaves unless (predicate != 0) == `go_on_if`; runs `body`; starts again."""

    before: ControlStep
    predicate: Scalar
    body: ControlStep
    go_on_if: bool = True


@dataclass(eq=False)
class IfStep(ControlStep):
    predicate: Scalar
    then: ControlStep
    otherwise: ControlStep | None = None


@dataclass(eq=False)
class SwitchStep(ControlStep):
    """Runs the step of the case that equals `control`, or else `default`."""

    control: Scalar
    cases: abc.Sequence[tuple[int, ControlStep]]
    default: ControlStep | None = None


@dataclass(eq=False)
class CallStep(ControlStep):
    """Runs `body` as a function. Calls that share the object share its code."""

    body: ControlStep


def children(step: ControlStep) -> list[ControlStep]:
    """Lists the steps directly inside a step."""
    inner: abc.Sequence[ControlStep | None] = ()
    if isinstance(step, SequenceStep):
        inner = step.steps
    elif isinstance(step, RepeatStep | CallStep):
        inner = (step.body,)
    elif isinstance(step, WhileStep):
        inner = (step.before, step.body)
    elif isinstance(step, IfStep):
        inner = (step.then, step.otherwise)
    elif isinstance(step, SwitchStep):
        inner = (*(body for _, body in step.cases), step.default)
    return [child for child in inner if child is not None]
