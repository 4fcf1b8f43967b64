"""Prints a unit as assembly that assembles to the same bytes and relocations."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from ipusim._encoding import BUNDLE_BIT, Instruction, control_register_name, decode
from ipusim._toolchain.asm.instructions import Encoder
from ipusim._toolchain.asm.repeats import repeat_diagnostics
from ipusim._toolchain.asm.scope import HERE, Scope
from ipusim._toolchain.objects.relocations import KINDS
from ipusim._toolchain.objects.units import ABSOLUTE, UNDEFINED, Relocation, Section, Symbol, Unit
from ipusim._toolchain.source.diagnostics import AsmError

_DATA_WORDS = {1: ".byte", 2: ".short", 4: ".long", 8: ".quad"}
_REGISTER_SPACES = {"get": "main", "put": "main", "uget": "aux", "uput": "aux"}
_COMMENT_COLUMN = 52
# What the assembler reads as one name and the preprocessor leaves alone.
_PLAIN_NAME = re.compile(r"(?!infh$|\.\d|\.$|.*__(IPU|ASSEMBLER__|LINE__|FILE__))[A-Za-z_.][\w.$]*")


def disassemble(unit: Unit) -> str:
    """Returns a unit as assembly, with each instruction's offset and word in a comment."""
    return "".join(f"{line}\n" for line in _Printer(unit).lines())


class _Printer:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._context = ""
        self._has_bad_bundles = False
        scope = Scope(unit.architecture, lambda: (0, 0))
        scope.checks_context = False
        self._encoder = Encoder(scope)
        self._names: dict[str, str] = {}
        self._taken = set(unit.symbols)
        self._labels: list[dict[int, list[str]]] = [{} for _ in unit.sections]
        self._assignments: list[str] = []
        self._commons = unit.common_sections()
        self._section_uses = Counter(section.name for section in unit.sections)
        for symbol in unit.symbols.values():
            self._names[symbol.name] = self._printed_name(symbol.name)
        for symbol in unit.symbols.values():
            self._define(symbol)

    def lines(self) -> Iterator[str]:
        unit = self._unit
        # References come first, because they may add labels to any section.
        references = [
            [
                (relocation, self._reference(relocation, section))
                for relocation in section.relocations
            ]
            for section in unit.sections
        ]
        body = [
            line
            for index, section in enumerate(unit.sections)
            if section.data or self._labels[index] or section.name != ".text"
            if index not in self._commons
            for line in self._section(index, references[index])
        ]
        problems = (
            problem for section in unit.sections for problem in repeat_diagnostics(section, set())
        )
        if any(problem.severity == "error" for problem in problems):
            yield "    .allow_invalid_repeat"
        if self._has_bad_bundles:
            yield "    .warn_on_invalid_bundles"
        yield from self._attributes()
        yield from body
        # These come last: a branch to a number that is already known would count it in words.
        yield from self._assignments

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _printed_name(self, name: str) -> str:
        if name.isascii() and _PLAIN_NAME.fullmatch(name) and not name.startswith(HERE):
            return name
        if name.isprintable() and re.fullmatch(
            r'(?!\.$|\.L\.|\d+[fb]$)[^"\\$][^"\\]{0,4000}', name
        ):
            return f'"{name}"'
        return self._fresh(f".Ltmp{len(self._names)}")

    def _define(self, symbol: Symbol) -> None:
        name = self._names[symbol.name]
        if symbol.section == UNDEFINED or symbol.kind == "section":
            return
        if symbol.section in self._commons:
            alignment = self._unit.sections[symbol.section].alignment
            self._assignments.append(f"    .comm {name}, {symbol.size}, {alignment}")
        elif symbol.section == ABSOLUTE:
            self._assignments.append(f"    .set {name}, {symbol.value}")
        elif self._can_hold_label(symbol.section, symbol.value):
            self._labels[symbol.section].setdefault(symbol.value, []).append(name)
        else:
            start = self._label_at(symbol.section, 0)
            self._assignments.append(f"    .set {name}, {start}{symbol.value:+}")

    def _can_hold_label(self, index: int, offset: int) -> bool:
        section = self._unit.sections[index]
        return 0 <= offset <= len(section.data) and (offset % 4 == 0 or not section.code)

    def _label_at(self, index: int, offset: int) -> str:
        """Returns a local label for an offset, which no other unit's symbol can override."""
        names = self._labels[index].setdefault(offset, [])
        for name in names:
            if name.startswith(".L") and name not in self._unit.symbols:
                return name
        names.append(self._fresh(f".L{index}_{offset:x}"))
        return names[-1]

    def _reference(self, relocation: Relocation, home: Section) -> str:
        symbol, addend = self._unit.symbols[relocation.symbol], relocation.addend
        name = self._names[symbol.name]
        if symbol.kind == "section":
            section = self._unit.sections[symbol.section]
            is_whole = home.name.startswith(".stack_") and not home.linked and not addend
            if not (
                is_whole and self._section_uses[symbol.name] == 1 and section.name == symbol.name
            ):
                offset = addend if self._can_hold_label(symbol.section, addend) else 0
                name, addend = self._label_at(symbol.section, offset), addend - offset
        return f"{name}{addend:+}" if addend else name

    def _attributes(self) -> Iterator[str]:
        for symbol in self._unit.symbols.values():
            name = self._names[symbol.name]
            if symbol.section in self._commons:
                continue
            if symbol.binding != "local":
                yield f"    {'.weak' if symbol.binding == 'weak' else '.globl'} {name}"
            if symbol.kind in ("function", "object"):
                yield f"    .type {name}, @{symbol.kind}"
            if symbol.size:
                yield f"    .size {name}, {symbol.size}"

    def _section_line(self, index: int) -> str:
        section = self._unit.sections[index]
        flags = "".join(f for f in "awxMSTRe" if f in section.flags)
        operands = [str(section.entry_size)] if "M" in flags else []
        if section.linked:
            flags, operands = f"{flags}o", [*operands, _section_name(section.linked)]
        if section.group:
            flags, operands = f"{flags}G", [*operands, _section_name(section.group), "comdat"]
        if self._section_uses[section.name] > 1:
            operands += ["unique", str(index)]
        head = [_section_name(section.name), f'"{flags}"', f"@{section.kind}"]
        return f"    .section {', '.join(head + operands)}"

    def _section(self, index: int, references: list[tuple[Relocation, str]]) -> Iterator[str]:
        section, labels = self._unit.sections[index], self._labels[index]
        yield ""
        yield self._section_line(index)
        if section.alignment > 1:
            yield f"    .align {section.alignment}"
        waiting = {relocation.offset: (relocation, text) for relocation, text in references}
        stops = sorted({*labels, *waiting, *section.code, len(section.data)})
        written: set[int] = set()  # the offsets whose relocation became an operand
        offset, inline = 0, -1  # the latter is that of the data after a sendpicp
        while offset < len(section.data):
            yield from (f"{name}:" for name in labels.get(offset, ()))
            if offset in section.code and offset != inline:
                first = decode(section.word(offset))
                if first and first.form.has_inline_word:
                    inline = offset + 4
                is_bundle = offset + 4 in section.code and section.word(offset) & BUNDLE_BIT
                is_bundle = is_bundle and inline != offset + 4
                offsets = [offset, offset + 4] if is_bundle else [offset]
                yield from self._issue(section, offsets, labels, waiting, written)
                offset = offsets[-1] + 4
                continue
            end = stops[bisect_right(stops, offset)]
            if offset in waiting and (line := _data_reference(section, *waiting[offset], end)):
                written.add(offset)
                end = offset + KINDS[waiting[offset][0].kind].size
                yield line
            else:
                yield from _data(bytes(section.data[offset:end]), offset)
            offset = end
        yield from (f"{name}:" for name in labels.get(offset, ()))
        for relocation, text in references:
            if relocation.offset not in written or waiting[relocation.offset][0] is not relocation:
                yield f"    .reloc {relocation.offset}, R_COLOSSUS_{relocation.kind}, {text}"

    def _issue(
        self,
        section: Section,
        offsets: list[int],
        labels: dict[int, list[str]],
        waiting: dict[int, tuple[Relocation, str]],
        written: set[int],
    ) -> Iterator[str]:
        """Prints one instruction or bundle, as raw words if no text would assemble to them."""
        words = [section.word(offset) for offset in offsets]
        found = [i for word in words if (i := self._writable(word, len(words) == 2))]
        needed = {instruction.form.context for instruction in found} - {"both"}
        if len(found) < len(words) or len(needed) > 1:
            for offset, word in zip(offsets, words, strict=True):
                yield from (f"{name}:" for name in labels.get(offset, ()) if offset > offsets[0])
                yield _commented(f"    .long {word:#010x}", f"{offset:4x}: {decode(word) or '?'}")
            return
        context = needed.pop() if needed else section.code[offsets[0]].context or "worker"
        if context != self._context:
            self._context = context
            yield f"    .{context}"
        if len(found) == 2:
            pipelines = [instruction.form.pipeline for instruction in found]
            self._has_bad_bundles |= pipelines != ["main", "aux"]
            self._has_bad_bundles |= bool(found[0].writes & found[1].writes)
        for offset, word, instruction in zip(offsets, words, found, strict=True):
            yield from (f"{name}:" for name in labels.get(offset, ()) if offset > offsets[0])
            relocation, symbol = waiting.get(offset, (None, ""))
            if (
                relocation
                and relocation.kind == instruction.form.reloc
                and not instruction.values[-1]
            ):
                written.add(offset)
            text = instruction.text(symbol if offset in written else "")
            if len(found) == 2:
                text = f"{{ {text}" if offset == offsets[0] else f"  {text} }}"
            note = _register_note(instruction, context)
            yield _commented(f"    {text}", f"{offset:4x}: {word:08x}{note}")

    def _writable(self, word: int, bundled: bool) -> Instruction | None:
        instruction = decode(word)
        if instruction is None or instruction.bundled != bundled:
            return None
        mnemonic, _, operands = instruction.text().partition(" ")
        unbundled = word & ~BUNDLE_BIT if bundled else word
        try:
            is_same = self._encoder.encode(mnemonic, operands).word == unbundled
        except AsmError:
            return None
        return instruction if is_same else None


def _register_note(instruction: Instruction, context: str) -> str:
    space = _REGISTER_SPACES.get(instruction.form.mnemonic)
    name = space and control_register_name(space, instruction.value("f") or 0, context)
    return f"  {name}" if name else ""


def _commented(text: str, comment: str) -> str:
    return f"{text:{_COMMENT_COLUMN}} // {comment}"


def _section_name(name: str) -> str:
    is_plain = name.isascii() and _PLAIN_NAME.fullmatch(name) and name not in ("comdat", "unique")
    return name if is_plain else _string(name.encode() or b"?")


def _string(data: bytes) -> str:
    text = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in data)
    return f'"{text}"'


def _data_reference(section: Section, relocation: Relocation, text: str, end: int) -> str:
    """Returns the data directive that makes a relocation, or "" if there is none."""
    kind, offset = KINDS[relocation.kind], relocation.offset
    if offset + kind.size > end or any(section.data[offset : offset + kind.size]):
        return ""
    if kind.suffix and '"' not in text:
        return f"    {_DATA_WORDS[kind.size]} ({text}){kind.suffix}"
    return f"    {_DATA_WORDS[kind.size]} {text}" if relocation.kind == str(8 * kind.size) else ""


def _data(data: bytes, offset: int) -> Iterator[str]:
    if len(data) > 4 and not any(data):
        yield f"    .zero {len(data)}"
    elif len(data) > 4 and re.fullmatch(rb"[ -~\n\t]{3}[ -~\n\t\0]*", data):
        yield from (f"    .ascii {_string(data[at : at + 64])}" for at in range(0, len(data), 64))
    else:
        size = 1 if (offset | len(data)) % 4 else 4
        for at in range(0, len(data), 16):
            row = data[at : at + 16]
            values = (int.from_bytes(row[i : i + size], "little") for i in range(0, len(row), size))
            listed = ", ".join(f"{value:#0{2 * size + 2}x}" for value in values)
            yield f"    {_DATA_WORDS[size]} {listed}"
