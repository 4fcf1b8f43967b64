"""Encodes the bytes of a vertex state, for many instances at once.

A state is a C struct. Each field becomes a `Column` with one row for each instance, and
`pack_state` joins the columns. Addresses and counts are integer arrays, one value an instance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.classes import VertexClass
from ipusim._base.arithmetic import round_up
from ipusim._base.errors import UsageError
from ipusim._base.target import Target

STATE_ALIGNMENT = 8

_BYTES = {
    "one_ptr": 4,
    "span": 8,
    "short_span": 4,
    "scaled_ptr32": 2,
    "scaled_ptr64": 2,
    "scaled_ptr128": 2,
    "delta_n_elements": 8,
    "delta_n": 6,
}
_SHIFTS = {"scaled_ptr32": 2, "scaled_ptr64": 3, "scaled_ptr128": 4}
_VECTOR_LISTS = ("delta_n_elements", "delta_n")
_NAMES = (*_BYTES, "compact_ptr", "compact_delta_n")
_SPELLINGS = {name.replace("_", ""): name for name in _NAMES} | {"vectorlist": "compact_delta_n"}
_DELTA_N_OFFSET_BITS = 18
_SHORT_REACH = 1 << 20  # of an address that shares its word with a 12-bit count


class Layout(NamedTuple):
    """A layout says how a field points at its data. A list of rows has a table between the two."""

    outer: str  # what the state holds
    inner: str  # what the table holds for each row: a layout, "entry" in a vector list, or ""
    align: int  # what the data, or each row, is declared to have and the encoding needs

    @property
    def size(self) -> int:
        """Gives the bytes that the field takes in the state."""
        return _BYTES[self.outer]

    @property
    def entry_size(self) -> int:
        """Gives the bytes that each row takes in the table."""
        return _BYTES.get(self.inner, 4)

    @property
    def table_align(self) -> int:
        return max(4, 1 << _SHIFTS.get(self.outer, 0))

    def data_limit(self, target: Target) -> int:
        """Returns the address below which the data must start."""
        return _reach("delta_n" if self.outer == "delta_n" else self.inner or self.outer, target)

    def table_limit(self, target: Target) -> int:
        """Returns the address below which the table must start."""
        return _reach("scaled_ptr32" if self.outer == "delta_n" else self.outer, target)


class Column(NamedTuple):
    """A column holds one field of every instance."""

    data: np.ndarray  # uint8[instances, bytes]; a single row stands for all instances
    align: int


def resolve_layout(
    name: str, layout: Any, *, nested: bool, align: int | None, itemsize: int, target: Target
) -> Layout:
    """Checks the layout that a user asked of a field. `nested` says that it is a list of rows."""
    pair = isinstance(layout, tuple | list) and len(layout) == 2
    outer, inner = (
        _canonical_name(name, part, target) for part in (layout if pair else (layout, layout))
    )
    if (pair or outer in _VECTOR_LISTS) and not nested:
        raise UsageError(f"field {name!r}: the layout {layout!r} needs a list of arrays")
    if pair and {outer, inner} & set(_VECTOR_LISTS):
        raise UsageError(f"field {name!r}: a vector list is a whole layout, not half of a pair")
    natural = min(itemsize & -itemsize, 8)
    needed = max(align or 1, natural, 1 << _SHIFTS.get(inner, 0))
    if outer in _VECTOR_LISTS:
        return Layout(outer, "entry", needed)
    return Layout(outer, inner if nested else "", needed)


def means_layouts(layout: Any, declared: Sequence[str]) -> bool:
    """Says whether the layout that a user asked of a field is the one that its class declares."""
    parts = layout if isinstance(layout, tuple | list) else [layout] * len(declared)
    names = [_SPELLINGS.get(str(part).lower().replace("_", "")) for part in parts]
    if declared[0] in _VECTOR_LISTS:
        return set(names) in ({declared[0]}, {"compact_delta_n"})
    return len(names) == len(declared) and all(
        name == wanted or (name == "compact_ptr" and "ptr" in wanted)
        for name, wanted in zip(names, declared, strict=True)
    )


def scalar_column(values: np.ndarray | np.generic) -> Column:
    """Encodes a field stored by value: one NumPy scalar, or an array of one for each instance."""
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1)
    return Column(flat.view(np.uint8).reshape(len(flat), flat.itemsize), c_alignment(flat.dtype))


def vector_column(name: str, layout: Layout, addresses: Any, counts: Any, target: Target) -> Column:
    """Encodes a field that points at `counts` elements. Both arguments are integers or arrays."""
    return Column(
        _encode_pointers(name, layout.outer, addresses, counts, target), min(layout.size, 4)
    )


def nested_column(
    name: str,
    layout: Layout,
    tables: Any,
    starts: np.ndarray,
    addresses: np.ndarray,
    counts: np.ndarray,
    target: Target,
) -> tuple[Column, np.ndarray]:
    """Encodes a field that is a list of rows, and its tables' entries as uint8[rows, entry_size].

    Instance i has its table at `tables[i]`. It owns rows `starts[i]` to `starts[i + 1]` of
    `addresses`, `counts` and the entries.
    """
    rows = np.diff(starts).astype(np.int64)
    if layout.inner != "entry":
        entries = _encode_pointers(name, layout.inner, addresses, counts, target)
        return vector_column(name, layout, tables, rows, target), entries

    addresses, counts = np.asarray(addresses, np.int64), np.asarray(counts, np.int64)
    tables = np.broadcast_to(np.asarray(tables, np.int64), rows.shape)
    bases = np.full(len(rows), target.memory_base)
    if len(addresses):
        bases[rows > 0] = np.minimum.reduceat(addresses, starts[:-1][rows > 0])
    offsets = addresses - np.repeat(bases, rows)
    if layout.outer == "delta_n":
        shift, offset_bits = 0, _DELTA_N_OFFSET_BITS
        _require_fit(name, layout.outer, rows, 12, "rows")
        table = _encode_pointers(name, "scaled_ptr32", tables, rows, target)
        head = np.hstack([_words(bases | rows << 20), table])
    else:
        shift = layout.align.bit_length() - 1
        offset_bits = 21 - shift
        _require_fit(name, layout.outer, rows, 16, "rows")
        head = np.hstack([_words(bases | (rows >> 8) << 24), _words(tables | (rows & 255) << 24)])
    _require_fit(name, layout.outer, counts, 32 - offset_bits, "elements in a row")
    _require_fit(name, layout.outer, offsets >> shift, offset_bits, "steps from its first row")
    return Column(head, 4), _words(offsets >> shift | counts << offset_bits)


def state_offsets(
    shapes: Sequence[tuple[int, int]], vertex: VertexClass | None = None
) -> tuple[list[int], int]:
    """Returns each field's offset and the state's size, given each field's (size, alignment).

    Where the vertex's class is known, they are those that the compiler gave it.
    """
    if vertex is not None:
        return [field.offset for field in vertex.fields], round_up(vertex.size, 4)
    offsets, end = [], 0
    for size, align in shapes:
        offsets.append(round_up(end, align))
        end = offsets[-1] + size
    return offsets, round_up(end, 4)


def pack_state(
    columns: Sequence[Column], instances: int, vertex: VertexClass | None = None
) -> np.ndarray:
    """Joins the columns into states, as uint8[instances, bytes]."""
    offsets, size = state_offsets(
        [(column.data.shape[1], column.align) for column in columns], vertex
    )
    states = np.zeros((instances, size), np.uint8)
    for offset, column in zip(offsets, columns, strict=True):
        states[:, offset : offset + column.data.shape[1]] = column.data
    return states


def _canonical_name(name: str, layout: Any, target: Target) -> str:
    known = _SPELLINGS.get(layout.lower().replace("_", "")) if isinstance(layout, str) else None
    if known is None:
        raise UsageError(f"field {name!r}: unknown layout {layout!r}; use {', '.join(_NAMES)}")
    if known == "compact_delta_n":
        return "delta_n" if target.architecture == "ipu1" else "delta_n_elements"
    if known == "compact_ptr" and target.architecture == "ipu1":
        raise UsageError(
            f"field {name!r}: on ipu1 a compact_ptr depends on the alignment that the C++ class"
            " declares; name the layout: scaled_ptr32, scaled_ptr64, scaled_ptr128 or one_ptr"
        )
    return "one_ptr" if known == "compact_ptr" else known


def _origin(layout: str, target: Target) -> int:
    return target.memory_base if layout == "scaled_ptr32" else 0


def _reach(layout: str, target: Target) -> int:
    if layout in ("short_span", "delta_n"):
        return min(target.memory_end, _SHORT_REACH)
    if layout not in _SHIFTS:
        return target.memory_end
    return min(target.memory_end, _origin(layout, target) + (1 << 16 + _SHIFTS[layout]))


def _encode_pointers(
    name: str, layout: str, addresses: Any, counts: Any, target: Target
) -> np.ndarray:
    addresses, counts = np.broadcast_arrays(
        np.asarray(addresses, np.int64).reshape(-1), np.asarray(counts, np.int64).reshape(-1)
    )
    if layout == "one_ptr":
        return _words(addresses)
    if layout == "span":
        return np.hstack([_words(addresses), _words(counts)])
    if layout == "short_span":
        _require_fit(name, layout, counts, 12, "elements")
        return _words(addresses | counts << 20)
    step = 1 << _SHIFTS[layout]
    beyond = (addresses % step != 0) | (addresses >= _reach(layout, target))
    if beyond.any():
        raise UsageError(
            f"field {name!r}: a {layout} cannot point at {int(addresses[beyond][0]):#x};"
            f" it reaches multiples of {step} below {_reach(layout, target):#x}"
        )
    scaled = (addresses - _origin(layout, target)) // step
    return np.asarray(scaled, "<u2").view(np.uint8).reshape(-1, 2)


def _words(values: np.ndarray) -> np.ndarray:
    return values.astype("<u4").view(np.uint8).reshape(-1, 4)


def _require_fit(name: str, layout: str, values: np.ndarray, bits: int, what: str) -> None:
    if values.size and (largest := int(values.max())) >> bits:
        raise UsageError(
            f"field {name!r}: a {layout} holds at most {(1 << bits) - 1:,} {what}, not {largest:,}"
        )


def c_alignment(dtype: np.dtype) -> int:
    """Returns a type's C alignment. A struct has its widest member's, even if NumPy packs it."""
    if dtype.names:
        return max(c_alignment(dtype[member].base) for member in dtype.names)
    return min(dtype.alignment, 8)
