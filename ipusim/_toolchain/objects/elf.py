"""The numbers and records of Graphcore's ELF: 32-bit, little-endian, with addends."""

from __future__ import annotations

import struct

MAGIC = b"\x7fELF"
MACHINE = 248
OS_ABI = 255

HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
SECTION_HEADER = struct.Struct("<10I")
SYMBOL = struct.Struct("<IIIBBH")  # name, value, size, binding and type, visibility, section
RELOCATION = struct.Struct("<IIi")  # offset, symbol and kind, addend

SECTION_TYPES = {"progbits": 1, "note": 7, "nobits": 8}
SYMBOL_TABLE, STRING_TABLE, RELOCATION_TABLE, GROUP = 2, 3, 4, 17
SECTION_FLAGS = {
    "a": 0x2,
    "w": 0x1,
    "x": 0x4,
    "M": 0x10,
    "S": 0x20,
    "o": 0x80,
    "G": 0x200,
    "T": 0x400,
    "R": 0x200000,
    "e": 0x80000000,
}
INFO_IS_SECTION = 0x40
COMDAT = 1

BINDINGS = ("local", "global", "weak")
SYMBOL_KINDS = ("", "object", "function", "section")
ABSOLUTE_INDEX, COMMON_INDEX = 0xFFF1, 0xFFF2
