"""Measures, under `profile=True`, each vertex's cycles and each compute set's FLOPs."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.ir.runs import join
from ipusim._graph.profile.records import Measured
from ipusim._host.profile import flops_by_word

if TYPE_CHECKING:
    from ipusim._machine.watch import Watch


class Meter:
    """Reads the core's counters after each compute set, and adds them to `measured`."""

    def __init__(self, watch: Watch, compiled: Compiled) -> None:
        self._watch, self._compiled = watch, compiled
        self._words, self._flops = flops_by_word(compiled.image)
        self._flops_so_far = 0
        self.reset()

    def reset(self) -> None:
        self.measured = Measured(Counter(), {})

    def begin_run(self) -> None:
        """Follows the core's counters, which start each run from zero."""
        self._flops_so_far = 0

    def after_compute_set(self, index: int) -> None:
        flops = int(self._watch.issues(self._words) @ self._flops)
        self.measured.flops[index] += flops - self._flops_so_far
        self._flops_so_far = flops

        groups, totals = self._compiled.compute_sets[index].groups, self.measured.worker_cycles
        tiles = join([group.batch.tiles for group in groups])
        states = self._compiled.storage.address_at(join([group.places for group in groups]))
        totals[index] = totals.get(index, 0) + self._watch.take_worker_cycles(tiles, states)
