"""`with_timeout`: a task's future ends on time, whether or not its function does.

While the function runs, an `Attempt` stands on top of the task on the worker, like a task that runs
inside it. If the time runs out, the task is taken from under the attempt, and fails or is retried.
The worker is left with the attempt alone, which it ends like any task without a future.
"""

from __future__ import annotations

import weakref
from functools import partial

from ..base.constants import (
    DECORATED,
    DELIVERED,
    DETACHED,
    GIVEN_UP,
    LATE,
    LIVE,
    OPEN,
    PERIODIC,
    QUEUED,
    READY,
    REQUESTED,
    RETURNED,
    RUNNING,
    TIMEOUT_RANK,
    UNNESTABLE,
    WORKER_ONLY,
)
from ..base.errors import LOGGER, Interrupted, TaskTimeoutError, name_of
from ..base.primitives import current_worker, now
from ..base.stacks import describe_place
from ..pool.blocking import wait_for
from ..pool.pool import Pool
from ..pool.worker import Worker
from ..submit.options import Option
from ..task.owner import TaskOwner, new_latch
from ..task.task import Task, TaskControl, Timer
from .expiry import fail_run_locked, hand_off_locked, shed_locked
from .limit import one_at_a_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GRACE = 0.1  # From the timeout until the worker is abandoned,
_WAIT_AT_EXIT = 2.0  # and until exit no longer waits for it.
_LEAST_PATIENCE = 5.0
_NO_FORKS = 1 << 62  # What the function forks is the task's; see WorkerDeque.pushes.
_warned: weakref.WeakSet[Pool] = weakref.WeakSet()


class TimeoutOption(Option):
    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        Option.__init__(self, TIMEOUT_RANK, WORKER_ONLY | UNNESTABLE | DECORATED, False)
        self.seconds = seconds

    def make_control(self, pool: Pool, task: Task, following: TaskControl | None) -> TaskControl:
        control = Timeout.__new__(Timeout)
        control.prepare(following, pool, self.seconds)
        return one_at_a_time(pool, control) if task._flags & PERIODIC else control


class Attempt(Task):
    """One call of a function that has a timeout. The pool's lock guards these fields."""

    __slots__ = ("controls", "due", "overrun", "was_called_back", "worker")

    def _begin(self, task: Task, worker: Worker, due: float) -> None:
        self._prepare(task._owner, task._fn, (), None, DETACHED | UNNESTABLE)
        self._phase = RUNNING
        self._order = _NO_FORKS
        self._prev = task
        self.controls: TaskControl = task._control  # Their `call`s are under way, so must live.
        self.worker, self.due = worker, due
        self.overrun: Overrun | None = None
        self.was_called_back = False  # By `on_interrupt`, so an error is to be expected.


class Timeout(TaskControl):
    __slots__ = ("attempt", "pool", "seconds")

    def prepare(self, following: TaskControl | None, pool: Pool, seconds: float) -> None:
        self.link(following)
        self.pool, self.seconds = pool, seconds
        self.attempt: Attempt | None = None  # The one that is running, and still in time.

    def call(self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        attempt = Attempt.__new__(Attempt)
        self.begin(attempt, current_worker())
        try:
            result = TaskControl.call(self, fn, args, kwargs)
        except BaseException as error:
            if not self.try_end_in_time(attempt) and attempt.was_called_back:
                raise Interrupted from error
            raise
        else:
            return result if self.try_end_in_time(attempt) else None
        finally:
            attempt = None  # type: ignore[assignment]  # See TaskRunner.run_task.

    def begin(self, attempt: Attempt, worker: Worker) -> None:
        attempt._begin(worker.task, worker, self.pool.timers.clock.now() + self.seconds)
        self.pool.lock.acquire()
        try:
            attempt._interrupt = worker.task._interrupt
            worker.task = self.attempt = attempt
            watchdog = self.pool.need_watchdog_locked()
            watchdog.add_locked(watchdog.timers, self, attempt.due)
        finally:
            self.pool.lock.release()

    def try_end_in_time(self, attempt: Attempt) -> bool:
        self.pool.lock.acquire()
        try:
            is_in_time = self.try_end_in_time_locked(attempt)
        finally:
            self.pool.lock.release()
        if attempt.overrun is not None and not self.pool.forked:
            # The future ends before after_execute, unless a retry's predicate is holding that up.
            wait_for(attempt.overrun.latch, now() + _LEAST_PATIENCE, False)
        return is_in_time

    def try_end_in_time_locked(self, attempt: Attempt) -> bool:
        if not self.pool.forked and self.pool.timers.clock.now() >= attempt.due:
            self.expire_locked(attempt, "")  # It may have kept the GIL from the watchdog.
        if attempt.overrun is not None:
            attempt.overrun.end_locked()
            return False
        self.pool.need_watchdog_locked().timers.remove(self)
        task = attempt._prev
        if attempt._interrupt == DELIVERED and task._interrupt == REQUESTED:
            task._interrupt = DELIVERED
        attempt.worker.task = task
        self.attempt = attempt._prev = None
        return True

    def fire_locked(self) -> None:
        if self.attempt is not None:
            worker = self.attempt.worker
            self.expire_locked(self.attempt, describe_place(worker.thread, worker.greenlet))

    def expire_locked(self, attempt: Attempt, place: str) -> None:
        if attempt is not self.attempt:
            return
        task = attempt._prev
        self.pool.need_watchdog_locked().timers.remove(self)
        self.attempt = attempt._prev = None
        attempt.overrun = Overrun(self.pool, attempt, max(self.seconds, _LEAST_PATIENCE))
        attempt.overrun.begin_locked()
        error = TaskTimeoutError(
            f"task {name_of(attempt._fn)} did not finish within {self.seconds:g} s{place}"
        )
        hand_off_locked(
            self.pool, partial(fail_run_locked, self.pool, task, error, attempt.overrun.latch)
        )


class Overrun(Timer):
    """An attempt whose time is up, until its function returns."""

    __slots__ = ("attempt", "first_seen", "latch", "patience", "pool", "until")

    def __init__(self, pool: Pool, attempt: Attempt, patience: float) -> None:
        Timer.__init__(self)
        self.pool = pool
        self.attempt: Any = attempt  # None once it has returned.
        self.patience = patience  # How long other tasks wait for it, once it is abandoned.
        self.latch = new_latch()  # Opens when the pool has dealt with the timeout.
        self.until = now() + _WAIT_AT_EXIT
        self.first_seen: dict[Task, float] = {}  # The tasks that it keeps from starting.

    def begin_locked(self) -> None:
        self.attempt.controls.note_overrun_locked(self.attempt, LATE, 0.0)
        self.pool.interrupt_locked(self.attempt)
        self.set_timer_locked()

    def set_timer_locked(self) -> None:
        watchdog = self.pool.need_watchdog_locked()
        watchdog.add_locked(watchdog.real_timers, self, now() + _GRACE)

    def fire_locked(self) -> None:
        hand_off_locked(self.pool, self.give_up_locked)

    def give_up_locked(self) -> None:
        pool, attempt = self.pool, self.attempt
        if attempt is None or attempt.worker.status != LIVE:
            return
        if attempt.worker not in pool.workers.abandoned:
            pool.workers.note_hang(attempt.worker, self.until)
            attempt.controls.note_overrun_locked(attempt, GIVEN_UP, self.patience)
        if pool.settings.strict_order and (
            pool.state.value() == OPEN or pool.count_pending_locked()
        ):
            self.keep_order_locked()
        else:
            self.set_endless_locked(False)
            pool.workers.abandon(attempt.worker)
            pool.note_departure_locked(attempt.worker)
            if not pool.may_replace_abandoned() and pool not in _warned:
                _warned.add(pool)
                pool.lock.defer(partial(_warn, pool.settings.name, len(pool.workers.abandoned)))
        pool.replenish_locked()

    def keep_order_locked(self) -> None:
        """A single-thread pool gets no second worker. Its tasks wait, but not for ever."""
        self.set_endless_locked(True)
        moment = self.pool.timers.clock.now()
        waiting = [task for task in self.pool.pending_tasks_locked(False) if _is_runnable(task)]
        self.first_seen = {task: self.first_seen.get(task, moment) for task in waiting}
        for task in waiting:
            if moment - self.first_seen[task] >= self.patience:
                del self.first_seen[task]
                shed_locked(self.pool, task, "waited in vain for a task that has timed out")
        self.set_timer_locked()

    def set_endless_locked(self, is_endless: bool) -> None:
        """`wait_idle` passes over it, as over a periodic task."""
        self.pool.periodic += is_endless - (self.attempt._flags & PERIODIC != 0)
        self.attempt._flags = DETACHED | UNNESTABLE | (PERIODIC if is_endless else 0)

    def end_locked(self) -> None:
        pool, attempt = self.pool, self.attempt
        self.set_endless_locked(False)
        self.attempt = None
        pool.need_watchdog_locked().real_timers.remove(self)
        attempt._owner = TaskOwner(pool.settings, False)  # The pool has counted the task already.
        if attempt.worker.status == LIVE:
            pool.workers.note_hang(attempt.worker, None)
        else:
            attempt.worker.must_exit = True
        attempt.controls.note_overrun_locked(attempt, RETURNED, 0.0)
        pool.rebalance_locked()


def _is_runnable(task: Task) -> bool:
    return task._place == READY or task._place == QUEUED


def _warn(name: str, abandoned: int) -> None:
    LOGGER.warning(
        "pool %r has %d threads stuck in tasks that timed out, and replaces no more of them. "
        "dump() shows where they are; taskmill.on_interrupt() can break a blocking call.",
        name,
        abandoned,
    )
