"""Finds the instructions that an entry can reach in a linked image, without running it.

`_check` walks control flow too, but over unlinked sections, where it treats a runtime routine as
opaque and tracks every register. This walk is part of each first run, must enter the runtime
routines that were linked, and needs no values.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ipusim._encoding import Instruction
from ipusim._host.code import instruction_at
from ipusim._toolchain import Image

_WSR = 1
_VERTEX_BASE, _MZERO = 13, 15
_NO_FALL_THROUGH = ("br", "bri", "exitz", "exitnz", "exitpos", "exitneg")


class ReachableCode(NamedTuple):
    """Holds what the notes of a run need to know about its code."""

    worker_id_read: int | None  # the address of the first `get` of $WSR outside the runtime
    approximate: frozenset[str]  # the mnemonics whose exact result bits are not public
    has_cpp: bool  # our compiler made some of it
    # The end of the furthest load from the vertex state, and the address of that load.
    worker_state_read: tuple[int, int]
    supervisor_state_read: tuple[int, int]


_cache: WeakKeyDictionary[Image, dict[str, ReachableCode]] = WeakKeyDictionary()


def reachable_code(image: Image, entry: str) -> ReachableCode:
    """Summarises the code that an entry can reach. Each entry of an image is walked once."""
    known = _cache.setdefault(image, {})
    if entry not in known:
        reads, approximate, functions = [], set(), {image.symbols[entry]}
        state_read = 0, 0
        for address, instruction in _walk(image, image.symbols[entry]):
            form = instruction.form
            state_read = max(state_read, (_end_of_load(instruction, _VERTEX_BASE), address))
            if form.is_float and form.fidelity == "assumed":
                approximate.add(form.mnemonic)
            if form.mnemonic == "call":
                functions.add(4 * (instruction.value("j") or 0))
            if form.mnemonic == "get" and instruction.value("f") == _WSR:
                placed = image.section_at(address)
                if placed and not placed.is_runtime:
                    reads.append(address)
        starts = filter(None, map(image.locate, functions))
        has_cpp = any(start.origin.is_cpp and not start.is_runtime for start in starts)
        known[entry] = ReachableCode(
            min(reads, default=None),
            frozenset(approximate),
            has_cpp,
            state_read,
            _supervisor_state_read(image, image.symbols[entry]),
        )
    return known[entry]


def _end_of_load(instruction: Instruction, base: int) -> int:
    """Returns how far a load at a constant offset from a register reaches. Any other gives 0."""
    form = instruction.form
    if form.addressing != "indexed" or form.accesses[0].store:
        return 0
    pairs = list(zip(form.operands, instruction.values, strict=True))
    added = [value for o, value in pairs if o.letter in "blo" and o.words and value != _MZERO]
    index = instruction.value("i") or 0
    return (index + 1) * form.accesses[0].size if added == [base] else 0


def _supervisor_state_read(image: Image, address: int) -> tuple[int, int]:
    """Follows a supervisor vertex for as long as $m0 is sure to point at its state."""
    furthest = 0, 0
    while (instruction := instruction_at(image, address)) and instruction.form.role != "control":
        furthest = max(furthest, (_end_of_load(instruction, 0), address))
        pairs = zip(instruction.form.operands, instruction.values, strict=True)
        if any(operand.writes and value == 0 for operand, value in pairs):
            break
        address += 4
    return furthest


def _walk(image: Image, start: int) -> Iterator[tuple[int, Instruction]]:
    """Follows branches, calls, and code addresses that are loaded into registers."""
    worklist, seen = [start], set()
    while worklist:
        address = worklist.pop()
        if address in seen or address % 4 or not image.base <= address < image.code_end:
            continue
        seen.add(address)
        instruction = instruction_at(image, address)
        if instruction is None:
            continue
        yield address, instruction
        if (target := instruction.value("j")) is not None:
            worklist.append(4 * target)
        if instruction.form.mnemonic == "setzi" and instruction.form.pipeline == "main":
            worklist.append(instruction.values[-1])
        if _falls_through(image, address, instruction):
            worklist.append(address + (8 if instruction.form.has_inline_word else 4))


def _falls_through(image: Image, address: int, instruction: Instruction) -> bool:
    """Says whether the next word can run. A bundle's branch takes effect after its second half."""
    if instruction.bundled:
        if instruction.form.pipeline == "main":
            return True
        instruction = instruction_at(image, address - 4) or instruction
    return instruction.form.mnemonic not in _NO_FALL_THROUGH
