"""A dispatch, the task that it sends to another process, and the outcome that comes back."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ipusim._base.errors import Error, OutOfMemory
from ipusim._base.target import Target
from ipusim._base.text import printable
from ipusim._records.sweep import CRASHED, DOES_NOT_FIT, FAILED, OK, WRONG, Row

MOST_DISPATCHES = 50_000

_LONGEST_REASON = 2000


class Outcome(NamedTuple):
    """An Outcome is all that running a dispatch finds out. The rest of its row follows from it."""

    status: str
    cycles: int | None = None
    verified: bool | None = None
    reason: str = ""

    @classmethod
    def of_run(cls, cycles: int, differences: list[str] | None, notes: str = "") -> Outcome:
        """Makes the outcome of a finished run. `differences` is None if nothing was compared."""
        if differences:
            return cls(WRONG, cycles, False, _tidy("\n".join([*differences, notes])))
        return cls(OK, cycles, None if differences is None else True, _tidy(notes))

    @classmethod
    def of_error(cls, error: Exception) -> Outcome:
        if isinstance(error, MemoryError):
            return cls.of_crash("the host ran out of memory; run fewer dispatches at once")
        reason = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        if isinstance(error, OutOfMemory) and error.engine:
            reason = reason.rpartition("\n")[0]  # Its last line is advice for the engine's owner.
        return cls(DOES_NOT_FIT if isinstance(error, OutOfMemory) else FAILED, reason=_tidy(reason))

    @classmethod
    def of_crash(cls, reason: str) -> Outcome:
        return cls(CRASHED, reason=_tidy(reason))


class Task(Protocol):
    """A Task can be pickled, and is self-contained: running it reads none of the user's files."""

    def run(self, threads: int) -> Outcome: ...


class Operation(NamedTuple):
    """An Operation says what is computed, and on which chip."""

    name: str
    kind: str
    target: Target
    tiles: int
    flops: float | None
    dtypes: str | None = None
    sizes: tuple[int | None, int | None, int | None, int | None] = (None, None, None, None)


class Dispatch:
    """A Dispatch is an operation with one tuning configuration.

    `name` joins `operation` and `configuration`.
    """

    def __init__(
        self,
        operation: Operation,
        configuration: str,
        make_task: Callable[[bool], Task],
        partials: str | None = None,
    ) -> None:
        self._operation, self._configuration = operation, configuration
        self._make_task, self._partials = make_task, partials

    @property
    def name(self) -> str:
        return f"{self.operation}_{self.configuration}"

    @property
    def operation(self) -> str:
        return self._operation.name

    @property
    def configuration(self) -> str:
        return self._configuration

    def __repr__(self) -> str:
        return f"<ipusim.sweep.Dispatch {self.name}>"

    @property
    def _identity(self) -> tuple[str, str, int]:
        return self.name, self._operation.target.name, self._operation.tiles

    def _row(self, outcome: Outcome) -> Row:
        _, kind, target, tiles, flops, dtypes, (batch, m, n, k) = self._operation
        cycles = outcome.cycles
        per_cycle = flops / cycles if cycles and flops is not None else None
        peak = target.peak_flops_per_cycle * tiles
        return Row(
            dispatch=self.name,
            status=outcome.status,
            cycles=cycles,
            time_us=None if cycles is None else cycles / target.clock_hz * 1e6,
            gflops=None if per_cycle is None else per_cycle * target.clock_hz / 1e9,
            peak_share=None if per_cycle is None else per_cycle / peak,
            verified=outcome.verified,
            best=False,
            kind=kind,
            operation=self.operation,
            configuration=self.configuration,
            dtypes=dtypes,
            partials=self._partials,
            batch=batch,
            m=m,
            n=n,
            k=k,
            target=target.name,
            tiles=tiles,
            reason=outcome.reason,
        )


def _tidy(reason: str) -> str:
    """Makes a reason printable, and short enough for a spreadsheet's cell."""
    return printable(reason.strip(), keep="\n")[:_LONGEST_REASON].strip()
