"""Joins the two ends of each copy into one web, where their live ranges allow, hottest first."""

from __future__ import annotations

from dataclasses import dataclass, field

from ipusim._toolchain.codegen.ir import Block
from ipusim._toolchain.codegen.machine.function import MachineFunction, Rematerialisable
from ipusim._toolchain.codegen.machine.liveness import Liveness, span
from ipusim._toolchain.codegen.machine_code import Register, Slot


@dataclass(eq=False)
class Web:
    """Virtual registers that share a place, which has a lane for each of its words."""

    file: str
    ranges: list[int]  # Where each lane is live.
    members: list[int]  # The virtual words that lie in it.
    constant: Rematerialisable | None = None
    slot: Slot | None = None  # Where it is kept while it has no register.
    # Two words that a copy joins, and the points at which both are live with the same value.
    equalities: list[tuple[int, int, int]] = field(default_factory=list)


class Webs:
    """The web and the lane of each virtual word."""

    def __init__(self, machine: MachineFunction, liveness: Liveness) -> None:
        self._liveness = liveness
        self.place: dict[int, tuple[Web, int]] = {}
        for register in machine.registers:
            constant = machine.constants.get(register)
            ranges = [liveness.ranges[n] if constant is None else -1 for n in register.numbers]
            web = Web(register.file, ranges, list(register.numbers), constant)
            self.place.update((word, (web, lane)) for lane, word in enumerate(register.numbers))
        copies = []
        for block in sorted(machine.function.blocks, key=machine.graph.depth, reverse=True):
            for index, instruction in enumerate(block.code):
                if instruction.op == "copy":
                    ends = instruction.results[0], instruction.reads()[0]
                    if all(each.is_virtual for each in ends):
                        copies.append(ends)
                        self._note_equalities(block, index, *ends)
        for target, source in copies:
            self._join(target.first, source.first)

    def are_same(self, first: Register, second: Register) -> bool:
        return first.is_virtual and self.place[first.first] == self.place.get(second.first)

    def _note_equalities(
        self, block: Block, index: int, target: Register, source: Register
    ) -> None:
        ranges, start = self._liveness.ranges, self._liveness.positions[block].start
        for words in zip(target.numbers, source.numbers, strict=True):
            if both := ranges[words[0]] & ranges[words[1]]:
                end = index + 1
                while end < len(block.code) and not any(
                    word in each.numbers for each in block.code[end].results for word in words
                ):
                    end += 1
                last = 2 * (start + end) - (end == len(block.code) or bool(block.code[end].early))
                equality = (*words, both & span(2 * (start + index) + 1, last))
                self.place[words[0]][0].equalities.append(equality)

    def _join(self, first: int, second: int) -> None:
        pairs = sorted((self.place[first], self.place[second]), key=lambda p: _size(p[0]))
        (small, small_lane), (large, large_lane) = pairs
        offset = large_lane - small_lane
        if small is large or small.constant or large.constant or offset % len(small.ranges):
            return
        for lane, points in enumerate(small.ranges):
            if clash := points & large.ranges[offset + lane]:
                ends = {(small, lane), (large, offset + lane)}
                for one, other, harmless in small.equalities + large.equalities:
                    if {self.place[one], self.place[other]} == ends:
                        clash &= ~harmless
                if clash:
                    return
        for lane, points in enumerate(small.ranges):
            large.ranges[offset + lane] |= points
        for word in small.members:
            self.place[word] = large, offset + self.place[word][1]
        large.members += small.members
        large.equalities += small.equalities


def _size(web: Web) -> tuple[int, int]:
    return len(web.ranges), len(web.members)
