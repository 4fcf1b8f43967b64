"""Compiles a graph and its programs: lowers them, links the code and allocates tile memory."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from ipusim._base.arithmetic import round_up
from ipusim._base.errors import OutOfMemory
from ipusim._base.log import log
from ipusim._base.target import BANK_BYTES
from ipusim._graph.compiler.allocation import ALWAYS, allocate, out_of_memory
from ipusim._graph.compiler.dispatch import Load
from ipusim._graph.compiler.linking import Linker
from ipusim._graph.compiler.liveness import find_lifetimes
from ipusim._graph.compiler.lowering import Lowering
from ipusim._graph.compiler.residents import Residents
from ipusim._graph.compiler.storage import Storage
from ipusim._graph.ir.contents import Contents
from ipusim._graph.ir.programs import Program
from ipusim._graph.ir.programs import Sequence as SequenceProgram
from ipusim._graph.ir.runs import (
    NOTHING,
    OFFSET_BITS,
    Integers,
    Runs,
    distinct,
    firsts,
    join,
    offsets_within,
)
from ipusim._graph.ir.tensor import Tensor, view_of
from ipusim._graph.ir.variables import replicas_of, replicate
from ipusim._graph.ir.views import gather
from ipusim._machine.exchange import has_routes
from ipusim._machine.tiles import GANG, Tiles

# With a larger chunk, lowering a graph only to say that it does not fit could exhaust the host.
_MAX_PROFILED_CHUNK = 16 << 20


class Compiled:
    """Holds steps with addresses, and what must be in memory before they run.

    `residents` are what earlier graphs have left on the tiles, and what this one is to leave.
    `fits_fabric` says whether the copies are fitted to Mk2's exchange. That takes memory, so a
    graph that has none to spare is compiled without.

    A graph that `may_overflow` and does not fit is compiled only as far as its profile needs, and
    keeps its error in `shortage`. If it is far too large, it `has_only_variables`.
    """

    def __init__(
        self,
        contents: Contents,
        programs: Sequence[Program],
        stack_size: int | None,
        residents: Residents | None = None,
        *,
        may_overflow: bool = False,
    ) -> None:
        began = time.perf_counter()
        self.contents = contents
        self.shortage: OutOfMemory | None = None
        self.has_only_variables = False
        self.fits_fabric = has_routes(contents.target)
        if self.fits_fabric:
            try:
                self._compile(programs, stack_size, residents, may_overflow)
            except OutOfMemory:
                self.fits_fabric = False
        if not self.fits_fabric:
            self._compile(programs, stack_size, residents, may_overflow)
        self.seconds = time.perf_counter() - began
        log.info(
            "compiled %d variables and %d vertices in %d compute sets in %.3f s",
            len(contents.variables),
            sum(len(compute_set.tiles) for compute_set in self.compute_sets),
            len(self.compute_sets),
            self.seconds,
        )

    def _compile(
        self,
        programs: Sequence[Program],
        stack_size: int | None,
        residents: Residents | None,
        may_overflow: bool,
    ) -> None:
        contents = self.contents
        self.storage = storage = Storage(contents)
        kept = residents.pin(storage) if residents else NOTHING
        oversized = storage.sizes > contents.target.memory_bytes
        if oversized.any() and not may_overflow:
            too_full = np.bincount(storage.tiles[oversized], minlength=contents.tiles) > 0
            raise out_of_memory(storage, [ALWAYS] * len(storage.names), too_full)
        # Where a chunk is larger than its tile, compiling without the fabric would not help.
        is_last_try = bool(oversized.any()) or not self.fits_fabric
        if _is_far_too_large(contents, storage.sizes[oversized]):
            self.has_only_variables = True
            self._lower([SequenceProgram()], stack_size, floor=0)
            self.lifetimes = [ALWAYS] * len(storage.names)
            self._allocate(may_overflow=True)
            return

        self._lower(programs, stack_size, residents.floor if residents else 0)
        lowering = self.lowering
        reads = {name: storage.bytes_of(t) for name, t in contents.host_reads.items()}
        writes = {name: storage.bytes_of(t) for name, t in contents.host_writes.items()}
        for name, runs in writes.items():
            storage.check_destination(runs, f"the host write {name!r}")
        initial = self._initial_values()
        given = Runs.joined([*writes.values(), *(runs for runs, _ in initial)])
        always = [*distinct(given.starts >> OFFSET_BITS).tolist(), *storage.resident]
        results = Runs.joined([*reads.values(), kept])
        self.lifetimes = find_lifetimes(storage, self.programs, lowering.effects, always, results)
        self._allocate(may_overflow=may_overflow and is_last_try)
        if self.shortage:
            return

        self._dense_ranges = list(self._find_dense_ranges())
        lowering.finish()
        self.host_reads = {name: self._spans(runs) for name, runs in reads.items()}
        self.host_writes = {name: self._spans(runs) for name, runs in writes.items()}
        self.loads = [self._code(address, data) for address, data in self.image.segments]
        self.loads += [self._zeros()] if residents else []
        self.loads += [
            Load(partial(self._spans, runs, shared=True), data) for runs, data in initial
        ]
        for compute_set in self.compute_sets:
            self.loads += compute_set.loads(self.image.symbols)

    def _lower(self, programs: Sequence[Program], stack_size: int | None, floor: int) -> None:
        linker = Linker(self.contents)
        self.lowering = lowering = Lowering(self.storage, linker, fits_fabric=self.fits_fabric)
        self.programs = [lowering.lower(program) for program in programs]
        self.compute_sets = lowering.compute_sets
        self.image, self.stacks = linker.link(stack_size)
        self.busy_tiles = distinct(
            join([compute_set.step.tiles for compute_set in self.compute_sets])
        )
        self._reserve_code_and_stacks(floor)

    def _allocate(self, *, may_overflow: bool) -> None:
        try:
            allocate(self.storage, self.lifetimes)
        except OutOfMemory as error:
            if not may_overflow:
                raise
            self.shortage = error.with_traceback(None)

    def load(self, tiles: Tiles) -> None:
        """Writes `loads`, which are the code, states and initial values, the first time only."""
        for gang, address, size in self._dense_ranges:
            tiles.expect_use(address, size, [gang])
        for load in self.loads:
            tiles.write_spans(load.spans(), load.data)
        self.loads, self._dense_ranges = [], []

    def _find_dense_ranges(self) -> Iterator[tuple[int, int, int]]:
        """Yields the gang, address and size of each long range of memory that is in use."""
        storage = self.storage
        starts = (storage.tiles // GANG << OFFSET_BITS) + storage.addresses
        heads = np.flatnonzero(firsts(starts))  # The tiles of a gang mostly agree.
        sizes = round_up(np.maximum.reduceat(storage.sizes, heads), BANK_BYTES)
        used = Runs.of(starts[heads], sizes).union()
        for start, size, _ in zip(*used.where(used.sizes > 4 * BANK_BYTES), strict=True):
            gang, address = divmod(int(start), 1 << OFFSET_BITS)
            yield gang, address, min(int(size), self.contents.target.memory_end - address)

    def _code(self, address: int, data: bytes) -> Load:
        spans = np.zeros((len(self.busy_tiles), 4), np.int64)
        spans[:, 0], spans[:, 1:3] = self.busy_tiles, (address, len(data))
        return Load(lambda: spans, np.frombuffer(data, np.uint8))

    def _zeros(self) -> Load:
        """Clears the always-live variables, whose memory an earlier graph may have used."""
        storage = self.storage
        always_live = {v for v in range(len(storage.variables)) if self.lifetimes[v] == ALWAYS}
        chunks = np.flatnonzero(np.isin(storage.blocks, list(always_live - storage.resident)))
        spans = storage.spans(chunks << OFFSET_BITS, storage.sizes[chunks], np.zeros_like(chunks))
        return Load(lambda: spans, np.zeros(storage.sizes[chunks].max(initial=0), np.uint8))

    def _spans(self, runs: Runs, *, shared: bool = False) -> Integers:
        """Returns the spans of some bytes. With `shared`, all owners use the same host bytes."""
        places, sizes, owners = self.storage.locate(runs)
        return self.storage.spans(places, sizes, offsets_within(owners, sizes) if shared else None)

    def _reserve_code_and_stacks(self, floor: int) -> None:
        """Reserves code and stacks on the tiles that run something. Code takes whole banks."""
        image, stacks = self.image, self.stacks
        dispatch = len(image.sections[0].section.data)
        data_start = image.segments[-1][0] if len(image.segments) > 1 else image.end
        for name, category, start, end in (
            ("controlCode", "controlCode", image.base, image.base + dispatch),
            ("vertexCode", "vertexCode", image.base + dispatch, image.code_end),
            ("rest of the code's last bank", "gap", image.code_end, data_start),
            ("data sections", "sharedDataStorage", data_start, image.end),
            ("stack", "stack", stacks.start, stacks.end),
        ):
            self._reserve(name, category, self.busy_tiles, start, end)
        idle = np.delete(np.arange(self.contents.tiles), self.busy_tiles)
        self._reserve("room for later code", "gap", self.busy_tiles, stacks.end, floor)
        self._reserve("room for later code", "gap", idle, image.base, floor)
        if not floor:
            exchanging = idle[self.lowering.exchanges[idle]]
            end = image.base + BANK_BYTES
            self._reserve("bank for exchange code", "gap", exchanging, image.base, end)

    def _reserve(self, name: str, category: str, tiles: Integers, start: int, end: int) -> None:
        if end > start and len(tiles):
            block, _ = self.storage.add_block(
                name, category, tiles, np.full(len(tiles), end - start)
            )
            self.storage.constraints.pinned[block] = start
            self.storage.reserved.add(block)

    def _initial_values(self) -> list[tuple[Runs, np.ndarray]]:
        """Returns the bytes to set, owned by their replicas, and their values."""
        found = []
        for tensors, arrays in self._like_initial_values():
            first = tensors[0]
            runs = gather([view_of(tensor) for tensor in tensors]).scaled(first.dtype.itemsize)
            runs = replicate(
                runs._replace(owners=np.zeros_like(runs.owners)), replicas_of(first), 1
            )
            found.append((runs, np.concatenate([a.reshape(-1) for a in arrays]).view(np.uint8)))
        return found

    def _like_initial_values(self) -> Iterator[tuple[Sequence[Tensor], Sequence[np.ndarray]]]:
        values = self.contents.initial_values
        for _, alike in groupby(values, lambda pair: (pair[0].dtype, replicas_of(pair[0]))):
            tensors, arrays = zip(*alike, strict=True)
            yield tensors, arrays


def _is_far_too_large(contents: Contents, sizes: Integers) -> bool:
    """Says whether these chunks could cost the host more than those of any graph that fits."""
    capacity = max(contents.tiles * contents.target.memory_bytes, _MAX_PROFILED_CHUNK)
    return bool(sizes.max(initial=0) > _MAX_PROFILED_CHUNK or sizes.sum() > capacity)
