"""The fields that can hold an address, as Graphcore's ELF numbers them."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._toolchain.source.diagnostics import AsmError


class RelocationKind(NamedTuple):
    number: int
    size: int  # the bytes that hold the field
    bits: int
    shift: int = 0
    is_relative: bool = False  # counted from the start of tile memory
    suffix: str = ""  # what asks for it after a symbol in data


KINDS = {
    "8": RelocationKind(1, 1, 8),
    "16": RelocationKind(2, 2, 16),
    "20": RelocationKind(3, 4, 20),
    "32": RelocationKind(4, 4, 32),
    "64": RelocationKind(5, 8, 64),
    "RELATIVE_16_S2": RelocationKind(6, 2, 16, 2, True, "@relative@16@s2"),
    "18_S2": RelocationKind(7, 4, 18, 2, suffix="@abs18@s2"),
    "19_S2": RelocationKind(8, 4, 19, 2, suffix="@abs19@s2"),
    "RUN": RelocationKind(9, 4, 16, 2, True),
    "16_S3": RelocationKind(14, 2, 16, 3),
    "16_S4": RelocationKind(15, 2, 16, 4),
    "16_S5": RelocationKind(16, 2, 16, 5),
    "21": RelocationKind(17, 4, 21, suffix="@abs@21"),
}


def apply(
    data: bytearray, offset: int, name: str, value: int, memory_base: int, *, signed: bool = False
) -> None:
    """Stores a value in its field, or raises AsmError. `signed` lets plain data be negative."""
    kind = KINDS[name]
    base = memory_base if kind.is_relative else 0
    field, lost = divmod(value - base, 1 << kind.shift)
    if lost:
        raise AsmError(
            f"the address {value:#x} is not a multiple of {1 << kind.shift}", "relocation"
        )
    lowest = -(1 << kind.bits - 1) if signed and name in ("8", "16", "32", "64") else 0
    mask = (1 << kind.bits) - 1
    if not lowest <= field <= mask:
        reach = f"{base + lowest:#x} to {base + (mask << kind.shift):#x}"
        raise AsmError(f"{value:#x} does not fit in this field, which holds {reach}", "relocation")
    if name == "RUN":
        field, mask = (field >> 12 << 16) | (field & 0xFFF), 0xF0FFF
    span = slice(offset, offset + kind.size)
    word = int.from_bytes(data[span], "little") & ~mask | field & mask
    data[span] = word.to_bytes(kind.size, "little")
