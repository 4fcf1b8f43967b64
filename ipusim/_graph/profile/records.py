"""Defines what the compiler tells the profiler about a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ipusim._control.steps import ControlStep, Integers
from ipusim._graph.compiler.copy_causes import CopyCause


class VertexType(NamedTuple):
    name: str
    code_bytes: int


class ComputeSetRecord(NamedTuple):
    """Each array has an entry for each vertex. `copies` marks the compiler's on-tile copies.

    `kinds` index `KINDS`.
    `state_bytes` includes the pointers and the padding, but not the descriptors of nested lists.
    """

    name: str
    numbers: Integers
    kinds: Integers
    types: Integers
    tiles: Integers
    state_bytes: Integers
    pointer_bytes: Integers | int = 0
    padding_bytes: Integers | int = 0
    descriptor_bytes: Integers | int = 0
    copies: bool = False


class MemoryRecord(NamedTuple):
    """This lists everything in tile memory, code and stacks included.

    `names`, `categories` and `live` have one entry for each variable. A category is Poplar's:
    "variable", "message", "stack", "vertexCode" and so on. In `live`, bit p is set if the variable
    is live at `ControlStep.position` p, and -1 means always. Rows of `pieces` are (variable, tile,
    address, bytes).
    """

    names: Sequence[str]
    categories: Sequence[str]
    live: Sequence[int]
    pieces: Integers


class GraphRecord(NamedTuple):
    """`causes` explain the steps that the compiler inserted. `full_tiles` are out of memory."""

    vertex_types: Sequence[VertexType]
    compute_sets: Sequence[ComputeSetRecord]
    memory: MemoryRecord
    edges: int
    causes: Mapping[ControlStep, Sequence[CopyCause]]
    full_tiles: Sequence[int]
    has_only_variables: bool
    replicas: int = 1
    optimization_info: Mapping[str, float] = {}


class Measured(NamedTuple):
    """These are totals by compute set. `worker_cycles` are in the order of its record."""

    flops: Counter[int]
    worker_cycles: dict[int, Integers]
