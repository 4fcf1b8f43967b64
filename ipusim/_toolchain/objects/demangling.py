"""Gives C++ symbols the names that their authors wrote."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

_MANGLED = r"(?<![\w$.])_Z\w{3,1000}\b"
# Each back-reference can double the length of the name.
_MOST_SUBSTITUTIONS = 16


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """Returns the C++ name of a symbol, as the host's C++ runtime spells it, or else the symbol."""
    if not re.fullmatch(_MANGLED, symbol, re.ASCII):
        return symbol
    if len(re.findall(r"[ST][0-9A-Z]*_", symbol)) > _MOST_SUBSTITUTIONS:
        return symbol
    import ctypes  # Assembly has no mangled names, and `ipusim check` need not load this.

    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return symbol
    function = runtime["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    if not (address := function(symbol.encode(), None, None, None)):
        return symbol
    name = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return name


def is_of_library(symbol: str) -> bool:
    """Returns whether a symbol is a function or a virtual table of the namespace std."""
    return bool(re.match(r"_Z(TV)?(NK?)?St", symbol))


def cpp_names(lines: Iterable[str]) -> list[str]:
    """Returns a sentence for each mangled symbol in a message, which says what C++ calls it."""
    symbols = dict.fromkeys(re.findall(_MANGLED, "\n".join(lines), re.ASCII))
    return [f"{s} is {demangle(s)}" for s in symbols if demangle(s) != s]
