"""Moves integers that are only loaded, stored and masked to $a registers, where that is cheaper.

Only memory carries a value from $m to $a, and only $a has 64-bit loads and stores. Integers that
are joined by phis or bitwise operations form a web, and a web changes its file as a whole.
"""

from __future__ import annotations

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.ir import Function, Instruction, Value, Var, literal
from ipusim._toolchain.codegen.types import F32, F32X2, I32, I64

_AS_FLOAT = {I32: F32, I64: F32X2}
# The instructions that it takes to move one word each way.
_TO_AUX, _TO_MAIN = 2, 1


def choose_register_files(function: Function) -> None:
    if function.is_supervisor:
        return
    users = function.users()
    seen: set[Var] = set()
    chosen: set[Var] = set()
    for instruction in function.instructions():
        if _fits_either_file(instruction) and instruction.result not in seen:
            web = _web_of(instruction.result, users)
            seen |= web
            if sum(_gain(var, web, users.get(var, [])) for var in web) > 0:
                chosen |= web
    if chosen:
        _move(function, chosen)


def _fits_either_file(instruction: Instruction | None) -> bool:
    if not instruction or len(instruction.results) != 1 or instruction.result.type not in _AS_FLOAT:
        return False
    if instruction.op == "xor":
        return literal(instruction.args[1]) == instruction.result.type.ones
    if instruction.op == "bitcast":
        return instruction.args[0].type.scalar.kind == "float"
    if instruction.op == "load":
        return instruction.align >= 4
    return instruction.op in ("phi", "and", "andc", "or")


def _data_arguments(instruction: Instruction) -> list[Value]:
    return [] if instruction.op in ("load", "bitcast") else instruction.args


def _web_of(start: Var, users: dict[Value, list[Instruction]]) -> set[Var]:
    web, pending = set(), [start]
    while pending:
        var = pending.pop()
        if var not in web and var.definition and _fits_either_file(var.definition):
            web.add(var)
            pending += [each for each in _data_arguments(var.definition) if isinstance(each, Var)]
            pending += [
                u.result for u in users.get(var, ()) if u.results and var in _data_arguments(u)
            ]
    return web


def _gain(var: Var, web: set[Var], users: list[Instruction]) -> int:
    """Returns how many instructions are saved around one value if its web moves to $a."""
    definition, words = var.definition, var.type.words
    assert definition
    arguments = _data_arguments(definition)
    gain = -_TO_AUX * words * sum(v not in web and literal(v) is None for v in arguments)
    if definition.op == "bitcast":
        gain += _TO_MAIN * words
    accesses = [user for user in users if user.op == "store" and user.args[1] is not var]
    casts = [u for u in users if u.op == "bitcast" and u.result.type.scalar.kind == "float"]
    inside = [u for u in users if u.results and u.result in web and u.op != "load"]
    if casts:
        gain += _TO_AUX * words
    if len(accesses) + len(casts) + len(inside) < len(users):
        gain -= _TO_MAIN * words
    if definition.op == "load":
        accesses.append(definition)
    return gain + sum(words == 2 and access.align >= 8 for access in accesses)


def _move(function: Function, chosen: set[Var]) -> None:
    """Computes a float twin of each value. The integer is cast from it, for those that need it."""
    twins = {var: Var(_AS_FLOAT[var.type]) for var in chosen}

    def as_float(builder: Builder, value: Value) -> Value:
        if isinstance(value, Var) and value in twins:
            return twins[value]
        return builder.bitcast(value, _AS_FLOAT[value.type])

    phis: list[Instruction] = []
    for block in function.blocks:
        builder = Builder()
        own_phis: list[Instruction] = []
        for instruction in block.instructions:
            builder.location = instruction.location
            (own_phis if instruction.op == "phi" else builder.instructions).append(instruction)
            if instruction.op == "store" and instruction.args[0] in twins:
                instruction.args[0] = as_float(builder, instruction.args[0])
            if not instruction.results or instruction.result not in twins:
                continue
            integer, twin = instruction.result, twins[instruction.result]
            instruction.results, twin.definition = [twin], instruction
            if instruction.op == "phi":
                phis.append(instruction)
            elif _data_arguments(instruction):
                builder.instructions.pop()
                instruction.args = [as_float(builder, value) for value in instruction.args]
                if instruction.op == "xor":
                    instruction.op, instruction.args = "not", instruction.args[:1]
                builder.instructions.append(instruction)
            builder.instructions.append(Instruction("bitcast", [integer], [twin], builder.location))
        block.instructions = own_phis + builder.instructions
    for phi in phis:
        for index, source in enumerate(phi.sources):
            builder = Builder(source.terminator.location)
            phi.args[index] = as_float(builder, phi.args[index])
            source.instructions[-1:-1] = builder.instructions
