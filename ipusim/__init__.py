"""A cycle-accurate simulator of the Graphcore IPU.

What `__all__` lists here and in `graph`, `ops`, `tessellate` and `sweep` is public. Every name with
a leading underscore is private and may change.
"""

import importlib as _importlib
import typing as _typing

from ipusim._base.errors import AssemblyError, Error, OutOfMemory, TileError, UsageError

if _typing.TYPE_CHECKING:
    from ipusim._check import Finding, check
    from ipusim._debug import Debugger
    from ipusim._host.profile import Profile
    from ipusim._toolchain import Program, assemble
    from ipusim._vertex import Device, InOut, Input, Output, Result, run, sharded, size_sweep

__version__ = "0.1.0"

__all__ = [
    "AssemblyError",
    "Debugger",
    "Device",
    "Error",
    "Finding",
    "InOut",
    "Input",
    "OutOfMemory",
    "Output",
    "Profile",
    "Program",
    "Result",
    "TileError",
    "UsageError",
    "assemble",
    "check",
    "run",
    "sharded",
    "size_sweep",
]

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Debugger": "_debug",
    "Device": "_vertex",
    "Finding": "_check",
    "InOut": "_vertex",
    "Input": "_vertex",
    "Output": "_vertex",
    "Profile": "_host.profile",
    "Program": "_toolchain",
    "Result": "_vertex",
    "assemble": "_toolchain",
    "check": "_check",
    "run": "_vertex",
    "sharded": "_vertex",
    "size_sweep": "_vertex",
}
_PACKAGES = ("graph", "ops", "sweep", "tessellate")


def __getattr__(name: str) -> _typing.Any:
    if name in _PACKAGES:
        return _importlib.import_module(f"ipusim.{name}")
    if name in _HOMES:
        return getattr(_importlib.import_module(f"ipusim.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ipusim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
