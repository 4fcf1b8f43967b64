"""Builds a vertex state from command-line flags."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.binding import WRAPPERS, field_named
from ipusim._abi.classes import VertexField
from ipusim._abi.fields import Field, Input, Output, sharded
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._cli.arrays import load_array, load_arrays
from ipusim._host.modes import check_seed, random_words
from ipusim._toolchain import Program, find_class, find_entry, target_of

HELP = """\
Fields take the order of their flags, after those of --state. VALUE is one of:
  x.npy  data.npz:x         an array from a file
  u32:256  f16:2.5          a scalar, stored by value (with --in or --out: a pointer to it)
  f16[256]  f32[4,16]       zeros; add :ones, :arange, :random, one value or a value for each
  @other                    a pointer to the buffer of another field
then any of these options, each after a comma:
  layout=span  align=16  interleaved  apart=OTHER  address=0x60000
  sharded                   the first axis is the tile
  rows  rows=3/5/2          a list: the array's rows, or pieces of those lengths
Types: f16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool. With --sizes, N, N/4 or N/4-1 may stand
for a length or an integer.
Where C++ declares the vertex, fields come in any order and need no type, direction or layout:
  -f factor=3  -f x=[256]:random  -f taps=1,2,1
"""

_TYPES = {f"{kind}{bits}": f"<{kind}{bits // 8}" for kind in "iuf" for bits in (8, 16, 32, 64)}
_TYPES = {name: code for name, code in _TYPES.items() if name != "f8"} | {"bool": "?"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()} | {"half": "<f2", "float": "<f4"}
_OPTION = r",\s*(?=(?:interleaved|sharded|rows)\s*(?:,|$)|[a-z_]+=)"
_LITERAL = r"(\w+)(?:\[([^\]]*)\])?(?::(.+))?"
_LARGEST_LITERAL = 1 << 30
_MOST_ROWS = 65_535


def add_state_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("vertex state", HELP)
    group.add_argument("--state", metavar="FILE.npz", help="fields in the file's order")
    for flags, direction, meaning in (
        (("-f", "--field"), None, "a scalar, or an array that is read and written"),
        (("--in",), Input, "an array that is only read"),
        (("--out",), Output, "an array that is only written"),
    ):
        group.add_argument(
            *flags,
            dest="fields",
            action="append",
            default=[],
            type=lambda text, direction=direction: (direction, text),  # type: ignore[misc]
            metavar="NAME=VALUE",
            help=meaning,
        )
    group.add_argument(
        "--sharded",
        action="append",
        default=[],
        metavar="NAME[,NAME]",
        help="fields whose first axis is the tile",
    )


class _Defaults(NamedTuple):
    """Holds what a field's value may leave unsaid."""

    size: int | None = None  # the value of N
    seed: int = 0
    content: str = "zeros"
    dtype: np.dtype | None = None
    # These let an array be refused before it is made.
    room: int = 0  # a tile's bytes
    tiles: int = 1
    is_sharded: bool = False


def build_state(
    arguments: argparse.Namespace,
    program: Program,
    size: int | None = None,
    *,
    seed: int | None = None,
    content: str = "zeros",
) -> dict[str, Any]:
    """Builds the state that the flags describe for a program's vertex. `size` is the value of N.

    `seed` replaces that of the flags, and `content` fills the arrays that name none.
    """
    vertex = find_class(program, find_entry(program, arguments.entry))
    seed = check_seed(arguments.seed if seed is None else seed)
    split = {name for names in arguments.sharded for name in names.split(",")}
    room, tiles = target_of(program).memory_bytes, arguments.tiles or 1
    state: dict[str, Any] = {}
    arrays = load_arrays(arguments.state) if arguments.state else {}
    for name, array in arrays.items():
        if name in split:
            state[name] = sharded(array)
        else:
            state[name] = array if array.ndim else array[()]
    flagged: set[str] = set()
    for index, (direction, text) in enumerate(arguments.fields):
        name, equals, description = (part.strip() for part in text.partition("="))
        if not equals or not name or not description:
            raise UsageError(f"a field is written NAME=VALUE, such as n=u32:256; not {text!r}")
        if name in flagged:
            raise UsageError(f"field {name!r} is given twice")
        flagged.add(name)
        defaults = _Defaults(
            size, (seed + (index + 1 << 32)) % (1 << 64), content, room=room, tiles=tiles
        )
        declared = field_named(vertex, name) if vertex else None
        try:
            state[name] = _read_field(description, direction, name in split, declared, defaults)
        except OutOfMemory as error:
            raise OutOfMemory(f"out of memory on tile 0: field {name!r} {error}") from None
        except UsageError as error:
            spelling = f" ({declared.type})" if declared else ""
            raise UsageError(f"field {name!r}{spelling}: {error}") from None
    if unknown := sorted(split - state.keys()):
        raise UsageError(f"--sharded names {unknown[0]!r}, which is no field")
    if vertex and vertex.fields and not state:
        flags = " ".join(map(_example_flag, vertex.fields))
        raise UsageError(f"{vertex.name} needs a value for each of its fields, such as {flags}")
    return state


def state_files(arguments: argparse.Namespace) -> Iterator[str]:
    """Yields the files from which `build_state` reads arrays."""
    if arguments.state:
        yield arguments.state
    for _, text in arguments.fields:
        if found := re.match(r"(?i)[^=]*=\s*(.+\.np[yz])", text):
            yield found[1]


def read_scalar(text: str) -> np.generic:
    """Parses a typed value such as f16:2.5."""
    array = _read_value(text, _Defaults())
    if array.ndim:
        raise UsageError(f"{text!r} is not a scalar")
    scalar: np.generic = array.flat[0]
    return scalar


def read_values(text: str, dtype: np.dtype) -> np.ndarray:
    """Parses values such as 1,2 or f16:1,2. They have the dtype given, unless they name a type."""
    kind, colon, values = text.rpartition(":")
    if colon and kind not in _TYPES:
        raise UsageError(f"unknown type {kind!r}; the types are {', '.join(_TYPES)}")
    if not colon and dtype.kind not in "biuf":
        raise UsageError(f"give the values a type, such as f32:{text}")
    dtype = np.dtype(_TYPES[kind]) if colon else dtype
    return _make_values(values, dtype, values.count(",") + 1, None, 0)


def read_register_value(text: str) -> Any:
    """Parses 5, 1.5, f16:2, f16:1,2 or @field to a value that `ipusim.run` takes for a register."""
    if text.startswith("@"):
        return text[1:]
    if ":" in text:
        return read_values(text, np.dtype("<u4"))
    if re.fullmatch(r"(?i)[-+]?(\d+|0x[\da-f]+|0b[01]+)", text):
        return _integer(text, None)
    return _number(text, np.dtype("<f4"), None)


def _example_flag(field: VertexField) -> str:
    if field.is_scalar and len(field.layouts) < 2:
        return f"-f {field.name}=1"
    shape = "[4,16]" if len(field.layouts) == 2 and not field.is_scalar else "[64]"
    return f"-f '{field.name}={shape}{'' if field.direction == 'output' else ':random'}'"


def _read_field(
    description: str,
    direction: type[Field] | None,
    is_sharded: bool,
    declared: VertexField | None,
    defaults: _Defaults,
) -> Any:
    wrapper = direction or WRAPPERS[declared.direction if declared else "inout"]
    text, *options = re.split(_OPTION, description)
    keywords: dict[str, Any] = {}
    lengths = None
    for option in options:
        key, _, setting = option.strip().partition("=")
        if key == "sharded" and not setting:
            is_sharded = True
        elif key == "rows":
            lengths = [_integer(word, None) for word in setting.split("/") if setting]
        elif key == "interleaved" and not setting:
            keywords[key] = True
        elif key in ("align", "address"):
            keywords[key] = _integer(setting, None)
        elif key == "layout":
            keywords[key] = tuple(setting.split("/")) if "/" in setting else setting
        elif key == "apart":
            keywords.setdefault(key, []).append(setting)
        else:
            raise UsageError(f"unknown option {option!r}; see --help")
    if text.startswith("@"):
        return wrapper(text[1:], **keywords)
    defaults = defaults._replace(dtype=declared and declared.dtype, is_sharded=is_sharded)
    array = _read_value(text.strip(), defaults)
    if declared and not declared.is_scalar and not array.ndim:
        raise UsageError("it takes an array, not one number; give a shape, as in [64]:random")
    value: Any = array if array.ndim else array[()]
    if lengths is not None:
        value = [sharded(row) if is_sharded else row for row in _rows(array, lengths, is_sharded)]
    elif is_sharded:
        value = sharded(array)
    return wrapper(value, **keywords) if direction or keywords else value


def _rows(array: np.ndarray, lengths: Sequence[int], is_sharded: bool) -> list[np.ndarray]:
    axis = int(is_sharded)
    if array.ndim < axis + (1 if lengths else 2):
        raise UsageError(f"an array of shape {array.shape} has no rows; write rows=LENGTH/LENGTH")
    if not lengths and array.shape[axis] > _MOST_ROWS:
        raise UsageError(f"a list has at most {_MOST_ROWS:,} rows, not {array.shape[axis]:,}")
    if not lengths:
        return list(np.moveaxis(array, axis, 0))
    if sum(lengths) != array.shape[axis] or min(lengths) < 0:
        raise UsageError(f"the lengths of the rows must add up to {array.shape[axis]}")
    return np.split(array, np.cumsum(lengths[:-1], dtype=int), axis)


def _read_value(text: str, defaults: _Defaults) -> np.ndarray:
    size, declared = defaults.size, defaults.dtype
    if found := re.fullmatch(r"(?i)(.+\.npz):(.+)", text):
        arrays = load_arrays(found[1])
        if found[2] not in arrays:
            raise UsageError(f"{found[1]} has no array {found[2]!r}, only {', '.join(arrays)}")
        return arrays[found[2]]
    if text.lower().endswith((".npy", ".npz")):
        return load_array(text)
    found = re.fullmatch(_LITERAL, text)
    if declared is not None and not (found and found[1] in _TYPES):
        return _read_untyped(text, declared, defaults)
    if text.startswith("["):
        raise UsageError(f"no C++ class gives its type, so write one, as in f32{text}")
    if not found or found[1] not in _TYPES:
        raise UsageError(
            f"cannot read {text!r}; write a type and a value (u32:256, f16:2.5), a type and a"
            " shape (f16[256]), a .npy file or FILE.npz:NAME"
        )
    return _make_array(np.dtype(_TYPES[found[1]]), _shape(found[2], size), found[3], defaults)


def _read_untyped(text: str, element: np.dtype, defaults: _Defaults) -> np.ndarray:
    """Reads a value whose type the class gives. Its shape counts that type's elements."""
    found = re.fullmatch(r"\[([^\]]*)\](?::(.+))?", text)
    if found:
        shape, content = [*_shape(found[1], defaults.size), *element.shape], found[2]
    else:
        count = text.count(",") + 1
        shape, content = [count] if count > 1 and not element.names else [*element.shape], text
    if element.base.kind != "V":
        return _make_array(element.base, shape, content, defaults)
    # A struct takes one value, or one for each of its members in their order.
    structs = _make_array(np.dtype("u1"), [*shape, element.base.itemsize], "zeros", defaults)
    structs = structs.view(element.base).reshape(shape)
    members, words = list(_members(structs)), (content or defaults.content).split(",")
    if len(words) not in (1, len(members)):
        raise UsageError(f"give one value, or one for each of the {len(members)} members")
    for index, member in enumerate(members):
        own = defaults._replace(seed=defaults.seed ^ index << 48)
        member[...] = _make_array(member.dtype, member.shape, words[index % len(words)], own)
    return structs


def _members(structs: np.ndarray) -> Iterator[np.ndarray]:
    """Yields a view of each member that holds numbers, those of inner structs too."""
    if structs.dtype.kind != "V":
        yield structs
    for name in structs.dtype.names or ():
        yield from _members(structs[name])


def _shape(text: str | None, size: int | None) -> list[int]:
    return [] if text is None else [_integer(word, size) for word in text.split(",")]


def _make_array(
    dtype: np.dtype, shape: Sequence[int], content: str | None, defaults: _Defaults
) -> np.ndarray:
    content = (content or defaults.content).strip()
    count, extent = math.prod(shape), math.prod(max(length, 1) for length in shape)
    if len(shape) > 32 or min(shape, default=0) < 0 or extent * dtype.itemsize > _LARGEST_LITERAL:
        raise UsageError(f"no chip holds an array of shape {shape}")
    needed = math.prod(shape[defaults.is_sharded :]) * dtype.itemsize
    if defaults.room and needed > defaults.room:
        raise OutOfMemory(f"needs {needed:,} bytes, and a tile has {defaults.room:,}")
    if defaults.is_sharded and shape and shape[0] != defaults.tiles:
        raise UsageError(f"it is sharded over {shape[0]:,} tiles, so pass --tiles {shape[0]}")
    return _make_values(content, dtype, count, defaults.size, defaults.seed).reshape(shape)


def _make_values(text: str, dtype: np.dtype, count: int, size: int | None, seed: int) -> np.ndarray:
    if text in ("zeros", "ones"):
        return np.zeros(count, dtype) if text == "zeros" else np.ones(count, dtype)
    if text == "arange":
        with np.errstate(over="ignore"):
            return np.arange(count).astype(dtype)
    if text == "random":
        words = random_words(seed, count)
        if dtype.kind == "f":
            return np.asarray(words / 2.0**31 - 1, dtype)
        return (words % 2 if dtype.kind == "b" else words).astype(dtype)
    values = np.array([_number(word.strip(), dtype, size) for word in text.split(",")], dtype)
    if len(values) not in (1, count):
        raise UsageError(f"{text!r} is not one value or {count}, nor values and known options")
    return np.broadcast_to(values, count)


def _number(text: str, dtype: np.dtype, size: int | None) -> float | int:
    if dtype.kind == "f":
        try:
            real = float(_integer(text, size) if text.startswith("N") and text != "NaN" else text)
        except ValueError:
            raise UsageError(f"{text!r} is not a number") from None
        with np.errstate(over="ignore"):
            if math.isfinite(real) and not np.isfinite(dtype.type(real)):
                raise UsageError(f"{text} does not fit in {dtype.name}")
        return real
    value = int(text == "true") if text in ("true", "false") else _integer(text, size)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least <= value <= most:
        raise UsageError(f"{value} does not fit in {dtype.name}")
    return value


def _integer(text: str, size: int | None) -> int:
    text = text.replace(" ", "")
    found = re.fullmatch(r"N(?:\*(\d{1,9}))?(?:/([1-9]\d{0,8}))?([-+]\d{1,9})?", text)
    if found and size is None:
        raise UsageError("N stands for the size in a sweep, and needs --sizes")
    if found and size is not None:
        return size * int(found[1] or 1) // int(found[2] or 1) + int(found[3] or 0)
    try:
        return int(text, 10 if text.lstrip("+-").isdecimal() else 0)
    except ValueError:
        raise UsageError(f"{text!r} is not an integer") from None
