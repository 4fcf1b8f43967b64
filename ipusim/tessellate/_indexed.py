"""Gathers from and scatters into the first axis of a shard, at indices that lie on the tile."""

from __future__ import annotations

import math
from typing import Any

from ipusim._library.indexed import Indices, Table, gather_vertex, scatter_vertex
from ipusim._library.kernel import EVERY_DTYPE, INTEGERS, NUMBERS
from ipusim._library.window import total_dtype
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray as Array
from ipusim.tessellate._context import ShardContext, rows, shard_size
from ipusim.tessellate._primitive import primitive

# The fields of JAX's dimension numbers: the window's axes, the axes dropped, the axes indexed.
_GATHER_FIELDS = "offset_dims", "collapsed_slice_dims", "start_index_map"
_SCATTER_FIELDS = "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"


@primitive("gather")
def _gather(
    op: ShardContext,
    operand: Array,
    indices: Array,
    /,
    *,
    dimension_numbers: Any = None,
    slice_sizes: Any = None,
    mode: Any = None,
    fill_value: Any = None,
) -> Tensor:
    count = _check(op, operand, indices, dimension_numbers, _GATHER_FIELDS)
    _check_mode(op, mode, "clip")
    length, *row = operand.tile_shape
    if slice_sizes is not None and op.integers(slice_sizes, "slice_sizes") != [1, *row]:
        raise op.error(f"it takes whole rows: slice_sizes must be {(1, *row)}, not {slice_sizes}")
    if not count * math.prod(row) * len(operand):
        return op.new(operand.dtype, (count, *row))
    if not length:
        raise op.error(f"{operand!r} has no rows to take")
    out = op.new(operand.dtype, (count, *row))
    table, chosen = _table(op.tensor(operand)), _indices(op, indices)
    op.map_vertex(gather_vertex(table, chosen, rows(out), op.target))
    return out


def _register_scatter(name: str, operation: str) -> None:
    @primitive(name)
    def scatter(
        op: ShardContext,
        operand: Array,
        indices: Array,
        updates: Array,
        /,
        *,
        dimension_numbers: Any = None,
        mode: Any = None,
    ) -> Tensor | Array:
        count = _check(op, operand, indices, dimension_numbers, _SCATTER_FIELDS)
        _check_mode(op, mode, "drop", "fill", "fill_or_drop")
        dtype = op.dtype(operand.dtype, EVERY_DTYPE if operation == "set" else NUMBERS)
        length, *row = operand.tile_shape
        if (updates.dtype, updates.tile_shape) != (dtype, (count, *row)):
            raise op.error(
                f"the updates must have shards of {dtype}{[count, *row]}, unlike {updates!r}"
            )
        if not operand.size or not count:
            return operand
        # Halves are combined in single precision, and rounded once.
        wide = dtype if operation == "set" else total_dtype(dtype)
        table = op.overwrite(operand) if wide == dtype else op.cast(op.tensor(operand), wide)
        chosen, listed = _indices(op, indices), rows(op.cast(op.tensor(updates), wide))
        op.map_vertex(scatter_vertex(operation, _table(table), chosen, listed, op.target))
        return op.cast(table, dtype)


_register_scatter("scatter", "set")
for _operation in ("add", "mul", "max", "min"):
    _register_scatter(f"scatter_{_operation}", _operation)


def _check(op: ShardContext, operand: Array, indices: Array, numbers: Any, fields: Any) -> int:
    """Checks the operand, the indices and the dimension numbers, and counts a tile's indices."""
    if not operand.tile_shape:
        raise op.error(f"the shards of {operand!r} have no axis to index")
    if (
        indices.dtype not in INTEGERS
        or indices.ndim < 2
        or indices.tile_shape[1:] not in ((), (1,))
    ):
        raise op.error(
            f"the indices must be uint32 or int32, (N, 1) or (N,) on each tile; not {indices!r}"
        )
    wanted = tuple(range(1, len(operand.tile_shape))), (0,), (0,)
    if numbers is not None:
        is_listed = isinstance(numbers, tuple | list)
        given = numbers[:3] if is_listed else [getattr(numbers, field, None) for field in fields]
        if tuple(tuple(op.integers(axes, "dimension_numbers")) for axes in given) != wanted:
            needed = ", ".join(f"{f}={axes}" for f, axes in zip(fields, wanted, strict=True))
            raise op.error(f"it indexes only the first axis, which is {needed}; not {numbers}")
    return indices.tile_shape[0]


def _check_mode(op: ShardContext, mode: Any, *modes: str) -> None:
    name = str(getattr(mode, "name", mode)).lower()
    if mode is not None and name not in ("promise_in_bounds", *modes):
        raise op.error(f"mode must be 'promise_in_bounds' or {modes[0]!r}, not {mode!r}")


def _table(tensor: Tensor) -> Table:
    return Table(rows(tensor), tensor.dtype, tensor.shape[1], math.prod(tensor.shape[2:]))


def _indices(op: ShardContext, array: Array) -> Indices:
    tensor = op.tensor(array)
    return Indices(rows(tensor), tensor.dtype, shard_size(tensor))
