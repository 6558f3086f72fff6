"""How a worker waits inside a task: it can be interrupted, and may run another task meanwhile."""

from __future__ import annotations

from types import FunctionType

from ..base.constants import (
    BATCH,
    CALLS_TO_NEST,
    CALLS_TO_WAIT,
    DELIVERED,
    FOREVER,
    HELD,
    LIVE,
    REQUESTED,
    UNDISTURBED,
    UNNESTABLE,
)
from ..base.errors import Interrupted
from ..base.interpreted import checkpoint
from ..base.primitives import RUNS_BYTECODE, copy_of, has_headroom, now
from ..task.task import Task
from ..task.waits import Wait
from .deadlock import (
    cycle_error,
    find_cycle,
    find_startable,
    first_pending,
    is_room_kept_by_waiters,
    order_error,
    try_overflow,
    wake_a_helper,
)
from .pool import Pool
from .task_runner import TOO_DEEP, TaskRunner


class Worker(TaskRunner):
    """Only the worker's own thread writes these fields."""

    __slots__ = ("can_nest", "deadlock", "patience", "seen_interrupts", "wait")

    def __init__(self, pool: Pool) -> None:
        TaskRunner.__init__(self, pool)
        self.seen_interrupts = 0
        self.wait: Wait | None = None
        self.can_nest = False  # Whether the stack has room for a task inside that wait.
        # What `plan_locked` found, besides `unreachable`: an error to raise, and how long to sleep.
        self.deadlock: BaseException | None = None
        self.patience: float = FOREVER

    def is_interrupted(self) -> bool:
        """Whether the innermost task has yet to see `Interrupted`."""
        if self.seen_interrupts != self.pool.waiters.interrupts:
            self.pool.with_lock(self.inherit_interrupts_locked, ())
        return is_interrupted(self.task, self.pool)

    def inherit_interrupts_locked(self) -> None:
        """A request reaches the tasks that run inside a task, until that task has seen it."""
        self.seen_interrupts = self.pool.waiters.interrupts
        requested = False
        for task in reversed(self.stack_locked()):
            if requested and task._interrupt == UNDISTURBED:
                task._interrupt = REQUESTED
            requested = task._interrupt == REQUESTED

    def raise_if_interrupted(self) -> None:
        if self.is_interrupted():
            self.task._interrupt = DELIVERED
            raise Interrupted

    def block(self, wait: Wait, deadline: float) -> bool:
        pool = self.pool
        # A finalizer may have interrupted a section, or another wait.
        if pool.lock.is_reentered() or self.wait is not None:
            return wait.block(deadline)
        if self.status == LIVE and not self.busy:
            return self.block_while_idle(wait, deadline)
        while not wait.is_over():
            if pool.forked:
                return wait.block(deadline)
            if wait.interruptible:
                self.raise_if_interrupted()
            if self.status != LIVE:
                return wait.block(deadline)
            remaining = deadline if deadline == FOREVER else deadline - now()
            if remaining <= 0:
                return False
            self.wait_once(wait, deadline, remaining)
        return True

    def block_while_idle(self, wait: Wait, deadline: float) -> bool:
        """An initializer or a finalizer waits: the pool must not count on this worker meanwhile."""
        self.pool.with_lock(self.set_busy_locked, (True,))
        try:
            return self.block(wait, deadline)
        finally:
            self.pool.with_lock(self.set_busy_locked, (False,))
            self.parker.unpark()

    def set_busy_locked(self, busy: bool) -> None:
        self.pool.get_up_locked(self)
        self.pool.set_busy_locked(self, busy)
        self.pool.replenish_locked()

    def wait_once(self, wait: Wait, deadline: float, remaining: float) -> None:
        self.can_nest = has_headroom(CALLS_TO_NEST)
        self.unreachable = None
        if not self.can_nest and not has_headroom(CALLS_TO_WAIT):
            if deadline == FOREVER and self.task is not None and self.task._prev is not None:
                self.unreachable = next(iter(wait.awaited()), None)  # For `record_error`.
            raise RecursionError(TOO_DEEP)
        nests = False
        try:
            self.wait = wait
            nests = self.pool.with_lock(self.plan_locked, (wait, deadline)) is True
            if not nests and self.patience and not wait.is_over():
                if wait.owner is not self.pool and remaining == FOREVER:
                    wait.owner.check_waitable()
                wait.parker.park(min(remaining, self.patience), wait.owner.spin_policy, None)
        finally:
            if not nests:
                self.pool.with_lock(self.end_wait_locked, ())
            self.wait = None
        if nests:
            self.run_nested(wait.interruptible)
        elif self.unreachable is not None:
            self.fail_unreachable()
        elif self.deadlock is not None:
            deadlock, self.deadlock = self.deadlock, None
            raise deadlock

    def end_wait_locked(self) -> None:
        self.pool.waiters.remove(self)

    def plan_locked(self, wait: Wait, deadline: float) -> bool:
        """Decide how to spend a wait. True if a task has been begun inside it.

        A wait that *stalls* is one that only this pool's workers can end. Such a worker, in order:

        1. helps, by running a task that it waits for, if this pool has had to do that before;
        2. raises DeadlockError, if all that it waits for is stuck for good;
        3. breaks the stall, if it is the last worker to be stuck;
        4. or parks: some worker is still going, and will come to step 3 if it stalls too.
        """
        pool = self.pool
        self.patience = 0.0  # Plan again at once, unless this gets as far as parking.
        if self.seen_interrupts != pool.waiters.interrupts:
            self.inherit_interrupts_locked()
        if self.status != LIVE or (wait.interruptible and is_interrupted(self.task, pool)):
            return False
        wait.watch_pool_locked(pool, deadline)
        if wait.stalls and pool.timers.size and pool.timers.seconds_to_next() <= 0:
            pool.rebalance_locked()  # There may be no idle worker to fire them.
        self.patience = FOREVER
        if wait.stalls and self.can_nest and self.try_help_locked(wait):
            return True
        pool.waiters.add(self, wait)
        if not wait.stalls or wait.is_over():
            return False
        cycle = find_cycle(self, pool)
        if cycle is not None:
            self.deadlock, self.patience = cycle_error(self.task, cycle), 0.0
            return False
        self.patience = min(self.patience, pool.waiters.seconds_to_review())
        is_last = pool.waiters.are_all_stuck(len(pool.workers.slots))
        if pool.timers.size and (is_last or self.could_help_later_locked(wait)):
            self.patience = min(self.patience, pool.timers.seconds_to_next())
        if not is_last and is_room_kept_by_waiters(pool):
            try_overflow(wait, pool)
        return is_last and self.break_stall_locked(wait)

    def could_help_later_locked(self, wait: Wait) -> bool:
        task = first_pending(wait) if self.pool.waiters.helps else None
        return task is not None and task._owner is self.pool and task._place == HELD

    def try_help_locked(self, wait: Wait) -> bool:
        pool = self.pool
        if not pool.waiters.helps or pool.surplus:  # An extra worker may be about to leave.
            return False
        if pool.count_runnable_locked() <= pool.free_workers_locked():
            return False
        task = find_startable(wait, pool)
        return task is not None and self.try_begin_locked(task)

    def break_stall_locked(self, wait: Wait) -> bool:
        pool = self.pool
        if try_overflow(wait, pool):
            return False
        task = first_pending(wait) if pool.settings.strict_order else find_startable(wait, pool)
        if task is None:
            wake_a_helper(pool)
            return False
        self.patience = 0.0
        pool.waiters.remove(self)
        if pool.settings.strict_order:
            self.deadlock = order_error(self.task, task)
        elif not self.can_nest:
            self.unreachable = task
        else:
            pool.waiters.begin_helping()
            return self.try_begin_locked(task)
        return False

    def try_begin_locked(self, task: Task) -> bool:
        # What runs inside a task with a timeout would be interrupted, and abandoned, with it.
        if task._flags & UNNESTABLE or (self.is_timed_locked() and not task._flags & BATCH):
            self.pool.add_worker_for_locked(task)
            return False
        return self.try_nest_locked(self.pool.claim_locked(task))

    def is_timed_locked(self) -> bool:
        if self.pool.watchdog is not None:
            for task in self.stack_locked():
                if task._flags & UNNESTABLE:
                    return True
        return False

    def try_nest_locked(self, started: Task | None) -> bool:
        if started is None:
            self.patience = 0.0  # Someone else got it first.
            return False
        started._prev = self.task
        self.task = started
        return True

    def run_nested(self, interruptible: bool) -> None:
        phase, outcome = self.phase, self.outcome  # A hook or finalizer may be what is waiting.
        self.run_task(copy_of(self.initial_context))
        if not RUNS_BYTECODE and type(self.task._fn) is not FunctionType:
            checkpoint()
        # A callback that waits would use up the outer task's interruption.
        owed = self.task._prev is not None and self.task._prev._interrupt != DELIVERED
        self.complete(False)
        if owed and self.task._interrupt == DELIVERED:
            self.task._interrupt = REQUESTED
        self.phase, self.outcome = phase, outcome
        if interruptible:
            self.raise_if_interrupted()


def is_interrupted(task: Task | None, pool: Pool) -> bool:
    """Whether the task has yet to see `Interrupted`."""
    return task is not None and (
        task._interrupt == REQUESTED or (pool.state.stopping and task._interrupt != DELIVERED)
    )
