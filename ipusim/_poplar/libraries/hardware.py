"""Serves what reaches the tiles' own state: cycle counts, and poprand."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._graph.ir.regions import Regions
from ipusim._host.modes import random_words
from ipusim._library.hardware import (
    SEED_SHAPE,
    cycle_count_vertex,
    get_seeds_vertex,
    set_seeds_vertex,
)
from ipusim._ops.context import OpContext
from ipusim._poplar.connection import serves
from ipusim.graph import Graph, Sequence, Tensor

# These are the multipliers of MurmurHash3's last step, which spreads each bit over the word.
_MIXERS = 0x85EBCA6B, 0xC2B2AE35


def _on_tiles(op: OpContext, tiles: Any, shape: tuple[int, ...]) -> Tensor:
    """Returns a new variable of words, with a row on each of the tiles."""
    tensor = op.graph.add_variable(np.uint32, (len(tiles), *shape), op.name)
    op.graph.set_tile_mapping(tensor, np.asarray(tiles))
    return tensor


@serves("cycleStamp")
def _cycle_stamp(graph: Graph, tiles: int | list[int], program: Sequence, name: str) -> Tensor:
    op = OpContext("cycleStamp", graph, program, name)
    stamps = _on_tiles(op, np.atleast_1d(tiles), (2,))
    op.execute(cycle_count_vertex(Regions.rows(stamps)), np.atleast_1d(tiles), op.operation)
    return stamps if isinstance(tiles, list) else stamps[0]


@serves("cycleCount")
def _cycle_count(graph: Graph, start: Tensor, end: Tensor, program: Sequence, name: str) -> Tensor:
    """Subtracts two stamps, each of a low and a high word."""
    name = name or "cycleCount"
    count = ops.sub(graph, end, start, program, name, out=graph.clone(end, name))
    borrow = ops.cast(graph, ops.less(graph, end[0], start[0], program, name), np.uint32, program)
    ops.sub(graph, count[1], borrow, program, name, out=count[1])
    return count


@serves("poprand.setSeed")
def _set_seed(graph: Graph, seed: Tensor, modifier: int, program: Sequence, name: str) -> None:
    """Gives each worker's generator a hash of the seed, the modifier and the worker's number."""
    op = OpContext("setSeed", graph, program, name)
    if seed.dtype != np.uint32 or seed.shape != (2,):
        raise UsageError(f"a seed is two elements of UNSIGNED_INT, not {seed!r}")
    tiles = np.arange(graph.num_tiles)
    states = _on_tiles(op, tiles, SEED_SHAPE)
    salts = graph.add_constant(
        np.uint32, states.shape, random_words(modifier, states.size), op.name
    )
    graph.set_tile_mapping(salts, tiles)
    operands = [salts, seed[0], seed[1]]
    ops.map(graph, lambda a, b, c: _mix(_mix(a ^ b) + c), operands, program, op.name, out=states)
    op.execute(set_seeds_vertex(Regions.rows(states)), tiles, op.operation)


def _mix(word: Any) -> Any:
    word = (word ^ word >> 16) * _MIXERS[0]
    word = (word ^ word >> 13) * _MIXERS[1]
    return word ^ word >> 16


@contextmanager
def _seeded(graph: Graph, seed: Tensor | None, modifier: int, program: Sequence) -> Iterator[None]:
    """Makes the draws within the block follow from a seed, and then restores the generators."""
    if seed is None:
        yield
        return
    op, tiles = OpContext("seeds", graph, program, ""), np.arange(graph.num_tiles)
    saved = Regions.rows(_on_tiles(op, tiles, SEED_SHAPE))
    op.execute(get_seeds_vertex(saved), tiles, "save")
    _set_seed(graph, seed, modifier, program, "")
    yield
    op.execute(set_seeds_vertex(saved), tiles, "restore")


@serves("poprand.draw")
def _draw(
    graph: Graph,
    seed: Tensor | None,
    modifier: int,
    reference: Tensor,
    dtype: np.dtype[Any],
    distribution: list[Any],
    program: Sequence,
    name: str,
) -> Tensor:
    common = (graph, dtype, reference.shape, program, name)
    with _seeded(graph, seed, modifier, program):
        match distribution:
            case ["bernoulli", probability]:
                return ops.bernoulli(*common, probability=probability)
            case ["normal", mean, deviation]:
                return ops.normal(*common, mean=mean, stddev=deviation)
        _, low, high = distribution
        if dtype.kind in "iu":  # Poplar's range of integers includes its end.
            low, high = int(low), int(high) + 1
        return ops.uniform(*common, low=low, high=high)
