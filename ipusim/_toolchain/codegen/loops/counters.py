"""Makes a loop count its passes, where their number is known on entry.

The preheader gets a `counter`, and the latch ends with a `countdown` of it, which becomes a
`brnzdec`. The counter's first argument is one less than the passes. It has the passes as a second
argument if they surely fit the count of a `rpt`.
"""

from __future__ import annotations

from ipusim._toolchain.codegen.cfg import FlowGraph
from ipusim._toolchain.codegen.folding import COMPARISONS, INVERSE
from ipusim._toolchain.codegen.ir import Instruction, Value, Var, constant
from ipusim._toolchain.codegen.loops.facts import Facts
from ipusim._toolchain.codegen.loops.recurrences import Linear, Recurrence, Recurrences
from ipusim._toolchain.codegen.types import I32


def count_loops(graph: FlowGraph, most_repeats: int) -> None:
    for loop in graph.loops:
        if len(loop.latches) != 1:
            continue
        recurrences, facts = Recurrences(loop), Facts(graph, loop.preheader)
        passes = emit_passes(recurrences, facts)
        if passes is None:
            continue
        builder = recurrences.builder
        args = [builder.resize(builder.op("sub", passes, 1), I32)]
        if facts.largest(passes) <= most_repeats and is_exact(passes, recurrences, facts):
            args.append(builder.resize(passes, I32))
        counter = builder.append("counter", [I32], args).result
        recurrences.finish()
        latch = loop.latches[0]
        latch.instructions[-1] = Instruction("countdown", [], [counter], latch.terminator.location)
        latch.successors.sort(key=lambda successor: successor is not loop.header)


def is_exact(passes: Value, recurrences: Recurrences, facts: Facts) -> bool:
    """Whether the passes cannot be one more than their type holds, which would read as zero."""
    if facts.is_nonzero(passes):
        return True
    # So many passes would take a moving address out of the tile's memory.
    accesses = (
        each for each in recurrences.loop.header.instructions if each.op in ("load", "store")
    )
    addresses = (recurrences.of(access.args[-1]) for access in accesses)
    return passes.type is I32 and any(each and each.step.number for each in addresses)


def emit_passes(recurrences: Recurrences, facts: Facts) -> Value | None:
    """Emits how often the latch runs if no other exit is taken, if its test tells that."""
    loop = recurrences.loop
    latch = loop.latches[0]
    condition = latch.terminator.args[0] if latch.terminator.op == "branch" else None
    test = condition.definition if isinstance(condition, Var) else None
    if not test or test.op not in COMPARISONS or test.args[0].type.bits > 32:
        return None
    if all(successor in loop.blocks for successor in latch.successors):
        return None
    op, args = test.op, test.args
    if latch.successors[0] is not loop.header:
        op, args = INVERSE[op], args[::-1]
    first, second = (recurrences.of(value) for value in args)
    if first is None or second is None or first.is_invariant == second.is_invariant:
        return None
    if op == "ne":
        return _until_equal(recurrences, first, second)
    if op not in ("ult", "slt"):
        return None
    moving = args[0] if second.is_invariant else args[1]
    flags = (
        moving.definition.flags if isinstance(moving, Var) and moving.definition else frozenset()
    )
    return _while_less(recurrences, facts, op, first, second, f"n{op[0]}w" in flags)


def _until_equal(recurrences: Recurrences, first: Recurrence, second: Recurrence) -> Value | None:
    builder = recurrences.builder
    step, distance = (first.step - second.step).number, second.start - first.start
    if step is None or abs(step).bit_count() != 1:
        return None
    if step < 0:
        step, distance = -step, distance * -1
    if step == 1:
        return (distance + 1).emit(builder)
    # A longer step may jump over its bound for ever, which is defined if there is another exit.
    if len(list(recurrences.loop.exits())) > 1:
        return None
    return builder.op("add", builder.op("lshr", distance.emit(builder), step.bit_length() - 1), 1)


def _while_less(
    recurrences: Recurrences,
    facts: Facts,
    op: str,
    first: Recurrence,
    second: Recurrence,
    never_wraps: bool,
) -> Value | None:
    builder = recurrences.builder
    step = (first.step - second.step).number
    if step is None or step <= 0 or (step > 1 and not never_wraps):
        return None
    low, high = first.start.emit(builder), second.start.emit(builder)
    earlier = ((each.start - each.step).emit(builder) for each in (first, second))
    gap: Linear = second.start - first.start
    if step == 1 and facts.is_less(op, *earlier):
        return (gap + 1).emit(builder)
    more = builder.op("add", builder.op("udiv", (gap - 1).emit(builder), step), 2)
    return builder.select(builder.compare(op, low, high), more, constant(low.type, 1))
