"""Host memory that starts as zeros and costs nothing until it is used."""

from __future__ import annotations

import contextlib
import mmap
import sys

import numpy as np

HUGE_PAGE = 2 << 20
# Lets a pod map more than the host has. Python names this flag only from 3.13.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


class Pages:
    def __init__(self, size: int) -> None:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        try:
            self._map = mmap.mmap(-1, size, flags=flags)
        except OSError as error:
            raise MemoryError(f"cannot map {size} bytes for the tiles") from error
        self.array = np.frombuffer(self._map, np.uint8)
        self._first_huge_page = -self.array.ctypes.data % HUGE_PAGE
        # One touched word would otherwise map 64 KiB of each tile in its gang.
        self._advise("MADV_NOHUGEPAGE", 0, size)

    def expect_use(self, start: int, size: int) -> None:
        """Asks for huge pages, which are far quicker to map, where the range fills half of one."""
        first, stop = (
            max((edge - self._first_huge_page + HUGE_PAGE // 2) // HUGE_PAGE, 0)
            for edge in (start, start + size)
        )
        if first < stop:
            start = self._first_huge_page + first * HUGE_PAGE
            self._advise("MADV_HUGEPAGE", start, (stop - first) * HUGE_PAGE)

    def _advise(self, advice: str, start: int, size: int) -> None:
        if hasattr(mmap, advice):
            with contextlib.suppress(OSError, ValueError):  # it is only advice
                self._map.madvise(getattr(mmap, advice), start, size)
