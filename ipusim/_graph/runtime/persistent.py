"""Runs a series of graphs on one set of tiles, which keep resident buffers between them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import BANK_BYTES
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.residents import ResidentBuffer, ResidentBuffers
from ipusim._graph.ir.graph import Graph, contents_of
from ipusim._graph.ir.host_data import exact
from ipusim._graph.ir.programs import Program
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tensor import Tensor, variable_index
from ipusim._graph.runtime.runner import GraphRunner
from ipusim._host import modes
from ipusim._machine.tiles import Tiles


class PersistentDevice:
    """Keeps one set of tiles, with their memory, generators and clocks, for a series of graphs.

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
        contents = contents_of(Graph(target, ipus, tiles_per_ipu=tiles_per_ipu))
        self.target, self._ipus, self._tiles_per_ipu = contents.target, ipus, tiles_per_ipu
        self.tiles = Tiles(self.target, contents.tiles)
        self.clock = np.zeros(contents.tiles, np.int64)
        self._floor = self.target.memory_base + (code_banks + 1) * BANK_BYTES
        self._residents: WeakKeyDictionary[ResidentBuffer, None] = WeakKeyDictionary()
        self._attached: WeakKeyDictionary[Any, dict[ResidentBuffer, Tensor]] = WeakKeyDictionary()
        modes.seed_workers(self.tiles, seed)

    def new_graph(self) -> Graph:
        """Returns an empty graph for these tiles."""
        return Graph(self.target.name, self._ipus, tiles_per_ipu=self._tiles_per_ipu)

    def attach(self, graph: Graph, buffer: ResidentBuffer) -> Tensor:
        """Returns a variable of `graph` that is a resident buffer, in place."""
        if buffer not in self._residents:
            raise UsageError(f"{buffer.name!r} is stored on other tiles")
        attached = self._attached.setdefault(graph, {})
        if buffer not in attached:
            attached[buffer] = graph.add_variable(buffer.dtype, buffer.shape, buffer.name)
            variable = contents_of(graph).variables[-1]
            variable.map_runs(buffer.mapping._replace(starts=buffer.mapping.starts + variable.base))
        return attached[buffer]

    def attached(self, graph: Graph) -> dict[ResidentBuffer, Tensor]:
        """Returns the resident buffers that a graph uses, each with its variable."""
        return self._attached.get(graph, {})

    def run(
        self,
        graph: Graph,
        program: Program,
        keep: Sequence[Tensor] = (),
        *,
        high: bool = False,
        tiles: Integers | None = None,
        **options: Any,
    ) -> tuple[GraphRunner, list[ResidentBuffer]]:
        """Compiles and runs a graph once, and makes the variables that hold `keep` resident.

        Each tile goes on from its own clock. With `high`, what is kept goes to the top of
        interleaved memory if there is room. `tiles` may name all that the graph uses beyond those
        of its attached arrays, which spares the allocator the arrays that lie elsewhere.
        `options` are those of `GraphRunner.run`.
        """
        attached = {buffer: variable_index(t) for buffer, t in self.attached(graph).items()}
        kept = [variable_index(tensor) for tensor in keep]
        near = self._residents_near(tiles, attached)
        residents = ResidentBuffers(self._floor, near, attached, kept, high=high)
        compiled = Compiled(contents_of(graph), [program], None, residents)
        self._require_room(compiled)
        runner = GraphRunner(compiled, self.tiles)
        runner.controller.clock[:] = self.clock
        runner.controller.starts_together = False
        try:
            runner.run(**options)
        finally:
            self.clock[:] = runner.controller.clock
        buffers = {index: buffer for buffer, index in attached.items()}
        for index in set(kept) - set(buffers):
            buffers[index] = ResidentBuffer(compiled.storage, compiled.contents.variables[index])
            self._residents[buffers[index]] = None
        return runner, [buffers[index] for index in kept]

    def read(self, buffer: ResidentBuffer) -> np.ndarray:
        """Copies a resident buffer to the host."""
        data = np.empty(buffer.shape, buffer.dtype)
        self.tiles.read_spans(buffer.spans, data.reshape(-1).view(np.uint8))
        return data

    def write(self, buffer: ResidentBuffer, data: Any) -> None:
        """Overwrites a resident buffer with data of its shape and type."""
        data = exact(data, buffer.dtype, buffer.shape, repr(buffer.name))
        self.tiles.write_spans(buffer.spans, data)

    def _residents_near(
        self, tiles: Integers | None, attached: Iterable[ResidentBuffer]
    ) -> list[ResidentBuffer]:
        """Returns the resident buffers that lie on any tile that a graph uses."""
        used = np.zeros(self.tiles.count, bool)
        for some in (slice(None) if tiles is None else tiles, *(each.tiles for each in attached)):
            used[some] = True
        return [each for each in self._residents if used[each.tiles].any()]

    def _require_room(self, compiled: Compiled) -> None:
        if compiled.stacks.end > self._floor:
            base = self.target.memory_base
            raise OutOfMemory(
                f"code and stacks need {compiled.stacks.end - base:,} bytes on a tile, and"
                f" {self._floor - base:,} are kept for them"
            )
