"""Lays tables out, as text and as HTML."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from html import escape
from typing import NamedTuple

from ipusim._base.text import printable


class TextTable(NamedTuple):
    """Cells are set to the right, except in the `left` columns. `heat` tints rows, from 0 to 1."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Collection[int] = ()
    heat: Sequence[float] = ()

    def text(self) -> str:
        table = [[printable(cell) for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(widths[at]) if at in self.left else cell.rjust(widths[at])
                for at, cell in enumerate(row)
            ).rstrip()
            for row in table
        )

    def html(self) -> str:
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
