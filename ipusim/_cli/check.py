"""ipusim check: validate assembly without running it."""

from __future__ import annotations

import argparse

from ipusim._check.findings import as_finding, find_diagnostics
from ipusim._cli.collector import collector_paused
from ipusim._cli.inputs import add_inputs, read_inputs
from ipusim._report.findings import print_findings, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--entry",
        action="append",
        default=[],
        metavar="NAME",
        help="a vertex whose name does not begin with __runCodelet_ (may be repeated)",
    )
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="RULE,...", help="leave these rules out"
    )
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


@collector_paused()
def run(arguments: argparse.Namespace) -> int:
    program = read_inputs(arguments)
    ignored = [rule for rules in arguments.ignore for rule in rules.replace(",", " ").split()]
    found = find_diagnostics(program, arguments.entry, ignored)
    severities = [diagnostic.severity for diagnostic in found]
    if arguments.json:
        print_json(findings=[as_finding(diagnostic)._asdict() for diagnostic in found])
    else:
        print_findings([str(diagnostic) for diagnostic in found], severities)
    return int("error" in severities or (arguments.strict and bool(found)))
