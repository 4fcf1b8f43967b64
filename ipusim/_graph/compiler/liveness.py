"""Finds when each block holds something that will be needed.

Steps are numbered in the order in which they are written, with each call written out. A variable
that can be read before it is written keeps its value between runs, so it is always live. Any other
is live from a write until the last read that may see it, and through any loop that this read is in.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipusim._control import steps
from ipusim._graph.compiler.allocation import ALWAYS
from ipusim._graph.compiler.storage import Storage
from ipusim._graph.ir.runs import NOTHING, OFFSET_BITS, Runs, firsts, integers


@dataclass(eq=False)
class Effects:
    """Lists the bytes of variables that a step reads and then writes, and the buffers it uses."""

    reads: Runs = NOTHING
    writes: Runs = NOTHING
    buffers: Sequence[int] = ()

    def __post_init__(self) -> None:
        # A copy may have a million intervals that together are one variable.
        self.reads, self.writes = self.reads.union(), self.writes.union()


@dataclass
class _Span:
    first: int
    last: int = -1


class _Use(NamedTuple):
    position: int
    branch: _Span  # The span ends with the last step that this one dominates.
    loops: tuple[_Span, ...]  # The outermost loop comes first.
    writes: bool
    part: Runs | int  # This is some of the variable's bytes, or its size if all are used.


def find_lifetimes(
    storage: Storage,
    programs: Sequence[steps.ControlStep],
    effects: Mapping[steps.ControlStep, Sequence[Effects]],
    always: Iterable[int],
    results: Runs,
) -> list[int]:
    """Returns each block's lifetime, given that `results` are read after every program.

    It also sets each step's `position`.
    """
    ending = steps.ControlStep()
    walk = _Walk(storage, {**effects, ending: [Effects(reads=results)]}, always)
    for program in programs:
        walk.program(steps.SequenceStep([program, ending]))
    return [lifetime or ALWAYS for lifetime in walk.lifetimes]


class _Walk:
    def __init__(
        self,
        storage: Storage,
        effects: Mapping[steps.ControlStep, Sequence[Effects]],
        always: Iterable[int],
    ) -> None:
        self._storage, self._effects = storage, effects
        self.lifetimes = [0] * len(storage.names)
        self._transient = np.ones(len(storage.variables), bool)
        for block in always:
            self.lifetimes[block], self._transient[block] = ALWAYS, False
        self._sizes = integers([variable.size for variable in storage.variables])
        self._position = 0
        self._uses: dict[int, list[_Use]] = {}
        self._summaries: dict[Effects, list[tuple[int, bool, Runs | int]]] = {}

    def program(self, step: steps.ControlStep) -> None:
        """Extends the lifetimes by the uses in one control program."""
        self._uses = {}
        self._branch(step, ())
        for block, uses in self._uses.items():
            self.lifetimes[block] |= _lifetime(uses) if _written_before_read(uses) else ALWAYS

    def _branch(self, step: steps.ControlStep, loops: tuple[_Span, ...]) -> None:
        branch = _Span(self._position)
        self._visit(step, branch, loops)
        branch.last = self._position - 1

    def _visit(self, step: steps.ControlStep, branch: _Span, loops: tuple[_Span, ...]) -> None:
        if step.position < 0:
            step.position = self._position
        if isinstance(step, steps.SequenceStep | steps.CallStep):
            for child in steps.children(step):
                self._visit(child, branch, loops)
        elif isinstance(step, steps.RepeatStep | steps.WhileStep):
            loops = (*loops, _Span(self._position))
            if isinstance(step, steps.WhileStep):
                self._visit(step.before, branch, loops)
                self._record(step, branch, loops)
            if isinstance(step, steps.RepeatStep) and step.count:
                self._visit(step.body, branch, loops)
            else:
                self._branch(step.body, loops)
            loops[-1].last = self._position - 1
        else:
            self._record(step, branch, loops)
            for child in steps.children(step):
                self._branch(child, loops)

    def _record(self, step: steps.ControlStep, branch: _Span, loops: tuple[_Span, ...]) -> None:
        for effects in self._effects.get(step, ()):
            for block in effects.buffers:
                self.lifetimes[block] |= 1 << self._position
            if effects not in self._summaries:
                self._summaries[effects] = [
                    *self._by_variable(effects.reads, False),
                    *self._by_variable(effects.writes, True),
                ]
            for block, writes, part in self._summaries[effects]:
                use = _Use(self._position, branch, loops, writes, part)
                self._uses.setdefault(block, []).append(use)
        self._position += 1

    def _by_variable(self, runs: Runs, writes: bool) -> list[tuple[int, bool, Runs | int]]:
        if not len(runs.starts):
            return []
        runs = runs.where(self._transient[runs.starts >> OFFSET_BITS])
        blocks = runs.starts >> OFFSET_BITS
        heads = np.flatnonzero(firsts(blocks))
        whole = np.where(runs.sizes == self._sizes[blocks], runs.sizes, 0)[heads]
        bounds = [*heads.tolist(), len(blocks)]
        return [
            (block, writes, size or runs.where(slice(bounds[i], bounds[i + 1])))
            for i, (block, size) in enumerate(
                zip(blocks[heads].tolist(), whole.tolist(), strict=True)
            )
        ]


def _written_before_read(uses: Sequence[_Use]) -> bool:
    """Returns whether every read is of bytes that have been written on every path to it."""
    # Each open branch has its writes here, the outermost first.
    written: list[tuple[_Span, list[Runs]]] = []
    whole_until = -1
    for use in uses:
        if use.position <= whole_until:
            continue
        while written and written[-1][0].last < use.position:
            written.pop()
        if use.writes and isinstance(use.part, int):
            whole_until = use.branch.last
        elif use.writes and isinstance(use.part, Runs):
            if not written or written[-1][0] is not use.branch:
                written.append((use.branch, []))
            written[-1][1].append(use.part)
        elif not written:
            return False
        else:
            for _, parts in written:
                parts[:] = [Runs.joined(parts).union()]
            if not _covers(Runs.joined([parts[0] for _, parts in written]).union(), use.part):
                return False
    return True


def _covers(written: Runs, read: Runs | int) -> bool:
    if isinstance(read, int):
        return int(written.sizes.sum()) == read
    holder = np.searchsorted(written.starts, read.starts, "right") - 1
    return bool(((holder >= 0) & (read.ends <= written.ends[holder])).all())


def _lifetime(uses: Sequence[_Use]) -> int:
    """Returns the live ranges as a mask. Each begins at a whole write that dominates its uses."""
    lifetime, last = 0, None
    for use in reversed(uses):
        last = last or use
        closes = use.writes and isinstance(use.part, int) and use.branch.last >= last.position
        if closes or use is uses[0]:
            loops = (loop.last for loop in last.loops if loop.first > use.position)
            lifetime |= (2 << next(loops, last.position)) - (1 << use.position)
            last = None
    return lifetime
