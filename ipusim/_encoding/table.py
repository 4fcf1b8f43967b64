"""Reads the instruction table. The build imports this, so it needs no other distribution."""

from __future__ import annotations

import pkgutil
import re
from functools import cache
from typing import NamedTuple

from ipusim._base.target import OLDEST, includes

# These turn a pattern into the bits that its words have set, and into those that are fixed.
_SET_BITS = dict.fromkeys(range(ord("A"), ord("z") + 1), "0")
_FIXED_BITS = _SET_BITS | {ord("0"): "1"}
_OPERAND = re.compile(r"([a-z]):(?:([ma])([24]?)(?::(B[LU]?))?|(u|s|hi)(\d+))(\+=|\+\+|@|>>)?")
_SWITCHES = frozenset(
    ("main", "aux", "worker", "supervisor", "control", "system")
    + ("each", "float", "quick_on_zero", "late_overflow", "timed", "inferred", "assumed")
)
_SETTINGS = frozenset(
    ("since", "updates", "reloc", "turns", "gap", "does", "at", "access", "flops", "state", "flow")
)


class TableError(ValueError):
    """The instruction table contradicts itself."""


class Operand(NamedTuple):
    """An operand is a register or an immediate of a form, with the bits that encode it."""

    letter: str
    kind: str  # "m" or "a" for registers; "u", "s" or "hi" for immediates
    words: int  # registers in the group; 0 for an immediate
    broadcast: str  # "", "B", "BL" or "BU"
    suffix: str  # "", "+=", "++", "@" or ">>"
    bits: tuple[int, ...]  # positions in the word, the value's lowest bit first
    reads: bool
    writes: bool


class Access(NamedTuple):
    """An access is one load or store that a form makes."""

    size: int
    store: bool


class Form(NamedTuple):
    """A form is one row of the instruction table, whose header explains the attributes."""

    mnemonic: str
    operands: tuple[Operand, ...]
    mask: int  # the fixed bits, less the bundle bit of a form that can be bundled
    match: int
    bundles: bool
    family: str
    pipeline: str  # "main" or "aux"
    context: str  # "worker", "supervisor" or "both"
    since: str
    role: str  # "control", "system" or ""
    reloc: str
    turns: int
    quick_on_zero: bool
    gap: int
    is_timed: bool
    behaviour: str
    each: bool
    addressing: str
    accesses: tuple[Access, ...]
    is_float: bool
    late_overflow: bool
    flops: int
    state: tuple[str, ...]
    flow: str
    fidelity: str  # "documented", "inferred" or "assumed"

    def exists_on(self, architecture: str) -> bool:
        return includes(architecture, self.since)

    @property
    def has_inline_word(self) -> bool:
        """Says whether the next word is the instruction's data. Bit 31 then marks no bundle."""
        return bool(self.match >> 31)


def read_isa(name: str) -> str:
    """Returns the text of a file in `isa/`."""
    # `importlib.resources` would add a tenth to the time of a short command.
    data = pkgutil.get_data("ipusim._isa", name)
    assert data is not None
    return data.decode()


@cache
def forms() -> tuple[Form, ...]:
    """Returns every form, in the table's order."""
    return parse_table(read_isa("instructions.txt"))


@cache
def timing() -> dict[str, int]:
    """Returns the named timing rules of `isa/timing.toml`."""
    import tomllib

    return tomllib.loads(read_isa("timing.toml"))


def parse_table(text: str) -> tuple[Form, ...]:
    """Parses a table's text into forms, and refuses a row that leaves any bit unassigned."""
    rows = []
    family, shared = "", ""
    for number, line in enumerate(text.splitlines(), 1):
        if line.startswith("["):
            family, _, shared = line[1:].partition("]")
        elif line.strip() and not line.startswith("#"):
            try:
                rows.append(_parse_row(line, family, shared))
            except ValueError as error:
                raise TableError(f"instructions.txt:{number}: {error}") from None
    return tuple(rows)


def refuse_overlaps(table: tuple[Form, ...]) -> None:
    """Raises if some word would match two forms."""
    for index, form in enumerate(table):
        for other in table[:index]:
            if not (form.match ^ other.match) & form.mask & other.mask:
                raise TableError(
                    f"instructions.txt: {other.mnemonic} and {form.mnemonic} overlap:"
                    f" both match {form.match | other.match:#010x}"
                )


def _parse_row(line: str, family: str, shared: str) -> Form:
    if line.count("|") != 2:
        raise ValueError("a row is `mnemonic operands | bits | attributes`")
    syntax, pattern, own = line.split("|")
    mnemonic, *written = syntax.replace(",", " ").split()
    pattern = pattern.replace(" ", "")
    if len(pattern) != 32 or pattern[0] not in "c01":
        raise ValueError("a pattern has 32 bits and starts with c, 0 or 1")
    given = _parse_attributes(f"{shared} {own}")
    # Many rows differ only in their opcodes, and so share their operands.
    fields = pattern.replace("1", "0")
    operands = tuple(_parse_operand(text, fields, given.get("updates", "")) for text in written)
    letters = {operand.letter for operand in operands}
    if len(letters) != len(operands):
        raise ValueError("two operands overlap: they share a letter")
    if stray := set(pattern[1:].lower()) - letters - {"0", "1"}:
        raise ValueError(f"the bits marked {min(stray)} are unassigned")
    if ("main" in given) == ("aux" in given):
        raise ValueError("a form is either main or aux")

    def first_of(*names: str, otherwise: str) -> str:
        return next((name for name in names if name in given), otherwise)

    accesses = given.get("access", "").replace(",", " ").split()
    return Form(
        mnemonic=mnemonic,
        operands=operands,
        mask=int(pattern.translate(_FIXED_BITS), 2),
        match=int(pattern.translate(_SET_BITS), 2),
        bundles=pattern[0] == "c",
        family=family,
        pipeline=first_of("main", otherwise="aux"),
        context="worker" if "aux" in given else first_of("worker", "supervisor", otherwise="both"),
        since=given.get("since", OLDEST),
        role=first_of("control", "system", otherwise=""),
        reloc=given.get("reloc", ""),
        turns=int(given.get("turns", 1)),
        quick_on_zero="quick_on_zero" in given,
        gap=int(given.get("gap", 1)),
        is_timed="timed" in given,
        behaviour=given.get("does", mnemonic),
        each="each" in given,
        addressing=given.get("at", ""),
        accesses=tuple(Access(int(text[1:]), text[0] == "w") for text in accesses),
        is_float="float" in given,
        late_overflow="late_overflow" in given,
        flops=int(given.get("flops", 0)),
        state=tuple(given.get("state", "").replace(",", " ").split()),
        flow=given.get("flow", "word"),
        fidelity=first_of("assumed", "inferred", otherwise="documented"),
    )


def _parse_attributes(text: str) -> dict[str, str]:
    given = {}
    for attribute in text.split():
        name, equals, value = attribute.partition("=")
        if name not in (_SETTINGS if equals else _SWITCHES):
            raise ValueError(f"unknown attribute {attribute}")
        given[name] = value
    return given


@cache
def _parse_operand(text: str, pattern: str, updated: str) -> Operand:
    found = _OPERAND.fullmatch(text)
    if not found:
        raise ValueError(f"cannot read the operand {text}")
    letter, file, group, broadcast, number, width, suffix = found.groups("")
    upward = pattern[:0:-1]
    bits = tuple(
        position
        for mark in (letter, letter.upper())
        if mark in upward
        for position, bit in enumerate(upward)
        if bit == mark
    )
    if len(bits) != int(width or 4):
        raise ValueError(f"{text} needs {width or 4} bits, and the pattern gives it {len(bits)}")
    result, both = letter in "de", bool(suffix) or letter == updated
    words = int(group or 1) if file else 0
    return Operand(
        letter, file or number, words, broadcast, suffix, bits, both or not result, both or result
    )
