"""Fits each address to the tile's modes, before instructions are selected.

A load or a store becomes `load_at` or `store_at` of a base, a delta and an index, or `load_step`
or `store_step` of a base, a pointer and a stride, with the stepped pointer as its last result.
Indexes and strides count elements, whose bytes are in the instruction's `align`. A store of a
part of a word becomes a call.
"""

from __future__ import annotations

from ipusim._toolchain.codegen.cfg import FlowGraph
from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import (
    Block,
    Const,
    Function,
    Instruction,
    Value,
    Var,
    address_of,
    constant,
    literal,
    operands_if,
)
from ipusim._toolchain.codegen.types import I32

LARGEST_INDEX = 4095

_ZERO = constant(I32, 0)
_STRIDES = range(-128, 128)


def access_size(instruction: Instruction) -> int:
    """Returns the bytes that a legal load or store moves, or 0 for any other instruction."""
    op = instruction.op
    if op in ("load", "store"):
        return (instruction.results or instruction.args)[0].type.size
    return {"load8": 1, "load16": 2, "store8": 1, "store16": 2}.get(op, 0)


def is_narrow_store(instruction: Instruction) -> bool:
    """Whether it stores a part of a word, for which the tile has no instruction."""
    return not instruction.results and access_size(instruction) in (1, 2)


def store_routine(value: Value, size: int) -> str:
    return f"__st{8 * size}{'' if value.type is I32 else 'f'}"


def fold_addresses(function: Function, graph: FlowGraph) -> None:
    users = function.users()
    homes = {each: block for block in function.blocks for each in block.instructions}
    extended: dict[Var, Value] = {}
    for block in function.blocks:
        for instruction in block.instructions:
            if not (size := access_size(instruction)):
                continue
            if is_narrow_store(instruction):
                value, address = instruction.args
                instruction.op = "call"
                instruction.args = [address_of(store_routine(value, size)), address, value]
                continue
            is_load = bool(instruction.results)
            if is_load and size < 4 and _is_only_extended(instruction, users):
                instruction.flags |= {"signed"}
                extended[users[instruction.result][0].result] = instruction.result
            instruction.args[-1:] = _Modes(graph, homes, block).match(instruction, size)
            instruction.op, instruction.align = "load_at" if is_load else "store_at", size
    function.substitute(extended)


def _is_only_extended(load: Instruction, users: dict[Value, list[Instruction]]) -> bool:
    own = users.get(load.result, [])
    return len(own) == 1 and own[0].op == "extend" and f"load{literal(own[0].args[1])}" == load.op


def _stores_main(access: Instruction) -> bool:
    """Whether it stores a $m register, which cannot take three registers for its address."""
    return access.op.startswith("store") and access.args[0].type is I32


class _Modes:
    def __init__(self, graph: FlowGraph, homes: dict[Instruction, Block], block: Block) -> None:
        self._graph, self._homes, self._loop = graph, homes, graph.loop_of.get(block)

    def match(self, access: Instruction, size: int) -> list[Value]:
        address, offset = access.args[-1], 0
        terms = operands_if(address, "add")
        if terms and _is_index(literal(terms[1]), size):
            address, offset = terms[0], mask_of(terms[1])
        elif isinstance(address, Const) and address.symbol and _is_index(address.bits, size):
            address, offset = address._replace(bits=0), address.bits
        terms = self._terms(address)
        for base, other in (terms, terms[::-1]) if not offset else ():
            scaled = self._defined_nearby(other, "shl")
            if scaled and 1 << mask_of(scaled[1]) % 32 == size and literal(scaled[1]) is not None:
                return [*([base, _ZERO] if _stores_main(access) else self._terms(base)), scaled[0]]
        return [*terms, constant(I32, offset // size)]

    def _terms(self, address: Value) -> list[Value]:
        terms = self._defined_nearby(address, "add")
        if not terms or literal(terms[1]) is not None:
            return [address, _ZERO]
        return terms[::-1] if operands_if(terms[1], "alloca") else terms

    def _defined_nearby(self, value: Value, op: str) -> list[Value] | None:
        """As `operands_if`, but a value from outside the loop is better kept in one register."""
        definition = value.definition if isinstance(value, Var) else None
        if definition and self._graph.loop_of.get(self._homes[definition]) is self._loop:
            return operands_if(value, op)
        return None


def _is_index(offset: int | None, size: int) -> bool:
    return offset is not None and offset % size == 0 and offset // size <= LARGEST_INDEX


def step_pointers(function: Function) -> None:
    """Lets the last access through a pointer do the addition that moves the pointer on."""
    users = function.users()
    places = {
        each: (rank, index)
        for rank, block in enumerate(function.blocks)
        for index, each in enumerate(block.instructions)
    }
    additions = [(b, each) for b in function.blocks for each in b.instructions if each.op == "add"]
    for block, addition in additions:
        pointer, step = addition.args
        others = [u for u in users.get(pointer, ()) if u is not addition]
        access = max(others, key=places.__getitem__, default=None)
        if access is None or not _can_step(access, pointer) or any(u.op == "phi" for u in others):
            continue
        followers = [places[u] for u in users.get(addition.result, ()) if u.op != "phi"]
        if (
            places[access][0] != places[addition][0]
            or min(followers, default=_LAST) <= places[access]
        ):
            continue
        base = access.args[-2] if access.args[-3] is pointer else access.args[-3]
        stride = _stride(function, places, access, step)
        if stride is None:
            continue
        is_immediate = isinstance(stride, Const) and stride.signed in _STRIDES
        if _stores_main(access) and not is_immediate and base != _ZERO:
            continue
        access.op = access.op.replace("_at", "_step")
        access.args[-3:] = [base, pointer, stride]
        access.results.append(addition.result)
        addition.result.definition = access
        block.instructions.remove(addition)


_LAST = (1 << 31, 0)


def _can_step(access: Instruction, pointer: Value) -> bool:
    if access.op not in ("load_at", "store_at") or access.args[-1] != _ZERO:
        return False
    is_frame = operands_if(pointer, "alloca") is not None
    return pointer in access.args[-3:-1] and access.args.count(pointer) == 1 and not is_frame


def _stride(
    function: Function, places: dict[Instruction, tuple[int, int]], access: Instruction, step: Value
) -> Value | None:
    """Returns a step in elements, if it is a whole number of them and is ready in time."""
    size = access.align
    if mask_of(step) % size:
        return None
    if isinstance(step, Const):
        return None if step.symbol else constant(I32, step.signed // size)
    definition = step.definition if isinstance(step, Var) else None
    if definition is None or definition.op == "phi" or places[definition][0] >= places[access][0]:
        return None
    shift = constant(I32, size.bit_length() - 1)
    if size == 1 or (definition.op == "shl" and definition.args[1] == shift):
        return step if size == 1 else definition.args[0]
    scaled = Instruction("ashr", [Var(I32)], [step, shift], definition.location)
    function.blocks[places[definition][0]].instructions.insert(-1, scaled)
    return scaled.result
