"""The HTML report of a graph, and the comparison of two: each one page that needs nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ipusim._base.tables import TextTable
from ipusim._report import graph_drawing as drawing
from ipusim._report import graph_tables as tables
from ipusim._report import graph_totals as totals
from ipusim._report.graph_comparison import TITLES, Change
from ipusim._report.graph_pictures import Pictures, Timeline
from ipusim._report.graph_summary import live_at, microseconds, program_title
from ipusim._report.graph_totals import ProfileData
from ipusim._report.memory_categories import CATEGORIES

_VERSION = 1
_TABLE_ROWS = 15
_SCROLLED_ROWS = 200
_WAITED_ROWS = 5
_EXCHANGE_NOTES = {
    "executed": "So are exchanges on a chip.",
    "scheduled": "Exchanges on a chip follow the schedule of their instructions.",
    "modelled": "Exchanges on a chip are modelled.",
}


def page(
    title: str,
    graph: ProfileData,
    execution: ProfileData | None,
    pictures: Pictures | None = None,
    *,
    depth: int = 1,
) -> str:
    """Returns the report. Saved profiles have no `pictures`, and are drawn more coarsely."""
    run = simulation = timeline = None
    if execution and execution["simulation"]["byProgram"]:
        simulation = execution["simulation"]
        timeline = pictures.timeline if pictures else drawing.timeline_of_steps(graph, simulation)
        run = _run(graph, execution, timeline, depth)
    copies = totals.inserted_copies(graph, execution)[:_SCROLLED_ROWS]
    return _render(
        "graph.html",
        title=title,
        graph=graph,
        run=run,
        memory=_memory(graph) if "memory" in graph else None,
        copies=tables.copies_table(copies, simulation["cycles"] if simulation else 0),
        copy_rules=tables.rules_of(copies),
        has_pictures=pictures is not None,
        uncounted_flops=tables.UNCOUNTED_FLOPS,
        full_colour=drawing.FULL_COLOUR,
        data=drawing.drawing_data(graph, simulation, timeline, pictures),
    )


def comparison_page(names: tuple[str, str], changes: dict[str, list[Change]]) -> str:
    title = "Two graph profiles compared"
    return _render("comparison.html", title=title, names=names, changes=changes, titles=TITLES)


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, percent="{:.1%}".format)
    try:
        return environment.get_template(template).render(version=_VERSION, **values)
    except jinja2.UndefinedError as error:  # A saved profile lacks a key.
        raise ValueError(error.message) from None


def _run(
    graph: ProfileData, execution: ProfileData, timeline: Timeline, depth: int
) -> dict[str, Any]:
    simulation, target = execution["simulation"], graph["target"]
    cycles, clock_hz = simulation["cycles"], target.get("clockFrequency")
    tile_cycles = max(cycles * target["numTiles"], 1)
    operations = totals.operations(graph, execution, depth)[:_SCROLLED_ROWS]
    vertices = totals.slowest_vertices(graph, execution, _SCROLLED_ROWS)
    return {
        "cycles": cycles,
        "microseconds": clock_hz and microseconds(cycles, target),
        "flop_rate": "flops" in simulation and tables.flop_rate(simulation["flopsPerSecond"]),
        "exchange_note": _EXCHANGE_NOTES.get(simulation["timing"]["doExchange"], ""),
        "activities": [
            (name, colour, sum(simulation["byTile"][key]) / tile_cycles)
            for key, name, colour in drawing.activities(simulation)
        ],
        "steps_drawn": len(timeline.step_programs),
        "steps": len(timeline.step_programs) + timeline.steps_omitted,
        "operations": tables.operations_table(operations, cycles, clock_hz),
        "waited_for": _waited_for(graph, simulation),
        "longest": _longest(graph, simulation),
        "vertex_types": tables.vertex_types_table(totals.vertex_types(graph, execution)),
        "vertices": tables.vertices_table(vertices),
        "vertices_caveat": tables.vertices_caveat(vertices),
    }


def _waited_for(graph: ProfileData, simulation: ProfileData) -> list[ProfileData]:
    waited = np.array(simulation["byTile"]["waitedFor"])
    rows = []
    for tile in np.argsort(-waited, kind="stable")[:_WAITED_ROWS].tolist():
        program = simulation["byTile"]["lagsIn"][tile]
        if waited[tile]:
            rows.append(
                {
                    "tile": tile,
                    "syncs": simulation["byTile"]["lastAtSync"][tile],
                    "cycles": int(waited[tile]),
                    "share": waited[tile] / waited.sum(),
                    "step": program_title(graph["programs"][program]) if program >= 0 else "",
                }
            )
    return rows


def _longest(graph: ProfileData, simulation: ProfileData) -> TextTable:
    busy = (row for row in simulation["byProgram"] if row["tileCycles"])
    rows = []
    for row in sorted(busy, key=lambda row: -row["slowestTileCycles"])[:_TABLE_ROWS]:
        program, cycles = graph["programs"][row["program"]], row["slowestTileCycles"]
        # The first release gave no timing here, and modelled all but the compute sets.
        timing = row.get("timing", "executed" if "computeSet" in program else "modelled")
        words = program.get("name", ""), program["type"], timing
        counts = f"{row['runs']:,}", f"{row['activeTiles']:,}"
        balance = row["tileCycles"] / row["activeTiles"] / cycles
        rows.append((*words, *counts, f"{balance:.1%}", str(row["slowestTile"]), f"{cycles:,}"))
    figures = "Runs", "Active tiles", "Active tile balance", "Slowest tile", "Its cycles"
    return TextTable(("Step", "Type", "Timing", *figures), rows, left=(0, 1, 2))


def _memory(graph: ProfileData) -> dict[str, Any]:
    memory, capacity = graph["memory"], graph["target"]["bytesPerTile"]
    used, liveness = memory["byTile"]["totalIncludingGaps"], memory["liveness"]
    peak = max(enumerate(liveness["steps"]), key=lambda step: step[1]["bytes"], default=None)
    live_at_peak = live_at(liveness, peak[0])[:_TABLE_ROWS] if peak else []
    always_live = Counter(liveness["alwaysLive"]["variables"]).most_common(_TABLE_ROWS)
    return {
        "fullest": used.index(max(used)),
        "fullest_share": max(used) / capacity,
        "full_tiles": tables.full_tiles_table(totals.full_tiles(graph), capacity),
        "caveat": tables.memory_caveat(memory),
        "categories": [
            (CATEGORIES[name], drawing.memory_colour(name), sum(used["total"]), max(used["total"]))
            for name, used in memory["byCategory"].items()
            if any(used["total"])
        ],
        "peak": peak and program_title(graph["programs"][peak[1]["program"]]),
        "live_at_peak": _variables("Largest variables live at the peak", live_at_peak),
        "always_live": _variables("Largest always-live variables", always_live),
    }


def _variables(caption: str, sizes: Iterable[tuple[str, int]]) -> TextTable:
    return TextTable((caption, "Bytes"), [(name, f"{size:,}") for name, size in sizes], left=(0,))
