"""Instruction selection: gives each block its `code`, over virtual registers.

A phi becomes a copy to a register of its own at the end of each predecessor, and a copy from that
at the head of its block, so that copies on one edge cannot disturb each other or another edge.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from ipusim._toolchain.codegen.cfg import FlowGraph
from ipusim._toolchain.codegen.folding import COMPARISONS, mask_of
from ipusim._toolchain.codegen.ir import (
    Block,
    Const,
    Function,
    Instruction,
    Unsupported,
    Value,
    Var,
    constant,
    literal,
    operands_if,
)
from ipusim._toolchain.codegen.machine.builtins import (
    low_half,
    select_builtin,
    select_inline_assembly,
)
from ipusim._toolchain.codegen.machine.convention import (
    receive_parameters,
    select_call,
    select_return,
)
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.machine.overlap import can_overlap, overlap
from ipusim._toolchain.codegen.machine.values import Values, words_of
from ipusim._toolchain.codegen.machine_code import (
    MZERO,
    STACK_POINTER,
    InSlot,
    MachineInstruction,
    Operand,
    Register,
    find_form,
)
from ipusim._toolchain.codegen.types import F16, I32

_MNEMONICS = {name: name for name in ("add", "sub", "mul", "and", "andc", "or", "xor", "shl")}
_MNEMONICS |= {"lshr": "shr", "ashr": "shrs", "smin": "min", "smax": "max"}
_MNEMONICS |= {"eq": "cmpeq", "ne": "cmpne", "ult": "cmpult", "slt": "cmpslt"}
_UNARY = {"ctpop": "popc", "ctlz": "clz", "not": "not"}
_COMPLEMENTS = {"and": "andc", "andc": "and"}
_ONES = I32.ones


def select(
    function: Function, graph: FlowGraph, architecture: str, repeated: Collection[Block]
) -> MachineFunction:
    """`repeated` holds the one-block counted loops that are to use `rpt`."""
    machine = MachineFunction(function, graph)
    _Selector(machine, architecture, repeated).run()
    return machine


class _Selector(Values):
    def __init__(
        self, machine: MachineFunction, architecture: str, repeated: Collection[Block]
    ) -> None:
        super().__init__(machine)
        self._architecture, self._repeated = architecture, repeated
        self._users = machine.function.users()
        self._incoming: dict[Instruction, Register] = {}
        self._overlapped: list[tuple[Block, Block]] = []
        self._block = Block()
        self._rules: dict[str, Callable[[Instruction], None]] = {
            **dict.fromkeys(_MNEMONICS, self._binary),
            **dict.fromkeys(_UNARY, self._unary),
            **dict.fromkeys(("ule", "sle"), self._less_or_equal),
            **dict.fromkeys(("load_at", "load_step", "store_at", "store_step"), self._access),
            **dict.fromkeys(("bitcast", "counter"), self._copy),
            **dict.fromkeys(("alloca", "stacksave", "stackrestore"), self._move_stack),
            **dict.fromkeys(("jump", "branch", "countdown", "unreachable"), self._terminator),
            "extend": self._extend,
            "select": self._select,
            "combine": self._combine,
            "half_lane": self._half_lane,
            "pack_halves": self._pack_halves,
            "phi": lambda phi: self.move(self.register(phi.result), self._incoming_of(phi)),
            "trap": lambda each: self._trap(),
            "call": lambda each: select_call(self, each),
            "ret": lambda each: select_return(self, each),
            "asm": lambda each: select_inline_assembly(self, each),
        }

    def run(self) -> None:
        function = self.machine.function
        for block in reversed(function.blocks):
            self._block, pieces = block, []
            for instruction in reversed(block.instructions):
                if instruction.has_effect or any(map(self.is_wanted, instruction.results)):
                    pieces.append(self._code_for(instruction))
            block.code = [each for piece in reversed(pieces) for each in piece]
        for preheader, body in self._overlapped:
            overlap(preheader, body)
        self.code, self.location = [], function.location
        receive_parameters(self)
        function.blocks[0].code[:0] = self.code

    def _code_for(self, instruction: Instruction) -> list[MachineInstruction]:
        self.code, self.location = [], instruction.location
        if instruction.op in self._rules:
            self._rules[instruction.op](instruction)
        elif instruction.op.startswith("ipu."):
            select_builtin(self, instruction, self._architecture)
        else:
            raise Unsupported(f"the operation '{instruction.op}' is not supported", self.location)
        return self.code

    def _copy(self, instruction: Instruction) -> None:
        self.copy(self.register(instruction.result), instruction.args[0])

    def _trap(self) -> None:
        self.emit("trap", [], 0)

    def _unary(self, instruction: Instruction) -> None:
        result = self.register(instruction.result)
        mnemonic = _UNARY[instruction.op] + ("64" if result.words == 2 else "")
        self.emit(mnemonic, [result], self.register(instruction.args[0]))

    def _binary(self, instruction: Instruction) -> None:
        self._calculate(instruction.op, self.register(instruction.result), *instruction.args)

    def _calculate(self, op: str, result: Register, first: Value, second: Value) -> None:
        mnemonic = _MNEMONICS[op] + ("64" if result.words == 2 else "")
        if op == "sub" and (number := self._fitting(mnemonic, result, first, 0)) is not None:
            self.emit(mnemonic, [result], number, self.register(second))
            return
        source = self.register(first)
        if (number := self._fitting(mnemonic, result, second, 1)) is not None:
            self.emit(mnemonic, [result], source, number)
            return
        word = words_of(second)[0] if isinstance(second, Const) and not second.symbol else None
        other = _COMPLEMENTS.get(mnemonic)
        if word is not None and other and find_form(other, [result], [source, word ^ _ONES]):
            self.emit(other, [result], source, word ^ _ONES)
        elif (op, word, result.file) == ("and", 0xFFFF, "m"):
            self.emit("sort4x16lo", [result], source, MZERO)
        elif (op, word) == ("xor", _ONES):
            self.emit("xnor", [result], source, MZERO)
        else:
            self.emit(mnemonic, [result], source, self.register(second))

    def _fitting(self, mnemonic: str, result: Register, value: Value, index: int) -> int | None:
        """Returns a constant as the instruction's immediate holds it, if it can."""
        if isinstance(value, Const) and not value.symbol and result.words == 1:
            for number in (words_of(value)[0], value.signed if value.type is I32 else -1 << 32):
                args: list[Operand] = [result, result]
                args[index] = number
                if find_form(mnemonic, [result], args):
                    return number
        return None

    def _less_or_equal(self, instruction: Instruction) -> None:
        first, second = instruction.args
        greater = self.temporary(I32)
        self._calculate(f"{instruction.op[0]}lt", greater, second, first)
        self.emit("cmpeq", [self.register(instruction.result)], greater, 0)

    def _extend(self, instruction: Instruction) -> None:
        raised, count = self.temporary(I32), 32 - mask_of(instruction.args[1])
        self.emit("shl", [raised], self.register(instruction.args[0]), count)
        self.emit("shrs", [self.register(instruction.result)], raised, count)

    def _test(self, condition: Value) -> tuple[Register, bool]:
        """Returns a register, and the truth of the condition if that register is not zero."""
        test = condition.definition if isinstance(condition, Var) else None
        if test and test.op == "xor" and literal(test.args[1]) == 1:
            register, truth = self._test(test.args[0])
            return register, not truth
        if not test or test.op not in COMPARISONS:
            return self.register(condition), True
        first, second = test.args
        if test.op in ("eq", "ne") and literal(second) == 0:
            return self.register(first), test.op == "ne"
        opposite = _cheaper_opposite(test.op, first, second)
        if opposite and len(self._users[test.result]) == 1 and test in self._block.instructions:
            self._calculate(opposite[0], register := self.temporary(I32), *opposite[1:])
            return register, False
        return self.register(condition), True

    def _select(self, instruction: Instruction) -> None:
        condition, chosen, other = instruction.args
        register, truth = self._test(condition)
        result = self.register(instruction.result)
        if result.file == "m" and result.words == 1:
            if not truth:
                chosen, other = other, chosen
            self.copy(result, other)
            self.emit("movz", [result], result, register, self.register(chosen))
        else:
            self.copy(result, other)
            op = "copy_if" if truth else "copy_unless"
            self.pseudo(op, [result], register, self.register(chosen), result)

    def _combine(self, instruction: Instruction) -> None:
        result = self.register(instruction.result)
        for index, part in enumerate(instruction.args):
            self.copy(result.part(index * part.type.words, part.type.words), part)

    def _half_lane(self, instruction: Instruction) -> None:
        pair = self.register(instruction.args[0])
        mnemonic = "sort4x16hi" if mask_of(instruction.args[1]) else "sort4x16lo"
        self.emit(mnemonic, [self.register(instruction.result)], pair, pair)

    def _pack_halves(self, instruction: Instruction) -> None:
        low, high = instruction.args
        mnemonic, sources = "sort4x16lo", [low_half(low), low_half(high)]
        first, second = operands_if(low, "half_lane"), operands_if(high, "half_lane")
        if second and mask_of(second[1]) and sources[0] is low:
            mnemonic, sources = "sort4x16hi", [first[0] if first else low, second[0]]
        elif first and mask_of(first[1]):
            mnemonic, sources[0] = "roll16", first[0]
        self.emit(mnemonic, [self.register(instruction.result)], *map(self.register, sources))

    def _access(self, instruction: Instruction) -> None:
        size, is_load = instruction.align, instruction.op.startswith("load")
        data = self.register((instruction.results if is_load else instruction.args)[0])
        if size >= 4:
            mnemonic = f"{'ld' if is_load else 'st'}{8 * size}"
        elif instruction.result.type is F16:
            mnemonic = "ldb16"
        else:
            mnemonic = f"ld{'s' if 'signed' in instruction.flags else 'z'}{8 * size}"
        results, stored = ([data], []) if is_load else ([], [data])
        base, delta, last = instruction.args[-3:]
        address: list[Operand]
        if instruction.op.endswith("step"):
            mnemonic += "step"
            self.copy(pointer := self.register(instruction.results[-1]), delta)
            is_short = isinstance(last, Const) and -128 <= last.signed < 128
            stride = last.signed if isinstance(last, Const) and is_short else self.register(last)
            results, address = [*results, pointer], [self.register(base), pointer, stride]
        else:
            address = self._indexed(base, delta, last, size)
        if not find_form(mnemonic, results, [*stored, *address]):
            # A store from $m has room for two registers only, and one of these is $mzero.
            mnemonic = mnemonic.replace("st32", "stm32")
            del address[0 if address[0] == MZERO else 1]
        made = self.emit(mnemonic, results, *stored, *address)
        made.is_volatile = "volatile" in instruction.flags

    def _indexed(self, base: Value, delta: Value, index: Value, size: int) -> list[Operand]:
        number, slot = literal(index), self.variables.get(base)
        if number is None:
            return [self.register(base), self.register(delta), self.register(index)]
        if slot and slot.is_near and slot.align >= size and number * size <= slot.size:
            return [
                self.machine.frame_base,
                self.register(delta),
                InSlot(slot, number * size, size),
            ]
        return [self.register(base), self.register(delta), number]

    def _move_stack(self, instruction: Instruction) -> None:
        if instruction.op == "stacksave":
            self.emit("or", [self.register(instruction.result)], STACK_POINTER, 0)
        elif instruction.op == "stackrestore":
            self.emit("or", [STACK_POINTER], self.register(instruction.args[0]), 0)
        else:
            size = self.temporary(I32)
            self._calculate("add", size, instruction.args[0], constant(I32, 7))
            self.emit("andc", [size], size, 7)
            self.emit("sub", [STACK_POINTER], STACK_POINTER, size)
            self.pseudo("check_stack", [self.temporary(I32)], STACK_POINTER)
            above = InSlot(self.machine.above_outgoing)
            self.emit("add", [self.register(instruction.result)], STACK_POINTER, above)

    def _incoming_of(self, phi: Instruction) -> Register:
        if phi not in self._incoming:
            self._incoming[phi] = self.temporary(phi.result.type)
        return self._incoming[phi]

    def _terminator(self, instruction: Instruction) -> None:
        block, op = self._block, instruction.op
        if op == "branch":
            branch, tested = self._condition(instruction.args[0])
        for successor in block.successors:
            for phi in successor.phis():
                self.copy(self._incoming_of(phi), phi.args[phi.sources.index(block)])
        if op == "branch":
            self.emit(branch, [], tested, 0)
        elif op == "countdown" and block in self._repeated:
            self.pseudo("endrpt", [])
        elif op == "countdown":
            counter = self.register(instruction.args[0])
            self.emit("brnzdec", [counter], counter, 0)
        elif op == "jump" and block.successors[0] in self._repeated:
            self._repeat(block.successors[0])
        else:
            self.pseudo(op, [])

    def _repeat(self, body: Block) -> None:
        counts = operands_if(body.terminator.args[0], "counter")
        assert counts
        one_fewer, passes = counts
        if can_overlap(body):
            self._overlapped.append((self._block, body))
            passes = one_fewer
        number = literal(passes)
        self.emit("rpt", [], number if number and number < 4096 else self.register(passes), 0)

    def _condition(self, condition: Value) -> tuple[str, Register]:
        """Returns the branch that is taken if the condition holds, and its register."""
        for op, bound in (("slt", _ONES), ("sle", 0)):
            if (args := operands_if(condition, op)) and literal(args[0]) == bound:
                return "brpos", self.register(args[1])
        if (args := operands_if(condition, "slt")) and literal(args[1]) == 0:
            return "brneg", self.register(args[0])
        register, truth = self._test(condition)
        return "brnz" if truth else "brz", register


def _cheaper_opposite(op: str, first: Value, second: Value) -> tuple[str, Value, Value] | None:
    """Returns the opposite of a comparison, if that takes fewer instructions or registers."""
    if op == "ne":
        return "eq", first, second
    if op in ("ule", "sle"):
        return f"{op[0]}lt", second, first
    bound = literal(first)
    if op in ("ult", "slt") and bound is not None and bound not in (_ONES, _ONES >> 1):
        return op, second, constant(I32, bound + 1)
    return None
