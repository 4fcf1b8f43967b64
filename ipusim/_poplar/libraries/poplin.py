"""Serves poplin."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._graph.runtime.options import ignore_options
from ipusim._poplar.connection import serves
from ipusim.graph import Graph, Sequence, Tensor

_PARTIALS = {"half": np.float16, "float": np.float32}


def _keywords(options: dict[str, str], dtype: np.dtype[Any]) -> dict[str, Any]:
    """Returns the keywords of `ops.matmul` for the options of a product or a convolution."""
    partials = options.pop("partialsType", "float")
    if partials not in _PARTIALS:
        raise UsageError(f'the option partialsType is "half" or "float", not {partials!r}')
    keywords: dict[str, Any] = {"partials": _PARTIALS[partials]} if dtype == np.float16 else {}
    if memory := options.pop("availableMemoryProportion", None):
        try:
            keywords["memory"] = float(memory)
        except ValueError:
            raise UsageError(f"availableMemoryProportion is a number, not {memory!r}") from None
    ignore_options("poplin", options)
    return keywords


@serves("poplin.matMul")
def _matmul(
    graph: Graph,
    a: Tensor,
    b: Tensor,
    dtype: np.dtype[Any] | None,
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Tensor:
    return ops.matmul(graph, a, b, program, name, dtype=dtype, **_keywords(options, a.dtype))


@serves("poplin.convolution")
def _convolution(
    graph: Graph,
    images: Tensor,
    weights: Tensor,
    parameters: list[Any],
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Tensor:
    """Takes images[batch, channels, height, width] and weights[groups, out, in, height, width]."""
    dtype, lower, upper, dilation, stride = parameters
    if (images.ndim, weights.ndim) != (4, 5):
        raise UsageError(f"a convolution has two spatial axes, unlike {images!r} and {weights!r}")
    groups, outputs, *rest = weights.shape
    result = ops.conv2d(
        graph,
        images.transpose(0, 2, 3, 1),
        weights.reshape(groups * outputs, *rest).transpose(2, 3, 1, 0),
        program,
        name,
        stride=stride,
        padding=list(zip(lower, upper, strict=True)),
        dilation=dilation,
        dtype=dtype,
        groups=groups,
        **_keywords(options, images.dtype),
    )
    return result.transpose(0, 3, 1, 2)
