"""Defines the graph: variables, their tile mappings, compute sets and the host's access to them."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ipusim._abi.binding import Binding, bind
from ipusim._abi.contexts import KINDS
from ipusim._abi.fields import ByValue, Field, InOut, spec_of, with_value
from ipusim._base.arguments import check_count, check_dtype, check_name, check_shape
from ipusim._base.errors import UsageError
from ipusim._base.fp8 import is_struct
from ipusim._base.target import Target, find_target
from ipusim._graph.ir.codelets import add_codelets, class_of, misspelt_class
from ipusim._graph.ir.contents import Contents
from ipusim._graph.ir.host_data import convert
from ipusim._graph.ir.programs import Program, require_program
from ipusim._graph.ir.runs import Runs
from ipusim._graph.ir.streams import Channel, DataStream, RemoteBuffer
from ipusim._graph.ir.tensor import Tensor, every_replica
from ipusim._graph.ir.tiling import Tiling, check_tensor
from ipusim._graph.ir.vertices import ComputeSet
from ipusim._graph.ir.views import View
from ipusim._toolchain import Program as AssembledProgram

MAX_IPUS = 64

_AnyChannel = TypeVar("_AnyChannel", bound=Channel)


class Graph(Tiling):
    """Holds variables and vertices on the tiles of one or more IPUs.

    `ipus` counts all the chips. With a `replication_factor`, they are shared out between that many
    replicas, and the graph describes one of them.
    """

    def __init__(
        self,
        target: str | Target = "ipu2",
        ipus: int = 1,
        *,
        tiles_per_ipu: int | None = None,
        replication_factor: int = 1,
    ) -> None:
        self._target = find_target(target)
        ipus = check_count(ipus, "ipus", 1, MAX_IPUS)
        if tiles_per_ipu is None:
            tiles_per_ipu = self._target.tiles
        tiles_per_ipu = check_count(tiles_per_ipu, "tiles_per_ipu", 1, self._target.tiles)
        self._contents = Contents(self._target, ipus, tiles_per_ipu)
        self._replicate(replication_factor)

    def __repr__(self) -> str:
        replicas = f", {self._replicas} replicas" if self._replicas > 1 else ""
        return f"<Graph on {self.num_tiles} tiles of {self.target}{replicas}>"

    def create_virtual_graph(
        self, tiles: int | Iterable[int], upper: int | None = None, *, io: bool = False
    ) -> Graph:
        """Returns a view of some tiles, which it numbers from 0.

        Give a count on each IPU, two bounds, or a list. With `io`, they become I/O tiles, which
        sync apart from the rest of their IPU.
        """
        if upper is not None:
            lower = check_count(tiles, "the first tile", 0, self.num_tiles - 1)
            tiles = range(lower, check_count(upper, "the upper tile", lower + 1, self.num_tiles))
        elif not isinstance(tiles, Iterable):
            ipus = self._tiles // self._contents.tiles_per_ipu
            on_each = [np.flatnonzero(ipus == ipu) for ipu in dict.fromkeys(ipus.tolist())]
            count = check_count(tiles, "the tiles on each IPU", 1, min(map(len, on_each)))
            tiles = np.concatenate([own[:count] for own in on_each])
        view = copy.copy(self)
        view._tiles = self._physical(list(tiles))
        if view._tiles.ndim != 1 or not 0 < len(view._tiles) == len(np.unique(view._tiles)):
            raise UsageError("a virtual graph needs a list of tiles, at least one, each once")
        if io:
            shifts = np.arange(self._replicas) * (self._contents.tiles // self._replicas)
            self._contents.io_tiles.update(np.add.outer(shifts, view._tiles).ravel().tolist())
        return view

    def create_replicated_graph(self, replication_factor: int) -> Graph:
        """Returns a view that adds everything to each of several equal shares of the tiles."""
        if self._replicas > 1 or not np.array_equal(self._tiles, range(self._contents.tiles)):
            raise UsageError("only a whole graph can be replicated; make virtual graphs afterwards")
        view = copy.copy(self)
        view._replicate(replication_factor)
        return view

    def get_non_replicated_tensor(self, tensor: Tensor) -> Tensor:
        """Returns all replicas of a tensor along a new first axis, for the parent graph."""
        tensor = check_tensor(self, tensor, "get_non_replicated_tensor", any_replicas=True)
        return every_replica(tensor)

    def add_codelets(
        self,
        *paths: str | os.PathLike[str] | AssembledProgram,
        text: str | None = None,
        include: Iterable[str | os.PathLike[str]] = (),
        defines: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds C++, assembly, objects or assembled programs. The keywords are `assemble`'s."""
        add_codelets(self._contents, paths, text=text, include=include, defines=defines)

    def add_variable(self, dtype: Any, shape: Any, name: str = "") -> Tensor:
        """Returns a new variable. Every element must be mapped to a tile before compiling."""
        dtype, shape = check_dtype(dtype), check_shape(shape)
        name = check_name(name, "a variable") or f"variable {len(self._contents.variables)}"
        variable = self._contents.add_variable(name, dtype, shape, self._replicas)
        view = View.whole(None, shape, variable.base // dtype.itemsize)
        return Tensor(self._contents, dtype, view, self._replicas)

    def add_constant(self, dtype: Any, shape: Any, values: Any, name: str = "") -> Tensor:
        """Returns a tensor that nothing may write. `values` are broadcast to the shape."""
        name = check_name(name, "a constant") or f"constant {len(self._contents.variables)}"
        data = convert(values, check_dtype(dtype), check_shape(shape), f"constant {name!r}")
        tensor = self.add_variable(dtype, shape, name)
        self._contents.variables[-1].original.constant = True
        self._contents.initial_values.append((tensor, data))
        return tensor

    def set_initial_value(self, tensor: Tensor, values: Any) -> None:
        """Sets what a tensor holds when the graph is loaded. `values` are broadcast to it."""
        tensor = check_tensor(self, tensor, "set_initial_value")
        data = convert(values, tensor.dtype, tensor.shape, f"the initial value of {tensor._label}")
        self._contents.initial_values.append((tensor, data))

    def clone(self, tensor: Tensor, name: str = "", *, dtype: Any = None) -> Tensor:
        """Returns a new variable with the tensor's shape and tile mapping."""
        tensor = check_tensor(self, tensor, "clone")
        begin, end, tiles = self._physical_mapping(tensor)
        cloned = self.add_variable(tensor.dtype if dtype is None else dtype, tensor.shape, name)
        variable = self._contents.variables[-1].original
        starts, sizes, _ = runs = Runs.of(begin, end - begin, tiles).scaled(cloned.dtype.itemsize)
        variable.map_runs(Runs(starts + variable.base, sizes, runs.owners))
        return cloned

    def add_compute_set(self, name: str = "") -> ComputeSet:
        """Returns a new, empty set of vertices that will run in parallel."""
        name = check_name(name, "a compute set") or "compute set"
        return ComputeSet(self._contents, name, self._replicas)

    def add_vertex(
        self,
        compute_set: ComputeSet,
        codelet: str,
        tile: int,
        kind: str = "worker",
        state: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds a call of the function `codelet`. `kind` and `state` are as in `ipusim.run`."""
        state = self._check_vertex(compute_set, codelet, kind, state)
        physical = self._one_tile(tile)
        kind, state, vertex = bind(class_of(self._contents, codelet), kind, state)
        state = {
            name: self._arrays_to_variables(name, value, int(tile)) for name, value in state.items()
        }
        try:
            compute_set._add_one(codelet, physical, Binding(kind, state, vertex))
        except UsageError as error:
            raise UsageError(f"{error}{misspelt_class(self._contents, codelet)}") from None

    def add_function(self, program: Program) -> Program:
        """Marks a program as one to be run by `Call`."""
        return require_program(program, "add_function")

    def create_host_write(self, handle: str, tensor: Tensor) -> None:
        """Lets `Engine.write_tensor` set the tensor."""
        self._add_handle(self._contents.host_writes, handle, tensor, "write")

    def create_host_read(self, handle: str, tensor: Tensor) -> None:
        """Lets `Engine.read_tensor` get the tensor."""
        self._add_handle(self._contents.host_reads, handle, tensor, "read")

    def add_host_to_device_fifo(
        self, name: str, dtype: Any, shape: Any, *, broadcast: bool = False
    ) -> DataStream:
        """Returns a stream from the host. With `broadcast`, all replicas receive the same data."""
        stream = self._add_channel(DataStream, name, dtype, shape)
        stream._broadcast = bool(broadcast)
        return stream

    def add_device_to_host_fifo(self, name: str, dtype: Any, shape: Any) -> DataStream:
        """Returns a stream to the host."""
        stream = self._add_channel(DataStream, name, dtype, shape)
        stream._to_device = False
        return stream

    def add_remote_buffer(
        self, name: str, dtype: Any, shape: Any, repeats: int = 1
    ) -> RemoteBuffer:
        """Returns storage off the chip for `repeats` tensors of this shape, for each replica."""
        repeats = check_count(repeats, "repeats", 1)
        buffer = self._add_channel(RemoteBuffer, name, dtype, shape)
        buffer._repeats = repeats
        return buffer

    def _replicate(self, factor: int) -> None:
        factor = check_count(factor, "replication_factor", 1)
        share, chip = self._contents.tiles // factor, self._contents.tiles_per_ipu
        if self._contents.tiles % factor or (share % chip and chip % share):
            raise UsageError(
                f"{self._contents.ipus} IPUs of {chip} tiles do not divide into {factor} replicas;"
                " `ipus` counts the chips of all replicas"
            )
        self._tiles, self._replicas = np.arange(share), factor

    def _check_vertex(
        self, compute_set: Any, codelet: Any, kind: Any, state: Any
    ) -> Mapping[str, Any]:
        if not isinstance(compute_set, ComputeSet) or compute_set._contents is not self._contents:
            raise UsageError(f"a vertex needs a compute set of its graph, not {compute_set!r}")
        if compute_set._replicas != self._replicas:
            raise UsageError(f"compute set {compute_set.name!r} is not replicated like this graph")
        check_name(codelet, "a codelet")
        if not isinstance(kind, str) or kind not in KINDS:
            raise UsageError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        if state is not None and not isinstance(state, dict | Mapping):
            raise UsageError(f"state must be a dict of fields, not {type(state).__name__}")
        return state or {}

    def _arrays_to_variables(self, name: str, given: Any, tile: int) -> Any:
        """Turns the arrays in a field into variables of the vertex's own."""
        value = spec_of(given).value if isinstance(given, Field) else given
        if isinstance(value, Tensor) or isinstance(given, np.generic | ByValue):
            return given
        if isinstance(given, bool):
            return np.bool_(given)
        value = np.asarray(value) if isinstance(value, np.generic) else value
        rows = value if isinstance(value, list | tuple) else [value]
        if not any(isinstance(row, np.ndarray) for row in rows):
            return given
        field = given if isinstance(given, Field) else InOut(value)
        if spec_of(field).element_size:
            rows = [as_tensor_data(row) for row in rows]
        tensors = [
            self._add_field_variable(name, r, tile) if isinstance(r, np.ndarray) else r
            for r in rows
        ]
        return with_value(field, tensors if isinstance(value, list | tuple) else tensors[0])

    def _add_field_variable(self, name: str, array: np.ndarray, tile: int) -> Tensor:
        tensor = self.add_variable(array.dtype, array.shape, f"field {name}")
        self.set_tile_mapping(tensor, tile)
        self.set_initial_value(tensor, array)
        return tensor

    def _add_handle(self, handles: dict[str, Tensor], name: str, tensor: Tensor, way: str) -> None:
        tensor = check_tensor(self, tensor, f"create_host_{way}", any_replicas=True)
        if check_name(name, "a handle") in handles:
            raise UsageError(f"there is already a host {way} named {name!r}")
        handles[name] = tensor

    def _add_channel(
        self, kind: type[_AnyChannel], name: str, dtype: Any, shape: Any
    ) -> _AnyChannel:
        if check_name(name, f"a {kind._kind}") in self._contents.channels:
            raise UsageError(f"there is already a {self._contents.channels[name]._label}")
        channel = kind(self._contents, name, check_dtype(dtype), check_shape(shape), self._replicas)
        if not channel.size:
            raise UsageError(f"{channel._label} must carry at least one element")
        self._contents.channels[name] = channel
        return channel


def as_tensor_data(row: Any) -> Any:
    """Returns an array of structs or doubles as bytes, since no tensor has such a type."""
    if isinstance(row, np.ndarray) and (is_struct(row.dtype) or row.dtype == np.float64):
        return np.frombuffer(row.tobytes(), np.uint8)
    return row


def contents_of(graph: Graph) -> Contents:
    """Returns everything that has been added to a graph."""
    return graph._contents


def add_vertices(
    graph: Graph,
    compute_set: ComputeSet,
    codelet: str,
    tiles: Any,
    *,
    kind: str = "worker",
    state: Mapping[str, Any] | None = None,
    program: AssembledProgram | None = None,
    hints: bool = False,
) -> None:
    """Adds a vertex for each of `tiles`. `program` holds the codelet, unless the graph does.

    A field wraps `Regions`, `RowLists` or a tensor that all share. A scalar is stored by value,
    and so is an array, which has a row for each vertex. With `hints`, `interleaved` and
    `apart` never cost a copy, and are dropped where memory is short. The state of a C++ vertex
    must have been bound to its class.
    """
    state = graph._check_vertex(compute_set, codelet, kind, state)
    binding = Binding(kind, state, class_of(graph._contents, codelet) if program is None else None)
    compute_set._add_many(codelet, program, graph._physical(tiles).ravel(), binding, hints)


def unreplicated(graph: Graph) -> Graph:
    """Returns an unreplicated graph over the tiles of all replicas, one replica after another."""
    view = copy.copy(graph)
    shifts = np.arange(graph._replicas) * (graph._contents.tiles // graph._replicas)
    view._tiles, view._replicas = np.add.outer(shifts, graph._tiles).ravel(), 1
    return view
