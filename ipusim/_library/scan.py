"""Compiles the kernel that computes running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._abi.fields import Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS, Target
from ipusim._library.compiled import State, compiled_vertex, load, store, worker_share
from ipusim._library.indexed import COMBINATIONS
from ipusim._library.kernel import DType, Vertex
from ipusim._toolchain.codegen import tracing as t


def scan_vertex(
    operation: str, x: Any, out: Any, dtype: DType, shape: tuple[Any, Any, Any], target: Target
) -> Vertex:
    """Returns the vertex for the inclusive scan down the rows of (planes, rows, columns).

    `operation` is one of `COMBINATIONS`, and `dtype` has 32 bits. The workers divide the planes or
    the columns, whichever are more.
    """
    planes, rows, columns = shape
    shared, whole = "planes", "columns"
    if np.max(planes) < np.max(columns):
        shared, whole = whole, shared
    fields = {"x": Input(x, align=4), "out": Output(out, align=4)}
    fields |= {"planes": planes, "columns": columns, "steps": rows - 1}
    fields["share"] = ceil_div(planes if shared == "planes" else columns, WORKERS)

    def body(state: State) -> None:
        first, count = worker_share(state, shared)
        pitch = 4 if np.all(columns == 1) else state["columns"] * 4
        with t.repeat(count) as outer, t.repeat(state[whole]) as inner:
            at = {shared: first + outer, whole: inner}
            offset = at["planes"] * (state["steps"] + 1) * pitch + at["columns"] * 4
            source, totals = state["x"] + offset, state["out"] + offset
            total = t.Local(load(dtype, source))
            store(totals, total)
            with state.repeat("steps") as step:
                offset = step * pitch + pitch
                total.set(COMBINATIONS[operation](total, load(dtype, source + offset)))
                store(totals + offset, total)

    return compiled_vertex(f"scan_{operation}", body, fields, target)
