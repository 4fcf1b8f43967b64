"""Selects the instructions that the IR names itself: `ipu.` operations and inline assembly."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ipusim._encoding import Form
from ipusim._encoding import Operand as Field
from ipusim._toolchain.codegen.folding import mask_of
from ipusim._toolchain.codegen.ir import (
    Const,
    Instruction,
    Unsupported,
    Value,
    literal,
    operands_if,
)
from ipusim._toolchain.codegen.machine.values import Values, file_of, words_of
from ipusim._toolchain.codegen.machine_code import (
    ALLOCATABLE,
    FIRST_AUX,
    Operand,
    Register,
    Symbolic,
    forms_named,
    immediates,
)
from ipusim._toolchain.codegen.types import F16, F32

# The instruction that gives the same result with its two operands exchanged.
_MIRRORS = {"add": "add", "mul": "mul", "cmpeq": "cmpeq", "cmpne": "cmpne"}
_MIRRORS |= {"cmplt": "cmpgt", "cmpgt": "cmplt", "cmple": "cmpge", "cmpge": "cmple"}


def select_builtin(values: Values, instruction: Instruction, architecture: str) -> None:
    mnemonic, args = instruction.op.removeprefix("ipu."), instruction.args
    if not _select_broadcast(values, mnemonic, instruction):
        if mnemonic == "f16tof32":
            args = [low_half(args[0])]
        form = _choose_form(values, mnemonic, instruction, architecture)
        _emit(values, form, instruction, args)


def low_half(value: Value) -> Value:
    """Returns a value that serves for a half where only the low lane is read."""
    lane = operands_if(value, "half_lane")
    return lane[0] if lane and not mask_of(lane[1]) else value


def _choose_form(
    values: Values, mnemonic: str, instruction: Instruction, architecture: str
) -> Form:
    """Prefers the form that needs no move between the files, and then one with an immediate."""
    context = "supervisor" if values.machine.function.is_supervisor else "worker"
    known = forms_named(mnemonic)
    present = [form for form in known if form.exists_on(architecture)]
    allowed = [form for form in present if form.context in (context, "both")]
    costs = [(_cost(form, instruction), index) for index, form in enumerate(allowed)]
    if fitting := [(cost, index) for cost, index in costs if cost is not None]:
        return allowed[min(fitting)[1]]
    if allowed:
        why = "needs constants that fit the instruction; `ipusim isa` shows its operands"
    elif present:
        why = f"cannot run on the {context}"
    else:
        why = f"needs {known[0].since}, and the target is {architecture}" if known else "is unknown"
    raise Unsupported(f"the builtin {mnemonic} {why}", values.location)


def _cost(form: Form, instruction: Instruction) -> int | None:
    read = [field for field in form.operands if field.reads]
    written = [field for field in form.operands if field.writes]
    if len(read) != len(instruction.args) or len(instruction.results) not in (0, len(written)):
        return None
    cost = 0
    for field, value in (
        *zip(read, instruction.args, strict=True),
        *zip(written, instruction.results, strict=False),
    ):
        if not field.words:
            if _immediate(field, value) is None:
                return None
        elif field.broadcast or field.words != value.type.words:
            return None
        else:
            cost += 1 if field.kind == file_of(value.type) else 8
    return cost


def _immediate(field: Field, value: Value) -> int | None:
    if not isinstance(value, Const) or value.symbol:
        return None
    return next((n for n in (value.bits, value.signed) if n in immediates(field)), None)


def _emit(values: Values, form: Form, instruction: Instruction, given: Sequence[Value]) -> None:
    pending, args, results = iter(given), [], []
    for field in form.operands:
        value = next(pending) if field.reads else None
        operand: Operand | None
        if value and not field.words:
            operand = _immediate(field, value)
        elif value and not field.writes and field.kind == file_of(value.type):
            operand = values.register(value)
        else:
            operand = values.machine.new_register(field.kind, field.words)
            if value:
                values.copy(operand, value)
            if field.writes:
                results.append(operand)
        if value and operand is not None:
            args.append(operand)
    made = values.pseudo(form.mnemonic, results, *args)
    made.form, made.is_volatile = form, "volatile" in instruction.flags
    if len(results) > 1:
        made.early = results
    for result, register in zip(instruction.results, results, strict=False):
        values.move(values.register(result), register)


def _select_broadcast(values: Values, mnemonic: str, instruction: Instruction) -> bool:
    """Reads a scalar where the tile can spread it over the lanes itself."""
    prefix, suffix = mnemonic[:5], mnemonic[5:]
    if len(instruction.args) != 2 or len(instruction.results) != 1:
        return False
    orders = [(mnemonic, instruction.args)]
    if suffix in _MIRRORS:
        orders.append((prefix + _MIRRORS[suffix], instruction.args[::-1]))
    for name, (first, second) in orders:
        scalar, kind = _spread_scalar(first)
        for form in forms_named(name) if scalar else ():
            if scalar and form.operands[1].broadcast == kind and form.operands[0].reads is False:
                result = values.register(instruction.result)
                made = values.pseudo(
                    name, [result], values.register(scalar), values.register(second)
                )
                made.form, made.is_volatile = form, "volatile" in instruction.flags
                return True
    return False


def _spread_scalar(value: Value) -> tuple[Value | None, str]:
    """Returns the word that a vector repeats a part of, and the broadcast that names the part."""
    is_halves = value.type.scalar is F16
    if value.type.words == 2:
        if isinstance(value, Const) and value.bits and len(set(words_of(value))) == 1:
            high, low = divmod(word := words_of(value)[0], 1 << 16)
            if not is_halves:
                return Const(F32, word), "B"
            return (Const(F32, low), "BL") if high == low else (None, "")
        parts = operands_if(value, "combine")
        if not parts or parts[0] != parts[1]:
            return None, ""
        if not is_halves:
            return parts[0], "B"
        value = parts[0]
    half = (operands_if(value, "bitcast") or [value])[0]
    if half.type is not F16 or not is_halves:
        return None, ""
    lane = operands_if(half, "half_lane")
    return (lane[0], "BU" if mask_of(lane[1]) else "BL") if lane else (half, "BL")


def select_inline_assembly(values: Values, instruction: Instruction) -> None:
    assert instruction.assembly
    template, constraints, clobber_names = instruction.assembly
    count = len(instruction.results)
    if len(constraints) != count + len(instruction.args) or any("*" in c for c in constraints):
        message = "an operand of this asm is in memory or is too large; give it a register"
        raise Unsupported(message, values.location)
    outputs = [values.temporary(result.type) for result in instruction.results]
    inputs: list[Operand] = []
    for constraint, value in zip(constraints[count:], instruction.args, strict=True):
        if constraint.isdigit():
            inputs.append(tied := outputs[int(constraint)])
            values.copy(tied, value)
        else:
            inputs.append(_assembly_input(values, constraint, value))
    clobbers = [_clobbered(name) for name in clobber_names if re.fullmatch(r"r\d+", name)]
    made = values.pseudo("asm", outputs + clobbers, *inputs)
    made.text, made.is_volatile = template, True
    made.output_count = count
    # Real code writes an output before it has read its inputs, without saying so.
    named = {*made.results, *made.reads()}
    crowded = {
        f
        for f, usable in ALLOCATABLE.items()
        if sum(r.words for r in named if r.file == f) > len(usable)
    }
    flagged = zip(outputs, constraints, strict=False)
    made.early = clobbers + [r for r, text in flagged if "&" in text or r.file not in crowded]
    for result, register in zip(instruction.results, outputs, strict=True):
        if values.is_wanted(result):
            values.move(values.register(result), register)


def _assembly_input(values: Values, constraint: str, value: Value) -> Operand:
    if isinstance(value, Const) and set(constraint) & set("insXg"):
        return Symbolic(value.symbol, value.signed) if value.symbol else value.signed
    if set(constraint) & set("rXg"):
        if literal(value) == 0:
            # The text may write to an input, which the zero register would ignore.
            values.copy(own := values.temporary(value.type), value)
            return own
        return values.register(value)
    message = f"the operand with the constraint '{constraint}' in this asm is not a constant"
    raise Unsupported(message, values.location)


def _clobbered(name: str) -> Register:
    """The front end writes $mN as rN, and $aN as r(16 + N), since clang knows only those."""
    number = int(name[1:])
    return Register("m" if number < FIRST_AUX else "a", number)
