"""The flags that set registers before a run and print them after it."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.errors import UsageError
from ipusim._cli.state import read_register_value
from ipusim._machine.tiles import SUPERVISOR
from ipusim._report.registers import register_table
from ipusim._report.run import RunRecord
from ipusim._vertex import Result
from ipusim._vertex.registers import register_names


def add_set_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="REGISTER=VALUE",
        help="start with m0=5, a1=f32:3, a2:3=f16:1,2,3,4, or m1=@x for the address of a field",
    )


def registers_to_set(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the values of --set, as `ipusim.run` takes them."""
    values = {}
    for text in arguments.set:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise UsageError(f"--set takes REGISTER=VALUE, such as a1=f32:3; not {text!r}")
        try:
            values[name] = read_register_value(value)
        except UsageError as error:
            raise UsageError(f"--set {name}: {error}") from None
        if re.fullmatch(r"\$?(a[\d:]+|acc\d+|TAS)", name) and re.fullmatch(r"-?[1-9]\d*", value):
            print(
                f"warning: --set {name}={value} sets an integer; write {value}.0 for a float,"
                f" or i32:{value} to say so",
                file=sys.stderr,
            )
    return values


def printed_registers(
    arguments: argparse.Namespace, result: Result, kind: str
) -> dict[str, np.ndarray]:
    """Returns the registers that --print names, as the result holds them."""
    context, held = 0, result.registers
    if kind == "supervisor":
        context, held = SUPERVISOR, result.supervisor_registers
    groups = (group.strip() for text in arguments.print for group in text.split(","))
    names = [name for group in groups for name in register_names(group, context)]
    if unknown := [name for name in names if name not in held]:
        raise UsageError(f"--print cannot show {unknown[0]}, which a result does not keep")
    return {name: held[name] for name in names}


def register_tables(registers: dict[str, np.ndarray], record: RunRecord) -> Iterator[str]:
    """Yields a table of some registers for each context that ran the vertex on the first tile."""
    if not registers:
        return
    places = {SUPERVISOR: 0}
    if record.kind != "supervisor":
        places = {n: n for n in range(SUPERVISOR) if record.workers.flat[n]}
    for context, index in places.items():
        table = register_table({name: int(held.flat[index]) for name, held in registers.items()})
        yield table._replace(headings=(CONTEXTS[context], *table.headings[1:])).text()
