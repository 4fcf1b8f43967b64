"""The intermediate representation that every pass works on.

A function is a graph of blocks in static single assignment (SSA) form. Operations have LLVM's
names and meanings, with these differences:

- There are no pointers. Addresses are 32-bit integers, and are made with `add` and `mul`.
- A comparison's predicate is its name: `eq ne ult ule slt sle`, or `fcmp.` and any of LLVM's.
- An intrinsic is an operation, without its prefix and types: `umin`, `sqrt`, `memcpy`. The
  one that rounds towards zero is `ftrunc`, since `trunc` narrows an integer.
- A block ends with `jump`, `branch` (to its first successor if true), `switch`, `ret` or
  `unreachable`.
- `ipu.` and a mnemonic is that instruction of the tile. Its arguments are the operands that it
  reads and its results are those that it writes, each in written order. `ipu.vertex_base` and
  `ipu.worker_base` are $m13 and $m12.

Passes that bring in other operations describe them. Instruction selection fills in each block's
`code`, and the passes after it work on that.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ipusim._toolchain.codegen.machine_code import Location, MachineInstruction
from ipusim._toolchain.codegen.types import I32, Type

NO_FLAGS: frozenset[str] = frozenset()
VOLATILE = frozenset({"volatile"})

# These do more than compute their results.
_EFFECTS = frozenset(
    ("jump", "branch", "switch", "ret", "unreachable", "countdown", "trap")
    + ("store", "store8", "store16", "store_at", "store_step", "call", "memcpy", "memmove")
    + ("memset", "stackrestore", "assume", "assume_aligned")
)
# These may be deleted, but their results depend on more than their arguments.
_STATEFUL = frozenset(
    ("phi", "load", "load8", "load16", "load_at", "load_step", "alloca", "stacksave")
    + ("counter", "asm")
)
_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


class Unsupported(Exception):
    """Something that the back end cannot compile, and the source line that asks for it."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


class Var:
    """A value that one instruction, or the function's caller, defines."""

    __slots__ = ("definition", "mask", "type")

    def __init__(self, type: Type) -> None:
        self.type = type
        self.definition: Instruction | None = None
        self.mask = -1  # The bits of an integer that may be set.


class Const(NamedTuple):
    """The bits of a value of any type, plus the address of a symbol if it names one."""

    type: Type
    bits: int
    symbol: str = ""

    @property
    def signed(self) -> int:
        return self.bits - (self.bits >> (self.type.bits - 1) << self.type.bits)


class Aggregate(NamedTuple):
    """A constant vector, array or struct, by its members."""

    type: Type
    members: tuple[Const | Aggregate, ...]


Value = Var | Const | Aggregate


def constant(type: Type, number: int) -> Const:
    """Returns an integer constant, wrapped to its type."""
    return Const(type, number & type.ones)


def float_constant(type: Type, number: float) -> Const:
    """Returns a float, or a vector that has it in every lane."""
    lane = struct.pack(_FLOAT_FORMATS[type.scalar.bits], number)
    return Const(type, int.from_bytes(lane * type.count, "little"))


def address_of(symbol: str) -> Const:
    return Const(I32, 0, symbol)


def literal(value: Value) -> int | None:
    """Returns the bits of a value if they are known before linking."""
    return value.bits if isinstance(value, Const) and not value.symbol else None


def operands_if(value: Value, op: str) -> list[Value] | None:
    """Returns the arguments of the instruction that defines a value, if it is that operation."""
    if isinstance(value, Var) and value.definition and value.definition.op == op:
        return value.definition.args
    return None


class InlineAssembly(NamedTuple):
    """The text of an `asm`, and a constraint for each of its results and then its arguments."""

    template: str
    constraints: tuple[str, ...]
    clobbers: tuple[str, ...]


class Instruction:
    """One operation. A `call` has the callee as its first argument."""

    __slots__ = ("align", "args", "assembly", "flags", "location", "op", "results", "sources")

    def __init__(
        self,
        op: str,
        results: Sequence[Var],
        args: Sequence[Value],
        location: Location | None = None,
        align: int = 1,
        flags: frozenset[str] = NO_FLAGS,
        assembly: InlineAssembly | None = None,
    ) -> None:
        self.op = op
        self.results = list(results)
        self.args = list(args)
        self.location = location
        self.align = align  # Of the address that a load or a store uses.
        self.flags = flags  # Any of volatile, variadic, nsw and nuw.
        self.assembly = assembly
        self.sources: list[Block] = []  # The block that each argument of a phi comes from.
        for result in results:
            result.definition = self

    @property
    def result(self) -> Var:
        return self.results[0]

    @property
    def has_effect(self) -> bool:
        return self.op in _EFFECTS or "volatile" in self.flags

    @property
    def is_pure(self) -> bool:
        """Whether its results depend on its arguments alone, and it does nothing else."""
        return self.op not in _STATEFUL and not self.has_effect


class Block:
    """A basic block. Its phis come first, and its last instruction picks a successor."""

    __slots__ = ("code", "instructions", "successors")

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.successors: list[Block] = []
        self.code: list[MachineInstruction] = []

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    def phis(self) -> Iterator[Instruction]:
        for instruction in self.instructions:
            if instruction.op != "phi":
                return
            yield instruction

    def end(self, terminator: Instruction, *successors: Block) -> None:
        self.instructions.append(terminator)
        self.successors = list(successors)


@dataclass(eq=False)
class Function:
    """A function. One with no blocks is defined elsewhere."""

    name: str
    parameters: list[Var] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    binding: str = "global"  # It is "local", "global" or "weak".
    is_supervisor: bool = False
    checks_stack: bool = True
    location: Location | None = None

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def types(self) -> set[Type]:
        """Returns the type of every value that the function has."""
        found = {parameter.type for parameter in self.parameters}
        for block in self.blocks:
            found.update([value.type for each in block.instructions for value in each.args])
            found.update([value.type for each in block.instructions for value in each.results])
        return found

    def substitute(self, replacements: Mapping[Var, Value]) -> None:
        """Makes every user of each value use its replacement, which may itself be replaced."""
        if not replacements:
            return
        for instruction in self.instructions():
            for index, value in enumerate(instruction.args):
                while isinstance(value, Var) and value in replacements:
                    value = instruction.args[index] = replacements[value]

    def users(self) -> dict[Value, list[Instruction]]:
        """Returns the instructions that use each value, once for each use."""
        users: dict[Value, list[Instruction]] = {}
        for instruction in self.instructions():
            for value in instruction.args:
                if isinstance(value, Var):
                    users.setdefault(value, []).append(instruction)
        return users

    def __str__(self) -> str:
        numbers: dict[Var, int] = {}
        labels = {block: f"b{index}" for index, block in enumerate(self.blocks)}

        def show(value: Value) -> str:
            if isinstance(value, Var):
                return f"%{numbers.setdefault(value, len(numbers))}:{value.type}"
            if isinstance(value, Const):
                return f"@{value.symbol}+{value.bits}" if value.symbol else f"{value.bits:#x}"
            return f"[{', '.join(map(show, value.members))}]"

        lines = [f"{self.name}({', '.join(map(show, self.parameters))}):"]
        for block in self.blocks:
            lines.append(f"{labels[block]}:")
            for each in block.instructions:
                results = f"{', '.join(map(show, each.results))} = " if each.results else ""
                named = block.successors if each is block.terminator else each.sources
                words = [*map(show, each.args), *(labels[other] for other in named)]
                lines.append(f"    {results}{each.op} {', '.join(words)}")
        return "\n".join(lines)


@dataclass(eq=False)
class Variable:
    """A global variable or constant."""

    name: str
    value: Const | Aggregate
    align: int
    binding: str = "global"
    is_constant: bool = False
    section: str = ""
