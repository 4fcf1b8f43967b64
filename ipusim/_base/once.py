"""A cache for values that are told apart by identity."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


def made_once(function: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value]:
    """Caches a function like `functools.cache`, but racing threads all get the same object.

    It takes no lock, so a fork cannot leave one held.
    """
    made: dict[Hashable, _Value] = {}

    @wraps(function)
    def look_up(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Value:
        key = (arguments, *keywords.items())
        if key not in made:
            made.setdefault(key, function(*arguments, **keywords))
        return made[key]

    return look_up
