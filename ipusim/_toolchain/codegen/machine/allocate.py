"""Register allocation, by priority with eviction and splitting, as in LLVM's greedy allocator.

The largest intervals choose first, and small ones fill the gaps. An interval that finds
no free register evicts intervals of less weight, which is their uses over their length. If it
cannot, it is split, and its pieces try again.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from ipusim._toolchain.codegen.ir import Unsupported
from ipusim._toolchain.codegen.machine.coalesce import Web, Webs
from ipusim._toolchain.codegen.machine.convention import PRESERVED
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.machine.intervals import Interval, Splitter, Use
from ipusim._toolchain.codegen.machine.liveness import Liveness, span
from ipusim._toolchain.codegen.machine.spills import rewrite
from ipusim._toolchain.codegen.machine_code import ALLOCATABLE, FRAME_POINTER, Register

# More than any weight that uses can give.
_UNSPLITTABLE = 1e30
# Added to each length, so that the number of uses counts among short intervals.
_LENGTH_BIAS = 16
# A register that was idle for so many points around an interval leaves the bundler a free hand.
_MARGINS = (32, 12, 4)


def allocate(machine: MachineFunction) -> None:
    liveness = Liveness(machine)
    webs = Webs(machine, liveness)
    allocator = _Allocator(machine, liveness)
    intervals = allocator.run(_collect_uses(machine, liveness, webs))
    rewrite(machine, liveness, intervals)


def _collect_uses(machine: MachineFunction, liveness: Liveness, webs: Webs) -> dict[Web, list[Use]]:
    """Returns the uses of each web. A copy within a web has none, and is marked to be dropped."""
    uses: dict[Web, list[Use]] = defaultdict(list)
    for block, positions in liveness.positions.items():
        for position, instruction in zip(positions, block.code, strict=True):
            reads = instruction.reads()
            if instruction.op == "copy" and webs.are_same(instruction.results[0], reads[0]):
                instruction.results, instruction.args = [], []
                continue
            ends: list[Use | Register] = []
            for registers, is_write in ((reads, False), (instruction.results, True)):
                for register in registers:
                    if not register.is_virtual:
                        ends.append(register)
                        continue
                    web, lane = webs.place[register.first]
                    lanes = range(lane, lane + register.words)
                    ends.append(use := Use(block, position, instruction, register, lanes, is_write))
                    uses[web].append(use)
            for end, other in (ends, ends[::-1]) if instruction.op == "copy" else ():
                if isinstance(end, Use):
                    end.partner = other
    return uses


class _Word:
    """One word of a register file, and the intervals that have it."""

    def __init__(self, fixed: int) -> None:
        self.fixed = fixed  # The points at which the code names this very register.
        self.busy = fixed
        self._starts = 0  # The first point of each run that an interval has.
        self._owners: dict[int, Interval] = {}

    def take(self, points: int, interval: Interval) -> None:
        self.busy |= points
        starts = points & ~(points << 1)
        self._starts |= starts
        while starts:
            self._owners[start := starts.bit_length() - 1] = interval
            starts ^= 1 << start

    def release(self, points: int) -> None:
        self.busy &= ~points
        self._starts &= ~points

    def owners(self, points: int) -> Iterator[Interval]:
        clash = points & self.busy
        while clash:
            start = (self._starts & (1 << clash.bit_length()) - 1).bit_length() - 1
            yield self._owners[start]
            clash &= (1 << start) - 1


class _Allocator:
    def __init__(self, machine: MachineFunction, liveness: Liveness) -> None:
        self._machine = machine
        self._splitter = Splitter(machine.graph, liveness)
        reserved = FRAME_POINTER.first if machine.has_frame_pointer else None
        self._words = {
            number: _Word(liveness.ranges[number])
            for numbers in ALLOCATABLE.values()
            for number in numbers
            if number != reserved
        }
        # The first use of one of these costs a save and a restore.
        self._preserved = set() if machine.is_worker_entry else {each.first for each in PRESERVED}
        self._queue: list[tuple[int, int, Interval]] = []
        self._order = count()
        self._assigned: dict[Interval, None] = {}

    def run(self, uses: dict[Web, list[Use]]) -> list[Interval]:
        for web, own in uses.items():
            self._enqueue(self._splitter.start(web, own))
        while self._queue:
            interval = heapq.heappop(self._queue)[-1]
            choices = self._choices(interval)
            first = self._free_choice(interval, choices)
            if first is None:
                first = self._evict_for(interval, choices)
            if first is not None:
                self._assign(interval, first)
            elif interval.can_split:
                self._enqueue(self._splitter.split(interval))
            else:
                message = f"this needs more ${interval.web.file} registers than the tile has free"
                raise Unsupported(message, interval.uses[0].instruction.location)
        return list(self._assigned)

    def _enqueue(self, intervals: list[Interval]) -> None:
        frequency = self._machine.graph.frequency
        for interval in intervals:
            length = interval.points.bit_count()
            if interval.can_split:
                interval.weight = sum(frequency(use.block) for use in interval.uses)
                interval.weight /= length + _LENGTH_BIAS
            else:
                interval.weight = _UNSPLITTABLE * interval.words
            heapq.heappush(self._queue, (-length * interval.words, next(self._order), interval))

    def _choices(self, interval: Interval) -> list[int]:
        """Returns the first word of each register that the code does not need at the same time."""
        numbers = ALLOCATABLE[interval.web.file][:: interval.words]
        return [
            first
            for first in numbers
            if all(first + word in self._words for word in range(interval.words))
            and not any(word.fixed & points for word, points in self._lanes(interval, first))
        ]

    def _lanes(self, interval: Interval, first: int) -> Iterator[tuple[_Word, int]]:
        for lane, points in interval.ranges.items():
            yield self._words[first + lane - interval.first_lane], points

    def _free_choice(self, interval: Interval, choices: list[int]) -> int | None:
        free = [
            first
            for first in choices
            if not any(word.busy & points for word, points in self._lanes(interval, first))
        ]
        if len(free) < 2:
            return free[0] if free else None
        hints = self._hints(interval)
        if hinted := [first for first in free if first in hints]:
            return max(hinted, key=hints.__getitem__)
        free = [
            each for each in free if each not in self._preserved or self._words[each].busy
        ] or free
        if interval.web.file == "a" and interval.words == 1:
            # A word beside one that is in use all the while leaves another pair whole.
            beside = (each for each in free if not interval.points & ~self._words[each ^ 1].busy)
            if (first := next(beside, None)) is not None:
                return first
        if interval.web.file == "a":
            points = interval.points
            start, end = (points & -points).bit_length() - 1, points.bit_length()
            for margin in _MARGINS:
                around = span(max(start - margin, 0), end + margin)
                for first in free:
                    if not any(word.busy & around for word, _ in self._lanes(interval, first)):
                        return first
        # The lowest registers carry arguments, so they are kept for what is copied to them.
        scratch = [first for first in free if first not in self._preserved]
        return scratch[-1] if scratch and interval.web.file == "m" else free[0]

    def _hints(self, interval: Interval) -> dict[int, float]:
        """Returns what each register would save, by making a copy needless."""
        savings: dict[int, float] = defaultdict(float)
        for use in interval.uses:
            other = use.partner
            if isinstance(other, Use) and other.interval and other.interval.first_word is not None:
                other = other.interval.register(other.lanes)
            if isinstance(other, Register):
                first = other.first - (use.lanes.start - interval.first_lane)
                savings[first] += self._machine.graph.frequency(use.block)
        return savings

    def _evict_for(self, interval: Interval, choices: list[int]) -> int | None:
        best: tuple[float, int, dict[Interval, None]] | None = None
        for first in choices:
            victims: dict[Interval, None] = {}
            owners = (
                o for word, points in self._lanes(interval, first) for o in word.owners(points)
            )
            for owner in owners:
                if owner.weight >= (best[0] if best else interval.weight):
                    break
                victims[owner] = None
            else:
                best = max(victim.weight for victim in victims), first, victims
        if best is None:
            return None
        for victim in best[2]:
            assert victim.first_word is not None
            for word, points in self._lanes(victim, victim.first_word):
                word.release(points)
            victim.first_word = None
            del self._assigned[victim]
        self._enqueue(list(best[2]))
        return best[1]

    def _assign(self, interval: Interval, first: int) -> None:
        interval.first_word = first
        self._assigned[interval] = None
        for word, points in self._lanes(interval, first):
            word.take(points, interval)
