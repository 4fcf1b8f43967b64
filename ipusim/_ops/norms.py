"""Normalises layers, groups of channels and batches, with the gradients, in single precision."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ipusim._base.arguments import check_count
from ipusim._library.checks import is_number
from ipusim._library.kernel import FLOAT16, FLOAT32, FLOATS, DType
from ipusim._ops.blocks import Operand, map_blocks, sum_columns, sum_rows
from ipusim._ops.context import OpContext
from ipusim._ops.reduce import combine_axes
from ipusim._toolchain.codegen.tracing import Traced, apply, where
from ipusim.graph import Graph, Sequence, Tensor

Gradients = tuple[Tensor, Tensor, Tensor]

# Measuring n elements from the first of them, and not from their mean, can cost the variance
# n roundings of a single. Up to this length, that is less than one rounding of a half.
_MAX_UNCENTRED_HALVES = 4096


def layer_norm(
    graph: Graph,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    program: Sequence,
    name: str = "",
    *,
    epsilon: float = 1e-5,
) -> Tensor:
    """Returns (x - mean) / sqrt(variance + epsilon) * gamma + beta, over the last axis."""
    op = OpContext("layer_norm", graph, program, name)
    x, epsilon = _check(op, x, epsilon, gamma=gamma, beta=beta)
    if not x.size:
        return graph.add_variable(x.dtype, x.shape, op.name)
    rows = x.reshape(1, -1, x.shape[-1])
    moments = _RowMoments(op, rows, epsilon)

    def normalise(x: Traced, gamma: Traced, beta: Traced, *sums: Traced) -> Traced:
        mean, scale = moments.mean_and_scale(*sums)
        return (x - mean) * scale * gamma + beta

    operands = [rows, gamma[None, None], beta[None, None], *moments.operands]
    return map_blocks(op, "normalise", normalise, operands, [x.dtype])[0].reshape(x.shape)


def layer_norm_grad(
    graph: Graph,
    x: Tensor,
    gamma: Tensor,
    gradient: Tensor,
    program: Sequence,
    name: str = "",
    *,
    epsilon: float = 1e-5,
) -> Gradients:
    """Returns the gradients at x, gamma and beta, from the gradient at `layer_norm`'s result."""
    op = OpContext("layer_norm_grad", graph, program, name)
    x, epsilon = _check(op, x, epsilon, gamma=gamma)
    gradient = op.gradient(gradient, x.dtype, x.shape)
    if not x.size:
        return _no_gradients(op, x, gamma)
    length = x.shape[-1]
    rows, slopes = (each.reshape(1, -1, length) for each in (x, gradient))
    moments = _RowMoments(op, rows, epsilon)
    statistics = map_blocks(op, "scale", moments.mean_and_scale, moments.operands, [FLOAT32] * 2)
    common = [rows, slopes, *statistics]

    def weighted(*values: Traced) -> tuple[Traced, Traced]:
        x, slope, mean, scale, gamma = values
        return _gradient_terms(x, slope * gamma, mean, scale)

    at_gamma, at_beta = sum_columns(op, "parameters", _gradient_terms, common, 2)
    means = sum_rows(op, "means", weighted, [*common, gamma[None, None]], 2)
    at_x = _input_gradient(op, [*common, gamma[None, None], *means], length, x.dtype)
    return at_x.reshape(x.shape), *_like(op, gamma, at_gamma, at_beta)


def group_norm(
    graph: Graph,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    groups: int,
    program: Sequence,
    name: str = "",
    *,
    epsilon: float = 1e-5,
) -> Tensor:
    """Normalises `x[batch, ..., channels]` over each group of neighbouring channels in a sample."""
    op = OpContext("group_norm", graph, program, name)
    x, epsilon = _check(op, x, epsilon, gamma=gamma, beta=beta)
    channels = _Channels.in_groups(op, x, groups)
    if not x.size:
        return graph.add_variable(x.dtype, x.shape, op.name)
    mean, variance = channels.statistics()
    return channels.normalise(mean, variance, gamma, beta, epsilon).reshape(x.shape)


def group_norm_grad(
    graph: Graph,
    x: Tensor,
    gamma: Tensor,
    gradient: Tensor,
    groups: int,
    program: Sequence,
    name: str = "",
    *,
    epsilon: float = 1e-5,
) -> Gradients:
    """Returns the gradients at x, gamma and beta, from the gradient at `group_norm`'s result."""
    op = OpContext("group_norm_grad", graph, program, name)
    x, epsilon = _check(op, x, epsilon, gamma=gamma)
    gradient = op.gradient(gradient, x.dtype, x.shape)
    return _Channels.in_groups(op, x, groups).gradients(gamma, gradient, epsilon)


def batch_norm_statistics(
    graph: Graph, x: Tensor, program: Sequence, name: str = ""
) -> tuple[Tensor, Tensor]:
    """Returns the mean and biased variance of each channel of `x[..., channels]`, as float32."""
    op = OpContext("batch_norm_statistics", graph, program, name)
    x, _ = _check(op, x, 0)
    if not x.size:
        raise op.error(f"the mean of no elements is undefined, and {x!r} is empty")
    mean, variance = _Channels.in_batch(op, x).statistics()
    return mean.flatten(), variance.flatten()


def batch_norm(
    graph: Graph,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    program: Sequence,
    name: str = "",
    *,
    epsilon: float = 1e-5,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
) -> Tensor:
    """Normalises each channel of `x[..., channels]`, by `mean` and `variance` or else its own."""
    op = OpContext("batch_norm", graph, program, name)
    if (mean is None) != (variance is None):
        raise op.error("give both mean and variance, or neither")
    given = {} if mean is None or variance is None else {"mean": mean, "variance": variance}
    x, epsilon = _check(op, x, epsilon, gamma=gamma, beta=beta, **given)
    if not x.size:
        return graph.add_variable(x.dtype, x.shape, op.name)
    channels = _Channels.in_batch(op, x)
    mean, variance = [each[None, None] for each in given.values()] or channels.statistics()
    return channels.normalise(mean, variance, gamma, beta, epsilon).reshape(x.shape)


def batch_norm_grad(
    graph: Graph,
    x: Tensor,
    gamma: Tensor,
    gradient: Tensor,
    program: Sequence,
    name: str = "",
    *,
    epsilon: float = 1e-5,
) -> Gradients:
    """Returns the gradients at x, gamma and beta of a `batch_norm` by the batch's statistics."""
    op = OpContext("batch_norm_grad", graph, program, name)
    x, epsilon = _check(op, x, epsilon, gamma=gamma)
    gradient = op.gradient(gradient, x.dtype, x.shape)
    return _Channels.in_batch(op, x).gradients(gamma, gradient, epsilon)


class _RowMoments:
    """Sums the distances of each row from a centre, and their squares."""

    def __init__(self, op: OpContext, rows: Tensor, epsilon: float) -> None:
        length = rows.shape[2]
        self._length, self._epsilon = length, epsilon
        centre = rows[:, :, :1]
        if rows.dtype != FLOAT16 or length > _MAX_UNCENTRED_HALVES:
            totals = sum_rows(op, "sum", lambda x: x, [rows], 1)
            (centre,) = map_blocks(op, "mean", lambda total: total / length, totals, [FLOAT32])
        self.operands: list[Operand] = [
            centre,
            *sum_rows(op, "moments", _moments, [rows, centre], 2),
        ]

    def mean_and_scale(self, *operands: Traced) -> tuple[Traced, Traced]:
        """Traces the mean and the reciprocal of the deviation, from the values of `operands`."""
        centre, distances, squares = operands
        mean, variance = _mean_and_variance(centre, distances, squares, self._length)
        return mean, _scale(variance, self._epsilon)


class _Channels(NamedTuple):
    """Sees a tensor as (samples, places, channels), with statistics for each sample and group."""

    op: OpContext
    x: Tensor
    group: int  # This counts the channels in a group.

    @classmethod
    def in_batch(cls, op: OpContext, x: Tensor) -> _Channels:
        return cls(op, x.reshape(1, math.prod(x.shape[:-1]), x.shape[-1]), 1)

    @classmethod
    def in_groups(cls, op: OpContext, x: Tensor, groups: int) -> _Channels:
        groups = check_count(groups, f"{op.label}: groups", 1)
        if x.ndim < 2 or x.shape[-1] % groups:
            raise op.error(f"x is [batch, ..., channels] in {groups} equal groups, unlike {x!r}")
        samples = x.reshape(len(x), math.prod(x.shape[1:-1]), x.shape[-1])
        return cls(op, samples, x.shape[-1] // groups)

    @property
    def population(self) -> int:
        """Counts the elements that share their statistics."""
        return self.x.shape[1] * self.group

    def statistics(self) -> list[Tensor]:
        """Returns the mean and the variance, as (samples, 1, channels)."""
        op, count = self.op, self.population
        (totals,) = self._pooled(sum_columns(op, "sum", lambda x: x, [self.x], 1))
        (centre,) = op.fuse("mean", lambda total: total / count, totals)
        sums = self._pooled(sum_columns(op, "moments", _moments, [self.x, centre], 2))
        return op.fuse(
            "variance", lambda c, d, s: _mean_and_variance(c, d, s, count), centre, *sums
        )

    def normalise(
        self, mean: Tensor, variance: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
    ) -> Tensor:
        op, operands = self.op, [variance, gamma[None, None]]
        (gain,) = map_blocks(op, "scale", lambda v, g: _scale(v, epsilon) * g, operands, [FLOAT32])
        operands = [self.x, mean, gain, beta[None, None]]
        return map_blocks(
            op, "normalise", lambda x, m, g, b: (x - m) * g + b, operands, [self.x.dtype]
        )[0]

    def gradients(self, gamma: Tensor, gradient: Tensor, epsilon: float) -> Gradients:
        op, weights = self.op, gamma[None, None]
        if not gradient.size:
            return _no_gradients(op, gradient, gamma)
        mean, variance = self.statistics()
        (scale,) = op.fuse("scale", lambda v: _scale(v, epsilon), variance)
        common = [self.x, gradient.reshape(self.x.shape), mean, scale]
        sums = sum_columns(op, "parameters", _gradient_terms, common, 2)
        weighted = map_blocks(
            op, "weigh", lambda a, b, g: (a * g, b * g), [*sums, weights], [FLOAT32] * 2
        )
        operands: list[Operand] = [*common, weights, *self._pooled(weighted)]
        at_x = _input_gradient(op, operands, self.population, self.x.dtype)
        if len(self.x) > 1:
            sums = [combine_axes(op, each, [0], "add") for each in sums]
        return at_x.reshape(gradient.shape), *_like(op, gamma, *sums)

    def _pooled(self, sums: list[Tensor]) -> list[Tensor]:
        """Gives each channel the total of its group."""
        if self.group == 1:
            return sums
        pooled = []
        for each in sums:
            groups = each.reshape(-1, self.group)
            totals = combine_axes(self.op, groups, [1], "add")
            pooled.append(self.op.apply("fill", totals, shape=groups.shape).reshape(each.shape))
        return pooled


def _moments(x: Traced, centre: Traced) -> tuple[Traced, Traced]:
    distance = x - centre
    return distance, distance * distance


def _mean_and_variance(
    centre: Traced, distances: Traced, squares: Traced, count: int
) -> tuple[Traced, Traced]:
    offset = distances * (1 / count)
    variance = squares * (1 / count) - offset * offset
    return centre + offset, where(variance < 0, 0, variance)


def _scale(variance: Traced, epsilon: float) -> Traced:
    return 1 / apply("sqrt", variance + epsilon)


def _gradient_terms(x: Traced, slope: Traced, mean: Traced, scale: Traced) -> tuple[Traced, Traced]:
    """Returns what one element adds to the gradients at gamma and at beta."""
    return (x - mean) * scale * slope, slope


def _input_gradient(op: OpContext, operands: list[Operand], count: int, dtype: DType) -> Tensor:
    """Returns the gradient at x. The last two operands are sums of gamma * `_gradient_terms`."""

    def at_x(*values: Traced) -> Traced:
        x, slope, mean, scale, gamma, along, level = values
        return (slope * gamma - ((x - mean) * (scale * along) + level) * (1 / count)) * scale

    return map_blocks(op, "input", at_x, operands, [dtype])[0]


def _like(op: OpContext, gamma: Tensor, at_gamma: Tensor, at_beta: Tensor) -> tuple[Tensor, Tensor]:
    return op.cast(at_gamma.flatten(), gamma.dtype), op.cast(at_beta.flatten(), gamma.dtype)


def _no_gradients(op: OpContext, x: Tensor, gamma: Tensor) -> Gradients:
    at_gamma, at_beta = (op.fill(gamma.dtype.type(0), gamma.shape) for _ in range(2))
    return op.graph.add_variable(x.dtype, x.shape, op.name), at_gamma, at_beta


def _check(op: OpContext, x: Tensor, epsilon: Any, **parameters: Tensor) -> tuple[Tensor, float]:
    """Checks x and epsilon, and that each parameter has a float for each place on the last axis."""
    x = op.tensor(x, FLOATS)
    if not x.ndim:
        raise op.error(f"{x!r} has no axis to normalise")
    for name, parameter in parameters.items():
        if op.tensor(parameter, FLOATS).shape != x.shape[-1:]:
            raise op.error(f"{name} needs the shape {x.shape[-1:]} for {x!r}, unlike {parameter!r}")
    if not is_number(epsilon) or not 0 <= epsilon < math.inf:
        raise op.error(f"epsilon must be a finite number that is not negative, not {epsilon!r}")
    return x, float(op.scalar(epsilon, FLOAT32, "epsilon"))
