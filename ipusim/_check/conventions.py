"""Checks each routine against its calling convention, which depends on who wrote and calls it."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import cast

from ipusim._check.operations import AUX, LINK, STACK, VERTEX_BASE, WORKER_BASE, register_name
from ipusim._check.program import Function, Issue
from ipusim._check.rules import finding
from ipusim._check.state import WORKERS_RUNNING
from ipusim._check.summary import Return, RoutineSummary, StackDepth
from ipusim._check.values import MIXED, AbstractValue, Base, at_entry
from ipusim._toolchain import Diagnostic, StackSize

PRESERVED = (7, 8, 9, AUX + 6, AUX + 7)
_PRESERVED_BY_SUPERVISORS = (9,)
_ARGUMENTS = frozenset((0, 1, 2, 3, *range(AUX, AUX + 6)))
_ALWAYS_GIVEN = frozenset((LINK, STACK, WORKER_BASE, VERTEX_BASE, WORKERS_RUNNING))
_ENTRY_STACK = Base("entry", STACK)


class Role(Enum):
    WORKER_VERTEX = auto()  # has no caller and no stack pointer, and preserves nothing
    LAUNCHED_WORKER = auto()  # the same, but may rely on registers from its previous launch
    SUPERVISOR_VERTEX = auto()  # hand-written: preserves $m9, $m10 and $sp
    FUNCTION = auto()  # follows the whole calling convention
    LIKELY_FUNCTION = auto()  # has no caller in sight, and reads only what a function is given
    SUBROUTINE = auto()  # has a private convention with its callers
    FRAGMENT = auto()  # a piece of another routine


def follows_convention(function: Function) -> bool:
    """Returns whether a compiler wrote a function, or calls it, or could call it."""
    return (
        function.is_compiled
        or any(name.startswith("_Z") for name in function.names)
        or function.has_compiled_caller
    )


def role_of(start: Issue, context: str, summary: RoutineSummary, *, is_only_export: bool) -> Role:
    """Infers the role of a routine that is neither a named entry nor launched by a supervisor."""
    function = start.function
    if start is not function.start:
        return Role.SUBROUTINE if start.callers else Role.FRAGMENT
    takes_only_arguments = summary.inputs <= _ARGUMENTS | _ALWAYS_GIVEN
    if context == "worker" and not start.callers:
        uses_state = summary.exits or VERTEX_BASE in summary.inputs
        is_plain_entry = is_only_export and uses_state and not follows_convention(function)
        if function.is_vertex or is_plain_entry:
            return Role.WORKER_VERTEX
    if follows_convention(function):
        return Role.FUNCTION
    if start.callers:
        return Role.SUBROUTINE
    if function.is_vertex or (context == "supervisor" and not start.is_shared):
        return Role.SUPERVISOR_VERTEX
    if start.is_shared:
        return Role.FRAGMENT
    return Role.LIKELY_FUNCTION if takes_only_arguments else Role.SUBROUTINE


def check_routine(start: Issue, role: Role, summary: RoutineSummary) -> Iterator[Diagnostic]:
    """Checks a routine's returns and its use of the stack against what its role promises."""
    is_worker_entry = role in (Role.WORKER_VERTEX, Role.LAUNCHED_WORKER)
    for ret in summary.returns:
        if is_worker_entry:
            yield from _check_entry_return(start, ret)
        elif role is not Role.FRAGMENT and STACK not in summary.poisoned:
            yield from _check_return(start, role, ret, summary)
    if role is Role.WORKER_VERTEX and summary.stack_access:
        message = f"{start.name} uses the stack before it sets $sp; begin with `mov $sp, $m12`"
        yield finding(summary.stack_access, "stack-unset", message)
    yield from _check_stack_alignment(role, summary)


def check_declared_stack(
    start: Issue, role: Role, summary: RoutineSummary, declared: StackSize
) -> Iterator[Diagnostic]:
    """Checks that a routine uses no more stack than it declares."""
    deepest = deepest_stack_use(role, summary, with_callees=declared.includes_callees)
    if deepest and deepest.size > declared.size:
        counted = ", its callees included" if declared.includes_callees else ""
        where = f" at line {declared.location.line}" if declared.location.line else ""
        message = (
            f"{start.name} uses {deepest.size} bytes of stack{counted},"
            f" but declares {declared.size}{where}"
        )
        yield finding(deepest.issue, "frame-size", message)


def deepest_stack_use(
    role: Role, summary: RoutineSummary, *, with_callees: bool
) -> StackDepth | None:
    """Returns how far a routine reaches into its stack, or None if it uses none."""
    depths = summary.total_depths if with_callees else summary.own_depths
    found = [
        depth
        for register, depth in depths.items()
        if register == WORKER_BASE or _has_stack_pointer(role, summary)
    ]
    return max(found, key=lambda depth: depth.size, default=None)


def check_fall_through(issue: Issue, following: Issue) -> Iterator[Diagnostic]:
    """Warns if control falls from a function without a .size into the next one.

    The fall is taken as intended if the next one is a known second entry.
    """
    function = issue.function
    if following.function is function or function.end or not function.symbols:
        return
    last = next((each for each in reversed(function.issues) if not each.is_nop), None)
    if last and not (following.is_shared or following.is_address_taken):
        message = f"control runs off the end of {function.name} into {following.function.name}"
        yield finding(last, "falls-off-end", message, "warning")


def _has_stack_pointer(role: Role, summary: RoutineSummary) -> bool:
    """Returns whether $m11 is a stack pointer, which in hand-written workers it need not be."""
    if role in (Role.FUNCTION, Role.SUPERVISOR_VERTEX):
        return True
    movers = (issue.first for issue, _ in summary.stack_moves)
    if any(op and op.form.addressing in ("stepped", "walked") for op in movers):
        return False
    if role is Role.SUBROUTINE:
        return STACK in summary.own_depths
    return role in (Role.WORKER_VERTEX, Role.LIKELY_FUNCTION)


def _check_entry_return(start: Issue, ret: Return) -> Iterator[Diagnostic]:
    target = ret.target
    is_link = target.equals(at_entry(LINK)) or target.kind == "link"
    if is_link or (ret.register == LINK and target.base == MIXED):
        message = f"the worker entry {start.name} returns, but has no caller; end it with an exit"
        if (
            not start.section.unit.names_contexts
            and start.origin.context
            and not start.section.is_compiled
        ):
            message += ", or mark it .supervisor"
        yield finding(ret.issue, "entry-returns", message)


def _check_return(
    start: Issue, role: Role, ret: Return, summary: RoutineSummary
) -> Iterator[Diagnostic]:
    issue, register, target, state = ret
    is_private = role is Role.SUBROUTINE
    links = {call.control.registers["d"] for call in start.callers if call.control} or {LINK}
    has_link = any(target.equals(at_entry(link)) for link in links)
    if not has_link and register not in links:
        return
    stack = state.registers[STACK]
    if _has_stack_pointer(role, summary) and (problem := _imbalance(stack)):
        # Whatever was reloaded from such a stack is wrong for the same reason.
        yield finding(issue, "unbalanced-stack", f"{start.name} returns {problem}")
        return
    is_lost = not has_link and (not is_private or target.kind in ("link", "mixed", "loaded"))
    if is_lost and register not in summary.poisoned:
        cause = "it no longer holds the return address"
        if target.base and target.kind == "link":
            call = cast(Issue, target.base.key)
            where = f"line {call.location.line}" if call.location.line else call.name
            cause = f"the call at {where} overwrote the return address"
        message = f"{start.name} returns through {register_name(register)}, but {cause}"
        yield finding(issue, "preserved-register", message)
    promised = {
        Role.FUNCTION: PRESERVED,
        Role.SUPERVISOR_VERTEX: _PRESERVED_BY_SUPERVISORS,
    }.get(role, ())
    for kept in PRESERVED:
        value = state.registers[kept]
        if value.equals(at_entry(kept)) or kept in summary.poisoned:
            continue
        how = "on some path " if value.base == MIXED else ""
        message = f"{start.name} returns {how}without restoring {register_name(kept)}"
        if kept in promised or _was_saved(kept, ret):
            yield finding(issue, "preserved-register", message)
        elif role is Role.LIKELY_FUNCTION and start.function.is_exported:
            yield finding(issue, "preserved-register", f"{message}, which C++ needs", "warning")


def _imbalance(stack: AbstractValue) -> str:
    if stack.base == _ENTRY_STACK and stack.offset:
        side = "below" if stack.offset < 0 else "above"
        return f"with $sp {abs(stack.offset)} bytes {side} where it began"
    if stack.base == MIXED:
        return "with a $sp that depends on the path taken"
    if stack.kind in ("entry", "zero", "section") and stack.base != _ENTRY_STACK:
        return "without restoring $sp"
    return ""


def _was_saved(register: int, ret: Return) -> bool:
    """Returns whether a routine saved a register in its frame, and so means to restore it."""
    return any(
        base == _ENTRY_STACK and offset < 0 and held.equals(at_entry(register))
        for (base, offset), held in ret.state.slots.items()
    )


def _check_stack_alignment(role: Role, summary: RoutineSummary) -> Iterator[Diagnostic]:
    bases = {Base("entry", WORKER_BASE)}
    if _has_stack_pointer(role, summary):
        bases.add(_ENTRY_STACK)
    for issue, stack in summary.stack_moves:
        if stack.base in bases and stack.offset < 0 and stack.offset % 8:
            message = f"$sp is {-stack.offset} bytes down here, and must stay a multiple of 8"
            # A routine's own accesses have a rule of their own, so only its callees can suffer.
            severity = "error" if summary.misaligns_callee else "warning"
            yield finding(issue, "misaligned-stack", message, severity)
            return
