"""The functions of <cstring> that compare, search and copy, a byte at a time."""

from __future__ import annotations

from collections.abc import Callable

from ipusim._toolchain.codegen.tracing import (
    Local,
    Traced,
    call,
    constant,
    give_back,
    load,
    loop,
    repeat,
    store,
    when,
    where,
)
from ipusim._toolchain.codegen.types import I8, I32


def _byte(address: Traced) -> Traced:
    return load(I8, address).unsigned.to(I32)


def _no_limit() -> Traced:
    return constant(I32, -1)


def memcmp(first: Traced, second: Traced, size: Traced) -> Traced:
    with repeat(size) as index:
        difference = _byte(first + index) - _byte(second + index)
        with when(difference != 0):
            give_back(difference)
    return constant(I32, 0)


def memchr(start: Traced, wanted: Traced, size: Traced) -> Traced:
    with repeat(size) as index, when(_byte(start + index) == wanted & 0xFF):
        give_back(start + index)
    return constant(I32, 0)


def strlen(text: Traced) -> Traced:
    return strnlen(text, _no_limit())


def strnlen(text: Traced, limit: Traced) -> Traced:
    length = Local(constant(I32, 0))
    with loop() as scan:
        scan.leave_if(length == limit)
        scan.leave_if(_byte(text + length) == 0)
        length.set(length + 1)
    return length


def strcmp(first: Traced, second: Traced) -> Traced:
    return strncmp(first, second, _no_limit())


def strncmp(first: Traced, second: Traced, limit: Traced) -> Traced:
    with repeat(limit) as index:
        own, other = _byte(first + index), _byte(second + index)
        with when((own != other) | (own == 0)):
            give_back(own - other)
    return constant(I32, 0)


def strchr(text: Traced, wanted: Traced) -> Traced:
    return memchr(text, wanted, strlen(text) + 1)


def strrchr(text: Traced, wanted: Traced) -> Traced:
    last = Local(constant(I32, 0))
    with repeat(strlen(text) + 1) as index:
        last.set(where(_byte(text + index) == wanted & 0xFF, text + index, last))
    return last


def strstr(text: Traced, wanted: Traced) -> Traced:
    length = strlen(wanted)
    with repeat(strlen(text) + 1) as start:
        matched = _leading(text + start, lambda byte, at: byte == _byte(wanted + at))
        with when(matched == length):
            give_back(text + start)
    return constant(I32, 0)


def _leading(text: Traced, accepts: Callable[[Traced, Traced], Traced]) -> Traced:
    """Counts the bytes at the start of a string that pass a test of each and its index."""
    length = Local(constant(I32, 0))
    with loop() as scan:
        byte = _byte(text + length)
        scan.leave_if(byte == 0)
        scan.leave_if(~accepts(byte, length))
        length.set(length + 1)
    return length


def strspn(text: Traced, allowed: Traced) -> Traced:
    return _leading(text, lambda byte, _: call("strchr", I32, allowed, byte) != 0)


def strcspn(text: Traced, stops: Traced) -> Traced:
    return _leading(text, lambda byte, _: call("strchr", I32, stops, byte) == 0)


def strpbrk(text: Traced, stops: Traced) -> Traced:
    found = text + strcspn(text, stops)
    return where(_byte(found) == 0, 0, found)


def stpcpy(target: Traced, source: Traced) -> Traced:
    length = strlen(source)
    return call("memcpy", I32, target, source, length + 1) + length


def strcpy(target: Traced, source: Traced) -> Traced:
    stpcpy(target, source)
    return target


def strncpy(target: Traced, source: Traced, size: Traced) -> Traced:
    length = strnlen(source, size)
    call("memset", I32, target + length, constant(I32, 0), size - length)
    return call("memcpy", I32, target, source, length)


def strcat(target: Traced, source: Traced) -> Traced:
    return strncat(target, source, _no_limit())


def strncat(target: Traced, source: Traced, limit: Traced) -> Traced:
    length = strnlen(source, limit)
    end = call("memcpy", I32, target + strlen(target), source, length) + length
    store(end, constant(I8, 0))
    return target
