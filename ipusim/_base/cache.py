"""Keeps results on disk between runs. A damaged or unwritable cache costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically
from ipusim._base.version import __version__

# Entries are spread over 256 folders, and each is trimmed alone, so no write scans the whole cache.
_FOLDER_BYTES = 2 * 1024 * 1024
_ENTRY = r"[0-9a-f]{64}"


def cache_folder() -> Path:
    """Returns $IPUSIM_CACHE_DIR, or else `ipusim` in the user's cache folder."""
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("IPUSIM_CACHE_DIR") or os.path.join(users, "ipusim"))


def cached(key: Iterable[str | bytes], make: Callable[[], bytes]) -> bytes:
    """Returns what `make` gave for this key in this version of ipusim, calling it if need be."""
    name = digest([__version__, *key])
    path = cache_folder() / name[:2] / name
    # The compressed form has a checksum, which tells a damaged entry.
    with contextlib.suppress(OSError, zlib.error):
        return zlib.decompress(path.read_bytes())
    value = make()
    with contextlib.suppress(OSError, UsageError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _trim(path.parent)
        write_atomically(path, zlib.compress(value, 1))
    return value


def digest(parts: Iterable[str | bytes]) -> str:
    """Returns a hash of the parts that also depends on where each of them ends."""
    hashed = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()


@cache
def code_stamp(folder: Path) -> str:
    """Returns a key that changes when the Python files under a folder are edited.

    The version alone would leave stale entries to someone who works on ipusim itself.
    """
    return digest(path.read_bytes() for path in sorted(folder.rglob("*.py")))


def _trim(folder: Path) -> None:
    """Removes a folder's oldest entries until the rest are within its share of the cache."""
    entries = [(path.stat(), path) for path in folder.iterdir() if re.fullmatch(_ENTRY, path.name)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > _FOLDER_BYTES:
            path.unlink()
