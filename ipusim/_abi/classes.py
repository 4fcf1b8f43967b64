"""Describes a vertex as its C++ class declares it: its kind, its fields and their demands."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np


class VertexField(NamedTuple):
    """Describes one data member of a vertex class.

    | C++                                  | direction | layouts                | is_scalar |
    |--------------------------------------|-----------|------------------------|-----------|
    | `float`, `float[4]`, a struct        | `""`      | `()`                   | true      |
    | `Vector<float>`                      | `""`      | `("span",)`            | false     |
    | `Input<float>`                       | `"input"` | `("one_ptr",)`         | true      |
    | `InOut<Vector<float>>`               | `"inout"` | `("span",)`            | false     |
    | `Vector<Input<float>>`               | `"input"` | `("span", "one_ptr")`  | true      |
    | `Vector<Input<Vector<float>>>`       | `"input"` | `("span", "span")`     | false     |
    | `Input<VectorList<float, DELTAN>>`   | `"input"` | `("delta_n", "entry")` | false     |
    """

    name: str
    offset: int  # in the vertex state, in bytes
    type: str  # the C++ spelling: "Input<Vector<float>>"
    # The type of the member, or of one element of what it points at. A vector type or a C array
    # is a subarray type, and a struct is a structured type with C's offsets and size.
    dtype: np.dtype
    direction: str = ""  # "input", "output" or "inout"; empty if the vertex holds the data itself
    layouts: tuple[str, ...] = ()  # of each level of pointers, from the state outwards
    is_scalar: bool = False  # it is, or each of its pointers leads to, exactly one element
    align: int | None = None  # what the data, or each row, is declared to have, in bytes
    interleaved: bool = False
    apart: tuple[str, ...] = ()  # the fields with whose data its own must share no memory element
    executable: bool = False  # its data must lie below interleaved memory


def in_different_regions(one: VertexField, other: VertexField) -> tuple[VertexField, VertexField]:
    """Gives two fields a region each. If neither has one yet, `other` is the interleaved one.

    Raises ValueError if they must lie in the same region.
    """
    is_swapped = one.interleaved or other.executable
    low, high = (other, one) if is_swapped else (one, other)
    if low.interleaved or high.executable or low.name == high.name:
        raise ValueError(f"{one.name} and {other.name} must lie in the same region")
    low, high = low._replace(executable=True), high._replace(interleaved=True)
    return (high, low) if is_swapped else (low, high)


class VertexClass(NamedTuple):
    """Describes a vertex class, or one instantiation of a template."""

    name: str  # the C++ spelling: "popops::Fill<half>"
    symbol: str  # the entry: "__runCodelet_popops__Fill___half"
    kind: str  # "worker", "multi" or "supervisor"
    fields: tuple[VertexField, ...]  # in the class's order, those of its bases first
    size: int  # of the vertex state, in bytes
    is_external: bool = False  # the C++ only declares it, and assembly defines the entry
    file: str = ""
    line: int = 0
