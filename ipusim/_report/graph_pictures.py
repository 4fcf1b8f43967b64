"""What the HTML report of a graph draws from, besides the two profiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CELL_BYTES = 1024
LARGEST = 4


class Activity(NamedTuple):
    name: str
    colour: str


# These are keys of the execution profile's `byTile`.
ACTIVITIES = {
    "compute": Activity("Compute", "#0072b2"),
    "copies": Activity("Copies within a tile", "#56c4a9"),
    "doExchange": Activity("Exchange", "#e69f00"),
    "globalExchange": Activity("IPU-Links", "#d04a00"),
    "streamCopy": Activity("Host link", "#b565a7"),
    "sync": Activity("Waiting, and sync", "#e6e8ec"),
}


class Timeline(NamedTuple):
    """A timeline has some consecutive steps of a run, each with its program and its activity.

    bars: rows of (step, row, from, to), in order of step. A row is a tile if the timeline is
    `by_tile`, and otherwise an activity.
    """

    step_programs: NDArray[np.int64]
    step_activities: NDArray[np.int64]
    bars: NDArray[np.int64]
    steps_omitted: int
    by_tile: bool


class Pictures(NamedTuple):
    """Pictures holds the arrays from which the report draws its timeline and memory maps.

    floor_plan: across and down, for each tile of a chip.

    cells: for each tile and each CELL_BYTES of it, the main category of memory, or -1.

    largest: variables (in `names`), then their sizes: the LARGEST on each tile.
    """

    timeline: Timeline
    floor_plan: NDArray[np.int64]
    memory_base: int
    interleaved_base: int
    cells: NDArray[np.int8]
    names: Sequence[str]
    largest: NDArray[np.int64]
