"""A line profile, and the difference between two, as text and HTML."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from html import escape
from typing import NamedTuple

from ipusim._base.tables import TextTable
from ipusim._base.target import WORKERS
from ipusim._base.text import printable
from ipusim._records.profile import Call, Line, Total

_WIDEST_SOURCE = 100
_TOTAL_HEADINGS = ("cycles", "stalls", "sync", "instructions", "bundles")


class Summary(NamedTuple):
    """A Summary holds all that a profile's report shows.

    The peaks are for one cycle of one tile.
    """

    name: str
    tiles: int
    cycles: int
    flops: int
    bytes: int
    peak_flops: int
    widest_flops: int
    peak_bytes: int
    idle_workers: int
    lines: Sequence[Line]
    labels: Sequence[Total]
    contexts: Sequence[Total]
    calls: Sequence[Call]


class ProfileReport(NamedTuple):
    headline: str
    facts: Sequence[str]
    tables: Sequence[TextTable]

    def text(self) -> str:
        head = "\n".join([printable(self.headline), *(f"  {fact}" for fact in self.facts)])
        return "\n\n".join([head, *(table.text() for table in self.tables if table.rows)])

    def html(self) -> str:
        facts = "".join(f"<li>{escape(fact)}</li>" for fact in self.facts)
        tables = "<br>".join(table.html() for table in self.tables if table.rows)
        return (
            f"<div><p><b>{escape(printable(self.headline))}</b></p><ul>{facts}</ul>{tables}</div>"
        )


def profile_report(summary: Summary) -> ProfileReport:
    over = f", summed over {summary.tiles:,} tiles" if summary.tiles > 1 else ""
    headline = f"profile of {summary.name}: {summary.cycles:,} cycles{over}"
    tables = [listing(summary), _labels(summary), _contexts(summary), _calls(summary.calls)]
    return ProfileReport(headline, list(_facts(summary)), tables)


class Difference:
    """A Difference compares two profiles. `cycles` is the later one's less the earlier one's.

    labels: for each label, its cycles before and after, in the context that it kept longest.
    """

    def __init__(self, before: Summary, after: Summary) -> None:
        self._before, self._after = before, after
        self.cycles = after.cycles - before.cycles
        old, new = _label_cycles(before), _label_cycles(after)
        self.labels = {label: (old.get(label, 0), new.get(label, 0)) for label in old | new}

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> ProfileReport:
        before, after = self._before, self._after
        headline = f"{before.cycles:,} -> {after.cycles:,} cycles ({self.cycles:+,})"
        if self.cycles and before.cycles and after.cycles:
            ratio = max(before.cycles, after.cycles) / min(before.cycles, after.cycles)
            headline += f": {ratio:.2f} times {'faster' if self.cycles < 0 else 'slower'}"
        facts = [
            f"{name} a cycle: {old / max(before.cycles, 1):.2f} -> {new / max(after.cycles, 1):.2f}"
            for name, old, new in (
                ("FLOPs", before.flops, after.flops),
                ("bytes", before.bytes, after.bytes),
            )
        ]
        facts.append(f"idle workers: {before.idle_workers} -> {after.idle_workers}")
        labels = [(*_change(*cycles), label) for label, cycles in self.labels.items()]
        tables = [
            TextTable(("before", "after", "change", "label"), labels, left=(3,)),
            TextTable(("before", "after", "change", "", "source"), list(self._lines()), left=(4,)),
        ]
        return ProfileReport(headline, facts, tables)

    def _lines(self) -> Iterator[tuple[str, ...]]:
        """Yields the lines whose text or cycles changed. They are paired by text, as lines move."""
        old, new = self._before.lines, self._after.lines
        matcher = SequenceMatcher(None, [*map(_source, old)], [*map(_source, new)])
        for kind, a, b, c, d in matcher.get_opcodes():
            if kind == "equal":
                for was, now in zip(old[a:b], new[c:d], strict=True):
                    if was.cycles != now.cycles:
                        yield *_change(was.cycles, now.cycles), "", _source(now)
            else:
                yield from ((*_change(was.cycles, 0), "-", _source(was)) for was in old[a:b])
                yield from ((*_change(0, now.cycles), "+", _source(now)) for now in new[c:d])


def _change(before: int, after: int) -> tuple[str, str, str]:
    return _count(before), _count(after), f"{after - before:+,}"


def _label_cycles(summary: Summary) -> dict[str, int]:
    cycles: dict[str, int] = {}
    for total in summary.labels:
        cycles[total.label] = max(cycles.get(total.label, 0), total.cycles)
    return cycles


def _facts(summary: Summary) -> Iterator[str]:
    cycles = max(summary.cycles, 1)
    if summary.idle_workers:
        yield f"{summary.idle_workers} of {WORKERS} workers were idle"
    yield f"{sum(t.issues for t in summary.contexts) / cycles:.0%} of the cycles issued something"
    flops, moved = summary.flops / cycles, summary.bytes / cycles
    fact = f"{flops:.2f} FLOPs a cycle: {flops / summary.peak_flops:.1%} of the tile's peak"
    fact += f" of {summary.peak_flops}"
    if 0 < summary.widest_flops < summary.peak_flops:
        widest = summary.widest_flops
        fact += f", {flops / widest:.1%} of the {widest} that its widest instruction gives"
    yield fact
    yield (
        f"{moved:.2f} bytes a cycle: {moved / summary.peak_bytes:.1%} of the tile's peak"
        f" of {summary.peak_bytes}"
    )


def listing(summary: Summary) -> TextTable:
    """Tabulates the cycles of each source line, under a heading for each label."""
    rows: list[tuple[str, ...]] = []
    heat: list[float] = []
    most, heading = max((line.cycles for line in summary.lines), default=0), None
    for line in summary.lines:
        if heading != (line.file, line.label):
            heading = line.file, line.label
            rows.append(("", "", "", "", "", f"{line.label}:  ({line.file})"))
            heat.append(0)
        share = f"{line.cycles / max(summary.cycles, 1):.1%}"
        figures = _count(line.cycles), share, _count(line.issues), _reasons(line.stalls)
        rows.append((*figures, str(line.line or ""), f"  {_source(line)}"))
        heat.append(line.cycles / max(most, 1))
    return TextTable(("cycles", "share", "issues", "stalls", "line", "source"), rows, (3, 5), heat)


def _labels(summary: Summary) -> TextTable:
    """Tabulates the cycles of each label. Contexts with equal figures share a row."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for total in summary.labels:
        row = total.label, *_total_cells(total), _count(total.entries), _reasons(total.stalls)
        alike.setdefault(row, []).append(total.context)
    rows = [(label, _context_names(contexts), *rest) for (label, *rest), contexts in alike.items()]
    return TextTable(("label", "context", *_TOTAL_HEADINGS, "entries", "reasons"), rows, (0, 1, 8))


def _contexts(summary: Summary) -> TextTable:
    rows = [(t.context, *_total_cells(t), _reasons(t.stalls)) for t in summary.contexts]
    return TextTable(("context", *_TOTAL_HEADINGS, "reasons"), rows, left=(0, 6))


def _calls(calls: Sequence[Call]) -> TextTable:
    rows = [
        (
            c.function,
            _count(c.calls),
            _count(c.cycles),
            f"{c.share:.1%}",
            "estimated" if c.estimated else "",
        )
        for c in calls
    ]
    return TextTable(("function", "calls", "cycles", "share", ""), rows, left=(0, 4))


def _total_cells(total: Total) -> tuple[str, ...]:
    sync = total.stalls.get("sync", 0)
    stalls = sum(total.stalls.values()) - sync
    return tuple(map(_count, (total.cycles, stalls, sync, total.instructions, total.bundles)))


def _context_names(contexts: list[str]) -> str:
    if len(contexts) == 1 or "supervisor" in contexts:
        return ", ".join(contexts)
    numbers = ",".join(sorted(context[-1] for context in contexts))
    return "each worker" if len(contexts) == WORKERS else f"each of {numbers}"


def _reasons(stalls: Mapping[str, int]) -> str:
    return ", ".join(f"{cycles:,} {reason}" for reason, cycles in stalls.items())


def _source(line: Line) -> str:
    return " ".join(line.source.split())[:_WIDEST_SOURCE]


def _count(number: int) -> str:
    return f"{number:,}" if number else "-"
