"""Reads lists of sizes, such as `16:2048:16` and `8,100:200:50`."""

from __future__ import annotations

import argparse

MOST_SIZES = 100_000


def sizes(text: str) -> list[int]:
    """Parses numbers and ranges `first:last[:step]` between commas, as an argparse type.

    A range includes `last` if a step lands on it. A size given twice counts once.
    """
    found: dict[int, None] = {}
    for part in text.split(","):
        try:
            numbers = [int(word) for word in part.split(":")]
        except ValueError:
            numbers = []
        if not 1 <= len(numbers) <= 3:
            raise argparse.ArgumentTypeError(f"{part!r} is neither a number nor first:last:step")
        first = numbers[0]
        last = numbers[1] if len(numbers) > 1 else first
        step = numbers[2] if len(numbers) > 2 else 1
        if min(first, step) < 1:
            raise argparse.ArgumentTypeError(f"sizes and steps must be at least 1, unlike {part!r}")
        if last < first:
            raise argparse.ArgumentTypeError(f"{part!r} ends before it starts")
        if len(found) + (last - first) // step >= MOST_SIZES:
            raise argparse.ArgumentTypeError(f"more than {MOST_SIZES:,} sizes; take a longer step")
        found.update(dict.fromkeys(range(first, last + 1, step)))
    return list(found)
