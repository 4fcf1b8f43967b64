"""Compiles kernels that are written in Python, on the back end's traced values."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ipusim._abi.fields import Field
from ipusim._base.target import Target
from ipusim._library.kernel import (
    BOOL,
    FLOAT16,
    FLOAT32,
    PACK_BYTES,
    DType,
    Vertex,
    entry_name,
    word,
)
from ipusim._toolchain import CODELET_PREFIX, Program, assemble
from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.ir import VOLATILE, Function
from ipusim._toolchain.codegen.tracing import Traced
from ipusim._toolchain.codegen.types import F16, F32, I1, I8, I32, Type, integer, vector

_WSR, _WORKER_MASK = 1, 7
_PROGRAMS: dict[tuple[str, Target], Program] = {}


class State:
    """Gives a traced kernel the fields of its vertex, each of which is one word."""

    def __init__(self, fields: dict[str, Any], target: Target) -> None:
        self._fields, self._most_repeats = fields, (1 << target.repeat_bits) - 1

    def __getitem__(self, name: str) -> Traced:
        """Loads a field. Loading it again where it is needed saves a register."""
        return t.load(I32, self.address_of(name))

    def address_of(self, name: str) -> Traced:
        """Returns where a field lies."""
        return t.emit("ipu.vertex_base", I32) + 4 * list(self._fields).index(name)

    def is_always(self, name: str, number: int) -> bool:
        """Returns whether a field holds this number in every vertex."""
        return bool(np.all(self._fields[name] == number))

    @contextmanager
    def repeat(self, name: str, count: Traced | None = None) -> Iterator[Traced]:
        """Repeats its body as often as a field says, or `count` times, which is no more."""
        count = self[name] if count is None else count
        if np.max(self._fields[name]) <= self._most_repeats:
            count &= self._most_repeats  # This tells the compiler that a `rpt` will do.
        with t.repeat(count) as index:
            yield index


def compiled_vertex(
    name: str,
    body: Callable[[State], None],
    fields: dict[str, Any],
    target: Target,
    kind: str = "multi",
) -> Vertex:
    """Returns the vertex that does what `body` traces. A field is a buffer or an integer."""
    state = {key: v if isinstance(v, Field) else word(v) for key, v in fields.items()}
    function = t.trace("", [], lambda: body(State(state, target)))
    entry = function.name = CODELET_PREFIX + entry_name(name, _digest(function))
    if (entry, target) not in _PROGRAMS:
        _PROGRAMS.setdefault((entry, target), _compile(function, target))
    return Vertex(_PROGRAMS[entry, target], entry, state, kind=kind)


def _digest(function: Function) -> str:
    """Names a variant by its code, including what the printed form leaves out."""
    details = [(each.align, [v.type for v in each.args]) for each in function.instructions()]
    return hashlib.sha256(f"{function}{details}".encode()).hexdigest()[:12]


def _compile(function: Function, target: Target) -> Program:
    # The back end takes longer to load than a small graph takes to run.
    from ipusim._toolchain.codegen.cfg import normalise
    from ipusim._toolchain.codegen.machine.emit import AssemblyWriter
    from ipusim._toolchain.codegen.pipeline import compile_function
    from ipusim._toolchain.codegen.simplify import hoist_invariants

    # The compiler leaves floats in their loops for fear of traps, which our kernels do not mind.
    hoist_invariants(normalise(function))
    writer = AssemblyWriter()
    writer.function(compile_function(function, target))
    return assemble(text=writer.text(), target=target)


def worker() -> Traced:
    """Returns the number of the worker, from 0 to 5."""
    status = t.builder().append("ipu.get", [I32], [t.constant(I32, _WSR).value], flags=VOLATILE)
    return Traced(status.result) & _WORKER_MASK


def worker_share(state: State, total: str) -> tuple[Traced, Traced]:
    """Returns the first of a worker's items and their count, which is at most the field `share`."""
    share = state["share"]
    first = worker() * share
    return first, t.minimum(t.maximum(state[total] - first, 0), share)


def type_of(dtype: DType, lanes: int = 1) -> Type:
    """Returns the type of some elements in registers. A Boolean has one bit there."""
    lane = {FLOAT16: F16, FLOAT32: F32, BOOL: I1}.get(dtype) or integer(8 * dtype.itemsize)
    return lane if lanes == 1 else vector(lanes, lane)


def dtype_of(value: Traced) -> DType:
    """Returns the dtype of a value's lanes."""
    lane = value.type.scalar
    if lane is I1:
        return BOOL
    kind = "f" if value.is_float else "i" if value.is_signed else "u"
    return np.dtype(f"{kind}{lane.size}")


def constant(scalar: np.generic) -> Traced:
    """Returns a NumPy scalar as a traced value."""
    number: Any = scalar.item()
    return Traced(t.constant(type_of(scalar.dtype), number).value, scalar.dtype.kind != "u")


def convert(value: Traced, dtype: DType) -> Traced:
    """Converts each lane as `ops.cast` does."""
    if dtype == BOOL:
        return value if dtype_of(value) == BOOL else value != 0
    return value.to(type_of(dtype), signed=dtype.kind != "u")


def spread(value: Traced, lanes: int) -> Traced:
    """Returns a vector as it is, and a scalar in each of the lanes."""
    return value if value.type.count == lanes else t.from_lanes([value] * lanes)


def load(dtype: DType, address: Traced, lanes: int = 1) -> Traced:
    """Loads neighbouring elements, which are aligned to their whole size, or to 8 bytes."""
    if dtype == BOOL:
        return load(np.dtype(np.uint8), address, lanes) != 0
    loaded = t.load(type_of(dtype, lanes), address, min(lanes * dtype.itemsize, PACK_BYTES))
    return loaded.unsigned if dtype.kind == "u" else loaded


def store(address: Traced, value: Traced) -> None:
    """Stores a value. Less than a word is merged into its word, which no other worker may write."""
    if value.type.scalar is I1:
        value = value.to(I8)
    if value.type.size >= 4:
        t.store(address, value, min(value.type.size, PACK_BYTES))
        return
    whole, shift = address & -4, (address & 3) << 3
    mask = t.constant(I32, value.type.ones) << shift
    if value.type is F16:
        bits = spread(value, 2).view(I32) & mask
    else:
        bits = value.view(integer(value.type.bits)).unsigned.to(I32) << shift
    t.store(whole, t.load(I32, whole) & ~mask | bits)
