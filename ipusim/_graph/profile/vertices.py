"""Attributes the cycles of a compute set to its vertices and its vertex types."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._abi.contexts import KINDS
from ipusim._base.target import WORKERS
from ipusim._control.steps import Integers
from ipusim._graph.profile.records import ComputeSetRecord


class VertexCycles(NamedTuple):
    """`timing` is "executed" if each vertex's figure is its own, and otherwise "shared"."""

    by_vertex: list[int]
    by_type: list[int]
    timing: str


def listed_order(compute_set: ComputeSetRecord) -> Integers:
    """Returns the order in which the profiles list vertices: that of their numbers."""
    return np.argsort(compute_set.numbers, kind="stable")


def vertex_cycles(
    compute_set: ComputeSetRecord, on_tile: Integers, measured: Integers | None
) -> VertexCycles:
    """Shares out each tile's cycles, by the workers' own if they were `measured`, or else equally.

    The types' cycles add up to the tiles'. The vertices' need not, since six workers run at once.
    """
    tiles, kinds = compute_set.tiles, compute_set.kinds
    # The workers of a supervisor vertex do not tell how long it took.
    is_measured = (kinds != KINDS.index("supervisor")) & (measured is not None)
    own = np.zeros_like(tiles) if measured is None else measured
    is_weighed = (np.bincount(tiles, ~is_measured | (own == 0)) == 0)[tiles]
    slots = np.where(kinds == KINDS.index("worker"), 1, WORKERS)
    weights = np.where(is_weighed, own * slots, 1)
    shares = on_tile[tiles] * weights / np.bincount(tiles, weights)[tiles]

    by_vertex = np.where(is_measured, own, shares.round().astype(np.int64))
    types = np.unique(compute_set.types, return_inverse=True)[1]
    is_alone = np.bincount(tiles)[tiles] == 1
    return VertexCycles(
        by_vertex=by_vertex[listed_order(compute_set)].tolist(),
        by_type=np.bincount(types, shares).round().astype(np.int64).tolist(),
        timing="executed" if (is_measured | is_alone).all() else "shared",
    )
