"""The outcome of a size sweep."""

from __future__ import annotations

from typing import Any, NamedTuple

from ipusim._report.run import JSON_VERSION


class Scaling(NamedTuple):
    """Cycles at each size, and the straight line that fits them best."""

    sizes: tuple[int, ...]
    cycles: tuple[int, ...]
    fixed_cycles: float
    cycles_per_element: float
    worst_error: float  # of the line, in cycles
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        rows = [f"{'size':>10}  {'cycles':>12}"]
        rows += [f"{size:>10}  {taken:>12}" for size, taken in _points(self)]
        return "\n".join([*rows, *_conclusion(self)])

    def _repr_html_(self) -> str:
        from html import escape

        rows = "".join(f"<tr><td>{size}</td><td>{taken}</td></tr>" for size, taken in _points(self))
        text = "".join(f"<p>{escape(line)}</p>" for line in _conclusion(self))
        return f"<div><table><tr><th>size</th><th>cycles</th></tr>{rows}</table>{text}</div>"


def scaling_json(scaling: Scaling) -> dict[str, Any]:
    return {
        "version": JSON_VERSION,
        "rows": [{"size": size, "cycles": taken} for size, taken in _points(scaling)],
        "fixed_cycles": scaling.fixed_cycles,
        "cycles_per_element": scaling.cycles_per_element,
        "worst_error": scaling.worst_error,
        "notes": list(scaling.notes),
    }


def _points(scaling: Scaling) -> list[tuple[int, int]]:
    return list(zip(scaling.sizes, scaling.cycles, strict=True))


def _conclusion(scaling: Scaling) -> list[str]:
    worst = scaling.worst_error
    return [
        f"fixed cost: {scaling.fixed_cycles:.8g} cycles",
        f"cycles per element: {scaling.cycles_per_element:.6g}",
        f"the line is off by at most {worst:.4g} cycles" if worst else "the line is exact",
        *(f"note: {note}" for note in scaling.notes),
    ]
