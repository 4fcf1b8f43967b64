"""The passes that turn one function into the tile's instructions, in order."""

from __future__ import annotations

from collections.abc import Callable

from ipusim._base.target import Target
from ipusim._toolchain.codegen.cfg import FlowGraph, normalise
from ipusim._toolchain.codegen.ir import Block, Const, Function, operands_if
from ipusim._toolchain.codegen.legalise import legalise
from ipusim._toolchain.codegen.legalise.switches import lower_switches
from ipusim._toolchain.codegen.loops.counters import count_loops
from ipusim._toolchain.codegen.loops.strides import reduce_strides
from ipusim._toolchain.codegen.loops.vectorise import vectorise_loops
from ipusim._toolchain.codegen.machine.addresses import fold_addresses, step_pointers
from ipusim._toolchain.codegen.machine.allocate import allocate
from ipusim._toolchain.codegen.machine.frame import build_frame
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.machine.select import select
from ipusim._toolchain.codegen.machine_code import MachineInstruction
from ipusim._toolchain.codegen.simplify import (
    drop_assumptions,
    hoist_invariants,
    remove_dead_code,
    share_common_values,
    sink_tests,
)

_MOST_REPEATED_BUNDLES = 256


def compile_function(
    function: Function, target: Target, callee_for: Callable[[str], str] = str
) -> MachineFunction:
    """Compiles a function, which it changes. `callee_for` gives the symbol that each call means."""
    lower_switches(function)
    graph = normalise(function)
    share_common_values(function, graph)
    if vectorise_loops(function, graph):
        graph = normalise(function)
    count_loops(graph, (1 << target.repeat_bits) - 1)
    drop_assumptions(function)
    remove_dead_code(function)
    legalise(function)
    _rename_callees(function, callee_for)
    _tidy(function, graph)
    reduce_strides(function, graph)
    _tidy(function, graph)
    fold_addresses(function, graph)
    remove_dead_code(function)
    step_pointers(function)
    machine = _select_and_allocate(function, graph, target)
    build_frame(machine)
    return machine


def _tidy(function: Function, graph: FlowGraph) -> None:
    remove_dead_code(function)
    hoist_invariants(graph)
    share_common_values(function, graph)
    sink_tests(function)


def _rename_callees(function: Function, callee_for: Callable[[str], str]) -> None:
    for instruction in function.instructions():
        callee = instruction.args[0] if instruction.op == "call" else None
        if isinstance(callee, Const) and callee.symbol:
            instruction.args[0] = callee._replace(symbol=callee_for(callee.symbol))


def _select_and_allocate(function: Function, graph: FlowGraph, target: Target) -> MachineFunction:
    """Tries `rpt` on each loop that may take it, and starts again if a body does not fit."""
    repeated = [block for block in function.blocks if _may_repeat(function, block)]
    while True:
        machine = select(function, graph, target.architecture, repeated)
        if all(map(_fits_repeat, repeated)):
            allocate(machine)
            if all(map(_fits_repeat, repeated)):
                return machine
        repeated = [block for block in repeated if _fits_repeat(block)]


def _may_repeat(function: Function, block: Block) -> bool:
    if (
        function.is_supervisor
        or block.terminator.op != "countdown"
        or block not in block.successors
    ):
        return False
    has_passes = len(operands_if(block.terminator.args[0], "counter") or ()) == 2
    return has_passes and not any(each.op in ("call", "asm") for each in block.instructions)


def _fits_repeat(block: Block) -> bool:
    body = block.code[:-1]
    words = sum(each.results[0].words if each.op == "copy" else 1 for each in body)
    return words <= _MOST_REPEATED_BUNDLES and all(map(_is_repeatable, body))


def _is_repeatable(each: MachineInstruction) -> bool:
    return each.op == "copy" or bool(each.form and each.form.bundles and not each.form.role)
