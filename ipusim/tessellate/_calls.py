"""Makes a call on tile arrays, and remembers its compiled graph for when the call is repeated."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ipusim._graph.runtime.persistent import Executable
from ipusim._library.kernel import DType
from ipusim.tessellate._array import Shape, Shards, TileShardedArray
from ipusim.tessellate._buffer import ShardBuffer
from ipusim.tessellate._context import Result, ShardContext
from ipusim.tessellate._device import IpuDevice, Tiles


class Called(NamedTuple):
    """Holds the results of a call, which are one array or a tuple, and what it warns of."""

    results: Any
    warnings: Sequence[str]


def call(
    label: str,
    device: IpuDevice,
    tiles: Tiles,
    build: Callable[[ShardContext], Result | tuple[Result, ...]],
    arrays: Sequence[TileShardedArray],
    *,
    rule: Hashable = None,
    parameters: object = None,
) -> Called:
    """Runs the graph that `build` makes on some tiles.

    That graph may depend on the other arguments alone, and not on the arrays' values. A call that
    meets the same buffers at the same addresses therefore runs it again, in the same cycles.
    """
    with device._lock:
        operands = [buffer for array in arrays for buffer in array._shards.buffers]
        key = _key(arrays, parameters, label, tiles, rule)
        recording: _Recording | None = None if key is None else device._recall(key)
        if recording:
            return recording.replay(device, operands)

        memory = device._persistent.occupancy.digest
        op = ShardContext(label, device, tiles)
        built = build(op)
        results = op.finish(built if isinstance(built, tuple) else [built])
        # Building changes the memory if it brings back an operand that was donated.
        if key is not None and op.executable and op.executable.occupancy == memory:
            recording = _Recording(op, operands, results, is_tuple=isinstance(built, tuple))
            device._remember(key, op.executable, recording)
    warnings = op.executable.runner.warnings if op.executable else ()
    return Called(results if isinstance(built, tuple) else results[0], warnings)


def _key(arrays: Sequence[TileShardedArray], parameters: object, *rest: Hashable) -> Hashable:
    """Returns what identifies a call, or None for one that is not to be remembered."""
    operands = []
    for array in arrays:
        buffers, which, starts = array._shards
        if any(buffer.is_donated for buffer in buffers):
            return None
        digests = tuple(buffer.stored().footprint.digest for buffer in buffers)
        operands.append((array.dtype, array.tile_shape, digests, which.tobytes(), starts.tobytes()))
    try:
        # Equality would not tell 1 from 1.0, or 0.0 from -0.0, and lists have no hash.
        pickled = pickle.dumps(parameters)
    except Exception:  # A user's object can refuse in any way.
        return None
    return *operands, pickled, *rest


class _RecordedArray(NamedTuple):
    """Describes a result without holding its memory. `buffers` are numbers, as in `_Recording`."""

    tiles: Tiles
    dtype: DType
    tile_shape: Shape
    shards: Shards
    buffers: list[int]

    def array(self, device: IpuDevice, buffers: Sequence[ShardBuffer]) -> TileShardedArray:
        shards = self.shards._replace(buffers=tuple(buffers[number] for number in self.buffers))
        return TileShardedArray._of(device, self.tiles, self.dtype, self.tile_shape, shards)


class _Recording:
    """Repeats a call. It numbers the buffers: the operands, those donated to, and the new ones."""

    def __init__(
        self,
        op: ShardContext,
        operands: list[ShardBuffer],
        results: Sequence[TileShardedArray],
        *,
        is_tuple: bool,
    ) -> None:
        assert op.executable is not None
        self._executable: Executable = op.executable
        self._tile_numbers, self._is_tuple = op.tile_numbers, is_tuple
        self._donors = [operands.index(donor) for donor in op.donations]
        buffers = [*operands, *op.donations.values(), *op.new_buffers]
        numbers = {buffer: number for number, buffer in enumerate(buffers)}
        self._results = [
            _RecordedArray(
                result.tiles,
                result.dtype,
                result.tile_shape,
                result._shards._replace(buffers=()),
                [numbers[buffer] for buffer in result._shards.buffers],
            )
            for result in results
        ]

    def replay(self, device: IpuDevice, operands: list[ShardBuffer]) -> Called:
        buffers = [*operands, *(operands[donor].donate() for donor in self._donors)]
        for stored in device._run(self._executable):
            buffers.append(ShardBuffer(device, self._tile_numbers, stored))
        results = tuple(result.array(device, buffers) for result in self._results)
        return Called(results if self._is_tuple else results[0], self._executable.runner.warnings)
