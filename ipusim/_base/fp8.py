"""Names the FP8 types, which are `ml_dtypes`', without waiting for that library to load."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

# The value of each format's bit in $FP_NFMT.
FORMAT_BITS = {"float8_e5m2fnuz": 0, "float8_e4m3fnuz": 1}


def is_fp8(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.name in FORMAT_BITS


def is_float(dtype: np.dtype[Any]) -> bool:
    """Returns whether a dtype is floating-point. NumPy gives FP8 the kind of a struct."""
    return dtype.kind == "f" or is_fp8(dtype)


def is_struct(dtype: np.dtype[Any]) -> bool:
    """Returns whether a dtype is a struct or raw bytes, rather than a number."""
    return dtype.kind == "V" and not is_fp8(dtype)


def fp8_dtype(name: str) -> np.dtype[Any]:
    import ml_dtypes

    dtype: np.dtype[Any] = getattr(ml_dtypes, name).dtype
    return dtype
