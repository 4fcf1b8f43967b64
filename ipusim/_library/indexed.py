"""Fills in the vertex of the kernel that gathers and scatters rows at run-time indices."""

from __future__ import annotations

from typing import Any, NamedTuple

from ipusim._abi.fields import Field, InOut, Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._library.kernel import DType, Vertex, entry_name, type_name, word


class Table(NamedTuple):
    """Describes a buffer of `rows` rows, each of `words` 32-bit elements."""

    data: Any
    dtype: DType
    rows: Any
    words: Any


class Indices(NamedTuple):
    """Describes a buffer of `length` row numbers, which are int32 or uint32."""

    data: Any
    dtype: DType
    length: Any


def gather_vertex(table: Table, indices: Indices, out: Any) -> Vertex:
    """Returns the vertex that copies row `indices[i]` of the table to row i of `out`."""
    fields = Input(table.data, align=4), Output(out, align=4)
    return _vertex("gather", table, indices, *fields, ceil_div(indices.length, WORKERS))


def scatter_vertex(operation: str, table: Table, indices: Indices, updates: Any) -> Vertex:
    """Returns the vertex that combines row i of `updates` into row `indices[i]` of the table.

    `operation` is set, add, mul, max or min. The workers divide the table's rows, not the indices,
    so that two of them never write one row.
    """
    fields = InOut(table.data, align=4), Input(updates, align=4)
    return _vertex(operation, table, indices, *fields, ceil_div(table.rows, WORKERS))


def _vertex(
    operation: str,
    table: Table,
    indices: Indices,
    table_field: Field,
    listed_field: Field,
    share: Any,
) -> Vertex:
    defines = {
        "NAME": entry_name("indexed", operation, table.dtype, indices.dtype),
        "OPERATION": operation,
        "TYPE": type_name(table.dtype),
        "INDEX_TYPE": type_name(indices.dtype),
    }
    state = {
        "table": table_field,
        "indices": Input(indices.data, align=4),
        "listed": listed_field,
        "rows": word(table.rows),
        "count": word(indices.length),
        "words": word(table.words),
        "share": word(share),
    }
    return Vertex.variant("indexed.S", defines, state)
