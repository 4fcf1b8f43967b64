"""The result of a size sweep."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._base.tables import TextTable


class Scaling(NamedTuple):
    """A Scaling holds the cycles at each size, and the straight line that fits them best."""

    sizes: tuple[int, ...]
    cycles: tuple[int, ...]
    fixed_cycles: float
    cycles_per_element: float
    worst_error: float  # of the line, in cycles
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([*_table(self).lines(), *_conclusion(self)])

    def _repr_html_(self) -> str:
        from html import escape

        text = "".join(f"<p>{escape(line)}</p>" for line in _conclusion(self))
        return f"<div>{_table(self).html()}{text}</div>"


def _table(scaling: Scaling) -> TextTable:
    points = zip(scaling.sizes, scaling.cycles, strict=True)
    return TextTable(("size", "cycles"), [(str(size), str(cycles)) for size, cycles in points])


def _conclusion(scaling: Scaling) -> list[str]:
    worst = scaling.worst_error
    return [
        f"fixed cost: {scaling.fixed_cycles:.8g} cycles",
        f"cycles per element: {scaling.cycles_per_element:.6g}",
        f"the line is off by at most {worst:.4g} cycles" if worst else "the line is exact",
        *(f"note: {note}" for note in scaling.notes),
    ]
