"""Softmax and cross-entropy, with their gradients. All of them work in single precision."""

from __future__ import annotations

from typing import Any

from ipusim._graph.ir.contents import check_count
from ipusim._library.kernel import FLOAT32, FLOATS, INTEGERS, DType
from ipusim.graph import Graph, Sequence, Tensor
from ipusim.ops._apply import apply, convert
from ipusim.ops._context import Site
from ipusim.ops._reduce import combine_axes, indices


def softmax(
    graph: Graph, logits: Tensor, program: Sequence, name: str = "", *, axis: int = -1
) -> Tensor:
    """exp(logits), scaled to add up to 1 along `axis`."""
    site = Site("softmax", graph, program, name)
    logits = site.tensor(logits, FLOATS)
    return convert(site, _softmax(site, logits, site.axis(axis, logits)), logits.dtype)


def log_softmax(
    graph: Graph, logits: Tensor, program: Sequence, name: str = "", *, axis: int = -1
) -> Tensor:
    """The logarithm of the softmax, which keeps its precision where the softmax underflows."""
    site = Site("log_softmax", graph, program, name)
    logits = site.tensor(logits, FLOATS)
    return convert(site, _log_softmax(site, logits, site.axis(axis, logits)), logits.dtype)


def softmax_grad(
    graph: Graph,
    output: Tensor,
    gradient: Tensor,
    program: Sequence,
    name: str = "",
    *,
    axis: int = -1,
) -> Tensor:
    """The gradient at softmax's input, from its output and the gradient there."""
    site = Site("softmax_grad", graph, program, name)
    output = site.tensor(output, FLOATS)
    gradient, axis = site.tensor(gradient, [output.dtype]), site.axis(axis, output)
    if gradient.shape != output.shape:
        raise site.error(f"{output!r} and its gradient {gradient!r} differ in shape")
    shares, slopes = convert(site, output, FLOAT32), convert(site, gradient, FLOAT32)
    mean = combine_axes(site, apply(site, "mul", shares, slopes), [axis], "add")
    result = apply(site, "sub", slopes, mean)
    return convert(site, apply(site, "mul", result, shares, out=result), output.dtype)


def cross_entropy(
    graph: Graph, logits: Tensor, labels: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """The loss of each row of `logits[..., classes]`, after a softmax.

    `labels` holds each row's class, or is shaped like the logits and holds probabilities.
    """
    site = Site("cross_entropy", graph, program, name)
    logits, labels = _check_labels(site, logits, labels)
    axis, zero = logits.ndim - 1, FLOAT32.type(0)
    logs = _log_softmax(site, logits, axis)
    # Selecting first lets a class that cannot occur have a logit of -inf.
    if labels.dtype in INTEGERS:
        apply(site, "select", _matches(site, labels, logits.shape[-1]), logs, zero, out=logs)
    else:
        weights = convert(site, labels, FLOAT32)
        apply(site, "select", apply(site, "equal", weights, zero), zero, logs, out=logs)
        apply(site, "mul", logs, weights, out=logs)
    total = combine_axes(site, logs, [axis], "add").squeeze(axis)
    return convert(site, apply(site, "sub", zero, total, out=total), logits.dtype)


def cross_entropy_grad(
    graph: Graph, logits: Tensor, labels: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """The gradient of each row's `cross_entropy` at its logits: the softmax less the labels."""
    site = Site("cross_entropy_grad", graph, program, name)
    logits, labels = _check_labels(site, logits, labels)
    shares = _softmax(site, logits, logits.ndim - 1)
    if labels.dtype in INTEGERS:
        labels = _matches(site, labels, logits.shape[-1])
    apply(site, "sub", shares, convert(site, labels, FLOAT32), out=shares)
    return convert(site, shares, logits.dtype)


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
    site = Site("one_hot", graph, program, name)
    labels = site.tensor(labels, INTEGERS)
    result: DType = site.dtype(dtype)
    classes = check_count(classes, "ops.one_hot: classes", 1, 2**24)
    return convert(site, _matches(site, labels, classes), result)


def _check_labels(site: Site, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logits = site.tensor(logits, FLOATS)
    labels = site.tensor(labels, [*INTEGERS, logits.dtype])
    if not logits.ndim or not logits.shape[-1]:
        raise site.error(f"the last axis of the logits must hold the classes, unlike {logits!r}")
    shape = logits.shape[:-1] if labels.dtype in INTEGERS else logits.shape
    if labels.shape != shape:
        raise site.error(
            f"{labels.dtype} labels for {logits!r} need the shape {shape}, not {labels.shape}"
        )
    return logits, labels


def _matches(site: Site, labels: Tensor, classes: int) -> Tensor:
    return apply(site, "equal", labels[..., None], indices(site, classes, labels.dtype))


def _below_greatest(site: Site, logits: Tensor, axis: int) -> Tensor:
    """A new tensor whose exponentials cannot overflow."""
    greatest = combine_axes(site, logits, [axis], "max")
    wide = convert(site, logits, FLOAT32)
    return apply(site, "sub", wide, greatest, out=None if wide is logits else wide)


def _softmax(site: Site, logits: Tensor, axis: int) -> Tensor:
    powers = _below_greatest(site, logits, axis)
    apply(site, "exp", powers, out=powers)
    return apply(site, "div", powers, combine_axes(site, powers, [axis], "add"), out=powers)


def _log_softmax(site: Site, logits: Tensor, axis: int) -> Tensor:
    shifted = _below_greatest(site, logits, axis)
    total = combine_axes(site, apply(site, "exp", shifted), [axis], "add")
    return apply(site, "sub", shifted, apply(site, "log", total, out=total), out=shifted)
