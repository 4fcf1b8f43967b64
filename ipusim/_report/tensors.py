"""A tensor as Poplar's PrintTensor shows it."""

from __future__ import annotations

import numpy as np

from ipusim._base.fp8 import is_float


def tensor_text(title: str, values: np.ndarray) -> str:
    text = f"{_braces(values, 0)}\n"
    return f"{title}: {text}" if title else text


def _braces(values: np.ndarray, depth: int) -> str:
    if values.ndim > 1:
        indent = " " * depth
        rows = ",\n".join(f"{indent} {_braces(row, depth + 1)}" for row in values)
        return f"{{\n{rows}\n{indent}}}"
    spec = "g" if is_float(values.dtype) else "d"
    numbers = ",".join(format(value, spec) for value in values.reshape(-1).tolist())
    return f"{{{numbers}}}" if values.ndim else numbers
