"""Gives the types of a stored line profile, so that a damaged one is refused by its key."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ipusim._abi.contexts import CONTEXTS

Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]


class StoredSample(Struct):
    """Has the fields of `Sample`."""

    file: str
    line: Count
    source: str
    function: str
    label: str
    starts_label: bool
    is_runtime: bool
    context: Literal[*CONTEXTS]  # type: ignore[valid-type]
    issues: Count
    bundled: bool
    flops: Count
    bytes: Count
    stalls: dict[str, Count]
    callee: str
    called: Count
    assembly: str = ""


class StoredProfile(Struct):
    name: str
    target: str
    cycles: Count
    tiles: Count
    estimated: list[str]
    samples: list[StoredSample]
