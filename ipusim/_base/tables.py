"""Lays tables out, as text and as HTML."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ipusim._base.text import printable

# A longer cell overflows its column, so that one huge name does not widen every row.
_WIDEST_COLUMN = 160


class TextTable(NamedTuple):
    """A table of plain text, which is safe to show whatever its cells hold.

    Cells are aligned right, except in the `left` columns. `headings` may be empty. In HTML, `heat`
    tints each row, from 0 to 1.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Collection[int] = ()
    heat: Sequence[float] = ()

    def lines(self, indent: str = "") -> list[str]:
        """Returns a line for the headings, if there are any, and then one for each row."""
        table = [[printable(cell) for cell in row] for row in (self.headings, *self.rows) if row]
        widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*table, strict=True)]
        return [
            indent
            + "  ".join(
                cell.ljust(widths[at]) if at in self.left else cell.rjust(widths[at])
                for at, cell in enumerate(row)
            ).rstrip()
            for row in table
        ]

    def text(self) -> str:
        return "\n".join(self.lines())

    def html(self) -> str:
        from html import escape

        def cells(tag: str, row: Sequence[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:{"left" if at in self.left else "right"};'
                f'white-space:pre;padding:1px 8px">{escape(printable(cell))}</{tag}>'
                for at, cell in enumerate(row)
            )

        heats = self.heat or [0.0] * len(self.rows)
        body = "".join(
            f'<tr style="background:rgba(255,120,0,{0.45 * heat:.2f})">{cells("td", row)}</tr>'
            for row, heat in zip(self.rows, heats, strict=True)
        )
        head = f"<tr>{cells('th', self.headings)}</tr>"
        # Without these classes, a notebook would set what lies between two registers as TeX.
        style = 'class="tex2jax_ignore mathjax_ignore" style="font-family:monospace"'
        return f"<table {style} cellspacing=0>{head}{body}</table>"
