"""Serves popnn's non-linearities, losses and pooling."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._poplar.connection import serves
from ipusim._poplar.libraries.layouts import channels_last, channels_second, placeholder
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
def _pool(graph: Graph, images: Tensor, windows: list[Any], program: Sequence, name: str) -> Tensor:
    keywords = _pool_keywords(*windows)
    keywords.update(program=program, name=name)
    return channels_second(ops.pool(graph, channels_last(images), **keywords))


@serves("popnn.poolInputGradient")
def _pool_gradient(
    graph: Graph,
    images: Tensor | list[int],
    gradient: Tensor,
    windows: list[Any],
    share_ties: bool,
    program: Sequence,
    name: str,
) -> Tensor:
    """`images` may be only the lengths of their field."""
    keywords = _pool_keywords(*windows)
    keywords.update(program=program, name=name, share_ties=share_ties)
    if isinstance(images, list):
        if keywords["operation"] == "max":
            raise UsageError("for a maximum, poolInputGradient needs the input of the pooling")
        images = placeholder(gradient, (*gradient.shape[:2], *images))
    images, gradient = channels_last(images), channels_last(gradient)
    return channels_second(ops.pool_grad(graph, images, gradient, **keywords))


def _pool_keywords(
    kind: int, window: list[int], stride: list[int], lower: list[int], upper: list[int]
) -> dict[str, Any]:
    padding = list(zip(lower, upper, strict=True))
    return {"operation": _POOLS[kind], "window": window, "stride": stride, "padding": padding}
