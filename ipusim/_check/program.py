"""A program's code as issues and functions, with every symbol resolved as the linker would."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ipusim._check.operations import LINK, VERTEX_BASE, WORKER_BASE, DecodedOp, operation
from ipusim._encoding import BUNDLE_BIT
from ipusim._toolchain import (
    ABSOLUTE,
    CODELET_PREFIX,
    UNDEFINED,
    Origin,
    Program,
    Relocation,
    Section,
    SourceLocation,
    Symbol,
    Unit,
    diagnostics_of,
    runtime_index,
    target_of,
    units_of,
)
from ipusim._toolchain.asm.scope import written_name
from ipusim._toolchain.objects.symbol_table import SymbolTable

_STACK_SYMBOLS = (
    "__supervisor_base",
    "__supervisor_stack_max_growth_plus_one",
    "__worker_stack_max_growth_plus_one",
)


class Reference(NamedTuple):
    """A Reference is a symbol plus an addend, resolved to an offset in a section."""

    name: str
    section: DecodedSection | None  # None for a constant or an undefined symbol
    offset: int
    is_defined: bool = True

    @property
    def issue(self) -> Issue | None:
        return self.section.issues.get(self.offset) if self.section else None


class Issue:
    """An Issue is what one context issues in one turn: an instruction or a bundle."""

    def __init__(self, section: DecodedSection, offset: int, size: int, origin: Origin) -> None:
        self.section = section
        self.offset = offset
        self.size = size
        self.origin = origin
        words = (section.raw.word(at) for at in range(offset, offset + size, 4))
        decoded = [operation(word) for word in words]
        if decoded[0] and decoded[0].form.has_inline_word:
            del decoded[1:]
        # Empty where the bytes are no instruction.
        self.operations = () if None in decoded else tuple(filter(None, decoded))
        self.first = self.operations[0] if self.operations else None
        self.control = self.first if self.first and self.first.form.role == "control" else None
        self.references: dict[DecodedOp, Reference] = {}
        self.function: Function
        self.next: Issue | None = None
        self.is_diagnosed = False  # the assembler has reported its line
        self.has_error = False  # its statement has an error, and the assembler left a no-op
        self.labels: list[str] = []
        self.is_leader = False  # control can arrive from elsewhere than the issue before
        self.is_branch_target = False  # a direct branch or call goes there
        self.is_address_taken = False  # its address is used as data
        self.is_return_point = False  # its address is put into $lr, as for an indirect call
        self.is_shared = False  # another function branches to it
        self.callers: list[Issue] = []
        self.body: list[Issue] = []  # of an rpt
        self.repeated_by: Issue | None = None

    @property
    def location(self) -> SourceLocation:
        return self.origin.location

    @property
    def is_nop(self) -> bool:
        """Says whether this is a lone no-op, which serves only to align what follows."""
        return self.size == 4 and self.first is not None and self.first.is_filler

    @property
    def aborts(self) -> bool:
        return self.first is not None and self.first.is_abort

    @property
    def is_straddling(self) -> bool:
        """Says whether this is a bundle that lies across two 8-byte fetches."""
        return self.size == 8 and self.offset % 8 != 0

    @property
    def destination(self) -> Reference | None:
        """Gives the target of a direct branch or call to a symbol."""
        control = self.control
        return self.references.get(control) if control and "j" in control.numbers else None

    @property
    def name(self) -> str:
        """Gives the issue's label, or else its distance from the start of its function."""
        if self.labels:
            return self.labels[0]
        distance = self.offset - self.function.start.offset
        return f"{self.function.name}+{distance:#x}" if distance else self.function.name

    def locations(self) -> list[SourceLocation]:
        """Returns the source location of each of the issue's instructions."""
        code = self.section.raw.code
        return [
            code[at].location for at in range(self.offset, self.offset + self.size, 4) if at in code
        ]

    def text(self) -> str:
        names = {op: written_name(found.name) for op, found in self.references.items()}
        halves = [op.instruction.text(names.get(op, "")) for op in self.operations]
        return f"{{ {' ; '.join(halves)} }}" if len(halves) == 2 else "".join(halves)

    def __lt__(self, other: Issue) -> bool:
        return (self.section.number, self.offset) < (other.section.number, other.offset)


class Function:
    """A Function runs from a global or `@function` symbol, or a section's start, to the next."""

    def __init__(self, start: Issue, symbols: list[Symbol]) -> None:
        self.start = start
        self.symbols = symbols
        self.names = [symbol.name for symbol in symbols]
        self.name = (self.names or start.labels or [start.section.raw.name])[0]
        self.is_exported = any(symbol.binding != "local" for symbol in symbols)
        self.is_vertex = any(name.startswith(CODELET_PREFIX) for name in self.names)
        self.is_compiled = start.section.is_compiled
        size = max((symbol.size for symbol in symbols), default=0)
        self.end = start.offset + size if size > 0 else None  # as its .size says
        self.issues: list[Issue] = []
        self.table_entries: list[Issue] = []  # where a computed branch may land
        self.has_compiled_caller = False
        self.context = ""  # "worker" or "supervisor"; empty where nothing tells


class DecodedSection:
    """A DecodedSection holds the issues and functions of `raw`, one section of one unit."""

    def __init__(self, number: int, unit: Unit, raw: Section) -> None:
        self.number = number
        self.unit = unit
        self.raw = raw
        self.is_compiled = unit.compiled
        self.symbols: list[Symbol] = []
        self.issues: dict[int, Issue] = {}
        self.references: list[tuple[Relocation, Reference]] = []
        self.functions: list[Function] = []

    def issue_around(self, offset: int) -> Issue | None:
        return self.issues.get(offset & ~3) or self.issues.get((offset & ~3) - 4)

    def function_at(self, offset: int) -> Function | None:
        index = bisect_right(self.functions, offset, key=lambda function: function.start.offset)
        return self.functions[index - 1] if index else None


class DecodedProgram:
    """A DecodedProgram holds every loaded section of a program, with references resolved."""

    def __init__(self, program: Program) -> None:
        self.target = target_of(program)
        self.units = units_of(program)
        self.sections: dict[tuple[Unit, int], DecodedSection] = {}
        self.globals = SymbolTable(self.units).definitions
        for unit in self.units:
            self._add_unit(unit)
        for section in self.sections.values():
            if section.raw.is_code:
                _split_into_issues(section)
                _split_into_functions(section)
        for section in self.sections.values():
            self._resolve_references(section)
        self.functions = [f for section in self.sections.values() for f in section.functions]
        for issue in self.issues():
            _find_repeat_body(issue)
        self._mark_diagnosed(program)

    def issues(self) -> Iterator[Issue]:
        for section in self.sections.values():
            yield from section.issues.values()

    def resolve(self, unit: Unit, name: str, addend: int = 0) -> Reference:
        symbol = unit.symbols.get(name)
        is_own = symbol is not None and symbol.binding != "weak" and symbol.section != UNDEFINED
        if not is_own and name in self.globals:
            unit, symbol = self.globals[name]
        if symbol is None or symbol.section == UNDEFINED:
            return Reference(name, None, addend, is_defined=False)
        section = None if symbol.section == ABSOLUTE else self.sections.get((unit, symbol.section))
        return Reference(name, section, symbol.value + addend)

    def find(self, name: str) -> Issue | None:
        """Returns the issue at a global symbol, or else at a local label of any unit."""
        units = [self.globals[name][0]] if name in self.globals else self.units
        return next(filter(None, (self.resolve(unit, name).issue for unit in units)), None)

    def _mark_diagnosed(self, program: Program) -> None:
        diagnostics = diagnostics_of(program)
        diagnosed_lines = {d.location[:2] for d in diagnostics if d.rule != "wrapped-comment"}
        errors = (d for d in diagnostics if d.severity == "error" and d.rule != "rpt-alignment")
        error_lines = {d.location[:2] for d in errors}
        if not diagnostics:
            return
        for issue in self.issues():
            lines = {location[:2] for location in issue.locations() if location.line}
            issue.is_diagnosed = not diagnosed_lines.isdisjoint(lines) or issue.origin.has_error
            issue.has_error = not error_lines.isdisjoint(lines) or issue.origin.has_error

    def _add_unit(self, unit: Unit) -> None:
        for index, raw in enumerate(unit.sections):
            if not raw.name.startswith((".stack_", ".debug", ".func_ptrs", ".note")):
                self.sections[unit, index] = DecodedSection(len(self.sections), unit, raw)
        for symbol in unit.symbols.values():
            if section := self.sections.get((unit, symbol.section)):
                section.symbols.append(symbol)
                # A function cut out of a listing has lost the .ident, but keeps these labels.
                section.is_compiled |= symbol.name.startswith((".Lfunc_begin", ".Lfunc_end"))
        # Only a compiler ties a .stack_sizes section to its function's; the SDK's macros do not.
        for raw in unit.sections:
            if raw.name == ".stack_sizes" and raw.linked:
                for relocation in raw.relocations:
                    if section := self.sections.get(
                        (unit, unit.symbols[relocation.symbol].section)
                    ):
                        section.is_compiled = True

    def _resolve_references(self, section: DecodedSection) -> None:
        for relocation in section.raw.relocations:
            reference = self.resolve(section.unit, relocation.symbol, relocation.addend)
            section.references.append((relocation, reference))
            user = section.issue_around(relocation.offset)
            if user and user.operations and relocation.kind != "32":
                user.references[user.operations[(relocation.offset - user.offset) // 4]] = reference
            if target := reference.issue:
                _note_use(target, user, is_branch=bool(user and user.destination is reference))


def _note_use(target: Issue, user: Issue | None, *, is_branch: bool) -> None:
    function = target.function
    target.is_leader = True
    if not (user and user.control and is_branch):
        if not target.is_address_taken and target is not function.start:
            function.table_entries.append(target)
        target.is_address_taken = True
        target.is_return_point |= bool(user and user.first and LINK in user.first.writes)
        return
    target.is_branch_target = True
    if user.control.mnemonic == "call":
        target.callers.append(user)
    elif user.function is not function:
        target.is_shared = True
    function.has_compiled_caller |= user.function.is_compiled and target is function.start


def is_runtime_symbol(symbol: str) -> bool:
    """Returns whether the runtime or the launcher defines a symbol."""
    return symbol in _STACK_SYMBOLS or symbol in runtime_index()


def _split_into_issues(section: DecodedSection) -> None:
    locations = (symbol.location for symbol in section.symbols if symbol.location)
    origin = Origin(next(locations, SourceLocation(section.unit.name)), "")
    previous, offset = None, 0
    while offset + 4 <= len(section.raw.data):
        origin = section.raw.code.get(offset, origin)
        word = section.raw.word(offset)
        if offset not in section.raw.code and operation(word) is None and previous is None:
            offset += 4  # a run of data needs only its first word, which control could reach
            continue
        is_bundle = word & BUNDLE_BIT and offset + 8 <= len(section.raw.data)
        if is_bundle and offset not in section.raw.code and offset + 4 in section.raw.code:
            is_bundle = False
        issue = section.issues[offset] = Issue(section, offset, 8 if is_bundle else 4, origin)
        if previous:
            previous.next = issue
        issue.is_leader = previous is None or previous.control is not None
        previous = issue if issue.operations or offset in section.raw.code else None
        offset += issue.size


def _split_into_functions(section: DecodedSection) -> None:
    starts: dict[int, list[Symbol]] = {}
    # Where several labels share an address, the most telling one comes first.
    for symbol in sorted(section.symbols, key=lambda s: (s.binding == "local", s.name[:2] == ".L")):
        issue = section.issues.get(symbol.value)
        if issue and symbol.kind not in ("object", "section"):
            issue.labels.append(written_name(symbol.name))
            if symbol.kind == "function" or symbol.binding != "local":
                starts.setdefault(symbol.value, []).append(symbol)
    for issue in section.issues.values():
        if issue.offset in starts or not section.functions:
            section.functions.append(Function(issue, starts.get(issue.offset, [])))
            issue.is_leader = True
        issue.function = section.functions[-1]
        issue.function.issues.append(issue)
    for function in section.functions:
        function.context = _context_of(function)


def _context_of(function: Function) -> str:
    """Finds whether a function is worker or supervisor code, or returns "".

    Objects, and the listings of older compilers, show their context only by what they use.
    """
    declared = next((i.origin.context for i in function.issues if not i.is_nop), "")
    is_default = function.is_compiled and not function.start.section.unit.names_contexts
    if declared and not is_default:
        return declared
    operations = [op for issue in function.issues for op in issue.operations]
    if only := next((op.form.context for op in operations if op.form.context != "both"), ""):
        return only
    if any(op.reads & {WORKER_BASE, VERTEX_BASE} for op in operations):
        return "worker"
    returns = any(op.mnemonic == "br" and LINK in op.reads for op in operations)
    return "supervisor" if function.is_vertex and returns else ""


def _find_repeat_body(issue: Issue) -> None:
    if not issue.control or issue.control.mnemonic != "rpt":
        return
    end = issue.offset + issue.size + 8 * (issue.control.numbers["i"] + 1)
    member = issue.next
    while member and member.offset < end:
        issue.body.append(member)
        member.repeated_by = issue
        member = member.next
    if member:
        member.is_leader = True
