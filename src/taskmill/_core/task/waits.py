"""What a thread can wait for, described so that a pool can see through its workers' waits."""

from __future__ import annotations

from ..base.constants import BLOCKED, FOREVER, NOWHERE, PENDING, RUNNING
from ..base.errors import inherited_error
from ..base.primitives import Parker, now
from .owner import TaskOwner, no_pool
from .task import Listener, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Wait(Listener):
    """While a worker is parked in it, other workers may ask it questions under the pool's lock."""

    __slots__ = ("deadline", "interruptible", "owner", "parker", "path", "stalls")

    def __init__(self) -> None:
        self.begin(no_pool(), Parker())

    def begin(self, owner: TaskOwner, parker: Parker) -> None:
        self.owner = owner
        self.parker = parker
        self.interruptible = True
        self.deadline: float = FOREVER
        self.stalls = False  # It is a worker's, and only that worker's pool can end it.
        self.path: list[Task] | None = None  # Where the search for a task to help with stopped.

    def watch_pool_locked(self, pool: TaskOwner, deadline: float) -> None:
        self.deadline = deadline
        self.stalls = self.depends_on(pool, deadline)

    def remember_path(self, path: list[Task] | None) -> None:
        self.path = path

    def notify(self, task: Task) -> None:
        self.parker.unpark()

    def notify_moved_locked(self) -> bool:
        if self.stalls:  # Its worker may now be able to run the task.
            self.parker.unpark()
        return False

    def is_over(self) -> bool:
        """The base class waits for nothing but time."""
        return False

    def depends_on(self, pool: TaskOwner, deadline: float) -> bool:
        """Whether nothing but the workers of `pool` can end this wait."""
        return False

    def awaited(self) -> Iterable[Task]:
        """The tasks whose end would end it; any one of them will do."""
        return ()

    def blocked_task(self) -> Task | None:
        """The task for which it waits to find room."""
        return None

    def explain(self) -> tuple[str, Task | None]:
        """What it waits for, for dump(): some words, and a task to name after them."""
        return "time to pass", None

    def block(self, deadline: float) -> bool:
        """Wait as a thread that is no worker does. False at the deadline."""
        while not self.is_over():
            remaining = deadline if deadline == FOREVER else deadline - now()
            if remaining <= 0:
                return False
            if self.owner.forked:
                raise inherited_error()
            if remaining == FOREVER:
                self.owner.check_waitable()
            self.parker.park(remaining, self.owner.spin_policy, None)
        return True


class TaskWait(Wait):
    __slots__ = ("task",)

    def __init__(self, task: Task, interruptible: bool) -> None:
        self.task = task
        self.begin(self.task._owner, Parker())
        self.interruptible = interruptible

    def is_over(self) -> bool:
        return self.task._phase > RUNNING

    def depends_on(self, pool: TaskOwner, deadline: float) -> bool:
        return deadline == FOREVER and belongs_to(self.task, pool)

    def awaited(self) -> Iterable[Task]:
        return (self.task,)

    def explain(self) -> tuple[str, Task | None]:
        return "", self.task


class RoomWait(Wait):
    """For a blocked submit's task to be admitted."""

    __slots__ = ("admitted", "rival", "task")

    def __init__(self, task: Task, rival: Wait | None) -> None:
        self.task = task
        self.rival = rival  # This wait also ends when that one does.
        self.begin(self.task._owner, Parker() if self.rival is None else self.rival.parker)
        self.admitted = False

    def notify_moved_locked(self) -> bool:
        self.admitted = True
        self.parker.unpark()
        return True

    def is_over(self) -> bool:
        if self.rival is not None and self.rival.is_over():
            return True
        return self.admitted or self.task._phase != PENDING

    def depends_on(self, pool: TaskOwner, deadline: float) -> bool:
        return self.owner is pool

    def blocked_task(self) -> Task | None:
        return self.task if self.task._place == BLOCKED else None

    def explain(self) -> tuple[str, Task | None]:
        return "room in the queue", None


def belongs_to(task: Task, pool: TaskOwner) -> bool:
    """Under the pool's lock. False for a task that a policy has handed elsewhere."""
    if task._owner is pool:
        return task._phase != PENDING or task._place != NOWHERE
    return task._owner.home() is pool
