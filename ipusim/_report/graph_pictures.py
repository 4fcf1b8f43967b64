"""What the HTML report of a graph draws from, besides the two profiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The keys of the execution profile's `byTile`, with their titles and colours. The title of the
# exchange takes its timing.
ACTIVITIES = {
    "compute": ("Compute (executed)", "#0072b2"),
    "copies": ("Copies within a tile (executed)", "#56c4a9"),
    "doExchange": ("Exchange ({})", "#e69f00"),
    "globalExchange": ("IPU-Links (modelled)", "#d04a00"),
    "streamCopy": ("Host link (modelled)", "#b565a7"),
    "sync": ("Waiting, and sync (modelled)", "#e6e8ec"),
}
CELL_BYTES = 1024
LARGEST = 4


class Pictures(NamedTuple):
    """Pictures holds the arrays from which the report draws its timeline and memory maps.

    step_programs, step_activities: for each step of the timeline, which may end early.

    bars: rows of (step, tile, from, to), in order of step.

    floor_plan: across and down, for each tile of a chip.

    cells: for each tile and each CELL_BYTES of it, the main category of memory, or -1.

    largest: variables (in `names`), then their sizes: the LARGEST on each tile.
    """

    step_programs: NDArray[np.int64]
    step_activities: NDArray[np.int64]
    steps_run: int
    bars: NDArray[np.int64]
    floor_plan: NDArray[np.int64]
    memory_base: int
    interleaved_base: int
    cells: NDArray[np.int8]
    names: Sequence[str]
    largest: NDArray[np.int64]
