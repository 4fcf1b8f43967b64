"""Computes softmax, cross-entropy and their gradients, all in single precision."""

from __future__ import annotations

from typing import Any

from ipusim._base.arguments import check_count
from ipusim._library.kernel import FLOAT32, FLOATS, INTEGERS, DType
from ipusim._ops.context import OpContext
from ipusim._ops.reduce import combine_axes, indices
from ipusim.graph import Graph, Sequence, Tensor


def softmax(
    graph: Graph, logits: Tensor, program: Sequence, name: str = "", *, axis: int = -1
) -> Tensor:
    """Returns exp(logits), scaled to add up to 1 along `axis`."""
    op = OpContext("softmax", graph, program, name)
    logits = op.tensor(logits, FLOATS)
    return op.cast_finite(_softmax(op, logits, op.axis(axis, logits)), logits.dtype)


def log_softmax(
    graph: Graph, logits: Tensor, program: Sequence, name: str = "", *, axis: int = -1
) -> Tensor:
    """Returns the logarithm of the softmax, which stays precise where the softmax underflows."""
    op = OpContext("log_softmax", graph, program, name)
    logits = op.tensor(logits, FLOATS)
    return op.cast(_log_softmax(op, logits, op.axis(axis, logits)), logits.dtype)


def softmax_grad(
    graph: Graph,
    output: Tensor,
    gradient: Tensor,
    program: Sequence,
    name: str = "",
    *,
    axis: int = -1,
) -> Tensor:
    """Returns the gradient at softmax's input, from its output and the gradient there."""
    op = OpContext("softmax_grad", graph, program, name)
    output = op.tensor(output, FLOATS)
    gradient, axis = op.tensor(gradient, [output.dtype]), op.axis(axis, output)
    if gradient.shape != output.shape:
        raise op.error(f"{output!r} and its gradient {gradient!r} differ in shape")
    shares, slopes = op.cast(output, FLOAT32), op.cast(gradient, FLOAT32)
    mean = combine_axes(op, op.apply("mul", shares, slopes), [axis], "add")
    result = op.apply("sub", slopes, mean)
    return op.cast(op.apply("mul", result, shares, out=result), output.dtype)


def cross_entropy(
    graph: Graph, logits: Tensor, labels: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """Returns the loss of each row of `logits[..., classes]`, after a softmax.

    `labels` holds each row's class, or is shaped like the logits and holds probabilities.
    """
    op = OpContext("cross_entropy", graph, program, name)
    logits, labels = _check_labels(op, logits, labels)
    axis, zero = logits.ndim - 1, FLOAT32.type(0)
    logs = _log_softmax(op, logits, axis)
    # Selecting first lets a class that cannot occur have a logit of -inf.
    if labels.dtype in INTEGERS:
        op.apply("select", _matches(op, labels, logits.shape[-1]), logs, zero, out=logs)
    else:
        weights = op.cast(labels, FLOAT32)
        op.apply("select", op.apply("equal", weights, zero), zero, logs, out=logs)
        op.apply("mul", logs, weights, out=logs)
    total = combine_axes(op, logs, [axis], "add").squeeze(axis)
    return op.cast(op.apply("sub", zero, total, out=total), logits.dtype)


def cross_entropy_grad(
    graph: Graph, logits: Tensor, labels: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """Returns the gradient of each row's `cross_entropy`: the softmax less the labels."""
    op = OpContext("cross_entropy_grad", graph, program, name)
    logits, labels = _check_labels(op, logits, labels)
    shares = _softmax(op, logits, logits.ndim - 1)
    if labels.dtype in INTEGERS:
        labels = _matches(op, labels, logits.shape[-1])
    op.apply("sub", shares, op.cast(labels, FLOAT32), out=shares)
    return op.cast_finite(shares, logits.dtype)


def one_hot(
    graph: Graph,
    labels: Tensor,
    classes: int,
    program: Sequence,
    name: str = "",
    *,
    dtype: Any = FLOAT32,
) -> Tensor:
    """Adds a last axis of `classes` elements: 1 at each label and 0 elsewhere."""
    op = OpContext("one_hot", graph, program, name)
    labels = op.tensor(labels, INTEGERS)
    result: DType = op.dtype(dtype)
    classes = check_count(classes, "ops.one_hot: classes", 1, 2**24)
    return op.cast(_matches(op, labels, classes), result)


def _check_labels(op: OpContext, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logits = op.tensor(logits, FLOATS)
    labels = op.tensor(labels, [*INTEGERS, logits.dtype])
    if not logits.ndim or not logits.shape[-1]:
        raise op.error(f"the last axis of the logits must hold the classes, unlike {logits!r}")
    shape = logits.shape[:-1] if labels.dtype in INTEGERS else logits.shape
    if labels.shape != shape:
        raise op.error(
            f"{labels.dtype} labels for {logits!r} need the shape {shape}, not {labels.shape}"
        )
    return logits, labels


def _matches(op: OpContext, labels: Tensor, classes: int) -> Tensor:
    return op.apply("equal", labels[..., None], indices(op, classes, labels.dtype))


def _below_greatest(op: OpContext, logits: Tensor, axis: int) -> Tensor:
    """Subtracts the greatest logit, into a new tensor whose exponentials cannot overflow."""
    greatest = combine_axes(op, logits, [axis], "max")
    wide = op.cast(logits, FLOAT32)
    return op.apply("sub", wide, greatest, out=None if wide is logits else wide)


def _softmax(op: OpContext, logits: Tensor, axis: int) -> Tensor:
    powers = _below_greatest(op, logits, axis)
    op.apply("exp", powers, out=powers)
    return op.apply("div", powers, combine_axes(op, powers, [axis], "add"), out=powers)


def _log_softmax(op: OpContext, logits: Tensor, axis: int) -> Tensor:
    shifted = _below_greatest(op, logits, axis)
    total = combine_axes(op, op.apply("exp", shifted), [axis], "add")
    return op.apply("sub", shifted, op.apply("log", total, out=total), out=shifted)
