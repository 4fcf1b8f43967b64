"""The execution profile: what has run since the controller's ledger was reset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ipusim._control import control_code as layout
from ipusim._control.control_code import Kind
from ipusim._control.steps import ComputeStep, Integers
from ipusim._graph.profile.files import EXECUTION_FORMAT, VERSION
from ipusim._graph.profile.programs import EXCHANGES, Profile, ProgramTable
from ipusim._graph.profile.records import GraphRecord

if TYPE_CHECKING:
    from ipusim._control.controller import Controller
    from ipusim._control.flatten import Action

_ACTIVITIES = {Kind.ON_CHIP: "doExchange", Kind.LINKS: "globalExchange", Kind.HOST: "streamCopy"}
_TIMING = {
    "activeCompute": "executed",
    "compute": "executed",
    **dict.fromkeys(("copySharedStructure", *_ACTIVITIES.values(), "sync"), "modelled"),
}


def activity(action: Action, record: GraphRecord) -> str:
    """How the profile's `byTile` counts the action."""
    if isinstance(action.step, ComputeStep):
        return "copies" if record.compute_sets[action.step.compute_set].copies else "compute"
    return _ACTIVITIES.get(action.kind, "sync")


def execution_profile(controller: Controller, record: GraphRecord) -> Profile:
    flat, ledger, tiles = controller.flat, controller.ledger, len(controller.clock)
    table = ProgramTable(flat)
    by_tile = {
        name: np.zeros(tiles, np.int64)
        for name in ("compute", "copies", *_ACTIVITIES.values(), "sync")
    }
    last, total = np.zeros((2, len(record.compute_sets), tiles), np.int64)
    runs = np.zeros(len(record.compute_sets), np.int64)
    lag, lags_in = np.zeros(tiles), np.full(tiles, -1)
    by_program = []
    for index in np.flatnonzero(ledger.runs).tolist():
        action = flat.actions[index]
        where, cycles = flat.code.members[action.members, 0], ledger.cycles[action.members]
        by_tile[activity(action, record)][where] += cycles[:, 0]
        if isinstance(action.step, ComputeStep):
            runs[action.step.compute_set] += ledger.runs[index]
            total[action.step.compute_set, where] += cycles[:, 0]
            last[action.step.compute_set, where] = cycles[:, 2]
        beyond_mean = cycles[:, 0] - cycles[:, 0].sum() / tiles
        lags_in[where[beyond_mean > lag[where]]] = table.of_action[index][-1]
        lag[where] = np.maximum(lag[where], beyond_mean)
        by_program.append(
            {
                "program": table.of_action[index][-1],
                "runs": int(ledger.runs[index]),
                "tileCycles": int(cycles[:, 0].sum()),
                "slowestTile": int(where[cycles[:, 0].argmax()]),
                "slowestTileCycles": int(cycles[:, 0].max()),
                "activeTiles": int(np.count_nonzero(cycles[:, 0])),
            }
        )
    by_tile["sync"] = controller.ledger_cycles - np.sum(list(by_tile.values()), axis=0)
    tile_cycles = {name: int(cycles.sum()) for name, cycles in by_tile.items()}
    tile_cycles["compute"] += tile_cycles.pop("copies")
    tile_cycles.update(activeCompute=int(ledger.cycles[:, 1].sum()), copySharedStructure=0)
    by_tile.update(lastAtSync=ledger.waits[:, 0], waitedFor=ledger.waits[:, 1], lagsIn=lags_in)
    trace = ledger.trace[: ledger.counts[layout.TRACED]]
    actions = trace[:, layout.ACTION].tolist()
    return {
        "format": EXECUTION_FORMAT,
        "version": VERSION,
        "profilerMode": "COMPUTE_SETS",
        "computeSetCyclesByTile": last.tolist(),
        "computeSetTotalCyclesByTile": total.tolist(),
        "computeSetRuns": runs.tolist(),
        "computeSetCyclesByVertexType": _by_vertex_type(record, total),
        "externalExchangeCycles": _exchange_cycles(controller, Kind.LINKS),
        "hostExchangeCycles": _exchange_cycles(controller, Kind.HOST),
        "programTrace": [program for action in actions for program in table.of_action[action]],
        "simulation": {
            "cycles": controller.ledger_cycles,
            "tileCycles": dict(sorted(tile_cycles.items())),
            "timing": dict(_TIMING),
            "byTile": {name: cycles.tolist() for name, cycles in by_tile.items()},
            "byProgram": by_program,
            "steps": _steps(controller, table, trace),
            "stepsOmitted": int(ledger.runs.sum()) - len(trace),
        },
    }


def _by_vertex_type(record: GraphRecord, cycles: Integers) -> list[list[int]]:
    """Ordered as the graph profile's `computeSets.vertexTypes`.

    A tile's cycles are shared equally among its vertices, so this is exact only where each tile
    runs one type in the compute set.
    """
    shares = []
    for compute_set, on_tile in zip(record.compute_sets, cycles, strict=True):
        tiles = np.asarray(compute_set.tiles, np.int64)
        types = np.unique(np.broadcast_to(compute_set.types, tiles.shape), return_inverse=True)[1]
        share = np.bincount(types, on_tile[tiles] / np.bincount(tiles)[tiles])
        shares.append(share.round().astype(np.int64).tolist())
    return shares


def _exchange_cycles(controller: Controller, kind: Kind) -> list[list[int]]:
    """Of one run of each exchange, and zero for one that has not run."""
    rows = []
    for action, runs in zip(controller.flat.actions, controller.ledger.runs, strict=True):
        if action.kind == kind:
            tiles, release, finish = controller.flat.code.members[action.members].T
            row = np.zeros_like(controller.clock)
            row[tiles] = (finish - release) * (runs > 0)
            rows.append(row.tolist())
    return rows


def _steps(controller: Controller, table: ProgramTable, trace: Integers) -> list[Profile]:
    tiles = len(controller.clock)
    fixed = {
        action: _fixed_fields(controller.flat.actions[action], table, action, tiles)
        for action in np.unique(trace[:, layout.ACTION]).tolist()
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
    """The steps of an action, with what is the same each time that it runs."""
    steps = []
    for program in table.of_action[index]:
        entry = table.entries[program]
        step: Profile = {
            key: entry[key] for key in ("type", "syncType", "name", "computeSet") if key in entry
        }
        if entry["type"] != "Sync":
            step["program"] = program
            step["timing"] = "executed" if action.kind == Kind.COMPUTE else "modelled"
        if "exchange" in entry and action.sent is not None and action.received is not None:
            data = action.sent + action.received
            step[EXCHANGES[action.kind][2]] = entry["exchange"]
            step["totalData"] = int((data if action.kind == Kind.HOST else action.received).sum())
            step["dataBalance"] = _share(int(data.sum()), int(data.max()) * tiles)
        steps.append(step)
    return steps


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
