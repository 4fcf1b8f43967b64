"""Checks the arguments that place sliding windows: a value for each axis, and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ipusim._base.arithmetic import ceil_div
from ipusim._library.checks import Checks


def for_each_axis(checks: Checks, given: Any, count: int, what: str, least: int) -> list[int]:
    """Returns `count` integers, given either one or that many."""
    values = _spread(checks, checks.integers(given, what), count, what)
    if min(values) < least:
        raise checks.error(f"{what} must be at least {least}, not {given!r}")
    return values


def padding_per_axis(
    checks: Checks, padding: Any, lengths: Sequence[int], sizes: Sequence[int], steps: Sequence[int]
) -> list[list[int]]:
    """Returns the padding [before, after] of each axis, for windows of these sizes and steps."""
    if not isinstance(padding, str):
        given = list(padding) if isinstance(padding, list | tuple) else [padding]
        given = _spread(checks, given, len(lengths), "padding")
        return [for_each_axis(checks, each, 2, "an axis's padding", 0) for each in given]
    if padding not in ("same", "valid"):
        raise checks.error(f'padding must be numbers, "same" or "valid", not {padding!r}')
    if padding == "valid":
        return [[0, 0] for _ in lengths]
    missing = [
        max((ceil_div(length, step) - 1) * step + size - length, 0)
        for length, size, step in zip(lengths, sizes, steps, strict=True)
    ]
    return [[total // 2, total - total // 2] for total in missing]


def _spread(checks: Checks, values: list[Any], count: int, what: str) -> list[Any]:
    if len(values) not in (1, count):
        raise checks.error(f"{what} needs one value or {count}, not {len(values)}")
    return values * (count // len(values))
