"""Holds the variables of a graph and their tile mappings."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._base.errors import OutOfMemory
from ipusim._base.target import Target
from ipusim._graph.ir.runs import (
    NOTHING,
    OFFSET_BITS,
    OFFSET_MASK,
    Integers,
    Runs,
    distinct,
    integers,
    paint,
)
from ipusim._graph.ir.views import Strided, View, gather

UNMAPPED = -1


class Variable:
    """Stores a tensor. Its mapping is intervals of bytes, each owned by a tile.

    The replicas of a variable follow it in the list of variables, and take its mapping and its
    initial values.
    """

    __slots__ = (
        "_changes",
        "_resolved",
        "_tile",
        "base",
        "constant",
        "dtype",
        "name",
        "original",
        "replicas",
        "shape",
        "size",
        "tile_shift",
    )

    def __init__(self, index: int, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.base = index << OFFSET_BITS
        self.name = name
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape) * dtype.itemsize
        self.constant = False
        self.replicas = 1
        self.original = self
        self.tile_shift = 0
        self._tile = UNMAPPED  # This tile holds whatever `_changes` do not cover.
        self._changes: list[Runs | tuple[Strided, int]] = []
        self._resolved = NOTHING

    def map_view(self, view: View, tile: int) -> None:
        """Maps a view of this variable alone. Many such calls are later worked out together."""
        if view.size * self.dtype.itemsize == self.size and view.is_dense():
            self._tile, self._changes = tile, []
        else:
            self._changes.append((view[:], tile))

    def map_runs(self, runs: Runs) -> None:
        """Maps each interval of the variable's bytes to its owner, a tile."""
        self._changes.append(runs)

    def single_tile(self) -> int | None:
        """Returns the tile, or UNMAPPED, if the variable was mapped in one piece."""
        tile = self.original._tile
        if self.original._changes:
            return None
        return UNMAPPED if tile == UNMAPPED else tile + self.tile_shift

    def mapping(self) -> Runs:
        """Returns intervals that cover the variable, in rising order."""
        if self.original is not self:
            starts, sizes, tiles = self.original.mapping()
            tiles = np.where(tiles == UNMAPPED, UNMAPPED, tiles + self.tile_shift)
            return Runs(starts + self.base - self.original.base, sizes, tiles)
        if self._changes and self._changes[-1] is self._resolved:
            return self._resolved
        parts: list[Any] = []
        for are_runs, changes in groupby(self._changes, lambda change: isinstance(change, Runs)):
            if are_runs:
                parts += changes
                continue
            views, homes = zip(*changes, strict=True)
            starts, sizes, owners = gather(views).scaled(self.dtype.itemsize)
            parts.append(Runs(starts, sizes, integers(homes)[owners]))
        runs = paint(Runs.joined(parts))
        if runs.sizes.sum() < self.size:
            runs = paint(Runs.joined([Runs.of(self.base, self.size, self._tile), runs]))
        self._changes, self._resolved = [runs], runs
        return runs

    def describe(self, start: int, size: int) -> str:
        """Describes some of the variable's bytes as a range of elements, for a message."""
        first = (start & OFFSET_MASK) // self.dtype.itemsize
        last = ceil_div((start & OFFSET_MASK) + size, self.dtype.itemsize)
        flat = " (flattened)" if len(self.shape) > 1 else ""
        return f"elements [{first}:{last}) of {self.name!r}{flat}"


class VariableTable:
    """Lists a graph's variables in order, and knows the tiles to which they can be mapped."""

    def __init__(self, target: Target, ipus: int, tiles_per_ipu: int) -> None:
        self.target = target
        self.ipus = ipus
        self.tiles_per_ipu = tiles_per_ipu
        self.tiles = ipus * tiles_per_ipu
        self.variables: list[Variable] = []

    def add_variable(
        self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...], replicas: int
    ) -> Variable:
        """Adds a variable for each replica, and returns the first."""
        first = Variable(len(self.variables), name, dtype, shape)
        if first.size >= OFFSET_MASK:
            raise OutOfMemory(
                f"{name!r}, {dtype}{list(shape)}, needs {first.size:,} bytes;"
                f" a variable holds less than {1 << OFFSET_BITS - 30} GiB"
            )
        first.replicas = replicas
        self.variables.append(first)
        for replica in range(1, replicas):
            copy = Variable(len(self.variables), name, dtype, shape)
            copy.original, copy.replicas = first, replicas
            copy.tile_shift = replica * (self.tiles // replicas)
            self.variables.append(copy)
        return first

    def variable_at(self, byte: int | np.integer[Any]) -> Variable:
        """Returns the variable that holds a byte."""
        return self.variables[int(byte) >> OFFSET_BITS]

    def variables_of(self, runs: Runs) -> list[Variable]:
        """Returns the variables that the intervals touch, each once."""
        return [self.variables[i] for i in distinct(runs.starts >> OFFSET_BITS).tolist()]

    def map(self, runs: Runs) -> None:
        """Gives each interval of bytes to its owner, a tile."""
        indexes = runs.starts >> OFFSET_BITS
        order = np.argsort(indexes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(indexes[order])) + 1):
            if len(rows):
                self.variables[indexes[rows[0]]].map_runs(runs.where(rows))

    def tiles_of(self, runs: Runs) -> tuple[Runs, Integers]:
        """Returns the intervals, cut where their tile changes, and the tile of each piece."""
        mapping = mapping_of(self.variables_of(runs))
        pieces, cells = runs.cut(mapping.starts)
        return pieces, mapping.owners[cells]


class GraphPart(Protocol):
    """Describes a graph, or a tensor, compute set or channel that a graph has made."""

    _replicas: int

    @property
    def _contents(self) -> VariableTable: ...


def replicas_of(part: GraphPart) -> int:
    """Returns the replication factor of a graph, or of the graph that made `part`."""
    return part._replicas


def belongs_to(part: GraphPart, table: VariableTable) -> bool:
    """Returns whether `part` was made by the graph that has these variables."""
    return part._contents is table


def mapping_of(variables: Iterable[Variable]) -> Runs:
    """Returns the mappings of several variables as one, in rising order."""
    parts, simple = [], []
    for variable in variables:
        tile = variable.single_tile()
        if tile is None:
            parts.append(variable.mapping())
        else:
            simple.append((variable.base, variable.size, tile))
    return Runs.joined([*parts, Runs.of(*integers(simple).reshape(-1, 3).T)]).in_order()


def replicate(runs: Runs, replicas: int, owners_each: int = 0) -> Runs:
    """Extends intervals of the first replica's variables to every other replica."""
    if replicas == 1:
        return runs
    steps = np.arange(replicas)[:, None]
    starts, owners = runs.starts + (steps << OFFSET_BITS), runs.owners + steps * owners_each
    return Runs(starts.ravel(), np.tile(runs.sizes, replicas), owners.ravel())
