"""The rows of a line profile."""

from __future__ import annotations

from typing import NamedTuple


class Line(NamedTuple):
    """A Line gives the cost of one source line, in the busiest of the `contexts` that ran it."""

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
    """A Total sums one context's work, under one label or overall.

    `entries` counts arrivals at the label.
    """

    label: str
    context: str
    cycles: int
    issues: int
    instructions: int
    bundles: int
    entries: int
    stalls: dict[str, int]


class Call(NamedTuple):
    """A Call sums the calls of one function.

    `share` is its part of all the contexts' cycles, from 0 to 1.
    """

    function: str
    calls: int
    cycles: int
    share: float
    estimated: bool
