"""The rows of a dispatch sweep."""

from __future__ import annotations

from typing import NamedTuple

# The values of `Row.status`.
OK, WRONG, DOES_NOT_FIT, FAILED, CRASHED = "ok", "wrong", "does not fit", "failed", "crashed"


class Row(NamedTuple):
    """A Row is the result of one dispatch. What does not apply, or was not measured, is None."""

    dispatch: str
    status: str
    cycles: int | None
    time_us: float | None
    gflops: float | None
    peak_share: float | None
    verified: bool | None
    best: bool
    kind: str
    operation: str
    configuration: str
    dtypes: str | None
    partials: str | None
    batch: int | None
    m: int | None
    n: int | None
    k: int | None
    target: str
    tiles: int
    reason: str
