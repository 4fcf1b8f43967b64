"""Binds the C core through cffi, and names its constants."""

from __future__ import annotations

import itertools
import os
from enum import IntEnum
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._machine import _core  # type: ignore[attr-defined]

ffi: Any = _core.ffi
lib: Any = _core.lib

SOURCE_DIGEST: str = ffi.string(lib.ipu_source_digest).decode()  # of csrc/ and isa/, as built
GANG: int = lib.GANG_LANES
SUPERVISOR: int = lib.SUPERVISOR
CONTEXTS: int = lib.CONTEXTS


class Status(IntEnum):
    IDLE = lib.STATUS_IDLE
    RUNNING = lib.STATUS_RUNNING
    SYNCED = lib.STATUS_SYNCED
    FAULTED = lib.STATUS_FAULTED
    TIMED_OUT = lib.STATUS_TIMED_OUT
    # From here on, a tile waits for the exchange.
    AT_BARRIER = lib.STATUS_AT_BARRIER
    SITS_OUT = lib.STATUS_SITS_OUT
    AWAITS_DELIVERY = lib.STATUS_AWAITS_DELIVERY


def _numbered(name: str, first: int, count: int) -> dict[str, int]:
    return {f"{name}{number}": first + number for number in range(count)}


# The row of each register within a context.
ROW: dict[str, int] = {
    **_numbered("m", lib.ROW_M, 16),
    **_numbered("a", lib.ROW_A, 16),
    **_numbered("acc", lib.ROW_ACC, 32),
    **_numbered("prng", lib.ROW_PRNG, 4),
    "tas": lib.ROW_TAS,
    "fp_sts": lib.ROW_FP_STS,
    "fp_ctl": lib.ROW_FP_CTL,
    "exit_status": lib.ROW_EXIT_STATUS,
    "launches": lib.ROW_LAUNCHES,
    "fp_nfmt": lib.ROW_FP_NFMT,
    "fp_scl": lib.ROW_FP_SCL,
    "fp_ictl": lib.ROW_FP_CTL,
    "tile_id": lib.ROW_TILE_ID,
    "cccsload": lib.ROW_CCCSLOAD,
    "dbg_data": lib.ROW_DBG_DATA,
    "incoming_base": lib.ROW_INCOMING_BASE,
    "outgoing_base": lib.ROW_OUTGOING_BASE,
}


def _strings(lookup: Any) -> tuple[str, ...]:
    pointers = itertools.takewhile(bool, map(lookup, itertools.count()))
    return tuple(ffi.string(pointer).decode() for pointer in pointers)


# Both are indexed by a fault's reason.
CAUSES = _strings(lib.ipu_reason_cause)
REASONS = _strings(lib.ipu_reason_text)

_INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def instruction_sets() -> tuple[str, ...]:
    """Names the vector instruction sets that this host can run, the widest last."""
    return _INSTRUCTION_SETS[: lib.ipu_best_instruction_set() + 1]


def chosen_instruction_set() -> int:
    """Returns the index of the widest instruction set, or of IPUSIM_INSTRUCTION_SET if set."""
    available = instruction_sets()
    name = os.environ.get("IPUSIM_INSTRUCTION_SET") or available[-1]
    if name not in available:
        raise UsageError(
            f"IPUSIM_INSTRUCTION_SET is {name!r}, and this host has {', '.join(available)}"
        )
    return available.index(name)


class CoreFunction:
    """Calls a function of the core without the GIL, from a loop that numba may compile.

    Every argument is an integer, even a pointer or a chip's handle.
    """

    def __init__(self, symbol: str) -> None:
        pointer = ffi.addressof(lib, symbol)
        declared = ffi.typeof(pointer)
        self.symbol, self.address = symbol, int(ffi.cast("uintptr_t", pointer))
        self.arguments, self.has_result = len(declared.args), declared.result.kind != "void"
        parameters = ", ".join(["int64_t"] * self.arguments)
        self._call = ffi.cast(f"{declared.result.cname} (*)({parameters})", pointer)

    def __call__(self, *arguments: int) -> Any:
        return self._call(*arguments)
