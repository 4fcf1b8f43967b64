"""A cycle-accurate simulator of the Graphcore IPU.

What `__all__` lists here and in `graph`, `ops`, `tessellate` and `sweep` is public. Every name with
a leading underscore is private and may change.
"""

import typing as _typing

import lazy_loader as _lazy_loader

from ipusim._base.errors import AssemblyError, Error, OutOfMemory, TileError, UsageError

if _typing.TYPE_CHECKING:
    from ipusim._base.target import Target
    from ipusim._check import Finding, check
    from ipusim._debug import Debugger
    from ipusim._host.profile import Profile
    from ipusim._machine.exchange import Route, route
    from ipusim._toolchain import Program, assemble
    from ipusim._vertex import Device, InOut, Input, Output, Result, run, sharded, size_sweep

from ipusim._base.version import __version__ as __version__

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
    "Route",
    "Target",
    "TileError",
    "UsageError",
    "assemble",
    "check",
    "route",
    "run",
    "sharded",
    "size_sweep",
]

# Each is imported on first use, so that a command pays only for what it needs.
__getattr__, _, _lazy_names = _lazy_loader.attach(
    __name__,
    submodules=["graph", "ops", "sweep", "tessellate"],
    submod_attrs={
        "_base.target": ["Target"],
        "_check": ["Finding", "check"],
        "_debug": ["Debugger"],
        "_host.profile": ["Profile"],
        "_machine.exchange": ["Route", "route"],
        "_toolchain": ["Program", "assemble"],
        "_vertex": ["Device", "InOut", "Input", "Output", "Result", "run", "sharded", "size_sweep"],
    },
)


def __dir__() -> list[str]:
    return sorted({*__all__, *_lazy_names})
