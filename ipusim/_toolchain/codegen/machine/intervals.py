"""The pieces of a web that ask for a register, and how one is split when it cannot have any.

A web starts as one interval. Once it is split, its value lives in a slot of the frame, and each
piece holds it in a register for one region: a loop, a run of a block, or at last one instruction.
A piece loads the value where its region starts, and stores it where it has changed it. A constant
starts in pieces, and each makes it afresh or, where the aux pipeline is the busier, loads it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import or_

from ipusim._toolchain.codegen.cfg import FlowGraph, Loop
from ipusim._toolchain.codegen.ir import Block
from ipusim._toolchain.codegen.machine.coalesce import Web
from ipusim._toolchain.codegen.machine.liveness import Liveness, span
from ipusim._toolchain.codegen.machine_code import MachineInstruction, Register


@dataclass(eq=False, slots=True)
class Use:
    """One operand of an instruction."""

    block: Block
    position: int
    instruction: MachineInstruction
    register: Register
    lanes: range  # The lanes of the web that the operand is.
    is_write: bool
    interval: Interval | None = None
    partner: Use | Register | None = None  # The other end of a copy.


class Interval:
    """Some uses of a web, in order, that share a register."""

    def __init__(
        self, web: Web, uses: list[Use], region: Loop | Block | None, ranges: dict[int, int]
    ) -> None:
        self.web, self.uses = web, uses
        self.region = region  # It is None for the whole web.
        self.ranges = ranges  # Where each lane that it uses is live.
        self.words = 1 << (min(ranges) ^ max(ranges)).bit_length()
        self.first_lane = min(ranges) // self.words * self.words
        self.points = reduce(or_, ranges.values())
        self.weight = 0.0
        self.first_word: int | None = None  # Of the register that it has.
        for use in uses:
            use.interval = self

    @property
    def can_split(self) -> bool:
        return not isinstance(self.region, Block) or self.uses[0].position < self.uses[-1].position

    def register(self, lanes: range) -> Register:
        assert self.first_word is not None
        return Register(self.web.file, self.first_word + lanes.start - self.first_lane, len(lanes))


class Splitter:
    """Makes the intervals of one function."""

    def __init__(self, graph: FlowGraph, liveness: Liveness) -> None:
        self._graph, self._liveness = graph, liveness
        self._points: dict[Loop, int] = {}

    def start(self, web: Web, uses: list[Use]) -> list[Interval]:
        if web.constant is not None:
            return self._by_region(web, uses, None)
        return [self._within(web, uses, None, -1)]

    def split(self, interval: Interval) -> list[Interval]:
        web, uses, region = interval.web, interval.uses, interval.region
        if not isinstance(region, Block):
            return self._by_region(web, uses, region)
        gaps = range(1, len(uses))
        cut = max(
            gaps, key=lambda i: (uses[i].position - uses[i - 1].position, min(i, len(uses) - i))
        )
        return [self._in_block(web, part) for part in (uses[:cut], uses[cut:])]

    def _by_region(self, web: Web, uses: list[Use], outer: Loop | None) -> list[Interval]:
        regions: dict[Loop | Block, list[Use]] = {}
        for use in uses:
            region: Loop | Block = use.block
            loop = self._graph.loop_of.get(use.block)
            while loop and loop is not outer:
                region, loop = loop, loop.parent
            regions.setdefault(region, []).append(use)
        return [
            self._within(web, own, region, self._points_of(region))
            if isinstance(region, Loop)
            else self._in_block(web, own)
            for region, own in regions.items()
        ]

    def _points_of(self, loop: Loop) -> int:
        """Returns the points of a loop, and of the jump into it, before which pieces load."""
        if loop not in self._points:
            jump = self._liveness.positions[loop.preheader][-1]
            inside = map(self._liveness.points, loop.blocks)
            self._points[loop] = reduce(or_, inside, span(2 * jump, 2 * jump + 1))
        return self._points[loop]

    def _within(self, web: Web, uses: list[Use], region: Loop | None, points: int) -> Interval:
        lanes = sorted({lane for use in uses for lane in use.lanes})
        return Interval(web, uses, region, {lane: web.ranges[lane] & points for lane in lanes})

    def _in_block(self, web: Web, uses: list[Use]) -> Interval:
        firsts: dict[int, int] = {}
        lasts: dict[int, int] = {}
        for use in uses:
            for lane in use.lanes:
                firsts.setdefault(lane, 2 * use.position)
                lasts[lane] = 2 * use.position + use.is_write
        ranges = {lane: web.ranges[lane] & span(firsts[lane], lasts[lane]) for lane in firsts}
        return Interval(web, uses, uses[0].block, ranges)
