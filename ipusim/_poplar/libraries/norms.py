"""Serves popnn's norms, which hand their statistics and whitened input from call to call."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._graph.runtime.options import ignore_options, is_true
from ipusim._poplar.connection import serves
from ipusim._poplar.libraries.layouts import channels_last, channels_second
from ipusim.graph import Graph, Sequence, Tensor

_STRIDED = "groupNormStridedChannelGrouping"


class _Groups:
    """Sees x[batch, channels, ...] as four axes: the batch, two for the channels, and the rest.

    `groups` is None for a batch norm. The elements along `axes` share their statistics.
    """

    def __init__(self, x: Tensor, groups: int | None, options: dict[str, str]) -> None:
        is_strided = is_true(_STRIDED, options.pop(_STRIDED, "true"))
        ignore_options("popnn", options)
        if x.ndim < 2 or not x.size:
            raise UsageError(f"a norm takes [batch, channels, ...] with some elements, not {x!r}")
        batch, channels, *field = x.shape
        self.axes: tuple[int, ...]
        if groups is None:
            split, self.axes = (1, channels), (0, 3)
        elif not groups or channels % groups:
            raise UsageError(f"the channels of {x!r} do not divide into {groups} groups")
        elif is_strided:
            split, self.axes = (channels // groups, groups), (1, 3)
        else:
            split, self.axes = (groups, channels // groups), (2, 3)
        self.shape = (batch, *split, math.prod(field))
        self.population = math.prod(self.shape[axis] for axis in self.axes)

    @classmethod
    def of(cls, x: Tensor, statistic: Tensor, per_sample: bool, options: dict[str, str]) -> _Groups:
        """Returns the groups for which a statistic was taken."""
        return cls(x, statistic.size // len(x) if per_sample else None, options)

    def spread(self, statistic: Tensor) -> Tensor:
        """Returns a view that broadcasts to the elements."""
        return statistic.reshape([1 if i in self.axes else n for i, n in enumerate(self.shape)])


@serves("norm.statistics")
def _statistics(
    graph: Graph,
    x: Tensor,
    count: int | None,
    epsilon: float,
    is_unbiased: bool,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    """Returns the mean and the inverse deviation of each channel, or of each sample's groups."""
    groups = _Groups(x, count, options)
    correction = groups.population / max(groups.population - is_unbiased, 1)

    def finish(mean: Any, variance: Any) -> tuple[Any, Any]:
        return mean.astype(x.dtype), (variance * correction + epsilon).rsqrt().astype(x.dtype)

    others = [axis for axis in range(4) if axis not in groups.axes]
    columns = x.reshape(groups.shape).transpose(*groups.axes, *others)
    moments = ops.batch_norm_statistics(
        graph, columns.reshape(groups.population, -1), program, name
    )
    return ops.map(graph, finish, moments, program, name)


@serves("norm.whiten")
def _whiten(
    graph: Graph,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    per_sample: bool,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    groups = _Groups.of(x, mean, per_sample, options)
    operands = [x.reshape(groups.shape), groups.spread(mean), groups.spread(scale)]
    return ops.map(graph, lambda x, m, s: (x - m) * s, operands, program, name).reshape(x.shape)


@serves("norm.scale")
def _scale(
    graph: Graph, whitened: Tensor, gamma: Tensor, beta: Tensor, program: Sequence, name: str
) -> Tensor:
    operands = [channels_last(whitened), gamma, beta]
    return channels_second(ops.map(graph, lambda x, g, b: x * g + b, operands, program, name))


@serves("norm.paramGradients")
def _parameter_gradients(
    graph: Graph,
    whitened: Tensor,
    gradient: Tensor,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> list[Tensor]:
    options.pop(_STRIDED, None)  # Each channel has its own parameters, however they are grouped.
    ignore_options("popnn", options)
    terms = ops.mul(graph, whitened, gradient, program, name), gradient
    axes = [0, *range(2, gradient.ndim)]
    return [ops.reduce(graph, each, axes, "add", program, name) for each in terms]


@serves("norm.gradients")
def _input_gradient(
    graph: Graph,
    whitened: Tensor,
    gradient: Tensor,
    scale: Tensor,
    gamma: Tensor,
    per_sample: bool,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    groups = _Groups.of(whitened, scale, per_sample, options)
    x, slopes = whitened.reshape(groups.shape), gradient.reshape(groups.shape)
    weights = gamma.reshape(*groups.shape[1:3], 1)

    def weigh(x: Any, slope: Any, weight: Any) -> tuple[Any, Any]:
        slope = slope.astype(np.float32) * weight.astype(np.float32)
        return slope, slope * x.astype(np.float32)

    def at_input(x: Any, slope: Any, scale: Any, level: Any, along: Any) -> Any:
        explained = (level + x.astype(np.float32) * along) * (1 / groups.population)
        return ((slope - explained) * scale.astype(np.float32)).astype(x.dtype)

    terms = ops.map(graph, weigh, [x, slopes, weights], program, name)
    sums = [ops.reduce(graph, each, groups.axes, "add", program, name) for each in terms]
    operands = [x, terms[0], *map(groups.spread, [scale, *sums])]
    return ops.map(graph, at_input, operands, program, name).reshape(whitened.shape)
