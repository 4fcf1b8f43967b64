"""Where each word of each register is live.

Instruction i reads at point 2i and writes at point 2i + 1. A live range is a set of points, held
as the bits of an integer, so that two ranges interfere if their `&` is not zero.
"""

from __future__ import annotations

from collections import defaultdict

from ipusim._toolchain.codegen.ir import Block
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.machine_code import ALLOCATABLE, FIRST_VIRTUAL


def span(first: int, last: int) -> int:
    """Returns the points from `first` to `last`, both included."""
    return (2 << last) - (1 << first)


class Liveness:
    """The live ranges of a function. A constant is live everywhere, and is left out."""

    def __init__(self, machine: MachineFunction) -> None:
        self._graph = machine.graph
        self.positions: dict[Block, range] = {}
        count = 0
        for block in machine.function.blocks:
            self.positions[block] = range(count, count := count + len(block.code))
        self._ignored = set(range(FIRST_VIRTUAL)).difference(*ALLOCATABLE.values())
        self._ignored.update(word for each in machine.constants for word in each.numbers)
        self.ranges: dict[int, int] = defaultdict(int)
        for block, words in self._live_out().items():
            self._add_ranges(block, words)

    def points(self, block: Block) -> int:
        positions = self.positions[block]
        return span(2 * positions[0], 2 * positions[-1] + 1)

    def _live_out(self) -> dict[Block, set[int]]:
        """Walks back from each read that its own block does not feed, until it meets a write."""
        written: dict[Block, set[int]] = {}
        pending: list[tuple[Block, int]] = []
        for block in self.positions:
            own = written[block] = set()
            exposed: set[int] = set()
            for instruction in block.code:
                for register in instruction.reads():
                    exposed.update(word for word in register.numbers if word not in own)
                for register in instruction.results:
                    own.update(register.numbers)
            pending += [(block, word) for word in exposed - self._ignored]
        live: dict[Block, set[int]] = {block: set() for block in self.positions}
        while pending:
            block, word = pending.pop()
            for source in self._graph.predecessors[block]:
                if word not in live[source]:
                    live[source].add(word)
                    if word not in written[source]:
                        pending.append((source, word))
        return live

    def _add_ranges(self, block: Block, live_out: set[int]) -> None:
        positions, ranges = self.positions[block], self.ranges
        ends = dict.fromkeys(live_out, 2 * positions[-1] + 1)
        for position, instruction in zip(reversed(positions), reversed(block.code), strict=True):
            for register in instruction.results:
                start = 2 * position + (register not in instruction.early)
                for word in register.numbers:
                    ranges[word] |= span(start, ends.pop(word, 2 * position + 1))
            for register in instruction.reads():
                for word in register.numbers:
                    if word not in self._ignored:
                        ends.setdefault(word, 2 * position)
        for word, end in ends.items():
            ranges[word] |= span(2 * positions[0], end)
