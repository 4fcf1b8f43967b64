"""The directives that choose sections and describe symbols."""

from __future__ import annotations

import re

from ipusim._toolchain.asm.builder import Builder
from ipusim._toolchain.asm.data_directives import DATA_DIRECTIVES, Directive, move_to, numbers
from ipusim._toolchain.asm.scope import symbol_name
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.strings import split_commas, string_text

_BINDINGS = {".globl": "global", ".global": "global", ".weak": "weak", ".local": "local"}
_KINDS = {"function": "function", "stt_func": "function", "object": "object"}
_KINDS |= {"stt_object": "object", "notype": "", "stt_notype": "", "gnu_unique_object": "object"}


def choose_section(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    """Handles `.section name, "flags", @type`, and the operands that flags M, G and o add."""
    name, *operands = split_commas(rest) or [""]
    if name.startswith('"'):
        name = string_text(name)
    elif len(name.split()) > 1:
        raise AsmError(f"{quoted(name)} is not a section's name; is a comma missing?", near=name)
    if not name or "\0" in name:
        raise AsmError(f"{word} needs a name", "section")
    if operands[:1] == ["FUNCTION_IS_WORKER"]:
        message = 'FUNCTION_IS_WORKER needs #include "poplar/StackSizeDefs.hpp"'
        raise AsmError(message, "section", near=operands[0])
    flags = string_text(operands.pop(0)) if operands else ""
    if stray := set(flags) - set("awxeMSGToR?"):
        raise AsmError(f"unknown section flag {quoted(min(stray))}", "section", near=flags)
    kind = operands.pop(0).strip('@%"') if operands else ""
    entry_size = operands.pop(0) if "M" in flags and operands else "0"
    unique = ""
    if operands[-2:-1] == ["unique"]:
        unique, operands = operands[-1], operands[:-2]
    # LLVM has printed the group both before and after the linked section.
    names = [text.strip('"') for text in operands if text != "comdat"]
    if len(names) != ("G" in flags) + ("o" in flags):
        raise AsmError(
            "each of the flags G and o needs one name after the section's type", "section"
        )
    group = names.pop(-1 if operands[-1] == "comdat" else 0) if "G" in flags else ""
    kind = kind if kind in ("", "nobits", "note") else "progbits"
    index = builder.open_section(name, flags, kind, (group, "".join(names), unique))
    builder.switch(index)
    if "M" in flags:
        builder.section.entry_size = builder.scope.constant(entry_size, "the entry size") & 0xFFFF


def _standard_section(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    if rest not in ("", "0"):
        raise AsmError(f"{word} takes no operand; name a section with .section", "section")
    builder.switch(builder.open_section(word))


def _bind(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    for text in split_commas(rest) or [""]:
        if not text.startswith("@"):  # real code has `.globl name, @function`
            name = symbol_name(text)
            if word == ".local" or builder.bindings.get(name) != "weak":
                builder.bindings[name] = _BINDINGS[word]


def _type(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    found = re.fullmatch(r'("[^"]*"|[^\s,@%]+)[\s,]*[@%"]?(\w+)"?', rest)
    if not found or found[2].lower() not in _KINDS:
        raise AsmError(".type takes a name, then @function or @object", "directive")
    builder.kinds[symbol_name(found[1])] = _KINDS[found[2].lower()]


def _name_and_value(word: str, rest: str) -> tuple[str, str]:
    name, *others = split_commas(rest) or [""]
    if not others:
        raise AsmError(f"{word} takes a name, a comma and a value")
    return symbol_name(name), ",".join(others)


def _size(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    name, value = _name_and_value(word, rest)
    builder.sizes[name] = builder.scope.bind(value)


def _assign(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    name, value = _name_and_value(word, rest)
    if name == ".":
        move_to(builder, "an assignment to .", value, location)
    else:
        builder.scope.assign(name, value, location, once=word == ".equiv")


def _common(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    """Handles .comm and .lcomm. The units that declare a .comm symbol share one copy."""
    name, operands = _name_and_value(word, rest)
    size, boundary = numbers(builder, word, operands, 2)
    outer = builder.previous, builder.index
    builder.switch(builder.open_section(f".bss.{name}", "", "", ("", "", "common")))
    try:
        # A name may be declared again, and then has the larger size and alignment.
        earlier = len(builder.section.data)
        builder.section.data.clear()
        DATA_DIRECTIVES[".align"](builder, ".align", str(boundary or 8), location)
        if name not in builder.commons:
            builder.scope.define_label(f'"{name}"', location)
        DATA_DIRECTIVES[".space"](builder, word, str(size), location)
        size = max(earlier, len(builder.section.data))
        builder.section.data[:] = bytes(size)
    finally:
        for index in outer:
            builder.switch(index)
    builder.kinds[name], builder.sizes[name] = "object", size
    if word == ".comm" and builder.bindings.get(name) != "local":
        builder.commons.add(name)


SYMBOL_DIRECTIVES: dict[str, Directive] = {
    **dict.fromkeys((".text", ".data", ".rodata", ".bss"), _standard_section),
    **dict.fromkeys(_BINDINGS, _bind),
    **dict.fromkeys((".set", ".equ", ".equiv"), _assign),
    **dict.fromkeys((".comm", ".lcomm"), _common),
    ".section": choose_section,
    ".previous": lambda builder, *_: builder.switch(builder.previous),
    ".type": _type,
    ".size": _size,
}
