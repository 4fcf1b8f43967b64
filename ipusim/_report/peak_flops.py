"""The table and the plot of the AMP matmul sweep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ipusim._base.tables import TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PeakFlopsRow(NamedTuple):
    n: int
    cycles: int
    tflops: float
    verified: bool


class PeakFlops(NamedTuple):
    target: str
    tiles: int
    clock_hz: float
    peak_tflops: float
    rows: Sequence[PeakFlopsRow]
    silicon_tflops: dict[int, float]  # by N, at this tile count and clock
    is_fp8: bool = False


def print_peak_flops(sweep: PeakFlops) -> None:
    print(_title(sweep), end="\n\n")
    table = TextTable(
        ["N", "cycles", "TFLOPS", "of peak", "silicon TFLOPS", "against NumPy"],
        [
            [
                str(row.n),
                str(row.cycles),
                _figure(row.tflops),
                f"{row.tflops / sweep.peak_tflops:.1%}",
                _figure(sweep.silicon_tflops[row.n]) if row.n in sweep.silicon_tflops else "-",
                "equal" if row.verified else "DIFFERS",
            ]
            for row in sweep.rows
        ],
    )
    print(table.text())
    best = max(sweep.rows, key=lambda row: row.tflops)
    peak = _figure(sweep.peak_tflops)
    print(f"\nBest: {_figure(best.tflops)} TFLOPS at N = {best.n}, of a peak of {peak}.")
    print(_note(sweep))


def plot_peak_flops(sweep: PeakFlops, figure: Figure) -> None:
    rows = sorted(sweep.rows)
    silicon = {n: tflops for n, tflops in sweep.silicon_tflops.items() if n <= rows[-1].n}
    axes = figure.subplots()
    peak = f"Peak, {_figure(sweep.peak_tflops)} TFLOPS"
    axes.axhline(sweep.peak_tflops, color="0.3", linestyle=":", label=peak)
    axes.plot(
        [row.n for row in rows],
        [row.tflops for row in rows],
        marker="o",
        markersize=3,
        linewidth=1,
        label="ipusim, running its own kernel",
    )
    if sweep.silicon_tflops:
        axes.plot(
            list(silicon),
            list(silicon.values()),
            linestyle="--",
            label="Silicon, running Graphcore's kernel",
        )
    axes.set(title=_title(sweep), xlabel="N (rows on each tile)", ylabel="TFLOPS")
    axes.set(xlim=(0, rows[-1].n * 1.02), ylim=(0, sweep.peak_tflops * 1.06))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.supxlabel(_note(sweep), fontsize="small")


def _note(sweep: PeakFlops) -> str:
    if sweep.is_fp8:
        return "No measurement of FP8 on silicon was found."
    return "The silicon ran Graphcore's ConvPartial1x1Out kernel; ipusim runs its own."


def _title(sweep: PeakFlops) -> str:
    tiles = "1 tile" if sweep.tiles == 1 else f"each of {sweep.tiles:,} tiles"
    product = "FP8 [N,32] @ [32,16]" if sweep.is_fp8 else "f16 [N,16] @ [16,16]"
    return f"{product} on {tiles} ({sweep.target}, {sweep.clock_hz / 1e9:g} GHz)"


def _figure(tflops: float) -> str:
    return f"{tflops:.1f}" if tflops >= 10 else f"{tflops:#.3g}"
