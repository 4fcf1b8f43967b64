"""Defines primitives, and `tile_map`, which runs one on every shard."""

from __future__ import annotations

import inspect
import warnings
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ipusim._base.errors import UsageError
from ipusim._base.text import suggestion
from ipusim._library.checks import Checks
from ipusim.graph import Sync
from ipusim.tessellate._array import TileShardedArray, name_tiles, require_arrays
from ipusim.tessellate._calls import call
from ipusim.tessellate._context import Result, ShardContext
from ipusim.tessellate._device import current_device

Rule = Callable[..., Result | tuple[Result, ...]]
Preparer = Callable[[Checks, Sequence[TileShardedArray], dict[str, Any]], dict[str, Any]]
_AnyRule = TypeVar("_AnyRule", bound=Rule)

# Parameters of JAX's primitives that are only hints, and so change nothing here.
_HINTS = frozenset(
    {
        *("precision", "accuracy", "weak_type", "sharding", "out_sharding"),
        *("indices_are_sorted", "unique_indices", "update_jaxpr", "update_consts"),
    }
)


class Primitive:
    """Names what `tile_map` can run. Its rule takes a `ShardContext`, arrays and parameters.

    A repeated call skips the rule, which may therefore depend on nothing else. `prepare` makes the
    parameters from the user's keywords, at every call.
    """

    def __init__(self, name: str, rule: Rule, prepare: Preparer) -> None:
        self.name = name
        self._rule, self._prepare = rule, prepare
        self._reference: Callable[..., Any] | None = None

    def def_impl(self, impl: Callable[..., Any]) -> Callable[..., Any]:
        """Sets the function that `impl` calls, and returns it. `tile_map` never does."""
        self._reference = impl
        return impl

    def impl(self, *args: Any, **kwargs: Any) -> Any:
        """Computes the primitive on the host, by the function that `def_impl` was given."""
        if self._reference is None:
            raise UsageError(f"{self.name} has no function for the host; give one to def_impl")
        return self._reference(*args, **kwargs)

    bind = impl

    def __repr__(self) -> str:
        return self.name


LIBRARY: dict[str, Primitive] = {}
USERS: dict[str, Primitive] = {}
# Where `ipusim.ops` names a primitive differently from JAX.
OTHER_NAMES: dict[str, Primitive] = {}


def primitive(name: str) -> Callable[[_AnyRule], _AnyRule]:
    """Registers a rule in the library."""

    def register(rule: _AnyRule) -> _AnyRule:
        signature = inspect.signature(rule)

        def checked(op: ShardContext, /, *arrays: TileShardedArray, **parameters: Any) -> Any:
            try:
                signature.bind(op, *arrays, **parameters)
            except TypeError as error:
                raise op.error(f"{error}; it takes ({_describe(signature)})") from None
            return rule(op, *arrays, **parameters)

        LIBRARY[name] = Primitive(name, checked, _drop_hints)
        return rule

    return register


def tile_map(primitive: Any, *args: TileShardedArray, **kwargs: Any) -> Any:
    """Runs a primitive on each tile's shards, and gives an array or a tuple of them.

    primitive: a name, or any object with a `.name`.
    tiles: where to run a primitive that has no inputs.
    sync: all tiles wait for each other first.
    Other keywords are the primitive's parameters, or the scalar fields of a vertex.
    """
    tiles, sync = kwargs.pop("tiles", None), kwargs.pop("sync", False)
    if primitive is None:
        return tuple(require_arrays(Checks("tile_map"), args))
    found = _look_up(primitive)
    checks = Checks(f"tile_map({found.name})")
    device = require_arrays(checks, args)[0]._device if args else current_device()
    if tiles is not None:
        tiles = device._check_tiles(tiles, checks.label)
    elif not args:
        raise checks.error("without input arrays, it needs tiles=")
    tiles = tiles or args[0].tiles
    for array in args:
        if array.tiles != tiles:
            raise checks.error(
                f"inconsistent tile mappings, {name_tiles(tiles)} and {name_tiles(array.tiles)};"
                " move an array with tile_gather"
            )
    parameters = found._prepare(checks, args, kwargs)

    def build(op: ShardContext) -> Result | tuple[Result, ...]:
        if sync:
            op.program.add(Sync())
        return found._rule(op, *args, **parameters)

    called = call(
        checks.label, device, tiles, build, args, rule=(found, bool(sync)), parameters=parameters
    )
    for note in called.warnings:
        warnings.warn(note, stacklevel=2)
    return called.results


def _drop_hints(
    checks: Checks, arrays: Sequence[TileShardedArray], keywords: dict[str, Any]
) -> dict[str, Any]:
    return {key: given for key, given in keywords.items() if key not in _HINTS}


def _look_up(given: Any) -> Primitive:
    if isinstance(given, Primitive):
        return given
    name = given if isinstance(given, str) else getattr(given, "name", None)
    if not isinstance(name, str):
        raise UsageError(f"tile_map: a primitive is a name or has a .name, unlike {given!r}")
    known = ChainMap(LIBRARY, USERS, OTHER_NAMES)
    spelled = name.replace("-", "_").removesuffix("_p")  # JAX has "scatter-add"
    if found := known.get(name) or known.get(spelled):
        return found
    advice = suggestion(spelled, known)
    advice += " Otherwise " if advice else "; "
    raise UsageError(
        f"tile_map: there is no primitive {name!r}{advice}make one from your own vertex with"
        " create_ipu_tile_primitive"
    )


def _describe(signature: inspect.Signature) -> str:
    _, *parameters = signature.parameters.values()
    return ", ".join(f"{p.name}=" if p.kind == p.KEYWORD_ONLY else p.name for p in parameters)
