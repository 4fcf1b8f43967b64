"""The control-flow graph: block order, dominators and natural loops.

Dominators follow Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm". A cycle with
two entries is not a natural loop, and is compiled as any other branching code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ipusim._toolchain.codegen.ir import Block, Function, Instruction, Var

# How many times a loop is taken to run, when one place is weighed against another.
_PASSES = 8


@dataclass(eq=False)
class Loop:
    """A natural loop. Its blocks include those of the loops within it, the header first."""

    header: Block
    latches: list[Block]  # The blocks that branch back to the header.
    entries: list[Block]  # The blocks outside the loop that branch to the header.
    blocks: dict[Block, None] = field(default_factory=dict)
    parent: Loop | None = None
    depth: int = 1

    @property
    def preheader(self) -> Block:
        """The one way in, once `normalise` has run."""
        return self.entries[0]

    def exits(self) -> Iterator[tuple[Block, Block]]:
        """Yields each edge that leaves the loop."""
        for block in self.blocks:
            for successor in block.successors:
                if successor not in self.blocks:
                    yield block, successor

    def definitions(self) -> set[Var]:
        return {var for block in self.blocks for each in block.instructions for var in each.results}


class FlowGraph:
    """What is known of a function's control flow, until a pass changes an edge."""

    def __init__(self, function: Function) -> None:
        self.order = reverse_postorder(function.blocks[0])
        self._rank = {block: rank for rank, block in enumerate(self.order)}
        self.predecessors: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self.dominator = self._find_dominators()
        self.loop_of: dict[Block, Loop] = {}  # The innermost loop that holds each block.
        self.loops = self._find_loops()  # Each loop comes before those within it.

    def dominates(self, first: Block, second: Block) -> bool:
        while self._rank[second] > self._rank[first]:
            second = self.dominator[second]
        return second is first

    def dominators(self, block: Block) -> Iterator[Block]:
        """Yields a block, and then each block that every path to it passes through."""
        yield block
        while block is not self.order[0]:
            block = self.dominator[block]
            yield block

    def depth(self, block: Block) -> int:
        return self.loop_of[block].depth if block in self.loop_of else 0

    def frequency(self, block: Block) -> float:
        """Estimates how often a block runs for each call of the function."""
        return float(_PASSES ** min(self.depth(block), 8))

    def _find_dominators(self) -> dict[Block, Block]:
        rank, dominator = self._rank, {self.order[0]: self.order[0]}
        changed = True
        while changed:
            changed = False
            for block in self.order[1:]:
                best, *others = (each for each in self.predecessors[block] if each in dominator)
                for other in others:
                    while best is not other:
                        if rank[best] > rank[other]:
                            best = dominator[best]
                        else:
                            other = dominator[other]
                changed |= dominator.get(block) is not best
                dominator[block] = best
        return dominator

    def _find_loops(self) -> list[Loop]:
        loops = []
        for header in self.order:
            sources = self.predecessors[header]
            latches = [block for block in sources if self.dominates(header, block)]
            if not latches:
                continue
            body, pending = {header}, list(latches)
            while pending:
                if (block := pending.pop()) not in body:
                    body.add(block)
                    pending += self.predecessors[block]
            loop = Loop(header, latches, [block for block in sources if block not in body])
            loop.blocks = dict.fromkeys(sorted(body, key=self._rank.__getitem__))
            loop.parent = self.loop_of.get(header)
            loop.depth = self.depth(header) + 1
            self.loop_of.update(dict.fromkeys(body, loop))
            loops.append(loop)
        return loops


def reverse_postorder(
    entry: Block, preferred: Callable[[Block], list[Block]] = lambda block: block.successors
) -> list[Block]:
    """Returns the reachable blocks. The first of those that a block prefers tends to come next."""
    order, seen, stack = [], {entry}, [(entry, reversed(preferred(entry)))]
    while stack:
        block, successors = stack[-1]
        following = next((each for each in successors if each not in seen), None)
        if following is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, reversed(preferred(following))))
    return order[::-1]


def normalise(function: Function) -> FlowGraph:
    """Drops unreachable blocks, and gives each loop a preheader and a block for each exit.

    The blocks are left in reverse postorder, so that a definition comes before its uses.
    """
    graph = FlowGraph(function)
    if len(graph.order) != len(function.blocks):
        _forget_unreachable_sources(graph)
    exits = dict.fromkeys(edge for loop in graph.loops for edge in loop.exits())
    shared = [edge for edge in exits if len(graph.predecessors[edge[1]]) > 1]
    for source, target in shared:
        insert_block([source], target)
    if shared:
        graph = FlowGraph(function)
    lacking = [
        loop for loop in graph.loops if len(loop.entries) > 1 or len(loop.preheader.successors) > 1
    ]
    for loop in lacking:
        insert_block(loop.entries, loop.header)
    if lacking:
        graph = FlowGraph(function)
    function.blocks = graph.order
    return graph


def insert_block(sources: Sequence[Block], target: Block) -> Block:
    """Sends the edges from `sources` to `target` through a new block."""
    block = Block()
    for phi in target.phis():
        incoming = dict(zip(phi.sources, phi.args, strict=True))
        values = [incoming.pop(source) for source in sources]
        if len(set(values)) > 1:
            merged = Instruction("phi", [Var(phi.result.type)], values)
            merged.sources = list(sources)
            block.instructions.append(merged)
            values = [merged.result]
        incoming[block] = values[0]
        phi.sources, phi.args = list(incoming), list(incoming.values())
    block.end(Instruction("jump", [], [], sources[0].terminator.location), target)
    for source in sources:
        source.successors = [block if each is target else each for each in source.successors]
    return block


def _forget_unreachable_sources(graph: FlowGraph) -> None:
    for block in graph.order:
        for phi in block.phis():
            pairs = zip(phi.sources, phi.args, strict=True)
            incoming = {source: value for source, value in pairs if source in graph.predecessors}
            phi.sources, phi.args = list(incoming), list(incoming.values())
