"""Defines what the debugger needs of the thing that it steps, and provides it for one vertex."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ipusim._host.executor import Executor
from ipusim._vertex.plan import MemoryPlan
from ipusim._vertex.vertex_run import VertexRun


class Field(NamedTuple):
    """A field's data is one array, or a list of them. `rows` has the address and shape of each."""

    dtype: np.dtype[Any]
    rows: Sequence[tuple[int, tuple[int, ...]]]
    is_nested: bool = False
    is_scattered: bool = False  # Other data may lie between its rows.

    def size_of(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * self.dtype.itemsize


class Debuggee(Protocol):
    """A debuggee is a vertex on one tile, which is launched once or, in a graph, many times.

    `start_cycle` is that of the present launch, from which `max_cycles` count.
    """

    executor: Executor
    tile: int
    entry: str
    name: str
    fields: Mapping[str, Field]
    start_cycle: int
    max_cycles: int

    def restart(self) -> None:
        """Goes back to before the launch."""

    def require_current(self) -> None:
        """Raises UsageError if something else has since run on the tiles."""

    def owns(self, context: int) -> bool:
        """Says whether a busy context works for this vertex, and not for another on its tile."""

    def advance(self, cycles: int) -> bool:
        """Runs until `cycles` after the launch, and says whether that has ended."""

    def finish_launch(self) -> None:
        """Runs to the end of the launch, or raises TileError."""

    def go_on(self, *, stops: bool) -> Any:
        """Runs to the next launch if it `stops`, and returns None; or else returns the result."""


class LoneVertex:
    """Is the debuggee of a vertex that `load` starts as `ipusim.run` would."""

    def __init__(self, load: Callable[[], VertexRun], tile: int) -> None:
        self._load, self.tile = load, tile
        self.restart()

    def restart(self) -> None:
        self._run = run = self._load()
        self.executor, self.entry, self.name = run.executor, run.entry, run.entry
        self.fields: Mapping[str, Field] = _fields(run.plan)
        self.start_cycle, self.max_cycles = int(run.start_cycles[self.tile]), run.max_cycles

    def require_current(self) -> None:
        pass  # Its tiles are its own.

    def owns(self, context: int) -> bool:
        return True

    def advance(self, cycles: int) -> bool:
        return self._run.advance(cycles, 1)

    def finish_launch(self) -> None:
        self._run.run(1)

    def go_on(self, *, stops: bool) -> Any:
        return self._run.result()


def _fields(plan: MemoryPlan) -> dict[str, Field]:
    fields = {}
    for member, offset in zip(plan.members, plan.offsets, strict=True):
        if member.name in plan.owners:
            buffer = plan.buffer_of(member.name)
            rows = [(buffer.address + row.offset, row.shape) for row in buffer.rows]
            fields[member.name] = Field(buffer.dtype, rows, buffer.nested)
        else:
            (piece,) = member.pieces
            rows = [(plan.state_address + offset, piece.shape)]
            fields[member.name] = Field(piece.array.dtype, rows)
    return fields
