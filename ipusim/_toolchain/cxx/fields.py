"""Describes a member of a vertex class as a field: its direction, its layouts and its elements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ipusim._abi.classes import VertexField
from ipusim._toolchain.cxx import spelling
from ipusim._toolchain.cxx.debug_info import Node

_DIRECTIONS = {"poplar::Input": "input", "poplar::Output": "output", "poplar::InOut": "inout"}
_VECTORS = ("poplar::Vector", "poplar::VectorList")
_LIST_LAYOUTS = {"DELTAN": "delta_n", "DELTANELEMENTS": "delta_n_elements"}
_ENCODINGS = {"boolean": "b", "float": "f", "signed": "i", "signed_char": "i"}


def fields_of(member: Node, offset: int) -> Iterator[VertexField]:
    """Yields a member's field, and for FP8 data a second one that points at its metadata."""
    yield _field(member, offset)
    type = member["baseType"].plain
    if type.is_class and any(each.name.startswith("WithMetadata<") for each in type.lineage()):
        *_, (_, start) = type.data_members(offset)
        name, byte = f"{member.name}_metadata", np.dtype("u1")
        yield VertexField(name, start, "Input<MetadataType>", byte, "input", ("one_ptr",), True, 1)


def _field(member: Node, offset: int) -> VertexField:
    """Peels Poplar's wrappers off a member's type, from the state outwards."""
    declared = member["baseType"]
    field = VertexField(
        member.name, offset, spelling.brief_name(declared), np.dtype("u1"), is_scalar=True
    )
    type = declared.plain
    while type.is_class:
        wrapper = spelling.template_name(type)
        if wrapper in _DIRECTIONS:
            field = field._replace(direction=_DIRECTIONS[wrapper])
            if type.find("layout"):
                (type,) = type.bases  # Input<Vector<T>> derives from Vector<const T>.
                continue
            field = field._replace(layouts=(*field.layouts, "one_ptr"), is_scalar=True, align=None)
        elif wrapper in _VECTORS:
            field = field._replace(
                layouts=(*field.layouts, *_layouts(type)),
                is_scalar=False,
                align=_static(type, "alignment").number("extraData"),
                interleaved=bool(_static(type, "interleaved").number("extraData")),
            )
        else:
            break
        type = type.items("templateParams")[0]["type"].plain
    if field.layouts and field.align is None:
        field = field._replace(align=_alignment(type))
    return field._replace(dtype=_dtype(type))


def hides_fields(type: Node) -> bool:
    """Says whether a member is an array or a struct with one of Poplar's wrappers inside."""
    if type.tag == "array_type":
        inner = [type.element]
    elif type.is_class and not _is_wrapper(type):
        inner = [member["baseType"].plain for member, _ in type.data_members()]
    else:
        return False
    return any(_is_wrapper(each) or hides_fields(each) for each in inner)


def _is_wrapper(type: Node) -> bool:
    return type.is_class and spelling.template_name(type) in (*_DIRECTIONS, *_VECTORS)


def _static(type: Node, name: str) -> Node:
    member = type.find(name)
    assert member, f"<ipusim/fields.hpp> gives every vector a member {name}"
    return member


def _layouts(vector: Node) -> tuple[str, ...]:
    layout = _static(vector, "layout")
    name = spelling.enumerator(layout["baseType"].plain, layout.number("extraData"))
    return (_LIST_LAYOUTS[name], "entry") if name in _LIST_LAYOUTS else (name.lower(),)


def _dtype(type: Node) -> np.dtype:
    size = type.number("size") // 8
    if type.tag == "BasicType":
        kind = _ENCODINGS.get(type.text("encoding").removeprefix("DW_ATE_"), "u")
        return np.dtype(f"<{kind}{size}" if size <= 8 else f"V{size}")
    if type.tag == "enumeration_type":
        return _dtype(type["baseType"].plain) if "baseType" in type else np.dtype(f"<i{size}")
    if type.tag == "array_type":
        shape = tuple(max(each.number("count"), 0) for each in type.items("elements"))
        return np.dtype((_dtype(type["baseType"].plain), shape))
    if not type.is_class:
        return np.dtype(f"<u{size or 4}")
    members = list(type.data_members())
    names = [member.name for member, _ in members]
    if spelling.template_name(type) in ("quarter", "poplar::IeeeHalf", "std::array") and members:
        return _dtype(members[0][0]["baseType"].plain)
    is_plain = all(member.name and not member.has_flag("BitField") for member, _ in members)
    if type.tag == "union_type" or not is_plain or not names or len(set(names)) < len(names):
        return np.dtype(f"V{size}")
    formats = [_dtype(member["baseType"].plain) for member, _ in members]
    offsets = [offset for _, offset in members]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _alignment(type: Node) -> int:
    if "align" in type:
        return type.number("align") // 8
    if type.is_class:
        members = [member for member, _ in type.data_members()]
        return max(
            (m.number("align") // 8 or _alignment(m["baseType"].plain) for m in members), default=1
        )
    if type.tag == "array_type" and not type.has_flag("Vector"):
        return _alignment(type["baseType"].plain)
    return min(type.number("size") // 8 or 4, 8)


def padded_for_doubles(type: Node, is_element: bool = False) -> Iterator[str]:
    """Names each struct in a vertex's data that is laid out otherwise under popc.

    popc aligns a double to 4 bytes and our clang to 8, which shows as a gap of 4 or more.
    """
    if _is_wrapper(type):
        yield from padded_for_doubles(type.items("templateParams")[0]["type"].element, True)
    elif type.is_class:
        end, gaps = 0, []
        for member, offset in type.data_members():
            element = member["baseType"].element
            yield from padded_for_doubles(element, True)
            if element.name == "double":
                gaps.append(offset - end)
            end = offset + member.number("size") // 8
        if gaps and is_element:
            gaps.append(type.number("size") // 8 - end)
        if any(gap >= 4 for gap in gaps):
            yield spelling.full_name(type)
