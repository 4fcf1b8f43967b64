"""`ipusim disasm`: prints an object, a .gp file or a source as plain assembly."""

from __future__ import annotations

import argparse
import contextlib

from ipusim._base.errors import AssemblyError
from ipusim._check.contexts import name_contexts
from ipusim._cli.collector import collector_paused
from ipusim._cli.sources import add_source_arguments, source_options, whole_units, write_assembly
from ipusim._toolchain import Program, assemble
from ipusim._toolchain.asm.disassembly import disassemble

_WORD_COMMENT = rb"// +\w+: [0-9a-f]{8}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an ELF object, a .gp file or a source")
    parser.add_argument("-o", "--output", metavar="FILE.S", help="write the assembly to a file")
    add_source_arguments(parser)
    parser.set_defaults(target=None)


@collector_paused()
def run(arguments: argparse.Namespace) -> int:
    program = _load(arguments)
    name_contexts(program)
    units = whole_units(program)
    text = "\n// The file's next object follows.\n".join(map(disassemble, units))
    if arguments.output:
        inputs = [file for unit in units for file in unit.files]
        write_assembly(arguments.output, text.encode(), inputs, _WORD_COMMENT)
    else:
        print(text, end="")
    return 0


def _load(arguments: argparse.Namespace) -> Program:
    """Loads the input. With no --target, an object that is only for ipu1 is read as that."""
    options = source_options(arguments)
    options["target"] = arguments.target or "ipu2"
    try:
        return assemble(arguments.file, **options)
    except AssemblyError as error:
        if error.rule == "architecture" and error.line is None and not arguments.target:
            options["target"] = "ipu1"
            with contextlib.suppress(AssemblyError):
                return assemble(arguments.file, **options)
        raise
