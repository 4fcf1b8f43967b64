"""Compares the stack that a file declares with the stack that its routines use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ipusim._base.text import suggestion
from ipusim._check.conventions import Role, check_declared_stack, deepest_stack_use
from ipusim._check.program import DecodedProgram, Issue
from ipusim._check.rules import finding
from ipusim._check.summary import Routine, RoutineSummary
from ipusim._toolchain import Diagnostic, StackSize, Unit
from ipusim._toolchain.objects.stack_sizes import names_declared_elsewhere

_VERTICES = (Role.WORKER_VERTEX, Role.SUPERVISOR_VERTEX)


def check_declarations(
    code: DecodedProgram, summaries: Mapping[Routine, RoutineSummary], roles: Mapping[Routine, Role]
) -> Iterator[Diagnostic]:
    """Finds declarations that are too small, that name nothing, or that leave a vertex out."""
    covered: set[Issue | None] = set()
    for unit in code.units:
        for start, declared in _declared_starts(code, unit):
            covered.add(start)
            for context in ("worker", "supervisor", ""):
                if (routine := Routine(start, context)) in roles:
                    summary = summaries[routine]
                    yield from check_declared_stack(start, roles[routine], summary, declared)
        for name, location in names_declared_elsewhere(unit):
            if (reference := code.resolve(unit, name)).is_defined:
                covered.add(reference.issue)
                continue
            known = [*(section.name for section in unit.sections), *code.globals]
            message = f"stack is declared for {name}, which is no function or section"
            message += suggestion(name, known)
            yield Diagnostic(location, "warning", "undeclared-stack", message)
    for routine, role in roles.items():
        if role in _VERTICES and routine.start not in covered:
            yield from _check_left_out(routine.start, role, summaries[routine])


def _declared_starts(code: DecodedProgram, unit: Unit) -> Iterator[tuple[Issue, StackSize]]:
    # Where a size is declared twice, the larger one is what the linker reserves.
    largest = {
        (size.section, size.offset, size.includes_callees, size.whole_section): size
        for size in sorted(unit.stack_sizes, key=lambda size: size.size)
    }
    for declared in largest.values():
        section = code.sections.get((unit, declared.section))
        if not section:
            continue
        starts = [f.start for f in section.functions] if declared.whole_section else []
        for start in starts or filter(None, [section.issues.get(declared.offset)]):
            yield start, declared


def _check_left_out(start: Issue, role: Role, summary: RoutineSummary) -> Iterator[Diagnostic]:
    """Warns only in a file that declares other stacks: in any other, the user chooses the size."""
    deepest = deepest_stack_use(role, summary, with_callees=True)
    is_hand_written = start.function.is_exported and not start.function.is_compiled
    if deepest and is_hand_written and start.section.unit.stack_sizes:
        message = (
            f"{start.name} uses {deepest.size} bytes of stack, but the file's declarations leave"
            f" it out; add `DEF_STACK_USAGE {deepest.size} {start.name}`"
        )
        yield finding(deepest.issue, "undeclared-stack", message)
