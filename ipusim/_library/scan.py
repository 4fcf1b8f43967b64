"""Fills in the vertex of the scan kernel, which computes running totals."""

from __future__ import annotations

from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import DType, Vertex, entry_name, type_name, word


def scan_vertex(operation: str, x: Any, out: Any, dtype: DType, lines: Any, length: Any) -> Vertex:
    """Returns the vertex for the inclusive scan of each of `lines` lines of `length` elements.

    `operation` is add, mul, max or min, and `dtype` has 32 bits.
    """
    defines = {
        "NAME": entry_name("scan", operation, dtype),
        "OPERATION": operation,
        "TYPE": type_name(dtype),
    }
    state = {
        "x": Input(x, align=4),
        "out": Output(out, align=4),
        "lines": word(lines),
        "length": word(length),
        "share": word(ceil_div(lines, WORKERS)),
    }
    return Vertex.variant("scan.S", defines, state)
