"""The assembler and the linker: preprocess, parse and lay out, make objects, link."""

from ipusim._toolchain.driver import as_program, assemble, diagnose, is_cxx
from ipusim._toolchain.linker.image import AddressInfo, Image
from ipusim._toolchain.linker.link import link
from ipusim._toolchain.linker.runtime import runtime_index
from ipusim._toolchain.objects.entries import CODELET_PREFIX, find_class, find_entry, mangle
from ipusim._toolchain.objects.units import (
    ABSOLUTE,
    UNDEFINED,
    Origin,
    PendingUnit,
    Program,
    Relocation,
    Section,
    StackSize,
    Symbol,
    Unit,
    compiled,
    compiled_together,
    diagnostics_of,
    parts_of,
    target_of,
    units_of,
)
from ipusim._toolchain.source.diagnostics import Diagnostic, SourceLocation
from ipusim._toolchain.source.rules import RULES

__all__ = [
    "ABSOLUTE",
    "CODELET_PREFIX",
    "RULES",
    "UNDEFINED",
    "Diagnostic",
    "Image",
    "AddressInfo",
    "Origin",
    "SourceLocation",
    "PendingUnit",
    "Program",
    "Relocation",
    "Section",
    "StackSize",
    "Symbol",
    "Unit",
    "as_program",
    "assemble",
    "compiled",
    "compiled_together",
    "diagnose",
    "diagnostics_of",
    "find_class",
    "find_entry",
    "is_cxx",
    "link",
    "mangle",
    "parts_of",
    "runtime_index",
    "target_of",
    "units_of",
]
