"""Compiles the kernels that gather and scatter rows at run-time indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import InOut, Input, Output
from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.target import WORKERS, Target
from ipusim._library.compiled import State, compiled_vertex, load, store, worker_share
from ipusim._library.kernel import FLOAT32, FLOATS, PACK_BYTES, DType, Vertex
from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.tracing import Traced

COMBINATIONS: dict[str, Callable[[Traced, Traced], Traced]] = {
    "add": operator.add,
    "mul": operator.mul,
    "max": t.maximum,
    "min": t.minimum,
}

# A row of up to this many loads is written out, in place of a loop.
_MAX_UNROLLED = 8


class Table(NamedTuple):
    """Describes a buffer that holds `rows` rows of a table, from its row `first`."""

    data: Any
    dtype: DType
    rows: Any
    columns: Any
    first: Any = 0


class Indices(NamedTuple):
    """Describes a buffer of `length` row numbers. A negative one counts back from `end`."""

    data: Any
    dtype: DType
    length: Any
    end: int = 0


def gather_vertex(table: Table, indices: Indices, out: Any, target: Target) -> Vertex:
    """Returns the vertex that copies row `indices[i]`, or the nearest it has, to row i of `out`."""

    def locate(state: State) -> Callable[[Traced, Traced], Traced]:
        first, last = state["first"], state["last"]
        return lambda index, _: _clamp(index, first, last) - first

    bounds = {"first": table.first, "last": table.first + table.rows - 1}
    return _copying_vertex("gather", table, indices, out, bounds, locate, target)


def choose_vertex(parts: Table, indices: Indices, height: int, out: Any, target: Target) -> Vertex:
    """Returns the vertex that finishes a gather from a table which is cut after each `height` rows.

    `parts` holds what each of its `rows` parts gave for all the indices, one part after another.
    """

    def locate(state: State) -> Callable[[Traced, Traced], Traced]:
        last, count = state["last"], state["count"]
        return lambda index, place: (_clamp(index, 0, last).unsigned / height) * count + place

    bounds = {"last": parts.rows * height - 1}
    return _copying_vertex("choose", parts, indices, out, bounds, locate, target)


def scatter_vertex(
    operation: str, table: Table, indices: Indices, updates: Any, target: Target
) -> Vertex:
    """Returns the vertex that combines row i of `updates` into row `indices[i]`, if it has that.

    `operation` is set, or one of `COMBINATIONS`. The workers divide the table's rows, not the
    indices, so that two of them never write one word, and repeated indices act in their order.
    """
    row = _Row.of(table, arithmetic=operation != "set")
    fields = {
        "table": InOut(table.data, align=row.align),
        "indices": Input(indices.data, align=4),
        "updates": Input(updates, align=row.align),
        "count": indices.length,
        "rows": table.rows,
        "first": table.first,
        "share": row.share(table.rows),
        "units": row.units,
    }

    def body(state: State) -> None:
        begin, rows = worker_share(state, "rows")
        pitch, first = row.pitch(state), state["first"] + begin
        own, listed, updates = state["table"] + begin * pitch, state["indices"], state["updates"]
        with t.repeat(state["count"]) as place:
            offset = _index(indices, listed + 4 * place) - first
            with t.when(offset.unsigned < rows):
                row.combine(state, operation, own + offset * pitch, updates + place * pitch)

    return compiled_vertex(f"scatter_{operation}", body, fields, target)


def _copying_vertex(
    name: str,
    table: Table,
    indices: Indices,
    out: Any,
    bounds: dict[str, Any],
    locate: Callable[[State], Callable[[Traced, Traced], Traced]],
    target: Target,
) -> Vertex:
    """Returns a vertex that copies, for each index and its place, the row that `locate` finds.

    It has no branch that depends on the indices, so its tiles stay in lockstep.
    """
    row = _Row.of(table, arithmetic=False)
    fields = {
        "table": Input(table.data, align=row.align),
        "indices": Input(indices.data, align=4),
        "out": Output(out, align=row.align),
        "count": indices.length,
        "share": row.share(indices.length),
        "units": row.units,
        **bounds,
    }

    def body(state: State) -> None:
        begin, count = worker_share(state, "count")
        pitch, source, find = row.pitch(state), state["table"], locate(state)
        listed, copies = state["indices"] + 4 * begin, state["out"] + begin * pitch
        with state.repeat("share", count) as step:
            found = find(_index(indices, listed + 4 * step), begin + step)
            row.combine(state, "set", copies + step * pitch, source + found * pitch)

    return compiled_vertex(name, body, fields, target)


def _index(indices: Indices, address: Traced) -> Traced:
    index = load(indices.dtype, address)
    return index + (index >> 31 & indices.end) if index.is_signed else index


def _clamp(index: Traced, first: Traced | int, last: Traced) -> Traced:
    return t.maximum(t.minimum(index, last).signed, first)


class _Row(NamedTuple):
    """Divides a row into `units`, each of which one load takes."""

    dtype: DType
    lanes: int
    units: Any

    @classmethod
    def of(cls, table: Table, *, arithmetic: bool) -> _Row:
        dtype, row_bytes = table.dtype, table.columns * table.dtype.itemsize
        size = math.gcd(PACK_BYTES, *np.unique(row_bytes).tolist())
        if not arithmetic:  # Only the registers of floats take 64 bits at once.
            dtype = FLOAT32 if size >= 4 else np.dtype(f"u{size}")
        if dtype not in FLOATS:
            size = dtype.itemsize
        return cls(dtype, size // dtype.itemsize, row_bytes // size)

    @property
    def unit_bytes(self) -> int:
        return self.lanes * self.dtype.itemsize

    @property
    def align(self) -> int:
        return max(self.unit_bytes, 4)

    @property
    def unrolled(self) -> int:
        """Counts the units if every vertex has the same few, and is 0 otherwise."""
        most = int(np.max(self.units))
        return most if np.min(self.units) == most <= _MAX_UNROLLED else 0

    def share(self, rows: Any) -> Any:
        """Returns how many rows each worker takes, so that its first begins a word."""
        return round_up(ceil_div(rows, WORKERS), self.align // self.unit_bytes)

    def pitch(self, state: State) -> Traced | int:
        """Returns the bytes of a row."""
        return (self.unrolled or state["units"]) * self.unit_bytes

    def combine(self, state: State, operation: str, kept: Traced, other: Traced) -> None:
        """Traces the update of the row at one address with the row at another."""

        def update(offset: Traced | int) -> None:
            value = load(self.dtype, other + offset, self.lanes)
            if operation != "set":
                value = COMBINATIONS[operation](load(self.dtype, kept + offset, self.lanes), value)
            store(kept + offset, value)

        for unit in range(self.unrolled):
            update(unit * self.unit_bytes)
        if not self.unrolled:
            with state.repeat("units") as index:
                update(index * self.unit_bytes)
