"""Rewrites, in preprocessed text, the few things that popc takes and stock clang does not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# A class with constraints gains a static member of this name and their number, since the
# attribute itself would not reach the debug information.
CONSTRAINT_MARK = "__ipusim_constraints_"

_STRING = r'R"(?P<fence>[^ ()\\]{0,16})\((?s:.*?)\)(?P=fence)"|"(?:[^"\\\n]|\\.)*"'
_CHARACTER = r"(?<![0-9A-Fa-f])'(?:[^'\\\n]|\\.)+'"
_MARKER = r'^# \d+ "[^\n]*'
_TOKEN = re.compile(rf"{_MARKER}|{_STRING}|{_CHARACTER}|\w+|::|\S", re.MULTILINE)
_PLACES = re.compile(
    rf"{_STRING}|{_CHARACTER}|\b(?:(?P<asm>(?:__)?asm(?:__)?)|(?P<constraint>poplar\s*::\s*constraint)"
    r'|(?P<target>(?:__)?target(?:__)?\s*\(\s*"(?P<context>supervisor|worker)"\s*\)))(?!\w)'
)
_INSTANTIATION = rb'template\s+(?:class|struct)\s+(?!__attribute__)[^;{#"]*;'
_REGISTER = r"\$?([ma])(\d+)(?::(\d+))?"
_ALIASES = {"bp": "m8", "fp": "m9", "lr": "m10", "sp": "m11"}
_FIRST_AUX = 16


class Rewritten(NamedTuple):
    """The text for clang, and the constraints that each mark in it stands for."""

    text: bytes
    constraints: list[list[str]]


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def rewrite(preprocessed: bytes) -> Rewritten:
    """Renames clobbered registers, marks the supervisor's functions and takes out constraints."""
    text = preprocessed.decode("latin-1")
    edits: list[_Edit] = []
    constraints: list[list[str]] = []
    for place in _places(text):
        if place["asm"]:
            edits += _rename_clobbers(text, place.end())
        elif place["target"]:
            # Unlike a target, a section does not keep other functions from being inlined.
            is_supervisor = place["context"] == "supervisor"
            edits.append(
                _Edit(*place.span(), 'section(".supervisor")' if is_supervisor else "unused")
            )
        elif place["constraint"]:
            edits += _mark_constraints(text, place, constraints)
    parts, position = [], 0
    for start, end, replacement in sorted(edits):
        parts += [text[position:start], replacement, "\n" * text.count("\n", start, end)]
        position = end
    return Rewritten("".join([*parts, text[position:]]).encode("latin-1"), constraints)


def without_instantiations(preprocessed: bytes) -> bytes:
    """Drops lines such as `template class Scale<float>;`, so that clang makes only what is used."""
    if re.search(rb"\bextern\s+template\s+(class|struct)\s+(?!__attribute__)", preprocessed):
        return preprocessed
    return re.sub(_INSTANTIATION, lambda found: b"\n" * found[0].count(b"\n"), preprocessed)


def _places(text: str) -> Iterator[re.Match[str]]:
    """Finds the words of interest outside strings. For speed, it skips the system headers."""
    markers = list(re.finditer(r'\n# \d+ "[^\n]*', text))
    ends = [marker.start() for marker in markers[1:]] + [len(text)]
    for marker, end in zip(markers, ends, strict=True):
        if not marker[0].endswith((" 3", " 3 4")):
            yield from _PLACES.finditer(text, marker.end(), end)


def _tokens(text: str, start: int) -> Iterator[tuple[re.Match[str], int]]:
    """Yields the tokens from a position on, each with the depth of the parentheses after it."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] == "(") - (token[0] == ")")
        if not token[0].startswith("# "):
            yield token, depth


def _rename_clobbers(text: str, start: int) -> Iterator[_Edit]:
    """clang checks clobbers against Hexagon's registers, so $mN becomes rN, and $aN r(16 + N)."""
    colons = 0
    for token, depth in _tokens(text, start):
        if depth <= 0 and not token[0].isidentifier():
            return
        if depth == 1 and token[0] in (":", "::"):
            colons += len(token[0])
        elif colons == 3 and (numbers := _register_numbers(token[0].strip('"'))):
            yield _Edit(*token.span(), ",".join(f'"r{number}"' for number in numbers))


def is_register(clobber: str) -> bool:
    """Returns whether a clobber names registers of the tile's."""
    return bool(_register_numbers(clobber))


def _register_numbers(clobber: str) -> range:
    found = re.fullmatch(_REGISTER, _ALIASES.get(clobber.removeprefix("$"), clobber))
    if not found or max(int(found[2]), int(found[3] or 0)) >= _FIRST_AUX:
        return range(0)
    base = _FIRST_AUX if found[1] == "a" else 0
    return range(base + int(found[2]), base + int(found[3] or found[2]) + 1)


def _mark_constraints(text: str, place: re.Match[str], found: list[list[str]]) -> Iterator[_Edit]:
    tokens = _tokens(text, place.end())
    arguments = [""]
    for token, depth in tokens:
        if depth <= 0:
            break
        if token[0] == ",":
            arguments.append("")
        elif token[0].startswith('"'):
            arguments[-1] += token[0][1:-1]
    else:
        return
    yield _Edit(place.start(), token.end(), "")
    body = next((token for token, depth in tokens if token[0] in "{;" and not depth), None)
    if body and body[0] == "{":
        yield _Edit(body.end(), body.end(), f"static const int {CONSTRAINT_MARK}{len(found)} = 0;")
        found.append(arguments)
