"""Finds the vertex classes of a module, and describes their fields."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipusim._abi.classes import VertexClass, VertexField
from ipusim._toolchain.cxx import spelling
from ipusim._toolchain.cxx.debug_info import DebugInfo, Node
from ipusim._toolchain.cxx.dialect import CONSTRAINT_MARK
from ipusim._toolchain.objects.entries import mangle
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation, quoted

_KINDS = {
    "poplar::Vertex": "worker",
    "poplar::MultiVertex": "multi",
    "poplar::SupervisorVertex": "supervisor",
}
_DIRECTIONS = {"poplar::Input": "input", "poplar::Output": "output", "poplar::InOut": "inout"}
_LIST_LAYOUTS = {"DELTAN": "delta_n", "DELTANELEMENTS": "delta_n_elements"}
_ENCODINGS = {"boolean": "b", "float": "f", "signed": "i", "signed_char": "i"}
_CONSTRAINT = r"(elem|region)\(\*+(\w+)\)!=\1\(\*+(\w+)\)"


class Reflection(NamedTuple):
    """The vertex classes of a module, the names that clang knows them by, and any warnings."""

    vertices: list[VertexClass]
    source_names: dict[str, str]  # by symbol
    warnings: list[Diagnostic]


def reflect(ir: str, defined: Container[str], constraints: Sequence[Sequence[str]]) -> Reflection:
    """Reads the debug information of `ir`. `defined` holds the functions that have a body."""
    derived = dict.fromkeys(DebugInfo(ir).derived_classes())
    kinds = {type: kind for type in derived if (kind := _kind(type))}
    bases = {base for type in kinds for base in type.bases}
    reflection = Reflection([], {}, [])
    for type, kind in kinds.items():
        compute = type.find("compute")
        is_external = _is_external(type, compute, defined)
        if (compute is None and not _says_external(type)) or (is_external and type in bases):
            continue
        location = SourceLocation(type["file"].text("filename"), type.number("line"))
        fields = {m.name: _field(m, offset) for m, offset in type.data_members() if m.name}
        for constraint in _constraints_of(type, constraints):
            if problem := _apply_constraint(constraint, fields):
                reflection.warnings.append(Diagnostic(location, "warning", "compile", problem))
        name = spelling.full_name(type)
        size = type.number("size") // 8 if fields else 0
        reflection.vertices.append(
            VertexClass(
                name, mangle(name), kind, tuple(fields.values()), size, is_external, *location[:2]
            )
        )
        reflection.source_names[mangle(name)] = spelling.source_name(type)
    reflection.vertices.sort(key=lambda vertex: (vertex.file, vertex.line, vertex.name))
    return reflection


def _kind(type: Node) -> str | None:
    names = (
        spelling.template_name(each) for each in type.lineage() if each.name.endswith("Vertex")
    )
    return next((_KINDS[name] for name in names if name in _KINDS), None)


def _says_external(type: Node) -> bool:
    flag = type.find("isExternalCodelet")
    return flag is not None and bool(flag.number("extraData"))


def _is_external(type: Node, compute: Node | None, defined: Container[str]) -> bool:
    if compute is None or _says_external(type):
        return True
    # A template's member is not emitted until it is used, so one of a base may yet have a body.
    is_of_base_template = compute["scope"] is not type and "templateParams" in compute["scope"]
    return not is_of_base_template and compute.text("linkageName") not in defined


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
        elif wrapper in ("poplar::Vector", "poplar::VectorList"):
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


def _constraints_of(type: Node, constraints: Sequence[Sequence[str]]) -> Iterator[str]:
    for each in type.lineage():
        for element in each.items("elements"):
            if element.name.startswith(CONSTRAINT_MARK):
                yield from constraints[int(element.name.removeprefix(CONSTRAINT_MARK))]


def _apply_constraint(constraint: str, fields: dict[str, VertexField]) -> str:
    """Records a constraint in the fields that it names, or returns why it cannot be honoured."""
    found = re.fullmatch(_CONSTRAINT, "".join(constraint.split()))
    if not found or found[1] != "elem":
        return f"the constraint {quoted(constraint)} is ignored; only elem(*a) != elem(*b) is kept"
    _, first, second = found.groups()
    for name in (first, second):
        if name not in fields:
            return f"the constraint {quoted(constraint)} is ignored; the class has no field {name}"
    fields[first] = fields[first]._replace(apart=tuple(sorted({*fields[first].apart, second})))
    return ""
