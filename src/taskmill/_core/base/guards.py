"""Keeps Ctrl-C and finalizers from wrecking the standard library's thread code. Never compiled."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import Future, _base
from functools import partial

from .primitives import on_main_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType
    from typing import Any


class _ThisThread(threading.local):
    """What this thread is in the middle of."""

    callback_depth = 0  # How many done-callbacks run inside each other,
    postponed: Any = None  # and those that wait for the innermost to return.
    map_request: Any = None  # While `map` calls an overridden `submit`: its pool and deadline.
    telling = False  # It is inside the standard library's waiters.
    newest_condition: Any = threading.RLock()  # The last that a future has made for it.
    is_background = False  # It is a spare thread or a watchdog, on which pools rely.
    settling_pool: Any = None  # It is a spare thread, and is ending a task of this pool.
    joining = False  # It is inside Thread.join(), and may hold that thread's lock.


THIS_THREAD = _ThisThread()


class GuardedCallback(partial):  # type: ignore[type-arg]
    """A done-callback of our own, on which another thread may depend."""

    def on_cut_short(self, error: BaseException) -> None:
        """Ctrl-C has landed in it, or on its call."""
        raise NotImplementedError


def _codes(owner: object, *names: str) -> set[CodeType]:
    functions = [getattr(owner, name, None) for name in names]
    return {function.__code__ for function in functions if hasattr(function, "__code__")}  # type: ignore[union-attr]


# These hold no lock while they run done-callbacks.
_ENDS_A_STANDARD_FUTURE = _codes(
    Future, "_invoke_callbacks", "set_result", "set_exception", "cancel"
)
_STANDARD_WAITS = _codes(_base, "wait", "as_completed")
_SEES_A_THREAD_END = _codes(threading.Thread, "_stop", "_wait_for_tstate_lock")
_LISTS_THREADS = _codes(threading.Thread, "_set_tstate_lock", "_stop") | _codes(
    threading, "_shutdown"
)
_STANDARD_GLOBALS = vars(_base)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def exists(thread: threading.Thread | None) -> bool:
    """`thread in threading.enumerate()`, whose lock Ctrl-C can leave held."""
    tables: Any = threading
    return thread is not None and (
        thread in tables._limbo or tables._active.get(thread.ident) is thread
    )


def has_ended(thread: threading.Thread, timeout: float | None = 0) -> bool:
    """`join` and `is_alive`, which before Python 3.13 can raise if two threads call them.

    Never a subclass's own: many a `join` first tells its thread to stop.
    """
    try:
        if timeout != 0:
            threading.Thread.join(thread, timeout)
        return not threading.Thread.is_alive(thread)
    except (AssertionError, RuntimeError) as error:
        origin: Any = error.__traceback__
        while origin.tb_next is not None:
            origin = origin.tb_next
        if origin.tb_frame.f_code not in _SEES_A_THREAD_END:
            raise
        return True


def is_inside_standard_wait() -> bool:
    """Whether this thread is in the standard `wait` or `as_completed`, or is telling one."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals is _STANDARD_GLOBALS and frame.f_code not in _ENDS_A_STANDARD_FUTURE:
            return True
        frame = frame.f_back
    return THIS_THREAD.telling


def holds_lock_of_standard_wait() -> bool:
    """Whether a worker that ends a future would block until this thread has gone on."""
    for frame in frames_from(sys._getframe()):
        if frame.f_code in _STANDARD_WAITS:
            names = frame.f_locals
            watched = [names.get(name) for name in ("fs", "pending", "finished")]
            for futures in watched:
                if type(futures) in (set, list) and any(map(_holds_condition, futures)):  # type: ignore[arg-type]
                    return True
            waiter = names.get("waiter")
            # These locks do not know their owner, but any other thread lets go in a moment.
            for lock in (getattr(waiter, "lock", None), waiter and waiter.event._cond):
                if lock is not None:
                    if not lock.acquire(timeout=0.5):
                        return True
                    lock.release()
    return THIS_THREAD.telling


def _holds_condition(future: Any) -> bool:
    return bool(future._condition._is_owned())


def is_inside_thread_bookkeeping() -> bool:
    """Whether this thread may hold the lock under which Python 3.12 and earlier list threads."""
    lock = getattr(threading, "_shutdown_locks_lock", None)
    if lock is None or not lock.locked():
        return False
    return any(frame.f_code in _LISTS_THREADS for frame in frames_from(sys._getframe()))


def start_thread(thread: threading.Thread) -> None:
    """Thread.start(), such that an exception from a signal handler leaves no lock held."""
    if not on_main_thread():
        thread.start()
        return
    locks: list[Any] = [getattr(threading, "_active_limbo_lock", None)]
    started: Any = getattr(thread, "_started", None)
    if type(getattr(started, "_cond", None)) is threading.Condition:
        started._cond = threading.Condition()  # Unlike the one it replaces, it knows its owner.
        locks.append(started._cond)
    locks = [lock for lock in locks if hasattr(lock, "_is_owned") and not lock._is_owned()]
    outer_error = sys.exc_info()[1]
    try:
        thread.start()
    except BaseException as error:
        for lock in locks:
            while lock._is_owned():
                lock.release()
        cause = error.__context__
        if cause is not outer_error and cause is not None and "un-acquired lock" in str(error):
            raise cause from None
        raise
