"""Assembled code before linking: what a source file and an ELF object both become."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ipusim._abi.classes import VertexClass
from ipusim._base.errors import UsageError
from ipusim._base.target import Target
from ipusim._toolchain.objects.demangling import demangle
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation

ABSOLUTE = -1
UNDEFINED = -2

# The symbol of a relocation whose value is all in its addend.
ZERO = ".L.zero"


class Origin(NamedTuple):
    """An Origin says where one instruction word came from."""

    location: SourceLocation
    context: str  # "worker" or "supervisor"; "" in a foreign object, which does not say
    compiled_from: tuple[str, int] | None = None  # the C++ file and line of the last .loc
    padding: bool = False  # a nop that an alignment directive made
    has_error: bool = False  # it stands for a statement with an error, or is in a bundle with one

    @property
    def is_cpp(self) -> bool:
        """Says whether we compiled the instruction, in which case its location is the C++ line."""
        return self.compiled_from == self.location[:2]


class Relocation(NamedTuple):
    """A Relocation names a field, zero for now, that the linker fills with `symbol + addend`."""

    offset: int
    kind: str  # a key of relocations.KINDS, such as "19_S2"
    symbol: str  # a key of the unit's symbols
    addend: int
    location: SourceLocation


class Symbol(NamedTuple):
    """A Symbol is a label or a constant. Numeric labels are named `.L.<number>.<instance>`."""

    name: str
    section: int  # an index into the unit's sections, ABSOLUTE or UNDEFINED
    value: int  # the offset in that section, or the constant
    binding: str = "local"  # "local", "global" or "weak"
    kind: str = ""  # "function" or "object" as .type says; "section" for a section's own name
    size: int = 0
    location: SourceLocation | None = None
    is_common: bool = False  # from .comm: it is weak here, and has a section to itself


class StackSize(NamedTuple):
    """A StackSize is a declared stack use, from a .stack_sizes section or the SDK's macros."""

    section: int
    offset: int
    size: int
    includes_callees: bool  # DEF_STACK_USAGE; the others give a function's own frame
    whole_section: bool  # it names a section rather than a function
    location: SourceLocation


class Section:
    """The linker places a Section whole.

    Every reference to a label is a relocation, even within the section.
    """

    def __init__(self, name: str, flags: str = "", kind: str = "progbits", group: str = "") -> None:
        self.name = name
        self.flags = flags  # letters as in .section: a (loaded), w, x (code) and others
        self.kind = kind  # "progbits", "nobits" or "note"
        self.group = group  # the comdat group; the linker keeps one unit's copy of each
        self.linked = ""  # the symbol or section that an "o" section describes
        self.entry_size = 0
        self.alignment = 1
        self.data = bytearray()
        self.relocations: list[Relocation] = []
        self.code: dict[int, Origin] = {}  # every instruction word, by rising offset

    @property
    def is_code(self) -> bool:
        return "x" in self.flags or bool(self.code)

    def word(self, offset: int) -> int:
        return int.from_bytes(self.data[offset : offset + 4], "little")


class Unit:
    """A Unit holds the sections and symbols of one source file or object."""

    def __init__(self, name: str, architecture: str) -> None:
        self.name = name
        self.architecture = architecture
        self.files = [name]  # all that were read for it
        self.annotated: dict[str, str] = {}  # the text of those that have a comment for `check`
        # The name, body and place of each #define without parameters, for the debugger.
        self.definitions: list[tuple[str, str, SourceLocation]] = []
        self.sections: list[Section] = []
        self.symbols: dict[str, Symbol] = {}
        self.vertices: dict[str, VertexClass] = {}  # the classes that its C++ declares, by name
        self.refusals: dict[str, Diagnostic] = {}  # why each of these symbols did not compile
        self.stack_sizes: list[StackSize] = []
        self.compiled = False  # a compiler wrote it, so it follows the calling convention
        self.names_contexts = False  # its source says .worker or .supervisor somewhere
        self.checks_repeats = True  # False after .allow_invalid_repeat

    def cpp_name(self, symbol: str) -> str:
        """Returns what C++ calls a symbol: for an entry, that is its vertex."""
        return next(
            (v.name for v in self.vertices.values() if v.symbol == symbol), demangle(symbol)
        )

    def common_sections(self) -> set[int]:
        """Returns the sections that only stand for a common symbol. An alias makes one real."""
        named = [symbol for symbol in self.symbols.values() if symbol.kind != "section"]
        others = {symbol.section for symbol in named if not symbol.is_common}
        return {symbol.section for symbol in named if symbol.is_common} - others

    def global_functions(self) -> list[Symbol]:
        """Returns the symbols in code that other units can see."""
        return [
            symbol
            for symbol in self.symbols.values()
            if symbol.binding != "local"
            and symbol.section >= 0
            and symbol.kind != "object"
            and self.sections[symbol.section].is_code
        ]

    def function_names(self) -> list[str]:
        """Names the functions that other units can see, and those that did not compile."""
        names = [symbol.name for symbol in self.global_functions()]
        return names + [v.symbol for v in self.vertices.values() if v.symbol in self.refusals]


class PendingUnit(Unit, ABC):
    """A PendingUnit knows what a C++ file offers, and compiles only the part that is wanted."""

    entries: list[str]  # the symbols of the vertices that it has code for
    functions: list[str]  # its other global functions
    variables: list[str]
    fingerprint: str  # equal in two that compile alike

    def function_names(self) -> list[str]:
        return [*self.entries, *self.functions]

    def symbols_offered(self) -> list[str]:
        return [*self.function_names(), *self.variables]

    @abstractmethod
    def compile(self, entries: Collection[str], is_whole: bool) -> Unit:
        """Compiles those entries and what they need, and if `is_whole`, all else that is global."""


class Program:
    """A Program is assembled code, ready for `run`, a `Device` or a graph. It can be pickled."""

    def __init__(
        self, units: Sequence[Unit], target: Target, diagnostics: Sequence[Diagnostic] = ()
    ) -> None:
        self._units = tuple(units)
        self._target = target
        self._diagnostics = tuple(diagnostics)

    @property
    def target(self) -> str:
        """This is the name of the target that the program was assembled for."""
        return self._target.name

    @property
    def functions(self) -> tuple[str, ...]:
        """These are the global symbols in the program's code, any of which can be an entry."""
        names = (name for unit in self._units for name in unit.function_names())
        return tuple(dict.fromkeys(names))

    @property
    def vertices(self) -> dict[str, VertexClass]:
        """These are the vertex classes that the program's C++ declares, by name."""
        return {name: vertex for unit in self._units for name, vertex in unit.vertices.items()}

    @property
    def warnings(self) -> tuple[str, ...]:
        """These are the assembler's warnings, each as it is printed."""
        return tuple(str(entry) for entry in self._diagnostics if entry.severity == "warning")

    def __repr__(self) -> str:
        files = ", ".join(unit.name for unit in self._units)
        return f"<ipusim.Program for {self.target}: {files}>"


def parts_of(program: Program) -> tuple[Unit, ...]:
    """Returns a program's units, compiled or not. This keeps a name out of the public class."""
    return program._units


def units_of(program: Program) -> tuple[Unit, ...]:
    """Returns a program's units, with all of its C++ compiled."""
    return compiled(program)._units


def compiled(program: Program, entries: Iterable[str] | None = None) -> Program:
    """Returns the program with its C++ compiled: what the entries need, or else all of it."""
    if not any(isinstance(part, PendingUnit) for part in program._units):
        return program
    wanted = None if entries is None else frozenset(entries)
    known = _compiled.setdefault(program, {})
    if wanted not in known:
        units = _compile_parts(program._units, wanted)
        known.setdefault(wanted, Program(units, program._target, program._diagnostics))
    return known[wanted]


def compiled_together(programs: Sequence[Program], entries: Iterable[str]) -> tuple[Program, ...]:
    """Does what `compiled` does for programs that are linked as one, and may call one another."""
    parts = list(dict.fromkeys(part for program in programs for part in program._units))
    if not any(isinstance(part, PendingUnit) for part in parts):
        return tuple(programs)
    return (Program(_compile_parts(parts, frozenset(entries)), programs[0]._target),)


_compiled: WeakKeyDictionary[Program, dict[frozenset[str] | None, Program]] = WeakKeyDictionary()


def _compile_parts(parts: Sequence[Unit], wanted: frozenset[str] | None) -> list[Unit]:
    """A vertex that assembly or an earlier file defines is not compiled again."""
    units: dict[Unit, Unit] = {part: part for part in parts}
    taken = {name for p in parts if not isinstance(p, PendingUnit) for name in p.function_names()}
    partial: dict[PendingUnit, list[str]] = {}
    for part in parts:
        if isinstance(part, PendingUnit):
            own = [entry for entry in part.entries if entry not in taken]
            taken.update(own)
            if wanted is None or wanted.intersection(part.functions):
                units[part] = part.compile(own, is_whole=True)
            else:
                units[part] = part.compile(wanted.intersection(own), is_whole=False)
                partial[part] = own
    # A file that another one refers to is compiled whole, and may then refer to a third.
    while partial:
        symbols = (symbol for unit in units.values() for symbol in unit.symbols.values())
        undefined = {symbol.name for symbol in symbols if symbol.section == UNDEFINED}
        needed = [
            part
            for part, own in partial.items()
            if undefined.intersection([*own, *part.functions, *part.variables])
        ]
        if not needed:
            break
        for part in needed:
            units[part] = part.compile(partial.pop(part), is_whole=True)
    return list(units.values())


def target_of(program: Program) -> Target:
    """Returns the chip that a program was assembled for."""
    return program._target


def diagnostics_of(program: Program) -> tuple[Diagnostic, ...]:
    """Returns the errors and warnings that were found in a program's sources."""
    return program._diagnostics


def require_architecture(program: Program, target: Target) -> None:
    """Raises UsageError unless a program was assembled for the target's architecture."""
    if program._target.architecture != target.architecture:
        raise UsageError(
            f"the program was assembled for {program.target}, and cannot run on {target.name};"
            f' assemble it with target="{target.name}"'
        )
