"""Serves poplin."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._graph.runtime.options import ignore_options
from ipusim._ops.context import OpContext
from ipusim._ops.pad import embedded
from ipusim._poplar.connection import serves
from ipusim._poplar.libraries.layouts import channels_last, channels_second, placeholder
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


class _Axis(NamedTuple):
    """Holds what `ConvParams` says of one axis. The input is dilated, and then padded."""

    length: int
    taps: int
    input_dilation: int
    padding_lower: int
    padding_upper: int
    kernel_dilation: int
    truncation_lower: int
    truncation_upper: int
    stride: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.kernel_dilation + 1

    @property
    def places(self) -> slice:
        """Says where the input lies in its padding."""
        end = self.padding_lower + (self.length - 1) * self.input_dilation + 1
        return slice(self.padding_lower, end, self.input_dilation)

    @property
    def padded_length(self) -> int:
        return int(self.places.stop) + self.padding_upper

    @property
    def kept(self) -> slice:
        """Says which of the padded input is needed, once the output has been truncated."""
        return slice(self.truncation_lower, self.padded_length - self.truncation_upper)

    @property
    def travel(self) -> int:
        """Counts the places by which the kernel can move."""
        return self.padded_length - self.truncation_lower - self.truncation_upper - self.reach


def _axes(fields: list[list[int]]) -> list[_Axis]:
    if any(len(field) != 2 for field in fields):
        raise UsageError("a convolution has two axes, so each list in ConvParams has two values")
    axes = list(map(_Axis._make, zip(*fields, strict=True)))
    for axis in axes:
        if not (axis.stride and axis.input_dilation and axis.kernel_dilation):
            raise UsageError("a convolution's strides and dilations must be at least 1")
        if axis.travel < 0:
            raise UsageError(f"a kernel of {axis.reach} does not fit an axis of {axis.length}")
    return axes


@serves("poplin.outputFieldShape")
def _output_field_shape(fields: list[list[int]]) -> list[int]:
    return [axis.travel // axis.stride + 1 for axis in _axes(fields)]


@serves("poplin.gradientPadding")
def _gradient_padding(fields: list[list[int]]) -> list[list[int]]:
    """Returns the lower and the upper padding with which a gradient reaches all of the input."""
    axes = _axes(fields)
    lower = [axis.reach - 1 + axis.truncation_lower for axis in axes]
    upper = [axis.reach - 1 + axis.truncation_upper + axis.travel % axis.stride for axis in axes]
    return [lower, upper]


def _prepared(op: OpContext, images: Tensor, axes: list[_Axis]) -> tuple[Tensor, dict[str, Any]]:
    """Returns the images as `ops.conv2d` takes them, and its keywords for the axes."""
    if images.shape[2:] != (field := tuple(axis.length for axis in axes)):
        raise op.error(f"ConvParams gives the input's field as {field}, unlike {images!r}")
    images = channels_last(images)
    padding = [(axis.padding_lower, axis.padding_upper) for axis in axes]
    if any(a.input_dilation > 1 or a.truncation_lower or a.truncation_upper for a in axes):
        shape = (len(images), *(axis.padded_length for axis in axes), images.shape[-1])
        places = (slice(None), *(axis.places for axis in axes))
        padded = embedded(op, images, shape, places, images.dtype.type(0))
        images, padding = padded[:, *(axis.kept for axis in axes)], [(0, 0)] * 2
    stride, dilation = [axis.stride for axis in axes], [axis.kernel_dilation for axis in axes]
    return images, {"stride": stride, "padding": padding, "dilation": dilation}


@serves("poplin.convolution")
def _convolution(
    graph: Graph,
    images: Tensor,
    weights: Tensor,
    fields: list[list[int]],
    dtype: np.dtype[Any],
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Tensor:
    op, axes = OpContext("convolution", graph, program, name), _axes(fields)
    if weights.shape[3:] != (kernel := tuple(axis.taps for axis in axes)):
        raise op.error(f"ConvParams gives the kernel as {kernel}, unlike {weights!r}")
    images, keywords = _prepared(op, images, axes)
    keywords |= _keywords(options, images.dtype) | {"dtype": dtype, "groups": len(weights)}
    filters = weights.reshape(-1, *weights.shape[2:]).transpose(2, 3, 1, 0)
    return channels_second(ops.conv2d(graph, images, filters, program, name, **keywords))


@serves("poplin.calculateWeightDeltas")
def _weight_deltas(
    graph: Graph,
    gradient: Tensor,
    images: Tensor,
    groups: int,
    fields: list[list[int]],
    dtype: np.dtype[Any],
    program: Sequence,
    name: str,
    options: dict[str, str],
) -> Tensor:
    op, axes = OpContext("calculateWeightDeltas", graph, program, name), _axes(fields)
    images, keywords = _prepared(op, images, axes)
    keywords |= _keywords(options, images.dtype) | {"dtype": dtype, "groups": groups}
    gradient = channels_last(gradient)
    shape = (*(axis.taps for axis in axes), images.shape[-1] // groups, gradient.shape[-1])
    filters = placeholder(gradient, shape)
    deltas = ops.conv2d_filter_grad(graph, images, filters, gradient, program, name, **keywords)
    return deltas.transpose(3, 2, 0, 1).reshape(groups, -1, shape[2], *shape[:2])
