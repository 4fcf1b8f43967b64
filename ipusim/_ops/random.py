"""Draws random numbers from the workers' own generators, which the engine's seed starts."""

from __future__ import annotations

from typing import Any

from ipusim._base.arguments import check_shape
from ipusim._library.elementwise import OPERATIONS
from ipusim._library.random import distribution_operands
from ipusim._ops.context import OpContext
from ipusim.graph import Graph, Sequence, Tensor


def uniform(
    graph: Graph,
    dtype: Any,
    shape: Any,
    program: Sequence,
    name: str = "",
    *,
    low: float = 0,
    high: float = 1,
) -> Tensor:
    """Draws floats or integers evenly from `low` up to, but not including, `high`."""
    return _draw(OpContext("uniform", graph, program, name), dtype, shape, low, high)


def normal(
    graph: Graph,
    dtype: Any,
    shape: Any,
    program: Sequence,
    name: str = "",
    *,
    mean: float = 0,
    stddev: float = 1,
) -> Tensor:
    """Draws nearly normal floats, which like the hardware's stay within 5.83 deviations."""
    return _draw(OpContext("normal", graph, program, name), dtype, shape, mean, stddev)


def bernoulli(
    graph: Graph,
    dtype: Any,
    shape: Any,
    program: Sequence,
    name: str = "",
    *,
    probability: float = 0.5,
) -> Tensor:
    """Draws ones with the given probability, and otherwise zeros."""
    return _draw(OpContext("bernoulli", graph, program, name), dtype, shape, probability)


def _draw(op: OpContext, dtype: Any, shape: Any, *parameters: Any) -> Tensor:
    dtype, shape = op.dtype(dtype, OPERATIONS[op.operation].dtypes), check_shape(shape)
    operands = distribution_operands(op, op.operation, dtype, *parameters)
    return op.apply(op.operation, *operands, dtype=dtype, shape=shape)
