"""`ipusim peak-flops`: the AMP matmul sweep."""

from __future__ import annotations

import argparse
import json
import sys

from ipusim._cli.ranges import sizes
from ipusim._report.figures import new_figure, save_figure
from ipusim._report.peak_flops import plot_peak_flops, print_peak_flops
from ipusim._report.progress import progress_bar

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sizes",
        type=sizes,
        default="16:2048:16",
        help="rows on each tile: numbers or first:last:step, between commas (%(default)s)",
    )
    parser.add_argument("--tiles", type=int, metavar="N", help="how many tiles run (all)")
    parser.add_argument("--target", default="ipu2", help="ipu2, gc200 or ipu21 (%(default)s)")
    parser.add_argument("--threads", type=int, metavar="N", help="host threads (one for each core)")
    parser.add_argument("--plot", metavar="FILE", help="draw the curves, as .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    from ipusim._sweep.peak_flops import peak_flops

    figure = None if arguments.plot is None else new_figure(arguments.plot)
    with progress_bar("Simulating", sum(arguments.sizes)) as advance:
        sweep = peak_flops(
            arguments.sizes,
            tiles=arguments.tiles,
            target=arguments.target,
            threads=arguments.threads,
            advance=advance,
        )
    if arguments.json:
        rows = [
            {**row._asdict(), "silicon_tflops": sweep.silicon_tflops.get(row.n)}
            for row in sweep.rows
        ]
        chip = {key: getattr(sweep, key) for key in ("target", "tiles", "clock_hz", "peak_tflops")}
        print(json.dumps({"version": JSON_VERSION, **chip, "rows": rows}, indent=2))
    else:
        print_peak_flops(sweep)
    if figure is not None:
        plot_peak_flops(sweep, figure)
        save_figure(figure, arguments.plot)
    wrong = [str(row.n) for row in sweep.rows if not row.verified]
    if wrong:
        print(f"ipusim: error: differs from NumPy at N = {', '.join(wrong)}", file=sys.stderr)
    return 1 if wrong else 0
