"""Measures the latency and throughput of every instruction form, from the trace of a run.

A probe is a set-up, the instruction, and a follower whose time of issue is the measurement. The
instruction table gives only the operands.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ipusim._base.target import Target
from ipusim._encoding import Form, Instruction, Operand, forms
from ipusim._encoding.instruction import signature
from ipusim._records.bench import InstructionTime
from ipusim._toolchain import assemble
from ipusim._vertex.device import run

# The number of each operand's register, by its letter. No result overwrites a source.
_REGISTERS = {
    "m": {"d": 0, "s": 2, "t": 3, "u": 3, "b": 4, "l": 5, "p": 6, "o": 15},
    "a": {"d": 0, "e": 2, "s": 4, "t": 6},
}
_CONTROL_REGISTERS = {"get": 112, "put": 112, "uget": 8, "uput": 8}  # $DBG_DATA and $TAS
# Each branch is taken, and each launch starts workers that exit at once.
_SET_UPS = {
    "br": "setzi $m2, 1f",
    "brneg": "add $m2, $mzero, -1",
    "brz": "zero $m2",
    "run": "setzi $m2, idle; zero $m3",
    "runall": "setzi $m2, idle; zero $m3",
}
_ELEMENT_BYTES = 0x8000  # Addresses this far apart never clash.


class _Probe(NamedTuple):
    instruction: Instruction
    result: str  # the register that the follower reads, or ""


def measure_all(target: Target, context: str) -> list[InstructionTime]:
    """Measures each form that a "worker" or the "supervisor" can issue, in the table's order."""
    chosen = [
        form
        for form in forms()
        if form.exists_on(target.architecture)
        and form.context in (context, "both")
        and _is_measurable(form)
    ]
    independent = {form: _Probe(_sample(form), "") for form in chosen}
    dependent = {
        form: probe._replace(result=min(probe.instruction.writes))
        for form, probe in independent.items()
        if probe.instruction.writes
    }
    probes = [*independent.values(), *dependent.values()]
    exits = [probe for probe in probes if probe.instruction.form.mnemonic.startswith("exit")]
    cycles = _trace_gaps([probe for probe in probes if probe not in exits], target, context)
    # Nothing follows an exit, so it is timed as a vertex of its own.
    for probe in exits:
        cycles[probe] = run(
            assemble(text=f".globl f\nf: {probe.instruction}", target=target)
        ).cycles
    return [
        InstructionTime(
            form.mnemonic,
            signature(form),
            context,
            cycles[dependent[form]] if form in dependent else None,
            cycles[independent[form]],
        )
        for form in chosen
    ]


def unmeasured(target: Target) -> list[str]:
    """Returns the mnemonics that stop the tile, or belong in an exchange with other tiles."""
    existing = (form for form in forms() if form.exists_on(target.architecture))
    return list(dict.fromkeys(form.mnemonic for form in existing if not _is_measurable(form)))


def _is_measurable(form: Form) -> bool:
    return form.mnemonic != "trap" and form.family != "Exchange"


def _sample(form: Form) -> Instruction:
    def value(operand: Operand) -> int:
        if operand.words:
            return _REGISTERS[operand.kind][operand.letter]
        if operand.kind == "hi":
            return 1 << 20
        return _CONTROL_REGISTERS.get(form.mnemonic, int(operand.letter == "n"))

    return Instruction(form, tuple(map(value, form.operands)))


def _trace_gaps(probes: Sequence[_Probe], target: Target, context: str) -> dict[_Probe, int]:
    """Runs the probes as one vertex, and returns the cycles from each to its follower."""
    # Some instructions are quicker on zero. This word is ordinary as a float and as two halves.
    floats = "; ".join(f"ldconst $a{number}, 0x3f803c00" for number in range(4, 8))
    lines = [f".globl probes; .{context}; .align 8; probes:", floats if context == "worker" else ""]
    line_of = {}
    for probe in probes:
        instruction = probe.instruction
        lines.append(_set_up(instruction.form, target, context))
        lines.append(instruction.text("" if instruction.value("j") is None else "1f"))
        line_of[probe] = len(lines)
        if instruction.form.mnemonic == "rpt":
            lines.append("{ nop; fnop }")
        else:
            lines.append(f"1: mov ${probe.result}, ${probe.result}" if probe.result else "1: nop")
    lines += ["br $lr" if context == "supervisor" else "", ".worker; idle: exitz $mzero"]
    program = assemble(text="\n".join(lines), target=target)
    trace = run(program, kind=context, trace=True).trace
    assert trace is not None
    issued = {event.line: event.cycle for event in trace.events if not event.stall}
    return {probe: issued[line + 1] - issued[line] for probe, line in line_of.items()}


def _set_up(form: Form, target: Target, context: str) -> str:
    """Returns statements that give a form valid operands, and leave the context at rest."""
    statements = ["setzi $m2, 1; setzi $m3, 1", _SET_UPS.get(form.mnemonic, "")]
    if form.accesses:
        first, second, third = (target.interleaved_base + n * _ELEMENT_BYTES for n in range(3))
        statements.append(f"setzi $m4, {first}; setzi $m5, {_ELEMENT_BYTES}; setzi $m6, {third}")
        if form.addressing.startswith("pace"):
            statements.append(f"setzi $m7, {second}; tapack $m6:7, $m4, $m6, $m7")
        if form.addressing == "weights":
            statements.append("put $CCCSLOAD, $m4")
    if context == "supervisor":
        statements.append("sync 0")
    if form.mnemonic == "rpt":
        statements.append(".align 8; nop")
    return "; ".join(filter(None, statements))
