"""A trace as text, as HTML, and in the Trace Event Format that Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ipusim._base.tables import TextTable
from ipusim._records.trace import Event, event_cells

TRACE_VERSION = 1

_HEADINGS = ("cycle", "tile", "context", "source", "instruction", "effect")


def trace_text(events: Sequence[Event], dropped: int) -> str:
    lines = [f"# ipusim trace, version {TRACE_VERSION}: {', '.join(_HEADINGS)}", *map(str, events)]
    if dropped > 0:
        lines.append(f"# {full_trace_note(dropped)}")
    return "\n".join(lines) + "\n"


def trace_html(events: Sequence[Event], more: int) -> str:
    table = TextTable(_HEADINGS, [event_cells(event) for event in events], left=(2, 3, 4, 5)).html()
    if more > 0:
        table += f"<p>and {more:,} more events</p>"
    return f"<div>{table}</div>"


def full_trace_note(dropped: int) -> str:
    return f"the trace is full, and {dropped:,} events are missing: trace fewer tiles or cycles"


def perfetto_json(events: Sequence[Event], dropped: int) -> str:
    """Formats a trace for Perfetto, with a process for each tile and a thread for each context.

    One of the viewer's microseconds is one cycle.
    """
    document = {
        "version": TRACE_VERSION,
        "otherData": {"time": "one microsecond stands for one cycle", "dropped": dropped},
        "traceEvents": list(_slices(events)),
    }
    return json.dumps(document, separators=(",", ":"))


def _slices(events: Sequence[Event]) -> Iterator[dict[str, Any]]:
    by_track = sorted(events, key=lambda event: (event.tile, event.context))
    for thread, ((tile, context), track) in enumerate(
        groupby(by_track, lambda event: (event.tile, event.context))
    ):
        # Perfetto keeps the id 0 for itself.
        ids = {"pid": tile + 1, "tid": 100_000 + thread}
        yield {"ph": "M", "name": "process_name", "args": {"name": f"tile {tile}"}, **ids}
        yield {"ph": "M", "name": "thread_name", "args": {"name": context}, **ids}
        for label, stretch in _stretches(list(track)):
            start, end = stretch[0].cycle, stretch[-1].cycle + stretch[-1].cycles
            yield {"ph": "X", "cat": "label", "name": label, "ts": start, "dur": end - start, **ids}
            for event in stretch:
                _, _, _, source, name, effect = event_cells(event)
                yield {
                    "ph": "X",
                    "cat": "stall" if event.stall else "issue",
                    "name": f"stall: {event.stall}" if event.stall else name,
                    "ts": event.cycle,
                    "dur": event.cycles,
                    "args": {"source": source, "effect": effect},
                    **ids,
                }


def _stretches(track: list[Event]) -> Iterator[tuple[str, list[Event]]]:
    """Groups a track's events into runs under one label, with no idle time between them."""
    first = 0
    for at, event in enumerate(track):
        after = track[at + 1] if at + 1 < len(track) else None
        if not after or after.label != event.label or after.cycle != event.cycle + event.cycles:
            yield event.label, track[first : at + 1]
            first = at + 1
