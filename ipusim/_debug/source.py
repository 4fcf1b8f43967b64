"""Shows the source around an address, and looks up the names that the source defines."""

from __future__ import annotations

import os
import re

from ipusim._base.errors import UsageError
from ipusim._base.text import decode_text
from ipusim._debug import names
from ipusim._host.code import instruction_text
from ipusim._toolchain import Image
from ipusim._toolchain.source.limits import FILE_BYTES

_LINES_AROUND = 5
_DEEPEST_DEFINITION = 16


def listing(image: Image, pc: int) -> str:
    """Returns the lines around an instruction's, which is marked, or else its neighbours."""
    info = image.locate(pc)
    if info is None:
        raise UsageError("the context is idle; give a place to list")
    if info.line:
        lines, marked, form = _source_lines(image, info.file), info.line, "5d"
    else:
        lines = {at: instruction_text(image, at) for at in names.issue_addresses(image)}
        marked, form = pc, "#x"
    keys = sorted(lines)
    middle = sum(key < marked for key in keys)
    shown = keys[max(middle - _LINES_AROUND, 0) : middle + _LINES_AROUND + 1]
    return "\n".join(
        f"{'>' if key == marked else ' '}{key:{form}}  {lines[key]}".rstrip() for key in shown
    )


def expand(image: Image, pc: int, word: str) -> str:
    """Replaces a name, with or without a $, by what the assembly at an address defines it as.

    A name that is defined several times has the meaning that it was last given above that line.
    """
    placed, info = image.section_at(pc), image.locate(pc)
    if placed is None or info is None:
        return word
    location = info.origin.location.chain()[-1]
    bodies: dict[str, str] = {}
    for name, body, where in placed.unit.definitions:
        if name not in bodies or where.file != location.file or where.line <= location.line:
            bodies[name] = body
    for _ in range(_DEEPEST_DEFINITION):
        name = word.removeprefix("$")
        if name not in bodies:
            break
        word = word.removesuffix(name) + re.sub(r"^\((.*)\)$", r"\1", bodies[name])
    return word


def _source_lines(image: Image, file: str) -> dict[int, str]:
    """Returns a file's lines by number. Of text that was never a file, only its code is known."""
    if os.path.isfile(file):
        with open(file, "rb") as source:
            text = decode_text(source.read(FILE_BYTES)).rstrip()
        return dict(enumerate(re.split(r"\r\n?|\n", text), 1))
    origins = (origin for placed in image.sections for origin in placed.section.code.values())
    locations = (location for origin in origins for location in origin.location.chain())
    return {location.line: location.text for location in locations if location.file == file}
