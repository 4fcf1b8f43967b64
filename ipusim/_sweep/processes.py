"""Runs tasks in spawned interpreters, so that a task which kills its process loses only itself.

multiprocessing's own spawn would import the user's main module again in each child. That fails for
stdin, and starts a sweep in every child of a script that has no `__main__` guard.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import ipusim
from ipusim._base.errors import UsageError
from ipusim._machine.threads import thread_count
from ipusim._sweep.dispatch import Outcome

# A first death may be another's doing, such as the kernel's when memory is short.
_ATTEMPTS = 2

_START = "import sys; sys.path[:] = sys.argv[1:]; from ipusim._sweep.child import serve; serve()"
_ONE_BLAS_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class ProcessPool:
    """Starts child processes on demand and reuses them. Any number of threads may call at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Child] = []
        self._busy: set[_Child] = set()
        self._closed = False

    def call(self, task: bytes, threads: int) -> Outcome:
        for _ in range(_ATTEMPTS):
            with self._lock:
                if self._closed:
                    return Outcome.of_crash("the sweep has ended")
                child = self._idle.pop() if self._idle else _Child()
                self._busy.add(child)
            outcome = child.call(task, threads)
            with self._lock:
                self._busy.remove(child)
                if outcome is not None and not self._closed:
                    self._idle.append(child)
                    return outcome
            ending = child.close()
        return Outcome.of_crash(ending)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._busy:
                child.kill()
        self.end_idle()

    def end_idle(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()


class LocalCores:
    """Shares this machine's cores between up to `jobs` dispatches."""

    def __init__(self, jobs: int | None, dispatches: int) -> None:
        self._processes = ProcessPool()
        self._jobs = min(thread_count(jobs), dispatches)
        self._threads = 1 if jobs else max(thread_count(None) // self._jobs, 1)

    def capacity(self) -> int:
        return self._jobs

    def call(self, task: bytes) -> Outcome:
        return self._processes.call(task, self._threads)

    def close(self) -> None:
        self._processes.close()


class _Child:
    def __init__(self) -> None:
        path = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
        home = str(Path(ipusim.__file__).parent.parent)
        if home not in path:
            path.insert(0, home)
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, *path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env={**os.environ, **_ONE_BLAS_THREAD},
                start_new_session=True,  # Ctrl-C is for the sweep, which then ends its children
            )
        except OSError as error:
            raise UsageError(f"cannot start a process for the sweep: {error}") from None

    def call(self, task: bytes, threads: int) -> Outcome | None:
        """Runs a task in the child, and returns None if the process died."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            pickle.dump((task, threads), requests)
            requests.flush()
            outcome: Outcome = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            return None
        return outcome

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> str:
        """Ends the process, and says how it ended."""
        with contextlib.suppress(OSError), self._process:
            self.kill()
        code = self._process.wait()
        with self._log:
            self._log.seek(0)
            last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        how = f"exited with status {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        if code == -signal.SIGKILL:
            how += ", as when the host is out of memory"
        return ": ".join([f"its process {how}", *last_line])
