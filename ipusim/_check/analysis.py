"""The figures of each function, loop and block, as plain records."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from ipusim._check.bounds import pipeline_bound, slowest_recurrence
from ipusim._check.cfg import (
    BasicBlock,
    Loop,
    basic_blocks,
    extreme_path,
    find_loops,
    is_call,
    likely_steps,
)
from ipusim._check.operations import STACK, WORKER_BASE, ZEROS, DecodedOp, register_name
from ipusim._check.program import DecodedProgram, Function, Issue, is_runtime_symbol
from ipusim._check.timing import PathStep, Stall, time_path
from ipusim._report.analysis import FunctionAnalysis, Record
from ipusim._toolchain import Program
from ipusim._toolchain.asm.scope import written_name

_FRAME = 9
_REASONS = {
    "slow": "a slow instruction",
    "straddle": "it lands on a bundle that is not 8-byte aligned",
    "branch": "a taken branch",
    "sync": "a sync, with no worker to wait for",
}


def analyze(program: Program) -> list[FunctionAnalysis]:
    """Counts the cycles of each function, loop and basic block without running them.

    The cycles are tile cycles of one context, and leave out the routines that it calls.
    """
    code = DecodedProgram(program)
    found = []
    for function in code.functions:
        if blocks := basic_blocks(function):
            counter = _CycleCounter(function)
            loops = [counter.of_loop(loop) for loop in find_loops(blocks)]
            parts = [counter.of_block(block) for block in blocks]
            found.append(FunctionAnalysis(counter.of_function(blocks), loops, parts))
    return found


class _CycleCounter:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.stack_pointers = _stack_pointers(function)

    def of_function(self, blocks: list[BasicBlock]) -> Record:
        slowest, fastest = (extreme_path(blocks, [], choose) for choose in (max, min))
        return self._record(self.function.name, blocks, slowest, fastest) | {
            "code_bytes": sum(issue.size for block in blocks for issue in block.issues)
        }

    def of_loop(self, loop: Loop) -> Record:
        slowest, fastest = (extreme_path(loop.blocks, loop.back_edges, c) for c in (max, min))
        repeat = loop.repeat.control if loop.repeat else None
        return self._record(loop.label, loop.blocks, slowest, fastest, repeats=True) | {
            "kind": "rpt" if repeat else "branch",
            "depth": min(block.depth for block in loop.blocks),
            "passes": repeat.numbers.get("n") if repeat else None,
        }

    def of_block(self, block: BasicBlock) -> Record:
        steps = likely_steps(block)
        return self._record(block.issues[0].name, [block], steps, steps)

    def _record(
        self,
        label: str,
        blocks: list[BasicBlock],
        path: list[PathStep],
        fastest: list[PathStep],
        *,
        repeats: bool = False,
    ) -> Record:
        first, context = blocks[0].issues[0], blocks[0].context
        timed, quick = (time_path(p, context, before=p if repeats else ()) for p in (path, fastest))
        if quick.cycles > timed.cycles:  # the paths were chosen without stalls across blocks
            path, timed, quick = fastest, quick, timed
        operations = [op for step in path for op in step.issue.operations]
        working = [op for op in operations if not op.is_filler]
        accesses = [access for op in working for access in op.form.accesses]
        counted_stalls = timed.stalls if context == "supervisor" else []
        return {
            "label": label,
            "function": self.function.name,
            "file": first.location.file,
            "line": first.location.line or None,
            "context": context,
            "instructions": len(operations),
            "issues": len(path),
            "cycles": timed.cycles,
            "fastest_cycles": quick.cycles,
            "main": sum(op.form.pipeline == "main" for op in working),
            "aux": sum(op.form.pipeline == "aux" for op in working),
            "bundles": len(operations) - len(path),
            "flops": sum(op.form.flops for op in working),
            "bytes_loaded": sum(access.size for access in accesses if not access.store),
            "bytes_stored": sum(access.size for access in accesses if access.store),
            "spills": sum(op.is_store for op in working if self._uses_stack(op)),
            "reloads": sum(not op.is_store for op in working if self._uses_stack(op)),
            "stall_cycles": sum(stall.cycles for stall in counted_stalls),
            "waits": [_stall_record(stall) for stall in timed.stalls],
            "calls": [self._call(i) for block in blocks for i in block.issues if is_call(i)],
            "could_bundle": [pair for block in blocks for pair in _bundle_hints(block)],
            **(_bounds(path, context) if repeats else {}),
        }

    def _uses_stack(self, op: DecodedOp) -> bool:
        return op.form.addressing == "indexed" and not self.stack_pointers.isdisjoint(
            (op.registers["b"], op.registers["l"])
        )

    def _call(self, issue: Issue) -> Record:
        callee = issue.destination
        if not callee:
            return _located(issue) | {"symbol": None, "defined_in": None}
        defined_in = "program" if callee.is_defined else "nowhere"
        if not callee.is_defined and is_runtime_symbol(callee.name):
            defined_in = "runtime"
        return _located(issue) | {"symbol": written_name(callee.name), "defined_in": defined_in}


def _bounds(path: list[PathStep], context: str) -> Record:
    by_pipeline, pipeline = pipeline_bound(path, context)
    recurrence = slowest_recurrence(path, context)
    return {
        "lower_bound": max(by_pipeline, recurrence.cycles),
        "pipeline_bound": by_pipeline,
        "busier_pipeline": pipeline,
        "dependence_bound": recurrence.cycles,
        "carried_by": [register_name(register) for register in recurrence.registers],
    }


def _stack_pointers(function: Function) -> set[int]:
    """Returns the registers that point into a function's stack.

    Hand-written code may keep anything in $m11, and then its accesses are not spills.
    """
    sources = {STACK, WORKER_BASE, _FRAME, *ZEROS}
    writers = (op for issue in function.issues for op in issue.operations if STACK in op.writes)
    is_stack = function.is_compiled or all(
        op.mnemonic in ("add", "or") and op.reads <= sources for op in writers
    )
    return {WORKER_BASE, STACK} if is_stack else {WORKER_BASE}


def _located(issue: Issue) -> Record:
    return {"file": issue.location.file, "line": issue.location.line or None, "text": issue.text()}


def _stall_record(stall: Stall) -> Record:
    why = _REASONS.get(stall.reason) or f"{register_name(stall.register)} is not ready"
    return _located(stall.issue) | {"cycles": stall.cycles, "reason": stall.reason, "why": why}


def _bundle_hints(block: BasicBlock) -> Iterator[Record]:
    paired = None
    for first, second in pairwise(block.issues):
        if first is not paired and _could_share(first, second):
            paired = second
            yield {"first": _located(first), "second": _located(second)}


def _could_share(first: Issue, second: Issue) -> bool:
    """Returns whether two neighbouring instructions could form a bundle.

    Both halves of a bundle read before either writes, so the second must not read what the first
    writes.
    """
    if first.size + second.size != 8 or first.control:
        return False
    a, b = first.operations[0], second.operations[0]
    return (
        a.form.pipeline != b.form.pipeline
        and all(op.form.bundles and not op.is_filler and op.mnemonic != "trap" for op in (a, b))
        and a.writes.isdisjoint(b.reads)
        and a.destinations.isdisjoint(b.destinations)
    )
