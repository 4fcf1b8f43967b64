"""A function's basic blocks, its loops, and the slowest and fastest ways through them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from ipusim._base.errors import UsageError
from ipusim._check.code import Function, Issue
from ipusim._check.operations import LINK
from ipusim._check.timing import Step, time_path
from ipusim._toolchain.asm.scope import written_name

MOST_NESTING = 32
_MOST_CASES = 64  # of one computed branch


class Block:
    """Issues that run one after another. A call does not end a block."""

    def __init__(self, first: Issue, context: str) -> None:
        self.issues = [first]
        self.context = context
        self.onward: list[Edge] = []
        self.arrivals: list[Edge] = []
        self.can_leave = False  # the function
        self.entered = self.left = -1  # when the depth-first search did
        self.cycles: dict[bool | None, int] = {}  # by whether its last branch is taken
        self.depth = 0  # the loops that it is in

    def steps(self, *, is_taken: bool) -> list[Step]:
        *head, last = self.issues
        return [Step(i, is_call(i)) for i in head] + [Step(last, is_taken or is_call(last))]


class Edge(NamedTuple):
    source: Block
    landing: Block
    is_taken: bool

    @property
    def closes_loop(self) -> bool:
        return self.landing.entered <= self.source.entered <= self.source.left <= self.landing.left


class Loop(NamedTuple):
    label: str
    blocks: list[Block]  # by address
    closers: list[Edge]
    repeat: Issue | None


def is_call(issue: Issue) -> bool:
    """A `call`, or a `br` whose return address has been taken: the compiler's indirect call."""
    control, following = issue.control, issue.next
    if control and control.mnemonic == "br" and control.registers["s"] != LINK:
        return following is not None and following.is_return_point
    return control is not None and control.mnemonic == "call"


def split(function: Function) -> list[Block]:
    """The blocks by address, with their edges."""
    starts: dict[Issue, Block] = {}
    block = None
    for issue in function.issues:
        if not issue.operations or issue.offset not in issue.area.section.code:
            block = None
        elif block and not _starts_block(issue, block.issues[-1]):
            block.issues.append(issue)
        elif not issue.origin.padding or (block and _can_fall(block.issues[-1])):
            context = issue.origin.context if not function.is_compiled else ""
            block = starts[issue] = Block(issue, context or function.context or "worker")
    for block in starts.values():
        _connect(block, starts)
    return list(starts.values())


def _starts_block(issue: Issue, before: Issue) -> bool:
    if is_call(before):
        return issue.is_landing
    return issue.is_leader


def _can_fall(issue: Issue) -> bool:
    control = issue.control
    return not control or control.is_conditional or control.mnemonic == "rpt" or is_call(issue)


def _connect(block: Block, starts: dict[Issue, Block]) -> None:
    last = block.issues[-1]
    landings: list[tuple[Issue | None, bool]] = [(last.next, False)] if _can_fall(last) else []
    if last.control and not is_call(last):
        if last.destination:
            landings.append((last.destination.issue, True))
        elif last.control.mnemonic == "br" and last.control.registers["s"] != LINK:
            cases = last.function.table_entries[:_MOST_CASES]
            landings += [(case, True) for case in cases if not case.is_return_point]
            block.can_leave = True
    for landing, is_taken in landings:
        if landing in starts:
            edge = Edge(block, starts[landing], is_taken)
            block.onward.append(edge)
            edge.landing.arrivals.append(edge)
    block.can_leave |= not landings or len(block.onward) < len(landings)


def find_loops(blocks: list[Block]) -> list[Loop]:
    """By address, an outer loop before those in it."""
    _search(blocks)
    closers: dict[tuple[Block, str], list[Edge]] = {}
    for edge in (edge for block in blocks for edge in block.onward if edge.closes_loop):
        destination = edge.source.issues[-1].destination
        if destination or not edge.is_taken:  # a computed branch may never go there
            # Loops that begin together are told apart by the labels that they go back to.
            goes_back = edge.is_taken and not edge.source.issues[-1] < edge.landing.issues[0]
            name = written_name(destination.name) if destination and goes_back else ""
            closers.setdefault((edge.landing, name), []).append(edge)
    loops = []
    for (_, name), edges in closers.items():
        members = _members(edges)
        loops.append(Loop(name or members[0].issues[0].name, members, edges, None))
    for block in blocks:
        repeat = block.issues[-1]
        if repeat.body and repeat.body[0].operations:
            body = Block(repeat.body[0], block.context)
            body.issues = [issue for issue in repeat.body if issue.operations]
            body.depth = block.depth + 1
            loops.append(Loop(body.issues[0].name, [body], [Edge(body, body, False)], repeat))
    return sorted(loops, key=lambda loop: (loop.blocks[0].issues[0].offset, -len(loop.blocks)))


def _search(blocks: list[Block]) -> None:
    clock = 0
    for root in blocks:
        stack = [(root, iter(root.onward))] if root.entered < 0 else []
        while stack:
            block, edges = stack[-1]
            clock += 1
            if block.entered < 0:
                block.entered = clock
            if unseen := next((edge.landing for edge in edges if edge.landing.entered < 0), None):
                stack.append((unseen, iter(unseen.onward)))
            else:
                block.left = clock
                stack.pop()


def _members(closers: list[Edge]) -> list[Block]:
    head = closers[0].landing
    members = {head: None} | {edge.source: None for edge in closers}
    waiting = [block for block in members if block is not head]
    while waiting:
        for source, _, _ in waiting.pop().arrivals:
            if source not in members and head.entered <= source.entered <= head.left:
                members[source] = None
                waiting.append(source)
    for block in members:
        block.depth += 1
        if block.depth > MOST_NESTING:
            raise UsageError(
                f"{block.issues[0].location}: loops nest more than {MOST_NESTING} deep"
            )
    return sorted(members, key=lambda block: block.issues[0])


def extreme_path(
    blocks: Collection[Block], closers: list[Edge], choose: Callable[[int, int], int]
) -> list[Step]:
    """The slowest (`max`) or fastest (`min`) path that repeats nothing.

    It is one pass of the loop that `closers` close or, without them, a way through the function.
    """
    first = closers[0].landing if closers else next(iter(blocks))
    closing = set(closers)
    # For each block: the cycles from it to the end, and the edge to take.
    best: dict[Block, tuple[int, Edge | None]] = {}
    for block in sorted(blocks, key=lambda block: block.left):
        ways: list[tuple[int, Edge | None]] = []
        for edge in closers if len(blocks) == 1 and closers else block.onward:
            if edge in closing:
                ways.append((_cycles(block, edge), edge))
            elif not edge.closes_loop and edge.landing in best:
                ways.append((_cycles(block, edge) + best[edge.landing][0], edge))
        if not closers and (block.can_leave or (not ways and block is first)):
            ways.append((_cycles(block, None), None))
        for way in ways:
            if block not in best or choose(way[0], best[block][0]) != best[block][0]:
                best[block] = way
    path: list[Step] = []
    block = first
    while True:
        onward = best[block][1]
        path += _steps(block, onward)
        if onward is None or onward in closing:
            return path
        block = onward.landing


def usual_steps(block: Block) -> list[Step]:
    """A block alone. A conditional branch at its end is taken if it goes backward."""
    last = block.issues[-1]
    backward = (edge for edge in block.onward if not last < edge.landing.issues[0])
    return _steps(block, next(backward, None))


def _steps(block: Block, edge: Edge | None) -> list[Step]:
    return block.steps(is_taken=edge.is_taken if edge else not _can_fall(block.issues[-1]))


def _cycles(block: Block, edge: Edge | None) -> int:
    way = edge.is_taken if edge else None
    if way not in block.cycles:
        block.cycles[way] = time_path(_steps(block, edge), block.context).cycles
    return block.cycles[way]
