"""Reads the instructions of a linked image, and says where they came from."""

from __future__ import annotations

from ipusim._base.text import printable
from ipusim._encoding import Instruction, decode
from ipusim._toolchain import Image


def describe_location(image: Image, pc: int) -> str:
    """Returns the source location and function of an address, or else the address."""
    info = image.locate(pc)
    return printable(f"{info.origin.location} in {info.function}") if info else f"{pc:#x}"


def instruction_at(image: Image, address: int) -> Instruction | None:
    """Decodes the word at an address. Returns None if it is no instruction, or not in the image."""
    word = image.word(address)
    return None if word is None else decode(word)


def instruction_text(image: Image, pc: int) -> str:
    """Disassembles the instruction or bundle at an address. Any other word is shown as data."""
    first, word = instruction_at(image, pc), image.word(pc)
    if first is None:
        return "" if word is None else f".word {word:#010x}"
    second = instruction_at(image, pc + 4)
    if first.bundled and second and second.bundled:
        return f"{{ {_with_label(first, image)} ; {second} }}"
    return _with_label(first, image)


def _with_label(instruction: Instruction, image: Image) -> str:
    target = instruction.value("j")
    if target is None:
        return str(instruction)
    names = (name for name, address in image.symbols.items() if address == 4 * target)
    return instruction.text(next((n for n in names if n[0] != "."), f"{4 * target:#x}"))
