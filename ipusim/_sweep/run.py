"""Runs a list of dispatches, and keeps each row as it arrives."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._records.sweep import Row
from ipusim._report.progress import progress_bar
from ipusim._sweep.cluster import Cluster
from ipusim._sweep.dispatch import Dispatch, Outcome
from ipusim._sweep.fingerprint import fingerprint
from ipusim._sweep.generate import as_list
from ipusim._sweep.processes import LocalCores
from ipusim._sweep.results import Results
from ipusim._sweep.results_file import ResultsFile
from ipusim._sweep.select import compile_patterns, matching

DEFAULT_WAIT = 30.0

_TICK_SECONDS = 0.1
# A long file is written less often than after every row, so that writing takes at most this share.
_SAVING_SHARE = 0.1


def run(
    dispatches: Iterable[Dispatch],
    *,
    select: str | Iterable[str] | None = None,
    verify: bool = True,
    output: str | os.PathLike[str] | None = None,
    resume: bool = True,
    jobs: int | None = None,
    scheduler: Any = None,
    wait: float = DEFAULT_WAIT,
) -> Results:
    """Verifies and profiles each dispatch. One that fails is a row with its reason.

    select: regular expressions; only dispatches whose names hold a match are run.
    verify: False skips the comparison with the expected values.
    output: a CSV file that gets each row as it finishes.
    resume: False runs even the dispatches whose rows that file holds.
    jobs: how many local cores to use; by default, all.
    scheduler: the address of a Dask scheduler, or a Client, to use in their place.
    wait: the seconds for which the scheduler may be without workers.
    """
    chosen = as_list(dispatches, "the list of dispatches")
    if wrong_types := [type(one).__name__ for one in chosen if not isinstance(one, Dispatch)]:
        raise UsageError(
            f"a sweep runs a list of dispatches, not of {wrong_types[0]}; join lists with +"
        )
    if select is not None:
        chosen = matching(chosen, compile_patterns(select))
    sweep = Sweep(chosen, verify=verify, output=output, resume=resume)
    sweep.run(jobs, scheduler, wait)
    return sweep.results()


class Sweep:
    """Runs the dispatches of one sweep. Its results so far outlast an interruption."""

    def __init__(
        self, dispatches: Sequence[Dispatch], *, verify: bool, output: Any, resume: bool
    ) -> None:
        (name, _, _), count = Counter(one._identity for one in dispatches).most_common(1)[0]
        if count > 1:
            raise UsageError(
                f"{count} dispatches are named {name}; for codelets, pass name= or configuration="
            )
        if output is not None and not (isinstance(output, str | os.PathLike) and output):
            raise UsageError(f"output must be the path of a CSV file, not {output!r}")
        self._dispatches, self._verify, self._resume = dispatches, bool(verify), resume
        self._file = None if output is None else ResultsFile(output)
        self._rows: dict[int, Row] = {}
        self._fingerprints = [""] * len(dispatches)
        self._resumed = self._saved = self._in_flight = 0
        self._next_save = 0.0
        self._arrivals: queue.SimpleQueue[tuple[int, Outcome | Exception]] = queue.SimpleQueue()

    def run(self, jobs: int | None, scheduler: Any, wait: Any) -> None:
        with (
            contextlib.closing(_open_backend(jobs, scheduler, wait, self._dispatches)) as backend,
            progress_bar("Sweeping", len(self._dispatches)) as advance,
        ):
            if self._file and not self._file.is_stream:
                self._save()  # a file that cannot be written is found out before the work
            try:
                self._run_all(backend, advance)
            finally:
                if self._saved < len(self._rows):
                    self._save()

    def results(self) -> Results:
        return Results([self._rows[index] for index in sorted(self._rows)], self._resumed)

    def _run_all(self, backend: LocalCores | Cluster, advance: Callable[[float], None]) -> None:
        started = 0
        while (finished := len(self._rows)) < len(self._dispatches):
            if backend.capacity() > self._in_flight and started < len(self._dispatches):
                self._start(started, backend)
                started += 1
                self._collect(0)
            else:
                self._collect(_TICK_SECONDS)
            advance(len(self._rows) - finished)
            is_due = self._saved < len(self._rows) and time.monotonic() >= self._next_save
            if is_due and self._file and not self._file.is_stream:
                self._save()

    def _start(self, index: int, backend: LocalCores | Cluster) -> None:
        dispatch = self._dispatches[index]
        try:
            task = dispatch._make_task(self._verify)
            if self._file:
                self._fingerprints[index] = digest = fingerprint(task)
                if self._resume and (outcome := self._file.find(dispatch._identity, digest)):
                    self._rows[index] = dispatch._row(outcome)
                    self._resumed += 1
                    return
            payload = pickle.dumps(task)
        except Exception as error:  # in the user's source or functions
            self._rows[index] = dispatch._row(Outcome.of_error(error))
            return

        def call() -> None:
            try:
                self._arrivals.put((index, backend.call(payload)))
            except Exception as error:
                self._arrivals.put((index, error))

        self._in_flight += 1
        threading.Thread(target=call, daemon=True).start()

    def _collect(self, timeout: float) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                index, outcome = self._arrivals.get(timeout=timeout)
                if isinstance(outcome, Exception):
                    raise outcome
                self._rows[index] = self._dispatches[index]._row(outcome)
                self._in_flight -= 1
                timeout = 0

    def _save(self) -> None:
        if self._file:
            began = time.thread_time()
            fingerprints = [self._fingerprints[index] for index in sorted(self._rows)]
            self._file.save(self.results().rows, fingerprints)
            self._saved = len(fingerprints)
            self._next_save = time.monotonic() + (time.thread_time() - began) / _SAVING_SHARE


def _open_backend(
    jobs: int | None, scheduler: Any, wait: Any, dispatches: Sequence[Dispatch]
) -> LocalCores | Cluster:
    if not isinstance(wait, Real) or not 0 < float(wait) <= math.inf:
        raise UsageError(f"wait must be a positive number of seconds, not {wait!r}")
    if scheduler is None:
        return LocalCores(None if jobs is None else check_count(jobs, "jobs", 1), len(dispatches))
    if jobs is not None:
        raise UsageError("jobs counts local cores; with a scheduler, its workers' threads decide")
    return Cluster(scheduler, float(wait))
