"""Runs a series of graphs on one set of tiles, which keep resident buffers between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import BANK_BYTES, Target
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.residents import Footprint, Residents
from ipusim._graph.ir.graph import Graph, contents_of
from ipusim._graph.ir.host_data import exact
from ipusim._graph.ir.programs import Program
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tensor import Tensor, variable_index
from ipusim._graph.runtime.occupancy import Occupancy, ResidentBuffer
from ipusim._graph.runtime.runner import GraphRunner
from ipusim._host import modes
from ipusim._machine.tiles import Tiles

# These estimate the host memory of a compiled graph.
_BYTES_PER_GRAPH, _BYTES_PER_CHUNK, _BYTES_PER_MOVE = 200_000, 100, 150


class Executable:
    """Holds a graph that is compiled for the memory that was free at the digest `occupancy`.

    kept: the footprint of each variable that a run makes resident.
    """

    def __init__(
        self, compiled: Compiled, tiles: Tiles, occupancy: int, kept: Sequence[int]
    ) -> None:
        self.occupancy, self._is_loaded = occupancy, True
        self._loads = [(load.spans(), load.data) for load in compiled.loads]
        variables = compiled.contents.variables
        self.kept = [Footprint(compiled.storage, variables[index]) for index in kept]
        self.runner = GraphRunner(compiled, tiles)
        compiled.load(tiles)
        self.runner.controller.starts_together = False
        self.runner.controller.keep_no_trace()

    @property
    def host_bytes(self) -> int:
        """Estimates what it costs the host to keep this object."""
        return (
            _BYTES_PER_GRAPH
            + _BYTES_PER_CHUNK * len(self.runner.compiled.storage.tiles)
            + _BYTES_PER_MOVE * int(self.runner.controller.flat.code.actions["move_count"].sum())
            + sum(spans.nbytes + data.nbytes for spans, data in self._loads)
        )

    def run(self, clock: Integers, **options: Any) -> None:
        """Runs the graph from each tile's `clock`, and advances that."""
        runner = self.runner
        if not self._is_loaded:
            for load in self._loads:
                runner.tiles.write_spans(*load)
        self._is_loaded = False  # Other graphs will overwrite the code and the states.
        runner.controller.clock[:] = clock
        try:
            runner.run(**options)
        finally:
            clock[:] = runner.controller.clock


class PersistentDevice:
    """Keeps one set of tiles, with their memory, generators and clocks, for a series of graphs.

    The first `code_banks` banks of each tile, and one more for stacks, are kept free of data.
    """

    def __init__(
        self,
        target: str | Target = "ipu2",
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
        self.occupancy = Occupancy()
        self._attached: WeakKeyDictionary[Any, dict[ResidentBuffer, Tensor]] = WeakKeyDictionary()
        modes.seed_workers(self.tiles, seed)

    def new_graph(self) -> Graph:
        """Returns an empty graph for these tiles."""
        return Graph(self.target.name, self._ipus, tiles_per_ipu=self._tiles_per_ipu)

    def attach(self, graph: Graph, buffer: ResidentBuffer) -> Tensor:
        """Returns a variable of `graph` that is a resident buffer, in place."""
        name, mapping = buffer.footprint.name, buffer.footprint.mapping
        if buffer not in self.occupancy:
            raise UsageError(f"{name!r} is stored on other tiles")
        attached = self._attached.setdefault(graph, {})
        if buffer not in attached:
            dtype, shape = buffer.footprint.dtype, buffer.footprint.shape
            attached[buffer] = graph.add_variable(dtype, shape, name)
            variable = contents_of(graph).variables[-1]
            variable.map_runs(mapping._replace(starts=mapping.starts + variable.base))
        return attached[buffer]

    def attached(self, graph: Graph) -> dict[ResidentBuffer, Tensor]:
        """Returns the resident buffers that a graph uses, each with its variable."""
        return self._attached.get(graph, {})

    def compile(
        self,
        graph: Graph,
        program: Program,
        keep: Sequence[Tensor] = (),
        *,
        high: bool = False,
        apart: bool = False,
        tiles: Integers | None = None,
    ) -> Executable:
        """Compiles and loads a graph that is to run next, and to leave `keep` resident.

        `keep` are whole, new variables. With `high`, they go to the top of interleaved memory if
        there is room. `tiles` may name all that the graph uses beyond those of its attached arrays,
        which spares the allocator the arrays that lie elsewhere. With `apart`, what is kept shares
        no memory element with an attached array.
        """
        self.occupancy.collect()
        attached = {b.footprint: variable_index(t) for b, t in self.attached(graph).items()}
        kept = [variable_index(tensor) for tensor in keep]
        used = np.zeros(self.tiles.count, bool)
        for some in (slice(None) if tiles is None else tiles, *(each.tiles for each in attached)):
            used[some] = True
        residents = Residents(
            self._floor, self.occupancy.touching(used), attached, kept, high=high, apart=apart
        )
        compiled = Compiled(contents_of(graph), [program], None, residents)
        self._require_room(compiled)
        # The executable may outlive the buffers that it reads.
        self._attached.pop(graph, None)
        return Executable(compiled, self.tiles, self.occupancy.digest, kept)

    def run(self, executable: Executable, **options: Any) -> list[ResidentBuffer]:
        """Runs a graph, with the options of `GraphRunner.run`, and returns the buffers it keeps.

        Each tile goes on from its own clock. The graph can run again whenever the same buffers
        occupy the device.
        """
        assert executable.occupancy == self.occupancy.digest
        executable.run(self.clock, **options)
        return [self.occupancy.occupy(footprint) for footprint in executable.kept]

    def read(self, buffer: ResidentBuffer) -> np.ndarray:
        """Copies a resident buffer to the host."""
        footprint = buffer.footprint
        data = np.empty(footprint.shape, footprint.dtype)
        self.tiles.read_spans(footprint.spans, data.reshape(-1).view(np.uint8))
        return data

    def write(self, buffer: ResidentBuffer, data: Any) -> None:
        """Overwrites a resident buffer with data of its shape and type."""
        footprint = buffer.footprint
        data = exact(data, footprint.dtype, footprint.shape, repr(footprint.name))
        self.tiles.write_spans(footprint.spans, data)

    def _require_room(self, compiled: Compiled) -> None:
        if compiled.stacks.end > self._floor:
            base = self.target.memory_base
            raise OutOfMemory(
                f"code and stacks need {compiled.stacks.end - base:,} bytes on a tile, and"
                f" {self._floor - base:,} are kept for them"
            )
