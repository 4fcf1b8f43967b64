"""Lays out a graph's totals as tables, which the summary and the HTML report both show."""

from __future__ import annotations

from ipusim._base.tables import TextTable
from ipusim._report.copy_rules import COPY_RULES
from ipusim._report.graph_totals import ProfileData

UNCOUNTED_FLOPS = "not counted: make the Engine with profile=True"


def flop_rate(per_second: float) -> str:
    """Returns a rate such as "1.25 TFLOP/s"."""
    units = (("T", 1e12), ("G", 1e9), ("M", 1e6))
    prefix, unit = next((pair for pair in units if per_second >= pair[1]), units[-1])
    return f"{per_second / unit:,.2f} {prefix}FLOP/s"


def operations_table(
    operations: list[ProfileData], cycles: int, clock_hz: float | None
) -> TextTable:
    """Lays out `operations`, with their shares of a run of so many cycles."""
    has_flops = any("flops" in operation for operation in operations)
    headings = ["Operation", "Cycles", "Share", "Compute", "Copies", "Exchange"]
    headings += ["FLOPs"] * has_flops + ["Rate"] * bool(has_flops and clock_hz)
    rows = []
    for operation in operations:
        own = operation["cycles"]
        row = [operation["name"], f"{own:,}", f"{own / cycles:.1%}"]
        row += [f"{operation[key]:,}" for key in ("compute", "copies", "exchange")]
        if has_flops:
            row.append(f"{operation['flops']:,}")
        if has_flops and clock_hz:
            row.append(flop_rate(operation["flops"] / own * clock_hz) if operation["flops"] else "")
        rows.append(row)
    return TextTable(headings, rows, left=(0,))


def vertex_types_table(types: list[ProfileData]) -> TextTable:
    whole = sum(kind["tileCycles"] for kind in types)
    rows = [
        (t["name"], f"{t['vertices']:,}", f"{t['tileCycles']:,}", f"{t['tileCycles'] / whole:.1%}")
        for t in types
    ]
    return TextTable(("Vertex type", "Vertices", "Tile cycles", "Share"), rows, left=(0,))


def vertices_table(vertices: list[ProfileData]) -> TextTable:
    headings = "Compute set", "Vertex type", "Timing", "Vertex", "Tile", "Cycles", "Mean of the set"
    rows = [
        (
            *(vertex[key] for key in ("computeSet", "vertexType", "timing")),
            *(str(vertex[key]) for key in ("vertex", "tile")),
            *(f"{vertex[key]:,}" for key in ("cycles", "meanCycles")),
        )
        for vertex in vertices
    ]
    return TextTable(headings, rows, left=(0, 1, 2))


def vertices_caveat(vertices: list[ProfileData]) -> str:
    if all(vertex["timing"] == "executed" for vertex in vertices):
        return ""
    return (
        "Where the timing is shared, a tile's cycles are divided equally among its vertices."
        " With profile=True, the Engine times each worker vertex and multi-vertex."
    )


def copies_table(steps: list[ProfileData], cycles: int) -> TextTable:
    """Gives each cause a row. Only a step's first has its name and, after a run, its cycles."""
    timing = ["Cycles", "Share"] if cycles else []
    rows = []
    for step in steps:
        lead = [step["name"]]
        lead += [f"{step['cycles']:,}", f"{step['cycles'] / cycles:.1%}"] if cycles else []
        for cause in step["causes"]:
            first = f"{cause['variable']} on tile {cause['tile']}".removeprefix(" on ")
            why = cause["field"], cause["rule"], f"{cause['bytes']:,}", first, cause["vertexType"]
            rows.append([*lead, *why])
            lead = [""] * len(lead)
    headings = ["Step", *timing, "Field", "Rule", "Bytes", "For example", "Vertex type"]
    words = [at for at, heading in enumerate(headings) if heading not in (*timing, "Bytes")]
    return TextTable(headings, rows, left=words)


def rules_of(steps: list[ProfileData]) -> dict[str, str]:
    """Explains each rule behind some inserted steps."""
    rules = (cause["rule"] for step in steps for cause in step["causes"])
    return {rule: COPY_RULES[rule] for rule in rules if rule in COPY_RULES}


def full_tiles_table(tiles: list[ProfileData], capacity: int) -> TextTable:
    rows = [
        (
            str(tile["tile"]),
            f"{tile['bytes']:,}",
            f"{tile['bytes'] - capacity:,}" if tile["bytes"] > capacity else "constraints",
            ", ".join(f"{v['name']} ({v['bytes']:,})" for v in tile["variables"]),
        )
        for tile in tiles
    ]
    return TextTable(("Tile", "Bytes", "Over by", "Largest variables"), rows, left=(3,))


def memory_caveat(memory: ProfileData) -> str:
    if not memory.get("hasOnlyVariables"):
        return ""
    return (
        "The variables alone are far too large, so the programs were not compiled. Every variable"
        " counts as always live, and code and buffers are left out."
    )
