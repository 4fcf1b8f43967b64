"""Lays out the values of registers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ipusim._base.tables import TextTable

_USUAL_TYPES = {"i32": "<i4", "f16": "<f2", "f32": "<f4"}


def register_table(words: Mapping[str, int], types: Mapping[str, Any] = _USUAL_TYPES) -> TextTable:
    """Returns a row for each register, with its word in hexadecimal and as each of the dtypes."""
    rows = []
    for name, word in words.items():
        views = (np.array([word], "<u4").view(dtype) for dtype in types.values())
        rows.append((f"${name}", f"{word:#010x}", *(" ".join(map(str, view)) for view in views)))
    return TextTable(("", "hex", *types), rows, left=(0,))
