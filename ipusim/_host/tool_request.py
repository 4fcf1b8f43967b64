"""Checks the keywords that turn on the sanitizer, the line profile and the trace."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_names, is_integer
from ipusim._base.errors import UsageError
from ipusim._base.files import check_output

TracePath = bool | str | os.PathLike[str] | None

_NEVER = 1 << 62


class ToolRequest(NamedTuple):
    """Lists the tools that a user has asked for. With none, only calls are recorded."""

    sanitize: bool = False
    profile: bool = False
    traced_tiles: tuple[int, ...] = ()
    traced_cycles: tuple[int, int] = (0, 0)
    trace_path: str | None = None
    ignore: tuple[str, ...] = ()  # what the sanitizer lets pass


def read_request(
    count: int,
    *,
    sanitize: Any = False,
    ignore: Any = (),
    profile: Any = False,
    trace: Any = None,
    trace_tiles: Any = None,
    trace_cycles: Any = None,
) -> ToolRequest | None:
    """Returns the tools that the keywords of a run on `count` tiles ask for, or None for none."""
    for name, switch in (("sanitize", sanitize), ("profile", profile)):
        if not (switch is None or isinstance(switch, int | np.bool_)):
            raise UsageError(f"{name} must be True or False, not {switch!r}")
    request = ToolRequest(bool(sanitize), bool(profile), ignore=check_names(ignore, "ignore"))
    if trace is None or trace is False:
        if trace_tiles is not None or trace_cycles is not None:
            raise UsageError("a choice of tiles or cycles to trace needs a trace")
        return request if sanitize or profile else None
    tiles, cycles = _traced_tiles(trace_tiles, count), _traced_cycles(trace_cycles)
    return request._replace(traced_tiles=tiles, traced_cycles=cycles, trace_path=_trace_path(trace))


def _trace_path(trace: Any) -> str | None:
    if trace is True:
        return None
    path = os.fspath(trace) if isinstance(trace, str | os.PathLike) else None
    if not path or not isinstance(path, str) or "\0" in path:
        raise UsageError(f"trace must be True or the path of a file, not {trace!r}")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        problem = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise UsageError(f"cannot write {path}: {problem}")
    check_output(path)
    return path


def _traced_tiles(given: Any, count: int) -> tuple[int, ...]:
    if given is None:
        return (0,)
    tiles = (given,) if is_integer(given) else given
    is_list = isinstance(tiles, list | tuple | range | set) or np.ndim(tiles) == 1
    if not is_list or not len(tiles) or not all(is_integer(t) and 0 <= t < count for t in tiles):
        raise UsageError(f"the tiles to trace must be from 0 to {count - 1}, not {given!r}")
    return tuple(map(int, tiles))


def _traced_cycles(given: Any) -> tuple[int, int]:
    if given is None:
        return 0, _NEVER
    is_span = isinstance(given, range | slice) and given.step in (None, 1)
    pair = (given.start, given.stop) if is_span else given
    if isinstance(pair, list | tuple) and len(pair) == 2:
        start, stop = 0 if pair[0] is None else pair[0], _NEVER if pair[1] is None else pair[1]
        if is_integer(start) and is_integer(stop) and 0 <= start < stop:
            return min(int(start), _NEVER), min(int(stop), _NEVER)
    raise UsageError(f"the cycles to trace must be (start, stop) with start < stop, not {given!r}")
