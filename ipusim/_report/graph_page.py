"""The HTML report of a graph: one page, with its data compressed inside it."""

from __future__ import annotations

import base64
import json
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ipusim._report.graph_pictures import ACTIVITIES, CELL_BYTES, Pictures
from ipusim._report.graph_summary import ProfileData, live_at, microseconds, program_title
from ipusim._report.memory_categories import CATEGORIES

_TABLE_ROWS = 15
_WAITED_ROWS = 5
_MEMORY_COLOURS = {
    "variable": "#0072b2",
    "constant": "#56b4e9",
    "message": "#e69f00",
    "globalMessage": "#d04a00",
    "hostMessage": "#b565a7",
    "outputEdge": "#f0d442",
    "rearrangement": "#56c4a9",
    "stack": "#8c6d4f",
    "vertexInstanceState": "#e88fb4",
    "copyDescriptor": "#6b4fbb",
    "controlCode": "#30343b",
    "vertexCode": "#757d8a",
    "internalExchangeCode": "#b3261e",
}
_OTHER_MEMORY = "#8fae3c"
_EXCHANGE_NOTES = {
    "executed": "So are exchanges on a chip.",
    "scheduled": "Exchanges on a chip follow the schedule of their instructions.",
    "modelled": "Exchanges on a chip are modelled.",
}


def page(title: str, graph: ProfileData, execution: ProfileData, pictures: Pictures) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, percent="{:.1%}".format)
    simulation, target, memory = execution["simulation"], graph["target"], graph["memory"]
    by_tile, liveness = simulation["byTile"], memory["liveness"]
    tile_cycles = max(simulation["cycles"] * target["numTiles"], 1)
    used = memory["byTile"]["totalIncludingGaps"]
    peak = max(enumerate(liveness["steps"]), key=lambda step: step[1]["bytes"], default=None)
    return environment.get_template("graph.html").render(
        title=title,
        graph=graph,
        simulation=simulation,
        microseconds=microseconds(simulation["cycles"], target),
        activities=[
            (name, colour, sum(by_tile[key]) / tile_cycles)
            for key, name, colour in _activities(simulation)
        ],
        exchange_note=_EXCHANGE_NOTES.get(simulation["timing"]["doExchange"], ""),
        steps_drawn=len(pictures.step_programs),
        steps_run=pictures.steps_run,
        waited_for=_waited_for(graph, simulation),
        costliest=_longest(graph, simulation),
        fullest=used.index(max(used)),
        categories=[
            (CATEGORIES[name], _memory_colour(name), sum(regions["total"]), max(regions["total"]))
            for name, regions in memory["byCategory"].items()
            if any(regions["total"])
        ],
        peak=peak and program_title(graph["programs"][peak[1]["program"]]),
        live_at_peak=live_at(liveness, peak[0])[:_TABLE_ROWS] if peak else [],
        always_live=Counter(liveness["alwaysLive"]["variables"]).most_common(_TABLE_ROWS),
        data=_packed(_drawing_data(graph, simulation, pictures)),
    )


def _activities(simulation: ProfileData) -> list[tuple[str, str, str]]:
    timing = simulation["timing"]["doExchange"]
    return [(key, title.format(timing), colour) for key, (title, colour) in ACTIVITIES.items()]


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


def _longest(graph: ProfileData, simulation: ProfileData) -> list[ProfileData]:
    rows = [row for row in simulation["byProgram"] if row["tileCycles"]]
    rows.sort(key=lambda row: -row["slowestTileCycles"])
    return [{**row, "program": graph["programs"][row["program"]]} for row in rows[:_TABLE_ROWS]]


def _memory_colour(category: str) -> str:
    return _MEMORY_COLOURS.get(category, _OTHER_MEMORY)


def _drawing_data(
    graph: ProfileData, simulation: ProfileData, pictures: Pictures
) -> dict[str, Any]:
    step, tile, start, end = pictures.bars.T
    variables, named = np.unique(pictures.largest[0], return_inverse=True)
    return {
        "target": graph["target"],
        "programs": [program_title(program) for program in graph["programs"]],
        "activities": _activities(simulation),
        "cycles": simulation["cycles"],
        "byTile": simulation["byTile"],
        "stepPrograms": pictures.step_programs.tolist(),
        "stepActivities": pictures.step_activities.tolist(),
        "isWhole": len(pictures.step_programs) == pictures.steps_run,
        # Differences between neighbours are mostly alike, and so compress well.
        "barChanges": [np.diff(c, prepend=0).tolist() for c in (step, tile, start, end - start)],
        "floorPlan": pictures.floor_plan.tolist(),
        "used": graph["memory"]["byTile"]["total"],
        "categories": [[title, _memory_colour(name)] for name, title in CATEGORIES.items()],
        "memoryBase": pictures.memory_base,
        "interleavedBase": pictures.interleaved_base,
        "cellBytes": CELL_BYTES,
        "cells": (pictures.cells + ord("A")).tobytes().decode(),
        "names": [pictures.names[index] for index in variables.tolist()[: len(pictures.names)]],
        "largest": [named.reshape(len(pictures.cells), -1).tolist(), pictures.largest[1].tolist()],
        "liveness": graph["memory"]["liveness"],
    }


def _packed(data: dict[str, Any]) -> str:
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()
