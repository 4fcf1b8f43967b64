"""Defines tensors, which are typed views of a graph's variables and copy nothing."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ipusim._abi.fields import TileData
from ipusim._base.arguments import check_dtype, check_shape, is_integer
from ipusim._base.errors import UsageError
from ipusim._graph.ir.runs import OFFSET_BITS, Runs, integers
from ipusim._graph.ir.variables import Variable, VariableTable, replicate
from ipusim._graph.ir.views import Shape, Table, View, concatenate, dense_strides


class BadIndex(UsageError, IndexError):
    """Reports an index that does not fit a tensor."""


class Tensor(TileData):
    """Views elements in tile memory, with NumPy's indexing and reshaping. A `Graph` makes one."""

    __slots__ = ("_contents", "_dtype", "_replicas", "_view")

    def __init__(
        self, contents: VariableTable, dtype: np.dtype[Any], view: View, replicas: int
    ) -> None:
        self._contents = contents
        self._dtype = dtype
        self._view = view
        self._replicas = replicas

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return len(self._view.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def T(self) -> Tensor:
        """Returns a view with the axes reversed."""
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        raise UsageError("a tensor has no value while the graph is built; branch on it with If")

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise UsageError(
            f"{self._label} lives on the tiles; use create_host_read and Engine.read_tensor"
        )

    def __repr__(self) -> str:
        name = f" {self._label}" if self.size else ""
        return f"<Tensor{name} {self.dtype}{list(self.shape)}>"

    def __getitem__(self, key: Any) -> Tensor:
        source, offset, shape, strides = self._view
        if type(key) is int and shape and 0 <= key < shape[0]:
            return self._with_view(View(source, offset + key * strides[0], shape[1:], strides[1:]))
        items = self._normalize_key(key if isinstance(key, tuple) else (key,))
        if any(isinstance(item, np.ndarray) for item in items):
            return self._advanced_index(items)
        new_shape, new_strides, axis = [], [], 0
        for item in items:
            if item is None:
                new_shape.append(1)
                new_strides.append(0)
                continue
            if isinstance(item, slice):
                chosen = range(*self._bounds(item, shape[axis]))
                offset += chosen.start * strides[axis] if chosen else 0
                new_shape.append(len(chosen))
                new_strides.append(chosen.step * strides[axis] if len(chosen) > 1 else 0)
            else:
                self._require_within(item, item, axis)
                offset += item % shape[axis] * strides[axis]
            axis += 1
        return self._with_view(View(source, offset, tuple(new_shape), tuple(new_strides)))

    def slice(self, begin: Any, end: Any, axis: int = 0) -> Tensor:
        """Slices as Poplar does: from `begin` to `end` on one axis, or with bounds for each."""
        if np.shape(begin) != np.shape(end):
            raise UsageError(f"slice needs as many ends as beginnings, not {begin} and {end}")
        several = np.ndim(begin) > 0
        bounds = zip(begin, end, strict=True) if several else [(begin, end)]
        key: list[Any] = [] if several else [np.s_[:]] * self._axis(axis)
        for first, last in bounds:
            length = self.shape[self._axis(len(key))]
            if not (is_integer(first) and is_integer(last) and 0 <= first <= last <= length):
                raise BadIndex(
                    f"cannot slice axis {len(key)} of {self._label}, of shape {self.shape},"
                    f" from {first} to {last}"
                )
            key.append(np.s_[first:last])
        return self[tuple(key)]

    def reshape(self, *shape: Any) -> Tensor:
        """Returns the same elements in row-major order. One length may be -1."""
        given = _one_sequence(shape)
        known = math.prod(check_shape([n for n in given if n != -1]))
        wanted = tuple(self.size // max(known, 1) if n == -1 else int(n) for n in given)
        if given.count(-1) > 1 or math.prod(wanted) != self.size:
            raise UsageError(f"cannot reshape {self._label} from {self.shape} to {given}")
        return self._with_view(self._view.reshaped(wanted))

    def flatten(self) -> Tensor:
        """Returns a view with one axis, in row-major order."""
        return self._with_view(self._view.reshaped((self.size,)))

    def squeeze(self, axis: int | Iterable[int] | None = None) -> Tensor:
        """Drops the given axes, or all those of length 1."""
        ones = {a for a, length in enumerate(self.shape) if length == 1}
        dropped = ones if axis is None else {self._axis(a) for a in _one_sequence((axis,))}
        if dropped - ones:
            raise UsageError(f"cannot squeeze axis {axis} of {self._label}, of shape {self.shape}")
        return self._with_view(
            self._view.permuted([a for a in range(self.ndim) if a not in dropped])
        )

    def transpose(self, *axes: Any) -> Tensor:
        """Reorders the axes; without arguments, reverses them."""
        order = list(range(self.ndim))[::-1]
        if axes and axes[0] is not None:
            order = [self._axis(axis) for axis in _one_sequence(axes)]
        if sorted(order) != list(range(self.ndim)):
            raise UsageError(f"{order} is not an order of the {self.ndim} axes of {self._label}")
        return self._with_view(self._view.permuted(order))

    def broadcast_to(self, shape: Any) -> Tensor:
        """Repeats the elements by NumPy's broadcasting rule."""
        shape = check_shape(shape)
        extra = len(shape) - self.ndim
        if extra < 0 or any(
            n not in (1, m) for n, m in zip(self.shape, shape[extra:], strict=True)
        ):
            raise UsageError(f"cannot broadcast {self._label} from {self.shape} to {shape}")
        kept = (0 if n == 1 else s for n, s in zip(self.shape, self._view.strides, strict=True))
        return self._with_view(self._view._replace(shape=shape, strides=(*[0] * extra, *kept)))

    def broadcast(self, count: int, axis: int = 0) -> Tensor:
        """Joins `count` copies of the tensor along `axis`, as Poplar's broadcast does."""
        axis = self._axis(axis)
        before, after = self.shape[:axis], self.shape[axis:]
        repeated = self.reshape(*before, 1, *after).broadcast_to((*before, count, *after))
        return repeated.reshape(*before, count * after[0], *after[1:])

    def reinterpret(self, dtype: Any) -> Tensor:
        """Returns the same bytes as another type. A change of size rescales the last axis."""
        dtype = check_dtype(dtype)
        if dtype.itemsize == self.dtype.itemsize:
            return Tensor(self._contents, dtype, self._view, self._replicas)
        runs, size = self._runs(), dtype.itemsize
        row = self.shape[-1] * self.dtype.itemsize if self.shape else 0
        if not self.shape or row % size or ((runs.starts | runs.sizes) % size).any():
            raise UsageError(f"{self._label} does not consist of whole, aligned {dtype} elements")
        shape = (*self.shape[:-1], row // size)
        return from_runs(self._contents, dtype, runs, shape, self._replicas)

    @property
    def _label(self) -> str:
        """Returns the name of the variable that holds the first element."""
        if not self.size:
            return "an empty tensor"
        return repr(self._contents.variables[variable_index(self)].name)

    def _runs(self) -> Runs:
        """Returns the bytes of the variables that the view shows, in its order."""
        return self._view.everything().merged().scaled(self.dtype.itemsize)

    def _with_view(self, view: View) -> Tensor:
        return Tensor(self._contents, self._dtype, view, self._replicas)

    def _axis(self, axis: Any) -> int:
        if not isinstance(axis, int | np.integer) or not -self.ndim <= axis < self.ndim:
            raise BadIndex(f"{self._label}, of shape {self.shape}, has no axis {axis!r}")
        return int(axis) % self.ndim

    def _bounds(self, item: Any, length: int) -> tuple[int, int, int]:
        try:
            return item.indices(length)  # type: ignore[no-any-return]
        except (TypeError, ValueError) as error:
            raise BadIndex(f"cannot index {self._label} with {item}: {error}") from None

    def _require_within(self, least: int, greatest: int, axis: int) -> None:
        length = self.shape[axis]
        if least < -length or greatest >= length:
            index = least if least < -length else greatest
            raise BadIndex(
                f"index {index} is outside axis {axis} of {self._label}, of shape {self.shape}"
            )

    def _normalize_key(self, key: tuple[Any, ...]) -> list[Any]:
        """Returns an integer, slice or integer array for each axis, and None for a new axis."""
        items: list[Any] = []
        dots = []
        # Each axis of a mask has its indexes and its length here.
        spanned: list[tuple[np.ndarray, int]] = []
        for item in key:
            if item is Ellipsis:
                dots.append(len(items))
            elif item is None or type(item) is slice:
                items.append(item)
            elif is_integer(item):
                items.append(operator.index(item))
            elif (array := self._index_array(item)).dtype != bool:
                items.append(array)
            else:
                spanned += zip(indexes := np.nonzero(array), array.shape, strict=True)
                items += indexes
        spare = self.ndim - sum(item is not None for item in items)
        if spare < 0 or len(dots) > 1:
            raise BadIndex(f"too many indexes for {self._label}, of shape {self.shape}")
        at = dots[0] if dots else len(items)
        items[at:at] = [np.s_[:]] * spare
        for index, length in spanned:
            axis = [item is index for item in items if item is not None].index(True)
            if length != self.shape[axis]:
                raise BadIndex(f"a mask of length {length} does not fit axis {axis} of {self!r}")
        return items

    def _index_array(self, item: Any) -> np.ndarray:
        """Converts an index to a mask or an array of integers."""
        if isinstance(item, Tensor):
            raise BadIndex("a view is fixed when the graph is built; use ops.dynamic_slice")
        try:
            array = np.asarray(item)
        except ValueError as error:
            raise BadIndex(f"cannot index {self._label}: {error}") from None
        if array.dtype == bool and array.ndim:
            return array
        if array.dtype.kind not in "iu" and array.size:
            raise BadIndex(f"cannot index {self._label} with {item!r}")
        return integers(array)

    def _advanced_index(self, items: list[Any]) -> Tensor:
        """Indexes with arrays, as NumPy does. Whole axes at the end stay intervals."""
        kept = self.ndim
        while type(items[-1]) is slice and items[-1] == np.s_[:]:
            items, kept = items[:-1], kept - 1
        outer, inner = self.shape[:kept], math.prod(self.shape[kept:])
        try:
            places = sum(
                np.broadcast_to(grid, outer)[tuple(items)] * stride
                for grid, stride in zip(
                    np.indices(outer, sparse=True), dense_strides(outer), strict=True
                )
            )
        except (IndexError, TypeError, ValueError) as error:
            raise BadIndex(f"cannot index {self._label}, of shape {self.shape}: {error}") from None
        runs = self._view.select(Runs.of(places * inner, inner))
        return self._with_view(View.whole(Table(runs), (*np.shape(places), *self.shape[kept:])))


def label_of(tensor: Tensor) -> str:
    """Returns the quoted name by which messages refer to a tensor."""
    return tensor._label


def view_of(tensor: Tensor) -> View:
    """Returns the source, offset, shape and strides of a tensor."""
    return tensor._view


def with_view(tensor: Tensor, view: View) -> Tensor:
    """Returns a tensor of the same graph and dtype that shows another view."""
    return tensor._with_view(view)


def byte_runs(tensor: Tensor) -> Runs:
    """Returns the bytes of the variables that a tensor shows, in the tensor's order."""
    return tensor._runs()


def variables_of(tensor: Tensor) -> list[Variable]:
    """Returns the variables of which a tensor shows some part."""
    return tensor._contents.variables_of(tensor._runs())


def variable_index(tensor: Tensor) -> int:
    """Returns the index of the variable that holds a tensor's first element."""
    view = tensor._view
    first = view.select(Runs.of(0, 1)).starts[0] if view.source else view.offset
    return int(first) * tensor.dtype.itemsize >> OFFSET_BITS


def every_replica(tensor: Tensor) -> Tensor:
    """Returns an unreplicated view of all the replicas of a tensor, along a new first axis."""
    runs = replicate(tensor._runs(), tensor._replicas)
    return from_runs(tensor._contents, tensor.dtype, runs, (tensor._replicas, *tensor.shape), 1)


def from_runs(
    contents: VariableTable, dtype: np.dtype[Any], runs: Runs, shape: Shape, replicas: int
) -> Tensor:
    """Returns a tensor that shows these bytes."""
    starts, sizes = runs.starts // dtype.itemsize, runs.sizes // dtype.itemsize
    if len(starts) == 1:
        return Tensor(contents, dtype, View.whole(None, shape, int(starts[0])), replicas)
    view = View.whole(Table(Runs(starts, sizes, runs.owners)) if len(starts) else None, shape)
    return Tensor(contents, dtype, view, replicas)


def concat(tensors: Iterable[Tensor] | Tensor, *more: Tensor | int, axis: int = 0) -> Tensor:
    """Joins tensors along an axis, as a view: `concat([a, b], axis)` or `concat(a, b, axis)`."""
    rest: list[Any] = list(more)
    if rest and not isinstance(rest[-1], Tensor):
        axis = rest.pop()
    if rest or isinstance(tensors, Tensor):
        tensors = [tensors, *rest]  # type: ignore[list-item]
    if not isinstance(tensors, Iterable):
        raise UsageError(f"concat takes a list of tensors, not {type(tensors).__name__}")
    parts = [require_tensor(tensor, "concat") for tensor in tensors]
    if not parts:
        raise UsageError("concat needs at least one tensor")
    first = parts[0]
    axis = first._axis(axis)
    frame = (first.ndim, first.shape[:axis], first.shape[axis + 1 :], first.dtype)
    for part in parts:
        require_same_graph(first, part)
        if (part.ndim, part.shape[:axis], part.shape[axis + 1 :], part.dtype) != frame:
            raise UsageError(f"cannot concatenate {first!r} and {part!r} along axis {axis}")
    if len(parts) == 1:
        return first
    return first._with_view(concatenate([part._view for part in parts], axis))


def require_tensor(value: Any, user: str) -> Tensor:
    """Returns `value` if it is a tensor. An error begins with `user`."""
    if not isinstance(value, Tensor):
        hint = "; make one with Graph.add_constant" if isinstance(value, np.ndarray) else ""
        raise UsageError(f"{user} needs a Tensor, not {type(value).__name__}{hint}")
    return value


def require_same_graph(first: Tensor, second: Tensor) -> None:
    """Refuses tensors of different graphs, or of different replication."""
    if first._contents is not second._contents:
        raise UsageError(f"{first._label} and {second._label} belong to different graphs")
    if first._replicas != second._replicas:
        raise UsageError(
            f"{first._label} and {second._label} are not replicated alike;"
            " use Graph.get_non_replicated_tensor"
        )


def _one_sequence(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Accepts a shape as either f(2, 3) or f((2, 3)), and returns (2, 3)."""
    if len(arguments) == 1 and np.iterable(arguments[0]):
        return tuple(arguments[0])
    return arguments
