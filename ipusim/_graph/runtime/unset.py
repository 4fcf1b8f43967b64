"""Traces an uninitialised value in a graph back to the user's variables that hold none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ipusim._graph.compiler.allocation import ALWAYS
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.liveness import Effects
from ipusim._graph.ir.runs import OFFSET_BITS, Runs
from ipusim._graph.ir.variables import Variable
from ipusim._machine.watch import Watch


def unset_sources(
    compiled: Compiled, watch: Watch, used: Sequence[Effects]
) -> Iterator[tuple[Variable, str]]:
    """Yields the variables that flow into a step and lack a value, each with a sentence.

    The furthest upstream come first, since the others may only be copies of them.
    """
    lowering, variables = compiled.lowering, compiled.storage.variables
    discards = (each for step in lowering.undefined for each in lowering.effects[step])
    discarded = {block for each in discards for block in _blocks(each.writes)}
    for index in reversed(_upstream(compiled, used)):
        if index >= len(variables):
            continue
        variable = variables[index]
        if index in discarded:
            yield variable, f"a WriteUndef discards {variable.name!r}"
        # Only a variable that can be read before it is written is sure to keep its memory.
        elif compiled.lifetimes[index] == ALWAYS and (gap := _first_gap(compiled, watch, variable)):
            yield variable, f"{variable.describe(*gap)} hold no value"


def _upstream(compiled: Compiled, used: Sequence[Effects]) -> list[int]:
    """Lists the blocks that a step reads, and then those that any step makes them from."""
    sources: dict[int, set[int]] = {}
    for effects in compiled.lowering.effects.values():
        for each in effects:
            for written in _blocks(each.writes, each.buffers):
                sources.setdefault(written, set()).update(_blocks(each.reads, each.buffers))
    found = sorted({block for each in used for block in _blocks(each.reads, each.buffers)})
    seen = set(found)
    for index in found:
        unseen = sources.get(index, set()) - seen
        found += sorted(unseen)
        seen |= unseen
    return found


def _blocks(runs: Runs, buffers: Sequence[int] = ()) -> list[int]:
    return [*np.unique(runs.starts >> OFFSET_BITS).tolist(), *buffers]


def _first_gap(compiled: Compiled, watch: Watch, variable: Variable) -> tuple[int, int] | None:
    """Returns the start and the size of a variable's first run of uninitialised bytes."""
    if not variable.size:
        return None
    places, sizes, _ = compiled.storage.locate(Runs.of(variable.base, variable.size))
    is_set = watch.initialised(compiled.storage.spans(places, sizes))
    if is_set.all():
        return None
    start = int(is_set.argmin())
    return variable.base + start, int(is_set[start:].argmax()) or variable.size - start
