"""Runs a codelet at several sizes, and splits its cycles into a fixed and a growing part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ipusim._base.arguments import is_integer
from ipusim._base.errors import Error, UsageError
from ipusim._records.scaling import Scaling
from ipusim._toolchain import as_program
from ipusim._vertex.device import Source, run


def size_sweep(
    program: Source,
    state: Callable[[int], Mapping[str, Any]],
    sizes: Iterable[int],
    **keywords: Any,
) -> Scaling:
    """Runs `state(n)` for each size and fits cycles = fixed_cycles + cycles_per_element * n.

    The other keywords are those of `run`. On several tiles, the slowest counts.
    """
    chosen = list(sizes) if isinstance(sizes, Iterable) else []
    if not all(is_integer(size) and size >= 0 for size in chosen) or len(set(chosen)) < 2:
        raise UsageError("a size sweep needs at least two different sizes, none of them negative")
    if not callable(state):
        raise UsageError("state must be a function from a size to the vertex's fields")
    assembled = as_program(program, keywords.get("target"))
    chosen, cycles, notes = [int(size) for size in chosen], [], {}
    for size in chosen:
        try:
            result = run(assembled, state=state(size), **keywords)
        except Error as error:
            error.args = (f"{error}\n  at size {size} of the sweep",)
            raise
        cycles.append(int(np.max(result.cycles)))
        notes.update(dict.fromkeys(result.notes))
    return Scaling(tuple(chosen), tuple(cycles), *_fit_line(chosen, cycles), tuple(notes))


def _fit_line(sizes: list[int], cycles: list[int]) -> tuple[float, float, float]:
    """Fits by least squares in integers, so that points on a line give that line exactly."""
    count, total_size, total_cycles = len(sizes), sum(sizes), sum(cycles)
    points = list(zip(sizes, cycles, strict=True))
    spread = count * sum(size * size for size in sizes) - total_size**2
    slope = count * sum(size * taken for size, taken in points) - total_size * total_cycles
    fixed = (total_cycles * spread - slope * total_size) // count
    worst = max(abs(taken * spread - fixed - slope * size) for size, taken in points)
    return fixed / spread, slope / spread, worst / spread
