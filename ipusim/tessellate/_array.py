"""Defines arrays whose first axis runs over tiles."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_shape, is_integer
from ipusim._base.errors import UsageError
from ipusim._graph.ir.runs import Integers, integers
from ipusim._library.checks import Checks
from ipusim._library.kernel import EVERY_DTYPE, DType
from ipusim.tessellate._buffer import ShardBuffer, require_room
from ipusim.tessellate._device import IpuDevice, Tiles, current_device
from ipusim.tessellate._host_copy import Origin, empty_copy

Shape = tuple[int, ...]

# As in JAX, 64-bit types stand for the 32-bit types of their kind.
_NARROWED = {np.dtype(f"{kind}8"): np.dtype(f"{kind}4") for kind in "fiu"}


class ShapedArray:
    """Describes an array by its shape and dtype, without data."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape: Shape = check_shape(shape)
        self.dtype: DType = tile_dtype(Checks("ShapedArray"), dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapedArray) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"ShapedArray({self.dtype}{list(self.shape)})"


class Shards(NamedTuple):
    """Shard i begins at byte `starts[i]` of `buffers[which[i]]`. Empty shards have no buffers."""

    buffers: tuple[ShardBuffer, ...]
    which: Integers
    starts: Integers

    @classmethod
    def rows_of(cls, buffer: ShardBuffer | None, count: int, row_bytes: int) -> Shards:
        """Returns the shards that are the rows of one buffer."""
        buffers = () if buffer is None else (buffer,)
        return cls(buffers, np.zeros(count, np.int64), np.arange(count) * row_bytes)

    def take(self, index: Any) -> Shards:
        """Returns some of the shards, and drops the buffers in which none of them lies."""
        used, which = np.unique(self.which[index], return_inverse=True)
        buffers = tuple(self.buffers[i] for i in used) if self.buffers else ()
        return Shards(buffers, integers(which), self.starts[index])


class _NoSuchIndex(UsageError, IndexError):
    pass


class TileShardedArray:
    """Holds an array in tile memory: `array[i]` lies, contiguous, on `tiles[i]`. It never changes.

    Slices, reshapes and concatenations share memory with their source and cost no cycles.
    """

    _device: IpuDevice
    _tiles: Tiles
    _dtype: DType
    _tile_shape: Shape
    _shards: Shards

    def __init__(self, array: Any, tiles: Iterable[int]) -> None:
        """Puts a host array on the tiles, as `tile_put_sharded` does."""
        self.__dict__ = vars(put(Checks("TileShardedArray"), array, tiles))

    @classmethod
    def _of(
        cls, device: IpuDevice, tiles: Tiles, dtype: DType, tile_shape: Shape, shards: Shards
    ) -> TileShardedArray:
        self = object.__new__(cls)
        self._device, self._tiles, self._shards = device, tiles, shards
        self._dtype, self._tile_shape = dtype, tile_shape
        return self

    @property
    def array(self) -> np.ndarray:
        """Returns a copy on the host. Reading it takes no cycles."""
        origin = Origin(self._device, self._tiles, weakref.ref(self))
        return self._read(empty_copy(self.shape, self._dtype, origin))

    @property
    def device_array(self) -> np.ndarray:
        """Returns `array`."""
        return self.array

    def _read(self, data: np.ndarray) -> np.ndarray:
        buffers, which, starts = self._shards
        size, into = self._shard_bytes, np.asarray(data).reshape(-1).view(np.uint8)
        with self._device._lock:
            for index, buffer in enumerate(buffers):
                rows = np.flatnonzero(which == index)
                buffer.read(starts[rows], size, rows * size, into)
        return data

    @property
    def tiles(self) -> Tiles:
        """Returns the tile of each shard."""
        return self._tiles

    @property
    def num_tiles(self) -> int:
        return len(self._tiles)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return (len(self._tiles), *self._tile_shape)

    @property
    def tile_shape(self) -> Shape:
        """Returns the shape of one shard, which has no tile axis."""
        return self._tile_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def aval(self) -> ShapedArray:
        """Returns the shape and dtype of the whole array."""
        return ShapedArray(self.shape, self._dtype)

    @property
    def tile_aval(self) -> ShapedArray:
        """Returns the shape and dtype of one shard."""
        return ShapedArray(self._tile_shape, self._dtype)

    def reshape(self, shape: Any, *more: int) -> TileShardedArray:
        """Reshapes the array. The first length must be the number of tiles, or -1."""
        lengths = Checks("reshape").integers((shape, *more) if more else shape, "a shape")
        if not lengths or lengths[0] not in (-1, len(self)):
            raise UsageError(
                f"cannot reshape {self!r} to {tuple(lengths)}: the tile axis must stay as it is"
            )
        return self.tile_reshape(lengths[1:])

    def tile_reshape(self, shape: Any, *more: int) -> TileShardedArray:
        """Reshapes each shard. One length may be -1."""
        lengths = Checks("tile_reshape").integers((shape, *more) if more else shape, "a shape")
        try:
            if min(lengths, default=0) < -1:
                raise ValueError
            return self._with(_tile_shape=self._probe().reshape(lengths).shape)
        except (ValueError, OverflowError):
            raise UsageError(
                f"cannot reshape shards of shape {self._tile_shape} to {tuple(lengths)}"
            ) from None

    def squeeze(self) -> TileShardedArray:
        """Drops the axes of length 1, but never the tile axis."""
        return self._with(_tile_shape=tuple(n for n in self._tile_shape if n != 1))

    @classmethod
    def concatenate(cls, arrays: Iterable[TileShardedArray]) -> TileShardedArray:
        """Joins arrays along the tile axis."""
        checks = Checks("concatenate")
        if not isinstance(arrays, Iterable) or not (parts := list(arrays)):
            raise checks.error("it needs a list of at least one tile array")
        first = require_arrays(checks, parts)[0]
        numbers: dict[ShardBuffer, int] = {}
        which = []
        for part in parts:
            if (part.dtype, part.tile_shape) != (first.dtype, first.tile_shape):
                raise checks.error(f"the shards of {first!r} and {part!r} differ")
            own = [numbers.setdefault(buffer, len(numbers)) for buffer in part._shards.buffers]
            which.append(integers(own or [0])[part._shards.which])
        starts = np.concatenate([part._shards.starts for part in parts])
        return first._with(
            _tiles=tuple(tile for part in parts for tile in part._tiles),
            _shards=Shards(tuple(numbers), np.concatenate(which), starts),
        )

    def __getitem__(self, key: Any) -> TileShardedArray:
        """Takes integers and slices that leave each shard contiguous. The tile axis stays."""
        first, *inner = (key if isinstance(key, tuple) else (key,)) or (slice(None),)
        if first is Ellipsis:
            first, inner = slice(None), [..., *inner]
        items = [first, *(item for item in inner if item is not None and item is not Ellipsis)]
        if not all(is_integer(item) or isinstance(item, slice) for item in items):
            raise UsageError(
                f"a tile array takes integers and slices as indices, not {key!r}; see tile_gather"
            )
        whole = self._probe()
        try:
            rows = np.atleast_1d(np.arange(len(self))[first])
            part = whole[(*inner,) if Ellipsis in inner else (*inner, ...)]
        except (IndexError, TypeError, ValueError, OverflowError) as error:
            raise _NoSuchIndex(f"cannot index {self!r} with {key!r}: {error}") from None
        if not part.flags.c_contiguous:
            raise UsageError(f"{key!r} would not leave the shards of {self!r} contiguous")
        shards = self._shards.take(rows)
        skipped = (part.ctypes.data - whole.ctypes.data) * self._dtype.itemsize
        shards = shards._replace(starts=shards.starts + skipped)
        if not part.size:
            shards = shards._replace(buffers=(), which=np.zeros_like(shards.which))
        return self._with(
            _tiles=tuple(self._tiles[row] for row in rows.tolist()),
            _tile_shape=part.shape,
            _shards=shards,
        )

    def __len__(self) -> int:
        return len(self._tiles)

    def __iter__(self) -> Iterator[TileShardedArray]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise UsageError("a tile array can only be read as a copy")
        data = self._read(np.empty(self.shape, self._dtype))
        return data if dtype is None else data.astype(dtype, copy=False)

    def __copy__(self) -> TileShardedArray:
        return self._of(self._device, self._tiles, self._dtype, self._tile_shape, self._shards)

    def __deepcopy__(self, memo: Any) -> TileShardedArray:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return TileShardedArray, (self.array, self._tiles)

    def __repr__(self) -> str:
        return f"TileShardedArray({self._dtype}{list(self.shape)}, tiles={name_tiles(self._tiles)})"

    @property
    def _shard_bytes(self) -> int:
        return math.prod(self._tile_shape) * self._dtype.itemsize

    def _probe(self) -> np.ndarray:
        """Returns a stand-in for one shard, on which NumPy works out shapes and offsets."""
        return np.empty(self._tile_shape, np.uint8)

    def _with(self, **changes: Any) -> TileShardedArray:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def put(checks: Checks, array: Any, tiles: Any, *, replicate: bool = False) -> TileShardedArray:
    """Writes a host array to the device in use."""
    device = current_device()
    tiles = device._check_tiles(tiles, checks.label)
    # To narrow 64-bit data is to copy it, so what is plainly too large is refused first.
    if isinstance(array, np.ndarray) and array.itemsize == 8:
        count = array.size if replicate else array.size // len(tiles)
        require_room(device._target, tiles[0], "the array", 4 * count)
    data = host_array(checks, array)
    if replicate:
        data = np.broadcast_to(data, (len(tiles), *data.shape))
    elif data.shape[:1] != (len(tiles),):
        raise checks.error(
            f"an array of shape {data.shape} cannot be sharded over {len(tiles)} tiles;"
            " its first axis needs one entry for each"
        )
    buffer = ShardBuffer.of(device, integers(tiles), data) if data.size else None
    shards = Shards.rows_of(buffer, len(tiles), data[0, ...].nbytes)
    return TileShardedArray._of(device, tiles, data.dtype, data.shape[1:], shards)


def host_array(checks: Checks, values: Any) -> np.ndarray:
    """Returns the values in a dtype that tiles have."""
    try:
        given = np.asarray(values)
    except ValueError as error:
        raise checks.error(f"the values are not an array: {error}") from None
    dtype = tile_dtype(checks, given.dtype)
    with np.errstate(over="ignore"):
        array = given.astype(dtype, copy=False)
    if array is not given:
        lost = np.isinf(array) & np.isfinite(given) if dtype.kind == "f" else array != given
        if lost.any():
            raise checks.error(f"{given[lost].flat[0]} does not fit {dtype}, a tile's widest type")
    return array


def tile_dtype(checks: Checks, dtype: Any) -> DType:
    """Checks that tiles have a dtype, after narrowing a 64-bit one to 32 bits."""
    try:
        native = None if dtype is None else np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        native = None
    return checks.dtype(dtype if native is None else _NARROWED.get(native, native), EVERY_DTYPE)


def require_arrays(checks: Checks, values: Iterable[Any]) -> list[TileShardedArray]:
    """Checks that the values are tile arrays on one device."""
    arrays = list(values)
    for array in arrays:
        if not isinstance(array, TileShardedArray):
            kind = "ndarray" if isinstance(array, np.ndarray) else type(array).__name__
            raise checks.error(
                f"it takes tile arrays, not {kind};"
                " make one with tile_put_sharded or tile_put_replicated"
            )
        if array._device is not arrays[0]._device:
            raise checks.error(
                f"{arrays[0]!r} and {array!r} are on different devices; move one with"
                " tile_put_sharded(x.array, x.tiles)"
            )
    return arrays


def name_tiles(tiles: Tiles) -> str:
    """Returns the tiles as text for a message, shortened if there are many."""
    return str(tiles) if len(tiles) <= 8 else f"({tiles[0]}, {tiles[1]}, ..., {tiles[-1]})"
