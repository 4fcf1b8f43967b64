"""Writes the allocation into the code: registers, and the loads and stores of split webs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from ipusim._toolchain.codegen.cfg import Loop
from ipusim._toolchain.codegen.ir import Block
from ipusim._toolchain.codegen.machine.coalesce import Web
from ipusim._toolchain.codegen.machine.function import Bits, MachineFunction
from ipusim._toolchain.codegen.machine.intervals import Interval, Use
from ipusim._toolchain.codegen.machine.liveness import Liveness
from ipusim._toolchain.codegen.machine_code import (
    Location,
    MachineInstruction,
    Register,
    Slot,
    instruction,
)


def rewrite(machine: MachineFunction, liveness: Liveness, intervals: list[Interval]) -> None:
    spills = _Spills(machine, liveness)
    renamed: dict[MachineInstruction, dict[object, Register]] = defaultdict(dict)
    for interval in intervals:
        for use in interval.uses:
            renamed[use.instruction][use.register] = interval.register(use.lanes)
        if isinstance(interval.region, Loop):
            spills.around_loop(interval, interval.region)
        elif interval.region:
            spills.around_uses(interval, interval.region)
    for block, positions in liveness.positions.items():
        code = []
        for position, each in zip(positions, block.code, strict=True):
            registers = renamed.get(each, {})
            each.results = [registers.get(result, result) for result in each.results]
            each.args = [registers.get(a, a) if isinstance(a, Register) else a for a in each.args]
            code += spills.stores.get(position, []) + spills.loads.get(position, [])
            code += spills.last.get(position, [])
            if each.op != "copy" or each.args != each.results:
                code.append(each)
        block.code = code


class _Spills:
    """What must come before each instruction: first stores, then loads, and then the rest."""

    def __init__(self, machine: MachineFunction, liveness: Liveness) -> None:
        self._machine, self._positions = machine, liveness.positions
        self.stores: dict[int, list[MachineInstruction]] = defaultdict(list)
        self.loads: dict[int, list[MachineInstruction]] = defaultdict(list)
        self.last: dict[int, list[MachineInstruction]] = defaultdict(list)
        self._occupied: dict[Slot, int] = {}

    def around_loop(self, interval: Interval, loop: Loop) -> None:
        def live_into(block: Block, lanes: Iterable[int]) -> list[int]:
            point = 2 * self._positions[block].start
            return [lane for lane in lanes if interval.web.ranges[lane] >> point & 1]

        location = loop.preheader.code[-1].location
        wanted = live_into(loop.header, interval.ranges)
        self.loads[self._positions[loop.preheader][-1]] += self._move(
            "ld", interval, wanted, location
        )
        written = {lane for use in interval.uses if use.is_write for lane in use.lanes}
        for source, exit in loop.exits():
            code = self._move("st", interval, live_into(exit, written), source.code[-1].location)
            self.stores[self._positions[exit].start] += code

    def around_uses(self, interval: Interval, block: Block) -> None:
        seen: set[int] = set()
        last_writes: dict[int, Use] = {}
        ends: dict[int, int] = {}
        for use in interval.uses:
            if not use.is_write:
                wanted = [lane for lane in use.lanes if lane not in seen]
                self.loads[use.position] += self._move(
                    "ld", interval, wanted, use.instruction.location
                )
            seen.update(use.lanes)
            ends.update(dict.fromkeys(use.lanes, 2 * use.position + 1 + use.is_write))
            last_writes.update(dict.fromkeys(use.lanes, use) if use.is_write else {})
        for use in dict.fromkeys(last_writes.values()):
            if use.position == self._positions[block][-1]:
                self._store_countdown(interval, use)
                continue
            ranges = interval.web.ranges
            lanes = [n for n in use.lanes if last_writes[n] is use and ranges[n] >> ends[n] & 1]
            code = self._move("st", interval, lanes, use.instruction.location)
            self.stores[use.position + 1] += code

    def _store_countdown(self, interval: Interval, use: Use) -> None:
        """Nothing can follow a `brnzdec`, so what it will leave is stored beforehand."""
        counter, location = interval.register(use.lanes), use.instruction.location
        down, up = (instruction("add", [counter], [counter, step], location) for step in (-1, 1))
        self.last[use.position] += [down, *self._move("st", interval, use.lanes, location), up]

    def _move(
        self, op: str, interval: Interval, lanes: Iterable[int], location: Location | None
    ) -> list[MachineInstruction]:
        web, pending, code = interval.web, set(lanes), []
        if web.constant is not None and pending:
            whole = interval.register(range(len(web.ranges)))
            if isinstance(web.constant, Bits) and web.file == "a" and self._is_aux_bound(interval):
                slot = self._constant_slot(web.constant)
                return self._machine.move_to_or_from_frame(op, whole, slot, 0, location)
            return self._machine.materialise(web.constant, whole, location)
        while pending:
            lane = min(pending)
            run = range(lane, lane + (2 if lane % 2 == 0 and lane + 1 in pending else 1))
            pending.difference_update(run)
            register, slot = interval.register(run), self._slot_of(web)
            code += self._machine.move_to_or_from_frame(op, register, slot, 4 * lane, location)
        return code

    def _is_aux_bound(self, interval: Interval) -> bool:
        """Whether a piece lies in a block of a loop whose main pipeline has turns to spare."""
        block = interval.region
        if not isinstance(block, Block) or not self._machine.graph.depth(block):
            return False
        pipelines = [each.form.pipeline for each in block.code if each.form]
        return pipelines.count("aux") > pipelines.count("main")

    def _constant_slot(self, value: Bits) -> Slot:
        slots, size = self._machine.constant_slots, 4 * len(value.words)
        if value not in slots:
            slots[value] = self._machine.new_slot(size, min(size, 8))
        return slots[value]

    def _slot_of(self, web: Web) -> Slot:
        """Webs that are never live together share a slot."""
        if web.slot is None:
            size, points = 4 * len(web.ranges), reduce(or_, web.ranges)
            free = (s for s, busy in self._occupied.items() if s.size == size and not busy & points)
            web.slot = next(free, None) or self._machine.new_slot(size, min(size, 8))
            self._occupied[web.slot] = self._occupied.get(web.slot, 0) | points
        return web.slot
