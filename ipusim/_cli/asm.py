"""`ipusim asm`: assembles one source file to an ELF object."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ipusim._base.errors import UsageError
from ipusim._base.files import OBJECT_SUFFIXES, check_output, write_atomically
from ipusim._cli.collector import collector_paused
from ipusim._cli.sources import add_source_arguments, only_unit, source_options, whole_units
from ipusim._toolchain import assemble, diagnostics_of
from ipusim._toolchain.asm.listing import listing
from ipusim._toolchain.objects.elf_writer import elf_bytes

_SOURCE_SUFFIXES = (".s", ".h", ".hpp", ".inc", ".cpp", ".gp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="the source")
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
    parser.add_argument(
        "--strip", action="store_true", help="keep file names and source lines out of the object"
    )
    add_source_arguments(parser)


@collector_paused()
def run(arguments: argparse.Namespace) -> int:
    if arguments.file is None:
        if arguments.listing in (None, "-"):
            raise UsageError("name the source file to assemble")
        arguments.file, arguments.listing = arguments.listing, "-"  # as in `asm --listing a.S`
    program = assemble(arguments.file, **source_options(arguments))
    for warning in diagnostics_of(program):
        print(warning, file=sys.stderr)
    unit = only_unit(whole_units(program))
    output = arguments.output or f"{Path(arguments.file).stem}.o"
    check_output(output, inputs=unit.files, makes=OBJECT_SUFFIXES)
    if arguments.listing not in (None, "-"):
        check_output(arguments.listing, inputs=[*unit.files, output])
    for path in (output, arguments.listing or ""):
        if Path(path).suffix.lower() in _SOURCE_SUFFIXES:
            raise UsageError(f"{path} is the name of a source file; choose another for the output")
    data = elf_bytes(unit, with_source=not arguments.strip)
    if output == "-":
        sys.stdout.buffer.write(data)
    else:
        write_atomically(output, data, makes=OBJECT_SUFFIXES)
    if arguments.listing == "-":
        print(listing(unit), end="")
    elif arguments.listing:
        write_atomically(arguments.listing, listing(unit))
    return 0
