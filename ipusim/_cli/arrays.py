"""Reads and writes .npy and .npz files."""

from __future__ import annotations

import io
from collections.abc import Mapping

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically

_LARGEST_UNPACKED = 4 << 30


def load_array(path: str) -> np.ndarray:
    content = _load(path)
    if isinstance(content, dict):
        names = ", ".join(content)
        raise UsageError(f"{path} holds named arrays ({names}); choose one with FILE.npz:NAME")
    return content


def load_arrays(path: str) -> dict[str, np.ndarray]:
    """Reads the arrays of a .npz file, in the order in which they were saved."""
    content = _load(path)
    if not isinstance(content, dict):
        raise UsageError(f"{path} holds one array with no name; write it with np.savez(name=array)")
    return content


def save_arrays(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    import zipfile

    # np.savez takes the names as keywords, and so cannot save a field called "file".
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    write_atomically(path, content.getvalue(), makes=[".npz"])


def _load(path: str) -> np.ndarray | dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            if sum(member.file_size for member in content.zip.infolist()) > _LARGEST_UNPACKED:
                raise UsageError(f"{path} unpacks to more than {_LARGEST_UNPACKED >> 30} GiB")
            arrays = {name: content[name] for name in content.files}
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception:  # NumPy, zipfile and zlib each have their own for a damaged file
        raise UsageError(f"cannot read {path}: it is not a .npy or .npz file of numbers") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise UsageError(f"cannot read {path}: it holds files that are not arrays")
    return arrays
