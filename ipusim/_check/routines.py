"""Finds the routines of a program, follows each, and gathers what the flow rules say."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ipusim._base.target import Target
from ipusim._check.code import Code, Issue
from ipusim._check.conventions import Role, check_declared_stack, check_routine, role_of
from ipusim._check.flow import Flow
from ipusim._check.operations import STACK, VERTEX_BASE
from ipusim._check.rules import finding
from ipusim._check.summary import Launch, Routine
from ipusim._check.values import Base
from ipusim._toolchain import Diagnostic


def check_routines(code: Code, entries: Collection[Issue]) -> Iterator[Diagnostic]:
    flow = Flow(code)
    launched = _follow_everything(code, flow)
    exports = [function.start for function in code.functions if function.is_exported]
    roles: dict[Routine, Role] = {}
    for routine, summary in flow.summaries.items():
        start, context = routine
        role = role_of(start, context, summary, is_only_export=exports == [start])
        if start in entries and context != "supervisor":
            role = Role.WORKER_VERTEX
        elif start in launched and context == "worker" and role is not Role.WORKER_VERTEX:
            role = Role.LAUNCHED_WORKER
        roles[routine] = role
        yield from summary.findings
        yield from check_routine(start, role, summary)
        for launch in summary.launches:
            yield from _check_run_address(launch, role, flow, code.target)
    yield from _check_declarations(code, flow, roles)


def _follow_everything(code: Code, flow: Flow) -> set[Issue]:
    """Summarises all code that has a name. Returns the entries that supervisors launch."""
    for function in code.functions:
        is_padding = not function.symbols and all(issue.is_idle for issue in function.issues)
        if function.start.offset in function.start.area.section.code and not is_padding:
            flow.summarise(Routine(function.start, function.context))
    launched = {launch.entry for whole in flow.summaries.values() for launch in whole.launches}
    for entry in sorted(launched):
        flow.summarise(Routine(entry, "worker"))
    for issue in code.issues():
        is_named = issue.is_taken or any(not label.startswith(".L") for label in issue.labels)
        is_code = issue.offset in issue.area.section.code and not issue.is_idle
        if is_named and is_code and issue not in flow.reached:
            function = issue.function
            context = function.context if function.is_compiled else issue.origin.context
            flow.summarise(Routine(issue, context))
    return launched


def _check_run_address(
    launch: Launch, role: Role, flow: Flow, target: Target
) -> Iterator[Diagnostic]:
    issue, entry, state = launch
    if not issue.first or issue.first.mnemonic != "run":
        return
    pointers = [Base("entry", STACK), *([Base("entry", 0)] * (role is Role.SUPERVISOR_VERTEX))]
    is_pointer = state.base in pointers or state.kind == "section"
    is_absolute = is_pointer and state.offset > -target.memory_base // 2
    worker = flow.summaries.get(Routine(entry, "worker"))
    if is_absolute and worker and VERTEX_BASE in worker.inputs:
        message = (
            "run takes its vertex state relative to the start of memory, but this address is"
            " absolute; subtract TMEM_REGION0_BASE_ADDR"
        )
        yield finding(issue, "run-address", message)


def _check_declarations(code: Code, flow: Flow, roles: dict[Routine, Role]) -> Iterator[Diagnostic]:
    for unit in code.units:
        # Where a size is declared twice, the larger one is what the linker reserves.
        largest = {
            (size.section, size.offset, size.includes_callees, size.whole_section): size
            for size in sorted(unit.stack_sizes, key=lambda size: size.size)
        }
        for declared in largest.values():
            area = code.areas.get((unit, declared.section))
            if not area:
                continue
            starts = [f.start for f in area.functions] if declared.whole_section else []
            for start in starts or filter(None, [area.issues.get(declared.offset)]):
                for context in ("worker", "supervisor", ""):
                    if (routine := Routine(start, context)) in roles:
                        summary = flow.summaries[routine]
                        yield from check_declared_stack(start, roles[routine], summary, declared)
