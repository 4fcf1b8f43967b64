"""`ipusim verify`: runs a vertex's C++ and its assembly on the same states, and compares them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ipusim._abi.classes import VertexClass
from ipusim._base.arguments import check_count
from ipusim._base.errors import AssemblyError, OutOfMemory, TileError, UsageError
from ipusim._base.tables import TextTable
from ipusim._base.text import counted, printable
from ipusim._cli import ranges
from ipusim._cli.run import (
    add_launch_arguments,
    error_json,
    launch_keywords,
    print_json,
    require_sized_field,
    source_files,
    tolerance,
)
from ipusim._cli.sources import read_defines, source_options
from ipusim._cli.state import build_state
from ipusim._report.run import JSON_VERSION, json_value
from ipusim._toolchain import Program, assemble, diagnostics_of, find_class, is_cxx
from ipusim._vertex.verify import Trial, run_trial

_MOST_TRIALS = 100_000


class _Case(NamedTuple):
    size: int | None
    seed: int
    trial: Trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_launch_arguments(parser, placement="hostile", fill="nan")
    group = parser.add_argument_group("comparison", "An array that names no values is random.")
    add = group.add_argument
    add("--trials", type=int, default=4, help="seeds to try, from --seed on (default 4)")
    add("--sizes", type=ranges.sizes, metavar="A:B:STEP", help="try each size N")
    add("--rtol", type=tolerance, default=0.0, help="relative tolerance for floats (default 0)")
    add("--atol", type=tolerance, default=0.0, help="absolute tolerance for floats (default 0)")
    add(
        "--cpp-define",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="define a macro only where the C++ runs, to turn isExternalCodelet off",
    )
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    check_count(arguments.trials, "--trials", 1, _MOST_TRIALS)
    if arguments.sizes is not None:
        require_sized_field(arguments)
    try:
        cpp, assembly, vertex = _read_programs(arguments)
        cases = list(_run_cases(arguments, cpp, assembly, vertex))
    except (AssemblyError, OutOfMemory, TileError) as error:
        if arguments.json:
            print_json({"version": JSON_VERSION, "error": error_json(error)})
        raise
    last = cases[-1]
    failures = [str(difference) for difference in last.trial.differences]
    if arguments.json:
        print_json(_as_json(vertex, cases) | {"failures": failures})
    else:
        print(_as_text(vertex, cases), flush=True)
    for failure in failures:
        print(f"ipusim: error: {printable(failure)}", file=sys.stderr)
    return 1 if failures else 0


def _read_programs(arguments: argparse.Namespace) -> tuple[Program, Program, VertexClass]:
    """Returns the program that runs the C++, the one that runs the assembly, and their vertex."""
    files, options = source_files(arguments), source_options(arguments)
    sources = [path for path in files if is_cxx(path)]
    others = [path for path in files if path not in sources]
    if not sources or not others:
        raise UsageError("give a vertex's C++ and its assembly: ipusim verify FILE.cpp FILE.S")
    cpp = declared = assemble(*sources, **options)
    if arguments.cpp_define:
        defines = options["defines"] | read_defines(arguments.cpp_define)
        cpp = assemble(*sources, **options | {"defines": defines})
    code = assemble(*others, **options)
    for diagnostic in (*diagnostics_of(declared), *diagnostics_of(code)):
        print(diagnostic, file=sys.stderr)

    vertex = _choose_vertex(cpp, code, arguments.entry)
    if vertex.symbol not in code.functions:
        raise UsageError(f"{', '.join(others)} does not define {vertex.name} ({vertex.symbol})")
    if vertex.symbol not in cpp.functions:
        raise UsageError(
            f"the C++ only declares {vertex.name}, so there is nothing to compare with; if a macro"
            " decides that, give it with --cpp-define"
        )
    arguments.entry = vertex.symbol
    return cpp, assemble(declared, code), vertex


def _choose_vertex(cpp: Program, code: Program, entry: str | None) -> VertexClass:
    functions = set(code.functions)
    both = [vertex for vertex in cpp.vertices.values() if vertex.symbol in functions]
    names = ", ".join(vertex.name for vertex in both[:8]) + (", ..." if both[8:] else "")
    if entry is not None:
        if vertex := find_class(cpp, entry):
            return vertex
        raise UsageError(f"the C++ has no vertex {entry!r}; those in both forms: {names or 'none'}")
    if not both:
        raise UsageError("no vertex of the C++ has its __runCodelet_ symbol in the assembly")
    if len(both) > 1:
        raise UsageError(f"name the vertex to verify with -e: {names}")
    return both[0]


def _run_cases(
    arguments: argparse.Namespace, cpp: Program, assembly: Program, vertex: VertexClass
) -> Iterator[_Case]:
    """Tries each size with each seed, up to the first that differs."""
    keywords = launch_keywords(arguments) | {"rtol": arguments.rtol, "atol": arguments.atol}
    keywords["echo"] = False
    del keywords["entry"]
    for size in arguments.sizes or [None]:
        for seed in range(arguments.seed, arguments.seed + arguments.trials):
            state = build_state(arguments, cpp, size, seed=seed, content="random")
            try:
                trial = run_trial(cpp, assembly, vertex, state, **keywords | {"seed": seed})
            except TileError as error:
                error.args = (f"{error}{'' if size is None else f' and size {size}'}",)
                raise
            yield _Case(size, seed, trial)
            if trial.differences:
                return


def _as_text(vertex: VertexClass, cases: list[_Case]) -> str:
    last = cases[-1]
    if last.trial.differences:
        size = "" if last.size is None else f" and size {last.size}"
        outcome = f"differ, with seed {last.seed}{size}"
    else:
        outcome = f"agree on {counted(len(cases), 'state')}"
    by_size: dict[int | None, list[Trial]] = {}
    for case in cases:
        by_size.setdefault(case.size, []).append(case.trial)
    rows = [
        (
            "" if size is None else str(size),
            _span([trial.cpp_cycles for trial in trials]),
            _span([trial.assembly_cycles for trial in trials]),
        )
        for size, trials in by_size.items()
    ]
    table = TextTable(("" if last.size is None else "size", "C++ cycles", "assembly cycles"), rows)
    return "\n".join(
        [
            printable(f"{vertex.name}: the C++ and the assembly {outcome}"),
            *table.lines("  "),
            "  note: the C++'s cycles are those of ipusim's compiler, not popc's",
        ]
    )


def _span(cycles: list[int]) -> str:
    least, most = min(cycles), max(cycles)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _as_json(vertex: VertexClass, cases: list[_Case]) -> dict[str, Any]:
    differences = cases[-1].trial.differences
    return {
        "version": JSON_VERSION,
        "vertex": vertex.name,
        "agree": not differences,
        "trials": [
            {
                "size": size,
                "seed": seed,
                "cpp_cycles": trial.cpp_cycles,
                "assembly_cycles": trial.assembly_cycles,
            }
            for size, seed, trial in cases
        ],
        "differences": [
            {name: json_value(value) for name, value in difference._asdict().items()}
            for difference in differences
        ],
    }
