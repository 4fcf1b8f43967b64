"""Times one pass of a snippet of assembly, by running it in a harness under the profiler.

A worker's pass does not depend on what came before. The supervisor's does, because it waits for
recent results, so there the pass that counts follows another with no branch between them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS, Target
from ipusim._host.code import instruction_text
from ipusim._host.tool_request import ToolRequest
from ipusim._machine.tiles import SUPERVISOR
from ipusim._machine.watch import ISSUES, STALLS
from ipusim._records.bench import IssueCost, Pass
from ipusim._toolchain import Program, diagnostics_of
from ipusim._toolchain.asm.assembler import assemble_pieces
from ipusim._toolchain.source.diagnostics import raise_errors
from ipusim._vertex.linking import LAUNCHER_RETURN
from ipusim._vertex.loader import VertexLoader
from ipusim._vertex.registers import register_names
from ipusim._vertex.vertex_run import VertexRun

ENTRY = "snippet"

_HARNESS = "<harness>"
_SECOND_PASS = ".Lsecond_pass"
_DEFINED_NAME = re.compile(r"(?<![\w$])([A-Za-z_]\w*)[ \t]*:|\.macro\s+(\w+)")


class Snippet(NamedTuple):
    """A snippet is assembly with no entry and no exit, and the options that it is read with."""

    text: str
    name: str
    kind: str
    target: Target
    include: Sequence[str]
    defines: Mapping[str, str]


def in_harness(snippet: Snippet, *, twice: bool = False) -> Program:
    """Assembles a snippet as a vertex. It is 8-byte aligned, unless that misplaces a rpt body."""
    options = snippet.target, snippet.include, snippet.defines
    program = assemble_pieces(_pieces(snippet, "", twice), snippet.name, *options)
    if any(each.rule == "rpt-alignment" for each in diagnostics_of(program)):
        program = assemble_pieces(_pieces(snippet, "nop", twice), snippet.name, *options)
    raise_errors(diagnostics_of(program))
    return program


def time_pass(
    snippet: Snippet,
    program: Program,
    state: Mapping[str, Any],
    registers: Mapping[str, Any],
    *,
    seed: int,
    max_cycles: int,
) -> Pass:
    """Times a snippet, given its program. Each pass starts with the same registers."""

    def start(program: Program, limit: int) -> VertexRun:
        loader = VertexLoader(
            program, tiles=None, target=None, seed=seed, stack_size=None, entry=ENTRY
        )
        request = ToolRequest(profile=True)
        run = loader.load(ENTRY, state, kind=snippet.kind, max_cycles=limit, request=request)
        run.set_registers({"m1": 0, **registers})  # The launcher leaves the entry there.
        return run

    run = start(program, max_cycles)
    first = _finish_pass(run)
    if snippet.kind != "supervisor":
        return first
    first_pass_end = int(run.tiles.marks[0, 0]) + first.cycles
    run = start(in_harness(snippet, twice=True), 2 * max_cycles)
    at_entry = _general_registers(run, SUPERVISOR)
    if run.advance(first_pass_end) or run.tiles.pcs[0, SUPERVISOR] in run.executor.launcher_code:
        return first  # The snippet itself has returned.
    run.set_registers(at_entry)
    return _finish_pass(run)


def _pieces(snippet: Snippet, padding: str, twice: bool) -> Iterator[tuple[str, str]]:
    """Yields each text of the vertex, with the name of its file."""
    context, ending = "worker", "exitz $mzero"
    if snippet.kind == "supervisor":
        context, ending = "supervisor", f"bri {LAUNCHER_RETURN}"
    header = '#include "poplar/TileConstants.hpp"'
    yield f"{header}\n.text\n.{context}\n.align 8\n.globl {ENTRY}\n{ENTRY}: {padding}", _HARNESS
    if twice:
        # The first copy needs other names for its labels and macros.
        names = {label or macro for label, macro in _DEFINED_NAME.findall(snippet.text)}
        yield "\n".join(f"#define {name} {name}_first" for name in names), _HARNESS
        yield snippet.text, snippet.name
        yield "\n".join(f"#undef {name}" for name in names), _HARNESS
        yield f".text\n.{context}\n{_SECOND_PASS}:", _HARNESS
    yield snippet.text, snippet.name
    yield f".text\n.{context}\n{ending}", _HARNESS


def _finish_pass(run: VertexRun) -> Pass:
    """Runs a vertex to its end, and returns what its slowest context did in the snippet."""
    contexts = [SUPERVISOR] if run.kind == "supervisor" else range(WORKERS)
    before = {context: _general_registers(run, context) for context in contexts}
    earlier = _counts(run)
    run.run()
    counts = _counts(run) - earlier
    costs = {context: list(_costs(run, context, counts[:, context])) for context in contexts}
    cycles = {context: sum(cost.cycles for cost in costs[context]) for context in contexts}
    slowest = max(contexts, key=cycles.__getitem__)
    if not cycles[slowest]:
        raise UsageError("the snippet has no instruction to run")
    after = _general_registers(run, slowest)
    changed = {name: word for name, word in after.items() if word != before[slowest][name]}
    notes = tuple(note for note in run.result().notes if note not in run.warnings)
    return Pass(run.kind, run.tiles.target.name, cycles[slowest], costs[slowest], changed, notes)


def _general_registers(run: VertexRun, context: int) -> dict[str, int]:
    groups = ["m0:11"] if context == SUPERVISOR else ["m0:11", "a0:7", "acc0:31"]
    names = (name for group in groups for name in register_names(group, context))
    return {name: int(run.tiles.get(context, name)[0]) for name in names}


def _counts(run: VertexRun) -> np.ndarray:
    assert run.executor.tools is not None
    return run.executor.tools.watch.counts(run.executor.image.code_end)


def _costs(run: VertexRun, context: int, counts: np.ndarray) -> Iterator[IssueCost]:
    """Yields a cost for each word that a context ran, but for the harness and the first copy."""
    image, turn = run.executor.image, 1 if context == SUPERVISOR else WORKERS
    first_copy = range(image.symbols[ENTRY], image.symbols.get(_SECOND_PASS, 0))
    for word in np.flatnonzero(counts.any(axis=1)).tolist():
        pc, row = run.tiles.target.memory_base + 4 * word, counts[word].tolist()
        info = image.locate(pc)
        if (
            not info
            or info.file == _HARNESS
            or pc in first_copy
            or pc in run.executor.launcher_code
        ):
            continue
        stalls = {reason: row[column] for reason, column in STALLS.items() if row[column]}
        cycles = turn * row[ISSUES] + sum(stalls.values())
        line = None if info.is_runtime else info.line
        yield IssueCost(line, instruction_text(image, pc), row[ISSUES], cycles, stalls)
