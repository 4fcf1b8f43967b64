"""Plans how a matrix product is cut over tiles, and in time when memory is short.

Sizes and splits are always in the order (batch, m, k, n). Candidates are columns of arrays.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.arithmetic import ceil_div
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import BANK_BYTES
from ipusim._graph.ir.runs import Flags, Integers, expand, integers
from ipusim._library.checks import Checks
from ipusim._library.matmul import MAX_ROW_BYTES, MatmulKernel

MAX_PASSES = 1024

# A result whose blocks are this many times its size is copied out of them.
MAX_PADDING_RATIO = 2

# Room for code and stacks, and for what is lost in keeping two fields in different elements.
_CODE_BYTES = 2 * BANK_BYTES
_APART_BYTES = 2 * BANK_BYTES
_PASS_BYTES = 512  # Each pass has its own vertex states and copy descriptors.
_LINE_BYTES = 24  # A row that fits no stride takes a descriptor of its own.

# The exchange has this rate, and copying or transposing on a tile is about as fast.
_BYTES_PER_CYCLE = 4
_LINK_BYTES_PER_CYCLE = 20
_STEP_CYCLES = 400  # A step pays for a sync, the latency of an exchange and a launch.

_SPLITS_TRIED_IN_PASSES = 128
_PASS_COUNTS = integers([1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024])

MatmulDims = tuple[int, int, int, int]


@dataclass(frozen=True)
class MatmulPlan:
    """Says how a product is split along (batch, m, k, n): over `tiles`, and in `passes` in time.

    The planner fills in its estimates of the cycles, and of the scratch bytes on a tile.
    """

    tiles: MatmulDims
    passes: MatmulDims = (1, 1, 1, 1)
    estimated_cycles: int | None = field(default=None, compare=False, kw_only=True)
    estimated_bytes: int | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("tiles", "passes"):
            given = getattr(self, name)
            if not isinstance(given, tuple | list | np.ndarray) or len(given) != 4:
                raise UsageError(f"a plan's {name} are counts for (batch, m, k, n), not {given!r}")
            counts = tuple(check_count(count, f"each of a plan's {name}", 1) for count in given)
            object.__setattr__(self, name, counts)
        if math.prod(self.passes) > MAX_PASSES:
            raise UsageError(f"a plan has at most {MAX_PASSES} passes in all, not {self.passes}")

    def __str__(self) -> str:
        tiles, passes = ("x".join(map(str, counts)) for counts in (self.tiles, self.passes))
        return f"tiles_{tiles}" + ("" if max(self.passes) == 1 else f"_passes_{passes}")


class Problem(NamedTuple):
    """Describes a product to the planner. `transposed` says which of x and w must be transposed."""

    kernel: MatmulKernel
    sizes: MatmulDims
    transposed: tuple[bool, bool]
    tiles: int
    tiles_per_ipu: int

    @property
    def grains(self) -> Integers:
        """Returns what a block's sizes are multiples of."""
        kernel = self.kernel
        return integers([1, kernel.strip if self.transposed[0] else 1, kernel.depth, kernel.width])

    def blocks(self, splits: Integers) -> Integers:
        """Returns the sizes of the equal blocks into which each column of `splits` cuts."""
        grains = self.grains[:, None]
        return integers(ceil_div(integers(self.sizes)[:, None], splits * grains) * grains)

    def block(self, plan: MatmulPlan) -> MatmulDims:
        """Returns the sizes of the block that one tile multiplies in one pass."""
        return _dims(self.blocks(integers([plan.tiles]).T * integers([plan.passes]).T)[:, 0])

    def subgrids_per_ipu(self, grid: Any) -> Any:
        """Returns how many subgrids each chip takes, or 0 if they must straddle chips.

        A subgrid is the tiles at one (batch, m) of the grid. They trade x and partial sums.
        """
        subgrids = self.tiles_per_ipu // (grid[2] * grid[3])
        fits = subgrids * (self.tiles // self.tiles_per_ipu) >= grid[0] * grid[1]
        return np.where(fits, subgrids, 0)

    def place(self, grid: MatmulDims) -> Integers:
        """Returns the tile for each place in a grid.

        Neighbours get the same x, and share their buses.
        """
        tiles = np.arange(math.prod(grid)).reshape(grid)
        used = self.subgrids_per_ipu(grid) * grid[2] * grid[3]
        return integers(tiles // used * self.tiles_per_ipu + tiles % used if used else tiles)


class _Candidates(NamedTuple):
    tiles: Integers
    passes: Integers
    cycles: Integers
    scratch: Integers
    kept: Integers  # These bytes last through all passes: their state, and the result.
    descriptors: Integers  # So do these, at worst, for copying short rows into the blocks.
    possible: Flags  # The blocks fit the kernel's strides and interleaved memory.


def best_plans(problem: Problem, memory: float, held: int, count: int) -> list[MatmulPlan]:
    """Returns up to `count` plans, best first, for tiles that already hold `held` bytes.

    A plan's scratch may take the share `memory` of a tile.
    """
    total = problem.kernel.target.memory_bytes
    free = total - _CODE_BYTES - _APART_BYTES - held

    def fitting(some: _Candidates) -> Flags:
        return some.possible & (some.scratch <= memory * total) & (some.scratch + some.kept <= free)

    splits = _tile_splits(problem)
    at_once = _evaluate(problem, splits, np.ones_like(splits))
    found = [at_once]
    promising = np.argsort(at_once.cycles, kind="stable")[:_SPLITS_TRIED_IN_PASSES]
    if not fitting(at_once)[promising[:count]].all():
        passes = _pass_splits(problem)
        for least, most in ((1, 8), (8, 64), (64, MAX_PASSES)):
            tried = passes[:, (least < passes.prod(axis=0)) & (passes.prod(axis=0) <= most)]
            which, how = np.indices((len(promising), tried.shape[1])).reshape(2, -1)
            found.append(_evaluate(problem, splits[:, promising[which]], tried[:, how]))
            if len(np.unique(which[fitting(found[-1])])) >= min(count, len(promising)):
                break
    every = _Candidates(*(np.concatenate(column, axis=-1) for column in zip(*found, strict=True)))
    fit, costs = fitting(every), every.cycles
    if not fit.any():
        # The margins are often not needed, so the allocator gets to judge the smallest plans.
        costs = every.scratch + every.kept
        fit = every.possible & (every.scratch <= memory * total) & (costs <= total - held)
        costs += every.descriptors
    if not fit.any():
        raise OutOfMemory(
            f"no plan of up to {MAX_PASSES} passes multiplies (batch, m, k, n) = {problem.sizes} on"
            f" {problem.tiles} tiles with memory={memory}, beside {held:,} bytes of operands on one"
        )
    plans: dict[MatmulDims, MatmulPlan] = {}
    for i in np.flatnonzero(fit)[np.lexsort((every.tiles[:, fit].prod(axis=0), costs[fit]))]:
        if len(plans) == count:
            break
        plans.setdefault(_dims(every.tiles[:, i]), _plan_of(every, int(i)))
    return list(plans.values())


def check_plan(checks: Checks, problem: Problem, plan: MatmulPlan) -> MatmulPlan:
    """Returns a user's plan with estimates, or raises an error that says why it cannot run."""
    if math.prod(plan.tiles) > problem.tiles:
        raise checks.error(f"plan {plan} needs {math.prod(plan.tiles)} tiles, of {problem.tiles}")
    block = problem.block(plan)
    if not _within_reach(problem, block):
        raise checks.error(
            f"plan {plan} gives blocks of (batch, m, k, n) = {block}, and the kernel takes"
            f" rows of at most {MAX_ROW_BYTES} bytes; split k or n further"
        )
    estimates = _evaluate(problem, integers([plan.tiles]).T, integers([plan.passes]).T)
    if estimates.scratch[0] > problem.kernel.target.memory_bytes:
        raise OutOfMemory(
            f"{checks.label}: plan {plan} needs {estimates.scratch[0]} bytes on each tile, of"
            f" {problem.kernel.target.memory_bytes}; use more tiles or passes"
        )
    return _plan_of(estimates, 0)


def _tile_splits(problem: Problem) -> Integers:
    """Returns every way to use the graph's tiles in which none is left without work."""
    splits = np.ones((0, 1), np.int64)
    for units in ceil_div(integers(problem.sizes), problem.grains):
        counts = np.arange(1, min(units, problem.tiles) + 1)
        counts = counts[ceil_div(units, ceil_div(units, counts)) == counts]
        room = problem.tiles // splits.prod(axis=0)
        columns, choices = expand(np.searchsorted(counts, room, "right"))
        splits = np.vstack([splits[:, columns], counts[choices]])
    return splits


def _pass_splits(problem: Problem) -> Integers:
    units = ceil_div(integers(problem.sizes), problem.grains)
    choices = [np.unique(np.minimum(_PASS_COUNTS, most)) for most in units]
    return integers(np.meshgrid(*choices, indexing="ij")).reshape(4, -1)


def _evaluate(problem: Problem, tiles: Integers, passes: Integers) -> _Candidates:
    kernel, target = problem.kernel, problem.kernel.target
    block = problem.blocks(tiles * passes)
    batch, m, k, n = block
    _, m_tiles, k_tiles, n_tiles = tiles
    x, w = (batch * rows * k * kernel.operands.itemsize for rows in (m, n))
    sums = batch * m * n
    out = sums * kernel.partials.itemsize

    # Each block of an operand is put in order once, in shares, by the tiles that will use it.
    shares = [ceil_div(x, n_tiles), ceil_div(w, m_tiles)]
    staged = shares[0] + shares[1]
    transposed = sum(share * flag for share, flag in zip(shares, problem.transposed, strict=True))
    shared = x * (n_tiles > 1) + w * (m_tiles > 1)
    own = shares[0] * (n_tiles > 1) + shares[1] * (m_tiles > 1)
    subgrid, straddles = k_tiles * n_tiles, problem.subgrids_per_ipu(tiles) == 0
    several_ipus = tiles.prod(axis=0) > problem.tiles_per_ipu
    linked = several_ipus * (m_tiles > 1) * subgrid * w + straddles * (n_tiles > 1) * k_tiles * x
    one_pass = (
        (staged + transposed + own + shared) // _BYTES_PER_CYCLE
        + linked // _LINK_BYTES_PER_CYCLE
        + _STEP_CYCLES * (1 + (shared > 0))
        + kernel.estimate(*block)
    )
    # Partial sums come from many tiles, and a link is slow to pass from one sender to the next.
    gathering = out * (1 + straddles * subgrid) // _BYTES_PER_CYCLE + _STEP_CYCLES
    summing = gathering + kernel.estimate_sum(k_tiles, ceil_div(sums, k_tiles))
    parts = passes.prod(axis=0) // passes[2]
    moved = (k_tiles > 1) | (kernel.partials != kernel.result) | (parts > 1)
    finish = np.where(k_tiles > 1, summing, moved * out // _BYTES_PER_CYCLE)
    cycles = (one_pass * passes[2] + finish) * parts

    copies = np.maximum(own, transposed)
    scratch = out + np.maximum(x + w + copies, out * (k_tiles > 1))
    interleaved = target.memory_end - target.interleaved_base
    interleaved -= min(_APART_BYTES, interleaved // 2)  # A variant may have only one element.
    possible = _within_reach(problem, block) & (w + out <= interleaved)
    columns = np.where(n < MAX_PADDING_RATIO * problem.sizes[3], n, problem.sizes[3])
    kept = moved * parts * batch * m * columns * kernel.result.itemsize // k_tiles
    kept += _PASS_BYTES * passes.prod(axis=0)
    lines = sum(k if flag else rows for rows, flag in zip((m, n), problem.transposed, strict=True))
    descriptors = _LINE_BYTES * batch * lines * passes.prod(axis=0) // tiles.prod(axis=0)
    return _Candidates(tiles, passes, cycles, scratch, kept, descriptors, possible)


def _within_reach(problem: Problem, block: Any) -> Any:
    kernel = problem.kernel
    _, _, k, n = block
    longest = np.maximum(k * kernel.operands.itemsize, n * kernel.partials.itemsize)
    return longest <= MAX_ROW_BYTES


def _plan_of(candidates: _Candidates, i: int) -> MatmulPlan:
    return MatmulPlan(
        _dims(candidates.tiles[:, i]),
        _dims(candidates.passes[:, i]),
        estimated_cycles=int(candidates.cycles[i]),
        estimated_bytes=int(candidates.scratch[i]),
    )


def _dims(column: Integers) -> MatmulDims:
    batch, m, k, n = column.tolist()
    return batch, m, k, n
