"""The tasks of a group: who they are, what the first failure does, and waiting for the last."""

from __future__ import annotations

from collections import OrderedDict
from concurrent.futures import CancelledError
from functools import partial

from ..base.constants import (
    DELIVERED,
    FAILED,
    FOREVER,
    GROUP_RANK,
    LATE,
    PERIODIC,
    TOLERATED,
)
from ..base.errors import inherited_error
from ..base.primitives import current_worker
from ..pool.blocking import block
from ..pool.pool import Pool
from ..submit.options import Option
from ..task.owner import TaskOwner, new_latch, open_latch, tasks_in
from ..task.task import Failure, Task, TaskControl, mark_read
from ..task.waits import TaskWait
from .stopping import stop_all_locked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..pool.worker import Worker


class Group(Option):
    """The pool's lock guards it. A task is also in the groups that its own was made from."""

    __slots__ = ("failures", "is_cancelled", "is_closed", "latch", "parent", "pool", "tasks")

    def __init__(self, pool: Pool) -> None:
        Option.__init__(self, GROUP_RANK, 0, True)
        self.pool = pool
        self.parent: Group | None = None
        self.tasks: dict[Task, None] = {}  # Those unfinished, and their attempts that overrun.
        self.failures: dict[Failure, None] = {}  # Any that the block does not take reports itself.
        self.is_cancelled = self.is_closed = False
        self.latch: Task | None = None  # Opens when no task is left.

    def combine(self, earlier: Option) -> Option:
        self.parent = earlier  # type: ignore[assignment]
        return self

    def was_cancelled(self) -> bool:
        return self.is_cancelled or (self.parent is not None and self.parent.was_cancelled())

    def has_ended(self) -> bool:
        return self.is_closed or (self.parent is not None and self.parent.has_ended())

    def refuses_tasks(self) -> bool:
        return self.has_ended() or self.was_cancelled()

    def refusal(self) -> Exception:
        if self.has_ended():
            return RuntimeError("this group's block has ended; submit to the pool, or a new group")
        return CancelledError("this group has been cancelled")

    def make_control(self, pool: Pool, task: Task, following: TaskControl | None) -> TaskControl:
        if task._flags & PERIODIC:
            raise TypeError("a group waits for its tasks, so it cannot have a periodic one")
        if pool is not self.pool:
            raise inherited_error()
        if self.refuses_tasks():
            raise self.refusal()
        member = Member.__new__(Member)
        member.begin(following, self)
        return member

    def add_locked(self, task: Task) -> None:
        self.tasks[task] = None
        if self.parent is not None:
            self.parent.add_locked(task)

    def remove_locked(self, task: Task) -> None:
        self.tasks.pop(task, None)
        if not self.tasks and self.latch is not None:
            self.pool.lock.defer(partial(open_latch, self.latch))
            self.latch = None
        if self.parent is not None:
            self.parent.remove_locked(task)

    def cancel(self) -> None:
        if not self.pool.forked:
            self.pool.with_lock(self.cancel_locked, ())

    def cancel_locked(self) -> None:
        self.stop_locked()
        self.pool.rebalance_locked()

    def stop_locked(self) -> None:
        self.is_cancelled = True
        self.refuse_blocked_locked()
        stop_all_locked(self.pool, list(self.tasks), True)

    def refuse_blocked_locked(self) -> None:
        """A submitter that waits for room gets the error that it would get now."""
        if self.pool.blocked_submits.size:
            blocked = [task for task in tasks_in(self.pool.blocked_submits) if self.has(task)]
            for task in self.pool.end_all_locked(blocked, FAILED, self.refusal):
                mark_read(task)

    def has(self, task: Task) -> bool:
        member = task._control if isinstance(task._control, Member) else None
        group = None if member is None else member.group
        while group is not None and group is not self:
            group = group.parent
        return group is self

    def try_close(self) -> Task | None:
        """Close it if no task is left. Otherwise returns a latch, after which to try again."""
        if self.pool.forked and self.tasks:
            raise inherited_error()
        return self.pool.inspect(self.try_close_locked, (new_latch(),))

    def try_close_locked(self, fresh: Task) -> Task | None:
        self.latch = fresh if self.tasks else None
        if not self.tasks:
            self.close_locked()
        return self.latch

    def close_locked(self) -> None:
        self.is_closed = True
        self.refuse_blocked_locked()

    def wait(self, interruptible: bool) -> None:
        while (latch := self.try_close()) is not None:
            wait = GroupWait(latch, self, interruptible)
            if latch._owner.try_attach(latch, wait):
                block(wait, FOREVER)

    def take_errors(self) -> list[BaseException]:
        """From here on the caller answers for them, and later ones report themselves."""
        return self.pool.inspect(self.take_errors_locked, ())

    def take_errors_locked(self) -> list[BaseException]:
        self.close_locked()
        failures, self.failures = self.failures, {}
        for failure in failures:
            failure.mark_read()
        return [failure.error for failure in failures]


class Member(TaskControl):
    __slots__ = ("group",)

    def begin(self, following: TaskControl | None, group: Group) -> None:
        self.link(following)
        self.group = group

    def must_wait_locked(self) -> bool:
        if self.group.refuses_tasks():  # Since the task was made.
            if self.group.pool.moving is None:  # Or this thread is not its submitter.
                raise self.group.refusal()
        return TaskControl.must_wait_locked(self)

    def admit_locked(self, task: Task) -> None:
        self.group.add_locked(task)
        TaskControl.admit_locked(self, task)
        if self.group.refuses_tasks():
            stop_all_locked(self.group.pool, [task], True)

    def note_overrun_locked(self, attempt: Task, stage: int, patience: float) -> None:
        if stage == LATE:
            self.group.add_locked(attempt)
        else:
            self.group.remove_locked(attempt)
        TaskControl.note_overrun_locked(self, attempt, stage, patience)

    def end_locked(self, task: Task) -> None:
        group = self.group
        stops_others = False
        if task._phase == FAILED and not task._flags & TOLERATED and not group.is_closed:
            failure = task._outcome
            stops_others = not group.was_cancelled()
            if stops_others or not isinstance(failure.error, CancelledError):
                group.failures[failure] = None
            else:
                failure.mark_read()  # It comes of the cancellation.
        group.remove_locked(task)
        if stops_others:  # Before this task's limits let another start.
            group.stop_locked()
        TaskControl.end_locked(self, task)


class GroupWait(TaskWait):
    """For a group's latch. A pool sees it as a wait for the tasks."""

    __slots__ = ("group",)

    def __init__(self, latch: Task, group: Group, interruptible: bool) -> None:
        TaskWait.__init__(self, latch, interruptible)
        self.group = group
        self.begin(self.group.pool, self.parker)
        self.interruptible = interruptible

    def depends_on(self, pool: TaskOwner, deadline: float) -> bool:
        if pool is self.owner and type(self.group.tasks) is dict:
            self.group.tasks = OrderedDict(self.group.tasks)  # Finds its first key at once.
        return pool is self.owner

    def awaited(self) -> Iterable[Task]:
        return self.group.tasks

    def explain(self) -> tuple[str, Task | None]:
        return f"the {len(self.group.tasks)} tasks of a group", None


def is_cleaning_up() -> bool:
    """Whether this thread's task has seen `Interrupted`, after which it may wait again."""
    worker: Worker | None = current_worker()
    return worker is not None and worker.task is not None and worker.task._interrupt == DELIVERED
