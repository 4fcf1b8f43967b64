"""Writes files so that nothing is lost: not by a failure, nor by a wrong name for the output."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ipusim._base.errors import UsageError

FilePath = str | os.PathLike[str]

ASSEMBLY_SUFFIXES = (".s", ".asm")
OBJECT_SUFFIXES = (".o", ".gp", ".elf")
_KINDS = {
    **dict.fromkeys((*ASSEMBLY_SUFFIXES, ".inc", ".ll", ".py", ".ipynb"), "a source file"),
    **dict.fromkeys((".c", ".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp"), "a source file"),
    **dict.fromkeys((*OBJECT_SUFFIXES, ".a"), "compiled code"),
    **dict.fromkeys((".npy", ".npz", ".csv"), "a file of data"),
}
_DRAFT_DIGITS = 12


def check_output(
    path: FilePath, *, inputs: Iterable[FilePath] = (), makes: Collection[str] = ()
) -> None:
    """Raises UsageError if writing a file would replace one of the `inputs`, code or data.

    Code and data are known by their suffixes. `makes` lists those of the output's own format.
    """
    name, real = os.fspath(path), os.path.realpath(path)
    if any(_is_same_file(real, each) for each in inputs):
        raise UsageError(f"{name} is one of this command's own files, and would be lost")
    if not os.path.isfile(real):
        return
    suffix = Path(real).suffix.lower()
    if suffix in _KINDS and suffix not in makes:
        raise UsageError(f"{name} is {_KINDS[suffix]}, and would be lost; choose another name")
    if not os.access(real, os.W_OK):
        raise UsageError(f"cannot write {name}: it is read-only")


def write_atomically(
    path: FilePath,
    content: str | bytes,
    *,
    inputs: Iterable[FilePath] = (),
    makes: Collection[str] = (),
) -> None:
    """Replaces the file in one step, if `check_output` allows. Text is written as UTF-8."""
    check_output(path, inputs=inputs, makes=makes)
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    try:
        # A device or a pipe, such as /dev/stdout, must not be replaced by a file.
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise UsageError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _is_same_file(real: str, other: FilePath) -> bool:
    try:
        return os.path.samefile(real, other) and os.path.isfile(real)
    except OSError:  # Two outputs that do not exist yet may still have one name.
        return real == os.path.realpath(other)


def _replace(path: Path, data: bytes) -> None:
    prefix = f".{path.name[:50]}."
    _remove_dead_drafts(path.parent, prefix)
    while True:
        draft = path.with_name(f"{prefix}{os.urandom(_DRAFT_DIGITS // 2).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                with contextlib.suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(file, fcntl.LOCK_EX)
                if not draft.exists():
                    continue  # Another writer took it for dead before it was locked.
                file.write(data)
                file.flush()
                if path.exists():
                    draft.chmod(path.stat().st_mode)
                draft.replace(path)
                return
        finally:
            draft.unlink(missing_ok=True)


def _remove_dead_drafts(folder: Path, prefix: str) -> None:
    """Removes what killed writers have left. A living one holds a lock on its draft."""
    for draft in folder.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * _DRAFT_DIGITS}.tmp"):
        with contextlib.suppress(OSError), draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
