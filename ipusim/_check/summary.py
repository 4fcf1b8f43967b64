"""What following one routine finds out, in terms of the state in which it began."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._check.code import Issue
from ipusim._check.state import State
from ipusim._check.values import Value
from ipusim._toolchain import Diagnostic


class Routine(NamedTuple):
    """Code entered at one issue by one kind of context."""

    start: Issue
    context: str


class Departure(NamedTuple):
    """A `br` to an address that only the routine's caller can know, such as a return."""

    issue: Issue
    register: int
    target: Value
    state: State


class Launch(NamedTuple):
    """A `run` or `runall` whose entry is known."""

    issue: Issue
    entry: Issue
    vertex_state: Value


class Depth(NamedTuple):
    size: int
    issue: Issue


class Summary:
    """Of a whole routine, or of one of its blocks."""

    def __init__(self) -> None:
        self.findings: list[Diagnostic] = []
        self.departures: list[Departure] = []
        self.launches: list[Launch] = []
        self.exits = False
        self.makes_calls = False
        # The registers whose first values it uses, and where it first follows one as a pointer.
        self.inputs: set[int] = set()
        self.stack_access: Issue | None = None
        # Each value given to $sp, and the lowest reach below the first $sp and below $m12.
        self.stack_moves: list[tuple[Issue, Value]] = []
        self.own_depths: dict[int, Depth] = {}
        self.total_depths: dict[int, Depth] = {}
        # Registers named by a statement that the assembler refused: nothing is said about them.
        self.doubted: set[int] = set()
        self.is_incomplete = False  # some path could not be followed to its end

    def absorb(self, part: Summary) -> None:
        self.findings += part.findings
        self.departures += part.departures
        self.launches += part.launches
        self.exits |= part.exits
        self.makes_calls |= part.makes_calls
        self.inputs |= part.inputs
        self.stack_access = self.stack_access or part.stack_access
        self.stack_moves += part.stack_moves
        self.doubted |= part.doubted
        self.is_incomplete |= part.is_incomplete
        for mine, theirs in (
            (self.own_depths, part.own_depths),
            (self.total_depths, part.total_depths),
        ):
            for register, depth in theirs.items():
                deepen(mine, register, depth)


def deepen(depths: dict[int, Depth], register: int, depth: Depth) -> None:
    if depth.size > (depths[register].size if register in depths else 0):
        depths[register] = depth
