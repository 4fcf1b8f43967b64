"""Runs tasks on the workers of a Dask scheduler.

A worker hands each task to a child process, as a local sweep does, so no task can kill it.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import time
import uuid
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._sweep.dispatch import Outcome
from ipusim._sweep.fingerprint import sources_digest
from ipusim._sweep.processes import ProcessPool

_ANSWER_SECONDS = 10
_CLOSE_SECONDS = 2
_POLL_SECONDS = 1
_MOST_IN_FLIGHT = 2048
_CLIENT_LOG = logging.getLogger("distributed.client")


class Cluster:
    """Runs tasks through a Dask scheduler, given as an address or a Client.

    The scheduler may be without workers for `wait` seconds.
    """

    def __init__(self, scheduler: Any, wait: float) -> None:
        try:
            import distributed
        except ImportError:
            advice = 'run `pip install ".[cluster]"` in the clone of ipusim'
            raise UsageError(f"a scheduler needs Dask: {advice}") from None
        self._dask: Any = distributed
        self._owns_client = not isinstance(scheduler, distributed.Client)
        self._client = self._connect(scheduler, wait) if self._owns_client else scheduler
        self._address = scheduler if self._owns_client else scheduler.scheduler.address
        self._sweep, self._wait, self._threads = uuid.uuid4().hex, wait, 0
        if self._owns_client:
            _CLIENT_LOG.addFilter(self._is_worth_logging)
        self._futures: set[Any] = set()
        self._last_had_workers = time.monotonic()
        self._next_poll = 0.0
        self._is_silent = False

    def capacity(self) -> int:
        """Returns how many tasks to keep in flight, so that none of the current workers waits."""
        now = time.monotonic()
        if now >= self._next_poll:
            self._next_poll = now + _POLL_SECONDS
            self._threads = self._count_threads("ncores_running")
            if self._threads:
                self._last_had_workers = now
            elif now - self._last_had_workers > self._wait:
                raise self._no_workers()
        return min(2 * self._threads + 1, _MOST_IN_FLIGHT)

    def call(self, task: bytes) -> Outcome:
        future = None
        try:
            future = self._client.submit(
                run_dispatch, self._sweep, sources_digest(), task, pure=False
            )
            self._futures.add(future)
            return Outcome(*future.result())
        except self._dask.KilledWorker:
            return Outcome.of_crash("every Dask worker that it was given to died")
        except Exception as error:
            raise self._failure(error) from None
        finally:
            self._futures.discard(future)

    def close(self) -> None:
        # A scheduler that has stopped answering would hold each of these calls for ever.
        ending = threading.Thread(target=self._end_tasks, daemon=True)
        ending.start()
        ending.join(0 if self._is_silent else _ANSWER_SECONDS)
        if self._owns_client:
            with contextlib.suppress(OSError):
                self._client.close(timeout=_CLOSE_SECONDS)
            _CLIENT_LOG.removeFilter(self._is_worth_logging)

    def _end_tasks(self) -> None:
        with contextlib.suppress(Exception):  # the cluster may be gone
            if self._client.status == "running":
                self._client.cancel(list(self._futures))
                self._client.run(end_sweep, self._sweep, on_error="ignore", callback_timeout=5)

    def _count_threads(self, question: str) -> int:
        """Asks the scheduler for the threads of all its workers, or of those that are running."""
        client = self._client
        try:
            ask = getattr(client.scheduler, question)
            return sum(client.sync(ask, callback_timeout=_ANSWER_SECONDS).values())
        except TimeoutError:
            self._is_silent = True
            raise UsageError(
                f"the Dask scheduler at {self._address} has not answered for {_ANSWER_SECONDS} s"
            ) from None
        except Exception as error:
            raise self._failure(error) from None

    def _no_workers(self) -> UsageError:
        if self._count_threads("ncores"):
            return UsageError(
                f"Dask has kept every worker at {self._address} paused for {self._wait:g} s, as it"
                " does when they are short of memory; raise their --memory-limit"
            )
        return UsageError(
            f"the scheduler at {self._address} has had no workers for {self._wait:g} s;"
            f" start some with `dask worker {self._address}`, or wait for longer"
        )

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        """Drops the client's tracebacks about a lost scheduler, which becomes an error of ours."""
        return bool(self._client.status == "running")

    def _connect(self, address: Any, wait: float) -> Any:
        # Given no address, a Client would start a cluster of its own.
        if not isinstance(address, str) or not address.strip():
            raise UsageError(f"a scheduler is an address, tcp://HOST:PORT, not {address!r}")
        try:
            timeout = min(wait, _ANSWER_SECONDS)
            return self._dask.Client(address, timeout=timeout, set_as_default=False)
        except Exception as error:
            raise UsageError(
                f"cannot reach a Dask scheduler at {address} ({error or type(error).__name__});"
                " start one with `dask scheduler`, and give the tcp://HOST:PORT that it prints"
            ) from None

    def _failure(self, error: Exception) -> UsageError:
        if isinstance(error, UsageError):
            return error
        if self._client.status != "running" or isinstance(error, OSError):
            return UsageError(f"lost the Dask scheduler at {self._address}")
        cause = error.__cause__ or error
        return UsageError(
            f"the cluster at {self._address} cannot run this ({type(cause).__name__}: {cause});"
            " the scheduler and every worker need the same ipusim and Dask as this machine"
        )


# On a worker: the child processes of each sweep that it serves.
_sweeps: dict[str, ProcessPool] = {}
_lock = threading.Lock()


def run_dispatch(sweep: str, sources: str, task: bytes) -> tuple[Any, ...]:
    """Runs one task on a Dask worker, unless the worker has another version of ipusim."""
    if sources != sources_digest():
        raise UsageError(
            f"a Dask worker has ipusim {sources_digest()} and this machine has {sources};"
            " install the same one everywhere, and restart the workers"
        )
    with _lock:
        if sweep not in _sweeps:
            for earlier in _sweeps.values():  # a sweep that was killed never ends its own
                earlier.end_idle()
            _sweeps[sweep] = ProcessPool()
    return tuple(_sweeps[sweep].call(task, 1))


def end_sweep(sweep: str) -> None:
    with _lock:
        _sweeps.setdefault(sweep, ProcessPool()).close()
