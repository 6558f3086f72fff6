"""A task as hooks, policies and users' queues see it, and the ways a policy can still place it."""

from __future__ import annotations

from ..base.arguments import deadline_after
from ..base.constants import (
    ACCEPTED,
    BLOCK,
    CANCELLED,
    CLOSED,
    DETACHED,
    EXECUTED,
    FAILED,
    FULL,
    KEYWORDS,
    OVERFLOW,
    PENDING,
    RUNNING,
    SUCCEEDED,
    WORKER_ONLY,
)
from ..base.errors import Interrupted, RejectedError, name_of, refuse_coroutine
from ..base.guards import THIS_THREAD
from ..base.primitives import call, current_worker, thread_id
from ..future.future import error_of
from ..pool.blocking import block
from ..pool.pool import Pool
from ..task.task import Failure, Listener, Task, TaskControl
from ..task.waits import RoomWait, Wait

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..pool.worker import Worker


class TaskView:
    """A call on its way through a pool: `fn`, `args`, `kwargs` and `priority`."""

    __slots__ = (
        "__weakref__",
        "_admitted",
        "_task",
        "_verdict",
        "args",
        "fn",
        "kwargs",
        "priority",
    )

    def __init__(self, task: Task, priority: float) -> None:
        self._task = task
        self.fn: Callable[..., Any] = self._task._fn
        self.args: tuple[Any, ...] = self._task._arguments()
        self.kwargs: dict[str, Any] = self._task._keywords()
        self.priority = priority
        self._verdict: int | None = None  # Why the policy is being asked.
        self._admitted = False  # The policy has got it into the pool after all.

    def _ask_policy(self, verdict: int) -> None:
        self._verdict = verdict

    def _note_admitted(self, admitted: bool) -> None:
        self._admitted = admitted

    def _show_arguments(self, args: tuple[Any, ...]) -> None:
        self.args = args

    def _needs_worker(self) -> bool:
        return self._task._flags & WORKER_ONLY != 0

    def run(self) -> None:
        """Run the call on this thread, unless it has started or ended."""
        if self._needs_worker():
            raise RuntimeError(
                "a task with a limit, dependency, timeout, retry or schedule can only run on a "
                "worker of its pool; use on_reject=Block() to wait for room"
            )
        task = self._task
        owner = task._owner
        if not owner.try_move(task, PENDING, RUNNING, None):
            return
        try:
            context = None if task._extras is None else task._extras.context
            result = call(context, self.fn, (self.args, self.kwargs), KEYWORDS)
            if task._flags & (DETACHED | EXECUTED):
                refuse_coroutine(result)
        except BaseException as error:
            stops_caller = isinstance(error, (KeyboardInterrupt, Interrupted))
            if task._flags & DETACHED and not stops_caller:
                owner.report(error, "a task failed", name_of(self.fn))
            failure = Failure(error, owner, self.fn, stops_caller or task._flags & DETACHED != 0)
            if isinstance(error, Interrupted):
                owner.try_move(task, RUNNING, CANCELLED, None)
            else:
                owner.try_move(task, RUNNING, FAILED, failure)
            if stops_caller:
                raise
        else:
            owner.try_move(task, RUNNING, SUCCEEDED, result)
        finally:
            task._forget_call()
            self = task = failure = None  # type: ignore[assignment]  # See TaskRunner.run_task.

    def cancel(self) -> bool:
        """Cancel the call. False if it has started or ended."""
        return self._task._owner.try_move(self._task, PENDING, CANCELLED, self._verdict)

    def _wait_for_room(self, timeout: float | None) -> None:
        if self._task._phase == PENDING and not self._admitted:
            if not wait_for_room(self._task, deadline_after(timeout), self, None):
                raise pool_of(self._task).full_error()

    def _displace_oldest(self) -> None:
        if self._task._phase == PENDING and not self._admitted:
            pool = pool_of(self._task)
            verdict = pool.with_lock(_displace_locked, (self._task,))
            if verdict == CLOSED:
                raise pool.state.closed_error()
            self._admitted = verdict == ACCEPTED

    def __repr__(self) -> str:
        return f"<Task {name_of(self.fn)} priority={self.priority}>"


def pool_of(task: Task) -> Pool:
    """For a task that was made for a pool."""
    pool: Any = task._owner.home()
    return pool  # type: ignore[no-any-return]


def _displace_locked(task: Task) -> int:
    return pool_of(task).displace_locked(task)


def wait_for_room(task: Task, deadline: float, view: TaskView | None, rival: Wait | None) -> bool:
    """Get a task accepted, in its turn. False at the deadline, or once `rival` is over."""
    pool = pool_of(task)
    wait = RoomWait(task, rival)
    wait.attach_locked(task)  # Nobody else has the task yet.
    verdict = FULL
    try:
        # A handler or finalizer must not wait for a worker whose start or wait it interrupts.
        # Nor may a thread wait whose own work may be what makes room.
        worker: Worker | None = current_worker()
        holds_up_worker = bool(pool.workers.started_by(thread_id())) or (
            worker is not None and worker.wait is not None
        )
        overflows = holds_up_worker or THIS_THREAD.is_background
        verdict = pool.admit(task, 1, OVERFLOW if overflows else BLOCK)
        if verdict == FULL:
            block(wait, deadline)
    except RejectedError:
        verdict = CLOSED
        raise
    finally:
        if verdict == FULL and not wait.admitted:
            try_stop_waiting(task)
        if verdict == FULL and wait.admitted:
            verdict = ACCEPTED
        if view is not None:
            view._note_admitted(verdict == ACCEPTED)
    if verdict == ACCEPTED:
        return True
    if task._phase == FAILED:
        raise error_of(task)
    if verdict == CLOSED or task._phase == CANCELLED:
        raise pool.state.closed_error()
    return False


def try_stop_waiting(task: Task) -> bool:
    """False if the task has been admitted or has ended."""
    return pool_of(task).with_lock(_try_stop_waiting_locked, (task,)) is True


def _try_stop_waiting_locked(task: Task) -> bool:
    return pool_of(task).try_withdraw_blocked_locked(task)


class _Follower(Listener):
    """Tells its control how a task has ended that a policy ran, or handed elsewhere."""

    __slots__ = ("control",)

    def __init__(self, control: TaskControl) -> None:
        self.control = control

    def attach_locked(self, task: Task) -> None:
        Listener.attach_locked(self, task)
        self.control.admit_locked(task)

    def notify(self, task: Task) -> None:
        task._owner.with_lock(self.end_locked, (task,))

    def end_locked(self, task: Task) -> None:
        self.control.end_locked(task)
        pool_of(task).rebalance_locked()


def follow_elsewhere(task: Task, control: TaskControl) -> None:
    follower = _Follower(control)
    if not task._owner.try_attach(task, follower):
        follower.notify(task)
