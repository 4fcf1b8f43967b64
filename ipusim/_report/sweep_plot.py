"""The plot of a dispatch sweep: curves over a size where one varies, and otherwise bars."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ipusim._records.sweep import OK, Row
from ipusim._report.sweep import describe_chips

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIZES = ("batch", "m", "n", "k")
_MOST_BARS = 60
_MOST_IN_LEGEND = 16


def plot_rows(rows: Sequence[Row], figure: Figure) -> None:
    axes = figure.subplots()
    good = [row for row in rows if row.status == OK]
    figure.suptitle(describe_chips(rows), wrap=True)
    measure = "gflops" if all(row.gflops for row in good) else "cycles"
    varying = [size for size in _SIZES if len({getattr(row, size) for row in good}) > 1]
    has_sizes = all(getattr(row, size) is not None for row in good for size in varying)
    if not good:
        axes.set_axis_off()
    elif has_sizes and (len(varying) == 1 or _are_equal(good, varying)):
        positions = [getattr(row, varying[0]) for row in good]
        _curves(axes, good, positions, measure, joined=True)
        axes.set_xlabel(" = ".join(varying))
    elif varying and measure == "gflops":
        work = [(row.gflops or 0) * (row.time_us or 0) * 1e3 for row in good]
        _curves(axes, good, work, measure, joined=False)
        axes.set(xscale="log", xlabel="Floating-point operations")
    else:
        good = sorted(good, key=lambda row: (not row.best, row.cycles))[:_MOST_BARS]
        _bars(axes, sorted(good, key=rows.index), measure)
        figure.set_figheight(max(3, 1.5 + 0.25 * len(good)))
    if len(good) < len(rows):
        note = f"{len(rows) - len(good)} of {len(rows)} dispatches are not drawn; see the table."
        figure.supxlabel(note, fontsize="small")


def _are_equal(rows: Sequence[Row], sizes: Sequence[str]) -> bool:
    return all(len({getattr(row, size) for size in sizes}) == 1 for row in rows)


def _curves(
    axes: Axes, rows: Sequence[Row], positions: Sequence[float], measure: str, *, joined: bool
) -> None:
    """Draws each series through its best row for each operation, and its other rows as dots."""
    several_chips = len({(row.target, row.tiles) for row in rows}) > 1
    series: dict[str, dict[str, list[tuple[int | None, float, float]]]] = {}
    for row, position in zip(rows, positions, strict=True):
        variant = f"{row.dtypes}, {row.partials} partials" if row.dtypes else row.configuration
        label = f"{row.kind} {variant}"
        if several_chips:
            label += f", {row.tiles} tiles of {row.target}"
        point = (row.cycles, position, getattr(row, measure))
        series.setdefault(label, {}).setdefault(row.operation, []).append(point)
    lines = []
    for operations, marker in zip(series.values(), itertools.cycle("os^Dv<>")):
        ranked = [sorted(points) for points in operations.values()]
        best = sorted(points[0][1:] for points in ranked)
        style = "-" if joined and len(dict(best)) == len(best) else ""
        lines += axes.plot(*zip(*best, strict=True), marker=marker, markersize=5, linestyle=style)
        if others := [point[1:] for points in ranked for point in points[1:]]:
            axes.plot(*zip(*others, strict=True), ".", color=lines[-1].get_color(), alpha=0.35)
    axes.legend(lines[:_MOST_IN_LEGEND], map(_plain, list(series)[:_MOST_IN_LEGEND]), fontsize=8)
    axes.set(ylabel=_label(measure), ylim=(0, None))
    axes.grid(alpha=0.3)
    if measure == "gflops" and not several_chips:
        percent: Any = (rows[0].gflops or 1) / (rows[0].peak_share or 1) / 100
        shares = axes.secondary_yaxis(
            "right", functions=(lambda rate: rate / percent, lambda share: share * percent)
        )
        shares.set_ylabel("% of peak")


def _bars(axes: Axes, rows: Sequence[Row], measure: str) -> None:
    colours = ["tab:blue" if row.best else "0.7" for row in rows]
    axes.barh(range(len(rows)), [getattr(row, measure) for row in rows], color=colours)
    axes.set_yticks(range(len(rows)), [_plain(row.dispatch[:90]) for row in rows], fontsize=7)
    axes.invert_yaxis()
    axes.set_xlabel(f"{_label(measure)} (each operation's best in blue)")
    axes.grid(axis="x", alpha=0.3)


def _label(measure: str) -> str:
    return "GFLOPS" if measure == "gflops" else "Cycles"


def _plain(text: str) -> str:
    """Escapes dollar signs, between which matplotlib would read mathematics."""
    return text.replace("$", r"\$")
