"""Defines what a user writes in a vertex's state: directions, allocation constraints, shards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ipusim._base.arguments import is_integer
from ipusim._base.errors import UsageError


class FieldSpec(NamedTuple):
    """Holds the checked arguments of a `Field`, and its direction."""

    value: Any
    reads: bool
    writes: bool
    layout: str | tuple[str, str]
    align: int | None
    interleaved: bool
    apart: tuple[str, ...]
    address: int | None
    element_size: int = 0  # the bytes that count as one element, where a C++ class says so
    executable: bool = False  # a C++ class wants the data below interleaved memory


class TileData:
    """Is the base of a graph's tensors, which a field may wrap in place of an array."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dtype(self) -> np.dtype: ...
        @property
        def size(self) -> int: ...
        @property
        def ndim(self) -> int: ...
        def __iter__(self) -> Iterator[TileData]: ...


class ByValue(NamedTuple):
    """Wraps an array, or its shards, that is a member of the state and not pointed at."""

    value: np.ndarray | Sharded


class Field:
    """A field is data that the vertex state points at: an `Input`, an `Output` or an `InOut`."""

    _reads: ClassVar[bool]
    _writes: ClassVar[bool]

    def __init__(
        self,
        value: Any,
        *,
        layout: str | tuple[str, str] = "one_ptr",
        align: int | None = None,
        interleaved: bool = False,
        apart: str | Sequence[str] = (),
        address: int | None = None,
    ) -> None:
        """Wraps an array, a list of arrays, a graph tensor or the name of another field.

        layout: how the state holds the pointer; for a list, one name or `(outer, inner)`.
        align: of the data, or of each row of a list, in bytes.
        interleaved: the data must lie in interleaved memory.
        apart: the fields with which this one must share no memory element.
        address: pins the data there.
        """
        if isinstance(value, Field):
            raise UsageError(f"{type(self).__name__} cannot wrap another {type(value).__name__}")
        if align is not None and (not is_integer(align) or align < 1 or align & (align - 1)):
            raise UsageError(f"align must be a power of two, not {align!r}")
        if address is not None and not is_integer(address):
            raise UsageError(f"address must be an integer, not {address!r}")
        names = (apart,) if isinstance(apart, str) else apart
        if not isinstance(names, tuple | list | set) or not all(isinstance(n, str) for n in names):
            raise UsageError(f"apart takes the name of a field or a list of names, not {apart!r}")
        self._spec = FieldSpec(
            value=value,
            reads=self._reads,
            writes=self._writes,
            layout=layout,
            align=None if align is None else int(align),
            interleaved=bool(interleaved),
            apart=tuple(sorted(names)),
            address=None if address is None else int(address),
        )

    def __repr__(self) -> str:
        spec, value = self._spec, self._spec.value
        words = [f"{value.dtype}{list(value.shape)}" if type(value) is np.ndarray else repr(value)]
        if spec.layout != "one_ptr":
            words.append(f"layout={spec.layout!r}")
        if spec.align:
            words.append(f"align={spec.align}")
        if spec.interleaved:
            words.append("interleaved=True")
        if spec.apart:
            words.append(f"apart={list(spec.apart)}")
        if spec.address is not None:
            words.append(f"address={spec.address:#x}")
        return f"{type(self).__name__}({', '.join(words)})"


class Input(Field):
    """Marks data that the vertex only reads."""

    _reads, _writes = True, False


class Output(Field):
    """Marks data that the vertex only writes. It starts uninitialised: an array gives its shape."""

    _reads, _writes = False, True


class InOut(Field):
    """Marks data that the vertex reads and writes. A bare array means this."""

    _reads, _writes = True, True


class Sharded:
    """Wraps an array whose first axis is the tile."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __repr__(self) -> str:
        return f"sharded({self._array.dtype}{list(self._array.shape)})"


def sharded(array: Any) -> Any:
    """Gives tile i the value `array[i]`. A 1-D array gives each tile one scalar."""
    if isinstance(array, Sharded):
        return array
    if isinstance(array, Field):
        return with_value(array, sharded(array._spec.value))
    items = array if isinstance(array, list | tuple) and array else [array]
    if not all(hasattr(item, "__array__") for item in items):
        raise UsageError(f"sharded takes a NumPy array, not {type(array).__name__}")
    if len({np.shape(item) for item in items}) > 1:
        raise UsageError("sharded needs the same shape on every tile; pad the shorter arrays")
    if np.ndim(array) == 0:
        raise UsageError("sharded needs an array whose first axis is the tile, not a scalar")
    return Sharded(np.asarray(array))


def spec_of(field: Field) -> FieldSpec:
    """Returns what a field says. The public classes keep it private."""
    return field._spec


def with_value(field: Field, value: Any) -> Field:
    """Returns a copy of a field that wraps another value."""
    return from_spec(type(field), field._spec._replace(value=value))


def from_spec(direction: type[Field], spec: FieldSpec) -> Field:
    """Makes a field from arguments that have been checked."""
    field = object.__new__(direction)
    field._spec = spec
    return field


def shards_of(value: Sharded) -> np.ndarray:
    """Returns the array that `sharded` was given."""
    return value._array
