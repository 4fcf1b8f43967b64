"""Defines `Vertex`, and the dtypes and state fields that all kernels share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.once import made_once
from ipusim._base.target import Target
from ipusim._kernels import KERNELS
from ipusim._toolchain import Program, assemble

DType = np.dtype[Any]

FLOAT16, FLOAT32, INT32, UINT32, BOOL = map(np.dtype, ("f2", "f4", "i4", "u4", "?"))
FLOATS = (FLOAT16, FLOAT32)
INTEGERS = (INT32, UINT32)
NUMBERS = (*FLOATS, *INTEGERS)
EVERY_DTYPE = (*NUMBERS, BOOL, *map(np.dtype, ("i1", "u1", "i2", "u2")))

# A pack is the 64 bits of elements that one vector instruction handles.
PACK_BYTES = 8


class Vertex(NamedTuple):
    """Names a codelet and gives the state to run it with."""

    # This is a file in `_kernels/ops`, compiled code, or None for a codelet that the user added.
    source: str | Program | None
    entry: str
    state: dict[str, Any]
    defines: Mapping[str, Any] | None = None
    kind: str = "multi"
    hints: bool = False  # The fields' `interleaved` and `apart` only buy speed.

    @classmethod
    def variant(cls, file: str, defines: Mapping[str, Any], state: dict[str, Any]) -> Vertex:
        """Returns a vertex of a file that is assembled anew for each `NAME` in its defines."""
        return cls(file, defines["NAME"], state, defines)

    def program(self, target: Target) -> Program | None:
        """Returns the assembled kernel, or None if the codelet is the user's."""
        if isinstance(self.source, str):
            return assemble_kernel(f"ops/{self.source}", target, self.defines)
        return self.source


def assemble_kernel(path: str, target: Target, defines: Mapping[str, Any] | None = None) -> Program:
    """Assembles one of our own kernels, by its path under `_kernels`, once for each variant."""
    return _assemble_once(path, target, tuple(sorted((defines or {}).items())))


@made_once
def _assemble_once(path: str, target: Target, defines: tuple[tuple[str, Any], ...]) -> Program:
    return assemble(KERNELS / path, defines=dict(defines), target=target.name)


def entry_name(*words: object) -> str:
    """Returns a symbol for a variant, which must differ from all others and from the user's."""
    return "_".join(["__ipusim", *map(str, words)]).rstrip("_")


def type_name(dtype: DType) -> str:
    """Returns the dtype as the kernels spell it."""
    return dtype.name.upper()


def word(values: Any) -> Any:
    """Converts integers to a 32-bit field of the vertex state."""
    return np.asarray(values, np.int64).astype(np.uint32)[()]


def bits(value: np.generic) -> Any:
    """Converts the bits of a scalar of any dtype to a 32-bit field of the vertex state."""
    return word(value.view(f"u{value.itemsize}"))
