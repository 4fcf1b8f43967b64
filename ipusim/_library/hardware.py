"""Fills in the vertices that reach the cycle counter and the random number generators."""

from __future__ import annotations

from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.target import WORKERS
from ipusim._library.kernel import Vertex, entry_name

# Each worker's generator has four words of state.
SEED_SHAPE = (WORKERS, 4)


def cycle_count_vertex(out: Any) -> Vertex:
    """Returns the vertex that stores the tile's cycle counter as two words, the low one first."""
    return Vertex("hardware.S", entry_name("cycle_count"), {"data": Output(out)}, kind="supervisor")


def get_seeds_vertex(out: Any) -> Vertex:
    """Returns the vertex that stores the generators' state, as uint32 of `SEED_SHAPE`."""
    return Vertex("hardware.S", entry_name("get_seeds"), {"data": Output(out)})


def set_seeds_vertex(seeds: Any) -> Vertex:
    """Returns the vertex that loads the generators' state from uint32 of `SEED_SHAPE`."""
    return Vertex("hardware.S", entry_name("set_seeds"), {"data": Input(seeds)})
