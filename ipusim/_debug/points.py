"""Breakpoints and watchpoints, and the conditions on which they stop."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipusim._base.errors import UsageError

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_COMPARISON = re.compile(r"\s*([^\s=!<>]+)\s*([=!<>]=|<|>)\s*([^\s=!<>]+)\s*")


@dataclass
class Breakpoint:
    """A breakpoint stops some contexts before the instructions at some addresses."""

    description: str
    addresses: Collection[int]
    contexts: int  # a mask
    condition: Callable[[int], bool] | None = None  # of the context that has come there
    skip: int = 0  # how many hits of each run it lets pass
    hits: int = 0

    def stops(self, pc: int, context: int) -> bool:
        """Counts a hit if this issue is one, and says whether to stop for it."""
        if pc not in self.addresses or not self.contexts >> context & 1:
            return False
        if self.condition and not self.condition(context):
            return False
        self.hits += 1
        return self.hits > self.skip


@dataclass
class MemoryWatchpoint:
    """A memory watchpoint stops after an access to some bytes. The core checks it."""

    description: str
    start: int
    end: int
    on_read: bool
    on_write: bool


@dataclass
class RegisterWatchpoint:
    """A register watchpoint stops after one context has changed any of some registers."""

    description: str
    addresses: Collection[int]  # of the instructions that may change them
    context: int
    registers: list[str]

    @property
    def contexts(self) -> int:
        return 1 << self.context


Point = Breakpoint | MemoryWatchpoint | RegisterWatchpoint


def holds(condition: str, value_of: Callable[[str], np.generic]) -> bool:
    """Evaluates comparisons such as `$m0 == 3 && $a1 > 0.5`. It reads every operand.

    A uint32 stands for bits, as a hexadecimal number does, so the other side is read as bits too.
    """
    outcomes = []
    for comparison in condition.split("&&"):
        found = _COMPARISON.fullmatch(comparison)
        if not found:
            raise UsageError(f"a condition is a comparison, such as $m0 == 3; not {condition!r}")
        sides = [value_of(found[1]), value_of(found[3])]
        if any(side.dtype == np.uint32 for side in sides):
            sides = [side.view(np.uint32) for side in sides]
        outcomes.append(_COMPARISONS[found[2]](*sides))
    return all(outcomes)
