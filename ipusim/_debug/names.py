"""Reads what a user calls a context, a register, a type or a source location."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipusim._base.arguments import is_integer
from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS
from ipusim._base.text import suggestion
from ipusim._host.code import instruction_at
from ipusim._machine.tiles import SUPERVISOR
from ipusim._toolchain import Image, mangle
from ipusim._toolchain.objects.demangling import demangle

TYPES = {
    f"{letter}{8 * size}": np.dtype(f"<{letter}{size}")
    for letter, sizes in (("u", (1, 2, 4)), ("i", (1, 2, 4)), ("f", (2, 4)))
    for size in sizes
}
TYPES |= {"int": TYPES["i32"], "half": TYPES["f16"], "float": TYPES["f32"]}


def context_number(name: Any) -> int:
    """Returns the context that a worker's number, "worker 3", "w3" or "supervisor" names."""
    if is_integer(name) and 0 <= name < WORKERS:
        return int(name)
    text = name.strip().lower() if isinstance(name, str) else ""
    if text in ("s", "supervisor"):
        return SUPERVISOR
    if found := re.fullmatch(r"(?:worker|w)? ?([0-5])", text):
        return int(found[1])
    raise UsageError(f"a context is a worker's number, 0 to 5, or 'supervisor'; not {name!r}")


def element_type(name: Any) -> np.dtype[Any]:
    """Returns the NumPy type that a name such as "f16" or "half" stands for."""
    try:
        found = TYPES[name] if isinstance(name, str) and name in TYPES else np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is None or found not in TYPES.values():
        raise UsageError(f"unknown type {name!r}; use one of {', '.join(TYPES)}")
    return found


def code_addresses(image: Image, where: Any, entry: str) -> list[int]:
    """Resolves a label, a C++ name, "file:line", a line of the entry's file, or an address.

    A line may have several.
    """
    text = str(where).strip() if isinstance(where, str) or is_integer(where) else ""
    if re.fullmatch("0x[0-9a-fA-F]{1,8}", text):
        found = [pc for pc in [int(text, 16)] if pc in issue_addresses(image)]
    elif line := re.fullmatch(r"(?:(.+):)?([0-9]{1,9})", text):
        found = _line_addresses(image, line[1] or _file_of(image, entry), int(line[2]))
    else:
        labels = [(s.name, p.address + s.value) for p in image.sections for s in p.labels]
        issues = issue_addresses(image)
        wanted = (text, mangle(text.removesuffix("::compute")))
        named = (at for name, at in labels if name in wanted or text in _spellings(name))
        found = [address for address in named if address in issues]
        if not found:
            hint = suggestion(text, [name for name, address in labels if address in issues])
            raise UsageError(f"the linked code has no label {where!r}{hint}")
    if not found:
        raise UsageError(f"no linked instruction starts at {where}")
    return found


def find_symbol(image: Image, name: str) -> str:
    """Returns the linked symbol for a C++ name. Any other name stands for itself."""
    named = (symbol for symbol in image.symbols if name in _spellings(symbol))
    return name if name in image.symbols else next(named, name)


def _spellings(symbol: str) -> tuple[str, str]:
    """Returns a C++ name without its parameters, and that without a template's arguments too."""
    name = re.sub(r"\(anonymous namespace\)::|\([^()]*\)( const)?", "", demangle(symbol))
    # Only a template's name starts with the type of its result.
    return name, re.sub("<.*>", "", name).rpartition(" ")[2]


def later_lines(image: Image, pc: int) -> Iterator[int]:
    """Yields the addresses after `pc` in its function, but for those of its own source line."""
    here = image.locate(pc)
    for address in issue_addresses(image):
        info = image.locate(address) if address > pc else None
        if here is None or info is None or info.function != here.function:
            continue
        if info.line is None or info.line != here.line:
            yield address


def possible_writers(image: Image, registers: list[str]) -> set[int]:
    """Returns the address of each issue that may change any of some registers."""
    # No operand names an accumulator or a control register.
    is_hidden = not all(re.fullmatch(r"[ma]\d+", name) for name in registers)
    found = set()
    for pc, words in issue_addresses(image).items():
        for instruction in filter(None, (instruction_at(image, pc + 4 * n) for n in range(words))):
            form = instruction.form
            has_effects = bool(form.state) or form.is_float or form.role == "system"
            if not instruction.writes.isdisjoint(registers) or (is_hidden and has_effects):
                found.add(pc)
    return found


def number(text: str) -> np.generic | None:
    """Parses a hexadecimal number as bits, an integer as signed, and any other as a float."""
    if re.fullmatch("0[xX][0-9a-fA-F]{1,8}", text):
        return np.uint32(int(text, 16))
    if re.fullmatch("[-+]?[0-9]{1,10}", text) and -(1 << 31) <= int(text) < 1 << 32:
        return np.int32(text) if int(text) < 1 << 31 else np.uint32(text)
    try:
        with np.errstate(over="ignore"):
            return np.float32(float(text))
    except ValueError:
        return None


def issue_addresses(image: Image) -> dict[int, int]:
    """Maps the address of each instruction or bundle to its number of words."""
    sizes = {}
    for placed in image.sections:
        end = 0
        for offset in placed.section.code:
            if offset >= end:
                sizes[placed.address + offset] = words = 1 + (placed.section.word(offset) >> 31)
                end = offset + 4 * words
    return sizes


def _file_of(image: Image, entry: str) -> str:
    files = (name for pc, name, *_ in _source_lines(image) if pc >= image.symbols[entry])
    return next(files, "")


def _line_addresses(image: Image, file: str, line: int) -> list[int]:
    """Resolves a line, or else the next that has code."""
    found: dict[int, dict[object, int]] = {}
    for pc, name, number, group in _source_lines(image):
        if (name == file or name.endswith(f"/{file}")) and number >= line:
            found.setdefault(number, {}).setdefault(group, pc)
    return list(found[min(found)].values()) if found else []


def _source_lines(image: Image) -> Iterator[tuple[int, str, int, object]]:
    """Yields each issue's address with every file and line that it comes from, and a group.

    The first issue of a group stands for the line. A group is all that one call of a macro makes,
    or all that one basic block has of a C++ line.
    """
    labels = {placed.address + label.value for placed in image.sections for label in placed.labels}
    block, follows_branch = 0, False
    for pc, words in issue_addresses(image).items():
        if pc in labels or follows_branch:
            block = pc
        first = instruction_at(image, pc)
        follows_branch = bool(
            first and first.form.role == "control" and first.form.mnemonic != "call"
        )
        for info in filter(None, (image.locate(pc + 4 * word) for word in range(words))):
            origin = info.origin
            if not origin.is_cpp:
                for location in origin.location.chain():
                    is_call = location is not origin.location
                    yield pc, location.file, location.line, id(location) if is_call else pc
            if origin.compiled_from:
                yield pc, *origin.compiled_from, block
