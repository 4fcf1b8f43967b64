"""Checks the `state` that a user gives, and brings its values to one form."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import ByValue, Field, FieldSpec, InOut, Sharded, shards_of, spec_of
from ipusim._base.errors import UsageError


class HostArray(NamedTuple):
    """Holds one array or scalar that the user gave."""

    array: np.ndarray
    is_sharded: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """Gives the shape on one tile."""
        return tuple(self.array.shape[1:] if self.is_sharded else self.array.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.array.itemsize

    def as_bytes(self) -> np.ndarray:
        """Returns uint8[tiles, size] if it is sharded, else uint8[size]; a view if possible."""
        array = self.array.astype(self.array.dtype.newbyteorder("<"), copy=False)
        rows = array.reshape(len(array) if self.is_sharded else 1, math.prod(self.shape))
        if not rows[0].flags.c_contiguous or rows.strides[0] < self.size or rows.shape[1] < 2:
            rows = np.array(rows, order="C")
        return rows.view(np.uint8) if self.is_sharded else rows.view(np.uint8)[0]


class Member(NamedTuple):
    """A member is one field of the state's struct."""

    name: str
    field: FieldSpec | None  # None for what is stored by value
    pieces: tuple[HostArray, ...]  # one, or a list's rows; none for an alias
    nested: bool = False
    alias: str | None = None  # the field whose buffer this one points at


def read_members(state: Mapping[str, Any] | None, tiles: int | None) -> list[Member]:
    """Checks the fields, and returns them in order. `tiles` is as the user gave it."""
    if state is None:
        return []
    if not isinstance(state, Mapping):
        kind = type(state).__name__
        raise UsageError(f"state must be a dict of the vertex's fields in order, not a {kind}")
    return [_read_member(name, value, tiles) for name, value in state.items()]


def _read_member(name: Any, value: Any, tiles: int | None) -> Member:
    if not isinstance(name, str) or not name or "\0" in name:
        raise UsageError(f"a field's name must be a string, not {name!r}")
    if isinstance(value, ByValue):
        return Member(name, None, (_read_array(name, value.value, tiles),))
    is_scalar = isinstance(value, np.generic | bool)
    if is_scalar or (isinstance(value, Sharded) and shards_of(value).ndim == 1):
        return Member(name, None, (_read_array(name, value, tiles),))
    if isinstance(value, str):
        raise UsageError(
            f"field {name!r} is a string; to point at another field's buffer write"
            f" InOut({value!r}), and for text use an array of uint8"
        )
    field = spec_of(value if isinstance(value, Field) else InOut(value))
    if isinstance(field.value, str):
        return Member(name, field, (), alias=field.value)
    if not isinstance(field.value, list | tuple):
        return Member(name, field, (_read_array(name, field.value, tiles),))
    if any(isinstance(row, int | float | np.generic) for row in field.value):
        raise UsageError(
            f"field {name!r} is a list of numbers; make it an array with a type, such as"
            " np.array(values, np.float32). A list must hold arrays, one for each row"
        )
    rows = tuple(_read_array(f"{name}[{i}]", row, tiles) for i, row in enumerate(field.value))
    if len(dtypes := {row.array.dtype.name for row in rows}) > 1:
        raise UsageError(f"field {name!r}: its rows mix {' and '.join(sorted(dtypes))}")
    return Member(name, field, rows, nested=True)


def _read_array(name: str, value: Any, tiles: int | None) -> HostArray:
    if isinstance(value, int | float) and not isinstance(value, np.generic | bool):
        if isinstance(value, float):
            example = "np.float32"
        else:
            example = "np.uint32" if value >= 0 else "np.int32"
        raise UsageError(
            f"field {name!r} is a Python {type(value).__name__}, whose size on the tile is not"
            f" known; write {example}({value!r}) or another NumPy scalar"
        )
    if not isinstance(value, Sharded | bool) and not hasattr(value, "__array__"):
        raise UsageError(
            f"field {name!r} must be a NumPy array or scalar, a list of arrays, or one of those in"
            f" Input, Output, InOut or sharded; not a {type(value).__name__}"
        )
    is_sharded = isinstance(value, Sharded)
    array = shards_of(value) if is_sharded else np.asarray(value)
    if array.dtype.kind not in "biufcV" or array.dtype.hasobject or not _has_size(array.dtype):
        raise UsageError(f"field {name!r}: a tile cannot hold the type {array.dtype}")
    if is_sharded and len(array) != (tiles or 1):
        fix = f"but tiles={tiles}" if tiles else f"so pass tiles={len(array)}"
        raise UsageError(f"field {name!r} is sharded over {len(array)} tiles, {fix}")
    return HostArray(array, is_sharded)


def _has_size(dtype: np.dtype) -> bool:
    """Says whether a type has a portable size, which a long double has not."""
    return dtype.itemsize > 0 and dtype.type not in (np.longdouble, np.clongdouble)
