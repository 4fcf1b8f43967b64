"""Runs functions that release the GIL on several threads."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Result = TypeVar("Result")

_MAX_THREADS = 256


def thread_count(threads: int | None) -> int:
    """Returns the number of threads asked for, or else one for each core that may be used."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        threads = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(threads, _MAX_THREADS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Returns this process's own thread pool, because threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="ipusim")


def in_parallel(
    function: Callable[..., Result],
    calls: Sequence[tuple[Any, ...]],
    threads: int | None,
    stop: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Makes each call, the first on this thread, and gives the results in order.

    The calls use the caller's memory, so none outlives this. On an error or Ctrl-C, `stop` should
    make those under way return soon.
    """
    count = min(thread_count(threads), len(calls))
    if count <= 1:
        return [function(*arguments) for arguments in calls]
    results: list[Any] = [None] * len(calls)
    pending = iter(range(1, len(calls)))

    def work() -> None:
        for index in pending:
            results[index] = function(*calls[index])

    helpers = []
    try:
        for _ in range(count - 1):
            helpers.append(_pool(os.getpid()).submit(work))
        results[0] = function(*calls[0])
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        stop()
        list(pending)
        for helper in helpers:
            while not (helper.cancel() or helper.done()):
                with contextlib.suppress(KeyboardInterrupt):
                    helper.exception()
        raise
    return results
