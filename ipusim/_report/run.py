"""The result of a run as text, HTML and JSON."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.tables import TextTable
from ipusim._base.target import WORKERS, Target
from ipusim._base.text import counted, printable, write_escaped

JSON_VERSION = 1

_HEADINGS = ("field", "type", "address", "values")
_SHOWN_VALUES = 8
_SHOWN_PRINTED_LINES = 50


class RunRecord(NamedTuple):
    """A RunRecord holds a run's results. The arrays have a tile axis if `cycles` is an array."""

    entry: str
    name: str  # the C++ class, or else the entry
    kind: str
    target: Target
    cycles: int | np.ndarray
    launch_cycles: int | np.ndarray
    fields: dict[str, Any]
    addresses: dict[str, int]
    workers: np.ndarray
    exit_status: np.ndarray
    flags: dict[str, np.ndarray]
    printed: str
    estimated: tuple[str, ...]
    notes: tuple[str, ...]
    gang_share: float


def echo(printed: str) -> None:
    """Shows what tiles printed, with its control characters escaped."""
    if printed and sys.stdout is not None:
        write_escaped(sys.stdout, printable(printed, keep="\n\t"))


def run_text(record: RunRecord) -> str:
    lines = [_headline(record), *(f"  {fact}" for fact in _facts(record))]
    lines += TextTable((), _field_rows(record), left=range(len(_HEADINGS))).lines("  ")
    return "\n".join(map(printable, lines + [f"  note: {note}" for note in record.notes]))


def run_html(record: RunRecord) -> str:
    from html import escape

    parts = [f"<p><b>{escape(_headline(record))}</b></p>"]
    facts = [*_facts(record), *(f"note: {note}" for note in record.notes)]
    parts.append(f"<ul>{''.join(f'<li>{escape(fact)}</li>' for fact in facts)}</ul>")
    if record.fields:
        parts.append(TextTable(_HEADINGS, _field_rows(record), left=range(len(_HEADINGS))).html())
    if lines := record.printed.splitlines():
        if len(lines) > _SHOWN_PRINTED_LINES:
            lines[_SHOWN_PRINTED_LINES:] = ["..."]
        parts.append("<pre>" + escape("\n".join(lines)) + "</pre>")
    return f"<div>{''.join(parts)}</div>"


def run_json(record: RunRecord) -> dict[str, Any]:
    """Returns a run's results for JSON.

    Infinities and NaNs, which JSON lacks, are the strings "inf", "-inf" and "nan".
    """
    return {
        "version": JSON_VERSION,
        "entry": record.entry,
        "kind": record.kind,
        "target": record.target.name,
        "tiles": int(np.size(record.cycles)),
        "cycles": json_value(record.cycles),
        "launch_cycles": json_value(record.launch_cycles),
        "fields": {name: json_value(value) for name, value in record.fields.items()},
        "addresses": record.addresses,
        "workers": json_value(record.workers),
        "exit_status": json_value(record.exit_status),
        "flags": {flag: json_value(raised) for flag, raised in record.flags.items()},
        "printed": record.printed,
        "estimated": list(record.estimated),
        "notes": list(record.notes),
        "gang_share": record.gang_share,
    }


def json_value(value: Any) -> Any:
    """Returns a number, an array or a list of them as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            return json_value(value.astype(float).tolist())
        if value.dtype.kind == "f":
            return value.astype(float).tolist()
        return value.tolist() if value.dtype.kind in "biu" else json_value(value.tolist())
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def _headline(record: RunRecord) -> str:
    microseconds = np.max(record.cycles) / record.target.clock_hz * 1e6
    return (
        f"{record.name}: {_spread(record.cycles)} cycles"
        f" ({microseconds:,.3f} us at {record.target.clock_hz / 1e9:g} GHz)"
    )


def _facts(record: RunRecord) -> list[str]:
    tiles = int(np.size(record.cycles))
    where = f"{counted(tiles, 'tile')} of {record.target.name}"
    facts = [f"{record.kind} vertex on {where}; the launcher adds {_spread(record.launch_cycles)}"]
    if idle := WORKERS - int(record.workers.sum(axis=-1).max()):
        facts.append(f"{idle} of {WORKERS} workers were idle")
    if false := int((~record.exit_status).sum()):
        facts.append(f"exit status: false on {false:,} of {int(record.workers.sum()):,} workers")
    if raised := [flag for flag, workers in record.flags.items() if workers.any()]:
        facts.append(f"floating-point flags: {', '.join(raised)}")
    if tiles > 1:
        facts.append(f"{record.gang_share:.0%} of tile cycles ran in gangs")
    return facts


def _spread(values: int | np.ndarray) -> str:
    least, most = int(np.min(values)), int(np.max(values))
    return str(most) if least == most else f"{least} to {most}"


def _field_rows(record: RunRecord) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name, value in record.fields.items():
        address = f"{record.addresses[name]:#x}" if name in record.addresses else "by value"
        if isinstance(value, list):
            kind = f"{len(value)} rows" + (f" of {_type_name(value[0])}" if value else "")
            shown = " ".join(f"[{_first_values(row)}]" for row in value[:2])
            if len(value) > 2:
                shown += " ..."
            rows.append((name, kind, address, shown))
        else:
            kind = f"{_type_name(value)}{list(value.shape) if value.shape else ''}"
            rows.append((name, kind, address, _first_values(value)))
    return rows


def _type_name(array: np.ndarray) -> str:
    return "struct" if array.dtype.names else str(array.dtype)


def _first_values(array: np.ndarray) -> str:
    shown = " ".join(str(value) for value in np.asarray(array).flat[:_SHOWN_VALUES])
    return f"{shown} ..." if array.size > _SHOWN_VALUES else shown
