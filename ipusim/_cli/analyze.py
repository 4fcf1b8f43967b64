"""ipusim analyze: count the cycles of each loop and block without running it."""

from __future__ import annotations

import argparse
import sys
from functools import partial

from ipusim._check.analysis import analyze
from ipusim._check.findings import as_finding
from ipusim._cli.collector import collector_paused
from ipusim._cli.inputs import add_inputs, read_inputs
from ipusim._report.analysis import analysis_json, analysis_text
from ipusim._report.findings import print_json
from ipusim._toolchain import Diagnostic, Program, diagnostics_of, is_cxx
from ipusim._toolchain.objects.demangling import demangle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


@collector_paused()
def run(arguments: argparse.Namespace) -> int:
    program = read_inputs(arguments)
    diagnostics = _as_fragment(program)
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr)
    has_errors = any(diagnostic.severity == "error" for diagnostic in diagnostics)
    functions = [] if has_errors else analyze(program)
    if arguments.json:
        findings = [as_finding(diagnostic)._asdict() for diagnostic in diagnostics]
        print_json(**analysis_json(functions), findings=findings)
    elif not has_errors:
        is_cpp = any(map(is_cxx, arguments.files))
        print(analysis_text(functions, partial(_cpp_name, program) if is_cpp else str))
    return int(has_errors)


def _cpp_name(program: Program, symbol: str) -> str:
    vertices = program.vertices.values()
    return next((vertex.name for vertex in vertices if vertex.symbol == symbol), demangle(symbol))


def _as_fragment(program: Program) -> list[Diagnostic]:
    """Returns the diagnostics, with those that a cut-out fragment would cause made warnings.

    A fragment has lost the labels around it and, if it has no global symbol, its alignment.
    """
    excused = ["undefined-symbol"]
    if not program.functions:
        excused.append("rpt-alignment")
    return [
        diagnostic._replace(severity="warning") if diagnostic.rule in excused else diagnostic
        for diagnostic in diagnostics_of(program)
    ]
