"""Strength reduction: all addresses that move by one stride share one running offset.

A load or a store adds a base register, a delta register and an immediate, and may step its delta.
So each array keeps a fixed base, the offset is the delta of all, and one access steps it.

Where passes overlap, as in a stencil, popc keeps its pointer at the front of the window, and spends
an instruction on each negative offset, since an immediate has no sign. A base for each would be
quicker, but the cycles are to be those of the chip with popc's code, so that is done here too.
"""

from __future__ import annotations

from typing import NamedTuple

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.cfg import FlowGraph, Loop
from ipusim._toolchain.codegen.folding import COMPARISONS
from ipusim._toolchain.codegen.ir import Block, Function, Instruction, Value, Var, constant, literal
from ipusim._toolchain.codegen.loops.recurrences import Linear, Recurrences
from ipusim._toolchain.codegen.machine.addresses import LARGEST_INDEX, access_size, is_narrow_store
from ipusim._toolchain.codegen.types import I32


class _Access(NamedTuple):
    instruction: Instruction
    block: Block
    start: Linear
    size: int
    lag: int = 0  # How many bytes before `start` it really is.


def reduce_strides(function: Function, graph: FlowGraph) -> None:
    users = function.users()
    for loop in reversed(graph.loops):
        if len(loop.latches) != 1:
            continue
        recurrences = Recurrences(loop)
        by_stride: dict[object, tuple[Linear, list[_Access]]] = {}
        for block in loop.blocks:
            for instruction in block.instructions if graph.loop_of[block] is loop else ():
                size = access_size(instruction)
                address = recurrences.of(instruction.args[-1]) if size else None
                if address and not address.is_invariant:
                    step = address.step
                    _, accesses = by_stride.setdefault((step.key, step.offset), (step, []))
                    accesses.append(_Access(instruction, block, address.start, size))
        for step, accesses in by_stride.values():
            stride = _Stride(graph, recurrences, step, _from_window_fronts(accesses, step))
            stride.rewrite_accesses()
            stride.rewrite_final_values(users)
        recurrences.finish()


def _from_window_fronts(accesses: list[_Access], step: Linear) -> list[_Access]:
    """Returns the accesses, with those that an earlier pass has made moved on by whole steps."""
    if step.number is None or step.number < 0:
        return accesses
    moved = []
    for access in accesses:
        kind = access.start.key, access.instruction.op
        front = max(e.start.offset for e in accesses if (e.start.key, e.instruction.op) == kind)
        lag = (front - access.start.offset) // step.number * step.number
        moved.append(access._replace(start=access.start + lag, lag=lag))
    return moved


class _Stride:
    """The accesses of one loop that move by the same step, in the order that they run."""

    def __init__(
        self, graph: FlowGraph, recurrences: Recurrences, step: Linear, accesses: list[_Access]
    ) -> None:
        self._recurrences, self._step = recurrences, step
        self._loop: Loop = recurrences.loop
        self._stepper = self._choose_stepper(graph, accesses)
        self._accesses = self._as_seen(accesses, self._stepper)
        self._bases = self._choose_bases()
        # The offset may as well be the pointer that the loop tests, or else its only pointer.
        self._tested = self._tested_pointer()
        self._origin = self._bases[0] if len(self._bases) == 1 else Linear(I32, {})
        if self._tested:
            self._origin = self._tested[1]
        self._offset, self._next = Var(I32), Var(I32)

    def _as_seen(self, accesses: list[_Access], stepper: int | None) -> list[_Access]:
        """Returns the accesses, with those after the stepping one relative to the new offset."""
        if stepper is None:
            return accesses
        later = [each._replace(start=each.start - self._step) for each in accesses[stepper + 1 :]]
        return accesses[: stepper + 1] + later

    def _choose_stepper(self, graph: FlowGraph, accesses: list[_Access]) -> int | None:
        """Finds the last access that runs on each pass and needs no immediate."""
        for index in reversed(range(len(accesses))):
            candidate = accesses[index]
            always_runs = graph.dominates(candidate.block, self._loop.latches[0])
            if always_runs and not candidate.lag and not is_narrow_store(candidate.instruction):
                seen = self._as_seen(accesses, index)
                alike = [
                    each.start.offset for each in seen if each.start.key == candidate.start.key
                ]
                if candidate.start.offset == min(alike):
                    return index
            if self._step.number is None:
                break
        return None

    def _tested_pointer(self) -> tuple[Instruction, Linear] | None:
        """Finds the latch's comparison of a value that moves as these do, and where that starts."""
        latch = self._loop.latches[0]
        test = latch.instructions[-2] if len(latch.instructions) > 1 else None
        if test and test.op in COMPARISONS and latch.terminator.args == test.results:
            moving = self._recurrences.of(test.args[0])
            if moving and (moving.step - self._step).number == 0:
                return test, moving.start - self._step
        return None

    def _choose_bases(self) -> list[Linear]:
        bases: list[Linear] = []
        for access in sorted(self._accesses, key=lambda each: each.start.offset):
            if not any(_reaches(base, access) for base in bases):
                bases.append(access.start)
        return bases

    def rewrite_accesses(self) -> None:
        loop, setup = self._loop, self._recurrences.builder
        phi = Instruction("phi", [self._offset], [self._origin.emit(setup), self._next])
        phi.sources = [loop.preheader, loop.latches[0]]
        loop.header.instructions.insert(0, phi)
        advance = Instruction("add", [self._next], [self._offset, self._step.emit(setup)])
        registers = [(base - self._origin).emit(setup) for base in self._bases]
        offset = self._offset
        for index, access in enumerate(self._accesses):
            chosen = next(i for i, base in enumerate(self._bases) if _reaches(base, access))
            builder = Builder(access.instruction.location)
            # The additions are not folded, so that each is a part of the addressing mode.
            pointer: Value = offset
            if access.lag:
                pointer = builder.append("add", [I32], [offset, constant(I32, -access.lag)]).result
            if literal(registers[chosen]) != 0:
                pointer = builder.append("add", [I32], [registers[chosen], pointer]).result
            immediate = constant(I32, access.start.offset - self._bases[chosen].offset)
            if immediate.bits or not is_narrow_store(access.instruction):
                pointer = builder.append("add", [I32], [pointer, immediate]).result
            access.instruction.args[-1] = pointer
            builder.instructions.append(access.instruction)
            if index == self._stepper:
                builder.instructions.append(advance)
                offset = self._next
            position = access.block.instructions.index(access.instruction)
            access.block.instructions[position : position + 1] = builder.instructions
        if self._stepper is None:
            advance.location = loop.latches[0].terminator.location
            loop.latches[0].instructions.insert(-2 if self._tested else -1, advance)
        if self._tested:
            self._tested[0].args[0] = self._next

    def rewrite_final_values(self, users: dict[Value, list[Instruction]]) -> None:
        """Computes after the loop the pointers that only later code needs."""
        exits = list(self._loop.exits())
        if [source for source, _ in exits] != self._loop.latches:
            return
        exit = exits[0][1]
        inside = {each for block in self._loop.blocks for each in block.instructions}
        for phi in self._loop.header.phis():
            for value in (phi.result, *phi.args):
                later = [user for user in users.get(value, ()) if user not in inside]
                is_own = later and value in self._recurrences.varying
                recurrence = self._recurrences.of(value) if is_own else None
                if recurrence and (recurrence.step - self._step).number == 0:
                    rest = recurrence.start - self._origin - self._step
                    fixed = rest.emit(self._recurrences.builder)
                    builder = Builder(exit.terminator.location)
                    final = builder.op("add", self._next, fixed)
                    exit.instructions[:0] = builder.instructions
                    for user in later:
                        user.args = [final if each is value else each for each in user.args]


def _reaches(base: Linear, access: _Access) -> bool:
    index, rest = divmod(access.start.offset - base.offset, access.size)
    return base.key == access.start.key and not rest and 0 <= index <= LARGEST_INDEX
