"""Compiles a hot loop with numba, and keeps the machine code on disk where that is possible."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable
from enum import EnumMeta
from types import FunctionType
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from ipusim._base.log import log
from ipusim._base.once import made_once
from ipusim._machine.core import CoreFunction

Function = TypeVar("Function", bound=Callable[..., Any])

# Wrappers for Python and reference counts would take most of the time to compile.
# Without inlining, each call would copy the descriptor of every array in its tuples.
_as_inner_function = register_jitable(_nrt=False, forceinline=True)


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Treats files that are damaged or cannot be written as a miss, where numba would raise."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception as error:  # A damaged pickle can raise anything.
            log.warning("numba's cache in %s cannot be read: %r", self.cache_path, error)
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception as error:
            log.warning("numba's cache in %s cannot be written: %r", self.cache_path, error)


@made_once
def compiled(function: Function) -> Function:
    """Returns a function as machine code that runs without the GIL, unless numba is disabled.

    numba sees a copy of the function's module, so the module itself stays plain Python.
    """
    if numba.config.DISABLE_JIT:
        return function
    module = function.__globals__
    namespace = dict(module)
    for name, value in module.items():
        if isinstance(value, CoreFunction):
            namespace[name] = _external(value)
        elif isinstance(value, FunctionType) and value.__globals__ is module:
            namespace[name] = _as_inner_function(_rebound(value, namespace))
    twin = _rebound(function, namespace)
    # numba watches only the function's own file, and names its cache after the function.
    twin.__qualname__ += f"_{_digest_constants(module)}"
    dispatcher = numba.njit(nogil=True)(twin)
    with contextlib.suppress(RuntimeError):  # No folder can hold a cache.
        dispatcher._cache = _OptionalCache(twin)
    return cast(Function, dispatcher)


def _rebound(function: Callable[..., Any], namespace: dict[str, Any]) -> FunctionType:
    return FunctionType(function.__code__, namespace, argdefs=function.__defaults__)


def _external(function: CoreFunction) -> Any:
    """Binds a core function by its symbol, because cached code cannot hold a cffi pointer."""
    llvmlite.binding.add_symbol(function.symbol, function.address)
    result = numba.int64 if function.has_result else numba.void
    signature = result(*[numba.int64] * function.arguments)
    return numba.types.ExternalFunction(function.symbol, signature)


def _digest_constants(namespace: dict[str, Any]) -> str:
    """Hashes those of a module's globals that numba would build into machine code."""
    constants: dict[str, object] = {}
    for name, value in namespace.items():
        if isinstance(value, int | float):
            constants[name] = value
        elif isinstance(value, EnumMeta):
            constants[name] = dict(value.__members__)
        elif isinstance(value, CoreFunction):
            constants[name] = value.symbol, value.arguments, value.has_result
        elif isinstance(value, type) and hasattr(value, "_fields"):
            constants[name] = value._fields
    return hashlib.sha256(repr(constants).encode()).hexdigest()[:8]
