"""Finds the vertex classes of a module, and says what is wrong with them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from ipusim._abi.classes import VertexClass, in_different_regions
from ipusim._toolchain.cxx import spelling
from ipusim._toolchain.cxx.debug_info import DebugInfo, Node
from ipusim._toolchain.cxx.dialect import CONSTRAINT_MARK
from ipusim._toolchain.cxx.fields import fields_of, hides_fields, padded_for_doubles
from ipusim._toolchain.objects.entries import mangle
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation, quoted

_KINDS = {
    "poplar::Vertex": "worker",
    "poplar::MultiVertex": "multi",
    "poplar::SupervisorVertex": "supervisor",
}
_NEEDS_WORKER = "a MultiVertex's compute takes the worker's number: compute(unsigned workerId)"
_NEEDS_NOTHING = "compute takes no argument, unless the class derives from MultiVertex"
_DOUBLES = "the layout of {} is not popc's, which aligns a double to 4 bytes rather than 8"
_HIDDEN = (
    "the fields within '{}' cannot be connected; make each a member of the vertex, or use a Vector"
)
_CONSTRAINT = r"(elem|region)\(\*+(\w+)\)!=\1\(\*+(\w+)\)"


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
        compute = _compute(type, kind)
        is_external = _is_external(type, compute, defined)
        if (compute is None and not _says_external(type)) or (is_external and type in bases):
            continue
        vertex = _describe(type, kind, is_external)
        warnings = [_DOUBLES.format(name) for name in padded_for_doubles(type)]
        members = (member for member, _ in type.data_members())
        warnings += [_HIDDEN.format(m.name) for m in members if hides_fields(m["baseType"].plain)]
        errors = list(_member_errors(type))
        for constraint in _constraints_of(type, constraints):
            try:
                vertex = _constrained(vertex, constraint)
            except ValueError as why:
                warnings.append(f"the constraint {quoted(constraint)} is ignored; {why}")
        if compute and not is_external:
            reflection.computes.add(compute.text("linkageName"))
            if not _suits(compute, kind):
                errors.append(_NEEDS_WORKER if kind == "multi" else _NEEDS_NOTHING)
        location = SourceLocation(vertex.file, vertex.line)
        for severity, texts in (("error", errors), ("warning", warnings)):
            reflection.diagnostics.extend(
                Diagnostic(location, severity, "compile", t) for t in texts
            )
        reflection.vertices.append(vertex)
        reflection.source_names[vertex.symbol] = spelling.source_name(type)
    reflection.vertices.sort(key=lambda vertex: (vertex.file, vertex.line, vertex.name))
    return reflection


def _describe(type: Node, kind: str, is_external: bool) -> VertexClass:
    name = spelling.full_name(type)
    fields = tuple(field for member in type.data_members() for field in fields_of(*member))
    size = type.number("size") // 8 if fields else 0
    file, line = type["file"].text("filename"), type.number("line")
    return VertexClass(name, mangle(name), kind, fields, size, is_external, file, line)


def _compute(type: Node, kind: str) -> Node | None:
    """Returns the overload of compute that suits the kind, or else the first."""
    overloads = [each for each in type.find_all("compute") if each.tag == "Subprogram"]
    return min(overloads, key=lambda each: not _suits(each, kind), default=None)


def _suits(compute: Node, kind: str) -> bool:
    # The list of types starts with the result and, unless the function is static, `this`.
    parameters = compute["type"].count("types") - (1 if compute.is_static else 2)
    return parameters == (1 if kind == "multi" else 0)


def _member_errors(type: Node) -> Iterator[str]:
    """Names the members that the host could give no value."""
    for member, _ in type.data_members():
        if member.has_flag("Artificial"):
            yield "a vertex is never constructed, so it cannot have virtual functions"
        elif member.has_flag("BitField") or not member.name:
            yield "a bit-field or an unnamed member cannot be a field; put it in a struct"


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


def _constraints_of(type: Node, constraints: Sequence[Sequence[str]]) -> Iterator[str]:
    for each in type.lineage():
        for element in each.items("elements"):
            if element.name.startswith(CONSTRAINT_MARK):
                yield from constraints[int(element.name.removeprefix(CONSTRAINT_MARK))]


def _constrained(vertex: VertexClass, constraint: str) -> VertexClass:
    """Records a constraint in the class's fields, or raises ValueError with the reason."""
    found = re.fullmatch(_CONSTRAINT, "".join(constraint.split()))
    if not found:
        raise ValueError("only elem(*a) != elem(*b) and region(*a) != region(*b) are honoured")
    unit, first, second = found.groups()
    fields = {field.name: field for field in vertex.fields}
    if unknown := {first, second} - fields.keys():
        raise ValueError(f"the class has no field {min(unknown)}")
    if unit == "region":
        fields[first], fields[second] = in_different_regions(fields[first], fields[second])
    fields[first] = fields[first]._replace(apart=tuple(sorted({*fields[first].apart, second})))
    return vertex._replace(fields=tuple(fields.values()))
