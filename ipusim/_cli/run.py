"""`ipusim run`: runs a codelet, checks it against expected values, or sweeps its size."""

from __future__ import annotations

import argparse
import json
import math
import sys
import warnings
from typing import Any

import numpy as np

from ipusim._abi.contexts import KINDS
from ipusim._base.errors import AssemblyError, Error, OutOfMemory, TileError, UsageError
from ipusim._base.files import check_output
from ipusim._base.text import printable
from ipusim._cli import ranges
from ipusim._cli.arrays import load_arrays, save_arrays
from ipusim._cli.collector import collector_paused
from ipusim._cli.inputs import read_stdin
from ipusim._cli.registers import (
    add_set_argument,
    printed_registers,
    register_tables,
    registers_to_set,
)
from ipusim._cli.sources import add_source_arguments, source_options
from ipusim._cli.state import add_state_arguments, build_state, read_scalar, state_files
from ipusim._cli.tools import ToolOptions, add_tool_arguments
from ipusim._host.modes import FLOAT_MODES
from ipusim._report.run import JSON_VERSION, run_json, run_text
from ipusim._report.scaling import scaling_json
from ipusim._toolchain import Program, diagnose, diagnostics_of, parts_of
from ipusim._toolchain.source.diagnostics import raise_errors
from ipusim._vertex import device
from ipusim._vertex.compare import differences, flatten_rows
from ipusim._vertex.result import record_of
from ipusim._vertex.scaling import size_sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_launch_arguments(parser)
    add = parser.add_argument_group("results and checks").add_argument
    add("-o", "--save", metavar="FILE.npz", help="save the fields after the run")
    add("--json", action="store_true", help="print one JSON object")
    add("--expect", metavar="FILE.npz", help="fail unless the fields named there have its values")
    add("--rtol", type=tolerance, default=0.0, help="relative tolerance of --expect (default 0)")
    add("--atol", type=tolerance, default=0.0, help="absolute tolerance of --expect (default 0)")
    add(
        "--cycle-budget", type=cycle_count, metavar="CYCLES", help="fail if the vertex takes longer"
    )
    add("--sizes", type=ranges.sizes, metavar="A:B:STEP", help="run at each size N, and fit a line")
    registers = parser.add_argument_group("registers")
    add_set_argument(registers)
    registers.add_argument(
        "--print",
        action="append",
        default=[],
        metavar="REGISTER[,REGISTER]",
        help="show these after the run, such as m0,a0:1",
    )
    add_tool_arguments(parser)


def add_launch_arguments(
    parser: argparse.ArgumentParser, placement: str = "packed", fill: str | None = None
) -> None:
    """Adds the flags that `read_program`, `build_state` and `launch_keywords` read."""
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="C++, assembly, ELF or .gp files; - is stdin"
    )
    add_source_arguments(parser)
    add_state_arguments(parser)
    add = parser.add_argument_group("launch").add_argument
    add("-e", "--entry", help="a symbol or a C++ vertex name; optional if there is only one")
    add("--kind", choices=KINDS, default="worker", help="one worker (default), six, or supervisor")
    add("--tiles", type=int, help="run on this many tiles")
    add("--threads", type=int, help="host threads (default: all cores for a large run)")
    add("--max-cycles", type=cycle_count, default=device.DEFAULT_MAX_CYCLES, help="default 1e9")
    add("--start-cycle", type=cycle_count, default=0, help="the cycle counter at launch")
    add("--seed", type=int, default=0, help="of the generators, random data and placement")
    add("--float-mode", metavar="MODE[,MODE]", help=f"any of {', '.join(FLOAT_MODES)}")
    add(
        "--fill",
        default=fill,
        help="uninitialised memory: zero, nan, random, a word, or a scalar (f16:60000)",
    )
    add("--placement", choices=device.PLACEMENTS, default=placement, help=f"default {placement}")
    add("--stack-size", type=int, metavar="BYTES", help="of each context's stack")
    add("--no-lockstep", action="store_true", help="simulate one tile at a time")
    add("--sanitize", action="store_true", help="stop at stray writes, races, unset values...")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="CAUSE[:FUNCTION]",
        help="let a finding pass",
    )


@collector_paused()
def read_program(arguments: argparse.Namespace) -> Program:
    """Assembles the files, and prints their warnings."""
    files = source_files(arguments)
    paths, text = [path for path in files if path != "-"], read_stdin() if "-" in files else None
    program = diagnose(*paths, text=text, name="<stdin>", **source_options(arguments))
    raise_errors(diagnostics_of(program))
    for diagnostic in diagnostics_of(program):
        print(diagnostic, file=sys.stderr)
    return program


def source_files(arguments: argparse.Namespace) -> list[str]:
    """Returns the files of code. A .npz file among them is taken as --state."""
    sources = [path for path in arguments.files if not path.lower().endswith(".npz")]
    states = [path for path in [*arguments.files, arguments.state] if path and path not in sources]
    if len(states) > 1 or not sources:
        raise UsageError("give at least one file of code, and at most one .npz file of state")
    arguments.state = states[0] if states else None
    return sources


def require_sized_field(arguments: argparse.Namespace) -> None:
    """Refuses --sizes where the size would change nothing."""
    if not any("N" in text.partition("=")[2] for _, text in arguments.fields):
        raise UsageError("--sizes needs a field that uses N, such as -f x=f16[N] -f n=u32:N/4")


def launch_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords of `ipusim.run` that the flags give, except the state."""
    names = ("entry", "kind", "tiles", "threads", "max_cycles", "start_cycle", "seed", "sanitize")
    keywords = {name: getattr(arguments, name) for name in names}
    return keywords | {
        "float_mode": arguments.float_mode,
        "ignore": [cause for causes in arguments.ignore for cause in causes.split(",")],
        "fill": _fill(arguments.fill),
        "placement": arguments.placement,
        "stack_size": arguments.stack_size,
        "lockstep": not arguments.no_lockstep,
    }


def run(arguments: argparse.Namespace) -> int:
    keywords = launch_keywords(arguments) | {"echo": not arguments.json}
    keywords["registers"] = registers_to_set(arguments) or None
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            program = read_program(arguments)
            _protect_inputs(program, arguments)
            job = _run_once if arguments.sizes is None else _run_sizes
            report, failures = job(program, keywords, arguments)
    except (AssemblyError, OutOfMemory, TileError) as error:
        if arguments.trace == "-" and isinstance(error, TileError):
            print(error.trace, end="", flush=True)
        if arguments.json:
            print_json({"version": JSON_VERSION, "error": error_json(error)})
        raise
    finally:
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            print(f"ipusim: warning: {message}", file=sys.stderr)
    if arguments.json:
        print_json(report | {"failures": failures})
    else:
        print(report)
    sys.stdout.flush()
    for failure in failures:
        print(f"ipusim: error: {printable(failure)}", file=sys.stderr)
    return 1 if failures else 0


def _protect_inputs(program: Program, arguments: argparse.Namespace) -> None:
    kept = [file for unit in parts_of(program) for file in unit.files]
    kept += filter(None, (arguments.expect, arguments.compare, *state_files(arguments)))
    for output in filter(None, (arguments.save, arguments.trace, arguments.save_profile)):
        check_output(output, inputs=kept, makes=[".npz"] if output is arguments.save else [])
        kept.append(output)


def error_json(error: Error) -> dict[str, Any]:
    """Returns the facts of an error that --json reports."""
    names = ("cause", "tile", "tiles", "context", "cycle", "pc", "file", "line", "field")
    facts = {name: getattr(error, name, None) for name in names} | {"message": str(error)}
    if not isinstance(error, TileError):
        facts["cause"] = "assembly" if isinstance(error, AssemblyError) else "out_of_memory"
    return facts


def _run_once(
    program: Program, keywords: dict[str, Any], arguments: argparse.Namespace
) -> tuple[Any, list[str]]:
    state = build_state(arguments, program)
    expected = None if arguments.expect is None else load_arrays(arguments.expect)
    tools = ToolOptions(arguments)
    result = device.run(program, state=state, **keywords, **tools.keywords)
    record = record_of(result)
    arrays = flatten_rows(record.fields)
    if arguments.save is not None:
        save_arrays(arguments.save, arrays)
    failures = _over_budget(int(np.max(result.cycles)), arguments.cycle_budget)
    if expected is not None:
        tile_axis = arguments.tiles is not None
        tolerances = {"rtol": arguments.rtol, "atol": arguments.atol}
        failures += differences(arrays, expected, tile_axis=tile_axis, **tolerances)
    registers = printed_registers(arguments, result, record.kind)
    if arguments.json:
        shown = {"registers": {name: words.tolist() for name, words in registers.items()}}
        return run_json(record) | (shown if registers else {}) | tools.as_json(result), failures
    return "\n\n".join(
        [run_text(record), *register_tables(registers, record), *tools.as_text(result)]
    ), failures


def _run_sizes(
    program: Program, keywords: dict[str, Any], arguments: argparse.Namespace
) -> tuple[Any, list[str]]:
    if arguments.expect is not None or arguments.save is not None:
        raise UsageError("--expect and --save need one size, so they cannot go with --sizes")
    if arguments.print:
        raise UsageError("--print needs one size, so it cannot go with --sizes")
    if ToolOptions(arguments).keywords:
        raise UsageError("a profile or a trace needs one size, so it cannot go with --sizes")
    require_sized_field(arguments)
    sizes = arguments.sizes
    scaling = size_sweep(
        program, lambda size: build_state(arguments, program, size), sizes, **keywords
    )
    failures = _over_budget(max(scaling.cycles), arguments.cycle_budget)
    return scaling_json(scaling) if arguments.json else scaling, failures


def _over_budget(cycles: int, budget: int | None) -> list[str]:
    if budget is None or cycles <= budget:
        return []
    return [f"the vertex took {cycles} cycles, {cycles - budget} over its budget of {budget}"]


def print_json(report: dict[str, Any]) -> None:
    """Prints a report on one line."""
    print(json.dumps(report, allow_nan=False))


def _fill(text: str | None) -> Any:
    if text is None or ":" in text:
        return text and read_scalar(text)
    try:
        return int(text, 0)
    except ValueError:
        return text


def cycle_count(text: str) -> int:
    """Parses a number of cycles, such as 500 or 1e9."""
    try:
        value = int(text) if text.isdecimal() else float(text)
        if value >= 0 and value == int(value):
            return int(value)
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of cycles")


def tolerance(text: str) -> float:
    """Parses the value of --rtol or --atol."""
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a tolerance: give a number from 0 up")
