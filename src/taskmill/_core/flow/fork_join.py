"""Work stealing: a deque for each worker, and joins that help.

Forking and joining take only the worker's own deque lock. The pool lists the deques that may have
tasks. A worker that finds one empty strikes it off and marks it as `watched`, under that deque's
lock; the next fork there sees the mark and tells the pool. So either the search sees the task, or
the fork sees the searcher.
"""

from __future__ import annotations

from functools import partial

from ..base.constants import BATCH, CALLS_TO_NEST, CANCELLED, CLOSED, LIVE, NOWHERE, PENDING
from ..base.primitives import current_worker, has_headroom, thread_id
from ..pool.deadlock import find_awaited, find_startable
from ..pool.pool import Pool
from ..pool.worker import Worker
from ..submit.submitter import Dispatcher
from ..task.owner import TaskOwner
from ..task.task import Task
from ..task.waits import TaskWait, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..base.settings import Settings
    from ..pool.worker_set import WorkerSlot
    from ..submit.submitter import Submitter

_STAMP_STRIDE = 61  # A fork costs less than a submit, so fewer can be timed.


class WorkerDeque(TaskOwner):
    """Its worker pushes and pops at the end of `ready`; thieves take from the front."""

    __slots__ = ("joined_below", "pool", "pushes", "thread", "watched", "worker")

    def __init__(self, pool: ForkJoinCore, worker: ForkJoinWorker) -> None:
        self.pool = pool
        # None once it has ended, as its thread's number may be reused.
        self.worker: ForkJoinWorker | None = worker
        self.thread = thread_id()
        TaskOwner.__init__(self, self.pool.settings, False)
        # A queued task's _order is this count at its fork; a running task's, this count at its
        # start. So what a running task has forked is what has an _order no lower than its own.
        self.pushes = 0
        # The worker is joining the tasks below this _order oldest first. A thief at that end would
        # always have the one that it wants next, so thieves take these from the other end.
        self.joined_below = 0  # Guarded by the pool's lock.
        self.watched = True

    def home(self) -> TaskOwner:
        return self.pool

    def try_join(self, task: Task) -> bool:
        if self.thread != thread_id() or self.worker is None or self.forked:
            return False
        return self.worker.try_join(task)

    def push(self, task: Task) -> bool:
        lock = self.lock
        if lock.is_owned() or self.pool.lock.is_owned():
            (lock if lock.is_owned() else self.pool.lock).defer(partial(self.push_deferred, task))
            return True
        lock.acquire()
        try:
            if self.pool.state.stopping:
                return False
            self.ready.insert(task, 1)
            task._order = self.pushes
            self.pushes = self.pushes + 1
            self.submitted = self.submitted + 1
            watched = self.watched
        finally:
            lock.release()
        if watched:
            self.pool.with_lock(self.offer_work_locked, ())
        return True

    def push_deferred(self, task: Task) -> None:
        if task._phase == PENDING and task._place == NOWHERE and not self.push(task):
            self.try_move(task, PENDING, CANCELLED, CLOSED)

    def check_waitable(self) -> None:
        self.pool.check_waitable()

    # These need the pool's lock, and take the deque's.

    def offer_work_locked(self) -> None:
        if self not in self.pool.offering:
            self.pool.offering.append(self)
        self.lock.acquire()
        self.watched = False
        self.lock.release()
        self.pool.find_thief_locked()
        if self.pool.waiters.stalled:
            self.pool.waiters.wake_all(True)

    def steal_locked(self) -> Task | None:
        started = None
        if self.joined_below:
            self.lock.acquire()
            if self.ready.size and self.ready.end._prev._order < self.joined_below:
                started = self.claim_locked(self.ready.end._prev)
            self.lock.release()
        if started is None:
            self.joined_below = 0
            return self.claim_from_locked(0)
        return started

    def claim_from_locked(self, order: int) -> Task | None:
        """Begin the oldest task whose _order is at least `order`; failing that, watch for one."""
        self.lock.acquire()
        task = self.ready.end._next
        while task is not self.ready.end and (task._order < order or task._phase != PENDING):
            task = task._next
        started = None if task is self.ready.end else self.claim_locked(task)
        if started is None:
            self.watched = True
        self.lock.release()
        return started

    def has_work_or_watch_locked(self) -> bool:
        self.lock.acquire()
        has_work = self.ready.size > 0
        self.watched = self.watched or not has_work
        self.lock.release()
        return has_work


class ForkJoinCore(Pool):
    """Tasks from outside wait in the pool's own queue."""

    __slots__ = ("offering",)

    def __init__(self, settings: Settings, make_worker: Callable[[Any], WorkerSlot]) -> None:
        self.offering: list[WorkerDeque] = []
        Pool.__init__(self, settings, make_worker)
        self.waiters.begin_helping()

    def find_thief_locked(self) -> None:
        """Some deque has a task."""
        if self.workers.sleeper is not None:
            if self.workers.waking is None:
                self.workers.try_wake_one()
        elif self.busy == len(self.workers.slots) < self.max_workers:
            self.recruit_locked()

    def take_locked(self, slot: WorkerSlot) -> bool:
        thief: Any = slot
        if not Pool.take_locked(self, slot) and (self.surplus or not self.try_steal_locked(thief)):
            return False
        thief.mark(thief.task)
        while self.offering:  # This worker may have been woken for another task.
            deque = self.offering[0]
            if deque.has_work_or_watch_locked():
                self.find_thief_locked()
                break
            del self.offering[0]
        return True

    def try_steal_locked(self, thief: ForkJoinWorker) -> bool:
        while self.offering:
            deque = self.offering[0]
            thief.task = deque.steal_locked()
            if thief.task is not None:
                self.count_locked("steals", int(deque is not thief.deque))
                self.set_busy_locked(thief, True)
                return True
            del self.offering[0]
        return False

    def replenish_locked(self) -> None:
        if self.offering:  # A worker that is abandoned leaves what it has forked.
            self.find_thief_locked()
        Pool.replenish_locked(self)

    def is_drained_locked(self) -> bool:
        return not self.busy and Pool.is_drained_locked(self)  # A running task may still fork.


class ForkJoinWorker(Worker):
    __slots__ = ("deque", "dispatcher")

    def run(self) -> None:
        # Made here, since references are cheapest for the thread that made the object.
        self.deque = WorkerDeque(self.pool, self)  # type: ignore[arg-type]
        self.dispatcher = Dispatcher(self.pool, self.deque, _STAMP_STRIDE)
        try:
            Worker.run(self)
        finally:
            self.deque.worker = None

    def check_in_locked(self) -> bool:
        if not Worker.check_in_locked(self):
            return False
        self.own_deque = self.deque
        self.pool.lock.enclose(self.deque.lock)
        self.pool.deques.append(self.deque)
        return True

    def mark(self, task: Task) -> None:
        if not task._flags & BATCH:
            task._order = self.deque.pushes

    def try_nest_locked(self, started: Task | None) -> bool:
        if started is not None:
            self.mark(started)
        return Worker.try_nest_locked(self, started)

    def get_task(self) -> bool:
        if self.task is not None:
            self.complete(self.task._owner is self.pool and not self.deque.ready.size)
        if self.task is None and self.busy and not self.pool.forked:
            self.try_begin_own(None)
        return self.task is not None or self.wait_for_task()

    def try_begin_own(self, task: Task | None) -> bool:
        """Begin a task of this worker's deque, by default the newest."""
        deque = self.deque
        deque.lock.acquire()
        if task is None and deque.ready.size:
            task = deque.ready.end._prev
        began = task is not None and self.try_nest_locked(deque.claim_locked(task))
        deque.lock.release()
        return began

    def try_join(self, task: Task) -> bool:
        if not self.busy or self.deque.lock.is_owned():
            return False
        if self.pool.lock.is_owned() or self.wait is not None:
            return False
        self.raise_if_interrupted()
        if not has_headroom(CALLS_TO_NEST) or not self.try_begin_own(task):
            return False
        self.run_nested(True)
        return True

    def try_help_locked(self, wait: Wait) -> bool:
        task = find_startable(wait, self.pool)
        if task is not None:
            return self.try_begin_locked(task)
        if type(wait) is TaskWait:
            join = wait
            if join.task._owner is self.deque:
                self.deque.joined_below = self.deque.pushes
        task = self.claim_descendant_locked(wait)
        return task is not None and self.try_nest_locked(task)

    def try_begin_locked(self, task: Task) -> bool:
        owner = task._owner
        if owner is self.pool:
            return Worker.try_begin_locked(self, task)
        owner.lock.acquire()
        started = owner.claim_locked(task)
        owner.lock.release()
        self.pool.count_locked("steals", int(started is not None and owner is not self.deque))
        return self.try_nest_locked(started)

    def claim_descendant_locked(self, wait: Wait) -> Task | None:
        """Steal what the awaited tasks have forked, or what the tasks that they await have."""
        awaited = find_awaited(wait, self.pool)
        others: dict[Any, None] = self.pool.workers.slots
        for other in others:
            order = -1 if other is self or not other.busy else other.find_order_locked(awaited)
            task: Task | None = None if order < 0 else other.deque.claim_from_locked(order)
            if task is not None:
                self.pool.count_locked("steals", 1)
                return task
        return None

    def find_order_locked(self, awaited: set[Task]) -> int:
        """The _order of the outermost of those tasks that this worker runs, or -1."""
        order = -1
        self.deque.lock.acquire()
        for task in self.stack_locked():
            if not task._flags & BATCH and task in awaited:
                order = task._order
        self.deque.lock.release()
        return order


class Forker:
    """Its method is the public function, which needs the common pool, which the façade makes."""

    __slots__ = ("common_pool",)

    def __init__(self, common_pool: Callable[[], Submitter]) -> None:
        self.common_pool = common_pool

    def fork(self, fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Any:
        """Queue a call on this worker's deque, or else on `common_pool()`. `result` joins it."""
        worker = current_worker()
        task = _try_push(worker, fn, args, kwargs) if type(worker) is ForkJoinWorker else None
        return self.common_pool().submit(fn, *args, **kwargs) if task is None else task


def _try_push(
    worker: ForkJoinWorker, fn: object, args: tuple[Any, ...], kwargs: Any
) -> Task | None:
    if worker.status != LIVE:
        return None
    task = worker.dispatcher.make_task(fn, args, kwargs, 0, None)
    if not worker.deque.push(task):
        raise worker.pool.state.closed_error()
    return task
