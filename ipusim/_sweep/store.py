"""The CSV file of a sweep, which is also what an interrupted sweep resumes from.

A row's `key` is a digest of its task and its outcome. So a row counts only while the task is the
same and the outcome's cells still say what was measured, however they are spelt by now.
"""

from __future__ import annotations

import csv
import hashlib
import itertools
import os
import stat
from collections.abc import Sequence

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically
from ipusim._records.sweep import DOES_NOT_FIT, FAILED, OK, WRONG, Row
from ipusim._sweep.dispatch import Outcome
from ipusim._sweep.sheets import column_name, integer_readings, read_sheet, sheet_text, unguarded

VERSION = 1
VERSION_COLUMN = "ipusim_sweep_version"
COLUMNS = (*Row._fields, "key", VERSION_COLUMN)

_LARGEST_FILE = 256 << 20
# A crash says more about the host than about the dispatch, so it is tried again.
_LASTING = ((OK, True), (OK, None), (WRONG, False), (DOES_NOT_FIT, None), (FAILED, None))

Identity = tuple[str, str, int]  # a dispatch's name, target and tiles


class Store:
    """Keeps what else the file holds: other sweeps' rows, and the user's columns and titles."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = os.fspath(path)
        self._path = os.path.abspath(path)
        if os.path.isdir(self._path):
            raise UsageError(f"cannot write {self._name}: it is a folder")
        if not os.path.isdir(os.path.dirname(self._path)):
            raise UsageError(f"cannot write {self._name}: there is no such folder")
        # A pipe or a device is written once, at the end.
        self.is_stream = os.path.exists(self._path) and not os.path.isfile(self._path)
        self._stump = ""  # what is left of the last line's name, if the file was cut short there
        self._stamp_seen: tuple[int, ...] | None = None
        self._load()

    def find(self, identity: Identity, fingerprint: str) -> Outcome | None:
        for index in self._places.get(identity, ()):
            cells = dict(zip(COLUMNS, map(unguarded, self._lines[index]), strict=False))
            readings: list[int | None] = [*integer_readings(cells["cycles"]), None]
            for cycles, (status, verified) in itertools.product(readings, _LASTING):
                outcome = Outcome(status, cycles, verified, cells["reason"])
                if _key(fingerprint, outcome) == cells["key"].lower():
                    return outcome
        return None

    def save(self, rows: Sequence[Row], fingerprints: Sequence[str]) -> None:
        if self._stamp() != self._stamp_seen:  # a spreadsheet or another sweep has saved it
            self._load()
        ours, replaced = [], set()
        for row, fingerprint in zip(rows, fingerprints, strict=True):
            key = _key(fingerprint, Outcome(row.status, row.cycles, row.verified, row.reason))
            places = self._places.get((row.dispatch, row.target, row.tiles), [])
            remarks = self._lines[places[0]][len(COLUMNS) :] if places else []
            ours.append([*map(_cell, row), key, str(VERSION), *remarks])
            replaced.update(places)
        if self._stump and any(row.dispatch.startswith(self._stump) for row in rows):
            replaced.add(len(self._lines) - 1)
        others = [line for index, line in enumerate(self._lines) if index not in replaced]
        headings = [*COLUMNS, *self._own_headings]
        lines = [line + [""] * (len(headings) - len(line)) for line in (*others, *ours)]
        write_atomically(self._path, sheet_text([*self._titles, headings, *lines]))
        self._stamp_seen = self._stamp()

    def _load(self) -> None:
        self._titles: list[list[str]] = []
        self._own_headings: list[str] = []
        self._lines: list[list[str]] = []  # in the order of COLUMNS, and then the user's own
        self._places: dict[Identity, list[int]] = {}
        self._stamp_seen, self._stump = self._stamp(), ""
        if self._stamp_seen is None or not (data := self._read()).strip():
            return
        try:
            sheet = read_sheet(data, {"dispatch", VERSION_COLUMN})
        except csv.Error as error:
            raise self._refusal(f"is damaged ({error})") from None
        if sheet is None:
            raise self._refusal(f"is not a sweep's results: it has no {VERSION_COLUMN} column")
        width = max(map(len, [sheet.headings, *sheet.lines]))
        headings, *lines = (
            [*cells, *[""] * (width + 1 - len(cells))] for cells in [sheet.headings, *sheet.lines]
        )
        names = list(map(column_name, headings))
        known = [names.index(name) if name in names else width for name in COLUMNS]
        own = [
            column
            for column in range(width)
            if column not in known and any(cells[column].strip() for cells in [headings, *lines])
        ]
        self._titles, self._own_headings = sheet.titles, [headings[column] for column in own]
        for cells in lines:
            if cells != headings:  # as where two files were joined
                self._add([cells[column] for column in (*known, *own)])
        if self._lines and len(sheet.lines[-1]) <= names.index(VERSION_COLUMN):
            self._stump = unguarded(self._lines[-1][0])

    def _add(self, line: list[str]) -> None:
        cells = dict(zip(COLUMNS, map(unguarded, line), strict=False))
        versions = integer_readings(cells[VERSION_COLUMN])
        if cells["key"] and versions and VERSION not in versions:
            raise self._refusal(
                f"has rows of version {cells[VERSION_COLUMN]}, and this ipusim knows {VERSION}"
            )
        for tiles in integer_readings(cells["tiles"]):
            identity = (cells["dispatch"], cells["target"].lower(), tiles)
            self._places.setdefault(identity, []).append(len(self._lines))
        self._lines.append(line)

    def _read(self) -> bytes:
        try:
            with open(self._path, "rb") as file:
                data = file.read(_LARGEST_FILE + 1)
        except OSError as error:
            raise UsageError(f"cannot read {self._name}: {error.strerror}") from None
        if len(data) > _LARGEST_FILE:
            raise self._refusal(f"is over {_LARGEST_FILE >> 20} MiB")
        return data

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self._path)
        except OSError:
            return None
        is_file = stat.S_ISREG(found.st_mode)
        return (found.st_ino, found.st_size, found.st_mtime_ns) if is_file else None

    def _refusal(self, why: str) -> UsageError:
        return UsageError(f"{self._name} {why}. It is left as it is; choose another file")


def _key(fingerprint: str, outcome: Outcome) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    status, cycles, verified, reason = outcome
    text = f"{fingerprint} {status} {cycles} {verified} {' '.join(reason.split())}"
    return "k" + hashlib.sha256(text.encode()).hexdigest()[:20]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
