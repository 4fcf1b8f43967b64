"""Runs a loop as plain Python until it has cost enough to be worth numba's time to load."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class HotLoop(Generic[_Arguments, _Result]):
    """Calls a function that means the same under numba and as plain Python.

    The function is interpreted for its first `patience` seconds in the process, and compiled from
    the next call on. It may call the other functions of its module, and any `CoreFunction`.
    """

    def __init__(self, function: Callable[_Arguments, _Result], patience: float) -> None:
        self.function, self.patience = function, patience

    def expect_heavy_use(self) -> None:
        """Has the next call compile the function."""
        self.patience = 0

    def __call__(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if self.patience <= 0:
            from ipusim._machine.jit import compiled

            return compiled(self.function)(*arguments, **keywords)
        began = time.thread_time()
        result = self.function(*arguments, **keywords)
        self.patience -= time.thread_time() - began
        return result
