"""A control program as a tree of steps over tile addresses: what a graph is compiled to.

Tiles are numbered across all IPUs. There is one flow of control, but each tile has its own
clock, and a step holds up only the sync zones that it touches. A zone is the compute tiles of one
IPU, or its I/O tiles. So steps in different zones overlap in time without being asked to.

A step may appear many times in a tree. It is scheduled and stored once.
"""

from __future__ import annotations

from collections.abc import Sequence as Many
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._base.target import Target

Integers = NDArray[np.int64]


class System(NamedTuple):
    """The chips that a program runs on. `io_tiles` are numbered across all of them."""

    target: Target
    ipus: int
    tiles_per_ipu: int
    io_tiles: Many[int] | Integers = ()

    @property
    def tiles(self) -> int:
        return self.ipus * self.tiles_per_ipu


class Scalar(NamedTuple):
    """An integer of `size` bytes in tile memory, which steers the program.

    Replicas each have their own: then `tile` and `address` are arrays, and `governs` gives for
    every tile of the system the entry that it obeys. Replicas that disagree take different paths.
    """

    tile: int | Integers
    address: int | Integers
    size: int = 4
    signed: bool = False
    governs: Integers | None = None


@dataclass(eq=False)
class Step:
    """`position` is where the step stands on the axis that variables' live ranges use."""

    name: str = field(default="", kw_only=True)
    position: int = field(default=-1, kw_only=True)


@dataclass(eq=False)
class Compute(Step):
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
class Exchange(Step):
    """A sync, then messages between tiles, on one IPU or across several.

    Rows of `moves` are (source tile, source address, destination tile, destination address,
    bytes), in any order. No destination may overlap another, or a source. Rows with the same
    source range are sent once, as a multicast.
    """

    moves: Integers


class Transfer(NamedTuple):
    """Bytes to or from one slot of a channel: a stream, a remote buffer or a printed tensor.

    Rows of `spans` are (tile, address, bytes, offset in the slot). Without `slot`, the channel's
    slots are used in turn, round and round.
    """

    channel: int
    to_device: bool
    spans: Integers
    slot: Scalar | None = None


@dataclass(eq=False)
class HostCopy(Step):
    """An external sync, then transfers over the host link, in order, for one latency."""

    transfers: Many[Transfer]


@dataclass(eq=False)
class Sync(Step):
    """A sync within each zone that holds one of `tiles` (None for all); across them if external."""

    external: bool = False
    tiles: Integers | None = None


@dataclass(eq=False)
class WriteUndef(Step):
    """Takes no time. It is here for the profile and the sanitizer."""


@dataclass(eq=False)
class Sequence(Step):
    steps: Many[Step]


@dataclass(eq=False)
class Repeat(Step):
    count: int
    body: Step


@dataclass(eq=False)
class While(Step):
    """Runs `before`; leaves unless (predicate != 0) == `go_on_if`; runs `body`; starts again."""

    before: Step
    predicate: Scalar
    body: Step
    go_on_if: bool = True


@dataclass(eq=False)
class If(Step):
    predicate: Scalar
    then: Step
    otherwise: Step | None = None


@dataclass(eq=False)
class Switch(Step):
    """Runs the step of the case that equals `control`, or else `default`."""

    control: Scalar
    cases: Many[tuple[int, Step]]
    default: Step | None = None


@dataclass(eq=False)
class Call(Step):
    """Runs `body` as a function. Calls that share the object share its code."""

    body: Step


def children(step: Step) -> list[Step]:
    """The steps directly inside a step."""
    inner: Many[Step | None] = ()
    if isinstance(step, Sequence):
        inner = step.steps
    elif isinstance(step, Repeat | Call):
        inner = (step.body,)
    elif isinstance(step, While):
        inner = (step.before, step.body)
    elif isinstance(step, If):
        inner = (step.then, step.otherwise)
    elif isinstance(step, Switch):
        inner = (*(body for _, body in step.cases), step.default)
    return [child for child in inner if child is not None]
