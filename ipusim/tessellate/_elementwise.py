"""Registers the element-wise primitives, and those that only make, copy or relabel shards."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np

from ipusim._base.arguments import check_shape, is_integer
from ipusim._library.elementwise import OPERATIONS
from ipusim._library.functions import FUNCTIONS, in_singles
from ipusim._library.kernel import (
    BOOL,
    EVERY_DTYPE,
    FLOAT32,
    FLOATS,
    INT32,
    INTEGERS,
    NUMBERS,
    UINT32,
    DType,
)
from ipusim._library.rotation import can_rotate, rotation_vertex
from ipusim._toolchain.codegen.tracing import Traced, apply
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray as Array
from ipusim.tessellate._array import tile_dtype
from ipusim.tessellate._context import ShardContext, rows, shard_size
from ipusim.tessellate._device import current_device
from ipusim.tessellate._primitive import LIBRARY, OTHER_NAMES, primitive, tile_map

_SAME_NAMES = (
    "abs neg sign square sqrt rsqrt exp exp2 log sin cos tanh floor ceil add sub mul div rem pow"
)
# JAX's names, and the kernel's.
_KERNELS = {name: name for name in _SAME_NAMES.split()} | {
    "logistic": "sigmoid",
    "is_finite": "isfinite",
    "max": "maximum",
    "min": "minimum",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "shift_left": "left_shift",
}
# JAX's names, and NumPy's, of the functions that are compiled.
_COMPILED = {name: name for name in ("tan", "expm1", "log1p", "cbrt", "erf")}
_COMPILED |= {"asin": "arcsin", "atan2": "arctan2"}
_AWAY_FROM_ZERO, _TO_NEAREST_EVEN = 0, 1

# Takes a call, tensors, and as `out` the tensor to write, if it can, or None.
Function = Callable[..., Tensor]


def tile_copy(input: Array) -> Array:
    """Returns a copy that the tiles make."""
    copied: Array = tile_map("copy", input)
    return copied


def tile_fill(shape: Any, fill_value: Any, dtype: Any, tiles: Iterable[int]) -> Array:
    """Returns an array with shards of that shape, which the tiles fill."""
    filled: Array = tile_map("fill", shape=shape, fill_value=fill_value, dtype=dtype, tiles=tiles)
    return filled


def tile_sharded_identity(dtype: Any, tiles: Iterable[int]) -> Array:
    """Returns the identity matrix, with one row on each tile."""
    tiles = current_device()._check_tiles(tiles, "tile_sharded_identity")
    columns = tile_map("iota", dtype=INT32, shape=(len(tiles),), tiles=tiles)
    diagonal = tile_map("eq", columns, Array(np.arange(len(tiles)), tiles))
    identity: Array = tile_map("convert_element_type", diagonal, new_dtype=dtype)
    return identity


def _register(name: str, arity: int, dtypes: Collection[DType], function: Function) -> None:
    """Registers a primitive and its form in place."""

    def run(op: ShardContext, arrays: list[Array], in_place: bool, **parameters: Any) -> Tensor:
        _require_alike(op, arrays, dtypes)
        if not in_place:
            return function(op, *map(op.tensor, arrays), out=None, **parameters)
        out = _overwrite_first(op, arrays)
        result = function(op, out, *map(op.tensor, arrays[1:]), out=out, **parameters)
        if result is out or result.dtype != out.dtype:
            return result
        return op.copy(result, out)

    primitive(name)(_rule(name, arity, partial(run, in_place=False)))
    primitive(f"{name}_inplace")(_rule(name, arity, partial(run, in_place=True)))


def _rule(name: str, arity: int, run: Function) -> Function:
    def unary(op: ShardContext, x: Array, /) -> Tensor:
        return run(op, [x])

    def binary(op: ShardContext, x: Array, y: Array, /) -> Tensor:
        return run(op, [x, y])

    def rounding(
        op: ShardContext, x: Array, /, *, rounding_method: int = _AWAY_FROM_ZERO
    ) -> Tensor:
        return run(op, [x], method=rounding_method)

    if name == "round":
        return rounding
    return unary if arity == 1 else binary


def _require_alike(op: ShardContext, arrays: list[Array], dtypes: Collection[DType]) -> None:
    if len({array.dtype for array in arrays}) > 1:
        listed = " and ".join(str(array.dtype) for array in arrays)
        raise op.error(f"the dtypes {listed} differ; use convert_element_type")
    op.dtype(arrays[0].dtype, dtypes)


def _overwrite_first(op: ShardContext, arrays: list[Array]) -> Tensor:
    if (shape := op.broadcast_shape(arrays)) != arrays[0].tile_shape:
        raise op.error(f"shards of shape {shape} cannot replace those of {arrays[0]!r}")
    return op.overwrite(arrays[0])


def _kernel(operation: str, op: ShardContext, *tensors: Tensor, out: Tensor | None) -> Tensor:
    keeps_dtype = OPERATIONS[operation].result is None
    return op.apply(operation, *tensors, out=out if keeps_dtype else None)


def _compiled(
    body: Callable[..., Traced], op: ShardContext, *tensors: Tensor, out: Tensor | None
) -> Tensor:
    return op.fuse("map", body, *tensors, out=out)[0]


def _round(op: ShardContext, x: Tensor, *, out: Tensor | None, method: Any) -> Tensor:
    if not is_integer(method) or method not in (_AWAY_FROM_ZERO, _TO_NEAREST_EVEN):
        raise op.error(f"rounding_method is 0 (away from zero) or 1 (to even), not {method!r}")
    if method == _TO_NEAREST_EVEN:
        return op.apply("rint", x, out=out)
    return _compiled(in_singles(partial(apply, "round")), op, x, out=out)


def _shift_right(
    dtype: DType, op: ShardContext, x: Tensor, y: Tensor, *, out: Tensor | None
) -> Tensor:
    shifted = op.apply("right_shift", x.reinterpret(dtype), y.reinterpret(dtype))
    return shifted.reinterpret(x.dtype)


def _not(op: ShardContext, x: Tensor, *, out: Tensor | None) -> Tensor:
    return op.apply("logical_not" if x.dtype == BOOL else "bitwise_not", x, out=out)


def _register_all() -> None:
    for name, operation in _KERNELS.items():
        _, arity, dtypes, *_ = OPERATIONS[operation]
        _register(name, arity, dtypes, partial(_kernel, operation))
        for suffix in ("", "_inplace"):
            OTHER_NAMES[operation + suffix] = LIBRARY[name + suffix]
    for name, function in _COMPILED.items():
        body = FUNCTIONS[function].body
        _register(name, 2 if name == "atan2" else 1, FLOATS, partial(_compiled, body))
    _register("round", 1, FLOATS, _round)
    _register("shift_right_logical", 2, INTEGERS, partial(_shift_right, UINT32))
    _register("shift_right_arithmetic", 2, INTEGERS, partial(_shift_right, INT32))
    _register("not", 1, (*INTEGERS, BOOL), _not)
    _register("population_count", 1, INTEGERS, partial(_compiled, partial(apply, "ctpop")))


_register_all()


def _scaled(op: ShardContext, a: Array, b: Array, scale: Array, *, subtract: bool) -> Tensor:
    _require_alike(op, [a, b, scale], NUMBERS)
    if scale.size != len(scale):
        raise op.error(f"the scale must be one number on each tile, not {scale!r}")
    out = _overwrite_first(op, [a, b])
    factor = op.tensor(scale.tile_reshape(()))
    if subtract:
        factor = op.apply("sub", a.dtype.type(0), factor)
    return op.apply("scaled_add", out, op.tensor(b), factor, out=out)


@primitive("scaled_add")
def _scaled_add(op: ShardContext, a: Array, b: Array, scale: Array, /) -> Tensor:
    return _scaled(op, a, b, scale, subtract=False)


@primitive("scaled_sub")
def _scaled_sub(op: ShardContext, a: Array, b: Array, scale: Array, /) -> Tensor:
    return _scaled(op, a, b, scale, subtract=True)


def _rotate(x: Traced, y: Traced, cosine: Traced, sine: Traced) -> tuple[Traced, Traced]:
    return x * cosine - y * sine, x * sine + y * cosine


LIBRARY["scaled_add"].def_impl(lambda a, b, scale: a + scale * b)
LIBRARY["scaled_sub"].def_impl(lambda a, b, scale: a - scale * b)


@primitive("rotation2d")
def _rotation(op: ShardContext, cs: Array, row0: Array, row1: Array, /) -> tuple[Tensor, Tensor]:
    _require_alike(op, [cs, row0, row1], FLOATS)
    if cs.size != 2 * len(cs) or row0.shape != row1.shape:
        raise op.error(
            f"it needs a cosine and a sine, and two rows of one shape; not {cs!r}, {row0!r} and"
            f" {row1!r}"
        )
    both, x, y = op.tensor(cs.tile_reshape(2)), op.tensor(row0), op.tensor(row1)
    if not can_rotate(x.dtype, shard_size(x)):
        u, v = op.fuse("rotation", _rotate, x, y, both[:, 0], both[:, 1])
        return u, v
    u, v = (op.new(FLOAT32, row0.tile_shape) for _ in range(2))
    op.map_vertex(rotation_vertex(rows(both), rows(x), rows(y), rows(u), rows(v), shard_size(x)))
    return u, v


@primitive("integer_pow")
def _integer_power(op: ShardContext, x: Array, /, *, y: int) -> Tensor:
    if not is_integer(y) or not -(2**31) <= y < 2**31:
        raise op.error(f"y must be a 32-bit integer, not {y!r}")
    base = op.tensor(x, NUMBERS if y >= 0 else FLOATS)
    if y == 0:
        return op.fill(x.dtype.type(1), x.tile_shape)
    if y < 0:
        base = op.apply("reciprocal", base)
    power = base
    for bit in f"{abs(int(y)):b}"[1:]:
        power = op.apply("square", power)
        if bit == "1":
            power = op.apply("mul", power, base)
    return power


@primitive("select_n")
def _select(op: ShardContext, which: Array, x: Array, y: Array, /) -> Tensor:
    _require_alike(op, [x, y], EVERY_DTYPE)
    return op.apply("select", op.tensor(which, [BOOL]), op.tensor(x), op.tensor(y))


@primitive("clamp")
def _clamp(op: ShardContext, least: Array, x: Array, greatest: Array, /) -> Tensor:
    _require_alike(op, [least, x, greatest], NUMBERS)
    return op.apply("clip", op.tensor(x), op.tensor(least), op.tensor(greatest))


@primitive("convert_element_type")
def _convert(op: ShardContext, x: Array, /, *, new_dtype: Any) -> Tensor:
    return op.apply("cast", op.tensor(x), dtype=tile_dtype(op, new_dtype))


@primitive("bitcast_convert_type")
def _bitcast(op: ShardContext, x: Array, /, *, new_dtype: Any) -> Array:
    dtype = tile_dtype(op, new_dtype)
    if dtype.itemsize != x.dtype.itemsize or (dtype == BOOL and x.dtype != BOOL):
        raise op.error(f"the bits of {x.dtype} cannot be read as {dtype}")
    return x._with(_dtype=dtype)


@primitive("reshape")
def _reshape(
    op: ShardContext, x: Array, /, *, new_sizes: Any, dimensions: Any = None
) -> Array | Tensor:
    reshaped = x.tile_reshape(new_sizes)
    if dimensions is None:
        return reshaped
    return _transpose(op, x, permutation=dimensions).reshape(reshaped.shape)


@primitive("transpose")
def _transpose(op: ShardContext, x: Array, /, *, permutation: Any) -> Tensor:
    axes = op.axes(permutation, x)
    if len(axes) != len(x.tile_shape):
        raise op.error(f"{tuple(axes)} does not name every axis of {x.tile_shape}")
    return op.tensor(x).transpose(0, *(axis + 1 for axis in axes))


@primitive("copy")
def _copy(op: ShardContext, x: Array, /) -> Tensor:
    return op.copy(op.tensor(x))


@primitive("fill")
def _fill(op: ShardContext, /, *, shape: Any, fill_value: Any, dtype: Any) -> Tensor:
    is_wrapped = isinstance(fill_value, np.ndarray) and not fill_value.ndim
    number = fill_value[()] if is_wrapped else fill_value
    return op.fill(op.scalar(number, tile_dtype(op, dtype), "fill_value"), check_shape(shape))
