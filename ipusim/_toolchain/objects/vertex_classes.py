"""Writes vertex classes as JSON values, for objects and for the cache, and reads them back."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._abi.classes import VertexClass, VertexField
from ipusim._abi.contexts import KINDS
from ipusim._abi.layout import Layout

_MOST_STATE_BYTES = 1 << 24


def class_to_json(vertex: VertexClass) -> dict[str, Any]:
    fields = [{**field._asdict(), "dtype": _dtype_to_json(field.dtype)} for field in vertex.fields]
    return {**vertex._asdict(), "fields": fields}


def class_from_json(value: dict[str, Any]) -> VertexClass:
    """Raises ValueError, TypeError or LookupError if the value is not a class's."""
    if value["kind"] not in KINDS or not 0 <= int(value["size"]) < _MOST_STATE_BYTES:
        raise ValueError
    fields = tuple(map(_field_from_json, value["fields"]))
    if any(field.offset + _size_in_state(field) > int(value["size"]) for field in fields):
        raise ValueError
    return VertexClass(
        name=str(value["name"]),
        symbol=str(value["symbol"]),
        kind=value["kind"],
        fields=fields,
        size=int(value["size"]),
        is_external=bool(value["is_external"]),
        file=str(value["file"]),
        line=int(value["line"]),
    )


def _field_from_json(value: dict[str, Any]) -> VertexField:
    if not 0 <= int(value["offset"]) < _MOST_STATE_BYTES:
        raise ValueError
    if value["direction"] not in ("", "input", "output", "inout"):
        raise ValueError
    return VertexField(
        name=str(value["name"]),
        offset=int(value["offset"]),
        type=str(value["type"]),
        dtype=_dtype_from_json(value["dtype"]),
        direction=str(value["direction"]),
        layouts=tuple(map(str, value["layouts"])),
        is_scalar=bool(value["is_scalar"]),
        align=None if value["align"] is None else int(value["align"]),
        interleaved=bool(value["interleaved"]),
        apart=tuple(map(str, value["apart"])),
        executable=bool(value.get("executable")),
    )


def _size_in_state(field: VertexField) -> int:
    return Layout(field.layouts[0], "", 1).size if field.layouts else field.dtype.itemsize


def _dtype_to_json(dtype: np.dtype) -> Any:
    if dtype.subdtype:
        return {"element": _dtype_to_json(dtype.base), "shape": dtype.shape}
    if dtype.fields:
        members = [[name, _dtype_to_json(each[0]), each[1]] for name, each in dtype.fields.items()]
        return {"members": members, "size": dtype.itemsize}
    return dtype.str


def _dtype_from_json(value: Any) -> np.dtype:
    if isinstance(value, str):
        if np.dtype(value).kind not in "biufV" or np.dtype(value).hasobject:
            raise ValueError
        return np.dtype(value)
    if "element" in value:
        return np.dtype((_dtype_from_json(value["element"]), tuple(value["shape"])))
    names, types, offsets = zip(*value["members"], strict=True)
    formats = [_dtype_from_json(each) for each in types]
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": value["size"]}
    )
