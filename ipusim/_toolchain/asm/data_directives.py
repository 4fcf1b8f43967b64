"""The directives that put bytes in a section."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable

from ipusim._toolchain.asm.builder import LEB_BYTES, Builder, leb128
from ipusim._toolchain.objects.relocations import KINDS
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.expressions import SymbolicValue
from ipusim._toolchain.source.strings import split_commas, string_bytes

Directive = Callable[[Builder, str, str, SourceLocation], None]

_INTEGER_SIZES = {
    **dict.fromkeys((".byte", ".1byte", ".dc.b"), 1),
    **dict.fromkeys((".short", ".half", ".hword", ".2byte", ".value", ".dc.w", ".dc"), 2),
    **dict.fromkeys((".long", ".int", ".word", ".4byte", ".dc.l", ".dc.a"), 4),
    **dict.fromkeys((".quad", ".8byte"), 8),
}
_SUFFIXES = {kind.suffix: name for name, kind in KINDS.items() if kind.suffix}


def numbers(builder: Builder, word: str, rest: str, most: int) -> list[int | None]:
    """Evaluates up to `most` constant operands.

    Any but the first may be left out, and is then None.
    """
    texts = split_commas(rest)
    if not texts or not texts[0] or len(texts) > most:
        raise AsmError(f"{word} takes 1 to {most} operands", "directive")
    texts += [""] * (most - len(texts))
    return [builder.scope.constant(t, f"an operand of {word}") if t else None for t in texts]


def _packed(value: int, size: int, text: str = "") -> bytes:
    if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raise AsmError(f"{value} does not fit in {8 * size} bits", "range", near=text)
    return (value & (1 << 8 * size) - 1).to_bytes(size, "little")


def _integers(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    size = _INTEGER_SIZES[word]
    for text in split_commas(rest):
        kind = str(8 * size)
        if "@" in text and (found := re.search(r"@[\w@]+", text)) and text[0] not in "'\"":
            kind = _SUFFIXES.get(found[0].lower(), "")
            if not kind or KINDS[kind].size > size:
                known = [s for s, name in _SUFFIXES.items() if KINDS[name].size <= size]
                message = (
                    f"{word} takes {' or '.join(known) or 'no suffix'}, not {quoted(found[0])}"
                )
                raise AsmError(message, "relocation", near=found[0])
            text = text.replace(found[0], "")
        value = builder.scope.bind(text)
        if isinstance(value, int) and not KINDS[kind].suffix:
            builder.add_data(_packed(value, size, text))
        else:
            builder.add_data(bytes(size))
            expression = (value,) if isinstance(value, int) else value
            builder.add_fixup(len(builder.section.data) - size, kind, expression, location)


def _reals(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    for text in split_commas(rest):
        try:
            value = float.fromhex(text) if "x" in text.lower() else float(text)
            data = struct.pack("<d" if word == ".double" else "<f", value)
        except (ValueError, OverflowError):
            raise AsmError(
                f"{quoted(text)} is not a value for {word}", "range", near=text
            ) from None
        builder.add_data(data)


def _strings(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    terminator = b"" if word == ".ascii" else b"\0"
    for text in split_commas(rest):
        builder.add_data(string_bytes(text) + terminator)


def _variable_length(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    for text in split_commas(rest):
        value = builder.scope.bind(text)
        if isinstance(value, int):
            builder.add_data(leb128(value, signed=word == ".sleb128"))
        else:
            builder.add_data(bytes(LEB_BYTES))
            builder.add_fixup(len(builder.section.data) - LEB_BYTES, "leb", value, location)


def _space(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    size: int | None = 1
    if word == ".fill":
        count, size, value = numbers(builder, word, rest, 3)
    else:
        count, value = numbers(builder, word, rest, 2)
    size = 1 if size is None else size
    if count is None or count < 0 or not 0 <= size <= 8:
        raise AsmError(f"{word} needs a count of 0 or more, of values of up to 8 bytes", "range")
    builder.add_data(_packed(value or 0, size) if size else b"", count)


def _align(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    boundary, fill, most = numbers(builder, word, rest, 3)
    boundary = boundary or 0
    if word.startswith(".p2") and boundary >= 0:
        boundary = 1 << min(boundary, 63)
    if boundary > limits.ALIGNMENT:
        raise limits.exceeded("the alignment has too many bytes", limits.ALIGNMENT)
    if boundary < 0 or boundary & (boundary - 1):
        hint = (
            "" if word.startswith(".p2") else "; it counts bytes, and .p2align takes the exponent"
        )
        raise AsmError(f"{word} needs a power of two{hint}", "range", near=rest)
    pattern = None if fill is None else _packed(fill, {"w": 2, "l": 4}.get(word[-1], 1))
    builder.align(boundary or 1, pattern, most, location)


def move_to(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    """Handles .org and an assignment to `.`, which fill the section up to an offset."""
    target, _, fill = rest.partition(",")
    bound = builder.scope.bind(target)
    value = bound if isinstance(bound, int) else builder.scope.value(bound)
    if isinstance(value, SymbolicValue) and list(value.terms.values()) == [1]:
        label = builder.scope.labels.get(next(iter(value.terms)))
        value = label.value + value.constant if label and label.section == builder.index else None
    if not isinstance(value, int) or value < len(builder.section.data):
        raise AsmError(f"{word} can only move forwards, to a known place in this section", "range")
    filler = builder.scope.constant(fill, "the fill") if fill else 0
    builder.add_data(_packed(filler, 1), value - len(builder.section.data))


def _relocate(builder: Builder, word: str, rest: str, location: SourceLocation) -> None:
    """Handles `.reloc offset, R_COLOSSUS_kind, value`, for a field that is already there."""
    texts = split_commas(rest)
    kind = texts[1].removeprefix("R_COLOSSUS_") if len(texts) == 3 else ""
    if kind not in KINDS:
        raise AsmError(".reloc takes an offset, a name such as R_COLOSSUS_20, and a value")
    offset = builder.scope.constant(texts[0], "the offset")
    if not 0 <= offset <= len(builder.section.data) - KINDS[kind].size:
        raise AsmError(f"the section has no field at offset {offset} yet", "range")
    value = builder.scope.bind(texts[2])
    builder.add_fixup(offset, kind, (value,) if isinstance(value, int) else value, location)


DATA_DIRECTIVES: dict[str, Directive] = {
    **dict.fromkeys(_INTEGER_SIZES, _integers),
    **dict.fromkeys((".float", ".single", ".double"), _reals),
    **dict.fromkeys((".ascii", ".asciz", ".string"), _strings),
    **dict.fromkeys((".uleb128", ".sleb128"), _variable_length),
    **dict.fromkeys((".space", ".skip", ".zero", ".fill"), _space),
    **dict.fromkeys((".align", ".balign", ".balignw", ".balignl"), _align),
    **dict.fromkeys((".p2align", ".p2alignw", ".p2alignl"), _align),
    ".org": move_to,
    ".reloc": _relocate,
}
