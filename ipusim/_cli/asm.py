"""`ipusim asm`: assembles one source file to an ELF object."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from ipusim._asm import Program, assemble
from ipusim._asm.elf_writer import elf_bytes
from ipusim._asm.listing import listing
from ipusim._cli.sources import add_source_arguments, source_options
from ipusim._errors import UsageError
from ipusim._files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the source")
    parser.add_argument(
        "-o", "--output", metavar="FILE.o", help="the object (default: FILE's name with .o, here)"
    )
    parser.add_argument(
        "-l",
        "--listing",
        nargs="?",
        const="-",
        metavar="FILE",
        help="also print each word beside its source line, or write that to a file",
    )
    add_source_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    program = assemble(arguments.file, **source_options(arguments))
    for warning in program._diagnostics:
        print(warning, file=sys.stderr)
    if len(program._units) != 1:
        raise UsageError(f"{arguments.file} holds several objects, and one object cannot")
    output = arguments.output or f"{Path(arguments.file).stem}.o"
    _refuse_overwriting(program, [output, arguments.listing or "-"])
    write_atomically(output, elf_bytes(program._units[0]))
    if arguments.listing == "-":
        print(listing(program._units[0]), end="")
    elif arguments.listing:
        write_atomically(arguments.listing, listing(program._units[0]))
    return 0


def _refuse_overwriting(program: Program, outputs: list[str]) -> None:
    sources = {os.path.realpath(file) for file in program._units[0].files}
    if os.path.realpath(outputs[0]) == os.path.realpath(outputs[1]):
        raise UsageError("the object and the listing need different names")
    for output in outputs:
        if os.path.realpath(output) in sources:
            raise UsageError(f"{output} is an input, and would be lost; choose another name")
