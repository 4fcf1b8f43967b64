"""Builds the graph profile, of what is known once a graph is compiled."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ipusim._control.control_code import ActionKind
from ipusim._control.steps import Integers
from ipusim._graph.compiler.copy_causes import CopyCause
from ipusim._graph.profile.exchange_code import bytes_by_instruction
from ipusim._graph.profile.execution import timing_of
from ipusim._graph.profile.files import GRAPH_FORMAT, VERSION
from ipusim._graph.profile.memory import all_vertices, memory_profile, tabulate
from ipusim._graph.profile.programs import EXCHANGES, Profile, ProgramTable
from ipusim._graph.profile.records import ComputeSetRecord, GraphRecord
from ipusim._graph.profile.vertices import listed_order

if TYPE_CHECKING:
    from ipusim._control.controller import Controller


def graph_profile(controller: Controller, record: GraphRecord) -> Profile:
    system, flat = controller.fabric.system, controller.flat
    table = ProgramTable(flat)
    for action, programs in zip(flat.actions, table.of_action, strict=True):
        if action.kind == ActionKind.ON_CHIP and not flat.is_outline:
            table.entries[programs[-1]]["memoryByInstruction"] = bytes_by_instruction(action)
        if causes := record.causes.get(action.step):
            table.entries[programs[-1]]["causes"] = _causes(causes)
    exchanges = {} if flat.is_outline else EXCHANGES
    vertices = all_vertices(record.compute_sets)
    shape = len(record.compute_sets), len(record.vertex_types)
    counts = tabulate(vertices.compute_sets, vertices.types, None, shape)
    sizes = np.zeros(shape[1], np.int64)
    np.maximum.at(sizes, vertices.types, vertices.state)
    positions = [
        (programs[-1], action.step.position)
        for action, programs in zip(flat.actions, table.of_action, strict=True)
        if action.step.position >= 0
        and action.kind not in (ActionKind.SYNC, ActionKind.EXTERNAL_SYNC)
    ]
    return {
        "format": GRAPH_FORMAT,
        "version": VERSION,
        "target": _target(controller, record.replicas),
        "optimizationInfo": {key: float(value) for key, value in record.optimization_info.items()},
        "graph": {
            "numComputeSets": shape[0],
            "numEdges": int(record.edges),
            "numVars": len(record.memory.names),
            "numVertices": len(vertices.tiles),
        },
        "vertexTypes": {
            "names": [kind.name for kind in record.vertex_types],
            "sizes": sizes.tolist(),
        },
        "computeSets": {
            "names": [compute_set.name for compute_set in record.compute_sets],
            "vertexCounts": [row[row > 0].tolist() for row in counts],
            "vertexTypes": [np.flatnonzero(row).tolist() for row in counts],
            "areCopies": [bool(compute_set.copies) for compute_set in record.compute_sets],
        },
        "vertices": _vertices(record.compute_sets),
        **{names[1]: _exchanges(controller, kind) for kind, names in exchanges.items()},
        "programs": table.entries,
        "controlPrograms": list(range(len(flat.programs))),
        "functionPrograms": table.functions,
        "memory": memory_profile(record, system.target, system.tiles // record.replicas, positions),
    }


def _vertices(compute_sets: Sequence[ComputeSetRecord]) -> Profile:
    orders = [(compute_set, listed_order(compute_set)) for compute_set in compute_sets]
    return {
        "numbers": [compute_set.numbers[order].tolist() for compute_set, order in orders],
        "tiles": [compute_set.tiles[order].tolist() for compute_set, order in orders],
        "types": [compute_set.types[order].tolist() for compute_set, order in orders],
    }


def _causes(causes: Iterable[CopyCause]) -> list[Profile]:
    """Joins the causes that differ only in their batch of vertices, and puts the largest first."""
    joined: dict[tuple[int, str, str], Profile] = {}
    for cause in causes:
        first, *others = cause.rule.name.lower().split("_")
        entry = joined.setdefault(
            (cause.rule, cause.field, cause.codelet),
            {
                "rule": first + "".join(map(str.title, others)),
                "field": cause.field,
                "vertexType": cause.codelet,
                "variable": cause.variable,
                "tile": cause.tile,
                "edges": 0,
                "bytes": 0,
            },
        )
        entry["edges"] += cause.edges
        entry["bytes"] += cause.size
    return sorted(joined.values(), key=lambda entry: -entry["bytes"])


def _target(controller: Controller, replicas: int) -> Profile:
    system = controller.fabric.system
    target = system.target
    delay = controller.fabric.sync_delay[: system.tiles_per_ipu]
    return {
        "type": "IPU",
        "name": target.name,
        "bytesPerIPU": target.memory_bytes * int(system.tiles_per_ipu),
        "bytesPerTile": target.memory_bytes,
        "clockFrequency": target.clock_hz,
        "numIPUs": int(system.ipus),
        "tilesPerIPU": int(system.tiles_per_ipu),
        "numTiles": int(system.tiles),
        "numReplicas": int(replicas),
        "totalMemory": target.memory_bytes * int(system.tiles),
        "relativeSyncDelayByTile": (delay - delay.min()).tolist(),
        "minSyncDelay": int(delay.min()),
    }


def _exchanges(controller: Controller, kind: ActionKind) -> Profile:
    def by_tile(tiles: Integers, values: Integers | None) -> list[int]:
        return np.bincount(tiles, values, len(controller.clock)).astype(np.int64).tolist()  # type: ignore[no-any-return]

    received, sent, cycles, code = [], [], [], []
    for action in controller.flat.actions:
        if action.kind == kind:
            members = controller.flat.code.members[action.members]
            tiles = members["tile"]
            received.append(by_tile(tiles, action.received))
            sent.append(by_tile(tiles, action.sent))
            cycles.append(by_tile(tiles, members["finish"] - members["release"]))
            if action.code_bytes is not None:
                code.append(by_tile(tiles, action.code_bytes))
    return {
        **({"codeBytesByTile": code} if code else {}),
        "bytesReceivedByTile": received,
        "bytesSentByTile": sent,
        "cyclesByTile" if kind == ActionKind.ON_CHIP else "estimatedCyclesByTile": cycles,
        "timing": timing_of(controller, kind),
    }
