"""Writes the profiles and the reports that an engine's options ask for."""

from __future__ import annotations

import sys
import time
import warnings
import weakref
from pathlib import Path

from ipusim._base.errors import Error, UsageError
from ipusim._base.files import write_atomically
from ipusim._graph.profile.files import EXECUTION_FILE, GRAPH_FILE, REPORT_FILE
from ipusim._graph.profile.profiles import Profiled, profiles_of, save_profile
from ipusim._graph.runtime.options import Reports

# A program of many short runs waits this many times as long as the last writing took.
_PAUSE_RATIO = 20


class Reporter:
    """Writes at compilation, after the first run, now and again, and when the engine ends."""

    def __init__(self, reports: Reports, engine: Profiled, clock_hz: float) -> None:
        self._reports, self._folder, self._clock_hz = reports, Path(reports.folder), clock_hz
        self._is_stale, self._next_writing = False, 0.0
        if reports.summary_destination:
            _write_summary(engine.profile_summary(), reports.summary_destination)
        if reports.graph_profile or reports.execution_profile:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except (OSError, ValueError) as error:
                raise UsageError(f"cannot make the option autoReport.directory: {error}") from None
        if reports.graph_profile:
            save_profile(engine.graph_profile(), self._folder / GRAPH_FILE)
        if reports.execution_profile:
            self._profiles = profiles_of(engine)
            weakref.finalize(engine, self._write)

    def without_run(self, engine: Profiled) -> Path | None:
        """Writes the report of a graph that cannot run, if any was asked for. Returns its path."""
        if not (self._reports.graph_profile or self._reports.execution_profile):
            return None
        engine.save_report(self._folder / REPORT_FILE)
        return self._folder / REPORT_FILE

    def after_run(self, index: int, cycles: int) -> None:
        if self._reports.prints_time:
            microseconds = cycles / self._clock_hz * 1e6
            print(
                f"ipusim: program {index} took {cycles:,} cycles, or {microseconds:,.3f} us"
                f" at {self._clock_hz / 1e9:g} GHz",
                file=sys.stderr,
            )
        self._is_stale = self._reports.execution_profile
        if time.monotonic() >= self._next_writing:
            self._write()

    def _write(self) -> None:
        if not self._is_stale:
            return
        self._is_stale, began = False, time.monotonic()
        try:
            save_profile(self._profiles.execution_profile(), self._folder / EXECUTION_FILE)
            self._profiles.save_report(self._folder / REPORT_FILE)
        except Error as error:  # The run's results are worth more than its report.
            warnings.warn(str(error), stacklevel=1)
        now = time.monotonic()
        self._next_writing = now + _PAUSE_RATIO * (now - began)


def _write_summary(text: str, destination: str) -> None:
    if destination in ("stdout", "stderr"):
        print(text, file=getattr(sys, destination))
    else:
        write_atomically(destination, text + "\n")
