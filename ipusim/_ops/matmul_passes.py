"""Turns a plan into steps that stage the operands, multiply them and add up the partial sums."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tiling import (
    map_regions,
)
from ipusim._library.kernel import DType
from ipusim._ops.context import OpContext
from ipusim._ops.matmul_operands import BlockShares, MatrixOperand, Staging
from ipusim._ops.matmul_plan import MAX_PADDING_RATIO, MatmulDims, Problem
from ipusim.graph import Copy, Tensor, concat

_ALL = slice(None)


class Product(NamedTuple):
    """Adds `x @ w.T` to a program, in blocks of (batch, m, k, n) on a grid of tiles as large."""

    op: OpContext
    problem: Problem
    dtype: DType  # This is the result's dtype.
    block: MatmulDims
    grid: MatmulDims

    def of(self, x: MatrixOperand, w: MatrixOperand) -> Tensor:
        """Returns the product as [batch, m, n], in as many passes as the grid needs."""
        batch, m, _ = x.shape
        batches, rows, columns = (
            _slices(length, self.block[axis] * self.grid[axis])
            for axis, length in ((0, batch), (1, m), (3, w.shape[1]))
        )

        def band(b: slice, r: slice) -> Tensor:
            return concat([self._part(x.part(b, r, _ALL), w.part(b, c, _ALL)) for c in columns], 2)

        return concat([concat([band(b, r) for r in rows], 1) for b in batches])

    def _part(self, x: MatrixOperand, w: MatrixOperand) -> Tensor:
        """Computes a part of the result whose partial sums are all on the tiles at once."""
        graph, kernel, (batch, m, k) = self.op.graph, self.problem.kernel, x.shape
        sizes = (batch, m, k, w.shape[1])
        grid = np.minimum(ceil_div(np.array(sizes), np.array(self.block)), self.grid).tolist()
        tiles = self.problem.place(self.grid)[tuple(map(slice, grid))]
        shape = (*grid, self.block[0], self.block[1], self.block[3])
        partials = graph.add_variable(kernel.partials, shape, f"{self.op.name}/partials")
        graph.set_tile_mapping(partials, tiles)
        for index, summed in enumerate(_slices(k, self.block[2] * grid[2])):
            parts = x.part(_ALL, _ALL, summed), w.part(_ALL, _ALL, summed)
            self._multiply(*parts, partials, tiles, accumulate=index > 0)

        blocks = self._add_up(partials, tiles) if grid[2] > 1 else partials[:, :, 0]
        wanted = (batch, m, sizes[3])
        if blocks.size >= MAX_PADDING_RATIO * math.prod(wanted):
            return self.op.cast_finite(self._copied(_assembled(blocks, wanted)), self.dtype)
        if grid[2] == 1 and blocks.dtype == self.dtype and sizes != self.problem.sizes:
            blocks = self._copied(blocks)  # The other passes need the interleaved memory.
        return _assembled(self.op.cast_finite(blocks, self.dtype), wanted)

    def _copied(self, sums: Tensor) -> Tensor:
        """Copies the sums to a new variable on the same tiles."""
        cloned = self.op.graph.clone(sums, self.op.name)
        self.op.program.add(Copy(sums, cloned, name=f"{self.op.name}/keep"))
        return cloned

    def _multiply(
        self,
        x: MatrixOperand,
        w: MatrixOperand,
        partials: Tensor,
        tiles: Integers,
        *,
        accumulate: bool,
    ) -> None:
        kernel = self.problem.kernel
        batch, m, _, n = self.block
        k = round_up(ceil_div(x.shape[2], tiles.shape[2]), kernel.depth)
        staging = Staging(self.op, kernel)
        x_blocks = staging.blocks(x, (batch, m, k), tiles, "x")
        w_blocks = staging.blocks(w, (batch, n, k), tiles.transpose(0, 3, 2, 1), "w")
        staging.finish()

        at_batch, at_m, at_k, at_n = np.indices(tiles.shape).reshape(4, -1)
        _, m_tiles, k_tiles, n_tiles = tiles.shape
        vertex = kernel.product_vertex(
            x_blocks.take((at_batch * m_tiles + at_m) * k_tiles + at_k),
            w_blocks.take((at_batch * n_tiles + at_n) * k_tiles + at_k),
            Regions.rows(partials.reshape(tiles.size, -1)),
            (batch, m, k, n),
            x_in_panels=x.transposed,
            accumulate=accumulate,
        )
        self.op.execute(vertex, tiles, "multiply")

    def _add_up(self, partials: Tensor, tiles: Integers) -> Tensor:
        """Sums over the tiles that split k. Each of them finishes a share of their block."""
        graph, kernel = self.op.graph, self.problem.kernel
        parts, length = tiles.shape[2], math.prod(partials.shape[4:])
        users = tiles.transpose(0, 1, 3, 2)
        total = graph.add_variable(
            self.dtype, (*users.shape[:3], *partials.shape[4:]), self.op.name
        )
        shares = BlockShares.split(users, length, kernel.sum_unit)
        map_regions(graph, shares.of(total), shares.tiles)

        places = np.arange(tiles.size).reshape(tiles.shape).transpose(0, 1, 3, 2)
        starts = places.reshape(-1, parts)[shares.blocks] * length
        begin, end = ((starts + edge[:, None]).ravel() for edge in (shares.begin, shares.end))
        count = len(shares.tiles)
        terms = Regions.ragged(partials, begin, end, np.arange(count).repeat(parts), count)
        vertex = kernel.sum_vertex(
            terms, shares.of(total), self.dtype, parts, shares.end - shares.begin
        )
        self.op.execute(vertex, shares.tiles, "sum")
        return total


def _slices(length: int, step: int) -> list[slice]:
    return [slice(begin, begin + step) for begin in range(0, length, step)]


def _assembled(blocks: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """Returns a grid of blocks as one [batch, m, n], without the padding."""
    padded = [count * size for count, size in zip(blocks.shape[:3], blocks.shape[3:], strict=True)]
    return blocks.transpose(0, 3, 1, 4, 2, 5).reshape(padded)[tuple(map(slice, shape))]
