"""Checks the arguments that users give."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from ipusim._base.errors import UsageError
from ipusim._base.fp8 import FORMAT_BITS, fp8_dtype

if TYPE_CHECKING:
    import numpy as np


def is_integer(value: object) -> bool:
    """Returns whether a value is one of Python's or NumPy's integers, and not a bool."""
    return isinstance(value, int | Integral) and not isinstance(value, bool)


def check_count(value: Any, what: str, least: int, greatest: int | None = None) -> int:
    """Returns `value` as an int, or raises UsageError if it is no integer within the bounds."""
    if not is_integer(value) or value < least or (greatest is not None and value > greatest):
        bounds = f"of at least {least}" if greatest is None else f"from {least} to {greatest}"
        raise UsageError(f"{what} must be an integer {bounds}, not {value!r}")
    return int(value)


def check_name(name: Any, what: str) -> str:
    """Returns the name of `what`, or raises UsageError if it is not a string."""
    if not isinstance(name, str):
        raise UsageError(f"the name of {what} must be a string, not {name!r}")
    return name


def check_names(given: Any, keyword: str) -> tuple[str, ...]:
    """Returns one name or several as a tuple, or raises UsageError."""
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"{keyword}= takes a name or a list of names")
    return names


def check_shape(shape: Any) -> tuple[int, ...]:
    """Returns a length or a sequence of lengths as a tuple, or raises UsageError."""
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    except TypeError:
        lengths = (-1,)
    if min(lengths, default=0) < 0:
        raise UsageError(f"a shape is whole numbers, none negative, not {shape!r}")
    return lengths


def check_dtype(dtype: Any) -> np.dtype[Any]:
    """Returns a dtype in native byte order, or raises UsageError if tiles have no such type."""
    import numpy as np  # `ipusim check` uses this module, and has no other need of NumPy.

    if isinstance(dtype, str) and dtype in FORMAT_BITS:
        return fp8_dtype(dtype)
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        found = None
    if found is None or not (
        found.kind in "biu" or found.name in ("float16", "float32", *FORMAT_BITS)
    ):
        raise UsageError(
            f"tiles have no type {dtype if found is None else found.name!r};"
            " use np.float16, np.float32, np.bool_ or an integer type,"
            f" or for FP8, ml_dtypes' {' or '.join(FORMAT_BITS)}"
        )
    native: np.dtype[Any] = found.newbyteorder("=")
    return native
