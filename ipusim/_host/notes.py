"""Writes the notes that limit how far a run's values and cycles can be trusted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ipusim._host.reachability import reachable_code
from ipusim._toolchain import Image


def accuracy_notes(image: Image, entries: Iterable[str], estimated: Sequence[str]) -> list[str]:
    """Returns notes on compiled code, routines of unknown cost and approximate instructions."""
    notes, reached = [], [reachable_code(image, entry) for entry in entries]
    if any(code.has_cpp for code in reached):
        notes.append(
            "the cycles are those of ipusim's C++ compiler: close to popc's, but not the same"
        )
    if estimated:
        names = ", ".join(estimated)
        notes.append(f"the cycles are an estimate: the real cost of {names} is not known")
    approximate = {name for code in reached for name in code.approximate}
    if approximate:
        notes.append(
            f"the code has {', '.join(sorted(approximate))}, whose results are approximate:"
            " the chip's last bits are not public"
        )
    return notes


def single_worker_warnings(image: Image, entry: str, name: str) -> list[str]:
    """Returns a warning if the worker vertex `name` seems to be written for all six workers."""
    address = reachable_code(image, entry).worker_id_read
    info = None if address is None else image.locate(address)
    if info is None:
        return []
    return [
        f"{name} reads its worker's id from $WSR at {info.origin.location},"
        ' but runs on one worker; if it shares work among six, pass kind="multi"'
    ]
