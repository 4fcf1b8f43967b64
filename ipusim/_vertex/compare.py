"""Compares a result's fields with expected arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._base.fp8 import is_fp8


def flatten_rows(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns the fields as a .npz file holds them: row 2 of the list `x` is named `x[2]`."""
    arrays = {}
    for name, value in fields.items():
        if isinstance(value, list):
            arrays.update({f"{name}[{index}]": row for index, row in enumerate(value)})
        else:
            arrays[name] = np.asarray(value)
    return arrays


def differences(
    actual: Mapping[str, np.ndarray],
    expected: Mapping[str, np.ndarray],
    *,
    rtol: float,
    atol: float,
    tile_axis: bool,
) -> list[str]:
    """Describes each field that differs. An expected array with no tile axis is for every tile."""
    if not expected:
        raise UsageError("the file of expected values holds no arrays")
    if unknown := [name for name in expected if name not in actual]:
        known = ", ".join(actual) or "none"
        raise UsageError(f"{unknown[0]!r} is expected, but is no field; the fields are: {known}")
    found = []
    for name, wanted in expected.items():
        got = actual[name]
        if wanted.shape != got.shape and not (tile_axis and wanted.shape == got.shape[1:]):
            found.append(f"{name} has the shape {got.shape}, but {wanted.shape} is expected")
            continue
        wanted = np.broadcast_to(wanted, got.shape)
        wrong = ~close(name, got, wanted, rtol, atol)
        if wrong.any():
            first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
            found.append(
                f"{name} differs in {int(wrong.sum()):,} of {wrong.size:,} values; the first is"
                f" {name}{list(first) if first else ''} = {got[first]}, expected {wanted[first]}"
            )
    return found


def close(name: str, got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    """Says which elements of the field `name` are within the tolerances. NaNs equal each other."""
    kinds = {"f" if is_fp8(dtype) else dtype.kind for dtype in (got.dtype, wanted.dtype)}
    if not kinds <= set("biufc") and got.dtype != wanted.dtype:
        raise UsageError(f"{name} is {got.dtype}, which cannot be compared with {wanted.dtype}")
    if not kinds & set("fc") and not (rtol or atol) or "V" in kinds:
        return np.asarray(got == wanted)
    # In their own precision, the difference of two halves could overflow or round to zero.
    wide = np.complex128 if "c" in kinds else np.float64
    with np.errstate(all="ignore"):
        close = np.isclose(got.astype(wide), wanted.astype(wide), rtol, atol, equal_nan=True)
    return np.asarray(close)
