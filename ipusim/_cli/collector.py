"""Pauses Python's cycle collector while a command loads, or assembles or checks code.

The collector's switch belongs to the whole process, so only the command line may touch it: in a
library call, two threads could race and leave it off for good.
"""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Python's last collection would visit all that was imported, which is a tenth of a short command.
atexit.register(gc.freeze)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns the collector off for work whose objects nearly all stay alive."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
