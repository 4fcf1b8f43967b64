"""Lays out the records of `ipusim analyze` as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ipusim._base.tables import TextTable
from ipusim._base.target import WORKERS
from ipusim._base.text import counted, printable

Record = dict[str, Any]
Naming = Callable[[str], str]


class FunctionAnalysis(NamedTuple):
    whole: Record
    loops: list[Record]
    blocks: list[Record]


_COLUMNS = {
    **{key: key for key in ("line", "instructions", "issues", "cycles", "main", "aux")},
    "FLOPs": "flops",
    "loaded": "bytes_loaded",
    "stored": "bytes_stored",
    "spills": "spills",
    "reloads": "reloads",
    "stalls": "stall_cycles",
}
_CALLEE_NOTES = {
    "program": "",
    "runtime": " (external: a runtime routine)",
    "nowhere": " (external: defined nowhere)",
}
_LONGEST_LABEL = 48


def analysis_json(functions: Sequence[FunctionAnalysis]) -> dict[str, list[Record]]:
    return {
        "functions": [function.whole for function in functions],
        "loops": [loop for function in functions for loop in function.loops],
        "blocks": [block for function in functions for block in function.blocks],
    }


def analysis_text(functions: Sequence[FunctionAnalysis], name_of: Naming = str) -> str:
    """Formats a table and its remarks for each function. `name_of` spells a function's symbol."""
    lines = []
    for each in functions:
        lines += [*_table(each, name_of), *_commentary(each, name_of), ""]
    return "\n".join(map(printable, lines)).rstrip() or "There is no code to analyze."


def _table(analysis: FunctionAnalysis, name_of: Naming) -> Iterator[str]:
    function, loops, blocks = analysis
    yield f"{name_of(function['label'])}: {function['context']} code at {_location(function)}"
    rows = [_row("function", function)]
    rows += (_row(f"{'  ' * (r['depth'] - 1)}loop {_short_label(r)}", r) for r in loops)
    rows += (_row(f"block {_short_label(block)}", block) for block in blocks)
    yield from TextTable(["", *_COLUMNS], rows, left=(0,)).lines("  ")


def _commentary(analysis: FunctionAnalysis, name_of: Naming) -> Iterator[str]:
    """Yields each remark once, under the innermost loop that it bears on."""
    function, loops, blocks = analysis
    scopes: dict[str, Record] = {}
    for record in (function, *blocks):
        scopes.update(dict.fromkeys(_remarks(record, name_of), function))
    for loop in loops:
        scopes.update(dict.fromkeys(_remarks(loop, name_of), loop))
    grouped: dict[int, list[str]] = {}
    for remark, scope in scopes.items():
        grouped.setdefault(id(scope), []).append(f"    {remark}")
    for loop in loops:
        yield from ("", *_loop_headline(loop), *grouped.get(id(loop), ()))
    if id(function) in grouped:
        yield from ("", "  Outside loops:" if loops else "  Remarks:", *grouped[id(function)])


def _row(title: str, record: Record) -> list[str]:
    cells = [record[key] for key in _COLUMNS.values()]
    return [title, *("-" if cell is None else str(cell) for cell in cells)]


def _loop_headline(loop: Record) -> Iterator[str]:
    issues, cycles, fastest = loop["issues"], loop["cycles"], loop["fastest_cycles"]
    yield (
        f"  Loop {loop['label']}: {counted(loop['instructions'], 'instruction')},"
        f" {counted(issues, 'issue')}, {cycles} cycles a pass"
        + (f" ({fastest} by the fastest path)" if fastest != cycles else "")
        + (", not counting its calls" if loop["calls"] else "")
    )
    reached = ", reached" if cycles == loop["lower_bound"] else ""
    carriers = f" through {', '.join(loop['carried_by'])}" if loop["carried_by"] else ""
    yield (
        f"    lower bound {loop['lower_bound']}{reached}:"
        f" {loop['pipeline_bound']} by the {loop['busier_pipeline']} pipeline,"
        f" {loop['dependence_bound']} by dependences{carriers}"
    )
    if loop["context"] == "worker":
        moved = loop["bytes_loaded"] + loop["bytes_stored"]
        yield (
            f"    main pipeline {loop['main'] / issues:.0%} used, aux {loop['aux'] / issues:.0%};"
            f" six workers make {WORKERS * loop['flops'] / cycles:.2f} FLOPs"
            f" and move {WORKERS * moved / cycles:.2f} bytes a cycle"
        )


def _remarks(record: Record, name_of: Naming) -> Iterator[str]:
    for wait in record["waits"]:
        if wait["reason"] != "branch":
            yield f"{_line(wait)}`{wait['text']}` takes {wait['cycles']} more cycles: {wait['why']}"
    for call in record["calls"]:
        symbol = call["symbol"]
        callee = name_of(symbol) + _CALLEE_NOTES[call["defined_in"]] if symbol else "by pointer"
        yield f"{_line(call)}calls {callee}"
    for pair in record["could_bundle"]:
        first, second = pair["first"], pair["second"]
        yield f"{_line(first)}`{first['text']}` and `{second['text']}` could share a bundle"


def _short_label(record: Record) -> str:
    label: str = record["label"]
    if label.partition("+")[0] == record["function"]:
        return label.removeprefix(record["function"]) or "+0x0"
    return label if len(label) <= _LONGEST_LABEL else f"...{label[3 - _LONGEST_LABEL :]}"


def _location(record: Record) -> str:
    return f"{record['file']}:{record['line']}" if record["line"] else str(record["file"])


def _line(record: Record) -> str:
    return f"line {record['line']}: " if record["line"] else ""
