"""Describes a graph as JSON or for Graphviz, where Poplar would write formats of its own."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ipusim._graph.ir.graph import contents_of
from ipusim._graph.ir.tensor import byte_runs
from ipusim._graph.ir.variables import Variable
from ipusim._graph.runtime.options import warn_once
from ipusim._poplar.connection import serves
from ipusim._poplar.graphs import HostGraph
from ipusim._poplar.vertices import HostVertex
from ipusim.graph import Tensor


@serves("Graph.serialize")
def _serialize(graph: HostGraph) -> str:
    warn_once("Graph::serialize writes a description in JSON, which Poplar's tools cannot read")
    variables = [
        {"name": variable.name, "dtype": variable.dtype.name, "shape": variable.shape}
        for variable in contents_of(graph).variables
    ]
    vertices = [
        {"class": vertex.declared.name, "computeSet": vertex.compute_set.name, "tile": vertex.tile}
        for vertex in graph.vertices
    ]
    description = {"format": "ipusim graph", "version": 1, "target": str(graph.machine)}
    return json.dumps(description | {"variables": variables, "vertices": vertices}) + "\n"


@serves("Graph.dot")
def _dot(graph: HostGraph, by_vertex: bool) -> str:
    """Joins the program's own vertices, or their compute sets, to the variables that they use."""
    nodes: dict[object, str] = {}
    lines: dict[str, None] = {}

    def node(key: object, label: str, shape: str) -> str:
        if key not in nodes:
            nodes[key] = f"n{len(nodes)}"
            lines[f"{nodes[key]} [shape={shape}, label={json.dumps(label)}]"] = None
        return nodes[key]

    for vertex in graph.vertices:
        if by_vertex:
            user = node(vertex, f"{vertex.declared.name} on tile {vertex.tile}", "ellipse")
        else:
            user = node(vertex.compute_set, vertex.compute_set.name, "ellipse")
        for direction, variable in _edges(vertex):
            data = node(variable.base, variable.name, "box")
            if direction != "output":
                lines[f"{data} -> {user}"] = None
            if direction != "input":
                lines[f"{user} -> {data}"] = None
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _edges(vertex: HostVertex) -> Iterator[tuple[str, Variable]]:
    contents = contents_of(vertex.graph)
    for field in vertex.declared.fields:
        value = vertex.state.get(field.name)
        for tensor in value if isinstance(value, list) else [value]:
            if isinstance(tensor, Tensor):
                for variable in contents.variables_of(byte_runs(tensor)):
                    yield field.direction, variable
