"""Builds the execution profile, of what has run since the controller's stats were reset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ipusim._control.control_code import ActionKind, Records
from ipusim._control.steps import ComputeStep
from ipusim._graph.profile.files import EXECUTION_FORMAT, VERSION
from ipusim._graph.profile.programs import EXCHANGES, Profile, ProgramTable
from ipusim._graph.profile.records import GraphRecord, Measured
from ipusim._graph.profile.vertices import vertex_cycles
from ipusim._report.graph_totals import operation_totals

if TYPE_CHECKING:
    from ipusim._control.controller import Controller
    from ipusim._control.flatten import Action

_ACTIVITIES = {
    ActionKind.ON_CHIP: "doExchange",
    ActionKind.LINKS: "globalExchange",
    ActionKind.HOST: "streamCopy",
}
_TIMING = {
    "activeCompute": "executed",
    "compute": "executed",
    **dict.fromkeys(("copySharedStructure", *_ACTIVITIES.values(), "sync"), "modelled"),
}


def activity(action: Action, record: GraphRecord) -> str:
    """Returns the key under which the profile's `byTile` counts an action."""
    if isinstance(action.step, ComputeStep):
        return "copies" if record.compute_sets[action.step.compute_set].copies else "compute"
    return _ACTIVITIES.get(action.kind, "sync")


def timing_of(controller: Controller, kind: ActionKind) -> str:
    """Says whether a kind of exchange is "executed", "scheduled" or "modelled"."""
    if kind != ActionKind.ON_CHIP or not controller.fabric.has_routes:
        return "modelled"
    return "executed" if controller.flat.executes else "scheduled"


def execution_profile(
    controller: Controller, record: GraphRecord, measured: Measured | None
) -> Profile:
    flat, stats, tiles = controller.flat, controller.stats, len(controller.clock)
    table = ProgramTable(flat)
    by_tile = {
        name: np.zeros(tiles, np.int64)
        for name in ("compute", "copies", *_ACTIVITIES.values(), "sync")
    }
    last, total = np.zeros((2, len(record.compute_sets), tiles), np.int64)
    runs = np.zeros(len(record.compute_sets), np.int64)
    lag, lags_in = np.zeros(tiles), np.full(tiles, -1)
    by_program = []
    for index in np.flatnonzero(stats.runs).tolist():
        action = flat.actions[index]
        where, cycles = flat.code.members["tile"][action.members], stats.cycles[action.members]
        busy = cycles["busy"]
        by_tile[activity(action, record)][where] += busy
        if isinstance(action.step, ComputeStep):
            runs[action.step.compute_set] += stats.runs[index]
            total[action.step.compute_set, where] += busy
            last[action.step.compute_set, where] = cycles["last"]
        beyond_mean = busy - busy.sum() / tiles
        lags_in[where[beyond_mean > lag[where]]] = table.of_action[index][-1]
        lag[where] = np.maximum(lag[where], beyond_mean)
        by_program.append(
            {
                "program": table.of_action[index][-1],
                "runs": int(stats.runs[index]),
                "timing": action.timing,
                "tileCycles": int(busy.sum()),
                "slowestTile": int(where[busy.argmax()]),
                "slowestTileCycles": int(busy.max()),
                "activeTiles": int(np.count_nonzero(busy)),
            }
        )
    by_tile["sync"] = controller.elapsed_cycles - np.sum(list(by_tile.values()), axis=0)
    tile_cycles = {name: int(cycles.sum()) for name, cycles in by_tile.items()}
    tile_cycles["compute"] += tile_cycles.pop("copies")
    tile_cycles.update(activeCompute=int(stats.cycles["active"].sum()), copySharedStructure=0)
    by_tile.update(lastAtSync=stats.waits["syncs"], waitedFor=stats.waits["cycles"], lagsIn=lags_in)
    trace = stats.trace[: stats.filled[0]["trace"]]
    actions = trace["action"].tolist()
    vertices = [
        vertex_cycles(compute_set, total[index], measured and measured.worker_cycles.get(index))
        for index, compute_set in enumerate(record.compute_sets)
    ]
    profile: Profile = {
        "format": EXECUTION_FORMAT,
        "version": VERSION,
        "profilerMode": "COMPUTE_SETS",
        "computeSetCyclesByTile": last.tolist(),
        "computeSetTotalCyclesByTile": total.tolist(),
        "computeSetRuns": runs.tolist(),
        "computeSetCyclesByVertexType": [cycles.by_type for cycles in vertices],
        "computeSetCyclesByVertex": [cycles.by_vertex for cycles in vertices],
        "computeSetVertexTiming": [cycles.timing for cycles in vertices],
        "externalExchangeCycles": _exchange_cycles(controller, ActionKind.LINKS),
        "hostExchangeCycles": _exchange_cycles(controller, ActionKind.HOST),
        "programTrace": [program for action in actions for program in table.of_action[action]],
        "simulation": {
            "cycles": controller.elapsed_cycles,
            "tileCycles": dict(sorted(tile_cycles.items())),
            "timing": _TIMING | {"doExchange": timing_of(controller, ActionKind.ON_CHIP)},
            "byTile": {name: cycles.tolist() for name, cycles in by_tile.items()},
            "byProgram": by_program,
            "steps": _steps(controller, table, trace),
            "stepsOmitted": int(stats.runs.sum()) - len(trace),
            "passes": _passes(controller, table, trace),
        },
    }
    if measured is not None:
        flops, clock_hz = measured.flops.total(), controller.fabric.system.target.clock_hz
        profile["computeSetFlops"] = [measured.flops[index] for index in range(len(runs))]
        profile["simulation"]["flops"] = flops
        profile["simulation"]["flopsPerSecond"] = (
            _share(flops, controller.elapsed_cycles) * clock_hz
        )
    are_copies = [compute_set.copies for compute_set in record.compute_sets]
    profile["simulation"]["byOperation"] = operation_totals(table.entries, are_copies, profile)
    return profile


def _passes(controller: Controller, table: ProgramTable, trace: Records) -> list[Profile]:
    """Lists for each Repeat the passes that lie wholly in the trace, with their cycles."""
    stats, repeats = controller.stats, controller.flat.repeats
    marks = stats.marks[: stats.filled[0]["marks"]]
    # The trace may have filled up in the middle of the pass that ends with it.
    marks = marks[marks["step"] < len(stats.trace)]
    marks = marks[np.argsort(marks["counter"], kind="stable")]
    before, after = marks[:-1], marks[1:]
    is_pass = (before["counter"] == after["counter"]) & (before["left"] == after["left"] + 1)
    is_pass &= before["step"] < after["step"]
    starts, ends = trace["start"].tolist(), trace["end"].tolist()
    found: dict[int, Profile] = {}
    for (counter, left, first), end in zip(
        before[is_pass].tolist(), after["step"][is_pass].tolist(), strict=True
    ):
        if counter not in found:
            program = table.of_repeat[repeats[counter]]
            found[counter] = {"program": program, "numbers": [], "cyclesFrom": [], "cyclesTo": []}
        found[counter]["numbers"].append(repeats[counter].count - left + 1)
        found[counter]["cyclesFrom"].append(min(starts[first:end]))
        found[counter]["cyclesTo"].append(max(ends[first:end]))
    return list(found.values())


def _exchange_cycles(controller: Controller, kind: ActionKind) -> list[list[int]]:
    """Returns each tile's cycles in one run of each exchange, or zeros if it has not run."""
    rows = []
    for action, runs in zip(controller.flat.actions, controller.stats.runs, strict=True):
        if action.kind == kind:
            members = controller.flat.code.members[action.members]
            row = np.zeros_like(controller.clock)
            if runs:
                row[members["tile"]] = members["finish"] - members["release"]
            rows.append(row.tolist())
    return rows


def _steps(controller: Controller, table: ProgramTable, trace: Records) -> list[Profile]:
    tiles = len(controller.clock)
    fixed = {
        action: _fixed_fields(controller.flat.actions[action], table, action, tiles)
        for action in np.unique(trace["action"]).tolist()
    }
    steps: list[Profile] = []
    reached = 0
    for action, start, end, longest, slowest, total, busy, active in trace.tolist():
        steps.extend(dict(step) for step in fixed[action])
        step = steps[-1]
        if step["type"] == "Sync":
            continue
        step.update(
            cycles=longest,
            cyclesFrom=start,
            cyclesTo=end,
            activeTiles=busy,
            tileBalance=_share(total, longest * tiles),
            activeTileBalance=_share(total, longest * busy),
            slowestTile=slowest,
        )
        if step["type"] == "OnTileExecute":
            step["threadBalance"] = _share(active, total)
        if step["type"] in ("OnTileExecute", "DoExchange"):
            step["cyclesOverlapped"] = min(longest, max(0, longest - (end - reached)))
        reached = max(reached, end)
    return steps


def _fixed_fields(action: Action, table: ProgramTable, index: int, tiles: int) -> list[Profile]:
    """Returns the steps of an action, with the fields that are the same each time it runs."""
    steps = []
    for program in table.of_action[index]:
        entry = table.entries[program]
        step: Profile = {
            key: entry[key] for key in ("type", "syncType", "name", "computeSet") if key in entry
        }
        if entry["type"] != "Sync":
            step["program"] = program
            step["timing"] = action.timing
        if "exchange" in entry and action.sent is not None and action.received is not None:
            data = action.sent + action.received
            step[EXCHANGES[action.kind][2]] = entry["exchange"]
            step["totalData"] = int(
                (data if action.kind == ActionKind.HOST else action.received).sum()
            )
            step["dataBalance"] = _share(int(data.sum()), int(data.max()) * tiles)
        steps.append(step)
    return steps


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
