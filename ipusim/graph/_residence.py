"""Tiles that keep arrays in their memory from one graph to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ipusim._errors import OutOfMemory, UsageError
from ipusim._machine.tiles import Tiles
from ipusim._target import BANK_BYTES
from ipusim._vertex import modes
from ipusim.graph._compiler import Compiled
from ipusim.graph._contents import Variable
from ipusim.graph._engine import Engine
from ipusim.graph._graph import Graph
from ipusim.graph._host_data import exact
from ipusim.graph._programs import Program
from ipusim.graph._runs import OFFSET_BITS, Runs
from ipusim.graph._storage import Storage
from ipusim.graph._tensor import Tensor


class Stored:
    """A variable that stays where it is, for as long as anything refers to this."""

    def __init__(self, storage: Storage, variable: Variable) -> None:
        self.name, self.dtype, self.shape = variable.name, variable.dtype, variable.shape
        mapping = variable.mapping()
        self.mapping = mapping._replace(starts=mapping.starts - variable.base)
        places, sizes, _ = storage.locate(Runs.of(variable.base, variable.size))
        self.spans = storage.spans(places, sizes)
        chunks = storage.blocks == variable.base >> OFFSET_BITS
        self.tiles, self.sizes = storage.tiles[chunks], storage.sizes[chunks]
        self.addresses = storage.addresses[chunks]


class Lodgers:
    """What one graph must leave in place. Nothing that stays lies below `floor`."""

    def __init__(
        self, floor: int, stored: Sequence[Stored], attached: dict[Stored, int], kept: list[int]
    ) -> None:
        self.floor, self._stored, self._attached, self._kept = floor, stored, attached, kept

    def move_in(self, storage: Storage) -> Runs:
        """Pins what is stored, and gives the bytes of the variables that are to stay."""
        for stored in self._stored:
            if stored in self._attached:
                storage.fix(self._attached[stored], stored.addresses)
            else:
                block, _ = storage.add_block(stored.name, "variable", stored.tiles, stored.sizes)
                storage.demands.pinned[block] = stored.addresses
        kept = [storage.variables[index] for index in self._kept]
        return Runs.of([v.base for v in kept], [v.size for v in kept])


class Residence:
    """One set of tiles, with its memory, generators and clock, for a series of graphs.

    The first `code_banks` banks of each tile, and one more for stacks, are kept free of data.
    """

    def __init__(
        self,
        target: str = "ipu2",
        ipus: int = 1,
        *,
        tiles_per_ipu: int | None = None,
        seed: int = 0,
        code_banks: int = 2,
    ) -> None:
        contents = Graph(target, ipus, tiles_per_ipu=tiles_per_ipu)._contents
        self.target, self._ipus, self._tiles_per_ipu = contents.target, ipus, tiles_per_ipu
        self.tiles = Tiles(self.target, contents.tiles)
        self.clock = np.zeros(contents.tiles, np.int64)
        self._floor = self.target.memory_base + (code_banks + 1) * BANK_BYTES
        self._stored: WeakKeyDictionary[Stored, None] = WeakKeyDictionary()
        self._attached: WeakKeyDictionary[Any, dict[Stored, Tensor]] = WeakKeyDictionary()
        modes.seed_workers(self.tiles, seed)

    def new_graph(self) -> Graph:
        return Graph(self.target.name, self._ipus, tiles_per_ipu=self._tiles_per_ipu)

    def attach(self, graph: Graph, stored: Stored) -> Tensor:
        """A stored array as a variable of `graph`, in place."""
        if stored not in self._stored:
            raise UsageError(f"{stored.name!r} is stored on other tiles")
        attached = self._attached.setdefault(graph, {})
        if stored not in attached:
            attached[stored] = graph.add_variable(stored.dtype, stored.shape, stored.name)
            variable = graph._contents.variables[-1]
            variable.map_runs(stored.mapping._replace(starts=stored.mapping.starts + variable.base))
        return attached[stored]

    def run(
        self, graph: Graph, program: Program, keep: Sequence[Tensor] = (), **options: Any
    ) -> tuple[Engine, list[Stored]]:
        """Compiles and runs a graph once, and stores the variables that hold `keep`.

        `options` are those of `Engine.run`. The engine is good for its cycles, its profiles and
        its host reads until the next graph runs.
        """
        attached = {s: _index(t) for s, t in self._attached.pop(graph, {}).items()}
        kept = [_index(tensor) for tensor in keep]
        engine = Engine.__new__(Engine)
        lodgers = Lodgers(self._floor, list(self._stored), attached, kept)
        engine._compile(graph, program, None, lodgers)
        self._require_room(engine._compiled)
        engine._load(self.tiles)
        engine._controller.clock[:] = self.clock
        try:
            engine.run(**options)
        finally:
            self.clock[:] = engine._controller.clock
        known = {index: stored for stored, index in attached.items()}
        for index in set(kept) - set(known):
            known[index] = Stored(engine._compiled.storage, graph._contents.variables[index])
            self._stored[known[index]] = None
        return engine, [known[index] for index in kept]

    def read(self, stored: Stored) -> np.ndarray:
        data = np.empty(stored.shape, stored.dtype)
        self.tiles.read_spans(stored.spans, data.reshape(-1).view(np.uint8))
        return data

    def write(self, stored: Stored, data: Any) -> None:
        data = exact(data, stored.dtype, stored.shape, repr(stored.name))
        self.tiles.write_spans(stored.spans, data)

    def _require_room(self, compiled: Compiled) -> None:
        if compiled.stacks.end > self._floor:
            base = self.target.memory_base
            raise OutOfMemory(
                f"code and stacks need {compiled.stacks.end - base:,} bytes on a tile, and"
                f" {self._floor - base:,} are kept for them"
            )


def _index(tensor: Tensor) -> int:
    """Of the variable that holds a tensor's first element."""
    view = tensor._view
    first = view.select(Runs.of(0, 1)).starts[0] if view.source else view.offset
    return int(first) * tensor.dtype.itemsize >> OFFSET_BITS
