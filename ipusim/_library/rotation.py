"""Fills in the vertex of the kernel that applies a Givens rotation to two rows."""

from __future__ import annotations

from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import FLOAT32, DType, Vertex, entry_name, word


def can_rotate(dtype: DType, length: int) -> bool:
    """Returns whether the kernel takes such rows: it works on whole pairs of float32."""
    return dtype == FLOAT32 and length > 0 and length % 2 == 0


def rotation_vertex(cs: Any, x: Any, y: Any, u: Any, v: Any, length: int) -> Vertex:
    """Returns the vertex for `u = c * x - s * y` and `v = s * x + c * y`, where `cs` is (c, s)."""
    pairs = length // 2
    state = {
        "cs": Input(cs),
        "x": Input(x),
        "y": Input(y),
        "u": Output(u),
        "v": Output(v),
        "pairs": word(pairs),
        "share": word(ceil_div(pairs, WORKERS)),
    }
    return Vertex.variant("rotation.S", {"NAME": entry_name("rotation")}, state)
