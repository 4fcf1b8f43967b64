"""Software pipelining, in two stages, for a `rpt` loop that loads and accumulates.

The body is split into its main instructions and then its aux ones, and is turned so that one
pass's arithmetic comes beside the next pass's loads: (M A)^n is M (A M)^(n-1) A. A loop that
stores is left alone, because its next load may not pass the store.
"""

from __future__ import annotations

import copy

from ipusim._toolchain.codegen.ir import Block
from ipusim._toolchain.codegen.machine_code import MachineInstruction


def can_overlap(body: Block) -> bool:
    """Whether the loop uses both pipelines, and the main one never waits for the other."""
    main, aux = _stages(body)
    stores = any(access.store for each in main if each.form for access in each.form.accesses)
    if stores or any(each.is_volatile for each in main):
        return False
    written = {word for each in aux for result in each.results for word in result.numbers}
    touched = {word for each in main for r in (*each.reads(), *each.results) for word in r.numbers}
    return all(any(each.form for each in stage) for stage in (main, aux)) and written.isdisjoint(
        touched
    )


def overlap(preheader: Block, body: Block) -> None:
    """Turns the loop. The `rpt` that ends the preheader must count one pass fewer."""
    main, aux = _stages(body)
    exit = body.successors[1]
    preheader.code[-1:-1] = map(copy.copy, main)
    exit.code[:0] = map(copy.copy, aux)
    body.code[:-1] = aux + main


def _stages(body: Block) -> tuple[list[MachineInstruction], list[MachineInstruction]]:
    def is_aux(each: MachineInstruction) -> bool:
        return each.form.pipeline == "aux" if each.form else each.results[0].file == "a"

    code = body.code[:-1]
    return [each for each in code if not is_aux(each)], [each for each in code if is_aux(each)]
