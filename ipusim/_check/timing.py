"""The cycles that one context takes over a path, by the rules that the core follows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ipusim._check.operations import ZEROS, DecodedOp
from ipusim._check.program import Issue
from ipusim._encoding import timing


class PathStep(NamedTuple):
    """A PathStep is one issue on a path, with whether its branch is taken."""

    issue: Issue
    is_taken: bool  # it branches, rather than go on to the next issue
    lands_on: Issue | None = None  # where it branches to, if that is known
    returns_to: Issue | None = None  # where its callee comes back to, if it is a call


class Stall(NamedTuple):
    """A Stall counts the cycles that an issue takes beyond its own slot."""

    issue: Issue
    cycles: int
    reason: str  # "slow", "straddle", "branch", "register" or "sync"
    register: int = -1


class PathTiming(NamedTuple):
    cycles: int
    stalls: list[Stall]


def time_path(
    path: Sequence[PathStep], context: str, *, before: Sequence[PathStep] = ()
) -> PathTiming:
    """Counts the cycles from a path's first issue until the issue after its last could start.

    `before` is the path that ran just earlier, whose results may not be ready yet.
    """
    if context != "supervisor":
        stalls = [stall for step in path for stall in _worker_stalls(step)]
        return PathTiming(
            timing()["slots"] * len(path) + sum(stall.cycles for stall in stalls), stalls
        )
    supervisor = _Supervisor()
    for step in before:
        supervisor.issue(step)
    start = supervisor.now
    stalls = [stall for step in path for stall in supervisor.issue(step)]
    return PathTiming(supervisor.now - start, stalls)


def _worker_stalls(step: PathStep) -> list[Stall]:
    issue, turn = step.issue, timing()["slots"]
    stalls = []
    if (turns := max(map(turns_of, issue.operations))) > 1:
        stalls.append(Stall(issue, turn * (turns - 1), "slow"))
    straddling = timing()["straddling_branch"]
    if step.lands_on and step.lands_on.is_straddling and turns < straddling:
        stalls.append(Stall(issue, turn * (straddling - turns), "straddle"))
    # The callee's return pays for this, but only the caller can mend it.
    if step.returns_to and step.returns_to.is_straddling:
        stalls.append(Stall(issue, turn * (straddling - 1), "straddle"))
    return stalls


def turns_of(op: DecodedOp) -> int:
    """Returns the turns that a worker spends on an instruction."""
    return 1 if op.form.quick_on_zero and op.reads <= ZEROS else op.form.turns


def least_gap(op: DecodedOp, is_taken: bool) -> tuple[int, str]:
    """Returns the fewest cycles from a supervisor's instruction to its next, and the reason."""
    if op.mnemonic == "sync":
        return timing()["sync_resume"], "sync"
    if op.form.is_timed:
        return op.numbers["k"] + 1, "slow"
    if is_taken:
        return timing()["taken_branch"], "branch"
    return op.form.gap, "slow"


class _Supervisor:
    """Models the supervisor's pipeline while it holds every slot, starting as after a call."""

    def __init__(self) -> None:
        self.rules = timing()
        self.now = 0
        self.last_issue = -self.rules["taken_branch"]
        self.ready: dict[int, int] = {}

    def issue(self, step: PathStep) -> list[Stall]:
        issue, rules, op = step.issue, self.rules, step.issue.operations[0]
        stalls = []
        while late := [r for r in op.reads if self.ready.get(r, 0) > self.now]:
            stalls.append(Stall(issue, rules["replay"], "register", min(late)))
            self.now += rules["replay"]
        gap, reason = least_gap(op, step.is_taken)
        if op.mnemonic == "sync":
            gap += max(self.last_issue + rules["sync_quiet"] - self.now, 0)
        if gap > 1:
            stalls.append(Stall(issue, gap - 1, reason))
        self.ready.update(dict.fromkeys(op.writes, self.now + rules["result_ready"]))
        self.last_issue = self.now
        self.now += gap
        return stalls
