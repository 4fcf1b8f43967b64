"""Runs a vertex's C++ and its assembly on the same state, and finds where they differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.binding import bind
from ipusim._abi.classes import VertexClass
from ipusim._abi.fields import Field, InOut, Output, Sharded, from_spec, shards_of, spec_of
from ipusim._base.errors import TileError
from ipusim._base.fp8 import is_float
from ipusim._host.modes import random_words
from ipusim._toolchain import Program
from ipusim._vertex.compare import close, flatten_rows
from ipusim._vertex.device import run
from ipusim._vertex.result import Result


class Difference(NamedTuple):
    """Gives the first element of a field that differs, and how many do."""

    field: str
    element: str  # "x[5]"; in row 2, "x[2][5]"; of a struct's member, "x.count[5]"
    cpp: np.generic
    assembly: np.generic
    differing: int
    size: int
    unwritten_by: str  # "C++" or "assembly", if that one left this element of an Output alone

    def __str__(self) -> str:
        text = (
            f"{self.field} differs in {self.differing:,} of {self.size:,} values; the first is"
            f" {self.element}: the C++ gives {self.cpp!s}, the assembly {self.assembly!s}"
        )
        return f"{text} (the {self.unwritten_by} did not write it)" if self.unwritten_by else text


class Trial(NamedTuple):
    """Holds the outcome for one state. On several tiles, the cycles are the slowest one's."""

    cpp_cycles: int
    assembly_cycles: int
    differences: list[Difference]


def run_trial(
    cpp: Program,
    assembly: Program,
    vertex: VertexClass,
    state: Mapping[str, Any],
    *,
    rtol: float,
    atol: float,
    seed: int,
    **keywords: Any,
) -> Trial:
    """Runs both programs, and compares every field. The other keywords are those of `run`.

    The tolerances are for floats. Raises TileError if either program faults.
    """
    bound, state = bind(vertex, "worker", state).state, dict(state)
    # The two programs' buffers lie at different addresses, so a `fill` would not start the
    # Outputs alike. What a vertex leaves unwritten must be equal, and must not pass for a result.
    starts = {}
    for index, (name, field) in enumerate(bound.items()):
        if isinstance(field, Output) and not isinstance(spec_of(field).value, str):
            noise = _noise_like(spec_of(field).value, seed ^ index + 1 << 40)
            # Each program binds the state anew, since a macro may give it another class.
            options = spec_of(state[name] if isinstance(state[name], Field) else InOut(noise))
            state[name] = from_spec(InOut, options._replace(value=noise, reads=True))
            starts[name] = _unsharded(noise)
    wanted = _run("C++", cpp, vertex, state, seed=seed, **keywords)
    got = _run("assembly", assembly, vertex, state, seed=seed, **keywords)
    found = (
        _compare(name, wanted[name], got[name], starts.get(name), rtol, atol) for name in wanted
    )
    return Trial(int(np.max(wanted.cycles)), int(np.max(got.cycles)), list(filter(None, found)))


def _run(form: str, program: Program, vertex: VertexClass, state: Any, **keywords: Any) -> Result:
    try:
        return run(program, vertex.symbol, state, **keywords)
    except TileError as error:
        error.args = (f"{error}\n  in the {form} of {vertex.name}, with seed {keywords['seed']}",)
        raise


def _noise_like(value: Any, seed: int) -> Any:
    """Returns random data in the form of an array, its shards or a list of rows."""
    if isinstance(value, list):
        return [_noise_like(row, seed + index) for index, row in enumerate(value)]
    if isinstance(value, Sharded):
        return Sharded(_noise_like(shards_of(value), seed))
    noise = random_words(seed % (1 << 64), value.nbytes // 4 + 1).view(np.uint8)[: value.nbytes]
    return (noise & 1 if value.dtype == bool else noise).view(value.dtype).reshape(value.shape)


def _unsharded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unsharded, value))
    return shards_of(value) if isinstance(value, Sharded) else value


def _parts(field: str, value: Any) -> dict[str, np.ndarray]:
    """Splits a field into its rows, and structs into their members, which leaves out padding."""
    rows = flatten_rows({field: value})
    return dict(member for name, array in rows.items() for member in _members(name, array))


def _members(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if not array.dtype.names:
        yield name, array
    for member in array.dtype.names or ():
        yield from _members(f"{name}.{member}", array[member])


def _compare(
    field: str, cpp: Any, assembly: Any, start: Any, rtol: float, atol: float
) -> Difference | None:
    """Compares a field's two outcomes. `start` is what an Output held before, or else None."""
    wanted, got = _parts(field, cpp), _parts(field, assembly)
    wrong = {}
    for name, array in wanted.items():
        tolerances = (rtol, atol) if is_float(array.dtype) else (0.0, 0.0)
        wrong[name] = ~close(name, got[name], array, *tolerances)
    name = next((name for name, flags in wrong.items() if flags.any()), "")
    if not name:
        return None
    index = tuple(map(int, np.unravel_index(wrong[name].argmax(), wrong[name].shape)))
    values = wanted[name][index], got[name][index]
    unwritten_by = ""
    # A byte is too likely to be written with the value that it had.
    if start is not None and values[0].itemsize > 1:
        before = np.broadcast_to(_parts(field, start)[name], wrong[name].shape)[index]
        forms = {values[0].tobytes(): "C++", values[1].tobytes(): "assembly"}
        unwritten_by = forms.get(before.tobytes(), "")
    return Difference(
        field,
        f"{name}{list(index) if index else ''}",
        *values,
        differing=sum(int(flags.sum()) for flags in wrong.values()),
        size=sum(flags.size for flags in wrong.values()),
        unwritten_by=unwritten_by,
    )
