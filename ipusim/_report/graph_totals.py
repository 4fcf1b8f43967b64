"""Totals a graph's profiles by operation, vertex type, vertex, inserted copy and full tile.

A saved profile may be from a release that knew fewer keys. What needs those is then empty.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

ProfileData = dict[str, Any]


def operation_totals(
    programs: Sequence[ProfileData],
    are_copies: Sequence[bool],
    execution: ProfileData,
    depth: int = 1,
) -> list[ProfileData]:
    """Adds up the steps whose names agree in their first `depth` parts, the longest first.

    A step counts for the cycles of its slowest tile.
    """
    flops = execution.get("computeSetFlops")
    zeros = {"cycles": 0, "compute": 0, "copies": 0, "exchange": 0}
    zeros |= {} if flops is None else {"flops": 0}
    totals: dict[str, ProfileData] = {}
    for row in execution["simulation"]["byProgram"]:
        program = programs[row["program"]]
        if not row["tileCycles"]:
            continue
        name = _operation_of(program, depth)
        total, activity = totals.setdefault(name, {"name": name, **zeros}), "exchange"
        if (compute_set := program.get("computeSet")) is not None:
            activity = "copies" if are_copies[compute_set] else "compute"
            if flops is not None:
                total["flops"] += flops[compute_set]
        total["cycles"] += row["slowestTileCycles"]
        total[activity] += row["slowestTileCycles"]
    return sorted(totals.values(), key=lambda total: -total["cycles"])


def operations(graph: ProfileData, execution: ProfileData, depth: int = 1) -> list[ProfileData]:
    """Returns `operation_totals`, which a profile holds already for a depth of 1."""
    stored: list[ProfileData] | None = execution["simulation"].get("byOperation")
    if stored is not None and depth == 1:
        return stored
    return operation_totals(graph["programs"], graph["computeSets"]["areCopies"], execution, depth)


def types_in(
    graph: ProfileData, execution: ProfileData, compute_set: int
) -> Iterator[tuple[str, int, int]]:
    """Yields the name, the vertices and the tile cycles of each vertex type in a compute set."""
    if "vertexTypes" not in graph:
        return
    sets, cycles = graph["computeSets"], execution["computeSetCyclesByVertexType"][compute_set]
    names = [graph["vertexTypes"]["names"][kind] for kind in sets["vertexTypes"][compute_set]]
    yield from zip(names, sets["vertexCounts"][compute_set], cycles, strict=True)


def vertex_types(graph: ProfileData, execution: ProfileData) -> list[ProfileData]:
    """Lists the vertex types that ran, the longest first."""
    totals: dict[str, ProfileData] = {}
    for compute_set in range(len(execution["computeSetRuns"])):
        for name, vertices, cycles in types_in(graph, execution, compute_set):
            total = totals.setdefault(name, {"name": name, "vertices": 0, "tileCycles": 0})
            total["vertices"] += vertices
            total["tileCycles"] += cycles
    ran = (total for total in totals.values() if total["tileCycles"])
    return sorted(ran, key=lambda total: -total["tileCycles"])


def slowest_vertices(graph: ProfileData, execution: ProfileData, most: int) -> list[ProfileData]:
    """Lists the slowest vertex of the longest compute sets, with its cycles in a mean run."""
    if "vertices" not in graph or "computeSetCyclesByVertex" not in execution:
        return []
    sets, vertices, rows = graph["computeSets"], graph["vertices"], []
    totals, runs = execution["computeSetCyclesByVertex"], execution["computeSetRuns"]
    own = (index for index, count in enumerate(runs) if count and not sets["areCopies"][index])
    for index in heapq.nlargest(most, own, key=lambda index: max(totals[index])):
        cycles = totals[index]
        slowest = cycles.index(max(cycles))
        rows.append(
            {
                "computeSet": sets["names"][index],
                "vertex": vertices["numbers"][index][slowest],
                "vertexType": graph["vertexTypes"]["names"][vertices["types"][index][slowest]],
                "tile": vertices["tiles"][index][slowest],
                "cycles": round(cycles[slowest] / runs[index]),
                "meanCycles": round(sum(cycles) / len(cycles) / runs[index]),
                "timing": execution["computeSetVertexTiming"][index],
            }
        )
    return rows


def inserted_copies(graph: ProfileData, execution: ProfileData | None) -> list[ProfileData]:
    """Lists the steps that the compiler inserted, with their causes, the costliest first."""
    by_program = execution["simulation"]["byProgram"] if execution else ()
    cycles = {row["program"]: row["slowestTileCycles"] for row in by_program}
    steps = [
        {"name": program["name"], "cycles": cycles.get(index, 0), "causes": program["causes"]}
        for index, program in enumerate(graph["programs"])
        if program.get("causes")
    ]
    return sorted(steps, key=lambda step: (-step["cycles"], -step["causes"][0]["bytes"]))


def full_tiles(graph: ProfileData) -> list[ProfileData]:
    """Lists every tile that is out of memory, the fullest first. Its `bytes` include gaps."""
    memory, capacity = graph["memory"], graph["target"]["bytesPerTile"]
    needed = memory["byTile"]["totalIncludingGaps"]
    listed = memory.get("outOfMemory") or [
        {"tile": tile, "variables": []} for tile, size in enumerate(needed) if size > capacity
    ]
    tiles = [{**entry, "bytes": needed[entry["tile"]]} for entry in listed]
    return sorted(tiles, key=lambda entry: -entry["bytes"])


def _operation_of(program: ProfileData, depth: int) -> str:
    name = str(program.get("name", program["type"]))
    # A Copy with no name is called after its tensors, whose own names may have several parts.
    if name.startswith("Copy ") and " to " in name:
        return name.rpartition("/")[0]
    return "/".join(name.split("/")[:depth])
