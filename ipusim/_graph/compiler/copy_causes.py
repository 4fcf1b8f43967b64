"""Records why the compiler inserted each copy, for the profile."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ipusim._control import steps
from ipusim._graph.compiler.storage import Moves, Storage


class Rule(IntEnum):
    """A rule forbids data to be used where it lies. `_report/copy_rules.py` explains each."""

    OTHER_TILE = 0
    PARTLY_OTHER_TILE = 1
    NOT_CONTIGUOUS = 2
    ALIGNMENT = 3
    SHARED_WORD = 4
    ALIASING = 5
    APART = 6
    PINNED = 7
    POINTER_REACH = 8
    RESIDENT = 9
    STAGING = 10
    OVERLAP = 11
    TRANSPOSE = 12


class CopyCause(NamedTuple):
    """A cause accounts for `size` bytes that are copied within tiles, or else exchanged.

    A field's cause covers some of its `edges`. `variable` and `tile` are those of the first.
    """

    rule: Rule
    is_exchanged: bool
    size: int
    tile: int
    field: str = ""
    codelet: str = ""
    variable: str = ""
    edges: int = 0


def causes_of_moves(storage: Storage, moves: Moves, rule: Rule) -> list[CopyCause]:
    """Returns the causes of some moves that the compiler adds to a user's `Copy`."""
    tiles = storage.tile_at(moves.destinations)
    is_exchanged = storage.tile_at(moves.sources) != tiles
    return [
        CopyCause(rule, way, int(moves.sizes[which].sum()), int(tiles[which.argmax()]))
        for way, which in ((False, ~is_exchanged), (True, is_exchanged))
        if which.any()
    ]


def causes_of_step(
    storage: Storage, step: steps.ControlStep, causes: Sequence[CopyCause], staging: Sequence[int]
) -> list[CopyCause]:
    """Picks the causes of an exchange, or of the copies that also empty its `staging` blocks."""
    exchanged = [cause for cause in causes if cause.is_exchanged]
    if isinstance(step, steps.ExchangeStep):
        return exchanged
    found = [cause for cause in causes if not cause.is_exchanged]
    for block in staging:
        chunks = slice(*np.searchsorted(storage.blocks, [block, block + 1]))
        size, tile = int(storage.sizes[chunks].sum()), int(storage.tiles[chunks][0])
        fields = ", ".join(dict.fromkeys(cause.field for cause in exchanged))
        found.append(CopyCause(Rule.STAGING, False, size, tile, fields))
    return found
