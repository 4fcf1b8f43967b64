"""The rows of a dispatch sweep, and their table."""

from __future__ import annotations

import html
import shutil
import sys
from collections import Counter
from collections.abc import Sequence

from ipusim._base.tables import TextTable
from ipusim._base.text import counted, printable
from ipusim._records.sweep import OK, WRONG, Row

_HEADINGS = ("dispatch", "cycles", "time (us)", "GFLOPS", "of peak", "verification", "best")
_LEFT_COLUMNS = (0, 5, 6)
_WIDTH_BESIDE_NAMES = 66


def print_rows(rows: Sequence[Row]) -> None:
    print(describe_chips(rows), end="\n\n")
    width = max(len(row.dispatch) for row in rows) + _WIDTH_BESIDE_NAMES
    if sys.stdout.isatty() and shutil.get_terminal_size().columns < width:
        _print_grouped(rows)
    else:
        print(TextTable(_HEADINGS, [_cells(row) for row in rows], _LEFT_COLUMNS).text())
    print()
    for row in rows:
        if row.reason:
            print(f"{printable(row.dispatch)}: {row.status}: " + row.reason.replace("\n", "\n    "))
    if rated := [row for row in rows if row.best and row.gflops]:
        top = max(rated, key=lambda row: row.gflops or 0)
        print(
            f"Best: {top.configuration} on {top.operation},"
            f" {_figure(top.gflops)} GFLOPS, {_share(top.peak_share)} of peak."
        )
    print(f"{count_statuses(rows)}.")


def rows_html(rows: Sequence[Row]) -> str:
    cells = [[*_cells(row), " ".join(row.reason.split())] for row in rows]
    table = TextTable((*_HEADINGS, "reason"), cells, (*_LEFT_COLUMNS, len(_HEADINGS)))
    return f"<div><p>{html.escape(describe_chips(rows))}</p>{table.html()}</div>"


def count_statuses(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    parts = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"{counted(len(rows), 'dispatch', 'dispatches')}: {parts}"


def describe_chips(rows: Sequence[Row]) -> str:
    chips = dict.fromkeys((row.tiles, row.target) for row in rows)
    return "On " + "; ".join(f"{counted(n, 'tile')} of {name}" for n, name in chips)


def _print_grouped(rows: Sequence[Row]) -> None:
    """Prints for a narrow terminal: each operation's name stands once, above its configurations."""
    cells = [[row.configuration.removeprefix("tile_config_"), *_cells(row)[1:]] for row in rows]
    headings, *lines = TextTable(["", *_HEADINGS[1:-2], "", ""], cells, _LEFT_COLUMNS).lines("  ")
    print(headings)
    operation = ""
    for row, line in zip(rows, lines, strict=True):
        if row.operation != operation:
            operation = row.operation
            print(printable(operation))
        print(line)


def _cells(row: Row) -> list[str]:
    verdicts = {OK: "verified" if row.verified else "not verified", WRONG: "WRONG"}
    return [
        row.dispatch,
        "-" if row.cycles is None else str(row.cycles),
        "-" if row.time_us is None else f"{row.time_us:.3f}",
        _figure(row.gflops),
        _share(row.peak_share),
        verdicts.get(row.status, row.status),
        "*" if row.best else "",
    ]


def _figure(gflops: float | None) -> str:
    if gflops is None:
        return "-"
    return f"{gflops:.1f}" if gflops >= 10 else f"{gflops:#.3g}"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"
