"""Finds the routines of a program, analyses each, and applies the rules that need data flow."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ipusim._base.target import Target
from ipusim._check.conventions import Role, check_routine, role_of
from ipusim._check.dataflow import Dataflow
from ipusim._check.declarations import check_declarations
from ipusim._check.operations import STACK, VERTEX_BASE
from ipusim._check.program import DecodedProgram, Issue
from ipusim._check.rules import finding
from ipusim._check.summary import Routine, WorkerLaunch
from ipusim._check.values import Base
from ipusim._toolchain import Diagnostic


def check_routines(code: DecodedProgram, entries: Collection[Issue]) -> Iterator[Diagnostic]:
    dataflow = Dataflow(code)
    launched = _follow_everything(code, dataflow)
    exports = [function.start for function in code.functions if function.is_exported]
    roles: dict[Routine, Role] = {}
    for routine, summary in dataflow.summaries.items():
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
            yield from _check_run_address(launch, role, dataflow, code.target)
    yield from check_declarations(code, dataflow.summaries, roles)


def _follow_everything(code: DecodedProgram, dataflow: Dataflow) -> set[Issue]:
    """Summarises all code that has a name. Returns the entries that supervisors launch."""
    for function in code.functions:
        is_padding = not function.symbols and all(issue.is_nop for issue in function.issues)
        if function.start.offset in function.start.section.raw.code and not is_padding:
            dataflow.summarise(Routine(function.start, function.context))
    launched = {launch.entry for whole in dataflow.summaries.values() for launch in whole.launches}
    for entry in sorted(launched):
        dataflow.summarise(Routine(entry, "worker"))
    for issue in code.issues():
        is_named = issue.is_address_taken or any(
            not label.startswith(".L") for label in issue.labels
        )
        is_code = issue.offset in issue.section.raw.code and not issue.is_nop
        if is_named and is_code and issue not in dataflow.reached:
            function = issue.function
            context = function.context if function.is_compiled else issue.origin.context
            dataflow.summarise(Routine(issue, context))
    return launched


def _check_run_address(
    launch: WorkerLaunch, role: Role, dataflow: Dataflow, target: Target
) -> Iterator[Diagnostic]:
    issue, entry, state = launch
    if not issue.first or issue.first.mnemonic != "run":
        return
    pointers = [Base("entry", STACK)]
    if role is Role.SUPERVISOR_VERTEX:
        pointers.append(Base("entry", 0))  # $m0 points at its own vertex state
    is_pointer = state.base in pointers or state.kind == "section"
    is_absolute = is_pointer and state.offset > -target.memory_base // 2
    worker = dataflow.summaries.get(Routine(entry, "worker"))
    if is_absolute and worker and VERTEX_BASE in worker.inputs:
        message = (
            "run takes its vertex state relative to the start of memory, but this address is"
            " absolute; subtract TMEM_REGION0_BASE_ADDR"
        )
        yield finding(issue, "run-address", message)
