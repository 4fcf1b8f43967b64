"""Provides arrays that live on tiles, with the interface of TessellateIPU.

Each primitive of the library is also an attribute, under its name and "_p".
"""

from typing import Any as _Any

from ipusim.tessellate import _indexed, _reductions  # noqa: F401 (they register primitives)
from ipusim.tessellate._array import ShapedArray, TileShardedArray
from ipusim.tessellate._custom import create_ipu_tile_primitive, declare_ipu_tile_primitive
from ipusim.tessellate._device import IpuTargetType, devices, is_ipu_model, use_device
from ipusim.tessellate._dot import IpuConvVertexType
from ipusim.tessellate._elementwise import tile_copy, tile_fill, tile_sharded_identity
from ipusim.tessellate._hardware import (
    ipu_cycle_count,
    ipu_cycle_count_overhead,
    tile_get_hw_seeds,
    tile_random_normal,
    tile_random_uniform,
    tile_set_hw_seeds,
)
from ipusim.tessellate._placing import (
    tile_constant_replicated,
    tile_constant_sharded,
    tile_data_barrier,
    tile_gather,
    tile_put_replicated,
    tile_put_sharded,
)
from ipusim.tessellate._primitive import LIBRARY as _LIBRARY
from ipusim.tessellate._primitive import tile_map

__all__ = [
    "IpuConvVertexType",
    "IpuTargetType",
    "ShapedArray",
    "TileShardedArray",
    "create_ipu_tile_primitive",
    "declare_ipu_tile_primitive",
    "devices",
    "ipu_cycle_count",
    "ipu_cycle_count_overhead",
    "is_ipu_model",
    "tile_constant_replicated",
    "tile_constant_sharded",
    "tile_copy",
    "tile_data_barrier",
    "tile_fill",
    "tile_gather",
    "tile_get_hw_seeds",
    "tile_map",
    "tile_put_replicated",
    "tile_put_sharded",
    "tile_random_normal",
    "tile_random_uniform",
    "tile_set_hw_seeds",
    "tile_sharded_identity",
    "use_device",
]


def __getattr__(name: str) -> _Any:
    if name.endswith("_p") and name[:-2] in _LIBRARY:
        return _LIBRARY[name[:-2]]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *(f"{name}_p" for name in _LIBRARY)]
