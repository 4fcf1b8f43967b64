"""The name and severity of every rule. docs/guides/checks.md explains each."""

from __future__ import annotations

from ipusim._check.program import Issue
from ipusim._toolchain import RULES as ASSEMBLER_RULES
from ipusim._toolchain import Diagnostic
from ipusim._toolchain.objects.demangling import cpp_names

SEVERITIES = {
    "branch-target": "error",
    "entry-returns": "error",
    "falls-off-end": "error",
    "frame-size": "error",
    "invalid-address": "error",
    "invalid-instruction": "error",
    "launch-operand": "error",
    "memory-conflict": "error",
    "misaligned-access": "error",
    "misaligned-stack": "error",
    "preserved-register": "error",
    "supervisor-exits": "error",
    "unbalanced-stack": "error",
    "undefined-symbol": "error",
    "unknown-control-register": "error",
    "wrong-context": "error",
    "missing-sync": "warning",
    "read-only-register": "warning",
    "rpt-count": "warning",
    "run-address": "warning",
    "stack-unset": "warning",
    "undeclared-stack": "warning",
    "unknown-rule": "warning",
    "unpopulated-register": "warning",
}
RULES = frozenset((*SEVERITIES, *ASSEMBLER_RULES))
# The same comments silence the sanitizer. docs/guides/sanitizer.md explains these.
SANITIZER_RULES = frozenset(
    (
        *("overrun", "input-write", "state-overrun", "race", "uninitialised", "unwritten"),
        *("stack-overflow", "preserved-register", "rpt-count", "far-read"),
    )
)


def finding(issue: Issue, rule: str, message: str, severity: str = "") -> Diagnostic:
    if not issue.location.line:
        message = f"at {issue.name}: {message}"
    source = None if issue.origin.is_cpp else issue.origin.compiled_from
    notes = (f"compiled from {source[0]}:{source[1]}",) if source else ()
    return Diagnostic(
        issue.location, severity or SEVERITIES[rule], rule, message, (*notes, *cpp_names([message]))
    )
