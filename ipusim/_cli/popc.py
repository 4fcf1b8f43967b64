"""`ipusim popc`: compiles codelets to assembly, an object or a .gp file, with popc's flags."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically
from ipusim._base.target import Target, find_target
from ipusim._cli.collector import collector_paused
from ipusim._cli.sources import (
    add_source_arguments,
    only_unit,
    source_options,
    whole_units,
    write_assembly,
)
from ipusim._toolchain import Program, diagnose, diagnostics_of, parts_of
from ipusim._toolchain.cxx.files import CxxFile
from ipusim._toolchain.objects.elf_writer import elf_bytes
from ipusim._toolchain.objects.object_files import package_bytes
from ipusim._toolchain.source.diagnostics import raise_errors

_COMPILERS_MARK = rb"\.ident|\.Lfunc_end|\.stack_sizes"
_SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".c", ".h", ".hpp", ".inc")
_FORMS = {".S": ".S", ".s": ".S", ".ll": ".ll", ".o": ".o"}
# popc also compiles for the host, which only its IPU model runs.
_HOST = "cpu"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="C++, C or assembly")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="a .S, .o or .gp file, or - for standard output (default: named as FILE, here)",
    )
    add = parser.add_argument
    add("-S", "--S", dest="form", action="store_const", const=".S", help="write assembly")
    add("-c", dest="form", action="store_const", const=".o", help="write an ELF object")
    add("--emit-llvm", "-emit-llvm", action="store_true", help="write clang's optimised IR")
    add("-O", dest="level", choices="0123sz", default="3", help="optimise (default: -O3)")
    add("-g", action="store_true", help="changes nothing: source lines are always kept")
    add(
        "-U", dest="undefined", action="append", default=[], metavar="NAME", help="undefine a macro"
    )
    add("-W", dest="warnings", action="append", default=[], metavar="NAME", help="as in clang")
    add("-f", dest="features", action="append", default=[], metavar="NAME", help="as in clang")
    add("-w", dest="is_quiet", action="store_true", help="show no warnings")
    add("--std", "-std", metavar="STANDARD", help="the language (default: c++17)")
    add(
        "-X",
        dest="others",
        action="append",
        default=[],
        metavar="FLAG",
        help="pass -X=FLAG to clang",
    )
    add_source_arguments(parser, "-target")


@collector_paused()
def run(arguments: argparse.Namespace) -> int:
    form = _form(arguments)
    output = arguments.output or Path(arguments.files[0]).stem + form
    if Path(output).suffix.lower() in _SOURCE_SUFFIXES:
        raise UsageError(f"{output} is the name of a source file; choose another for the output")
    targets = _targets(arguments.target)
    if form != ".gp" and len(targets) * len(arguments.files) > 1:
        raise UsageError(f"a {form} file holds one source for one target; a .gp file holds several")
    programs = [_load(arguments, target) for target in targets]
    for warning in dict.fromkeys(text for program in programs for text in program.warnings):
        if not arguments.is_quiet:
            print(warning, file=sys.stderr)
    inputs = [file for each in programs for part in parts_of(each) for file in part.files]
    if form == ".gp":
        data = package_bytes([elf_bytes(unit) for p in programs for unit in whole_units(p)])
    elif form == ".o":
        data = elf_bytes(only_unit(whole_units(programs[0])))
    else:
        data = _text(programs[0], form).encode(errors="surrogateescape")
    if output == "-":
        sys.stdout.buffer.write(data)
    elif form.lower() == ".s":
        write_assembly(output, data, inputs, _COMPILERS_MARK)
    else:
        write_atomically(output, data, inputs=inputs, makes=[form])
    return 0


def _form(arguments: argparse.Namespace) -> str:
    if arguments.emit_llvm:
        return ".ll"
    return arguments.form or _FORMS.get(Path(arguments.output or "").suffix, ".gp")


def _targets(names: str) -> list[Target]:
    # A comma also parts the parameters of one variant, as in ipu2:tiles=4,clock_hz=2e9.
    chips = [find_target(name) for name in re.split(r",(?![^,:]*=)", names) if name != _HOST]
    if not chips:
        raise UsageError("ipusim compiles for the tile alone; choose a target such as ipu2")
    return list({chip.architecture: chip for chip in chips}.values())


def _load(arguments: argparse.Namespace, target: Target) -> Program:
    flags = [f"-O{arguments.level}", *arguments.others]
    flags += [f"-U{name}" for name in arguments.undefined]
    flags += [f"-W{name}" for name in arguments.warnings]
    flags += [f"-f{name}" for name in arguments.features]
    flags += [f"-std={arguments.std}"] if arguments.std else []
    options = source_options(arguments)
    options["target"] = target
    program = diagnose(arguments.files, cxx_flags=flags, **options)
    raise_errors(diagnostics_of(program))
    return program


def _text(program: Program, form: str) -> str:
    file = only_unit(parts_of(program))
    if not isinstance(file, CxxFile):
        raise UsageError(f"{file.name} is not C++; `ipusim disasm` prints it as assembly")
    if form == ".ll":
        return file.ir(file.entries, is_whole=True)
    whole_units(program)
    return file.assembly(file.entries, is_whole=True)[0]
