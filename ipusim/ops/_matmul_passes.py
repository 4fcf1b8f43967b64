"""Turning a plan into steps: stage the operands, multiply on each tile, add up the partial sums."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ipusim._vertex.fields import Input, Output
from ipusim.graph import Execute, Graph, Sequence, Tensor, concat
from ipusim.graph._codelets import library
from ipusim.graph._regions import Regions
from ipusim.graph._runs import Integers
from ipusim.ops._elementwise import cast
from ipusim.ops._kernel import DType, ceil_div
from ipusim.ops._matmul_kernels import Kernel
from ipusim.ops._matmul_operands import BlockShares, Operand, Staging
from ipusim.ops._matmul_plan import Four

_ALL = slice(None)


class Product(NamedTuple):
    """Adds `x @ w.T` to a program, in blocks of (batch, m, k, n) on a grid of tiles as large."""

    graph: Graph
    program: Sequence
    name: str
    kernel: Kernel
    dtype: DType  # of the result
    block: Four
    grid: Four

    def of(self, x: Operand, w: Operand) -> Tensor:
        """The product, as [batch, m, n]. What the grid cannot cover at once takes more passes."""
        batch, m, _ = x.shape
        batches, rows, columns = (
            _slices(length, self.block[axis] * self.grid[axis])
            for axis, length in ((0, batch), (1, m), (3, w.shape[1]))
        )

        def band(b: slice, r: slice) -> Tensor:
            return concat([self._part(x.part(b, r, _ALL), w.part(b, c, _ALL)) for c in columns], 2)

        return concat([concat([band(b, r) for r in rows], 1) for b in batches])

    def _part(self, x: Operand, w: Operand) -> Tensor:
        """A part of the result whose partial sums are all on the tiles at once."""
        batch, m, k = x.shape
        sizes = (batch, m, k, w.shape[1])
        grid = [
            min(ceil_div(n, b), g) for n, b, g in zip(sizes, self.block, self.grid, strict=True)
        ]
        # Neighbours get the same x, and so can share their buses.
        tiles = np.arange(math.prod(grid)).reshape(grid)
        shape = (*grid, self.block[0], self.block[1], self.block[3])
        partials = self.graph.add_variable(self.kernel.partials, shape, f"{self.name}/partials")
        self.graph.set_tile_mapping(partials, tiles)
        for index, summed in enumerate(_slices(k, self.block[2] * grid[2])):
            parts = x.part(_ALL, _ALL, summed), w.part(_ALL, _ALL, summed)
            self._multiply(*parts, partials, tiles, accumulate=index > 0)

        if grid[2] > 1:
            blocks = self._add_up(partials, tiles)
        elif partials.dtype != self.dtype:
            name = f"{self.name}/cast"
            blocks = cast(self.graph, partials[:, :, 0], self.dtype, self.program, name)
        else:
            blocks = partials[:, :, 0]
        padded = [count * size for count, size in zip(blocks.shape[:3], shape[4:], strict=True)]
        return blocks.transpose(0, 3, 1, 4, 2, 5).reshape(padded)[:batch, :m, : sizes[3]]

    def _multiply(
        self, x: Operand, w: Operand, partials: Tensor, tiles: Integers, *, accumulate: bool
    ) -> None:
        kernel = self.kernel
        batch, m, _, n = self.block
        k = ceil_div(x.shape[2], tiles.shape[2] * kernel.depth) * kernel.depth
        staging = Staging(self.graph, kernel, self.name)
        x_blocks = staging.blocks(x, (batch, m, k), tiles, "x")
        w_blocks = staging.blocks(w, (batch, n, k), tiles.transpose(0, 3, 2, 1), "w")
        staging.add_to(self.program)

        at_batch, at_m, at_k, at_n = np.indices(tiles.shape).reshape(4, -1)
        _, m_tiles, k_tiles, n_tiles = tiles.shape
        state = kernel.state(
            x_blocks.take((at_batch * m_tiles + at_m) * k_tiles + at_k),
            w_blocks.take((at_batch * n_tiles + at_n) * k_tiles + at_k),
            Regions.rows(partials.reshape(tiles.size, -1)),
            (batch, m, k, n),
            x_in_panels=x.transposed,
            accumulate=accumulate,
        )
        step = self.graph.add_compute_set(f"{self.name}/multiply")
        self.graph._add_vertices(
            step, kernel.entry, tiles, kind=kernel.kind, state=state, program=kernel.program
        )
        self.program.add(Execute(step))

    def _add_up(self, partials: Tensor, tiles: Integers) -> Tensor:
        """Sums over the tiles that split k. Each of them finishes a share of their block."""
        graph, unit = self.graph, self.kernel.sum_unit
        parts, length = tiles.shape[2], math.prod(partials.shape[4:])
        users = tiles.transpose(0, 1, 3, 2)
        total = graph.add_variable(self.dtype, (*users.shape[:3], *partials.shape[4:]), self.name)
        shares = BlockShares.deal(users, length, unit)
        graph._map_regions(shares.of(total), shares.tiles)

        # A tile's number is also the place of its block among the partial sums.
        starts = users.reshape(-1, parts)[shares.blocks] * length
        begin, end = ((starts + edge[:, None]).ravel() for edge in (shares.begin, shares.end))
        count = len(shares.tiles)
        terms = Regions.ragged(partials, begin, end, np.arange(count).repeat(parts), count)
        types = f"{partials.dtype}_{self.dtype}" if self.kernel.uses_amp else "int32_int32"
        step = graph.add_compute_set(f"{self.name}/sum")
        graph._add_vertices(
            step,
            f"__ipusim_sum_partials_{types}",
            shares.tiles,
            kind="multi",
            state={
                "in": Input(terms),
                "out": Output(shares.of(total)),
                "parts": np.uint32(parts),
                "units": ((shares.end - shares.begin) // unit).astype(np.uint32),
            },
            program=library("ops/sum_partials.S", self.kernel.target),
        )
        self.program.add(Execute(step))
        return total


def _slices(length: int, step: int) -> list[slice]:
    return [slice(begin, begin + step) for begin in range(0, length, step)]
