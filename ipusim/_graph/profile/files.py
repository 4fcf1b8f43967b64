"""Saves profiles as JSON or CBOR, and reads them back."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically
from ipusim._base.text import decode_text

VERSION = 1
GRAPH_FORMAT = "ipusim graph profile"
EXECUTION_FORMAT = "ipusim execution profile"
# These are the names under which `autoReport` writes.
GRAPH_FILE, EXECUTION_FILE, REPORT_FILE = "graph.json", "execution.json", "report.html"

_FORMATS = (GRAPH_FORMAT, EXECUTION_FORMAT)
_CBOR_MAP = range(0xA0, 0xC0)


def save_profile(profile: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Writes a graph profile or an execution profile to a `.json` or `.cbor` file."""
    import cbor2

    if not isinstance(profile, dict) or profile.get("format") not in _FORMATS:
        raise UsageError(
            "save_profile(profile, path) needs the result of engine.graph_profile() "
            "or engine.execution_profile()"
        )
    suffix = as_path(path).suffix.lower()
    if suffix not in (".json", ".cbor"):
        raise UsageError(f"cannot tell the format of {path}: end its name in .json or .cbor")
    try:
        content = cbor2.dumps(profile) if suffix == ".cbor" else json.dumps(profile) + "\n"
    except (TypeError, ValueError, cbor2.CBORError) as error:
        raise UsageError(f"cannot save the profile as {path}: {error}") from None
    write_atomically(path, content)


def load_profile(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads a profile that `save_profile` wrote, in either format."""
    import cbor2

    file = as_path(path)
    if file.is_char_device():
        raise UsageError(f"cannot read {path}: it is a device")
    try:
        data = file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        if data and data[0] in _CBOR_MAP:
            profile = cbor2.loads(data)
        else:
            profile = json.loads(decode_text(data, errors="strict"))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not a whole profile: {error.msg}") from None
    except (ValueError, RecursionError, OverflowError, MemoryError, cbor2.CBORError) as error:
        raise UsageError(f"{path}: not a whole profile: {error}") from None
    if not isinstance(profile, dict) or profile.get("format") not in _FORMATS:
        raise UsageError(
            f'{path}: not a profile written by save_profile: its "format" is neither '
            f'"{GRAPH_FORMAT}" nor "{EXECUTION_FORMAT}"'
        )
    if isinstance(profile.get("version"), str):
        raise UsageError(f'{path}: the profile\'s "version" must be a number, without quotes')
    if profile.get("version") != VERSION:
        raise UsageError(
            f"{path}: the profile has version {profile.get('version')!r}, and this ipusim reads "
            f"version {VERSION}; read it with the release that wrote it, or a later one"
        )
    _check_types(profile, path)
    return profile


def as_path(path: str | os.PathLike[str]) -> Path:
    """Returns the argument as a Path, or raises a UsageError if it cannot name a file."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"expected the path of a file, not {path!r:.60}")
    return Path(path)


def _check_types(profile: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Raises a UsageError that names the first key whose value has the wrong type."""
    import msgspec

    from ipusim._graph.profile.schema import ExecutionProfile, GraphProfile

    schema = GraphProfile if profile["format"] == GRAPH_FORMAT else ExecutionProfile
    try:
        msgspec.convert(profile, schema)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path}: the profile is damaged: {error}; correct that value, or save it afresh"
        ) from None
