"""Compiles a function of floats for one worker's block of a matrix, to map it or to sum it.

An operand that is the same down the rows, or along the columns, is held and loaded once. So a
statistic of each row meets a parameter of each column without being repeated in memory. The
function works in single precision.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import Input, Output
from ipusim._base.target import Target
from ipusim._library.compiled import State, compiled_vertex, convert, load, spread, store, type_of
from ipusim._library.fused import ElementFunction, results_of
from ipusim._library.kernel import FLOAT32, DType, Vertex
from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.tracing import Local, Traced
from ipusim._toolchain.codegen.types import I32

ROWS, COLUMNS = "rows", "columns"


class BlockBuffer(NamedTuple):
    """Describes an operand or a result, which is row-major over those `axes` that it has.

    An operand without columns may hold several `terms` for each row, which stand for their sum.
    """

    data: Any
    dtype: DType
    axes: frozenset[str]
    terms: int = 1


def block_vertex(
    name: str,
    function: ElementFunction,
    operands: Sequence[BlockBuffer],
    results: Sequence[BlockBuffer],
    shape: tuple[Any, Any],
    target: Target,
) -> Vertex:
    """Returns the worker vertex for a block of this shape.

    The results have the same axes. If they lack one, the function's values are summed along it.
    """
    rows, columns = shape
    lanes = 1 if np.any(columns % 2) else 2
    fields: dict[str, Any] = {ROWS: rows, COLUMNS: columns // lanes}
    for prefix, field, buffers in (("in", Input, operands), ("out", Output, results)):
        for index, each in enumerate(buffers):
            width = lanes if COLUMNS in each.axes else 1 if each.terms % 2 else 2
            fields[f"{prefix}{index}"] = field(each.data, align=width * each.dtype.itemsize)

    def body(state: State) -> None:
        _Loops(state, lanes, operands, results).trace(function)

    return compiled_vertex(name, body, fields, target, kind="worker")


class _Loops:
    """Traces two nested loops, of which the inner one runs along the axis that is summed."""

    def __init__(
        self,
        state: State,
        lanes: int,
        operands: Sequence[BlockBuffer],
        results: Sequence[BlockBuffer],
    ) -> None:
        self._state, self._lanes = state, lanes
        self._operands, self._results = operands, results
        self._outer, self._inner = (ROWS, COLUMNS) if ROWS in results[0].axes else (COLUMNS, ROWS)
        self._sums = self._inner not in results[0].axes

    def trace(self, function: ElementFunction) -> None:
        with self._lines() as line:
            sources = [self._source(i, each, line) for i, each in enumerate(self._operands)]
            outs = [self._addresses(f"out{i}", each, line) for i, each in enumerate(self._results)]
            zero = t.constant(type_of(FLOAT32, self._lanes), 0)
            totals = [Local(zero) for _ in outs] if self._sums else []
            with self._state.repeat(self._inner) as step:
                values = results_of(function, [source(step) for source in sources])
                for index, value in enumerate(values):
                    if self._sums:
                        totals[index].set(totals[index] + value)
                    else:
                        self._store(index, outs[index](step), value)
            for index, total in enumerate(totals):
                self._store(index, outs[index](line), total)

    def _lines(self) -> AbstractContextManager[Traced]:
        """Returns the outer loop. Small blocks are often one line, and then need none."""
        if self._state.is_always(self._outer, 1):
            return nullcontext(t.constant(I32, 0))
        return self._state.repeat(self._outer)

    def _addresses(
        self, field: str, buffer: BlockBuffer, line: Traced
    ) -> Callable[[Traced], Traced]:
        """Returns a function that gives the address for each step along one line."""
        item = buffer.dtype.itemsize * (self._lanes if COLUMNS in buffer.axes else buffer.terms)
        pitch = self._state[COLUMNS] * item if COLUMNS in buffer.axes else item
        strides = {COLUMNS: item, ROWS: pitch}
        start = self._state[field]
        if self._outer in buffer.axes:
            start += line * strides[self._outer]
        if self._inner in buffer.axes:
            return lambda step: start + step * strides[self._inner]
        return lambda step: start

    def _source(self, index: int, operand: BlockBuffer, line: Traced) -> Callable[[Traced], Traced]:
        """Returns a function that gives an operand's value for each step along one line."""
        address = self._addresses(f"in{index}", operand, line)
        if self._inner in operand.axes:
            return lambda step: self._load(operand, address(step))
        fixed = self._load(operand, address(line))
        return lambda step: fixed

    def _load(self, operand: BlockBuffer, address: Traced) -> Traced:
        dtype, terms = operand.dtype, operand.terms
        if COLUMNS in operand.axes:
            return convert(load(dtype, address, self._lanes), FLOAT32)
        width = 1 if terms % 2 else 2
        parts = (load(dtype, address + at * dtype.itemsize, width) for at in range(0, terms, width))
        return _sum_of_lanes(reduce(Traced.__add__, (convert(each, FLOAT32) for each in parts)))

    def _store(self, index: int, address: Traced, value: Traced) -> None:
        result = self._results[index]
        value = spread(value, self._lanes) if COLUMNS in result.axes else _sum_of_lanes(value)
        store(address, convert(value, result.dtype))


def _sum_of_lanes(value: Traced) -> Traced:
    return reduce(Traced.__add__, value.lanes())
