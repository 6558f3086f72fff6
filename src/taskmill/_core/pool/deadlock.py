"""Seeing through the waits of a pool's workers. Everything here runs under the pool's lock.

Each worker looks at the whole picture as it begins to wait, so the last to stall sees the stall,
and the one that closes a cycle sees the cycle.
"""

from __future__ import annotations

from ..base.constants import BATCH, HELD, OVERFLOW, PENDING, RUNNING
from ..base.errors import DeadlockError, name_of
from ..task.owner import tasks_in
from ..task.task import Task
from ..task.waits import Wait, belongs_to
from .pool import Pool
from .worker_set import WorkerSlot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


def find_startable(wait: Wait, pool: Pool) -> Task | None:
    """A runnable task that the wait is for, or that keeps such a task held."""
    if not pool.deques and not pool.count_runnable_locked():
        return None
    # Going on from where the last search stopped keeps a long chain of dependents linear.
    path = wait.path or []
    while path and not _is_pending_in(path[-1], pool):
        path.pop()
    task = _search([path.pop()], path, pool) if path else None
    if task is None:
        path = []
        task = _search(wait.awaited(), path, pool)
    wait.remember_path(path)
    return task


def _search(roots: Iterable[Any], path: list[Task], pool: Pool) -> Task | None:
    """Depth first. It adds to `path` the held tasks that lead to what it finds."""
    branches, seen = [iter(roots)], set()
    while True:
        future = next(branches[-1], None)
        if future is None:
            branches.pop()
            if not branches:
                return None
            path.pop()
        elif _is_pending_in(future, pool) and future not in pool.extra and future not in seen:
            task: Task = future
            if task._owner is not pool or task._place != HELD:
                return task
            seen.add(task)
            path.append(task)
            branches.append(iter(task._control.blockers_locked() or ()))


def _is_pending_in(future: Any, pool: Pool) -> bool:
    if not isinstance(future, Task):
        return False
    task = future
    return task._phase == PENDING and belongs_to(task, pool)


def find_awaited(first: Wait, pool: Pool) -> set[Task]:
    """The tasks that a wait is for, those that the stuck ones among them wait for, and so on."""
    awaited: set[Task] = set()
    waits, slots = [first], set()
    for wait in waits:
        for future in wait.awaited():
            if isinstance(future, Task):
                task = future
                awaited.add(task)
                slot = None if task._flags & BATCH else pool.waiters.by_task.get(task)
                if slot is not None and slot not in slots and pool.waiters.is_stuck(slot):
                    slots.add(slot)
                    waits.append(pool.waiters.stalled[slot])
    return awaited


def find_cycle(waiter: WorkerSlot, pool: Pool) -> list[Task] | None:
    """If every task that could end this worker's wait is itself stuck for good, those tasks."""
    if not (pool.deques or pool.held.size or _is_awaited(waiter)):
        return None  # Without this, a long line of waiters would cost its square.
    stuck: dict[Task, None] = {}
    wait = pool.waiters.stalled[waiter]
    slots, branches = {waiter}, [wait.awaited()]
    while branches:
        is_empty = True
        for future in branches.pop():
            is_empty = False
            if future in stuck:
                continue
            if not isinstance(future, Task) or not belongs_to(future, pool):
                return None
            task = future
            slot = pool.waiters.by_task.get(task)
            if task._phase == PENDING and task._owner is pool and task._place == HELD:
                stuck[task] = None
                branches.append(task._control.blockers_locked() or ())
            elif task._phase == RUNNING and slot is not None and pool.waiters.is_stuck(slot):
                stack = slot.stack_locked()
                stuck.update(dict.fromkeys(stack[stack.index(task) :: -1]))
                if slot not in slots:
                    slots.add(slot)
                    wait = pool.waiters.stalled[slot]
                    branches.append(wait.awaited())
            else:
                return None
        if is_empty:  # It waits for time, or for something out of sight.
            return None
    return list(stuck)


def _is_awaited(slot: WorkerSlot) -> bool:
    """Whether some worker may be stalled on one of this worker's tasks."""
    for task in slot.stack_locked():
        if task._flags & BATCH or _stalls(task._listener):
            return True
        if task._extras is not None and any(map(_stalls, task._extras.listeners or ())):
            return True
    return False


def _stalls(listener: object) -> bool:
    if not isinstance(listener, Wait):
        return False
    wait = listener
    return wait.stalls


def is_room_kept_by_waiters(pool: Pool) -> bool:
    """Idle workers make no room while the queue is full of tasks that are held for stuck ones."""
    if not (pool.blocked_submits.size and pool.held.size) or pool.count_runnable_locked():
        return False
    if pool.waiters.are_all_stuck(pool.busy):
        for task in tasks_in(pool.held):
            for blocker in task._control.blockers_locked() or ():
                if blocker in pool.waiters.by_task:
                    return True
    return False


def try_overflow(own: Wait, pool: Pool) -> bool:
    """Let one worker that waits for room queue its task anyway, the latest by preference."""
    if pool.blocked_submits.size:
        for wait in [own, *pool.waiters.stalled.values()]:
            task = wait.blocked_task()
            if task is not None and pool.try_unblock_locked(task, OVERFLOW):
                pool.rebalance_locked()
                return True
    return False


def wake_a_helper(pool: Pool) -> None:
    """Wake a worker that could run a task that it waits for, if there is one."""
    if pool.deques or pool.count_runnable_locked():
        for slot, wait in pool.waiters.stalled.items():
            if find_startable(wait, pool) is not None:
                pool.waiters.wake(slot)
                return


def first_pending(wait: Wait) -> Task | None:
    for task in wait.awaited():
        if task._phase == PENDING:
            return task
    return None


def cycle_error(waiter: Task | None, cycle: list[Task]) -> DeadlockError:
    if len(cycle) == 1 and cycle[0] is waiter:
        return DeadlockError(f"task {describe(waiter)} waits for its own result")
    names = " and ".join([describe(task) for task in cycle[:20]])
    return DeadlockError(f"task {describe(waiter)} waits in a cycle that can never end: {names}")


def order_error(waiter: Task | None, later: Task) -> DeadlockError:
    return DeadlockError(
        f"task {describe(waiter)} waits for {describe(later)}, which a single_thread_pool can "
        "only run after it. Use add_done_callback, or a pool that may run tasks out of order."
    )


def describe(task: Task | None) -> str:
    if task is None:
        return "(a callback)"
    name = name_of(task._function())
    if task._phase == PENDING and task._place == HELD:
        return f"{name} (held for {task._control.explain_locked()})"
    return name
