"""Tells the sanitizer what a single vertex may touch, and which memory is initialised."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ipusim._host.sanitizer import common_ranges, range_flags
from ipusim._host.stacks import stack_limit
from ipusim._machine.watch import RangeFlag, Watch, build_access_map
from ipusim._vertex.vertex_run import VertexRun


def sanitize(run: VertexRun, watch: Watch, *, is_first: bool, continues: bool) -> None:
    """Prepares the sanitizer for a vertex that has just been loaded.

    `is_first` says that nothing has run on the tiles, and `continues` that `watch` has sanitized
    the run before. Otherwise whatever earlier runs left counts as initialised.
    """
    plan, count = run.plan, run.tiles.count
    image, stacks = run.executor.image, run.executor.stacks
    ranges = list(common_ranges(image))
    for name, buffer in plan.buffers.items():
        if name not in plan.owners.values():
            ranges.append((-1, *buffer.extent, RangeFlag.READABLE))
    flags = range_flags(watch, image, run.entry)
    ranges += [(0, r.address, r.end, flags[r.kind]) for r in plan.regions()]

    initialised = [(start, end) for _, start, end, _ in ranges]
    if not continues:
        watch.start_sanitizer(inherits=not is_first, forgets=False)
        if not is_first:
            initialised.append((stacks.start, stacks.end))
    watch.stack_depths[:] = 0
    watch.define(_on_every_tile(initialised, count), True)
    watch.define(_on_every_tile(plan.state_padding(), count), False)

    # Every tile has the same vertex, so all share one list of ranges.
    states = np.array([[plan.state_address, plan.state_address + plan.state_size]])
    limits = np.array([stack_limit(image, stacks, run.entry, run.kind)])
    one = build_access_map(1, np.zeros(1, np.int64), states, np.array(ranges, np.int64), limits)
    watch.set_access_map(
        one._replace(
            vertices=np.tile(one.vertices, (count, 1)),
            first_vertex=np.arange(count + 1, dtype=np.uint32),
        )
    )


def _on_every_tile(extents: Sequence[tuple[int, int]], count: int) -> np.ndarray:
    rows = [(0, start, end - start, 0) for start, end in extents]
    spans = np.tile(np.array(rows, np.int64).reshape(-1, 4), (count, 1))
    spans[:, 0] = np.arange(count).repeat(len(extents))
    return spans
