"""The result of a run as text, HTML and JSON."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.target import WORKERS, Target

JSON_VERSION = 1

_SHOWN_VALUES = 8
_SHOWN_PRINTED_LINES = 50


class RunRecord(NamedTuple):
    """Plain values; the arrays have a tile axis if `cycles` is an array."""

    entry: str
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
    """Shows what tiles printed, without their control characters."""
    if printed and sys.stdout is not None:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        text = "".join(c if c.isprintable() or c in "\n\t" else "?" for c in printed)
        sys.stdout.write(text.encode(encoding, "replace").decode(encoding))


def run_text(record: RunRecord) -> str:
    rows = _field_rows(record)
    widths = [max(len(row[column]) for row in rows) for column in range(3)] if rows else []
    lines = [_headline(record), *(f"  {fact}" for fact in _facts(record))]
    for *cells, values in rows:
        padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        lines.append(f"  {'  '.join(padded)}  {values}")
    return "\n".join(lines + [f"  note: {note}" for note in record.notes])


def run_html(record: RunRecord) -> str:
    from html import escape

    def row(tag: str, cells: tuple[str, ...]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    parts = [f"<p><b>{escape(_headline(record))}</b></p>"]
    facts = [*_facts(record), *(f"note: {note}" for note in record.notes)]
    parts.append(f"<ul>{''.join(f'<li>{escape(fact)}</li>' for fact in facts)}</ul>")
    if record.fields:
        head = row("th", ("field", "type", "address", "values"))
        parts.append(f"<table>{head}{''.join(row('td', r) for r in _field_rows(record))}</table>")
    if lines := record.printed.splitlines():
        shown = lines[:_SHOWN_PRINTED_LINES] + ["..."] * (len(lines) > _SHOWN_PRINTED_LINES)
        parts.append("<pre>" + escape("\n".join(shown)) + "</pre>")
    return f"<div>{''.join(parts)}</div>"


def run_json(record: RunRecord) -> dict[str, Any]:
    """Infinities and NaNs, which JSON lacks, are the strings "inf", "-inf" and "nan"."""
    return {
        "version": JSON_VERSION,
        "entry": record.entry,
        "kind": record.kind,
        "target": record.target.name,
        "tiles": int(np.size(record.cycles)),
        "cycles": _plain(record.cycles),
        "launch_cycles": _plain(record.launch_cycles),
        "fields": {name: _plain(value) for name, value in record.fields.items()},
        "addresses": record.addresses,
        "workers": _plain(record.workers),
        "exit_status": _plain(record.exit_status),
        "flags": {flag: _plain(raised) for flag, raised in record.flags.items()},
        "printed": record.printed,
        "estimated": list(record.estimated),
        "notes": list(record.notes),
        "gang_share": record.gang_share,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            return _plain(value.astype(float).tolist())
        if value.dtype.kind == "f":
            return value.astype(float).tolist()
        return value.tolist() if value.dtype.kind in "biu" else _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def _headline(record: RunRecord) -> str:
    microseconds = np.max(record.cycles) / record.target.clock_hz * 1e6
    return (
        f"{record.entry}: {_spread(record.cycles)} cycles"
        f" ({microseconds:,.3f} us at {record.target.clock_hz / 1e9:g} GHz)"
    )


def _facts(record: RunRecord) -> list[str]:
    tiles = int(np.size(record.cycles))
    where = f"{tiles:,} tile{'s' * (tiles != 1)} of {record.target.name}"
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
            kind = f"{len(value)} rows" + (f" of {value[0].dtype}" if value else "")
            shown = " ".join(f"[{_first_values(row)}]" for row in value[:2])
            rows.append((name, kind, address, shown + " ..." * (len(value) > 2)))
        else:
            kind = f"{value.dtype}{list(value.shape) if value.shape else ''}"
            rows.append((name, kind, address, _first_values(value)))
    return rows


def _first_values(array: np.ndarray) -> str:
    first = np.asarray(array).flat[:_SHOWN_VALUES]
    return " ".join(str(value) for value in first) + " ..." * (array.size > _SHOWN_VALUES)
