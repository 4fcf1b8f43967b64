"""Compiles a function of elements into one vertex, which applies it to whole buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import InOut, Input, Output
from ipusim._base.arithmetic import ceil_div
from ipusim._base.target import WORKERS, Target
from ipusim._library.compiled import (
    State,
    compiled_vertex,
    dtype_of,
    load,
    spread,
    store,
    worker,
    worker_share,
)
from ipusim._library.kernel import FLOAT16, FLOAT32, FLOATS, PACK_BYTES, DType, Vertex, bits
from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.tracing import Traced
from ipusim._toolchain.codegen.types import F32, I32

# It takes a traced value for each operand, and gives one or several. It runs more than once.
ElementFunction = Callable[..., Traced | Sequence[Traced]]

_FIXED = ("scalar", "value")


class Operand(NamedTuple):
    """Describes an input of the kernel. `data` is a buffer, or the NumPy scalar of a "value".

    An "output" is read from the result's own buffer, and has no data.
    """

    kind: str  # "vector", "scalar", "value" or "output"
    dtype: DType
    data: Any = None


def results_of(function: ElementFunction, operands: Sequence[Traced]) -> list[Traced]:
    """Calls a function, and lists its results."""
    results = function(*operands)
    return [results] if isinstance(results, Traced) else list(results)


class FusedKernel(NamedTuple):
    """Holds a function, the dtypes that it gives, and how many elements it takes at a time."""

    function: ElementFunction
    results: list[DType]
    lanes: int

    @classmethod
    def of(cls, function: ElementFunction, operands: Sequence[DType]) -> FusedKernel:
        """Traces a function on one element of each operand, to learn its types."""
        results: list[DType] = []

        def probe(address: Traced) -> None:
            elements = [load(dtype, address) for dtype in operands]
            results.extend(map(dtype_of, results_of(function, elements)))

        uses_singles = F32 in t.trace("", [I32], probe).types()
        # Floats fill a pair of registers, and every result fills a word.
        lanes = [4 // dtype.itemsize for dtype in results]
        if all(dtype in FLOATS for dtype in results):
            lanes.append(PACK_BYTES // (FLOAT32 if uses_singles else FLOAT16).itemsize)
        return cls(function, results, max(lanes))

    def vertex(
        self,
        name: str,
        operands: Sequence[Operand],
        outs: Sequence[Any],
        count: Any,
        target: Target,
    ) -> Vertex:
        """Returns the vertex for `count` elements. An "output" operand is the first of `outs`."""
        packs, rest = np.divmod(count, self.lanes)
        fields: dict[str, Any] = {"packs": packs, "share": ceil_div(packs, WORKERS), "rest": rest}
        in_place = any(operand.kind == "output" for operand in operands)
        for index, (out, dtype) in enumerate(zip(outs, self.results, strict=True)):
            field = InOut if in_place and not index else Output
            fields[_out(index)] = field(out, align=self._alignment(dtype))
        for index, (kind, dtype, data) in enumerate(operands):
            if kind == "value":
                fields[f"in{index}"] = bits(data)
            elif kind != "output":
                align = self._alignment(dtype) if kind == "vector" else dtype.itemsize
                fields[f"in{index}"] = Input(data, align=align)

        def body(state: State) -> None:
            first, own = worker_share(state, "packs")
            self._loop(state, operands, first * self.lanes, "share", own, self.lanes)
            if np.any(rest):
                with t.when(worker() == WORKERS - 1):
                    self._loop(state, operands, state["packs"] * self.lanes, "rest", None, 1)

        return compiled_vertex(name, body, fields, target)

    def _alignment(self, dtype: DType) -> int:
        return min(max(self.lanes * dtype.itemsize, 4), PACK_BYTES)

    def _loop(
        self,
        state: State,
        operands: Sequence[Operand],
        first: Traced,
        field: str,
        passes: Traced | None,
        lanes: int,
    ) -> None:
        """Traces a loop from element `first`, which takes `lanes` elements in each pass."""
        outs = [state[_out(i)] + first * each.itemsize for i, each in enumerate(self.results)]
        inputs = []  # A scalar is here itself, and anything else by its address.
        for index, (kind, dtype, _) in enumerate(operands):
            if kind in _FIXED:
                at = state[f"in{index}"] if kind == "scalar" else state.address_of(f"in{index}")
                inputs.append(spread(load(dtype, at), lanes))
            elif kind == "output":
                inputs.append(outs[0])
            else:
                inputs.append(state[f"in{index}"] + first * dtype.itemsize)
        with state.repeat(field, passes) as step:
            at = step * lanes
            elements = [
                each if kind in _FIXED else load(dtype, each + at * dtype.itemsize, lanes)
                for each, (kind, dtype, _) in zip(inputs, operands, strict=True)
            ]
            results = results_of(self.function, elements)
            for out, dtype, result in zip(outs, self.results, results, strict=True):
                store(out + at * dtype.itemsize, spread(result, lanes))


def _out(index: int) -> str:
    return f"out{index or ''}"
