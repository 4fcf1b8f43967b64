"""Finds the objects for a target in an ELF file or a .gp file, and writes .gp files."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from itertools import pairwise

from ipusim._base.target import Target
from ipusim._toolchain.objects import elf
from ipusim._toolchain.objects.elf_reader import architecture_of, read_elf
from ipusim._toolchain.objects.units import Unit
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError

_PACKAGE_MARK, _PACKAGE_VERSION = b"ipusimgp", 1
_MOST_OBJECTS = 1000
_SET_BITS = [[bit for bit in range(8) if tag >> bit & 1] for tag in range(256)]


def package_bytes(objects: Sequence[bytes]) -> bytes:
    """Returns a .gp file of our own: a mark, a version, and each ELF object after its length."""
    sized = (len(data).to_bytes(4, "little") + data for data in objects)
    return b"".join([_PACKAGE_MARK, _PACKAGE_VERSION.to_bytes(4, "little"), *sized])


def is_own_package(data: bytes) -> bool:
    """Tells a .gp file of ours from one of popc's."""
    return data.startswith(_PACKAGE_MARK)


def read_objects(data: bytes, name: str, target: Target) -> list[Unit]:
    """Reads the units for a target from an ELF object, or from a .gp file of several objects."""
    if is_own_package(data):
        found = [(architecture_of(each), each) for each in _objects_in_package(data)]
    elif data.startswith(elf.MAGIC):
        found = [(architecture_of(data), data)]
    elif data.startswith(b"!<arch>"):
        raise AsmError(
            "this is an archive; take its objects out with `ar x`, and give those", "object"
        )
    elif not (found := _objects_in_message(data)):
        if not name.lower().endswith(".gp"):
            raise AsmError("this is not an ELF object: it does not start as one does", "object")
        message = (
            "there is no IPU object in this .gp file; if it is not damaged, make it again with"
        )
        raise AsmError(f"{message} `popc --target {target.architecture}`", "object")
    wanted = [data for architecture, data in found if architecture in ("", target.architecture)]
    if not wanted:
        present = sorted({architecture for architecture, _ in found})
        advice = f"choose the target {present[0]}"
        message = f"this object is for {' and '.join(present)}, not {target.architecture}; {advice}"
        raise AsmError(message, "architecture")
    return [read_elf(each, name, target.architecture) for each in wanted]


def _objects_in_package(data: bytes) -> list[bytes]:
    file = io.BytesIO(data[len(_PACKAGE_MARK) :])
    if (version := int.from_bytes(file.read(4), "little")) != _PACKAGE_VERSION:
        message = f"the file has format version {version}, and this ipusim reads {_PACKAGE_VERSION}"
        raise AsmError(f"{message}; compile it again, or upgrade ipusim", "object")
    objects: list[bytes] = []
    while (header := file.read(4)) or not objects:
        size = int.from_bytes(header, "little")
        objects.append(file.read(min(size, len(data))))
        if len(objects[-1]) != size or not objects[-1].startswith(elf.MAGIC):
            raise AsmError("the .gp file is damaged; compile it again", "object")
    return objects


def _objects_in_message(data: bytes) -> list[tuple[str, bytes]]:
    """Finds the ELF objects in a .gp file, and the architecture of each.

    A .gp file is a Cap'n Proto message, packed or not, whose schema is not public.

    Each object in it is found by its magic number. Older ones do not name their architecture, but
    the message names it just before them.
    """
    message = unpacked(data)
    starts: dict[int, str] = {}
    last_named = ""
    for mark in re.finditer(rb"(ipu(?:1|2|21))\0|\x7fELF\x01\x01.{12}\xf8\0", message, re.DOTALL):
        if mark.start() % 8:
            continue
        if mark[1]:
            last_named = mark[1].decode()
        else:
            starts[mark.start()] = last_named
            if len(starts) > _MOST_OBJECTS:
                raise limits.exceeded("the .gp file holds too many objects", _MOST_OBJECTS)
    objects = ((starts[a], message[a:b]) for a, b in pairwise([*starts, len(message)]))
    return [(architecture_of(each) or named, each) for named, each in objects]


def unpacked(data: bytes) -> bytes:
    """Returns the Cap'n Proto message of a .gp file that popc wrote."""
    # An unpacked message starts with its number of segments, less one, in four bytes.
    return data if data[1:4] == bytes(3) else _unpack(data)


def _unpack(packed: bytes) -> bytes:
    """Undoes Cap'n Proto's packing, in which a tag byte says which of a word's bytes are stored."""
    words = bytearray()
    position = 0
    while position < len(packed):
        tag = packed[position]
        stored = packed[position + 1 : position + 1 + len(_SET_BITS[tag])]
        position += 1 + len(_SET_BITS[tag])
        word = bytearray(8)
        for index, byte in zip(_SET_BITS[tag], stored, strict=False):
            word[index] = byte
        words += word
        if tag in (0, 0xFF) and position < len(packed):
            more = 8 * packed[position]  # further words, all zero or all stored as they are
            position += 1
            if tag:
                words += packed[position : position + more]
                position += more
            else:
                words += bytes(more)
        if len(words) > limits.OBJECT_BYTES:
            raise limits.exceeded("the file unpacks to too many bytes", limits.OBJECT_BYTES)
    return bytes(words)
