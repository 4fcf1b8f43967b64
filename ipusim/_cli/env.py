"""`ipusim env`: prints shell lines that stand in for the `enable` script of Poplar's SDK."""

from __future__ import annotations

import argparse
import os
import shlex
import sys

from ipusim._base.errors import UsageError
from ipusim._poplar.installation import sdk_folder

_SEARCH_PATHS = {
    "PATH": "bin",
    "CPLUS_INCLUDE_PATH": "include",
    "LIBRARY_PATH": "lib",
    "CMAKE_PREFIX_PATH": "",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'In sh, bash or zsh, use it as: eval "$(ipusim env)"'


def run(arguments: argparse.Namespace) -> int:
    root = sdk_folder()
    if os.pathsep in str(root):
        raise UsageError(
            f"a search path cannot hold {root}; set IPUSIM_CACHE_DIR to another folder"
        )
    lines = [
        f'export {variable}={shlex.quote(str(root / part))}"${{{variable}:+:${variable}}}"\n'
        for variable, part in _SEARCH_PATHS.items()
    ]
    lines.append(f"export POPLAR_SDK_ENABLED={shlex.quote(str(root))}\n")
    sys.stdout.buffer.write(os.fsencode("".join(lines)))
    return 0
