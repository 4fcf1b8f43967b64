"""The rules for `rpt` bodies, which can be checked only after layout."""

from __future__ import annotations

from collections.abc import Iterator

from ipusim._base.text import counted
from ipusim._encoding import BUNDLE_BIT, decode, forms
from ipusim._toolchain.objects.units import Section
from ipusim._toolchain.source.diagnostics import AsmError, Diagnostic, SourceLocation


def repeat_diagnostics(section: Section, skipped: set[tuple[str, int]]) -> Iterator[Diagnostic]:
    """Checks each `rpt` loop of a section, except those on the `skipped` lines."""
    opcodes = {form.match >> 24 for form in forms() if form.mnemonic == "rpt"}
    unknown = {relocation.offset for relocation in section.relocations}
    for offset, origin in section.code.items():
        if section.data[offset + 3] & 0x7F not in opcodes or offset in unknown:
            continue
        instruction = decode(section.word(offset))
        if not instruction or instruction.form.mnemonic != "rpt" or origin.location[:2] in skipped:
            continue
        start = offset + (8 if instruction.bundled else 4)
        if start % 8:
            message = f"the body of this rpt starts at offset {start}, not on an 8-byte boundary"
            fix = "take the rpt out of its bundle" if instruction.bundled else "bundle it with fnop"
            note = f"{fix}, or put a nop before it"
            yield AsmError(message, "rpt-alignment", notes=[note]).at(origin.location)
        elif section.alignment < 8:
            message = f"a section with rpt must be 8-byte aligned, and {section.name} is not"
            note = "put .align 8 at its start"
            yield AsmError(message, "rpt-alignment", notes=[note]).at(origin.location)
        if problem := _check_body(section, start, instruction.values[1] + 1, origin.location):
            yield problem


def _check_body(
    section: Section, start: int, bundles: int, rpt: SourceLocation
) -> Diagnostic | None:
    notes = [f"the rpt at {rpt} repeats {counted(bundles, 'bundle')}"]
    for offset in range(start, start + 8 * bundles, 4):
        if offset + 4 > len(section.data):
            message = f"the body of this rpt runs past the end of {section.name}"
            note = "its last operand is the number of bundles, less one"
            return AsmError(message, "rpt-body", notes=[note]).at(rpt, "warning")
        word = section.word(offset)
        location = section.code[offset].location if offset in section.code else rpt
        instruction = decode(word)
        if offset in section.code and section.code[offset].has_error:
            return None
        if not word & BUNDLE_BIT:
            message = "a rpt body may hold only bundles; pair this with nop or fnop"
            return AsmError(message, "rpt-body", notes=notes).at(location)
        if instruction and (form := instruction.form).role:
            message = f"{form.mnemonic} is a {form.role} instruction, which a rpt body may not hold"
            return AsmError(message, "rpt-body", notes=notes).at(location)
    return None
