"""Puts the operands of a product into the kernel's order, on the tiles.

An operand is cut into equal blocks, padded with zeros. Several tiles need each block. They gather
a share of it each, transpose that if need be, and then all receive the whole in long messages.
"""

from __future__ import annotations

import math
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._base.fp8 import is_fp8
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tensor import byte_runs
from ipusim._graph.ir.tiling import (
    map_regions,
)
from ipusim._graph.ir.vertices import vertex_count
from ipusim._library.elementwise import elementwise_vertex, value
from ipusim._library.matmul import MatmulKernel
from ipusim._ops.context import OpContext
from ipusim.graph import Copy, Execute, Tensor, concat

_SAMPLE = np.s_[:1, :32, :32]

# Orders of the axes of a cut operand: b, r and k number the blocks; within a block, B is the
# batch, R the row, P the panel and D the place in the panel.
_ROW_MAJOR = "brkBRPD"
_IN_PANELS = "brkBPRD"
_UNTRANSPOSED = "brkDBPR"


class MatrixOperand(NamedTuple):
    """Holds one side of a product: [batch, rows, k], or [batch, k, rows] if `transposed`."""

    tensor: Tensor
    transposed: bool

    @classmethod
    def of(cls, tensor: Tensor, batch_axes: int, summed_axes: int = 1) -> MatrixOperand:
        """Flattens axes (batch..., rows..., summed...) in the order closer to that in memory."""
        axes, split = list(range(tensor.ndim)), tensor.ndim - summed_axes
        groups = axes[:batch_axes], axes[batch_axes:split], axes[split:]
        batch, rows, summed = (math.prod(tensor.shape[a] for a in group) for group in groups)
        straight = tensor.reshape(batch, rows, summed)
        transposed = tensor.transpose(groups[0] + groups[2] + groups[1]).reshape(
            batch, summed, rows
        )
        fewer_runs = len(byte_runs(transposed[_SAMPLE]).starts) < len(
            byte_runs(straight[_SAMPLE]).starts
        )
        return cls(transposed, True) if fewer_runs or summed == 1 < rows else cls(straight, False)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Returns (batch, rows, k), whichever order is stored."""
        batch, outer, inner = self.tensor.shape
        return (batch, inner, outer) if self.transposed else (batch, outer, inner)

    @property
    def intervals(self) -> int:
        """Estimates, from one corner, how many intervals of memory the operand lies in."""
        corner = self.tensor[:1, :8, :4096]
        return len(byte_runs(corner).starts) * self.tensor.size // corner.size

    def part(self, batch: slice, rows: slice, summed: slice) -> MatrixOperand:
        """Returns a slice of the operand."""
        key = (batch, summed, rows) if self.transposed else (batch, rows, summed)
        return self._replace(tensor=self.tensor[key])


class BlockShares(NamedTuple):
    """Gives an interval of one of several equal blocks to each tile that shares the work."""

    blocks: Integers
    begin: Integers
    end: Integers
    tiles: Integers

    @classmethod
    def split(cls, users: Integers, length: int, unit: int) -> BlockShares:
        """Cuts blocks of `length` into multiples of `unit`. `users[..., i]` gets the i-th share."""
        users = users.reshape(-1, users.shape[-1])
        share = ceil_div(length, unit * users.shape[1]) * unit
        blocks, places = np.indices((len(users), ceil_div(length, share))).reshape(2, -1)
        begin = places * share
        return cls(blocks, begin, np.minimum(begin + share, length), users[blocks, places])

    def of(self, tensor: Tensor, scale: int = 1) -> Regions:
        """Returns the shares of a tensor of blocks end to end, with `scale` elements an item."""
        starts = self.blocks * (tensor.size // (int(self.blocks[-1]) + 1))
        return Regions.slices(tensor, starts + self.begin * scale, starts + self.end * scale)


class Staging:
    """Collects the steps that prepare the operands of one pass, so that they share their syncs."""

    def __init__(self, op: OpContext, kernel: MatmulKernel) -> None:
        self._op, self._graph, self._kernel = op, op.graph, kernel
        self._copies: list[tuple[Tensor, Tensor]] = []
        self._transposes = op.graph.add_compute_set(op.step_name("transpose"))

    def blocks(
        self, operand: MatrixOperand, block: tuple[int, int, int], users: Integers, role: str
    ) -> Regions:
        """Returns the operand's blocks of (batch, rows, k). `users[b, r, k]` lists the tiles that
        need one.

        They are in panels, except for an x that was not transposed, which stays row-major.
        """
        depth, counts = self._kernel.depth, users.shape[:3]
        lengths = (*counts, block[0], block[1], block[2] // depth, depth)
        sizes = dict(zip(_ROW_MAJOR, lengths, strict=True))
        whole = tuple(count * length for count, length in zip(counts, block, strict=True))
        order = _ROW_MAJOR if role == "x" and not operand.transposed else _IN_PANELS
        name = f"{self._op.name}/{role}"
        if whole == operand.shape and users.shape[3] == 1 and not operand.transposed:
            cut = operand.tensor.reshape([sizes[axis] for axis in "bBrRkPD"])
            return Regions.rows(_reorder(cut, "bBrRkPD", order).reshape(math.prod(counts), -1))

        ready = self._graph.add_variable(operand.tensor.dtype, [sizes[a] for a in order], name)
        grain = self._kernel.strip if operand.transposed else 1
        shares = BlockShares.split(users, math.prod(block) // depth, grain)
        held = shares.of(ready, depth)
        map_regions(self._graph, held, shares.tiles)
        if operand.transposed:
            shape = [sizes[axis] for axis in _UNTRANSPOSED]
            staged = self._graph.add_variable(ready.dtype, shape, f"{name} before transposing")
            held = self._transpose(staged.reshape(math.prod(counts), depth, -1), ready, shares)
            padded = _reorder(staged, _UNTRANSPOSED, "bBkPDrR").reshape(
                whole[0], whole[2], whole[1]
            )
        else:
            staged = ready
            padded = _reorder(staged, order, "bBrRkPD").reshape(whole)
        if whole != operand.shape:
            self._clear(held, shares.tiles)
        inside = padded[tuple(slice(length) for length in operand.tensor.shape)]
        self._copies.append((operand.tensor.flatten(), inside.flatten()))
        return Regions.rows(ready.reshape(math.prod(counts), -1))

    def finish(self) -> None:
        """Adds the steps that fill the blocks."""
        program = self._op.program
        # The operands share one copy, unless they are FP8 of two formats.
        for _, copies in groupby(self._copies, lambda pair: pair[0].dtype):
            sources, destinations = zip(*copies, strict=True)
            program.add(
                Copy(concat(sources), concat(destinations), name=f"{self._op.name}/arrange")
            )
        if vertex_count(self._transposes):
            program.add(Execute(self._transposes))

    def _clear(self, regions: Regions, tiles: Integers) -> None:
        """Zeroes a whole variable, which is quicker than finding its padding."""
        dtype, target = regions.dtype, self._kernel.target
        if is_fp8(dtype):
            dtype = np.dtype(np.uint8)
        zero = value(dtype.type(0))
        vertex = elementwise_vertex("fill", [zero], regions, dtype, regions.lengths, target)
        self._op.execute(vertex, tiles, "pad")

    def _transpose(self, source: Tensor, destination: Tensor, shares: BlockShares) -> Regions:
        """Transposes [blocks, depth, rows] to [blocks, rows, depth].

        It maps the source, and returns the source's shares.
        """
        graph, kernel = self._graph, self._kernel
        top = np.zeros_like(shares.blocks)
        lower = np.stack([shares.blocks, top, shares.begin], axis=1)
        upper = np.stack([shares.blocks + 1, top + kernel.depth, shares.end], axis=1)
        columns = Regions.blocks(source, lower, upper)
        map_regions(graph, columns, shares.tiles)
        out = shares.of(destination, kernel.depth)
        vertex = kernel.transpose_vertex(columns, out, shares.end - shares.begin)
        self._op.add_vertices(self._transposes, vertex, shares.tiles)
        return columns


def _reorder(tensor: Tensor, axes: str, wanted: str) -> Tensor:
    return tensor.transpose([axes.index(axis) for axis in wanted])
