"""Reads a Cap'n Proto message without its schema, which no library does."""

from __future__ import annotations

import struct
from itertools import accumulate
from typing import Any, NamedTuple

_STRUCT, _LIST, _FAR = range(3)
_BYTES, _POINTERS, _STRUCTS = 2, 6, 7
_MOST_DEPTH = 16


class Struct(NamedTuple):
    """Holds a struct's data, and what each of its pointers leads to."""

    data: bytes
    children: list[Any]


def read_message(message: bytes) -> Struct:
    """Returns the root of an unpacked message, or raises ValueError.

    A list of bytes is a memoryview, another list is a list, and a null pointer is None.
    """
    try:
        root = _Reader(message).root()
    except (struct.error, IndexError) as error:
        raise ValueError("a pointer leads outside the message") from error
    if not isinstance(root, Struct):
        raise ValueError("the root is not a struct")
    return root


class _Reader:
    """Follows pointers. Every position counts 64-bit words from the start of the message."""

    def __init__(self, message: bytes) -> None:
        self._message, self._items = memoryview(message), 0
        count = struct.unpack_from("<I", message)[0] + 1
        sizes = struct.unpack_from(f"<{count}I", message, 4)
        self._segments = list(accumulate(sizes, initial=count // 2 + 1))

    def root(self) -> Any:
        return self._follow(self._segments[0], 0)

    def _word(self, position: int) -> int:
        word: int = struct.unpack_from("<Q", self._message, 8 * position)[0]
        return word

    def _count(self, items: int, depth: int) -> None:
        self._items += items
        if self._items > len(self._message) or depth > _MOST_DEPTH:
            raise ValueError("the pointers form a loop, or lead to more than the message holds")

    def _follow(self, position: int, depth: int) -> Any:
        self._count(1, depth)
        if not (word := self._word(position)):
            return None
        low, high = struct.unpack_from("<iI", self._message, 8 * position)
        kind, start = low & 3, position + 1 + (low >> 2)
        if kind == _FAR and not word & 4:
            return self._follow(self._segments[high] + (low >> 3), depth + 1)
        if kind == _STRUCT:
            return self._struct(start, high, depth)
        if kind != _LIST:
            raise ValueError("a pointer is of an unexpected kind")
        element, length = high & 7, high >> 3
        if element == _BYTES:
            return self._message[8 * start : 8 * start + length]
        if element == _POINTERS:
            return [self._follow(start + index, depth + 1) for index in range(length)]
        if element != _STRUCTS:
            raise ValueError("a list is of an unexpected kind")
        tag, sizes = struct.unpack_from("<II", self._message, 8 * start)
        stride = (sizes & 0xFFFF) + (sizes >> 16)
        return [self._struct(start + 1 + index * stride, sizes, depth) for index in range(tag >> 2)]

    def _struct(self, start: int, sizes: int, depth: int) -> Struct:
        words, pointers = sizes & 0xFFFF, sizes >> 16
        self._count(1 + words, depth)
        data = bytes(self._message[8 * start : 8 * (start + words)])
        return Struct(data, [self._follow(start + words + i, depth + 1) for i in range(pointers)])
