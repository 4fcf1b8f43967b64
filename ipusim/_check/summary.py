"""The results of analysing one routine, in terms of the state at its entry."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._check.program import Issue
from ipusim._check.state import AbstractState
from ipusim._check.values import AbstractValue
from ipusim._toolchain import Diagnostic


class Routine(NamedTuple):
    """A Routine is the code that one kind of context runs from one entry point."""

    start: Issue
    context: str


class Return(NamedTuple):
    """A Return is a `br` to an address that only the routine's caller can know."""

    issue: Issue
    register: int
    target: AbstractValue
    state: AbstractState


class WorkerLaunch(NamedTuple):
    """A WorkerLaunch is a `run` or `runall` whose entry is known."""

    issue: Issue
    entry: Issue
    vertex_state: AbstractValue


class StackDepth(NamedTuple):
    size: int
    issue: Issue


class RoutineSummary:
    """A RoutineSummary holds the effects and findings of a routine, or of one of its blocks."""

    def __init__(self) -> None:
        self.findings: list[Diagnostic] = []
        self.returns: list[Return] = []
        self.launches: list[WorkerLaunch] = []
        self.exits = False
        # It, or a callee, goes wrong unless $sp is a multiple of 8 at its entry.
        self.needs_aligned_stack = False
        self.misaligns_callee = False  # it calls such code with a $sp that is not
        # The registers whose first values it uses, and where it first follows one as a pointer.
        self.inputs: set[int] = set()
        self.stack_access: Issue | None = None
        # Each value given to $sp, and the lowest reach below the first $sp and below $m12.
        self.stack_moves: list[tuple[Issue, AbstractValue]] = []
        self.own_depths: dict[int, StackDepth] = {}
        self.total_depths: dict[int, StackDepth] = {}
        # Nothing is reported about registers that a statement with an assembler error names.
        self.poisoned: set[int] = set()
        self.is_incomplete = False  # some path could not be followed to its end

    def merge(self, part: RoutineSummary) -> None:
        self.findings += part.findings
        self.returns += part.returns
        self.launches += part.launches
        self.exits |= part.exits
        self.needs_aligned_stack |= part.needs_aligned_stack
        self.misaligns_callee |= part.misaligns_callee
        self.inputs |= part.inputs
        self.stack_access = self.stack_access or part.stack_access
        self.stack_moves += part.stack_moves
        self.poisoned |= part.poisoned
        self.is_incomplete |= part.is_incomplete
        for mine, theirs in (
            (self.own_depths, part.own_depths),
            (self.total_depths, part.total_depths),
        ):
            for register, depth in theirs.items():
                record_depth(mine, register, depth)


def record_depth(depths: dict[int, StackDepth], register: int, depth: StackDepth) -> None:
    """Keeps the greatest depth that has been reached below a register's entry value."""
    if depth.size > (depths[register].size if register in depths else 0):
        depths[register] = depth
