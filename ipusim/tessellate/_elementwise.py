"""The element-wise primitives, and those that only make, copy or relabel shards."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np

from ipusim._abi.fields import Input, Output
from ipusim._base.arguments import check_shape, is_integer
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.elementwise import OPERATIONS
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
    Vertex,
    entry_name,
    word,
)
from ipusim.graph import Tensor
from ipusim.tessellate._array import TileShardedArray as Array
from ipusim.tessellate._array import tile_dtype
from ipusim.tessellate._call import Call, rows, shard_size
from ipusim.tessellate._device import current_device
from ipusim.tessellate._formulas import FORMULAS, Term, population_count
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
_AWAY_FROM_ZERO, _TO_NEAREST_EVEN = 0, 1

# Takes a call, tensors, and as `out` the tensor to write, if it can, or None.
Function = Callable[..., Tensor]


def tile_copy(input: Array) -> Array:
    """A copy that the tiles make."""
    copied: Array = tile_map("copy", input)
    return copied


def tile_fill(shape: Any, fill_value: Any, dtype: Any, tiles: Iterable[int]) -> Array:
    """An array with shards of that shape, which the tiles fill."""
    filled: Array = tile_map("fill", shape=shape, fill_value=fill_value, dtype=dtype, tiles=tiles)
    return filled


def tile_sharded_identity(dtype: Any, tiles: Iterable[int]) -> Array:
    """The identity matrix, with one row on each tile."""
    tiles = current_device()._check_tiles(tiles, "tile_sharded_identity")
    columns = tile_map("iota", dtype=INT32, shape=(len(tiles),), tiles=tiles)
    diagonal = tile_map("eq", columns, Array(np.arange(len(tiles)), tiles))
    identity: Array = tile_map("convert_element_type", diagonal, new_dtype=dtype)
    return identity


def _enter(name: str, arity: int, dtypes: Collection[DType], function: Function) -> None:
    """Enters a primitive and its form in place."""

    def run(call: Call, arrays: list[Array], in_place: bool, **parameters: Any) -> Tensor:
        _require_alike(call, arrays, dtypes)
        out = _overwrite_first(call, arrays) if in_place else None
        tensors = [call.tensor(array) for array in arrays[in_place:]]
        result = function(call, *[out] * in_place, *tensors, out=out, **parameters)
        if out is None or result is out or result.dtype != out.dtype:
            return result
        return call.copy(result, out)

    for in_place in (False, True):
        primitive(name + "_inplace" * in_place)(_rule(name, arity, partial(run, in_place=in_place)))


def _rule(name: str, arity: int, run: Function) -> Function:
    def unary(call: Call, x: Array, /) -> Tensor:
        return run(call, [x])

    def binary(call: Call, x: Array, y: Array, /) -> Tensor:
        return run(call, [x, y])

    def rounding(call: Call, x: Array, /, *, rounding_method: int = _AWAY_FROM_ZERO) -> Tensor:
        return run(call, [x], method=rounding_method)

    return rounding if name == "round" else unary if arity == 1 else binary


def _require_alike(call: Call, arrays: list[Array], dtypes: Collection[DType]) -> None:
    if len({array.dtype for array in arrays}) > 1:
        listed = " and ".join(str(array.dtype) for array in arrays)
        raise call.error(f"the dtypes {listed} differ; use convert_element_type")
    call.dtype(arrays[0].dtype, dtypes)


def _overwrite_first(call: Call, arrays: list[Array]) -> Tensor:
    if (shape := call.broadcast_shape(arrays)) != arrays[0].tile_shape:
        raise call.error(f"shards of shape {shape} cannot replace those of {arrays[0]!r}")
    return call.overwrite(arrays[0])


def _kernel(operation: str, call: Call, *tensors: Tensor, out: Tensor | None) -> Tensor:
    keeps_dtype = OPERATIONS[operation].result is None
    return call.apply(operation, *tensors, out=out if keeps_dtype else None)


def _formula(name: str, call: Call, *tensors: Tensor, out: Tensor | None) -> Tensor:
    terms = [Term(call, call.cast(tensor, FLOAT32)) for tensor in tensors]
    return call.cast(FORMULAS[name](*terms).tensor, tensors[0].dtype)


def _round(call: Call, x: Tensor, *, out: Tensor | None, method: Any) -> Tensor:
    if not is_integer(method) or method not in (_AWAY_FROM_ZERO, _TO_NEAREST_EVEN):
        raise call.error(f"rounding_method is 0 (away from zero) or 1 (to even), not {method!r}")
    return call.apply("rint", x, out=out) if method else _formula("round", call, x, out=out)


def _shift_right(dtype: DType, call: Call, x: Tensor, y: Tensor, *, out: Tensor | None) -> Tensor:
    shifted = call.apply("right_shift", x.reinterpret(dtype), y.reinterpret(dtype))
    return shifted.reinterpret(x.dtype)


def _not(call: Call, x: Tensor, *, out: Tensor | None) -> Tensor:
    return call.apply("logical_not" if x.dtype == BOOL else "bitwise_not", x, out=out)


def _population_count(call: Call, x: Tensor, *, out: Tensor | None) -> Tensor:
    return population_count(Term(call, x.reinterpret(UINT32))).tensor.reinterpret(x.dtype)


def _enter_all() -> None:
    for name, operation in _KERNELS.items():
        _, arity, dtypes, *_ = OPERATIONS[operation]
        _enter(name, arity, dtypes, partial(_kernel, operation))
        for suffix in ("", "_inplace"):
            OTHER_NAMES[operation + suffix] = LIBRARY[name + suffix]
    for name in FORMULAS:
        function = _round if name == "round" else partial(_formula, name)
        _enter(name, 1 + (name == "atan2"), FLOATS, function)
    _enter("shift_right_logical", 2, INTEGERS, partial(_shift_right, UINT32))
    _enter("shift_right_arithmetic", 2, INTEGERS, partial(_shift_right, INT32))
    _enter("not", 1, (*INTEGERS, BOOL), _not)
    _enter("population_count", 1, INTEGERS, _population_count)


_enter_all()


def _scaled(call: Call, a: Array, b: Array, scale: Array, *, subtract: bool) -> Tensor:
    _require_alike(call, [a, b, scale], NUMBERS)
    if scale.size != len(scale):
        raise call.error(f"the scale must be one number on each tile, not {scale!r}")
    out = _overwrite_first(call, [a, b])
    factor = call.tensor(scale.tile_reshape(()))
    if subtract:
        factor = call.apply("sub", a.dtype.type(0), factor)
    return call.apply("scaled_add", out, call.tensor(b), factor, out=out)


@primitive("scaled_add")
def _scaled_add(call: Call, a: Array, b: Array, scale: Array, /) -> Tensor:
    return _scaled(call, a, b, scale, subtract=False)


@primitive("scaled_sub")
def _scaled_sub(call: Call, a: Array, b: Array, scale: Array, /) -> Tensor:
    return _scaled(call, a, b, scale, subtract=True)


@primitive("rotation2d")
def _rotation(call: Call, cs: Array, row0: Array, row1: Array, /) -> tuple[Tensor, Tensor]:
    _require_alike(call, [cs, row0, row1], FLOATS)
    if cs.size != 2 * len(cs) or row0.shape != row1.shape:
        raise call.error(
            f"it needs a cosine and a sine, and two rows of one shape; not {cs!r}, {row0!r} and"
            f" {row1!r}"
        )
    both, x, y = call.tensor(cs.tile_reshape(2)), call.tensor(row0), call.tensor(row1)
    pairs, odd = divmod(shard_size(x), 2)
    if odd or not pairs or x.dtype != FLOAT32:
        c, s, first, second = (Term(call, each) for each in (both[:, 0], both[:, 1], x, y))
        return (first * c - second * s).tensor, (first * s + second * c).tensor
    u, v = (call.new(FLOAT32, row0.tile_shape) for _ in range(2))
    state = {
        **{name: Input(rows(tensor)) for name, tensor in (("cs", both), ("x", x), ("y", y))},
        **{name: Output(rows(tensor)) for name, tensor in (("u", u), ("v", v))},
        "pairs": word(pairs),
        "share": word(ceil_div(pairs, WORKERS)),
    }
    call.launch(Vertex("rotation.S", {"NAME": entry_name("rotation")}, state))
    return u, v


@primitive("integer_pow")
def _integer_power(call: Call, x: Array, /, *, y: int) -> Tensor:
    if not is_integer(y) or not -(2**31) <= y < 2**31:
        raise call.error(f"y must be a 32-bit integer, not {y!r}")
    base = call.tensor(x, NUMBERS if y >= 0 else FLOATS)
    if y == 0:
        return call.fill(x.dtype.type(1), x.tile_shape)
    power = base = call.apply("reciprocal", base) if y < 0 else base
    for bit in f"{abs(int(y)):b}"[1:]:
        power = call.apply("square", power)
        power = call.apply("mul", power, base) if bit == "1" else power
    return power


@primitive("select_n")
def _select(call: Call, which: Array, x: Array, y: Array, /) -> Tensor:
    _require_alike(call, [x, y], EVERY_DTYPE)
    return call.apply("select", call.tensor(which, [BOOL]), call.tensor(x), call.tensor(y))


@primitive("clamp")
def _clamp(call: Call, least: Array, x: Array, greatest: Array, /) -> Tensor:
    _require_alike(call, [least, x, greatest], NUMBERS)
    return call.apply("clip", call.tensor(x), call.tensor(least), call.tensor(greatest))


@primitive("convert_element_type")
def _convert(call: Call, x: Array, /, *, new_dtype: Any) -> Tensor:
    return call.apply("cast", call.tensor(x), dtype=tile_dtype(call, new_dtype))


@primitive("bitcast_convert_type")
def _bitcast(call: Call, x: Array, /, *, new_dtype: Any) -> Array:
    dtype = tile_dtype(call, new_dtype)
    if dtype.itemsize != x.dtype.itemsize or dtype == BOOL != x.dtype:
        raise call.error(f"the bits of {x.dtype} cannot be read as {dtype}")
    return x._with(_dtype=dtype)


@primitive("reshape")
def _reshape(call: Call, x: Array, /, *, new_sizes: Any, dimensions: Any = None) -> Array | Tensor:
    reshaped = x.tile_reshape(new_sizes)
    if dimensions is None:
        return reshaped
    return _transpose(call, x, permutation=dimensions).reshape(reshaped.shape)


@primitive("transpose")
def _transpose(call: Call, x: Array, /, *, permutation: Any) -> Tensor:
    axes = call.axes(permutation, x)
    if len(axes) != len(x.tile_shape):
        raise call.error(f"{tuple(axes)} does not name every axis of {x.tile_shape}")
    return call.tensor(x).transpose(0, *(axis + 1 for axis in axes))


@primitive("copy")
def _copy(call: Call, x: Array, /) -> Tensor:
    return call.copy(call.tensor(x))


@primitive("fill")
def _fill(call: Call, /, *, shape: Any, fill_value: Any, dtype: Any) -> Tensor:
    is_wrapped = isinstance(fill_value, np.ndarray) and not fill_value.ndim
    number = fill_value[()] if is_wrapped else fill_value
    return call.fill(call.scalar(number, tile_dtype(call, dtype), "fill_value"), check_shape(shape))
