"""Dual issue: pairs main and aux instructions by list scheduling, longest path first.

A result is ready for the worker's next issue, so order matters only for pairing. Both halves of a
bundle read before either writes, so an instruction may share a bundle with a later one that
overwrites its operand.
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator, Sequence

from ipusim._toolchain.codegen.machine_code import MachineInstruction

# What one turn of a worker issues: an instruction, or a main one and then an aux one.
Issue = tuple[MachineInstruction, ...]


def bundle(code: Sequence[MachineInstruction]) -> list[Issue]:
    """Schedules straight-line code. Nothing moves past a branch, a call or inline assembly."""
    issues: list[Issue] = []
    region: list[MachineInstruction] = []
    for each in code:
        form = each.form
        if form and form.bundles and form.role != "system" and each.op != "rpt":
            region.append(each)
            if form.role == "control":
                issues += _schedule(region)
                region = []
        else:
            issues += [*_schedule(region), (each,)]
            region = []
    return issues + _schedule(region)


def _resources(each: MachineInstruction) -> tuple[list[Hashable], list[Hashable]]:
    """Returns the registers, memory and hidden state that an instruction reads, and writes."""
    assert each.form
    reads: list[Hashable] = [word for register in each.reads() for word in register.numbers]
    writes: list[Hashable] = [word for register in each.results for word in register.numbers]
    for access in each.form.accesses:
        (writes if access.store else reads).append(each.slot or "memory")
    if each.is_volatile or set(each.form.state) - {"noise"}:
        writes.append("state")
    elif each.form.state:
        reads.append("state")
    return reads, writes


def _dependences(region: Sequence[MachineInstruction]) -> Iterator[tuple[int, int, int]]:
    """Yields an instruction, a later one, and the least number of issues between them."""
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, list[int]] = {}
    for index, each in enumerate(region):
        reads, writes = _resources(each)
        for resource in reads + writes:
            if resource in writer:
                yield writer[resource], index, 1
        for resource in writes:
            yield from ((reader, index, 0) for reader in readers.pop(resource, ()))
            writer[resource] = index
        for resource in reads:
            readers.setdefault(resource, []).append(index)
        if each.form and each.form.role == "control":
            yield from ((earlier, index, 0) for earlier in range(index))


def _schedule(region: Sequence[MachineInstruction]) -> list[Issue]:
    pipelines = [each.form.pipeline for each in region if each.form]
    if len(set(pipelines)) < 2:
        return [(each,) for each in region]
    followers: list[list[tuple[int, int]]] = [[] for _ in region]
    waiting = [0] * len(region)
    for earlier, later, distance in _dependences(region):
        followers[earlier].append((later, distance))
        waiting[later] += 1
    heights = [0] * len(region)
    for index in reversed(range(len(region))):
        heights[index] = max((heights[f] + d for f, d in followers[index]), default=0)
    ready: dict[str, list[tuple[int, int]]] = {"main": [], "aux": []}

    def make_ready(index: int) -> None:
        heapq.heappush(ready[pipelines[index]], (-heights[index], index))

    def release(index: int, distance: int) -> None:
        for follower, own in followers[index]:
            if own == distance:
                waiting[follower] -= 1
                if not waiting[follower]:
                    make_ready(follower)

    for index, count in enumerate(waiting):
        if not count:
            make_ready(index)
    issues: list[Issue] = []
    while any(ready.values()):
        chosen: dict[str, int] = {}
        while open_queues := [p for p, queue in ready.items() if queue and p not in chosen]:
            pipeline = min(open_queues, key=lambda each: ready[each][0])
            chosen[pipeline] = heapq.heappop(ready[pipeline])[1]
            release(chosen[pipeline], 0)
        for index in chosen.values():
            release(index, 1)
        issues.append(tuple(region[chosen[each]] for each in ready if each in chosen))
    return issues
