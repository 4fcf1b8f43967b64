"""Describes the kernel that converts to and from FP8."""

from __future__ import annotations

from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.fp8 import FORMAT_BITS, is_fp8
from ipusim._base.target import Target, includes
from ipusim._library.checks import Checks
from ipusim._library.kernel import DType, Vertex, entry_name, word


def require_fp8(checks: Checks, target: Target, dtype: DType) -> None:
    """Refuses to compute on an FP8 dtype unless the chip can."""
    if not includes(target.architecture, "ipu21"):
        raise checks.error(f"{dtype} needs the target ipu21, and this is {target.name}")


def fp8_cast_vertex(source: Any, out: Any, counts: Any, old: DType, new: DType) -> Vertex:
    """Returns the vertex that converts FP8 to float16, or float16 or float32 to FP8."""
    defines = {
        "NAME": entry_name("cast", old, new),
        "FROM_BYTES": old.itemsize,
        "TO_BYTES": new.itemsize,
        "FORMAT_BIT": FORMAT_BITS[(old if is_fp8(old) else new).name],
    }
    state = {
        "in": Input(source, align=min(4 * old.itemsize, 8)),
        "out": Output(out, align=4 * new.itemsize),
        "count": word(counts),
    }
    return Vertex.variant("fp8_cast.S", defines, state)
