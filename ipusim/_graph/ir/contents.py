"""Holds what a graph shares with its virtual and replicated graphs."""

from __future__ import annotations

import numpy as np

from ipusim._abi.classes import VertexClass
from ipusim._base.target import Target
from ipusim._graph.ir.streams import Channel
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.ir.variables import VariableTable
from ipusim._toolchain import Program


class Contents(VariableTable):
    """Records everything that has been added to a graph, through whichever view of it."""

    def __init__(self, target: Target, ipus: int, tiles_per_ipu: int) -> None:
        super().__init__(target, ipus, tiles_per_ipu)
        self.initial_values: list[tuple[Tensor, np.ndarray]] = []
        self.codelets: list[Program] = []
        self.classes: dict[str, VertexClass | None] = {}  # by the names that vertices have used
        self.host_reads: dict[str, Tensor] = {}
        self.host_writes: dict[str, Tensor] = {}
        self.channels: dict[str, Channel] = {}
        self.io_tiles: set[int] = set()
        self.limits_stream_copies = True
