"""Computes the activations that take a compiled kernel, and dropout, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ipusim._library.checks import is_number
from ipusim._library.functions import in_singles, sigmoid
from ipusim._library.kernel import BOOL, FLOAT16, FLOATS
from ipusim._library.random import distribution_operands
from ipusim._ops.context import OpContext
from ipusim._toolchain.codegen.tracing import Traced, apply, maximum, minimum, where
from ipusim._toolchain.libc import special
from ipusim.graph import Graph, Sequence, Tensor

# The tanh form of GELU is x * sigmoid(_TANH_SCALE * (x + _TANH_CUBIC * x**3)).
_TANH_SCALE, _TANH_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
# Beyond this distance from 0, the slope of either form is 0 or 1 in single precision.
_GELU_FLAT = 20
# Formula 26.2.17 of Abramowitz and Stegun gives the normal distribution's tail within 7.5e-8.
_TAIL_SCALE = 0.2316419
_TAIL_SERIES = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
_PEAK_DENSITY = 1 / math.sqrt(math.tau)


def erf(
    graph: Graph, x: Tensor, program: Sequence, name: str = "", *, out: Tensor | None = None
) -> Tensor:
    """Computes the error function, element by element, into a new tensor or `out`."""
    return _apply(OpContext("erf", graph, program, name), special.erf, [x], out)


def erf_grad(
    graph: Graph, x: Tensor, gradient: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """Returns the gradient at erf's input `x`, from the gradient at its result."""
    op = OpContext("erf_grad", graph, program, name)
    return _gradient(op, lambda x: apply("exp", -(x * x)) * (2 / math.sqrt(math.pi)), x, gradient)


def gelu(
    graph: Graph,
    x: Tensor,
    program: Sequence,
    name: str = "",
    *,
    approximate: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Computes x * (1 + erf(x / sqrt(2))) / 2, or with `approximate` the usual form by tanh."""
    op = OpContext("gelu", graph, program, name)
    gate = _tanh_gate if op.flag(approximate, "approximate") else _normal_gate(op, x)
    return _apply(op, lambda x: x * gate(x), [x], out)


def gelu_grad(
    graph: Graph,
    x: Tensor,
    gradient: Tensor,
    program: Sequence,
    name: str = "",
    *,
    approximate: bool = False,
) -> Tensor:
    """Returns the gradient at gelu's input `x`, from the gradient at its result."""
    op = OpContext("gelu_grad", graph, program, name)
    if op.flag(approximate, "approximate"):
        return _gradient(op, _tanh_slope, x, gradient)
    gate = _normal_gate(op, x)
    return _gradient(op, lambda x: gate(x) + _bounded(x) * _PEAK_DENSITY * _bell(x), x, gradient)


def swish(
    graph: Graph, x: Tensor, program: Sequence, name: str = "", *, out: Tensor | None = None
) -> Tensor:
    """Computes x * sigmoid(x), element by element, into a new tensor or `out`."""
    return _apply(OpContext("swish", graph, program, name), lambda x: x * sigmoid(x), [x], out)


def swish_grad(
    graph: Graph, x: Tensor, gradient: Tensor, program: Sequence, name: str = ""
) -> Tensor:
    """Returns the gradient at swish's input `x`, from the gradient at its result."""
    op = OpContext("swish_grad", graph, program, name)
    return _gradient(op, lambda x: _gated_slope(sigmoid(x), x), x, gradient)


def dropout(
    graph: Graph, x: Tensor, rate: float, program: Sequence, name: str = ""
) -> tuple[Tensor, Tensor]:
    """Zeroes each element with the probability `rate`, and divides the rest by 1 - rate.

    It also returns the Boolean mask of those that it kept.
    """
    op = OpContext("dropout", graph, program, name)
    x, scale = op.tensor(x, FLOATS), _dropout_scale(op, rate)
    mask, _ = op.place_result([x], None, BOOL, x.shape)
    op.apply("bernoulli", *distribution_operands(op, "bernoulli", BOOL, 1 - rate), out=mask)
    return op.fuse("dropout", partial(_masked, scale), x, mask)[0], mask


def dropout_grad(
    graph: Graph, mask: Tensor, gradient: Tensor, rate: float, program: Sequence, name: str = ""
) -> Tensor:
    """Returns the gradient at dropout's input, from its mask and the gradient at its result."""
    op = OpContext("dropout_grad", graph, program, name)
    mask, scale = op.tensor(mask, [BOOL]), _dropout_scale(op, rate)
    gradient = op.gradient(gradient, op.tensor(gradient, FLOATS).dtype, mask.shape)
    return op.fuse("dropout_grad", partial(_masked, scale), gradient, mask)[0]


def _apply(
    op: OpContext, function: Callable[..., Traced], operands: list[Tensor], out: Tensor | None
) -> Tensor:
    x = op.tensor(operands[0], FLOATS)
    out = op.output(out, x.dtype, x.shape)
    return op.fuse(op.operation, in_singles(function, is_bounded=True), *operands, out=out)[0]


def _gradient(op: OpContext, slope: Callable[[Traced], Traced], x: Tensor, given: Any) -> Tensor:
    gradient = op.gradient(given, op.tensor(x, FLOATS).dtype, x.shape)
    return _apply(op, lambda x, gradient: slope(x) * gradient, [x, gradient], None)


def _normal_gate(op: OpContext, x: Tensor) -> Callable[[Traced], Traced]:
    """Returns the normal distribution's function, as precise as the tensor's dtype can show."""
    if op.tensor(x).dtype == FLOAT16:
        return _short_normal_gate
    return lambda x: special.erfc(x * -math.sqrt(0.5)) * 0.5


def _short_normal_gate(x: Traced) -> Traced:
    step = 1 / (abs(x) * _TAIL_SCALE + 1)
    tail = step * (_TAIL_SERIES[0] * _PEAK_DENSITY)
    for coefficient in _TAIL_SERIES[1:]:
        tail = (tail + coefficient * _PEAK_DENSITY) * step
    tail *= _bell(x)
    return where(x < 0, tail, 1 - tail)


def _bell(x: Traced) -> Traced:
    return apply("exp", x * x * -0.5)


def _bounded(x: Traced) -> Traced:
    return minimum(maximum(x, -_GELU_FLAT), _GELU_FLAT)


def _tanh_gate(x: Traced) -> Traced:
    return sigmoid(x * (x * x * (_TANH_SCALE * _TANH_CUBIC) + _TANH_SCALE))


def _tanh_slope(x: Traced) -> Traced:
    near = _bounded(x)
    rate = near * near * (3 * _TANH_SCALE * _TANH_CUBIC) + _TANH_SCALE
    return _gated_slope(_tanh_gate(x), near * rate)


def _gated_slope(gate: Traced, stretch: Traced) -> Traced:
    """Returns the slope of x * gate, for gate = sigmoid(u) and stretch = x * du/dx."""
    return gate * (stretch * (1 - gate) + 1)


def _dropout_scale(op: OpContext, rate: Any) -> float:
    if not is_number(rate) or not 0 <= rate <= 1:
        raise op.error(f"the rate must be from 0 to 1, not {rate!r}")
    return 1 / (1 - float(rate)) if rate < 1 else 0.0


def _masked(scale: float, x: Traced, kept: Traced) -> Traced:
    return where(kept, in_singles(lambda x: x * scale)(x), 0)
