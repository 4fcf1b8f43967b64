"""The rows of a dispatch sweep, and their table."""

from __future__ import annotations

import html
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ipusim._report.tables import print_table

OK, WRONG, NO_ROOM, FAILED, CRASHED = "ok", "wrong", "does not fit", "failed", "crashed"

_HEADINGS = ("dispatch", "cycles", "time (us)", "GFLOPS", "of peak", "verification", "best")
_WIDTH_BESIDE_NAMES = 66


class Row(NamedTuple):
    """The result of one dispatch. What does not apply, or was not measured, is None."""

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


def print_rows(rows: Sequence[Row]) -> None:
    print(describe_chips(rows), end="\n\n")
    width = max(len(row.dispatch) for row in rows) + _WIDTH_BESIDE_NAMES
    if sys.stdout.isatty() and shutil.get_terminal_size().columns < width:
        _print_grouped(rows)
    else:
        print_table(_HEADINGS, map(_cells, rows), left=("dispatch", "verification", "best"))
    print()
    for row in rows:
        if row.reason:
            print(f"{row.dispatch}: {row.status}: " + row.reason.replace("\n", "\n    "))
    if rated := [row for row in rows if row.best and row.gflops]:
        top = max(rated, key=lambda row: row.gflops or 0)
        print(
            f"Best: {top.configuration} on {top.operation},"
            f" {_figure(top.gflops)} GFLOPS, {_share(top.peak_share)} of peak."
        )
    print(f"{count_statuses(rows)}.")


def rows_html(rows: Sequence[Row]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head = line("th", (*_HEADINGS, "reason"))
    body = "".join(line("td", (*_cells(row), row.reason)) for row in rows)
    return f"<table><caption>{html.escape(describe_chips(rows))}</caption>{head}{body}</table>"


def count_statuses(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    parts = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"{len(rows)} dispatch{'es' * (len(rows) != 1)}: {parts}"


def describe_chips(rows: Sequence[Row]) -> str:
    chips = dict.fromkeys((row.tiles, row.target) for row in rows)
    return "On " + "; ".join(f"{n:,} tile{'s' * (n != 1)} of {name}" for n, name in chips)


def _print_grouped(rows: Sequence[Row]) -> None:
    """For a narrow terminal: each operation's name stands once, above its configurations."""
    lines = [["", *_HEADINGS[1:-2], "", ""]]
    lines += [[row.configuration.removeprefix("tile_config_"), *_cells(row)[1:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    above = ""
    for operation, cells in zip(["", *(row.operation for row in rows)], lines, strict=True):
        if operation != above:
            print(above := operation)
        set_out = map("{:{}{}}".format, cells, "<>>>><<", widths)
        print("  " + "  ".join(set_out).rstrip())


def _cells(row: Row) -> list[str]:
    verdicts = {OK: "verified" if row.verified else "not verified", WRONG: "WRONG"}
    return [
        row.dispatch,
        "-" if row.cycles is None else str(row.cycles),
        "-" if row.time_us is None else f"{row.time_us:.3f}",
        _figure(row.gflops),
        _share(row.peak_share),
        verdicts.get(row.status, row.status),
        "*" * row.best,
    ]


def _figure(gflops: float | None) -> str:
    return "-" if gflops is None else f"{gflops:.1f}" if gflops >= 10 else f"{gflops:#.3g}"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"
