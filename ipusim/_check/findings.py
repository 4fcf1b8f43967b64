"""Runs every rule on a program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ipusim._base.arguments import check_names
from ipusim._base.errors import UsageError
from ipusim._base.target import Target
from ipusim._base.text import printable, suggestion
from ipusim._check.program import DecodedProgram
from ipusim._check.routines import check_routines
from ipusim._check.rules import RULES
from ipusim._check.structural import check_empty_functions, check_issue, check_symbols
from ipusim._check.suppressions import Suppressions
from ipusim._toolchain import Diagnostic, Program, diagnose, diagnostics_of, find_entry, units_of
from ipusim._toolchain.driver import Input, Path


class Finding(NamedTuple):
    """A Finding is one error or warning from `check`.

    In an object file, `line` and `column` are None.
    """

    file: str
    line: int | None
    column: int | None
    severity: str  # "error" or "warning"
    rule: str
    message: str

    def __str__(self) -> str:
        location = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        return printable(f"{location}: {self.severity}: {self.message} [{self.rule}]")


def check(
    *paths: Input,
    text: str | None = None,
    include: Path | Iterable[Path] = (),
    defines: Mapping[str, object] | None = None,
    target: str | Target | None = None,
    entries: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
) -> list[Finding]:
    """Validates sources, objects and programs together, without running them.

    The inputs are those of `assemble`. `entries` names vertices that cannot be recognised as such,
    and `ignore` names rules to leave out. Faults in the code are returned, never raised.
    """
    program = diagnose(*paths, text=text, include=include, defines=defines, target=target)
    return [as_finding(found) for found in find_diagnostics(program, entries, ignore)]


def as_finding(diagnostic: Diagnostic) -> Finding:
    location, severity, rule, message, _ = diagnostic
    column = (location.column or 1) if location.line else None
    return Finding(location.file, location.line or None, column, severity, rule, message)


def find_diagnostics(
    program: Program, entries: str | Iterable[str], ignore: str | Iterable[str]
) -> list[Diagnostic]:
    """Returns the diagnostics of the assembler and the rules, by file and line.

    Those that are suppressed or ignored are left out.
    """
    ignored = check_names(ignore, "ignore")
    for rule in ignored:
        if rule not in RULES:
            raise UsageError(f"there is no rule {rule}{suggestion(rule, RULES)}")
    refusals = [why for unit in units_of(program) for why in unit.refusals.values()]
    broken = _apply_rules(program, check_names(entries, "entries"))
    found = [*diagnostics_of(program), *refusals, *broken]
    files = {unit.name: index for index, unit in enumerate(units_of(program))}
    distinct: dict[tuple[object, ...], Diagnostic] = {}
    texts = {file: text for unit in units_of(program) for file, text in unit.annotated.items()}
    for each in Suppressions(texts).apply(found):
        if each.rule not in ignored:
            distinct.setdefault((each.location[:3], each.rule, each.message), each)
    return sorted(
        distinct.values(), key=lambda d: (files.get(d.location.file, len(files)), d.location[:3])
    )


def _apply_rules(program: Program, entries: Iterable[str]) -> Iterator[Diagnostic]:
    code = DecodedProgram(program)
    # A file that could not be read to its end has no symbols, so none can be called missing.
    is_whole = all(unit.sections for unit in code.units) or not diagnostics_of(program)
    names = [find_entry(program, name) for name in entries] if is_whole else []
    starts = {start for name in names if (start := code.find(name))}
    for issue in code.issues():
        if issue.offset in issue.section.raw.code:
            yield from check_issue(issue, code)
    yield from check_empty_functions(code)
    yield from check_routines(code, starts)
    if is_whole:
        exported = [function.start for function in code.functions if function.is_exported]
        roots = sorted(starts) or exported or [function.start for function in code.functions]
        yield from check_symbols(code, (start.section for start in roots))
