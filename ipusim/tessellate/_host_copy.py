"""Defines the NumPy array that `.array` gives, which remembers the tiles that it was read from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ipusim._graph.ir.views import View
from ipusim.tessellate._device import IpuDevice, Tiles


class Origin(NamedTuple):
    """Says where a copy came from. It does not keep the tiles' memory from being freed."""

    device: IpuDevice
    tiles: Tiles
    source: Callable[[], Any]  # a weak reference to the tile array


class HostCopy(np.ndarray):
    """Stands for JAX's array on the device. Its views lead back to it, through their `base`."""

    _origin: Origin | None = None

    def device(self) -> IpuDevice | None:  # type: ignore[override]
        """Returns the device that the values were read from."""
        origin = _owner(self)._origin
        return origin.device if origin else None

    def is_deleted(self) -> bool:
        """Returns False: no call takes an array's values away."""
        return False

    def block_until_ready(self) -> Self:
        """Returns the array, since every call has ended when it returns."""
        return self

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # What NumPy computes is host data.
        return array.view(np.ndarray)[()] if not array.ndim else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def empty_copy(shape: tuple[int, ...], dtype: np.dtype[Any], origin: Origin) -> HostCopy:
    """Returns an array for the values of a tile array."""
    copy = HostCopy(shape, dtype)
    copy._origin = origin
    return copy


def trace_back(array: Any) -> tuple[Origin, np.ndarray, View] | None:
    """Returns, for a view of a copy: its origin, the whole copy, and its place in that."""
    if not isinstance(array, HostCopy):
        return None
    whole, size = _owner(array), array.itemsize
    if whole._origin is None or whole.dtype != array.dtype or not array.size:
        return None
    offset = (array.ctypes.data - whole.ctypes.data) // size
    strides = tuple(stride // size for stride in array.strides)
    return whole._origin, np.asarray(whole), View(None, offset, array.shape, strides)


def _owner(array: HostCopy) -> HostCopy:
    while isinstance(array.base, HostCopy):
        array = array.base
    return array
