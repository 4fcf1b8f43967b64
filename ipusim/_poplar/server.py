"""Runs as the child of a C++ program, which libpoplar starts on the program's first call."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from typing import Any

# transport.c puts the sockets here.
_CHANNEL, _LIFELINE = 3, 4
# Importing these, and what they import, registers the functions.
_SERVING_MODULES = ("codelets", "descriptions", "engines", "tensors")
_BUFFER_BYTES = 1 << 16
# Nearly all of a graph's objects stay alive, so frequent collections would find nothing.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # The imports are slow, so the watch on the program starts before them.
    threading.Thread(target=_end_with_program, daemon=True).start()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    for module in _SERVING_MODULES:
        importlib.import_module(f"ipusim._poplar.{module}")
    from ipusim._base.text import printable
    from ipusim._poplar.connection import Disconnected, program

    class ProgramOutput(io.TextIOBase):
        encoding = "utf-8"

        def write(self, text: str) -> int:
            program.print(text)
            return len(text)

    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        print(f"ipusim: warning: {printable(str(message), keep=os.linesep)}", file=sys.stderr)

    warnings.showwarning = show_warning
    with (
        contextlib.suppress(Disconnected, OSError),
        open(_CHANNEL, "rb", _BUFFER_BYTES) as reader,
        open(_CHANNEL, "wb", _BUFFER_BYTES, closefd=False) as writer,
        contextlib.redirect_stdout(ProgramOutput()),
    ):
        program.open(reader, writer)  # type: ignore[arg-type]
        program.serve()
    if program.late_error:
        print(f"ipusim: error: {program.late_error[1]}", file=sys.stderr)


def _end_with_program() -> None:
    """Waits for the program to die, and then ends this process and any compiler that it runs."""
    with contextlib.suppress(ConnectionError):
        os.read(_LIFELINE, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
