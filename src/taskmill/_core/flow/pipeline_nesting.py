"""Lets a pool see through a pipeline that one of its workers iterates.

That worker waits for the run's threads, which may wait for its pool: for a call, for room, for any
future, or for an inner pipeline that does. So each of those threads lists its wait in the run's
`Needs`, and the worker blocks in a `NestedWait` that shows them to the pool as its own. If the
consumer is itself a thread of an outer run, it lists them there in turn.

A watcher collects the needs and enlists in one section, and each change wakes it to collect again.
"""

from __future__ import annotations

from itertools import chain

from ..base.constants import DELIVERED, FOREVER, RUNNING
from ..base.errors import DeadlockError
from ..pool.pool import Pool
from ..pool.worker import Worker
from ..task.owner import TaskOwner
from ..task.task import Task
from ..task.waits import TaskWait, Wait, belongs_to
from .pipeline_waiter import Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


class Need:
    """A thread's wait for a pool. Others may question it under that pool's lock, until it ends."""

    __slots__ = ("deadline", "is_shown", "pool", "wait")

    def __init__(self, pool: TaskOwner, wait: Wait, deadline: float) -> None:
        self.pool, self.deadline = pool, deadline
        self.wait: Wait | None = wait
        self.is_shown = False  # A watcher has collected it.

    def end_locked(self) -> None:
        self.wait = None


class NestedWait(Wait):
    """A worker's `wait` for a run. It also ends when what the run needs has changed."""

    __slots__ = ("calls", "is_stale", "needs", "pool", "wait")

    def __init__(self, wait: Wait, pool: TaskOwner | None) -> None:
        self.wait = wait
        self.begin(self.wait.owner, self.wait.parker)
        self.interruptible = self.wait.interruptible
        self.pool = pool  # The worker's, or None if it passes everything on to an outer run.
        self.needs: list[Need] = []  # These two are of any pool, and fixed once collected.
        self.calls: list[Task] = []
        self.is_stale = False

    def is_over(self) -> bool:
        return self.is_stale or self.wait.is_over()

    def waits_locked(self) -> list[Wait]:
        """Those of the run's threads that only the worker's pool can end."""
        waits = []
        for need in self.needs:
            if need.pool is self.pool and need.wait is not None and not need.wait.is_over():
                if need.wait.depends_on(need.pool, need.deadline):
                    waits.append(need.wait)
        return waits

    def calls_locked(self) -> list[Task]:
        calls = []
        for call in self.calls:
            if self.pool is not None and belongs_to(call, self.pool):
                calls.append(call)
        return calls

    def depends_on(self, pool: TaskOwner, deadline: float) -> bool:
        return pool is self.pool and bool(self.calls_locked() or self.waits_locked())

    def awaited(self) -> Iterable[Task]:
        parts: list[Iterable[Task]] = [self.calls_locked()]
        for wait in self.waits_locked():
            parts.append(wait.awaited())
        return chain.from_iterable(parts)

    def blocked_task(self) -> Task | None:
        for wait in self.waits_locked():
            task = wait.blocked_task()
            if task is not None:
                return task
        return None

    def explain(self) -> tuple[str, Task | None]:
        return "a pipeline", None


class Needs:
    """What one run waits for, and the workers that wait for the run. The run's lock guards it."""

    __slots__ = ("calls", "guard", "listed", "stopped", "watchers")

    def __init__(self, guard: TaskOwner, calls: dict[Any, Any]) -> None:
        self.guard, self.calls = guard, calls  # The engine's, which it must not keep alive.
        # A thread's own wait, or that for an inner run; and whether it goes on after a stop.
        self.listed: dict[Need | NestedWait, bool] = {}
        self.watchers: list[NestedWait] = []
        self.stopped = False

    def add_locked(self, entry: Need | NestedWait, pool: TaskOwner | None, lasts: bool) -> None:
        self.listed[entry] = lasts
        self.wake_locked(pool)

    def remove_locked(self, entry: Need | NestedWait, pool: TaskOwner | None) -> None:
        self.listed.pop(entry, None)
        self.wake_locked(pool)

    def note_call_locked(self, future: object) -> None:
        """A call has been submitted, or has ended."""
        if self.watchers and isinstance(future, Task):
            task = future
            self.wake_locked(task._owner.home())

    def stop_locked(self) -> None:
        """No worker is to run a task for a wait that is about to be interrupted."""
        self.stopped = True
        self.wake_locked(None)

    def wake_locked(self, pool: TaskOwner | None) -> None:
        """Those whom a change on this pool concerns; None stands for any pool."""
        for watcher in self.watchers:
            if pool is None or watcher.pool is None or watcher.pool is pool:
                watcher.is_stale = True
                watcher.parker.unpark()

    def watch_locked(self, watcher: NestedWait) -> None:
        self.watchers.append(watcher)
        for future in self.calls:
            if isinstance(future, Task):
                call = future
                if not self.stopped or call._phase == RUNNING:  # The others are being withdrawn.
                    watcher.calls.append(call)
        for entry, lasts in self.listed.items():
            if self.stopped and not lasts:
                continue
            if isinstance(entry, NestedWait):
                inner = entry
                watcher.needs.extend(inner.needs)
                watcher.calls.extend(inner.calls)
            else:
                need = entry
                need.is_shown = True
                watcher.needs.append(need)

    def unwatch_locked(self, watcher: NestedWait) -> None:
        if watcher in self.watchers:
            self.watchers.remove(watcher)

    def block(self, worker: Worker, wait: Wait) -> None:
        """Have a worker wait for something that the run's threads bring about."""
        pool = None if isinstance(worker, PipelineWorker) else worker.pool
        task: Task | None = None if pool is None else worker.task
        while not wait.is_over():
            watcher = NestedWait(wait, pool)
            try:
                self.guard.with_lock(self.watch_locked, (watcher,))
                if watcher.needs and task is not None:
                    task._owner.try_attach(task, watcher)  # So that the pool looks for a cycle.
                worker.block(watcher, FOREVER)
            except DeadlockError:
                if worker.pool.settings.strict_order:
                    raise _order_error(worker.pool.settings.name) from None
                raise
            finally:
                if not worker.pool.forked:  # Or the lock may be held for good.
                    self.guard.with_lock(self.unwatch_locked, (watcher,))
                    if watcher.needs and task is not None:
                        task._owner.detach(task, watcher)
            if worker.pool.forked:
                wait.block(FOREVER)

    def wait_for_end(self, worker: Worker, task: Task) -> None:
        """Of a call or a pool of the run, whose threads may need the worker's pool to clean up."""
        wait = TaskWait(task, False)
        try:
            if wait.owner.try_attach(task, wait):
                self.block(worker, wait)
        finally:
            wait.owner.detach(task, wait)


def _order_error(name: str) -> DeadlockError:
    return DeadlockError(
        f"a pipeline waits for a task of the single_thread_pool {name!r}, whose only worker is "
        "iterating that pipeline. Iterate it elsewhere, or use a ThreadPoolExecutor, which may run "
        "one task inside another."
    )


class PipelineWorker(Worker):
    """A carrier or a reader. While it is parked, its run lists what it waits for."""

    __slots__ = ("needs",)

    def __init__(self, needs: Needs, pool: Pool) -> None:
        Worker.__init__(self, pool)
        self.needs = needs

    def wait_once(self, wait: Wait, deadline: float, remaining: float) -> None:
        inner = wait if isinstance(wait, NestedWait) else None
        pool = _pool_awaited(wait) if inner is None else None
        if inner is not None and (inner.needs or inner.calls):
            self.wait_listed(inner, None, wait, deadline, remaining)
        elif pool is None:
            Worker.wait_once(self, wait, deadline, remaining)
        else:
            need = Need(pool, wait, deadline)
            try:
                self.wait_listed(need, pool, wait, deadline, remaining)
            finally:
                if need.is_shown:
                    pool.with_lock(need.end_locked, ())

    def wait_listed(
        self, entry: Any, pool: TaskOwner | None, wait: Wait, deadline: float, remaining: float
    ) -> None:
        lasts = not wait.interruptible or self.task is None or self.task._interrupt == DELIVERED
        try:
            self.needs.guard.with_lock(self.needs.add_locked, (entry, pool, lasts))
            Worker.wait_once(self, wait, deadline, remaining)
        finally:
            self.needs.guard.with_lock(self.needs.remove_locked, (entry, pool))


def _pool_awaited(wait: Wait) -> TaskOwner | None:
    if isinstance(wait, Waiter):
        return None
    owner = wait.owner.home()
    if not isinstance(owner, Pool):  # It may be for several futures.
        future = next(iter(wait.awaited()), None)
        if isinstance(future, Task):
            task = future
            owner = task._owner.home()
    return owner if isinstance(owner, Pool) and not owner.forked else None
