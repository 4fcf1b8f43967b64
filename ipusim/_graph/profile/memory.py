"""Builds the `memory` of a graph profile: use by tile, category and vertex, and liveness."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ipusim._base.target import Target
from ipusim._control.steps import Integers
from ipusim._graph.ir.runs import Flags
from ipusim._graph.profile.programs import Profile
from ipusim._graph.profile.records import ComputeSetRecord, GraphRecord, MemoryRecord
from ipusim._report.memory_categories import CATEGORIES

_REGIONS = ("nonInterleaved", "interleaved", "overflowed")
_ADDRESS_BITS = 44  # A tile that is out of memory may overflow by gigabytes.
_LISTED_VARIABLES = 5


class Vertices(NamedTuple):
    """Each of these arrays has an entry for every vertex of a graph."""

    compute_sets: Integers
    types: Integers
    tiles: Integers
    state: Integers
    pointers: Integers
    padding: Integers
    descriptors: Integers


def all_vertices(compute_sets: Iterable[ComputeSetRecord]) -> Vertices:
    columns = [np.zeros((len(Vertices._fields), 0), np.int64)]
    for index, record in enumerate(compute_sets):
        sizes = record.state_bytes, record.pointer_bytes, record.padding_bytes
        fields = index, record.types, record.tiles, *sizes, record.descriptor_bytes
        columns.append(np.stack(np.broadcast_arrays(*fields)).astype(np.int64))
    return Vertices(*np.concatenate(columns, axis=1))


def tabulate(
    rows: Integers, columns: Integers, values: Integers | None, shape: tuple[int, int]
) -> Integers:
    """Sums the values into a table by row and column, or counts them if there are none."""
    sums = np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1])
    return sums.astype(np.int64).reshape(shape)


def pieces_on(memory: MemoryRecord, tiles: int) -> Integers:
    """Returns the pieces on the first `tiles` tiles, in order of tile and address."""
    pieces = np.asarray(memory.pieces, np.int64).reshape(-1, 4)
    pieces = pieces[(pieces[:, 1] < tiles) & (pieces[:, 3] > 0)]
    return pieces[np.argsort((pieces[:, 1] << _ADDRESS_BITS) + pieces[:, 2], kind="stable")]


def category_numbers(memory: MemoryRecord) -> Integers:
    number = {name: index for index, name in enumerate(CATEGORIES)}
    return np.array([number[name] for name in memory.categories], np.int64)


def largest_pieces(pieces: Integers, tiles: int, count: int) -> Integers:
    """Returns the variables, and then the sizes, of each tile's largest pieces, as [tile, rank]."""
    variable, tile, _, size = pieces[np.lexsort((-pieces[:, 3], pieces[:, 1]))].T
    rank = np.arange(len(tile)) - np.searchsorted(tile, tile)
    top = rank < count
    largest = np.zeros((2, tiles, count), np.int64)
    largest[:, tile[top], rank[top]] = variable[top], size[top]
    return largest


def memory_profile(
    record: GraphRecord, target: Target, tiles: int, positions: list[tuple[int, int]]
) -> Profile:
    """Profiles the first `tiles` tiles. `positions` pairs a program with its step's position."""
    pieces = pieces_on(record.memory, tiles)
    vertices = all_vertices(record.compute_sets)
    vertices = Vertices(*(column[vertices.tiles < tiles] for column in vertices))
    code = np.array([kind.code_bytes for kind in record.vertex_types], np.int64)
    sets = len(record.compute_sets)
    by_region = _by_region(pieces, category_numbers(record.memory), target, tiles)
    is_full = np.array(by_region["byTile"]["totalIncludingGaps"]) > target.memory_bytes
    is_full[[tile for tile in record.full_tiles if tile < tiles]] = True
    return {
        **by_region,
        "outOfMemory": _full_tiles(record.memory, pieces, is_full),
        "hasOnlyVariables": record.has_only_variables,
        "byComputeSet": _by_vertex(vertices, vertices.compute_sets, code, (sets, tiles)),
        "byVertexType": _by_vertex(vertices, vertices.types, code, (len(code), tiles)),
        "liveness": _liveness(record.memory, pieces, tiles, positions),
    }


def _full_tiles(memory: MemoryRecord, pieces: Integers, is_full: Flags) -> list[Profile]:
    """Lists the tiles that are out of memory, each with its largest variables."""
    tiles = np.flatnonzero(is_full).tolist()
    variables, sizes = largest_pieces(
        pieces[is_full[pieces[:, 1]]], len(is_full), _LISTED_VARIABLES
    )
    return [
        {
            "tile": tile,
            "variables": [
                {"name": memory.names[variable], "bytes": size}
                for variable, size in zip(
                    variables[tile].tolist(), sizes[tile].tolist(), strict=True
                )
                if size
            ],
        }
        for tile in tiles
    ]


def _by_region(pieces: Integers, categories: Integers, target: Target, tiles: int) -> Profile:
    variable, tile, start, size = pieces.T
    end, base = start + size, tile << _ADDRESS_BITS
    # How far the earlier pieces of the tile reach: what lies below that is counted already.
    covered = np.append(0, np.maximum.accumulate(base + end))[:-1] - base
    follows = start < covered
    overlapped = follows | np.roll(follows, -1)
    shape = len(CATEGORIES), tiles
    bounds = target.memory_base, target.interleaved_base, target.memory_end, 1 << _ADDRESS_BITS
    by_tile = {"total": np.zeros(tiles, np.int64)}
    by_category: Profile = {name: {} for name in CATEGORIES}
    for region, low, high in zip(_REGIONS, bounds, bounds[1:], strict=False):
        first, last = start.clip(low, high), end.clip(low, high)
        fresh = last - covered.clip(first, last)
        extent = np.where(last > first, last - low, 0)
        by_tile[region] = np.bincount(tile, fresh, tiles).astype(np.int64)
        by_tile[f"{region}IncludingGaps"] = _highest(tile, extent, tiles)
        by_tile["total"] += by_tile[region]
        alone, shared = (
            tabulate(categories[variable], tile, (last - first) * which, shape).tolist()
            for which in (~overlapped, overlapped)
        )
        for index, name in enumerate(CATEGORIES):
            by_category[name][region] = {"nonOverlapped": alone[index], "overlapped": shared[index]}
    by_tile["totalIncludingGaps"] = _highest(tile, end - target.memory_base, tiles)
    totals = tabulate(categories[variable], tile, size, shape).tolist()
    for name, total in zip(CATEGORIES, totals, strict=True):
        by_category[name]["total"] = total
    return {
        "byTile": {name: by_tile[name].tolist() for name in sorted(by_tile)},
        "byCategory": by_category,
    }


def _highest(tile: Integers, values: Integers, tiles: int) -> Integers:
    highest = np.zeros(tiles, np.int64)
    np.maximum.at(highest, tile, values)
    return highest


def _by_vertex(
    vertices: Vertices, rows: Integers, code: Integers, shape: tuple[int, int]
) -> Profile:
    # Vertices of one type on a tile share their code.
    key = (rows * shape[1] + vertices.tiles) * len(code) + vertices.types
    first = np.unique(key, return_index=True)[1]
    code_bytes = np.zeros_like(rows)
    code_bytes[first] = code[vertices.types[first]]
    sizes = {
        "codeBytes": code_bytes,
        "copyPtrBytes": np.zeros_like(rows),
        "descriptorBytes": vertices.descriptors,
        "edgePtrBytes": vertices.pointers,
        "paddingBytes": vertices.padding,
        "vertexDataBytes": vertices.state - vertices.pointers - vertices.padding,
        "totalBytes": code_bytes + vertices.descriptors + vertices.state,
    }
    return {
        key: tabulate(rows, vertices.tiles, size, shape).tolist() for key, size in sizes.items()
    }


def _liveness(
    memory: MemoryRecord, pieces: Integers, tiles: int, positions: list[tuple[int, int]]
) -> Profile:
    """Lists the live bytes at each step, in program order, and each variable's live ranges."""
    positions = sorted(positions, key=lambda pair: pair[1])
    always = np.array([mask < 0 for mask in memory.live], bool)
    variable, tile, _, size = pieces[np.argsort(pieces[:, 0])].T
    totals = np.bincount(variable, size, len(always)).astype(np.int64)
    constant: Counter[str] = Counter()
    for index in np.flatnonzero(always & (totals > 0)).tolist():
        constant[memory.names[index]] += int(totals[index])

    ranges = _live_ranges(memory.live, np.array([position for _, position in positions], np.int64))
    ranges = ranges[totals[ranges[:, 0]] > 0].tolist()
    bounds = np.searchsorted(variable, np.arange(len(always) + 1)).tolist()
    changes = defaultdict(list)
    for index, first, after in ranges:
        changes[first].append((1, slice(bounds[index], bounds[index + 1])))
        changes[after].append((-1, slice(bounds[index], bounds[index + 1])))

    on_tile = np.bincount(tile, size * always[variable], tiles).astype(np.int64)
    always_live = {
        "bytes": constant.total(),
        "fullestTileBytes": int(on_tile.max()),
        "variables": dict(sorted(constant.items())),
    }
    steps, always_bytes = [], constant.total()
    for step, (program, _) in enumerate(positions):
        for sign, rows in changes[step]:
            np.add.at(on_tile, tile[rows], sign * size[rows])
        steps.append(
            {
                "program": program,
                "bytes": int(on_tile.sum()) - always_bytes,
                "fullestTile": int(on_tile.argmax()),
                "fullestTileBytes": int(on_tile.max()),
            }
        )
    variables = [
        {"name": memory.names[i], "bytes": int(totals[i]), "firstStep": first, "lastStep": end - 1}
        for i, first, end in ranges
    ]
    return {"alwaysLive": always_live, "steps": steps, "variables": variables}


def _live_ranges(masks: Iterable[int], positions: Integers) -> Integers:
    """Returns live ranges as rows of (variable, first step, the step after the last)."""
    rows = []
    for variable, mask in enumerate(masks):
        while mask > 0:
            lowest = mask & -mask
            above = (mask + lowest) & ~mask
            rows.append((variable, lowest.bit_length() - 1, above.bit_length() - 1))
            mask &= -above
    ranges = np.array(rows, np.int64).reshape(-1, 3)
    ranges[:, 1:] = np.searchsorted(positions, ranges[:, 1:])
    some: Integers = ranges[ranges[:, 1] < ranges[:, 2]]
    return some
