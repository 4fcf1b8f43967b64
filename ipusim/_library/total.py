"""Compiles the kernel that reduces one short vector, for which the window kernel starts slowly."""

from __future__ import annotations

from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.target import Target
from ipusim._library.compiled import State, compiled_vertex, constant, load, store
from ipusim._library.indexed import COMBINATIONS
from ipusim._library.kernel import DType, Vertex
from ipusim._library.window import neutral
from ipusim._toolchain.codegen import tracing as t


def total_vertex(
    operation: str, x: Any, out: Any, dtype: DType, length: int, target: Target
) -> Vertex:
    """Returns the vertex in which one worker combines `length` elements of a `total_dtype`."""
    fields = {"x": Input(x, align=4), "out": Output(out, align=4), "length": length}

    def body(state: State) -> None:
        source, total = state["x"], t.Local(constant(neutral(operation, dtype)))
        with state.repeat("length") as index:
            total.set(COMBINATIONS[operation](total, load(dtype, source + 4 * index)))
        store(state["out"], total)

    return compiled_vertex(f"total_{operation}", body, fields, target, kind="worker")
