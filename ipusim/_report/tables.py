"""Tables for the terminal."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Sequence

# Into a file or a pipe, a row stays on one line however long it is.
_UNLIMITED_WIDTH = 10_000


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, left: Collection[str] = ()
) -> None:
    """Prints to stdout. Cells are plain text, set to the right unless `left` has their heading."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="left" if heading in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip())
