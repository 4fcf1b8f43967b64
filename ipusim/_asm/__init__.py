"""The assembler and the linker: preprocess, parse and lay out, make objects, link."""

from ipusim._asm.diagnostics import Diagnostic, Place
from ipusim._asm.entries import CODELET_PREFIX, find_entry, mangle
from ipusim._asm.image import Image, Location
from ipusim._asm.link import link
from ipusim._asm.load import as_program, assemble, diagnose
from ipusim._asm.objects import (
    ABSOLUTE,
    UNDEFINED,
    Origin,
    Program,
    Relocation,
    Section,
    StackSize,
    Symbol,
    Unit,
)
from ipusim._asm.rules import RULES
from ipusim._asm.runtime import runtime_index

__all__ = [
    "ABSOLUTE",
    "CODELET_PREFIX",
    "RULES",
    "UNDEFINED",
    "Diagnostic",
    "Image",
    "Location",
    "Origin",
    "Place",
    "Program",
    "Relocation",
    "Section",
    "StackSize",
    "Symbol",
    "Unit",
    "as_program",
    "assemble",
    "diagnose",
    "find_entry",
    "link",
    "mangle",
    "runtime_index",
]
