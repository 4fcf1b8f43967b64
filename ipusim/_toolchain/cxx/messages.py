"""Turns what clang prints into diagnostics."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ipusim._toolchain.cxx.clang import is_system_header
from ipusim._toolchain.cxx.dialect import is_register
from ipusim._toolchain.objects.cpp_lines import read_lines
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation

_MESSAGE = r"(?m)^(?:(.+?):(\d+):(\d+): |[\w ]+: )??(?:fatal )?(error|warning|note): (.*)"
_CLOBBER = r"unknown register name '(.*)' in asm"
_POPC_ATTRIBUTES = r"attribute '(poplar::)?constraint'|unsupported '(supervisor|worker)' in"
_SHOWN_NOTES = 8


def read_messages(text: str, main_file: str) -> list[Diagnostic]:
    """Parses clang's messages, less its complaints about what `dialect` rewrites."""
    groups: list[list[tuple[SourceLocation, str, str]]] = []
    for file, line, column, severity, message in re.findall(_MESSAGE, text):
        location = (
            SourceLocation(file, int(line), int(column)) if file else SourceLocation(main_file)
        )
        if severity != "note" or not groups:
            groups.append([])
        groups[-1].append((location, severity, message))
    diagnostics = []
    for group in groups:
        (location, severity, message), *others = group
        clobber = re.fullmatch(_CLOBBER, message)
        if (clobber and is_register(clobber[1])) or re.search(_POPC_ATTRIBUTES, message):
            continue
        notes = [f"{place}: note: {note}" for place, _, note in others[:_SHOWN_NOTES]]
        # An error inside a library's template is reported where the user's code asked for it.
        own = next((place for place, _, _ in group if not is_system_header(place.file)), location)
        if own != location:
            notes.insert(0, f"{location}: note: the {severity} is in this header")
        diagnostics.append(Diagnostic(own, severity, "compile", message, tuple(notes)))
    return diagnostics


def with_text(diagnostic: Diagnostic, lines: Mapping[str, list[str]]) -> Diagnostic:
    """Adds the source line to a diagnostic, and counts its column in characters, not bytes."""
    file, line, column = diagnostic.location[:3]
    text = "".join((lines.get(file) or read_lines(file))[line - 1 : line]) if line else ""
    if text and not column:
        column = len(text) - len(text.lstrip()) + 1
    elif text:
        column = len(text.encode()[: column - 1].decode(errors="ignore")) + 1
    return diagnostic._replace(location=SourceLocation(file, line, column, text))


def require_error(diagnostics: list[Diagnostic], messages: str, file: str) -> list[Diagnostic]:
    """Makes sure that a failed run of clang has an error to show, whatever it printed."""
    if has_error(diagnostics):
        return diagnostics
    notes = tuple(messages.splitlines()[:5])
    return [
        *diagnostics,
        Diagnostic(SourceLocation(file), "error", "compile", "clang failed", notes),
    ]


def has_error(diagnostics: list[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)
