"""Gathers the detail that the HTML report draws, and that is too fine for the profiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ipusim._control.steps import Integers
from ipusim._graph.profile.execution import activity
from ipusim._graph.profile.memory import category_numbers, largest_pieces, pieces_on
from ipusim._graph.profile.programs import ProgramTable
from ipusim._graph.profile.records import GraphRecord
from ipusim._report.graph_pictures import ACTIVITIES, CELL_BYTES, LARGEST, Pictures, Timeline

if TYPE_CHECKING:
    from ipusim._control.controller import Controller

# Working out the cells of a whole pod at once would take gigabytes.
_TILES_AT_ONCE = 1024


def pictures(controller: Controller, record: GraphRecord) -> Pictures:
    flat, stats, system = controller.flat, controller.stats, controller.fabric.system
    programs = np.array([entries[-1] for entries in ProgramTable(flat).of_action], np.int64)
    kinds = np.array([list(ACTIVITIES).index(activity(a, record)) for a in flat.actions], np.int64)
    filled = stats.filled[0]
    actions = stats.trace["action"][: filled["steps_in_timeline"]]
    bars = stats.timeline[: filled["timeline"]]
    tiles = system.tiles // record.replicas
    pieces = pieces_on(record.memory, tiles)
    pieces[:, 2] -= system.target.memory_base
    cells = system.target.memory_bytes // CELL_BYTES
    return Pictures(
        timeline=Timeline(
            step_programs=programs[actions],
            step_activities=kinds[actions],
            bars=np.column_stack([bars["step"], bars["tile"], bars["start"], bars["end"]]),
            steps_omitted=int(stats.runs.sum()) - len(actions),
            by_tile=True,
        ),
        floor_plan=np.stack(controller.fabric.floor_plan()),
        memory_base=system.target.memory_base,
        interleaved_base=system.target.interleaved_base,
        cells=_cells(pieces, category_numbers(record.memory), tiles, cells),
        names=record.memory.names,
        largest=largest_pieces(pieces, tiles, LARGEST),
    )


def _cells(pieces: Integers, categories: Integers, tiles: int, cells: int) -> NDArray[np.int8]:
    """Returns the category with the most bytes in each cell of each tile, or -1."""
    winners = np.empty((tiles, cells), np.int8)
    for first in range(0, tiles, _TILES_AT_ONCE):
        rows = winners[first : first + _TILES_AT_ONCE]
        start, end = np.searchsorted(pieces[:, 1], [first, first + len(rows)])
        rows[:] = _main_categories(pieces[start:end] - (0, first, 0, 0), categories, *rows.shape)
    return winners


def _main_categories(pieces: Integers, categories: Integers, tiles: int, cells: int) -> Integers:
    variable, tile, start, size = pieces.T
    category = categories[variable]
    winner = np.full((tiles, cells), -1, np.int64)
    most = np.zeros((tiles, cells))
    for number in np.unique(category).tolist():
        which = category == number
        # Each end of a piece changes the bytes in its own cell, and those in the cells above.
        change = np.zeros(tiles * (cells + 2))
        for sign, address in ((1, start[which]), (-1, (start + size)[which])):
            cell, within = np.divmod(address.clip(0, cells * CELL_BYTES), CELL_BYTES)
            cell += tile[which] * (cells + 2)
            change += sign * np.bincount(cell, CELL_BYTES - within, len(change))
            change += sign * np.bincount(cell + 1, within, len(change))
        held = change.reshape(tiles, -1).cumsum(axis=1)[:, :cells]
        winner[held > most] = number
        most = np.maximum(most, held)
    return winner
