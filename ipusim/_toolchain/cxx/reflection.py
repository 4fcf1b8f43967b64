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
_CONSTRAINT = r"elem\(\*+(\w+)\)!=elem\(\*+(\w+)\)"


class Reflection(NamedTuple):
    """The vertex classes of a module, and what is wrong with them."""

    vertices: list[VertexClass]
    source_names: dict[str, str]  # clang's spelling of each class, by its entry's symbol
    computes: set[str]  # the symbols of their compute() functions, which only entries call
    diagnostics: list[Diagnostic]


def reflect(ir: str, defined: Container[str], constraints: Sequence[Sequence[str]]) -> Reflection:
    """Reads the debug information of `ir`. `defined` holds the functions that have a body."""
    derived = dict.fromkeys(DebugInfo(ir).derived_classes())
    kinds = {type: kind for type in derived if (kind := _kind(type))}
    bases = {base for type in kinds for base in type.bases}
    reflection = Reflection([], {}, set(), [])
    for type, kind in kinds.items():
        compute = type.find("compute")
        is_external = _is_external(type, compute, defined)
        if (compute is None and not _says_external(type)) or (is_external and type in bases):
            continue
        vertex = _describe(type, kind, is_external)
        problems = [("warning", problem) for problem in _layout_warnings(type)]
        for constraint in _constraints_of(type, constraints):
            try:
                vertex = _constrained(vertex, constraint)
            except ValueError as why:
                problems.append(
                    ("warning", f"the constraint {quoted(constraint)} is ignored; {why}")
                )
        if compute and not is_external:
            reflection.computes.add(compute.text("linkageName"))
            problems += [("error", problem) for problem in _signature_errors(compute, kind)]
        location = SourceLocation(vertex.file, vertex.line)
        reflection.diagnostics.extend(
            Diagnostic(location, s, "compile", text) for s, text in problems
        )
        reflection.vertices.append(vertex)
        reflection.source_names[vertex.symbol] = spelling.source_name(type)
    reflection.vertices.sort(key=lambda vertex: (vertex.file, vertex.line, vertex.name))
    return reflection


def _describe(type: Node, kind: str, is_external: bool) -> VertexClass:
    name = spelling.full_name(type)
    members = [(member, offset) for member, offset in type.data_members() if member.name]
    fields = tuple(field for member in members for field in _fields(*member))
    size = type.number("size") // 8 if fields else 0
    file, line = type["file"].text("filename"), type.number("line")
    return VertexClass(name, mangle(name), kind, fields, size, is_external, file, line)


def _signature_errors(compute: Node, kind: str) -> Iterator[str]:
    # The list of types starts with the result and, unless the function is static, `this`.
    parameters = compute["type"].count("types") - (1 if compute.is_static else 2)
    if kind == "multi" and parameters != 1:
        yield "a MultiVertex's compute takes the worker's number: compute(unsigned workerId)"
    elif kind != "multi" and parameters:
        yield "compute takes no argument, unless the class derives from MultiVertex"


def _layout_warnings(type: Node) -> Iterator[str]:
    """popc aligns a double to 4 bytes and our clang to 8, which shows as a gap before one."""
    end = 0
    for member, offset in type.data_members():
        plain = member["baseType"].plain
        if plain.name == "double" and offset - end >= 4:
            yield f"popc would put the double {member.name} 4 bytes earlier; declare doubles first"
        end = offset + plain.number("size") // 8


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


def _fields(member: Node, offset: int) -> Iterator[VertexField]:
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


def _constrained(vertex: VertexClass, constraint: str) -> VertexClass:
    """Records a constraint in the class's fields, or raises ValueError with the reason."""
    found = re.fullmatch(_CONSTRAINT, "".join(constraint.split()))
    if not found:
        raise ValueError("only the form elem(*a) != elem(*b) is honoured")
    first, second = found.groups()
    if unknown := {first, second} - {field.name for field in vertex.fields}:
        raise ValueError(f"the class has no field {min(unknown)}")
    fields = (
        field._replace(apart=tuple(sorted({*field.apart, second})))
        if field.name == first
        else field
        for field in vertex.fields
    )
    return vertex._replace(fields=tuple(fields))
