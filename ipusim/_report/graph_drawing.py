"""Gathers the data from which the HTML report's scripts draw, and compresses it."""

from __future__ import annotations

import base64
import json
import math
import zlib
from typing import Any

import numpy as np

from ipusim._report.graph_pictures import ACTIVITIES, CELL_BYTES, Pictures, Timeline
from ipusim._report.graph_summary import program_title
from ipusim._report.graph_totals import ProfileData, full_tiles
from ipusim._report.memory_categories import CATEGORIES

FULL_COLOUR = "#4b1d8f"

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
_EXCHANGES = {
    "DoExchange": "doExchange",
    "GlobalExchange": "globalExchange",
    "StreamCopy": "streamCopy",
}


def memory_colour(category: str) -> str:
    return _MEMORY_COLOURS.get(category, _OTHER_MEMORY)


def activities(simulation: ProfileData) -> list[tuple[str, str, str]]:
    """Returns the key of each activity, its name with its timing, and its colour."""
    timing = simulation["timing"] | {"copies": simulation["timing"]["compute"]}
    return [(key, f"{name} ({timing[key]})", colour) for key, (name, colour) in ACTIVITIES.items()]


def timeline_of_steps(graph: ProfileData, simulation: ProfileData) -> Timeline:
    """Returns what a saved profile can give: a bar for each step, in the row of its activity."""
    rows: list[tuple[int, ...]] = []
    for step in simulation["steps"]:
        if step["type"] == "Sync":
            continue
        activity = _EXCHANGES.get(step["type"])
        activity = activity or (
            "copies" if graph["computeSets"]["areCopies"][step["computeSet"]] else "compute"
        )
        row = list(ACTIVITIES).index(activity)
        rows.append((step["program"], len(rows), row, step["cyclesFrom"], step["cyclesTo"]))
    table = np.array(rows, np.int64).reshape(-1, 5)
    return Timeline(
        table[:, 0], table[:, 2], table[:, 1:], simulation["stepsOmitted"], by_tile=False
    )


def drawing_data(
    graph: ProfileData,
    simulation: ProfileData | None,
    timeline: Timeline | None,
    pictures: Pictures | None,
) -> str:
    data = {"target": graph["target"], "programs": list(map(program_title, graph["programs"]))}
    if simulation and timeline:
        data |= _timeline(graph, simulation, timeline)
    if "memory" in graph:
        data |= _memory(graph) | (_addresses(pictures) if pictures else {})
    return _packed(json.dumps(data, separators=(",", ":")).encode())


def _timeline(graph: ProfileData, simulation: ProfileData, timeline: Timeline) -> dict[str, Any]:
    step, row, start, end = timeline.bars.T
    return {
        "activities": activities(simulation),
        "cycles": simulation["cycles"],
        "byTile": simulation["byTile"],
        "stepPrograms": timeline.step_programs.tolist(),
        "stepActivities": timeline.step_activities.tolist(),
        "hasTiles": timeline.by_tile,
        "isWhole": not timeline.steps_omitted,
        # Differences between neighbours are mostly alike, and so compress well.
        "barChanges": [np.diff(c, prepend=0).tolist() for c in (step, row, start, end - start)],
        "repeats": [
            {**passes, "title": _repeat_title(graph["programs"], passes["program"])}
            for passes in simulation.get("passes", ())
        ],
    }


def _repeat_title(programs: list[ProfileData], index: int) -> str:
    """Names a Repeat by its count and its first named step, since it has no name of its own."""
    if index >= len(programs) or "count" not in programs[index]:
        return f"Repeat {index}"
    pending, seen = [index], set()
    while pending and "name" not in programs[pending[-1]] and pending[-1] not in seen:
        seen.add(pending[-1])
        pending += reversed(programs[pending.pop()].get("children", ()))
    first = programs[pending[-1]].get("name", "") if pending else ""
    return f"Repeat({programs[index]['count']:,}, {first}\u2026)"


def _memory(graph: ProfileData) -> dict[str, Any]:
    memory = graph["memory"]
    used = memory["byTile"]["total"]
    # Without the chip's floor plan, the tiles stand in rows.
    tiles = np.arange(min(graph["target"]["tilesPerIPU"], len(used)))
    down, across = np.divmod(tiles, max(math.isqrt(2 * len(tiles)), 16))
    return {
        "used": used,
        "floorPlan": [across.tolist(), down.tolist()],
        "fullTiles": [entry["tile"] for entry in full_tiles(graph)],
        "fullColour": FULL_COLOUR,
        "liveness": memory["liveness"],
    }


def _addresses(pictures: Pictures) -> dict[str, Any]:
    variables, named = np.unique(pictures.largest[0], return_inverse=True)
    return {
        "floorPlan": pictures.floor_plan.tolist(),
        "categories": [[title, memory_colour(name)] for name, title in CATEGORIES.items()],
        "memoryBase": pictures.memory_base,
        "interleavedBase": pictures.interleaved_base,
        "cellBytes": CELL_BYTES,
        "cells": _packed(pictures.cells.data),
        "names": [pictures.names[index] for index in variables.tolist()[: len(pictures.names)]],
        "largest": [named.reshape(len(pictures.cells), -1).tolist(), pictures.largest[1].tolist()],
    }


def _packed(data: bytes | memoryview) -> str:
    return base64.b64encode(zlib.compress(data)).decode()
