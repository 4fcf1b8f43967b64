"""`ipusim report`: shows the saved profiles of a graph, or compares those of two runs."""

from __future__ import annotations

import argparse

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._base.files import check_output, write_atomically
from ipusim._graph.profile.saved import SavedRun, blaming, load_runs
from ipusim._report import graph_comparison, graph_summary
from ipusim._report.findings import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "profiles",
        nargs="+",
        metavar="PROFILE",
        help="a graph profile, an execution profile, or a folder that autoReport wrote;"
        " those of a second run are compared with the first",
    )
    add("-o", "--html", metavar="FILE.html", help="write a page, and print only what --json asks")
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--depth",
        type=int,
        default=1,
        metavar="N",
        help="tell operations apart by the first N parts of their names (default 1)",
    )
    add = parser.add_argument_group("more of one run, as text").add_argument
    add("--steps", action="store_true", help="every step that was recorded")
    add("--liveness", action="store_true", help="the variables that are live at each step")
    add("--by-ipu", action="store_true", help="the memory of each IPU")


def run(arguments: argparse.Namespace) -> int:
    check_count(arguments.depth, "--depth", 1)
    runs = load_runs(arguments.profiles)
    files = list(dict.fromkeys(file for run in runs for file in run.files))
    if arguments.html is not None:
        check_output(arguments.html, inputs=files)
        if arguments.html.lower().endswith((".json", ".cbor")):
            raise UsageError(f"{arguments.html} is a name for a profile; end the page's in .html")
    with blaming(files):
        (_show if len(runs) == 1 else _compare)(arguments, *runs)
    return 0


def _show(arguments: argparse.Namespace, run: SavedRun) -> None:
    if arguments.html is not None:
        from ipusim._report.graph_page import page

        text = page(_name(run), run.graph, run.execution, depth=arguments.depth)
        write_atomically(arguments.html, text)
    if arguments.json:
        print_json(runs=[_figures(run, arguments.depth)])
    elif arguments.html is None:
        text = graph_summary.summary(
            run.graph,
            run.execution,
            steps=arguments.steps,
            liveness=arguments.liveness,
            by_ipu=arguments.by_ipu,
            depth=arguments.depth,
        )
        graph_summary.show(text, None, None)


def _compare(arguments: argparse.Namespace, before: SavedRun, after: SavedRun) -> None:
    figures = [_figures(run, arguments.depth) for run in (before, after)]
    names, changes = (_name(before), _name(after)), graph_comparison.compare(*figures)
    if arguments.html is not None:
        from ipusim._report.graph_page import comparison_page

        write_atomically(arguments.html, comparison_page(names, changes))
    if arguments.json:
        rows = {key: [change._asdict() for change in rows] for key, rows in changes.items()}
        print_json(runs=figures, changes=rows)
    elif arguments.html is None:
        graph_summary.show(graph_comparison.comparison_text(names, changes), None, None)


def _figures(run: SavedRun, depth: int) -> dict[str, object]:
    with blaming(run.files):
        return {"files": run.files, **graph_comparison.figures(run.graph, run.execution, depth)}


def _name(run: SavedRun) -> str:
    return " and ".join(run.files)
