"""The names by which the toolchain and the host know the runtime routines."""

from __future__ import annotations

# A routine of unknown cost sets the word that has this before its name.
USED_PREFIX = "__ipusim_used."


def supervisor_name(name: str) -> str:
    """Returns the symbol of the supervisor's own copy of a function or a runtime routine."""
    return "__supervisor_" + name.removeprefix("__")
