"""The assembler and the linker: preprocess, parse and lay out, make objects, link."""

from ipusim._asm.diagnostics import Diagnostic, Place, raise_errors
from ipusim._asm.image import Image, Location, Placed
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

__all__ = [
    "ABSOLUTE",
    "UNDEFINED",
    "Diagnostic",
    "Image",
    "Location",
    "Origin",
    "Place",
    "Placed",
    "Program",
    "Relocation",
    "Section",
    "StackSize",
    "Symbol",
    "Unit",
    "raise_errors",
]
