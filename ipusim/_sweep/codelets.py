"""Makes dispatches of a user's own codelet."""

from __future__ import annotations

import inspect
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import Field, Sharded, shards_of, spec_of
from ipusim._base.arguments import check_count, is_integer
from ipusim._base.errors import AssemblyError, UsageError
from ipusim._base.target import find_target
from ipusim._sweep.dispatch import Dispatch, Operation, Outcome
from ipusim._sweep.generate import as_list, check_dispatch_count, combinations
from ipusim._toolchain import Program, as_program
from ipusim._vertex import run
from ipusim._vertex.compare import differences, flatten_rows
from ipusim._vertex.device import Source

State = Mapping[str, Any]

# The sweep sets these itself, or has no place for what they produce.
_NOT_FOR_USERS = ("program", "state", "threads", "echo", "trace", "profile")


class CodeletTask(NamedTuple):
    program: Program
    state: dict[str, Any]
    keywords: dict[str, Any]
    expected: dict[str, np.ndarray] | None
    rtol: float
    atol: float

    def run(self, threads: int) -> Outcome:
        with warnings.catch_warnings(action="ignore"):  # they are among the result's notes
            result = run(
                self.program, state=self.state, threads=threads, echo=False, **self.keywords
            )
        found = None
        if self.expected is not None:
            found = differences(
                flatten_rows({name: result[name] for name in result}),
                self.expected,
                rtol=self.rtol,
                atol=self.atol,
                tile_axis=self.keywords.get("tiles") is not None,
            )
        return Outcome.of_run(int(np.max(result.cycles)), found, "\n".join(result.notes))


def codelet(
    program: Source,
    state: Callable[[Any], State],
    sizes: Iterable[Any],
    *,
    expect: Callable[[dict[str, Any]], State] | None = None,
    flops: Callable[[Any], float] | None = None,
    defines: Mapping[str, Any] | None = None,
    include: Iterable[str | Path] = (),
    name: str | None = None,
    configuration: str | None = None,
    rtol: float = 0.0,
    atol: float = 0.0,
    **keywords: Any,
) -> list[Dispatch]:
    """Makes the dispatches that run `state(size)`, for each size and combination of `defines`.

    sizes: integers, or tuples of them.
    expect: from the fields before the run, as plain arrays, to some of the fields after it.
    flops: from a size to the floating-point operations of one tile.
    defines: macros. One with a list of values is a tuning parameter.
    name: of the operation; by default the entry, or the first file's.
    configuration: tells these dispatches from others of the same name.

    The other keywords are those of `ipusim.run`. The sources are read now. The three functions are
    called in this process, so they need not be picklable.
    """
    _check_arguments({"state": state, "expect": expect, "flops": flops}, rtol, atol, keywords)
    if isinstance(keywords.get("float_mode"), set | frozenset):
        keywords["float_mode"] = sorted(keywords["float_mode"])  # a set's order varies by process
    labelled = {_size_label(size): size for size in as_list(sizes, "sizes")}
    macros = _configurations(defines, configuration)
    check_dispatch_count(len(labelled) * len(macros))
    if isinstance(program, Program) and (defines or include):
        raise UsageError("a Program is already assembled; pass its path to use defines or include")
    programs: dict[str, Program | AssemblyError] = {}
    for label, values in macros.items():
        try:
            programs[label] = as_program(
                program, keywords.get("target"), include=include, defines=values
            )
        except AssemblyError as error:
            programs[label] = error
    assembled = [one for one in programs.values() if isinstance(one, Program)]
    target = find_target(keywords.get("target") or (assembled[0].target if assembled else "ipu2"))
    tiles = keywords.get("tiles")
    tiles = 1 if tiles is None else check_count(tiles, "tiles", 1, target.tiles)
    kind = _text(name or keywords.get("entry") or _default_name(program), "name")
    cases = _Cases(labelled, state, expect)

    def make_task(built: Program | AssemblyError, size_label: str, verify: bool) -> CodeletTask:
        if isinstance(built, AssemblyError):
            raise built
        fields, expected = cases.get(size_label, verify)
        return CodeletTask(built, fields, keywords, expected, float(rtol), float(atol))

    dispatches = []
    for size_label, size in labelled.items():
        work = None if flops is None else _amount(flops(size), f"flops({size!r})") * tiles
        columns = (None, None, int(size) if is_integer(size) else None, None)
        operation = Operation(f"{kind}_{size_label}", kind, target, tiles, work, None, columns)
        dispatches += [
            Dispatch(operation, label, partial(make_task, built, size_label))
            for label, built in programs.items()
        ]
    return dispatches


class _Cases:
    """Makes a size's data when its turn comes, once for all of its configurations."""

    def __init__(
        self,
        sizes: Mapping[str, Any],
        state: Callable[[Any], State],
        expect: Callable[[dict[str, Any]], State] | None,
    ) -> None:
        self._sizes, self._state, self._expect = sizes, state, expect
        self._latest: dict[tuple[str, bool], Any] = {}

    def get(self, label: str, verify: bool) -> Any:
        """Returns the state for a size, and the expected fields or None."""
        if (label, verify) not in self._latest:
            fields, expected = _mapping(self._state(self._sizes[label]), "state"), None
            if verify and self._expect:
                plain = {name: _unwrapped(value) for name, value in fields.items()}
                wanted = _mapping(self._expect(plain), "expect")
                if not wanted:
                    raise UsageError("expect returned no fields, so nothing would be verified")
                expected = flatten_rows({name: _rows_or_array(v) for name, v in wanted.items()})
            self._latest = {(label, verify): (fields, expected)}
        return self._latest[label, verify]


def _unwrapped(value: Any) -> Any:
    """Returns a field's plain value as a copy, because `expect` may compute in place."""
    if isinstance(value, Field):
        return _unwrapped(spec_of(value).value)
    if isinstance(value, Sharded):
        return shards_of(value).copy()
    if isinstance(value, list | tuple):
        return list(map(_unwrapped, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _rows_or_array(value: Any) -> Any:
    is_rows = isinstance(value, list) and all(isinstance(row, np.ndarray) for row in value)
    return value if is_rows and value else np.asarray(value)


def _mapping(returned: Any, function: str) -> dict[str, Any]:
    if not isinstance(returned, Mapping):
        raise UsageError(f"{function} must return a dict of fields, not {type(returned).__name__}")
    return dict(returned)


def _check_arguments(
    functions: Mapping[str, Any], rtol: Any, atol: Any, keywords: Iterable[str]
) -> None:
    for what, function in functions.items():
        if not callable(function) and (function is not None or what == "state"):
            raise UsageError(f"{what} must be a function, not {type(function).__name__}")
    _amount(rtol, "rtol")
    _amount(atol, "atol")
    known = [name for name in inspect.signature(run).parameters if name not in _NOT_FOR_USERS]
    if unknown := [name for name in keywords if name not in known]:
        raise UsageError(f"a sweep cannot pass on {unknown[0]}=; it takes {', '.join(known)}")


def _amount(given: Any, what: str) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) < math.inf:
        raise UsageError(f"{what} must be a number that is not negative, not {given!r}")
    return float(given)


def _configurations(defines: Any, prefix: str | None) -> dict[str, dict[str, Any]]:
    """Maps the name of each configuration to its macros."""
    if defines is not None and not isinstance(defines, Mapping):
        raise UsageError('defines= takes a dict, such as {"UNROLL": [1, 2, 4]}')
    choices = {macro: as_list(values, str(macro)) for macro, values in (defines or {}).items()}
    found = {}
    for values in combinations(list(choices.values())):
        macros = dict(zip(choices, values, strict=True))
        words = [] if prefix is None else [_text(prefix, "configuration")]
        words += [f"{macro}_{value}" for macro, value in macros.items()]
        found[_text("_".join(words) or "default", "a macro")] = macros
    return found


def _size_label(size: Any) -> str:
    parts = size if isinstance(size, tuple | list) and size else [size]
    if not all(is_integer(part) and part >= 0 for part in parts):
        raise UsageError(f"a size is an integer that is not negative, or a tuple, not {size!r}")
    return "x".join(map(str, parts))


def _default_name(program: Any) -> str:
    first = program[0] if isinstance(program, list | tuple) else program
    if isinstance(first, Program):
        return first.functions[0] if len(first.functions) == 1 else "codelet"
    return re.sub(r"\s", "_", Path(str(first)).stem)


def _text(given: Any, what: str) -> str:
    if not isinstance(given, str) or not given.strip() or not given.isprintable():
        raise UsageError(f"{what} must be one line of printable text, not {given!r}")
    return unicodedata.normalize("NFC", given.strip())
