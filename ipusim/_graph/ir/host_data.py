"""Checks the host's arrays against the tensors that they are meant for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._base.fp8 import is_float

_Found = TypeVar("_Found")


def look_up(known: Mapping[str, _Found], name: Any, kind: str) -> _Found:
    """Returns what the graph has under a name, or raises an error that lists the known names."""
    if not isinstance(name, str) or name not in known:
        others = ", ".join(map(repr, list(known)[:12])) or "none"
        raise UsageError(f"the graph has no {kind} named {name!r}; it has {others}")
    return known[name]


def convert(values: Any, dtype: np.dtype[Any], shape: tuple[int, ...], what: str) -> np.ndarray:
    """Returns a private copy of `values` in that type, broadcast or reshaped to that shape."""
    array = _cast(values, dtype, what)
    if array.size == math.prod(shape) and array.ndim <= 1:
        return array.reshape(shape)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise UsageError(f"{what} has shape {shape}, but its values have {array.shape}") from None


def exact(data: Any, dtype: np.dtype[Any], shape: tuple[int, ...], what: str) -> np.ndarray:
    """Returns the bytes of `data`, which has that shape or is flat.

    An array must already have that dtype.
    """
    if hasattr(data, "dtype"):
        array = np.asarray(data)
        require_dtype(array, dtype, what)
    else:
        array = _cast(data, dtype, what)
    lengths = [[n for n in s if n != 1] for s in (array.shape, shape)]
    if lengths[0] != lengths[1] and array.shape != (math.prod(shape),):
        raise UsageError(f"{what} has shape {shape}, but the data has shape {array.shape}")
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)


def require_dtype(array: np.ndarray, dtype: np.dtype[Any], what: str) -> None:
    """Refuses an array of another dtype. Either byte order will do."""
    if array.dtype.newbyteorder("=") != dtype:
        raise UsageError(
            f"{what} has dtype {dtype}, but the data is {array.dtype}; convert it with astype"
        )


def _cast(values: Any, dtype: np.dtype[Any], what: str) -> np.ndarray:
    """Converts values to a dtype. Floats may round but not overflow; integers must be exact."""
    try:
        given = np.asarray(values)
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"the values of {what} are not an array: {error}") from None
    if given.dtype.kind not in "biu" and not is_float(given.dtype):
        raise UsageError(f"the values of {what} must be real numbers, not {given.dtype}")
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if given.dtype != dtype:
        lost = np.isfinite(given) & ~np.isfinite(array) if is_float(dtype) else array != given
        if lost.any():
            raise UsageError(f"{what} is {dtype}, which cannot hold {given[lost].flat[0]}")
    return array
