"""The loop of a process that runs tasks: requests come on stdin, and outcomes leave on stdout."""

from __future__ import annotations

import os
import pickle
import queue
import threading

from ipusim._sweep.dispatch import Outcome


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[tuple[bytes, int]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        task, threads = requests.get()
        try:
            outcome = pickle.loads(task).run(threads)
        except Exception as error:
            outcome = Outcome.of_error(error)
        pickle.dump(outcome, replies)
        replies.flush()


def _listen(requests: queue.SimpleQueue[tuple[bytes, int]]) -> None:
    """Ends the process, even in mid-task, when the sweep's end of the pipe closes."""
    try:
        with os.fdopen(os.dup(0), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)
