"""The results of microbenchmarks."""

from __future__ import annotations

from typing import NamedTuple


class IssueCost(NamedTuple):
    """An IssueCost is what one instruction or bundle takes in a pass of a snippet."""

    line: int | None  # None in a runtime routine
    instruction: str
    issues: int
    cycles: int
    stalls: dict[str, int]


class Pass(NamedTuple):
    """A Pass is one execution of a snippet, by the context that took longest over it."""

    kind: str
    target: str
    cycles: int
    costs: list[IssueCost]
    registers: dict[str, int]  # those that the pass changed
    notes: tuple[str, ...]


class InstructionTime(NamedTuple):
    """An InstructionTime gives the cycles from the issue of one form to its context's next issue.

    For `latency` the next instruction reads the result, and for `throughput` it does not.
    """

    mnemonic: str
    syntax: str
    context: str
    latency: int | None  # None if it writes no register
    throughput: int
