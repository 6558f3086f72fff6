"""Waits for a run in place of a worker whose event loop iterates it.

The pool cannot see a coroutine wait, and a task that ran inside it would block the loop. So another
thread waits, and counts among the pool's stalled workers. Where a worker would run a task inside
its wait, the stand-in has the pool start an extra worker for it.
"""

from __future__ import annotations

from ..base.constants import BATCH, FAILED, LIVE, PENDING
from ..future.future import error_to_raise
from ..pool.pool import Pool
from ..pool.worker import Worker
from ..task.owner import new_latch
from ..task.task import Task
from ..task.waits import Wait
from .pipeline_nesting import PipelineWorker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GLANCE = 0.001  # About how long an extra worker takes to come or go.


class StandIn(Worker):
    """It is none of the pool's workers, and runs no task."""

    __slots__ = ("latest", "tokens")

    def __init__(self, pool: Pool) -> None:
        Worker.__init__(self, pool)
        self.latest: Any = None  # The last task for which it has had a worker added.
        self.tokens: list[Task] = []  # Each keeps an extra worker until the wait is over.

    def block(self, wait: Wait, deadline: float) -> bool:
        try:
            return Worker.block(self, wait, deadline)
        finally:
            if self.tokens:
                self.pool.with_lock(self.return_workers_locked, ())

    def return_workers_locked(self) -> None:
        while self.tokens:
            self.pool.end_extra_locked(self.tokens.pop())

    def try_help_locked(self, wait: Wait) -> bool:
        """One task at a time, as the worker would."""
        pool = self.pool
        if self.latest in pool.extra:
            if self.latest._phase != PENDING or self.latest in self.tokens:
                return False
            if not pool.waiters.are_all_stuck(len(pool.workers.slots) - 1):
                self.patience = _GLANCE
                return False
            pool.end_extra_locked(self.latest)  # The pool has shrunk, and its worker has left.
        if pool.surplus:  # Nothing tells of a worker's leaving, unless all the others are stuck.
            self.patience = _GLANCE
        return Worker.try_help_locked(self, wait)

    def try_begin_locked(self, task: Task) -> bool:
        for token in self.tokens:
            if token._phase == FAILED:  # No thread could be started.
                self.deadlock, self.patience = error_to_raise(token), 0.0
                return False
        if task._owner is self.pool and not task._flags & BATCH:
            self.latest, self.patience = task, _GLANCE
            self.pool.add_worker_for_locked(task)
        else:
            self.add_worker_locked()
        pool = self.pool
        if len(pool.workers.slots) <= pool.target_locked() + len(pool.extra):
            # A floor under the pool's size would keep the other extra workers on for other tasks.
            pool.extra[self.latest] = 0
            pool.recount_locked()
        return False

    def add_worker_locked(self) -> None:
        """A batch or a forked task cannot be put first, so this worker takes whatever is next."""
        self.latest = new_latch()
        self.tokens.append(self.latest)
        self.pool.extra[self.latest] = len(self.pool.workers.slots) + 1
        self.pool.recount_locked()
        self.pool.recruit_locked()
        self.pool.rebalance_locked()


def stand_in_for(worker: Worker) -> Worker:
    stand_in: Worker
    if isinstance(worker, PipelineWorker):  # It need only pass the needs on to the outer run.
        outer = worker
        stand_in = PipelineWorker(outer.needs, outer.pool)
    else:
        stand_in = StandIn(worker.pool)
    stand_in.status, stand_in.busy, stand_in.target = LIVE, True, None
    return stand_in
