"""Sorts, and finds the greatest elements, by steps that each merge pairs of sorted runs.

Elements become int32 keys in the same order, and each line is padded to a power of two. Runs double
for as long as that leaves work for every worker. After that, a bitonic network pairs them, and
each pair trades its lesser half for its greater.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS
from ipusim._graph.ir.regions import Regions
from ipusim._graph.ir.tiling import map_regions
from ipusim._library.compiled import convert
from ipusim._library.kernel import INT32, NUMBERS, DType
from ipusim._library.merge import merge_vertex
from ipusim._ops.context import OpContext
from ipusim._ops.mapping import worker_tiles
from ipusim._ops.reduce import indices
from ipusim._toolchain.codegen.tracing import Traced, where
from ipusim.graph import Graph, Sequence, Tensor, concat

_LAST_KEY = np.int32(2**31 - 1)
# Shorter runs than this make more steps than their speed repays.
_MIN_NETWORK_RUN = 32
# The six workers of a tile each hold a pair of such runs twice, with their places.
_MAX_RUN = 1024
_MIN_WORKER_KEYS = 16


def sort(graph: Graph, x: Tensor, axis: int, program: Sequence, name: str = "") -> Tensor:
    """Returns a copy that rises along `axis`, with any NaN last."""
    op = OpContext("sort", graph, program, name)
    x = op.tensor(x, NUMBERS)
    axis = op.axis(axis, x)
    if not x.size:
        return graph.add_variable(x.dtype, x.shape, op.name)
    order = [*(each for each in range(x.ndim) if each != axis), axis]
    moved, keys = x.transpose(order), _Keys(x.dtype, falling=False)
    lines = _Lines(op, [keys.encode(op, moved)]).sorted()
    values = keys.decode(op, lines.tensors[0][:, : x.shape[axis]])
    return values.reshape(moved.shape).transpose(np.argsort(order))


def top_k(
    graph: Graph, x: Tensor, k: int, program: Sequence, name: str = ""
) -> tuple[Tensor, Tensor]:
    """Returns the `k` greatest along the last axis, largest first, and their indices as int32."""
    op = OpContext("top_k", graph, program, name)
    x = op.tensor(x, NUMBERS)
    k = check_count(k, f"{op.label}: k, for {x!r},", 0, x.shape[op.axis(-1, x)])
    shape = (*x.shape[:-1], k)
    if 0 in shape:
        return graph.add_variable(x.dtype, shape, op.name), op.fill(INT32.type(0), shape)
    keys = _Keys(x.dtype, falling=True)
    encoded = keys.encode(op, x)
    places = indices(op, encoded.shape[1], INT32).broadcast_to(encoded.shape)
    least, found = _Lines(op, [encoded, places]).least(_power_of_two(k)).tensors
    return keys.decode(op, least[:, :k]).reshape(shape), found[:, :k].reshape(shape)


class _Keys(NamedTuple):
    """Turns elements into keys and back, by their bits."""

    dtype: DType
    falling: bool

    def encode(self, op: OpContext, x: Tensor) -> Tensor:
        """Returns the keys as [lines, a power of two]. The padding comes last in any order."""
        op.require_room(f"the keys of {x!r}", x.size * INT32.itemsize)
        lines = x.reshape(-1, x.shape[-1]).reinterpret(self._bits)
        (keys,) = op.fuse("keys", self._key, lines)
        missing = _power_of_two(x.shape[-1]) - x.shape[-1]
        return concat([keys, op.fill(_LAST_KEY, (len(keys), missing))], 1) if missing else keys

    def decode(self, op: OpContext, keys: Tensor) -> Tensor:
        (bits,) = op.fuse("values", self._value, keys)
        return bits.reinterpret(self.dtype)

    @property
    def _bits(self) -> DType:
        return np.dtype(f"i{self.dtype.itemsize}")

    def _key(self, bits: Traced) -> Traced:
        key = convert(bits, INT32)
        if self.dtype.kind == "f":  # Every NaN becomes the one that has the greatest key.
            most, infinity = np.iinfo(self._bits).max, self.dtype.type("inf").view(self._bits)
            key = where(key & int(most) > int(infinity), int(most), key)
        key = self._flip(key)
        return ~key if self.falling else key

    def _value(self, key: Traced) -> Traced:
        return convert(self._flip(~key if self.falling else key), self._bits)

    def _flip(self, bits: Traced) -> Traced:
        """Takes the elements' order to that of signed integers, and back."""
        if self.dtype.kind == "f":
            return bits ^ (bits >> 31 & int(np.iinfo(self._bits).max))
        return bits ^ -(2**31) if self.dtype.kind == "u" else bits


class _Lines(NamedTuple):
    """Holds keys as [lines, length], and perhaps their places, in sorted runs of length `run`."""

    op: OpContext
    tensors: list[Tensor]
    run: int = 1

    @property
    def length(self) -> int:
        return self.tensors[0].shape[1]

    def sorted(self) -> _Lines:
        """Sorts each line."""
        busy = self.tensors[0].size // (WORKERS * self.op.graph.num_tiles)
        lines = self
        while lines.run < min(self.length, max(busy, _MIN_NETWORK_RUN), _MAX_RUN):
            lines = lines._merged(keep=2)._replace(run=2 * lines.run)
        runs = self.length // lines.run
        for size in (2 << level for level in range(runs.bit_length() - 1)):
            for mask in (size - 1, *(size >> shift for shift in range(2, size.bit_length()))):
                lines = lines._traded(mask)
        return lines

    def least(self, count: int) -> _Lines:
        """Keeps the `count` least of each line, in order. `count` is a power of two."""
        if count > _MAX_RUN:
            return self.sorted()
        lines = self
        while lines.run < count:
            lines = lines._merged(keep=2)._replace(run=2 * lines.run)
        while lines.length > count:
            lines = lines._merged(keep=1)
        return lines

    def _traded(self, mask: int) -> _Lines:
        """Merges each run i with run i ^ mask, and gives the earlier of them the lesser half."""
        numbers = np.arange(self.length // self.run)
        earlier = numbers[numbers < numbers ^ mask]
        order = np.stack([earlier, earlier ^ mask], 1).ravel()
        return self._reordered(order)._merged(keep=2)._reordered(np.argsort(order))

    def _reordered(self, order: np.ndarray) -> _Lines:
        runs = (each.reshape(len(each), -1, self.run)[:, order] for each in self.tensors)
        return self._replace(tensors=[each.reshape(len(each), -1) for each in runs])

    def _merged(self, *, keep: int) -> _Lines:
        """Merges neighbouring runs, and keeps one or both halves of each pair."""
        op, run, (lines, length) = self.op, self.run, self.tensors[0].shape
        pairs = lines * length // (2 * run)
        share = max(ceil_div(pairs, WORKERS * op.graph.num_tiles), _MIN_WORKER_KEYS // (2 * run))
        begin = np.arange(0, pairs, share)
        end, tiles = np.minimum(begin + share, pairs), worker_tiles(op.graph, len(begin))
        shape = (lines, length * keep // 2)
        outs = [op.graph.add_variable(INT32, shape, op.name) for _ in self.tensors]
        given = [Regions.slices(each, begin * 2 * run, end * 2 * run) for each in self.tensors]
        merged = [Regions.slices(each, begin * keep * run, end * keep * run) for each in outs]
        for regions in merged:
            map_regions(op.graph, regions, tiles)
        op.execute(merge_vertex(given, merged, end - begin, run, keep, op.target), tiles, "merge")
        return self._replace(tensors=outs)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
