"""Clean-ups between passes: common subexpressions, invariant code and dead code."""

from __future__ import annotations

from ipusim._toolchain.codegen.cfg import FlowGraph
from ipusim._toolchain.codegen.folding import COMPARISONS
from ipusim._toolchain.codegen.ir import Block, Function, Instruction, Value, Var


def remove_dead_code(function: Function) -> None:
    """Keeps only what an instruction with an effect depends on."""
    pending = [each for each in function.instructions() if each.has_effect]
    needed = set(pending)
    while pending:
        for value in pending.pop().args:
            if isinstance(value, Var) and value.definition and value.definition not in needed:
                needed.add(value.definition)
                pending.append(value.definition)
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if each in needed]


def share_common_values(function: Function, graph: FlowGraph) -> None:
    """Reuses the result of an equal instruction that has surely run, and drops one-way phis."""
    earlier: dict[tuple[object, ...], list[tuple[Block, Var]]] = {}
    replacements: dict[Var, Value] = {}
    for block in graph.order:
        kept = []
        for instruction in block.instructions:
            args = instruction.args = [
                replacements.get(value, value) if isinstance(value, Var) else value
                for value in instruction.args
            ]
            same: Value | None = None
            if instruction.op == "phi" and len(args) == 1:
                same = args[0]
            elif len(instruction.results) == 1 and instruction.is_pure:
                equals = earlier.setdefault((instruction.op, instruction.result.type, *args), [])
                same = next((var for home, var in equals if graph.dominates(home, block)), None)
                if same is None:
                    equals.append((block, instruction.result))
            if same is None:
                kept.append(instruction)
            else:
                replacements[instruction.result] = same
        block.instructions = kept
    function.substitute(replacements)


def hoist_invariants(graph: FlowGraph) -> None:
    """Moves to a loop's preheader what each pass would compute alike."""
    for loop in reversed(graph.loops):
        varying = loop.definitions()
        for block in loop.blocks:
            if not all(graph.dominates(block, latch) for latch in loop.latches):
                continue
            kept = []
            for instruction in block.instructions:
                if _can_move(instruction) and varying.isdisjoint(instruction.args):
                    loop.preheader.instructions.insert(-1, instruction)
                    varying.difference_update(instruction.results)
                else:
                    kept.append(instruction)
            block.instructions = kept


def _can_move(instruction: Instruction) -> bool:
    # Arithmetic on floats may trap, or follow a rounding mode that the loop changes.
    return instruction.is_pure and not instruction.op.startswith("ipu.f")


def drop_assumptions(function: Function) -> None:
    """Deletes what only informs the passes over loops."""
    for block in function.blocks:
        block.instructions = [
            each for each in block.instructions if not each.op.startswith("assume")
        ]


def sink_tests(function: Function) -> None:
    """Moves a comparison that only its block's branch uses to just before that branch."""
    users = function.users()
    for block in function.blocks:
        condition = block.terminator.args[0] if block.terminator.op == "branch" else None
        test = condition.definition if isinstance(condition, Var) else None
        if (
            test
            and test.op in COMPARISONS
            and len(users[test.result]) == 1
            and test in block.instructions
        ):
            block.instructions.remove(test)
            block.instructions.insert(-1, test)
