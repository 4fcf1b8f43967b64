"""Gives an engine its profiles, their printed summary and the HTML report.

Most runs ask for none, so what builds them is imported on first use.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from ipusim._base.arguments import check_count
from ipusim._base.files import write_atomically
from ipusim._graph.profile.exchange_code import code_listing
from ipusim._graph.profile.files import as_path, load_profile, save_profile
from ipusim._graph.profile.records import GraphRecord

if TYPE_CHECKING:
    from ipusim._control.controller import Controller
    from ipusim._graph.profile.meter import Meter

__all__ = ["Profiled", "load_profile", "save_profile"]


class Profiled:
    """This is the part of an engine that tells where the cycles and the bytes went."""

    _controller: Controller
    _record: GraphRecord
    _meter: Meter | None = None

    def graph_profile(self) -> dict[str, Any]:
        """Describes the compiled graph, its exchanges and its memory, in Poplar's schema."""
        from ipusim._graph.profile.graph import graph_profile

        return graph_profile(self._controller, self._record)

    def execution_profile(self) -> dict[str, Any]:
        """Describes all runs since the engine was made or last reset, in Poplar's schema."""
        from ipusim._graph.profile.execution import execution_profile

        measured = self._meter.measured if self._meter else None
        return execution_profile(self._controller, self._record, measured)

    def exchange_code(self, tile: int) -> str:
        """Returns the assembly of a tile's exchanges, which is empty where they are modelled."""
        last = len(self._controller.clock) - 1
        return code_listing(self._controller, check_count(tile, "the tile", 0, last))

    def reset_execution_profile(self) -> None:
        """Forgets the runs so far."""
        self._controller.reset_stats()
        if self._meter:
            self._meter.reset()

    def profile_summary(
        self,
        *,
        show_execution_steps: bool = False,
        show_var_storage: bool = False,
        show_optimizations: bool = False,
        show_per_ipu_memory_usage: bool = False,
    ) -> str:
        """Returns both profiles as text, without the execution part until something has run."""
        from ipusim._report.graph_summary import summary

        return summary(
            self.graph_profile(),
            self.execution_profile(),
            steps=show_execution_steps,
            liveness=show_var_storage,
            optimizations=show_optimizations,
            by_ipu=show_per_ipu_memory_usage,
        )

    def print_profile_summary(
        self, file: TextIO | None = None, *, colours: bool | None = None, **options: bool
    ) -> None:
        """Prints `profile_summary(**options)`, in colour on a terminal unless told otherwise."""
        from ipusim._report.graph_summary import show

        show(self.profile_summary(**options), file, colours)

    def save_report(self, path: str | os.PathLike[str], *, title: str = "Graph profile") -> None:
        """Writes one HTML page that needs no other file and no network."""
        from ipusim._graph.profile.pictures import pictures
        from ipusim._report.graph_page import page

        file = as_path(path)
        drawn = pictures(self._controller, self._record)
        write_atomically(file, page(title, self.graph_profile(), self.execution_profile(), drawn))


def profiles_of(engine: Profiled) -> Profiled:
    """Returns an object that gives an engine's profiles, and does not keep the engine alive."""
    profiles = Profiled()
    profiles._controller, profiles._record = engine._controller, engine._record
    profiles._meter = engine._meter
    return profiles


@contextmanager
def unprofiled(engine: Profiled) -> Iterator[None]:
    """Keeps the runs within the block out of an engine's execution profile."""
    controller, meter = engine._controller, engine._meter
    kept = controller.stats, controller.total_cycles
    measured = meter and meter.measured
    engine.reset_execution_profile()
    controller.keep_no_trace()
    try:
        yield
    finally:
        controller.stats, controller.total_cycles = kept
        if meter and measured:
            meter.measured = measured
