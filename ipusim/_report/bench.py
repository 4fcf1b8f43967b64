"""Lays out the results of `ipusim bench` as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ipusim._base.tables import TextTable
from ipusim._base.target import WORKERS
from ipusim._base.text import counted, printable
from ipusim._records.bench import InstructionTime, Pass
from ipusim._report.registers import register_table

JSON_VERSION = 1

_WHERE = {"worker": "one worker", "multi": "each of six workers", "supervisor": "the supervisor"}


def pass_text(timed: Pass) -> str:
    headline = f"{counted(timed.cycles, 'cycle')} a pass on {_WHERE[timed.kind]} of {timed.target}"
    if timed.kind != "supervisor":
        headline += f" ({counted(timed.cycles // WORKERS, 'turn')})"
    rows = [
        (
            str(cost.cycles),
            str(cost.issues),
            ", ".join(f"{cycles} {reason}" for reason, cycles in cost.stalls.items()),
            cost.instruction,
        )
        for cost in timed.costs
    ]
    parts = [
        headline,
        TextTable(("cycles", "issues", "stalls", "instruction"), rows, (2, 3)).text(),
    ]
    if timed.registers:
        parts.append(register_table(timed.registers).text())
    return "\n\n".join(parts + [printable(f"note: {note}") for note in timed.notes])


def pass_json(timed: Pass) -> dict[str, Any]:
    return {
        "version": JSON_VERSION,
        "kind": timed.kind,
        "target": timed.target,
        "cycles": timed.cycles,
        "stalls": sum((Counter(cost.stalls) for cost in timed.costs), Counter()),
        "instructions": [cost._asdict() for cost in timed.costs],
        "registers": timed.registers,
        "notes": list(timed.notes),
    }


def times_text(times: Sequence[InstructionTime], unmeasured: Sequence[str]) -> str:
    rows = [
        (time.syntax, time.context, str(time.latency or "-"), str(time.throughput))
        for time in times
    ]
    table = TextTable(("form", "context", "latency", "throughput"), rows, left=(0, 1))
    return (
        f"{table.text()}\n\nThe figures are cycles to the context's next issue, if that reads the"
        f" result and if it does not.\nNot measured: {', '.join(unmeasured)}."
    )


def times_json(
    times: Sequence[InstructionTime], unmeasured: Sequence[str], target: str
) -> dict[str, Any]:
    return {
        "version": JSON_VERSION,
        "target": target,
        "instructions": [time._asdict() for time in times],
        "unmeasured": list(unmeasured),
    }
