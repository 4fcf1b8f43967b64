"""The CSV file of a sweep, which is also what an interrupted sweep resumes from.

A row's `key` is a digest of its task and its outcome. So a row counts only while the task is the
same and the outcome's cells still say what was measured, however they are spelt by now.
"""

from __future__ import annotations

import csv
import hashlib
import itertools
import os
import re
import stat
from collections.abc import Sequence

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically
from ipusim._base.text import printable
from ipusim._records.sweep import DOES_NOT_FIT, FAILED, OK, WRONG, Row
from ipusim._sweep.dispatch import Outcome
from ipusim._sweep.sheets import (
    Sheet,
    column_name,
    escape_formula,
    has_undecoded_bytes,
    integer_readings,
    read_sheet,
    sheet_bytes,
    unescape_formula,
)

VERSION = 1
VERSION_COLUMN = "ipusim_sweep_version"
COLUMNS = (*Row._fields, "key", VERSION_COLUMN)

_SHARE = COLUMNS.index("peak_share")  # It has no thousands, so a comma in it is a decimal mark.
_LARGEST_FILE = 256 << 20
# A crash says more about the host than about the dispatch, so it is tried again.
_REUSABLE = ((OK, True), (OK, None), (WRONG, False), (DOES_NOT_FIT, None), (FAILED, None))

Identity = tuple[str, str, int]  # a dispatch's name, target and tiles


class ResultsFile:
    """Reads and rewrites a sweep's CSV file.

    It keeps the cells that it does not write: other sweeps' rows, and the user's columns and
    titles.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = os.fspath(path)
        self._path = os.path.abspath(path)
        if os.path.isdir(self._path):
            raise UsageError(f"cannot write {self._name}: it is a folder")
        if not os.path.isdir(os.path.dirname(self._path)):
            raise UsageError(f"cannot write {self._name}: there is no such folder")
        # A pipe or a device is written once, at the end.
        self.is_stream = os.path.exists(self._path) and not os.path.isfile(self._path)
        self._truncated_name = ""  # what is left of the last line's name, if it was cut short
        self._last_signature: tuple[int, ...] | None = None
        self._load()

    def find(self, identity: Identity, fingerprint: str) -> Outcome | None:
        """Returns the stored outcome of a dispatch, if its row is still valid for this task."""
        for index in self._line_indices.get(identity, ()):
            cells = dict(zip(COLUMNS, map(unescape_formula, self._lines[index]), strict=False))
            readings: list[int | None] = [*integer_readings(cells["cycles"]), None]
            for cycles, (status, verified) in itertools.product(readings, _REUSABLE):
                outcome = Outcome(status, cycles, verified, cells["reason"])
                if _key(fingerprint, outcome) == cells["key"].lower():
                    return outcome
        return None

    def save(self, rows: Sequence[Row], fingerprints: Sequence[str]) -> None:
        if self._signature() != self._last_signature:  # a spreadsheet or another sweep has saved it
            self._load()
        if self._is_8_bit and (
            name := next((r.dispatch for r in rows if not r.dispatch.isascii()), "")
        ):
            raise UsageError(
                f"{self._name} is in an unknown encoding, so it cannot name the dispatch {name}."
                " It is left as it is; save it as UTF-8"
            )
        ours: list[list[str]] = []
        replaced = set()
        for row, fingerprint in zip(rows, fingerprints, strict=True):
            key = _key(fingerprint, Outcome(row.status, row.cycles, row.verified, row.reason))
            indices = self._line_indices.get((row.dispatch, row.target, row.tiles), [])
            cells = [*(self._cell(value) for value in row), key, str(VERSION)]
            ours += ([*cells, *user_cells] for user_cells in self._user_cells(indices))
            replaced.update(indices)
        if self._truncated_name and any(
            row.dispatch.startswith(self._truncated_name) for row in rows
        ):
            replaced.add(len(self._lines) - 1)
        others = [line for index, line in enumerate(self._lines) if index not in replaced]
        headings = [*COLUMNS, *self._user_headings]
        lines = [line + [""] * (len(headings) - len(line)) for line in (*others, *ours)]
        sheet = self._sheet._replace(headings=headings, lines=lines)
        write_atomically(self._path, sheet_bytes(sheet), makes=[".csv"])
        self._last_signature = self._signature()

    def _user_cells(self, indices: list[int]) -> list[tuple[str, ...]]:
        """Returns the user's cells for each line that a dispatch keeps: several, if they differ."""
        found = dict.fromkeys(tuple(self._lines[index][len(COLUMNS) :]) for index in indices)
        return [cells for cells in found if "".join(cells).strip()] or [()]

    def _cell(self, value: object) -> str:
        """Spells a value as the file's other cells are: with their decimal mark and encoding."""
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return str(value).replace(".", self._decimal_mark)
        text = "" if value is None else escape_formula(str(value))
        return text.encode("ascii", "backslashreplace").decode() if self._is_8_bit else text

    def _load(self) -> None:
        self._sheet, self._decimal_mark, self._is_8_bit = Sheet(), ".", False
        self._user_headings: list[str] = []
        self._lines: list[list[str]] = []  # in the order of COLUMNS, and then the user's own
        self._line_indices: dict[Identity, list[int]] = {}
        self._last_signature, self._truncated_name = self._signature(), ""
        if self._last_signature is None or not (data := self._read()).strip():
            return
        try:
            sheet = read_sheet(data, {"dispatch", VERSION_COLUMN})
        except (csv.Error, UnicodeError) as error:
            raise self._unusable(f"is damaged ({error})") from None
        if sheet is None:
            raise self._unusable(f"is not a sweep's results: it has no {VERSION_COLUMN} column")
        width = max(map(len, [sheet.headings, *sheet.lines]))
        headings, *lines = (
            [*cells, *[""] * (width + 1 - len(cells))] for cells in [sheet.headings, *sheet.lines]
        )
        names = list(map(column_name, headings))
        known = [names.index(name) if name in names else width for name in COLUMNS]
        user_columns = [
            column
            for column in range(width)
            if column not in known and any(cells[column].strip() for cells in [headings, *lines])
        ]
        self._sheet, self._user_headings = sheet, [headings[column] for column in user_columns]
        for cells in lines:
            if cells != headings:  # as where two files were joined
                self._add([cells[column] for column in (*known, *user_columns)])
        if any(re.fullmatch(r"\d+,\d+ ?%?", line[_SHARE].strip()) for line in self._lines):
            self._decimal_mark = ","
        texts = ("".join(cells) for cells in (*sheet.titles, headings, *lines))
        self._is_8_bit = any(map(has_undecoded_bytes, texts))
        if self._lines and len(sheet.lines[-1]) <= names.index(VERSION_COLUMN):
            self._truncated_name = unescape_formula(self._lines[-1][0])

    def _add(self, line: list[str]) -> None:
        cells = dict(zip(COLUMNS, map(unescape_formula, line), strict=False))
        versions = integer_readings(cells[VERSION_COLUMN])
        if cells["key"] and versions and VERSION not in versions:
            raise self._unusable(
                f"has rows of version {cells[VERSION_COLUMN]}, and this ipusim knows {VERSION}"
            )
        if has_undecoded_bytes(cells["dispatch"]):
            raise UsageError(
                f"{self._name} names the dispatch {printable(cells['dispatch'])} in an unknown"
                " encoding. It is left as it is; save it as UTF-8"
            )
        for tiles in integer_readings(cells["tiles"]):
            identity = (cells["dispatch"], cells["target"].lower(), tiles)
            self._line_indices.setdefault(identity, []).append(len(self._lines))
        self._lines.append(line)

    def _read(self) -> bytes:
        try:
            with open(self._path, "rb") as file:
                data = file.read(_LARGEST_FILE + 1)
        except OSError as error:
            raise UsageError(f"cannot read {self._name}: {error.strerror}") from None
        if len(data) > _LARGEST_FILE:
            raise self._unusable(f"is over {_LARGEST_FILE >> 20} MiB")
        return data

    def _signature(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self._path)
        except OSError:
            return None
        is_file = stat.S_ISREG(found.st_mode)
        return (found.st_ino, found.st_size, found.st_mtime_ns) if is_file else None

    def _unusable(self, why: str) -> UsageError:
        return UsageError(f"{self._name} {why}. It is left as it is; choose another file")


def _key(fingerprint: str, outcome: Outcome) -> str:
    """Hashes a task and its outcome.

    The key starts with a letter, so that no spreadsheet takes it for a number.
    """
    status, cycles, verified, reason = outcome
    text = f"{fingerprint} {status} {cycles} {verified} {' '.join(reason.split())}"
    return "k" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]
