"""The rows of a line profile."""

from __future__ import annotations

from typing import NamedTuple


class Line(NamedTuple):
    """One source line. The figures are those of the busiest of the `contexts` that ran it."""

    file: str
    line: int | None
    source: str
    function: str
    label: str
    cycles: int
    issues: int
    stalls: dict[str, int]
    contexts: int


class Total(NamedTuple):
    """One context's work under a label, or in all. `entries` counts arrivals at the label."""

    label: str
    context: str
    cycles: int
    issues: int
    instructions: int
    bundles: int
    entries: int
    stalls: dict[str, int]


class Call(NamedTuple):
    """The calls of one function. `share` is of all the contexts' cycles, from 0 to 1."""

    function: str
    calls: int
    cycles: int
    share: float
    estimated: bool
