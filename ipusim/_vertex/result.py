"""Defines `Result`, which holds what a run leaves behind."""

from __future__ import annotations

from collections.abc import Iterator, KeysView
from typing import Any

import numpy as np

from ipusim._base.target import WORKERS, Target
from ipusim._host.executor import RunSummary
from ipusim._host.modes import FLAG_BITS
from ipusim._machine.tiles import ROW, SUPERVISOR
from ipusim._report.run import RunRecord, run_html, run_text

_MAIN = tuple(f"m{index}" for index in range(16))
_WORKER_REGISTERS = (
    *_MAIN,
    *(f"a{index}" for index in range(16)),
    *(f"acc{index}" for index in range(32)),
    *(f"prng{index}" for index in range(4)),
    *("tas", "fp_sts", "fp_ctl"),
)


class Result:
    """A result holds the fields, cycles and registers after a vertex has run.

    `result[name]` is a field. After a run with `tiles=`, every array has a leading tile axis.

    cycles: the vertex's own. launch_cycles: what the launcher added.
    printed: the text of printf and its kin, each line led by its tile and context.
    estimated: the runtime routines that ran and whose real cost is unknown.
    notes: sentences on what limits trust in this result.
    addresses: where each field's data lay.
    gang_share: the share of tile cycles that were simulated in gangs, from 0 to 1.
    profile, trace: None unless they were asked for.
    stack_use: under the sanitizer, the bytes that each worker and then the supervisor used.
    """

    def __init__(
        self,
        *,
        entry: str,
        name: str,
        kind: str,
        target: Target,
        tile_axis: bool,
        fields: dict[str, Any],
        addresses: dict[str, int],
        cycles: np.ndarray,
        launch_cycles: np.ndarray,
        registers: np.ndarray,
        workers: np.ndarray,
        summary: RunSummary,
    ) -> None:
        self._entry, self._name, self._kind, self._target = entry, name, kind, target
        self._tile_axis, self._fields = tile_axis, fields
        self._registers, self._workers = registers, workers
        self.cycles: Any = cycles if tile_axis else int(cycles[0])
        self.launch_cycles: Any = launch_cycles if tile_axis else int(launch_cycles[0])
        self.addresses = addresses
        self.printed = summary.printed
        self.estimated = summary.estimated
        self.notes = summary.notes
        self.gang_share = summary.gang_share
        self.profile = summary.profile
        self.trace = summary.trace
        self.stack_use = None if summary.stack_use is None else self._per_tile(summary.stack_use)

    def __getitem__(self, name: str) -> Any:
        if name in self._fields:
            return self._fields[name]
        if name in self.addresses:
            raise KeyError(
                f"{name!r} is a large Input that is still on the device: use device.read"
            )
        raise KeyError(f"no field {name!r}; the fields are: {', '.join(self._fields) or 'none'}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def keys(self) -> KeysView[str]:
        return self._fields.keys()

    @property
    def workers(self) -> np.ndarray:
        """Says which workers ran, as bool[6]."""
        return self._per_tile(self._workers)

    @property
    def exit_status(self) -> np.ndarray:
        """Gives each worker's last exit condition, as bool[6]; True for one that did not run."""
        return self._per_tile((self._worker_row("exit_status") != 0) | ~self._workers)

    @property
    def flags(self) -> dict[str, np.ndarray]:
        """Maps "invalid", "divide" and "overflow" to the workers that ended with it, as bool[6]."""
        status = self._worker_row("fp_sts") * self._workers
        return {flag: self._per_tile(status & bit != 0) for flag, bit in FLAG_BITS.items()}

    @property
    def registers(self) -> dict[str, np.ndarray]:
        """Maps each name, such as "m0", "a7" or "acc3", to the workers' values, as uint32[6]."""
        return {name: self._per_tile(self._worker_row(name)) for name in _WORKER_REGISTERS}

    @property
    def supervisor_registers(self) -> dict[str, Any]:
        """Maps "m0" to "m15" and "fp_ictl" to the supervisor's values."""
        rows = self._registers[:, SUPERVISOR]
        return {name: self._per_tile(rows[:, ROW[name]]) for name in (*_MAIN, "fp_ictl")}

    def __repr__(self) -> str:
        return run_text(self._record()) + (f"\n\n{self.profile}" if self.profile else "")

    def _repr_html_(self) -> str:
        return run_html(self._record()) + (self.profile._repr_html_() if self.profile else "")

    def _worker_row(self, name: str) -> np.ndarray:
        return self._registers[:, :WORKERS, ROW[name]]

    def _per_tile(self, values: np.ndarray) -> np.ndarray:
        chosen: np.ndarray = values if self._tile_axis else values[0]
        return chosen

    def _record(self) -> RunRecord:
        return RunRecord(
            entry=self._entry,
            name=self._name,
            kind=self._kind,
            target=self._target,
            cycles=self.cycles,
            launch_cycles=self.launch_cycles,
            fields=self._fields,
            addresses=self.addresses,
            workers=self.workers,
            exit_status=self.exit_status,
            flags=self.flags,
            printed=self.printed,
            estimated=self.estimated,
            notes=self.notes,
            gang_share=self.gang_share,
        )


def record_of(result: Result) -> RunRecord:
    """Returns a result in the form that reports take."""
    return result._record()
