"""Gathers each vertex's tile and fields, which Poplar gives one by one, for `Graph.add_vertex`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._abi.binding import bind_field, field_named
from ipusim._abi.classes import VertexClass, VertexField
from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._base.text import suggestion
from ipusim._graph.ir.codelets import class_of
from ipusim._graph.ir.graph import contents_of
from ipusim._poplar.connection import serves
from ipusim._poplar.graphs import HostGraph
from ipusim.graph import ComputeSet, Tensor

_WHOLE = -1
_MOST_ELEMENTS = 1 << 20

# These kinds of value have been bound to these fields, so a loop need not check them again.
_checked: set[tuple[Any, ...]] = set()


class HostVertex:
    """Holds a vertex until the graph is compiled. `tile` is one of `graph`'s."""

    __slots__ = ("compute_set", "declared", "graph", "is_built", "state", "tile")

    def __init__(self, graph: HostGraph, compute_set: ComputeSet, declared: VertexClass) -> None:
        self.graph, self.compute_set, self.declared = graph, compute_set, declared
        self.tile: int | None = None
        self.state: dict[str, Any] = {}
        self.is_built = False

    def __str__(self) -> str:
        return f"a vertex {self.declared.name} of compute set {self.compute_set.name!r}"

    def require_unbuilt(self) -> None:
        if self.is_built:
            raise UsageError(f"{self} has been compiled, and cannot change; make a new graph")

    def build(self) -> None:
        if self.tile is None:
            raise UsageError(f"{self} has no tile; give it one with setTileMapping")
        state = {field.name: _unset(field) for field in self.declared.fields if not field.direction}
        for name, value in self.state.items():
            if type(value) is list and any(row is None for row in value):
                index = [row is None for row in value].index(True)
                raise UsageError(f"{self} has nothing connected to {name}[{index}]")
            state[name] = value
        self.graph.add_vertex(self.compute_set, self.declared.name, self.tile, state=state)
        self.is_built = True


def build_vertices(graph: HostGraph) -> None:
    """Puts the vertices that have been added since the last compilation in their compute sets."""
    for vertex in graph.vertices:
        if not vertex.is_built:
            vertex.build()


def _unset(field: VertexField) -> Any:
    """Returns what a field that the vertex holds itself has, if the program sets nothing."""
    return [] if field.layouts else 0


@serves("Graph.addVertex")
def _add_vertex(
    graph: HostGraph, compute_set: ComputeSet, codelet: str, connections: list[list[Any]]
) -> HostVertex:
    if not isinstance(compute_set, ComputeSet):
        raise UsageError("addVertex needs a compute set from addComputeSet")
    contents = contents_of(graph)
    declared = class_of(contents, codelet)
    if declared is None:
        known = [name for code in contents.codelets for name in code.vertices]
        hint = suggestion(codelet, known) or "; give addCodelets the C++ that declares it"
        raise UsageError(f"the graph has no vertex class {codelet!r}{hint}")
    vertex = HostVertex(graph, compute_set, declared)
    for name, value in connections:
        _connect(vertex, name, _WHOLE, value)
    graph.vertices.append(vertex)
    return vertex


@serves("Graph.setVertexTile")
def _map_vertex(graph: HostGraph, vertex: HostVertex, tile: int) -> None:
    vertex.require_unbuilt()
    if tile >= graph.num_tiles:
        check_count(tile, "a tile of this graph", 0, graph.num_tiles - 1)
    vertex.graph, vertex.tile = graph, tile


@serves("Graph.connect")
def _connect(vertex: HostVertex, name: str, index: int, value: Any) -> None:
    """Serves `connect` and `setInitialValue`, of a whole field or of one element."""
    vertex.require_unbuilt()
    if index != _WHOLE:
        _set_element(vertex, field_named(vertex.declared, name), index, value)
        return
    if type(value) is np.ndarray:
        value = _elements(field_named(vertex.declared, name), value)
    kind = value.dtype if type(value) is Tensor else type(value)
    key = (vertex.declared.symbol, name, kind)
    if key not in _checked:
        bind_field(vertex.declared, field_named(vertex.declared, name), value)
        _checked.add(key)
    vertex.state[name] = value


def _elements(field: VertexField, values: np.ndarray) -> Any:
    """Lets numbers of the host's type be converted to the field's. Structs go as their bytes."""
    if values.dtype.kind == "V":
        return values.tobytes()
    return values if values.dtype == field.dtype.base else values.tolist()


def _set_element(vertex: HostVertex, field: VertexField, index: int, value: Any) -> None:
    if field.name not in vertex.state and field.dtype.shape and not field.layouts:
        vertex.state[field.name] = [0] * field.dtype.shape[0]
    elements = vertex.state.get(field.name)
    if elements is None or (type(elements) is list and index >= len(elements)):
        raise UsageError(
            f"field {field.name!r} of {vertex} has no element {index}; call setFieldSize first"
        )
    if type(elements) is not list:
        elements = vertex.state[field.name] = list(elements)
    elements[index] = _elements(field, value) if type(value) is np.ndarray else value


@serves("Graph.setFieldSize")
def _set_size(vertex: HostVertex, name: str, size: int) -> None:
    vertex.require_unbuilt()
    field = field_named(vertex.declared, name)
    size = check_count(size, f"the size of field {name!r}", 0, _MOST_ELEMENTS)
    vertex.state[name] = [None if field.direction else 0] * size
