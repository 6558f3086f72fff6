"""Lets a program end without a worker that is stuck for good. Never compiled.

Any worker may come to be abandoned, but Python settles at a thread's start whether exit will wait
for it, and from 3.15 nothing changes its mind. So from 3.13 the interpreter is told that a worker
is a daemon, and the waiting is done here. To `threading` and the program it is an ordinary thread.
"""

from __future__ import annotations

import _thread
import sys
import threading
from functools import partial

from .guards import start_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HAS_HANDLES = sys.version_info >= (3, 13)
_MAY_POSE_AS_DAEMON = _HAS_HANDLES and vars(_thread)["daemon_threads_allowed"]()

# Of the workers that may not have ended. `threading` forgets one before its locals are finalized.
_handles: dict[Any, None] = {}
_prune_at = 0  # Once their number has doubled, or starting many would cost its square.


def _handle_of(thread: Any) -> Any:
    return getattr(thread, "_os_thread_handle", None) or thread._handle


def start_abandonable(thread: Any) -> None:
    if not _MAY_POSE_AS_DAEMON or thread.daemon:
        start_thread(thread)
        return
    try:
        thread._bootstrap, thread._daemonic = partial(_bootstrap, thread), True
        start_thread(thread)
    finally:
        thread._daemonic = False
        vars(thread).pop("_bootstrap", None)


def _bootstrap(thread: Any) -> None:
    global _prune_at
    thread._daemonic = False  # Its starter may be slower, and threads inherit this.
    _handles[_handle_of(thread)] = None
    if len(_handles) > _prune_at:
        for handle in _handles.copy():
            if handle.is_done():
                _handles.pop(handle, None)
        _prune_at = 2 * len(_handles)
    type(thread)._bootstrap(thread)


def leave_behind(thread: Any) -> None:
    """Make `threading` take an abandoned worker for ended."""
    if _HAS_HANDLES:
        _handle_of(thread)._set_done()
    elif thread._tstate_lock is not None and thread._tstate_lock.locked():
        thread._tstate_lock.release()


def await_workers_at_exit() -> None:
    """Add them to the last step of `threading`'s exit."""
    if _HAS_HANDLES:
        names = vars(threading)
        names["_thread_shutdown"] = partial(_join_all, names["_thread_shutdown"])


def _join_all(join_ordinary_threads: Callable[[], None]) -> None:
    while True:  # A thread of either kind may start one of the other.
        join_ordinary_threads()
        unfinished = [handle for handle in _handles.copy() if not handle.is_done()]
        if not unfinished:
            return
        unfinished[0].join()
