"""The binary semaphore on which a thread of the pure build sleeps."""

from __future__ import annotations

import sys
import threading
from _queue import Empty, SimpleQueue

# On a free-threaded CPython, a thread that finds a lock held yields its CPU 40 times before it
# sleeps or looks at its timeout. If other programs are busy, each yield costs a time slice, and
# every wait would take 50 ms. A lock that gevent has replaced must stay, or a wait blocks them all.
_LOCKS_YIELD = "free-threading" in sys.version and threading.Lock.__module__ == "_thread"


class QueueSemaphore:
    """Stands in for a held lock, and sleeps at once."""

    __slots__ = ("_permits",)

    def __init__(self) -> None:
        self._permits: SimpleQueue[bool] = SimpleQueue()

    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool:
        try:
            return self._permits.get(blocking, timeout)
        except Empty:
            return False

    def release(self) -> None:
        # Two threads may both find it empty. The spare permit only ends a later wait early.
        if self._permits.empty():
            self._permits.put(True)


def new_semaphore() -> threading.Lock | QueueSemaphore:
    """With no permit. Releasing one that has its permit may raise RuntimeError."""
    if _LOCKS_YIELD:
        return QueueSemaphore()
    lock = threading.Lock()
    lock.acquire()
    return lock
