"""Reads the vertex classes that popc records in a .gp file.

The schema is not published. What follows is inferred from public files and their sources, and a
class that uses any number which those do not show is refused. For each target, the file has five
tables, whose rows refer to one another by index:

    fields       vertex, name; and in a struct of their own, type and offset
    vertices     kind; the class's name; and in a struct of their own, size and alignment
    types        kind, scalar, element's type, alignment, interleaved, layout
    names        text
    constraints  vertex, whether on regions or elements, and two names
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from ipusim._abi.classes import VertexClass, VertexField, in_different_regions
from ipusim._base.text import printable
from ipusim._toolchain.objects.capnp import Struct, read_message
from ipusim._toolchain.objects.object_files import is_own_package, unpacked

_KINDS = {0: "worker", 1: "supervisor"}
_SCALARS = {7: ("unsigned", "u4"), 8: ("int", "i4"), 14: ("float", "f4")}
_SCALAR, _VECTOR = 0, 2
_WRAPPERS = {1: "Input", 3: "Output", 4: "InOut"}
_SPAN = 1
_DIFFERS = 6
_MOST_NESTING = 3


class _Unknown(Exception):
    """Ends a sentence on why a class cannot be read."""


def read_popc_classes(data: bytes, architecture: str) -> tuple[dict[str, VertexClass], list[str]]:
    """Returns the classes by name, and a sentence on each that is refused."""
    classes: dict[str, VertexClass] = {}
    refusals = []
    if is_own_package(data):
        return {}, []
    try:
        for target in read_message(unpacked(data)).children[0]:
            if _text(target.children[0]) != architecture:
                continue
            tables, symbols = target.children[-2].children
            for index, symbol in enumerate(symbols):
                name = _text(tables.children[1][index].children[0])
                try:
                    classes[name] = _class(tables, index, name, _text(symbol.children[0]))
                except _Unknown as why:
                    refusals.append(f"the vertex {printable(name)} cannot be used, because {why}")
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        return {}, ["its vertices are described in a form that ipusim does not know"]
    return classes, refusals


def _text(view: memoryview) -> str:
    return bytes(view[:-1]).decode()


def _class(tables: Struct, index: int, name: str, symbol: str) -> VertexClass:
    rows, vertices, types, names, constraints = tables.children
    [kind] = struct.unpack_from("<H", vertices[index].data)
    [size] = struct.unpack_from("<I", vertices[index].children[1].data)
    if kind not in _KINDS:
        raise _Unknown(f"its base class has the unknown number {kind}")
    fields = {}
    for row in rows:
        owner, number = struct.unpack("<II", row.data)
        if owner == index:
            type_number, offset = struct.unpack("<II", row.children[0].data)
            fields[number] = _field(_text(names[number]), offset, types, type_number)
    for constraint in constraints:
        owner, is_on_regions, relation, first, depth, second, other_depth = struct.unpack(
            "<IHHIIII", constraint.data
        )
        if owner != index:
            continue
        if (relation, depth, other_depth) != (_DIFFERS, 1, 1):
            raise _Unknown("it has a constraint of an unknown form")
        if is_on_regions:
            fields[first], fields[second] = in_different_regions(fields[first], fields[second])
        # Different regions are also different elements.
        for one, other in ((first, second), (second, first)):
            fields[one] = fields[one]._replace(apart=(*fields[one].apart, fields[other].name))
    return VertexClass(name, symbol, _KINDS[kind], tuple(fields.values()), size)


def _field(name: str, offset: int, types: list[Struct], number: int) -> VertexField:
    """Walks a type from the outside in, as in Vector<Input<Vector<float>>>."""
    spelled: list[str] = []
    found: dict[str, Any] = {"layouts": (), "is_scalar": True}
    while True:
        kind, scalar, number, align, interleaved, layout, rest = struct.unpack(
            "<HHIIHHQ", types[number].data
        )
        if kind == _SCALAR and scalar in _SCALARS:
            break
        is_known = kind in _WRAPPERS or (kind == _VECTOR and layout == _SPAN and interleaved < 2)
        if not is_known or rest or len(spelled) == _MOST_NESTING:
            raise _Unknown(f"the type of its field {name!r} is unknown")
        if kind == _VECTOR:
            spelled.append("Vector")
            layouts = (*found["layouts"], "span")
            found |= {"layouts": layouts, "is_scalar": False}
            found |= {"align": align, "interleaved": bool(interleaved)}
        else:
            spelled.append(_WRAPPERS[kind])
            found["direction"] = _WRAPPERS[kind].lower()
    if spelled and spelled[-1] != "Vector":
        found |= {"layouts": (*found["layouts"], "one_ptr"), "is_scalar": True, "align": None}
    element, dtype = _SCALARS[scalar]
    spelling = "<".join([*spelled, element]) + ">" * len(spelled)
    return VertexField(name, offset, spelling, np.dtype(dtype), **found)
