"""Defines compute sets, which keep vertices in batches of one codelet and one kind of state."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.binding import Binding
from ipusim._abi.classes import VertexClass
from ipusim._abi.fields import ByValue, Field, InOut, spec_of
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._graph.ir.regions import Regions, RowLists
from ipusim._graph.ir.runs import Integers, integers
from ipusim._graph.ir.tensor import Tensor
from ipusim._graph.ir.variables import VariableTable
from ipusim._graph.ir.views import View, gather
from ipusim._toolchain import Program

# A larger field is refused before its intervals are listed, which could exhaust the host.
_MAX_FIELD_BYTES = 1 << 26


class Pointer(NamedTuple):
    """Records what the vertices of a batch declare of a field that points at data."""

    reads: bool
    writes: bool
    layout: Any
    align: int | None
    interleaved: bool
    apart: tuple[str, ...]
    address: int | None
    alias: str | None  # This names a field whose data this one points at too.
    nested: bool
    dtype: np.dtype[Any] | None
    element_size: int = 0  # A C++ class may count in larger elements than the dtype's.
    executable: bool = False


class _RowsOf(tuple[Any, ...]):
    """Holds the one view whose first axis gives all the rows of a nested field."""

    __slots__ = ()


class Batch(NamedTuple):
    """Holds vertices that differ only in their tiles, their scalars and the regions that they use.

    A field without a `Pointer` is stored by value: its array has a row for each vertex, or one row.
    """

    codelet: str
    program: Program | None
    kind: str
    numbers: Integers  # A compute set numbers its vertices in the order in which they were added.
    tiles: Integers
    pointers: dict[str, Pointer]
    values: dict[str, np.ndarray | Regions | RowLists | None]
    hints: bool = False  # `interleaved` and `apart` are only preferences
    vertex: VertexClass | None = None

    def describe(self, row: int) -> str:
        """Names one of the vertices, for a message."""
        return f"vertex {self.numbers[row]} ({self.codelet!r} on tile {self.tiles[row]})"

    def replicated(self, replicas: int, all_tiles: int) -> Batch:
        """Returns the batch with every replica's tiles and scalars. Regions stay the first's."""
        if replicas == 1:
            return self
        tiles = np.add.outer(np.arange(replicas) * (all_tiles // replicas), self.tiles).ravel()
        values = {
            name: np.concatenate([v] * replicas) if isinstance(v, np.ndarray) and len(v) > 1 else v
            for name, v in self.values.items()
        }
        return self._replace(numbers=np.tile(self.numbers, replicas), tiles=tiles, values=values)


class ComputeSet:
    """Holds vertices that run in parallel. `Graph.add_compute_set` makes one."""

    def __init__(self, contents: VariableTable, name: str, replicas: int) -> None:
        self.name = name
        self._contents = contents
        self._replicas = replicas
        self._count = 0
        self._bulk: list[Batch] = []
        self._classes: dict[str, VertexClass | None] = {}
        self._single: dict[tuple[Any, ...], list[tuple[Any, ...]]] = {}

    def __repr__(self) -> str:
        return f"<ComputeSet {self.name!r}, {self._count} vertices>"

    def _add_one(self, codelet: str, tile: int, binding: Binding) -> None:
        """Adds a vertex as plain tuples, which the garbage collector does not keep visiting."""
        self._classes.setdefault(codelet, binding.vertex)
        signature: list[Any] = [codelet, binding.kind]
        vertex: list[Any] = [self._count, tile]
        for name, given in binding.state.items():
            if isinstance(given, ByValue):
                array = _unsharded(name, given.value)
                signature.append((name, np.dtype((array.dtype, array.shape))))
                vertex.append(array.tobytes())
                continue
            if isinstance(given, np.generic) and given.dtype.kind in "biufV":
                signature.append((name, given.dtype))
                vertex.append(given.tobytes())
                continue
            pointer, value = self._read_field(codelet, name, given)
            signature.append((name, pointer))
            if pointer.nested and isinstance(value, Tensor):
                vertex.append(_RowsOf([tuple(value._view)]))
            elif pointer.nested:
                vertex.append(tuple(tuple(row._view) for row in value))
            else:
                vertex.append(None if value is None else tuple(value._view))
        key = tuple(signature)
        alike = self._single.get(key)
        if alike is None:
            _check_references(codelet, {n: p for n, p in signature[2:] if isinstance(p, Pointer)})
            alike = self._single[key] = []
        alike.append(tuple(vertex))
        self._count += 1

    def _add_many(
        self,
        codelet: str,
        program: Program | None,
        tiles: Integers,
        binding: Binding,
        hints: bool,
    ) -> None:
        count, (kind, state, vertex) = len(tiles), binding
        pointers: dict[str, Pointer] = {}
        values: dict[str, Any] = {}
        for name, given in state.items():
            if isinstance(given, np.generic):
                values[name] = np.array([given])
                continue
            if isinstance(given, ByValue):
                values[name] = np.array([given.value])
                continue
            if isinstance(given, np.ndarray):
                values[name] = given.copy()
            else:
                pointers[name], value = self._read_field(codelet, name, given)
                if isinstance(value, Tensor):
                    value = Regions.rows(value[None]).take(np.zeros(count, np.int64))
                values[name] = value
            value = values[name]
            if value is not None and _vertices_in(value) != count:
                raise UsageError(f"field {name!r} of {codelet!r} is not for {count} vertices")
        _check_references(codelet, pointers)
        if count:
            numbers = self._count + np.arange(count)
            self._bulk.append(
                Batch(codelet, program, kind, numbers, tiles, pointers, values, hints, vertex)
            )
            self._count += count

    def _stack(
        self,
        name: str,
        form: Pointer | np.dtype[Any],
        column: tuple[Any, ...],
        tiles: tuple[int, ...],
    ) -> Any:
        """Joins one field of many vertices into the form that `_add_many` gives it."""
        if not isinstance(form, Pointer):
            return np.frombuffer(b"".join(column), form)
        if form.dtype is None:
            return None
        views = [row for rows in column for row in rows] if form.nested else column
        largest = max({view[2] for view in views}, key=math.prod)
        if (size := math.prod(largest) * form.dtype.itemsize) > _MAX_FIELD_BYTES:
            lists = column if form.nested else [[view] for view in column]
            tile = next(
                t for t, rows in zip(tiles, lists, strict=True) for v in rows if v[2] == largest
            )
            raise OutOfMemory(
                f"tile {tile} is out of memory: field {name!r} in compute set {self.name!r} needs"
                f" {size:,} bytes, and a tile has {self._contents.target.memory_bytes:,}",
                tile=tile,
            )
        like = Tensor(self._contents, form.dtype, View(*views[0]), self._replicas)
        regions = Regions(like, gather(views).scaled(form.dtype.itemsize), len(views))
        return _row_lists(regions, column) if form.nested else regions

    def _read_field(self, codelet: str, name: str, given: Any) -> tuple[Pointer, Any]:
        field = spec_of(given if isinstance(given, Field) else InOut(given))
        value, layout = field.value, field.layout
        has_rows = layout != "one_ptr" and isinstance(value, Tensor) and is_nested_layout(layout)
        if has_rows and not (value.ndim and value.size):
            value = list(value) if value.ndim else [value]
        alias = value if isinstance(value, str) and isinstance(given, Field) else None
        rows = [] if alias is not None else _tensors_in(value)
        where = f"field {name!r} of {codelet!r}"
        for row in rows:
            if not isinstance(row, Tensor):
                raise UsageError(
                    f"{where} is {type(row).__name__}; give a tensor, a list of tensors, an array"
                    " or a NumPy scalar such as np.uint32(1)"
                )
            if row._contents is not self._contents or row._replicas != self._replicas:
                raise UsageError(
                    f"{where}: {row._label} and compute set {self.name!r} belong to"
                    " different graphs, or are not replicated alike"
                )
            if row._dtype != rows[0]._dtype:
                raise UsageError(f"{where} mixes {rows[0].dtype} and {row.dtype} rows")
        if not isinstance(layout, str | tuple | list):
            raise UsageError(f"{where} has the unknown layout {layout!r}")
        nested = has_rows or isinstance(value, list | tuple)
        pointer = Pointer(
            field.reads,
            field.writes,
            layout if isinstance(layout, str) else tuple(map(str, layout)),
            field.align,
            field.interleaved,
            field.apart,
            field.address,
            alias,
            nested,
            rows[0]._dtype if rows else None,
            field.element_size,
            field.executable,
        )
        if alias is not None:
            return pointer, None
        if nested and not isinstance(value, RowLists | Tensor):
            return pointer, list(value)
        return pointer, value


def batches_of(compute_set: ComputeSet) -> list[Batch]:
    """Returns the vertices of a compute set, with those that were added singly in batches too."""
    batches = list(compute_set._bulk)
    for (codelet, kind, *fields), vertices in compute_set._single.items():
        numbers, tiles, *columns = zip(*vertices, strict=True)
        pointers = {name: form for name, form in fields if isinstance(form, Pointer)}
        values = {
            name: compute_set._stack(name, form, column, tiles)
            for (name, form), column in zip(fields, columns, strict=True)
        }
        batch = Batch(codelet, None, kind, integers(numbers), integers(tiles), pointers, values)
        batches.append(batch._replace(vertex=compute_set._classes[codelet]))
    return batches


def _row_lists(regions: Regions, column: tuple[Any, ...]) -> RowLists:
    """Groups the regions of a nested field by vertex, and cuts each `_RowsOf` into its rows."""
    lengths = [rows[0][2][0] if type(rows) is _RowsOf else len(rows) for rows in column]
    if _RowsOf in map(type, column):
        cuts = [n if type(rows) is _RowsOf else 1 for rows, n in zip(column, lengths, strict=True)]
        pieces = np.repeat(cuts, [len(rows) for rows in column])
        widths = np.repeat(regions.lengths // pieces, pieces)
        ends = np.cumsum(widths)
        regions = Regions.slices(regions.joined(), ends - widths, ends)
    return RowLists(regions, np.cumsum([0, *lengths]))


def vertex_count(compute_set: ComputeSet) -> int:
    """Returns how many vertices have been added to a compute set."""
    return compute_set._count


def _unsharded(name: str, value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise UsageError(f"field {name!r} is sharded, but a vertex of a graph is on one tile")
    return value


def is_nested_layout(layout: Any) -> bool:
    """Says whether a layout is one of those that take a list of rows."""
    if isinstance(layout, str):
        return "delta" in layout.lower() or "list" in layout.lower()
    return True


def _tensors_in(value: Any) -> Any:
    if isinstance(value, RowLists):
        return [value.rows.tensor]
    if isinstance(value, Regions):
        return [value.tensor]
    return value if isinstance(value, list | tuple) else [value]


def _vertices_in(value: np.ndarray | Regions | RowLists) -> int:
    return len(value.starts) - 1 if isinstance(value, RowLists) else len(value)


def _check_references(codelet: str, pointers: Mapping[str, Pointer]) -> None:
    for name, pointer in pointers.items():
        aliased = () if pointer.alias is None else (pointer.alias,)
        for other in (*pointer.apart, *aliased):
            if other == name or other not in pointers or pointers[other].alias is not None:
                raise UsageError(
                    f"field {name!r} of {codelet!r} refers to {other!r},"
                    " which is not another field with data of its own"
                )
