"""Closes the pools once the program's last own thread has ended, and waits for their tasks.

`threading` runs its exit hooks before it joins non-daemon threads, and some of those end only after
the hooks. So if any is alive, the hook leaves a thread to wait for them.
"""

from __future__ import annotations

import concurrent.futures.thread
import sys
import threading

from . import _process
from ._core.base.abandonable import await_workers_at_exit, leave_behind
from ._core.base.constants import ENDLESS, FOREVER, NOT_DUE, OPEN
from ._core.base.guards import frames_from, has_ended
from ._core.base.primitives import now
from ._core.base.stacks import current_frames
from ._core.pool import shutdown, snapshot
from ._core.pool.blocking import wait_for
from ._core.task.task import cancel
from ._lazy import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._core.pool.pool import Pool
    from ._core.task.task import Task

_LONGEST_PAUSE = 1.0
_STRANDED_PAUSE = 0.1


def _other_threads() -> list[threading.Thread]:
    """The program's own threads that the interpreter will wait for."""
    ignored: set[object] = {threading.main_thread(), threading.current_thread()}
    doubtful: set[threading.Thread] = set()
    while True:
        listed = {thread for thread in threading.enumerate() if not thread.daemon}
        for pool in _process.live_pools():
            ignored.update(pool.inspect(pool.workers.all_threads, ()))
        listed -= ignored
        alive = [thread for thread in listed if not has_ended(thread)]
        if alive or not listed:
            return alive
        # Each was about to start, or has just ended and may have started another. Look again.
        ignored |= listed & doubtful
        doubtful = listed


def _joined_threads() -> dict[int, object]:
    """For each thread that is in `Thread.join`, the thread that it waits for."""
    return {
        ident: frame.f_locals.get("self")
        for ident, innermost in current_frames().items()
        for frame in frames_from(innermost)
        if frame.f_code is threading.Thread.join.__code__
    }


def _all_wait_for_pools(threads: list[threading.Thread]) -> bool:
    """Whether each of them is joining a thread that will end only once the pools are closed."""
    joined = _joined_threads()
    stuck: list[object] = [threading.current_thread()]
    for pool in _process.live_pools():
        if pool.state.value() == OPEN:
            stuck += pool.inspect(pool.workers.working_threads, ())
    while newly_stuck := [each for each in threads if joined.get(each.ident or 0) in stuck]:
        stuck += newly_stuck
        threads = [each for each in threads if each not in newly_stuck]
    return not threads


def _has_crashed() -> bool:
    """Tk, pytest and consoles also record their last error, but from inside another call."""
    traceback = getattr(sys, "last_traceback", None)
    return traceback is not None and traceback.tb_frame.f_back is None and not hasattr(sys, "ps1")


def _close_pools() -> None:
    pools = _process.close_all_for_exit(NOT_DUE if _has_crashed() else ENDLESS)
    for pool in pools:
        if _holds_up_exit(pool):
            _wait_for_end(pool)
            shutdown.join_threads(pool, FOREVER)
    for pool in pools:
        for slot, until in pool.workers.abandoned.copy().items():
            if not has_ended(slot.thread, max(until - now(), 0)):
                leave_behind(slot.thread)


def _holds_up_exit(pool: Pool) -> bool:
    """Our threads may be daemons by inheritance, and their tasks must still finish."""
    if pool.settings.thread_factory is not None:
        if any(thread.daemon for thread in shutdown.threads_of(pool)):
            return False
    return not pool.is_own_thread()


def _wait_for_end(pool: Pool) -> None:
    stranded: list[Task] = []
    while not wait_for(pool.state.termination, now() + _STRANDED_PAUSE, False):
        # Twice in a row, since a future may be on its way from one thread to another.
        earlier, stranded = stranded, _find_stranded()
        if stranded == earlier:
            for task in stranded:
                cancel(task)


def _find_stranded() -> list[Task]:
    """Once nothing runs or is due on any pool: the tasks that wait for a future in vain."""
    pools = list(filter(_holds_up_exit, _process.unfinished_pools()))
    if not any(snapshot.count(pool)["held"] for pool in pools) or _standard_pools_have_work():
        return []
    found = list(map(load("._core.flow.dependencies", "find_stranded"), pools))
    return [] if None in found else [task for tasks in found for task in tasks]


def _standard_pools_have_work() -> bool:
    queues = concurrent.futures.thread._threads_queues
    managers = getattr(sys.modules.get("concurrent.futures.process"), "_threads_wakeups", ())
    has_queued = any(thread.is_alive() and not queues[thread].empty() for thread in list(queues))
    return has_queued or any(manager.pending_work_items for manager in list(managers))


def _close_when_alone() -> None:
    pause = 0.01
    while (others := _other_threads()) and not _all_wait_for_pools(others):
        has_ended(others[0], pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    _close_pools()


def _start_closer() -> None:
    threading.Thread(target=_close_when_alone, name="taskmill-exit", daemon=False).start()


def _at_exit() -> None:
    await_workers_at_exit()
    if _other_threads():
        try:
            return _start_closer()
        except RuntimeError:  # Python 3.12.0 to 3.12.2 start no thread this late.
            pass
    return _close_pools()


def install() -> None:
    try:
        threading._register_atexit(_at_exit)  # type: ignore[attr-defined]
    except RuntimeError:  # First imported after the main thread has ended.
        await_workers_at_exit()
        _close_pools() if threading.current_thread() is threading.main_thread() else _start_closer()
