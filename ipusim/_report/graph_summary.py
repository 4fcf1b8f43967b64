"""The printed summary of a graph's profiles, laid out as Poplar's is."""

from __future__ import annotations

import os
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TextIO

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._base.tables import TextTable
from ipusim._base.text import printable, write_escaped
from ipusim._report import graph_tables as tables
from ipusim._report import graph_totals as totals
from ipusim._report.graph_totals import ProfileData
from ipusim._report.memory_categories import CATEGORIES

Lines = Iterator[str]

_REGIONS = {
    "nonInterleaved": "Non-interleaved",
    "interleaved": "Interleaved",
    "overflowed": "Overflowed",
}
_HISTOGRAM_ROWS, _HISTOGRAM_WIDTH = 20, 40
_LIVE_VARIABLES = 20
_DEEPEST_INDENT = 40
_LISTED_ROWS, _LISTED_TILES = 15, 5
_PROSE_WIDTH = 96


def summary(
    graph: ProfileData,
    execution: ProfileData | None,
    *,
    steps: bool = False,
    liveness: bool = False,
    optimizations: bool = False,
    by_ipu: bool = False,
    depth: int = 1,
) -> str:
    """Returns the sections that the profiles can fill. `depth` is that of `operation_totals`."""
    sections = [_target(graph["target"]), _graph(graph["graph"])] if "graph" in graph else []
    if optimizations:
        details = ((f"{key}:", f"{value:,g}") for key, value in graph["optimizationInfo"].items())
        sections.append(_section("Optimizations:", _table(details)))
    if "memory" in graph:
        sections.append(_section("Memory Usage:", _memory(graph, by_ipu, liveness)))
    if copies := totals.inserted_copies(graph, execution):
        cycles = execution["simulation"]["cycles"] if execution else 0
        sections.append(_section("Inserted Copies:", _copies(copies, cycles)))
    if execution and execution["simulation"]["byProgram"]:
        sections.append(_section("Execution:", _execution(graph, execution, depth)))
        if steps:
            sections.append(_section("Steps", _steps(graph, execution)))
    # Users' names must not move the cursor or break a line.
    text = "\n\n".join("\n".join(map(printable, section)) for section in sections)
    return text + "\n"


def show(text: str, file: TextIO | None, colours: bool | None) -> None:
    file = sys.stdout if file is None else file
    if colours is None:
        colours = file.isatty() and not os.environ.get("NO_COLOR")
    forced = os.environ.get("CLICOLOR_FORCE") == "1"
    if forced or (colours and os.environ.get("CLICOLOR") != "0"):
        text = re.sub(r"(?m)^\S.*", "\x1b[1;36m\\g<0>\x1b[0m", text)
    write_escaped(file, text)


def program_title(program: ProfileData) -> str:
    return f"{program['type']}: {program['name']}" if "name" in program else str(program["type"])


def microseconds(cycles: int, target: ProfileData) -> float:
    return float(cycles / target["clockFrequency"] * 1e6)


def live_at(liveness: ProfileData, step: int) -> list[tuple[str, int]]:
    """Lists the variables that are live at a step but not always, with sizes, largest first."""
    sizes: Counter[str] = Counter()
    for variable in liveness["variables"]:
        if variable["firstStep"] <= step <= variable["lastStep"]:
            sizes[variable["name"]] += variable["bytes"]
    return sizes.most_common()


def _target(target: ProfileData) -> Lines:
    replicas = target["numReplicas"]
    rows = {
        "Number of IPUs:": f"{target['numIPUs']:,}",
        "Tiles per IPU:": f"{target['tilesPerIPU']:,}",
        "Total Tiles:": f"{target['numTiles']:,}",
        "Memory Per-Tile:": f"{target['bytesPerTile'] / 2**10:,.1f} kB",
        "Total Memory:": f"{target['totalMemory'] / 2**20:,.1f} MB",
        "Clock Speed (approx):": f"{target['clockFrequency'] / 1e6:,.1f} MHz",
        "Number of Replicas:": f"{replicas:,}",
        "IPUs per Replica:": f"{target['numIPUs'] / replicas:,g}",
        "Tiles per Replica:": f"{target['numTiles'] // replicas:,}",
        "Memory per Replica:": f"{target['totalMemory'] / replicas / 2**20:,.1f} MB",
    }
    return _section("Target:", (f"{label:24}{value}" for label, value in rows.items()))


def _graph(graph: ProfileData) -> Lines:
    keys = {"vertices": "numVertices", "edges": "numEdges", "variables": "numVars"}
    keys["compute sets"] = "numComputeSets"
    rows = ((f"Number of {noun}:", f"{graph[key]:,}") for noun, key in keys.items())
    return _section("Graph:", _table(rows))


def _memory(graph: ProfileData, by_ipu: bool, liveness: bool) -> Lines:
    memory, target = graph["memory"], graph["target"]
    by_tile = memory["byTile"]
    total = sum(by_tile["total"])
    alone, shared = (_by_type(memory, key) for key in ("nonOverlapped", "overlapped"))
    yield "Total:"
    yield from _sizes(
        [
            ("  Including Gaps:", sum(by_tile["totalIncludingGaps"])),
            ("  Excluding Gaps:", None),
            ("    By Memory Region:", None),
            *((f"      {title}:", sum(by_tile[region])) for region, title in _REGIONS.items()),
            ("    Total:", total),
            ("    By Data Type:", None),
            ("      Not Overlapped", None),
            *((f"          {title}:", size) for title, size in alone.items()),
            ("        Total:", sum(alone.values())),
            ("      Overlapped", None),
            *((f"          {title}:", size) for title, size in shared.items()),
            ("        Total:", sum(shared.values())),
            ("        Total After Overlapping:", total - sum(alone.values())),
        ]
    )
    yield from _indent(_vertex_data(graph), 4)
    if by_ipu:
        tiles, used = target["tilesPerIPU"], by_tile["total"]
        chips = enumerate(sum(used[first : first + tiles]) for first in range(0, len(used), tiles))
        yield from _section("By IPU (Excluding Gaps):", _sizes((f"IPU {i}:", n) for i, n in chips))
    yield from _section("By Tile (Excluding Gaps):", _tiles(by_tile))
    yield from _indent(_full_tiles(graph))
    if liveness:
        yield from _section("Variable Storage Liveness: All tiles", _liveness(graph))


def _by_type(memory: ProfileData, overlap: str) -> dict[str, int]:
    sizes = {
        CATEGORIES[name]: sum(sum(regions[region][overlap]) for region in _REGIONS)
        for name, regions in memory["byCategory"].items()
    }
    return {title: size for title, size in sizes.items() if size}


def _vertex_data(graph: ProfileData) -> Lines:
    by_type = graph["memory"]["byVertexType"]
    keys = {
        "Internal vertex state:": "vertexDataBytes",
        "Edge pointers:": "edgePtrBytes",
        "Copy pointers:": "copyPtrBytes",
        "Padding:": "paddingBytes",
        "Descriptors:": "descriptorBytes",
    }
    sizes = {title: sum(map(sum, by_type[key])) for title, key in keys.items()}
    types = zip(graph["vertexTypes"]["names"], map(sum, by_type["totalBytes"]), strict=True)
    yield f"Vertex Data ({sum(sizes.values()):,}B):"
    yield from _indent(_section("By Category:", _sizes(sizes.items())))
    yield from _indent(_section("By Type:", _sizes(sorted(types, key=lambda row: -row[1]))))


def _tiles(by_tile: ProfileData) -> Lines:
    kilobytes = np.array(by_tile["total"]) // 1024
    low = int(kilobytes.min())
    step = int(kilobytes.max() - low) // _HISTOGRAM_ROWS + 1
    counts = np.bincount((kilobytes - low) // step).tolist()
    yield f"Range (KB) {'Histogram (Excluding Gaps)':{_HISTOGRAM_WIDTH}} Count (tiles)"
    for row, count in enumerate(counts):
        bar = "*" * ceil_div(count * _HISTOGRAM_WIDTH, max(counts))
        first = low + row * step
        yield f"{first:4} - {first + step:3} {bar:{_HISTOGRAM_WIDTH}} {count:6,}"
    for gaps, key in (("Including", "totalIncludingGaps"), ("Excluding", "total")):
        most = max(by_tile[key])
        tile = by_tile[key].index(most)
        yield f"Maximum ({gaps} Gaps): {most:,} ({most / 1024:.1f} K) on tile {tile}"


def _full_tiles(graph: ProfileData) -> Lines:
    full = totals.full_tiles(graph)
    yield f"{len(full)} tile(s) out of memory"
    if not full:
        return
    tiles = np.sort([entry["tile"] for entry in full])
    runs = np.split(tiles, np.flatnonzero(np.diff(tiles) != 1) + 1)
    ranges = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    yield from _indent(_prose(f"Tiles: {', '.join(ranges)}"))
    capacity = graph["target"]["bytesPerTile"]
    yield from tables.full_tiles_table(full[:_LISTED_TILES], capacity).lines("  ")
    yield from _indent(_prose(tables.memory_caveat(graph["memory"])))


def _copies(steps: list[ProfileData], cycles: int) -> Lines:
    yield from tables.copies_table(steps[:_LISTED_ROWS], cycles).lines()
    yield from _unlisted(steps)
    for rule, meaning in tables.rules_of(steps[:_LISTED_ROWS]).items():
        yield from _prose(f"{rule}: {meaning}")


def _liveness(graph: ProfileData) -> Lines:
    liveness = graph["memory"]["liveness"]
    always = liveness["alwaysLive"]
    peak = max((step["bytes"] for step in liveness["steps"]), default=0)
    yield f"Always-live bytes: {always['bytes']:,}"
    yield from _section("Always-live variables:", _sizes(always["variables"].items(), ""))
    yield f"Maximum live bytes (including always-live): {always['bytes'] + peak:,}"
    step_of = {step["program"]: index for index, step in enumerate(liveness["steps"])}
    pending = [(root, 0) for root in reversed(graph["controlPrograms"] + graph["functionPrograms"])]
    seen = set()
    while pending:
        index, depth = pending.pop()
        program = graph["programs"][index]
        if program["type"] == "Sync":
            continue
        if index in seen:
            lines = [f"{program_title(program)} (as above)"]
        else:
            lines = [program_title(program)]
            pending.extend((child, depth + 2) for child in reversed(program.get("children", ())))
            if index in step_of:
                lines.extend(_indent(_live_variables(liveness, step_of[index])))
        seen.add(index)
        yield from _indent(lines, min(depth, _DEEPEST_INDENT))


def _live_variables(liveness: ProfileData, step: int) -> Lines:
    live = live_at(liveness, step)
    rows, rest = sorted(live[:_LIVE_VARIABLES]), live[_LIVE_VARIABLES:]
    if rest:
        rows.append((f"({len(rest):,} smaller)", sum(size for _, size in rest)))
    yield f"Live Bytes (excluding always-live): {liveness['steps'][step]['bytes']:,}"
    yield from _section("Live Vars (excluding always-live):", _sizes(rows, ""))


def _execution(graph: ProfileData, execution: ProfileData, depth: int) -> Lines:
    simulation, target = execution["simulation"], graph["target"]
    cycles, spent = simulation["cycles"], simulation["tileCycles"]
    rows = {"Total cycles": f"{cycles:,}"}
    if clock_hz := target.get("clockFrequency"):
        rows["Total cycles"] += f" (approx {microseconds(cycles, target):,.1f} microseconds)"
    rows["Total FLOPs"] = tables.UNCOUNTED_FLOPS
    if "flops" in simulation:
        rate = tables.flop_rate(simulation["flopsPerSecond"])
        rows["Total FLOPs"] = f"{simulation['flops']:,} (executed), at {rate}"
    for title, key in (
        ("compute cycles (including idle threads)", "compute"),
        ("compute cycles (excluding idle threads)", "activeCompute"),
        ("IPU exchange cycles", "doExchange"),
        ("global exchange cycles", "globalExchange"),
        ("host exchange cycles", "streamCopy"),
        ("shared structure copy cycles", "copySharedStructure"),
        ("sync cycles", "sync"),
    ):
        rows[f"Total {title}"] = f"{spent[key]:,} ({simulation['timing'][key]})"
    rows["Total tile balance"] = f"{spent['compute'] / max(cycles * target['numTiles'], 1):.1%}"
    rows["Total thread balance"] = f"{spent['activeCompute'] / max(spent['compute'], 1):.1%}"
    waited = simulation["byTile"]["waitedFor"]
    if most := max(waited):
        rows["Most waited for"] = f"tile {waited.index(most)} ({most:,} of the sync cycles)"
    yield from (f"{label + ':':47}{value}" for label, value in rows.items())

    operations = totals.operations(graph, execution, depth)
    table = tables.operations_table(operations[:_LISTED_ROWS], cycles, clock_hz)
    yield from _section("Cycles by operation:", [*table.lines(), *_unlisted(operations)])
    if types := totals.vertex_types(graph, execution):
        each = ((kind["name"], kind["vertices"], kind["tileCycles"]) for kind in types)
        yield from _section("Cycles by vertex type:", _vertex_rows(each))
    if vertices := totals.slowest_vertices(graph, execution, _LISTED_ROWS):
        lines = [
            *tables.vertices_table(vertices).lines(),
            *_prose(tables.vertices_caveat(vertices)),
        ]
        yield from _section("Slowest vertex of the longest compute sets, in a mean run:", lines)


def _vertex_rows(types: Iterable[tuple[str, int, int]]) -> Lines:
    return _table((f"{name} ({count} instances):", f"{cycles:,}") for name, count, cycles in types)


def _steps(graph: ProfileData, execution: ProfileData) -> Lines:
    for step in execution["simulation"]["steps"]:
        if step["type"] == "Sync":
            yield f"--- {step['syncType']} Sync ---"
            continue
        name = f": {step['name']}" if "name" in step else ""
        title = f"{step['type']} (cycles {step['cyclesFrom']:,} - {step['cyclesTo']:,}){name}"
        yield from _section(title, _step(graph, execution, step))
    if omitted := execution["simulation"]["stepsOmitted"]:
        yield f"... and {omitted:,} more steps, which count in the totals"


def _step(graph: ProfileData, execution: ProfileData, step: ProfileData) -> Lines:
    rows = {"Cycles": f"{step['cycles']:,}"}
    if "cyclesOverlapped" in step:
        rows["Cycles"] += f" ({step['cyclesOverlapped']:,} overlapped with previous)"
    rows["Timing"] = step["timing"]
    rows["Active Tiles"] = f"{step['activeTiles']:,} / {graph['target']['numTiles']:,}"
    for title, key, style in (
        ("Thread Balance", "threadBalance", ".1%"),
        ("Tile Balance", "tileBalance", ".1%"),
        ("Active Tile Balance", "activeTileBalance", ".1%"),
        ("Slowest Tile", "slowestTile", "d"),
        ("Total Data", "totalData", ","),
        ("Data Balance (mean / max data per tile)", "dataBalance", ".1%"),
    ):
        if key in step:
            rows[title] = format(step[key], style)
    yield from (f"{label + ':':35} {value}" for label, value in rows.items())
    if "computeSet" in step and "vertexTypes" in graph:
        runs = execution["computeSetRuns"][step["computeSet"]]
        types = totals.types_in(graph, execution, step["computeSet"])
        each = [(kind, count, total // runs) for kind, count, total in types]
        title = "By vertex type:" if runs == 1 else f"By vertex type (mean of {runs:,} runs):"
        yield from _section(title, _vertex_rows(each))


def _unlisted(rows: list[ProfileData]) -> Lines:
    if len(rows) > _LISTED_ROWS:
        yield f"... and {len(rows) - _LISTED_ROWS:,} more"


def _prose(text: str) -> list[str]:
    return textwrap.wrap(text, _PROSE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _section(title: str, lines: Iterable[str]) -> Lines:
    yield title
    yield from _indent(lines)


def _indent(lines: Iterable[str], depth: int = 2) -> Lines:
    return (" " * depth + line for line in lines)


def _sizes(rows: Iterable[tuple[str, int | None]], unit: str = " B") -> Lines:
    return _table((label, "" if size is None else f"{size:,}{unit}") for label, size in rows)


def _table(rows: Iterable[tuple[str, str]]) -> Lines:
    return iter(TextTable((), list(rows), left=(0,)).lines())
