"""Writes the notes that limit how far a run's values and cycles can be trusted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ipusim._base.arithmetic import ceil_div, round_up
from ipusim._base.text import counted, printable
from ipusim._host.code import describe_location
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
    warning = (
        f"{name} reads its worker's id from $WSR at {info.origin.location},"
        ' but runs on one worker; if it shares work among six, pass kind="multi"'
    )
    return [printable(warning)]


def false_exit_notes(image: Image, exits: np.ndarray) -> list[str]:
    """Returns a note for each exit with which a vertex failed. `exits` has each tile's last."""
    notes = []
    for pc in sorted(set(exits[exits != 0].tolist())):
        tiles = np.flatnonzero(exits == pc)
        others = f" and {counted(len(tiles) - 1, 'other')}" if len(tiles) > 1 else ""
        where = describe_location(image, pc)
        notes.append(f"a vertex exited false at {where}, on tile {tiles[0]}{others}")
    return notes


def wide_field_notes(dtypes: Mapping[str, np.dtype]) -> list[str]:
    """Returns a note for each field that has one of NumPy's default types, which tiles lack."""
    narrow = {"float64": "np.float32", "int64": "np.int32 or np.uint32"}
    return [
        f"field {name!r} is {dtype.name}, NumPy's default, but a tile computes in 32 bits or fewer;"
        f" unless the code expects 64-bit values, make it {narrow[dtype.name]}"
        for name, dtype in dtypes.items()
        if dtype.name in narrow
    ]


def short_state_notes(
    image: Image, entry: str, kind: str, size: int, pointers: Sequence[str]
) -> list[str]:
    """Returns a note if the code reads past a state of `size` bytes.

    `pointers` are the fields that were given no layout.
    """
    code = reachable_code(image, entry)
    end, address = code.supervisor_state_read if kind == "supervisor" else code.worker_state_read
    if end <= round_up(size, 4):
        return []
    missing = ceil_div(end - round_up(size, 4), 4)
    advice = "is a field missing?"
    if missing <= len(pointers):
        which = "" if missing == len(pointers) else f"{missing} of "
        advice = (
            f"it seems to want a count after {which}{', '.join(map(repr, pointers))}:"
            ' give layout="span", or add the missing field'
        )
    return [
        f"the code reads {end} bytes of the vertex state, at {describe_location(image, address)},"
        f" but the state has {size}; {advice}"
    ]
