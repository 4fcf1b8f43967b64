"""Reads and writes CSV that passes through spreadsheets."""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?%?")
_MOST_TITLE_LINES = 100


class Sheet(NamedTuple):
    titles: list[list[str]]  # the lines above the headings
    headings: list[str]
    lines: list[list[str]]


def read_sheet(data: bytes, marks: set[str]) -> Sheet | None:
    """The table whose headings include all of `marks`, if there is one.

    Raises csv.Error if there is, but its quotes do not pair up.
    """
    text = _decode(data)
    for delimiter in _DELIMITERS:
        source = io.StringIO(text, newline=None)
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
        titles = []
        try:
            for line in reader:
                if marks <= set(map(column_name, line)):
                    break
                if reader.line_num > _MOST_TITLE_LINES:
                    raise csv.Error
                titles += [line] * (any(line) and not line[0].lower().startswith("sep="))
            else:
                continue
        except csv.Error:
            continue
        return Sheet(titles, line, [cells for cells in reader if "".join(cells).strip()])
    return None


def sheet_text(lines: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_guarded, line) for line in lines)
    return text.getvalue()


def column_name(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))


def unguarded(cell: str) -> str:
    """The text that was written, whether or not a spreadsheet has kept its apostrophe."""
    text = unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ").strip()
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def integer_readings(cell: str) -> set[int]:
    """What a whole number may have been, before a locale's separators and formats."""
    text = cell.strip()[:40]
    texts = [text, re.sub(r"[.,]0*$", "", text)]
    readings = {int(digits) for each in texts if (digits := re.sub(r"[^0-9]", "", each))}
    if re.fullmatch(r"[0-9]([.,][0-9]+)?[eE]\+?[0-9]{1,2}", text):
        readings.add(round(float(text.replace(",", "."))))
    return readings


def _guarded(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
