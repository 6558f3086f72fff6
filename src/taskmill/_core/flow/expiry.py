"""Failing a task whose time is up. That runs user code, so a spare thread does it for the watchdog.

Here too is `with_timeout(queued=...)`, which needs nothing more.
"""

from __future__ import annotations

from functools import partial

from ..base.background import call_soon
from ..base.constants import (
    BLOCKED,
    DECORATED,
    FAILED,
    NOWHERE,
    PENDING,
    PERIODIC,
    QUEUE_TIMEOUT_RANK,
    REPEAT,
    RUNNING,
    SUCCEEDED,
    WORKER_ONLY,
)
from ..base.errors import queue_timeout_error
from ..base.guards import THIS_THREAD
from ..pool.pool import Pool
from ..pool.task_runner import failure_of
from ..submit.options import Option
from ..task.owner import open_latch
from ..task.task import Task, TaskControl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def hand_off_locked(pool: Pool, step: Callable[[], object]) -> None:
    """Have a spare thread call `step` under the lock, and then do what that has deferred.

    Until it has, the pool is neither idle nor drained.
    """
    pool.settling += 1
    call_soon(partial(_settle, pool, step))


def _settle(pool: Pool, step: Callable[[], object]) -> None:
    try:
        THIS_THREAD.settling_pool = pool
        pool.with_lock(step, ())
    finally:
        THIS_THREAD.settling_pool = None
        pool.with_lock(_note_settled_locked, (pool,))


def _note_settled_locked(pool: Pool) -> None:
    pool.settling -= 1
    pool.replenish_locked()


def fail_run_locked(pool: Pool, task: Task, error: BaseException, latch: Task | None) -> None:
    """Do for a running task that is on no worker what a worker does after a run that has raised.

    The latch opens once the task has ended or is held again, before any done-callback.
    """
    pool.lock.defer(partial(_fail_run, pool, task, error, latch))


def _fail_run(pool: Pool, task: Task, error: BaseException, latch: Task | None) -> None:
    pool.with_lock(_finish_run_locked, (pool, task, failure_of(task, error, False), latch))


def _finish_run_locked(pool: Pool, task: Task, failure: object, latch: Task | None) -> None:
    if latch is not None:
        pool.lock.defer(partial(open_latch, latch))
    ended = pool.announce_later_locked(None)
    if pool.finish_unusual_locked(task, SUCCEEDED if failure is None else FAILED, failure):
        ended.append(task)
    pool.replenish_locked()


def shed_locked(pool: Pool, task: Task, reason: str) -> None:
    """On a spare thread: fail a task that has not started. A periodic one loses only that run."""
    if task._phase != PENDING or task._place == NOWHERE or task._place == BLOCKED:
        return
    make_error = partial(queue_timeout_error, task, task._function(), reason)
    if task._flags & PERIODIC:
        task._phase = RUNNING
        pool.running += 1
        pool.unlink_locked(task, 1)
        fail_run_locked(pool, task, make_error(), None)
    else:
        pool.end_all_locked([task], FAILED, make_error)
    pool.rebalance_locked()


class QueueTimeoutOption(Option):
    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        Option.__init__(self, QUEUE_TIMEOUT_RANK, WORKER_ONLY | DECORATED, False)
        self.seconds = seconds

    def make_control(self, pool: Pool, task: Task, following: TaskControl | None) -> TaskControl:
        return QueueTimeout(following, pool, self.seconds)


class QueueTimeout(TaskControl):
    __slots__ = ("has_started", "pool", "seconds", "since", "submitted_at")

    def __init__(self, following: TaskControl | None, pool: Pool, seconds: float) -> None:
        TaskControl.__init__(self, following)
        self.pool, self.seconds = pool, seconds
        self.submitted_at = self.pool.timers.clock.now()
        self.since = self.submitted_at  # Or its due time, if that is later.
        self.has_started = False

    def admit_locked(self, task: Task) -> None:
        self.task = task
        if not self.has_started:
            self.set_timer_locked()
        TaskControl.admit_locked(self, task)

    def set_timer_locked(self) -> None:
        self.since = max(self.submitted_at, self.task._control.due_time())
        watchdog = self.pool.need_watchdog_locked()
        watchdog.add_locked(watchdog.timers, self, self.since + self.seconds)

    def follow_due_time_locked(self) -> None:
        """A time on the calendar moves when the wall clock is set."""
        due = max(self.submitted_at, self.task._control.due_time())
        if not self.has_started and due != self.since:
            self.set_timer_locked()

    def try_pass_locked(self) -> bool:
        self.follow_due_time_locked()
        return TaskControl.try_pass_locked(self)

    def is_over(self) -> bool:
        return not self.has_started and self.pool.timers.clock.now() >= self.since + self.seconds

    def reason(self) -> str:
        return f"did not start within {self.seconds:g} s"

    def fire_locked(self) -> None:
        if self.task._phase == PENDING and not self.has_started:
            hand_off_locked(self.pool, self.expire_locked)

    def expire_locked(self) -> None:
        if self.task is None or self.task._phase != PENDING:
            return
        self.follow_due_time_locked()
        if self.is_over():
            shed_locked(self.pool, self.task, self.reason())

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.is_over():  # A worker has come before the spare thread.
            raise queue_timeout_error(self.task, fn, self.reason())
        self.has_started = True
        return TaskControl.call(self, fn, args, kwargs)

    def hold_again_locked(self, again: int) -> None:
        if again == REPEAT:
            self.has_started = False
            self.set_timer_locked()
        TaskControl.hold_again_locked(self, again)

    def end_locked(self, task: Task) -> None:
        self.pool.need_watchdog_locked().timers.remove(self)
        TaskControl.end_locked(self, task)
