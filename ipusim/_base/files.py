"""Writes files so that a failure leaves the old contents in place."""

from __future__ import annotations

import os
from pathlib import Path

from ipusim._base.errors import UsageError


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replaces the file in one step. Text is written as UTF-8."""
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    try:
        # A device or a pipe, such as /dev/stdout, must not be replaced by a file.
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise UsageError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
