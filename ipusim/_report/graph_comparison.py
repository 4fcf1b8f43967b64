"""Reduces a graph's profiles to their figures, and compares those of two runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ipusim._base.tables import TextTable
from ipusim._base.text import printable
from ipusim._report import graph_totals as totals
from ipusim._report.graph_pictures import ACTIVITIES
from ipusim._report.graph_totals import ProfileData
from ipusim._report.memory_categories import CATEGORIES

_SLOWEST_VERTICES = 100
_SHOWN_CHANGES = 20
_HEADLINES = {
    "cycles": "Cycles",
    "nanoseconds": "Nanoseconds",
    "flops": "FLOPs",
    "flopsPerSecond": "FLOP/s",
    "vertices": "Vertices",
    "bytes": "Bytes on all tiles",
    "fullestTileBytes": "Bytes on the fullest tile, with gaps",
}
TITLES = {
    "totals": "Totals",
    "tileCycles": "Tile cycles by activity",
    "operations": "Cycles by operation",
    "vertexTypes": "Tile cycles by vertex type",
    "insertedCopies": "Bytes of inserted copies",
    "memory": "Bytes by category",
}


class Change(NamedTuple):
    """A figure is None in a run that has no such row."""

    name: str
    before: int | None
    after: int | None

    @property
    def difference(self) -> int:
        return (self.after or 0) - (self.before or 0)

    @property
    def largest(self) -> int:
        return max(self.before or 0, self.after or 0)

    def cells(self) -> list[str]:
        """Returns the name, the two figures, and their difference as a number and a share."""
        sides = ["-" if side is None else f"{side:,}" for side in (self.before, self.after)]
        if not self.difference:
            return [self.name, *sides, "0", ""]
        share = f"{self.difference / self.before:+.1%}" if self.before else "new"
        return [self.name, *sides, f"{self.difference:+,}", "gone" if self.after is None else share]


def figures(graph: ProfileData, execution: ProfileData | None, depth: int) -> ProfileData:
    """Returns the totals of a run, with no key for what its profiles do not tell."""
    found: ProfileData = {}
    if execution:
        simulation = execution["simulation"]
        found |= {key: simulation[key] for key in _HEADLINES if key in simulation}
        if clock_hz := graph["target"].get("clockFrequency"):
            found["nanoseconds"] = simulation["cycles"] / clock_hz * 1e9
        found["tileCycles"] = {key: sum(simulation["byTile"][key]) for key in ACTIVITIES}
        found["timing"] = simulation["timing"]
        found["operations"] = totals.operations(graph, execution, depth)
    if execution and "vertexTypes" in graph:
        found["vertexTypes"] = totals.vertex_types(graph, execution)
        found["slowestVertices"] = totals.slowest_vertices(graph, execution, _SLOWEST_VERTICES)
    if "graph" in graph:
        found["vertices"] = graph["graph"]["numVertices"]
    # The release that added this key also began to record the causes of copies.
    if "vertices" in graph:
        found["insertedCopies"] = totals.inserted_copies(graph, execution)
    if memory := graph.get("memory"):
        found["bytes"] = sum(memory["byTile"]["total"])
        found["fullestTileBytes"] = max(memory["byTile"]["totalIncludingGaps"])
        found["memory"] = {name: sum(used["total"]) for name, used in memory["byCategory"].items()}
        found["outOfMemory"] = totals.full_tiles(graph)
    return found


def compare(before: ProfileData, after: ProfileData) -> dict[str, list[Change]]:
    """Compares the `figures` that two runs both have. The largest changes come first."""
    old, new = dict(_sections(before)), dict(_sections(after))
    changes = {}
    for key in filter(new.__contains__, old):
        rows = [
            Change(name, old[key].get(name), new[key].get(name)) for name in old[key] | new[key]
        ]
        if key == "totals":
            changes[key] = [row for row in rows if None not in row]
        else:
            rows = [row for row in rows if row.before or row.after]
            changes[key] = sorted(rows, key=lambda row: -abs(row.difference))
    return {key: rows for key, rows in changes.items() if rows}


def comparison_text(names: tuple[str, str], changes: dict[str, list[Change]]) -> str:
    lines = [printable(f"Before: {names[0]}"), printable(f"After:  {names[1]}")]
    for key, rows in changes.items():
        shown = [row.cells() for row in rows[:_SHOWN_CHANGES]]
        table = TextTable(("", "Before", "After", "Change", ""), shown, left=(0,))
        lines += ["", f"{TITLES[key]}:", *table.lines("  ")]
        if len(rows) > len(shown):
            lines.append(f"  ... and {len(rows) - len(shown):,} smaller changes")
    return "\n".join(lines) + "\n"


def _sections(run: ProfileData) -> Iterator[tuple[str, dict[str, int]]]:
    headlines = {title: round(run[key]) for key, title in _HEADLINES.items() if key in run}
    if "outOfMemory" in run:
        headlines["Tiles out of memory"] = len(run["outOfMemory"])
    yield "totals", headlines
    if "tileCycles" in run:
        yield "tileCycles", {ACTIVITIES[key].name: n for key, n in run["tileCycles"].items()}
        yield "operations", {row["name"]: row["cycles"] for row in run["operations"]}
    if "vertexTypes" in run:
        yield "vertexTypes", {row["name"]: row["tileCycles"] for row in run["vertexTypes"]}
    if "insertedCopies" in run:
        copied: Counter[str] = Counter()
        for step in run["insertedCopies"]:
            for cause in step["causes"]:
                why = ", ".join(filter(None, (cause["field"], cause["rule"])))
                copied[f"{step['name']} ({why})"] += cause["bytes"]
        yield "insertedCopies", dict(copied)
    if "memory" in run:
        yield "memory", {CATEGORIES.get(name, name): n for name, n in run["memory"].items()}
