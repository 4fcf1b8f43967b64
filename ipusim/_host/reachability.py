"""What the code that an entry can reach says about a run, without running it."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._host.faults import instruction_at
from ipusim._toolchain import Image

_WSR = 1
_NO_FALL_THROUGH = ("br", "bri", "exitz", "exitnz", "exitpos", "exitneg")


class Survey(NamedTuple):
    reads_worker_id: int | None  # the address of the first `get` of $WSR outside the runtime
    approximate: tuple[str, ...]  # mnemonics whose exact result bits are not public


def survey(image: Image, entry: int) -> Survey:
    """Follows branches, calls, and code addresses that are loaded into registers."""
    waiting, seen = [entry], set()
    reads, approximate = [], set()
    while waiting:
        address = waiting.pop()
        if address in seen or address % 4 or not image.base <= address < image.code_end:
            continue
        seen.add(address)
        instruction = instruction_at(image, address)
        if instruction is None:
            continue
        form = instruction.form
        if form.is_float and form.fidelity == "assumed":
            approximate.add(form.mnemonic)
        if form.mnemonic == "get" and instruction.value("f") == _WSR:
            placed = image.section_at(address)
            reads += [address] if placed and not placed.is_runtime else []
        if (target := instruction.value("j")) is not None:
            waiting.append(4 * target)
        if form.mnemonic == "setzi" and form.pipeline == "main":
            waiting.append(instruction.values[-1])
        before = instruction_at(image, address - 4) if form.pipeline == "aux" else None
        leader = before if before and instruction.bundled else instruction
        is_first_half = instruction.bundled and form.pipeline == "main"
        if is_first_half or leader.form.mnemonic not in _NO_FALL_THROUGH:
            waiting.append(address + 4)
    return Survey(min(reads, default=None), tuple(sorted(approximate)))
