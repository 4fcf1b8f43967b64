"""Steps through a vertex: breakpoints, watchpoints, and the commands of `ipusim debug`."""

from ipusim._debug.debugger import Debugger

__all__ = ["Debugger"]
