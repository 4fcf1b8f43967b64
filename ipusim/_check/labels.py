"""Names the loops that have no named label, as `analyze` does, for the profile."""

from __future__ import annotations

import contextlib
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from ipusim._base.errors import UsageError
from ipusim._check.cfg import Loop, basic_blocks, find_loops
from ipusim._check.program import DecodedProgram, Issue
from ipusim._toolchain import Program, Section


class LoopLabel(NamedTuple):
    name: str
    is_first: bool  # each pass of the loop begins here


def loop_labels(program: Program) -> dict[tuple[Section, int], LoopLabel]:
    """Labels the issues of each `rpt` body or loop that has only a number, by section and offset.

    A name that is used again gets a count, as in "1 (2)".
    """
    loops: list[Loop] = []
    for function in DecodedProgram(program).functions:
        with contextlib.suppress(UsageError):  # Loops that `analyze` refuses get no label.
            loops += find_loops(basic_blocks(function))
    labels, uses = {}, Counter[str]()
    for loop in loops:  # An inner loop comes after its outer one, and so overrides it.
        issues = [issue for block in loop.blocks for issue in block.issues]
        if _is_named(issues[0]):
            continue
        uses[loop.label] += 1
        name = loop.label if uses[loop.label] == 1 else f"{loop.label} ({uses[loop.label]})"
        for issue in takewhile(lambda issue: not _is_named(issue), issues):
            labels[issue.section.raw, issue.offset] = LoopLabel(name, issue is issues[0])
    return labels


def _is_named(issue: Issue) -> bool:
    return any(not label.isdigit() and label != "." for label in issue.labels)
