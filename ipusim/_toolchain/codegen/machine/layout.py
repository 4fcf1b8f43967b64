"""Puts the blocks in order, and turns what is left of the pseudo-instructions into real ones."""

from __future__ import annotations

from dataclasses import dataclass, field

from ipusim._toolchain.codegen.cfg import reverse_postorder
from ipusim._toolchain.codegen.ir import Block
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.machine_code import (
    LINK,
    MachineInstruction,
    Register,
    Symbolic,
    instruction,
    zero,
)

_OPPOSITES = {"brz": "brnz", "brnz": "brz", "brneg": "brpos", "brpos": "brneg"}
_LAST_INSTRUCTIONS = ("br", "exitz", "exitnz")


@dataclass
class Run:
    """Instructions that follow one label."""

    label: str
    code: list[MachineInstruction] = field(default_factory=list)
    is_loop: bool = False  # A loop branches back to the label.
    is_repeated: bool = False  # It is the body of the `rpt` that ends the run before it.


def lay_out(machine: MachineFunction, prefix: str) -> list[Run]:
    """Returns the function's code in order. Its labels start with `prefix`."""
    return _Layout(machine, prefix).runs


class _Layout:
    def __init__(self, machine: MachineFunction, prefix: str) -> None:
        self._prefix = prefix
        graph, entry = machine.graph, machine.function.blocks[0]
        for block in machine.function.blocks:
            block.successors = [_destination(each) for each in block.successors]
        # The successor that stays in the most loops comes next, so that a loop is in one piece.
        order = reverse_postorder(
            entry, lambda b: sorted(b.successors, key=graph.depth, reverse=True)
        )
        order.sort(key=lambda block: block is not entry and block.code[-1].op == "unreachable")
        self._labels = {block: f"{prefix}{index}" for index, block in enumerate(order)}
        self._count = len(order)
        self.runs: list[Run] = []
        for block, following in zip(order, [*order[1:], None], strict=True):
            is_loop = block in graph.loop_of and graph.loop_of[block].header is block
            self.runs.append(Run(self._labels[block], [], is_loop, block.code[-1].op == "endrpt"))
            for each in block.code[:-1]:
                self._add(each)
            self._end(block, following)

    def _new_label(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}"

    def _emit(
        self, like: MachineInstruction, mnemonic: str, *args: Register | Symbolic | int
    ) -> None:
        self.runs[-1].code.append(instruction(mnemonic, [], args, like.location))

    def _add(self, each: MachineInstruction) -> None:
        if each.op == "copy":
            self._copy(each, each.results[0], each.reads()[0])
        elif each.op in ("copy_if", "copy_unless"):
            (condition, source, target), after = each.reads(), self._new_label()
            self._emit(each, "brz" if each.op == "copy_if" else "brnz", condition, Symbolic(after))
            self._copy(each, target, source)
            self.runs.append(Run(after))
        elif each.op == "call_indirect":
            after = self._new_label()
            self.runs[-1].code.append(
                instruction("setzi", [LINK], [Symbolic(after)], each.location)
            )
            self._emit(each, "br", each.reads()[0])
            self.runs.append(Run(after))
        else:
            self.runs[-1].code.append(each)

    def _copy(self, like: MachineInstruction, target: Register, source: Register) -> None:
        code = self.runs[-1].code
        if (
            target.file == "a"
            and target.words == 1
            and code
            and _is_first_word(code[-1], target, source)
        ):
            code.pop()
            target, source = target.part(-1, 2), source.part(-1, 2)
        step = 2 if target.file == "a" and target.words > 1 else 1
        for word in range(0, target.words, step):
            mnemonic, nought = ("or64", zero("a", 2)) if step == 2 else ("or", 0)
            args = [source.part(word, step), nought]
            code.append(instruction(mnemonic, [target.part(word, step)], args, like.location))

    def _end(self, block: Block, following: Block | None) -> None:
        last, targets = block.code[-1], block.successors
        if last.op == "unreachable":
            self.runs.append(Run(stop := self._new_label()))
            self._emit(last, "trap", 0)
            self._emit(last, "bri", Symbolic(stop))
        elif last.op == "endrpt":
            self.runs.append(Run(self._new_label()))
        elif len(targets) == 2:
            if last.op in _OPPOSITES and targets[0] is following:
                targets = targets[::-1]
                last = instruction(_OPPOSITES[last.op], [], last.args, last.location)
            last.args[-1] = Symbolic(self._labels[targets[0]])
            self._add(last)
        elif last.op != "jump":
            self._add(last)
        if not targets or targets[-1] is following:
            return
        if targets[-1].code[0].op in _LAST_INSTRUCTIONS:
            self._add(targets[-1].code[0])
        else:
            self._emit(last, "bri", Symbolic(self._labels[targets[-1]]))


def _destination(block: Block) -> Block:
    """Passes over blocks that do nothing but jump."""
    seen = set()
    while len(block.code) == 1 and block.code[0].op == "jump" and block not in seen:
        seen.add(block)
        block = block.successors[0]
    return block


def _is_first_word(earlier: MachineInstruction, target: Register, source: Register) -> bool:
    """Whether an instruction copies the low word of the pair whose high word is copied next."""
    is_odd = target.first % 2 == 1 and source.first % 2 == 1 and source != zero("a")
    expected = [target.part(-1)], [source.part(-1), 0]
    return is_odd and earlier.op == "or" and (earlier.results, earlier.args) == expected
