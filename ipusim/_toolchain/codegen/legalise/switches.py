"""Turns each `switch` into a binary search."""

from __future__ import annotations

from collections.abc import Sequence

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import Block, Function, Value

# Up to this many cases are tested in turn.
_LINEAR_CASES = 3


def lower_switches(function: Function) -> None:
    for block in list(function.blocks):
        if block.terminator.op == "switch":
            _Search(function, block).lower()


class _Search:
    def __init__(self, function: Function, block: Block) -> None:
        self._function, self._block = function, block
        self._switch = block.instructions.pop()
        self._default = block.successors[0]
        self._tests: list[Block] = []

    def lower(self) -> None:
        targets = self._block.successors
        cases = zip(self._switch.args[1:], targets[1:], strict=True)
        wanted = [case for case in cases if case[1] is not self._default]
        self._test(self._block, sorted(wanted, key=lambda case: mask_of(case[0])))
        for target in dict.fromkeys(targets):
            sources = [test for test in self._tests if target in test.successors]
            for phi in target.phis():
                index = phi.sources.index(self._block)
                phi.sources[index : index + 1] = sources
                phi.args[index : index + 1] = [phi.args[index]] * len(sources)

    def _test(self, block: Block, cases: Sequence[tuple[Value, Block]]) -> None:
        self._tests.append(block)
        builder, value = Builder(self._switch.location), self._switch.args[0]
        if not cases:
            builder.append("jump", [], [])
            block.successors = [self._default]
        elif len(cases) <= _LINEAR_CASES:
            builder.append("branch", [], [builder.compare("eq", value, cases[0][0])])
            block.successors = [cases[0][1], self._search(cases[1:])]
        else:
            middle = len(cases) // 2
            builder.append("branch", [], [builder.compare("ult", value, cases[middle][0])])
            block.successors = [self._search(cases[:middle]), self._search(cases[middle:])]
        block.instructions += builder.instructions

    def _search(self, cases: Sequence[tuple[Value, Block]]) -> Block:
        if not cases:
            return self._default
        self._function.blocks.append(block := Block())
        self._test(block, cases)
        return block
