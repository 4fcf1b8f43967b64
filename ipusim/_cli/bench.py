"""`ipusim bench`: times a snippet of assembly, or every instruction."""

from __future__ import annotations

import argparse
import os
import re
import sys

from ipusim._abi.contexts import KINDS
from ipusim._base.errors import AssemblyError, OutOfMemory, TileError, UsageError
from ipusim._base.target import find_target
from ipusim._base.text import decode_text
from ipusim._cli.inputs import read_stdin
from ipusim._cli.registers import add_set_argument, registers_to_set
from ipusim._cli.run import cycle_count, error_json, print_json
from ipusim._cli.sources import add_source_arguments, read_defines
from ipusim._cli.state import add_state_arguments, build_state
from ipusim._report import bench as report
from ipusim._toolchain import diagnostics_of, is_cxx
from ipusim._toolchain.driver import as_macros
from ipusim._toolchain.source.limits import FILE_BYTES
from ipusim._vertex.bench import ENTRY, Snippet, in_harness, time_pass
from ipusim._vertex.instruction_times import measure_all, unmeasured


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("snippet", nargs="*", metavar="SNIPPET", help="lines of assembly, a file, or - for stdin")
    add("--all", action="store_true", help="measure every instruction instead")
    add("--kind", choices=KINDS, help="one worker (default), six, or the supervisor")
    add_set_argument(parser)
    add("--json", action="store_true", help="print one JSON object")
    add("--max-cycles", type=cycle_count, default=10**7, help="of a pass (default 1e7)")
    add("--seed", type=int, default=0, help="of the generators and random data")
    add_source_arguments(parser)
    add_state_arguments(parser)
    parser.set_defaults(entry=ENTRY, tiles=None)


def run(arguments: argparse.Namespace) -> int:
    try:
        if arguments.all:
            _time_every_instruction(arguments)
        else:
            _time_snippet(arguments)
    except (AssemblyError, OutOfMemory, TileError) as error:
        if arguments.json:
            print_json({"version": report.JSON_VERSION, "error": error_json(error)})
        if isinstance(error, TileError) and error.cause == "invalid_addr" and not arguments.fields:
            error.args = (f"{error}\n  to give the snippet memory: -f 'x=f32[64]' --set m0=@x",)
        raise
    return 0


def _time_every_instruction(arguments: argparse.Namespace) -> None:
    if arguments.snippet or arguments.set or arguments.fields or arguments.kind == "multi":
        raise UsageError(
            "--all takes no snippet, --set or field; its kinds are worker and supervisor"
        )
    target = find_target(arguments.target)
    contexts = [arguments.kind] if arguments.kind else ["worker", "supervisor"]
    times = [time for context in contexts for time in measure_all(target, context)]
    if arguments.json:
        print_json(report.times_json(times, unmeasured(target), target.name))
    else:
        print(report.times_text(times, unmeasured(target)))


def _time_snippet(arguments: argparse.Namespace) -> None:
    registers = registers_to_set(arguments)
    snippet = Snippet(
        *_read_source(arguments.snippet),
        kind=arguments.kind or "worker",
        target=find_target(arguments.target),
        include=arguments.include,
        defines=as_macros(read_defines(arguments.defines)),
    )
    program = in_harness(snippet)
    for diagnostic in diagnostics_of(program):
        print(diagnostic, file=sys.stderr)
    state = build_state(arguments, program)
    timed = time_pass(
        snippet, program, state, registers, seed=arguments.seed, max_cycles=arguments.max_cycles
    )
    if arguments.json:
        print_json(report.pass_json(timed))
    else:
        print(report.pass_text(timed))


def _read_source(words: list[str]) -> tuple[str, str]:
    """Returns the text that the arguments give or name, and what messages call it."""
    if not words and sys.stdin is not None and sys.stdin.isatty():
        raise UsageError("give a snippet in single quotes, such as 'add $m0, $m0, 1', or --all")
    if len(words) == 1 and re.fullmatch(r"\S+", words[0]) and is_cxx(words[0]):
        raise UsageError("bench takes assembly; for C++, use `ipusim run --profile`")
    if words in ([], ["-"]):
        data, name = read_stdin(), "<stdin>"
    elif len(words) == 1 and (os.path.isfile(words[0]) or re.fullmatch(r"\S+\.[sS]", words[0])):
        with open(words[0], "rb") as file:
            data, name = file.read(FILE_BYTES + 1), words[0]
    else:
        return "\n".join(words), "<snippet>"
    if len(data) > FILE_BYTES:
        raise UsageError(f"{name} has more than {FILE_BYTES:,} bytes")
    return decode_text(data), name
