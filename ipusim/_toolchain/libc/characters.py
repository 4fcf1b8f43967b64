"""The functions of <cctype>, in the "C" locale."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from operator import or_

from ipusim._toolchain.codegen.tracing import Traced, where
from ipusim._toolchain.codegen.types import I32

# Each pair of characters is the first and the last of a range.
_CLASSES = {
    "isalnum": b"09AZaz",
    "isalpha": b"AZaz",
    "isblank": b"\t\t  ",
    "iscntrl": b"\x00\x1f\x7f\x7f",
    "isdigit": b"09",
    "isgraph": b"!~",
    "islower": b"az",
    "isprint": b" ~",
    "ispunct": b"!/:@[`{~",
    "isspace": b"\t\r  ",
    "isupper": b"AZ",
    "isxdigit": b"09AFaf",
}
_CASE_BIT = 0x20


def _is_within(ranges: bytes, character: Traced) -> Traced:
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    return reduce(or_, ((character - first).unsigned <= last - first for first, last in pairs))


def _classify(ranges: bytes, character: Traced) -> Traced:
    return _is_within(ranges, character).to(I32)


def _swap_case(ranges: bytes, character: Traced) -> Traced:
    return where(_is_within(ranges, character), character ^ _CASE_BIT, character)


FUNCTIONS: dict[str, Callable[[Traced], Traced]] = {
    **{name: partial(_classify, ranges) for name, ranges in _CLASSES.items()},
    "tolower": partial(_swap_case, _CLASSES["isupper"]),
    "toupper": partial(_swap_case, _CLASSES["islower"]),
}
