"""Makes primitives that run a user's own vertex."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ipusim._abi.contexts import KINDS
from ipusim._abi.fields import InOut, Input, Output
from ipusim._base.arguments import is_integer
from ipusim._base.target import Target
from ipusim._graph.ir.codelets import class_of
from ipusim._graph.ir.graph import contents_of
from ipusim._library.checks import Checks
from ipusim._library.kernel import Vertex
from ipusim._toolchain import Program, as_program, find_class
from ipusim.tessellate._array import ShapedArray, TileShardedArray, host_array
from ipusim.tessellate._context import ShardContext
from ipusim.tessellate._fields import Pointers, bound_state, constant, described_state, separate
from ipusim.tessellate._primitive import USERS, Primitive

Fields = Sequence[str] | Mapping[str, Any] | None

_CPP_TYPES = {
    "float16": "half",
    "float32": "float",
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
}


class _ExtraFields(NamedTuple):
    """Lists a vertex's arrays other than its inputs. All but the constants are `ShapedArray`s."""

    outputs: Mapping[str, Any]
    constants: Mapping[str, Any]
    temps: Mapping[str, Any]


Planner = Callable[[list[ShapedArray], dict[str, Any]], _ExtraFields]


def create_ipu_tile_primitive(
    pname: str,
    vname: str,
    inputs: Sequence[str],
    outputs: Mapping[str, Any],
    constants: Mapping[str, Callable[..., Any]] | None = None,
    tmp_space: Any = None,
    gp_filename: Any = None,
    perf_estimate: int = 0,
    *,
    fields: Fields = None,
    kind: str = "worker",
) -> Primitive:
    """Returns a primitive that runs the vertex `vname`, in which "{x}" stands for the type of input
    x.

    outputs: for each name, the index of the input whose shape it takes, or a `ShapedArray`.
        One that is also an input is changed in place.
    constants: for each name, a function of (input shapes, output shapes, keywords).
    tmp_space: like an output, for a scratch field named "tmp".
    gp_filename: C++, assembly, an object, a list of them, or an assembled program.
    perf_estimate: ignored, since the cycles come from running the vertex.
    fields: the names in the vertex state, in order; or a dict that also gives each a dtype, a
        layout, a dict of the options of `ipusim.Input`, or None. By default: inputs, constants,
        outputs, scratch and then the keywords of `tile_map`.
    kind: "worker", "multi" or "supervisor", as in `ipusim.run`.

    A vertex that C++ declares needs neither `fields` nor `kind`.
    """
    checks = Checks("create_ipu_tile_primitive")
    names = _names(checks, inputs, "inputs")
    shapes, makers = _named(checks, outputs, "outputs"), _named(checks, constants, "constants")
    scratch = {} if tmp_space is None else {"tmp": tmp_space}
    for name, given in (shapes | scratch).items():
        if not is_integer(given):
            _shaped(checks, name, given)
        elif not 0 <= given < len(names):
            raise checks.error(f"{name!r} takes the shape of input {given}, of {len(names)} inputs")

    def plan(avals: list[ShapedArray], keywords: dict[str, Any]) -> _ExtraFields:
        results, temps = (
            {name: avals[given] if is_integer(given) else given for name, given in group.items()}
            for group in (shapes, scratch)
        )
        arguments = avals, tuple(results.values()), keywords
        values = {name: f(*arguments) if callable(f) else f for name, f in makers.items()}
        return _ExtraFields(results, values, temps)

    return _register(
        checks, pname, _VertexRule(checks, vname, names, plan, gp_filename, fields, kind)
    )


def declare_ipu_tile_primitive(
    vname: str, gp_filename: Any = None, *, fields: Fields = None, kind: str = "worker"
) -> Callable[[Callable[..., Any]], Primitive]:
    """Turns a function `NAME_p` into the primitive NAME. See `create_ipu_tile_primitive`.

    Its parameters are the vertex's inputs, and it gets a `ShapedArray` for each. It returns
    `(outputs, constants, temps, perf_estimate)`; the first three are dicts by field name.
    """
    checks = Checks("declare_ipu_tile_primitive")
    if not isinstance(vname, str):
        raise checks.error(f"it needs the vertex's name, not {vname!r}")

    def declare(function: Callable[..., Any]) -> Primitive:
        name = getattr(function, "__name__", "")
        if not callable(function) or not name.endswith("_p"):
            raise checks.error(f"the function's name must end in _p, unlike {name or function!r}")

        def plan(avals: list[ShapedArray], keywords: dict[str, Any]) -> _ExtraFields:
            returned, here = function(*avals), Checks(name)
            if not isinstance(returned, tuple | list) or len(returned) != 4:
                raise here.error("it must return (outputs, constants, temps, perf_estimate)")
            groups = zip(returned, _ExtraFields._fields, strict=False)
            return _ExtraFields(*(_named(here, group, what) for group, what in groups))

        inputs = list(inspect.signature(function).parameters)
        vertex = _VertexRule(checks, vname, inputs, plan, gp_filename, fields, kind)
        return _register(checks, name.removesuffix("_p"), vertex)

    return declare


class _VertexRule:
    """Connects and runs the vertex of a user's primitive."""

    def __init__(
        self,
        checks: Checks,
        name: str,
        inputs: list[str],
        plan: Planner,
        source: Any,
        fields: Fields,
        kind: str,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise checks.error(f"vname must be the name of a vertex, not {name!r}")
        if not isinstance(kind, str) or kind not in KINDS:
            raise checks.error(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        self._name, self._inputs, self._plan, self._kind = name, inputs, plan, kind
        if source is None:
            source = []
        listed = source if isinstance(source, list | tuple) else [source]
        self._sources = [_source(checks, each) for each in listed]
        self._programs: dict[Target, Program] = {}
        self._fields: dict[str, Any] | None = None
        if isinstance(fields, Mapping):
            self._fields = _named(checks, fields, "fields")
        elif fields is not None:
            self._fields = dict.fromkeys(_names(checks, fields, "fields"))

    def prepare(
        self, checks: Checks, arrays: Sequence[TileShardedArray], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        """Calls the user's functions, which may answer differently each time."""
        if len(arrays) != len(self._inputs):
            names = ", ".join(self._inputs)
            raise checks.error(f"it takes the arrays ({names}), not {len(arrays)}")
        extra = self._plan([array.tile_aval for array in arrays], dict(keywords))
        inputs = dict(zip(self._inputs, arrays, strict=True))
        if arrays:
            device = arrays[0]._device
            if vertex := find_class(self._program(checks, device._target), self._entry(inputs)):
                with device._lock:
                    separate(vertex, inputs)
        return {"extra": extra, "keywords": keywords}

    def __call__(
        self,
        op: ShardContext,
        /,
        *arrays: TileShardedArray,
        extra: _ExtraFields,
        keywords: dict[str, Any],
    ) -> Any:
        inputs = dict(zip(self._inputs, arrays, strict=True))
        contents_of(op.graph).codelets.append(self._program(op, op.target))
        fresh = [name for name in extra.outputs if name not in inputs]
        names = [*inputs, *extra.constants, *fresh, *extra.temps]
        given = _names(op, [*names, *keywords], "the fields")
        pointers = _connect(op, inputs, extra)
        entry = self._entry(inputs)
        # A keyword that is no field may be meant for the functions that make constants.
        if vertex := class_of(contents_of(op.graph), entry):
            declared = {field.name for field in vertex.fields}
            values = {n: v for n, v in keywords.items() if n in declared or not extra.constants}
            values |= {name: _plain(op, v) for name, v in extra.constants.items()}
            kind, state = bound_state(op, vertex, self._kind, pointers, values, self._fields or {})
        else:
            fields = self._order(op, given, names if extra.constants else given)
            pointers |= {
                n: (Input, constant(op, host_array(op, v))) for n, v in extra.constants.items()
            }
            kind, state = self._kind, described_state(op, fields, pointers, keywords)
        op.map_vertex(Vertex(None, entry, state, kind=kind))
        results = tuple(pointers[name][1] for name in extra.outputs)
        return results[0] if len(results) == 1 else results

    def _entry(self, inputs: Mapping[str, TileShardedArray]) -> str:
        entry = self._name
        for name, array in inputs.items():
            entry = entry.replace(f"{{{name}}}", _CPP_TYPES[array.dtype.name])
        return entry

    def _program(self, checks: Checks, target: Target) -> Program:
        if not self._sources:
            raise checks.error(f"Poplar's vertices are not here; give {self._name} in gp_filename=")
        if target not in self._programs:
            self._programs.setdefault(target, as_program(self._sources, target.name))
        return self._programs[target]

    def _order(self, op: ShardContext, given: list[str], needed: list[str]) -> dict[str, Any]:
        if self._fields is None:
            return dict.fromkeys(given)
        if missing := [name for name in self._fields if name not in given]:
            raise op.error(f"the field {missing[0]!r} has no value; pass {missing[0]}=")
        if unplaced := [name for name in needed if name not in self._fields]:
            raise op.error(f"{unplaced[0]!r} is not among the fields: {', '.join(self._fields)}")
        return self._fields


def _connect(
    op: ShardContext, inputs: dict[str, TileShardedArray], extra: _ExtraFields
) -> Pointers:
    pointers: Pointers = {}
    for name, given in {**extra.outputs, **extra.temps}.items():
        aval = _shaped(op, name, given)
        if name not in inputs:
            pointers[name] = Output, op.new(aval.dtype, aval.shape)
        elif aval == inputs[name].tile_aval:
            pointers[name] = InOut, op.overwrite(inputs[name])
        else:
            raise op.error(f"{name!r} changes in place, so it must stay {inputs[name].tile_aval}")
    pointers |= {n: (Input, op.tensor(array)) for n, array in inputs.items() if n not in pointers}
    return pointers


def _plain(op: ShardContext, values: Any) -> Any:
    """Narrows an array as tiles need. Python's numbers and lists take the class's type later."""
    return host_array(op, values) if hasattr(values, "dtype") else values


def _register(checks: Checks, name: str, vertex: _VertexRule) -> Primitive:
    if not isinstance(name, str) or not name:
        raise checks.error(f"pname must be a name, not {name!r}")
    USERS[name] = Primitive(name, vertex, vertex.prepare)
    return USERS[name]


def _source(checks: Checks, given: Any) -> Program | Path:
    if isinstance(given, Program):
        return given
    if not isinstance(given, str | os.PathLike):
        raise checks.error(f"gp_filename takes paths and assembled programs, not {given!r}")
    return Path(given).absolute()


def _names(checks: Checks, names: Any, what: str) -> list[str]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise checks.error(f"{what} must be a list of names, not {names!r}")
    if twice := [name for name in names if names.count(name) > 1]:
        raise checks.error(f"{what} have the name {twice[0]!r} twice")
    return list(names)


def _named(checks: Checks, given: Any, what: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise checks.error(f"{what} must be a dict by field name, not {given!r}")
    return dict(given)


def _shaped(checks: Checks, name: str, given: Any) -> ShapedArray:
    if not hasattr(given, "shape") or not hasattr(given, "dtype"):
        raise checks.error(f"{name!r} needs a shape and a dtype, as in ShapedArray; not {given!r}")
    return ShapedArray(given.shape, given.dtype)
