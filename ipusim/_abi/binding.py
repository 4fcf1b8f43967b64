"""Binds values that a user gives by name to the fields of a vertex class.

The outcome is the state that the user would otherwise write by hand: every field in the class's
order, with its type, direction, layout and constraints. Single runs, graphs and tile arrays all
start from that.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.classes import VertexClass, VertexField
from ipusim._abi.fields import (
    ByValue,
    Field,
    FieldSpec,
    InOut,
    Input,
    Output,
    Sharded,
    TileData,
    from_spec,
    shards_of,
    spec_of,
)
from ipusim._abi.layout import c_alignment, means_layouts
from ipusim._base.errors import UsageError
from ipusim._base.fp8 import is_fp8
from ipusim._base.text import counted, suggestion

WRAPPERS: dict[str, type[Field]] = {"input": Input, "output": Output, "inout": InOut, "": InOut}
_BASES = {"worker": "Vertex", "multi": "MultiVertex", "supervisor": "SupervisorVertex"}

_COMPLEX_MEMBERS = ("__re_", "__im_")  # These are the members of std::complex.


class Binding(NamedTuple):
    """Holds a vertex's kind and state, and the class that they came from, if there is one."""

    kind: str
    state: Any
    vertex: VertexClass | None = None


class _Mismatch(Exception):
    """Ends a sentence that begins with a field's name and its C++ type."""


def bind(vertex: VertexClass | None, kind: str, state: Any) -> Binding:
    """Checks a state against a class, and completes it. With no class, nothing changes."""
    if vertex is None:
        return Binding(kind, state)
    # "worker" is the default, so it says nothing.
    if kind not in ("worker", vertex.kind):
        raise UsageError(
            f"{vertex.name} is a {_BASES[vertex.kind]}, so it cannot run with kind={kind!r};"
            " leave the kind out"
        )
    state = {} if state is None else state
    if not isinstance(state, Mapping):
        raise UsageError(f"state must be a dict of the vertex's fields, not {type(state).__name__}")
    fields = {field.name: field for field in vertex.fields}
    if fields.keys() != state.keys():
        raise _wrong_names(vertex, state)
    bound = {name: bind_field(vertex, field, state[name]) for name, field in fields.items()}
    return Binding(vertex.kind, bound, vertex)


def bind_field(vertex: VertexClass, field: VertexField, given: Any) -> Any:
    """Returns one field as `bind` does."""
    try:
        return _pointer(field, given) if field.layouts else _member(field.dtype, given)
    except _Mismatch as mismatch:
        raise UsageError(
            f"field {field.name!r} of {vertex.name} is {field.type}, {mismatch}"
        ) from None


def field_named(vertex: VertexClass, name: Any) -> VertexField:
    """Returns a class's field of that name, or raises UsageError with the fields that it has."""
    for field in vertex.fields:
        if field.name == name:
            return field
    hint = suggestion(str(name), [field.name for field in vertex.fields])
    listed = "".join(f"\n  {field.type} {field.name};" for field in vertex.fields)
    others = f"its fields are:{listed}" if listed else "it has no fields"
    raise UsageError(f"{vertex.name} has no field {name!r}{hint or ';'} {others}")


def _wrong_names(vertex: VertexClass, state: Mapping[Any, Any]) -> UsageError:
    for name in state:
        field_named(vertex, name)
    missing = [f"{f.name!r} ({f.type})" for f in vertex.fields if f.name not in state]
    noun = "field" if len(missing) == 1 else "fields"
    return UsageError(f"{vertex.name} is missing a value for the {noun} {', '.join(missing)}")


def _member(dtype: np.dtype, given: Any) -> Any:
    """Returns a member that lies in the state itself."""
    if isinstance(given, Field | TileData):
        raise _Mismatch(
            f"which is stored by value: give it a bare number or array, not {type(given).__name__}"
        )
    if isinstance(given, Sharded):
        shards = Sharded(np.stack([_value(dtype, shard) for shard in shards_of(given)]))
        return ByValue(shards) if dtype.shape else shards
    array = _value(dtype, given)
    return ByValue(array) if dtype.shape else array[()]


def _value(dtype: np.dtype, given: Any) -> np.ndarray:
    """Returns one value of a C type. One number fills all of an array."""
    array = _host_array(dtype, given)
    if not array.ndim and array.dtype == dtype.base:
        return np.full(dtype.shape, array)
    if array.nbytes != dtype.itemsize:
        wanted = counted(dtype.itemsize // array.itemsize, "value")
        raise _Mismatch(f"so it takes {wanted}, not {array.size:,}")
    return np.frombuffer(array.tobytes(), dtype.base).reshape(dtype.shape)


def _pointer(field: VertexField, given: Any) -> Field:
    """Returns a field that points at data, with what the class declares and the user adds."""
    wrapper = WRAPPERS[field.direction]
    if isinstance(given, str):
        raise _Mismatch(
            f"but was given a string; to point at another field's buffer, write"
            f" {wrapper.__name__}({given!r})"
        )
    spec = spec_of(given if isinstance(given, Field) else wrapper(given))
    align = max(field.align or 1, c_alignment(field.dtype.base))
    if isinstance(given, Field):
        _check_wrapper(field, given, align)
        wrapper = type(given)
    value = spec.value if isinstance(spec.value, str) else _contents(field, spec.value)
    is_pair = len(field.layouts) == 2 and field.layouts[1] != "entry"
    declared = FieldSpec(
        value=value,
        reads=spec.reads,
        writes=spec.writes,
        layout=(field.layouts[0], field.layouts[1]) if is_pair else field.layouts[0],
        align=max(align, spec.align or 1),
        interleaved=field.interleaved or spec.interleaved,
        apart=tuple(sorted({*field.apart, *spec.apart} - {field.name})),
        address=spec.address,
        element_size=field.dtype.itemsize,
        executable=field.executable,
    )
    return from_spec(wrapper, declared)


def _check_wrapper(field: VertexField, given: Field, align: int) -> None:
    """Refuses a wrapper that contradicts the class. `InOut` suits any field."""
    spec = spec_of(given)
    if field.direction and not isinstance(given, WRAPPERS[field.direction] | InOut):
        raise _Mismatch(f"so it cannot be given as {type(given).__name__}")
    if spec.layout != "one_ptr" and not means_layouts(spec.layout, field.layouts):
        raise _Mismatch(f"so it cannot have layout={spec.layout!r}; leave the layout out")
    if field.executable and spec.interleaved:
        raise _Mismatch("which a constraint on regions keeps out of interleaved memory")
    if field.layouts[-1] == "entry" and (spec.align or 1) > align:
        raise _Mismatch(f"whose offsets count in steps of {align}; leave align out")


def _contents(field: VertexField, given: Any) -> Any:
    if len(field.layouts) != 2:
        return _data(field, given)
    if isinstance(given, TileData) and given.ndim > 1 and given.size:
        # A tensor's rows are alike, and may be too many to list.
        _data(field, next(iter(given)))
        return given
    return [_data(field, row) for row in _rows(field, given)]


def _rows(field: VertexField, given: Any) -> list[Any]:
    """Returns the rows of a nested field: a list's items, or an array's along its first axis."""
    if isinstance(given, list | tuple):
        return list(given)
    least = 1 if field.is_scalar else 2
    if isinstance(given, Sharded) and shards_of(given).ndim > least:
        return [Sharded(rows) for rows in shards_of(given).swapaxes(0, 1)]
    if getattr(given, "ndim", 0) >= least:
        return list(given)
    raise _Mismatch(f"so it takes a list of rows, or an array of at least {least} dimensions")


def _data(field: VertexField, given: Any) -> Any:
    """Returns what one pointer leads to: an array, its shards or a tensor."""
    element = field.dtype
    data: Any
    if isinstance(given, TileData):
        _check_dtype(element, given.dtype, field.type)
        data, size = given, given.size * given.dtype.itemsize
    elif isinstance(given, Sharded):
        shards = shards_of(given)
        numbers = shards.tolist() if shards.ndim == 1 and shards.dtype.kind != "V" else shards
        shards = _host_array(element, numbers, field.type)
        data, size = Sharded(shards), math.prod(shards.shape[1:]) * shards.itemsize
    else:
        data = _host_array(element, given, field.type)
        size = data.nbytes
        if not data.ndim and not field.is_scalar:
            raise _Mismatch("so it takes an array, not one number")
    count, rest = divmod(size, max(element.itemsize, 1))
    if rest:
        raise _Mismatch(f"but {size:,} bytes are not whole elements of {element.itemsize:,}")
    if field.is_scalar and count != 1:
        raise _Mismatch(f"which points at one element, not at {count:,}")
    return data


def _host_array(element: np.dtype, given: Any, spelling: str = "") -> np.ndarray:
    """Converts numbers to a field's type. An array must have that type already."""
    dtype = element.base
    if isinstance(given, TileData | Sharded | Field):
        raise _Mismatch(f"so it cannot take a list of {type(given).__name__}s")
    if isinstance(given, bytes | bytearray):
        given = np.frombuffer(given, np.uint8)
    if dtype.names == _COMPLEX_MEMBERS and isinstance(given, complex | float | np.complex64):
        given = given.real, given.imag
    if dtype.names and (members := _members_of(given, dtype.names)) is not None:
        return _structs(dtype, members)
    if hasattr(given, "__array__") and (np.ndim(given) or np.asarray(given).dtype.kind == "V"):
        array = np.asarray(given)
        _check_dtype(element, array.dtype, spelling)
        return array
    if isinstance(given, list | tuple) and given and not any(map(np.isscalar, given)):
        rows = [_host_array(element, row, spelling) for row in given]
        if len({row.shape for row in rows}) > 1:
            raise _Mismatch("so it takes one array, not a list of rows")
        return np.stack(rows)
    return _numbers(dtype, given)


def _numbers(dtype: np.dtype, given: Any) -> np.ndarray:
    """Converts a number or a list of them. Only floats may round, and none may overflow."""
    try:
        numbers = np.asarray(given)
    except ValueError:
        raise _Mismatch("so it takes numbers or rows, not a mixture") from None
    if dtype.kind == "V":
        if numbers.ndim or numbers.dtype.kind not in "iu" or numbers:
            raise _Mismatch("so it takes a dict of the members, a structured array, bytes or 0")
        return np.zeros((), dtype)
    if type(given) is int and numbers.dtype.hasobject:
        raise _Mismatch("which cannot hold so large an integer")
    if numbers.dtype.kind not in "biuf":
        raise _Mismatch(f"so it takes numbers, not {type(given).__name__}")
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
    if dtype.kind == "f":
        fits = np.isfinite(converted) == np.isfinite(numbers)
    else:
        fits = converted == numbers
    if not np.all(fits):
        raise _Mismatch(f"which cannot hold {numbers[~fits][0]}")
    return converted


def _members_of(given: Any, names: tuple[str, ...]) -> Mapping[str, Any] | None:
    """Returns a struct's members by name, unless the value is in some other form."""
    if isinstance(given, Mapping):
        return given
    if isinstance(given, tuple) and len(given) == len(names):
        return dict(zip(names, given, strict=True))
    return None


def _structs(dtype: np.dtype, members: Mapping[str, Any]) -> np.ndarray:
    names = dtype.names or ()
    if members.keys() != set(names):
        raise _Mismatch(f"whose members are {', '.join(names)}, not {', '.join(map(str, members))}")
    struct = np.zeros((), dtype)
    for name in names:
        try:
            struct[name] = _value(dtype[name], members[name])
        except _Mismatch as mismatch:
            raise _Mismatch(f"with the member {name!r} of {dtype[name]}, {mismatch}") from None
    return struct


def _check_dtype(element: np.dtype, given: np.dtype, spelling: str) -> None:
    """Refuses data of another type. Tensors hold no structs, so those may come as raw data."""
    wanted, given = element.base, given.newbyteorder("<")
    is_bytes = given.kind in "iu" and given.itemsize == 1
    if wanted.kind != "V":
        is_plain_char = is_bytes and re.search(r"(?<!signed )\bchar\b", spelling)
        is_quarter = is_fp8(given) and re.search(r"\bquarter\b", spelling)
        if given != wanted and not (is_plain_char or is_quarter):
            raise _Mismatch(f"so it takes {wanted.name}, not {given}")
    elif not (is_bytes or _same_struct(wanted, given) or set(_leaves(wanted).values()) == {given}):
        raise _Mismatch(f"so it takes bytes or the dtype {wanted}, not {given}")


def _same_struct(wanted: np.dtype, given: np.dtype) -> bool:
    if not wanted.names:
        return given.itemsize == wanted.itemsize
    return given.itemsize == wanted.itemsize and _leaves(given) == _leaves(wanted)


def _leaves(dtype: np.dtype, start: int = 0) -> dict[int, np.dtype]:
    """Maps the offset of each scalar member of a struct to its type."""
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return {start: part, start + part.itemsize: part}
    if not dtype.fields:
        return {start: dtype}
    leaves: dict[int, np.dtype] = {}
    for member, offset, *_ in dtype.fields.values():
        leaves |= _leaves(member.base, start + offset)
    return leaves
