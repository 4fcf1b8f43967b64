"""Fills in the vertex of the kernel that copies rows at a run-time offset."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import InOut, Input, Output
from ipusim._library.kernel import PACK_BYTES, Vertex, entry_name, word


class Offset(NamedTuple):
    """Selects the bits `mask` of an index, after it is clamped to 0..limit and shifted right."""

    index: Any  # This buffer holds one 32-bit integer.
    signed: bool
    limit: int
    shift: int = 0
    mask: int = -1


class Rows(NamedTuple):
    """Describes a buffer of planes of `count` rows, which begin at row `first` of the whole."""

    data: Any
    count: Any
    first: Any = 0


def slice_vertex(
    whole: Rows, part: Rows, offset: Offset, planes: Any, row_bytes: Any, *, update: bool
) -> Vertex:
    """Returns the vertex that copies row `r + offset` of `whole` to row r of `part`.

    With `update`, it copies the other way.
    """
    unit = int(np.gcd.reduce(np.append(row_bytes, PACK_BYTES)))
    source, destination = (part, whole) if update else (whole, part)
    sizes = {
        "signed": offset.signed,
        "limit": offset.limit,
        "shift": offset.shift,
        "mask": offset.mask,
        "base": destination.first - source.first,
        "direction": -1 if update else 1,
        "planes": planes,
        "source_rows": source.count,
        "destination_rows": destination.count,
        "row_bytes": row_bytes,
    }
    state = {
        "source": Input(source.data, align=unit),
        "destination": (InOut if update else Output)(destination.data, align=max(unit, 4)),
        "index": Input(offset.index, align=4),
        **{field: word(size) for field, size in sizes.items()},
    }
    return Vertex.variant("slice.S", {"NAME": entry_name("slice", unit), "UNIT": unit}, state)
