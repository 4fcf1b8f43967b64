"""Serves popnn."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._graph.runtime.options import ignore_options, is_true
from ipusim._poplar.connection import serves
from ipusim._poplar.libraries.popops import assign
from ipusim.graph import Graph, Sequence, Tensor

# Each function and its gradient, in the order of `popnn::NonLinearityType`.
_NON_LINEARITIES: list[tuple[Callable[..., Tensor], Callable[..., Tensor]]] = [
    (ops.sigmoid, ops.sigmoid_grad),
    (ops.relu, ops.relu_grad),
    (ops.tanh, ops.tanh_grad),
    (partial(ops.gelu, approximate=True), partial(ops.gelu_grad, approximate=True)),
    (ops.gelu, ops.gelu_grad),
    (ops.swish, ops.swish_grad),
    (ops.softmax, ops.softmax_grad),
    (ops.softmax, ops.softmax_grad),
]
_POOLS = ("max", "average", "sum")
_STRIDED = "groupNormStridedChannelGrouping"
_LEAST_PROBABILITY = float(np.finfo(np.float32).tiny)


@serves("popnn.nonLinearity")
def _non_linearity(graph: Graph, kind: int, x: Tensor, program: Sequence, name: str) -> Tensor:
    return _NON_LINEARITIES[kind][0](graph, x, program, name)


@serves("popnn.nonLinearityInputGradient")
def _gradient(
    graph: Graph, kind: int, x: Tensor, gradient: Tensor, program: Sequence, name: str
) -> Tensor:
    return _NON_LINEARITIES[kind][1](graph, x, gradient, program, name)


@serves("popnn.calcLoss")
def _loss(
    graph: Graph,
    outputs: Tensor,
    labels: Tensor,
    loss: Tensor,
    deltas: Tensor,
    is_cross_entropy: bool,
    program: Sequence,
    name: str,
) -> None:
    """Takes probabilities for a cross entropy, and gives the gradient at the softmax's input."""
    wanted = ops.one_hot(graph, labels, outputs.shape[-1], program, name, dtype=outputs.dtype)

    def terms(output: Any, target: Any) -> tuple[Any, Any]:
        delta = output - target
        if is_cross_entropy:
            probability = np.maximum(output.astype(np.float32), _LEAST_PROBABILITY)
            return delta, -np.log(probability) * target.astype(np.float32)
        return delta, 0.5 * delta.astype(np.float32) ** 2

    _, losses = ops.map(graph, terms, [outputs, wanted], program, name, out=deltas)
    assign(ops.reduce(graph, losses, -1, "add", program, name, dtype=loss.dtype), loss, program)


@serves("popnn.calcAccuracy")
def _accuracy(
    graph: Graph, outputs: Tensor, labels: Tensor, correct: Tensor, program: Sequence, name: str
) -> None:
    """Adds the number of rows whose greatest output is at their label."""
    chosen = ops.argmax(graph, outputs, -1, program, name).reinterpret(labels.dtype)
    count = ops.reduce(graph, ops.equal(graph, chosen, labels, program, name), None, "add", program)
    ops.add(graph, correct, count.reinterpret(correct.dtype), program, name, out=correct)


@serves("popnn.pool")
def _pool(
    graph: Graph, images: Tensor, parameters: list[Any], program: Sequence, name: str
) -> Tensor:
    """Takes images[batch, channels, ...]."""
    kind, window, stride, lower, upper = parameters
    padding = list(zip(lower, upper, strict=True))
    last = _channels_last(images)
    result = ops.pool(
        graph, last, _POOLS[kind], window, program, name, stride=stride, padding=padding
    )
    return result.transpose(0, -1, *range(1, images.ndim - 1))


@serves("popnn.batchNormStatistics")
def _statistics(
    graph: Graph, x: Tensor, epsilon: float, is_unbiased: bool, program: Sequence, name: str
) -> Any:
    """Returns the mean and the inverse deviation of each channel of x[batch, channels, ...]."""
    count = x.size // x.shape[1]
    factor = count / (count - 1) if is_unbiased and count > 1 else 1

    def finish(mean: Any, variance: Any) -> tuple[Any, Any]:
        return mean.astype(x.dtype), (variance * factor + epsilon).rsqrt().astype(x.dtype)

    statistics = ops.batch_norm_statistics(graph, _channels_last(x), program, name)
    return ops.map(graph, finish, statistics, program, name)


@serves("popnn.batchNormalise")
def _normalise(graph: Graph, x: Tensor, factors: list[Tensor], program: Sequence, name: str) -> Any:
    """Returns the result, and the whitened input from which it was scaled.

    `factors` are gamma, beta, the mean and the inverse deviation. Each ends with x's channels.
    """

    def normalise(x: Any, gamma: Any, beta: Any, mean: Any, scale: Any) -> tuple[Any, Any]:
        whitened = (x - mean) * scale
        return whitened * gamma + beta, whitened

    columns = [each.reshape(*each.shape, *[1] * (x.ndim - 2)) for each in factors]
    return ops.map(graph, normalise, [x, *columns], program, name)


@serves("popnn.groupNormStatistics")
def _group_statistics(
    graph: Graph,
    x: Tensor,
    groups: int,
    epsilon: float,
    is_unbiased: bool,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    order = np.argsort(_group_of_each_channel(x, groups, options), kind="stable")
    rows = x[:, order].reshape(1, len(x) * groups, -1)
    return _statistics(graph, rows, epsilon, is_unbiased, program, name)


@serves("popnn.groupNormalise")
def _group_normalise(
    graph: Graph,
    x: Tensor,
    factors: list[Tensor],
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Any:
    gamma, beta, *statistics = factors
    group = _group_of_each_channel(x, statistics[0].size // len(x), options)
    by_channel = [each.reshape(len(x), -1)[:, group] for each in statistics]
    return _normalise(graph, x, [gamma, beta, *by_channel], program, name)


def _group_of_each_channel(x: Tensor, groups: int, options: dict[str, str]) -> np.ndarray:
    is_strided = is_true(_STRIDED, options.pop(_STRIDED, "true"))
    ignore_options("popnn", options)
    if not groups or x.shape[1] % groups:
        raise UsageError(f"the channels of {x!r} do not divide into {groups} groups")
    channels = np.arange(x.shape[1])
    return channels % groups if is_strided else channels // (x.shape[1] // groups)


def _channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1)
