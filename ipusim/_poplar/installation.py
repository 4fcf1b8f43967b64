"""Lays out a folder as Poplar's SDK is laid out: `bin/popc`, `include` and `lib`."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from ipusim._base.cache import cache_folder, digest
from ipusim._base.errors import UsageError

_HERE = Path(__file__).parent
_TRANSPORT = _HERE / "transport.c"
# These are empty, since their headers hold all their code. Builds link or look for them.
_OTHER_LIBRARIES = ("poputil", "popops", "poplin", "popnn", "poprand", "popfloat", "gcl")

_CMAKE_PACKAGE = """\
get_filename_component(_ipusim_root "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
foreach(_ipusim_library {libraries})
  if(NOT TARGET ${{_ipusim_library}})
    add_library(${{_ipusim_library}} STATIC IMPORTED)
    set_target_properties(${{_ipusim_library}} PROPERTIES
      IMPORTED_LOCATION "${{_ipusim_root}}/lib/libpoplar.a"
      INTERFACE_INCLUDE_DIRECTORIES "${{_ipusim_root}}/include")
  endif()
endforeach()
"""


def sdk_folder() -> Path:
    """Returns the folder for this Python and this ipusim, in the cache, making it if need be."""
    sources = [_TRANSPORT.read_bytes(), Path(__file__).read_bytes()]
    name = digest([sys.executable, str(_HERE), *sources])[:16]
    folder = cache_folder().absolute() / "sdk" / name
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            _fill(Path(draft) / name)
            with contextlib.suppress(OSError):  # Another process has made it meanwhile.
                (Path(draft) / name).rename(folder)
    return folder


def _fill(root: Path) -> None:
    cmake = root / "lib/cmake/poplar"
    cmake.mkdir(parents=True)
    package = _CMAKE_PACKAGE.format(libraries=" ".join(["poplar", *_OTHER_LIBRARIES]))
    (cmake / "poplar-config.cmake").write_text(package, encoding="utf-8")
    (root / "include").symlink_to(_HERE / "include")

    popc = root / "bin/popc"
    popc.parent.mkdir()
    command = f'exec {shlex.quote(sys.executable)} -P -m ipusim popc "$@"'
    popc.write_bytes(os.fsencode(f"#!/bin/sh\n{command}\n"))
    popc.chmod(0o755)

    python = "".join(f"\\{byte:03o}" for byte in os.fsencode(sys.executable))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    flags = ["-std=gnu11", "-O2", "-fPIC", f'-DDEFAULT_PYTHON="{python}"']
    _run([*compiler, *flags, "-c", str(_TRANSPORT), "-o", "transport.o"], root)
    _run(["ar", "rcs", "lib/libpoplar.a", "transport.o"], root)
    (root / "transport.o").unlink()
    for library in _OTHER_LIBRARIES:
        (root / f"lib/lib{library}.a").write_bytes(b"!<arch>\n")


def _run(command: list[str], folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, errors="replace")
    except FileNotFoundError:
        raise UsageError(f"libpoplar needs `{command[0]}`; install g++, or set CC") from None
    except subprocess.CalledProcessError as error:
        raise UsageError(f"`{command[0]}` cannot build libpoplar:\n{error.stderr}") from None
