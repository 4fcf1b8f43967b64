"""Turns the core's trace records into events: the issues and stalls of a run, one by one."""

from __future__ import annotations

import os
from functools import cached_property

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.files import write_atomically
from ipusim._encoding import decode
from ipusim._host.code import instruction_text
from ipusim._machine.watch import ISSUES, STALLS
from ipusim._records.trace import Event
from ipusim._report.trace import perfetto_json, trace_html, trace_text
from ipusim._toolchain import Image

MAX_EVENTS = 200_000

_STALL_NAMES = {column: name for name, column in STALLS.items()}
_SHOWN_EVENTS = 40


class Trace:
    """A trace lists what the traced tiles did, in order of cycle and then of tile.

    events: each has `cycle`, `cycles`, `tile`, `context`, `pc`, `file`, `line`, `label`,
        `instruction`, `stall` (the reason, or "" for an issue), `addresses` and `registers`.
    dropped: how many more there were than a trace holds.
    """

    def __init__(self, records: np.ndarray, dropped: int, image: Image) -> None:
        self._records = records[np.lexsort((records["tile"], records["cycle"]))]
        self._image = image
        self.dropped = dropped

    @cached_property
    def events(self) -> list[Event]:
        return events_of(self._records, self._image)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that Perfetto opens if the name ends in .json, and otherwise text."""
        render = perfetto_json if os.fspath(path).lower().endswith(".json") else trace_text
        write_atomically(path, render(self.events, self.dropped), inputs=self._image.files)

    def __str__(self) -> str:
        return trace_text(self.events, self.dropped)

    def __repr__(self) -> str:
        return f"<ipusim trace of {len(self._records):,} events>"

    def _repr_html_(self) -> str:
        first = events_of(self._records[:_SHOWN_EVENTS], self._image)
        return trace_html(first, len(self._records) - len(first) + self.dropped)


def events_of(records: np.ndarray, image: Image) -> list[Event]:
    """Turns the core's records into events, with their source locations."""
    issued = set(zip(records["pc"].tolist(), records["word"].tolist(), strict=True))
    sources = {(pc, word): _source_of(image, pc, word) for pc, word in issued}
    written = {
        rows: [f"{'ma'[row // 16]}{row % 16}" for row in range(32) if rows >> row & 1]
        for rows in set(records["writes"].tolist())
    }
    events = []
    columns = (records[name].tolist() for name in records.dtype.names or ())
    for cycle, cycles, tile, context, pc, count, rows, addresses, values, word, _ in zip(
        *columns, strict=True
    ):
        source, accesses = sources[pc, word]
        stall = _STALL_NAMES.get(count, "")
        reached = tuple(addresses[:accesses]) if count == ISSUES else ()
        registers = dict(zip(written[rows], values, strict=False))
        events.append(
            Event(cycle, cycles, tile, CONTEXTS[context], pc, *source, stall, reached, registers)
        )
    return events


def _source_of(
    image: Image, pc: int, word: int
) -> tuple[tuple[str | None, int | None, str, str], int]:
    """Returns an instruction's file, line, label and text, and how many accesses it makes."""
    info, instruction = image.locate(pc), decode(word)
    accesses = len(instruction.form.accesses) if instruction else 0
    # Code that a tile has written or patched is not in the image.
    text = instruction_text(image, pc) if image.word(pc) == word else str(instruction or "")
    if info is None:
        return (None, None, "", text), accesses
    label = info.function if info.origin.is_cpp else info.label
    return (info.file, info.line, label, text), accesses
