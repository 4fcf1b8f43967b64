"""Tiles that keep arrays in their memory from one graph to the next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import BANK_BYTES
from ipusim._graph.compiler.allocation import _READ_AHEAD_BYTES
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.storage import Storage
from ipusim._graph.ir.contents import Variable
from ipusim._graph.ir.graph import Graph
from ipusim._graph.ir.host_data import exact
from ipusim._graph.ir.programs import Program
from ipusim._graph.ir.runs import OFFSET_BITS, Integers, Runs
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.runtime.engine import Engine
from ipusim._host import modes
from ipusim._machine.tiles import Tiles

_LEAST_ALIGNMENT = 8
_WEIGHT_ALIGNMENT = 16  # for the AMP unit's 128-bit loads


class ResidentBuffer:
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


class _Stretch(NamedTuple):
    """Bytes that are taken: one chunk on each of some tiles."""

    name: str
    tiles: Integers
    sizes: Integers
    addresses: Integers


class ResidentBuffers:
    """What one graph must leave in place. Nothing that stays lies below `floor`.

    It refers to no `Stored`, so the traceback of an error keeps no tile memory in use.
    """

    def __init__(
        self,
        floor: int,
        stored: Sequence[ResidentBuffer],
        attached: dict[ResidentBuffer, int],
        kept: list[int],
    ) -> None:
        self.floor, self._kept = floor, kept
        self._attached = {index: each.addresses for each, index in attached.items()}
        self._others = _joined([each for each in stored if each not in attached])
        self.high: list[int] = []  # variables that would lie at the top of memory

    def pin(self, storage: Storage) -> Runs:
        """Pins what is stored, and gives the bytes that are to be kept."""
        for variable, addresses in self._attached.items():
            storage.fix(variable, addresses)
        for name, tiles, sizes, addresses in self._others:
            block, _ = storage.add_block(name, "variable", tiles, sizes)
            storage.constraints.pinned[block] = addresses
        for variable in self.high:
            _pin_high(storage, variable)
        kept = [storage.variables[index] for index in self._kept]
        return Runs.of([v.base for v in kept], [v.size for v in kept])


def _joined(stored: Sequence[ResidentBuffer]) -> list[_Stretch]:
    """Neighbours on the same tiles become one stretch, since each costs the allocator time."""
    stretches: list[_Stretch] = []
    for each in sorted(stored, key=lambda each: (each.tiles.tobytes(), each.addresses[0])):
        if stretches and np.array_equal((last := stretches[-1]).tiles, each.tiles):
            gaps = each.addresses - last.addresses - last.sizes
            if gaps.min() >= 0 and gaps.max() < _LEAST_ALIGNMENT:
                sizes = last.sizes + gaps + each.sizes
                stretches[-1] = last._replace(name="several arrays", sizes=sizes)
                continue
        stretches.append(_Stretch(each.name, each.tiles, each.sizes, each.addresses))
    return stretches


def _pin_high(storage: Storage, variable: int) -> None:
    """Pins a variable at the highest interleaved address that is free on all of its tiles."""
    target, own = storage.contents.target, storage.blocks == variable
    size = int(storage.sizes[own].max())
    addresses = np.zeros(len(own), np.int64)
    for block, pins in storage.constraints.pinned.items():
        addresses[slice(*np.searchsorted(storage.blocks, [block, block + 1]))] = pins
    near = np.isin(storage.tiles, storage.tiles[own]) & (addresses > 0)
    taken = Runs.of(addresses[near], storage.sizes[near]).union()
    ceilings = np.append(taken.starts, target.memory_end - _READ_AHEAD_BYTES)
    candidates = (ceilings - size) & -_WEIGHT_ALIGNMENT
    fits = candidates >= np.maximum(np.append(0, taken.ends), target.interleaved_base)
    if fits.any():
        storage.constraints.pinned[variable] = int(candidates[fits][-1])


class PersistentDevice:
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
        self._stored: WeakKeyDictionary[ResidentBuffer, None] = WeakKeyDictionary()
        self._attached: WeakKeyDictionary[Any, dict[ResidentBuffer, Tensor]] = WeakKeyDictionary()
        modes.seed_workers(self.tiles, seed)

    def new_graph(self) -> Graph:
        return Graph(self.target.name, self._ipus, tiles_per_ipu=self._tiles_per_ipu)

    def attach(self, graph: Graph, stored: ResidentBuffer) -> Tensor:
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
        self,
        graph: Graph,
        program: Program,
        keep: Sequence[Tensor] = (),
        *,
        high: bool = False,
        tiles: Integers | None = None,
        **options: Any,
    ) -> tuple[Engine, list[ResidentBuffer]]:
        """Compiles and runs a graph once, and stores the variables that hold `keep`.

        Each tile goes on from its own clock. With `high`, what is kept goes to the top of
        interleaved memory if there is room. `tiles` may name all that the graph uses beyond those
        of its attached arrays, which spares the allocator the arrays that lie elsewhere.
        `options` are those of `Engine.run`. The engine is good for its cycles, its profiles and
        its host reads until the next graph runs.
        """
        attached = {s: _index(t) for s, t in self._attached.get(graph, {}).items()}
        kept = [_index(tensor) for tensor in keep]
        engine = Engine.__new__(Engine)
        residents = ResidentBuffers(self._floor, self._stored_near(tiles, attached), attached, kept)
        residents.high = kept if high else []
        engine._compile(graph, program, None, residents)
        self._require_room(engine._compiled)
        engine._load(self.tiles)
        engine._controller.clock[:] = self.clock
        engine._controller.starts_together = False
        try:
            engine.run(**options)
        finally:
            self.clock[:] = engine._controller.clock
        known = {index: stored for stored, index in attached.items()}
        for index in set(kept) - set(known):
            known[index] = ResidentBuffer(
                engine._compiled.storage, graph._contents.variables[index]
            )
            self._stored[known[index]] = None
        return engine, [known[index] for index in kept]

    def read(self, stored: ResidentBuffer) -> np.ndarray:
        data = np.empty(stored.shape, stored.dtype)
        self.tiles.read_spans(stored.spans, data.reshape(-1).view(np.uint8))
        return data

    def write(self, stored: ResidentBuffer, data: Any) -> None:
        data = exact(data, stored.dtype, stored.shape, repr(stored.name))
        self.tiles.write_spans(stored.spans, data)

    def _stored_near(
        self, tiles: Integers | None, attached: Iterable[ResidentBuffer]
    ) -> list[ResidentBuffer]:
        used = np.zeros(self.tiles.count, bool)
        for some in (slice(None) if tiles is None else tiles, *(each.tiles for each in attached)):
            used[some] = True
        return [each for each in self._stored if used[each.tiles].any()]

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
