"""What a sweep returns."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ipusim._records.sweep import OK, Row
from ipusim._report.figures import new_figure, save_figure
from ipusim._report.sweep import count_statuses, rows_html
from ipusim._report.sweep_plot import plot_rows


class Results:
    """Results holds the rows of a sweep, in the order of its dispatches.

    rows: one for each dispatch.
    best: for the name of each operation, the successful row with the fewest cycles.
    resumed: how many rows were read from the output file, and not run.
    """

    def __init__(self, rows: Sequence[Row], resumed: int) -> None:
        self.rows = _mark_best(rows)
        self.resumed = resumed
        slowest_first = sorted(self.rows, key=lambda row: -(row.time_us or 0))
        fastest = {row.operation: row for row in slowest_first if row.best}
        self.best = {row.operation: fastest[row.operation] for row in self.rows if row.best}

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draws the rows into a .png, .svg or .pdf file."""
        figure = new_figure(path)
        plot_rows(self.rows, figure)
        save_figure(figure, path)

    def __repr__(self) -> str:
        return f"<ipusim.sweep.Results of {count_statuses(self.rows)}>"

    def _repr_html_(self) -> str:
        return rows_html(self.rows)


def _mark_best(rows: Sequence[Row]) -> list[Row]:
    """Marks the first of the fastest rows of each operation on each chip."""
    successful = sorted((row.cycles, i) for i, row in enumerate(rows) if row.status == OK)
    winners = {
        (rows[i].operation, rows[i].target, rows[i].tiles): i for _, i in reversed(successful)
    }
    best = set(winners.values())
    return [row._replace(best=True) if i in best else row for i, row in enumerate(rows)]
