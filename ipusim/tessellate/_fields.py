"""Makes the state of a user's vertex for every shard, from its class or from a description."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ipusim._abi.binding import bind, field_named
from ipusim._abi.classes import VertexClass
from ipusim._abi.fields import Field, InOut, Input, Output, spec_of, with_value
from ipusim._base.errors import UsageError
from ipusim._graph.ir.graph import as_tensor_data
from ipusim._graph.ir.regions import RowLists
from ipusim._graph.ir.vertices import is_nested_layout
from ipusim._library.kernel import FLOAT32, INT32, UINT32
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray, tile_dtype
from ipusim.tessellate._context import ShardContext, rows

# For each array, how the primitive uses it, and its tensor with the tile axis first.
Pointers = dict[str, tuple[type[Field], Tensor]]

_POINTER_OPTIONS = ("layout", "align", "interleaved", "apart", "address")


def bound_state(
    op: ShardContext,
    vertex: VertexClass,
    kind: str,
    pointers: Pointers,
    values: Mapping[str, Any],
    descriptions: Mapping[str, Any],
) -> tuple[str, dict[str, Any]]:
    """Returns the kind and the state of a vertex that has a class. `values` suit every shard."""
    directions = {field.name: field.direction for field in vertex.fields}
    given, tensors = dict(values), {}
    for name, (direction, tensor) in pointers.items():
        if direction is Input and directions.get(name) in ("output", "inout"):
            # The vertex may write it, but the caller's array must keep its values.
            direction, tensor = InOut, op.copy(tensor)
        elif direction is Output and directions.get(name) == "inout":
            direction = InOut
        # All shards are alike, so the first stands for them.
        given[name] = direction(tensor[0], **_options(op, name, descriptions.get(name)))
        tensors[name] = tensor
    try:
        kind, state, _ = bind(vertex, kind, given)
    except UsageError as error:
        raise op.error(str(error)) from None
    for name, field in state.items():
        if isinstance(field, Field):
            value = spec_of(field).value
            is_nested = len(field_named(vertex, name).layouts) == 2
            if name not in tensors:
                data = (
                    np.stack([*map(as_tensor_data, value)]) if is_nested else as_tensor_data(value)
                )
                tensors[name] = constant(op, data)
            state[name] = with_value(field, _shards(op, name, tensors[name], is_nested))
    return kind, state


def described_state(
    op: ShardContext,
    descriptions: Mapping[str, Any],
    pointers: Pointers,
    scalars: Mapping[str, Any],
) -> dict[str, Any]:
    """Returns the state of a vertex whose fields the user has listed."""
    state = {}
    for name, description in descriptions.items():
        if name in pointers:
            (direction, tensor), options = pointers[name], _options(op, name, description)
            is_nested = is_nested_layout(options.get("layout", "one_ptr"))
            state[name] = direction(_shards(op, name, tensor, is_nested), **options)
        else:
            state[name] = _scalar(op, name, scalars[name], description)
    return state


def separate(vertex: VertexClass, inputs: Mapping[str, TileShardedArray]) -> None:
    """Moves the arrays that a class wants in different memory elements, which saves a copy."""
    for field in vertex.fields:
        if field.name in inputs and not field.interleaved:
            names = {*field.apart, *(f.name for f in vertex.fields if field.name in f.apart)}
            others = [b for name in inputs if name in names for b in inputs[name]._shards.buffers]
            for buffer in inputs[field.name]._shards.buffers if others else ():
                buffer.keep_apart(others)


def constant(op: ShardContext, data: np.ndarray) -> Tensor:
    """Returns a new variable whose every shard starts as `data`."""
    tensor = op.new(data.dtype, data.shape)
    op.graph.set_initial_value(tensor, data[None])
    return tensor


def _shards(op: ShardContext, name: str, tensor: Tensor, is_nested: bool) -> Any:
    """Gives each vertex its shard. For a nested field, the shard's first axis holds the rows."""
    if not is_nested:
        return rows(tensor)
    if tensor.ndim < 2:
        raise op.error(f"the field {name!r} is a list of rows, but its shards are scalars")
    tiles, count, *row = tensor.shape
    every_row = rows(tensor.reshape(tiles * count, math.prod(row)))
    return RowLists(every_row, np.arange(tiles + 1) * count)


def _options(op: ShardContext, name: str, description: Any) -> Mapping[str, Any]:
    if description is None:
        return {}
    options = {"layout": description} if isinstance(description, str | tuple) else description
    if not isinstance(options, Mapping) or not set(options) <= set(_POINTER_OPTIONS):
        raise op.error(
            f"the field {name!r} is an array, which takes a layout or a dict of"
            f" {', '.join(_POINTER_OPTIONS)}; not {description!r}"
        )
    return options


def _scalar(op: ShardContext, name: str, given: Any, dtype: Any) -> Any:
    if dtype is None and isinstance(given, np.generic | bool):
        dtype = type(given)
    elif dtype is None and isinstance(given, int):
        dtype = INT32 if given < 0 else UINT32
    elif dtype is None:
        dtype = FLOAT32
    return op.scalar(given, tile_dtype(op, dtype), f"the field {name!r},")
