"""The cycles that one context takes over a path, by the rules that the core follows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ipusim._check.code import Issue
from ipusim._check.operations import ZEROS, Operation
from ipusim._encoding import timing


class Step(NamedTuple):
    """One issue on a path."""

    issue: Issue
    is_taken: bool  # it branches, rather than go on to the next issue


class Wait(NamedTuple):
    """Cycles that an issue takes beyond its own slot."""

    issue: Issue
    cycles: int
    reason: str  # "slow", "straddle", "branch", "register" or "sync"
    register: int = -1


class Timed(NamedTuple):
    cycles: int
    waits: list[Wait]


def time_path(path: Sequence[Step], context: str, *, before: Sequence[Step] = ()) -> Timed:
    """From the path's first issue until its successor could issue. `before` ran just earlier."""
    if context != "supervisor":
        waits = [wait for step in path for wait in _worker_waits(step)]
        return Timed(timing()["slots"] * len(path) + sum(wait.cycles for wait in waits), waits)
    supervisor = _Supervisor()
    for step in before:
        supervisor.issue(step)
    start = supervisor.now
    waits = [wait for step in path for wait in supervisor.issue(step)]
    return Timed(supervisor.now - start, waits)


def _worker_waits(step: Step) -> list[Wait]:
    issue, turn = step.issue, timing()["slots"]
    waits = []
    if (turns := max(map(_turns, issue.operations))) > 1:
        waits.append(Wait(issue, turn * (turns - 1), "slow"))
    landing = issue.destination.issue if step.is_taken and issue.destination else None
    if landing and landing.size == 8 and landing.offset % 8:
        waits.append(Wait(issue, turn, "straddle"))
    return waits


def _turns(op: Operation) -> int:
    return 1 if op.form.quick_on_zero and op.reads <= ZEROS else op.form.turns


class _Supervisor:
    """The supervisor's pipeline while it holds every slot. It begins as it does after a call."""

    def __init__(self) -> None:
        self.rules = timing()
        self.now = 0
        self.last_issue = -self.rules["taken_branch"]
        self.ready: dict[int, int] = {}

    def issue(self, step: Step) -> list[Wait]:
        issue, rules, op = step.issue, self.rules, step.issue.operations[0]
        waits = []
        while late := [r for r in op.reads if self.ready.get(r, 0) > self.now]:
            waits.append(Wait(issue, rules["replay"], "register", min(late)))
            self.now += rules["replay"]
        gap, reason = op.form.gap, "slow"
        if op.mnemonic == "sync":
            quiet = max(self.last_issue + rules["sync_quiet"] - self.now, 0)
            gap, reason = quiet + rules["sync_resume"], "sync"
        elif step.is_taken:
            gap, reason = rules["taken_branch"], "branch"
        if gap > 1:
            waits.append(Wait(issue, gap - 1, reason))
        self.ready.update(dict.fromkeys(op.writes, self.now + rules["result_ready"]))
        self.last_issue = self.now
        self.now += gap
        return waits
