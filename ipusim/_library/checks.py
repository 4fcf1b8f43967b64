"""Checks those arguments of an operation that are not tensors."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ipusim._base.arguments import check_dtype, is_integer
from ipusim._base.errors import UsageError
from ipusim._library.kernel import BOOL, EVERY_DTYPE, FLOAT32, INT32, DType


class Checks:
    """Checks arguments that are not tensors, and begins each error with `label`."""

    def __init__(self, label: str) -> None:
        self.label = label

    def error(self, message: str) -> UsageError:
        """Returns an error that names the operation, for the caller to raise."""
        return UsageError(f"{self.label}: {message}")

    def dtype(self, value: Any, dtypes: Collection[DType] = EVERY_DTYPE) -> DType:
        """Checks that a value names one of `dtypes`, and returns that dtype."""
        dtype = check_dtype(value)
        if dtype not in dtypes:
            raise self.error(f"the dtype must be {either(dtypes)}, not {dtype}")
        return dtype

    def scalar(self, value: Any, dtype: DType, what: str = "the scalar") -> Any:
        """Returns a number as a NumPy scalar. Only floats may round, and none may overflow."""
        if not is_number(value):
            raise self.error(f"{what} must be a number, not {type(value).__name__}")
        number = value.item() if isinstance(value, np.generic) else value
        finite = not isinstance(number, float) or math.isfinite(number)
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                rounded = dtype.type(min(max(number, -1e300), 1e300) if finite else number)
            if np.isfinite(rounded) == finite:
                return rounded
        else:
            least, most = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if finite and number == int(number) and least <= number <= most:
                return dtype.type(number)
        raise self.error(f"{what} {number!r} does not fit {dtype}")

    def choice(self, value: Any, choices: Collection[str]) -> str:
        """Checks that a value is one of the operations in `choices`."""
        if not isinstance(value, str) or value not in choices:
            raise self.error(f"the operation must be {either(map(repr, choices))}, not {value!r}")
        return value

    def flag(self, value: Any, what: str) -> bool:
        """Checks that a value is True or False."""
        if not isinstance(value, bool | np.bool_):
            raise self.error(f"{what} must be True or False, not {value!r}")
        return bool(value)

    def integers(self, values: Any, what: str) -> list[int]:
        """Checks that a value is one integer or several, and returns them as a list."""
        several = isinstance(values, list | tuple | range | set) or (
            isinstance(values, np.ndarray) and values.ndim == 1
        )
        items = list(values) if several else [values]
        if not all(map(is_integer, items)):
            raise self.error(f"{what} must be an integer or a list of integers, not {values!r}")
        return [int(item) for item in items]


def is_number(value: object) -> bool:
    """Returns whether a value is a real scalar of Python or NumPy."""
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def dtype_of_numbers(numbers: list[Any]) -> DType:
    """Returns the dtype that numbers take when there is no tensor to give them one."""
    dtype = np.result_type(*numbers)
    if dtype in EVERY_DTYPE:
        return dtype
    return FLOAT32 if dtype.kind == "f" else INT32


def either(items: Iterable[Any]) -> str:
    """Lists alternatives for a message, as in "a, b or c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} or {last}" if others else last
