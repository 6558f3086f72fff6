"""The private attributes through which the standard `wait` and `as_completed` watch a future.

They expect that holding `_condition` freezes `_state`. Workers never take it to end a task, so
they are shown a copy of "done", which changes only under that condition.
"""

from __future__ import annotations

import threading
from functools import partial

from ..base.background import call_and_wait, call_in_turn, call_soon
from ..base.constants import FAILED, RUNNING, SUCCEEDED
from ..base.guards import THIS_THREAD, is_inside_standard_wait
from ..base.primitives import COUNTS_BY_THREAD, RUNS_BYTECODE, on_main_thread
from ..pool.blocking import spin_for
from ..task.task import Listener, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RLock = type(threading.RLock())  # That is a function, and would cost a frame for each future.


class StdlibWaiters(Listener):
    __slots__ = ("condition", "done", "off_main", "waiters")

    def __init__(self) -> None:
        self.condition: Any = _RLock()
        self.waiters: list[Any] = []
        self.done = False
        self.off_main = False  # A thread that Ctrl-C will not stop may be waiting.

    def notify(self, task: Task) -> None:
        if task._owner.forked:
            self.condition._at_fork_reinit()
        if is_inside_standard_wait():  # A finalizer; its thread may hold any of the waiters' locks.
            call_soon(partial(self.tell, task))
        else:
            self.tell_safely(task, False)

    def tell_safely(self, task: Task, waits: bool) -> None:
        """The standard waiters are Python code with locks of their own, and cannot be told twice.

        So where Ctrl-C could cut that short and strand another thread, a spare thread tells them.
        """
        try:
            THIS_THREAD.telling = True
            self.condition.acquire()
            if not (self.off_main and self.waiters and on_main_thread()):
                self.tell_holding(task)
                return
        finally:  # A loop, as this may be the second try after Ctrl-C left the condition held.
            try:
                while self.condition._is_owned():
                    self.condition.release()
            finally:
                THIS_THREAD.telling = False
        (call_and_wait if waits else call_in_turn)(partial(self.tell, task))

    def tell(self, task: Task) -> None:
        try:
            THIS_THREAD.telling = True
            with self.condition:
                self.tell_holding(task)
        finally:
            THIS_THREAD.telling = False

    def tell_holding(self, task: Task) -> None:
        if self.done:
            return
        self.done = True
        for waiter in self.waiters:
            if task._phase == SUCCEEDED:
                waiter.add_result(task)
            elif task._phase == FAILED:
                waiter.add_exception(task)
            else:
                waiter.add_cancelled(task)


class _Installer(Listener):
    __slots__ = ()

    def attach_locked(self, task: Task) -> None:
        extras = task._need_extras()
        waiters = StdlibWaiters() if extras.stdlib_waiters is None else None
        if waiters is not None and extras.stdlib_waiters is None:
            waiters.attach_locked(task)
            extras.stdlib_waiters = waiters


_INSTALLER = _Installer()


class Unneeded:
    """Both condition and waiter list of a future that was done before anyone asked."""

    __slots__ = ()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        return True

    def release(self) -> None:
        pass

    def __enter__(self) -> bool:
        return True

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def _is_owned(self) -> bool:
        return False

    def append(self, waiter: object) -> None:
        pass

    def remove(self, waiter: object) -> None:
        pass

    def __len__(self) -> int:
        return 0


_UNNEEDED = Unneeded()
_STATES = ("PENDING", "RUNNING", "FINISHED", "FINISHED", "CANCELLED_AND_NOTIFIED")


def condition_of(task: Task) -> Any:
    is_new = not RUNS_BYTECODE and task._phase <= RUNNING and task._extras is None
    # A wait begins here, and tiny tasks end sooner than it can be set up. But once it holds some
    # task's condition, the worker that ends that task can do no more.
    if is_new and not THIS_THREAD.newest_condition._is_owned():
        spin_for(task)
    waiters = _install(task)
    if waiters is None:
        return _UNNEEDED
    if is_new:
        THIS_THREAD.newest_condition = waiters.condition
    if task._phase > RUNNING and not waiters.done and not waiters.condition._is_owned():
        waiters.tell_safely(task, True)  # Whoever has seen the result must find it finished.
    return waiters.condition


def waiters_of(task: Task) -> Any:
    waiters = _install(task)
    if waiters is None:
        return _UNNEEDED
    waiters.off_main = waiters.off_main or not on_main_thread()
    return waiters.waiters


def state_of(task: Task) -> str:
    phase = task._phase
    waiters = _installed(task) if phase > RUNNING else None
    if waiters is not None and not waiters.done and waiters.condition._is_owned():
        phase = RUNNING
    return _STATES[phase]


def _install(task: Task) -> StdlibWaiters | None:
    """None if the task ended before it had one."""
    if task._phase <= RUNNING:
        # Without the GIL, only the lock or the task's end makes its extras safe to read.
        if COUNTS_BY_THREAD or task._owner.forked or _installed(task) is None:
            task._owner.try_attach(task, _INSTALLER)
    return _installed(task)


def _installed(task: Task) -> StdlibWaiters | None:
    return None if task._extras is None else task._extras.stdlib_waiters
