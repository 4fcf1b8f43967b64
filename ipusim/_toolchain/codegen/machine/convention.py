"""popc's calling convention."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ipusim._base.arithmetic import round_up
from ipusim._toolchain.codegen.ir import Const, Instruction, Unsupported, Value, literal
from ipusim._toolchain.codegen.machine.values import Values, file_of
from ipusim._toolchain.codegen.machine_code import (
    LINK,
    MZERO,
    InSlot,
    Register,
    Symbolic,
    physical,
)
from ipusim._toolchain.codegen.types import Type


def _registers(**numbers: Iterable[int]) -> list[Register]:
    return [physical(file, number) for file, each in numbers.items() for number in each]


PRESERVED = _registers(m=range(7, 11), a=range(6, 8))

_ARGUMENT_WORDS = {"m": 4, "a": 6}
_SCRATCH = _registers(m=range(7), a=range(6))
# The stores of less than a word change fewer registers than other routines may.
_SCRATCH_OF = {
    "__st8": _registers(m=range(4)),
    "__st16": _registers(m=(0, 2, 3)),
    "__st16f": _registers(m=(0, 1), a=(0, 1)),
}


def places(types: Sequence[Type], *, is_variadic: bool = False) -> list[Register | int]:
    """Returns the register of each argument or result, or else its offset on the stack."""
    taken: set[int] = set()
    found: list[Register | int] = []
    end = 0
    for type in types:
        file, words = file_of(type), type.words
        starts = range(0, 0 if is_variadic else _ARGUMENT_WORDS[file], words)
        choices = (physical(file, start, words) for start in starts)
        if register := next((each for each in choices if taken.isdisjoint(each.numbers)), None):
            taken.update(register.numbers)
            found.append(register)
        else:
            found.append(start := round_up(end, 4 * words))
            end = start + 4 * words
    return found


def _result_registers(values: Values, results: Sequence[Value]) -> list[Register]:
    found = places([each.type for each in results])
    registers = [place for place in found if isinstance(place, Register)]
    if len(registers) < len(found):
        raise Unsupported("a result this large is not supported; return a struct", values.location)
    return registers


def receive_parameters(values: Values) -> None:
    machine = values.machine
    parameters = machine.function.parameters
    pairs = list(zip(parameters, places([each.type for each in parameters]), strict=True))
    wanted = [(values.register(var), place) for var, place in pairs if values.is_wanted(var)]
    for register, place in wanted:
        if isinstance(place, Register):
            values.move(register, place)
    for register, place in wanted:
        if isinstance(place, int) and machine.incoming.is_near:
            values.through_frame("ld", register, machine.incoming, place)
        elif isinstance(place, int):
            address = machine.new_register("m")
            values.emit("add", [address], machine.frame_base, InSlot(machine.incoming, place))
            for word in range(register.words):
                values.emit("ld32", [register.part(word)], address, MZERO, word)


def select_call(values: Values, call: Instruction) -> None:
    callee, *arguments = call.args
    outgoing = values.machine.outgoing
    found = places([each.type for each in arguments], is_variadic="variadic" in call.flags)
    pairs = list(zip(arguments, found, strict=True))
    for argument, place in pairs:
        if isinstance(place, int):
            outgoing.size = max(outgoing.size, round_up(place + 4 * argument.type.words, 8))
            values.through_frame("st", values.register(argument), outgoing, place)
    used = [place for place in found if isinstance(place, Register)]
    for argument, place in pairs:
        if isinstance(place, Register):
            values.copy(place, argument)
    if isinstance(callee, Const) and callee.symbol:
        made = values.emit("call", [LINK], Symbolic(callee.symbol, callee.signed))
        made.results += _SCRATCH_OF.get(callee.symbol, _SCRATCH)
    else:
        made = values.pseudo("call_indirect", [LINK, *_SCRATCH], values.register(callee))
        made.early = [LINK]
    made.args += used
    for result, register in zip(call.results, _result_registers(values, call.results), strict=True):
        if values.is_wanted(result):
            values.move(values.register(result), register)


def select_return(values: Values, ret: Instruction) -> None:
    if values.machine.is_worker_entry:
        if not ret.args or literal(ret.args[0]):
            values.emit("exitz", [], MZERO)
        else:
            values.emit("exitnz", [], values.register(ret.args[0]))
        return
    registers = _result_registers(values, ret.args)
    for value, register in zip(ret.args, registers, strict=True):
        values.copy(register, value)
    values.pseudo("ret", [], *registers)
