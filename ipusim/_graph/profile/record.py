"""Tells the profiler what the compiler made."""

from __future__ import annotations

import numpy as np

from ipusim._abi.contexts import KINDS
from ipusim._graph.compiler.allocation import ALWAYS, tight_addresses
from ipusim._graph.compiler.dispatch import CopyGroup, LoweredComputeSet
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.ir.runs import Integers, integers, join
from ipusim._graph.profile.exchange_code import code_pieces
from ipusim._graph.profile.records import ComputeSetRecord, GraphRecord, MemoryRecord, VertexType
from ipusim._toolchain import Image


def graph_record(compiled: Compiled, replicas: int, exchange_code_bytes: Integers) -> GraphRecord:
    compute_sets = compiled.compute_sets
    groups = [group for compute_set in compute_sets for group in compute_set.groups]
    entries = {group.batch.codelet: group.entry for group in groups}
    types = {name: index for index, name in enumerate(entries)}
    return GraphRecord(
        vertex_types=[
            VertexType(name, _code_bytes(compiled.image, e)) for name, e in entries.items()
        ],
        compute_sets=[_compute_set(compute_set, types) for compute_set in compute_sets],
        memory=_memory(compiled, exchange_code_bytes),
        edges=sum(len(c.tiles) for group in groups for c in group.connections.values()),
        causes=compiled.lowering.causes,
        full_tiles=compiled.shortage.tiles if compiled.shortage else (),
        has_only_variables=compiled.has_only_variables,
        replicas=replicas,
        optimization_info={"compileSeconds": compiled.seconds},
    )


def _code_bytes(image: Image, entry: str) -> int:
    """Returns the bytes from an entry point to the next function in its section."""
    address = image.symbols[entry]
    placed = image.section_at(address)
    if placed is None:
        return 0
    offset = address - placed.address
    later = [s.value for s in placed.labels if s.value > offset and s.kind == "function"]
    return min(later, default=len(placed.section.data)) - offset


def _compute_set(compute_set: LoweredComputeSet, types: dict[str, int]) -> ComputeSetRecord:
    groups = compute_set.groups
    columns = integers(
        [(types[g.batch.codelet], g.state_bytes, g.pointer_bytes, g.padding_bytes) for g in groups]
    )
    counts = [len(group.batch.tiles) for group in groups]
    vertex_types, state, pointers, padding = columns.repeat(counts, axis=0).T
    return ComputeSetRecord(
        compute_set.name,
        join([group.batch.numbers for group in groups]),
        np.repeat([KINDS.index(group.batch.kind) for group in groups], counts),
        vertex_types,
        join([group.batch.tiles for group in groups]),
        state,
        pointers,
        padding,
        descriptor_bytes=join([group.descriptor_bytes for group in groups]),
        copies=isinstance(groups[0], CopyGroup),
    )


def _memory(compiled: Compiled, exchange_code_bytes: Integers) -> MemoryRecord:
    storage = compiled.storage
    shown = np.flatnonzero([category != "gap" for category in storage.categories])
    addresses = tight_addresses(storage, compiled.lifetimes)
    pieces = np.stack([storage.blocks, storage.tiles, addresses, storage.sizes], axis=1)
    pieces = pieces[np.isin(storage.blocks, shown)]
    pieces[:, 0] = np.searchsorted(shown, pieces[:, 0])
    names = [storage.names[block] for block in shown]
    categories = [storage.categories[block] for block in shown]
    live = [compiled.lifetimes[block] for block in shown]
    if exchange_code_bytes.any():
        code = code_pieces(storage, addresses, exchange_code_bytes)
        pieces = np.vstack([pieces, np.insert(code, 0, len(shown), axis=1)])
        names.append("internalExchangeCode")
        categories.append("internalExchangeCode")
        live.append(ALWAYS)
    return MemoryRecord(names, categories, live, pieces)
