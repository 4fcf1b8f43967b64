"""Reads the names and the values that a user gives for registers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.arguments import is_integer
from ipusim._base.errors import UsageError
from ipusim._machine.tiles import ROW, SUPERVISOR

_ALIASES = {"bp": "m8", "fp": "m9", "lr": "m10", "sp": "m11", "mzero": "m15", "azero": "a15"}
_ALIASES |= {"mworker_base": "m12", "mvertex_base": "m13"}
_SUPERVISOR_REGISTERS = (*(f"m{number}" for number in range(16)), "fp_ictl", "cccsload")
_NOT_IN_WORKERS = ("fp_ictl", "cccsload", "tile_id", "launches", "incoming_base", "outgoing_base")
_SETTABLE = re.compile(r"m\d|m1[01]|a[0-7]|acc\d+|tas")


def register_names(name: Any, context: int) -> list[str]:
    """Returns the canonical names of one register, or of a group such as "a0:1"."""
    text = name.removeprefix("$").lower() if isinstance(name, str) else ""
    names = [_ALIASES.get(text, text)]
    if group := re.fullmatch(r"(m|a|acc)([0-9]{1,2}):([0-9]{1,2})", text):
        names = [f"{group[1]}{number}" for number in range(int(group[2]), int(group[3]) + 1)]
    known = _SUPERVISOR_REGISTERS if context == SUPERVISOR else ROW.keys() - _NOT_IN_WORKERS
    if not names or not all(each in known for each in names):
        raise UsageError(f"{CONTEXTS[context]} has no register {name!r}")
    return names


def register_words(values: Any, context: int, arrays: Mapping[str, int]) -> dict[str, int]:
    """Returns the word for each register that a mapping such as {"a0:1": 1.5} sets.

    A value is a number, a NumPy scalar or array, or the name of one of `arrays`, for its address.
    """
    if not isinstance(values, Mapping):
        raise UsageError('registers= takes a dict, such as {"m0": 3, "a0": 1.5}')
    words: dict[str, int] = {}
    for name, value in values.items():
        names = register_names(name, context)
        if not all(map(_SETTABLE.fullmatch, names)):
            raise UsageError(
                f"{name} cannot be set; $m0 to $m11, $a0 to $a7, the accumulators and $TAS can"
            )
        words.update(zip(names, value_words(name, value, len(names), arrays), strict=True))
    return words


def value_words(name: str, value: Any, count: int, arrays: Mapping[str, int]) -> list[int]:
    """Returns a value as the words of so many registers. One number is repeated to fill them."""
    data, size = _as_array(name, value, arrays), 4 * count
    if data.size == 1 and size % data.itemsize == 0:
        data = np.resize(data, size // data.itemsize)
    if data.nbytes != size:
        raise UsageError(f"{name} holds {size} bytes, and its value has {data.nbytes}")
    return list(map(int, np.frombuffer(data.tobytes(), "<u4")))


def _as_array(name: str, value: Any, arrays: Mapping[str, int]) -> np.ndarray:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iuf":
        return np.asarray(value, value.dtype.newbyteorder("<"))
    if isinstance(value, str):
        if value not in arrays:
            known = ", ".join(arrays) or "none"
            raise UsageError(f"{name} cannot point at {value!r}; the arrays are: {known}")
        return np.array(arrays[value], "<u4")
    if is_integer(value) and -(1 << 31) <= value < 1 << 32:
        return np.array(value & 0xFFFFFFFF, "<u4")
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return np.array(value, "<f4")
    raise UsageError(f"{name} takes a number of 32 bits, an array or a field, not {value!r}")
