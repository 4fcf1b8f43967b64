"""Maps host memory that starts as zeros and costs nothing until it is used."""

from __future__ import annotations

import contextlib
import mmap
import sys

import numpy as np

_HUGE_PAGE = 2 << 20
# Mapping this much in small pages takes about twice as long as mapping one huge page.
WORTH_A_HUGE_PAGE = _HUGE_PAGE // 8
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
        self._first_huge_page = -self.array.ctypes.data % _HUGE_PAGE
        # One touched word would otherwise map 64 KiB of each tile in its gang.
        self._advise("MADV_NOHUGEPAGE", 0, size)

    def expect_use(self, start: int, size: int) -> None:
        """Asks for a huge page wherever the range fills enough of one."""
        start -= self._first_huge_page
        first = max((start + WORTH_A_HUGE_PAGE - 1) // _HUGE_PAGE, 0)
        stop = (start + size - WORTH_A_HUGE_PAGE) // _HUGE_PAGE + 1
        if first < stop:
            start = self._first_huge_page + first * _HUGE_PAGE
            self._advise("MADV_HUGEPAGE", start, (stop - first) * _HUGE_PAGE)

    def _advise(self, advice: str, start: int, size: int) -> None:
        if hasattr(mmap, advice):
            with contextlib.suppress(OSError, ValueError):  # it is only advice
                self._map.madvise(getattr(mmap, advice), start, size)
