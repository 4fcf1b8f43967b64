"""One call of an operation: the checks of its arguments, and where its steps go."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from ipusim._base.arguments import check_dtype, check_name, is_integer
from ipusim._base.errors import UsageError
from ipusim._base.log import log
from ipusim._graph.ir.graph import add_vertices
from ipusim._graph.ir.tensor import label_of
from ipusim._graph.ir.tiling import (
    check_tensor,
    target_of,
)
from ipusim._library.kernel import BOOL, EVERY_DTYPE, DType, Vertex
from ipusim.graph import Execute, Graph, Sequence, Tensor


class Checks:
    """Checks of arguments that are not tensors. Errors begin with `label`."""

    def __init__(self, label: str) -> None:
        self.label = label

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.label}: {message}")

    def dtype(self, value: Any, dtypes: Collection[DType] = EVERY_DTYPE) -> DType:
        dtype = check_dtype(value)
        if dtype not in dtypes:
            raise self.error(f"the dtype must be {_either(dtypes)}, not {dtype}")
        return dtype

    def scalar(self, value: Any, dtype: DType, what: str = "the scalar") -> Any:
        """A number as a NumPy scalar. Only a float may be rounded, and nothing may overflow."""
        if not is_number(value):
            raise self.error(f"{what} must be a number, not {type(value).__name__}")
        number = value.item() if isinstance(value, np.generic) else value
        finite = not isinstance(number, float) or math.isfinite(number)
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                rounded = dtype.type(min(max(number, -1e300), 1e300) if finite else number)
            if np.isfinite(rounded) == finite:
                return rounded
        else:
            least, most = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if finite and number == int(number) and least <= number <= most:
                return dtype.type(number)
        raise self.error(f"{what} {number!r} does not fit {dtype}")

    def choice(self, value: Any, choices: Collection[str]) -> str:
        if not isinstance(value, str) or value not in choices:
            raise self.error(f"the operation must be {_either(map(repr, choices))}, not {value!r}")
        return value

    def integers(self, values: Any, what: str) -> list[int]:
        """One integer or several, as a list."""
        several = isinstance(values, list | tuple | range | set) or (
            isinstance(values, np.ndarray) and values.ndim == 1
        )
        items = list(values) if several else [values]
        if not all(map(is_integer, items)):
            raise self.error(f"{what} must be an integer or a list of integers, not {values!r}")
        return [int(item) for item in items]


class OpContext(Checks):
    """The graph and program of a call. Check every argument before adding anything to them."""

    def __init__(self, operation: str, graph: Graph, program: Sequence, name: str) -> None:
        super().__init__(f"ops.{operation}")
        self.operation = operation
        if not isinstance(graph, Graph):
            raise self.error(f"the first argument must be a Graph, not {type(graph).__name__}")
        if not isinstance(program, Sequence):
            raise self.error(
                f"program must be a Sequence to add steps to, not {type(program).__name__}"
            )
        self.graph = graph
        self.program = program
        self.name = check_name(name, self.label) or operation

    def tensor(self, value: Any, dtypes: Collection[DType] = EVERY_DTYPE) -> Tensor:
        tensor = check_tensor(self.graph, value, self.label)
        if tensor.dtype not in dtypes:
            raise self.error(
                f"{label_of(tensor)} is {tensor.dtype}, but must be {_either(dtypes)}"
                + "; convert it with ops.cast" * (tensor.dtype in EVERY_DTYPE)
            )
        return tensor

    def output(self, out: Any, dtype: DType, shape: tuple[int, ...]) -> Tensor | None:
        if out is None:
            return None
        tensor = check_tensor(self.graph, out, self.label)
        if (tensor.dtype, tensor.shape) != (dtype, shape):
            raise self.error(f"the result is {dtype}{list(shape)}, but out is {tensor!r}")
        return tensor

    def axes(self, values: Any, tensor: Tensor) -> list[int]:
        """Distinct axes of the tensor, counted from 0."""
        given = self.integers(values, "an axis")
        for axis in given:
            if not -tensor.ndim <= axis < tensor.ndim:
                raise self.error(f"{tensor!r} has no axis {axis}")
        axes = [axis % tensor.ndim for axis in given]
        if len(set(axes)) < len(axes):
            raise self.error(f"the axes {tuple(given)} name one axis twice")
        return axes

    def axis(self, value: Any, tensor: Tensor) -> int:
        if not is_integer(value):
            raise self.error(f"axis must be one integer, not {value!r}")
        return self.axes(value, tensor)[0]

    def execute(self, vertex: Vertex, tiles: Any, step: str) -> None:
        """Adds a compute set with the vertex on each of `tiles`."""
        name = self.name if step == self.operation else f"{self.name}/{step}"
        log.info("%s: %s on %d tiles", name, vertex.entry, len(tiles))
        compute_set = self.graph.add_compute_set(name)
        add_vertices(
            self.graph,
            compute_set,
            vertex.entry,
            tiles,
            kind="multi",
            state=vertex.state,
            program=vertex.program(target_of(self.graph)),
            hints=True,
        )
        self.program.add(Execute(compute_set))


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def _either(items: Iterable[Any]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} or {last}" if others else last
