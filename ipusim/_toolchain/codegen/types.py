"""The types of the IR, and how they lie in memory. Equal types are the same object."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ipusim._base.arithmetic import ceil_div, round_up


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Type:
    """A type. A pointer is a 32-bit integer."""

    name: str
    kind: Literal["int", "float", "vector", "array", "struct"]
    bits: int  # The bits of the value, without padding at its end.
    align: int
    members: tuple[Type, ...] = ()  # A struct's fields, or the one element type.
    count: int = 1  # The elements of a vector or an array.
    offsets: tuple[int, ...] = ()  # Where a struct's fields start.

    def __repr__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        """The bytes from one element of an array to the next."""
        return round_up(ceil_div(self.bits, 8), self.align)

    @property
    def words(self) -> int:
        """The registers that a value takes."""
        return ceil_div(self.bits, 32)

    @property
    def ones(self) -> int:
        """The value with every bit set."""
        return (1 << self.bits) - 1

    @property
    def scalar(self) -> Type:
        """A vector's element type. Any other type is its own."""
        return self.members[0] if self.kind == "vector" else self

    @property
    def is_aggregate(self) -> bool:
        return self.kind in ("array", "struct")

    def member(self, index: int) -> tuple[Type, int]:
        """Returns the type of a field or an element, and its offset in bytes."""
        if self.kind == "struct":
            return self.members[index], self.offsets[index]
        return self.members[0], index * self.members[0].size


_TYPES: dict[str, Type] = {}


def _unique(name: str, *description: Any) -> Type:
    return _TYPES.get(name) or _TYPES.setdefault(name, Type(name, *description))


def _natural_alignment(bits: int) -> int:
    return 1 << (ceil_div(bits, 8) - 1).bit_length()


def integer(bits: int) -> Type:
    return _unique(f"i{bits}", "int", bits, min(_natural_alignment(bits), 8))


def vector(count: int, element: Type) -> Type:
    bits = count * element.bits
    name = f"<{count} x {element}>"
    return _unique(name, "vector", bits, _natural_alignment(bits), (element,), count)


def array(count: int, element: Type) -> Type:
    bits = 8 * count * element.size
    return _unique(f"[{count} x {element}]", "array", bits, element.align, (element,), count)


def struct(fields: tuple[Type, ...], packed: bool = False) -> Type:
    offsets, end = [], 0
    for field in fields:
        offsets.append(end if packed else round_up(end, field.align))
        end = offsets[-1] + field.size
    align = 1 if packed else max((field.align for field in fields), default=1)
    name = f"<{fields}>" if packed else str(fields)
    return _unique(name, "struct", 8 * end, align, fields, len(fields), tuple(offsets))


I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
F16 = _unique("half", "float", 16, 2)
F32 = _unique("float", "float", 32, 4)
F64 = _unique("double", "float", 64, 8)
F16X2, F16X4, F32X2, I32X2 = vector(2, F16), vector(4, F16), vector(2, F32), vector(2, I32)
VOID = struct(())
