"""Rules that need no data flow: they read the instructions and symbols as they stand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ipusim._base.text import suggestion
from ipusim._check.operations import AUX, VERTEX_BASE, WORKER_BASE, DecodedOp, register_name
from ipusim._check.program import DecodedProgram, DecodedSection, Issue, is_runtime_symbol
from ipusim._check.rules import finding
from ipusim._encoding import BUNDLE_BIT, control_registers
from ipusim._toolchain import UNDEFINED, Diagnostic, SourceLocation
from ipusim._toolchain.asm.scope import written_name
from ipusim._toolchain.linker.runtime import absence_hint
from ipusim._toolchain.objects.demangling import cpp_names
from ipusim._toolchain.source.predefined import header_hint

_UNPOPULATED = frozenset((14, *range(AUX + 8, AUX + 14)))
_MOST_SUGGESTIONS = 20


def check_issue(issue: Issue, code: DecodedProgram) -> Iterator[Diagnostic]:
    """Checks one issue's branch target, encoding and registers."""
    if issue.has_error or not issue.operations:
        return
    if issue.control and "j" in issue.control.numbers and (problem := _target_problem(issue, code)):
        yield finding(issue, "branch-target", f"{issue.control.mnemonic} goes {problem}")
    if not any(each.is_diagnosed for each in (issue, *issue.body)):
        for problem in _encoding_problems(issue, code):
            yield finding(issue, "invalid-instruction", problem)
    for op in issue.operations:
        yield from _check_registers(issue, op, code)


def check_symbols(code: DecodedProgram, roots: Iterable[DecodedSection]) -> Iterator[Diagnostic]:
    """Reports undefined symbols, but like the linker only in sections that the roots reach."""
    reached = list(dict.fromkeys(roots))
    seen = set(reached)
    hints: dict[str, str] = {}
    for section in reached:
        for relocation, reference in section.references:
            name = reference.name
            if reference.section and reference.section not in seen:
                seen.add(reference.section)
                reached.append(reference.section)
            symbol = section.unit.symbols.get(name)
            is_weak = symbol is not None and symbol.binding == "weak"
            if reference.is_defined or is_weak or is_runtime_symbol(name):
                continue
            if name.startswith(".L") and relocation.location.line:
                continue  # the assembler reports a missing local label itself
            if name not in hints and len(hints) < _MOST_SUGGESTIONS:
                defined = (s.name for s in section.unit.symbols.values() if s.section != UNDEFINED)
                similar = absence_hint(name) or suggestion(name, [*defined, *code.globals])
                hints[name] = similar or header_hint(name, code.target.architecture)
            user = section.function_at(relocation.offset)
            message = (
                f"{user.name if user else section.raw.name} uses {written_name(name)},"
                f" which none of the files defines{hints.get(name, '')}"
            )
            notes = tuple(cpp_names([message]))
            yield Diagnostic(relocation.location, "error", "undefined-symbol", message, notes)


def check_empty_functions(code: DecodedProgram) -> Iterator[Diagnostic]:
    """Warns of functions without an instruction, which macros leave for unused variants."""
    for section in code.sections.values():
        for symbol in section.symbols:
            is_at_end = section.raw.is_code and symbol.value == len(section.raw.data)
            if is_at_end and symbol.kind == "function" and symbol.binding != "local":
                message = f"{symbol.name} has no instruction before the end of {section.raw.name}"
                location = symbol.location or SourceLocation(section.unit.name)
                yield Diagnostic(location, "warning", "falls-off-end", message)


def _target_problem(issue: Issue, code: DecodedProgram) -> str:
    assert issue.control
    destination = issue.destination
    if destination and not destination.is_defined:
        return ""
    if not destination or not destination.section:
        address = destination.offset if destination else 4 * issue.control.numbers["j"]
        is_code = code.target.memory_base <= address < code.target.interleaved_base
        return "" if is_code else f"to {address:#x}, where no code can run"
    section, offset, name = destination.section, destination.offset, written_name(destination.name)
    successor = destination.issue
    if not section.raw.is_code:
        return f"to {name}, which is data in {section.raw.name}"
    if offset % 4:
        return f"{offset % 4} bytes into an instruction"
    if not successor:
        around = section.issues.get(offset - 4)
        if around and around.size == 8:
            return "into the middle of a bundle"
        return f"to {name}, where {section.raw.name} has no instruction"
    if successor.repeated_by and not issue.repeated_by and not _is_peeled(successor.repeated_by):
        return f"to {name}, inside the body of an rpt"
    return ""


def _is_peeled(repeat: Issue) -> bool:
    """Returns whether a `rpt` body also serves as the first and last passes of a pipelined loop.

    Such code jumps over the rpt into the body, and comes back to the rpt from just after the body.
    """
    after = repeat.body[-1].next
    setup = after.destination.issue if after and after.destination else None
    if not setup or setup.section is not repeat.section or repeat < setup:
        return False
    jump = setup.section.issue_around(setup.offset - 4)
    if not jump or not jump.control or jump.control.mnemonic != "bri" or not jump.destination:
        return False
    return jump.destination.issue in repeat.body


def _encoding_problems(issue: Issue, code: DecodedProgram) -> Iterator[str]:
    """Yields what the assembler would have reported, had these words not come from an object."""
    first, last = issue.operations[0], issue.operations[-1]
    for op in issue.operations:
        if not op.form.exists_on(code.target.architecture):
            yield f"{op.mnemonic} does not exist on {code.target.architecture}"
    if first.form.has_inline_word:
        if issue.offset % 8 or issue.section.raw.alignment < 8:
            yield f"{first.mnemonic} must start on an 8-byte boundary"
        following = issue.section.raw.code.get(issue.offset + 4)
        if issue.size < 8 or (following and following.context):
            yield f"{first.mnemonic} needs a word of data after it: .long source << 18 | pointer"
    elif issue.section.raw.word(issue.offset) & BUNDLE_BIT:
        is_marked = issue.size == 8 and last.instruction.bundled
        if not is_marked or (first.form.pipeline, last.form.pipeline) != ("main", "aux"):
            yield "a bundle is a main instruction and then an aux one, both marked as bundled"
        elif shared := first.writes & last.writes:
            yield f"both halves of the bundle write {register_name(min(shared))}"
    if issue.control and issue.control.mnemonic == "rpt" and issue.section.unit.checks_repeats:
        if (issue.offset + issue.size) % 8 or issue.section.raw.alignment < 8:
            yield "the body of this rpt does not start on an 8-byte boundary"
        allowed = [
            m for m in issue.body if m.size == 8 and not any(o.form.role for o in m.operations)
        ]
        if len(allowed) != issue.control.numbers["i"] + 1:
            yield "the body of an rpt holds only bundles, with no control or system instruction"


def _check_registers(issue: Issue, op: DecodedOp, code: DecodedProgram) -> Iterator[Diagnostic]:
    for register in sorted(op.reads & _UNPOPULATED)[:1]:
        message = (
            f"{register_name(register)} does not exist, so the value read from it is undefined"
        )
        yield finding(issue, "unpopulated-register", message)
    for register in op.destinations & {WORKER_BASE, VERTEX_BASE}:
        message = f"{register_name(register)} is read-only, so this write is lost"
        yield finding(issue, "read-only-register", message)
    if {"d", "e"} <= op.registers.keys() and _results_overlap(op):
        yield finding(issue, "invalid-instruction", f"{op.mnemonic} loads one register twice")
    # Only the workers' list of control registers is known to be complete.
    if op.mnemonic in ("get", "put", "uget", "uput") and issue.function.context == "worker":
        known = control_registers(code.target.architecture).values()
        space, number = op.form.pipeline, op.numbers["f"]
        is_for_workers = issue.origin.context != "supervisor"
        if is_for_workers and not any((r.space, r.number) == (space, number) for r in known):
            message = f"a worker has no control register {number} for {op.mnemonic}"
            yield finding(issue, "unknown-control-register", message)


def _results_overlap(op: DecodedOp) -> bool:
    first, second = op.registers["d"], op.registers["e"]
    return first == second & ~1 and first in op.writes
