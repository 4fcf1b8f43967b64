"""A tensor as Poplar's PrintTensor shows it."""

from __future__ import annotations

import numpy as np

from ipusim._base.fp8 import is_float

# Seven decimals show a float well between these magnitudes.
_FIXED_RANGE = 1e-4, 1e8


def tensor_text(title: str, values: np.ndarray, *, brackets: bool = False) -> str:
    text = _brackets(_aligned(values), 0) if brackets else _braces(values, 0)
    return f"{title}: {text}\n" if title else f"{text}\n"


def _aligned(values: np.ndarray) -> np.ndarray:
    """Returns each element as text, all in one notation and of one width."""
    spec = "d"
    if values.dtype.kind == "f":
        sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(float))
        spec = ".7f" if ((sizes >= _FIXED_RANGE[0]) & (sizes < _FIXED_RANGE[1])).all() else ".7e"
    texts = [format(value, spec) for value in values.reshape(-1).tolist()]
    width = max(map(len, texts), default=0)
    return np.array([text.rjust(width) for text in texts], object).reshape(values.shape)


def _brackets(texts: np.ndarray, depth: int) -> str:
    if texts.ndim > 1:
        indent = " " * depth
        rows = "".join(f"{indent} {_brackets(row, depth + 1)}\n" for row in texts)
        return f"[\n{rows}{indent}]"
    return f"[{' '.join(texts)}]" if texts.ndim else str(texts[()])


def _braces(values: np.ndarray, depth: int) -> str:
    if values.ndim > 1:
        indent = " " * depth
        rows = ",\n".join(f"{indent} {_braces(row, depth + 1)}" for row in values)
        return f"{{\n{rows}\n{indent}}}"
    spec = "g" if is_float(values.dtype) else "d"
    numbers = ",".join(format(value, spec) for value in values.reshape(-1).tolist())
    return f"{{{numbers}}}" if values.ndim else numbers
