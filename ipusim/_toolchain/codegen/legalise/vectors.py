"""Splits vectors of floats into what a register or a pair holds, and packs others into integers.

An operation that the tile lacks for a vector is done lane by lane.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ipusim._toolchain.codegen.ir import (
    Aggregate,
    Const,
    Function,
    Instruction,
    Value,
    Var,
    constant,
    literal,
)
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import (
    F16,
    F16X2,
    F16X4,
    F32,
    F32X2,
    I1,
    I32,
    I32X2,
    I64,
    Type,
    integer,
    vector,
)

_BITWISE = frozenset(("and", "or", "xor"))
_ON_WHOLE_REGISTERS = frozenset(
    ("fadd", "fsub", "fmul", "fmuladd", "fneg", "fabs", "copysign")
    + ("minnum", "maxnum", "minimumnum", "maximumnum")
)
_ON_HALF_PAIRS = frozenset(("exp", "exp2", "log", "log2", "tanh"))
_REDUCTION = "vector.reduce."


def split_vectors(function: Function) -> None:
    if any(type.kind == "vector" for type in function.types()):
        _Vectors(function).run()


class _Vectors(Rewriter):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        # The lanes that an integer was packed from, so that they need not be unpacked.
        self._packed: dict[tuple[Value, Type], Sequence[Value]] = {}
        # The result of a comparison as the tile gives it, with all of a lane's bits set or clear.
        self._masks: dict[Value, Sequence[Value]] = {}

    def part_types(self, type: Type) -> Sequence[Type] | None:
        if type.kind != "vector":
            return None
        if self._is_packed(type):
            return [integer(type.bits)]
        if type.bits % 64 == 0:
            return [F16X4 if type.scalar is F16 else F32X2] * (type.bits // 64)
        return [F16X2] if type is F16X2 else [type.scalar] * type.count

    def split_constant(self, value: Const | Aggregate) -> Sequence[Value]:
        return self._build(value.type, self._lanes(value))

    def rewrite_parameters(self, parameters: list[Var]) -> list[Var]:
        received: list[Var] = []
        for parameter in parameters:
            parts = [Var(type) for type in self._passed_as(parameter.type, "call")]
            self.define(parameter, self._received(parameter.type, parts))
            received += parts
        return received

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        if not self.touches_split_type(instruction):
            return None
        op, args = instruction.op, instruction.args
        if op in ("call", "ret", "asm") or op.startswith("ipu."):
            return self._pass_whole(instruction)
        if op in ("load", "store"):
            return self._access(instruction)
        if len(instruction.results) != 1:
            raise self.refuse(instruction)
        type = instruction.result.type
        if op == "bitcast":
            return self._from_bits(type, self._bits(self.parts(args[0])))
        if op in ("extractelement", "insertelement", "shufflevector"):
            return self._move_lanes(op, type, args)
        if op.startswith(_REDUCTION):
            step = op.removeprefix(_REDUCTION)
            step = {"fmin": "minnum", "fmax": "maxnum"}.get(step, step)
            return reduce(lambda a, b: self.op(step, a, b), [*args[:-1], *self._lanes(args[-1])])
        whole = self._on_masks(instruction) or self._on_parts(op, type, args)
        return whole or self._on_lanes(instruction)

    def _is_packed(self, type: Type) -> bool:
        return self.function.is_supervisor or type.scalar not in (F16, F32)

    def _has_vector_parts(self, type: Type) -> bool:
        return self.types_for(type)[0].kind == "vector"

    def _part(self, whole: Value, word: int, type: Type) -> Value:
        return self.emit("part", type, whole, constant(I32, word))

    def _lanes(self, value: Value) -> Sequence[Value]:
        type, lane = value.type, value.type.scalar
        if isinstance(value, Aggregate):
            return value.members
        if isinstance(value, Const):
            return [constant(lane, value.bits >> i * lane.bits) for i in range(type.count)]
        parts = self.parts(value)
        if self._is_packed(type):
            return self._packed.get((parts[0], type)) or self._cut(parts[0], [lane] * type.count)
        return [each for part in parts for each in self._lanes_of_part(part)]

    def _lanes_of_part(self, part: Value) -> Sequence[Value]:
        if part.type is F32X2:
            return [self._part(part, word, F32) for word in range(2)]
        if part.type.kind != "vector":
            return [part]
        pairs, indexes = self._half_pairs([part]), [constant(I32, lane) for lane in range(2)]
        return [self.emit("half_lane", F16, pair, index) for pair in pairs for index in indexes]

    def _half_pairs(self, parts: Sequence[Value]) -> list[Value]:
        return [self._part(part, word, F16X2) for part in parts for word in range(part.type.words)]

    def _build(self, type: Type, lanes: Sequence[Value]) -> Sequence[Value]:
        """Returns the parts of the vector that has these lanes."""
        if self._is_packed(type):
            packed = self._bits(lanes)
            self._packed[packed, type] = lanes
            return [packed]
        if not self._has_vector_parts(type):
            return lanes
        if type.scalar is F16:
            pairs = zip(lanes[::2], lanes[1::2], strict=True)
            lanes = [self.emit("pack_halves", F16X2, *pair) for pair in pairs]
        return self._from_words(type, lanes)

    def _from_words(self, type: Type, words: Sequence[Value]) -> Sequence[Value]:
        if len(words) == 1:
            return words
        pairs = zip(words[::2], words[1::2], strict=True)
        return [self.emit("combine", self.types_for(type)[0], *pair) for pair in pairs]

    def _bits(self, pieces: Sequence[Value]) -> Value:
        """Packs values of one type into an integer, the first lowest."""
        width = pieces[0].type.bits
        type = integer(width * len(pieces))
        packed: Value = constant(type, 0)
        for index, piece in enumerate(pieces):
            widened = self.resize(self.bitcast(piece, integer(width)), type)
            packed = self.op("or", packed, self.op("shl", widened, index * width))
        return packed

    def _cut(self, packed: Value, types: Sequence[Type]) -> Sequence[Value]:
        piece = integer(types[0].bits)
        shifted = (self.op("lshr", packed, index * piece.bits) for index in range(len(types)))
        return [self.bitcast(self.resize(each, piece), types[0]) for each in shifted]

    def _from_bits(self, type: Type, packed: Value) -> Sequence[Value]:
        return self._cut(packed, self.types_for(type))

    def _passed_as(self, type: Type, op: str) -> Sequence[Type]:
        """Returns the registers that hold a value that crosses a call or is an operand."""
        parts = self.types_for(type)
        if type.kind == "vector" and parts[0] is I64:
            return [I32X2]
        if op not in ("call", "ret") and type.bits == 128 and parts[0].kind == "vector":
            return [type]
        return parts

    def _sent(self, value: Value, op: str) -> Sequence[Value]:
        types, parts = self._passed_as(value.type, op), self.parts(value)
        if len(types) < len(parts):
            return [self.emit("combine", types[0], *parts)]
        return [self.bitcast(part, types[0]) for part in parts]

    def _received(self, type: Type, values: Sequence[Value]) -> Sequence[Value]:
        parts = self.types_for(type)
        if len(values) < len(parts):
            return [self._part(values[0], 2 * index, part) for index, part in enumerate(parts)]
        return [self.bitcast(value, parts[0]) for value in values]

    def _pass_whole(self, instruction: Instruction) -> Replacement:
        op = instruction.op
        args = [part for value in instruction.args for part in self._sent(value, op)]
        shapes = [self._passed_as(result.type, op) for result in instruction.results]
        made = iter(self.repeat(instruction, [type for each in shapes for type in each], args))
        return [
            part
            for result, shape in zip(instruction.results, shapes, strict=True)
            for part in self._received(result.type, [next(made) for _ in shape])
        ]

    def _access(self, instruction: Instruction) -> Replacement:
        address, align, flags = instruction.args[-1], instruction.align, instruction.flags
        if instruction.op == "load":
            types = enumerate(self.types_for(instruction.result.type))
            return [self.load(type, address, align, i * type.size, flags) for i, type in types]
        for index, part in enumerate(self.parts(instruction.args[0])):
            self.store(part, address, align, index * part.type.size, flags)
        return []

    def _move_lanes(self, op: str, type: Type, args: Sequence[Value]) -> Replacement:
        lanes = self._lanes(args[0])
        if op == "shufflevector":
            both = [*lanes, *self._lanes(args[1])]
            return self._build(type, [both[literal(index) or 0] for index in self._lanes(args[2])])
        index = self.resize(args[-1], I32)
        chosen = [self.compare("eq", index, lane) for lane in range(len(lanes))]
        pairs = list(zip(chosen, lanes, strict=True))
        if op == "insertelement":
            return self._build(type, [self.select(here, args[1], lane) for here, lane in pairs])
        return reduce(lambda other, pair: self.select(pair[0], pair[1], other), pairs[1:], lanes[0])

    def _on_masks(self, instruction: Instruction) -> Sequence[Value] | None:
        """Makes, combines or uses the masks of comparisons, without leaving the $a registers."""
        op, args, result = instruction.op, instruction.args, instruction.result
        if op.startswith("fcmp.") and self._has_vector_parts(args[0].type):
            operands = zip(self.parts(args[0]), self.parts(args[1]), strict=True)
            return self._define_mask(result, [self.op(op, *pair) for pair in operands])
        if (masks := self._masks.get(args[0])) is None:
            return None
        if op == "xor" and literal(self.parts(args[1])[0]) == result.type.ones:
            return self._define_mask(result, [self.op("not", mask) for mask in masks])
        others = self._masks.get(args[-1])
        if op in ("and", "or") and others and others[0].type is masks[0].type:
            pairs = zip(masks, others, strict=True)
            return self._define_mask(result, [self.op(op, *pair) for pair in pairs])
        if result.type.scalar.bits != masks[0].type.scalar.bits:
            return None
        if op == "sext":
            return [self._bits(masks)]
        if op == "select" and not self._is_packed(result.type):
            return [
                self.op("or", self.op("and", chosen, mask), self.op("andc", other, mask))
                for mask, chosen, other in zip(masks, *map(self.parts, args[1:]), strict=True)
            ]
        return None

    def _define_mask(self, result: Var, masks: Sequence[Value]) -> Sequence[Value]:
        self._masks[result] = masks
        lanes = self._cut(
            self._bits(masks), [integer(masks[0].type.scalar.bits)] * result.type.count
        )
        return self._build(result.type, [self.resize(lane, I1) for lane in lanes])

    def _on_parts(self, op: str, type: Type, args: Sequence[Value]) -> Sequence[Value] | None:
        """Does an operation on several lanes at once, if the tile can."""
        if op == "select" and args[0].type is I1:
            pairs = zip(self.parts(args[1]), self.parts(args[2]), strict=True)
            return [self.select(args[0], *pair) for pair in pairs]
        is_logic = op in _BITWISE and type.scalar is not I1
        if is_logic or (op in _ON_WHOLE_REGISTERS and self._has_vector_parts(type)):
            return [self.op(op, *parts) for parts in zip(*map(self.parts, args), strict=True)]
        if not all(self._has_vector_parts(each.type) for each in args):
            return None
        if not self._has_vector_parts(type):
            return None
        if op == "fptrunc":
            return self._from_words(type, [self.emit(op, F16X2, p) for p in self.parts(args[0])])
        if args[0].type.scalar is not F16:
            return None
        operands = list(zip(*(self._half_pairs(self.parts(each)) for each in args), strict=True))
        if op == "fpext":
            return [self.emit(op, F32X2, *pairs) for pairs in operands]
        return self._from_words(type, [self._on_half_pairs(op, pairs) for pairs in operands])

    def _on_half_pairs(self, op: str, pairs: Sequence[Value]) -> Value:
        if op in _ON_HALF_PAIRS:
            return self.op(op, *pairs)
        widened = [self._lanes_of_part(self.emit("fpext", F32X2, pair)) for pair in pairs]
        results = [self.op(op, *lanes) for lanes in zip(*widened, strict=True)]
        return self.emit("fptrunc", F16X2, self.emit("combine", F32X2, *results))

    def _on_lanes(self, instruction: Instruction) -> Sequence[Value]:
        type = instruction.result.type
        if type is not vector(type.count, type.scalar):
            raise self.refuse(instruction)
        columns = [
            self._lanes(value) if value.type.kind == "vector" else [value] * type.count
            for value in instruction.args
        ]
        rows = zip(*columns, strict=True)
        return self._build(type, [self.emit(instruction.op, type.scalar, *row) for row in rows])
