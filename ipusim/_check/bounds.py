"""Lower bounds on the cycles of a loop's pass, as modulo scheduling defines them.

They hold for any order and bundling of the same instructions, and for any unrolling that keeps
them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ipusim._base.arithmetic import ceil_div
from ipusim._check.cfg import is_call
from ipusim._check.operations import WRITABLE, DecodedOp
from ipusim._check.timing import PathStep, least_gap, turns_of
from ipusim._encoding import timing

# For each register, the longest chain of latencies that leads to it from each earlier register.
_Chains = dict[int, dict[int, int]]


class Recurrence(NamedTuple):
    """A Recurrence is a chain of results that leads from a register back to it, passes later."""

    cycles: int  # for each pass
    registers: list[int]  # those that carry it from pass to pass


def pipeline_bound(path: Sequence[PathStep], context: str) -> tuple[int, str]:
    """Returns the cycles that the busier pipeline needs for a pass, and its name."""
    busy = {"main": 0, "aux": 0}
    for step in path:
        for op in step.issue.operations:
            if op.is_filler:
                continue
            cycles = _occupancy(op, step, context)
            for pipeline in busy:
                if pipeline == op.form.pipeline or not op.form.bundles:
                    busy[pipeline] += cycles
    busier = max(busy, key=busy.__getitem__)
    return busy[busier], busier


def slowest_recurrence(path: Sequence[PathStep], context: str) -> Recurrence:
    """Finds the cycle of register dependences with the greatest latency for each pass."""
    one_pass = chains = _chains_of_a_pass(path, context)
    means: dict[int, int] = {}
    for passes in range(1, len(one_pass) + 1):
        for register, origins in chains.items():
            mean = ceil_div(origins.get(register, 0), passes)
            means[register] = max(means.get(register, 0), mean)
        chains = {register: _extended(chains, links) for register, links in one_pass.items()}
    most = max(means.values(), default=0)
    return Recurrence(most, sorted(r for r, mean in means.items() if mean == most and most))


def _occupancy(op: DecodedOp, step: PathStep, context: str) -> int:
    if context == "supervisor":
        return least_gap(op, step.is_taken)[0]
    return timing()["slots"] * turns_of(op)


def _chains_of_a_pass(path: Sequence[PathStep], context: str) -> _Chains:
    """Returns the chains from the start of a pass to the registers that it writes."""
    chains: _Chains = {register: {register: 0} for register in WRITABLE}
    written: set[int] = set()
    for step in path:
        if is_call(step.issue):
            return {}  # The callee may break any chain.
        # Both halves of a bundle read before either writes.
        results: _Chains = {}
        for op in step.issue.operations:
            latency = _occupancy(op, step, context)
            if context == "supervisor":
                latency = max(latency, timing()["result_ready"])
            origins = _extended(chains, dict.fromkeys(op.reads, latency))
            results.update(dict.fromkeys(op.writes, origins))
        chains.update(results)
        written.update(results)
    return {register: chains[register] for register in written}


def _extended(chains: _Chains, links: dict[int, int]) -> dict[int, int]:
    """Returns the longest chain from each origin that ends in one of the links."""
    longest: dict[int, int] = {}
    for register, latency in links.items():
        for origin, cycles in chains.get(register, {}).items():
            longest[origin] = max(longest.get(origin, 0), cycles + latency)
    return longest
