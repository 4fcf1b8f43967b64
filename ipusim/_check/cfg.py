"""A function's control-flow graph, its natural loops, and its slowest and fastest paths."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from ipusim._base.errors import UsageError
from ipusim._check.operations import LINK
from ipusim._check.program import Function, Issue
from ipusim._check.timing import PathStep, time_path
from ipusim._toolchain.asm.scope import written_name

MOST_NESTING = 32
_MOST_CASES = 64  # of one computed branch
_LONGEST_LAP = 1 << 18


class BasicBlock:
    """A BasicBlock is a run of issues with one entry and one exit. A call does not end it."""

    def __init__(self, first: Issue, context: str) -> None:
        self.issues = [first]
        self.context = context
        self.successors: list[Edge] = []
        self.predecessors: list[Edge] = []
        self.is_exit = False  # control can leave the function from it
        self.preorder = self.postorder = -1  # when the depth-first search entered and left it
        self.cycles: dict[Edge | None, int] = {}  # by the edge that it is left by
        self.depth = 0  # how many loops it is in
        # One pass of the loop that begins here, if a path that repeats no block would miss it.
        self.lap: list[PathStep] = []


class Edge(NamedTuple):
    source: BasicBlock
    target: BasicBlock
    is_taken: bool

    @property
    def is_back_edge(self) -> bool:
        return (
            self.target.preorder
            <= self.source.preorder
            <= self.source.postorder
            <= self.target.postorder
        )


class Loop(NamedTuple):
    label: str
    blocks: list[BasicBlock]  # by address
    back_edges: list[Edge]
    repeat: Issue | None


def is_call(issue: Issue) -> bool:
    """Returns whether an issue is a `call`, or the `br` of a compiler's indirect call."""
    control, following = issue.control, issue.next
    if control and control.mnemonic == "br" and control.registers["s"] != LINK:
        return following is not None and following.is_return_point
    return control is not None and control.mnemonic == "call"


def basic_blocks(function: Function) -> list[BasicBlock]:
    """Splits a function into basic blocks, in order of address, and connects them."""
    starts: dict[Issue, BasicBlock] = {}
    block = None
    for issue in function.issues:
        if not issue.operations or issue.offset not in issue.section.raw.code:
            block = None
        elif block and not _starts_block(issue, block.issues[-1]):
            block.issues.append(issue)
        elif not issue.origin.padding or (block and _can_fall_through(block.issues[-1])):
            context = issue.origin.context if not function.is_compiled else ""
            block = starts[issue] = BasicBlock(issue, context or function.context or "worker")
    for block in starts.values():
        _connect(block, starts)
    return list(starts.values())


def _starts_block(issue: Issue, before: Issue) -> bool:
    if is_call(before):
        return issue.is_branch_target
    return issue.is_leader or before.aborts


def _can_fall_through(issue: Issue) -> bool:
    control = issue.control
    if not control:
        return not issue.aborts
    return control.is_conditional or control.mnemonic == "rpt" or is_call(issue)


def _connect(block: BasicBlock, starts: dict[Issue, BasicBlock]) -> None:
    last = block.issues[-1]
    if last.aborts:
        return
    targets: list[tuple[Issue | None, bool]] = (
        [(last.next, False)] if _can_fall_through(last) else []
    )
    if last.control and not is_call(last):
        if last.destination:
            targets.append((last.destination.issue, True))
        elif last.control.mnemonic == "br" and last.control.registers["s"] != LINK:
            cases = last.function.table_entries[:_MOST_CASES]
            targets += [(case, True) for case in cases if not case.is_return_point]
            block.is_exit = True
    for target, is_taken in targets:
        if target in starts:
            edge = Edge(block, starts[target], is_taken)
            block.successors.append(edge)
            edge.target.predecessors.append(edge)
    block.is_exit |= not targets or len(block.successors) < len(targets)


def find_loops(blocks: list[BasicBlock]) -> list[Loop]:
    """Finds the natural loops and `rpt` loops, in order of address, outer loops first."""
    _number_depth_first(blocks)
    back_edges: dict[tuple[BasicBlock, str], list[Edge]] = {}
    for edge in (edge for block in blocks for edge in block.successors if edge.is_back_edge):
        destination = edge.source.issues[-1].destination
        if destination or not edge.is_taken:  # a computed branch may never go there
            # Loops that begin together are told apart by the labels that they go back to.
            goes_back = edge.is_taken and not edge.source.issues[-1] < edge.target.issues[0]
            name = written_name(destination.name) if destination and goes_back else ""
            back_edges.setdefault((edge.target, name), []).append(edge)
    loops = []
    for (_, name), edges in back_edges.items():
        members = _natural_loop(edges)
        loops.append(Loop(name or members[0].issues[0].name, members, edges, None))
    for loop in sorted(loops, key=lambda loop: len(loop.blocks)):
        _add_lap(loop)
    for block in blocks:
        repeat = block.issues[-1]
        if repeat.body and repeat.body[0].operations:
            body = BasicBlock(repeat.body[0], block.context)
            body.issues = [issue for issue in repeat.body if issue.operations]
            body.depth = block.depth + 1
            loops.append(Loop(body.issues[0].name, [body], [Edge(body, body, False)], repeat))
    return sorted(loops, key=lambda loop: (loop.blocks[0].issues[0].offset, -len(loop.blocks)))


def _number_depth_first(blocks: list[BasicBlock]) -> None:
    clock = 0
    for root in blocks:
        stack = [(root, iter(root.successors))] if root.preorder < 0 else []
        while stack:
            block, edges = stack[-1]
            clock += 1
            if block.preorder < 0:
                block.preorder = clock
            if unseen := next((edge.target for edge in edges if edge.target.preorder < 0), None):
                stack.append((unseen, iter(unseen.successors)))
            else:
                block.postorder = clock
                stack.pop()


def _natural_loop(back_edges: list[Edge]) -> list[BasicBlock]:
    head = back_edges[0].target
    members = {head: None} | {edge.source: None for edge in back_edges}
    waiting = [block for block in members if block is not head]
    while waiting:
        for source, _, _ in waiting.pop().predecessors:
            if source not in members and head.preorder <= source.preorder <= head.postorder:
                members[source] = None
                waiting.append(source)
    for block in members:
        block.depth += 1
        if block.depth > MOST_NESTING:
            raise UsageError(
                f"{block.issues[0].location}: loops nest more than {MOST_NESTING} deep"
            )
    return sorted(members, key=lambda block: block.issues[0])


def _add_lap(loop: Loop) -> None:
    """Makes paths through a loop go round it once, if they could otherwise leave before its end.

    Inner loops must come first.
    """
    head, members = loop.back_edges[0].target, set(loop.blocks)

    def leaves(block: BasicBlock) -> bool:
        return block.is_exit or any(edge.target not in members for edge in block.successors)

    if any(leaves(edge.source) for edge in loop.back_edges) or not any(map(leaves, members)):
        return
    head.lap = extreme_path(loop.blocks, loop.back_edges, max)
    if len(head.lap) > _LONGEST_LAP:
        raise UsageError(f"{head.issues[0].location}: the loops here are too long to time")


def extreme_path(
    blocks: Collection[BasicBlock], back_edges: list[Edge], choose: Callable[[int, int], int]
) -> list[PathStep]:
    """Finds the slowest (`max`) or fastest (`min`) path that repeats no block.

    It is one iteration of the loop that `back_edges` close or, without them, a path through the
    function. The slowest also goes once round each inner loop that tests before its end.
    """
    first = back_edges[0].target if back_edges else next(iter(blocks))
    closing = set(back_edges)
    laps = {b: b.lap for b in blocks if b.lap and choose is max and not (closing and b is first)}
    # For each block: the cycles from it to the end, and the edge to take.
    best: dict[BasicBlock, tuple[int, Edge | None]] = {}
    for block in sorted(blocks, key=lambda block: block.postorder):
        ways: list[tuple[int, Edge | None]] = []
        for edge in back_edges if len(blocks) == 1 and back_edges else block.successors:
            if edge in closing:
                ways.append((_cycles(block, edge), edge))
            elif not edge.is_back_edge and edge.target in best:
                ways.append((_cycles(block, edge) + best[edge.target][0], edge))
        if not back_edges and (block.is_exit or (not ways and block is first)):
            ways.append((_cycles(block, None), None))
        for way in ways:
            if block not in best or choose(way[0], best[block][0]) != best[block][0]:
                best[block] = way
        if block in laps and block in best:
            cycles, chosen = best[block]
            best[block] = cycles + time_path(block.lap, block.context).cycles, chosen
    path: list[PathStep] = []
    block = first
    while True:
        chosen = best[block][1]
        path += [*laps.get(block, ()), *_steps(block, chosen)]
        if chosen is None or chosen in closing:
            return path
        block = chosen.target


def likely_steps(block: BasicBlock) -> list[PathStep]:
    """Returns the steps of one block, taking its conditional branch only if that goes backward."""
    last = block.issues[-1]
    backward = (edge for edge in block.successors if not last < edge.target.issues[0])
    return _steps(block, next(backward, None))


def _steps(block: BasicBlock, edge: Edge | None) -> list[PathStep]:
    """Returns the steps of a block that is left by an edge or, with none, leaves the function."""
    steps = [
        PathStep(issue, True, _destination(issue), issue.next)
        if is_call(issue)
        else PathStep(issue, False)
        for issue in block.issues
    ]
    last = block.issues[-1]
    if edge and edge.is_taken:
        steps[-1] = PathStep(last, True, edge.target.issues[0])
    elif not edge and last.control and not _can_fall_through(last):
        steps[-1] = PathStep(last, True, _destination(last))
    return steps


def _destination(issue: Issue) -> Issue | None:
    return issue.destination.issue if issue.destination else None


def _cycles(block: BasicBlock, edge: Edge | None) -> int:
    if edge not in block.cycles:
        block.cycles[edge] = time_path(_steps(block, edge), block.context).cycles
    return block.cycles[edge]
