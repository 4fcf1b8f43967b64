"""Reads and writes CSV that passes through spreadsheets."""

from __future__ import annotations

import contextlib
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from types import SimpleNamespace
from typing import NamedTuple

from ipusim._base.text import decode_text, encoding_of

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?%?")
_MOST_TITLE_LINES = 100


class Sheet(NamedTuple):
    """A Sheet is a table, with the form that its file is in. The defaults are a new file's."""

    titles: Sequence[Sequence[str]] = ()  # the lines above the headings
    headings: Sequence[str] = ()
    lines: Sequence[Sequence[str]] = ()
    delimiter: str = ","
    encoding: str = "utf-8"


def read_sheet(data: bytes, required: set[str]) -> Sheet | None:
    """Returns the table whose headings include all of `required`, or None if there is none.

    A byte of an 8-bit code page becomes a lone surrogate, which `sheet_bytes` turns back into that
    byte. Raises csv.Error if the table's quotes do not pair up, and UnicodeError if a UTF-16 file
    is damaged.
    """
    text = decode_text(data, "surrogateescape")
    for delimiter in _DELIMITERS:
        # Blanks after the delimiter belong to the cell, unless even the headings have them.
        for is_padded in (False, True):
            source = io.StringIO(text, newline="")
            reader = csv.reader(
                source, delimiter=delimiter, skipinitialspace=is_padded, strict=True
            )
            head = _read_to_headings(reader, required)
            if head and not any(heading.startswith(" ") for heading in head[-1]):
                *titles, headings = head
                lines = [cells for cells in reader if "".join(cells).strip()]
                return Sheet(titles, headings, lines, delimiter, encoding_of(data))
    return None


def _read_to_headings(reader: Iterator[list[str]], required: set[str]) -> list[list[str]]:
    """Returns the title lines and then the headings, or no line if the headings are not found."""
    lines = []
    with contextlib.suppress(csv.Error):
        for cells in islice(reader, _MOST_TITLE_LINES + 1):
            if any(cells):
                lines.append(cells)
            if required <= set(map(column_name, cells)):
                return lines
    return []


def sheet_bytes(sheet: Sheet) -> bytes:
    """Returns the contents of a sheet's file, with each cell exactly as it is given."""
    # The writer quotes only the characters of its own line end, so it must have both.
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=sheet.delimiter)
    writer.writerows([*sheet.titles, sheet.headings, *sheet.lines])
    text = "".join(line.removesuffix("\r\n") + "\n" for line in lines)
    return text.encode(sheet.encoding, "surrogateescape")


def has_undecoded_bytes(cell: str) -> bool:
    """Returns whether `read_sheet` found bytes in a cell that are not Unicode."""
    return re.search("[\udc80-\udcff]", cell) is not None


def column_name(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))


def escape_formula(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Returns the text that was written, whether or not a spreadsheet kept its apostrophe."""
    text = unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ")
    text = text.replace("\r\n", "\n").strip()
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def integer_readings(cell: str) -> set[int]:
    """Returns the integers that a cell may have held before a locale formatted it."""
    text = cell.strip()[:40]
    texts = [text, re.sub(r"[.,]0*$", "", text)]
    readings = {int(digits) for each in texts if (digits := re.sub(r"[^0-9]", "", each))}
    if re.fullmatch(r"[0-9]([.,][0-9]+)?[eE]\+?[0-9]{1,2}", text):
        readings.add(round(float(text.replace(",", "."))))
    return readings
